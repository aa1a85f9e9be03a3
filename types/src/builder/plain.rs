//! Reads a column's worth of plainly spelled values in one loop.
//!
//! Cells are ranges of one long text, so that they can be loaded a word at a time.

use std::mem;
use std::ops::Range;

use super::{Builder, set_bit};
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

/// A cell of a text file, as far as a scan knows it.
#[derive(Clone, Debug)]
pub enum Cell {
    Null,
    /// The value is this range of the text, just as it stands.
    Plain(Range<usize>),
    /// The value needs a closer look.
    Other,
}

/// Appends fixed-width cells for as long as `$read` gives their bytes. As a function that took a
/// closure, this would be at the mercy of the inliner.
macro_rules! extend_fixed {
    ($builder:ident, $rows:ident, $cells:ident, $width:literal, |$cell:ident| $read:expr) => {{
        let mut values = mem::take(&mut $builder.values);
        for row in $builder.len..$rows {
            let value: [u8; $width] = match $cells(row) {
                Cell::Plain($cell) => match $read {
                    Some(value) => value,
                    None => break,
                },
                Cell::Null => {
                    set_bit(&mut $builder.nulls, row);
                    [0; $width]
                }
                Cell::Other => break,
            };
            values.extend_from_slice(&value);
        }
        ($builder.len, $builder.values) = (values.len() / $width, values);
    }};
}

impl Builder {
    /// Appends the cells of `text` from row [`Builder::len`] up to `rows`, as [`Builder::push_text`]
    /// would but faster. It stops before any that has padding, a plus sign, a leading zero, an
    /// exponent or a form that is not ISO 8601, and may stop before any other.
    #[inline(always)]
    pub fn extend_plain(&mut self, text: &str, rows: usize, cells: impl Fn(usize) -> Cell) {
        let bytes = text.as_bytes();
        match self.ty {
            Type::String => self.extend_strings(text, rows, cells),
            Type::Bool => extend_fixed!(self, rows, cells, 1, |cell| match &bytes[cell] {
                b"true" | b"True" | b"TRUE" => Some([1]),
                b"false" | b"False" | b"FALSE" => Some([0]),
                _ => None,
            }),
            Type::Int32 => extend_fixed!(self, rows, cells, 4, |cell| integer(bytes, cell).map(i32::to_le_bytes)),
            Type::Int64 => extend_fixed!(self, rows, cells, 8, |cell| integer(bytes, cell).map(i64::to_le_bytes)),
            Type::Decimal { precision: precision @ ..=38, scale: scale @ ..=19 } => {
                let limit = POWERS[usize::from(precision)];
                extend_fixed!(self, rows, cells, 16, |cell| decimal(bytes, cell, scale.into(), limit));
            }
            Type::Float64 => extend_fixed!(self, rows, cells, 8, |cell| float(bytes, cell).map(f64::to_le_bytes)),
            Type::Date => extend_fixed!(self, rows, cells, 4, |cell| date(text, cell)),
            Type::Timestamp(unit) => extend_fixed!(self, rows, cells, 8, |cell| timestamp(text, cell, unit, false)),
            Type::TimestampTz(unit) => extend_fixed!(self, rows, cells, 8, |cell| timestamp(text, cell, unit, true)),
            _ => {
                while self.len < rows && matches!(cells(self.len), Cell::Null) {
                    self.push_null();
                }
            }
        }
    }

    #[inline(always)]
    fn extend_strings(&mut self, text: &str, rows: usize, cells: impl Fn(usize) -> Cell) {
        let (mut values, mut offsets) = (mem::take(&mut self.values), mem::take(&mut self.offsets));
        for row in self.len..rows {
            match cells(row) {
                Cell::Plain(cell) if text.get(cell.clone()).is_some() => {
                    append_range(&mut values, text.as_bytes(), cell)
                }
                Cell::Null => set_bit(&mut self.nulls, row),
                _ => break,
            }
            offsets.push(values.len() as u32);
        }
        (self.len, self.values, self.offsets) = (offsets.len() - 1, values, offsets);
    }
}

#[inline(always)]
fn starts_with_iso_date(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..])
}

#[inline(always)]
fn date(text: &str, cell: Range<usize>) -> Option<[u8; 4]> {
    let text = text.get(cell).filter(|text| text.len() == 10 && starts_with_iso_date(text))?;
    Some(time::parse_date(text)?.to_le_bytes())
}

#[inline(always)]
fn timestamp(text: &str, cell: Range<usize>, unit: Unit, zoned: bool) -> Option<[u8; 8]> {
    let text = text.get(cell).filter(|text| starts_with_iso_date(text))?;
    matches!(text.as_bytes()[10..], [b' ' | b'T', _, _, b':', ..]).then_some(())?;
    Some(time::parse_timestamp(text, unit, zoned)?.to_le_bytes())
}

/// A number with up to 19 digits on either side of its point, and no leading zero.
struct Number {
    negative: bool,
    whole: u64,
    fraction: u64,
    /// How many digits the fraction has.
    scale: usize,
}

