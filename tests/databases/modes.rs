use serde_json::json;

use super::{Database, all, servers};
use crate::project::Project;

#[test]
fn each_mode_treats_an_existing_key_as_it_says() {
    for database in all() {
        for (mode, counts, rows) in [
            ("insert", [3, 0, 1, 0, 2, 0], "1,old 2,old 3,first"),
            ("upsert", [3, 0, 3, 0, 0, 0], "1,old 2,new 3,last"),
            ("ignore", [3, 0, 1, 0, 0, 2], "1,old 2,old 3,first"),
            ("overwrite", [3, 0, 2, 0, 1, 0], "2,new 3,first"),
        ] {
            database.execute("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v varchar(9)); INSERT INTO t VALUES (1, 'old'), (2, 'old')");
            let outcome = database.load(
                &Project::new(),
                "V,id\nnew,2\nfirst,3\nlast,3\n",
                &format!("mode: {mode}"),
                "dirty: { limit: 2 }",
            );
            assert_eq!(outcome.succeeds().counts(), counts, "{mode} {}", database.url());
            assert_eq!(database.query("SELECT * FROM t ORDER BY id"), rows);
            assert_eq!(database.tables(), "t");
        }
    }
}

#[test]
fn a_failed_overwrite_keeps_the_old_rows_and_a_good_one_the_views() {
    for database in all() {
        database.execute(
            "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (9); CREATE VIEW seen AS SELECT * FROM t",
        );
        let project = Project::new();
        database.load(&project, "id\n1\n1\n", "mode: overwrite", "").exits(1, &["in.csv line 3"]);
        assert_eq!(database.query("SELECT * FROM seen"), "9");
        database.load(&project, "id\n1\n", "mode: overwrite", "").succeeds();
        assert_eq!(database.query("SELECT * FROM seen"), "1");
        assert!(!database.tables().contains("cofferdam"));
    }
}

#[test]
fn an_overwrite_with_a_condition_reloads_one_day() {
    for database in servers() {
        database.execute("CREATE TABLE t (d date, v int); INSERT INTO t VALUES ('2026-01-30', 1), ('2026-01-31', 1)");
        let project = Project::new();
        project.write("in.csv", "d,v\n2026-01-31,2\n2026-02-01,2\n");
        project.write(
            "job.yaml",
            super::job(
                "in.csv",
                "",
                &database.url(),
                "table: t, mode: overwrite, where: \"d = '${yyyy-mm-dd}'\"",
                "dirty: { limit: 1 }",
            ),
        );
        for _ in 0..2 {
            assert_eq!(
                project.cofferdam(&["run", "job.yaml", "--date", "2026-01-31", "--json"]).succeeds().counts(),
                [2, 0, 1, 0, 1, 0]
            );
            assert_eq!(database.query("SELECT * FROM t ORDER BY d"), "2026-01-30,1 2026-01-31,2");
        }
    }
}

#[test]
fn hooks_run_only_around_a_load_that_can_work() {
    for database in all() {
        database.execute("CREATE TABLE a (id int); INSERT INTO a VALUES (1); CREATE TABLE t (id int); INSERT INTO t VALUES (9); CREATE TABLE notes (n int)");
        let (project, sink) = (
            Project::new(),
            "table: t, pre_sql: DELETE FROM t, post_sql: ['INSERT INTO notes SELECT count(*) FROM t']",
        );
        project.run(&database.job("query: SELECT nope FROM a", sink, "")).exits(2, &["nope"]);
        assert_eq!(database.query("SELECT * FROM t"), "9");
        project
            .run(&database.job("table: a", sink, "transforms: [set: { id: id / 0 }]"))
            .exits(1, &["division by zero"]);
        assert_eq!(database.query("SELECT count(*) FROM notes"), "0");
        project.run(&database.job("table: a", sink, "")).succeeds();
        assert_eq!(
            [database.query("SELECT * FROM t"), database.query("SELECT * FROM notes"), database.tables()],
            ["1", "1", "a notes t"]
        );
    }
}

