//! Finds the members of JSON objects.
//!
//! This checks what stands between values, and no more: each value is checked when it is turned
//! into its column's type. Whatever it cannot follow goes to serde_json, which names the fault.

use std::ops::Range;

use cofferdam_core::Type;
use cofferdam_core::types::{excerpt, json_members, write_json_string};

use super::framing::{Strings, brackets};
use crate::files::hint::types_setting;
use crate::files::text::guess::Guess;
use crate::files::text::simd::{Simd, window};
use crate::files::text::source::Table;

/// Where a value lies in the text.
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// Set on the end of a string that has a backslash.
    const ESCAPED: u32 = 1 << 31;

    fn new(range: Range<usize>, escaped: bool) -> Self {
        Self { start: range.start as u32, end: range.end as u32 | if escaped { Self::ESCAPED } else { 0 } }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..(self.end & !Self::ESCAPED) as usize
    }

    #[inline(always)]
    pub fn is_escaped(self) -> bool {
        self.end & Self::ESCAPED != 0
    }
}

/// The members of one key, each with its row.
pub(super) struct Members {
    pub rows: Vec<u32>,
    pub spans: Vec<Span>,
}

impl Members {
    /// Says whether it is the row's first.
    #[inline(always)]
    fn push(&mut self, row: u32, span: Span) -> bool {
        self.rows.last() != Some(&row) && {
            self.rows.push(row);
            self.spans.push(span);
            true
        }
    }
}

/// Why `record` is not a JSON object, if it is not.
pub(super) fn syntax_fault(record: &str) -> Option<String> {
    let error = json_members(record).err()?;
    if error.is_data() && !record.starts_with('{') {
        return Some(format!("a row must be a JSON object, and this is {}", excerpt(record)));
    }
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let line = record.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    let place = if error.is_eof() { String::new() } else { format!(", at {}", excerpt(rest)) };
    Some(format!("the row is not valid JSON: {cause}{place}"))
}

/// Sorts members into columns.
pub(super) struct Sorter<'a> {
    table: &'a Table,
    /// Each column's key, with its quotes.
    keys: Vec<Vec<u8>>,
    /// The column that came after each column last time, and then the one that came first.
    successors: Vec<usize>,
    pub columns: Vec<Members>,
}

impl<'a> Sorter<'a> {
    pub fn new(table: &'a Table, members_each: usize) -> Self {
        let key = |name: &String| {
            let mut key = Vec::with_capacity(name.len() + 2);
            write_json_string(name, &mut key);
            key
        };
        let count = table.names.len();
        let (keys, successors) = (table.names.keys().map(key).collect(), (1..count).chain([0, 0]).collect());
        let members = |_| Members { rows: Vec::with_capacity(members_each), spans: Vec::with_capacity(members_each) };
        Self { table, keys, successors, columns: (0..count).map(members).collect() }
    }

    /// Adds the members of the object at `record`, unless it cannot be a row.
    #[inline(always)]
    pub fn sort(&mut self, simd: impl Simd, text: &str, record: Range<usize>, row: u32) -> Result<(), String> {
        match self.follow(simd, text, record.clone(), row) {
            Some(()) => Ok(()),
            None => self.parse(text, record, row).inspect_err(|_| self.forget(row)),
        }
    }

    fn forget(&mut self, row: u32) {
        for Members { rows, spans } in &mut self.columns {
            rows.pop_if(|last| *last == row);
            spans.truncate(rows.len());
        }
    }

    #[inline(always)]
    fn follow(&mut self, simd: impl Simd, text: &str, record: Range<usize>, row: u32) -> Option<()> {
        let mut cursor = Cursor { bytes: text.as_bytes(), at: record.start, end: record.end, spare: [0; 64] };
        let mut previous = self.keys.len();
        cursor.expect(b'{')?;
        loop {
            let mut column = self.successors[previous];
            if cursor.next_byte()? == b'"' && cursor.bytes[cursor.at..].starts_with(&self.keys[column]) {
                cursor.at += self.keys[column].len();
            } else {
                column = self.look_up(text, cursor.value(simd)?)?;
                self.successors[previous] = column;
            }
            cursor.expect(b':')?;
            self.columns[column].push(row, cursor.value(simd)?).then_some(())?;
            previous = column;
            if cursor.expect(b',').is_none() {
                return cursor.expect(b'}').filter(|()| cursor.at == record.end);
            }
        }
    }

