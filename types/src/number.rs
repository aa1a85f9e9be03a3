//! Reads numbers and booleans from text, refusing any that would change on the way.

use crate::Decimal;
use crate::decimal::POWERS;

/// The units of a plainly written number of up to 18 digits at `scale`: the common case, kept
/// apart from [`Decimal::parse`] because 256-bit arithmetic is many times slower.
#[inline]
pub(crate) fn short_units(text: &[u8], scale: u8) -> Option<i128> {
    let (negative, digits) = match text {
        [b'-', rest @ ..] => (true, rest),
        _ => (false, text),
    };
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    let mut units = 0_i64;
    let mut after_point = 0;
    for (at, byte) in digits.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        if digit <= 9 {
            units = units * 10 + i64::from(digit);
        } else if *byte == b'.' && after_point == 0 && at + 1 < digits.len() {
            after_point = digits.len() - at - 1;
        } else {
            return None;
        }
    }
    let units = i128::from(if negative { -units } else { units });
    match usize::from(scale).checked_sub(after_point)? {
        0 => Some(units),
        missing @ ..=20 => Some(units * POWERS[missing]),
        _ => None,
    }
}

/// Whether each byte of `bytes`, added to the same byte of `headroom`, is below 16.
#[inline(always)]
pub(crate) fn fit_in_nibbles(bytes: u64, headroom: u64) -> bool {
    (bytes | bytes.wrapping_add(headroom)) & u64::from_le_bytes([0xF0; 8]) == 0
}

/// Appends the digits of `value`, with zeros before them if they are fewer than `width`, which is
/// 1 to 8. Up to eight are worked out at once, with no branch on how many there are.
#[inline(always)]
pub(crate) fn write_digits(value: u64, width: usize, out: &mut Vec<u8>) {
    if value >= 100_000_000 {
        return out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }
    // Each step halves the lanes of the word, dividing by multiplying with a reciprocal.
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x7F_0000_007F;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000F_000F_000F_000F;
    let digits = tens | (pairs - tens * 10) << 8;
    let zeros = (digits.trailing_zeros() as usize / 8).min(8 - width);
    let end = out.len() + 8 - zeros;
    out.extend_from_slice(&((digits | u64::from_le_bytes([b'0'; 8])) >> (zeros * 8)).to_le_bytes());
    out.truncate(end);
}

#[inline(always)]
pub(crate) fn write_sign(negative: bool, out: &mut Vec<u8>) {
    out.push(b'-');
    out.truncate(out.len() - usize::from(!negative));
}

#[inline]
pub(crate) fn integer(text: &str) -> Option<i128> {
    short_units(text.as_bytes(), 0).or_else(|| Decimal::parse(text)?.rescale(0)?.units.try_into().ok())
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if among(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        among(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// The nearest float, provided that it prints back as the digits that were written.
/// `safe_digits` is how many digits always survive in `F`.
#[inline]
pub(crate) fn float<F>(text: &str, safe_digits: usize, smallest_normal: f64) -> Option<F>
where
    F: fast_float2::FastFloat + zmij::Float + Into<f64> + Copy,
{
    let value: F = fast_float2::parse(text).ok()?;
    let wide: f64 = value.into();
    if !wide.is_finite() {
        return (!text.bytes().any(|byte| byte.is_ascii_digit())).then_some(value);
    }
    if text.len() <= safe_digits && wide.abs() >= smallest_normal {
        return Some(value);
    }
    let mut shortest = zmij::Buffer::new();
    let shortest = shortest.format_finite(value);
    if shortest == text {
        return Some(value);
    }
    let written = significant(text);
    let same = written == significant(shortest)
        || written == significant(&format!("{wide:.*e}", written.len().clamp(1, 800) - 1));
    same.then_some(value)
}

/// Whether `text` is the nearest float's exact value, or the digits that it prints as. [`float`] also
/// takes the roundings in between, since that is how other programs print floats.
pub(crate) fn is_float<F: fast_float2::FastFloat + zmij::Float + Into<f64> + Copy>(text: &str) -> bool {
    let written = significant(text);
    fast_float2::parse::<F, _>(text).is_ok_and(|value| {
        written == significant(zmij::Buffer::new().format(value))
            || written == significant(&format!("{:.800e}", value.into()))
    })
}

/// The digits of a number without its sign, point, exponent and outer zeros.
fn significant(text: &str) -> String {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_those_that_format_gives() {
        for value in (0..10_000).flat_map(|four| [four, four * 10_001, four * 99_991]).chain([u64::MAX]) {
            for width in [1, 3, 8] {
                let mut out = Vec::new();
                write_digits(value, width, &mut out);
                assert_eq!(out, format!("{value:0width$}").as_bytes());
            }
        }
    }
}
