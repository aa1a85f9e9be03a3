//! What the engine needs from a place that rows come from.

use crate::{Batch, Field, Result, Type};

/// The largest row that a source accepts.
pub const MAX_ROW_BYTES: usize = 64 << 20;

/// One table. Its methods run on worker threads and may block.
pub trait Source: Send + Sync {
    fn fields(&self) -> &[Field];

    /// The primary key, if there is one.
    fn key(&self) -> &[String] {
        &[]
    }

    /// The columns whose type was guessed from text, and whose text can be had as it stood, as
    /// values of a sink's [`text_type`](crate::Sink::text_type).
    fn guessed(&self, _text: &Type) -> Vec<usize> {
        Vec::new()
    }

    /// Asks for the text of some [`guessed`](Source::guessed) columns, so that a copy to a text
    /// format spells them as the input did. Those in `instead` take the type `text`. Those in
    /// `beside` keep their type, and batches gain one `text` column for each, past the last field.
    fn keep_text(&mut self, _text: &Type, _instead: &[usize], _beside: &[usize]) {}

    /// The parts of the table, in row order.
    fn splits(&self) -> Result<Vec<Split>>;

    fn open(&self, split: &Split) -> Result<Box<dyn Reader>>;
}

/// A part of a table that can be read on its own.
#[derive(Clone, Debug)]
pub struct Split {
    /// Tells the source which part this is.
    pub id: usize,
    /// What the `progress` of its chunks adds up to, if that is known.
    pub size: Option<u64>,
}

/// Reads one split from start to end, one worker at a time.
pub trait Reader: Send {
    /// The next rows, of about `bytes` unless one row is larger. Other workers wait meanwhile, so
    /// whatever can be done later belongs in [`Chunk::decode`].
    fn next(&mut self, bytes: usize) -> Result<Option<Chunk>>;
}

/// Whole rows that have been fetched but perhaps not parsed.
pub struct Chunk {
    pub progress: u64,
    pub decode: Box<dyn FnOnce() -> Result<Decoded> + Send>,
}

pub struct Decoded {
    pub batch: Batch,
    /// The records that could not become rows. They are not in `batch`.
    pub unreadable: Vec<Unreadable>,
    /// Says where a row of `batch` stands in the source, such as `orders.csv line 12`.
    pub place: Box<dyn Fn(usize) -> String + Send + Sync>,
}

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub place: String,
    /// The record as it stood in the source.
    pub record: Vec<u8>,
    /// The cause and, where a setting would mend it, that setting.
    pub reason: String,
}

/// A column's type in the system that it came from, by which a new table can be made to match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NativeType {
    pub system: &'static str,
    /// As `CREATE TABLE` takes it.
    pub name: String,
}
