//! INT96 timestamps. Their range needs microseconds and their precision nanoseconds, so they are read both ways.

use std::error::Error;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, FieldRef, TimeUnit};
use cofferdam_core::{Type, Unit};
use parquet::basic::Type as Physical;
use parquet::schema::types::SchemaDescriptor;

use super::arrays::ticks;

/// The file's [plain](super::arrays::plain) fields, with each INT96 in `unit`.
pub(super) fn read_in(unit: TimeUnit, fields: &[FieldRef], schema: &SchemaDescriptor) -> Vec<FieldRef> {
    fn retyped(field: &FieldRef, unit: TimeUnit, leaves: &mut impl Iterator<Item = Physical>) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::List(item) => DataType::List(retyped(item, unit, leaves)),
            DataType::Map(entries, sorted) => DataType::Map(retyped(entries, unit, leaves), *sorted),
            DataType::Struct(members) => DataType::Struct(members.iter().map(|it| retyped(it, unit, leaves)).collect()),
            leaf => match (leaf, leaves.next()) {
                (DataType::Timestamp(_, zone), Some(Physical::INT96)) => DataType::Timestamp(unit, zone.clone()),
                _ => leaf.clone(),
            },
        };
        Arc::new((**field).clone().with_data_type(data_type))
    }
    let mut leaves = schema.columns().iter().map(|leaf| leaf.physical_type());
    fields.iter().map(|field| retyped(field, unit, &mut leaves)).collect()
}

pub(super) fn has_nanos(ty: &Type) -> bool {
    matches!(ty, Type::Timestamp(Unit::Nanos) | Type::TimestampTz(Unit::Nanos))
        || ty.children().into_iter().any(has_nanos)
}

/// For each row of a column read both ways, whether the chosen unit would change it.
pub(super) fn changes(micros: &ArrayRef, nanos: &ArrayRef, in_nanos: bool) -> Result<Vec<bool>, Box<dyn Error>> {
    let in_lists = |items: Vec<bool>, offsets: &[i32]| {
        offsets.windows(2).map(|ends| items[ends[0] as usize..ends[1] as usize].contains(&true)).collect()
    };
    let mut changed = vec![false; micros.len()];
    match micros.data_type() {
        same if same == nanos.data_type() => {}
        DataType::List(_) => {
            let (micros, nanos) = (micros.as_list::<i32>(), nanos.as_list::<i32>());
            changed = in_lists(changes(micros.values(), nanos.values(), in_nanos)?, micros.offsets());
        }
        DataType::Map(..) => {
            let entries = |map: &ArrayRef| Arc::new(map.as_map().entries().clone()) as ArrayRef;
            changed = in_lists(changes(&entries(micros), &entries(nanos), in_nanos)?, micros.as_map().offsets());
        }
        DataType::Struct(_) => {
            for (micros, nanos) in micros.as_struct().columns().iter().zip(nanos.as_struct().columns()) {
                changed.iter_mut().zip(changes(micros, nanos, in_nanos)?).for_each(|(any, this)| *any |= this);
            }
        }
        _ => {
            let is_changed = |(micros, nanos): (&i64, &i64)| {
                // Nanoseconds wrap around outside their range.
                let rest = nanos.wrapping_sub(micros.wrapping_mul(1000));
                if in_nanos {
                    micros.checked_mul(1000).and_then(|it| it.checked_add(rest)).is_none()
                } else {
                    rest != 0
                }
            };
            changed = ticks(micros)?.values().iter().zip(ticks(nanos)?.values()).map(is_changed).collect();
        }
    }
    Ok(changed.into_iter().enumerate().map(|(row, is_changed)| is_changed && micros.is_valid(row)).collect())
}
