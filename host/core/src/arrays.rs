//! Passes between Arrow arrays and [`Column`]s without copying their values.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, TimeUnit};
use cofferdam_types::{Buffers, Column, Layout, Type, Unit};

const _: () = assert!(cfg!(target_endian = "little"), "Arrow buffers go to nodes as they are");

/// The one Arrow type that holds columns of `ty`.
pub fn arrow_type(ty: &Type) -> DataType {
    let unit = |unit: &Unit| match unit {
        Unit::Micros => TimeUnit::Microsecond,
        Unit::Nanos => TimeUnit::Nanosecond,
    };
    let item = |ty: &Type| Arc::new(arrow_schema::Field::new("element", arrow_type(ty), true));
    match ty {
        Type::Bool => DataType::Boolean,
        Type::Int8 => DataType::Int8,
        Type::Int16 => DataType::Int16,
        Type::Int32 => DataType::Int32,
        Type::Int64 => DataType::Int64,
        Type::UInt8 => DataType::UInt8,
        Type::UInt16 => DataType::UInt16,
        Type::UInt32 => DataType::UInt32,
        Type::UInt64 => DataType::UInt64,
        Type::Float32 => DataType::Float32,
        Type::Float64 => DataType::Float64,
        Type::Decimal { precision: precision @ ..=38, scale } => DataType::Decimal128(*precision, *scale as i8),
        Type::Decimal { precision, scale } => DataType::Decimal256(*precision, *scale as i8),
        Type::String | Type::Json => DataType::Utf8,
        Type::Binary | Type::Opaque(_) => DataType::Binary,
        Type::Date => DataType::Date32,
        Type::Time(of) => DataType::Time64(unit(of)),
        Type::Duration(of) => DataType::Duration(unit(of)),
        Type::Timestamp(of) => DataType::Timestamp(unit(of), None),
        Type::TimestampTz(of) => DataType::Timestamp(unit(of), Some("UTC".into())),
        Type::List(of) => DataType::List(item(of)),
        Type::Vector(size) => DataType::FixedSizeList(item(&Type::Float32), *size as i32),
        Type::Struct(fields) => DataType::Struct(
            fields.iter().map(|field| arrow_schema::Field::new(&field.name, arrow_type(&field.ty), true)).collect(),
        ),
    }
}

pub fn to_arrow(column: Column<'_>) -> ArrayRef {
    let data_type = arrow_type(column.ty());
    make_array(array_data(data_type, &mut column.into_buffers().into_iter()))
}

#[expect(unsafe_code, reason = "Arrow's own check would read all text a second time")]
fn array_data<'a>(data_type: DataType, rest: &mut impl Iterator<Item = Buffers<'a>>) -> ArrayData {
    let Buffers { len, validity, offsets, values } = rest.next().expect("a column has buffers for each of its fields");
    let (offsets, values) = (Buffer::from_vec(offsets.into_owned()), Buffer::from_vec(values.into_owned()));
    let builder = ArrayData::builder(data_type.clone())
        .len(len)
        .null_bit_buffer((!validity.is_empty()).then(|| Buffer::from_vec(validity.into_owned())))
        .align_buffers(true);
    let builder = match data_type {
        DataType::Utf8 | DataType::Binary => builder.add_buffer(offsets).add_buffer(values),
        DataType::List(item) => builder.add_buffer(offsets).add_child_data(array_data(item.data_type().clone(), rest)),
        DataType::Struct(fields) => {
            builder.child_data(fields.iter().map(|field| array_data(field.data_type().clone(), rest)).collect())
        }
        DataType::FixedSizeList(..) => {
            let floats =
                ArrayData::builder(DataType::Float32).len(values.len() / 4).add_buffer(values).align_buffers(true);
            builder.add_child_data(floats.build().expect("any four bytes are a float"))
        }
        _ => builder.add_buffer(values),
    };
    // SAFETY: a `Column` upholds Arrow's rules for its type, and the buffers are aligned above.
    unsafe { builder.build_unchecked() }
}

/// Borrows `array`, which must have the Arrow type of `ty`, as a column. Of a slice it holds
/// only the slice's own rows.
#[expect(unsafe_code, reason = "an Arrow array is valid by construction")]
pub fn view<'a>(array: &'a dyn Array, ty: &Type) -> Column<'a> {
    let mut buffers = Vec::with_capacity(1);
    collect_buffers(array, ty, 0, array.len(), &mut buffers);
    // SAFETY: text is taken only from `StringArray`s, cut at their own offsets.
    unsafe { Column::new_unchecked(ty, buffers) }.expect("each field gave its buffers")
}

fn collect_buffers<'a>(array: &'a dyn Array, ty: &Type, start: usize, len: usize, out: &mut Vec<Buffers<'a>>) {
    let bits = |bits: &BooleanBuffer| Cow::<[u8]>::Owned(bits.slice(start, len).sliced()[..len.div_ceil(8)].to_vec());
    let validity =
        array.nulls().filter(|nulls| nulls.null_count() > 0).map(|nulls| bits(nulls.inner())).unwrap_or_default();
    let mut push = |offsets, values| out.push(Buffers { len, validity: validity.clone(), offsets, values });
    let rebase = |offsets: &'a arrow_buffer::OffsetBuffer<i32>| {
        let offsets = &offsets.inner().inner().typed_data::<u32>()[start..=start + len];
        let first = offsets[0];
        let rebased =
            if first == 0 { Cow::Borrowed(offsets) } else { offsets.iter().map(|offset| offset - first).collect() };
        (rebased, first as usize..offsets[len] as usize)
    };
    match ty.layout() {
        Layout::Bits => push(Cow::default(), bits(array.as_boolean().values())),
        Layout::Fixed(width) => {
            let array = array.as_fixed_size_list_opt().map_or(array, |vectors| vectors.values());
            let values = arrow_array::downcast_primitive_array!(
                array => array.values().inner().as_slice(),
                other => unreachable!("a {ty} column is held as {other}"),
            );
            push(Cow::default(), values[start * width..(start + len) * width].into());
        }
        Layout::Bytes => {
            let (offsets, values) = if matches!(ty, Type::String | Type::Json) {
                (array.as_string::<i32>().offsets(), array.as_string::<i32>().value_data())
            } else {
                (array.as_binary::<i32>().offsets(), array.as_binary::<i32>().value_data())
            };
            let (offsets, range) = rebase(offsets);
            push(offsets, values[range].into());
        }
        Layout::List => {
            let list = array.as_list::<i32>();
            let (offsets, range) = rebase(list.offsets());
            push(offsets, Cow::default());
            collect_buffers(list.values(), ty.children()[0], range.start, range.len(), out);
        }
        Layout::Struct => {
            push(Cow::default(), Cow::default());
            for (member, ty) in array.as_struct().columns().iter().zip(ty.children()) {
                collect_buffers(member, ty, start, len, out);
            }
        }
    }
}
