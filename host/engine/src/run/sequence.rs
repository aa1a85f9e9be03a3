//! Takes a run through its targets, in order.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cofferdam_core::{Error, ErrorKind, Result, Sink, lock};

use super::lot::Gathered;
use super::writing::{Entry, Moved};
use super::{Counts, Purpose, Report, Run, Status, TableReport, TargetRecord, Task};
use crate::Pipeline;

/// Targets that are written within this time are published, recorded and cleared together, since
/// each of those steps waits for a disk.
pub(super) const GATHERING: Duration = Duration::from_secs(1);

/// A target that has yet to be written, or one that an earlier attempt completed.
pub(super) enum Planned {
    Open(Box<Pipeline>),
    Complete(String, Box<dyn Sink>),
}

/// A target, and what its last step gave.
pub(super) struct Turn<T> {
    pub entry: Entry,
    pub reached: Result<T>,
}

impl<T> Turn<T> {
    pub fn then<U>(mut self, step: impl FnOnce(&mut Entry, T) -> Result<U>) -> Turn<U> {
        Turn { reached: self.reached.and_then(|reached| step(&mut self.entry, reached)), entry: self.entry }
    }
}

pub(super) struct Sequence<'a> {
    pub task: &'a Task<'a>,
    pub run: &'a Arc<Run>,
    pub total: usize,
    pub gathered: Option<Gathered>,
    report: Mutex<&'a mut Report>,
    /// Written, and not yet on record as complete.
    whole: Vec<(String, Box<dyn Sink>)>,
    recorded_at: Instant,
    failures: Vec<String>,
}

impl Task<'_> {
    /// A target that fails does not stop the others, unless its fault is worth a retry.
    pub(super) fn write_targets(
        &self,
        run: &Arc<Run>,
        planned: Vec<(String, Planned)>,
        records: &mut BTreeMap<String, TargetRecord>,
        report: &mut Report,
    ) -> Result<()> {
        let (total, report, recorded_at) = (planned.len(), Mutex::new(report), Instant::now());
        let (gathered, whole, failures) = Default::default();
        let mut sequence = Sequence { task: self, run, total, gathered, report, whole, recorded_at, failures };
        let written = planned.into_iter().try_for_each(|(name, planned)| {
            let record = records.remove(&name).unwrap_or_default();
            sequence.write(name, record, planned)
        });
        written.and_then(|()| sequence.write_gathered()).and(sequence.record())?;
        match &sequence.failures[..] {
            [] => Ok(()),
            failures => {
                Err(Error::fatal(format!("{} of {total} tables failed\n{}", failures.len(), failures.join("\n"))))
            }
        }
    }
}

impl Sequence<'_> {
    fn write(&mut self, name: String, record: TargetRecord, planned: Planned) -> Result<()> {
        let (task, run) = (self.task, self.run);
        let earlier_failure = task.share.and_then(|share| lock(&share.failures).get(&name).cloned());
        let entry = |label: &str| Entry { name, label: label.to_owned(), counts: record.counts(), record };
        let ended = match (planned, earlier_failure) {
            (Planned::Complete(label, sink), _) => Turn { entry: entry(&label), reached: Ok(sink) },
            (Planned::Open(pipeline), Some(error)) => {
                Turn { entry: entry(&pipeline.label), reached: Ok(pipeline.sink) }.then(|entry, sink| {
                    let dirty = lock(&run.state).count_dirty(&run.id, &entry.name)?;
                    let rows_dirty = dirty.saturating_sub(entry.counts.rows_dirty);
                    entry.counts += Counts { rows_dirty, ..Counts::default() }.cut_short(false);
                    Err(task.give_up(run, &entry.name, &*sink, error))
                })
            }
            (Planned::Open(pipeline), None) => {
                let turn = Turn { entry: entry(&pipeline.label), reached: Ok(*pipeline) };
                let Some(turn) = self.gather(turn.then(|entry, pipeline| entry.survey(run, pipeline)))? else {
                    return Ok(());
                };
                self.write_gathered()?;
                let started = turn.then(|entry, pipeline| {
                    lock(&run.state).start_targets(&run.id, [(&*entry.name, &entry.record)])?;
                    entry.start(run, pipeline)
                });
                self.move_rows(started, false).then(|_, moved| task.complete(moved))
            }
        };
        self.write_gathered()?;
        self.take(vec![ended])
    }

    pub(super) fn move_rows(&self, turn: Turn<Pipeline>, is_in_lot: bool) -> Turn<Moved> {
        let turn = turn.then(|entry, pipeline| self.task.move_rows(self.run, entry, pipeline, is_in_lot));
        if let Ok(Moved { table, .. }) = &turn.reached {
            lock(&self.report).add_nodes(&table.pipeline.chain.stages, &lock(&table.tally).nodes);
        }
        turn
    }

    /// Reports on targets that have ended, and fails if one of them ends the run.
    pub(super) fn take(&mut self, turns: Vec<Turn<Box<dyn Sink>>>) -> Result<()> {
        let (is_stopped, mut ending) = (self.task.is_stopped(), None);
        for Turn { entry: Entry { name, label, counts, .. }, reached } in turns {
            let (status, error) = match &reached {
                Ok(_) => (Status::Succeeded, None),
                Err(_) if is_stopped => (Status::Interrupted, None),
                Err(error) => (Status::Failed, Some(error.clone())),
            };
            match reached {
                Ok(sink) => self.whole.push((name, sink)),
                Err(error) if self.total == 1 || is_stopped || error.kind == ErrorKind::Passing => {
                    ending = ending.or(Some(error));
                }
                Err(error) => {
                    self.failures.push(format!("{label}: {error}"));
                    if let Some(share) = self.task.share {
                        lock(&share.failures).insert(name, error);
                    }
                }
            }
            lock(&self.report).tables.push(TableReport { name: label, status, counts, error });
        }
        match ending {
            Some(error) => Err(error),
            None if self.recorded_at.elapsed() > GATHERING => self.record(),
            None => Ok(()),
        }
    }

    /// Records the targets that are whole, and then clears them.
    fn record(&mut self) -> Result<()> {
        let (run, whole) = (self.run, std::mem::take(&mut self.whole));
        let replayed = if let Purpose::Replay(replayed) = self.task.purpose { Some(replayed) } else { None };
        if !whole.is_empty() {
            let names: Vec<_> = whole.iter().map(|(name, _)| name.as_str()).collect();
            lock(&run.state).complete_targets(&run.id, &names, &self.task.job.name, replayed)?;
        }
        whole.iter().for_each(|(name, sink)| sink.retire(&run.load_id(name)));
        whole.iter().try_for_each(|(name, sink)| sink.clear(&run.load_id(name)))?;
        self.recorded_at = Instant::now();
        Ok(())
    }
}
