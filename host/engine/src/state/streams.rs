//! Where a job that follows its source stands, and what it has been asked to do. Only SQLite has these tables.

use cofferdam_core::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database::params;
use super::dirty::{UnitKey, insert_dirty};
use super::progress::forget_progress;
use super::{DirtyRow, State, from_json, to_json};
use crate::Counts;

/// Asked of a job by another process, and kept until the job has taken it up.
pub(crate) struct Request {
    pub id: i64,
    pub kind: String,
    pub table: String,
}

/// What is saved in one transaction.
pub(crate) struct Checkpoint<'a, S, T> {
    pub job: &'a str,
    pub run: &'a str,
    pub counts: Counts,
    pub stream: &'a S,
    /// The tables that have changed. One without a record is forgotten, with its dirty rows.
    pub tables: Vec<(&'a str, Option<&'a T>)>,
    /// The requests that have been taken up.
    pub requests: &'a [i64],
}

/// The run that holds all of a job's dirty rows: each one takes them over from the last.
const OF_JOB: &str = "run IN (SELECT id FROM runs WHERE job = ?1 AND kind = 'follow')";

impl State {
    /// The job's record and those of its tables, if it has ever followed.
    pub(crate) fn stream<S: DeserializeOwned, T: DeserializeOwned>(
        &mut self,
        job: &str,
    ) -> Result<Option<(S, Vec<T>)>> {
        self.read(|database| {
            let streams = database.column::<String>("SELECT record FROM streams WHERE job = ?", params![job])?;
            let Some(stream) = streams.first() else { return Ok(None) };
            let tables = "SELECT record FROM followed_tables WHERE job = ? ORDER BY name";
            let tables = database.column::<String>(tables, params![job])?;
            Ok(Some((from_json(stream)?, tables.iter().map(|table| from_json(table)).collect::<Result<_, _>>()?)))
        })
    }

    pub(crate) fn checkpoint<S: Serialize, T: Serialize>(&mut self, all: &Checkpoint<'_, S, T>) -> Result<()> {
        self.change(|database| {
            database.execute("INSERT OR REPLACE INTO streams VALUES (?, ?)", params![all.job, to_json(all.stream)])?;
            database.execute("UPDATE runs SET counts = ? WHERE id = ?", params![to_json(&all.counts), all.run])?;
            for &(name, record) in &all.tables {
                if let Some(record) = record {
                    let save = "INSERT OR REPLACE INTO followed_tables VALUES (?, ?, ?)";
                    database.execute(save, params![all.job, name, to_json(record)])?;
                } else {
                    database.execute("DELETE FROM dirty_rows WHERE run = ? AND target = ?", params![all.run, name])?;
                    database
                        .execute("DELETE FROM followed_tables WHERE job = ? AND name = ?", params![all.job, name])?;
                }
            }
            all.requests.iter().try_for_each(|id| database.execute("DELETE FROM requests WHERE id = ?", params![*id]))
        })
    }

    /// The job's next run is then like its first. Its history and dirty rows stay.
    pub(crate) fn forget_stream(&mut self, job: &str) -> Result<()> {
        self.change(|database| {
            ["streams", "followed_tables", "requests"]
                .iter()
                .try_for_each(|table| database.execute(&format!("DELETE FROM {table} WHERE job = ?"), params![job]))
        })
    }

    pub(crate) fn ask(&mut self, job: &str, kind: &str, table: &str) -> Result<()> {
        let ask = "INSERT INTO requests (job, kind, name) VALUES (?, ?, ?)";
        self.change(|database| database.execute(ask, params![job, kind, table]))
    }

    pub(crate) fn requests(&mut self, job: &str) -> Result<Vec<Request>> {
        let select = "SELECT id, kind, name FROM requests WHERE job = ? ORDER BY id";
        let found = self.read(|database| database.rows(select, params![job]))?;
        Ok(found.into_iter().map(|(id, kind, table)| Request { id, kind, table }).collect())
    }

    /// Gives `run` the dirty rows of the job's earlier runs, and closes those that were killed.
    pub(crate) fn take_over(&mut self, job: &str, run: &str) -> Result<()> {
        self.change(|database| {
            database.execute(&format!("UPDATE dirty_rows SET run = ?2 WHERE {OF_JOB} AND run <> ?2"), params![job, run])?;
            database.execute(
                "UPDATE runs SET status = 'interrupted' WHERE job = ?1 AND kind = 'follow' AND status = 'running' AND id <> ?2",
                params![job, run],
            )
        })
    }

    /// The id and source row of each dirty row of a table.
    pub(crate) fn followed_dirty(&mut self, job: &str, table: &str) -> Result<Vec<(i64, String)>> {
        let select = format!("SELECT id, coalesce(row, record, '') FROM dirty_rows WHERE {OF_JOB} AND target = ?2");
        self.read(|database| database.rows(&select, params![job, table]))
    }

    /// Removes the rows `mended` and keeps `added`, whose ids it gives.
    pub(crate) fn settle_dirty(&mut self, key: &UnitKey, mended: &[i64], added: &[DirtyRow]) -> Result<Vec<i64>> {
        self.change(|database| {
            let remove = "DELETE FROM dirty_rows WHERE id IN (SELECT value FROM json_each(?))";
            database.execute(remove, params![to_json(&mended)])?;
            insert_dirty(database, key, added)?;
            let last = "SELECT id FROM (SELECT id FROM dirty_rows ORDER BY id DESC LIMIT ?) ORDER BY id";
            database.column(last, params![added.len()])
        })
    }

    /// Ends the record of a copy. Its dirty rows go to `run`, in place of those that `tables` had there.
    pub(crate) fn absorb_copy(&mut self, copy: &str, run: &str, tables: &[&str]) -> Result<()> {
        self.change(|database| {
            let old = "DELETE FROM dirty_rows WHERE run = ? AND target IN (SELECT value FROM json_each(?))";
            database.execute(old, params![run, to_json(&tables)])?;
            database.execute("UPDATE dirty_rows SET run = ? WHERE run = ?", params![run, copy])?;
            forget_progress(database, copy)?;
            database.execute("DELETE FROM runs WHERE id = ?", params![copy])
        })
    }

    /// Deletes the dirty rows of a run, and gives their number. A job that follows counts its own anew.
    pub fn discard_dirty(&mut self, job: &str, run: &super::RunRecord) -> Result<u64> {
        let rows = self.change(|database| database.count("DELETE FROM dirty_rows WHERE run = $1", params![&run.id]))?;
        if run.kind == "follow" {
            self.ask(job, "recount", "")?;
        }
        Ok(rows)
    }
}
