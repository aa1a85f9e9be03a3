//! Turns the rows of a binary COPY into columns, one column at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::DataType;
use cofferdam_core::types::{Buffers, Decimal, Misfit, append_range};
use cofferdam_core::{Batch, Builder, Column, Field, Rejection, Result, Type, Unit, Value, arrow_type, to_arrow};
use uuid::Uuid;

use super::codec::{Codec, EPOCH_DAYS, EPOCH_MICROS, Scalar};
use super::fault::malformed;
use super::numeric;
use super::wire::Tuples;
use crate::sql::driver::{DecodedRows, SqlColumn};

pub(super) struct Decoder {
    fields: Vec<Field>,
    columns: Vec<ColumnDecoder>,
}

/// Why a row cannot be read, and the row as a JSON object.
type Misfitting = (Rejection, Vec<u8>);

struct ColumnDecoder {
    codec: Codec,
    to_same_system: bool,
}

enum Unfit {
    Malformed,
    /// The column's type cannot hold the value: the reason, and the value as JSON.
    Value(Box<(String, String)>),
}

#[cold]
fn unfit(reason: impl Into<String>, json: String) -> Unfit {
    Unfit::Value(Box::new((reason.into(), json)))
}

/// The unread rest of a row or an array.
#[derive(Clone, Copy)]
struct Cells<'a>(&'a [u8]);

impl<'a> Cells<'a> {
    #[inline(always)]
    fn number(&mut self) -> Result<i32, Unfit> {
        let (number, rest) = self.0.split_first_chunk().ok_or(Unfit::Malformed)?;
        self.0 = rest;
        Ok(i32::from_be_bytes(*number))
    }

    #[inline(always)]
    fn next(&mut self) -> Result<Option<&'a [u8]>, Unfit> {
        let Ok(length) = usize::try_from(self.number()?) else { return Ok(None) };
        self.0.split_off(..length).map(Some).ok_or(Unfit::Malformed)
    }
}

impl Decoder {
    pub fn new(columns: &[SqlColumn], to_same_system: &[bool]) -> Self {
        let fields = columns.iter().map(|column| column.field.clone()).collect();
        let decoder = |(column, &to_same_system)| ColumnDecoder { codec: Codec::of(column), to_same_system };
        Self { fields, columns: columns.iter().zip(to_same_system).map(decoder).collect() }
    }

    pub fn decode(&self, tuples: &Tuples) -> Result<DecodedRows> {
        let (batch, unreadable) = self.decode_all(tuples)?;
        DecodedRows::without(batch, unreadable)
    }

    /// Leaves the unreadable rows in the batch, with NULL for the values that do not fit.
    pub fn decode_all(&self, tuples: &Tuples) -> Result<(Batch, Vec<Misfitting>)> {
        let width = (self.fields.len() as u16).to_be_bytes();
        let rows = tuples.starts.iter().map(|start| tuples.bytes[*start..].strip_prefix(&width).map(Cells));
        let mut rows: Vec<_> = rows.collect::<Option<_>>().ok_or_else(malformed)?;
        // For each row that has any, the columns whose values do not fit.
        let mut misfits = BTreeMap::<usize, Vec<_>>::new();
        let mut columns = Vec::with_capacity(self.fields.len());
        for (at, (field, decoder)) in self.fields.iter().zip(&self.columns).enumerate() {
            let column =
                decoder.decode(&field.ty, &mut rows, |row, why| misfits.entry(row).or_default().push((at, why)));
            columns.push(column.map_err(|_| malformed().within(format_args!("column `{}`", field.name)))?);
        }
        let batch = Batch { rows: rows.len(), columns };
        if misfits.is_empty() {
            return Ok((batch, Vec::new()));
        }
        let views = batch.views(&self.fields);
        let unreadable = misfits.iter().map(|(row, misfits)| self.unreadable(&views, *row, misfits)).collect();
        Ok((batch, unreadable))
    }

    fn unreadable(&self, views: &[Column], row: usize, misfits: &[(usize, (String, String))]) -> Misfitting {
        let mut members: Vec<_> =
            self.fields.iter().zip(views).map(|(field, view)| (field.name.as_str().into(), view.get(row))).collect();
        misfits.iter().for_each(|(at, (_, json))| members[*at].1 = Value::Json(json.into()));
        let mut record = Vec::new();
        Value::Struct(members).write_json(&mut record);
        let (at, (reason, _)) = &misfits[0];
        (
            Rejection {
                row: row as u32,
                reason: format!("column `{}`: {reason}; select it as text to keep it", self.fields[*at].name),
            },
            record,
        )
    }
}

