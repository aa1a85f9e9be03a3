//! Reads a column's worth of plainly spelled values in one loop.
//!
//! Cells are ranges of one long text, so that they can be loaded a word at a time.

use std::mem;
use std::ops::Range;

use super::Builder;
use crate::decimal::POWERS;
use crate::{Type, Unit, number, time};

/// A copy of this size is a few instructions, where one of any other size is a call.
const SHORT: usize = 32;

/// Appends `bytes[range]`. It may need room for 32 bytes more than that.
#[inline(always)]
pub fn append_range(out: &mut Vec<u8>, bytes: &[u8], range: Range<usize>) {
    let length = range.end - range.start;
    match bytes[range.start..].first_chunk::<SHORT>() {
        Some(short) if length <= SHORT => {
            let end = out.len() + length;
            out.extend_from_slice(short);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[range]),
    }
}

impl Builder {
    /// Appends cells of `text`, where `None` is NULL, as [`Builder::push_text`] would but faster.
    /// It stops before any cell that has padding, a plus sign, a leading zero, an exponent or a
    /// form that is not ISO 8601, and may stop before any other. [`Builder::len`] tells where.
    #[inline(always)]
    pub fn extend_plain(&mut self, text: &str, cells: impl Iterator<Item = Option<Range<usize>>>) {
        let bytes = text.as_bytes();
        match self.ty {
            Type::String => self.extend_strings(text, cells),
            Type::Bool => self.extend_fixed(cells, |cell| match &bytes[cell] {
                b"true" | b"True" | b"TRUE" => Some([1]),
                b"false" | b"False" | b"FALSE" => Some([0]),
                _ => None,
            }),
            Type::Int32 => {
                self.extend_fixed(cells, |cell| Some(i32::try_from(units(bytes, cell, 0)?).ok()?.to_le_bytes()))
            }
            Type::Int64 => {
                self.extend_fixed(cells, |cell| Some(i64::try_from(units(bytes, cell, 0)?).ok()?.to_le_bytes()))
            }
            Type::Decimal { precision: precision @ ..=38, scale: scale @ ..=19 } => {
                let limit = POWERS[usize::from(precision)];
                self.extend_fixed(cells, |cell| {
                    units(bytes, cell, scale.into()).filter(|units| units.abs() < limit).map(i128::to_le_bytes)
                });
            }
            Type::Float64 => self.extend_fixed(cells, |cell| {
                let cell = text.get(cell)?;
                let digits = cell.strip_prefix('-').unwrap_or(cell).as_bytes();
                let plain = matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..]) && !cell.ends_with('.');
                let plain = plain && digits.iter().fold(true, |plain, byte| plain & (*byte <= b'9'));
                plain.then(|| number::float::<f64>(cell, 15, f64::MIN_POSITIVE))?.map(f64::to_le_bytes)
            }),
            Type::Date => self.extend_fixed(cells, |cell| {
                let cell = text.get(cell).filter(|cell| cell.len() == 10 && starts_with_iso_date(cell))?;
                time::parse_date(cell).map(i32::to_le_bytes)
            }),
            Type::Timestamp(unit) => self.extend_fixed(cells, |cell| timestamp(text.get(cell)?, unit, false)),
            Type::TimestampTz(unit) => self.extend_fixed(cells, |cell| timestamp(text.get(cell)?, unit, true)),
            _ => cells.take_while(Option::is_none).for_each(|_| self.push_null()),
        }
    }

    // These loops work on local vectors, whose lengths can then stay in registers.

    #[inline(always)]
    fn extend_strings(&mut self, text: &str, cells: impl Iterator<Item = Option<Range<usize>>>) {
        let (mut values, mut offsets) = (mem::take(&mut self.values), mem::take(&mut self.offsets));
        for cell in cells {
            match cell {
                Some(cell) if text.get(cell.clone()).is_some() => append_range(&mut values, text.as_bytes(), cell),
                Some(_) => break,
                None => self.nulls.push(offsets.len() as u32 - 1),
            }
            offsets.push(values.len() as u32);
        }
        (self.len, self.values, self.offsets) = (offsets.len() - 1, values, offsets);
    }

    #[inline(always)]
    fn extend_fixed<const WIDTH: usize>(
        &mut self,
        cells: impl Iterator<Item = Option<Range<usize>>>,
        read: impl Fn(Range<usize>) -> Option<[u8; WIDTH]>,
    ) {
        let mut values = mem::take(&mut self.values);
        for cell in cells {
            match cell.map(&read) {
                Some(Some(value)) => values.extend_from_slice(&value),
                Some(None) => break,
                None => {
                    self.nulls.push((values.len() / WIDTH) as u32);
                    values.extend_from_slice(&[0; WIDTH]);
                }
            }
        }
        (self.len, self.values) = (values.len() / WIDTH, values);
    }
}

