//! PLAIN data pages of flat columns.
//!
//! Such a page depends on no other, so each worker encodes and compresses its own batch while that
//! is in cache. The library's writer builds a whole column chunk on one thread.

use arrow_array::ArrayRef;
use bytes::Bytes;
use cofferdam_core::{Column, Type, view};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::Compression;
use crate::files::compress::compress;

/// Longer text is cut in a chunk's statistics.
const BOUND_BYTES: usize = 64;

/// Whether columns of this type can be written here.
pub(super) fn is_supported(ty: &Type) -> bool {
    use Type::*;
    matches!(
        ty,
        Int32 | Int64 | Float32 | Float64 | Decimal { precision: ..=18, .. } | String | Binary | Json | Opaque(_)
    ) || matches!(ty, Date | Time(_) | Duration(_) | Timestamp(_) | TimestampTz(_))
}

/// Consecutive pages of one column, headers included.
#[derive(Default)]
pub(super) struct Pages {
    pub bytes: Vec<Bytes>,
    pub compressed: usize,
    uncompressed: usize,
    rows: usize,
    nulls: usize,
    bounds: Option<(Bound, Bound)>,
    /// Readers would skip a NaN that lay outside a chunk's bounds.
    has_nan: bool,
}

#[derive(Clone, PartialEq, PartialOrd)]
enum Bound {
    Integer(i64),
    Float(f64),
    Text(Vec<u8>),
}

impl Pages {
    pub fn encode(array: &ArrayRef, ty: &Type, descriptor: &ColumnDescPtr, compression: Compression) -> Result<Self> {
        let (column, rows) = (view(array, ty), array.len());
        let mut plain = Vec::with_capacity(column.buffers().values.len() + rows * 4 + rows / 8 + 64);
        if descriptor.max_def_level() > 0 {
            definition_levels(&column, &mut plain);
        }
        let integers = |(min, max): (i64, i64)| (Bound::Integer(min), Bound::Integer(max));
        let floats = |(min, max)| (Bound::Float(min), Bound::Float(max));
        let bounds = match (ty, descriptor.physical_type()) {
            (Type::Decimal { .. }, Physical::INT32) => {
                numbers(&column, &mut plain, |row| column.native::<i128>(row) as i64, |n| (n as i32).to_le_bytes())
                    .map(integers)
            }
            (Type::Decimal { .. }, _) => {
                numbers(&column, &mut plain, |row| column.native::<i128>(row) as i64, i64::to_le_bytes).map(integers)
            }
            (_, Physical::INT32) => {
                numbers(&column, &mut plain, |row| column.native::<i32>(row).into(), |n: i64| (n as i32).to_le_bytes())
                    .map(integers)
            }
            (_, Physical::INT64) => {
                numbers(&column, &mut plain, |row| column.native(row), i64::to_le_bytes).map(integers)
            }
            (_, Physical::FLOAT) => numbers(&column, &mut plain, |row| column.native(row), f32::to_le_bytes)
                .map(|(min, max)| floats((min.into(), max.into()))),
            (_, Physical::DOUBLE) => {
                numbers(&column, &mut plain, |row| column.native(row), f64::to_le_bytes).map(floats)
            }
            _ => texts(&column, &mut plain).filter(|_| *ty == Type::String),
        };
        let has_nan = match ty {
            Type::Float32 => (0..rows).any(|row| column.native::<f32>(row).is_nan()),
            Type::Float64 => (0..rows).any(|row| column.native::<f64>(row).is_nan()),
            _ => false,
        };

        let uncompressed = plain.len();
        let page = Page::DataPage {
            buf: compress(plain, compression)?.into(),
            num_values: rows as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let mut framed = TrackedWrite::new(Vec::with_capacity(page.buffer().len() + 32));
        let sizes = SerializedPageWriter::new(&mut framed).write_page(CompressedPage::new(page, uncompressed))?;
        Ok(Self {
            bytes: vec![framed.into_inner()?.into()],
            compressed: sizes.compressed_size,
            uncompressed: sizes.uncompressed_size,
            rows,
            nulls: array.null_count(),
            bounds,
            has_nan,
        })
    }

    pub fn append(&mut self, more: Self) {
        self.bytes.extend(more.bytes);
        self.compressed += more.compressed;
        self.uncompressed += more.uncompressed;
        self.rows += more.rows;
        self.nulls += more.nulls;
        self.has_nan |= more.has_nan;
        self.bounds = match (self.bounds.take(), more.bounds) {
            (Some((min, max)), Some((low, high))) => {
                Some((if low < min { low } else { min }, if high > max { high } else { max }))
            }
            (one, other) => one.or(other),
        };
    }

    /// Describes the pages as a column chunk that starts at offset 0.
    pub fn describe(
        &self,
        descriptor: &ColumnDescPtr,
        codec: parquet::basic::Compression,
    ) -> Result<ColumnCloseResult> {
        let bounds = self.bounds.as_ref().filter(|_| !self.has_nan);
        let (nulls, nans) = (Some(self.nulls as u64), (!self.has_nan).then_some(0));
        let (integers, floats, texts) = match bounds {
            Some((Bound::Integer(min), Bound::Integer(max))) => (Some((*min, *max)), None, None),
            // The two zeros compare equal, so a bound of zero must cover both.
            Some((Bound::Float(min), Bound::Float(max))) => {
                (None, Some((if *min == 0.0 { -0.0 } else { *min }, *max + 0.0)), None)
            }
            Some((Bound::Text(min), Bound::Text(max))) => (None, None, Some((min, max))),
            _ => (None, None, None),
        };
        fn of<T>(bounds: Option<(T, T)>, nulls: Option<u64>) -> parquet::file::statistics::ValueStatistics<T> {
            let (min, max) = bounds.unzip();
            parquet::file::statistics::ValueStatistics::new(min, max, None, nulls, false)
        }
        let statistics = match descriptor.physical_type() {
            Physical::INT32 => Statistics::Int32(
                of(integers.map(|(min, max)| (min as i32, max as i32)), nulls).with_backwards_compatible_min_max(true),
            ),
            Physical::INT64 => Statistics::Int64(of(integers, nulls).with_backwards_compatible_min_max(true)),
            Physical::FLOAT => {
                Statistics::Float(of(floats.map(|(min, max)| (min as f32, max as f32)), nulls).with_nan_count(nans))
            }
            Physical::DOUBLE => Statistics::Double(of(floats, nulls).with_nan_count(nans)),
            _ => {
                let exact = texts.is_some_and(|(min, max)| min.len().max(max.len()) <= BOUND_BYTES);
                let cut = texts.and_then(|(min, max)| Some((prefix(min).into(), above(max)?.into())));
                Statistics::ByteArray(of(cut, nulls).with_min_is_exact(exact).with_max_is_exact(exact))
            }
        };
        let metadata = ColumnChunkMetaData::builder(descriptor.clone())
            .set_compression(codec)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_total_compressed_size(self.compressed as i64)
            .set_total_uncompressed_size(self.uncompressed as i64)
            .set_num_values(self.rows as i64)
            .set_data_page_offset(0)
            .set_statistics(statistics)
            .build()?;
        let (bytes_written, rows_written) = (self.compressed as u64, self.rows as u64);
        Ok(ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        })
    }
}

