//! Brings the many Arrow types that a Parquet file can hold to the few that columns have.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Date64Type, Float16Type, Float32Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, FixedSizeListArray, Int64Array, ListArray, StringArray, StructArray, make_array,
    new_null_array,
};
use arrow_schema::{DataType, FieldRef, TimeUnit};
use cofferdam_core::{Field, Type, Unit, arrow_type};

/// The plainest layout in which the Parquet reader can deliver a field.
pub(super) fn plain(field: &FieldRef) -> FieldRef {
    fn plain_type(data_type: &DataType) -> DataType {
        match data_type {
            DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
            DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
            DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
                DataType::Decimal128(*precision, *scale)
            }
            DataType::Decimal256(precision @ ..=38, scale) => DataType::Decimal128(*precision, *scale),
            DataType::Dictionary(_, values) => plain_type(values),
            DataType::FixedSizeList(item, 1..=65_536) if *item.data_type() == DataType::Float32 => data_type.clone(),
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => DataType::List(plain(item)),
            DataType::Struct(members) => DataType::Struct(members.iter().map(plain).collect()),
            DataType::Map(entries, sorted) => DataType::Map(plain(entries), *sorted),
            other => other.clone(),
        }
    }
    Arc::new((**field).clone().with_data_type(plain_type(field.data_type())))
}

/// The column type for a plain Arrow type, if there is one that holds all its values.
pub(super) fn column_type(data_type: &DataType) -> Option<Type> {
    let unit = |unit: &TimeUnit| if *unit == TimeUnit::Nanosecond { Unit::Nanos } else { Unit::Micros };
    Some(match data_type {
        DataType::Boolean => Type::Bool,
        DataType::Int8 => Type::Int8,
        DataType::Int16 => Type::Int16,
        DataType::Int32 => Type::Int32,
        DataType::Int64 => Type::Int64,
        DataType::UInt8 => Type::UInt8,
        DataType::UInt16 => Type::UInt16,
        DataType::UInt32 => Type::UInt32,
        DataType::UInt64 => Type::UInt64,
        DataType::Float16 | DataType::Float32 => Type::Float32,
        DataType::Float64 => Type::Float64,
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Type::Decimal { precision: *precision, scale: (*scale).try_into().ok()? }
        }
        DataType::Utf8 | DataType::Null => Type::String,
        DataType::Binary | DataType::FixedSizeBinary(_) => Type::Binary,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time32(of) | DataType::Time64(of) => Type::Time(unit(of)),
        DataType::Duration(of) => Type::Duration(unit(of)),
        DataType::Timestamp(of, None) => Type::Timestamp(unit(of)),
        DataType::Timestamp(of, Some(_)) => Type::TimestampTz(unit(of)),
        DataType::List(item) | DataType::Map(item, _) => Type::List(column_type(item.data_type())?.into()),
        DataType::FixedSizeList(_, size) => Type::Vector(*size as u32),
        DataType::Struct(members) => Type::Struct(
            members
                .iter()
                .map(|member| Some(Field::new(member.name(), column_type(member.data_type())?)))
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}

type Converted = Result<ArrayRef, Box<dyn std::error::Error>>;

/// `array`, whose [`column_type`] is `ty`, in the Arrow type that columns of `ty` have.
pub(super) fn convert(array: &ArrayRef, ty: &Type) -> Converted {
    let wanted = arrow_type(ty);
    Ok(match (array.data_type(), &wanted) {
        (DataType::FixedSizeList(..), DataType::FixedSizeList(item, size)) => {
            let vectors = array.as_fixed_size_list();
            if vectors.values().null_count() > 0 && vectors.iter().flatten().any(|vector| vector.null_count() > 0) {
                return Err("a vector holds a NULL".into());
            }
            Arc::new(FixedSizeListArray::try_new(
                item.clone(),
                *size,
                vectors.values().clone(),
                array.nulls().cloned(),
            )?)
        }
        (DataType::List(_) | DataType::Map(..), DataType::List(item)) => {
            let (offsets, items) = match array.as_map_opt() {
                Some(map) => (map.offsets(), Arc::new(map.entries().clone()) as ArrayRef),
                None => (array.as_list::<i32>().offsets(), array.as_list::<i32>().values().clone()),
            };
            Arc::new(ListArray::try_new(
                item.clone(),
                offsets.clone(),
                convert(&items, ty.children()[0])?,
                array.nulls().cloned(),
            )?)
        }
        (DataType::Struct(_), DataType::Struct(members)) => {
            let columns = array.as_struct().columns().iter().zip(ty.children()).map(|(member, ty)| convert(member, ty));
            Arc::new(StructArray::try_new(members.clone(), columns.collect::<Result<_, _>>()?, array.nulls().cloned())?)
        }
        (found, _) if *found == wanted => array.clone(),
        (DataType::Null, _) => new_null_array(&wanted, array.len()),
        (DataType::Float16, _) => {
            Arc::new(array.as_primitive::<Float16Type>().unary::<_, Float32Type>(|half| half.to_f32()))
        }
        (DataType::FixedSizeBinary(_), DataType::Utf8) => {
            let text = |bytes: &[u8]| uuid::Uuid::from_slice(bytes).map(|uuid| uuid.to_string());
            let texts = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(text).transpose());
            Arc::new(texts.collect::<Result<StringArray, _>>()?)
        }
        (DataType::FixedSizeBinary(_), _) => Arc::new(array.as_fixed_size_binary().iter().collect::<BinaryArray>()),
        (DataType::Date64, _) => {
            Arc::new(array.as_primitive::<Date64Type>().try_unary::<_, Date32Type, _>(|millis| {
                i32::try_from(millis / 86_400_000)
                    .ok()
                    .filter(|_| millis % 86_400_000 == 0)
                    .ok_or("a date is not a whole day")
            })?)
        }
        (DataType::Time32(unit) | DataType::Duration(unit) | DataType::Timestamp(unit, _), _) => {
            let factor = match unit {
                TimeUnit::Second => 1_000_000,
                TimeUnit::Millisecond => 1000,
                TimeUnit::Microsecond | TimeUnit::Nanosecond => 1,
            };
            let scale = |ticks: i64| ticks.checked_mul(factor).ok_or("a time is out of range");
            retag(&ticks(array)?.try_unary::<_, Int64Type, _>(scale)?, wanted)?
        }
        (found, _) => return Err(format!("{found} cannot be read as {ty}").into()),
    })
}

fn retag(array: &dyn Array, data_type: DataType) -> Converted {
    Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
}

/// The stored numbers of a time, duration or timestamp array.
pub(super) fn ticks(array: &ArrayRef) -> Result<Int64Array, Box<dyn std::error::Error>> {
    Ok(match array.data_type() {
        DataType::Time32(_) => retag(array, DataType::Int32)?.as_primitive::<Int32Type>().unary(i64::from),
        _ => retag(array, DataType::Int64)?.as_primitive().clone(),
    })
}
