//! Turns rows of the binary protocol into a batch, a column at a time.

use cofferdam_core::types::time::SECONDS_PER_DAY;
use cofferdam_core::types::{Layout, Misfit};
use cofferdam_core::{Batch, Builder, Column, Error, Field, Result, Unit, Value, to_arrow};
use mysql_common::constants::{ColumnFlags, ColumnType as Wire};
use mysql_common::packets::Column as Described;

use super::fault::Fault;
use super::unmapped;
use super::values::{Progress, SECOND, Unfit, push, push_date, push_text, unfit};
use super::wire::{Fetched, take_string};
use super::zero_date::ZeroDates;
use crate::sql::driver::DecodedRows;

/// The first two bits of a row's bitmap of NULLs are not used.
const UNUSED_BITS: usize = 2;

pub(super) struct Decoder {
    /// The job's columns, and perhaps [`unmapped::COLUMN`](super::unmapped::COLUMN).
    fields: Vec<Field>,
    /// How the server sends each of them.
    described: Vec<Described>,
    /// For each of the job's columns.
    zero_dates: Vec<ZeroDates>,
    /// How many minutes the session's zone is ahead of UTC.
    offset: i64,
}

impl Decoder {
    pub fn new(fields: Vec<Field>, described: Vec<Described>, zero_dates: Vec<ZeroDates>, offset: i64) -> Result<Self> {
        if !fields.iter().map(|field| field.name.as_bytes()).eq(described.iter().map(Described::name_ref)) {
            return Err(Error::fatal("its columns have changed since the run began"));
        }
        Ok(Self { fields, described, zero_dates, offset })
    }

    pub fn decode(&self, fetched: &Fetched) -> Result<DecodedRows> {
        let split = |row: &std::ops::Range<usize>| {
            fetched.bytes[row.clone()]
                .strip_prefix(&[0])?
                .split_at_checked((self.fields.len() + UNUSED_BITS).div_ceil(8))
        };
        let rows = fetched.rows.iter().map(split).collect::<Option<_>>().ok_or_else(Fault::malformed)?;
        let mut progress = Progress::new(rows);
        let columns = (0..self.fields.len()).map(|at| self.column(at, &mut progress));
        let mut columns: Vec<_> = columns.collect::<Option<_>>().ok_or_else(Fault::malformed)?;
        for unmapped in columns.split_off(self.zero_dates.len()) {
            for row in (0..unmapped.len()).filter(|row| !unmapped.is_null(*row)) {
                let at = unmapped.native::<u32>(row) as usize;
                let why = Misfit(unmapped::REASON.into());
                progress.unfit.insert((row, at), *unfit(&columns.get(at).ok_or_else(Fault::malformed)?.get(row), why));
            }
        }
        let unreadable = progress.unfit_rows(self.fields.iter().zip(&columns).enumerate());
        let batch = Batch { rows: fetched.rows.len(), columns: columns.into_iter().map(to_arrow).collect() };
        DecodedRows::without(batch, unreadable)
    }

    /// `None` if a row ends too early.
    fn column(&self, at: usize, progress: &mut Progress<'_, UNUSED_BITS>) -> Option<Column<'static>> {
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
            _ if field.ty.layout() == Layout::Bytes => progress.strings(at, field, take_string),
            _ => progress.each(at, field, take_string, push_text),
        }
    }

    #[inline(always)]
    fn push_date(&self, builder: &mut Builder, at: usize, kind: Wire, date: [u8; 11]) -> Result<(), Box<Unfit>> {
        let [low, high, month, day, clock @ ..] = date;
        let year = u16::from_le_bytes([low, high]);
        let ahead = if kind == Wire::MYSQL_TYPE_TIMESTAMP && year > 0 { self.offset * 60 * SECOND } else { 0 };
        let clock =
            matches!(kind, Wire::MYSQL_TYPE_DATETIME | Wire::MYSQL_TYPE_TIMESTAMP).then(|| micros(clock) - ahead);
        push_date(builder, (year, month, day), clock, kind == Wire::MYSQL_TYPE_TIMESTAMP, self.zero_dates[at])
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