impl ColumnDecoder {
    /// Takes the next cell of each row. One that does not fit is reported, and is NULL in the column.
    fn decode(
        &self,
        ty: &Type,
        rows: &mut [Cells],
        mut report: impl FnMut(usize, (String, String)),
    ) -> Result<ArrayRef, Unfit> {
        if matches!(self.codec.scalar, Scalar::Text(_) | Scalar::Numeric | Scalar::Printed(_)) && !self.codec.is_list {
            return texts(rows).map(to_arrow);
        }
        let (mut builder, mut shapes) = match ty.children()[..] {
            [items, shape] => (Builder::new(items), Some(Builder::new(shape))),
            _ => (Builder::with_capacity(ty, rows.len(), 0), None),
        };
        for (row, cells) in rows.iter_mut().enumerate() {
            let pushed = match cells.next()? {
                Some(bytes) if self.codec.is_list => self.push_array(Cells(bytes), &mut builder, shapes.as_mut()),
                cell => self.push(cell, &mut builder),
            };
            match pushed {
                Ok(()) => {}
                Err(Unfit::Value(why)) => {
                    report(row, *why);
                    builder.push_null();
                }
                Err(malformed) => return Err(malformed),
            }
            shapes.iter_mut().filter(|shapes| shapes.len() == row).for_each(Builder::push_null);
        }
        let values = to_arrow(builder.finish());
        let (Some(shapes), DataType::Struct(members)) = (shapes, arrow_type(ty)) else { return Ok(values) };
        let nulls = values.nulls().cloned();
        Ok(Arc::new(StructArray::new(members, vec![values, to_arrow(shapes.finish())], nulls)))
    }

