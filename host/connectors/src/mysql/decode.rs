//! Turns rows of the binary protocol into a batch, a column at a time.

use std::collections::BTreeMap;

use cofferdam_core::types::time::{SECONDS_PER_DAY, days_from_civil};
use cofferdam_core::types::{Buffers, Layout, Misfit, append_range};
use cofferdam_core::{Batch, Builder, Column, Error, Field, Rejection, Result, Type, Unit, Value, to_arrow};
use mysql_common::constants::{ColumnFlags, ColumnType as Wire};
use mysql_common::packets::Column as Described;

use super::fault::Fault;
use super::wire::{Fetched, take_string};
use super::zero_date::ZeroDate;
use crate::sql::driver::DecodedRows;

const SECOND: i64 = Unit::Micros.per_second();

pub(super) struct Decoder {
    /// The job's columns, and perhaps [`unmapped::COLUMN`](super::unmapped::COLUMN).
    fields: Vec<Field>,
    /// How the server sends each of them.
    described: Vec<Described>,
    /// For each of the job's columns.
    keeps_zero_dates: Vec<bool>,
}

/// A value that its column's type cannot hold.
struct Unfit {
    shown: Value<'static>,
    reason: String,
}

/// The rows of a fetch, as far as they are decoded.
struct Progress<'a> {
    /// For each row, its bitmap of NULLs, and the values that are left.
    rows: Vec<(&'a [u8], &'a [u8])>,
    /// By row and column.
    unfit: BTreeMap<(usize, usize), Unfit>,
}

impl Decoder {
    pub fn new(fields: Vec<Field>, described: Vec<Described>, keeps_zero_dates: Vec<bool>) -> Result<Self> {
        if !fields.iter().map(|field| field.name.as_bytes()).eq(described.iter().map(Described::name_ref)) {
            return Err(Error::fatal("its columns have changed since the run began"));
        }
        Ok(Self { fields, described, keeps_zero_dates })
    }

    pub fn decode(&self, fetched: &Fetched) -> Result<DecodedRows> {
        let split = |row: &std::ops::Range<usize>| {
            fetched.bytes[row.clone()].strip_prefix(&[0])?.split_at_checked((self.fields.len() + 2).div_ceil(8))
        };
        let rows = fetched.rows.iter().map(split).collect::<Option<_>>().ok_or_else(Fault::malformed)?;
        let mut progress = Progress { rows, unfit: BTreeMap::new() };
        let columns = (0..self.fields.len()).map(|at| self.column(at, &mut progress));
        let mut columns: Vec<_> = columns.collect::<Option<_>>().ok_or_else(Fault::malformed)?;
        for unmapped in columns.split_off(self.keeps_zero_dates.len()) {
            for row in (0..unmapped.len()).filter(|row| !unmapped.is_null(*row)) {
                let at = unmapped.native::<u32>(row) as usize;
                let why = Misfit("a character has no Unicode form; read the column as CAST(name AS BINARY)".into());
                progress.unfit.insert((row, at), *unfit(&columns.get(at).ok_or_else(Fault::malformed)?.get(row), why));
            }
        }

        let mut unreadable = Vec::<(Rejection, Vec<u8>)>::new();
        for (&(row, at), Unfit { reason, .. }) in &progress.unfit {
            if unreadable.last().is_none_or(|(last, _)| last.row as usize != row) {
                let value = |at: usize| {
                    progress.unfit.get(&(row, at)).map_or(columns[at].get(row), |unfit| unfit.shown.clone())
                };
                let members = (0..columns.len()).map(|at| (self.fields[at].name.as_str().into(), value(at)));
                let mut json = Vec::new();
                Value::Struct(members.collect()).write_json(&mut json);
                let reason = format!("column `{}`: {reason}", self.fields[at].name);
                unreadable.push((Rejection { row: row as u32, reason }, json));
            }
        }
        let mut batch = Batch { rows: fetched.rows.len(), columns: columns.into_iter().map(to_arrow).collect() };
        if !unreadable.is_empty() {
            let rejected: Vec<_> = unreadable.iter().map(|(rejection, _)| rejection.clone()).collect();
            batch = batch.take(&batch.rows_except(&rejected))?;
        }
        Ok(DecodedRows { batch, unreadable })
    }

