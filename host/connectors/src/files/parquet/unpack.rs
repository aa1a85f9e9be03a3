//! Decompresses Snappy pages for the library's reader, and hands it a huge page of text as many small ones.

use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use super::page::definition_levels;
use crate::files::snappy::{Decoder, read_varint};

/// A page of more bytes than this is cut into pages of about `CUT_BYTES`.
const HUGE_BYTES: usize = 2 << 20;
const CUT_BYTES: usize = 128 << 10;

/// The pages of a column chunk.
pub(super) struct Unpacker {
    /// Its pages are still compressed if `is_snappy`.
    stored: Box<dyn PageReader>,
    is_snappy: bool,
    column: ColumnDescPtr,
    peeked: Option<Page>,
    huge: Option<HugePage>,
}

/// A PLAIN page of byte arrays.
struct HugePage {
    values: Decoder,
    /// `None` for a column that cannot be NULL.
    validity: Option<NullBuffer>,
    rows: std::ops::Range<usize>,
}

fn cut_short() -> ParquetError {
    ParquetError::EOF("a page is cut short".into())
}

impl Unpacker {
    pub fn new(stored: Box<dyn PageReader>, is_snappy: bool, column: ColumnDescPtr) -> Self {
        Self { stored, is_snappy, column, peeked: None, huge: None }
    }

    /// Unpacks the next page ahead of time.
    pub fn peek(&mut self) -> Result<()> {
        self.get_next_page().map(|page| self.peeked = page)
    }

    /// Once the first page is peeked at, the mean and the greatest length of the texts in the dictionary.
    pub fn entry_lengths(&self) -> (usize, usize) {
        let (Some(page @ Page::DictionaryPage { .. }), Physical::BYTE_ARRAY) =
            (&self.peeked, self.column.physical_type())
        else {
            return (0, 0);
        };
        let mut rest = &page.buffer()[..];
        let longest = std::iter::from_fn(|| {
            let length = length_at(rest, 0)?;
            rest.split_off(..4 + length).map(|_| length)
        });
        (page.buffer().len() / (page.num_values() as usize).max(1), longest.max().unwrap_or(0))
    }

    fn is_cut(&self, encoding: Encoding, values: &Decoder) -> bool {
        let is_flat = self.column.max_rep_level() == 0 && self.column.max_def_level() <= 1;
        is_flat
            && self.column.physical_type() == Physical::BYTE_ARRAY
            && encoding == Encoding::PLAIN
            && values.left() > HUGE_BYTES
    }

    /// Gives `None` for a page that is to be cut.
    fn unpack(&mut self, mut page: Page) -> Result<Option<Page>> {
        let (rows, has_levels) = (page.num_values() as usize, self.column.max_def_level() > 0);
        match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => {}
            Page::DataPageV2 { buf, encoding, def_levels_byte_len, rep_levels_byte_len, is_compressed, .. } => {
                let length = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                let levels = buf.get(..length).ok_or_else(cut_short)?;
                if length < buf.len() {
                    let values = Decoder::new(&buf.slice(length..))?;
                    if self.is_cut(*encoding, &values) {
                        let validity = has_levels.then(|| validity(&levels[*rep_levels_byte_len as usize..], rows));
                        self.huge = Some(HugePage { values, validity: validity.transpose()?, rows: 0..rows });
                        return Ok(None);
                    }
                    *buf = [levels, &values.whole()?].concat().into();
                }
                *is_compressed = false;
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } if buf.is_empty() => {}
            Page::DataPage { buf, encoding, def_level_encoding, .. } => {
                let mut values = Decoder::new(buf)?;
                if self.is_cut(*encoding, &values) && (!has_levels || *def_level_encoding == Encoding::RLE) {
                    let validity = has_levels.then(|| take_validity(&mut values, rows)).transpose()?;
                    self.huge = Some(HugePage { values, validity, rows: 0..rows });
                    return Ok(None);
                }
                *buf = values.whole()?.into();
            }
            Page::DictionaryPage { buf, .. } => *buf = Decoder::new(buf)?.whole()?.into(),
        }
        Ok(Some(page))
    }
}

/// The length that stands before a byte array.
fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    bytes.get(at..)?.first_chunk().map(|length| u32::from_le_bytes(*length) as usize)
}

fn take_validity(page: &mut Decoder, rows: usize) -> Result<NullBuffer> {
    let end = 4 + length_at(page.peek(4)?, 0).ok_or_else(cut_short)?;
    let validity = validity(page.peek(end)?.get(4..end).ok_or_else(cut_short)?, rows)?;
    page.consume(end);
    Ok(validity)
}

/// Reads levels of one bit, which are runs of one level and runs of a bitmap.
fn validity(mut levels: &[u8], rows: usize) -> Result<NullBuffer> {
    let mut bits = BooleanBufferBuilder::new(0);
    while bits.len() < rows {
        let (header, missing) = (read_varint(&mut levels).ok_or_else(cut_short)?, rows - bits.len());
        if header & 1 == 0 {
            bits.append_n(missing.min(header >> 1), *levels.split_off_first().ok_or_else(cut_short)? == 1);
        } else {
            let count = missing.min((header >> 1) * 8);
            bits.append_packed_range(0..count, levels.split_off(..count.div_ceil(8)).ok_or_else(cut_short)?);
        }
    }
    Ok(bits.finish().into())
}

impl HugePage {
    /// The next rows: those whose values are whole among `CUT_BYTES`, or one that is longer.
    fn cut(&mut self) -> Result<Page> {
        let first = length_at(self.values.peek(4)?, 0).unwrap_or(0);
        let (shown, start, mut end) = (self.values.peek(CUT_BYTES.max(4 + first))?, self.rows.start, 0);
        let mut fits = |row: &usize| {
            let is_null = self.validity.as_ref().is_some_and(|validity| validity.is_null(*row));
            let next = if is_null { Some(end) } else { length_at(shown, end).map(|length| end + 4 + length) };
            next.filter(|next| *next <= shown.len()).inspect(|next| end = *next).is_some()
        };
        let rows = self.rows.clone().take_while(&mut fits).count();
        if rows == 0 {
            return Err(cut_short());
        }
        let mut body = Vec::with_capacity(end + rows / 8 + 16);
        if let Some(validity) = &self.validity {
            definition_levels(rows, Some(&validity.slice(start, rows)), &mut body);
        }
        body.extend_from_slice(&shown[..end]);
        self.values.consume(end);
        self.rows.start += rows;
        Ok(Page::DataPage {
            buf: Bytes::from(body),
            num_values: rows as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }
}

impl PageReader for Unpacker {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        while self.peeked.is_none() {
            self.huge.take_if(|huge| huge.rows.is_empty());
            if let Some(huge) = &mut self.huge {
                return huge.cut().map(Some);
            }
            match self.stored.get_next_page()? {
                Some(page) if self.is_snappy => self.peeked = self.unpack(page)?,
                page => return Ok(page),
            }
        }
        Ok(self.peeked.take())
    }

    /// The reader asks only whether a list goes on in the next page. It has the first page by then, and no list is cut.
    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for Unpacker {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
