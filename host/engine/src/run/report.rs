//! What a run tells of itself, while it goes and when it ends.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cofferdam_core::{Error, lock};
use serde::{Deserialize, Serialize};

use super::tally::NodeCounts;
use crate::Stage;

/// Read from another thread while a run goes on.
#[derive(Debug, Default)]
pub struct Progress {
    pub rows: AtomicU64,
    pub dirty: AtomicU64,
    /// How far the source has been read, out of `total`.
    pub done: AtomicU64,
    /// 0 when the source's size is not known.
    pub total: AtomicU64,
    /// Whether it is applying a source's changes.
    pub is_following: AtomicBool,
    /// If so, how long ago the source committed the last one that was applied. 0 when none are waiting.
    pub lag_millis: AtomicU64,
    /// What each node has done so far.
    pub nodes: Mutex<Vec<NodeReport>>,
}

impl Progress {
    pub(crate) fn add_nodes(&self, stages: &[Stage], counts: &[NodeCounts]) {
        let nodes = &mut lock(&self.nodes);
        stages.iter().zip(counts).for_each(|(stage, counts)| NodeReport::of(stage, counts).add_to(nodes));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    pub(super) fn is_balanced(&self) -> bool {
        self.rows_read + self.rows_added == self.outcomes()
    }

    fn outcomes(&self) -> u64 {
        self.rows_written + self.rows_filtered + self.rows_dirty + self.rows_ignored
    }

    /// What remains of a unit that was cut short. Only a stream keeps what was written.
    pub(super) fn cut_short(self, is_stream: bool) -> Self {
        let left = if is_stream { self } else { Self { rows_dirty: self.rows_dirty, ..Self::default() } };
        Self { rows_read: left.outcomes() - left.rows_added, ..left }
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.rows_read += more.rows_read;
        self.rows_added += more.rows_added;
        self.rows_written += more.rows_written;
        self.rows_filtered += more.rows_filtered;
        self.rows_dirty += more.rows_dirty;
        self.rows_ignored += more.rows_ignored;
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut total = Self::default();
        all.for_each(|counts| total += counts);
        total
    }
}

/// One table or file that was written.
#[derive(Debug, Serialize, Deserialize)]
pub struct TableReport {
    pub name: String,
    pub status: Status,
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(serialize_with = "as_text", deserialize_with = "from_text")]
    pub error: Option<Error>,
}

/// One node, over all tables. It covers this process's work, and not that of a run which it resumed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

/// From the source's commit of a transaction until the target held it, by the two machines' clocks.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lag {
    pub p50_ms: u64,
    pub p99_ms: u64,
    pub max_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub status: Status,
    pub job: String,
    /// `None` if it ended before it began to write.
    pub run: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    pub seconds: f64,
    pub tables: Vec<TableReport>,
    pub nodes: Vec<NodeReport>,
    /// Over all attempts of this process.
    pub models: Vec<cofferdam_models::Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag: Option<Lag>,
    #[serde(serialize_with = "as_text", deserialize_with = "from_text")]
    pub error: Option<Error>,
}

impl Report {
    /// For a run that ended before it read any row.
    pub fn unstarted(job: String, status: Status, error: Option<Error>) -> Self {
        Self {
            status,
            job,
            run: None,
            counts: Counts::default(),
            seconds: 0.0,
            tables: Vec::new(),
            nodes: Vec::new(),
            models: Vec::new(),
            lag: None,
            error,
        }
    }

    pub(crate) fn into_result(self) -> Result<Self, Error> {
        if self.status == Status::Succeeded {
            Ok(self)
        } else {
            Err(self.error.unwrap_or_else(|| Error::fatal("interrupted")))
        }
    }

    pub(super) fn add_nodes(&mut self, stages: &[Stage], counts: &[NodeCounts]) {
        for (stage, counts) in stages.iter().zip(counts) {
            let log_lines_dropped = stage.node.dropped_log_lines();
            NodeReport { log_lines_dropped, ..NodeReport::of(stage, counts) }.add_to(&mut self.nodes);
        }
    }
}

impl NodeReport {
    pub(crate) fn of(stage: &Stage, counts: &NodeCounts) -> Self {
        Self {
            name: stage.label.clone(),
            rows_in: counts.rows_in,
            rows_out: counts.rows_out,
            rows_filtered: counts.filtered,
            rows_added: counts.added,
            rows_dirty: counts.dirty,
            seconds: counts.time.as_secs_f64(),
            peak_memory: stage.node.peak_memory(),
            log_lines_dropped: 0,
        }
    }

    /// Adds its figures to those of the node of its name.
    pub(crate) fn add_to(&self, all: &mut Vec<Self>) {
        let Some(node) = all.iter_mut().find(|node| node.name == self.name) else { return all.push(self.clone()) };
        node.rows_in += self.rows_in;
        node.rows_out += self.rows_out;
        node.rows_filtered += self.rows_filtered;
        node.rows_added += self.rows_added;
        node.rows_dirty += self.rows_dirty;
        node.seconds += self.seconds;
        node.peak_memory = node.peak_memory.max(self.peak_memory);
        node.log_lines_dropped += self.log_lines_dropped;
    }
}

fn from_text<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Error>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.map(Error::fatal))
}

fn as_text<S: serde::Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(ToString::to_string).serialize(serializer)
}
