use std::io::{BufRead, BufReader, Read};
use std::process::Child;
use std::time::{Duration, Instant};

use super::proxy::{self, Cut};
use super::{Database, job, mysql, postgres, servers};
use crate::project::{Outcome, Project};

const ROWS: u32 = 40_000;
/// One row in a thousand is dirty, and one in ten is filtered.
const NODES: &str =
    "transforms: [filter: id % 10 <> 3, set: { id: id + 0 / (id % 1000) }]\ndirty: { limit: 40 }\nconcurrency: 2\n";
const COUNTS: [u64; 6] = [40_000, 0, 35_960, 4000, 40, 0];
const HOOKS: &str =
    "pre_sql: ['DELETE FROM b', 'INSERT INTO hooks VALUES (1)'], post_sql: INSERT INTO hooks VALUES (2)";

/// A source `a`, and a target `b` with no key to hide a doubled row.
fn prepare(database: &Database) {
    database.execute("CREATE TABLE a (id int PRIMARY KEY, v varchar(40)); CREATE TABLE b (id int, v varchar(40)); CREATE TABLE hooks (n int)");
    database.fill("a", ROWS, "i, 'some text to give the row a size'");
}

#[track_caller]
fn assert_each_row_once(database: &Database, project: &Project) {
    assert_eq!(database.query("SELECT count(*), count(DISTINCT id) FROM b"), "35960,35960");
    assert_eq!(database.query("SELECT * FROM hooks ORDER BY n"), "1 2");
    assert_eq!(database.tables(), "a b hooks");
    assert_eq!(project.dirty().len(), 40);
    database.execute("DELETE FROM hooks");
}

