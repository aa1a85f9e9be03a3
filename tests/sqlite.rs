//! The SQLite source and sink.

use rusqlite::Connection;
use rusqlite::types::Value;

use crate::every_type;
use crate::project::Project;

fn database(project: &Project, name: &str, sql: &str) {
    Connection::open(project.path(name)).unwrap().execute_batch(sql).unwrap();
}

/// The rows of a query, with each value's storage class.
pub fn query(project: &Project, name: &str, sql: &str) -> Vec<Vec<Value>> {
    let connection = Connection::open(project.path(name)).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    let width = statement.column_count();
    statement.query_map([], |row| (0..width).map(|at| row.get(at)).collect()).unwrap().map(Result::unwrap).collect()
}

fn content(project: &Project, table: &str) -> String {
    project
        .cofferdam(&["run", "--from", "sqlite:out.db", "--table", table, "--to", "-", "--format", "csv"])
        .succeeds()
        .stdout
}

fn load(project: &Project, csv: &str, sink: &str) -> crate::project::Outcome {
    project.write("in.csv", csv).run(&format!(
        "source: {{ url: in.csv }}\nsink: {{ url: 'sqlite:out.db', table: t, {sink} }}\ndirty: {{ limit: 9 }}"
    ))
}

#[test]
fn every_type_comes_back() {
    let source = format!("url: 'sqlite:x.db', types: {}", every_type::types());
    assert_eq!(every_type::round_trip(20, "url: 'sqlite:x.db'", &source), every_type::json_lines(20));
}

#[test]
fn a_copy_keeps_values_storage_classes_and_the_key() {
    let project = Project::new();
    database(
        &project,
        "in.db",
        r#"CREATE TABLE "odd ""name" (b TEXT, a INTEGER NOT NULL, price DECIMAL(10,2), at DATETIME, iso DATETIME, unix TIMESTAMP,
               flag BOOLEAN, many BOOLEAN, ratio REAL, untyped, data BLOB, PRIMARY KEY (a, b));
           INSERT INTO "odd ""name" VALUES ('007', 1, 1.1, '2026-01-31 10:00:00', '2026-01-31T10:00Z', 1700000000, 1, 5, 0.1, 7, x'00ff'),
               ('', 2, 3, NULL, NULL, NULL, 0, 0, 2.0, 8, x'')"#,
    );
    project.cofferdam(&["run", "--from", "sqlite:in.db", "--to", "sqlite:out.db", "--table", "odd \"name"]).succeeds();
    for sql in [
        r#"SELECT * FROM "odd ""name""#,
        r#"SELECT name, pk FROM pragma_table_info('odd "name')"#,
        "SELECT name FROM sqlite_schema",
    ] {
        assert_eq!(query(&project, "out.db", sql), query(&project, "in.db", sql));
    }
}

#[test]
fn a_table_cannot_resolve_a_conflict_unseen() {
    let project = Project::new();
    database(&project, "out.db", "CREATE TABLE t (id INTEGER PRIMARY KEY ON CONFLICT REPLACE, v TEXT)");
    assert_eq!(load(&project, "id,v\n1,a\n1,b\n", "").succeeds().counts(), [2, 0, 1, 0, 1, 0]);
    assert_eq!(content(&project, "t"), "id,v\n1,a\n");
    load(&Project::new(), "id\n1\n", "mode: upsert").exits(2, &["needs a key"]);
}

#[test]
fn what_a_table_would_change_is_dirty() {
    let project = Project::new();
    database(
        &project,
        "out.db",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, price DECIMAL(4,2), code NUMERIC, big NUMERIC, r REAL CHECK (r <> 9))",
    );
    let csv = "id,n,price,code,big,r\n1,1,1.5,a,1,0.1\n,1,1,a,1,1\n3,1.5,1,a,1,1\n4,1,1.234,a,1,1\n5,1,1,007,1,1\n\
               6,1,1,a,12345678901234567890123,1\n7,1,1,a,1,9007199254740993\n8,1,1,a,1,9\n";
    assert_eq!(load(&project, csv, "").succeeds().counts(), [8, 0, 1, 0, 7, 0]);
    let reasons: Vec<_> = project.dirty().iter().map(|row| row["reason"].as_str().unwrap().to_owned()).collect();
    for words in [
        "may not be NULL",
        "does not fit int64",
        "does not fit decimal(4,2)",
        "number of the text",
        "would round",
        "does not fit float64",
        "CHECK",
    ] {
        assert!(reasons.iter().any(|reason| reason.contains(words)), "{words}: {reasons:?}");
    }
    assert!(
        project
            .cofferdam(&["check", "job.yaml"])
            .succeeds()
            .stdout
            .contains("values that do not fit exactly will be dirty")
    );
    load(&project, "id,prise\n1,1\n", "").exits(2, &["did you mean `price`?"]);
}

