use super::{Database, servers};
use crate::project::Project;

/// Copies `a` to a new table with no key, and gives the number of splits.
#[track_caller]
fn copy(database: &Database, source: &str) -> usize {
    database.execute("DROP TABLE IF EXISTS b");
    let job = database.job(source, "table: b", "concurrency: 4\nlog: debug\ntransforms: [select: { keep: [v] }]");
    Project::new().run(&job).succeeds().stderr.matches("is committed").count()
}

#[track_caller]
fn assert_each_once(database: &Database, rows: u32) {
    assert_eq!(database.query("SELECT count(*), count(DISTINCT v) FROM b"), format!("{rows},{rows}"));
}

#[test]
fn null_keys_and_empty_tables_lose_no_row() {
    for database in servers() {
        database.execute("CREATE TABLE a (k int, v int)");
        copy(&database, "table: a, split_key: k");
        assert_each_once(&database, 0);
        database.fill("a", 30_000, "NULL, i");
        copy(&database, "table: a, split_key: k");
        assert_each_once(&database, 30_000);
        database.fill("a", 30_000, "i % 1000, 30000 + i");
        assert!(copy(&database, "table: a, split_key: k") > 2);
        assert_each_once(&database, 60_000);
        assert!(copy(&database, "query: 'SELECT * FROM a WHERE v > 10', split_key: v") > 2);
        assert_each_once(&database, 59_990);
        copy(&database, "table: a, split_key: k, where: v < 0");
        assert_each_once(&database, 0);
    }
}

#[test]
fn skewed_composite_and_case_blind_keys_split_evenly() {
    for database in servers() {
        for (columns, values) in [
            ("k bigint PRIMARY KEY, v int", "CASE WHEN i <= 10 THEN 7000000000000000000 + i ELSE i END, i"),
            ("tenant int, seq int, v int, PRIMARY KEY (tenant, seq)", "1, i, i"),
            ("k varchar(20) PRIMARY KEY, v int", "concat(substr('0BaCzZé', i % 7 + 1, 1), i), i"),
        ] {
            database.execute(&format!("DROP TABLE IF EXISTS a; CREATE TABLE a ({columns})")).fill("a", 60_000, values);
            let project = Project::new();
            // A run that fails at its very end keeps the record of its units.
            let sink = "table: c, mode: overwrite, post_sql: [SELECT * FROM absent]";
            project.run(&database.job("table: a", sink, "concurrency: 4")).exits(1, &["post_sql"]);
            assert_eq!(database.query("SELECT count(*), count(DISTINCT v) FROM c"), "60000,60000");
            let largest = crate::sqlite::query(
                &project,
                ".cofferdam/state.db",
                "SELECT max(counts ->> 'rows_read') < 25000 FROM units",
            );
            assert_eq!(largest, [[rusqlite::types::Value::Integer(1)]], "{columns}");
            database.execute("DROP TABLE c");
        }
    }
}

#[test]
fn few_large_rows_are_split_too() {
    let database = super::postgres();
    database.execute("CREATE TABLE a (k int PRIMARY KEY, v int, c text STORAGE EXTERNAL)");
    database.fill("a", 30, "i, i, repeat('x', 1000000)");
    assert_eq!(copy(&database, "table: a"), 3);
    assert_each_once(&database, 30);
}

#[test]
fn an_aggregate_is_not_split() {
    for database in servers() {
        database.execute("CREATE TABLE a (id int PRIMARY KEY)").fill("a", 40_000, "i");
        copy(&database, "table: a, columns: [Max(id) AS v], where: id < 30000");
        assert_eq!(database.query("SELECT * FROM b"), "29999");
        assert!(copy(&database, "table: a, columns: [id * 2 AS v]") > 1, "{}", database.url());
        assert_each_once(&database, 40_000);
    }
}

#[test]
fn all_splits_see_one_snapshot() {
    for database in servers() {
        database.execute("CREATE TABLE a (id int PRIMARY KEY, v int)").fill("a", 50_000, "i, 0");
        let project = Project::new();
        project.write(
            "job.yaml",
            database.job("table: a", "table: b", "concurrency: 2\nlog: debug\nthrottle: { rows: 25000 }"),
        );
        let outcome = super::faults::after_first_commit(&project, |_| {
            _ = database.execute("UPDATE a SET v = 1 WHERE id IN (1, 50000)")
        });
        outcome.succeeds();
        assert_eq!(database.query("SELECT count(*), sum(v) FROM b"), "50000,0");
    }
}