impl Number {
    /// The point is looked for first before `usual_scale` digits, and not at all if that is zero.
    #[inline(always)]
    fn read(bytes: &[u8], cell: Range<usize>, usual_scale: usize) -> Option<Self> {
        let negative = *bytes.get(cell.start)? == b'-';
        let start = cell.start + usize::from(negative);
        let number = bytes.get(start..cell.end)?;
        let usual = number.len().wrapping_sub(usual_scale + 1);
        let point = match usual_scale {
            0 => None,
            _ if number.get(usual) == Some(&b'.') => Some(usual),
            _ => number.iter().position(|byte| *byte == b'.'),
        };
        let length = point.unwrap_or(number.len());
        let whole = digits(bytes, start + length, length)?;
        let (fraction, scale) = match point {
            Some(point) => (digits(bytes, cell.end, number.len() - point - 1)?, number.len() - point - 1),
            None => (0, 0),
        };
        let (padded, negative_zero) = ((number[0] == b'0') & (length > 1), negative & (whole | fraction == 0));
        (!(padded | negative_zero)).then_some(Self { negative, whole, fraction, scale })
    }

    /// The digits as an integer once there are `scale` after the point, where `scale` is at most 19.
    #[inline(always)]
    fn units(&self, scale: usize) -> Option<i128> {
        let fraction = self.fraction * POWERS[scale.checked_sub(self.scale)?] as u64;
        Some(i128::from(self.whole) * i128::from(POWERS[scale] as u64) + i128::from(fraction))
    }

    #[inline(always)]
    fn signed(&self, units: i128) -> i128 {
        std::hint::select_unpredictable(self.negative, -units, units)
    }
}

#[inline(always)]
fn integer<T: TryFrom<i128>>(bytes: &[u8], cell: Range<usize>) -> Option<T> {
    let number = Number::read(bytes, cell, 0)?;
    number.signed(number.whole.into()).try_into().ok()
}

#[inline(always)]
fn decimal(bytes: &[u8], cell: Range<usize>, scale: usize, limit: i128) -> Option<[u8; 16]> {
    let number = Number::read(bytes, cell, scale)?;
    Some(number.signed(number.units(scale).filter(|units| *units < limit)?).to_le_bytes())
}

/// The nearest float, if rounding it to as many places as were written gives the same digits.
#[inline(always)]
fn float(bytes: &[u8], cell: Range<usize>) -> Option<f64> {
    let number = Number::read(bytes, cell.clone(), 1)?;
    let (units, scale) = (u64::try_from(number.units(number.scale)?).ok()?, number.scale);
    let power = POWERS[scale] as u64;
    if units < POWERS[15] as u64 {
        // Both operands are exact, so the one division rounds correctly.
        return Some(f64::from_bits((units as f64 / power as f64).to_bits() | u64::from(number.negative) << 63));
    }
    let value: f64 = fast_float2::parse(&bytes[cell]).ok()?;
    // The value is `mantissa / 2^shift`, so in units of the last place it is `scaled / 2^shift`.
    let mantissa = value.to_bits() & ((1 << 52) - 1) | 1 << 52;
    let shift = 1075_u64.checked_sub(value.to_bits() >> 52 & 0x7FF).filter(|shift| (1..100).contains(shift))?;
    let scaled = u128::from(mantissa) * u128::from(power);
    (scaled.abs_diff(u128::from(units) << shift) < 1 << (shift - 1)).then_some(value)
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

    const CELL: &str = "-?[0-9]{1,21}|[-+]?[0-9]{0,19}\\.[0-9]{0,3}|-?[0-9]\\.[0-9]{1,20}|-?[0-9]{1,3}\\.[0-9]{13,17}|[-0-9.e é]{0,4}|true|FALSE|\
        [0-9]{4}-[01][0-9]-[0-3][0-9]([ T][0-2][0-9]:[0-6][0-9](:[0-6][0-9](\\.[0-9]{1,7})?)?(Z|\\+01:00)?)?";

    proptest! {
           #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

           #[test]
           fn a_plain_cell_reads_as_its_text_does(cell in CELL, around in "[0-9.-]{0,24}") {
               let text = format!("{around}{cell}{around}");
               let types = "string bool int32 int64 decimal(5,2) decimal(38,0) decimal(38,19) float64 date timestamp timestamptz";
               for ty in types.split(' ').map(|ty| ty.parse().unwrap()) {
                   let (mut plain, mut general) = (Builder::new(&ty), Builder::new(&ty));
                   let cells = [Cell::Null, Cell::Plain(around.len()..around.len() + cell.len())];
    plain.extend_plain(&text, 2, |row| cells[row].clone());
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
            builder.extend_plain(&format!("{cell:>30}"), 1, |_| Cell::Plain(30 - cell.len()..30));
            builder.len() == 1
        };
        for ty in ["int64", "decimal(20,2)", "float64"] {
            assert!(["0", "-7", "123456789012345"].iter().all(|cell| taken(cell, ty)), "{ty}");
            assert!(!["007", "+1", " 1", "1 ", "1e5", "1.", ".5", "-", ""].iter().any(|cell| taken(cell, ty)), "{ty}");
        }
        assert!(!taken("-0", "int64") && !taken("-0.00", "decimal(9,2)"));
    }
}
