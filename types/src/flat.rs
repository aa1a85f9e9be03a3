//! Fields as they cross the sandbox: WIT has no recursive types, so children follow their parent.

use crate::{Field, MAX_COLUMNS, MAX_DEPTH, Type};

/// One field without its children.
#[derive(Clone, Debug)]
pub struct FlatField {
    pub name: String,
    pub shape: Shape,
    pub nullable: bool,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Leaf(Type),
    List,
    Struct(u32),
}

/// Lists `fields` and their children in pre-order.
pub fn flatten(fields: &[Field]) -> Vec<FlatField> {
    let mut flat = Vec::new();
    for Field { name, ty, nullable } in fields {
        let (shape, children) = match ty {
            Type::List(item) => (Shape::List, flatten(&[Field::new("item", (**item).clone())])),
            Type::Struct(members) => (Shape::Struct(members.len() as u32), flatten(members)),
            leaf => (Shape::Leaf(leaf.clone()), Vec::new()),
        };
        flat.push(FlatField { name: name.clone(), shape, nullable: *nullable });
        flat.extend(children);
    }
    flat
}

/// The reverse of [`flatten`]. It trusts nothing about its input.
pub fn unflatten(flat: Vec<FlatField>) -> Result<Vec<Field>, String> {
    if flat.len() > MAX_COLUMNS {
        return Err(format!("there are {} fields, and the limit is {MAX_COLUMNS}", flat.len()));
    }
    let mut rest = flat.into_iter();
    let mut fields = Vec::new();
    while rest.len() > 0 {
        fields.push(take_field(&mut rest, 0)?);
    }
    Field::check_names(&fields).map(|()| fields)
}

fn take_field(rest: &mut impl Iterator<Item = FlatField>, depth: usize) -> Result<Field, String> {
    if depth > MAX_DEPTH {
        return Err(format!("fields nest more than {MAX_DEPTH} deep"));
    }
    let FlatField { name, shape, nullable } = rest.next().ok_or("a list or struct lacks its children")?;
    let ty = match shape {
        Shape::Leaf(ty) => ty,
        Shape::List => Type::List(take_field(rest, depth + 1)?.ty.into()),
        Shape::Struct(count) => {
            Type::Struct((0..count).map(|_| take_field(rest, depth + 1)).collect::<Result<_, _>>()?)
        }
    };
    ty.check()?;
    Ok(Field { name, ty, nullable: nullable || depth > 0 })
}

/// Converts between [`FlatField`] and the `field` record of generated bindings. The host's and
/// the guest's generators give different Rust types of the same shape.
#[doc(hidden)]
#[macro_export]
macro_rules! wit_field_conversions {
    ($wit:ident) => {
        $crate::wit_field_conversions!($wit,
            [Bool Boolean, Int8 Int8, Int16 Int16, Int32 Int32, Int64 Int64, UInt8 Uint8, UInt16 Uint16,
             UInt32 Uint32, UInt64 Uint64, Float32 Float32, Float64 Float64, String Utf8, Binary Binary,
             Date Date, Json Json],
            [Time Time, Duration Duration, Timestamp Timestamp, TimestampTz Timestamptz]);
    };
    ($wit:ident, [$($plain:ident $wit_plain:ident),*], [$($timed:ident $wit_timed:ident),*]) => {
        pub(crate) fn fields_to_wit(fields: &[$crate::Field]) -> Vec<$wit::Field> {
            use $crate::{Shape, Type, Unit};
            let convert = |field: $crate::FlatField| $wit::Field {
                name: field.name,
                nullable: field.nullable,
                data_type: match field.shape {
                    $(Shape::Leaf(Type::$plain) => $wit::DataType::$wit_plain,)*
                    $(Shape::Leaf(Type::$timed(Unit::Micros)) => $wit::DataType::$wit_timed($wit::TimeUnit::Micros),
                      Shape::Leaf(Type::$timed(Unit::Nanos)) => $wit::DataType::$wit_timed($wit::TimeUnit::Nanos),)*
                    Shape::Leaf(Type::Decimal { precision, scale }) => {
                        $wit::DataType::Decimal($wit::DecimalSize { precision, scale })
                    }
                    Shape::Leaf(Type::Vector(size)) => $wit::DataType::Vector(size),
                    Shape::Leaf(Type::Opaque(name)) => $wit::DataType::Opaque(name),
                    Shape::Leaf(Type::List(_) | Type::Struct(_)) => unreachable!("`flatten` gives no nested leaf"),
                    Shape::List => $wit::DataType::List,
                    Shape::Struct(count) => $wit::DataType::Struct(count),
                },
            };
            $crate::flatten(fields).into_iter().map(convert).collect()
        }

        pub(crate) fn fields_from_wit(fields: Vec<$wit::Field>) -> ::std::result::Result<Vec<$crate::Field>, String> {
            use $crate::{Shape, Type, Unit};
            let convert = |field: $wit::Field| $crate::FlatField {
                name: field.name,
                nullable: field.nullable,
                shape: match field.data_type {
                    $($wit::DataType::$wit_plain => Shape::Leaf(Type::$plain),)*
                    $($wit::DataType::$wit_timed($wit::TimeUnit::Micros) => Shape::Leaf(Type::$timed(Unit::Micros)),
                      $wit::DataType::$wit_timed($wit::TimeUnit::Nanos) => Shape::Leaf(Type::$timed(Unit::Nanos)),)*
                    $wit::DataType::Decimal(size) => {
                        Shape::Leaf(Type::Decimal { precision: size.precision, scale: size.scale })
                    }
                    $wit::DataType::Vector(size) => Shape::Leaf(Type::Vector(size)),
                    $wit::DataType::Opaque(name) => Shape::Leaf(Type::Opaque(name)),
                    $wit::DataType::List => Shape::List,
                    $wit::DataType::Struct(count) => Shape::Struct(count),
                },
            };
            $crate::unflatten(fields.into_iter().map(convert).collect())
        }
    };
}
