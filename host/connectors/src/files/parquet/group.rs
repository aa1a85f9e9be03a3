//! Opens a row group, in batches of a given number of bytes.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use cofferdam_core::side_by_side;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::stored::Window;
use super::unpack::Unpacker;

const MAX_BATCH_ROWS: usize = 16_384;
/// How many times its usual size a batch would have if every row held a dictionary's longest text.
const WORST_BATCH: usize = 64;

/// Some columns of one row group.
pub(super) struct Columns<'a> {
    file: &'a ArrowReaderMetadata,
    about: &'a RowGroupMetaData,
    mask: ProjectionMask,
    /// The pages of each leaf that is read, until the reader takes them.
    pages: RefCell<Vec<Option<Unpacker>>>,
}

/// Where the chosen columns lie in the file.
pub(super) fn extent(about: &RowGroupMetaData, mask: &ProjectionMask) -> Range<u64> {
    let extent = |column: &ColumnChunkMetaData| {
        let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset()) as u64;
        start..start.saturating_add(column.compressed_size() as u64)
    };
    let read = about.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
    read.map(|(_, column)| extent(column)).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

impl<'a> Columns<'a> {
    pub fn open(file: &'a ArrowReaderMetadata, group: usize, mask: ProjectionMask, bytes: Window) -> Result<Self> {
        let (about, bytes) = (file.metadata().row_group(group), Arc::new(bytes));
        let open = |column: &ColumnChunkMetaData| {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            if start < 0 || column.compressed_size() < 0 {
                return Err(ParquetError::General("a column lies outside the file".into()));
            }
            let (is_snappy, mut stored) = (column.compression() == Compression::SNAPPY, column.clone().into_builder());
            if is_snappy {
                stored = stored.set_compression(Compression::UNCOMPRESSED);
            }
            let pages = SerializedPageReader::new(bytes.clone(), &stored.build()?, about.num_rows() as usize, None)?;
            Ok(Unpacker::new(Box::new(pages), is_snappy, column.column_descr_ptr()))
        };
        let pages =
            about.columns().iter().enumerate().map(|(leaf, it)| mask.leaf_included(leaf).then(|| open(it)).transpose());
        Ok(Self { file, about, pages: pages.collect::<Result<Vec<_>>>()?.into(), mask })
    }

    /// No row can be read before that, and some writers put a whole column in one page.
    pub fn unpack_first_pages(&mut self, lanes: usize) -> Result<()> {
        side_by_side(Vec::from_iter(self.pages.get_mut().iter_mut().flatten()), lanes, Unpacker::peek)
            .into_iter()
            .collect()
    }

    /// How many rows take about `bytes`. A key of a few bits may stand for a long text.
    pub fn rows_in(&mut self, bytes: usize) -> usize {
        let mut total = 0_usize;
        for (column, pages) in self.about.columns().iter().zip(self.pages.get_mut()) {
            let (mean, longest) = pages.as_ref().map_or((0, 0), Unpacker::entry_lengths);
            let nulls = column.statistics().and_then(|statistics| statistics.null_count_opt()).unwrap_or(0);
            let present = (column.num_values() as usize).saturating_sub(nulls as usize);
            let texts =
                column.unencoded_byte_array_data_bytes().map_or(present.saturating_mul(mean), |bytes| bytes as usize);
            let least =
                (column.num_values() as usize).saturating_mul(4).max(present.saturating_mul(longest / WORST_BATCH));
            total = total.saturating_add((column.uncompressed_size() as usize).max(texts).max(least));
        }
        (bytes / (total / self.num_rows().max(1)).max(1)).clamp(1, MAX_BATCH_ROWS)
    }

    pub fn into_batches(self, rows: usize) -> Result<ParquetRecordBatchReader> {
        let hint = Some(self.file.schema().fields());
        let levels = parquet_to_arrow_field_levels(self.file.parquet_schema(), self.mask.clone(), hint)?;
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &self, rows.min(self.num_rows().max(1)), None)
    }
}

impl RowGroups for Columns<'_> {
    fn num_rows(&self) -> usize {
        self.about.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(self.pages.borrow_mut().get_mut(leaf).and_then(Option::take))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.about))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file.metadata()
    }
}

struct OneChunk(Option<Unpacker>);

impl PageIterator for OneChunk {}

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(|pages| Ok(Box::new(pages) as _))
    }
}
