//! Metrics for Prometheus. The counters start at zero with each server.

use std::sync::atomic::AtomicU64;

use cofferdam_core::{Context, Result, lock};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::Console;
use crate::store::{Kind, Outcome, Run, RunStatus};

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub(crate) struct Counters {
    runs: Family<Labels, Counter>,
    rows_read: Family<Labels, Counter>,
    rows: Family<Labels, Counter>,
}

fn labels(job: &str, other: Option<(&'static str, &str)>) -> Labels {
    // `job` is a label of Prometheus's own.
    [("job_id", job)].into_iter().chain(other).map(|(name, value)| (name, value.to_owned())).collect()
}

impl Counters {
    pub fn add_rows_read(&self, job: &str, rows: u64) {
        self.rows_read.get_or_create(&labels(job, None)).inc_by(rows);
    }

    pub fn add_run(&self, run: &Run, Outcome { status, counts, .. }: &Outcome) {
        if run.kind == Kind::Test {
            return;
        }
        self.runs.get_or_create(&labels(&run.job, Some(("status", &status.to_string())))).inc();
        let outcomes = [
            ("written", counts.rows_written),
            ("filtered", counts.rows_filtered),
            ("dirty", counts.rows_dirty),
            ("ignored", counts.rows_ignored),
        ];
        for (outcome, rows) in outcomes {
            self.rows.get_or_create(&labels(&run.job, Some(("outcome", outcome)))).inc_by(rows);
        }
    }
}

pub(crate) fn text(console: &Console) -> Result<String> {
    let (mut registry, counters) = (Registry::with_prefix("cofferdam"), &console.counters);
    registry.register("runs", "Runs that have ended", counters.runs.clone());
    registry.register("rows_read", "Rows read, counted as runs go", counters.rows_read.clone());
    registry.register("rows", "Rows by their outcome, counted when a run ends", counters.rows.clone());
    let mut gauge = |name: &str, help: &str| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        registry.register(name, help, family.clone());
        move |labels: Labels, value: f64| family.get_or_create(&labels).set(value)
    };
    let running = gauge("running", "Whether the job has a run under way");
    let queued = gauge("queued_runs", "Runs that are waiting");
    let broken = gauge("job_invalid", "Whether the published job's file has a problem");
    let last_success = gauge("last_success_timestamp_seconds", "When the job last succeeded");
    let lag = gauge("lag_seconds", "How far a real-time job is behind its source");
    let node_time = gauge("node_seconds", "The time in each node, of the run under way");
    let node_memory = gauge("node_peak_memory_bytes", "The memory of one instance of each node, of the run under way");
    let (jobs, active) = (console.jobs()?, console.board.active());
    for (id, job) in &jobs.by_id {
        let (waiting, success) =
            console.store.read(|db| Ok((db.count(id, RunStatus::Queued)?, db.last_success(id)?)))?;
        running(labels(id, None), active.contains_key(id).into());
        queued(labels(id, None), waiting as f64);
        broken(labels(id, None), (!job.is_draft && jobs.problem(job).is_some()).into());
        success.map(|at| last_success(labels(id, None), at as f64 / 1000.0));
    }
    for (id, active) in &active {
        let (standing, _) = &*lock(&active.standing);
        standing.following.then(|| lag(labels(id, None), standing.lag_millis as f64 / 1000.0));
        for node in &standing.nodes {
            let labels = labels(id, Some(("node", node["name"].as_str().unwrap_or_default())));
            node_time(labels.clone(), node["seconds"].as_f64().unwrap_or_default());
            node_memory(labels, node["peak_memory"].as_f64().unwrap_or_default());
        }
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).context(|| "cannot write the metrics")?;
    Ok(text)
}