    /// `None` if a row ends too early.
    fn column(&self, at: usize, progress: &mut Progress<'_>) -> Option<Column<'static>> {
        let (field, flags) = (&self.fields[at], self.described[at].flags());
        macro_rules! numbers {
            ($signed:ty, $unsigned:ty) => {
                if flags.contains(ColumnFlags::UNSIGNED_FLAG) { numbers!($unsigned) } else { numbers!($signed) }
            };
            ($number:ty) => {
                progress.each(
                    at,
                    field,
                    |rest| Some(<$number>::from_le_bytes(rest.split_off(..size_of::<$number>())?.try_into().ok()?)),
                    |builder, number| push(builder, number.into()),
                )
            };
        }
        match self.described[at].column_type() {
            Wire::MYSQL_TYPE_TINY => numbers!(i8, u8),
            Wire::MYSQL_TYPE_SHORT | Wire::MYSQL_TYPE_YEAR => numbers!(i16, u16),
            Wire::MYSQL_TYPE_INT24 | Wire::MYSQL_TYPE_LONG => numbers!(i32, u32),
            Wire::MYSQL_TYPE_LONGLONG => numbers!(i64, u64),
            Wire::MYSQL_TYPE_FLOAT => numbers!(f32),
            Wire::MYSQL_TYPE_DOUBLE => numbers!(f64),
            Wire::MYSQL_TYPE_BIT => {
                progress.each(at, field, take_string, |builder, sent| push_bits(builder, &self.described[at], sent))
            }
            Wire::MYSQL_TYPE_TIME => progress.each(at, field, take_padded::<12>, |builder, time| {
                let [is_negative, a, b, c, d, clock @ ..] = time;
                let days = i64::from(u32::from_le_bytes([a, b, c, d]).min(1 << 20));
                let micros = days * SECONDS_PER_DAY * SECOND + micros(clock);
                push(builder, Value::Duration(if is_negative == 1 { -micros } else { micros }, Unit::Micros))
            }),
            kind @ (Wire::MYSQL_TYPE_DATE
            | Wire::MYSQL_TYPE_NEWDATE
            | Wire::MYSQL_TYPE_DATETIME
            | Wire::MYSQL_TYPE_TIMESTAMP) => {
                progress.each(at, field, take_padded::<11>, |builder, date| self.push_date(builder, at, kind, date))
            }
            _ if field.ty.layout() == Layout::Bytes => progress.strings(at, field),
            _ => progress.each(at, field, take_string, push_text),
        }
    }

    #[inline(always)]
    fn push_date(&self, builder: &mut Builder, at: usize, kind: Wire, date: [u8; 11]) -> Result<(), Box<Unfit>> {
        let [low, high, month, day, clock @ ..] = date;
        let year = u16::from_le_bytes([low, high]);
        let clock = matches!(kind, Wire::MYSQL_TYPE_DATETIME | Wire::MYSQL_TYPE_TIMESTAMP).then(|| micros(clock));
        let number = match (days_from_civil(year.into(), month.into(), day.into()), clock) {
            (Some(days), None) => days,
            (Some(days), Some(clock)) => days * SECONDS_PER_DAY * SECOND + clock,
            (None, _) => match ZeroDate::new(year, month, day, clock) {
                Some(zero) if self.keeps_zero_dates[at] => zero.reserved(),
                zero => {
                    let text = zero.map_or_else(|| format!("{year}-{month}-{day}"), |zero| zero.text());
                    let reason = format!(
                        "{text} is in no calendar; under `columns`, read it as NULLIF(name, 0) or CAST(name AS CHAR)"
                    );
                    return Err(Box::new(Unfit { shown: text.into(), reason }));
                }
            },
        };
        push(
            builder,
            match kind {
                Wire::MYSQL_TYPE_DATETIME => Value::Timestamp(number, Unit::Micros),
                Wire::MYSQL_TYPE_TIMESTAMP => Value::TimestampTz(number, Unit::Micros),
                _ => Value::Date(number as i32),
            },
        )
    }
}

/// A stored BIT is sent as its bytes. A computed one comes as bytes or as digits, and nothing says which.
fn push_bits(builder: &mut Builder, column: &Described, sent: &[u8]) -> Result<(), Box<Unfit>> {
    let width = column.column_length();
    let fits = |bits: &u64| bits.unbounded_shr(width) == 0;
    let as_bytes = sent.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
    if !column.org_table_ref().is_empty() {
        return push(builder, as_bytes.into());
    }
    let as_bytes = Some(as_bytes).filter(|bits| sent.len() == width.div_ceil(8) as usize && fits(bits));
    let as_digits = str::from_utf8(sent).ok().and_then(|digits| digits.parse().ok()).filter(fits);
    match as_bytes.xor(as_digits) {
        Some(bits) => push(builder, bits.into()),
        None => Err(unfit(&sent.into(), Misfit("a computed BIT is ambiguous; add `+ 0` to its expression".into()))),
    }
}

/// The server leaves out the zeros at the end of a date or time.
#[inline(always)]
fn take_padded<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    let (sent, mut padded) = (take_string(rest)?, [0; N]);
    padded.get_mut(..sent.len())?.copy_from_slice(sent);
    Some(padded)
}

