//! Turns the rows of events into a batch, a column at a time.

use std::io::Write;
use std::net::Ipv4Addr;

use cofferdam_core::types::Misfit;
use cofferdam_core::{
    Batch, Builder, Column, Field, Image, Images, MAX_ROW_BYTES, Result, RowFormat, Type, Unit, Value, Wanted, to_arrow,
};
use uuid::Uuid;

use super::bytes::{big_endian, inflate, little_endian, take_array, take_counted};
use super::charset::Charset;
use super::columns::{Size, Spelling, Stored};
use super::event::{Change, malformed};
use super::{document, packed};
use crate::mysql::unmapped;
use crate::mysql::values::{Progress, SECOND, Unfit, is_set, push, push_date, push_text, unfit};
use crate::mysql::zero_date::ZeroDates;

/// An event's `raw` form is its [`Change`] in one byte, then whole rows.
#[derive(Debug, PartialEq)]
pub(super) struct Format {
    columns: Vec<Stored>,
    fields: Vec<Field>,
    /// The column of each field.
    places: Vec<usize>,
    nulls_zero_dates: bool,
}

impl Size {
    #[inline(always)]
    fn take<'a>(self, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        match self {
            Self::Fixed(width) => rest.split_off(..width),
            Self::Counted(width) => take_counted(rest, width),
        }
    }
}

impl Format {
    pub fn new(columns: Vec<Stored>, nulls_zero_dates: bool) -> Self {
        let copied = columns.iter().enumerate().filter_map(|(at, column)| Some((at, column.field.clone()?)));
        let (places, fields) = copied.unzip();
        Self { columns, fields, places, nulls_zero_dates }
    }

    /// How many columns a row has.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Finds where each row begins, which only the lengths of all values before it tell.
    fn split<'a>(&self, events: &'a [Vec<u8>]) -> Option<(Progress<'a, 0>, Vec<Image>)> {
        let sizes: Vec<_> = self.columns.iter().map(|column| column.size).collect();
        let (mut rows, mut kinds) = (Vec::with_capacity(events.len()), Vec::with_capacity(events.len()));
        for event in events {
            let (change, mut rest) = event.split_first()?;
            let images: &[Image] = match Change::ALL.get(usize::from(*change))? {
                Change::Insert => &[Image::Inserted],
                Change::Update => &[Image::Before, Image::After],
                Change::Delete => &[Image::Deleted],
            };
            while !rest.is_empty() {
                for image in images {
                    let nulls = rest.split_off(..sizes.len().div_ceil(8).max(1))?;
                    rows.push((nulls, rest));
                    kinds.push(*image);
                    for (at, size) in sizes.iter().enumerate() {
                        if !is_set(nulls, at) {
                            size.take(&mut rest)?;
                        }
                    }
                }
            }
        }
        Some((Progress::new(rows), kinds))
    }
}

impl RowFormat for Format {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn decode(&self, raw: &[Vec<u8>], wanted: &[Wanted]) -> Result<Images> {
        let (mut progress, kinds) = self.split(raw).ok_or_else(malformed)?;
        let mut asked = vec![None; self.columns.len()];
        wanted.iter().for_each(|wanted| asked[self.places[wanted.column]] = Some(wanted));
        let mut decoded = Vec::new();
        for (at, (stored, asked)) in self.columns.iter().zip(asked).enumerate() {
            match asked {
                Some(Wanted { column, is_untouched, .. }) => {
                    let (field, zero_dates) =
                        (&self.fields[*column], ZeroDates::of(*is_untouched, self.nulls_zero_dates));
                    decoded.push((
                        at,
                        field,
                        stored.column(at, field, zero_dates, &mut progress).ok_or_else(malformed)?,
                    ));
                }
                None => progress.skip(at, |rest| stored.size.take(rest)).ok_or_else(malformed)?,
            }
        }
        let unfit = progress.unfit_rows(decoded.iter().map(|(at, field, column)| (*at, (*field, column))));
        let mut arrays = vec![None; self.columns.len()];
        decoded.into_iter().for_each(|(at, _, column)| arrays[at] = Some(to_arrow(column)));
        let columns = wanted.iter().filter_map(|wanted| arrays[self.places[wanted.column]].clone()).collect();
        Ok(Images { batch: Batch { rows: kinds.len(), columns }, kinds, is_whole: true, unfit })
    }
}

