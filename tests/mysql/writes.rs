//! Refusals, upserts and ignores.

use super::{Database, copy, reasons};
use crate::project::Project;

/// Writes CSV lines to the table `t`, and gives the rows written, dirty and ignored.
#[track_caller]
fn write(project: &Project, database: &Database, csv: &str, settings: &str) -> [u64; 3] {
    let [_, _, written, _, dirty, ignored] =
        copy(project.write("in.csv", csv), "{ url: in.csv }", &database.end("t", settings)).succeeds().counts();
    [written, dirty, ignored]
}

/// Every kind of fault that only the server finds, among 3,000 rows.
fn only_guilty_rows_are_dirty(database: &Database, mode: &str) {
    database.execute(
        "DROP TABLE IF EXISTS t, parents; CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
         CREATE TABLE t (id int PRIMARY KEY, tag int UNIQUE, n mediumint CHECK (n <> 13), s tinytext CHARSET latin1,
           parent int, FOREIGN KEY (parent) REFERENCES parents (id))",
    );
    let line = |id: usize| match id {
        10 | 700 => (true, format!("{id},{id},13,a,1")),
        12 | 702 | 2999 => (true, format!("{id},{id},9000000,a,1")),
        20 => (true, format!("{id},5,0,a,1")),
        22 => (true, format!("{id},{id},0,水,1")),
        30 => (true, format!("{id},{id},0,a,2")),
        32 => (true, format!("{id},{id},0,\"{:<300}\",1", "a")),
        // More than a server lists warnings for.
        1000..2100 if mode != "upsert" => (true, format!("{id},{id},-9000000,a,1")),
        _ => (false, format!("{id},{id},0,a,1")),
    };
    let csv = (0..3000).fold("id,tag,n,s,parent\n".to_owned(), |csv, id| csv + &line(id).1 + "\n");
    let innocent: Vec<_> = (0..3000).filter(|id| !line(*id).0).map(|id| id.to_string()).collect();
    let project = Project::new();
    let counts = write(&project, database, &csv, &format!("mode: {mode}"));
    assert_eq!(counts, [innocent.len() as u64, 3000 - innocent.len() as u64, 0], "{mode}");
    assert_eq!(database.lines("SELECT id FROM t ORDER BY id"), innocent, "{mode}");
    assert!(reasons(&project)[1].contains("Out of range"), "{:?}", &reasons(&project)[..3]);
}

/// One test, since `local_infile` is a setting of the whole server. Other tests pass either way.
#[test]
fn refusals_are_narrowed_with_and_without_local_infile() {
    for database in Database::both() {
        ["insert", "ignore", "upsert"].iter().for_each(|mode| only_guilty_rows_are_dirty(&database, mode));
        database.execute("SET GLOBAL local_infile = OFF");
        ["insert", "ignore"].iter().for_each(|mode| only_guilty_rows_are_dirty(&database, mode));
        database.execute("SET GLOBAL local_infile = ON");
    }
}

#[test]
fn an_upsert_applies_rows_in_order_and_keeps_what_it_does_not_name() {
    for database in Database::both() {
        database.execute(
            "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, tag varchar(9) UNIQUE, kept int);
             CREATE TABLE children (id int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE);
             INSERT INTO t VALUES (1, 'a', 10), (2, 'b', 20); INSERT INTO children VALUES (1)",
        );
        let project = Project::new();
        assert_eq!(
            write(&project, &database, "id,tag\n1,tmp\n2,a\n1,b\n7,x\n7,y\n0,zero\n8,a\n", "mode: upsert"),
            [6, 1, 0]
        );
        assert!(reasons(&project)[0].contains("unique key other than"), "{:?}", reasons(&project));
        assert_eq!(database.lines("SELECT * FROM t ORDER BY id"), ["0|zero|NULL", "1|b|10", "2|a|20", "7|y|NULL"]);
        assert_eq!(database.lines("SELECT * FROM children"), ["1"]);
    }
}

