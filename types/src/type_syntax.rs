//! How types are spelled in job files and messages.

use std::fmt;
use std::str::FromStr;

use crate::{Field, MAX_DEPTH, Type, Unit, no_such};

/// Types without arguments. The first name of each is the one that is printed.
const NAMES: &[(&str, Type)] = &[
    ("bool", Type::Bool),
    ("int8", Type::Int8),
    ("int16", Type::Int16),
    ("int32", Type::Int32),
    ("int64", Type::Int64),
    ("uint8", Type::UInt8),
    ("uint16", Type::UInt16),
    ("uint32", Type::UInt32),
    ("uint64", Type::UInt64),
    ("float32", Type::Float32),
    ("float64", Type::Float64),
    ("string", Type::String),
    ("binary", Type::Binary),
    ("date", Type::Date),
    ("time", Type::Time(Unit::Micros)),
    ("time_ns", Type::Time(Unit::Nanos)),
    ("duration", Type::Duration(Unit::Micros)),
    ("duration_ns", Type::Duration(Unit::Nanos)),
    ("timestamp", Type::Timestamp(Unit::Micros)),
    ("timestamp_ns", Type::Timestamp(Unit::Nanos)),
    ("timestamptz", Type::TimestampTz(Unit::Micros)),
    ("timestamptz_ns", Type::TimestampTz(Unit::Nanos)),
    ("json", Type::Json),
    ("boolean", Type::Bool),
    ("int", Type::Int64),
    ("integer", Type::Int64),
    ("bigint", Type::Int64),
    ("float", Type::Float64),
    ("double", Type::Float64),
    ("text", Type::String),
    ("datetime", Type::Timestamp(Unit::Micros)),
];

const WITH_ARGUMENTS: [&str; 5] = ["decimal(P,S)", "vector(N)", "list<T>", "struct<name: T>", "opaque(NAME)"];

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Vector(size) => write!(f, "vector({size})"),
            Self::Opaque(name) => write!(f, "opaque({name})"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Struct(fields) => {
                let members: Vec<_> = fields.iter().map(|m| format!("{}: {}", m.name, m.ty)).collect();
                write!(f, "struct<{}>", members.join(", "))
            }
            plain => f.write_str(NAMES.iter().find(|(_, ty)| ty == plain).ok_or(fmt::Error)?.0),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text, 0)
    }
}

impl serde::Serialize for Type {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Type {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

fn parse(text: &str, depth: usize) -> Result<Type, String> {
    if depth > MAX_DEPTH {
        return Err(format!("types nest at most {MAX_DEPTH} deep"));
    }
    let text = text.trim();
    let (name, rest) = text.split_at(text.find(['(', '<']).unwrap_or(text.len()));
    let name = name.trim().to_ascii_lowercase();
    let within = |open, close| rest.strip_prefix(open)?.strip_suffix(close);
    let ty = match name.as_str() {
        "decimal" | "numeric" => within('(', ')')
            .and_then(|sizes| {
                let (precision, scale) = sizes.split_once(',').unwrap_or((sizes, "0"));
                Some(Type::Decimal { precision: precision.trim().parse().ok()?, scale: scale.trim().parse().ok()? })
            })
            .ok_or("a decimal needs its digits and scale, in quotes: \"decimal(10,2)\"")?,
        "vector" => within('(', ')')
            .and_then(|size| size.trim().parse().ok().map(Type::Vector))
            .ok_or("a vector needs its size: vector(384)")?,
        "opaque" => Type::Opaque(within('(', ')').ok_or("an opaque type needs a name: opaque(geometry)")?.into()),
        "list" => {
            Type::List(parse(within('<', '>').ok_or("a list needs its item type: list<string>")?, depth + 1)?.into())
        }
        "struct" => {
            const FORM: &str = "a struct needs its fields, in quotes: \"struct<x: int64, y: string>\"";
            let members = split_members(within('<', '>').ok_or(FORM)?).map(|member| {
                let (name, ty) = member.split_once(':').ok_or(FORM)?;
                Ok(Field::new(name.trim(), parse(ty, depth + 1)?))
            });
            Type::Struct(members.collect::<Result<_, String>>()?)
        }
        _ => match NAMES.iter().find(|(known, _)| *known == name && rest.is_empty()) {
            Some((_, ty)) => ty.clone(),
            None => return Err(no_such("type", text, NAMES.iter().map(|(name, _)| *name).chain(WITH_ARGUMENTS))),
        },
    };
    ty.check().map(|()| ty)
}

/// Splits at the commas that stand outside all brackets.
fn split_members(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from(matches!(c, '(' | '<')) - i32::from(matches!(c, ')' | '>'));
        c == ',' && depth == 0
    })
}
