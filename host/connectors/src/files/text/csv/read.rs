//! Turns the records of a CSV file into rows.

use std::sync::Arc;

use cofferdam_core::types::{Cell, Layout, excerpt};
use cofferdam_core::{Builder, Chunk, Decoded, Error, Reader, Result, Type};

use super::Options;
use super::header::Header;
use super::scan::{FieldText, Fields, Index, Record, whole_records};
use crate::files::text::block::{Block, Misfits, Numbering, Records, Text};
use crate::files::text::blocks::Blocks;
use crate::files::text::column::{Cells, TextColumn};
use crate::files::text::guess::Guess;
use crate::files::text::source::{Guesses, Sample, Table, TextFile};

const JOINED: &str =
    "the row repeats the header, as where files were joined; read those by a glob, or quote a value if it is a row";

pub(super) struct CsvFile {
    pub blocks: Blocks,
    pub header: Arc<Header>,
    pub options: Arc<Options>,
}

impl CsvFile {
    /// Which field of a record holds each of the table's columns.
    fn positions(&self, table: &Guesses) -> Result<Vec<usize>> {
        let names = &self.header.names;
        let mut positions = vec![usize::MAX; table.len()];
        if names.is_empty() || names.iter().eq(table.keys()) {
            return Ok((0..table.len()).collect());
        }
        let differs = |how: &str, column: &str| {
            Error::job(format!("{} {how} column {}, unlike the files before it", self.blocks.name, excerpt(column)))
                .help("the files of a glob must have the same columns, in any order")
        };
        for (position, name) in names.iter().enumerate() {
            positions[table.get_index_of(name).ok_or_else(|| differs("has a", name))?] = position;
        }
        match table.keys().zip(&positions).find(|(_, position)| **position == usize::MAX) {
            Some((missing, _)) => Err(differs("has no", missing)),
            None => Ok(positions),
        }
    }
}

impl TextFile for CsvFile {
    fn sample(&mut self, bytes: usize, sample: &mut Sample) -> Result<(usize, usize)> {
        if sample.guesses.is_empty() {
            self.header.names.iter().for_each(|name| _ = sample.column(name));
        }
        let (positions, encoding) = (self.positions(&sample.guesses)?, self.blocks.encoding());
        let bytes = self.blocks.peek(bytes, |bytes, _| whole_records(bytes, self.header.dialect))?;
        let text = Text::new(bytes, encoding);
        let (grid, _) = Grid::new(&text, &self.header, &self.options);
        let mut scratch = String::new();
        for (column, position) in positions.into_iter().enumerate() {
            for first in &grid.rows {
                sample.observe(column, || {
                    let value = grid.value(*first as usize + position, false, &mut scratch);
                    value.map_or(Guess::Unseen, |value| Guess::of_text(&self.options.spelling.standard(value, None)))
                });
            }
        }
        Ok((grid.rows.len(), bytes.len()))
    }

    fn blocks(&mut self) -> &mut Blocks {
        &mut self.blocks
    }

    fn into_reader(self: Box<Self>, table: Arc<Table>) -> Result<Box<dyn Reader>> {
        let positions = self.positions(&table.names)?;
        let Self { blocks, header, options } = *self;
        Ok(Box::new(CsvReader { blocks, decoder: Arc::new(Decoder { header, options, table, positions }) }))
    }
}

struct CsvReader {
    blocks: Blocks,
    decoder: Arc<Decoder>,
}

impl Reader for CsvReader {
    fn next(&mut self, bytes: usize) -> Result<Option<Chunk>> {
        let decoder = Arc::clone(&self.decoder);
        let length = self.blocks.peek(bytes, |bytes, _| whole_records(bytes, decoder.header.dialect))?.len();
        let block = (length > 0).then(|| self.blocks.take(length));
        Ok(block
            .map(|block| Chunk { progress: Some(block.progress), decode: Box::new(move || decoder.decode(&block)) }))
    }
}

struct Decoder {
    header: Arc<Header>,
    options: Arc<Options>,
    table: Arc<Table>,
    positions: Vec<usize>,
}

