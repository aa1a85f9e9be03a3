//! Reading a time by a pattern.

use cofferdam_sdk::Unit;
use cofferdam_sdk::types::time::days_from_civil;

use super::field::Field;
use super::pattern::{Number, Pattern, Piece};
use super::zone::split_offset;
use super::{checked, midnight, new_year};
use crate::call::Outcome;
use crate::term::Planned;

const MISMATCH: &str = "the text does not match the pattern";

/// A wall-clock time in microseconds, its offset if the text gave one, and the text after it.
pub struct Reading<'a> {
    pub local: i64,
    pub offset: Option<i64>,
    pub rest: &'a str,
}

#[derive(Default)]
struct Parts {
    year: Option<u32>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    hour: u32,
    twelve_hours: bool,
    afternoon: Option<bool>,
    minute: u32,
    second: u32,
    micros: u32,
    offset: Option<i64>,
}

fn is_separator(c: char) -> bool {
    c.is_ascii() && !c.is_ascii_alphanumeric()
}

impl Pattern {
    /// Refuses the pieces that can only be written.
    pub fn readable(self) -> Planned<Self> {
        let unreadable = |piece: &Piece| {
            use Field::{IsoDayOfWeek, IsoYear, Quarter, Week};
            matches!(piece, Piece::Number { number: Number::Of(IsoYear | Week | IsoDayOfWeek | Quarter), .. })
        };
        if self.pieces.iter().any(unreadable) {
            return Err("reading a time by IYYY, IW, ID or Q is not supported".into());
        }
        Ok(self)
    }

    pub fn read<'a>(&self, mut text: &'a str) -> Outcome<Reading<'a>> {
        let mut parts = Parts::default();
        for (at, piece) in self.pieces.iter().enumerate() {
            let next = self.pieces.get(at + 1);
            if self.lenient {
                // The time of day may be left out, but no part of the date.
                if text.is_empty() && parts.year.and(parts.month).and(parts.day).is_some() {
                    break;
                }
                text = text.trim_ascii_start();
            }
            text = match *piece {
                Piece::Literal(c) if self.lenient && is_separator(c) => {
                    let signs_offset = matches!(next, Some(Piece::Offset { .. })) && text.starts_with(['+', '-']);
                    text.strip_prefix(is_separator).filter(|_| !signs_offset).unwrap_or(text)
                }
                Piece::Literal(c) => text.strip_prefix(c).ok_or(MISMATCH)?,
                Piece::Number { number, width, .. } => {
                    let adjoins = matches!(next, Some(Piece::Number { .. }));
                    let count =
                        text.bytes().take(if adjoins { width } else { 9 }).take_while(u8::is_ascii_digit).count();
                    parts.set(number, &text[..count]).ok_or(MISMATCH)?;
                    &text[count..]
                }
                Piece::Name { names, short, .. } => {
                    let mut spellings = (0..).zip(names).map(|(at, name)| (at, if short { &name[..3] } else { *name }));
                    let starts = |name: &str| text.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
                    let (at, name) = spellings.find(|(_, name)| starts(name)).ok_or(MISMATCH)?;
                    match names.len() {
                        12 => parts.month = Some(at + 1),
                        2 => parts.afternoon = Some(at == 1),
                        _ => {}
                    }
                    &text[name.len()..]
                }
                Piece::Offset { .. } => {
                    let utc = ["Z", "UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name));
                    let (offset, rest) =
                        split_offset(utc.unwrap_or(text)).or(utc.map(|rest| (0, rest))).ok_or(MISMATCH)?;
                    parts.offset = Some(offset);
                    rest
                }
            };
        }
        let local = parts.local(if self.lenient { 0 } else { 1970 })?;
        Ok(Reading { local, offset: parts.offset, rest: text })
    }
}

impl Parts {
    #[inline]
    fn set(&mut self, number: Number, digits: &str) -> Option<()> {
        let value = digits.bytes().map(|digit| u32::from(digit - b'0')).reduce(|value, digit| value * 10 + digit)?;
        let once = |part: &mut Option<u32>, value| (*part.get_or_insert(value) == value).then_some(());
        match number {
            Number::ShortYear if digits.len() <= 2 => {
                once(&mut self.year, value + if value < 70 { 2000 } else { 1900 })?
            }
            Number::ShortYear | Number::Of(Field::Year) => once(&mut self.year, value).filter(|()| value > 0)?,
            Number::Of(Field::Month) => once(&mut self.month, value)?,
            Number::Of(Field::Day) => once(&mut self.day, value)?,
            Number::Of(Field::DayOfYear) => once(&mut self.day_of_year, value)?,
            Number::Of(Field::Hour) => self.hour = value,
            Number::Hour12 => (self.hour, self.twelve_hours) = (value, true),
            Number::Of(Field::Minute) => self.minute = value,
            Number::Of(Field::Second) => self.second = value,
            Number::Fraction(most) if digits.len() > most as usize => return None,
            Number::Fraction(_) => self.micros = (value * 10_u32.pow(9 - digits.len() as u32) + 500) / 1000,
            Number::Of(_) | Number::Weekday => {}
        }
        Some(())
    }

    #[inline]
    fn local(&self, default_year: i64) -> Outcome<i64> {
        let year = self.year.map_or(default_year, i64::from);
        let days = match self.day_of_year {
            Some(day) if self.day.is_none() => {
                Some(new_year(year) + i64::from(day) - 1).filter(|days| day > 0 && *days < new_year(year + 1))
            }
            _ => days_from_civil(year, self.month.unwrap_or(1), self.day.unwrap_or(1)),
        };
        let hour = match self.afternoon {
            None if !self.twelve_hours => self.hour,
            _ if !(1..=12).contains(&self.hour) => return Err("the hour is not on the 12-hour clock".into()),
            afternoon => self.hour % 12 + 12 * u32::from(afternoon == Some(true)),
        };
        let days = days.filter(|_| hour < 24 && self.minute < 60 && self.second < 60).ok_or("there is no such time")?;
        let time = i64::from(hour * 3600 + self.minute * 60 + self.second) * 1_000_000 + i64::from(self.micros);
        checked(midnight(days, Unit::Micros)?.checked_add(time))
    }
}
