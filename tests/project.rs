//! A scratch folder in which a test writes files and runs `cofferdam`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub struct Project(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    /// The names in the folder, hidden ones included, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The binary, in this folder. All tests share one cache, so each node is compiled once.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cofferdam"));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
            .env("COFFERDAM_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"))
            .env_remove("COFFERDAM_STATE");
        command
    }

    pub fn cofferdam(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Runs the binary with `input` on its standard input.
    pub fn pipe(&self, arguments: &[&str], input: &[u8]) -> Outcome {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap().into()
        })
    }

    /// Writes `job.yaml` and runs it with `--json`.
    pub fn run(&self, job: &str) -> Outcome {
        self.write("job.yaml", job).cofferdam(&["run", "job.yaml", "--json"])
    }

    /// The dirty rows of the last run of `job.yaml`.
    pub fn dirty(&self) -> Vec<Value> {
        self.cofferdam(&["dirty", "export", "job.yaml"]).succeeds().lines()
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command
            .output()
            .unwrap_or_else(|error| panic!("cannot start {}: {error}", command.get_program().display()))
            .into()
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0, &[])
    }

    /// Asserts the exit status, and that the messages hold each of `words`.
    #[track_caller]
    pub fn exits(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stderr, self.stdout);
        for word in words {
            assert!(self.stderr.contains(word), "`{word}` is not in:\n{}", self.stderr);
        }
        self
    }

    /// Standard output as JSON Lines.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The object that `--json` printed, once it is checked to account for every row.
    #[track_caller]
    pub fn report(&self) -> Value {
        let line = self.stderr.lines().chain(self.stdout.lines()).find(|line| line.starts_with("{\"status\""));
        let report: Value = serde_json::from_str(line.unwrap_or_else(|| panic!("no report in {self:?}"))).unwrap();
        let sum =
            |names: &[&str]| names.iter().map(|name| report[format!("rows_{name}")].as_u64().unwrap()).sum::<u64>();
        assert_eq!(sum(&["read", "added"]), sum(&["written", "filtered", "dirty", "ignored"]), "{report}");
        report
    }

    /// The report's rows read, added, written, filtered, dirty and ignored.
    #[track_caller]
    pub fn counts(&self) -> [u64; 6] {
        let report = self.report();
        ["read", "added", "written", "filtered", "dirty", "ignored"]
            .map(|name| report[format!("rows_{name}")].as_u64().unwrap())
    }
}
