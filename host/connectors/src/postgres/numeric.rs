//! The binary form of `numeric`: a count of digits, the weight of the first, a sign and a scale,
//! then digits to the base 10000.

use cofferdam_core::types::{Decimal, I256};

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;
const MAX_SCALE: i64 = 16_383;
const MAX_WHOLE_DIGITS: i64 = 131_072;

pub(super) fn is_nan(bytes: &[u8]) -> bool {
    bytes.get(4..6) == Some(&NAN.to_be_bytes())
}

/// `None` unless it is a number of at most 76 digits, `scale` of them after the point.
#[inline]
pub(super) fn read(bytes: &[u8], scale: u8) -> Option<Decimal> {
    let ([_, weight, sign, _, digits @ ..], []) = bytes.as_chunks::<2>() else { return None };
    let is_negative = match u16::from_be_bytes(*sign) {
        POSITIVE => false,
        NEGATIVE => true,
        _ => return None,
    };
    let Some((last, leading)) = digits.split_last() else { return Some(Decimal::new(0, scale)) };
    let last = u32::from(u16::from_be_bytes(*last));
    let leading = leading.iter().map(|digit| u16::from_be_bytes(*digit));
    // The zeros that follow the last digit; fewer than none if it is padded past the scale.
    let zeros = 4 * (i32::from(i16::from_be_bytes(*weight)) - leading.len() as i32) + i32::from(scale);
    let (room, last) = match zeros {
        0.. => (10_000, last),
        -1 if last % 10 == 0 => (1000, last / 10),
        -2 if last % 100 == 0 => (100, last / 100),
        -3 if last % 1000 == 0 => (10, last / 1000),
        _ => return None,
    };
    let zeros = u8::try_from(zeros.max(0)).ok().filter(|zeros| *zeros <= Decimal::MAX_DIGITS)?;
    let units = if leading.len() * 4 + usize::from(zeros) <= 12 {
        let units = leading.fold(0, |units, digit| units * 10_000 + u64::from(digit));
        I256::from((units * room + u64::from(last)) * 10_u64.pow(zeros.into()))
    } else {
        let append = |units: I256, room: u64, digit: u32| units.checked_mul(room.into())?.checked_add(digit.into());
        let units = leading.into_iter().try_fold(I256::ZERO, |units, digit| append(units, 10_000, digit.into()))?;
        append(units, room, last)?.checked_mul(Decimal::power_of_ten(zeros))?
    };
    Some(Decimal::new(if is_negative { -units } else { units }, scale))
}

#[inline]
fn write_header(digits: usize, weight: i64, sign: u16, scale: u16, out: &mut Vec<u8>) {
    out.extend_from_slice([digits as u16, weight as u16, sign, scale].map(u16::to_be_bytes).as_flattened());
}

#[inline]
pub(super) fn write(value: Decimal, out: &mut Vec<u8>) {
    let fraction_digits = value.scale.div_ceil(4);
    let padding = [1, 1000, 100, 10][usize::from(value.scale % 4)];
    let small = u64::try_from(value.units.unsigned_abs()).ok().and_then(|units| units.checked_mul(padding));
    let Some(mut units) = small else {
        return write_text(&value.to_string(), out).expect("any decimal is a numeric");
    };
    let (mut digits, mut first) = ([[0; 2]; 5], 5);
    while units > 0 {
        first -= 1;
        digits[first] = ((units % 10_000) as u16).to_be_bytes();
        units /= 10_000;
    }
    let sign = if value.units.is_negative() { NEGATIVE } else { POSITIVE };
    write_header(5 - first, 4 - first as i64 - i64::from(fraction_digits), sign, value.scale.into(), out);
    out.extend_from_slice(digits[first..].as_flattened());
}

/// Writes nothing unless `text` is a number that the server can hold.
pub(super) fn write_text(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let text = text.trim_ascii();
    let (is_negative, unsigned) = (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text));
    if text.eq_ignore_ascii_case("nan") {
        write_header(0, 0, NAN, 0, out);
        return Some(());
    }
    if unsigned.eq_ignore_ascii_case("infinity") || unsigned.eq_ignore_ascii_case("inf") {
        write_header(0, 0, if is_negative { NEGATIVE_INFINITY } else { INFINITY }, 0, out);
        return Some(());
    }
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let decimals = || whole.bytes().chain(fraction.bytes());
    let count = whole.len() + fraction.len();
    let (before_point, scale) = (whole.len() as i64 + exponent, (fraction.len() as i64 - exponent).max(0));
    let fits = before_point <= MAX_WHOLE_DIGITS && scale <= MAX_SCALE;
    (count > 0 && fits && decimals().all(|decimal| decimal.is_ascii_digit())).then_some(())?;
    let leading_zeros = (-before_point).rem_euclid(4) as usize;
    let digits = (leading_zeros + count).div_ceil(4);
    let sign = if is_negative { NEGATIVE } else { POSITIVE };
    write_header(digits, (before_point + leading_zeros as i64) / 4 - 1, sign, scale as u16, out);
    let mut decimals = std::iter::repeat_n(b'0', leading_zeros).chain(decimals());
    for _ in 0..digits {
        let digit = (0..4).fold(0, |digit, _| digit * 10 + u16::from(decimals.next().unwrap_or(b'0') - b'0'));
        out.extend_from_slice(&digit.to_be_bytes());
    }
    Some(())
}
