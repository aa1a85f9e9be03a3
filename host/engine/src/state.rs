//! The history of a folder's runs and their dirty rows, in SQLite.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_connectors::SourceSettings;
use cofferdam_core::{Context, Error, Result, Type};
use pollster::block_on;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{Connection, QueryBuilder, SqliteConnection};

use crate::{Counts, Job, Status};

const FORMAT: i64 = 1;
const FILE: &str = "state.db";

/// A row that could not be read, transformed or written.
#[derive(Debug)]
pub struct DirtyRow {
    /// `source`, `node NAME`, `mapping` or `sink`.
    pub stage: String,
    pub place: String,
    pub reason: String,
    pub evidence: Evidence,
}

#[derive(Debug)]
pub enum Evidence {
    /// The source row, as a JSON object.
    Row(String),
    /// A record that could not be read, as it stood.
    Record(Vec<u8>),
}

impl DirtyRow {
    pub(crate) fn bytes(&self) -> usize {
        let evidence = match &self.evidence {
            Evidence::Row(json) => json.len(),
            Evidence::Record(bytes) => bytes.len(),
        };
        size_of::<Self>() + self.place.len() + self.reason.len() + evidence
    }
}

pub struct RunRecord {
    pub id: String,
    pub status: String,
    pub started_at: String,
    pub dirty_rows: u64,
}

/// How far a run has got once all its rows are written.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Prepared,
    Published,
}

pub(crate) struct KilledRun {
    pub id: String,
    pub fingerprint: Option<String>,
    pub reached: Option<(Step, Counts)>,
}

pub struct State {
    connection: SqliteConnection,
    path: PathBuf,
    prepared: bool,
    /// Held for the length of a run. The system releases it however the process ends.
    _lock: Option<File>,
}

fn private_file(path: &Path) -> std::io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