impl Decoder {
    fn decode(&self, block: &Block) -> Result<Decoded> {
        let text = block.text();
        let (grid, records) = Grid::new(&text, &self.header, &self.options);
        let mut misfits = Misfits::default();
        let is_sparse = !self.options.is_literal && grid.is_mostly_empty(self.positions.len());
        let mut places = vec![0; if is_sparse { grid.rows.len() } else { 0 }];
        let build = |column: &TextColumn| {
            let ty = &column.field.ty;
            let is_local = self.options.spelling.overrides(ty);
            let cells = CsvCells {
                grid: &grid,
                column,
                position: self.positions[column.origin],
                holds_empty: ty.layout() == Layout::Bytes && *ty != Type::Json,
                rows: &grid.rows,
                fields: grid.index.fields(),
                needs_care: is_local || self.options.is_literal || self.options.trim || !self.options.nulls.is_empty(),
                is_local,
            };
            if !is_sparse {
                return column.build(grid.text, grid.rows.len(), cells, &mut misfits);
            }
            let filled = cells.filled_rows(&mut places);
            let firsts: Vec<_> = filled.iter().map(|row| grid.rows[*row as usize]).collect();
            column.build_sparse(grid.text, grid.rows.len(), filled, CsvCells { rows: &firsts, ..cells }, &mut misfits)
        };
        let columns = self.table.columns.iter().map(build).collect();
        block.finish(records, columns, misfits, Numbering::Lines)
    }
}

/// The records of some text that have the shape of rows.
struct Grid<'a> {
    text: &'a str,
    index: Index<'a>,
    /// The first field of each row.
    rows: Vec<u32>,
    options: &'a Options,
}

impl<'a> Grid<'a> {
    fn new(text: &'a Text<'_>, header: &Header, options: &'a Options) -> (Self, Records) {
        let index = Index::new(&text.text, header.dialect);
        let (mut rows, mut records) =
            (Vec::with_capacity(index.most_records()), Records::with_capacity(index.most_records()));
        let (columns, telltale) = (header.names.len(), header.telltale());
        for record in index.records(*header.widths.end()) {
            let fits = header.widths.contains(&record.fields.len());
            // A row of NULLs is written as delimiters alone or, in a table of one column, as an empty line.
            let may_be_blank =
                options.skip_empty_rows || !fits || (*header.widths.end() > 1 && record.fields.len() == 1);
            if may_be_blank && !index.is_misquoted(&record) && record.fields.clone().all(|field| index.is_blank(field))
            {
                continue;
            }
            let sound = record.fields.len() == columns && !index.is_misquoted(&record);
            let line = &text.text.as_bytes()[record.bytes.start as usize..record.bytes.end as usize];
            let outcome = text.check(&record.bytes).and_then(|()| match sound {
                _ if telltale.is_some_and(|header| repeats(line, header)) => Err(JOINED.into()),
                true => Ok(()),
                false => examine(&index, &record, header),
            });
            if outcome.is_ok() {
                rows.push(record.fields.start as u32);
            }
            records.push(record.bytes, outcome);
        }
        if let Some(rest) = index.unfinished() {
            let reason = "a quote in this row is never closed, so the row runs to the end of the file; \
                          if quotes are plain text, set `quote: none`";
            records.push(rest, Err(reason.into()));
        }
        (Self { text: &text.text, index, rows, options }, records)
    }

    /// Judges by the first few rows, which have `width` fields.
    fn is_mostly_empty(&self, width: usize) -> bool {
        let fields = self.rows.iter().take(8).flat_map(|first| (*first as usize..).take(width));
        fields.clone().filter(|field| self.index.fields().span(*field).is_empty()).count() * 2 > fields.count()
    }

    /// A field as the settings have it read, unless it is NULL. Quotes make a field text, but only
    /// in a column that `holds_empty` text.
    #[inline(always)]
    fn unless_null(&self, mut field: FieldText, holds_empty: bool) -> Option<FieldText> {
        let mut bytes = &self.text.as_bytes()[field.range.clone()];
        if self.options.trim && !field.quoted {
            let start = field.range.end - bytes.trim_ascii_start().len();
            bytes = bytes.trim_ascii();
            field.range = start..start + bytes.len();
        }
        let is_blank = bytes.is_empty() && !(self.options.is_literal && holds_empty);
        let is_null = is_blank || self.options.nulls.iter().any(|marker| marker.as_bytes() == bytes);
        (!is_null || (field.quoted && holds_empty)).then_some(field)
    }

