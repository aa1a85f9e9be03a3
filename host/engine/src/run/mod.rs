//! One run of a job, from recovering the last one to publishing this one.

pub(crate) mod apply;
mod dispatch;
mod order;
mod recovery;
mod report;
mod tally;
mod worker;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cofferdam_core::{Context, Error, ErrorKind, Load, Result};
use dispatch::Dispatch;
use order::{Entry, Order, Ticket};
pub use report::{Counts, NodeReport, Progress, Report, Status};
use tally::{Delivery, Tally, dirty_rows};

use crate::host::lock;
use crate::plan::open_sink;
use crate::state::Step;
use crate::{Host, Job, Pipeline, State};

/// A chunk of this size, with all that is made of it, stays in a core's own cache.
const CHUNK_BYTES: usize = 512 << 10;
/// How long an ending run waits for a worker that may be stuck on a pipe.
const GRACE: Duration = Duration::from_secs(1);

/// What the workers of a run have in common.
struct Shared {
    pipeline: Pipeline,
    load: Box<dyn Load>,
    dispatch: Dispatch,
    order: Order<Delivery>,
    tally: Mutex<Tally>,
    chunk_bytes: usize,
}

/// Runs a job to its end. If the report's error is of the kind `Job`, nothing was touched.
pub fn run(job: &Job, host: &Host, progress: &Arc<Progress>) -> Report {
    let started = Instant::now();
    let report = start(job, host, progress).unwrap_or_else(|error| match host.is_stopped() {
        true => Report::unstarted(job.name.clone(), Status::Interrupted, None),
        false => Report::unstarted(job.name.clone(), Status::Failed, Some(error)),
    });
    Report { seconds: started.elapsed().as_secs_f64(), ..report }
}

fn start(job: &Job, host: &Host, progress: &Arc<Progress>) -> Result<Report> {
    let sink = open_sink(job)?;
    // An invalid job must touch nothing, so new state is made only after planning.
    let mut state =
        job.state.as_deref().filter(|folder| State::exists(folder)).map(|_| State::for_run(job)).transpose()?;
    let fingerprint = recovery::fingerprint(job);
    let recover = |state| recovery::recover(job, fingerprint.as_deref(), state, &*sink, host);
    if let Some(report) = state.as_mut().map(recover).transpose()?.flatten() {
        return Ok(report);
    }
    let pipeline = Pipeline::plan(job, sink, host)?;
    let splits = pipeline.chain.source.splits()?;
    progress.total.store(splits.iter().map(|split| split.size).sum::<Option<u64>>().unwrap_or(0), Relaxed);

    let mut state = state.map_or_else(|| State::for_run(job), Ok)?;
    // With no history to find an earlier run's leftovers by, a copy reuses one id for its target.
    let run = if job.state.is_some() { uuid::Uuid::now_v7().to_string() } else { job.fingerprint[..32].to_owned() };
    if job.state.is_none() {
        pipeline.sink.clear(&run)?;
    }
    state.begin(&run, job, fingerprint.as_deref())?;
    let load = match pipeline.sink.begin(&run) {
        Ok(load) => load,
        Err(error) => return state.finish(&run, Status::Failed, Counts::default(), Some(&error)).and(Err(error)),
    };
    let (memory, workers) = (job.settings.memory(), job.settings.workers());
    let tally = Tally::new(run, state, pipeline.chain.stages.len(), job.settings.dirty.limit, progress.clone());
    let shared = Arc::new(Shared {
        pipeline,
        load,
        dispatch: Dispatch::new(splits),
        // Half of the memory is for the queue, and half for the few copies of a chunk that each worker holds.
        order: Order::new(memory / 2),
        chunk_bytes: (memory / 2 / workers / 4).clamp(4 << 10, CHUNK_BYTES),
        tally: Mutex::new(tally),
    });
    let moved = move_rows(&shared, workers, host);
    Ok(shared.conclude(job, moved, host))
}

