//! Finds the fields and records of CSV text, 64 bytes at a time.
//!
//! A quote opens a field only at the field's start; anywhere else outside quotes it is text. Every
//! CR and LF outside quotes ends a record, so a CRLF leaves an empty one that [`Index::records`] drops.

use std::ops::Range;

use crate::files::text::block::any_within;
use crate::files::text::lines;
use crate::files::text::simd::{Simd, set_bits, window, with_simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

/// What 64 bytes hold, one bit for each.
struct Structure {
    /// Delimiters and line breaks outside quotes.
    field_ends: u64,
    record_ends: u64,
    /// The second quote of each pair that stands for one.
    doubled: u64,
    /// Text straight after a closing quote.
    trailing: u64,
}

/// What a scan carries from one window to the next.
struct Scanner {
    dialect: Dialect,
    /// All ones within quotes.
    quoted: u64,
    /// Whether the last byte ended a field, and whether it was a closing quote.
    after_end: u64,
    after_close: u64,
}

impl Scanner {
    fn new(dialect: Dialect) -> Self {
        Self { dialect, quoted: 0, after_end: 1, after_close: 0 }
    }

    #[inline(always)]
    fn step(&mut self, simd: impl Simd, window: &[u8; 64]) -> Structure {
        let breaks = simd.equal(window, b'\n') | simd.equal(window, b'\r');
        let ends = breaks | simd.equal(window, self.dialect.delimiter);
        let mut quotes = match self.dialect.quote {
            Some(quote) => simd.equal(window, quote),
            None => 0,
        };
        let quoted = loop {
            let quoted = simd.parity(quotes) ^ self.quoted;
            let may_open = (ends | quotes) << 1 | self.after_end | self.after_close;
            let stray = quotes & quoted & !may_open;
            if stray == 0 {
                break quoted;
            }
            // Only the first is sure to be text: it turned all that follows inside out.
            quotes ^= stray & stray.wrapping_neg();
        };
        let (field_ends, closing) = (ends & !quoted, quotes & !quoted);
        let after_close = closing << 1 | self.after_close;
        (self.quoted, self.after_end, self.after_close) =
            ((quoted as i64 >> 63) as u64, field_ends >> 63, closing >> 63);
        Structure {
            field_ends,
            record_ends: breaks & !quoted,
            doubled: after_close & quotes,
            trailing: after_close & !quotes & !ends,
        }
    }
}

/// How many bytes at the start of `bytes` are whole records.
pub(super) fn whole_records(bytes: &[u8], dialect: Dialect) -> usize {
    let bytes = lines::settled(bytes);
    // Up to the line with the first quote, every line is a record.
    let unquoted = dialect.quote.and_then(|quote| memchr::memchr(quote, bytes)).unwrap_or(bytes.len());
    let start = memchr::memrchr2(b'\n', b'\r', &bytes[..unquoted]).map_or(0, |end| end + 1);
    with_simd!(|simd| {
        let (mut scanner, mut spare, mut whole) = (Scanner::new(dialect), [0; 64], start);
        for at in (start..bytes.len()).step_by(64) {
            let ends = scanner.step(simd, window(bytes, at, &mut spare)).record_ends;
            whole = std::hint::select_unpredictable(ends == 0, whole, at + 64 - ends.leading_zeros() as usize);
        }
        whole
    })
}

/// Set on the start that follows a field with a doubled quote.
const DOUBLED: u32 = 1 << 31;

/// Where the fields of some text lie. They are numbered from the start of the text.
pub(super) struct Index<'a> {
    bytes: &'a [u8],
    /// A byte that UTF-8 never has, if fields are not quoted.
    quote: u8,
    /// The start of each field, and then of what follows the last.
    starts: Vec<u32>,
    /// The start of what follows each record.
    record_ends: Vec<u32>,
    trailing: Vec<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub fields: Range<usize>,
    /// Without the line break.
    pub bytes: Range<u32>,
}

/// The text of a field, without the quotes around it.
pub(super) struct FieldText {
    pub range: Range<usize>,
    pub quoted: bool,
    /// Whether two quotes in it stand for one.
    pub doubled: bool,
}

