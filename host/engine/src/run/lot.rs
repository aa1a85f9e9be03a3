//! Writes small targets side by side, and publishes them together. Each commit waits for a disk,
//! which takes longer than all else that a small table needs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use cofferdam_core::{Lot, Result, Split, lock, side_by_side};

use super::sequence::{GATHERING, Sequence, Turn};
use super::writing::Moved;
use crate::Pipeline;

/// A table of this many rows has no work for a second worker.
const SMALL_ROWS: u64 = 10_000;
/// A server holds a few locks for each table until the commit, and has room for some thousands.
const MOST_TABLES: usize = 256;

/// Small targets of one place that follow each other in the run.
pub(super) struct Gathered {
    lot: Arc<dyn Lot>,
    turns: VecDeque<Turn<Pipeline>>,
}

impl Sequence<'_> {
    /// Keeps a surveyed target for later if it can be one of a lot, and otherwise gives it back.
    pub(super) fn gather(&mut self, mut turn: Turn<Pipeline>) -> Result<Option<Turn<Pipeline>>> {
        let record = &turn.entry.record;
        let is_small =
            record.published.is_empty() && matches!(record.splits[..], [Split { size: Some(..=SMALL_ROWS), .. }]);
        let (Ok(Pipeline { sink, .. }), true) = (&mut turn.reached, is_small && self.total > 1) else {
            return Ok(Some(turn));
        };
        let open = self.gathered.as_ref().filter(|gathered| gathered.turns.len() < MOST_TABLES);
        let Some(lot) = sink.join(open.map(|gathered| &gathered.lot)) else { return Ok(Some(turn)) };
        if !open.is_some_and(|gathered| Arc::ptr_eq(&gathered.lot, &lot)) {
            self.write_gathered()?;
        }
        self.gathered.get_or_insert(Gathered { lot, turns: VecDeque::new() }).turns.push_back(turn);
        Ok(None)
    }

    /// Tables are made before any row is written, since a lane would need a second connection to make one amid the lot.
    pub(super) fn write_gathered(&mut self) -> Result<()> {
        let Some(Gathered { lot, mut turns }) = self.gathered.take() else { return Ok(()) };
        let run = self.run;
        lock(&run.state).start_targets(&run.id, turns.iter().map(|turn| (&*turn.entry.name, &turn.entry.record)))?;
        while !turns.is_empty() {
            let mut started =
                self.for_a_while(&mut turns, |turn| turn.then(|entry, pipeline| entry.start(run, pipeline)));
            while !started.is_empty() {
                let mut moved = self.for_a_while(&mut started, |turn| self.move_rows(turn, true));
                self.publish(&*lot, moved.make_contiguous())?;
                self.take(moved.into_iter().map(|turn| turn.then(|_, moved| self.task.complete(moved))).collect())?;
            }
        }
        Ok(())
    }

    /// Takes `step` with the first of `turns`, and with as many more as there is time for.
    fn for_a_while<T: Send, U: Send>(&self, turns: &mut VecDeque<T>, step: impl Fn(T) -> U + Sync) -> VecDeque<U> {
        let (lanes, began) = (self.task.job.settings.workers().min(turns.len()), Instant::now());
        let has_time = |taken: &usize| *taken == 0 || (began.elapsed() < GATHERING && !self.task.is_stopped());
        side_by_side((0..).take_while(has_time).map_while(|_| turns.pop_front()), lanes, step).into()
    }

    /// Does for all the targets whose rows went well what a unit does for itself.
    fn publish(&self, lot: &dyn Lot, turns: &mut [Turn<Moved>]) -> Result<()> {
        let mut ready: Vec<_> = turns
            .iter_mut()
            .filter_map(|Turn { entry, reached }| Some((entry, reached.as_mut().ok()?)))
            .filter(|(_, moved)| moved.outcome.is_ok())
            .collect();
        let units: Vec<_> = ready.iter().map(|(entry, moved)| (moved.table.key.clone(), entry.counts)).collect();
        lock(&self.run.state).prepare_units(&units)?;
        let Err(error) = lot.publish() else {
            return lock(&self.run.state).publish_units(units.iter().map(|(key, _)| key));
        };
        for (entry, moved) in &mut ready {
            (entry.counts, moved.outcome) = (entry.record.counts(), Err(error.clone()));
        }
        Ok(())
    }
}
