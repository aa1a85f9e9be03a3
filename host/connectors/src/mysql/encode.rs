//! Turns a batch into the text that `LOAD DATA` reads: a line for each row, a tab between values,
//! `\N` for NULL, a backslash before a tab, line feed or backslash, and bytes in hexadecimal.

use std::collections::HashMap;

use cofferdam_core::types::{append_range, excerpt};
use cofferdam_core::{Batch, Column, Rejection, Type, Unit, Value, view};

use super::json;
use super::native::Native;
use super::zero_date::ZeroDate;
use crate::sql::driver::{Encoded, SqlColumn, Target};

/// From 0000-01-01 to the end of 9999.
const DAYS: std::ops::Range<i64> = -719_528..2_932_897;
const DAY: i64 = 86_400 * Unit::Micros.per_second();

/// How a column's values are written, and what the server would change without a word.
enum Rule {
    Exact,
    Text {
        has_escapes: bool,
        longest: usize,
        drops_spaces: bool,
    },
    /// Each label of an `enum` or `set` with its position.
    Labels {
        labels: HashMap<String, usize>,
        is_set: bool,
    },
    Json,
    Bytes {
        length: Option<usize>,
    },
    /// `float(7,4)` rounds to a number of decimals.
    Float {
        scale: Option<f64>,
    },
    Year,
    /// Its values are multiples of this many microseconds.
    Timed {
        step: i64,
    },
}

impl Rule {
    fn of(column: &SqlColumn, values: &Column<'_>, is_mariadb: bool) -> Self {
        let native = Native::parse(&column.native);
        match (&column.field.ty, native.base) {
            (Type::String, base @ ("enum" | "set")) => {
                Self::Labels { labels: native.labels().into_iter().zip(0..).collect(), is_set: base == "set" }
            }
            // MariaDB keeps the text of a document as it is.
            (Type::Json, _) if !is_mariadb => Self::Json,
            (Type::String | Type::Json, base) => Self::Text {
                has_escapes: next_escape(values.text().as_bytes()).is_some(),
                longest: native.number(0).unwrap_or(usize::MAX),
                drops_spaces: base == "char",
            },
            (Type::Binary | Type::Opaque(_), base) => {
                Self::Bytes { length: native.number(0).filter(|_| base == "binary") }
            }
            (Type::Float32 | Type::Float64, _) => {
                Self::Float { scale: native.number(1).map(|decimals| 10_f64.powi(decimals as i32)) }
            }
            (_, "year") => Self::Year,
            (_, "date" | "time" | "datetime" | "timestamp") => {
                Self::Timed { step: 10_i64.pow(6 - native.number(0).unwrap_or(0).min(6) as u32) }
            }
            _ => Self::Exact,
        }
    }

    /// The error says what would become of the value.
    #[inline(always)]
    fn write(&self, values: &Column<'_>, row: usize, out: &mut Vec<u8>) -> Result<(), Refused> {
        let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(Refused::Value(otherwise)) };
        match self {
            Self::Exact => match values.get(row) {
                Value::Bool(value) => out.push(b'0' + u8::from(value)),
                value => value.write_text(out),
            },
            Self::Text { has_escapes, longest, drops_spaces } => {
                let text = values.str(row);
                require(text.len() <= *longest || text.chars().count() <= *longest, "is too long for")?;
                require(!(*drops_spaces && text.ends_with(' ')), "would lose its trailing spaces in")?;
                if *has_escapes {
                    escape(text.as_bytes(), out);
                } else {
                    append_range(out, &values.buffers().values, values.range(row));
                }
            }
            Self::Labels { labels, is_set } => {
                let text = values.str(row);
                let position = |label: &str| labels.get(label).or_else(|| labels.get(&as_catalogued(label)));
                if *is_set {
                    let mut members = text.split(',').filter(|_| !text.is_empty());
                    let last = members.try_fold(None, |last, label| position(label).map(Some).filter(|at| *at > last));
                    require(last.is_some(), "is not a list of labels, once each and in the order of")?;
                } else {
                    require(position(text).is_some(), "is not a label of")?;
                }
                escape(text.as_bytes(), out);
            }
            Self::Json => {
                let start = out.len();
                json::respell(values.str(row), out).map_err(Refused::Json)?;
                if next_escape(&out[start..]).is_some() {
                    escape(&out.split_off(start), out);
                }
            }
            Self::Bytes { length } => {
                require(length.is_none_or(|length| length == values.bytes(row).len()), "has not the length of")?;
                let start = out.len();
                values.get(row).write_text(out);
                out.drain(start..start + "\\x".len());
            }
            Self::Float { scale } => {
                // The server reads a double first, so a float's own short form would be rounded twice.
                let is_single = *values.ty() == Type::Float32;
                let value = if is_single { values.native::<f32>(row).into() } else { values.native::<f64>(row) };
                require(value.is_finite(), "cannot be held in")?;
                if let Some(scale) = scale {
                    let rounded = value.floor() + ((value - value.floor()) * scale).round_ties_even() / scale;
                    require(
                        value == if is_single { f64::from(rounded as f32) } else { rounded },
                        "would be rounded in",
                    )?;
                }
                Value::Float(value).write_text(out);
            }
            // The server takes 1 to 99, and a lone 0 in text, for short forms of other years.
            Self::Year => match values.native::<i16>(row) {
                0 => out.extend_from_slice(b"0000"),
                1901..=2155 => values.get(row).write_text(out),
                _ => require(false, "is outside the range of")?,
            },
            Self::Timed { step } => {
                let value = values.get(row);
                let (in_range, micros) = match value {
                    Value::Date(days) => (DAYS.contains(&days.into()), 0),
                    Value::Duration(micros, _) => (micros.unsigned_abs() < 35 * DAY.unsigned_abs(), micros),
                    Value::Timestamp(micros, _) => (DAYS.contains(&micros.div_euclid(DAY)), micros),
                    // The first second of 1970 stands for the zero timestamp.
                    Value::TimestampTz(micros, _) => ((1_000_000..DAYS.end * DAY).contains(&micros), micros),
                    _ => (false, 0),
                };
                let zero = if in_range { None } else { ZeroDate::of(&value) };
                require(in_range || zero.is_some(), "is outside the range of")?;
                require(zero.as_ref().map_or(micros, ZeroDate::micros) % step == 0, "would be rounded in")?;
                match (zero, value) {
                    (Some(zero), _) => out.extend_from_slice(zero.text().as_bytes()),
                    (None, Value::TimestampTz(micros, unit)) => Value::Timestamp(micros, unit).write_text(out),
                    (None, value) => value.write_text(out),
                }
            }
        }
        Ok(())
    }
}

