//! The types that a column can have.

/// The most fields that a table may have, nested ones included.
pub const MAX_COLUMNS: usize = 16_384;
/// The deepest that lists and structs may nest.
pub const MAX_DEPTH: usize = 32;
/// The longest column name, in bytes.
pub const MAX_NAME: usize = 1024;

/// The resolution of a time, duration or timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Micros,
    Nanos,
}

impl Unit {
    /// The digits after the decimal point of a second.
    pub const fn digits(self) -> u32 {
        match self {
            Self::Micros => 6,
            Self::Nanos => 9,
        }
    }

    pub const fn per_second(self) -> i64 {
        10_i64.pow(self.digits())
    }
}

/// The type of a column. It prints and parses as it is written in a job file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    Binary,
    Date,
    Time(Unit),
    Duration(Unit),
    /// A wall-clock reading with no zone.
    Timestamp(Unit),
    /// An instant, held in UTC.
    TimestampTz(Unit),
    Json,
    List(Box<Type>),
    /// A fixed number of float32 values.
    Vector(u32),
    Struct(Vec<Field>),
    /// Bytes that only the named source type can interpret.
    Opaque(String),
}

/// How the values of a type lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Bits,
    /// This many bytes a row.
    Fixed(usize),
    /// Offsets into bytes.
    Bytes,
    /// Offsets into one child.
    List,
    Struct,
}

impl Type {
    pub fn layout(&self) -> Layout {
        match self {
            Self::Bool => Layout::Bits,
            Self::Int8 | Self::UInt8 => Layout::Fixed(1),
            Self::Int16 | Self::UInt16 => Layout::Fixed(2),
            Self::Int32 | Self::UInt32 | Self::Float32 | Self::Date => Layout::Fixed(4),
            Self::Int64
            | Self::UInt64
            | Self::Float64
            | Self::Time(_)
            | Self::Duration(_)
            | Self::Timestamp(_)
            | Self::TimestampTz(_) => Layout::Fixed(8),
            Self::Decimal { precision: ..=38, .. } => Layout::Fixed(16),
            Self::Decimal { .. } => Layout::Fixed(32),
            Self::Vector(size) => Layout::Fixed(*size as usize * 4),
            Self::String | Self::Binary | Self::Json | Self::Opaque(_) => Layout::Bytes,
            Self::List(_) => Layout::List,
            Self::Struct(_) => Layout::Struct,
        }
    }

    /// The smallest and largest value of an integer type.
    #[inline]
    pub fn integer_range(&self) -> Option<(i128, i128)> {
        Some(match self {
            Self::Int8 => (i8::MIN.into(), i8::MAX.into()),
            Self::Int16 => (i16::MIN.into(), i16::MAX.into()),
            Self::Int32 => (i32::MIN.into(), i32::MAX.into()),
            Self::Int64 => (i64::MIN.into(), i64::MAX.into()),
            Self::UInt8 => (0, u8::MAX.into()),
            Self::UInt16 => (0, u16::MAX.into()),
            Self::UInt32 => (0, u32::MAX.into()),
            Self::UInt64 => (0, u64::MAX.into()),
            _ => return None,
        })
    }

    pub fn is_number(&self) -> bool {
        self.integer_range().is_some() || matches!(self, Self::Float32 | Self::Float64 | Self::Decimal { .. })
    }

    /// The types of a list's item or a struct's fields.
    pub fn children(&self) -> Vec<&Type> {
        match self {
            Self::List(item) => vec![item],
            Self::Struct(fields) => fields.iter().map(|field| &field.ty).collect(),
            _ => Vec::new(),
        }
    }

    /// Checks the sizes and names within this type, but not those of its children.
    pub(crate) fn check(&self) -> Result<(), String> {
        match self {
            Self::Decimal { precision, scale } if !(1..=76).contains(precision) || scale > precision => {
                Err(format!("{self} is not valid: a decimal has 1 to 76 digits, and its scale is at most that"))
            }
            Self::Vector(size) if !(1..=65_536).contains(size) => {
                Err(format!("{self} is not valid: a vector has 1 to 65536 values"))
            }
            Self::Opaque(name) if name.len() > MAX_NAME => {
                Err(format!("the name of an opaque type is longer than {MAX_NAME} bytes"))
            }
            Self::Struct(fields) if fields.is_empty() => Err("a struct needs at least one field".into()),
            Self::Struct(fields) => Field::check_names(fields),
            _ => Ok(()),
        }
    }
}

/// A named column, or a member of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// Applies to whole columns. The members of a struct may always be NULL.
    pub nullable: bool,
}

impl Field {
    /// A field that may hold NULL.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, nullable: true }
    }

    /// Refuses too many fields, and names that are too long or that stand twice.
    pub fn check_names(fields: &[Field]) -> Result<(), String> {
        if fields.len() > MAX_COLUMNS {
            return Err(format!("there are {} columns, and the limit is {MAX_COLUMNS}", fields.len()));
        }
        let mut seen = std::collections::BTreeSet::new();
        for Field { name, .. } in fields {
            if name.len() > MAX_NAME {
                return Err(format!("the column name {} is longer than {MAX_NAME} bytes", crate::excerpt(name)));
            }
            if !seen.insert(name) {
                return Err(format!("the column name {} stands twice", crate::excerpt(name)));
            }
        }
        Ok(())
    }

    /// The position of the column `name`, or a message that suggests the nearest one.
    pub fn find(fields: &[Field], name: &str) -> Result<usize, String> {
        fields
            .iter()
            .position(|field| field.name == name)
            .ok_or_else(|| crate::no_such("column", name, fields.iter().map(|field| field.name.as_str())))
    }
}
