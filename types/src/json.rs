//! The JSON form of values. Numbers pass as their digits, never through a float.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Builder, Misfit, Type, Value, time};

/// Folding without an early exit lets the compiler use SIMD on the common, clean text.
fn needs_escapes(text: &[u8]) -> bool {
    text.iter().fold(false, |found, byte| found | (*byte < 0x20) | (*byte == b'"') | (*byte == b'\\'))
}

pub fn write_json_string(text: &str, out: &mut Vec<u8>) {
    if needs_escapes(text.as_bytes()) {
        serde_json::to_writer(out, text).expect("a Vec takes any string");
    } else {
        quoted(out, |out| out.extend_from_slice(text.as_bytes()));
    }
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

fn write_each<T>(brackets: &[u8; 2], items: &[T], out: &mut Vec<u8>, write: impl Fn(&T, &mut Vec<u8>)) {
    out.push(brackets[0]);
    for (at, item) in items.iter().enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(brackets[1]);
}

impl Value<'_> {
    /// Appends JSON on one line, which [`Builder::push_json`] reads back exactly. Bytes are
    /// base64, and times and non-finite floats are strings.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::String(text) => write_json_string(text, out),
            // In valid JSON a raw line break can only be white space.
            Self::Json(text) => {
                out.extend(text.as_bytes().iter().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte }))
            }
            Self::Float32(value) if !value.is_finite() => quoted(out, |out| self.write_text(out)),
            Self::Float(value) if !value.is_finite() => quoted(out, |out| self.write_text(out)),
            Self::Bool(_) | Self::Int(_) | Self::UInt(_) | Self::Float32(_) | Self::Float(_) | Self::Decimal(_) => {
                self.write_text(out);
            }
            Self::Binary(bytes) => quoted(out, |out| out.extend_from_slice(BASE64_STANDARD.encode(bytes).as_bytes())),
            Self::Date(_) | Self::Time(..) | Self::Duration(..) => quoted(out, |out| self.write_text(out)),
            Self::Timestamp(value, unit) | Self::TimestampTz(value, unit) => {
                quoted(out, |out| {
                    time::write_timestamp(*value, *unit, matches!(self, Self::TimestampTz(..)), b'T', out)
                });
            }
            Self::List(items) => write_each(b"[]", items, out, Value::write_json),
            Self::Vector(items) => write_each(b"[]", items, out, |item, out| Value::Float32(*item).write_json(out)),
            Self::Struct(members) => write_each(b"{}", members, out, |(name, value), out| {
                write_json_string(name, out);
                out.push(b':');
                value.write_json(out);
            }),
        }
    }
}

pub(crate) fn is_json(text: &str) -> bool {
    matches!(text.as_bytes(), [b'"', within @ .., b'"'] if !needs_escapes(within))
        || serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// A JSON string that borrows from its source where it has no escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The members of a JSON object in their order, each value as its own JSON text.
pub fn json_members(object: &str) -> serde_json::Result<Vec<(Cow<'_, str>, &str)>> {
    struct Members;

    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(Cow<'a, str>, &'a str)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::with_capacity(16);
            while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
                members.push((name, value.get()));
            }
            Ok(members)
        }
    }

    let mut deserializer = serde_json::Deserializer::from_str(object);
    let members = deserializer.deserialize_map(Members)?;
    deserializer.end().map(|()| members)
}

impl Builder {
    /// Appends the value that one JSON document stands for. `null` is NULL.
    pub fn push_json(&mut self, json: &str) -> Result<(), Misfit> {
        let json = json.trim_ascii();
        if json == "null" {
            self.push_null();
            return Ok(());
        }
        let misfit = |builder: &Self| Misfit::of(json, builder.ty());
        match self.ty() {
            Type::Json => self.push_text(json),
            Type::List(_) | Type::Vector(_) => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| misfit(self))?;
                self.push_items(items.into_iter(), |item, json| item.push_json(json.get()))
            }
            Type::Struct(_) => {
                let members = json_members(json).map_err(|_| misfit(self))?;
                self.push_members(members, Self::push_json)
            }
            ty if json.starts_with('"') => {
                let Text(text) = serde_json::from_str(json).map_err(|_| misfit(self))?;
                if matches!(ty, Type::Binary | Type::Opaque(_)) {
                    self.push(BASE64_STANDARD.decode(&*text).map_err(|_| misfit(self))?)
                } else {
                    self.push_text(&text)
                }
            }
            Type::Binary | Type::Opaque(_) => Err(misfit(self)),
            _ => self.push_text(json),
        }
    }
}
