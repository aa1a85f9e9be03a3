//! Writes one target: all its units, with all the workers.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cofferdam_core::{Context, Error, Result, STACK_BYTES, Split, lock};

use super::apply::Applier;
use super::tally::Tally;
use super::unit::Unit;
use super::worker::work;
use super::{Run, Task};
use crate::host::Level;
use crate::state::UnitKey;
use crate::{Job, Pipeline};

/// A chunk of this size, with all that is made of it, stays in a core's own cache.
const CHUNK_BYTES: usize = 512 << 10;
/// Each write to a server is a round trip, so larger chunks are worth more there.
const SERVER_CHUNK_BYTES: usize = 2 << 20;
/// A column costs the same to set up however few rows it has, so a wide table gets larger chunks.
const CHUNK_BYTES_PER_COLUMN: usize = 4 << 10;
/// How long an ending run waits for a worker that may be stuck on a pipe or a server.
const GRACE: Duration = Duration::from_secs(1);

/// How many workers may be added to keep a remote model busy. Each holds an instance of every node.
const EXTRA_WORKERS: usize = 64;

/// What the workers of one target have in common.
pub(super) struct Table {
    pub run: Arc<Run>,
    pub pipeline: Pipeline,
    /// What the sink knows this part of the run by.
    pub load_id: String,
    pub key: UnitKey,
    pub tally: Mutex<Tally>,
    pub chunk_bytes: usize,
    pub queue_bytes: usize,
    pub workers: usize,
    /// Its one unit is recorded and published with those of other targets.
    pub is_in_lot: bool,
}

impl Table {
    pub fn new(run: &Arc<Run>, job: &Job, pipeline: Pipeline, target: &str, tally: Tally) -> Self {
        let (memory, workers) = (job.settings.memory(), job.settings.workers());
        let most = if pipeline.sink.takes_many_units() { SERVER_CHUNK_BYTES } else { CHUNK_BYTES };
        let most = most.max(pipeline.chain.input.len() * CHUNK_BYTES_PER_COLUMN);
        Self {
            run: run.clone(),
            load_id: run.load_id(target),
            key: UnitKey { run: run.id.clone(), target: target.to_owned(), unit: 0 },
            pipeline,
            tally: Mutex::new(tally),
            // Half of the memory is for the queue, and half for the few copies of a chunk that each worker holds.
            queue_bytes: memory / 2,
            chunk_bytes: (memory / 2 / workers / 4).clamp(4 << 10, most),
            workers,
            is_in_lot: false,
        }
    }

    pub fn check_running(&self) -> Result<()> {
        if self.pipeline.chain.stop.load(Relaxed) { Err(Error::fatal("the run has ended")) } else { Ok(()) }
    }

    fn appliers(&self) -> Vec<Applier<'_>> {
        self.pipeline.chain.stages.iter().map(Applier::new).collect()
    }

    /// The workers share one unit, whose rows keep their order.
    pub fn write_whole(self: &Arc<Self>, splits: Vec<Split>, task: &Task<'_>) -> Result<()> {
        let unit = Arc::new(Unit::begin(self, 0, splits)?);
        let (shared, workers) = (unit.clone(), if self.is_in_lot { 1 } else { self.workers });
        let moved = self.in_parallel(
            workers..=workers + EXTRA_WORKERS,
            task,
            move || work(&shared, &mut shared.table.appliers()),
            || {
                unit.dispatch.close();
                unit.order.close();
            },
        );
        unit.conclude(moved, true)
    }

    /// Each worker takes a split at a time, as a unit of its own.
    pub fn write_apart(self: &Arc<Self>, units: VecDeque<(usize, Split)>, task: &Task<'_>) -> Result<()> {
        let (table, workers, units) = (self.clone(), self.workers.min(units.len()), Mutex::new(units));
        let take_units = move || {
            let (mut appliers, next) = (table.appliers(), || lock(&units).pop_front());
            while let Some((number, split)) = next() {
                table.check_running()?;
                let unit = Unit::begin(&table, number, vec![split])?;
                unit.conclude(work(&unit, &mut appliers), false)?;
                table.run.log.write(Level::Debug, &format!("{}: split {number} is committed", table.pipeline.label));
            }
            Ok(())
        };
        self.in_parallel(workers..=workers, task, take_units, || {})
    }

    /// Runs `task` on some threads until all end, one fails or the run is stopped. `wake` then
    /// releases those that wait. Threads that wait for a model which has room do not count
    /// towards the least number of `threads`, so others are added.
    fn in_parallel(
        &self,
        threads: RangeInclusive<usize>,
        run: &Task<'_>,
        task: impl Fn() -> Result<()> + Send + Sync + 'static,
        wake: impl FnOnce(),
    ) -> Result<()> {
        let (task, (sender, ended)) = (Arc::new(task), mpsc::channel());
        let spawn = || {
            let (task, sender) = (task.clone(), sender.clone());
            let work = move || {
                let result = catch_unwind(AssertUnwindSafe(&*task));
                drop(task);
                // Nobody listens once the run has stopped waiting.
                let _ = sender.send(
                    result.unwrap_or_else(|_| Err(Error::fatal("a worker crashed, which is a fault in cofferdam"))),
                );
            };
            let thread = std::thread::Builder::new().name("worker".into()).stack_size(STACK_BYTES);
            thread.spawn(work).map(drop).context(|| "cannot start a worker")
        };
        let (mut running, mut spare) = (*threads.start(), threads.end() - threads.start());
        let mut outcome = (0..running).try_for_each(|_| spawn());
        while outcome.is_ok() {
            if running == 0 {
                return Ok(());
            }
            outcome = match ended.recv_timeout(Duration::from_millis(10)) {
                _ if run.is_stopped() => Err(Error::fatal("interrupted")),
                Ok(result) => {
                    // Nothing is left to take.
                    (running, spare) = (running - 1, 0);
                    result
                }
                Err(_) if spare > 0 && self.pipeline.chain.waiting_with_room() + threads.start() > running => {
                    (running, spare) = (running + 1, spare - 1);
                    spawn()
                }
                Err(_) => Ok(()),
            };
        }
        drop(sender);
        self.pipeline.chain.stop.store(true, Relaxed);
        wake();
        let deadline = Instant::now() + GRACE;
        while ended.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
        outcome
    }
}