#[inline(always)]
fn starts_with_iso_date(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..])
}

#[inline(always)]
fn timestamp(text: &str, unit: Unit, zoned: bool) -> Option<[u8; 8]> {
    let iso = starts_with_iso_date(text) && matches!(text.as_bytes()[10..], [b' ' | b'T', _, _, b':', ..]);
    iso.then(|| time::parse_timestamp(text, unit, zoned))?.map(i64::to_le_bytes)
}

/// The number in `cell`, times ten to the `scale`, which is at most 19.
#[inline(always)]
fn units(bytes: &[u8], cell: Range<usize>, scale: usize) -> Option<i128> {
    let negative = *bytes.get(cell.start)? == b'-';
    let start = cell.start + usize::from(negative);
    let number = bytes.get(start..cell.end)?;
    let usual = number.len().wrapping_sub(scale + 1);
    let point = match scale {
        0 => None,
        _ if number.get(usual) == Some(&b'.') => Some(usual),
        _ => number.iter().position(|byte| *byte == b'.'),
    };
    let whole = point.unwrap_or(number.len());
    let mut units = i128::from(digits(bytes, start + whole, whole)?) * i128::from(POWERS[scale] as u64);
    if let Some(point) = point {
        let fraction = number.len() - point - 1;
        units += i128::from(digits(bytes, cell.end, fraction)? * POWERS[scale.checked_sub(fraction)?] as u64);
    }
    let padded = (number[0] == b'0') & (whole > 1);
    (!(padded | (negative & (units == 0)))).then_some(if negative { -units } else { units })
}

/// The number that the `count` digits before `end` make.
#[inline(always)]
fn digits(bytes: &[u8], end: usize, count: usize) -> Option<u64> {
    const EIGHT: u64 = 100_000_000;
    let word = |back: usize, count: usize| eight_digits(bytes.get(..end - back)?.last_chunk()?, count);
    match count {
        1..=8 => word(0, count),
        9..=16 => Some(word(8, count - 8)? * EIGHT + word(0, 8)?),
        17..=19 => Some((word(16, count - 16)? * EIGHT + word(8, 8)?) * EIGHT + word(0, 8)?),
        _ => None,
    }
}

/// Joins the last `count` digits of `word` into pairs, then fours, then one number.
#[inline(always)]
fn eight_digits(word: &[u8; 8], count: usize) -> Option<u64> {
    let digits = (u64::from_le_bytes(*word) ^ u64::from_le_bytes([b'0'; 8])) & u64::MAX << (64 - 8 * count);
    number::fit_in_nibbles(digits, u64::from_le_bytes([6; 8])).then(|| {
        let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
        (fours * 10_000 + (fours >> 32)) & 0xFFFF_FFFF
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CELL: &str = "-?[0-9]{1,21}|[-+]?[0-9]{0,19}\\.[0-9]{0,3}|-?0\\.[0-9]{1,20}|[-0-9.e é]{0,4}|true|FALSE|\
        [0-9]{4}-[01][0-9]-[0-3][0-9]([ T][0-2][0-9]:[0-6][0-9](:[0-6][0-9](\\.[0-9]{1,7})?)?(Z|\\+01:00)?)?";

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_plain_cell_reads_as_its_text_does(cell in CELL, around in "[0-9.-]{0,24}") {
            let text = format!("{around}{cell}{around}");
            let types = "string bool int32 int64 decimal(5,2) decimal(38,0) decimal(38,19) float64 date timestamp timestamptz";
            for ty in types.split(' ').map(|ty| ty.parse().unwrap()) {
                let (mut plain, mut general) = (Builder::new(&ty), Builder::new(&ty));
                plain.extend_plain(&text, [None, Some(around.len()..around.len() + cell.len())].into_iter());
                general.push_null();
                if plain.len() == 2 {
                    general.push_text(&cell).unwrap();
                }
                prop_assert!(plain.finish().values().eq(general.finish().values()), "{cell} as {ty}");
            }
        }
    }

    #[test]
    fn only_plain_numbers_are_taken() {
        let taken = |cell: &str, ty: &str| {
            let mut builder = Builder::new(&ty.parse().unwrap());
            builder.extend_plain(&format!("{cell:>30}"), std::iter::once(Some(30 - cell.len()..30)));
            builder.len() == 1
        };
        for ty in ["int64", "decimal(20,2)", "float64"] {
            assert!(["0", "-7", "123456789012345"].iter().all(|cell| taken(cell, ty)), "{ty}");
            assert!(!["007", "+1", " 1", "1 ", "1e5", "1.", ".5", "-", ""].iter().any(|cell| taken(cell, ty)), "{ty}");
        }
        assert!(!taken("-0", "int64") && !taken("-0.00", "decimal(9,2)"));
    }
}
