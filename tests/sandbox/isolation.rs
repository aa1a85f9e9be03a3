use super::{job, project, refused, wasi};
use crate::guest::{BINARY, COLUMNS, Guest, SCRATCH, UTF8, store};
use crate::project::{Outcome, Project};

#[test]
fn columns_that_are_not_granted_cannot_be_touched() {
    let denied = |change: fn(&mut Guest), words| {
        refused(Guest::with(change), "columns: [v]", 2, &[words, "not among its `columns`"])
    };
    denied(|guest| guest.reads.push("id".into()), "read the column `id`");
    denied(|guest| guest.writes.push(("id".into(), UTF8)), "write the column `id`");
    denied(|guest| guest.writes.push(("ID".into(), UTF8)), "write the column `ID`");
    denied(|guest| guest.drops.push("id".into()), "drop the column `id`");
    project(Guest::new()).run(&job("columns: ", "")).exits(2, &["not among its `columns`"]);
}

#[test]
fn a_node_that_returns_its_whole_memory_has_nothing_else_to_show() {
    let spy = Guest::with(|guest| {
        guest.writes = vec![("memory".into(), BINARY)];
        let arrays = guest.list(&[[SCRATCH, 1]]);
        let size = "(i32.shl (memory.size) (i32.const 16))";
        guest.process = format!(
            "{} {} (i32.store (i32.const {}) {size}) (i32.store (i32.const {}) {size})",
            store(COLUMNS, &arrays),
            store(SCRATCH, &[1, 0, 0, SCRATCH + 32, 2, 0]),
            SCRATCH + 24,
            SCRATCH + 36,
        );
    });
    let project = project(spy);
    project.write("in.csv", "v,hidden_name,other\nGRANTED-VALUE,HIDDEN-VALUE,OTHER-VALUE\n").write(
        "job.yaml",
        "params: { token: '${env:TOKEN}' }
source: { url: in.csv }
transforms:
  - replace: { rules: [{ field: other, find: OTHER, with: NEIGHBOUR }] }
  - wasm: { path: node.wasm, config: { mine: OWN-CONFIG } }
    columns: [v]
    http: { hosts: ['http://127.0.0.1:1'], secrets: { api: { value: '${token}' } } }
sink: { url: out.csv }",
    );
    Outcome::of(project.command(&["run", "job.yaml"]).env("TOKEN", "CREDENTIAL")).succeeds();
    let output = project.read("out.csv");
    let holds = |text: &str| output.contains(&text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>());
    assert!(holds("GRANTED-VALUE") && holds("OWN-CONFIG"));
    for secret in ["HIDDEN", "hidden_name", "OTHER", "NEIGHBOUR", "CREDENTIAL"] {
        assert!(!holds(secret), "{secret}");
    }
    assert!(output.contains("GRANTED-VALUE,HIDDEN-VALUE,NEIGHBOUR-VALUE"));
}

#[test]
fn there_is_no_environment_file_or_socket() {
    let require = |condition: &str| format!("(if (i32.eqz {condition}) (then unreachable))");
    let prober = Guest::with(|guest| {
        guest.imports = [
            wasi("environ_sizes_get", "i32 i32"),
            wasi("args_sizes_get", "i32 i32"),
            wasi("fd_prestat_get", "i32 i32"),
            wasi("path_open", "i32 i32 i32 i32 i32 i64 i64 i32 i32"),
            r#"(import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $socket (param i32 i32)))"#
                .into(),
        ]
        .concat();
        let ([path, length], out) = (guest.bytes(b"in.csv"), format!("(i32.const {SCRATCH})"));
        let is_empty =
            |sizes| format!("(drop (call ${sizes} {out} {out})) {}", require(&format!("(i32.eqz (i32.load {out}))")));
        guest.process = [
            is_empty("environ_sizes_get"),
            is_empty("args_sizes_get"),
            require(&format!("(call $fd_prestat_get (i32.const 3) {out})")),
            require(&format!(
                "(call $path_open (i32.const 3) (i32.const 0) (i32.const {path}) (i32.const {length}) (i32.const 0) (i64.const 2) (i64.const 0) (i32.const 0) {out})"
            )),
            format!("(call $socket (i32.const 0) {out}) {}", require(&format!("(i32.load8_u {out})"))),
        ]
        .concat();
    });
    assert_eq!(project(prober).run(&job("", "")).succeeds().counts(), [2, 0, 2, 0, 0, 0]);
}

#[test]
fn nodes_of_the_same_component_share_no_state() {
    let once = format!("(if (i32.load (i32.const {SCRATCH})) (then unreachable)) {}", store(SCRATCH, &[1]));
    let project = project(Guest::with(|guest| guest.plan = once));
    let outcome = project.run("source: { url: in.csv }\ntransforms: [wasm: { path: node.wasm }, wasm: { path: node.wasm }]\nsink: { url: out.csv }");
    assert_eq!(outcome.succeeds().counts(), [2, 0, 2, 0, 0, 0]);
}

#[test]
fn secrets_are_refused_in_a_config() {
    let job = "params: { key: '${env:PATH}' }\nsource: { url: in.csv }\nsink: { url: out.csv }\ntransforms:\n  - wasm: { path: node.wasm, config: { key: '${key}' } }";
    Project::new().run(job).exits(2, &["may not be given a secret", "job.yaml:5"]);
}
