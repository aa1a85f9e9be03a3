//! A small table in the target's schema that lists the steps of one run which have been committed.
//!
//! A step's row is inserted in the step's own transaction. So after a lost connection the target
//! itself tells whether the commit happened, and its primary key refuses a second attempt.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use cofferdam_core::{ErrorKind, Result, SHARED_DIGITS, lock};

use super::driver::{Session, TableName};
use super::{Pool, literal, quoted};

/// Starts the name of every table that a run makes for itself.
pub(crate) const PREFIX: &str = "_cofferdam_";

/// One target's part of a ledger.
pub(super) struct Ledger<'a> {
    name: TableName,
    quoted: String,
    /// As a literal.
    target: String,
    users: &'a Users,
}

/// By the name of each ledger, the targets of this process that use it.
#[derive(Default)]
pub(super) struct Users(Mutex<HashMap<String, Targets>>);

#[derive(Default)]
struct Targets {
    /// They may have rows that are not yet committed.
    open: HashSet<String>,
    /// Their rows go with those of the next to be cleared.
    retired: Vec<String>,
    /// Their rows have gone, or will with those of the retired ones.
    closed: HashSet<String>,
}

impl<'a> Ledger<'a> {
    /// Each run has a table of its own, so that it can drop it without regard for other runs. Its
    /// targets share it, since making a table takes longer than filling a small one.
    pub fn of(pool: &'a Pool, schema: &str, run: &str) -> Self {
        let (run, target) = run.split_at(SHARED_DIGITS);
        let name = TableName { schema: schema.to_owned(), name: format!("{PREFIX}{run}") };
        Self { quoted: quoted(&*pool.server, &name), name, target: literal(target), users: &pool.ledgers }
    }

    fn with_users<T>(&self, work: impl FnOnce(&mut Targets) -> T) -> T {
        work(lock(&self.users.0).entry(self.quoted.clone()).or_default())
    }

    pub fn exists(&self, session: &mut dyn Session) -> Result<bool> {
        session.has_table(&self.name)
    }

    /// Makes the table if it is missing, and keeps it until this target is cleared.
    pub fn open(&self, session: &mut dyn Session) -> Result<()> {
        self.with_users(|users| {
            if users.open.is_empty() {
                let columns = "target char(12), step varchar(20), PRIMARY KEY (target, step)";
                session.execute(&format!("CREATE TABLE IF NOT EXISTS {} ({columns})", self.quoted))?;
            }
            users.open.insert(self.target.clone());
            users.closed.remove(&self.target);
            Ok(())
        })
    }

    pub fn retire(&self) {
        self.with_users(|users| {
            users.open.remove(&self.target);
            users.retired.extend(users.closed.insert(self.target.clone()).then(|| self.target.clone()));
        });
    }

    /// Removes the rows of this target and of the retired ones. The table goes with its last.
    pub fn clear(&self, session: &mut dyn Session) -> Result<()> {
        self.retire();
        self.with_users(|users| {
            let is_done = users.retired.is_empty();
            let (table, theirs) =
                (&self.quoted, format!("target IN ({})", std::mem::take(&mut users.retired).join(", ")));
            if is_done || (users.open.is_empty() && !self.exists(session)?) {
                return Ok(());
            }
            let mut any = |condition: &str| {
                session.query(&format!("SELECT 1 FROM {table} WHERE {condition} LIMIT 1")).map(|rows| !rows.is_empty())
            };
            if users.open.is_empty() && !any(&format!("NOT ({theirs})"))? {
                session.execute(&format!("DROP TABLE {table}"))
            } else if any(&theirs)? {
                session.execute(&format!("DELETE FROM {table} WHERE {theirs}"))
            } else {
                Ok(())
            }
        })
    }

    /// The statement that records a step.
    pub fn entry(&self, step: &str) -> String {
        format!("INSERT INTO {} VALUES ({}, {})", self.quoted, self.target, literal(step))
    }

    pub fn record(&self, session: &mut dyn Session, step: &str) -> Result<()> {
        session.execute(&self.entry(step))
    }

    /// Whether the step is committed. Trying to insert it waits for any transaction that is still
    /// deciding, as a plain look would not.
    pub fn has(&self, session: &mut dyn Session, step: &str) -> Result<bool> {
        session.execute("BEGIN")?;
        let attempt = self.record(session, step);
        session.execute("ROLLBACK")?;
        match attempt {
            Ok(()) => Ok(false),
            Err(error) if error.kind == ErrorKind::Passing => Err(error),
            Err(error) => {
                let (table, target, step) = (&self.quoted, &self.target, literal(step));
                let found =
                    session.query(&format!("SELECT 1 FROM {table} WHERE target = {target} AND step = {step}"))?;
                if found.is_empty() { Err(error) } else { Ok(true) }
            }
        }
    }

    /// Runs `work` in a transaction with its record, unless it has been. The record comes last,
    /// since in MySQL a statement such as TRUNCATE commits all that came before it.
    pub fn once(
        &self,
        session: &mut dyn Session,
        step: &str,
        work: impl FnOnce(&mut dyn Session) -> Result<()>,
    ) -> Result<()> {
        if self.has(session, step)? {
            return Ok(());
        }
        session.execute("BEGIN")?;
        work(session)?;
        self.record(session, step)?;
        session.execute("COMMIT")
    }
}
