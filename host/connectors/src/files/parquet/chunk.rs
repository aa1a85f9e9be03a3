//! Builds the column chunk of a flat column. It begins with a dictionary, and goes on in PLAIN pages
//! once that does not pay. Those depend on no other page, so from then on workers make them ahead.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{NullBuffer, NullBufferBuilder};
use cofferdam_core::{Column, Type, lock, view};
use parquet::basic::Encoding;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::Dictionary;
use super::page::{Pages, definition_levels};
use super::plain::{Kind, Values};
use crate::Compression;

/// Small pieces are gathered into pages of this many bytes, or keys.
const PAGE_BYTES: usize = 32 << 10;
const PAGE_KEYS: usize = 16 << 10;
/// A dictionary is judged once it has seen this many values.
const TRIAL_VALUES: usize = 2000;
/// Past this much memory, a dictionary is slow to look up and to read.
const DICTIONARY_BYTES: usize = 2 << 20;

/// A flat column, in all the files of a run.
pub(super) struct Flat {
    ty: Type,
    kind: Kind,
    pub descriptor: ColumnDescPtr,
    pub compression: Compression,
    /// Whether its values have been found to repeat too seldom for a dictionary.
    is_varied: AtomicBool,
    /// The first values of all files together, so that each of many partitions need not find that out for itself.
    trial: Mutex<Option<Dictionary>>,
}

/// Evaluates the expression with the rows of an array that are not NULL.
macro_rules! with_rows {
    ($array:expr, |$rows:ident| $body:expr) => {
        match $array.nulls().filter(|nulls| nulls.null_count() > 0).map(NullBuffer::valid_indices) {
            Some($rows) => $body,
            None => {
                let $rows = 0..$array.len();
                $body
            }
        }
    };
}

impl Flat {
    pub fn of(ty: &Type, descriptor: &ColumnDescPtr, compression: Compression) -> Option<Self> {
        let kind = Kind::of(ty, descriptor.physical_type())?;
        let (is_varied, trial) = (false.into(), Mutex::new(Some(Dictionary::new(kind))));
        Some(Self { ty: ty.clone(), kind, descriptor: descriptor.clone(), compression, is_varied, trial })
    }

    pub fn is_varied(&self) -> bool {
        self.is_varied.load(Relaxed)
    }

    fn try_out(&self, array: &ArrayRef, values: Values<'_>) {
        let mut trial = lock(&self.trial);
        let Some(dictionary) = trial.as_mut() else { return };
        let missing = TRIAL_VALUES - dictionary.values;
        with_rows!(array, |rows| dictionary.add(values, rows.take(missing)));
        if dictionary.values == TRIAL_VALUES || dictionary.memory() > DICTIONARY_BYTES {
            self.is_varied.fetch_or(is_varied(dictionary), Relaxed);
            *trial = None;
        }
    }

    /// One PLAIN page.
    pub fn page(&self, array: &ArrayRef) -> Result<Pages> {
        let (column, rows) = (view(array, &self.ty), array.len());
        let (values, mut pages) = (self.values(&column), Pages::default());
        let mut body = self.start_page(rows, array.nulls(), values.bytes.len() + rows * 4);
        pages.bounds = with_rows!(array, |rows| values.encode(rows, &mut body));
        pages.text_bytes = text_bytes(array, values);
        pages.push(body, rows, array.null_count(), Encoding::PLAIN, self.compression)?;
        Ok(pages)
    }

    fn values<'a>(&self, column: &'a Column<'_>) -> Values<'a> {
        Values { kind: self.kind, bytes: &column.buffers().values, offsets: &column.buffers().offsets }
    }

    fn start_page(&self, rows: usize, nulls: Option<&NullBuffer>, value_bytes: usize) -> Vec<u8> {
        let mut body = Vec::with_capacity(value_bytes + rows / 8 + 64);
        if self.descriptor.max_def_level() > 0 {
            definition_levels(rows, nulls, &mut body);
        }
        body
    }
}

/// A NULL may have bytes under it.
fn text_bytes(array: &ArrayRef, values: Values<'_>) -> usize {
    match array.nulls() {
        _ if values.offsets.is_empty() => 0,
        Some(nulls) => {
            nulls.valid_slices().map(|(start, end)| (values.offsets[end] - values.offsets[start]) as usize).sum()
        }
        None => values.bytes.len(),
    }
}

