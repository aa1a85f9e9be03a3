//! Carries one chunk at a time from the source, through every node, to the sink's encoder.

use std::sync::Arc;

use cofferdam_core::{Batch, Rejection, Result, Unreadable, lock};

use super::apply::{Applier, Piece};
use super::order::{Entry, Ticket};
use super::tally::{ChunkCounts, Delivery, NodeCounts, SourceRows, dirty_rows};
use super::unit::Unit;
use crate::state::{DirtyRow, Evidence};

/// Takes chunks of `unit` until there are none left.
pub(super) fn work(unit: &Unit, appliers: &mut [Applier<'_>]) -> Result<()> {
    let (table, chain) = (&unit.table, &unit.table.pipeline.chain);
    while let Some((ticket, chunk)) =
        unit.dispatch.take(&*chain.source, table.chunk_bytes, || unit.order.is_half_empty())?
    {
        table.check_running()?;
        let Some(chunk) = chunk else {
            unit.submit(ticket, Entry::EndOfSplit)?;
            continue;
        };
        let (mut decoded, origin) = ((chunk.decode)()?, Arc::new(unit.dispatch.split(ticket).origin.clone()));
        let (unreadable, batch) = (std::mem::take(&mut decoded.unreadable), decoded.batch.clone());
        let read = (batch.rows + unreadable.len()) as u64;
        let counts = ChunkCounts {
            read,
            progress: chunk.progress.unwrap_or(read),
            nodes: vec![NodeCounts::default(); appliers.len()],
        };
        let mut passage = Passage {
            unit,
            ticket,
            source: Arc::new(SourceRows { decoded, origin: origin.clone(), fanned_out: Default::default() }),
            counts,
            last_origin: None,
        };
        let unread = |Unreadable { place, record, reason }| DirtyRow {
            stage: "source".into(),
            place,
            reason,
            evidence: Evidence::Record(record),
            fanned_out: false,
            origin: origin.clone(),
        };
        passage.report(unreadable.into_iter().map(unread).collect())?;

        let throttle = table.run.throttle.as_ref();
        let portion = throttle.map_or(usize::MAX, |throttle| throttle.portion(&batch));
        for start in (0..batch.rows).step_by(portion) {
            let rows = start..start.saturating_add(portion).min(batch.rows);
            let some = batch.slice(rows.clone());
            throttle.iter().try_for_each(|throttle| throttle.pay(&some, &chain.stop))?;
            table.check_running()?;
            passage.pass(appliers, &some, &rows.map(|row| row as u32).collect::<Vec<_>>())?;
        }
        for (counts, applier) in passage.counts.nodes.iter_mut().zip(&mut *appliers) {
            counts.time = std::mem::take(&mut applier.busy);
        }
        unit.submit(ticket, Entry::Item(Delivery::Counts(passage.counts), 0))?;
        unit.submit(ticket, Entry::EndOfChunk)?;
    }
    table.check_running()?;
    unit.settle(0)
}

/// One chunk on its way.
struct Passage<'a> {
    unit: &'a Unit,
    ticket: Ticket,
    source: Arc<SourceRows>,
    counts: ChunkCounts,
    /// The source row of the last row that reached the sink.
    last_origin: Option<u32>,
}

impl Passage<'_> {
    /// Sends `batch` through the remaining nodes. `origin` is the source row of each of its rows.
    fn pass(&mut self, appliers: &mut [Applier<'_>], batch: &Batch, origin: &[u32]) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        let at = self.counts.nodes.len() - appliers.len();
        let Some((applier, later)) = appliers.split_first_mut() else { return self.finish(batch, origin) };
        applier.apply(batch, &mut |piece: Piece| {
            self.counts.nodes[at].count(&piece);
            if self.counts.nodes[at].added > 0 {
                lock(&self.source.fanned_out).extend(
                    piece.origin.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| origin[pair[0] as usize]),
                );
            }
            self.reject(&format!("node {}", self.unit.table.pipeline.chain.stages[at].label), piece.rejected, origin)?;
            self.pass(later, &piece.batch, &piece.origin.iter().map(|row| origin[*row as usize]).collect::<Vec<_>>())
        })
    }

    /// Casts the rows for the sink, encodes them and queues them.
    fn finish(&mut self, batch: &Batch, origin: &[u32]) -> Result<()> {
        let pipeline = &self.unit.table.pipeline;
        let (batch, fitting, rejected) = pipeline.route(batch, &self.source.origin, origin, &mut self.last_origin)?;
        self.reject("mapping", rejected, origin)?;
        if batch.rows == 0 {
            return Ok(());
        }
        let (part, read) = (self.unit.load.encode(&batch)?, &self.source.decoded.batch);
        // The source's rows are held too, in case the sink refuses some.
        let bytes = part.bytes + read.bytes() * batch.rows.min(read.rows) / read.rows;
        let origin = fitting.into_iter().map(|row| origin[row as usize]).collect();
        self.unit.submit(self.ticket, Entry::Item(Delivery::Rows { part, origin, source: self.source.clone() }, bytes))
    }

    fn reject(&self, stage: &str, rejected: Vec<Rejection>, origin: &[u32]) -> Result<()> {
        let table = &self.unit.table;
        let mut rows =
            dirty_rows(stage, rejected, origin, &self.source, table.pipeline.chain.source.fields()).peekable();
        // Each dirty row holds a copy of its source row, and fan-out can make very many.
        while rows.peek().is_some() {
            let mut bytes = 0;
            let some = std::iter::from_fn(|| {
                (bytes < table.chunk_bytes).then(|| rows.next())?.inspect(|row| bytes += row.bytes())
            });
            self.report(some.collect())?;
        }
        Ok(())
    }

    fn report(&self, rows: Vec<DirtyRow>) -> Result<()> {
        let bytes = rows.iter().map(DirtyRow::bytes).sum();
        if rows.is_empty() { Ok(()) } else { self.unit.submit(self.ticket, Entry::Item(Delivery::Dirty(rows), bytes)) }
    }
}
