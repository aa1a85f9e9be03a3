//! What is particular to MySQL and MariaDB, against real servers.

pub mod binlog;
pub mod database;
mod logins;
#[path = "../../xtask/src/mysqld.rs"]
pub mod mysqld;
#[path = "../../xtask/src/server.rs"]
mod server;
mod splits;
pub mod types;
mod writes;

use database::Database;

use crate::project::{Outcome, Project};

impl Database {
    /// A job's source or sink: a table of this database, with more settings in flow style.
    pub fn end(&self, table: &str, settings: &str) -> String {
        format!("{{ url: '{}', table: {table}, {settings} }}", self.url)
    }

    /// Each row of a query as one text.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let line = |row: Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        self.query(sql).into_iter().map(line).collect()
    }
}

/// Runs a job that keeps its dirty rows.
fn copy(project: &Project, source: &str, sink: &str) -> Outcome {
    project.run(&format!("source: {source}\nsink: {sink}\ndirty: {{ limit: 100000 }}\nconcurrency: 2"))
}

/// The reasons of the last run's dirty rows.
fn reasons(project: &Project) -> Vec<String> {
    project.dirty().iter().map(|row| row["reason"].as_str().unwrap().to_owned()).collect()
}

/// A derived table whose column `n` counts from 0 to 10^digits - 1.
fn numbers(digits: u32) -> String {
    let digit: Vec<_> = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect();
    let terms: Vec<_> = (0..digits).map(|at| format!("t{at}.d * {}", 10_u32.pow(at))).collect();
    let tables: Vec<_> = (0..digits).map(|at| format!("({}) t{at}", digit.join(" UNION ALL "))).collect();
    format!("(SELECT {} AS n FROM {}) numbers", terms.join(" + "), tables.join(", "))
}
