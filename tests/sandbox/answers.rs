use super::{job, project, refused};
use crate::guest::{BOOLEAN, COLUMNS, Guest, LIST, ORIGIN, REJECTED, SCRATCH, UTF8, store};

#[track_caller]
fn invalid(answer: impl FnOnce(&mut Guest) -> String, words: &str) {
    refused(Guest::with(|guest| guest.process = answer(guest)), "", 1, &["its answer is not valid", words]);
}

#[test]
fn the_plain_guest_is_accepted() {
    let project = project(Guest::new());
    project.run(&job("", "")).succeeds();
    assert_eq!(project.read("out.csv"), project.read("in.csv"));
}

#[test]
fn bad_buffers_are_refused() {
    invalid(|guest| guest.returns(3, &[0, 1, 2, 3], b"abc"), "it has 3 rows, not 1");
    invalid(|guest| guest.returns(1, &[0, 9], b"abc"), "offsets do not run in order");
    invalid(|guest| guest.returns(1, &[2, 1], b"a"), "offsets do not run in order");
    invalid(|guest| guest.returns(1, &[0], b""), "wrong number of offsets");
    invalid(|guest| guest.returns(1, &[0, 2], b"\xc3("), "not UTF-8");
    invalid(|_| store(COLUMNS, &[0, 0]), "it returned 0 columns");
}

#[test]
fn rows_are_held_to_the_plan() {
    invalid(|guest| guest.origin(&[7]), "names row 7");
    invalid(|guest| guest.origin(&[]) + &guest.returns(0, &[0], b""), "does not declare `filters`");
    invalid(|guest| guest.origin(&[0, 0]) + &guest.returns(2, &[0, 0, 0], b""), "does not declare `fans-out`");
    invalid(|guest| store(REJECTED, &guest.list(&[[9, 0, 0]])), "rejected row 9");
    invalid(
        |guest| guest.origin(&[0]) + &store(REJECTED, &guest.list(&[[0, 0, 0]])),
        "both rejected a row and returned it",
    );
}

#[test]
fn bad_plans_are_refused() {
    let writes =
        |fields: Vec<(String, u32)>, words| refused(Guest::with(|guest| guest.writes = fields), "", 2, &[words]);
    writes(vec![("a".into(), UTF8); 2], "stands twice");
    writes(vec![("a".repeat(100_000), UTF8)], "longer than 1024 bytes");
    writes((0..20_000).map(|at| (format!("c{at}"), UTF8)).collect(), "the limit is 16384");
    writes(vec![("a".into(), LIST); 5000], "nest more than 32 deep");
    writes(vec![("a".into(), LIST)], "lacks its children");
    writes(vec![("\x1b[2J".into(), UTF8)], "control character");
    refused(Guest::with(|guest| guest.reads = vec!["w".into()]), "", 2, &["no column `w`"]);
}

#[test]
fn many_lists_over_the_same_bytes_count_in_full() {
    let amplifier = Guest::with(|guest| {
        let arrays = guest.list(&[[0, 0, 0, 0, 0, 0, 1 << 20]; 1000]);
        guest.process = format!("(drop (memory.grow (i32.const 16))) {}", store(COLUMNS, &guest.list(&[arrays; 1000])));
    });
    refused(amplifier, "limits: { output: 8MiB }", 1, &["output limit of 8.0 MiB", "limits.output"]);
}

#[test]
fn bits_count_as_the_values_that_they_stand_for() {
    let amplifier = Guest::with(|guest| {
        guest.writes = vec![("flags".into(), LIST), ("item".into(), BOOLEAN)];
        let [offsets, _] = guest.list(&[[0], [1 << 23], [1 << 23]]);
        let arrays = guest.list(&[[2, 0, 0, offsets, 3, 0, 0], [1 << 23, 0, 0, 0, 0, 1 << 16, 1 << 20]]);
        guest.process = format!("(drop (memory.grow (i32.const 16))) {}", store(COLUMNS, &guest.list(&[arrays])));
    });
    refused(amplifier, "limits: { output: 8MiB }", 1, &["output limit of 8.0 MiB", "limits.output"]);
}

#[test]
fn fan_out_cannot_multiply_a_hidden_column_past_the_limit() {
    let amplifier = Guest::with(|guest| {
        (guest.reads, guest.writes, guest.fans_out, guest.filters) = (Vec::new(), Vec::new(), true, true);
        // Fresh memory is zeros: a million copies of row 0.
        guest.process = format!(
            "(i32.store (i32.const {SCRATCH}) (memory.grow (i32.const 64))) {}",
            store(ORIGIN, &[1, 1 << 17, 1_000_000])
        );
    });
    let project = project(amplifier);
    project.write("in.csv", format!("id,v\n1,{}\n", "x".repeat(1 << 20)));
    project.run(&job("columns: [id]", "")).exits(1, &["node suspect", "output limit of 128.0 MiB", "limits.output"]);
}
