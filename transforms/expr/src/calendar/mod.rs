//! Calendar fields, intervals, time zones and time patterns.

pub mod field;
pub mod interval;
pub mod pattern;
mod read;
pub mod zone;

use cofferdam_sdk::Unit;
use cofferdam_sdk::types::time::{SECONDS_PER_DAY, days_from_civil};

use crate::call::Outcome;

pub const OUT_OF_RANGE: &str = "the date or time is out of range";

pub fn per_day(unit: Unit) -> i64 {
    SECONDS_PER_DAY * unit.per_second()
}

/// A timestamp, unless it is one of the infinities.
#[inline(always)]
pub fn finite(value: i64) -> Option<i64> {
    (value != i64::MIN && value != i64::MAX).then_some(value)
}

/// The result of checked arithmetic on timestamps, which must not land on an infinity either.
#[inline(always)]
pub fn checked(value: Option<i64>) -> Outcome<i64> {
    value.and_then(finite).ok_or(OUT_OF_RANGE.into())
}

/// Maps a timestamp, leaving the infinities as they are.
#[inline(always)]
pub fn map_finite(value: i64, map: impl FnOnce(i64) -> Option<i64>) -> Outcome<i64> {
    finite(value).map_or(Ok(value), |value| checked(map(value)))
}

/// The timestamp at which a date starts.
#[inline(always)]
pub fn midnight(days: i64, unit: Unit) -> Outcome<i64> {
    match i32::try_from(days) {
        Ok(i32::MAX) => Ok(i64::MAX),
        Ok(i32::MIN) => Ok(i64::MIN),
        // Checked multiplication is a slow call in WebAssembly, and most dates are far from the limit.
        Ok(-100_000..100_000) => Ok(days * per_day(unit)),
        _ => checked(days.checked_mul(per_day(unit))),
    }
}

fn new_year(year: i64) -> i64 {
    days_from_civil(year, 1, 1).expect("every year has a first day")
}

/// 0 for Monday.
fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}