/// Levels of one bit are the validity bitmap itself, as one bit-packed run; or one run of ones.
fn definition_levels(column: &Column<'_>, out: &mut Vec<u8>) {
    let validity = &*column.buffers().validity;
    let (header, body) =
        if validity.is_empty() { (column.len() << 1, &[1][..]) } else { (validity.len() << 1 | 1, validity) };
    let mut run = Vec::new();
    crate::files::snappy::write_varint(header, &mut run);
    out.extend_from_slice(&((run.len() + body.len()) as u32).to_le_bytes());
    out.extend_from_slice(&run);
    out.extend_from_slice(body);
}

/// Appends the values that are not NULL, and gives their least and greatest.
fn numbers<T: PartialOrd + Copy, const WIDTH: usize>(
    column: &Column<'_>,
    out: &mut Vec<u8>,
    get: impl Fn(usize) -> T,
    bytes: impl Fn(T) -> [u8; WIDTH],
) -> Option<(T, T)> {
    let mut values = (0..column.len()).filter(|row| !column.is_null(*row)).map(get).peekable();
    let first = *values.peek()?;
    Some(values.fold((first, first), |(min, max), value| {
        out.extend_from_slice(&bytes(value));
        (if value < min { value } else { min }, if value > max { value } else { max })
    }))
}

/// Like `numbers`, with each value after its length.
fn texts(column: &Column<'_>, out: &mut Vec<u8>) -> Option<(Bound, Bound)> {
    let (all, offsets) = (&*column.buffers().values, &*column.buffers().offsets);
    let (mut min, mut max) = (None::<&[u8]>, None::<&[u8]>);
    let (mut min_head, mut max_head) = (u64::MAX, 0);
    for (row, ends) in offsets.windows(2).enumerate() {
        if column.is_null(row) {
            continue;
        }
        let (rest, len) = (&all[ends[0] as usize..], (ends[1] - ends[0]) as usize);
        let value = &rest[..len];
        out.extend_from_slice(&(len as u32).to_le_bytes());
        let head = match rest.first_chunk::<32>() {
            // A copy of fixed length needs no call.
            Some(window) if len <= 32 => {
                out.extend_from_slice(window);
                out.truncate(out.len() - 32 + len);
                std::array::from_fn(|at| window[at])
            }
            _ => {
                out.extend_from_slice(value);
                value
                    .first_chunk()
                    .copied()
                    .unwrap_or_else(|| std::array::from_fn(|at| value.get(at).copied().unwrap_or(0)))
            }
        };
        // The first eight bytes, padded with zeros, show nearly every value to be within the bounds.
        let head = u64::from_be_bytes(head) & !u64::MAX.unbounded_shr(len.min(8) as u32 * 8);
        if head <= min_head && min.is_none_or(|min| value < min) {
            (min, min_head) = (Some(value), head);
        }
        if head >= max_head && max.is_none_or(|max| value > max) {
            (max, max_head) = (Some(value), head);
        }
    }
    let bound = |text: &[u8]| Bound::Text(text[..text.len().min(BOUND_BYTES + 4)].to_vec());
    Some((bound(min?), bound(max?)))
}

/// The whole characters among the first `BOUND_BYTES` of `text`.
fn prefix(text: &[u8]) -> Vec<u8> {
    text[..text.len().min(BOUND_BYTES)].utf8_chunks().next().map_or_else(Vec::new, |chunk| chunk.valid().into())
}

/// A short text that is not less than any text which starts like `text`.
fn above(text: &[u8]) -> Option<Vec<u8>> {
    if text.len() <= BOUND_BYTES {
        return Some(text.to_vec());
    }
    let mut short = String::from_utf8(prefix(text)).ok()?;
    let next = std::iter::from_fn(|| short.pop()).find_map(|last| char::from_u32(u32::from(last) + 1))?;
    short.push(next);
    Some(short.into_bytes())
}
