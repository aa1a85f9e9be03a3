//! Settings that are written as a number with a unit.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// A number of bytes, such as `64MiB` or `1.5GB`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Size(pub usize);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A bare 64 is far more likely to mean megabytes than bytes, so it is not guessed at.
        let size = text.parse::<bytesize::ByteSize>().ok().filter(|_| text.ends_with(char::is_alphabetic));
        size.map(|size| Self(size.0 as usize))
            .ok_or_else(|| format!("`{text}` is not a size; write it with a unit, such as 64MiB"))
    }
}

/// A length of time, such as `500ms`, `2s` or `1m`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let span = duration(&text).filter(|span| !span.is_zero() && *span < Duration::from_hours(24 * 365));
        span.map(Self).ok_or_else(|| format!("`{text}` is not a length of time; write it with a unit, such as 2s"))
    }
}

/// `None` if it is negative, or has months or years, whose lengths vary.
pub(crate) fn duration(text: &str) -> Option<Duration> {
    let span = text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    span.ok()?.try_into().ok()
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum DirtyLimit {
    Rows(u64),
    Percent(f64),
}

impl Default for DirtyLimit {
    fn default() -> Self {
        Self::Rows(0)
    }
}

impl TryFrom<String> for DirtyLimit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let limit = match text.strip_suffix('%') {
            Some(percent) => {
                percent.trim().parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Rows),
        };
        limit.ok_or_else(|| format!("`{text}` is neither a count of rows, such as 100, nor a percentage, such as 0.5%"))
    }
}

impl DirtyLimit {
    /// `read` is the rows of the whole run, once that is known. Until then no share is exceeded,
    /// since the rows to come may all be clean.
    pub fn is_exceeded(self, dirty: u64, read: Option<u64>) -> bool {
        match (self, read) {
            (Self::Rows(most), _) => dirty > most,
            (Self::Percent(100.0), _) => false,
            (Self::Percent(percent), None) => percent == 0.0 && dirty > 0,
            // Millionths of a percent keep 0.7% of 1000 rows at exactly 7.
            (Self::Percent(percent), Some(read)) => {
                u128::from(dirty) * 100_000_000 > u128::from(read) * (percent * 1e6).round() as u128
            }
        }
    }
}

impl fmt::Display for DirtyLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(rows) => write!(f, "{rows}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// Any part of a job as JSON text, its numbers spelled as they were written.
#[derive(Debug, Deserialize)]
pub(crate) struct Json(pub String);

impl Json {
    /// For where the spelling of numbers does not matter.
    pub fn value(&self) -> serde_json::Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// In the schema, text that YAML lets one write without quotes even when it looks like a number.
pub(super) struct Scalar;

macro_rules! inline_schema {
    ($($ty:ident => $schema:tt),*) => {$(
        impl JsonSchema for $ty {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($ty).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

inline_schema!(DirtyLimit => { "type": ["integer", "string"] }, Json => {}, Scalar => { "type": ["string", "number", "boolean", "null"] });
