//! The console's own state, in SQLite: the queue, the history and how far each schedule has got.

mod records;
mod runs;

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use cofferdam_core::{Context, Error, Result, lock};
use cofferdam_engine::State;
pub(crate) use records::Sample;
pub(crate) use runs::{Kind, NewRun, Outcome, Request, Run, RunStatus, Trigger};
use rusqlite::types::FromSql;
use rusqlite::{Connection, Params, Row};

const FORMAT: i64 = 1;

pub(crate) struct Store {
    connection: Mutex<Connection>,
    /// The system releases it however the process ends.
    _lock: File,
}

/// The store, while one thread has it.
pub(crate) struct Db<'a>(&'a Connection);

pub(crate) type Stored<T> = rusqlite::Result<T>;

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub(crate) fn timestamp(millis: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default()
}

/// As the API gives it.
pub(crate) fn time(millis: i64) -> String {
    format!("{:.3}", timestamp(millis))
}

pub(crate) fn private_file(path: &Path) -> std::io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

impl Store {
    /// Refuses if another server has it.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("console.db");
        let cannot = || format!("cannot keep the console's state in {}", path.display());
        let held =
            State::create_folder(folder).and_then(|()| private_file(&folder.join("console.lock"))).context(cannot)?;
        match held.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(Error::fatal("another server is running this folder's jobs")),
            locked => locked.context(cannot)?,
        }
        private_file(&path).context(cannot)?;
        let connection = Connection::open(&path).context(cannot)?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON").context(cannot)?;
        connection.set_prepared_statement_cache_capacity(64);
        let store = Self { connection: Mutex::new(connection), _lock: held };
        match store.read(|db| db.value("PRAGMA user_version", []))? {
            0 => store.change(|db| db.0.execute_batch(include_str!("schema.sql")))?,
            FORMAT => {}
            format => {
                let message = format!("{} was written by a newer cofferdam (format {format})", path.display());
                return Err(Error::fatal(message).help("upgrade cofferdam"));
            }
        }
        Ok(store)
    }

    pub fn read<T>(&self, work: impl FnOnce(&Db<'_>) -> Stored<T>) -> Result<T> {
        work(&Db(&lock(&self.connection))).context(|| "cannot use the console's state")
    }

    /// Does `work` in one transaction, which outlasts a loss of power.
    pub fn change<T>(&self, work: impl FnOnce(&Db<'_>) -> Stored<T>) -> Result<T> {
        self.transact("PRAGMA synchronous = FULL", work)
    }

    /// The same for what is written often, and need only outlast the process.
    pub fn note<T>(&self, work: impl FnOnce(&Db<'_>) -> Stored<T>) -> Result<T> {
        self.transact("PRAGMA synchronous = NORMAL", work)
    }

    fn transact<T>(&self, durability: &str, work: impl FnOnce(&Db<'_>) -> Stored<T>) -> Result<T> {
        self.read(|db| {
            db.0.execute_batch(durability)?;
            let transaction = db.0.unchecked_transaction()?;
            let done = work(db)?;
            transaction.commit().map(|()| done)
        })
    }

    pub fn salt(&self) -> Result<String> {
        self.read(|db| db.value("SELECT salt FROM server", []))
    }

    pub fn secret_files(&self) -> Result<BTreeSet<PathBuf>> {
        let paths = self.read(|db| db.rows("SELECT path FROM secret_files", [], |row| row.get::<_, String>(0)))?;
        Ok(paths.into_iter().map(PathBuf::from).collect())
    }

    pub fn add_secret_file(&self, path: &Path) -> Result<()> {
        self.change(|db| db.execute("INSERT OR IGNORE INTO secret_files VALUES (?)", [path.to_string_lossy()]))
    }
}

impl Db<'_> {
    fn execute(&self, sql: &str, params: impl Params) -> Stored<()> {
        self.0.prepare_cached(sql)?.execute(params).map(drop)
    }

    fn rows<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row<'_>) -> Stored<T>) -> Stored<Vec<T>> {
        self.0.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Stored<T> {
        self.0.prepare_cached(sql)?.query_one(params, |row| row.get(0))
    }

    /// Each job's timetable, and the time up to which it has been followed.
    pub fn schedules(&self) -> Stored<Vec<(String, (String, i64))>> {
        self.rows("SELECT * FROM schedules", [], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))
    }

    pub fn set_schedule(&self, job: &str, timetable: &str, through: i64) -> Stored<()> {
        self.execute("INSERT OR REPLACE INTO schedules VALUES (?, ?, ?)", (job, timetable, through))
    }

    pub fn forget_schedule(&self, job: &str) -> Stored<()> {
        self.execute("DELETE FROM schedules WHERE job = ?", [job])
    }

    pub fn is_stopped(&self, job: &str) -> Stored<bool> {
        self.value("SELECT count(*) FROM stopped WHERE job = ?", [job])
    }

    pub fn set_stopped(&self, job: &str, is_stopped: bool) -> Stored<()> {
        self.execute(
            if is_stopped { "INSERT OR IGNORE INTO stopped VALUES (?)" } else { "DELETE FROM stopped WHERE job = ?" },
            [job],
        )
    }

    pub fn imported_through(&self) -> Stored<i64> {
        self.value("SELECT imported_through FROM server", [])
    }

    pub fn set_imported_through(&self, time: i64) -> Stored<()> {
        self.execute("UPDATE server SET imported_through = ?", [time])
    }
}