/// Runs the workers until the source is used up (`true`), the run is stopped, or one fails.
fn move_rows(shared: &Arc<Shared>, workers: usize, host: &Host) -> Result<bool> {
    let (sender, ended) = mpsc::channel();
    let spawned = (0..workers).try_for_each(|_| {
        let (shared, sender) = (shared.clone(), sender.clone());
        let work = move || {
            let result = catch_unwind(AssertUnwindSafe(|| worker::work(&shared)));
            // Nobody listens once the run has stopped waiting.
            let _ = sender
                .send(result.unwrap_or_else(|_| Err(Error::fatal("a worker crashed, which is a fault in cofferdam"))));
        };
        // The stack grows with the number of nodes.
        std::thread::Builder::new().name("worker".into()).stack_size(8 << 20).spawn(work).map(drop)
    });
    drop(sender);
    let mut failure = spawned.context(|| "cannot start a worker").err();
    while failure.is_none() && !host.is_stopped() {
        match ended.recv_timeout(Duration::from_millis(20)) {
            Ok(result) => failure = result.err().filter(|_| !host.is_stopped()),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(true),
        }
    }
    host.stop.store(true, Relaxed);
    shared.dispatch.close();
    shared.order.close();
    let deadline = Instant::now() + GRACE;
    while ended.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    failure.map_or(Ok(false), Err)
}

impl Shared {
    fn submit(&self, ticket: Ticket, entry: Entry<Delivery>) -> Result<()> {
        self.order.submit(ticket, entry, |delivery| match delivery {
            Delivery::Rows { part, origin, source } => {
                // The tally is not locked meanwhile, since a write to a pipe may never return.
                let written = (part.write)()?;
                let mut tally = lock(&self.tally);
                tally.written((origin.len() - written.refused.len()) as u64 - written.ignored, written.ignored);
                dirty_rows("sink", written.refused, &origin, &source, self.pipeline.chain.source.fields())
                    .try_for_each(|row| tally.dirty(row))
            }
            Delivery::Dirty(rows) => rows.into_iter().try_for_each(|row| lock(&self.tally).dirty(row)),
            Delivery::Counts(counts) => {
                lock(&self.tally).chunk_done(&counts);
                Ok(())
            }
        })
    }

    /// Publishes or discards what was written. Each step is recorded before the next is taken, so
    /// that `recover` can tell where a kill fell.
    fn conclude(&self, job: &Job, moved: Result<bool>, host: &Host) -> Report {
        let tally = &mut *lock(&self.tally);
        let publish = |tally: &mut Tally| {
            tally.settle()?;
            self.load.prepare()?;
            if host.is_stopped() {
                return Ok(false);
            }
            tally.state.advance(&tally.run, Step::Prepared, tally.counts)?;
            self.load.publish().map(|()| true)
        };
        let (status, error) = match moved.and_then(|complete| if complete { publish(tally) } else { Ok(false) }) {
            Ok(true) => (Status::Succeeded, None),
            Ok(false) => (Status::Interrupted, None),
            Err(error) => (Status::Failed, Some(Error { kind: ErrorKind::Fatal, ..error })),
        };
        let counts = if status == Status::Succeeded {
            tally.counts
        } else {
            tally.counts.cut_short(self.pipeline.sink.is_stream())
        };
        let Tally { state, run, .. } = &mut *tally;
        let recorded = if status == Status::Succeeded {
            // Success is recorded last of all: from then on, running the job again is a new run.
            state
                .advance(run, Step::Published, counts)
                .and_then(|()| self.pipeline.sink.clear(run))
                .and_then(|()| state.finish(run, status, counts, None))
        } else {
            let finished = state.finish(run, status, counts, error.as_ref());
            // Unless the failure is on record, a prepared load must stay as evidence that it was not published.
            if finished.is_ok() || !state.is_prepared() {
                self.load.abort();
            }
            tally.save_dirty().and(finished)
        };
        if let Err(error) = recorded {
            (host.notices)(&format!("warning: {error}"));
        }
        let nodes = self.pipeline.chain.stages.iter().zip(&tally.nodes).map(|(stage, counts)| NodeReport {
            name: stage.label.clone(),
            rows_in: counts.rows_in,
            rows_out: counts.rows_out,
            rows_filtered: counts.filtered,
            rows_added: counts.added,
            rows_dirty: counts.dirty,
            seconds: counts.time.as_secs_f64(),
            peak_memory: stage.node.peak_memory(),
            log_lines_dropped: stage.node.dropped_log_lines(),
        });
        let run = job.state.is_some().then(|| tally.run.clone());
        Report { run, counts, nodes: nodes.collect(), ..Report::unstarted(job.name.clone(), status, error) }
    }
}
