//! Writes all the rows of a table in one transaction.

use std::sync::{Arc, Mutex, MutexGuard};

use cofferdam_core::{Batch, Context, Error, Load, Lot, Part, Result, lock};
use rusqlite::Connection;

use super::ledger;
use super::lot::{Open, SqliteLot};
use super::statements::Statements;

struct SqliteLoad(Arc<Writing>);

struct Writing {
    lot: Arc<SqliteLot>,
    /// Whether other tables are in the lot. This one then has a savepoint.
    is_shared: bool,
    run: String,
    statements: Statements,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    open: Option<Open>,
    has_begun: bool,
    is_emptied: bool,
    /// For an overwrite, the foreign keys that were already broken.
    broken_before: Option<i64>,
}

pub(super) fn begin(lot: Arc<SqliteLot>, is_shared: bool, run: &str, statements: Statements) -> Result<Box<dyn Load>> {
    let writing = Writing { lot, is_shared, run: run.to_owned(), statements, progress: Mutex::default() };
    let load = SqliteLoad(Arc::new(writing));
    // One that shares leaves the transaction to others until it has rows. Otherwise the source may
    // be this very table, which nobody must change once it has been read.
    if !is_shared {
        let begun = load.0.begin(&mut load.0.progress());
        begun?;
    }
    Ok(Box::new(load))
}

fn broken_foreign_keys(connection: &Connection) -> rusqlite::Result<i64> {
    connection.query_row("SELECT count(*) FROM pragma_foreign_key_check", [], |row| row.get(0))
}

/// Whether a commit would fail, and with it all the tables of a lot.
#[expect(unsafe_code, reason = "rusqlite does not wrap this call")]
fn breaks_deferred_key(connection: &Connection) -> bool {
    use rusqlite::ffi::{SQLITE_DBSTATUS_DEFERRED_FKS, sqlite3_db_status};
    let (mut is_broken, mut peak) = (0, 0);
    // SAFETY: the handle is open, no other thread has it, and both numbers outlive the call.
    unsafe {
        sqlite3_db_status(connection.handle(), SQLITE_DBSTATUS_DEFERRED_FKS, &raw mut is_broken, &raw mut peak, 0)
    };
    is_broken != 0
}

impl Writing {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    fn begin(&self, progress: &mut Progress) -> Result<()> {
        let Statements { create, empty_first, insert_group, .. } = &self.statements;
        progress.has_begun = true;
        let Open { connection, .. } = progress.open.insert(self.lot.borrow(insert_group.is_some())?);
        let savepoint = self.is_shared.then_some("SAVEPOINT unit");
        let begun = savepoint.into_iter().chain(create.as_deref()).try_for_each(|sql| connection.execute_batch(sql));
        let broken = begun.and_then(|()| empty_first.as_ref().map(|_| broken_foreign_keys(connection)).transpose());
        progress.broken_before = broken.context(|| self.lot.cannot_write())?;
        Ok(())
    }

    /// The table is emptied only once rows arrive, since the source may be reading it until then.
    fn with<T>(&self, work: impl FnOnce(&Connection, Option<i64>) -> rusqlite::Result<T>) -> Result<T> {
        let progress = &mut *self.progress();
        if !progress.has_begun {
            self.begin(progress)?;
        }
        let open = progress.open.as_ref().filter(|open| !open.connection.is_autocommit());
        let Open { connection, .. } = open.ok_or_else(|| self.lot.rolled_back())?;
        let mut emptying =
            self.statements.empty_first.iter().filter(|_| !std::mem::replace(&mut progress.is_emptied, true));
        emptying
            .try_for_each(|delete| connection.execute_batch(delete))
            .and_then(|()| work(connection, progress.broken_before))
            .context(|| self.lot.cannot_write())
    }

    /// Hands the transaction back to the lot, with this table's rows or without.
    fn end(&self, keeps_rows: bool) {
        let mut progress = self.progress();
        progress.has_begun = true;
        let Some(mut open) = progress.open.take() else { return };
        open.is_used |= keeps_rows;
        let ending = if keeps_rows { "RELEASE unit" } else { "ROLLBACK TO unit; RELEASE unit" };
        let is_sound = if self.is_shared { open.connection.execute_batch(ending).is_ok() } else { keeps_rows };
        self.lot.give_back(open, is_sound);
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        self.end(false);
    }
}

impl Load for SqliteLoad {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        let (writing, batch) = (self.0.clone(), batch.clone());
        Ok(Part {
            bytes: batch.bytes(),
            write: Box::new(move || writing.with(|connection, _| writing.statements.insert_all(connection, &batch))),
        })
    }

    fn prepare(&self) -> Result<()> {
        let (broken, breaks_deferred) = self.0.with(|connection, broken_before| {
            ledger::record(connection, &self.0.run)?;
            let broken = broken_before.map(|before| broken_foreign_keys(connection).map(|now| now - before));
            Ok((broken.transpose()?.unwrap_or(0), breaks_deferred_key(connection)))
        })?;
        if broken > 0 {
            Err(Error::fatal(format!("overwriting the table would break {broken} foreign key reference(s)")))
        } else if breaks_deferred {
            Err(Error::fatal("a deferred FOREIGN KEY constraint failed").within(self.0.lot.cannot_write()))
        } else {
            Ok(())
        }
    }

    fn publish(&self) -> Result<()> {
        self.0.end(true);
        if self.0.is_shared { Ok(()) } else { self.0.lot.publish() }
    }

    fn abort(&self) {
        self.0.end(false);
    }
}
