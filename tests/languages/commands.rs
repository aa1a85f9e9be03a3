//! Plain WASI commands, shown with Zig.

use super::conformance::{self, Subject};
use super::toolchains::shell;
use crate::project::Project;

#[test]
fn the_zig_example_runs_as_its_readme_says() {
    let project = Project::new();
    let readme = include_str!("../../examples/zig/README.md");
    let build = readme.lines().find(|line| line.starts_with("python-zig")).unwrap();
    shell(
        &project.path(""),
        &format!("cp \"$REPOSITORY\"/examples/zig/* . && python-zig fmt --check words.zig && {build}"),
    );
    assert_eq!(
        project.cofferdam(&["run", "job.yaml"]).succeeds().stdout,
        "id,note,words\n1,the parcel arrived late,4\n2,\"thanks,  all good\",3\n4,größer als erwartet,3\n"
    );
}

#[test]
fn a_zig_command_conforms_as_a_p1_module_and_as_a_p2_component() {
    let project = Project::new();
    project.write("node.zig", include_str!("node.zig"));
    shell(
        &project.path(""),
        "python-zig fmt --check node.zig && python-zig build-exe node.zig -target wasm32-wasi -O ReleaseSmall --stack 1048576",
    );
    let module = std::fs::read(project.path("node.wasm")).unwrap();
    assert!(module.starts_with(b"\0asm\x01"));
    project.write("component.wasm", cofferdam_sandbox::componentize(module).unwrap());
    for file in ["node.wasm", "component.wasm"] {
        conformance::check(&Subject::command(&project.path(file), "6MiB"));
    }
}