impl State {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let options = SqliteConnectOptions::new().filename(&path).journal_mode(SqliteJournalMode::Wal);
        Self::connect(&options.busy_timeout(Duration::from_secs(60)), path)
    }

    /// Opens or makes the job's state, and refuses if the job is running.
    pub(crate) fn for_run(job: &Job) -> Result<Self> {
        let Some(folder) = &job.state else {
            return Self::connect(&SqliteConnectOptions::new().filename(":memory:"), "memory".into());
        };
        let create = || {
            if !folder.exists() {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                fs::write(folder.join(".gitignore"), "*\n")?;
            }
            // Closing any handle on the database would drop the locks that SQLite holds on it.
            if !Self::exists(folder) {
                private_file(&folder.join(FILE))?;
            }
            private_file(&folder.join(format!("{}.lock", &cofferdam_sandbox::digest(job.name.as_bytes())[..16])))
        };
        let cannot = || format!("cannot keep the run's state in {}", folder.display());
        let lock = create()
            .context(cannot)
            .map_err(|error| error.help("set COFFERDAM_STATE to a folder that can be written"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(Error::fatal(format!("the job `{}` is already running", job.name))),
            locked => locked.context(cannot).and_then(|()| Ok(Self { _lock: Some(lock), ..Self::open(folder)? })),
        }
    }

    fn connect(options: &SqliteConnectOptions, path: PathBuf) -> Result<Self> {
        let connection =
            block_on(SqliteConnection::connect_with(options)).context(|| format!("cannot open {}", path.display()))?;
        let mut state = Self { connection, path, prepared: false, _lock: None };
        let format = state.with(async |connection| {
            let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
            let format: i64 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut *transaction).await?;
            if format == 0 {
                sqlx::raw_sql(include_str!("state.sql")).execute(&mut *transaction).await?;
            }
            transaction.commit().await.map(|()| format)
        })?;
        if format > FORMAT {
            return Err(Error::fatal(format!(
                "{} was written by a newer cofferdam (format {format})",
                state.path.display()
            ))
            .help("upgrade cofferdam"));
        }
        Ok(state)
    }

    fn with<T>(&mut self, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>) -> Result<T> {
        block_on(work(&mut self.connection)).context(|| format!("cannot use the run state in {}", self.path.display()))
    }

    pub(crate) fn begin(&mut self, run: &str, job: &Job, fingerprint: Option<&str>) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO runs (id, job, fingerprint, params, status, started_at) VALUES (?, ?, ?, ?, 'running', ?)",
        );
        let insert = insert
            .bind(run)
            .bind(&job.name)
            .bind(fingerprint)
            .bind(json(&job.params))
            .bind(jiff::Timestamp::now().to_string());
        self.with(async |connection| insert.execute(connection).await.map(drop))
    }

    pub(crate) fn advance(&mut self, run: &str, step: Step, counts: Counts) -> Result<()> {
        let status = match step {
            Step::Prepared => "prepared",
            Step::Published => "published",
        };
        let update = sqlx::query("UPDATE runs SET status = ?, counts = ? WHERE id = ?")
            .bind(status)
            .bind(json(&counts))
            .bind(run);
        self.with(async |connection| update.execute(connection).await.map(drop))?;
        self.prepared = true;
        Ok(())
    }

    pub(crate) fn is_prepared(&self) -> bool {
        self.prepared
    }

    pub(crate) fn finish(&mut self, run: &str, status: Status, counts: Counts, error: Option<&Error>) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET status = ?, finished_at = ?, counts = ?, error = ? WHERE id = ?");
        let update = update.bind(status.as_str()).bind(jiff::Timestamp::now().to_string()).bind(json(&counts));
        let update = update.bind(error.map(ToString::to_string)).bind(run);
        self.with(async |connection| update.execute(connection).await.map(drop))
    }

    pub(crate) fn unfinished(&mut self, job: &str) -> Result<Vec<KilledRun>> {
        let select = sqlx::query_as(
            "SELECT id, fingerprint, status, counts FROM runs WHERE job = ? AND status IN ('running', 'prepared', 'published')",
        );
        let rows: Vec<(String, Option<String>, String, Option<String>)> =
            self.with(async |connection| select.bind(job).fetch_all(connection).await)?;
        let killed = rows.into_iter().map(|(id, fingerprint, status, counts)| {
            let counts = counts
                .map(|counts| serde_json::from_str(&counts))
                .transpose()
                .context(|| format!("the record of run {id} is damaged"))?;
            let step = if status == "published" { Step::Published } else { Step::Prepared };
            Ok(KilledRun { id, fingerprint, reached: counts.map(|counts| (step, counts)) })
        });
        killed.collect()
    }

    pub(crate) fn keep_dirty(&mut self, run: &str, rows: &[DirtyRow]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.with(async |connection| {
            let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
            // sqlx takes time in the square of a statement's parameters.
            for rows in rows.chunks(32) {
                let mut insert =
                    QueryBuilder::new("INSERT INTO dirty_rows (run, stage, place, reason, row, record, record_bytes) ");
                insert.push_values(rows, |mut values, dirty| {
                    let (row, record, bytes) = match &dirty.evidence {
                        Evidence::Row(json) => (Some(json.as_str()), None, None),
                        Evidence::Record(bytes) => std::str::from_utf8(bytes)
                            .map_or((None, None, Some(bytes)), |text| (None, Some(text), None)),
                    };
                    values.push_bind(run).push_bind(&dirty.stage).push_bind(&dirty.place).push_bind(&dirty.reason);
                    values.push_bind(row).push_bind(record).push_bind(bytes);
                });
                insert.build().execute(&mut *transaction).await?;
            }
            transaction.commit().await
        })
    }

    /// The runs of a job, the latest first.
    pub fn runs(&mut self, job: &str) -> Result<Vec<RunRecord>> {
        let select = sqlx::query_as(
            "SELECT id, status, started_at, (SELECT count(*) FROM dirty_rows WHERE run = runs.id) FROM runs WHERE job = ? ORDER BY rowid DESC",
        );
        let rows: Vec<(String, String, String, u64)> =
            self.with(async |connection| select.bind(job).fetch_all(connection).await)?;
        Ok(rows
            .into_iter()
            .map(|(id, status, started_at, dirty_rows)| RunRecord { id, status, started_at, dirty_rows })
            .collect())
    }

    /// The first `limit` dirty rows of a run.
    pub fn dirty_rows(&mut self, run: &RunRecord, limit: u32) -> Result<Vec<DirtyRow>> {
        let select = sqlx::query_as(
            "SELECT stage, place, reason, row, coalesce(record_bytes, CAST(record AS BLOB)) FROM dirty_rows WHERE run = ? ORDER BY id LIMIT ?",
        );
        let dirty = |(stage, place, reason, row, record): (_, _, _, Option<String>, Option<Vec<u8>>)| DirtyRow {
            stage,
            place,
            reason,
            evidence: row.map_or_else(|| Evidence::Record(record.unwrap_or_default()), Evidence::Row),
        };
        Ok(self
            .with(async |connection| select.bind(&run.id).bind(limit).fetch_all(connection).await)?
            .into_iter()
            .map(dirty)
            .collect())
    }

    /// The dirty rows of a run as a source, so that any sink can take them.
    pub fn dirty_source(&self, run: &RunRecord) -> SourceSettings {
        let id = run.id.replace('\'', "''");
        SourceSettings {
            url: format!("sqlite:{}", self.path.display()),
            query: Some(format!(
                "SELECT run, stage, place, reason, row, record, record_bytes FROM dirty_rows WHERE run = '{id}' ORDER BY id"
            )),
            types: Some([("row".to_owned(), Type::Json)].into()),
            ..SourceSettings::default()
        }
    }
}
