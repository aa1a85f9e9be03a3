//! The record of each run.

use cofferdam_core::{Error, Result};

use super::database::{Answer, Database, Param, params};
use super::progress::forget_progress;
use super::{State, from_json, to_json};
use crate::{Counts, Given};

#[derive(serde::Serialize)]
pub struct RunRecord {
    pub id: String,
    #[serde(skip)]
    pub job: String,
    /// `load`, `replay`, `follow`, or `copy` while a job that follows copies tables.
    pub kind: String,
    pub status: String,
    pub started_at: String,
    pub finished_at: Option<String>,
    #[serde(flatten)]
    pub given: Given,
    #[serde(flatten)]
    pub counts: Counts,
    /// Those of its dirty rows that have not been replayed.
    pub dirty_rows_kept: u64,
    pub error: Option<String>,
    #[serde(skip)]
    pub(crate) fingerprint: String,
    #[serde(skip)]
    pub(crate) stamp: Option<String>,
}

impl RunRecord {
    /// For a replay, the run whose dirty rows it was given.
    pub fn replayed(&self) -> Option<&str> {
        (self.kind == "replay").then_some(&self.fingerprint)
    }

    pub fn is_unfinished(&self) -> bool {
        !is_final(&self.status)
    }
}

fn is_final(status: &str) -> bool {
    matches!(status, "succeeded" | "abandoned")
}

pub(super) fn finish(
    database: &mut Database,
    run: &str,
    status: &str,
    counts: Counts,
    error: Option<&Error>,
) -> Answer<()> {
    let (now, error) = (jiff::Timestamp::now().to_string(), error.map(ToString::to_string));
    database.execute(
        "UPDATE runs SET status = $1, finished_at = $2, counts = $3, error = coalesce($4, error) WHERE id = $5",
        params![status, now, to_json(&counts), error.as_deref(), run],
    )
}

impl State {
    /// Up to `limit` runs of a job, the latest first. `kind` picks those of one kind.
    pub fn runs(&mut self, job: &str, kind: Option<&str>, limit: u32) -> Result<Vec<RunRecord>> {
        self.records("job = $1 AND kind = coalesce($2, kind) ORDER BY rowid DESC LIMIT $3", params![job, kind, limit])
    }

    pub fn run(&mut self, id: &str) -> Result<Option<RunRecord>> {
        Ok(self.records("id = $1", params![id])?.pop())
    }

    /// The runs of all jobs that ended in the second of `since` or later, in that order.
    pub fn runs_ended(&mut self, since: jiff::Timestamp) -> Result<Vec<RunRecord>> {
        self.records("finished_at >= $1 ORDER BY finished_at", params![since.strftime("%FT%T").to_string()])
    }

    /// Has a job that follows its source read its dirty rows again.
    pub fn ask_for_replay(&mut self, job: &str) -> Result<()> {
        self.ask(job, "replay", "")
    }

    fn records(&self, condition: &str, params: &[Param<'_>]) -> Result<Vec<RunRecord>> {
        let select = format!(
            "SELECT id, job, kind, status, started_at, finished_at, error, fingerprint, stamp, given, counts, \
             (SELECT count(*) FROM dirty_rows WHERE run = runs.id) FROM runs WHERE {condition}"
        );
        self.read(|database| {
            let rows = database.rows::<(_, _, _, _, _, _, _, _, _, String, Option<String>, i64)>(&select, params)?;
            rows.into_iter()
                .map(
                    |(
                        id,
                        job,
                        kind,
                        status,
                        started_at,
                        finished_at,
                        error,
                        fingerprint,
                        stamp,
                        given,
                        counts,
                        dirty,
                    )| {
                        Ok(RunRecord {
                            id,
                            job,
                            kind,
                            status,
                            started_at,
                            finished_at,
                            given: from_json(&given)?,
                            counts: counts.as_deref().map(from_json).transpose()?.unwrap_or_default(),
                            dirty_rows_kept: dirty as u64,
                            error,
                            fingerprint,
                            stamp,
                        })
                    },
                )
                .collect()
        })
    }

    /// The job's last run of a kind, if it can be resumed.
    pub(crate) fn unfinished(&mut self, job: &str, kind: &str) -> Result<Option<RunRecord>> {
        Ok(self.runs(job, Some(kind), 1)?.pop().filter(RunRecord::is_unfinished))
    }

    /// Records that a run starts, or starts again.
    pub(crate) fn begin(
        &mut self,
        run: &str,
        job: &crate::Job,
        kind: &str,
        fingerprint: &str,
        stamp: Option<&str>,
    ) -> Result<()> {
        let insert = "INSERT INTO runs (id, job, kind, fingerprint, stamp, given, status, started_at) VALUES ($1, $2, $3, $4, $5, $6, 'running', $7) \
             ON CONFLICT (id) DO UPDATE SET status = 'running', stamp = excluded.stamp, finished_at = NULL, error = NULL";
        let (given, now) = (to_json(&job.given), jiff::Timestamp::now().to_string());
        self.change(|database| database.execute(insert, params![run, &job.name, kind, fingerprint, stamp, given, now]))
    }

    /// How far a run got with each target is kept only while it can be resumed.
    pub(crate) fn finish(&mut self, run: &str, status: &str, counts: Counts, error: Option<&Error>) -> Result<()> {
        self.change(|database| {
            if is_final(status) {
                forget_progress(database, run)?;
            }
            finish(database, run, status, counts, error)
        })
    }
}
