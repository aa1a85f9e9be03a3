//! Whatever the host accepts from a node is valid Arrow, agrees with the plan, and can be printed.
//!
//! Random bytes would fail the first length check, so the input picks a well-formed plan and
//! answer, and then what to damage in them.

use arbitrary::{Result, Unstructured};
use cofferdam_core::types::{Buffers, FlatField, Layout, NodePlan, Shape, flatten, unflatten};
use cofferdam_core::{Column, Field, Rejection, Type, arrow_type, view};
use cofferdam_sandbox::{Answer, RawAnswer};

const NAMES: [&str; 6] = ["a", "b", "c", "d", "", "\"é\n"];
const PLAIN_TYPES: &str = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 string binary \
    date time time_ns duration duration_ns timestamp timestamp_ns timestamptz timestamptz_ns json opaque(x)";
const TEXTS: [&str; 8] = ["1", "null", "\"é订😀\"", " {\"a\":\n[1e999]} ", "\"\\ud800\"", "[]", "true", ""];

/// Tells whether an answer with values in it was accepted.
pub fn check(input: &[u8]) -> bool {
    run(&mut Unstructured::new(input)).unwrap_or(false)
}

fn run(dice: &mut Unstructured) -> Result<bool> {
    let (Ok(input), Ok(writes)) = (unflatten(flat_fields(dice)?), unflatten(flat_fields(dice)?)) else {
        return Ok(false);
    };
    assert_eq!(unflatten(flatten(&writes)).as_ref(), Ok(&writes));
    let plan = NodePlan {
        writes,
        drops: rarely(dice, name)?,
        renames: rarely(dice, |dice| Ok((name(dice)?, name(dice)?)))?,
        order: rarely(dice, name)?,
        filters: dice.arbitrary()?,
        fans_out: dice.arbitrary()?,
        ..NodePlan::default()
    };
    let Ok(output) = plan.output(&input) else { return Ok(false) };
    Field::check_names(&Vec::from_iter(output.into_iter().map(|(field, _)| field))).unwrap();

    let rows = dice.int_in_range(0..=20)?;
    let answer = raw_answer(dice, &plan, rows)?;
    Ok(answer.check(&plan, &input, rows).is_ok_and(|answer| {
        check_rows(&answer, &plan, rows);
        check_columns(&answer, &plan, &input, rows);
        answer.columns.iter().flatten().any(|array| !array.is_empty())
    }))
}

fn check_rows(answer: &Answer, plan: &NodePlan, rows: usize) {
    let rejected = Vec::from_iter(answer.rejected.iter().map(|rejection| rejection.row));
    assert!(rejected.iter().chain(answer.origin.iter().flatten()).all(|row| (*row as usize) < rows));
    assert!(answer.rejected.iter().all(|rejection| !rejection.reason.contains(char::is_control)));
    let Some(origin) = &answer.origin else { return };
    assert!(origin.is_sorted());
    for row in 0..rows as u32 {
        let count = |rows: &[u32]| rows.iter().filter(|it| **it == row).count();
        match (count(origin), count(&rejected)) {
            (1, 0) | (0, 1) => {}
            (0, 0) => assert!(plan.filters),
            (_, rejections) => assert!(plan.fans_out && rejections == 0),
        }
    }
}

fn check_columns(answer: &Answer, plan: &NodePlan, input: &[Field], rows: usize) {
    assert_eq!(answer.columns.len(), plan.writes.len());
    for (field, array) in plan.writes.iter().zip(&answer.columns) {
        let Some(array) = array else {
            assert!(input.iter().any(|kept| kept.name == field.name && kept.ty == field.ty));
            continue;
        };
        array.to_data().validate_full().unwrap();
        assert_eq!(*array.data_type(), arrow_type(&field.ty));
        assert_eq!(array.len(), answer.origin.as_ref().map_or(rows, Vec::len));
        let column = Column::new(&field.ty, view(array, &field.ty).into_buffers()).unwrap();
        for (row, value) in column.values().enumerate() {
            let is_rejected = answer.origin.is_none() && answer.rejected.iter().any(|it| it.row as usize == row);
            assert!(field.nullable || is_rejected || !column.is_null(row));
            let (mut text, mut json) = (Vec::new(), Vec::new());
            value.write_text(&mut text);
            value.write_json(&mut json);
            String::from_utf8(text).unwrap();
            assert!(!json.contains(&b'\n'));
            serde_json::from_slice::<&serde_json::value::RawValue>(&json).unwrap();
        }
    }
}

/// Input that has run out reads as zeros, which must mean "no".
fn one_in(dice: &mut Unstructured, chances: u8) -> Result<bool> {
    Ok(dice.int_in_range(1..=chances)? == chances)
}

fn rarely<T>(dice: &mut Unstructured, make: impl Fn(&mut Unstructured) -> Result<T>) -> Result<Vec<T>> {
    let mut made = Vec::new();
    while one_in(dice, 12)? {
        made.push(make(dice)?);
    }
    Ok(made)
}

fn name(dice: &mut Unstructured) -> Result<String> {
    Ok(dice.choose(&NAMES)?.to_string())
}

/// A number near a limit, as often as not.
fn number(dice: &mut Unstructured) -> Result<u32> {
    let near = *dice.choose(&[0, 8, 1 << 16, 1 << 31])?;
    Ok(u32::wrapping_add_signed(near, dice.int_in_range(-8..=8)?))
}

