//! The steps that write one planned target, from its splits to its last unit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cofferdam_core::{Error, ErrorKind, Result, Sink, lock};

use super::spread::Handover;
use super::table::Table;
use super::tally::Tally;
use super::{Counts, Purpose, Run, TargetRecord, Task};
use crate::Pipeline;
use crate::host::Level;
use crate::job::DirtyLimit;

/// What is known of a target, whichever step it has reached.
pub(super) struct Entry {
    pub name: String,
    pub label: String,
    pub record: TargetRecord,
    pub counts: Counts,
}

/// A target whose workers have ended.
pub(super) struct Moved {
    pub table: Arc<Table>,
    pub outcome: Result<()>,
}

impl Entry {
    fn is_resumed(&self) -> bool {
        !self.record.published.is_empty()
    }

    /// Cuts the source into splits, and removes what earlier attempts left, unless they published some of it.
    pub fn survey(&mut self, run: &Run, pipeline: Pipeline) -> Result<Pipeline> {
        if !self.is_resumed() {
            self.record.splits = pipeline.chain.source.splits()?;
            if !run.is_new {
                pipeline.sink.clear(&run.load_id(&self.name))?;
            }
        }
        Ok(pipeline)
    }

    /// Its plan must be on record.
    pub fn start(&self, run: &Run, mut pipeline: Pipeline) -> Result<Pipeline> {
        pipeline.sink.start(&run.load_id(&self.name), self.is_resumed()).map(|()| pipeline)
    }
}

impl Task<'_> {
    /// A target that is one of a lot has one worker, and so one of the connections that share the source's snapshot.
    pub(super) fn move_rows(
        &self,
        run: &Arc<Run>,
        entry: &mut Entry,
        pipeline: Pipeline,
        is_in_lot: bool,
    ) -> Result<Moved> {
        let Task { job, progress, purpose, .. } = self;
        let (is_resumed, Entry { name, record, .. }) = (entry.is_resumed(), &*entry);
        let is_apart = pipeline.sink.takes_many_units()
            && self.store().is_some()
            && record.splits.len() > 1
            && record.splits.iter().all(|split| split.position.is_some());
        let is_left = |unit: &usize| if is_apart { !record.published.contains_key(unit) } else { !is_resumed };
        let left: Vec<_> = record.splits.iter().cloned().enumerate().filter(|(unit, _)| is_left(unit)).collect();
        if let Some(share) = self.share.filter(|_| is_apart && !left.is_empty()) {
            let failures =
                lock(&share.failures).iter().map(|(name, error)| (name.clone(), error.to_string())).collect();
            *lock(&share.handover) = Some(Handover {
                run: run.id.clone(),
                target: name.to_owned(),
                units: left,
                fingerprint: job.fingerprint.clone(),
                given: job.given.clone(),
                concurrency: job.settings.concurrency.map(usize::from),
                failures,
            });
            return Err(Error::passing("the workers go on from here"));
        }
        progress.total.store(left.iter().map(|(_, split)| split.size).sum::<Option<u64>>().unwrap_or(0), Relaxed);
        progress.done.store(0, Relaxed);
        let limit = match (purpose, record.splits.first()) {
            (Purpose::Load { .. }, Some(split)) => job.settings.dirty_limit(&split.origin),
            _ => DirtyLimit::Percent(100.0),
        };
        let tally = Tally::new(record.counts(), pipeline.chain.stages.len(), limit);
        let table = Arc::new(Table { is_in_lot, ..Table::new(run, job, pipeline, name, tally) });

        let written = match is_apart {
            true => table.write_apart(left.into(), self),
            false if is_resumed => Ok(()),
            false => table.write_whole(left.into_iter().map(|(_, split)| split).collect(), self),
        };
        table.pipeline.chain.stages.iter().for_each(|stage| stage.node.release());
        table.pipeline.chain.source.remark().iter().for_each(|remark| run.log.write(Level::Warn, remark));
        entry.counts = lock(&table.tally).counts;
        let outcome = written.and_then(|()| lock(&table.tally).check_limit(Some(entry.counts.rows_read)));
        Ok(Moved { table, outcome })
    }

    /// Gives the target's sink, which has yet to be cleared.
    pub(super) fn complete(&self, Moved { table, outcome }: Moved) -> Result<Box<dyn Sink>> {
        let sink = &*table.pipeline.sink;
        let completed = outcome.and_then(|()| sink.complete(&table.load_id));
        completed.map_err(|error| self.give_up(&table.run, &table.key.target, sink, error))?;
        Ok(Arc::into_inner(table).expect("every worker has ended").pipeline.sink)
    }

    /// With nothing to resume, nothing need stay in the target. The first error matters more than one here.
    pub(super) fn give_up(&self, run: &Run, name: &str, sink: &dyn Sink, error: Error) -> Error {
        let has_units = || self.store().is_some() && lock(&run.state).has_units(&run.id, name).unwrap_or(true);
        if error.kind != ErrorKind::Passing && !has_units() {
            let _ = sink.clear(&run.load_id(name));
        }
        error
    }
}