/// Runs `job.yaml`, whose log level is `debug`, and calls `meanwhile` once a split is committed.
pub(super) fn after_first_commit(project: &Project, meanwhile: impl FnOnce(&mut Child)) -> Outcome {
    let mut child = project.command(&["run", "job.yaml", "--json"]).spawn().unwrap();
    let (mut messages, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !stderr.contains("is committed") {
        assert!(messages.read_line(&mut stderr).unwrap() > 0, "{stderr}");
    }
    meanwhile(&mut child);
    messages.read_to_string(&mut stderr).unwrap();
    Outcome { stderr, ..child.wait_with_output().unwrap().into() }
}

/// `COFFERDAM_TEST_KILLS` sets how many, for each of the two systems.
#[test]
fn kills_at_seeded_moments_lose_and_double_no_row() {
    let kills: u32 = std::env::var("COFFERDAM_TEST_KILLS").map_or(6, |kills| kills.parse().unwrap());
    for database in [postgres(), mysql()] {
        prepare(&database);
        let (mut seed, mut killed, mut round, mut whole_run) = (1_u64, 0, 0, Duration::MAX);
        while killed < kills {
            round += 1;
            let (project, mode) = (Project::new(), ["insert", "overwrite"][round % 2]);
            project.write("job.yaml", database.job("table: a", &format!("table: b, mode: {mode}, {HOOKS}"), NODES));
            let last_run = || project.cofferdam(&["runs", "job.yaml", "--json"]).succeeds().lines().into_iter().next();
            let mut spells = 0;
            while last_run().is_none_or(|run| run["status"] != "succeeded") {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                // The first round is left to end, and so shows how long a run takes.
                let wait = if round == 1 || spells == 3 {
                    Duration::MAX
                } else {
                    whole_run.mul_f64((seed >> 40) as f64 / f64::from(1 << 24))
                };
                let (started, mut child) = (Instant::now(), project.command(&["run", "job.yaml"]).spawn().unwrap());
                while started.elapsed() < wait && child.try_wait().unwrap().is_none() {
                    std::thread::sleep(Duration::from_millis(1));
                }
                child.kill().unwrap();
                let outcome = Outcome::from(child.wait_with_output().unwrap());
                assert!(outcome.code <= 0, "{outcome:?}");
                if outcome.code == 0 && spells == 0 {
                    whole_run = whole_run.min(started.elapsed());
                }
                (killed, spells) = (killed + u32::from(outcome.code < 0), spells + 1);
            }
            assert_eq!(last_run().unwrap()["rows_written"], COUNTS[2]);
            assert_each_row_once(&database, &project);
        }
    }
}

#[test]
fn a_dropped_connection_is_retried_even_around_a_commit() {
    for database in servers() {
        prepare(&database);
        let direct = database.url();
        let sinks = [Cut::AfterCommit, Cut::BeforeCommit, Cut::AfterBytes(900_000)]
            .map(|cut| (direct.clone(), proxy::url(&direct, cut)));
        for (from, to) in sinks.into_iter().chain([(proxy::url(&direct, Cut::AfterBytes(1_200_000)), direct.clone())]) {
            let project = Project::new();
            let outcome = project.run(&job(
                &from,
                "table: a",
                &to,
                &format!("table: b, {HOOKS}"),
                &format!("{NODES}retry: {{ times: 1, interval: 10ms }}"),
            ));
            assert_eq!(outcome.exits(0, &["trying again"]).counts(), COUNTS);
            assert_each_row_once(&database, &project);
        }
    }
}

#[test]
fn a_crash_of_the_server_is_outlasted() {
    let (server, project) = (crate::postgres::own::OwnServer::start(), Project::new());
    let database = Database::Postgres(server.database());
    prepare(&database);
    let rest = format!("{NODES}log: debug\nthrottle: {{ rows: 30000 }}\nretry: {{ times: 100, interval: 200ms }}");
    project.write("job.yaml", database.job("table: a", &format!("table: b, {HOOKS}"), &rest));
    assert_eq!(
        after_first_commit(&project, |_| server.crash_and_restart()).exits(0, &["trying again"]).counts(),
        COUNTS
    );
    assert_each_row_once(&database, &project);
}

#[test]
fn a_run_resumes_with_its_own_parameters_and_an_edit_needs_a_restart() {
    let (database, project) = (postgres(), Project::new());
    prepare(&database);
    database.execute("ALTER TABLE b ADD CHECK (id <> 39000)");
    let run = |dirty: u32, condition: &str, more: &[&str]| {
        let rest = format!(
            "params: {{ tag: default }}\nconcurrency: {}\ndirty: {{ limit: {dirty} }}\ntransforms: [set: {{ v: '${{tag}}' }}]",
            dirty + 1
        );
        project.write("job.yaml", database.job(&format!("table: a, where: {condition}"), "table: b", &rest));
        project.cofferdam(&[&["run", "job.yaml", "--json"], more].concat())
    };
    let written = run(0, "id > 0", &["-p", "tag=first"]).exits(1, &["a id=39000"]).counts()[2];
    assert!(written > 0 && database.query("SELECT count(*) FROM b") == written.to_string());
    run(1, "id > 1", &[]).exits(2, &["--restart", &format!("{written} rows to postgres://")]);
    run(1, "id > 0", &["-p", "tag=second"]).exits(2, &["--restart"]);
    assert_eq!(run(1, "id > 0", &[]).exits(0, &["resuming"]).counts(), [40_000, 0, 39_999, 0, 1, 0]);
    assert_eq!(database.query("SELECT v, count(*), count(DISTINCT id) FROM b GROUP BY v"), "first,39999,39999");

    run(0, "id > 0", &[]).exits(1, &[]);
    assert_eq!(run(0, "id < 3", &["--restart"]).succeeds().counts()[2], 2);
    assert_eq!(database.tables(), "a b hooks");
}

#[test]
fn only_passing_faults_are_retried() {
    let (database, project) = (postgres(), Project::new());
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let tries = |url: &str| project.run(&job(url, "table: a", "out.csv", "", "retry: { times: 2, interval: 10ms }"));
    assert_eq!(tries(&format!("postgres://x@{unused}/x")).exits(1, &[]).stderr.matches("trying again").count(), 2);
    assert_eq!(tries(&database.url()).exits(2, &["no table `a`"]).stderr.matches("trying again").count(), 0);
}
