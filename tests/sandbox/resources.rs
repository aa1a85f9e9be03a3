use super::{HOG, SPIN, job, project, refused, wasi};
use crate::guest::{ANSWER, COLUMNS, Guest, SCRATCH, store};

const QUICK: &str = "limits: { time: 100ms }";
const TIME: &[&str] = &["time limit of 100ms", "limits.time"];
const SMALL: &str = "limits: { memory: 8MiB }";
const MEMORY: &[&str] = &["memory limit of 8.0 MiB", "limits.memory"];

#[test]
fn a_loop_ends_in_every_entry_point() {
    refused(Guest::with(|guest| guest.start = SPIN.into()), QUICK, 2, TIME);
    refused(Guest::with(|guest| guest.plan = SPIN.into()), QUICK, 2, TIME);
    refused(Guest::with(|guest| guest.realloc = SPIN.into()), QUICK, 2, TIME);
    refused(Guest::processing(SPIN), QUICK, 1, TIME);
    refused(Guest::with(|guest| guest.post_return = SPIN.into()), QUICK, 1, TIME);
}

#[test]
fn an_endless_sleep_ends() {
    let sleep = Guest::with(|guest| {
        guest.imports = wasi("poll_oneoff", "i32 i32 i32 i32");
        // One subscription to the monotonic clock, for some 30 years.
        let [subscription, _] = guest.list(&[[0, 0, 0, 0, 1, 0, 0, 1 << 28, 0, 0, 0, 0]]);
        guest.process = format!(
            "(drop (call $poll_oneoff (i32.const {subscription}) (i32.const {SCRATCH}) (i32.const 1) (i32.const 0)))"
        );
    });
    refused(sleep, QUICK, 1, TIME);
}

#[test]
fn a_loop_of_bulk_copies_ends() {
    let copy = "(drop (memory.grow (i32.const 1024))) (loop $again (memory.copy (i32.const 1) (i32.const 0) (i32.const 67108864)) (br $again))";
    refused(Guest::processing(copy), QUICK, 1, TIME);
}

#[test]
fn memory_is_limited_by_default_and_summed_over_memories_and_tables() {
    refused(Guest::processing(HOG), "", 1, &["memory limit of 256.0 MiB", "limits.memory"]);
    refused(Guest::with(|guest| guest.parts = "(memory 60000)".into()), SMALL, 2, MEMORY);
    refused(Guest::with(|guest| guest.parts = "(memory 64)".repeat(4)), SMALL, 2, MEMORY);
    let tables = Guest::with(|guest| {
        guest.parts = "(table 1 funcref)".into();
        guest.process = "(loop $more (drop (table.grow (ref.null func) (i32.const 100000))) (br $more))".into();
    });
    refused(tables, SMALL, 1, MEMORY);
}

#[test]
fn memories_and_tables_are_counted() {
    refused(Guest::with(|guest| guest.parts = "(memory 0)".repeat(20)), "", 2, &["memory count too high"]);
    refused(Guest::with(|guest| guest.parts = "(table 0 funcref)".repeat(50)), "", 2, &["table count too high"]);
}

#[test]
fn a_large_module_cannot_be_instantiated_many_times_over() {
    let globals = "(global (mut i32) (i32.const 0))".repeat(20_000);
    let copies = "(core instance (instantiate $large))".repeat(900);
    let nested = wat::parse_str(format!("(component (component (core module $large {globals}) {copies}))")).unwrap();
    // The guest's own component 0 wraps its exports. After it go the section above, and one that instantiates it.
    let guest = cofferdam_sandbox::componentize(Guest::new().build()).unwrap();
    let project = project(Guest::new());
    project.write("node.wasm", [&guest, &nested[8..], &[5, 4, 1, 0, 1, 0]].concat());
    project.run(&job("", "")).exits(2, &["node suspect", "instance count too high"]);
}

#[test]
fn traps_and_exits_are_named() {
    refused(Guest::processing("unreachable"), "", 1, &["in.csv line 2", "it trapped", "unreachable"]);
    refused(Guest::processing("(drop (i32.load (i32.const -4)))"), "", 1, &["out of bounds"]);
    refused(Guest::processing(&store(COLUMNS, &[0xffff_fff0, 1])), "", 1, &["out of bounds"]);
    let recursion =
        Guest::with(|guest| (guest.parts, guest.process) = ("(func $down (call $down))".into(), "(call $down)".into()));
    refused(recursion, "", 1, &["overflowed its stack", "1.0 MiB"]);
    let exit = Guest::with(|guest| {
        guest.imports = r#"(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))"#.into();
        guest.process = "(call $exit (i32.const 0))".into();
    });
    refused(exit, "", 1, &["exited with status 0"]);
}

#[test]
fn floods_of_handles_and_random_bytes_end() {
    let handles = Guest::with(|guest| {
        guest.imports = r#"(import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $timer (param i64) (result i32)))"#.into();
        guest.process = "(loop $more (drop (call $timer (i64.const 1000000000))) (br $more))".into();
    });
    refused(handles, "", 1, &["too many handles", "1000"]);
    let random = Guest::with(|guest| {
        guest.imports =
            r#"(import "wasi:random/random@0.2.0" "get-random-bytes" (func $random (param i64 i32)))"#.into();
        guest.process = format!("(call $random (i64.const 60000000) (i32.const {SCRATCH}))");
    });
    refused(random, "", 1, &["1048576"]);
}

#[test]
fn logs_are_capped_counted_and_escaped() {
    let flood = Guest::with(|guest| {
        guest.imports = wasi("fd_write", "i32 i32 i32 i32")
            + r#"(import "cofferdam:transform/log@0.1.0" "write" (func $log (param i32 i32 i32)))"#;
        let [text, length] = guest.bytes("\x1b]0;title\x07\x1b[2J\rforged\u{202e}\n".as_bytes());
        let [vector, _] = guest.list(&[[text, length]]);
        guest.process = format!(
            "(loop $more
                (call $log (i32.const 0) (i32.const {text}) (i32.const {length}))
                (drop (call $fd_write (i32.const 1) (i32.const {vector}) (i32.const 1) (i32.const {SCRATCH})))
                (br_if $more (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 5000))))"
        );
    });
    let outcome =
        project(flood).run(&job("limits: { log: 4KiB }", "")).exits(0, &[r"[suspect] \u{1b}]0;title", "limits.log"]);
    assert!(!outcome.stderr.contains(['\x1b', '\x07', '\r', '\u{202e}']));
    let shown = outcome.stderr.matches("[suspect]").count() as u64;
    assert!(shown < 100);
    assert_eq!(shown + outcome.report()["nodes"][0]["log_lines_dropped"].as_u64().unwrap(), 10_000);
    assert_eq!(outcome.stdout.lines().count(), 1, "a node's output must not reach the host's");
}

#[test]
fn a_huge_error_is_cut() {
    let error = format!("(drop (memory.grow (i32.const 200))) {}", store(ANSWER, &[1, 65536, 10_000_000]));
    let outcome = refused(Guest::processing(&error), "", 1, &["…"]);
    assert!(outcome.stderr.len() < 4000);
}
