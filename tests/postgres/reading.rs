//! Splits of a table, from a sample of it.

use super::{Database, copy};
use crate::project::Project;

#[test]
fn a_sampled_key_of_any_type_gives_each_row_once() {
    let (from, to) = (Database::new(), Database::new());
    from.execute(
        "CREATE TABLE t (tenant text, at timestamptz, n real, PRIMARY KEY (tenant, at, n)) WITH (fillfactor = 50);
        INSERT INTO t SELECT 'it''s \\', to_timestamp(i / 7.0), i / 3.0 FROM generate_series(1, 300000) AS i",
    );
    assert_eq!(copy(&Project::new(), &from, &to, "").succeeds().counts(), [300_000, 0, 300_000, 0, 0, 0]);
    let sums = "SELECT count(*), sum(hashtext(t::text)) FROM t";
    assert_eq!(from.lines(sums), to.lines(sums));
}

#[test]
fn a_view_and_a_selective_condition_are_split_too() {
    let (database, project) = (Database::new(), Project::new());
    database.execute("CREATE TABLE t AS SELECT generate_series(1, 300000) AS id; CREATE VIEW v AS TABLE t");
    for (source, rows) in [("table: v", 300_000), ("table: t, where: t.id % 1000 = 0", 300)] {
        let job = format!(
            "source: {{ url: '{}', split_key: id, {source} }}\nsink: {{ url: out.csv, mode: overwrite }}",
            database.url
        );
        assert_eq!(project.run(&job).succeeds().counts()[2], rows);
    }
}

#[test]
fn an_error_amid_a_read_fails_the_run() {
    let query = "SELECT 1 / (50000 - i) AS n FROM generate_series(1, 60000) AS i";
    let (database, project) = (Database::new(), Project::new());
    project
        .run(&format!("source: {{ url: '{}', query: '{query}' }}\nsink: {{ url: out.csv }}", database.url))
        .exits(1, &["division by zero"]);
    assert!(!project.path("out.csv").exists());
}
