//! A new project, outside the checkout, with the pinned toolchains at hand.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::project::{Outcome, Project, repository};

const FOLDER: &str = "my words";

pub struct Workshop {
    pub project: Project,
}

impl Workshop {
    pub fn new(language: &str) -> Self {
        let project = Project::new();
        project.cofferdam(&["new", FOLDER, "--lang", language]).exits(0, &["cofferdam build"]);
        Self { project }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.project.path(FOLDER).join(name)
    }

    pub fn read(&self, name: &str) -> String {
        self.project.read(&format!("{FOLDER}/{name}"))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.project.write(&format!("{FOLDER}/{name}"), content);
    }

    /// Makes a Rust project use the versions that this workspace does.
    pub fn pin_crates(&self) {
        self.write("Cargo.lock", std::fs::read(repository().join("Cargo.lock")).unwrap());
    }

    pub fn cofferdam(&self, arguments: &[&str]) -> Outcome {
        with_toolchains(self.project.command(arguments).current_dir(self.path("")))
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        shell(&self.path(""), script)
    }
}

/// Runs a script that must succeed, and gives its output.
#[track_caller]
pub fn shell(folder: &Path, script: &str) -> String {
    with_toolchains(Command::new("sh").args(["-c", script]).current_dir(folder)).succeeds().stdout
}

fn with_toolchains(command: &mut Command) -> Outcome {
    let tools = std::env::var("COFFERDAM_TEST_TOOLS").expect("`cargo xtask test` provides the toolchains");
    let path = std::env::var("PATH").unwrap();
    command.env("PATH", format!("{tools}:{path}")).env("OWN_PATH", path).env("REPOSITORY", repository());
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("nodes"));
    // The Go SDK needs no module, and no newer compiler.
    Outcome::of(command.envs([("GOPROXY", "off"), ("GOTOOLCHAIN", "local")]).env_remove("GOROOT"))
}
