//! Arithmetic on the units of integers and decimals.
//!
//! WebAssembly multiplies and divides 64 bits in one instruction, and anything wider in software.
//! So a kernel first asks whether a whole batch is small enough to need no overflow checks.

use std::ops::{Add, Div, Mul, Neg, Sub};

use cofferdam_sdk::types::I256;
use cofferdam_sdk::{Decimal, Type};

use crate::call::{Call, Site};
use crate::term::{Planned, Term};
use crate::typing;
use crate::vector::{Data, Vector};

/// Magnitudes of this many bits can be negated, doubled and divided within an i64.
pub const SAFE_BITS: u32 = 61;

#[inline(always)]
pub fn narrow(value: I256) -> Option<i64> {
    Some(value.as_i64()).filter(|low| I256::from(*low) == value)
}

/// The smallest and largest units that a type holds.
pub fn limits(ty: &Type) -> (I256, I256) {
    match (ty, ty.integer_range()) {
        (_, Some((min, max))) => (min.into(), max.into()),
        (Type::Decimal { precision, .. }, _) => {
            let max = Decimal::power_of_ten(*precision) - 1;
            (-max, max)
        }
        (Type::Date, _) => (i32::MIN.into(), i32::MAX.into()),
        _ => (i64::MIN.into(), i64::MAX.into()),
    }
}

/// The values of a 64-bit vector, and an `n` such that no magnitude among them passes `2^n`.
pub fn small(vector: &Vector) -> Option<(&[i64], u32)> {
    let Data::Int(values) = &vector.data else { return None };
    Some((values, 64 - values.iter().fold(0, |bits, value| bits | (value ^ value >> 63)).leading_zeros()))
}

/// `10^digits`, if a magnitude of `bits` bits can safely be multiplied by it.
pub fn small_factor(digits: u32, bits: u32) -> Option<i64> {
    10_i64.checked_pow(digits).filter(|factor| factor.ilog2() + 1 + bits <= SAFE_BITS)
}

/// The product, or the nearest end of the 256-bit range, which no type holds.
#[inline]
pub fn product(left: I256, right: I256) -> I256 {
    match (narrow(left), narrow(right)) {
        (Some(left), Some(right)) => (i128::from(left) * i128::from(right)).into(),
        _ => left.saturating_mul(right).max(-I256::MAX),
    }
}

#[derive(Clone, Copy)]
pub enum Rounding {
    /// Halves go away from zero.
    Nearest,
    TowardZero,
    Down,
    Up,
}

impl Rounding {
    /// The divisor must not be zero, nor either number the smallest of its type.
    #[inline(always)]
    pub fn divide<T>(self, dividend: T, divisor: T) -> T
    where
        T: Copy + Ord + From<i8> + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T>,
        T: Neg<Output = T>,
    {
        let zero = T::from(0);
        let quotient = dividend / divisor;
        let rest = dividend - quotient * divisor;
        let negative = (rest < zero) != (divisor < zero);
        let (rest, divisor) = (rest.max(-rest), divisor.max(-divisor));
        let away = match self {
            Self::Nearest => rest >= divisor - rest,
            Self::TowardZero => false,
            Self::Down => negative & (rest != zero),
            Self::Up => !negative & (rest != zero),
        };
        quotient + T::from(i8::from(away) * (1 - 2 * i8::from(negative)))
    }

    /// Like [`Rounding::divide`], in the narrowest integer that holds both numbers.
    pub fn divide_wide(self, dividend: I256, divisor: I256) -> I256 {
        match (dividend.unsigned_abs() | divisor.unsigned_abs()).into_words() {
            (0, low) if low >> 63 == 0 => self.divide(dividend.as_i64(), divisor.as_i64()).into(),
            (0, low) if low >> 127 == 0 => self.divide(dividend.as_i128(), divisor.as_i128()).into(),
            _ => self.divide(dividend, divisor),
        }
    }
}

/// The nearest integer to `dividend * 10^digits / divisor`, or a value that no type holds.
pub fn scaled_quotient(dividend: I256, digits: u8, divisor: I256) -> I256 {
    if digits <= Decimal::MAX_DIGITS {
        let scaled = product(dividend, Decimal::power_of_ten(digits));
        if scaled.abs() < I256::MAX {
            return Rounding::Nearest.divide_wide(scaled, divisor);
        }
    }
    // Long division: ten times a remainder of 76 digits still fits 256 unsigned bits.
    let sign = dividend.signum() * divisor.signum();
    let (dividend, divisor) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    let (mut quotient, mut rest) = ((dividend / divisor).as_i256(), dividend % divisor);
    for _ in 0..digits {
        quotient = product(quotient, I256::new(10)).saturating_add((rest * 10 / divisor).as_i256());
        rest = rest * 10 % divisor;
    }
    quotient.saturating_add(I256::from(rest * 2 >= divisor)) * sign
}

/// Divides the first argument by `10^dropped` and multiplies the rounded result by `10^added`.
pub fn shift(call: &mut Call, dropped: u8, added: u8, rounding: Rounding) -> Data {
    if let Some((values, bits)) = small(&call.args[0])
        && let (Some(divisor), Some(factor)) = (small_factor(dropped.into(), 0), small_factor(added.into(), bits))
    {
        return call.in_range(match divisor {
            1 => values.iter().map(|value| value * factor).collect(),
            _ => values.iter().map(|value| rounding.divide(*value, divisor) * factor).collect(),
        });
    }
    let (divisor, factor) = (Decimal::power_of_ten(dropped), Decimal::power_of_ten(added));
    call.exacts(&|row| Ok(product(rounding.divide_wide(row.exact(0), divisor), factor)))
}

/// Brings exact numbers to the largest of their scales, to compare or add their units. A value
/// that outgrows 256 bits saturates, which keeps its order and puts any sum out of range.
pub fn align(terms: Vec<Term>) -> Planned<Vec<Term>> {
    let scale = terms.iter().map(|term| typing::scale(&term.ty)).max().unwrap_or(0);
    let aligned = terms.into_iter().map(|term| match scale - typing::scale(&term.ty) {
        0 => Ok(term),
        added => Site::new("cast", [term]).call(Type::Decimal { precision: Decimal::MAX_DIGITS, scale }, move |call| {
            let source = &call.args[0];
            match small(source).and_then(|(values, bits)| Some((values, small_factor(added.into(), bits)?))) {
                Some((values, factor)) => Data::Int(values.iter().map(|value| value * factor).collect()),
                None => {
                    let factor = Decimal::power_of_ten(added);
                    Data::exact(call.each(|row| Ok(product(row.exact(0), factor))))
                }
            }
        }),
    });
    aligned.collect()
}