#[test]
fn dirty_rows_are_replayed_once_their_cause_is_mended() {
    for database in all() {
        database
            .execute("CREATE TABLE t (id int PRIMARY KEY, v varchar(9)); INSERT INTO t VALUES (2, 'old'), (3, 'old')");
        let project = Project::new();
        database
            .load(&project, "id,v\n1,a\n2,b\n3,c\n", "", "dirty: { limit: 2 }\ntransforms: [set: { v: upper(v) }]")
            .succeeds();
        let replay = || project.cofferdam(&["dirty", "replay", "job.yaml", "--json"]).succeeds().counts();
        database.execute("DELETE FROM t WHERE id = 2");
        assert_eq!(replay(), [2, 0, 1, 0, 1, 0]);
        assert_eq!(project.dirty().iter().map(|row| &row["row"]).collect::<Vec<_>>(), [&json!({ "id": 3, "v": "c" })]);
        database.execute("DELETE FROM t WHERE id = 3");
        assert_eq!([replay(), replay()], [[1, 0, 1, 0, 0, 0], [0; 6]]);
        assert_eq!(database.query("SELECT * FROM t ORDER BY id"), "1,A 2,B 3,C");
        let runs = project.cofferdam(&["runs", "job.yaml", "--json"]).succeeds().lines();
        assert_eq!(
            runs.iter().map(|run| run["kind"].as_str().unwrap()).collect::<Vec<_>>(),
            ["replay", "replay", "replay", "load"]
        );
        assert!(runs.iter().all(|run| run["dirty_rows_kept"] == 0));
    }
}

#[test]
fn verify_names_the_keys_that_differ() {
    for database in all() {
        database.execute("CREATE TABLE a (id int PRIMARY KEY, v varchar(9), d decimal(5,2))").fill(
            "a",
            100,
            "i, 'x', 1.5",
        );
        let project = Project::new();
        project
            .run(&database.job("table: a", "table: b", "transforms: [filter: id <> 5, set: { v: upper(v) }]"))
            .succeeds();
        assert!(project.cofferdam(&["verify", "job.yaml"]).succeeds().stdout.contains("all 99 rows agree"));
        database.execute(
            "DELETE FROM b WHERE id = 1; UPDATE b SET v = 'x' WHERE id = 2; INSERT INTO b VALUES (5, 'X', 1.5)",
        );
        let found = &project.cofferdam(&["verify", "job.yaml", "--json"]).exits(1, &["1 of 1 targets differ"]).lines()
            [0]["tables"][0];
        let keys = ["missing", "changed", "extra"].map(|kind| found[kind]["keys"].clone());
        assert_eq!(keys, [1, 2, 5].map(|id| json!([format!("{{\"id\":{id}}}")])), "{}", database.url());
    }
}

#[test]
fn values_go_unchanged_from_each_database_to_each_other() {
    let project = Project::new();
    let csv = "id,text,price,day,at\n1,\"\",-0.01,0001-01-01,1969-12-31 23:59:59.5\n2,,,,\n3,\\N 水坝 😀,99999999.99,9999-12-31,2024-03-31 02:30:00.000123\n";
    let databases: Vec<Database> = all().collect();
    for (at, from) in databases.iter().enumerate() {
        from.load(&project, csv, "key: [id]", "").succeeds();
        for to in &databases {
            project.run(&super::job(&from.url(), "table: t", &to.url(), &format!("table: from{at}"), "")).succeeds();
            let back = project.run(&super::job(
                &to.url(),
                &format!("query: SELECT * FROM from{at} ORDER BY id"),
                "-",
                "format: csv",
                "",
            ));
            assert_eq!(back.succeeds().stdout, csv, "{} to {}", from.url(), to.url());
        }
    }
}
