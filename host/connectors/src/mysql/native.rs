//! MySQL's column types, as `CREATE TABLE` spells them, and the types in which they are read.

use cofferdam_core::{Field, Type, Unit};
use mysql_common::constants::{ColumnFlags, ColumnType as Wire};
use mysql_common::packets::Column;

use crate::sql::driver::SqlColumn;

/// The longest `varchar` that is made without need. All those of a row share 65,535 bytes.
pub(super) const SHORT: usize = 255;
const BINARY_CHARSET: u16 = 63;

/// The parts of `decimal(5,2) unsigned`.
pub(super) struct Native<'a> {
    pub base: &'a str,
    arguments: &'a str,
    rest: &'a str,
}

impl<'a> Native<'a> {
    pub fn parse(native: &'a str) -> Self {
        let (base, rest) = native.split_at(native.find(['(', ' ']).unwrap_or(native.len()));
        let (arguments, rest) = rest.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')).unwrap_or(("", rest));
        Self { base, arguments, rest }
    }

    pub fn number(&self, at: usize) -> Option<usize> {
        self.arguments.split(',').nth(at)?.parse().ok()
    }

    pub fn collation(&self) -> Option<&'a str> {
        Some(self.rest.rsplit_once(" COLLATE ")?.1)
    }

    /// Those of an `enum` or a `set`.
    pub fn labels(&self) -> Vec<String> {
        let (mut labels, mut rest) = (Vec::<String>::new(), self.arguments);
        while let Some((before, after)) = rest.split_once('\'') {
            let (text, after) = after.split_once('\'').unwrap_or((after, ""));
            match labels.last_mut() {
                Some(label) if before.is_empty() => label.extend(["'", text]),
                _ => labels.push(text.to_owned()),
            }
            rest = after;
        }
        labels
    }

    pub fn ty(&self) -> Type {
        let integer = |signed, unsigned| if self.rest.contains("unsigned") { unsigned } else { signed };
        match self.base {
            "tinyint" => integer(Type::Int8, Type::UInt8),
            "smallint" => integer(Type::Int16, Type::UInt16),
            "mediumint" | "int" => integer(Type::Int32, Type::UInt32),
            "bigint" => integer(Type::Int64, Type::UInt64),
            "year" => Type::Int16,
            "bit" if self.number(0) == Some(1) => Type::Bool,
            "bit" => Type::UInt64,
            "float" => Type::Float32,
            "double" => Type::Float64,
            "decimal" => {
                let precision = self.number(0).unwrap_or(10).clamp(1, 76);
                Type::Decimal { precision: precision as u8, scale: self.number(1).unwrap_or(0).min(precision) as u8 }
            }
            "date" => Type::Date,
            "time" => Type::Duration(Unit::Micros),
            "datetime" => Type::Timestamp(Unit::Micros),
            "timestamp" => Type::TimestampTz(Unit::Micros),
            "json" => Type::Json,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Type::Binary,
            "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon"
            | "geometrycollection" => Type::Opaque("mysql.geometry".into()),
            "vector" => Type::Opaque("mysql.vector".into()),
            _ => Type::String,
        }
    }
}

pub(super) fn column(name: &str, native: String, nullable: bool) -> SqlColumn {
    let field = Field { name: name.to_owned(), ty: Native::parse(&native).ty(), nullable };
    SqlColumn { field, native, has_default: false, is_generated: false }
}

/// A type that holds the values of a query's column.
pub(super) fn of_result(column: &Column) -> String {
    let unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let integer = |base: &str| format!("{base}{}", if unsigned { " unsigned" } else { "" });
    let (length, decimals) = (column.column_length() as usize, usize::from(column.decimals()));
    let timed = |base: &str| format!("{base}({})", decimals.min(6));
    match column.column_type() {
        Wire::MYSQL_TYPE_TINY => integer("tinyint"),
        Wire::MYSQL_TYPE_SHORT => integer("smallint"),
        Wire::MYSQL_TYPE_INT24 | Wire::MYSQL_TYPE_LONG => integer("int"),
        Wire::MYSQL_TYPE_LONGLONG => integer("bigint"),
        Wire::MYSQL_TYPE_YEAR => "year".into(),
        Wire::MYSQL_TYPE_BIT => format!("bit({})", length.clamp(1, 64)),
        Wire::MYSQL_TYPE_FLOAT => "float".into(),
        Wire::MYSQL_TYPE_DOUBLE => "double".into(),
        Wire::MYSQL_TYPE_DECIMAL | Wire::MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the sign and the point.
            let digits = length.saturating_sub(usize::from(!unsigned) + usize::from(decimals > 0));
            format!("decimal({},{decimals})", digits.max(decimals).clamp(1, 65))
        }
        Wire::MYSQL_TYPE_DATE | Wire::MYSQL_TYPE_NEWDATE => "date".into(),
        Wire::MYSQL_TYPE_TIME => timed("time"),
        Wire::MYSQL_TYPE_DATETIME => timed("datetime"),
        Wire::MYSQL_TYPE_TIMESTAMP => timed("timestamp"),
        Wire::MYSQL_TYPE_JSON => "json".into(),
        Wire::MYSQL_TYPE_GEOMETRY => "geometry".into(),
        Wire::MYSQL_TYPE_VECTOR => format!("vector({})", length / 4),
        Wire::MYSQL_TYPE_NULL => "longtext".into(),
        _ if column.character_set() == BINARY_CHARSET => match length {
            1..=SHORT => format!("varbinary({length})"),
            _ => "longblob".into(),
        },
        // The length is in bytes of utf8mb4.
        _ => match length.div_ceil(4) {
            characters @ 1..=SHORT => format!("varchar({characters})"),
            _ => "longtext".into(),
        },
    }
}
