//! Some whole records of a file, and the account of what became of each.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use cofferdam_core::{Batch, Decoded, Result, Unreadable};
use encoding_rs::{Encoding, UTF_8};

use super::lines;

pub(super) struct Block {
    pub name: Arc<str>,
    /// What the bytes were in before they were turned into UTF-8.
    pub encoding: &'static Encoding,
    pub bytes: Vec<u8>,
    /// The line on which it begins.
    pub line: u64,
    /// How many lines end in it.
    pub lines: u64,
    pub progress: u64,
}

/// Bytes as text, at the same offsets.
pub(super) struct Text<'a> {
    pub text: Cow<'a, str>,
    /// Where a character could not be decoded, in order.
    flaws: Vec<u32>,
    encoding: &'static Encoding,
}

impl<'a> Text<'a> {
    pub fn new(bytes: &'a [u8], encoding: &'static Encoding) -> Self {
        let mut flaws = Vec::new();
        let text = simdutf8::basic::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
            let mut text = String::with_capacity(bytes.len());
            for part in bytes.utf8_chunks() {
                text.push_str(part.valid());
                for _ in part.invalid() {
                    flaws.push(text.len() as u32);
                    text.push('?');
                }
            }
            text.into()
        });
        if encoding != UTF_8 {
            // This is all that the decoder leaves of bytes that it cannot read.
            flaws.extend(memchr::memmem::find_iter(bytes, "\u{FFFD}").map(|at| at as u32));
        }
        Self { text, flaws, encoding }
    }

    /// Refuses a range that holds a character that could not be decoded.
    #[inline]
    pub fn check(&self, range: &Range<u32>) -> Result<(), String> {
        if self.flaws.is_empty() || !any_within(&self.flaws, range) {
            return Ok(());
        }
        Err(format!(
            "the text is not valid {}; set `encoding:` to what the file was saved in, such as windows-1252 or gbk",
            self.encoding.name()
        ))
    }
}

/// Whether `range` holds one of `places`, which are in order.
pub(super) fn any_within(places: &[u32], range: &Range<u32>) -> bool {
    places.get(places.partition_point(|at| *at < range.start)).is_some_and(|at| *at < range.end)
}

/// Every record of a block, each either a row or unreadable.
#[derive(Default)]
pub(super) struct Records {
    ranges: Vec<Range<u32>>,
    /// The record that each row came from.
    rows: Vec<u32>,
    faults: Vec<(u32, String)>,
}

/// How a record is pointed out.
#[derive(Clone, Copy)]
pub(super) enum Numbering {
    /// By its line. Each record ends with a line break.
    Lines,
    /// By its line and, as all may share one, by its number; this many came before the block.
    Items(u64),
}

impl Records {
    pub fn with_capacity(records: usize) -> Self {
        Self { ranges: Vec::with_capacity(records), rows: Vec::with_capacity(records), faults: Vec::new() }
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn range_of(&self, row: usize) -> Range<usize> {
        let range = &self.ranges[self.rows[row] as usize];
        range.start as usize..range.end as usize
    }

    #[inline]
    pub fn push(&mut self, range: Range<u32>, outcome: Result<(), String>) {
        let record = self.ranges.len() as u32;
        self.ranges.push(range);
        match outcome {
            Ok(()) => self.rows.push(record),
            Err(reason) => self.faults.push((record, reason)),
        }
    }
}

/// For each row, why one of its values could not be read. Empty while there is no such row.
#[derive(Default)]
pub(super) struct Misfits(Vec<Option<String>>);

impl Misfits {
    pub fn add(&mut self, row: usize, reason: String) {
        self.0.resize(self.0.len().max(row + 1), None);
        self.0[row].get_or_insert(reason);
    }

    pub fn reasons(&mut self) -> impl Iterator<Item = (usize, &mut String)> {
        self.0.iter_mut().enumerate().filter_map(|(row, reason)| Some((row, reason.as_mut()?)))
    }
}

impl Block {
    pub fn text(&self) -> Text<'_> {
        Text::new(&self.bytes, self.encoding)
    }

    /// Takes the rows with `misfits` out of `columns`, and says where every record stands.
    pub fn finish(&self, records: Records, columns: Vec<ArrayRef>, misfits: Misfits, by: Numbering) -> Result<Decoded> {
        let Records { ranges, mut rows, mut faults } = records;
        let mut batch = Batch { rows: rows.len(), columns };
        if !misfits.0.is_empty() {
            let fits = |row: &u32| misfits.0.get(*row as usize).is_none_or(Option::is_none);
            let kept: Vec<u32> = (0..batch.rows as u32).filter(fits).collect();
            batch = batch.take(&kept)?;
            faults.extend(rows.iter().zip(misfits.0).filter_map(|(record, reason)| Some((*record, reason?))));
            faults.sort_by_key(|(record, _)| *record);
            rows = kept.iter().map(|row| rows[*row as usize]).collect();
        }
        let one_a_line = matches!(by, Numbering::Lines) && ranges.len() as u64 == self.lines;
        let lines = (!one_a_line).then(|| lines::before(&self.bytes, ranges.iter().map(|range| range.start as usize)));
        let (name, first) = (Arc::clone(&self.name), self.line);
        let place = move |record: u32| {
            let line = first + u64::from(lines.as_ref().map_or(record, |lines| lines[record as usize]));
            match by {
                Numbering::Lines => format!("{name} line {line}"),
                Numbering::Items(before) => format!("{name} line {line}, item {}", before + u64::from(record) + 1),
            }
        };
        let unreadable = |(record, reason): (u32, String)| {
            let range = &ranges[record as usize];
            Unreadable {
                place: place(record),
                record: self.bytes[range.start as usize..range.end as usize].to_vec(),
                reason,
            }
        };
        let unreadable = faults.into_iter().map(unreadable).collect();
        Ok(Decoded { batch, unreadable, place: Box::new(move |row| place(rows[row])) })
    }
}