    fn push_array(&self, mut cells: Cells, list: &mut Builder, shapes: Option<&mut Builder>) -> Result<(), Unfit> {
        let (dimensions, _has_nulls, _item_type) = (cells.number()?, cells.number()?, cells.number()?);
        let (mut bounds, mut shape) = (String::new(), Vec::new());
        for _ in 0..dimensions {
            let (length, first) = (i64::from(cells.number()?), i64::from(cells.number()?));
            if dimensions > 1 || first != 1 {
                bounds += &format!("[{first}:{}]", first + length - 1);
                shape.extend([length, first].map(Value::Int));
            }
        }
        let items = || {
            let mut cells = cells;
            std::iter::from_fn(move || (!cells.0.is_empty()).then(|| cells.next()))
        };
        let push = |builder: &mut Builder, cell: Result<_, _>| {
            cell.and_then(|cell| self.push(cell, builder)).map_err(|_| Misfit("".into()))
        };
        if (shape.is_empty() || shapes.is_some()) && list.push_items(items(), push).is_ok() {
            let shapes = shapes.filter(|_| !shape.is_empty());
            return shapes.map_or(Ok(()), |shapes| shapes.push(shape)).map_err(|_| Unfit::Malformed);
        }
        // The dirty row shows the whole array, so the items are gone through again.
        let (mut reason, mut shown) = (format!("an array with the bounds {bounds} is not a list"), Vec::new());
        for cell in items() {
            let (mut item, mut json) = (Builder::new(list.ty().children()[0]), Vec::new());
            match self.push(cell?, &mut item) {
                Ok(()) => item.finish().get(0).write_json(&mut json),
                Err(Unfit::Value(why)) => (reason, json) = (why.0, why.1.into_bytes()),
                Err(malformed) => return Err(malformed),
            }
            shown.push(String::from_utf8_lossy(&json).into_owned());
        }
        let items = format!("[{}]", shown.join(","));
        Err(unfit(
            reason,
            if bounds.is_empty() { items } else { format!(r#"{{"bounds":"{bounds}","items":{items}}}"#) },
        ))
    }

    #[inline(always)]
    fn push(&self, cell: Option<&[u8]>, builder: &mut Builder) -> Result<(), Unfit> {
        let Some(bytes) = cell else {
            builder.push_null();
            return Ok(());
        };
        let text = |bytes| simdutf8::basic::from_utf8(bytes).map_err(|_| Unfit::Malformed);
        let pushed = match self.codec.scalar {
            Scalar::Bool => builder.push(fixed(bytes)? != [0]),
            Scalar::Int16 => builder.push(i16::from_be_bytes(fixed(bytes)?)),
            Scalar::Int32 => builder.push(i32::from_be_bytes(fixed(bytes)?)),
            Scalar::Int64 => builder.push(i64::from_be_bytes(fixed(bytes)?)),
            Scalar::Oid => builder.push(u32::from_be_bytes(fixed(bytes)?)),
            Scalar::Float32 => builder.push(f32::from_be_bytes(fixed(bytes)?)),
            Scalar::Float64 => builder.push(f64::from_be_bytes(fixed(bytes)?)),
            Scalar::Decimal { scale, .. } => match numeric::read(bytes, scale) {
                Some(decimal) => builder.push(decimal),
                None if numeric::is_nan(bytes) => return Err(unfit("a decimal cannot be NaN", "\"NaN\"".into())),
                None => return Err(Unfit::Malformed),
            },
            Scalar::Money => {
                let Type::Decimal { scale, .. } = *builder.ty() else { return Err(Unfit::Malformed) };
                builder.push(Decimal::new(i64::from_be_bytes(fixed(bytes)?), scale))
            }
            Scalar::Text(_) | Scalar::Numeric | Scalar::Printed(_) | Scalar::Json => builder.push_text(text(bytes)?),
            Scalar::Jsonb => builder.push_text(text(bytes.strip_prefix(&[1]).ok_or(Unfit::Malformed)?)?),
            Scalar::Uuid => {
                builder.push_text(Uuid::from_bytes(fixed(bytes)?).hyphenated().encode_lower(&mut Uuid::encode_buffer()))
            }
            Scalar::Vector { is_half, .. } => {
                builder.push(super::vector::read(bytes, is_half).ok_or(Unfit::Malformed)?)
            }
            Scalar::Bytes => builder.push(bytes),
            Scalar::Date => builder.push(Value::Date(match i32::from_be_bytes(fixed(bytes)?) {
                i32::MIN => i32::MIN,
                days => days.saturating_add(EPOCH_DAYS),
            })),
            Scalar::Time(_) => builder.push(Value::Time(i64::from_be_bytes(fixed(bytes)?), Unit::Micros)),
            Scalar::Timestamp(_) => builder.push(Value::Timestamp(self.timestamp(bytes)?, Unit::Micros)),
            Scalar::TimestampTz(_) => builder.push(Value::TimestampTz(self.timestamp(bytes)?, Unit::Micros)),
        };
        pushed.map_err(|_| Unfit::Malformed)
    }

    /// The server's last thirty years, from 294247, lie past the end of a column's. Bound for another
    /// PostgreSQL they wrap around to years that it does not have, and the encoder unwraps them.
    #[inline(always)]
    fn timestamp(&self, bytes: &[u8]) -> Result<i64, Unfit> {
        let stored = i64::from_be_bytes(fixed(bytes)?);
        match stored.overflowing_add(EPOCH_MICROS) {
            _ if matches!(stored, i64::MIN | i64::MAX) => Ok(stored),
            (micros, false) if micros != i64::MAX => Ok(micros),
            (micros, true) if self.to_same_system && micros > i64::MIN + 1 => Ok(micros),
            _ => {
                // The calendar repeats every 400 years.
                let earlier = stored - 146_097 * 86_400_000_000 + EPOCH_MICROS;
                let text = Value::Timestamp(earlier, Unit::Micros).to_string();
                let (year, rest) = text.split_once('-').ok_or(Unfit::Malformed)?;
                let year = year.parse::<u32>().map_err(|_| Unfit::Malformed)? + 400;
                Err(unfit(format!("the year {year} is too late for a timestamp"), format!("\"{year}-{rest}\"")))
            }
        }
    }
}

#[inline(always)]
fn fixed<const WIDTH: usize>(bytes: &[u8]) -> Result<[u8; WIDTH], Unfit> {
    bytes.try_into().map_err(|_| Unfit::Malformed)
}

/// Gathers a column's text first, so that it is checked for UTF-8 in one pass.
fn texts(rows: &mut [Cells]) -> Result<Column<'static>, Unfit> {
    let (mut offsets, mut validity) = (Vec::with_capacity(rows.len() + 1), Vec::new());
    let mut end = 0;
    offsets.push(0);
    for (row, cells) in rows.iter().enumerate() {
        match { *cells }.next()? {
            Some(text) => end += text.len(),
            None => {
                validity.resize(rows.len().div_ceil(8), u8::MAX);
                validity[row / 8] &= !(1 << (row % 8));
            }
        }
        offsets.push(end as u32);
    }
    let mut values = Vec::with_capacity(end + 32);
    for (cells, ends) in rows.iter_mut().zip(offsets.windows(2)) {
        let end = 4 + (ends[1] - ends[0]) as usize;
        append_range(&mut values, cells.0, 4..end);
        cells.0 = &cells.0[end..];
    }
    let buffers =
        Buffers { len: rows.len(), validity: validity.into(), offsets: offsets.into(), values: values.into() };
    Column::new(&Type::String, vec![buffers]).map_err(|_| Unfit::Malformed)
}