#[test]
fn an_index_on_a_prefix_is_another_key() {
    for database in Database::both() {
        database.execute("CREATE TABLE t (k varchar(9) PRIMARY KEY, UNIQUE (k(2))); INSERT INTO t VALUES ('abc')");
        for mode in ["mode: upsert", "mode: ignore"] {
            assert_eq!(write(&Project::new(), &database, "k\nabd\n", mode), [0, 1, 0]);
        }
        assert_eq!(database.lines("SELECT * FROM t"), ["abc"]);
    }
}

#[test]
fn an_ignore_counts_only_rows_whose_key_is_there() {
    for database in Database::both() {
        database.execute(
            "CREATE TABLE t (id int PRIMARY KEY, tag varchar(9) NOT NULL UNIQUE, n int);
             CREATE TRIGGER touched BEFORE UPDATE ON t FOR EACH ROW SET NEW.n = -1",
        );
        let (project, settings) = (Project::new(), "mode: ignore, key: [tag]");
        let csv = |n: u8| (0..2000).fold("id,tag,n\n".to_owned(), |csv, id| csv + &format!("{id},t{id},{n}\n"));
        assert_eq!(write(&project, &database, &(csv(1) + "5000,t1,9\n"), settings), [2000, 0, 1]);
        assert_eq!(write(&project, &database, &(csv(2) + "5,new,2\n6000,newer,1\n"), settings), [1, 1, 2000]);
        assert_eq!(database.lines("SELECT n, count(*) FROM t GROUP BY n"), ["1|2001"]);
    }
}

#[test]
fn odd_names_a_zero_id_and_computed_columns_are_written() {
    for database in Database::both() {
        database.execute(
            "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, `a``b?` char(2), twice int AS (length(`a``b?`) * 2), at timestamp DEFAULT now())",
        );
        let project = Project::new();
        assert_eq!(write(&project, &database, "id,a`b?\n0,\"\"\n1,\n2,\\N\n0,x\n", ""), [3, 1, 0]);
        assert!(reasons(&project)[0].contains("Duplicate entry"));
        assert_eq!(database.lines("SELECT id, `a``b?`, twice FROM t"), ["0||0", "1|NULL|NULL", "2|\\N|4"]);
    }
}

#[test]
fn a_row_past_max_allowed_packet_is_dirty_in_an_upsert() {
    let (database, project) = (Database::mariadb(), Project::new());
    database.execute("CREATE TABLE t (id int PRIMARY KEY, v longtext); INSERT INTO t VALUES (1, ''), (2, '')");
    assert_eq!(
        write(&project, &database, &format!("id,v\n1,a\n2,{}\n3,c\n", "b".repeat(17 << 20)), "mode: upsert"),
        [2, 1, 0]
    );
    assert!(reasons(&project)[0].contains("max_allowed_packet"));
}

#[test]
fn a_table_that_cannot_roll_back_is_refused() {
    for database in Database::both() {
        database.execute("CREATE TABLE t (id int) ENGINE = MyISAM");
        copy(Project::new().write("in.csv", "id\n1\n"), "{ url: in.csv }", &database.end("t", ""))
            .exits(2, &["InnoDB"]);
    }
}

#[test]
fn of_rows_with_one_key_an_insert_keeps_the_first() {
    for database in Database::both() {
        database.execute(
            "CREATE TABLE t (n int, b varchar(9), a varchar(9), PRIMARY KEY (a, b)) COLLATE utf8mb4_general_ci;
             INSERT INTO t VALUES (0, 'c', 'a-b'), (0, 'x', 'old')",
        );
        let csv = "n,a,b\n1,old,x\n2,a,b-c\n3,a-b,c\n4,new,x\n5,new,x\n6,k,x\n7,K,x\n8,x,old\n";
        assert_eq!(write(&Project::new(), &database, csv, ""), [4, 4, 0]);
        assert_eq!(database.lines("SELECT n FROM t WHERE n > 0 ORDER BY n"), ["2", "4", "6", "8"]);
    }
}
