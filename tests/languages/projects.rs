//! What `new` and `build` refuse.

use std::os::unix::fs::PermissionsExt;

use crate::project::{Outcome, Project};

#[test]
fn new_never_overwrites() {
    let project = Project::new();
    project.write("taken/job.yaml", "mine").write("file", "mine");
    for name in ["taken", "file", "."] {
        project.cofferdam(&["new", name, "--lang", "go"]).exits(2, &["already exists"]);
    }
    assert_eq!([project.read("taken/job.yaml"), project.read("file")], ["mine", "mine"]);
    assert_eq!(project.names(), ["file", "taken"]);

    std::fs::create_dir(project.path("empty")).unwrap();
    project.cofferdam(&["new", "empty", "--lang", "c"]).succeeds();
    assert!(project.read("empty/sdk/cofferdam.h").contains("node_row"));
}

#[test]
fn a_name_stays_text() {
    let (project, name) = (Project::new(), "nodes/9 \"É\"\n[patch] $(x) {{test}}");
    project.cofferdam(&["new", name, "--lang", "rust"]).succeeds();
    assert!(project.read(&format!("{name}/Cargo.toml")).starts_with("[package]\nname = \"node-9-patch-x-test\"\n"));
    assert!(project.read(&format!("{name}/README.md")).starts_with("# node-9-patch-x-test\n"));
}

#[test]
fn a_missing_toolchain_comes_with_the_command_that_installs_it() {
    let project = Project::new();
    let build = |folder: &str| {
        Outcome::of(project.command(&["build", folder]).env("PATH", project.path("bin")).env_remove("WASI_CC"))
    };
    for (language, install) in [("rust", "sh.rustup.rs"), ("go", "install go"), ("c", "pip install ziglang")] {
        project.cofferdam(&["new", language, "--lang", language]).succeeds();
        build(language).exits(1, &["is not installed", install]);
    }
    project.cofferdam(&["new", "python", "--lang", "python"]).succeeds();
    build("python").exits(2, &["pip install componentize-py"]);
    for program in ["bin/cargo", "bin/rustc"] {
        project.write(program, "#!/bin/sh\necho /no/such/folder\n");
        std::fs::set_permissions(project.path(program), PermissionsExt::from_mode(0o755)).unwrap();
    }
    build("rust").exits(1, &["rustup target add wasm32-unknown-unknown"]);
    build("bin").exits(2, &["there is no node in bin", "cofferdam new"]);
}
