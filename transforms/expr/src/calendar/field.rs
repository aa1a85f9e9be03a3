//! The parts of a date or time, for `extract`, `date_trunc` and patterns.

use cofferdam_sdk::Unit;
use cofferdam_sdk::types::no_such;
use cofferdam_sdk::types::time::{civil_from_days, days_from_civil};

use super::{midnight, new_year, per_day, weekday};
use crate::term::Planned;

/// The fields before `Hour` need a date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Millennium,
    Century,
    Decade,
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    DayOfYear,
    DayOfWeek,
    IsoDayOfWeek,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Epoch,
}

const NAMES: [(&str, Field); 18] = [
    ("millennium", Field::Millennium),
    ("century", Field::Century),
    ("decade", Field::Decade),
    ("year", Field::Year),
    ("isoyear", Field::IsoYear),
    ("quarter", Field::Quarter),
    ("month", Field::Month),
    ("week", Field::Week),
    ("doy", Field::DayOfYear),
    ("dow", Field::DayOfWeek),
    ("isodow", Field::IsoDayOfWeek),
    ("day", Field::Day),
    ("hour", Field::Hour),
    ("minute", Field::Minute),
    ("second", Field::Second),
    ("millisecond", Field::Millisecond),
    ("microsecond", Field::Microsecond),
    ("epoch", Field::Epoch),
];

/// SQL has no year 0: the year before 1 is -1.
fn skipping_zero(number: i64) -> i64 {
    number - i64::from(number <= 0)
}

impl Field {
    pub fn parse(name: &str) -> Planned<Self> {
        let lower = name.to_lowercase();
        let found = NAMES.iter().find(|(known, _)| *known == lower.strip_suffix('s').unwrap_or(&lower));
        found.map(|(_, field)| *field).ok_or_else(|| no_such("time field", name, NAMES.map(|(name, _)| name)))
    }

    /// The digits after the point in what [`Field::of_clock`] gives.
    pub fn scale(self, unit: Unit) -> u8 {
        match self {
            Self::Second | Self::Epoch => unit.digits() as u8,
            Self::Millisecond => unit.digits() as u8 - 3,
            Self::Microsecond => unit.digits() as u8 - 6,
            _ => 0,
        }
    }

    /// A field from `Hour` to `Microsecond` of a time of day.
    #[inline(always)]
    pub fn of_clock(self, time: i64, unit: Unit) -> i64 {
        let per_minute = 60 * unit.per_second();
        match self {
            Self::Hour => time / (60 * per_minute),
            Self::Minute => time / per_minute % 60,
            _ => time % per_minute,
        }
    }

    /// A field before `Hour` of a date.
    #[inline]
    pub fn of_date(self, days: i64) -> i64 {
        // An ISO week belongs to the year of its Thursday.
        let days = if matches!(self, Self::Week | Self::IsoYear) { days - weekday(days) + 3 } else { days };
        let (year, month, day) = civil_from_days(days);
        match self {
            Self::Millennium => skipping_zero((year + 999).div_euclid(1000)),
            Self::Century => skipping_zero((year + 99).div_euclid(100)),
            Self::Decade => year.div_euclid(10),
            Self::Year | Self::IsoYear => skipping_zero(year),
            Self::Quarter => month.div_ceil(3).into(),
            Self::Month => month.into(),
            Self::Week => (days - new_year(year)) / 7 + 1,
            Self::DayOfYear => days - new_year(year) + 1,
            Self::DayOfWeek => (weekday(days) + 1) % 7,
            Self::IsoDayOfWeek => weekday(days) + 1,
            _ => day.into(),
        }
    }

    pub fn is_period(self) -> bool {
        !matches!(self, Self::IsoYear | Self::DayOfYear | Self::DayOfWeek | Self::IsoDayOfWeek | Self::Epoch)
    }

    /// The start of the period that a finite timestamp lies in.
    #[inline]
    pub fn truncate(self, value: i64, unit: Unit) -> Option<i64> {
        let step = match self {
            Self::Day => per_day(unit),
            Self::Hour => 3600 * unit.per_second(),
            Self::Minute => 60 * unit.per_second(),
            Self::Second => unit.per_second(),
            Self::Millisecond => unit.per_second() / 1000,
            Self::Microsecond => unit.per_second() / 1_000_000,
            _ => {
                let days = value.div_euclid(per_day(unit));
                let (year, month, day) = civil_from_days(days);
                let start = match self {
                    Self::Week => days - weekday(days),
                    Self::Month => days - i64::from(day - 1),
                    Self::Quarter => days_from_civil(year, month - (month - 1) % 3, 1)?,
                    Self::Decade => new_year(year - year.rem_euclid(10)),
                    Self::Century => new_year(year - (year - 1).rem_euclid(100)),
                    Self::Millennium => new_year(year - (year - 1).rem_euclid(1000)),
                    _ => new_year(year),
                };
                return midnight(start, unit).ok();
            }
        };
        value.checked_sub(value.rem_euclid(step))
    }
}