#[inline(always)]
fn micros([hour, minute, second, fraction @ ..]: [u8; 7]) -> i64 {
    (i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second)) * SECOND
        + i64::from(u32::from_le_bytes(fraction))
}

#[cold]
fn unfit(value: &Value<'_>, Misfit(reason): Misfit) -> Box<Unfit> {
    Box::new(Unfit { shown: value.to_string().into(), reason: reason.into() })
}

#[inline(always)]
fn push(builder: &mut Builder, value: Value<'_>) -> Result<(), Box<Unfit>> {
    builder.push(value.clone()).map_err(|misfit| unfit(&value, misfit))
}

#[inline(always)]
fn push_text(builder: &mut Builder, bytes: &[u8]) -> Result<(), Box<Unfit>> {
    match str::from_utf8(bytes) {
        Ok(text) => builder.push_text(text).map_err(|misfit| unfit(&text.into(), misfit)),
        Err(_) => Err(unfit(&bytes.into(), Misfit("it is not UTF-8".into()))),
    }
}

/// The first two bits of the bitmap are not used.
#[inline(always)]
fn is_null(nulls: &[u8], column: usize) -> bool {
    nulls[(column + 2) / 8] >> ((column + 2) % 8) & 1 == 1
}

impl<'a> Progress<'a> {
    #[inline(always)]
    fn each<T>(
        &mut self,
        at: usize,
        field: &Field,
        take: impl Fn(&mut &'a [u8]) -> Option<T>,
        push: impl Fn(&mut Builder, T) -> Result<(), Box<Unfit>>,
    ) -> Option<Column<'static>> {
        let mut builder = Builder::with_capacity(&field.ty, self.rows.len(), 0);
        for (row, (nulls, rest)) in self.rows.iter_mut().enumerate() {
            if is_null(nulls, at) {
                builder.push_null();
            } else if let Err(unfit) = push(&mut builder, take(rest)?) {
                self.unfit.insert((row, at), *unfit);
                builder.push_null();
            }
        }
        Some(builder.finish())
    }

    /// Gathers text or bytes, and checks them all at once.
    fn strings(&mut self, at: usize, field: &Field) -> Option<Column<'static>> {
        let (len, mut total) = (self.rows.len(), 0);
        for (nulls, rest) in &self.rows {
            total += if is_null(nulls, at) { 0 } else { take_string(&mut &**rest)?.len() };
        }
        let (mut values, mut offsets) = (Vec::with_capacity(total + 32), Vec::with_capacity(len + 1));
        let (mut validity, before) = (Vec::new(), self.rows.clone());
        offsets.push(0);
        for (row, (nulls, rest)) in self.rows.iter_mut().enumerate() {
            if is_null(nulls, at) {
                validity.resize(len.div_ceil(8), u8::MAX);
                validity[row / 8] &= !(1 << (row % 8));
            } else {
                let whole = *rest;
                let length = take_string(rest)?.len();
                let end = whole.len() - rest.len();
                append_range(&mut values, whole, end - length..end);
            }
            offsets.push(values.len() as u32);
        }
        let buffers = Buffers { len, validity: validity.into(), offsets: offsets.into(), values: values.into() };
        Column::new(&field.ty, vec![buffers]).ok().or_else(|| {
            debug_assert!(matches!(field.ty, Type::String | Type::Json), "any bytes are binary");
            self.rows = before;
            self.each(at, field, take_string, push_text)
        })
    }
}
