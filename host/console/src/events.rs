//! What a run says as it goes, as JSON lines. The server reads its children's, and writes its own.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use cofferdam_core::lock;
use cofferdam_engine::{Level, Progress, Topic};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Log {
        level: Level,
        message: String,
    },
    Alert {
        topic: Topic,
        message: String,
    },
    Progress(Standing),
    /// The object that `--json` prints. It comes last.
    Report {
        report: Value,
    },
}

/// How far a run has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    pub rows: u64,
    pub dirty: u64,
    pub done: u64,
    pub total: u64,
    pub following: bool,
    pub lag_millis: u64,
    pub nodes: Vec<Value>,
}

impl From<&Progress> for Standing {
    fn from(progress: &Progress) -> Self {
        Self {
            rows: progress.rows.load(Relaxed),
            dirty: progress.dirty.load(Relaxed),
            done: progress.done.load(Relaxed),
            total: progress.total.load(Relaxed),
            following: progress.is_following.load(Relaxed),
            lag_millis: progress.lag_millis.load(Relaxed),
            nodes: lock(&progress.nodes).iter().map(|node| json!(node)).collect(),
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    at: String,
    job: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<i64>,
    #[serde(flatten)]
    event: &'a Event,
}

impl LogFormat {
    /// Writes a line to standard error. As text, only a log's lines are written.
    pub fn write(self, job: Option<&str>, run: Option<i64>, event: &Event) {
        let at = format!("{:.3}", jiff::Timestamp::now());
        let line = match (self, event) {
            (Self::Json, _) => json!(Line { at, job, run, event }).to_string(),
            (Self::Text, Event::Log { message, .. }) => {
                let (job, run) = (job.unwrap_or("cofferdam"), run.map(|run| format!(" #{run}")).unwrap_or_default());
                cofferdam_sandbox::printable(&format!("{at} {job}{run}: {message}"))
            }
            (Self::Text, _) => return,
        };
        // Whoever read it may be gone, which is no reason to fail.
        let _ = std::io::stderr().write_all((line + "\n").as_bytes());
    }
}
