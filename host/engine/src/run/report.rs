//! What a run tells of itself, while it goes and when it ends.

use std::sync::atomic::AtomicU64;

use cofferdam_core::Error;
use serde::{Deserialize, Serialize};

/// Read from another thread while a run goes on.
#[derive(Debug, Default)]
pub struct Progress {
    pub rows: AtomicU64,
    pub dirty: AtomicU64,
    /// How far the source has been read, out of `total`.
    pub done: AtomicU64,
    /// 0 when the source's size is not known.
    pub total: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Succeeded,
    Failed,
    Interrupted,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
        }
    }
}

/// `rows_read` + `rows_added` always equals the sum of the other four. A run that did not succeed
/// counts only the rows whose outcome stands.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub rows_read: u64,
    /// The second and later outputs of rows that fanned out.
    pub rows_added: u64,
    pub rows_written: u64,
    pub rows_filtered: u64,
    pub rows_dirty: u64,
    /// Left out because the target already had their key.
    pub rows_ignored: u64,
}

impl Counts {
    pub(super) fn outcomes(&self) -> u64 {
        self.rows_written + self.rows_filtered + self.rows_dirty + self.rows_ignored
    }

    /// What remains of a run that was cut short. Only a stream keeps what was written.
    pub(super) fn cut_short(self, is_stream: bool) -> Self {
        let left = if is_stream { self } else { Self { rows_dirty: self.rows_dirty, ..Self::default() } };
        Self { rows_read: left.outcomes() - left.rows_added, ..left }
    }
}

#[derive(Debug, Serialize)]
pub struct NodeReport {
    pub name: String,
    pub rows_in: u64,
    pub rows_out: u64,
    pub rows_filtered: u64,
    pub rows_added: u64,
    pub rows_dirty: u64,
    /// Summed over the workers.
    pub seconds: f64,
    /// Of one instance, in bytes.
    pub peak_memory: usize,
    pub log_lines_dropped: u64,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub status: Status,
    pub job: String,
    /// `None` if it ended before it began to write.
    pub run: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    pub seconds: f64,
    pub nodes: Vec<NodeReport>,
    #[serde(serialize_with = "as_text")]
    pub error: Option<Error>,
}

impl Report {
    /// For a run that ended before it read any row.
    pub fn unstarted(job: String, status: Status, error: Option<Error>) -> Self {
        Self { status, job, run: None, counts: Counts::default(), seconds: 0.0, nodes: Vec::new(), error }
    }
}

fn as_text<S: serde::Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(ToString::to_string).serialize(serializer)
}
