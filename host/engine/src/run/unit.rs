//! Rows that are published together: one split of a table, or all of them.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cofferdam_core::{Error, Load, Result, Split, Written, lock};

use super::dispatch::Dispatch;
use super::order::{Entry, Order, Ticket};
use super::table::Table;
use super::tally::{Delivery, SourceRows, dirty_rows};
use crate::Counts;
use crate::state::{DirtyRow, UnitKey};

/// Dirty rows are saved once they hold this much, and always before their unit ends.
const UNSAVED_BYTES: usize = 1 << 20;

pub(super) struct Unit {
    pub table: Arc<Table>,
    key: UnitKey,
    pub load: Box<dyn Load>,
    pub dispatch: Dispatch,
    pub order: Order<Delivery>,
    account: Mutex<Account>,
    /// Where the rows came from of each part that is sent and not yet settled.
    in_flight: Mutex<VecDeque<(Vec<u32>, Arc<SourceRows>)>>,
}

#[derive(Default)]
struct Account {
    counts: Counts,
    unsaved: Vec<DirtyRow>,
    unsaved_bytes: usize,
}

impl Unit {
    pub fn begin(table: &Arc<Table>, unit: usize, splits: Vec<Split>) -> Result<Self> {
        Ok(Self {
            load: table.pipeline.sink.begin(&table.load_id, unit)?,
            key: UnitKey { unit, ..table.key.clone() },
            dispatch: Dispatch::new(splits, table.workers),
            order: Order::new(table.queue_bytes),
            account: Mutex::default(),
            in_flight: Mutex::default(),
            table: table.clone(),
        })
    }

    /// Queues an entry. In their turn, its rows are written, counted or kept as dirty.
    pub fn submit(&self, ticket: Ticket, entry: Entry<Delivery>) -> Result<()> {
        self.order.submit(ticket, entry, |delivery| match delivery {
            Delivery::Rows { part, origin, source } => {
                // Nothing is locked meanwhile, since a write to a pipe may never return.
                let written = (part.write)()?;
                let most = self.load.parts_in_flight();
                if most == 0 {
                    return self.count(written, &origin, &source);
                }
                lock(&self.in_flight).push_back((origin, source));
                self.settle(most)
            }
            Delivery::Dirty(rows) => rows.into_iter().try_for_each(|row| self.dirty(&mut lock(&self.account), row)),
            Delivery::Counts(chunk) => {
                lock(&self.account).counts += chunk.counts();
                lock(&self.table.tally).add_nodes(&chunk.nodes);
                self.table.run.progress.add_nodes(&self.table.pipeline.chain.stages, &chunk.nodes);
                self.table.run.progress.rows.fetch_add(chunk.read, Relaxed);
                self.table.run.progress.done.fetch_add(chunk.progress, Relaxed);
                Ok(())
            }
        })
    }

    /// Waits until no more than `most` parts are on their way to the sink.
    pub fn settle(&self, most: usize) -> Result<()> {
        let mut in_flight = lock(&self.in_flight);
        let surplus = in_flight.len().saturating_sub(most);
        in_flight.drain(..surplus).try_for_each(|(origin, source)| self.count(self.load.settle()?, &origin, &source))
    }

    fn count(&self, written: Written, origin: &[u32], source: &SourceRows) -> Result<()> {
        let account = &mut lock(&self.account);
        account.counts.rows_written += (origin.len() - written.refused.len()) as u64 - written.ignored;
        account.counts.rows_ignored += written.ignored;
        dirty_rows("sink", written.refused, origin, source, self.table.pipeline.chain.source.fields())
            .try_for_each(|row| self.dirty(account, row))
    }

    fn dirty(&self, account: &mut Account, row: DirtyRow) -> Result<()> {
        self.table.run.progress.dirty.fetch_add(1, Relaxed);
        let allowed = lock(&self.table.tally).count_dirty(&row);
        account.counts.rows_dirty += 1;
        account.unsaved_bytes += row.bytes();
        account.unsaved.push(row);
        allowed?;
        if account.unsaved_bytes > UNSAVED_BYTES { self.pool_dirty(account) } else { Ok(()) }
    }

    /// Saves the dirty rows, and holds them to the limit together with those that other processes have saved.
    fn pool_dirty(&self, account: &mut Account) -> Result<()> {
        self.save_dirty(account)?;
        if !self.table.run.is_spread {
            return Ok(());
        }
        let all = lock(&self.table.run.state).count_dirty(&self.key.run, &self.key.target)?;
        lock(&self.table.tally).recount_dirty(all)
    }

    fn save_dirty(&self, account: &mut Account) -> Result<()> {
        account.unsaved_bytes = 0;
        lock(&self.table.run.state).keep_dirty(&self.key, &std::mem::take(&mut account.unsaved))
    }

    /// Publishes the unit if `moved` is fine, and otherwise discards it. Each step is recorded before
    /// the next is taken, so that a later run can tell where a kill fell. `is_whole` says that it is
    /// the table's only unit.
    pub fn conclude(&self, moved: Result<()>, is_whole: bool) -> Result<()> {
        let (account, table) = (&mut *lock(&self.account), &self.table);
        let prepare = |account: &mut Account| {
            let counts = account.counts;
            if !counts.is_balanced() {
                return Err(Error::fatal(format!(
                    "rows are unaccounted for, which is a fault in cofferdam: {counts:?}"
                )));
            }
            if table.run.is_spread && !account.unsaved.is_empty() {
                self.pool_dirty(account)?;
            }
            lock(&table.tally).check_limit(is_whole.then_some(counts.rows_read))?;
            self.load.prepare()?;
            table.check_running()?;
            if table.is_in_lot {
                return self.save_dirty(account);
            }
            lock(&table.run.state).prepare_unit(&self.key, counts, &account.unsaved, self.load.receipt().as_deref())
        };
        if let Err(error) = moved.and_then(|()| prepare(account)) {
            self.load.abort();
            lock(&table.tally).counts += account.counts.cut_short(table.pipeline.sink.is_stream());
            return self.save_dirty(account).and(Err(error));
        }
        // If this fails, only the target knows what happened. The unit stays prepared, and the next attempt asks.
        self.load.publish()?;
        lock(&table.tally).counts += account.counts;
        if table.is_in_lot { Ok(()) } else { lock(&table.run.state).publish_units([&self.key]) }
    }
}