#[test]
fn a_failed_overwrite_keeps_the_old_rows_and_none_cascades() {
    let project = Project::new();
    database(
        &project,
        "out.db",
        "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE child (id INTEGER REFERENCES t ON DELETE CASCADE); INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)",
    );
    load(&project, "id\n2\n", "mode: overwrite").exits(1, &["break 1 foreign key"]);
    assert_eq!(content(&project, "t"), "id\n1\n");
    load(&project, "id\n1\n2\n", "mode: overwrite").succeeds();
    assert_eq!(content(&project, "child"), "id\n1\n");
}

#[test]
fn a_table_that_breaks_a_deferred_key_fails_without_those_that_share_its_commit() {
    let project = Project::new();
    let tables = "CREATE TABLE a (id INTEGER PRIMARY KEY, code TEXT UNIQUE); CREATE TABLE b (id INTEGER PRIMARY KEY);";
    database(&project, "in.db", &format!("{tables} INSERT INTO a VALUES (1, 'new'); INSERT INTO b VALUES (7)"));
    let child = "CREATE TABLE child (code REFERENCES a (code) DEFERRABLE INITIALLY DEFERRED)";
    database(
        &project,
        "out.db",
        &format!("{tables} INSERT INTO a VALUES (1, 'old'); {child}; INSERT INTO child VALUES ('old')"),
    );
    project
        .run("source: { url: 'sqlite:in.db', tables: ['*'] }\nsink: { url: 'sqlite:out.db', mode: upsert }")
        .exits(1, &["1 of 2 tables failed", "a: ", "deferred FOREIGN KEY"]);
    let kept = query(&project, "out.db", "SELECT code, (SELECT id FROM b) FROM a");
    assert_eq!(kept, [[Value::Text("old".into()), Value::Integer(7)]]);
}

#[test]
fn no_file_is_left_when_every_table_fails() {
    let project = Project::new();
    database(
        &project,
        "in.db",
        "CREATE TABLE a AS SELECT 1 AS id UNION ALL SELECT 1; CREATE TABLE b AS SELECT * FROM a",
    );
    project
        .run("source: { url: 'sqlite:in.db', tables: ['*'] }\nsink: { url: 'sqlite:out.db', key: [id] }")
        .exits(1, &["2 of 2 tables failed"]);
    assert!(!project.path("out.db").exists());
}

#[test]
fn a_table_can_be_rewritten_from_itself() {
    let project = Project::new();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000) INSERT INTO t SELECT i, printf('%.*c', 1000, 'x') FROM n";
    database(&project, "out.db", &format!("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); {fill}"));
    let job = "params: { most: 45000 }\nmemory: 2MiB\nsource: { url: 'sqlite:out.db', table: t, where: 'id <= ${most}' }\nsink: { url: 'sqlite:out.db', mode: overwrite }";
    assert_eq!(project.run(job).succeeds().counts(), [45_000, 0, 45_000, 0, 0, 0]);
    assert_eq!(query(&project, "out.db", "SELECT count(*) FROM t"), [[Value::Integer(45_000)]]);
}

#[test]
fn source_mistakes_name_their_cause() {
    let project = Project::new();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) INSERT INTO orders SELECT i FROM n";
    database(&project, "in.db", &format!("CREATE TABLE orders (n INTEGER); {fill}; INSERT INTO orders VALUES ('n/a')"));
    let read = |source: &str| project.run(&format!("source: {{ {source} }}\nsink: {{ url: out.parquet }}"));
    read("url: 'sqlite:in.db', table: order").exits(2, &["did you mean `orders`?"]);
    read("url: 'sqlite:in.db', table: orders, where: '\"m\" > 1'").exits(2, &["no such column"]);
    read("url: 'sqlite:in.db', query: 'DELETE FROM orders RETURNING n'").exits(2, &["only reads rows"]);
    read("url: 'sqlite:missing.db'").exits(2, &["missing.db"]);
    read("url: 'sqlite:in.db'").exits(1, &["orders row 2001", "types: { \"n\": string }"]);
    assert!(!project.path("missing.db").exists());
}

