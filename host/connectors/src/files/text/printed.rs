//! A column as text, with the bytes marked that a format must quote or escape.

use std::borrow::Cow;
use std::ops::Range;

use arrow_buffer::bit_chunk_iterator::UnalignedBitChunk;
use arrow_buffer::bit_iterator::BitIndexIterator;
use cofferdam_core::types::{Decimal, append_range};
use cofferdam_core::{Column, Type, Value};

use super::simd::{Simd, set_bits, window, with_simd};

pub(super) struct Printed<'a> {
    /// One bit a row, or nothing if no row is NULL.
    validity: &'a [u8],
    /// Those of a NULL mean nothing.
    offsets: Cow<'a, [u32]>,
    pub bytes: Cow<'a, [u8]>,
    marks: Vec<u32>,
    /// How many marks lie before the cell that was asked about last.
    passed: usize,
}

impl<'a> Printed<'a> {
    /// The text of a string or JSON column, as it stands.
    pub fn verbatim(column: &'a Column<'_>) -> Self {
        let buffers = column.buffers();
        Self::new(column, Cow::Borrowed(&buffers.offsets), Cow::Borrowed(&buffers.values))
    }

    /// The values of any other column, in their CSV form or, if `json`, in their JSON form.
    pub fn formatted(column: &'a Column<'_>, json: bool) -> Self {
        // Naming the variant lets the compiler go straight to its printer.
        match *column.ty() {
            Type::Int64 => Self::with(column, |row, out| Value::Int(column.native(row)).write_text(out)),
            Type::Int32 => Self::with(column, |row, out| Value::from(column.native::<i32>(row)).write_text(out)),
            Type::Decimal { precision: ..=38, scale } => {
                Self::with(column, |row, out| Decimal::new(column.native::<i128>(row), scale).write(out))
            }
            _ if json => Self::with(column, |row, out| column.get(row).write_json(out)),
            _ => Self::with(column, |row, out| column.get(row).write_text(out)),
        }
    }

    #[inline(always)]
    fn with(column: &'a Column<'_>, write: impl Fn(usize, &mut Vec<u8>)) -> Self {
        let mut bytes = Vec::with_capacity((column.len() * 24).max(column.buffers().values.len()) + 64);
        let mut offsets = vec![0; column.len() + 1];
        if column.buffers().validity.is_empty() {
            for (row, end) in offsets[1..].iter_mut().enumerate() {
                write(row, &mut bytes);
                *end = bytes.len() as u32;
            }
        } else {
            for row in BitIndexIterator::new(&column.buffers().validity, 0, column.len()) {
                offsets[row] = bytes.len() as u32;
                write(row, &mut bytes);
                offsets[row + 1] = bytes.len() as u32;
            }
        }
        Self::new(column, offsets.into(), bytes.into())
    }

    fn new(column: &'a Column<'_>, offsets: Cow<'a, [u32]>, bytes: Cow<'a, [u8]>) -> Self {
        Self { validity: &column.buffers().validity, offsets, bytes, marks: vec![u32::MAX], passed: 0 }
    }

    /// Marks each of `bytes`, and each control character if `controls`.
    pub fn mark<const COUNT: usize>(&mut self, bytes: [u8; COUNT], controls: bool) {
        let (text, mut marks) = (&*self.bytes, Vec::new());
        with_simd!(|simd| {
            let mut spare = [0; 64];
            for at in (0..text.len()).step_by(64) {
                let window = window(text, at, &mut spare);
                let mut found = if controls { simd.at_most(window, 0x1F) } else { 0 };
                for byte in bytes {
                    found |= simd.equal(window, byte);
                }
                for place in set_bits(found) {
                    marks.push((at + place) as u32);
                }
            }
        });
        marks.push(u32::MAX);
        self.marks = marks;
    }

    /// Also marks the start of each cell that is `text`.
    pub fn mark_equal(&mut self, text: &[u8]) {
        let cells =
            self.offsets.windows(2).filter(|ends| self.bytes.get(ends[0] as usize..ends[1] as usize) == Some(text));
        let starts: Vec<_> = cells.filter(|_| !text.is_empty()).map(|ends| ends[0]).collect();
        if !starts.is_empty() {
            self.marks.extend(starts);
            self.marks.sort_unstable();
            self.marks.dedup();
        }
    }

    /// Where the row's text lies, unless it is NULL.
    #[inline(always)]
    pub fn cell(&self, row: usize) -> Option<Range<usize>> {
        let present = self.validity.get(row / 8).is_none_or(|bits| bits >> (row % 8) & 1 == 1);
        present.then(|| self.offsets[row] as usize..self.offsets[row + 1] as usize)
    }

    /// Whether a mark that has not been passed lies before the end of the cell.
    #[inline(always)]
    fn is_marked(&self, cell: &Range<usize>) -> bool {
        (self.marks[self.passed] as usize) < cell.end
    }

    /// Cells must be asked about in order. The marks under a NULL are passed over.
    #[inline(always)]
    pub fn holds_mark(&mut self, cell: &Range<usize>) -> bool {
        self.is_marked(cell) && {
            self.passed += self.marks[self.passed..].iter().take_while(|mark| (**mark as usize) < cell.start).count();
            self.is_marked(cell)
        }
    }

    /// Appends the cell between double quotes, leaving each marked byte to `escape`.
    #[inline(always)]
    pub fn write_quoted(&mut self, mut cell: Range<usize>, out: &mut Vec<u8>, escape: impl Fn(u8, &mut Vec<u8>)) {
        out.push(b'"');
        while self.holds_mark(&cell) {
            let mark = self.marks[self.passed] as usize;
            append_range(out, &self.bytes, cell.start..mark);
            escape(self.bytes[mark], out);
            (cell.start, self.passed) = (mark + 1, self.passed + 1);
        }
        append_range(out, &self.bytes, cell);
        out.push(b'"');
    }

    /// About the bytes that the column takes once it is quoted.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.marks.len() + self.offsets.len() * 2
    }
}

/// For each row, a bit for each column that is not NULL in it.
pub(super) struct Filled {
    words: Vec<u64>,
    words_each: usize,
}

impl Filled {
    /// `None` unless most cells are NULL.
    pub fn of(columns: &[Column<'_>], rows: usize) -> Option<Self> {
        let validities = || columns.iter().map(|column| &*column.buffers().validity);
        let count =
            |bits: &[u8]| if bits.is_empty() { rows } else { UnalignedBitChunk::new(bits, 0, rows).count_ones() };
        if validities().map(count).sum::<usize>() * 2 >= columns.len() * rows {
            return None;
        }
        let words_each = columns.len().div_ceil(64);
        let mut words = vec![0; rows * words_each];
        for (column, bits) in validities().enumerate() {
            let mark = |row: usize| words[row * words_each + column / 64] |= 1 << (column % 64);
            if bits.is_empty() { (0..rows).for_each(mark) } else { BitIndexIterator::new(bits, 0, rows).for_each(mark) }
        }
        Some(Self { words, words_each })
    }

    #[inline(always)]
    pub fn columns(&self, row: usize) -> impl Iterator<Item = usize> {
        let words = self.words[row * self.words_each..][..self.words_each].iter().enumerate();
        words.flat_map(|(at, word)| set_bits(*word).map(move |bit| at * 64 + bit))
    }
}
