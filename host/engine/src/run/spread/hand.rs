//! Writes the units of one handover, one at a time, on connections of its own.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use cofferdam_core::{Error, Result, lock};

use super::order::{Effort, Handover, Request, Unpacked, read};
use super::{Holder, Share, new_id};
use crate::run::attempt::Attempts;
use crate::run::table::Table;
use crate::run::tally::Tally;
use crate::run::{Purpose, Run, Task, Throttle};
use crate::state::{OrderRecord, UnitKey};
use crate::{Counts, Host, Job, Progress, State};

/// What the hands of one worker have in common for one handover.
pub(super) struct Bench {
    order: String,
    request: Request,
    handover: Handover,
    pub job: Job,
    pub host: Host,
    progress: Arc<Progress>,
    /// The name of its effort, locked while that is saved so that the last to be saved is the latest.
    id: Mutex<String>,
    _programs: Unpacked,
}

pub(super) struct Hand {
    pub holder: Holder,
    /// Planned for its first unit, and kept for the others.
    table: Option<Arc<Table>>,
}

impl Bench {
    pub fn new(order: OrderRecord, state: &State, host: Host) -> Result<Self> {
        let request: Request = read(&order.request)?;
        let handover = read(order.handover.as_deref().ok_or_else(|| Error::fatal("the run has ended"))?)?;
        let programs = request.unpack(state)?;
        let mut job = programs.parse_as(&handover)?;
        job.settings.concurrency = Some(NonZeroUsize::MIN);
        let (progress, id) = (Arc::default(), Mutex::new(new_id()));
        Ok(Self { order: order.id, request, handover, job, host, progress, id, _programs: programs })
    }
}

impl Hand {
    pub fn new(holder: Holder) -> Self {
        Self { holder, table: None }
    }

    /// Sees to it that the unit at `position` of the handover is published, by this hand or an earlier one.
    pub fn write(&mut self, bench: &Bench, position: usize, halt: &AtomicBool) -> Result<()> {
        let Bench { order, job, host, handover, progress, .. } = bench;
        let (unit, split) =
            handover.units.get(position).cloned().ok_or_else(|| Error::fatal("there is no such split"))?;
        let key = UnitKey { run: handover.run.clone(), target: handover.target.clone(), unit };
        let (mut state, share) = (self.holder.state.clone(), Share::new(&self.holder, &bench.request, halt));
        let purpose = Purpose::Load { restart: false, full: bench.request.full };
        let task = Task { job, host, purpose, copy: None, share: Some(&share), progress, log: host.log(job) };
        // Whoever published it may be at another unit by now, and is left in peace.
        if state.unit(&key)? == Some(true) {
            return Ok(());
        }
        let rivals = state.claim(order, unit, &self.holder.id)?;
        if !rivals.is_empty() {
            rivals.iter().try_for_each(|rival| state.dismiss(rival))?;
            Attempts::new(&task).evict(&state, |holder| rivals.iter().any(|rival| rival == holder))?;
        }
        let table = self.table.take().map_or_else(|| plan(bench, &task, &state), Ok)?;
        let table = &*self.table.insert(table);
        if !rivals.is_empty() {
            let is_published = match state.unit(&key)? {
                Some(false) => table.pipeline.sink.was_published(&table.load_id, unit)?,
                known => known.is_some(),
            };
            state.settle_unit(&key, is_published)?;
            if is_published {
                return Ok(());
            }
        }
        let stages = &table.pipeline.chain.stages;
        *lock(&table.tally) =
            Tally::new(Counts::default(), stages.len(), job.settings.dirty_limit(&handover.units[0].1.origin));
        table.write_apart([(unit, split)].into(), &task)?;
        let id = lock(&bench.id);
        let nodes = lock(&progress.nodes).clone();
        Effort { nodes, models: host.models.usage() }.save(&state, order, &id)
    }
}

fn plan(bench: &Bench, task: &Task<'_>, state: &State) -> Result<Arc<Table>> {
    let Bench { job, handover, .. } = bench;
    let run = Arc::new(Run {
        id: handover.run.clone(),
        state: Mutex::new(state.clone()),
        progress: bench.progress.clone(),
        throttle: job.settings.throttle.as_ref().map(|rates| Throttle::new(rates).shared(state, &bench.order)),
        is_spread: true,
        is_new: false,
        log: task.log.clone(),
    });
    let mut pipeline = Attempts::new(task).plan_one(&handover.target, &mut state.clone())?;
    pipeline.sink.start(&run.load_id(&handover.target), true)?;
    let tally = Tally::new(Counts::default(), 0, Default::default());
    Ok(Table::new(&run, job, pipeline, &handover.target, tally).into())
}
