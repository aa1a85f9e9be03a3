//! Dates, times and durations as ISO 8601 text.
//!
//! The calendar arithmetic is done here because columns reach past the years -9999 to 9999 that
//! date libraries accept. The extreme values of a date or timestamp are the two infinities.

use crate::Unit;

pub const SECONDS_PER_DAY: i64 = 86_400;

/// Days since 1970-01-01 in the proleptic Gregorian calendar, if there is such a day.
#[inline]
pub fn days_from_civil(year: i64, month: u32, day: u32) -> Option<i64> {
    if !(1..=12).contains(&month) || day == 0 || (day > 28 && day > days_in_month(year, month)) {
        return None;
    }
    // Counting from March puts the leap day at the end of the year.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let of_era = year.rem_euclid(400) as u32;
    let day_of_era = of_era * 365 + of_era / 4 - of_era / 100 + (153 * month + 2) / 5 + day - 1;
    Some(year.div_euclid(400) * 146_097 + i64::from(day_of_era) - 719_468)
}

/// The year, month and day that lie `days` after 1970-01-01.
#[inline]
pub fn civil_from_days(days: i64) -> (i64, u32, u32) {
    let days = days + 719_468;
    let day_of_era = days.rem_euclid(146_097) as u32;
    let of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * of_era + of_era / 4 - of_era / 100);
    let from_march = (5 * day_of_year + 2) / 153;
    let month = if from_march < 10 { from_march + 3 } else { from_march - 9 };
    let year = days.div_euclid(146_097) * 400 + i64::from(of_era) + i64::from(month <= 2);
    (year, month, day_of_year - (153 * from_march + 2) / 5 + 1)
}

pub fn days_in_month(year: i64, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// If `text` has a digit wherever `pattern` has a zero and equals it elsewhere, the two-digit
/// number that starts at each place.
#[inline(always)]
fn pairs(text: &[u8; 8], pattern: &[u8; 8]) -> Option<[u8; 8]> {
    let digits = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*pattern);
    let headroom = u64::from_le_bytes(pattern.map(|byte| if byte == b'0' { 6 } else { 15 }));
    crate::number::fit_in_nibbles(digits, headroom).then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

/// The part of a text that has not been read yet.
struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        if found {
            self.0 = &self.0[1..];
        }
        found
    }

    #[inline(always)]
    fn pair(&mut self) -> Option<u32> {
        let ([tens, ones], rest) = self.0.split_first_chunk()?;
        let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
        (tens <= 9 && ones <= 9).then(|| {
            self.0 = rest;
            u32::from(tens * 10 + ones)
        })
    }

    #[inline(always)]
    fn digit(&mut self) -> Option<u32> {
        let (digit, rest) = self.0.split_first().filter(|(digit, _)| digit.is_ascii_digit())?;
        self.0 = rest;
        Some(u32::from(digit - b'0'))
    }

    /// Continues `number` with any further digits.
    #[inline(always)]
    fn more(&mut self, number: u32) -> Option<i64> {
        let mut number = i64::from(number);
        while let Some(digit) = self.digit() {
            number = Some(number * 10 + i64::from(digit)).filter(|number| *number < 1 << 40)?;
        }
        Some(number)
    }

    #[inline(always)]
    fn one_or_two(&mut self) -> Option<u32> {
        self.pair().or_else(|| self.digit())
    }

    /// Only the year-first order is read: `01/02/2024` is ambiguous.
    #[inline(always)]
    fn date(&mut self) -> Option<i64> {
        if let Some((start, rest)) = self.0.split_first_chunk()
            && let Some(pairs) = pairs(start, b"0000-00-")
        {
            self.0 = rest;
            let year = u32::from(pairs[0]) * 100 + u32::from(pairs[2]);
            return days_from_civil(year.into(), pairs[5].into(), self.one_or_two()?);
        }
        let before_zero = self.eat(b'-');
        let year = self.pair()? * 100 + self.pair()?;
        let year = self.more(year)?;
        let separator = *self.0.first().filter(|byte| matches!(byte, b'-' | b'/'))?;
        self.eat(separator);
        let month = self.one_or_two()?;
        self.eat(separator).then_some(())?;
        days_from_civil(if before_zero { -year } else { year }, month, self.one_or_two()?)
    }

    /// `H:MM[:SS[.fraction]]` as whole seconds and a fraction in `unit`.
    #[inline(always)]
    fn clock(&mut self, unit: Unit) -> Option<(i64, i64)> {
        if let Some((start, rest)) = self.0.split_first_chunk()
            && rest.first() != Some(&b'.')
            && let Some([hours, _, _, minutes @ ..60, _, _, seconds @ ..60, _]) = pairs(start, b"00:00:00")
        {
            self.0 = rest;
            return Some((i64::from(hours) * 3600 + i64::from(minutes) * 60 + i64::from(seconds), 0));
        }
        let hours = self.one_or_two()?;
        let hours = self.more(hours)?;
        self.eat(b':').then_some(())?;
        let minutes = self.pair()?;
        let (mut seconds, mut fraction) = (0, 0);
        if self.eat(b':') {
            seconds = self.pair()?;
            if self.eat(b'.') {
                let mut weight = unit.per_second() / 10;
                fraction = i64::from(self.digit()?) * weight;
                while let Some(digit) = self.digit() {
                    weight /= 10;
                    (weight > 0 || digit == 0).then_some(())?;
                    fraction += i64::from(digit) * weight;
                }
            }
        }
        (minutes < 60 && seconds < 60).then(|| (hours * 3600 + i64::from(minutes * 60 + seconds), fraction))
    }

    /// Seconds east of UTC.
    fn offset(&mut self) -> Option<i64> {
        self.eat(b' ');
        if matches!(self.0, b"Z" | b"z" | b"UTC") {
            self.0 = &[];
            return Some(0);
        }
        let sign = if self.eat(b'-') { -1 } else { self.eat(b'+').then_some(1)? };
        let mut seconds = self.pair().filter(|hours| *hours < 24)? * 3600;
        for weight in [60, 1] {
            if !self.0.is_empty() {
                self.eat(b':');
                seconds += self.pair().filter(|part| *part < 60)? * weight;
            }
        }
        Some(sign * i64::from(seconds))
    }
}

