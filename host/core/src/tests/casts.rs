use proptest::collection::vec;
use proptest::prelude::*;

use super::columns::{any_type, any_values, column};
use crate::{Field, Type, Unit, Value, can_cast, cast, cast_is_lossless, to_arrow, view};

/// The sign, significant digits and exponent of a written number.
fn number(text: &str) -> String {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches(['-', '0']);
    let exponent = exponent.parse::<i64>().unwrap() + digits.len() as i64 - fraction.len() as i64;
    match digits.trim_end_matches('0') {
        "" => "0".into(),
        digits => format!("{}0.{digits}e{exponent}", if text.starts_with('-') { "-" } else { "" }),
    }
}

/// What a value means, whatever its type. A float stands for its exact value and, except beside an
/// integer, also for the shortest digits that lead to it.
fn meanings(value: &Value<'_>, other: &Value<'_>) -> Vec<String> {
    let float = |wide: f64| match other {
        _ if !wide.is_finite() => vec![value.to_string()],
        Value::Int(_) | Value::UInt(_) => vec![number(&format!("{wide:.1100}"))],
        _ => vec![number(&format!("{wide:.1100}")), number(&value.to_string())],
    };
    let nanos =
        |count: i64, unit: Unit| (i128::from(count) * i128::from(1_000_000_000 / unit.per_second())).to_string();
    vec![match *value {
        Value::Float(wide) => return float(wide),
        Value::Float32(narrow) => return float(narrow.into()),
        Value::Bool(flag) => number(if flag { "1" } else { "0" }),
        Value::Int(_) | Value::UInt(_) | Value::Decimal(_) => number(&value.to_string()),
        Value::Time(count, unit) | Value::Duration(count, unit) => nanos(count, unit),
        Value::Date(i32::MAX) | Value::Timestamp(i64::MAX, _) | Value::TimestampTz(i64::MAX, _) => "never".into(),
        Value::Date(i32::MIN) | Value::Timestamp(i64::MIN, _) | Value::TimestampTz(i64::MIN, _) => "always".into(),
        Value::Date(days) => (i128::from(days) * 86_400_000_000_000).to_string(),
        Value::Timestamp(count, unit) | Value::TimestampTz(count, unit) => nanos(count, unit),
        _ => value.to_string(),
    }]
}

fn items<'a>(value: &Value<'a>) -> Option<Vec<Value<'a>>> {
    match value {
        Value::List(items) => Some(items.clone()),
        Value::Vector(items) => Some(items.iter().copied().map(Value::Float32).collect()),
        _ => None,
    }
}

fn is_same(before: &Value<'_>, after: &Value<'_>) -> bool {
    if let Some((before, after)) = items(before).zip(items(after)) {
        return before.len() == after.len() && before.iter().zip(&after).all(|(before, after)| is_same(before, after));
    }
    match (before, after) {
        (Value::Null, _) | (_, Value::Null) => before == after,
        (Value::Struct(before), Value::Struct(after)) => {
            before.len() <= after.len() && before.iter().zip(after).all(|(before, after)| is_same(&before.1, &after.1))
        }
        (Value::String(text), Value::Binary(bytes)) | (Value::Binary(bytes), Value::String(text)) => {
            text.as_bytes() == &**bytes
        }
        (_, Value::String(text)) => *text == before.to_string(),
        (Value::String(text), Value::Int(_) | Value::UInt(_) | Value::Decimal(_)) => {
            meanings(after, before).contains(&number(text))
        }
        // The text and JSON forms have round trips of their own.
        (Value::String(_) | Value::Json(_), _) | (_, Value::Json(_)) => true,
        _ => meanings(before, after).iter().any(|meaning| meanings(after, before).contains(meaning)),
    }
}

/// Whether the items and members within the two can be cast, too.
fn is_castable(from: &Type, to: &Type) -> bool {
    let within = |ty: &Type| match ty {
        Type::Vector(_) => vec![Type::Float32],
        _ => ty.children().into_iter().cloned().collect(),
    };
    can_cast(from, to) && within(from).iter().zip(&within(to)).all(|(from, to)| is_castable(from, to))
}

proptest! {
    #![proptest_config(super::seeded(1000))]

    #[test]
    fn a_cast_keeps_a_value_or_rejects_its_row((from, values) in any_values(), targets in vec(any_type(), 30)) {
        let array = to_arrow(column(&from, &values));
        for to in targets.into_iter().filter(|to| is_castable(&from, to)) {
            let mut rejected = Vec::new();
            let result = cast(&array, &from, &Field::new("a", to.clone()), &mut rejected);
            prop_assert!(rejected.is_empty() || !cast_is_lossless(&from, &to), "{from} to {to}: {rejected:?}");
            prop_assert_eq!(result.len(), values.len());
            for (row, (before, after)) in values.iter().zip(view(&result, &to).values()).enumerate() {
                let is_rejected = rejected.iter().any(|rejection| rejection.row as usize == row);
                // Text is read as JSON by nested types, and `null` is then NULL.
                let is_null_word = before.to_string().contains("null") && matches!(to, Type::List(_) | Type::Vector(_) | Type::Struct(_));
                let expected = if is_rejected { &Value::Null } else { before };
                prop_assert!(is_null_word || is_same(expected, &after), "{from} to {to}: {before:?} became {after:?}");
            }
        }
    }
}

#[test]
fn a_boolean_fits_any_kind_of_number() {
    for (to, expected) in [("int8", "1"), ("float64", "1.0"), ("decimal(3,1)", "1.0")] {
        let to: Type = to.parse().unwrap();
        assert_eq!(column(&to, &[true.into()]).get(0).to_string(), expected);
    }
}
