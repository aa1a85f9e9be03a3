//! Guesses a column's type from its values, choosing only a type that changes none of them.

use std::mem::discriminant;

use cofferdam_core::types::{Decimal, time};
use cofferdam_core::{Builder, Type, Unit};

/// What all the values seen so far have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Guess {
    /// Only NULLs.
    Unseen,
    Bool,
    Number(Digits),
    Date,
    Time(Unit),
    Timestamp(Unit),
    TimestampTz(Unit),
    /// JSON strings.
    String,
    /// Nothing but that they are text or, in a JSON file, that they are JSON.
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Digits {
    /// The most digits before the point.
    whole: usize,
    /// The most and the fewest digits after the point.
    scale: usize,
    least_scale: usize,
    significant: usize,
    exponent: bool,
    past_int64: bool,
    /// A negative zero, an infinity or NaN.
    needs_float: bool,
    /// A float would change one of the numbers.
    needs_decimal: bool,
    /// A float would print one of the numbers with other digits, as it does 0.10000000000000001.
    not_shortest: bool,
}

impl Digits {
    const NONE: Self = Self {
        whole: 0,
        scale: 0,
        least_scale: usize::MAX,
        significant: 0,
        exponent: false,
        past_int64: false,
        needs_float: false,
        needs_decimal: false,
        not_shortest: false,
    };

    /// Measures a number that is written as JSON writes them.
    fn of(text: &str) -> Option<Self> {
        let Parts { whole, fraction, exponent } = Parts::of(text)?;
        let significant =
            if whole == "0" { fraction.trim_start_matches('0').len() } else { whole.len() + fraction.len() };
        let prints_back = || {
            let digits = if fraction.is_empty() { text } else { text.trim_end_matches('0').trim_end_matches('.') };
            text.parse::<f64>().is_ok_and(|value| value.to_string() == digits)
        };
        let shortest = !exponent && ((significant <= 15 && fraction.len() < 300) || prints_back());
        Some(Self {
            whole: whole.len(),
            scale: fraction.len(),
            least_scale: fraction.len(),
            significant,
            exponent,
            past_int64: whole.len() > 18 && text.parse::<i64>().is_err(),
            needs_float: significant == 0 && text.starts_with('-'),
            not_shortest: !shortest,
            needs_decimal: !shortest && Builder::new(&Type::Float64).push_text(text).is_err(),
        })
    }

    fn and(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            least_scale: self.least_scale.min(other.least_scale),
            significant: self.significant.max(other.significant),
            exponent: self.exponent || other.exponent,
            past_int64: self.past_int64 || other.past_int64,
            needs_float: self.needs_float || other.needs_float,
            needs_decimal: self.needs_decimal || other.needs_decimal,
            not_shortest: self.not_shortest || other.not_shortest,
        }
    }

    fn ty(self) -> Option<Type> {
        /// Later values may have this many more whole digits than any in the sample.
        const ROOM: usize = 4;
        let floats = self.exponent || (self.significant >= 15 && self.least_scale < self.scale && !self.not_shortest);
        let digits = self.whole + self.scale;
        if floats && !self.needs_decimal {
            Some(Type::Float64)
        } else if self.exponent || self.needs_float || digits > Decimal::MAX_DIGITS.into() {
            None
        } else if self.scale == 0 && !self.past_int64 {
            Some(Type::Int64)
        } else {
            let precision = [15, 38].into_iter().find(|precision| digits + ROOM <= usize::from(*precision));
            Some(Type::Decimal { precision: precision.unwrap_or(Decimal::MAX_DIGITS), scale: self.scale as u8 })
        }
    }
}

/// A number in the grammar of JSON.
struct Parts<'a> {
    whole: &'a str,
    fraction: &'a str,
    exponent: bool,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| {
            Some(text.split_at(text.bytes().take_while(u8::is_ascii_digit).count()))
                .filter(|(digits, _)| !digits.is_empty())
        };
        let (whole, rest) = digits(text.strip_prefix('-').unwrap_or(text))?;
        let (fraction, rest) = rest.strip_prefix('.').map_or(Some(("", rest)), digits)?;
        let exponent = rest.strip_prefix(['e', 'E']).map(|power| power.strip_prefix(['-', '+']).unwrap_or(power));
        let (_, rest) = exponent.map_or(Some(("", rest)), digits)?;
        let padded = whole.len() > 1 && whole.starts_with('0');
        (rest.is_empty() && !padded).then_some(Self { whole, fraction, exponent: exponent.is_some() })
    }
}

/// Whether `text` is a number as JSON writes them.
pub(super) fn is_number(text: &str) -> bool {
    Parts::of(text).is_some()
}

/// Whether `text` begins with `pattern`, in which `0` stands for any digit.
fn begins_like(text: &str, pattern: &str) -> bool {
    let agree = |(found, wanted): (u8, u8)| if wanted == b'0' { found.is_ascii_digit() } else { found == wanted };
    text.len() >= pattern.len() && text.bytes().zip(pattern.bytes()).all(agree)
}

impl Guess {
    /// What a field of a CSV file looks like.
    pub fn of_text(text: &str) -> Self {
        let among = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        if let Some(digits) = Digits::of(text) {
            // `1e5` and `12E3` are as likely to be codes. Programs write a point or a sign.
            let code = digits.exponent && digits.scale == 0 && !text[1..].contains(['-', '+']);
            if code { Self::Anything } else { Self::Number(digits) }
        } else if among(&["true", "false"]) {
            Self::Bool
        } else if among(&["nan", "inf", "-inf", "infinity", "-infinity"]) {
            Self::Number(Digits { needs_float: true, ..Digits::NONE })
        } else {
            Self::of_time(text).unwrap_or(Self::Anything)
        }
    }

