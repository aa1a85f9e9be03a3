//! Carries one chunk at a time from the source, through every node, to the sink's encoder.

use std::sync::Arc;

use cofferdam_core::{Batch, Decoded, Rejection, Result, cast};

use super::Shared;
use super::apply::{Applier, Piece};
use super::order::{Entry, Ticket};
use super::tally::{ChunkCounts, Delivery, NodeCounts, dirty_rows};
use crate::state::{DirtyRow, Evidence};

pub(super) fn work(shared: &Shared) -> Result<()> {
    let mut appliers: Vec<_> = shared.pipeline.chain.stages.iter().map(Applier::new).collect();
    let source = &*shared.pipeline.chain.source;
    while let Some((ticket, chunk)) =
        shared.dispatch.take(source, shared.chunk_bytes, || shared.order.is_half_empty())?
    {
        let Some(chunk) = chunk else {
            shared.submit(ticket, Entry::EndOfSplit)?;
            continue;
        };
        let mut decoded = (chunk.decode)()?;
        let unreadable = std::mem::take(&mut decoded.unreadable);
        let counts = ChunkCounts {
            read: (decoded.batch.rows + unreadable.len()) as u64,
            progress: chunk.progress,
            nodes: vec![NodeCounts::default(); appliers.len()],
        };
        let mut passage = Passage { shared, ticket, source: Arc::new(decoded), counts, last_origin: None };
        let unread = |row: cofferdam_core::Unreadable| DirtyRow {
            stage: "source".into(),
            place: row.place,
            reason: row.reason,
            evidence: Evidence::Record(row.record),
        };
        passage.report(unreadable.into_iter().map(unread).collect())?;

        let batch = passage.source.batch.clone();
        passage.pass(&mut appliers, &batch, &(0..batch.rows as u32).collect::<Vec<_>>())?;
        for (counts, applier) in passage.counts.nodes.iter_mut().zip(&mut appliers) {
            counts.time = std::mem::take(&mut applier.busy);
        }
        shared.submit(ticket, Entry::Item(Delivery::Counts(passage.counts), 0))?;
        shared.submit(ticket, Entry::EndOfChunk)?;
    }
    Ok(())
}

/// One chunk on its way.
struct Passage<'a> {
    shared: &'a Shared,
    ticket: Ticket,
    source: Arc<Decoded>,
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
            self.reject(&format!("node {}", self.shared.pipeline.chain.stages[at].label), piece.rejected, origin)?;
            self.pass(later, &piece.batch, &piece.origin.iter().map(|row| origin[*row as usize]).collect::<Vec<_>>())
        })
    }

    /// Casts the rows for the sink, encodes them and queues them.
    fn finish(&mut self, batch: &Batch, origin: &[u32]) -> Result<()> {
        let (pipeline, mut rejected) = (&self.shared.pipeline, Vec::new());
        let columns = pipeline
            .routes
            .iter()
            .map(|route| cast(&batch.columns[route.column], &route.from, &route.to, &mut rejected));
        let mut batch = Batch { rows: batch.rows, columns: columns.collect() };
        if pipeline.one_row_per_key {
            const REASON: &str = "it fanned out into rows that share the source's key; set the sink's `key` to columns that tell them apart";
            let repeats = (0..).zip(origin).filter(|(_, source)| self.last_origin.replace(**source) == Some(**source));
            rejected.extend(repeats.map(|(row, _)| Rejection { row, reason: REASON.into() }));
        }
        let mut origin = origin.to_vec();
        if !rejected.is_empty() {
            rejected.sort_by_key(|rejection| rejection.row);
            rejected.dedup_by_key(|rejection| rejection.row);
            let fitting = batch.rows_except(&rejected);
            self.reject("mapping", rejected, &origin)?;
            batch = batch.take(&fitting)?;
            origin = fitting.into_iter().map(|row| origin[row as usize]).collect();
        }
        if batch.rows == 0 {
            return Ok(());
        }
        let part = self.shared.load.encode(&batch)?;
        // The source's rows are held too, in case the sink refuses some.
        let bytes =
            part.bytes + self.source.batch.bytes() * origin.len().min(self.source.batch.rows) / self.source.batch.rows;
        self.shared
            .submit(self.ticket, Entry::Item(Delivery::Rows { part, origin, source: self.source.clone() }, bytes))
    }

    fn reject(&self, stage: &str, rejected: Vec<Rejection>, origin: &[u32]) -> Result<()> {
        let mut rows =
            dirty_rows(stage, rejected, origin, &self.source, self.shared.pipeline.chain.source.fields()).peekable();
        // Each dirty row holds a copy of its source row, and fan-out can make very many.
        while rows.peek().is_some() {
            let mut bytes = 0;
            let some = std::iter::from_fn(|| {
                (bytes < self.shared.chunk_bytes).then(|| rows.next())?.inspect(|row| bytes += row.bytes())
            });
            self.report(some.collect())?;
        }
        Ok(())
    }

    fn report(&self, rows: Vec<DirtyRow>) -> Result<()> {
        let bytes = rows.iter().map(DirtyRow::bytes).sum();
        if rows.is_empty() {
            Ok(())
        } else {
            self.shared.submit(self.ticket, Entry::Item(Delivery::Dirty(rows), bytes))
        }
    }
}
