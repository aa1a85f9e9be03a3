//! Finds where the records of a JSON file begin and end, without parsing them.

use std::ops::Range;

use cofferdam_core::Result;
use serde::de::IgnoredAny;

use crate::files::text::blocks::{Blocks, HEAD_BYTES};
use crate::files::text::lines;
use crate::files::text::simd::{Simd, window, with_simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Lines,
    /// Objects that span lines, as a pretty-printer leaves them.
    Objects,
    /// Within an array.
    Array,
    /// Past the end of the array.
    Closed,
}

/// Some whole records.
#[derive(Default)]
pub(super) struct Cut {
    /// Each without the white space around it. None is empty.
    pub records: Vec<Range<u32>>,
    pub length: usize,
    /// Whether the array ends here.
    pub closes: bool,
}

impl Cut {
    /// Ends a record at `end`, and begins the next at `next`.
    #[inline(always)]
    fn push(&mut self, bytes: &[u8], end: usize, next: usize) {
        let record = bytes[self.length..end].trim_ascii_start();
        let start = end - record.len();
        if !record.is_empty() {
            self.records.push(start as u32..(start + record.trim_ascii_end().len()) as u32);
        }
        self.length = next;
    }
}

impl Framing {
    /// Leaves `blocks` at the first record.
    pub fn read(blocks: &mut Blocks) -> Result<Self> {
        let head = blocks.peek(HEAD_BYTES, |bytes, _| if bytes.trim_ascii().is_empty() { 0 } else { bytes.len() })?;
        let text = head.trim_ascii_start();
        if text.starts_with(b"[") {
            let length = head.len() - text.len() + 1;
            blocks.skip(length);
            return Ok(Self::Array);
        }
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
        let first = match values.next() {
            Some(Ok(_)) => &text[..values.byte_offset()],
            Some(Err(error)) if error.is_eof() || text.starts_with(b"{\n") || text.starts_with(b"{\r") => {
                text.trim_ascii_end()
            }
            _ => &[],
        };
        Ok(if memchr::memchr2(b'\n', b'\r', first).is_some() { Self::Objects } else { Self::Lines })
    }

    /// Up to `most` records from the start of `bytes`, with which the file ends if they are `last`.
    pub fn cut(self, bytes: &[u8], last: bool, most: usize) -> Cut {
        let mut cut = Cut::default();
        match self {
            Self::Lines => lines::ends(bytes).take(most).for_each(|end| cut.push(bytes, end, end)),
            Self::Objects | Self::Array => {
                with_simd!(|simd| cut_at_top(simd, bytes, self == Self::Array, most, &mut cut))
            }
            Self::Closed => {
                cut.length =
                    bytes.len() - lines::settled(bytes).trim_ascii_start().len() - usize::from(bytes.ends_with(b"\r"))
            }
        }
        if self == Self::Objects && last && cut.length == 0 {
            cut.push(bytes, bytes.len(), bytes.len());
        }
        cut
    }
}

/// Cuts at each comma between the items of an array or, if not `in_array`, after each object.
#[inline(always)]
fn cut_at_top(simd: impl Simd, bytes: &[u8], in_array: bool, most: usize, cut: &mut Cut) {
    let (mut strings, mut spare, mut depth) = (Strings::default(), [0; 64], 0_u32);
    for at in (0..bytes.len()).step_by(64) {
        let window = window(bytes, at, &mut spare);
        let mut ahead = !strings.step(simd, window);
        let (opening, closing) = brackets(simd, window);
        let commas = simd.equal(window, b',');
        loop {
            let found = (opening | closing | if depth == 0 { commas } else { 0 }) & ahead;
            if found == 0 {
                break;
            }
            let (bit, place) = (found & found.wrapping_neg(), at + found.trailing_zeros() as usize);
            ahead &= !(bit | (bit - 1));
            if bit & opening != 0 {
                depth += 1;
            } else if depth > 0 {
                depth -= 1;
                if depth == 0 && !in_array {
                    cut.push(bytes, place + 1, place + 1);
                }
            } else if bytes[place] != b'}' {
                cut.push(bytes, place, place + 1);
                cut.closes = in_array && bytes[place] == b']';
            }
            if cut.closes || cut.records.len() >= most {
                return;
            }
        }
    }
}

/// The opening and the closing brackets of both kinds.
#[inline(always)]
pub(super) fn brackets(simd: impl Simd, window: &[u8; 64]) -> (u64, u64) {
    (simd.equal(window, b'{') | simd.equal(window, b'['), simd.equal(window, b'}') | simd.equal(window, b']'))
}

/// Follows the strings of JSON text from one window to the next.
#[derive(Default)]
pub(super) struct Strings {
    /// All ones within a string.
    inside: u64,
    /// Whether the next byte is escaped.
    escaped: u64,
}

impl Strings {
    /// The bytes within strings.
    #[inline(always)]
    pub fn step(&mut self, simd: impl Simd, window: &[u8; 64]) -> u64 {
        const ODD: u64 = 0xAAAA_AAAA_AAAA_AAAA;
        // In a run of backslashes every other one escapes. Subtracting the run from its own shift
        // flips the parity of the pattern in just those runs that begin on an even bit.
        let backslashes = simd.equal(window, b'\\') & !self.escaped;
        let alternating = ((backslashes << 1) | ODD).wrapping_sub(backslashes) ^ ODD;
        let escaped = alternating ^ (backslashes | self.escaped);
        let inside = simd.parity(simd.equal(window, b'"') & !escaped) ^ self.inside;
        (self.inside, self.escaped) = ((inside as i64 >> 63) as u64, (alternating & backslashes) >> 63);
        inside
    }
}
