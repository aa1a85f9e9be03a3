//! Accounts for every row, in the order of the source: writes it, counts it or keeps it as dirty.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cofferdam_core::{Decoded, Error, Field, Part, Rejection, Result};
use cofferdam_sandbox::printable;

use super::apply::Piece;
use super::{Counts, Progress};
use crate::job::DirtyLimit;
use crate::state::{DirtyRow, Evidence, State};

/// Dirty rows are saved once they hold this much, and always before the run ends.
const UNSAVED_BYTES: usize = 1 << 20;

pub(super) enum Delivery {
    /// `origin` gives the row of `source` that each row of the part came from.
    Rows {
        part: Part,
        origin: Vec<u32>,
        source: Arc<Decoded>,
    },
    Dirty(Vec<DirtyRow>),
    /// Comes last for each chunk.
    Counts(ChunkCounts),
}

pub(super) struct ChunkCounts {
    pub read: u64,
    pub progress: u64,
    pub nodes: Vec<NodeCounts>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct NodeCounts {
    pub rows_in: u64,
    pub rows_out: u64,
    pub filtered: u64,
    pub added: u64,
    pub dirty: u64,
    pub time: Duration,
}

impl NodeCounts {
    pub fn count(&mut self, piece: &Piece) {
        let with_output = piece.origin.iter().zip(piece.origin.iter().skip(1)).filter(|(a, b)| a != b).count()
            + usize::from(piece.batch.rows > 0);
        self.rows_in += piece.rows_in as u64;
        self.rows_out += piece.batch.rows as u64;
        self.dirty += piece.rejected.len() as u64;
        self.added += (piece.batch.rows - with_output) as u64;
        self.filtered += (piece.rows_in - with_output - piece.rejected.len()) as u64;
    }

    fn add(&mut self, more: &Self) {
        self.rows_in += more.rows_in;
        self.rows_out += more.rows_out;
        self.filtered += more.filtered;
        self.added += more.added;
        self.dirty += more.dirty;
        self.time += more.time;
    }
}

pub(super) fn dirty_rows<'a>(
    stage: &'a str,
    rejected: Vec<Rejection>,
    origin: &'a [u32],
    source: &'a Decoded,
    fields: &'a [Field],
) -> impl Iterator<Item = DirtyRow> + 'a {
    rejected.into_iter().map(move |Rejection { row, reason }| {
        let row = origin[row as usize] as usize;
        DirtyRow {
            stage: stage.to_owned(),
            place: (source.place)(row),
            reason,
            evidence: Evidence::Row(source.batch.row_json(row, fields)),
        }
    })
}

pub(super) struct Tally {
    pub run: String,
    pub state: State,
    pub counts: Counts,
    pub nodes: Vec<NodeCounts>,
    limit: DirtyLimit,
    progress: Arc<Progress>,
    unsaved: Vec<DirtyRow>,
    unsaved_bytes: usize,
    /// Describes the first dirty row.
    first_dirty: Option<String>,
}

impl Tally {
    pub fn new(run: String, state: State, nodes: usize, limit: DirtyLimit, progress: Arc<Progress>) -> Self {
        let nodes = vec![NodeCounts::default(); nodes];
        Self {
            run,
            state,
            counts: Counts::default(),
            nodes,
            limit,
            progress,
            unsaved: Vec::new(),
            unsaved_bytes: 0,
            first_dirty: None,
        }
    }

    pub fn written(&mut self, rows: u64, ignored: u64) {
        self.counts.rows_written += rows;
        self.counts.rows_ignored += ignored;
    }

    pub fn chunk_done(&mut self, chunk: &ChunkCounts) {
        self.counts.rows_read += chunk.read;
        for (total, node) in self.nodes.iter_mut().zip(&chunk.nodes) {
            total.add(node);
            self.counts.rows_added += node.added;
            self.counts.rows_filtered += node.filtered;
        }
        self.progress.rows.fetch_add(chunk.read, Relaxed);
        self.progress.done.fetch_add(chunk.progress, Relaxed);
    }

    pub fn dirty(&mut self, row: DirtyRow) -> Result<()> {
        self.counts.rows_dirty += 1;
        self.progress.dirty.fetch_add(1, Relaxed);
        self.first_dirty.get_or_insert_with(|| printable(&format!("{}, in {}: {}", row.place, row.stage, row.reason)));
        self.unsaved_bytes += row.bytes();
        self.unsaved.push(row);
        self.check_limit(None)?;
        if self.unsaved_bytes > UNSAVED_BYTES { self.save_dirty() } else { Ok(()) }
    }

    pub fn save_dirty(&mut self) -> Result<()> {
        self.state.keep_dirty(&self.run, &self.unsaved)?;
        self.unsaved.clear();
        self.unsaved_bytes = 0;
        Ok(())
    }

    fn check_limit(&self, read: Option<u64>) -> Result<()> {
        let (dirty, first) = (self.counts.rows_dirty, self.first_dirty.as_deref().unwrap_or_default());
        match self.limit {
            limit if !limit.is_exceeded(dirty, read) => Ok(()),
            DirtyLimit::Rows(0) => Err(Error::fatal(first)
                .help("to set such rows aside and go on, give the job a limit such as `dirty: { limit: 100 }`")),
            limit => {
                Err(Error::fatal(format!("{dirty} rows are dirty, and `dirty.limit` is {limit}; the first is {first}")))
            }
        }
    }

    /// The last check before anything is published.
    pub fn settle(&mut self) -> Result<()> {
        self.check_limit(Some(self.counts.rows_read))?;
        if self.counts.rows_read + self.counts.rows_added != self.counts.outcomes() {
            return Err(Error::fatal(format!(
                "rows are unaccounted for, which is a fault in cofferdam: {:?}",
                self.counts
            )));
        }
        self.save_dirty()
    }
}
