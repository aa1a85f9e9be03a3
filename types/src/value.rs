//! One value of any type, and its text form.

use std::borrow::Cow;
use std::fmt;

use crate::{Decimal, Type, Unit, number, time};

/// One cell. Text and bytes borrow from their column.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// Any integer type but `uint64`.
    Int(i64),
    UInt(u64),
    Float32(f32),
    Float(f64),
    Decimal(Decimal),
    String(Cow<'a, str>),
    /// A `binary` or `opaque` value.
    Binary(Cow<'a, [u8]>),
    /// Days since 1970-01-01.
    Date(i32),
    Time(i64, Unit),
    Duration(i64, Unit),
    Timestamp(i64, Unit),
    TimestampTz(i64, Unit),
    Json(Cow<'a, str>),
    List(Vec<Value<'a>>),
    Vector(Vec<f32>),
    Struct(Vec<(Cow<'a, str>, Value<'a>)>),
}

impl Value<'_> {
    /// Appends the form used in CSV, which [`crate::Builder::push_text`] reads back exactly.
    /// NULL appends nothing, and nested values are JSON.
    #[inline(always)]
    pub fn write_text(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
            Self::Int(value) => {
                number::write_sign(*value < 0, out);
                number::write_digits(value.unsigned_abs(), 1, out);
            }
            Self::UInt(value) => number::write_digits(*value, 1, out),
            Self::Float32(value) => write_float(*value, out),
            Self::Float(value) => write_float(*value, out),
            Self::Decimal(value) => value.write(out),
            Self::String(text) | Self::Json(text) => out.extend_from_slice(text.as_bytes()),
            Self::Binary(bytes) => {
                out.extend_from_slice(b"\\x");
                let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
                out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
            }
            Self::Date(days) => time::write_date(*days, out),
            Self::Time(value, unit) | Self::Duration(value, unit) => time::write_clock(*value, *unit, out),
            Self::Timestamp(value, unit) => time::write_timestamp(*value, *unit, false, b' ', out),
            Self::TimestampTz(value, unit) => time::write_timestamp(*value, *unit, true, b' ', out),
            Self::List(_) | Self::Vector(_) | Self::Struct(_) => self.write_json(out),
        }
    }
}

fn write_float<F: zmij::Float + Into<f64> + Copy>(value: F, out: &mut Vec<u8>) {
    match value.into() {
        f64::INFINITY => out.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Infinity"),
        _ => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
    }
}

/// The text form, with NULL spelled out.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if matches!(self, Self::Null) {
            return f.write_str("NULL");
        }
        let mut text = Vec::new();
        self.write_text(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl<'a> From<$from> for Value<'a> {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i8 => Int, i16 => Int, i32 => Int, i64 => Int, u8 => Int, u16 => Int, u32 => Int,
    u64 => UInt, f32 => Float32, f64 => Float, Decimal => Decimal, &'a str => String, &'a String => String,
    String => String, Cow<'a, str> => String, &'a [u8] => Binary, Vec<u8> => Binary, Vec<f32> => Vector,
    Vec<Value<'a>> => List);

impl From<usize> for Value<'_> {
    #[inline]
    fn from(value: usize) -> Self {
        Self::UInt(value as u64)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A value that a type cannot hold exactly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit(pub Box<str>);

impl Misfit {
    #[cold]
    pub(crate) fn of(text: &str, ty: &Type) -> Self {
        let form = match ty {
            Type::Date => " (YYYY-MM-DD)",
            Type::Time(_) | Type::Duration(_) => " (HH:MM:SS)",
            Type::Timestamp(_) => " (YYYY-MM-DD HH:MM:SS, with no zone)",
            Type::TimestampTz(_) => " (YYYY-MM-DD HH:MM:SS, then Z or an offset)",
            _ => "",
        };
        Self(format!("{} does not fit {ty}{form}", excerpt(text)).into())
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misfit {}

/// The start of `text`, quoted and escaped, for use in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
