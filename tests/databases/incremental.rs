use super::{Database, all, postgres, servers};
use crate::project::Project;

#[test]
fn a_cursor_loses_neither_ties_nor_late_commits() {
    for database in all() {
        let timestamp = if matches!(database, Database::Mysql(_)) { "datetime" } else { "timestamp" };
        database.execute(&format!("CREATE TABLE a (id int PRIMARY KEY, changed {timestamp})"));
        let project = Project::new();
        let add = |id: u32, time: &str| database.execute(&format!("INSERT INTO a VALUES ({id}, '2026-01-31 {time}')"));
        let read = || {
            project.run(&database.job("table: a, cursor: changed, lookback: 1m", "table: b", "")).succeeds().counts()[0]
        };
        assert_eq!(read(), 0);
        add(1, "08:00:00");
        add(2, "09:00:00");
        assert_eq!(read(), 2);
        add(3, "09:00:00");
        add(4, "08:59:30");
        assert_eq!(read(), 3);
        database.execute("UPDATE a SET changed = '2026-01-31 10:00:00' WHERE id = 1");
        assert_eq!([read(), read()], [4, 1]);
        project.cofferdam(&["verify", "job.yaml"]).succeeds();
        assert_eq!(project.cofferdam(&["run", "job.yaml", "--full", "--json"]).succeeds().counts()[0], 4);
        database.execute("DROP TABLE b");
        assert_eq!(read(), 4, "a target that is gone is filled again");
    }
}

#[test]
fn a_cursor_does_not_move_past_a_failed_run() {
    let (database, project) = (postgres(), Project::new());
    database.execute("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2), (3)");
    let run = |value: &str| {
        project.run(&database.job(
            "table: a, cursor: id, lookback: 0",
            "table: b",
            &format!("transforms: [set: {{ v: {value} }}]"),
        ))
    };
    run("1 / (id - 2)").exits(1, &["a id=2"]);
    assert_eq!([run("1").succeeds().counts()[0], run("1").succeeds().counts()[0]], [3, 1]);
    project
        .run(&database.job("table: a, cursor: id", "table: b, mode: insert", ""))
        .exits(2, &["needs `mode: upsert`"]);
}

#[test]
fn a_parameter_in_a_condition_is_only_ever_a_value() {
    for database in all() {
        database.execute(r"CREATE TABLE a (name varchar(30), d varchar(8)); INSERT INTO a VALUES ('x\', '20260130'), ('it''s', '20260131')");
        let project = Project::new();
        let source = "table: a, where: \"name = '${who}' OR name = ${who} OR d = '${yyyymmdd-1}'\"";
        project.write("job.yaml", super::job(&database.url(), source, "-", "format: csv, header: false", ""));
        let read = |who: &str, date| {
            project.cofferdam(&["run", "job.yaml", "-p", &format!("who={who}"), "--date", date]).succeeds().stdout
        };
        assert_eq!(read("it's", "2020-01-01"), "it's,20260131\n");
        assert_eq!(read(r"x\", "2020-01-01"), "x\\,20260130\n");
        assert_eq!(read(r"\' OR 1=1 -- ", "2020-01-01"), "");
        assert_eq!(read("", "2026-01-31"), "x\\,20260130\n");
    }
}

#[test]
fn a_time_zone_makes_instants_of_timestamps_and_leaves_dates_alone() {
    for database in servers() {
        let project = Project::new();
        let csv = "id,at,d\n1,2024-07-01 03:00:00,2024-03-31\n2,2024-03-31 02:30:00,\n3,2024-10-27 02:30:00,\n";
        database.load(&project, csv, "key: [id]", "").succeeds();
        let outcome = project.run(&super::job(
            &database.url(),
            "table: t, time_zone: Europe/Berlin",
            "-",
            "format: csv",
            "dirty: { limit: 1 }",
        ));
        assert_eq!(outcome.succeeds().stdout, "id,at,d\n1,2024-07-01 01:00:00Z,2024-03-31\n3,2024-10-27 00:30:00Z,\n");
        assert_eq!(project.dirty()[0]["place"], "t id=2");
    }
}