pub(super) struct Chunk {
    pub column: Arc<Flat>,
    pages: Pages,
    /// The rows of the open page. Their values are the dictionary's keys or, once it is given up, in `plain`.
    validity: NullBufferBuilder,
    dictionary: Option<Dictionary>,
    plain: Vec<u8>,
}

impl Chunk {
    pub fn new(column: Arc<Flat>) -> Self {
        let dictionary = Some(Dictionary::new(column.kind));
        Self { column, pages: Pages::default(), validity: NullBufferBuilder::new(0), dictionary, plain: Vec::new() }
    }

    pub fn memory(&self) -> usize {
        self.held(Dictionary::memory)
    }

    /// About what it would add to the file.
    pub fn size(&self) -> usize {
        self.held(Dictionary::size)
    }

    fn held(&self, of_dictionary: fn(&Dictionary) -> usize) -> usize {
        self.pages.compressed
            + self.plain.len()
            + self.validity.len() / 8
            + self.dictionary.as_ref().map_or(0, of_dictionary)
    }

    pub fn add(&mut self, array: &ArrayRef) -> Result<()> {
        let column = view(array, &self.column.ty);
        let values = self.column.values(&column);
        self.column.try_out(array, values);
        if self.column.is_varied() {
            self.give_up_dictionary()?;
        }
        match array.nulls() {
            Some(nulls) => self.validity.append_buffer(nulls),
            None => self.validity.append_n_non_nulls(array.len()),
        }
        self.pages.text_bytes += text_bytes(array, values);
        if let Some(dictionary) = &mut self.dictionary {
            with_rows!(array, |rows| dictionary.add(values, rows));
            // One that fills up after it has paid is tried again in the next row group.
            let is_full = dictionary.memory() > DICTIONARY_BYTES + dictionary.keys.len() * 4;
            if (dictionary.values >= TRIAL_VALUES && is_varied(dictionary))
                || (is_full && dictionary.len() * 2 > dictionary.values)
            {
                self.column.is_varied.store(true, Relaxed);
            }
            if is_full || self.column.is_varied() {
                self.give_up_dictionary()?;
            }
        } else {
            self.pages.bounds.widen(with_rows!(array, |rows| values.encode(rows, &mut self.plain)));
        }
        let has_enough_keys = self.dictionary.as_ref().is_some_and(|dictionary| dictionary.keys.len() >= PAGE_KEYS);
        if has_enough_keys || self.plain.len() >= PAGE_BYTES { self.end_page() } else { Ok(()) }
    }

    pub fn add_pages(&mut self, pages: Pages) -> Result<()> {
        self.give_up_dictionary()?;
        self.end_page()?;
        self.pages.append(pages);
        Ok(())
    }

    pub fn close(mut self) -> Result<Pages> {
        self.give_up_dictionary()?;
        self.end_page()?;
        Ok(self.pages)
    }

    /// Writes the dictionary if it has paid, and otherwise the values that its keys stand for.
    fn give_up_dictionary(&mut self) -> Result<()> {
        if self.dictionary.as_ref().is_some_and(|dictionary| self.pages.keyed > 0 || !is_varied(dictionary)) {
            self.end_page()?;
        }
        let Some(dictionary) = self.dictionary.take() else { return Ok(()) };
        if self.pages.keyed == 0 {
            let keys = dictionary.keys.iter().map(|key| *key as usize);
            self.pages.bounds.widen(dictionary.entries().encode(keys, &mut self.plain));
            return Ok(());
        }
        let mut body = Vec::new();
        self.pages.bounds.widen(dictionary.entries().encode(0..dictionary.len(), &mut body));
        self.pages.set_dictionary(body, dictionary.len(), self.column.compression)
    }

    fn end_page(&mut self) -> Result<()> {
        let rows = self.validity.len();
        if rows == 0 {
            return Ok(());
        }
        let nulls = self.validity.finish();
        let mut body = self.column.start_page(rows, nulls.as_ref(), self.plain.len());
        body.extend_from_slice(&std::mem::take(&mut self.plain));
        self.dictionary.iter_mut().for_each(|dictionary| dictionary.write_keys(&mut body));
        let encoding = if self.dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        self.pages.push(body, rows, nulls.map_or(0, |nulls| nulls.null_count()), encoding, self.column.compression)
    }
}

/// Whether nearly every value was new, or there was none.
fn is_varied(dictionary: &Dictionary) -> bool {
    dictionary.len() * 10 >= dictionary.values * 9
}