    fn of_time(text: &str) -> Option<Self> {
        let unit = |reads: &dyn Fn(Unit) -> Option<i64>| {
            [Unit::Micros, Unit::Nanos].into_iter().find(|unit| reads(*unit).is_some())
        };
        if begins_like(text, "0000-00-00 00:00") || begins_like(text, "0000-00-00T00:00") {
            let timestamp = |zoned| unit(&|unit| time::parse_timestamp(text, unit, zoned));
            timestamp(false).map(Self::Timestamp).or_else(|| timestamp(true).map(Self::TimestampTz))
        } else if begins_like(text, "0000-00-00") && text.len() == 10 {
            time::parse_date(text).map(|_| Self::Date)
        } else if begins_like(text, "00:00:00") {
            unit(&|unit| time::parse_time(text, unit)).map(Self::Time)
        } else {
            None
        }
    }

    /// What a JSON value is.
    pub fn of_json(json: &str) -> Self {
        match json {
            "null" => Self::Unseen,
            "true" | "false" => Self::Bool,
            _ if json.starts_with('"') => Self::String,
            _ => Digits::of(json).map_or(Self::Anything, |digits| {
                // Only a float gives a negative zero in JSON, where in CSV it may be a code.
                Self::Number(Digits { exponent: digits.exponent || digits.needs_float, ..digits })
            }),
        }
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let finer = |one, other| if one == Unit::Nanos { one } else { other };
        match (self, other) {
            (Self::Unseen, only) | (only, Self::Unseen) => only,
            (Self::Number(one), Self::Number(other)) => Self::Number(one.and(other)),
            (Self::Time(one), Self::Time(other)) => Self::Time(finer(one, other)),
            (Self::Timestamp(one), Self::Timestamp(other)) => Self::Timestamp(finer(one, other)),
            (Self::TimestampTz(one), Self::TimestampTz(other)) => Self::TimestampTz(finer(one, other)),
            _ if self == other => self,
            _ => Self::Anything,
        }
    }

    /// The type that holds all the values, unless only their text does.
    pub fn ty(self) -> Option<Type> {
        match self {
            Self::Unseen | Self::String => Some(Type::String),
            Self::Bool => Some(Type::Bool),
            Self::Number(digits) => digits.ty(),
            Self::Date => Some(Type::Date),
            Self::Time(unit) => Some(Type::Time(unit)),
            Self::Timestamp(unit) => Some(Type::Timestamp(unit)),
            Self::TimestampTz(unit) => Some(Type::TimestampTz(unit)),
            Self::Anything => None,
        }
    }

    /// Whether a `late` value is of this kind, so that `ty` either keeps it or refuses it.
    pub fn admits(self, late: Self, ty: &Type) -> bool {
        match (self, late) {
            (Self::Number(_), Self::Number(late)) => !late.needs_float || *ty == Type::Float64,
            (Self::Unseen, late) => late == Self::String,
            _ => discriminant(&self) == discriminant(&late),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guess(values: &str) -> String {
        let guess = values.split('|').map(Guess::of_text).fold(Guess::Unseen, Guess::and);
        guess.ty().unwrap_or(Type::String).to_string()
    }

    #[test]
    fn values_that_a_type_would_change_stay_text() {
        let long = "9".repeat(77);
        for values in [
            "1|00123",
            "+15551234567",
            "1e5|2",
            "12E3",
            "-0",
            "1.5|-0.00",
            " 1",
            "1 ",
            "1.",
            ".5",
            "1,5",
            "1|true",
            "yes|no",
            "NaN|1.5",
            "01/02/2024",
            "2024-1-2",
            "2024-02-30",
            "12:30",
            "2024-01-02|2024-01-02 03:04:05",
            "2024-01-02 03:04:05|2024-01-02 03:04:05Z",
            "1.5e3|0.12345678901234567890123",
            &long,
        ] {
            assert_eq!(guess(values), "string", "{values}");
        }
    }

    #[test]
    fn other_values_get_an_exact_type() {
        for (values, ty) in [
            ("0|-9223372036854775808", "int64"),
            ("1|12345678901234567890", "decimal(38,0)"),
            ("1.10|2|0.5", "decimal(15,2)"),
            ("1234567890123.45|1.50", "decimal(38,2)"),
            ("0.1|0.1234567890123456789012345678901234567", "decimal(76,37)"),
            ("0.1|0.30000000000000004|NaN|-0.0", "float64"),
            ("999999999999999.88|1.5", "decimal(38,2)"),
            ("1e-05|0.10000000000000001", "float64"),
            ("true|FALSE", "bool"),
            ("2024-02-29", "date"),
            ("23:59:59.5", "time"),
            ("2024-01-02T03:04|2024-01-02 03:04:05.25", "timestamp"),
            ("2024-01-02T03:04:05Z|2024-01-02 03:04:05+01:00", "timestamptz"),
        ] {
            assert_eq!(guess(values), ty.parse::<Type>().unwrap().to_string(), "{values}");
        }
        assert_eq!(
            guess("2024-01-02 03:04:05|2024-01-02 03:04:05.123456789"),
            Type::Timestamp(Unit::Nanos).to_string()
        );
    }
}