#[cold]
fn infinity(text: &str) -> Option<i64> {
    let word = text.strip_prefix('-');
    word.unwrap_or(text).eq_ignore_ascii_case("infinity").then_some(if word.is_some() { i64::MIN } else { i64::MAX })
}

#[inline(always)]
fn in_unit(seconds: i64, fraction: i64, unit: Unit) -> i128 {
    i128::from(seconds) * i128::from(unit.per_second()) + i128::from(fraction)
}

/// Reads a date, also when a time of exactly midnight follows it.
#[inline]
pub fn parse_date(text: &str) -> Option<i32> {
    let mut scanner = Scanner(text.as_bytes());
    let Some(days) = scanner.date() else {
        return infinity(text).map(|end| if end < 0 { i32::MIN } else { i32::MAX });
    };
    if scanner.eat(b' ') || scanner.eat(b'T') {
        (scanner.clock(Unit::Nanos)? == (0, 0)).then_some(())?;
    }
    i32::try_from(days).ok().filter(|days| scanner.0.is_empty() && !matches!(*days, i32::MIN | i32::MAX))
}

/// Reads a time of day, up to and including 24:00:00.
pub fn parse_time(text: &str, unit: Unit) -> Option<i64> {
    parse_duration(text, unit).filter(|time| !text.starts_with('-') && *time <= SECONDS_PER_DAY * unit.per_second())
}

/// Reads `[-]H:MM[:SS[.fraction]]`, with any number of hours.
pub fn parse_duration(text: &str, unit: Unit) -> Option<i64> {
    let mut scanner = Scanner(text.as_bytes());
    let sign = if scanner.eat(b'-') { -1 } else { 1 };
    let (seconds, fraction) = scanner.clock(unit)?;
    (sign * in_unit(seconds, fraction, unit)).try_into().ok().filter(|_| scanner.0.is_empty())
}

/// Reads a timestamp. A `zoned` one must have an offset or `Z`, and any other must have none.
#[inline(always)]
pub fn parse_timestamp(text: &str, unit: Unit, zoned: bool) -> Option<i64> {
    let mut scanner = Scanner(text.as_bytes());
    let Some(days) = scanner.date() else { return infinity(text) };
    let (seconds, fraction) = if scanner.eat(b' ') || scanner.eat(b'T') { scanner.clock(unit)? } else { (0, 0) };
    let offset = if zoned { scanner.offset()? } else { 0 };
    (scanner.0.is_empty() && seconds < SECONDS_PER_DAY).then_some(())?;
    let value = in_unit(days.checked_mul(SECONDS_PER_DAY)?.checked_add(seconds - offset)?, fraction, unit);
    i64::try_from(value).ok().filter(|value| !matches!(*value, i64::MIN | i64::MAX))
}

#[inline]
fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

#[inline]
fn write_day(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(days);
    if year < 0 {
        out.push(b'-');
    }
    let year = year.unsigned_abs();
    if year > 9999 {
        out.extend_from_slice(itoa::Buffer::new().format(year / 10_000).as_bytes());
    }
    let [[c0, c1], [y0, y1], [m0, m1], [d0, d1]] =
        [(year / 100 % 100) as u32, (year % 100) as u32, month, day].map(two_digits);
    out.extend_from_slice(&[c0, c1, y0, y1, b'-', m0, m1, b'-', d0, d1]);
}

pub fn write_date(days: i32, out: &mut Vec<u8>) {
    match days {
        i32::MAX => out.extend_from_slice(b"infinity"),
        i32::MIN => out.extend_from_slice(b"-infinity"),
        days => write_day(days.into(), out),
    }
}

/// Writes a duration or a time of day, without trailing zeros in its fraction.
#[inline]
pub fn write_clock(value: i64, unit: Unit, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    let per_second = unit.per_second().unsigned_abs();
    let (seconds, fraction) = (value.unsigned_abs() / per_second, value.unsigned_abs() % per_second);
    if seconds >= 360_000 {
        out.extend_from_slice(itoa::Buffer::new().format(seconds / 360_000).as_bytes());
    }
    let seconds = (seconds % 360_000) as u32;
    let [[h0, h1], [m0, m1], [s0, s1]] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
    if fraction > 0 {
        out.push(b'.');
        // The leading 1 keeps the fraction's zeros in place.
        out.extend_from_slice(&itoa::Buffer::new().format(per_second + fraction).trim_end_matches('0').as_bytes()[1..]);
    }
}

/// Writes a timestamp with `separator` between date and time; a `zoned` one ends in `Z`.
#[inline]
pub fn write_timestamp(value: i64, unit: Unit, zoned: bool, separator: u8, out: &mut Vec<u8>) {
    match value {
        i64::MAX => write_date(i32::MAX, out),
        i64::MIN => write_date(i32::MIN, out),
        _ => {
            let per_day = SECONDS_PER_DAY * unit.per_second();
            write_day(value.div_euclid(per_day), out);
            out.push(separator);
            write_clock(value.rem_euclid(per_day), unit, out);
            if zoned {
                out.push(b'Z');
            }
        }
    }
}
