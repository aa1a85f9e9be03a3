//! Intervals. In UTC every day has 24 hours, so one without months is simply a duration.
//!
//! One with months exists only within an expression. It is the number `months * 2^128 + micros`,
//! so that adding, negating and multiplying it is plain arithmetic.

use cofferdam_sdk::types::time::{self, civil_from_days, days_from_civil, days_in_month};
use cofferdam_sdk::types::{I256, excerpt};
use cofferdam_sdk::{Decimal, Type, Unit, Value};

use super::{midnight, per_day};
use crate::exact::{Rounding, narrow, product};
use crate::term::{Form, Planned, Term};
use crate::vector::{Data, Vector};

/// No source type has this name.
const NAME: &str = " months ";

pub fn with_months() -> Type {
    Type::Opaque(NAME.into())
}

pub fn has_months(ty: &Type) -> bool {
    matches!(ty, Type::Opaque(name) if name == NAME)
}

/// The months and microseconds, if both are in range.
pub fn unpack(interval: I256) -> Option<(i32, i64)> {
    let micros = interval.as_i128();
    Some((narrow(interval.checked_sub(micros.into())? >> 128)?.try_into().ok()?, micros.try_into().ok()?))
}

pub fn describe(interval: I256) -> String {
    let (months, micros) = unpack(interval).unwrap_or_default();
    format!("\"{months} months {}\"", Value::Duration(micros, Unit::Micros))
}

/// The names of each unit, and its length in months or in microseconds.
const UNITS: [(&str, i64, i64); 11] = [
    ("microsecond usec us", 0, 1),
    ("millisecond msec ms", 0, 1000),
    ("second sec s", 0, 1_000_000),
    ("minute min m", 0, 60_000_000),
    ("hour hr h", 0, 3_600_000_000),
    ("day d", 0, 86_400_000_000),
    ("week w", 0, 604_800_000_000),
    ("month mon", 1, 0),
    ("year yr y", 12, 0),
    ("decade", 120, 0),
    ("century centuries", 1200, 0),
];

/// Reads amounts with units, such as `1 year 2.5 days`, a clock such as `02:30:00`, and a final `ago`.
fn parse(text: &str) -> Planned<I256> {
    let lower = text.trim().to_ascii_lowercase();
    let read = || {
        let mut rest = lower.strip_suffix(" ago").unwrap_or(&lower);
        let sign = if rest.len() < lower.len() { -1 } else { 1 };
        let mut total = (!rest.is_empty()).then_some(I256::ZERO)?;
        while !rest.is_empty() {
            let (amount, after) =
                rest.split_at(rest.find(|c: char| c == ' ' || c.is_alphabetic()).unwrap_or(rest.len()));
            if amount.contains(':') {
                total += I256::from(time::parse_duration(amount.trim_start_matches('+'), Unit::Micros)?);
                rest = after.trim_start();
                continue;
            }
            let after = after.trim_start();
            let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
            let unit = if amount == lower { "s" } else { unit };
            let is_unit = |name: &str| unit == name || (name.len() > 1 && unit.strip_suffix('s') == Some(name));
            let (_, months, micros) = UNITS.iter().find(|(names, ..)| names.split(' ').any(is_unit))?;
            let Decimal { units, scale } = Decimal::parse(amount).filter(|amount| narrow(amount.units).is_some())?;
            let months = Decimal::new(product(units, (*months).into()), scale).rescale(0)?.units;
            let micros = Rounding::Nearest.divide_wide(product(units, (*micros).into()), Decimal::power_of_ten(scale));
            total += (months << 128) + I256::from(narrow(micros)?);
            rest = after.trim_start_matches([' ', ',']);
        }
        unpack(total * sign).map(|_| total * sign)
    };
    read().ok_or_else(|| format!("{} is not an interval such as '3 days' or '1 month 02:30:00'", excerpt(text)))
}

pub fn literal(text: &str) -> Planned {
    let interval = parse(text)?;
    let ty = if narrow(interval).is_some() { Type::Duration(Unit::Micros) } else { with_months() };
    Ok(Term::new(ty, Form::Constant(Vector { data: Data::exact(vec![interval]), nulls: vec![false] })))
}

pub fn parse_duration(text: &str, unit: Unit) -> Planned<i64> {
    narrow(parse(text)? * I256::from(unit.per_second() / 1_000_000))
        .ok_or_else(|| "a duration holds no months or years; write `n * interval '1 month'`".into())
}

/// Moves a finite timestamp by the months, to the last day of a shorter month, and then by the rest.
pub fn add(value: i64, unit: Unit, interval: I256) -> Option<i64> {
    let (months, micros) = unpack(interval)?;
    let (year, month, day) = civil_from_days(value.div_euclid(per_day(unit)));
    let months = year * 12 + i64::from(month - 1) + i64::from(months);
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12) as u32 + 1);
    let start =
        super::finite(midnight(days_from_civil(year, month, day.min(days_in_month(year, month)))?, unit).ok()?)?;
    let rest = if unit == Unit::Micros { micros } else { micros.checked_mul(1000)? };
    start.checked_add(value.rem_euclid(per_day(unit)))?.checked_add(rest)
}