    fn value<'b>(&'b self, field: usize, holds_empty: bool, scratch: &'b mut String) -> Option<&'b str> {
        Some(self.index.value(&self.unless_null(self.index.field(field), holds_empty)?, self.text, scratch))
    }
}

/// The second file may have brought its byte order mark along.
#[inline(always)]
fn repeats(line: &[u8], header: &[u8]) -> bool {
    line.len().wrapping_sub(header.len()) <= 3 && line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line) == header
}

/// Accepts a record that is unusual only in ending with delimiters.
fn examine(index: &Index<'_>, record: &Record, header: &Header) -> Result<(), String> {
    let (found, columns) = (record.fields.len(), header.names.len());
    if index.is_misquoted(record) {
        return Err("text follows a closing quote; a quote within quotes is written twice, \
                    and if quotes are plain text, set `quote: none`"
            .into());
    }
    if header.widths.contains(&found) && record.fields.clone().skip(columns).all(|field| index.is_blank(field)) {
        return Ok(());
    }
    let count = |count: usize, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    let delimiter = char::from(header.dialect.delimiter);
    let hint = match found {
        _ if found > columns => format!("; a value that holds the delimiter {delimiter:?} must be in quotes"),
        1 => format!("; the `delimiter:` is {delimiter:?}"),
        _ => String::new(),
    };
    Err(format!("the row has {}, and the table has {}{hint}", count(found, "field"), count(columns, "column")))
}

#[derive(Clone, Copy)]
struct CsvCells<'a> {
    grid: &'a Grid<'a>,
    column: &'a TextColumn,
    rows: &'a [u32],
    fields: Fields<'a>,
    position: usize,
    holds_empty: bool,
    /// Whether a setting can change what a plainly spelled value means.
    needs_care: bool,
    /// Whether even a plain number must be respelled.
    is_local: bool,
}

impl CsvCells<'_> {
    /// The rows in which the field is not empty, found with no branch. `room` has a place for every row.
    #[inline(never)]
    fn filled_rows(self, room: &mut [u32]) -> &[u32] {
        let mut count = 0;
        for (row, first) in self.rows.iter().enumerate() {
            room[count] = row as u32;
            count += usize::from(!self.fields.span(*first as usize + self.position).is_empty());
        }
        &room[..count]
    }
}

impl Cells for CsvCells<'_> {
    #[inline(always)]
    fn get(&self, row: usize) -> Cell {
        let field = self.rows[row] as usize + self.position;
        if self.fields.span(field).is_empty() && !self.needs_care {
            return Cell::Null;
        }
        let field = self.fields.get(field);
        if !(self.needs_care | field.doubled | field.range.is_empty()) {
            return Cell::Plain(field.range);
        }
        match self.grid.unless_null(field, self.holds_empty) {
            None => Cell::Null,
            Some(field) if field.doubled || self.is_local => Cell::Other,
            Some(field) => Cell::Plain(field.range),
        }
    }

    #[inline(always)]
    fn length(&self, row: usize) -> usize {
        self.fields.span(self.rows[row] as usize + self.position).len()
    }

    fn push(self, row: usize, builder: &mut Builder, scratch: &mut String) -> Result<(), String> {
        let field = self.rows[row] as usize + self.position;
        let Some(text) = self.grid.value(field, self.holds_empty, scratch) else {
            builder.push_null();
            return Ok(());
        };
        let (ty, spelling) = (&self.column.field.ty, self.grid.options.spelling);
        let standard = spelling.standard(text, Some(ty));
        let pushed = match self.column.guess {
            None => {
                builder.push_text(&standard).map_err(|misfit| misfit.0.replacen(&excerpt(&standard), &excerpt(text), 1))
            }
            Some(guess) => {
                let late = Guess::of_text(&standard);
                let pushed = guess.admits(late, ty) && builder.push_text(&standard).is_ok();
                pushed.then_some(()).ok_or_else(|| self.column.broken_guess(text, guess.and(late), Type::String))
            }
        };
        pushed.map_err(|reason| {
            spelling.remedy(text, ty).into_iter().fold(reason, |reason, remedy| format!("{reason}; {remedy}"))
        })
    }
}
