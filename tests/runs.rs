//! The promises of a run: order, accounting, dirty rows, and a target that is whole or untouched.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::project::{Outcome, Project};

fn rows(ids: std::ops::Range<usize>) -> String {
    ids.map(|id| format!("{id},\"text\n{}\"\n", "x".repeat(id % 97))).collect()
}

#[test]
fn rows_keep_their_order_whatever_the_workers_and_the_memory() {
    let project = Project::new();
    let ends = [0, 30_000, 30_000, 30_001, 45_000, 45_010, 60_000];
    for (at, range) in ends.windows(2).enumerate() {
        project.write(&format!("in/{at}.csv"), format!("id,v\n{}", rows(range[0]..range[1])));
    }
    let expected: String =
        (0..60_000).filter(|id| id % 7 != 0).map(|id| rows(id..id + 1).replace("text", "TEXT")).collect();
    for settings in ["concurrency: 1", "concurrency: 7", "concurrency: 5\nmemory: 1KiB"] {
        let outcome = project.run(&format!(
            "source: {{ url: 'in/*.csv' }}\nsink: {{ url: out.csv, mode: overwrite }}\n{settings}\n\
             transforms: [filter: id % 7 <> 0, replace: {{ rules: [{{ field: v, find: text, with: TEXT }}] }}]"
        ));
        assert_eq!(outcome.succeeds().counts(), [60_000, 0, 51_428, 8572, 0, 0]);
        assert!(project.read("out.csv") == format!("id,v\n{expected}"), "{settings}");
    }
}

/// Of its ten rows, one cannot be read, one fails in a node and one is filtered.
fn with_bad_rows(dirty: &str) -> (Project, Outcome) {
    let project = Project::new();
    project.write("in.csv", "id,n\n1,1\n2,x\n3,0\n4,1\n5,1\n6,1\n7,1\n8,1\n9,1\n10,1\n");
    let outcome = project.run(&format!(
        "source: {{ url: in.csv, types: {{ n: int64 }} }}\nsink: {{ url: out.jsonl }}\n{dirty}\n\
         transforms: [filter: id > 1, {{ name: divide, set: {{ id: id / n }} }}]"
    ));
    (project, outcome)
}

#[test]
fn dirty_rows_are_kept_with_their_source_row_stage_and_reason() {
    let (project, outcome) = with_bad_rows("dirty: { limit: 2 }");
    assert_eq!(outcome.exits(0, &["cofferdam dirty list job.yaml"]).counts(), [10, 0, 7, 1, 2, 0]);
    let dirty = project.dirty();
    let facts = |at: usize| json!(["stage", "place", "row", "record"].map(|key| &dirty[at][key]));
    assert_eq!(facts(0), json!(["source", "in.csv line 3", null, "2,x"]));
    assert_eq!(facts(1), json!(["node divide", "in.csv line 4", { "id": 3, "n": 0 }, null]));
    let listed = project.cofferdam(&["dirty", "list", "job.yaml"]).succeeds().stdout;
    assert!(
        listed.contains("2 dirty rows") && listed.contains("does not fit int64") && listed.contains("division by zero"),
        "{listed}"
    );

    let mode = |name| project.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(".cofferdam"), mode(".cofferdam/state.db")), (0o700, 0o600));
    assert_eq!(project.read(".cofferdam/.gitignore"), "*\n");
}

#[test]
fn a_run_fails_once_its_dirty_limit_is_exceeded() {
    with_bad_rows("dirty: { limit: 20% }").1.succeeds();
    for (dirty, words, kept) in [
        ("", "in.csv line 3", 1),
        ("dirty: { limit: 1 }", "`dirty.limit` is 1", 2),
        ("dirty: { limit: 19.9% }", "is 19.9%", 2),
    ] {
        let (project, outcome) = with_bad_rows(dirty);
        assert_eq!(outcome.exits(1, &[words]).counts(), [kept, 0, 0, 0, kept, 0]);
        assert_eq!(project.dirty().len() as u64, kept);
        assert_eq!(project.names(), [".cofferdam", "in.csv", "job.yaml"]);
    }
}