enum Refused {
    /// The words between the value and its column's type.
    Value(&'static str),
    Json(String),
}

/// The catalogue is in utf8mb3, and shows a label's other characters as question marks.
fn as_catalogued(label: &str) -> String {
    label.replace(|character: char| character.len_utf8() == 4, "?")
}

fn next_escape(text: &[u8]) -> Option<usize> {
    memchr::memchr3(b'\t', b'\n', b'\\', text)
}

fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = next_escape(text) {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(match text[at] {
            b'\t' => b"\\t",
            b'\n' => b"\\n",
            _ => b"\\\\",
        });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

/// Appends an encoded value as a SQL literal.
pub(super) fn write_literal(mut value: &[u8], ty: &Type, out: &mut Vec<u8>) {
    if value == b"\\N" {
        return out.extend_from_slice(b"NULL");
    }
    // Quoted, a number would be taken for the bytes of a BIT.
    if *ty == Type::Bool || ty.integer_range().is_some() {
        return out.extend_from_slice(value);
    }
    out.extend_from_slice(if matches!(ty, Type::Binary | Type::Opaque(_)) { b"X'" } else { b"'" });
    while let Some(at) = memchr::memchr2(b'\'', b'\\', value) {
        out.extend_from_slice(&value[..at]);
        let (meant, length): (&[u8], _) = match value[at..] {
            [b'\\', b't', ..] => (b"\t", 2),
            [b'\\', b'n', ..] => (b"\n", 2),
            [b'\\', _, ..] => (b"\\", 2),
            _ => (b"''", 1),
        };
        out.extend_from_slice(meant);
        value = &value[at + length..];
    }
    out.extend_from_slice(value);
    out.push(b'\'');
}

pub(super) fn encode(target: &Target, batch: &Batch, is_mariadb: bool) -> Encoded {
    let plan = |(array, column): (_, &SqlColumn)| {
        let values = view(array, &column.field.ty);
        (Rule::of(column, &values, is_mariadb), values)
    };
    let columns: Vec<_> = batch.columns.iter().map(|array| &**array).zip(&target.columns).map(plan).collect();
    let mut out = Vec::with_capacity(batch.bytes() + batch.bytes() / 8 + 64);
    let (mut ends, mut refused) = (Vec::with_capacity(batch.rows), Vec::new());
    for row in 0..batch.rows {
        let start = out.len();
        for (at, (rule, values)) in columns.iter().enumerate() {
            if values.is_null(row) {
                out.extend_from_slice(b"\\N");
            } else if let Err(why) = rule.write(values, row, &mut out) {
                refused.push(Rejection { row: row as u32, reason: reason(&target.columns[at], &values.get(row), why) });
                out.truncate(start);
                break;
            }
            out.push(if at + 1 == columns.len() { b'\n' } else { b'\t' });
        }
        ends.push(out.len());
    }
    Encoded { bytes: out, ends, refused }
}

#[cold]
fn reason(SqlColumn { field, native, .. }: &SqlColumn, value: &Value<'_>, why: Refused) -> String {
    match why {
        Refused::Json(why) => format!("column `{}`: {why}", field.name),
        Refused::Value(words) => {
            let native = native.split_once(" COLLATE ").map_or(&**native, |(native, _)| native);
            format!("column `{}`: {} {words} {native}", field.name, excerpt(&value.to_string()))
        }
    }
}