    fn look_up(&self, text: &str, key: Span) -> Option<usize> {
        let json = text.get(key.range())?;
        if key.is_escaped() {
            self.table.names.get_index_of(&serde_json::from_str::<String>(json).ok()?)
        } else {
            self.table.names.get_index_of(json.strip_prefix('"')?.strip_suffix('"')?)
        }
    }

    #[cold]
    fn parse(&mut self, text: &str, record: Range<usize>, row: u32) -> Result<(), String> {
        self.forget(row);
        let record = &text[record];
        for (key, value) in json_members(record).map_err(|_| syntax_fault(record).unwrap_or_default())? {
            let Some(column) = self.table.names.get_index_of(&*key) else {
                let setting = types_setting(&key, &Guess::of_json(value).ty().unwrap_or(Type::Json));
                return Err(format!(
                    "the key {} is not among those of the first rows; add it with {setting}",
                    excerpt(&key)
                ));
            };
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            if !self.columns[column].push(row, Span::new(start..start + value.len(), value.contains('\\'))) {
                return Err(format!(
                    "the key {} stands twice, and a column takes one value; remove one of them",
                    excerpt(&key)
                ));
            }
        }
        Ok(())
    }
}

/// A place in a record. It may look past the record's end, but accepts nothing from there.
struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    end: usize,
    spare: [u8; 64],
}

impl Cursor<'_> {
    /// Moves to the next byte that is not white space.
    #[inline(always)]
    fn next_byte(&mut self) -> Option<u8> {
        loop {
            match *self.bytes[..self.end].get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.next_byte()? == byte).then(|| self.at += 1)
    }

    #[inline(always)]
    fn value(&mut self, simd: impl Simd) -> Option<Span> {
        let first = self.next_byte()?;
        let (start, mut escaped) = (self.at, false);
        match first {
            b'"' => escaped = self.string(simd)?,
            b'{' | b'[' => self.nested(simd)?,
            _ => {
                let window = window(self.bytes, self.at, &mut self.spare);
                let ends = simd.equal(window, b',') | simd.equal(window, b'}') | simd.at_most(window, b' ');
                (ends != 0 && ends & 1 == 0).then_some(())?;
                self.at += ends.trailing_zeros() as usize;
            }
        }
        Some(Span::new(start..self.at, escaped))
    }

    /// Passes a string, and says whether it has a backslash.
    #[inline(always)]
    fn string(&mut self, simd: impl Simd) -> Option<bool> {
        let (mut strings, mut backslashes) = (Strings::default(), 0);
        while self.at < self.end {
            let window = window(self.bytes, self.at, &mut self.spare);
            let outside = !strings.step(simd, window);
            let within = outside.wrapping_sub(1) & !outside;
            (simd.at_most(window, 0x1F) & within == 0).then_some(())?;
            backslashes |= simd.equal(window, b'\\') & within;
            if outside != 0 {
                self.at += outside.trailing_zeros() as usize + 1;
                return Some(backslashes != 0);
            }
            self.at += 64;
        }
        None
    }

    #[inline(always)]
    fn nested(&mut self, simd: impl Simd) -> Option<()> {
        let (mut strings, mut depth) = (Strings::default(), 0_u32);
        while self.at < self.end {
            let window = window(self.bytes, self.at, &mut self.spare);
            let (opening, closing) = brackets(simd, window);
            let mut found = (opening | closing) & !strings.step(simd, window);
            while found != 0 {
                depth = if found & found.wrapping_neg() & opening != 0 { depth + 1 } else { depth - 1 };
                if depth == 0 {
                    self.at += found.trailing_zeros() as usize + 1;
                    return Some(());
                }
                found &= found - 1;
            }
            self.at += 64;
        }
        None
    }
}