/// What it takes to find a field, which is little enough to stay in registers.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a> {
    bytes: &'a [u8],
    quote: u8,
    starts: &'a [u32],
}

impl Fields<'_> {
    /// The bytes of a field, with its quotes.
    #[inline(always)]
    pub fn span(self, field: usize) -> Range<usize> {
        let end = self.starts[field + 1];
        (self.starts[field] & !DOUBLED) as usize..(end & !DOUBLED) as usize - 1
    }

    #[inline(always)]
    pub fn get(self, field: usize) -> FieldText {
        let Range { start, end } = self.span(field);
        let quoted = self.bytes[start] == self.quote;
        let range = start + usize::from(quoted)..end - usize::from(quoted);
        FieldText { range, quoted, doubled: self.starts[field + 1] & DOUBLED != 0 }
    }
}

impl<'a> Index<'a> {
    pub fn new(text: &'a str, dialect: Dialect) -> Self {
        let bytes = text.as_bytes();
        let mut index = Self {
            bytes,
            quote: dialect.quote.unwrap_or(0xFF),
            starts: Vec::with_capacity(bytes.len() / 8 + 1),
            record_ends: Vec::with_capacity(bytes.len() / 64),
            trailing: Vec::new(),
        };
        index.starts.push(0);
        with_simd!(|simd| index.scan(simd, dialect));
        index
    }

    /// Each stretch is gathered on the stack. A vector that might have to grow would put a call in
    /// the inner loop, and so keep its values out of registers.
    #[inline(always)]
    fn scan(&mut self, simd: impl Simd, dialect: Dialect) {
        const STRETCH: usize = 32;
        const ROOM: &str = "a stretch has room for 64 places a window";
        let (mut scanner, mut spare, mut carry, mut at) = (Scanner::new(dialect), [0; 64], false, 0);
        let (windows, rest) = self.bytes.as_chunks();
        let (mut starts, mut record_ends, mut trailing) = ([0; STRETCH * 64], [0; STRETCH * 64], [0; STRETCH]);
        for stretch in windows.chunks(STRETCH).chain([std::slice::from_ref(window(rest, 0, &mut spare))]) {
            let (start, mut fields, mut records, mut misquoted) = (at, 0, 0, false);
            for (window, trailing) in stretch.iter().zip(&mut trailing) {
                let found = scanner.step(simd, window);
                let starts = starts[fields..].first_chunk_mut().expect(ROOM);
                fields += simd.places::<4>(found.field_ends, at + 1, starts);
                records +=
                    simd.places::<2>(found.record_ends, at + 1, record_ends[records..].first_chunk_mut().expect(ROOM));
                if found.doubled != 0 || carry {
                    // The sum carries each doubled quote up to the end of its field.
                    let sum;
                    (sum, carry) = (!found.field_ends).carrying_add(found.doubled, carry);
                    for end in set_bits(sum & found.field_ends) {
                        starts[(found.field_ends & ((1 << end) - 1)).count_ones() as usize] |= DOUBLED;
                    }
                }
                (*trailing, misquoted, at) = (found.trailing, misquoted | (found.trailing != 0), at + 64);
            }
            self.starts.extend_from_slice(&starts[..fields]);
            self.record_ends.extend_from_slice(&record_ends[..records]);
            if misquoted {
                for (window, bits) in (start..at).step_by(64).zip(trailing) {
                    self.trailing.extend(set_bits(bits).map(|place| window + place as u32));
                }
            }
        }
    }

    /// The records that end in a line break. They are found fastest if they have `width` fields.
    #[inline]
    pub fn records(&self, width: usize) -> impl Iterator<Item = Record> {
        let (mut first, mut start) = (0, 0);
        self.record_ends.iter().filter_map(move |&end| {
            let is_end = |start: &u32| start & !DOUBLED == end;
            let count = match self.starts.get(first + width) {
                Some(found) if is_end(found) => width,
                _ => self.starts[first..].iter().position(is_end)?,
            };
            let record = Record { fields: first..first + count, bytes: start..end - 1 };
            (first, start) = (first + count, end);
            (!(record.bytes.is_empty() && self.bytes[..end as usize].ends_with(b"\r\n"))).then_some(record)
        })
    }