fn flat_fields(dice: &mut Unstructured) -> Result<Vec<FlatField>> {
    let (mut flat, mut wanted) = (Vec::new(), dice.int_in_range(1..=2)?);
    while wanted > 0 && flat.len() < 40 {
        let shape = match dice.int_in_range(0..=9)? {
            0..=3 => Shape::Leaf(dice.choose_iter(Vec::from_iter(PLAIN_TYPES.split_whitespace()))?.parse().unwrap()),
            4 => Shape::Leaf(dice.choose_iter([Type::String, Type::Json])?),
            5 => {
                Shape::Leaf(Type::Decimal { precision: dice.int_in_range(0..=78)?, scale: dice.int_in_range(0..=78)? })
            }
            6 => Shape::Leaf(Type::Vector(if one_in(dice, 8)? { number(dice)? } else { 3 })),
            7 | 8 => Shape::List,
            _ => Shape::Struct(if one_in(dice, 8)? { number(dice)? } else { 2 }),
        };
        wanted += match shape {
            Shape::Leaf(_) => -1,
            Shape::List => 0,
            Shape::Struct(members) => i64::from(members) - 1,
        };
        flat.push(FlatField { name: name(dice)?, shape, nullable: !one_in(dice, 4)? });
    }
    Ok(flat)
}

fn raw_answer(dice: &mut Unstructured, plan: &NodePlan, rows: usize) -> Result<RawAnswer> {
    let (mut origin, mut rejected) = (Vec::new(), Vec::new());
    for row in 0..rows as u32 {
        match dice.int_in_range(0..=15)? {
            15 => rejected.push(Rejection { row, reason: name(dice)? }),
            14 => origin.extend([row; 2]),
            13 => {}
            _ => origin.push(row),
        }
    }
    origin.extend(rarely(dice, number)?);
    rejected.extend(rarely(dice, |dice| Ok(Rejection { row: number(dice)?, reason: String::new() }))?);
    let origin = dice.arbitrary::<bool>()?.then_some(origin);
    let mut columns = Vec::new();
    for field in &plan.writes {
        let mut arrays = Vec::new();
        push_arrays(dice, &field.ty, origin.as_ref().map_or(rows, Vec::len), &mut arrays)?;
        while one_in(dice, 3)? && !arrays.is_empty() {
            damage(dice, &mut arrays)?;
        }
        columns.push(arrays);
    }
    columns.extend(rarely(dice, |_| Ok(Vec::new()))?);
    Ok(RawAnswer { columns, origin, rejected })
}

fn bytes(dice: &mut Unstructured, count: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    dice.fill_buffer(&mut bytes).map(|()| bytes)
}

fn push_arrays(dice: &mut Unstructured, ty: &Type, len: usize, out: &mut Vec<Buffers<'static>>) -> Result<()> {
    let validity = if dice.arbitrary()? { bytes(dice, len.div_ceil(8))? } else { Vec::new() };
    let (mut offsets, mut values, mut items) = (Vec::new(), Vec::new(), len);
    match ty.layout() {
        Layout::Bits => values = bytes(dice, len.div_ceil(8))?,
        Layout::Fixed(width) => {
            // Decimals and times are valid only when they are small.
            let used = dice.int_in_range(0..=width)?;
            for row in 1..=len {
                values.extend(bytes(dice, used)?);
                values.resize(row * width, if one_in(dice, 8)? { u8::MAX } else { 0 });
            }
        }
        Layout::Bytes => {
            offsets.push(0);
            for _ in 0..len {
                values.extend(dice.choose(&TEXTS)?.bytes());
                offsets.push(values.len() as u32);
            }
        }
        Layout::List => {
            offsets.push(0);
            for row in 0..len {
                offsets.push(offsets[row] + dice.int_in_range(0..=2)?);
            }
            items = offsets[len] as usize;
        }
        Layout::Struct => {}
    }
    out.push(Buffers { len, validity: validity.into(), offsets: offsets.into(), values: values.into() });
    ty.children().into_iter().try_for_each(|child| push_arrays(dice, child, items, out))
}

fn damage(dice: &mut Unstructured, arrays: &mut Vec<Buffers<'static>>) -> Result<()> {
    fn edit<T>(dice: &mut Unstructured, items: &mut Vec<T>, new: T) -> Result<()> {
        let at = dice.int_in_range(0..=items.len())?;
        let end = items.len().min(at + dice.choose(&[1, 1, 0, usize::MAX / 2])?);
        items.splice(at..end, (!one_in(dice, 4)?).then_some(new));
        Ok(())
    }
    let (at, number, byte) = (dice.choose_index(arrays.len())?, number(dice)?, dice.arbitrary()?);
    match dice.int_in_range(0..=5)? {
        0 => edit(dice, arrays[at].values.to_mut(), byte)?,
        1 => edit(dice, arrays[at].validity.to_mut(), byte)?,
        2 => edit(dice, arrays[at].offsets.to_mut(), number)?,
        3 => edit(dice, arrays[at].offsets.to_mut(), byte.into())?,
        4 => arrays[at].len = number as usize,
        _ => {
            let copy = arrays[at].clone();
            edit(dice, arrays, copy)?;
        }
    }
    Ok(())
}