#[test]
fn a_file_is_replaced_only_on_request_and_only_by_a_whole_one() {
    let project = Project::new();
    project.write("in.csv", "n\n1\n").write("out.csv", "old");
    std::fs::set_permissions(project.path("out.csv"), std::fs::Permissions::from_mode(0o640)).unwrap();
    project
        .cofferdam(&["run", "--from", "in.csv", "--to", "out.csv"])
        .exits(2, &["already exists", "--mode overwrite"]);
    project
        .run("source: { url: in.csv, types: { n: date } }\nsink: { url: out.csv, mode: overwrite }")
        .exits(1, &["does not fit date"]);
    project
        .run("source: { url: '*.csv' }\nsink: { url: out.csv, mode: overwrite }")
        .exits(2, &["matches the source's glob"]);
    assert_eq!(project.read("out.csv"), "old");
    project.cofferdam(&["run", "--from", "in.csv", "--to", "out.csv", "--mode", "overwrite"]).succeeds();
    assert_eq!(project.read("out.csv"), "n\n1\n");
    assert_eq!(project.path("out.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_full_disk_and_a_closed_pipe_fail_the_run() {
    let project = Project::new();
    project.write("in.csv", format!("id,v\n{}", rows(0..50_000)));
    if cfg!(target_os = "linux") {
        for format in ["csv", "parquet"] {
            project
                .cofferdam(&["run", "--from", "in.csv", "--to", "/dev/full", "--to-format", format])
                .exits(1, &["No space left"]);
        }
    }
    let mut child = project.command(&["run", "--from", "in.csv", "--to", "-", "--format", "csv"]).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    Outcome::from(child.wait_with_output().unwrap()).exits(1, &["cannot write standard output"]);
}

/// A run that has begun to write, and waits for more of its standard input.
fn stalled(project: &Project) -> Child {
    project.write("job.yaml", "source: { url: '-', format: csv }\nsink: { url: out.csv }");
    let mut child = project.command(&["run", "job.yaml", "--json"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(format!("id,v\n{}", rows(0..200_000)).as_bytes()).unwrap();
    assert!(project.names().iter().any(|name| name.ends_with(".partial")));
    child
}

#[test]
fn ctrl_c_leaves_nothing_and_a_second_run_is_refused_meanwhile() {
    let project = Project::new();
    let mut child = stalled(&project);
    project.cofferdam(&["run", "job.yaml"]).exits(1, &["already running"]);
    let _still_open = child.stdin.take();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(Outcome::from(child.wait_with_output().unwrap()).exits(1, &[]).report()["status"], "interrupted");
    assert_eq!(project.names(), [".cofferdam", "job.yaml"]);
}

#[test]
fn the_next_run_clears_what_a_killed_one_left() {
    let project = Project::new();
    let mut child = stalled(&project);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!project.path("out.csv").exists());
    project.pipe(&["run", "job.yaml"], b"id\n1\n").succeeds();
    assert_eq!(project.names(), [".cofferdam", "job.yaml", "out.csv"]);
}

#[test]
fn a_kill_at_any_moment_ends_with_each_row_once() {
    let input = format!("id,v\n{}", rows(0..2000));
    for sink in ["out.parquet", "sqlite:out.db"] {
        let mut whole_run = Duration::ZERO;
        for round in 0..40 {
            let project = Project::new();
            project
                .write("in.csv", &input)
                .write("job.yaml", format!("source: {{ url: in.csv }}\nsink: {{ url: '{sink}' }}"));
            let (started, mut child) = (Instant::now(), project.command(&["run", "job.yaml"]).spawn().unwrap());
            if round > 0 {
                std::thread::sleep(whole_run * round / 40);
                child.kill().unwrap();
            }
            child.wait().unwrap();
            if round == 0 {
                whole_run = started.elapsed();
            }
            if !project.cofferdam(&["dirty", "list", "job.yaml"]).stdout.contains("(succeeded") {
                assert_eq!(
                    project.cofferdam(&["run", "job.yaml", "--json"]).succeeds().counts(),
                    [2000, 0, 2000, 0, 0, 0]
                );
            }
            let read_back = project.cofferdam(&["run", "--from", sink, "--to", "-", "--format", "csv"]).succeeds();
            assert!(read_back.stdout == input, "{sink}, round {round}");
            assert_eq!(project.names().len(), 4, "{:?}", project.names());
        }
    }
}

#[test]
fn a_run_killed_after_its_commit_is_not_repeated_unless_the_source_changed() {
    let project = Project::new();
    let job = "source: { url: in.csv }\nsink: { url: 'sqlite:out.db', table: t }";
    project.write("in.csv", "id\n1\n").run(job).succeeds();
    let open = |name| rusqlite::Connection::open(project.path(name)).unwrap();
    // The two files as they are between the target's commit and the record of it.
    let rewind = || {
        let state = open(".cofferdam/state.db");
        let run: String = state.query_row("SELECT id FROM runs", [], |row| row.get(0)).unwrap();
        let (target, counts) = ("sqlite:out.db t", "(SELECT counts FROM runs)");
        let rewound = format!(
            "UPDATE runs SET status = 'running'; INSERT INTO targets VALUES ('{run}', '{target}', '[]', '{{}}', 0);
             INSERT INTO units VALUES ('{run}', '{target}', 0, {counts}, 0, NULL)"
        );
        state.execute_batch(&rewound).unwrap();
        let id = [&run, &format!("{run} {target}")]
            .map(|text| cofferdam_sandbox::digest(text.as_bytes())[..12].to_owned())
            .concat();
        open("out.db").execute_batch(&format!("CREATE TABLE _cofferdam_runs AS SELECT '{id}' AS run")).unwrap();
    };
    let content =
        || project.cofferdam(&["run", "--from", "sqlite:out.db", "--to", "-", "--format", "csv"]).succeeds().stdout;
    rewind();
    project.run(job).exits(0, &["resuming", "has written 1 rows"]);
    assert_eq!(content(), "id\n1\n");
    rewind();
    project.write("in.csv", "id\n22\n").run(job).succeeds();
    assert_eq!(content(), "id\n1\n22\n");
}

#[test]
fn state_from_a_newer_release_is_left_alone() {
    let (project, _) = with_bad_rows("");
    rusqlite::Connection::open(project.path(".cofferdam/state.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    project.cofferdam(&["run", "job.yaml"]).exits(1, &["newer cofferdam"]);
}

#[test]
fn a_throttle_holds_a_run_back() {
    let project = Project::new();
    project.write("in.csv", format!("v\n{}", format!("{}\n", "x".repeat(96)).repeat(2000)));
    for throttle in ["rows: 4000", "bytes: 400KB"] {
        let outcome = project.run(&format!(
            "source: {{ url: in.csv }}\nsink: {{ url: out.csv, mode: overwrite }}\nthrottle: {{ {throttle} }}"
        ));
        assert!(outcome.succeeds().report()["seconds"].as_f64().unwrap() >= 0.5, "{throttle}");
        assert_eq!(project.read("out.csv"), project.read("in.csv"));
    }
}

#[cfg(not(feature = "distributed"))]
#[test]
fn a_light_build_says_how_to_get_workers() {
    let project = Project::new();
    project.write("job.yaml", "source: { url: in.csv }\nsink: { url: out.csv }");
    for command in [&["worker"][..], &["run", "job.yaml", "--distributed"]] {
        project.cofferdam(command).exits(2, &["--features distributed"]);
    }
}
