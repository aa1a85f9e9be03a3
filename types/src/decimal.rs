//! Exact decimal numbers of up to 76 digits.

use std::fmt;

use ethnum::I256;

use crate::number;

/// The number `units / 10^scale`. Equality compares both parts, so 1.10 differs from 1.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub units: I256,
    pub scale: u8,
}

impl Decimal {
    pub const MAX_DIGITS: u8 = 76;

    pub fn new(units: impl Into<I256>, scale: u8) -> Self {
        Self { units: units.into(), scale }
    }

    /// `10^digits`, for up to 76 digits.
    #[inline]
    pub fn power_of_ten(digits: u8) -> I256 {
        match POWERS.get(usize::from(digits)) {
            Some(power) => I256::from(*power),
            None => I256::from(POWERS[38]) * I256::from(POWERS[usize::from(digits) - 38]),
        }
    }

    /// Reads `-12.50` or `1.25e3`, keeping the digits after the point as far as 76 digits allow.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i16>().ok()?)),
            None => (text, 0),
        };
        let digits = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let written = || whole.bytes().chain(fraction.bytes());
        let count = (whole.len() + fraction.len()) as i64;
        let significant = count - written().take_while(|digit| *digit == b'0').count() as i64;
        let scale = fraction.len() as i64 - exponent;
        // Zeros at the end make way for what would not fit otherwise.
        let dropped = (significant.max(scale) - i64::from(Self::MAX_DIGITS)).clamp(0, scale.max(0));
        let kept = (count - dropped).max(0) as usize;
        written().skip(kept).all(|digit| digit == b'0').then_some(())?;
        let limit = Self::power_of_ten(Self::MAX_DIGITS - 1);
        let mut units = I256::ZERO;
        for digit in written().take(kept).chain(std::iter::repeat_n(b'0', (-scale).max(0) as usize)) {
            if !digit.is_ascii_digit() || units >= limit {
                return None;
            }
            units = units * 10 + I256::from(digit - b'0');
        }
        let units = if mantissa.starts_with('-') { -units } else { units };
        Some(Self { units, scale: (scale - dropped).max(0) as u8 })
    }

    /// The same number with another scale, unless that would change it or overflow.
    pub fn rescale(self, scale: u8) -> Option<Self> {
        if scale == self.scale {
            return Some(self);
        }
        let rounded = self.round(scale)?;
        (scale > self.scale || rounded.round(self.scale)? == self).then_some(rounded)
    }

    /// The nearest number of that scale, halves away from zero; `None` past 76 digits.
    pub fn round(self, scale: u8) -> Option<Self> {
        if scale.max(self.scale) > Self::MAX_DIGITS {
            return None;
        }
        let factor = Self::power_of_ten(scale.abs_diff(self.scale));
        let units = if scale >= self.scale {
            self.units.checked_mul(factor)?
        } else {
            self.units.checked_add(factor / 2 * self.units.signum())? / factor
        };
        Some(Self { units, scale }).filter(|rounded| rounded.fits(Self::MAX_DIGITS))
    }

    /// Whether `units` has at most `precision` digits.
    #[inline]
    pub fn fits(self, precision: u8) -> bool {
        self.units.unsigned_abs() < Self::power_of_ten(precision).as_u256()
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        match i64::try_from(self.units) {
            // Both operands are exact, so the one division rounds correctly.
            Ok(units) if units.unsigned_abs() < 1 << 53 && self.scale <= 22 => {
                units as f64 / POWERS[usize::from(self.scale)] as f64
            }
            _ => fast_float2::parse(self.to_string()).unwrap_or(f64::NAN),
        }
    }

    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        let (units, scale) = (self.units.as_i64(), usize::from(self.scale));
        if I256::from(units) != self.units || !(1..=8).contains(&scale) {
            return self.write_any(out);
        }
        let power = POWERS[scale] as u64;
        number::write_sign(units < 0, out);
        number::write_digits(units.unsigned_abs() / power, 1, out);
        out.push(b'.');
        number::write_digits(units.unsigned_abs() % power, scale, out);
    }

    fn write_any(self, out: &mut Vec<u8>) {
        let (mut small, large);
        let digits = if let Ok(units) = u64::try_from(self.units.unsigned_abs()) {
            small = itoa::Buffer::new();
            small.format(units).as_bytes()
        } else {
            large = self.units.unsigned_abs().to_string();
            large.as_bytes()
        };
        if self.units.is_negative() {
            out.push(b'-');
        }
        let scale = usize::from(self.scale);
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

pub(crate) static POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};