#[test]
fn a_value_of_another_storage_class_is_dirty_and_never_converted() {
    let project = Project::new();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) INSERT INTO t SELECT i, 'a', '2024-01-01 00:00:00' FROM n";
    let odd = "INSERT INTO t VALUES ('007', 'a', NULL), (1, x'00', NULL), (1, 'a', '2024-01-01')";
    database(&project, "in.db", &format!("CREATE TABLE t (n, name TEXT, at DATETIME); {fill}; {odd}"));
    let outcome = project.run("source: { url: 'sqlite:in.db' }\nsink: { url: 'sqlite:out.db' }\ndirty: { limit: 3 }");
    assert_eq!(outcome.succeeds().counts(), [2003, 0, 2000, 0, 3, 0]);
}

#[test]
fn text_reaches_a_text_column_as_it_was_spelled() {
    let project = Project::new();
    database(&project, "out.db", "CREATE TABLE t (v TEXT PRIMARY KEY, flag TEXT)");
    let csv = "v,flag\n1.10,TRUE\n1.1,false\n2,\n";
    assert_eq!(load(&project, csv, "mode: ignore").succeeds().counts(), [3, 0, 3, 0, 0, 0]);
    assert_eq!(content(&project, "t"), csv);
}

#[test]
fn a_row_that_a_trigger_refuses_is_not_left_written() {
    let project = Project::new();
    let trigger = "CREATE TRIGGER no_twos AFTER INSERT ON t WHEN new.id = 2 BEGIN SELECT RAISE(FAIL, 'no twos'); END";
    database(&project, "out.db", &format!("CREATE TABLE t (id INTEGER); {trigger}"));
    assert_eq!(load(&project, "id\n1\n2\n3\n", "").succeeds().counts(), [3, 0, 2, 0, 1, 0]);
    assert_eq!(content(&project, "t"), "id\n1\n3\n");
}

#[test]
fn rows_that_fan_out_do_not_overwrite_each_other() {
    let project = Project::new();
    database(&project, "out.db", "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)");
    let outcome = project.write("in.csv", "id,v\n1,a b\n").run(
        "source: { url: in.csv }\nsink: { url: 'sqlite:out.db', table: t, mode: upsert }\n\
         transforms: [js: { code: 'export default r => r.v.split(\" \").map(v => ({ ...r, v }))' }]",
    );
    outcome.exits(1, &["fanned out", "`key`"]);
}

#[test]
fn rows_in_groups_fare_as_they_do_one_by_one() {
    let row = |at: usize| format!("{},{},{}\n", at % 700 * 3 % 690, at % 211, if at == 333 { "007" } else { "a" });
    let csv = "id,v,code\n".to_owned() + &(0..1000).map(row).collect::<String>();
    for mode in ["mode: ignore", "mode: upsert", ""] {
        // A table with a trigger is written row by row.
        let outcomes = ["", "CREATE TRIGGER idle AFTER DELETE ON t BEGIN SELECT 1; END"].map(|trigger| {
            let project = Project::new();
            let table = "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER CHECK (v <> 100), code NUMERIC)";
            database(&project, "out.db", &format!("{table}; {trigger}"));
            let sink = format!("sink: {{ url: 'sqlite:out.db', table: t, {mode} }}");
            let outcome = project
                .write("in.csv", &csv)
                .run(&format!("source: {{ url: in.csv }}\n{sink}\ndirty: {{ limit: 999 }}"));
            let dirty: Vec<_> =
                project.dirty().iter().map(|row| format!("{} {}", row["place"], row["reason"])).collect();
            (outcome.succeeds().counts(), dirty, content(&project, "t"))
        });
        assert!(outcomes[0].1.len() >= 6 && outcomes[0].2.lines().count() > 200);
        assert_eq!(outcomes[0], outcomes[1], "{mode}");
    }
}
