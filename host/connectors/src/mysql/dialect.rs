//! What differs from one server to the next, and the column types of the tables that we make.

use cofferdam_core::{Field, NativeType, Type};

use super::SYSTEM;
use super::native::{Native, SHORT};

/// An index entry has 3,072 bytes, and a character takes up to four.
const LONGEST_KEY: usize = 768;

#[derive(Default)]
pub(super) struct Dialect {
    pub is_mariadb: bool,
    pub version: (u16, u16, u16),
    pub collations: Vec<String>,
}

impl Dialect {
    fn has(&self, collation: &str) -> bool {
        self.collations.iter().any(|known| known == collation)
    }

    /// `VALUES(column)` is deprecated from this version on, and gives a warning.
    pub fn has_row_alias(&self) -> bool {
        !self.is_mariadb && self.version >= (8, 0, 19)
    }

    /// Text in which case, accents and trailing spaces all count, so distinct keys stay distinct.
    fn exact_text(&self, base: &str) -> String {
        let no_pad = ["utf8mb4_nopad_bin", "utf8mb4_0900_bin"].into_iter().find(|collation| self.has(collation));
        format!("{base} COLLATE {}", no_pad.unwrap_or("utf8mb4_bin"))
    }

    pub fn declare(&self, field: &Field, native: Option<&NativeType>, in_key: bool) -> String {
        let own = native.filter(|native| native.system == SYSTEM);
        own.and_then(|own| self.carry_over(&own.name, field, in_key)).unwrap_or_else(|| {
            let text = |length: Option<usize>| match length {
                Some(length) if length <= SHORT || in_key => {
                    self.exact_text(&format!("varchar({})", length.min(LONGEST_KEY)))
                }
                None if in_key => self.exact_text(&format!("varchar({SHORT})")),
                _ => self.exact_text("longtext"),
            };
            // PostgreSQL's `character(n)` is padded with spaces, which a `char` here would drop.
            let foreign = native.map_or("", |native| &native.name);
            let length = ["character varying(", "character(", "varchar("]
                .iter()
                .find_map(|start| foreign.strip_prefix(start)?.split_once(')')?.0.parse().ok())
                .filter(|_| native.is_some_and(|native| native.system != "sqlite"));
            let digits = foreign.split(['(', ')']).nth(1).and_then(|digits| digits.parse().ok()).unwrap_or(6_u8).min(6);
            match &field.ty {
                Type::Bool => "tinyint(1)".into(),
                Type::Int8 => "tinyint".into(),
                Type::Int16 => "smallint".into(),
                Type::Int32 => "int".into(),
                Type::Int64 => "bigint".into(),
                Type::UInt8 => "tinyint unsigned".into(),
                Type::UInt16 => "smallint unsigned".into(),
                Type::UInt32 => "int unsigned".into(),
                Type::UInt64 => "bigint unsigned".into(),
                Type::Float32 => "float".into(),
                Type::Float64 => "double".into(),
                Type::Decimal { precision: precision @ ..=65, scale: scale @ ..=30 } => {
                    format!("decimal({precision},{scale})")
                }
                // With a sign, a point and a zero before it.
                Type::Decimal { precision, .. } => text(Some(usize::from(*precision) + 3)),
                Type::String if foreign == "uuid" => self.exact_text("char(36)"),
                Type::String => text(length),
                Type::Binary | Type::Opaque(_) if in_key => format!("varbinary({LONGEST_KEY})"),
                Type::Binary | Type::Opaque(_) => "longblob".into(),
                Type::Date => "date".into(),
                Type::Time(_) | Type::Duration(_) => format!("time({digits})"),
                Type::Timestamp(_) => format!("datetime({digits})"),
                Type::TimestampTz(_) => format!("timestamp({digits})"),
                Type::Json | Type::List(_) | Type::Vector(_) | Type::Struct(_) if in_key => text(None),
                Type::Json | Type::List(_) | Type::Vector(_) | Type::Struct(_) => "json".into(),
            }
        })
    }

    /// The type that a column had on another MySQL or MariaDB server, if it can have it here.
    fn carry_over(&self, name: &str, field: &Field, in_key: bool) -> Option<String> {
        let native = Native::parse(name);
        let fits = match native.base {
            "uuid" | "inet4" | "inet6" if !self.is_mariadb => return Some(self.exact_text("varchar(45)")),
            "decimal" => self.is_mariadb || native.number(1) <= Some(30),
            "varchar" => !in_key || native.number(0) <= Some(LONGEST_KEY),
            base => !(in_key && ["text", "blob", "json"].iter().any(|large| base.ends_with(large))),
        };
        (fits && native.ty() == field.ty).then(|| match native.collation() {
            Some(collation) if self.has(collation) => name.to_owned(),
            Some(collation) => self.exact_text(&name[..name.len() - collation.len() - " COLLATE ".len()]),
            None if matches!(native.base, "varchar" | "longtext") => self.exact_text(name),
            None => name.to_owned(),
        })
    }
}
