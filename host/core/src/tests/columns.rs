//! Random types, and columns of them in which extremes and NULLs are common.

use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::types::{Decimal, I256};
use crate::{Builder, Column, Field, Type, Unit, Value};

pub fn any_type() -> impl Strategy<Value = Type> + Clone {
    use Type as T;
    let timed =
        [Unit::Micros, Unit::Nanos].map(|it| [T::Time(it), T::Duration(it), T::Timestamp(it), T::TimestampTz(it)]);
    let integers = [T::Int8, T::Int16, T::Int32, T::Int64, T::UInt8, T::UInt16, T::UInt32, T::UInt64];
    let others = [T::Bool, T::Float32, T::Float64, T::String, T::Binary, T::Date, T::Json, T::Opaque("point".into())];
    let precision = prop_oneof![1..=21_u8, 1..=76_u8];
    let leaf = prop_oneof![
        8 => select([timed.as_flattened(), &integers, &others, &[T::Vector(1), T::Vector(3)]].concat()),
        2 => (precision, prop_oneof![0..3_u8, 0..=76_u8]).prop_map(|(precision, scale)| T::Decimal { precision, scale: scale.min(precision) }),
    ];
    let nested = leaf.clone().prop_recursive(3, 8, 3, |inner| {
        let members =
            |types: Vec<_>| ["a", "b c", "é"].into_iter().zip(types).map(|(name, ty)| Field::new(name, ty)).collect();
        prop_oneof![
            inner.clone().prop_map(|item| T::List(item.into())),
            vec(inner, 1..=3).prop_map(move |types| T::Struct(members(types))),
        ]
    });
    prop_oneof![2 => leaf, 1 => nested].boxed()
}

fn between(min: i128, max: i128) -> BoxedStrategy<i128> {
    let any_size = (min..=max, 0..64).prop_map(|(number, shift)| number >> shift);
    let round = (min..=max, 0..20_u32).prop_map(|(number, zeros)| number - number % 10_i128.pow(zeros));
    prop_oneof![select(vec![min, min + 1, 0, 1, max - 1, max]), any_size, round].boxed()
}

fn any_value(ty: &Type) -> BoxedStrategy<Value<'static>> {
    fn of<T: Debug>(
        from: impl Strategy<Value = T> + 'static,
        make: impl Fn(T) -> Value<'static> + 'static,
    ) -> BoxedStrategy<Value<'static>> {
        prop::option::weighted(0.85, from.prop_map(make)).prop_map(Value::from).boxed()
    }
    let long = || between(i64::MIN.into(), i64::MAX.into()).prop_map(|number| number as i64);
    match *ty {
        Type::Bool => of(any::<bool>(), Value::Bool),
        Type::UInt64 => of(between(0, u64::MAX.into()), |number| Value::UInt(number as u64)),
        Type::Float32 => of(prop_oneof![prop::num::f32::ANY, long().prop_map(|it| it as f32)], Value::Float32),
        Type::Float64 => of(prop_oneof![prop::num::f64::ANY, long().prop_map(|it| it as f64)], Value::Float),
        Type::Decimal { precision, scale } => {
            let units =
                proptest::string::string_regex(&format!("-?(9{{{precision}}}|[0-9]{{1,{precision}}})")).unwrap();
            of(units, move |units| Decimal::new(units.parse::<I256>().unwrap(), scale).into())
        }
        Type::String => of("[a \"\\\\\n\0é😀]{0,5}|-?[0-9]{1,20}(\\.[0-9]{1,3})?|null", Value::from),
        Type::Json => {
            of(select(&["1.10", "\"é\\n\"", "[1,null]", "{\"a\":2}", "true"][..]), |it| Value::Json(it.into()))
        }
        Type::Binary | Type::Opaque(_) => of(vec(any::<u8>(), 0..5), Value::from),
        Type::Date => of(between(i32::MIN.into(), i32::MAX.into()), |days| Value::Date(days as i32)),
        Type::Time(unit) => of(between(0, (86_400 * unit.per_second()).into()), move |it| Value::Time(it as i64, unit)),
        Type::Duration(unit) => of(long(), move |it| Value::Duration(it, unit)),
        Type::Timestamp(unit) => of(long(), move |it| Value::Timestamp(it, unit)),
        Type::TimestampTz(unit) => of(long(), move |it| Value::TimestampTz(it, unit)),
        Type::Vector(size) => of(vec(prop::num::f32::ANY, size as usize), Value::Vector),
        Type::List(ref item) => of(vec(any_value(item), 0..4), Value::List),
        Type::Struct(ref fields) => {
            let member = |field: &Field| (Just(field.name.clone().into()), any_value(&field.ty));
            of(Vec::from_iter(fields.iter().map(member)), Value::Struct)
        }
        _ => {
            let (min, max) = ty.integer_range().unwrap();
            of(between(min, max), |number| Value::Int(number as i64))
        }
    }
}

/// A type, and some values of it.
pub fn any_values() -> impl Strategy<Value = (Type, Vec<Value<'static>>)> {
    any_type().prop_flat_map(|ty| (Just(ty.clone()), vec(any_value(&ty), 0..24)))
}

pub fn column(ty: &Type, values: &[Value<'_>]) -> Column<'static> {
    let mut builder = Builder::new(ty);
    values.iter().for_each(|value| builder.push(value.clone()).unwrap());
    builder.finish()
}
