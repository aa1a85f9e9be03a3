//! A transaction, which one load has to itself or several take turns in.

use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use cofferdam_core::{Context, Error, Lot, Result, lock};
use rusqlite::{Connection, OpenFlags};

use super::connect;
use super::turns::{Database, Turn};

pub(super) struct SqliteLot {
    pub database: Arc<Database>,
    checks_foreign_keys: bool,
    stage: Mutex<Stage>,
    given_back: Condvar,
}

#[derive(Default)]
enum Stage {
    #[default]
    Unopened,
    Free(Open),
    Lent,
    /// SQLite rolled it back, as it may when the disk is full.
    Lost,
}

/// An open transaction. Dropping it closes the connection, which rolls it back, and then ends the turn.
pub(super) struct Open {
    pub connection: Connection,
    /// Whether any load has left something in it.
    pub is_used: bool,
    is_new_file: bool,
    turn: Turn,
}

/// Opens the database, which is made if it is missing.
pub(super) fn create_file(path: &Path, checks_foreign_keys: bool) -> Result<Connection> {
    let cannot_write = || format!("cannot write {}", path.display());
    path.parent().map_or(Ok(()), std::fs::create_dir_all).context(cannot_write)?;
    let connection =
        connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE).context(cannot_write)?;
    for_writing(connection, checks_foreign_keys).context(cannot_write)
}

fn for_writing(connection: Connection, checks_foreign_keys: bool) -> rusqlite::Result<Connection> {
    let settings = format!("PRAGMA foreign_keys = {checks_foreign_keys}; PRAGMA cache_size = -32768");
    connection.execute_batch(&settings).map(|()| connection)
}

impl SqliteLot {
    pub fn new(database: &Arc<Database>, checks_foreign_keys: bool) -> Arc<Self> {
        let (stage, given_back) = Default::default();
        Arc::new(Self { database: database.clone(), checks_foreign_keys, stage, given_back })
    }

    fn stage(&self) -> MutexGuard<'_, Stage> {
        lock(&self.stage)
    }

    pub fn cannot_write(&self) -> String {
        format!("cannot write {}", self.database.path.display())
    }

    pub fn rolled_back(&self) -> Error {
        Error::fatal(format!("the transaction on {} was rolled back", self.database.path.display()))
    }

    /// Waits until no other load has it. `undoes_little` keeps what it takes to undo a statement out of a file.
    pub fn borrow(&self, undoes_little: bool) -> Result<Open> {
        let stage = self.given_back.wait_while(self.stage(), |stage| matches!(stage, Stage::Lent));
        let mut stage = stage.unwrap_or_else(PoisonError::into_inner);
        let open = match std::mem::take(&mut *stage) {
            Stage::Free(open) => open,
            Stage::Unopened => self.open(undoes_little)?,
            lost => {
                *stage = lost;
                return Err(self.rolled_back());
            }
        };
        *stage = Stage::Lent;
        Ok(open)
    }

    pub fn give_back(&self, open: Open, is_sound: bool) {
        *self.stage() = if is_sound && !open.connection.is_autocommit() {
            Stage::Free(open)
        } else {
            self.roll_back(open);
            Stage::Lost
        };
        self.given_back.notify_all();
    }

    fn open(&self, undoes_little: bool) -> Result<Open> {
        let (turn, path) = (self.database.turn(), &self.database.path);
        let is_new_file = !path.exists();
        let kept = turn.idle().and_then(|connection| for_writing(connection, self.checks_foreign_keys).ok());
        let connection = kept.map_or_else(|| create_file(path, self.checks_foreign_keys), Ok)?;
        let begin =
            format!("PRAGMA temp_store = {}; BEGIN IMMEDIATE", if undoes_little { "MEMORY" } else { "DEFAULT" });
        connection.execute_batch(&begin).context(|| self.cannot_write())?;
        Ok(Open { connection, is_used: false, is_new_file, turn })
    }

    fn roll_back(&self, Open { connection, is_new_file, turn, .. }: Open) {
        drop(connection);
        if is_new_file && self.database.path.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = std::fs::remove_file(&self.database.path);
        }
        drop(turn);
    }
}

impl Lot for SqliteLot {
    fn publish(&self) -> Result<()> {
        let stage = std::mem::take(&mut *self.stage());
        match stage {
            Stage::Unopened => Ok(()),
            Stage::Free(open) if !open.is_used => {
                self.roll_back(open);
                Ok(())
            }
            Stage::Free(open) => {
                open.connection.execute_batch("COMMIT").context(|| self.cannot_write())?;
                open.turn.keep(open.connection);
                Ok(())
            }
            Stage::Lent | Stage::Lost => Err(self.rolled_back()),
        }
    }
}
