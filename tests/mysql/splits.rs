//! Ranges of each kind of key, and the snapshot that they share.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Database, copy, numbers};
use crate::project::Project;

/// The sorted values of the column `n`, which is the only one that is read.
fn read(database: &Database, settings: &str) -> Vec<i64> {
    let project = Project::new();
    copy(&project, &database.end("t", &format!("columns: [n], {settings}")), "{ url: out.csv }").succeeds();
    let mut read: Vec<_> = project.read("out.csv").lines().skip(1).map(|n| n.parse().unwrap()).collect();
    read.sort_unstable();
    read
}

#[test]
fn every_kind_of_key_gives_each_row_once() {
    for database in Database::both() {
        database.execute(&format!(
            "CREATE TABLE t (id bigint unsigned PRIMARY KEY, n int, word varchar(9) CHARSET latin1, f float, span time(1), \
               day date NOT NULL, at timestamp(6) NULL, bytes varbinary(4), big decimal(30,1), KEY (word));
             INSERT INTO t SELECT if(n < 10, 18446744073709551615 - n, n), n, concat(elt(n % 4, 'é''', 'B', 'a'), n % 999), n / 7, \
               sec_to_time(n * 50.5 - 500000), if(n % 9, '2020-01-01' + INTERVAL n DAY, '0000-00-00'), from_unixtime(n + 1.5), \
               unhex(hex(n * 77)), 100000000000000000000 + n / 10 FROM {} WHERE n < 30000; ANALYZE TABLE t",
            numbers(5)
        ));
        for key in ["id", "n", "word", "f", "span", "day", "at", "bytes", "big"] {
            assert!(read(&database, &format!("split_key: {key}")).into_iter().eq(0..30_000), "{key}");
        }
    }
}

#[test]
fn all_ranges_see_one_moment() {
    for database in Database::both() {
        database.execute(&format!("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT n, 0 FROM {} WHERE n < 40000; ANALYZE TABLE t", numbers(5)));
        let is_done = AtomicBool::new(false);
        let transfers = "UPDATE t SET n = n + if(id < 9000, 1, -1) WHERE id IN (1, 5000, 15000, 39999);".repeat(500);
        let sums = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    database.execute(&transfers);
                }
            });
            let sums = scope.spawn(|| [(); 3].map(|()| read(&database, "").iter().sum::<i64>())).join();
            is_done.store(true, Ordering::Relaxed);
            sums.unwrap()
        });
        assert_eq!(sums, [0; 3]);
    }
}
