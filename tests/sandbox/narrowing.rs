use super::{HOG, SPIN, job, project, when_marked};
use crate::guest::{Guest, SCRATCH, store};

fn rows(count: usize, is_marked: impl Fn(usize) -> bool) -> String {
    (0..count).fold("id,v\n".into(), |csv, id| csv + &format!("{id},value{}\n", if is_marked(id) { "!" } else { "" }))
}

#[test]
fn only_the_guilty_rows_are_dirty() {
    let guilty = [0, 777, 778, 19_999];
    let input = rows(20_000, |id| guilty.contains(&id));
    // A trapped instance that was used again would trap on every row.
    let poisoned = format!("(if (i32.load (i32.const {SCRATCH})) (then unreachable))");
    for (misbehave, reason) in [("unreachable", "unreachable"), (SPIN, "limits.time"), (HOG, "limits.memory")] {
        let project = project(Guest::processing(&(when_marked(&(store(SCRATCH, &[1]) + misbehave)) + &poisoned)));
        let outcome =
            project.write("in.csv", &input).run(&job("limits: { time: 300ms, memory: 16MiB }", "dirty: { limit: 4 }"));
        assert_eq!(outcome.succeeds().counts(), [20_000, 0, 19_996, 0, 4, 0]);
        assert!(project.read("out.csv").lines().eq(input.lines().filter(|line| !line.ends_with('!'))));
        for (dirty, id) in project.dirty().iter().zip(guilty) {
            assert_eq!(dirty["stage"], "node suspect");
            assert_eq!(dirty["place"], format!("in.csv line {}", id + 2));
            assert_eq!(dirty["row"]["v"], "value!");
            assert!(dirty["reason"].as_str().unwrap().contains(reason));
        }
    }
}

#[test]
fn the_search_is_bounded_however_many_dirty_rows_are_allowed() {
    let project = project(Guest::processing(SPIN));
    let outcome =
        project.write("in.csv", rows(5000, |_| false)).run(&job("limits: { time: 50ms }", "dirty: { limit: 100% }"));
    assert_eq!(outcome.exits(1, &["node suspect: gave up after 11 rows", "limits.time"]).report()["rows_dirty"], 10);
}

#[test]
fn a_node_that_needs_small_batches_gets_them() {
    // It takes a page for each row.
    let project = project(Guest::processing("(drop (memory.grow (i32.sub (local.get $rows) (i32.const 1))))"));
    let input = rows(3000, |_| false);
    project.write("in.csv", &input).run(&job("limits: { memory: 8MiB }", "")).succeeds();
    assert_eq!(project.read("out.csv"), input);
}

#[test]
fn large_rows_and_a_leak_stay_within_the_default_limits() {
    // This guest never frees, and is sent more than its limit in all.
    let project = project(Guest::new());
    let input = format!("id,v\n{}", format!("1,{}\n", "x".repeat(30 << 20)).repeat(10));
    let outcome = project.write("in.csv", &input).run(&job("", "concurrency: 1"));
    assert_eq!(outcome.succeeds().counts(), [10, 0, 10, 0, 0, 0]);
    assert!(project.read("out.csv") == input);
}
