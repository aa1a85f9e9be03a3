//! Upserts, and refusals narrowed to the guilty rows.

use super::{Database, assert_reasons, load};

fn rows(rows: &[(i32, &str)]) -> String {
    rows.iter().map(|(id, tag)| format!("{{\"id\":{id},\"tag\":\"{tag}\"}}\n")).collect()
}

#[test]
fn a_key_twice_in_a_batch_keeps_the_last_or_the_first() {
    let database = Database::new();
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, tag text, kept text DEFAULT 'new'); INSERT INTO t VALUES (1, 'a', 'old')",
    );
    let (outcome, _) = load(&database.url, "upsert", &rows(&[(7, "x"), (1, "b"), (7, "y"), (1, "c")]));
    assert_eq!(outcome.succeeds().counts(), [4, 0, 4, 0, 0, 0]);
    let (outcome, _) = load(&database.url, "ignore", &rows(&[(8, "x"), (1, "d"), (8, "y")]));
    assert_eq!(outcome.succeeds().counts(), [3, 0, 1, 0, 0, 2]);
    assert_eq!(database.lines("TABLE t ORDER BY id"), ["1|c|old", "7|y|new", "8|x|new"]);
}

#[test]
fn an_upsert_can_swap_unique_values_but_not_share_one() {
    let database = Database::new();
    database.execute("CREATE TABLE t (id int PRIMARY KEY, tag text UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    let (_, reasons) = load(&database.url, "upsert", &rows(&[(1, "tmp"), (2, "a"), (1, "b"), (3, "a")]));
    assert_reasons(reasons, &["t_tag_key"]);
    assert_eq!(database.lines("TABLE t ORDER BY id"), ["1|b", "2|a"]);
}

#[test]
fn each_kind_of_refusal_costs_only_its_row() {
    for (mode, partitions) in [("insert", ""), ("upsert", ""), ("insert", "PARTITION BY RANGE (id)")] {
        let database = Database::new();
        database.execute(&format!(
            "CREATE TABLE tags (tag text PRIMARY KEY); INSERT INTO tags VALUES ('ok'), ('checked'), ('raised');
            CREATE TABLE t (
                id int PRIMARY KEY, tag text CHECK (tag <> 'checked') REFERENCES tags DEFERRABLE INITIALLY DEFERRED
            ) {partitions};
            CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS
                $$ BEGIN IF new.tag = 'raised' THEN RAISE 'not this one'; END IF; RETURN new; END $$;
            CREATE TRIGGER guard BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION guard()"
        ));
        if !partitions.is_empty() {
            database.execute("CREATE TABLE rest PARTITION OF t DEFAULT");
        }
        let mut input: Vec<_> = (0..3000).map(|id| (id, "ok")).collect();
        (input[0].1, input[1500].1, input[2999].1, input[60].0) = ("checked", "orphan", "raised", 59);
        let (_, reasons) = load(&database.url, mode, &rows(&input));
        assert_reasons(
            reasons,
            &["tag_check", "orphan", "not this one", "(id)=(59)"][..if mode == "insert" { 4 } else { 3 }],
        );
        assert_eq!(
            database.lines("SELECT generate_series(0, 2999) EXCEPT SELECT id FROM t ORDER BY 1"),
            ["0", "60", "1500", "2999"]
        );
    }
}

#[test]
fn a_clash_among_buffered_rows_is_blamed_on_its_own_row() {
    let database = Database::new();
    database.execute("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, tag text); INSERT INTO t (tag) VALUES ('old')");
    let input: Vec<_> = (-1500..1500).map(|id| (id, "new")).collect();
    assert_reasons(load(&database.url, "insert", &rows(&input)).1, &["(id)=(1)"]);
    assert_eq!(database.lines("SELECT count(*), min(tag) FILTER (WHERE id = 1) FROM t"), ["3000|old"]);
}

#[test]
fn a_broken_trigger_fails_the_run_and_a_talkative_one_does_not_stall_it() {
    let database = Database::new();
    let define = |body| {
        format!(
            "CREATE OR REPLACE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN new; END $$"
        )
    };
    database.execute("CREATE TABLE t (id int, tag text)").execute(&define("PERFORM FROM nowhere"));
    database.execute("CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()");
    load(&database.url, "insert", &rows(&[(1, "a")])).0.exits(1, &["nowhere"]);
    database.execute(&define("RAISE INFO '%', repeat('x', 16000000)"));
    let large = "y".repeat(12_000_000);
    load(&database.url, "insert", &rows(&[(1, "a"), (2, &large), (3, "b")])).0.succeeds();
    assert_eq!(database.lines("SELECT length(tag) FROM t ORDER BY id"), ["1", "12000000", "1"]);
}

#[test]
fn a_view_takes_rows_within_its_check_option() {
    let database = Database::new();
    database.execute(
        "CREATE TABLE base (id int, tag text); CREATE VIEW t AS SELECT * FROM base WHERE id > 0 WITH CHECK OPTION",
    );
    assert_reasons(load(&database.url, "insert", &rows(&[(1, "a"), (0, "b")])).1, &["check option"]);
    assert_eq!(database.lines("TABLE base"), ["1|a"]);
}

#[test]
fn odd_names_stay_names() {
    let database = Database::new();
    let line = r#"{"a\"; DROP TABLE t; --":"it's \\","place":1,"c0":2}"#;
    load(&database.url, "insert", line).0.succeeds();
    database.execute("ALTER TABLE t ADD PRIMARY KEY (place)");
    load(&database.url, "upsert", &line.replace('2', "3")).0.succeeds();
    assert_eq!(database.lines("TABLE t"), ["it's \\|1|3"]);
}
