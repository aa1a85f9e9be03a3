//! The history of runs, how far each has got, and their dirty rows, in SQLite or PostgreSQL.

mod database;
mod dirty;
mod holders;
mod orders;
#[cfg(feature = "postgres-state")]
mod postgres;
mod progress;
mod runs;
mod store;
mod streams;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cofferdam_core::{Context, Error, Result, lock};
use database::{Answer, Database};
pub use dirty::{DirtyRow, Evidence};
pub(crate) use dirty::{REPLAYABLE, UnitKey};
pub(crate) use orders::{Ending, OrderRecord};
pub(crate) use progress::TargetRecord;
pub use runs::RunRecord;
use rusqlite::{Connection, OpenFlags};
pub use store::Store;
pub(crate) use streams::{Checkpoint, Request};

const FORMAT: i64 = 1;
const FILE: &str = "state.db";

/// A clone uses the same connection.
#[derive(Clone)]
pub struct State {
    database: Arc<Mutex<Database>>,
    store: Store,
    /// Held for the length of a run. The system releases it however the process ends.
    _lock: Option<Arc<File>>,
}

fn already_running(job: &str) -> Error {
    Error::fatal(format!("the job `{job}` is already running"))
}

fn private_file(path: &Path) -> std::io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

fn lock_path(folder: &Path, job: &str) -> PathBuf {
    folder.join(format!("{}.lock", &cofferdam_sandbox::digest(job.as_bytes())[..16]))
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Answer<T> {
    Ok(serde_json::from_str(text)?)
}

impl State {
    /// The state in `folder`, if any job there has run.
    pub fn existing(folder: &Path) -> Result<Option<Self>> {
        folder.join(FILE).exists().then(|| Self::open(folder)).transpose()
    }

    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let open = || {
            // Switching to WAL does not wait for another run that is doing the same.
            let turn = File::open(folder)?;
            turn.lock()?;
            let connection = Connection::open_with_flags(folder.join(FILE), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            connection.busy_timeout(Duration::from_secs(60))?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            Ok(connection)
        };
        Self::connect(open(), folder.to_owned())
    }

    pub(crate) fn in_memory() -> Result<Self> {
        Self::connect(Connection::open_in_memory().map_err(Into::into), "memory".into())
    }

    pub(crate) fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// Only its owner can enter it, and it ignores itself in git.
    pub fn create_folder(folder: &Path) -> std::io::Result<()> {
        if !folder.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        Ok(())
    }

    pub(crate) fn is_running(folder: &Path, job: &str) -> bool {
        File::open(lock_path(folder, job)).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// Opens or makes the state in `folder`, and refuses if the job is running.
    pub(crate) fn for_run(folder: &Path, job: &str) -> Result<Self> {
        let create = || {
            Self::create_folder(folder)?;
            // Closing any handle on the database would drop the locks that SQLite holds on it.
            if !Self::exists(folder) {
                private_file(&folder.join(FILE))?;
            }
            private_file(&lock_path(folder, job))
        };
        let cannot = || format!("cannot keep the run's state in {}", folder.display());
        let lock = create()
            .context(cannot)
            .map_err(|error| error.help("set COFFERDAM_STATE to a folder that can be written"))?;
        // Asking whether the job is running holds the lock for a moment.
        let locked = lock.try_lock().or_else(|_| {
            std::thread::sleep(Duration::from_millis(100));
            lock.try_lock()
        });
        match locked {
            Err(TryLockError::WouldBlock) => Err(already_running(job)),
            locked => {
                locked.context(cannot).and_then(|()| Ok(Self { _lock: Some(lock.into()), ..Self::open(folder)? }))
            }
        }
    }

    fn connect(opened: Answer<Connection>, folder: PathBuf) -> Result<Self> {
        let connection = opened
            .context(|| format!("cannot open {}", folder.join(FILE).display()))
            .map_err(|error| error.help("see that its disk has room, and that this user may write there"))?;
        let state = Self::of(Database::Sqlite(connection), Store::Folder(folder));
        let format = state.change(|database| {
            let format = database.value("PRAGMA user_version", &[])?;
            if format == 0 {
                database.script(include_str!("schema.sql"))?;
            }
            Ok(format)
        })?;
        state.of_format(format)
    }

    fn of(database: Database, store: Store) -> Self {
        Self { database: Arc::new(Mutex::new(database)), store, _lock: None }
    }

    fn of_format(self, format: i64) -> Result<Self> {
        if format > FORMAT {
            let message = format!("{} was written by a newer cofferdam (format {format})", self.place());
            return Err(Error::fatal(message).help("upgrade cofferdam"));
        }
        Ok(self)
    }

    fn place(&self) -> String {
        match &self.store {
            Store::Folder(folder) => folder.join(FILE).display().to_string(),
            Store::Server(url) => crate::public(url),
        }
    }

    fn read<T>(&self, work: impl FnOnce(&mut Database) -> Answer<T>) -> Result<T> {
        work(&mut lock(&self.database)).context(|| format!("cannot use the run state in {}", self.place()))
    }

    /// For a change whose loss in a power cut is no worse than a kill just before it.
    fn note<T>(&self, work: impl FnOnce(&mut Database) -> Answer<T>) -> Result<T> {
        self.read(|database| database.hasty_transaction(work))
    }

    /// Does `work` in one durable transaction.
    fn change<T>(&self, work: impl FnOnce(&mut Database) -> Answer<T>) -> Result<T> {
        self.read(|database| database.transaction(work))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_start_at_once_all_open_a_new_state() {
        for _ in 0..100 {
            let (folder, start) = (tempfile::tempdir().unwrap(), std::sync::Barrier::new(4));
            let open = |job| {
                start.wait();
                State::for_run(folder.path(), job).map(drop)
            };
            cofferdam_core::side_by_side(["a", "b", "c", "d"], 4, open).into_iter().for_each(Result::unwrap);
        }
    }
}
