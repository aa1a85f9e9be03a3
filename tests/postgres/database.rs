//! A database of a test's own, reached through `psql`.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::project::Outcome;

pub struct Database {
    pub url: String,
    pub name: String,
}

impl Database {
    pub fn new() -> Self {
        Self::with("")
    }

    /// `options` are those of `CREATE DATABASE`.
    pub fn with(options: &str) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let url = std::env::var("COFFERDAM_TEST_POSTGRES").expect("`cargo xtask test` starts the servers");
        let name = format!("test{}x{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let own = format!("{}/{name}", url.rsplit_once('/').unwrap().0);
        Self { url, name: String::new() }.execute(&format!("CREATE DATABASE {name} {options}"));
        Self { url: own, name }
    }

    /// Runs the statements in one transaction.
    #[track_caller]
    pub fn execute(&self, sql: &str) -> &Self {
        self.query(sql);
        self
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<Vec<Option<String>>> {
        let mut psql = Command::new("psql");
        psql.args(["-XqAt0", "-F", "\x1f", "-P", "null=\x01", &self.url, "-c", sql]);
        psql.env("PGCLIENTENCODING", "UTF8").env("PGSSLMODE", "disable");
        let value = |text: &str| (text != "\x01").then(|| text.to_owned());
        let printed = Outcome::of(&mut psql).succeeds().stdout;
        printed.split_terminator('\0').map(|row| row.split('\x1f').map(value).collect()).collect()
    }

    /// Each row as its values joined by `|`, with NULL spelled out.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let line = |row: Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        self.query(sql).into_iter().map(line).collect()
    }
}
