//! Accounts for every row of a target.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cofferdam_core::{Decoded, Error, Field, Origin, Part, Rejection, Result, lock};
use cofferdam_sandbox::printable;

use super::Counts;
use super::apply::Piece;
use crate::job::DirtyLimit;
use crate::state::{DirtyRow, Evidence};

/// The rows of one chunk as they were read, and where they came from.
pub(super) struct SourceRows {
    pub decoded: Decoded,
    pub origin: Arc<Origin>,
    /// The rows that some node has made several of.
    pub fanned_out: Mutex<HashSet<u32>>,
}

pub(super) enum Delivery {
    /// `origin` gives the row of `source` that each row of the part came from.
    Rows {
        part: Part,
        origin: Vec<u32>,
        source: Arc<SourceRows>,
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

impl ChunkCounts {
    pub fn counts(&self) -> Counts {
        let (rows_added, rows_filtered) =
            (self.nodes.iter().map(|node| node.added).sum(), self.nodes.iter().map(|node| node.filtered).sum());
        Counts { rows_read: self.read, rows_added, rows_filtered, ..Counts::default() }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct NodeCounts {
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
    source: &'a SourceRows,
    fields: &'a [Field],
) -> impl Iterator<Item = DirtyRow> + 'a {
    rejected.into_iter().map(move |Rejection { row, reason }| {
        let row = origin[row as usize] as usize;
        DirtyRow {
            stage: stage.to_owned(),
            place: (source.decoded.place)(row),
            reason,
            evidence: Evidence::Row(source.decoded.batch.row_json(row, fields)),
            origin: source.origin.clone(),
            fanned_out: lock(&source.fanned_out).contains(&(row as u32)),
        }
    })
}

pub(super) struct Tally {
    /// Of the units that have ended.
    pub counts: Counts,
    pub nodes: Vec<NodeCounts>,
    limit: DirtyLimit,
    /// Of all units, those under way included.
    dirty: u64,
    /// Describes the first dirty row of this attempt.
    first_dirty: Option<String>,
}

impl Tally {
    /// `counts` are those of the units that earlier attempts published.
    pub fn new(counts: Counts, nodes: usize, limit: DirtyLimit) -> Self {
        Self { counts, nodes: vec![NodeCounts::default(); nodes], limit, dirty: counts.rows_dirty, first_dirty: None }
    }

    pub fn add_nodes(&mut self, nodes: &[NodeCounts]) {
        self.nodes.iter_mut().zip(nodes).for_each(|(total, node)| total.add(node));
    }

    /// Fails if that is one too many.
    pub fn count_dirty(&mut self, row: &DirtyRow) -> Result<()> {
        self.dirty += 1;
        self.first_dirty.get_or_insert_with(|| printable(&row.describe()));
        self.check_limit(None)
    }

    /// Takes the number of all dirty rows from a count of them, and fails if that is too many.
    pub fn recount_dirty(&mut self, all: u64) -> Result<()> {
        self.dirty = all;
        self.check_limit(None)
    }

    /// `read` is the rows of the whole target, once all are read.
    pub fn check_limit(&self, read: Option<u64>) -> Result<()> {
        match (self.limit, &self.first_dirty) {
            (limit, _) if !limit.is_exceeded(self.dirty, read) => Ok(()),
            (DirtyLimit::Rows(0), Some(first)) => Err(Error::fatal(first)
                .help("to set such rows aside and go on, give the job a limit such as `dirty: { limit: 100 }`")),
            (limit, first) => {
                let first = first.as_ref().map(|first| format!("; the first is {first}")).unwrap_or_default();
                Err(Error::fatal(format!("{} rows are dirty, and `dirty.limit` is {limit}{first}", self.dirty)))
            }
        }
    }
}