    pub fn most_records(&self) -> usize {
        self.record_ends.len()
    }

    /// What follows the last record, which is so only if a quote in it is still open.
    pub fn unfinished(&self) -> Option<Range<u32>> {
        let start = self.record_ends.last().copied().unwrap_or(0);
        (start < self.bytes.len() as u32).then_some(start..self.bytes.len() as u32)
    }

    /// Whether text follows a closing quote in the record, whose fields then mean nothing.
    #[inline]
    pub fn is_misquoted(&self, record: &Record) -> bool {
        !self.trailing.is_empty() && any_within(&self.trailing, &record.bytes)
    }

    #[inline(always)]
    pub fn fields(&self) -> Fields<'_> {
        Fields { bytes: self.bytes, quote: self.quote, starts: &self.starts }
    }

    #[inline(always)]
    pub fn field(&self, field: usize) -> FieldText {
        self.fields().get(field)
    }

    /// The value of a field, put together in `scratch` if it has doubled quotes.
    pub fn value<'b>(&self, field: &FieldText, text: &'b str, scratch: &'b mut String) -> &'b str {
        // In a misquoted field the range can end within a character.
        let mut rest = text.get(field.range.clone()).unwrap_or_default();
        if !field.doubled {
            return rest;
        }
        scratch.clear();
        while let Some(at) = memchr::memchr(self.quote, rest.as_bytes()) {
            scratch.push_str(&rest[..=at]);
            rest = rest.get(at + 2..).unwrap_or_default();
        }
        scratch.push_str(rest);
        scratch
    }

    /// Whether a field has nothing in it but spaces.
    pub fn is_blank(&self, field: usize) -> bool {
        self.bytes[self.field(field).range].trim_ascii().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::files::text::tests::seeded;

    /// The fields of each whole record, or `None` for a misquoted one, and where the last ends.
    fn one_byte_at_a_time(text: &str) -> (Vec<Option<Vec<String>>>, usize) {
        enum In {
            Start,
            Bare,
            Quotes,
            Closed,
        }
        let (mut records, mut fields, mut field) = (Vec::new(), Vec::new(), String::new());
        let (mut state, mut sound, mut end) = (In::Start, true, 0);
        for (at, next) in text.char_indices() {
            state = match (state, next) {
                (In::Start, '"') => In::Quotes,
                (In::Quotes, '"') => In::Closed,
                (In::Quotes, _) | (In::Closed, '"') => {
                    field.push(next);
                    In::Quotes
                }
                (_, ',' | '\r' | '\n') => {
                    fields.push(std::mem::take(&mut field));
                    if next != ',' {
                        let record = Some(std::mem::take(&mut fields)).filter(|_| sound);
                        records.extend((!text[..=at].ends_with("\r\n")).then_some(record));
                        (sound, end) = (true, at + 1);
                    }
                    In::Start
                }
                (state, _) => {
                    sound &= !matches!(state, In::Closed);
                    field.push(next);
                    In::Bare
                }
            };
        }
        (records, end)
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn the_scan_equals_a_state_machine(text in "([a\",\r\né]|,\"[a,\n]{0,70}\"\"a{0,70}\"[,\n]|\r\n){0,60}", width in 1..4_usize) {
            let dialect = Dialect { delimiter: b',', quote: Some(b'"') };
            let index = Index::new(&text, dialect);
            let value = |field| index.value(&index.field(field), &text, &mut String::new()).to_owned();
            let fields = |record: Record| (!index.is_misquoted(&record)).then(|| record.fields.map(value).collect());
            prop_assert_eq!(index.records(width).map(fields).collect::<Vec<_>>(), one_byte_at_a_time(&text).0);
            let settled = text.strip_suffix('\r').unwrap_or(&text);
            prop_assert_eq!(whole_records(text.as_bytes(), dialect), one_byte_at_a_time(settled).1);
        }
    }
}
