//! Time patterns in PostgreSQL's and in Java's notation, and writing a time by one.

use cofferdam_sdk::Unit;
use cofferdam_sdk::types::time::civil_from_days;

use super::field::Field;
use super::per_day;
use crate::term::Planned;

pub(super) const MONTHS: &[&str] = &[
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: &[&str] = &["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
pub(super) const HALVES: &[&str] = &["AM", "PM"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Number {
    Of(Field),
    ShortYear,
    Hour12,
    /// Sunday is 1.
    Weekday,
    /// This many digits of a second.
    Fraction(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    Upper,
    Title,
    Lower,
}

#[derive(Clone, PartialEq)]
pub(super) enum Piece {
    Literal(char),
    /// Filled with zeros to `width`, if `padded`.
    Number {
        number: Number,
        width: usize,
        padded: bool,
    },
    /// One of `names`, or its first three letters, filled with spaces to `width`.
    Name {
        names: &'static [&'static str],
        short: bool,
        case: Case,
        width: usize,
    },
    /// `zero` stands for UTC if given; minutes follow `colon`, unless `brief` and there are none.
    Offset {
        zero: Option<&'static str>,
        colon: &'static str,
        brief: bool,
    },
}

pub struct Pattern {
    pub(super) pieces: Vec<Piece>,
    /// Whether any separator in the text matches any in the pattern, as in PostgreSQL.
    pub(super) lenient: bool,
}

const fn digits(number: Number, width: usize) -> Piece {
    Piece::Number { number, width, padded: true }
}

const fn field(field: Field, width: usize) -> Piece {
    digits(Number::Of(field), width)
}

const fn name(names: &'static [&'static str], short: bool, width: usize) -> Piece {
    Piece::Name { names, short, case: Case::Title, width }
}

/// A code comes before any that it starts with. Those without a piece are refused.
const POSTGRES: &[(&str, Option<Piece>)] = &[
    ("YYYY", Some(field(Field::Year, 4))),
    ("YYY", None),
    ("YY", Some(digits(Number::ShortYear, 2))),
    ("IYYY", Some(field(Field::IsoYear, 4))),
    ("IW", Some(field(Field::Week, 2))),
    ("IDDD", None),
    ("ID", Some(field(Field::IsoDayOfWeek, 1))),
    ("Q", Some(field(Field::Quarter, 1))),
    ("MONTH", Some(name(MONTHS, false, 9))),
    ("MON", Some(name(MONTHS, true, 0))),
    ("MM", Some(field(Field::Month, 2))),
    ("DAY", Some(name(WEEKDAYS, false, 9))),
    ("DY", Some(name(WEEKDAYS, true, 0))),
    ("DDD", Some(field(Field::DayOfYear, 3))),
    ("DD", Some(field(Field::Day, 2))),
    ("D", Some(digits(Number::Weekday, 1))),
    ("HH24", Some(field(Field::Hour, 2))),
    ("HH12", Some(digits(Number::Hour12, 2))),
    ("HH", Some(digits(Number::Hour12, 2))),
    ("MI", Some(field(Field::Minute, 2))),
    ("SSSS", None),
    ("SS", Some(field(Field::Second, 2))),
    ("MS", Some(digits(Number::Fraction(3), 3))),
    ("US", Some(digits(Number::Fraction(6), 6))),
    ("FF1", Some(digits(Number::Fraction(1), 1))),
    ("FF2", Some(digits(Number::Fraction(2), 2))),
    ("FF3", Some(digits(Number::Fraction(3), 3))),
    ("FF4", Some(digits(Number::Fraction(4), 4))),
    ("FF5", Some(digits(Number::Fraction(5), 5))),
    ("FF6", Some(digits(Number::Fraction(6), 6))),
    ("AM", Some(name(HALVES, false, 0))),
    ("PM", Some(name(HALVES, false, 0))),
    ("TZH:TZM", Some(Piece::Offset { zero: None, colon: ":", brief: false })),
    ("TZHTZM", Some(Piece::Offset { zero: None, colon: "", brief: false })),
    ("TZH", Some(Piece::Offset { zero: None, colon: ":", brief: true })),
    ("TZM", None),
    ("TZ", Some(Piece::Offset { zero: Some("UTC"), colon: ":", brief: true })),
    ("OF", Some(Piece::Offset { zero: None, colon: ":", brief: true })),
];

const POSTGRES_REFUSED: [&str; 17] =
    ["Y", "I", "WW", "W", "CC", "J", "RM", "TH", "TM", "FX", "SP", "AD", "BC", "A.D.", "B.C.", "A.M.", "P.M."];

impl Pattern {
    pub fn postgres(texts: &[&str]) -> Planned<Self> {
        let (mut rest, mut pieces, mut filled) = (texts[0], Vec::new(), true);
        while let Some(first) = rest.chars().next() {
            let starts = |code: &str| rest.starts_with(code) || rest.starts_with(&code.to_lowercase());
            let titled = |code: &str| rest.starts_with(&format!("{}{}", &code[..1], code[1..].to_lowercase()));
            let named = |piece: &Option<Piece>| matches!(piece, Some(Piece::Name { names, .. }) if *names != HALVES);
            let found = POSTGRES.iter().find(|(code, piece)| starts(code) || (named(piece) && titled(code))).cloned();
            match found.or_else(|| POSTGRES_REFUSED.into_iter().find(|code| starts(code)).map(|code| (code, None))) {
                Some((code, None)) => {
                    return Err(format!("the pattern `{code}` is not supported; put literal text in double quotes"));
                }
                Some((code, Some(mut piece))) => {
                    match &mut piece {
                        Piece::Number { number: Number::Fraction(_), .. } => {}
                        Piece::Number { padded, .. } => *padded = filled,
                        Piece::Name { case, width, .. } => {
                            *width *= usize::from(filled);
                            if !titled(code) {
                                *case = if rest.starts_with(code) { Case::Upper } else { Case::Lower };
                            }
                        }
                        _ => {}
                    }
                    pieces.push(piece);
                    (rest, filled) = (&rest[code.len()..], true);
                }
                None if starts("FM") => (rest, filled) = (&rest[2..], false),
                None if first == '"' => {
                    let (quoted, after) = rest[1..].split_once('"').unwrap_or((&rest[1..], ""));
                    pieces.extend(quoted.chars().map(Piece::Literal));
                    rest = after;
                }
                None => {
                    pieces.push(Piece::Literal(first));
                    rest = &rest[first.len_utf8()..];
                }
            }
        }
        Ok(Self { pieces, lenient: true })
    }

    pub fn java(texts: &[&str]) -> Planned<Self> {
        let (mut chars, mut pieces, mut quoted) = (texts[0].chars().peekable(), Vec::new(), false);
        while let Some(letter) = chars.next() {
            if letter == '\'' && chars.next_if_eq(&'\'').is_none() {
                quoted = !quoted;
                continue;
            }
            if quoted || !letter.is_ascii_alphabetic() {
                pieces.push(Piece::Literal(letter));
                continue;
            }
            let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&letter)).count();
            pieces.push(match (letter, count) {
                ('y', 2) => digits(Number::ShortYear, 2),
                ('y', ..=4) => field(Field::Year, 4),
                ('M', ..=2) => field(Field::Month, count),
                ('M', _) => name(MONTHS, count == 3, 0),
                ('d', ..=2) => field(Field::Day, count),
                ('D', 3) => field(Field::DayOfYear, count),
                ('E', _) => name(WEEKDAYS, count <= 3, 0),
                ('H', ..=2) => field(Field::Hour, count),
                ('h', ..=2) => digits(Number::Hour12, count),
                ('m', ..=2) => field(Field::Minute, count),
                ('s', ..=2) => field(Field::Second, count),
                ('S', ..=9) => digits(Number::Fraction(count as u32), count),
                ('a', 1) => name(HALVES, false, 0),
                ('Z', ..=3) => Piece::Offset { zero: None, colon: "", brief: false },
                ('X', ..=3) => {
                    Piece::Offset { zero: Some("Z"), colon: if count == 3 { ":" } else { "" }, brief: count == 1 }
                }
                _ => {
                    let code = letter.to_string().repeat(count.min(10));
                    return Err(format!(
                        "the pattern `{code}` is not supported; write one like yyyy-MM-dd HH:mm:ss.SSS"
                    ));
                }
            });
        }
        Ok(Self { pieces, lenient: false })
    }

    /// Writes a finite wall-clock time that lies `offset` seconds east of UTC.
    pub fn write(&self, local: i64, unit: Unit, offset: i64, out: &mut Vec<u8>) {
        let (days, time) = (local.div_euclid(per_day(unit)), local.rem_euclid(per_day(unit)));
        let (year, month, day) = civil_from_days(days);
        let year = if year > 0 { year } else { 1 - year };
        let (seconds, fraction) = ((time / unit.per_second()) as u32, time % unit.per_second());
        for piece in &self.pieces {
            match *piece {
                Piece::Literal(c) if c.is_ascii() => out.push(c as u8),
                Piece::Literal(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
                Piece::Number { number, width, padded } => {
                    let value = match number {
                        Number::Of(Field::Year) => year as u32,
                        Number::Of(Field::Month) => month,
                        Number::Of(Field::Day) => day,
                        Number::Of(Field::Hour) => seconds / 3600,
                        Number::Of(Field::Minute) => seconds / 60 % 60,
                        Number::Of(Field::Second) => seconds % 60,
                        Number::Of(field) => field.of_date(days).unsigned_abs() as u32,
                        Number::ShortYear => year as u32 % 100,
                        Number::Hour12 => (seconds / 3600 + 11) % 12 + 1,
                        Number::Weekday => Field::DayOfWeek.of_date(days) as u32 + 1,
                        Number::Fraction(digits) => (fraction * 10_i64.pow(digits) / unit.per_second()) as u32,
                    };
                    write_number(value, if padded { width } else { 1 }, out);
                }
                Piece::Name { names, short, case, width } => {
                    let name = names[match names.len() {
                        12 => month as usize - 1,
                        7 => Field::DayOfWeek.of_date(days) as usize,
                        _ => seconds as usize / 43_200,
                    }];
                    let name = if short { &name[..3] } else { name };
                    out.extend(name.bytes().map(|byte| match case {
                        Case::Upper => byte.to_ascii_uppercase(),
                        Case::Title => byte,
                        Case::Lower => byte.to_ascii_lowercase(),
                    }));
                    out.extend(std::iter::repeat_n(b' ', width.saturating_sub(name.len())));
                }
                Piece::Offset { zero: Some(name), .. } if offset == 0 => out.extend_from_slice(name.as_bytes()),
                Piece::Offset { colon, brief, .. } => {
                    let minutes = offset.unsigned_abs() as u32 / 60;
                    out.push(if offset < 0 { b'-' } else { b'+' });
                    write_number(minutes / 60, 2, out);
                    if !brief || !minutes.is_multiple_of(60) {
                        out.extend_from_slice(colon.as_bytes());
                        write_number(minutes % 60, 2, out);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn write_number(value: u32, width: usize, out: &mut Vec<u8>) {
    let pair = |value: u32| [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8];
    match (width, value) {
        (2, ..100) => out.extend_from_slice(&pair(value)),
        (4, ..10_000) => out.extend_from_slice([pair(value / 100), pair(value % 100)].as_flattened()),
        _ => {
            let count = (value.checked_ilog10().unwrap_or(0) + 1).max(width as u32);
            out.extend((0..count).rev().map(|place| b'0' + (value / 10_u32.pow(place) % 10) as u8));
        }
    }
}