impl Stored {
    fn column<'a>(
        &self,
        at: usize,
        field: &Field,
        zero_dates: ZeroDates,
        progress: &mut Progress<'a, 0>,
    ) -> Option<Column<'static>> {
        let size = self.size;
        let take = |rest: &mut &'a [u8]| size.take(rest);
        macro_rules! numbers {
            ($number:ty) => {
                progress
                    .each(at, field, take_array, |builder, bytes| push(builder, <$number>::from_le_bytes(bytes).into()))
            };
        }
        match self.spelling {
            Spelling::Integer { is_unsigned } => match (size, is_unsigned) {
                (Size::Fixed(8), false) => numbers!(i64),
                (Size::Fixed(4), false) => numbers!(i32),
                (_, true) => {
                    progress.each(at, field, take, |builder, bytes| push(builder, little_endian(bytes).into()))
                }
                (_, false) => progress.each(at, field, take, |builder, bytes| {
                    let unused = 64 - 8 * bytes.len();
                    push(builder, ((little_endian(bytes) << unused) as i64 >> unused).into())
                }),
            },
            Spelling::Float => numbers!(f32),
            Spelling::Double => numbers!(f64),
            Spelling::Decimal { precision, scale } => progress
                .each(at, field, take, |builder, bytes| push(builder, packed::decimal(bytes, precision, scale).into())),
            Spelling::Bits(_) => {
                progress.each(at, field, take, |builder, bytes| push(builder, big_endian(bytes).into()))
            }
            Spelling::Year => progress.each(at, field, take_array, |builder, [year]| {
                push(builder, if year == 0 { 0 } else { 1900 + i64::from(year) }.into())
            }),
            Spelling::Date => progress.each(at, field, take, |builder, bytes| {
                let date = little_endian(bytes);
                let date = ((date >> 9) as u16, (date >> 5 & 15) as u8, (date & 31) as u8);
                push_date(builder, date, None, false, zero_dates)
            }),
            Spelling::Time => progress.each(at, field, take, |builder, bytes| {
                push(builder, Value::Duration(packed::time(bytes), Unit::Micros))
            }),
            Spelling::DateTime => progress.each(at, field, take, |builder, bytes| {
                let (whole, fraction) = bytes.split_at(5);
                let (date, clock) = packed::date_and_clock(big_endian(whole));
                let clock = clock + packed::fraction(big_endian(fraction), fraction.len());
                push_date(builder, date, Some(clock), false, zero_dates)
            }),
            Spelling::Timestamp => progress.each(at, field, take, |builder, bytes| {
                let (whole, fraction) = bytes.split_at(4);
                match big_endian(whole) as i64 * SECOND + packed::fraction(big_endian(fraction), fraction.len()) {
                    0 => push_date(builder, (0, 0, 0), Some(0), true, zero_dates),
                    micros => push(builder, Value::TimestampTz(micros, Unit::Micros)),
                }
            }),
            Spelling::Geometry | Spelling::Vector => progress.strings(at, field, take),
            Spelling::String { width, is_compressed: false }
                if *self.charset == Charset::Utf8 || (field.ty == Type::Binary && width.is_none()) =>
            {
                progress.strings(at, field, take)
            }
            Spelling::String { .. }
            | Spelling::Enum
            | Spelling::Set
            | Spelling::Document
            | Spelling::Uuid
            | Spelling::Inet4
            | Spelling::Inet6 => {
                let (mut spelled, mut text) = (Vec::new(), Vec::new());
                progress.each(at, field, take, |builder, bytes| {
                    spelled.clear();
                    let damaged = || unfit(&bytes.into(), Misfit("the binlog holds no valid value".into()));
                    self.spell(bytes, &mut spelled).ok_or_else(damaged)?;
                    self.push_spelled(builder, &spelled, &mut text)
                })
            }
        }
    }

    /// Writes out a value that the server stores in some shorter way.
    fn spell(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
            std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
        }
        match (&self.spelling, bytes) {
            (Spelling::String { is_compressed: true, .. }, [0, plain @ ..]) => out.extend_from_slice(plain),
            (Spelling::String { is_compressed: true, .. }, [_, ..]) => inflate(bytes, MAX_ROW_BYTES, out)?,
            (Spelling::String { width: Some(width), .. }, _) if *self.charset == Charset::Binary => {
                out.extend_from_slice(bytes);
                out.resize(bytes.len().max(*width), 0);
            }
            // Number 0 is the empty text that stands for a wrong label.
            (Spelling::Enum, _) => match (little_endian(bytes) as usize).checked_sub(1) {
                Some(label) => self.charset.decode(self.labels.get(label)?, out).then_some(())?,
                None => out.clear(),
            },
            (Spelling::Set, _) => {
                for (_, label) in
                    self.labels.iter().take(8 * bytes.len()).enumerate().filter(|(at, _)| is_set(bytes, *at))
                {
                    out.extend((!out.is_empty()).then_some(b','));
                    self.charset.decode(label, out).then_some(())?;
                }
            }
            (Spelling::Document, _) => document::print(bytes, out)?,
            (Spelling::Uuid, _) => out.extend(
                Uuid::from_bytes(padded(bytes)).hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes(),
            ),
            (Spelling::Inet4, _) => write!(out, "{}", Ipv4Addr::from(padded::<4>(bytes))).ok()?,
            (Spelling::Inet6, _) => packed::write_inet6(padded(bytes), out),
            _ => out.extend_from_slice(bytes),
        }
        Some(())
    }

    fn push_spelled(&self, builder: &mut Builder, spelled: &[u8], text: &mut Vec<u8>) -> Result<(), Box<Unfit>> {
        if *builder.ty() == Type::Binary {
            return push(builder, spelled.into());
        }
        if !matches!(self.spelling, Spelling::String { .. }) {
            return push_text(builder, spelled);
        }
        text.clear();
        if self.charset.decode(spelled, text) {
            push_text(builder, text)
        } else {
            Err(unfit(&String::from_utf8_lossy(text).into(), Misfit(unmapped::REASON.into())))
        }
    }
}
