//! Prints rows as CSV.

use std::ops::Range;

use cofferdam_core::types::append_range;
use cofferdam_core::{Column, Field, Result, Type};
use encoding_rs::UTF_8;

use super::{DELIMITERS, delimiter, usual_delimiter};
use crate::files::text::charset::Charset;
use crate::files::text::printed::{Filled, Printed};
use crate::files::text::sink::{Frame, Printer};
use crate::{Format, SinkSettings};

/// A wide table is printed this many columns at a time, whose places then stay in the fastest cache.
const BAND: usize = 20;

pub(crate) struct CsvPrinter {
    delimiter: u8,
    header: bool,
    spreadsheet: bool,
    is_bare: bool,
    null_text: Vec<u8>,
}

impl CsvPrinter {
    pub fn new(settings: &SinkSettings, format: Format) -> Result<Self> {
        Ok(Self {
            delimiter: delimiter(settings.delimiter.as_deref(), Some(b'"'))?.unwrap_or(usual_delimiter(format)),
            header: settings.header.unwrap_or(true),
            spreadsheet: settings.spreadsheet.unwrap_or(false),
            is_bare: settings.bare.unwrap_or(false),
            null_text: settings.null_text.clone().unwrap_or_default().into_bytes(),
        })
    }

    fn line_break(&self) -> &'static str {
        if self.spreadsheet { "\r\n" } else { "\n" }
    }

    /// A name is also quoted if a reader would trim it, or take it for a sign of another dialect.
    fn name(&self, name: &str) -> String {
        let special = |byte| byte == self.delimiter || DELIMITERS.contains(&byte) || b"\"\r\n".contains(&byte);
        let formula = self.spreadsheet && is_formula(name.as_bytes());
        if formula
            || name.is_empty()
            || name.trim() != name
            || name.starts_with('\u{FEFF}')
            || name.bytes().any(special)
        {
            format!("\"{}{}\"", if formula { "'" } else { "" }, name.replace('"', "\"\""))
        } else {
            name.to_owned()
        }
    }

    fn printed<'a>(&self, column: &'a Column<'_>, is_alone: bool) -> Printed<'a> {
        let mut printed = match column.ty() {
            Type::String | Type::Json => Printed::verbatim(column),
            _ => Printed::formatted(column, false),
        };
        if self.is_bare {
            printed.mark([b'\r', b'\n', self.delimiter], false);
            return printed;
        }
        // Where nothing else shows the delimiter, or the reader chooses its own, any may be taken for it.
        if is_alone || self.spreadsheet || !self.header {
            let [comma, tab, semicolon, bar] = DELIMITERS;
            printed.mark([b'"', b'\r', b'\n', self.delimiter, comma, tab, semicolon, bar], false);
        } else {
            printed.mark([b'"', b'\r', b'\n', self.delimiter], false);
        }
        printed
    }

    /// Appends a cell and the delimiter after it.
    #[inline(always)]
    fn print_cell(&self, column: &mut Printed<'_>, cell: Range<usize>, out: &mut Vec<u8>) {
        let formula = self.spreadsheet && is_formula(&column.bytes[cell.clone()]);
        let is_like_null =
            cell.is_empty() || (cell.len() == self.null_text.len() && column.bytes[cell.clone()] == *self.null_text);
        if formula || (is_like_null && !self.is_bare) || column.holds_mark(&cell) {
            let start = out.len();
            if self.is_bare {
                let text = String::from_utf8_lossy(&column.bytes[cell]).replace('"', "\"\"");
                out.extend_from_slice(format!("\"{text}\"").as_bytes());
            } else {
                column.write_quoted(cell, out, |byte, out| {
                    out.extend_from_slice(&[byte; 2]);
                    out.truncate(out.len() - usize::from(byte != b'"'));
                });
            }
            if formula {
                out.insert(start + 1, b'\'');
            }
        } else {
            append_range(out, &column.bytes, cell);
        }
        out.push(self.delimiter);
    }

    /// Prints each cell with a delimiter after it, and calls `end_row` after each row.
    fn print_cells(
        &self,
        columns: &[Column<'_>],
        rows: usize,
        is_alone: bool,
        first_name: Option<&str>,
        filled: Option<Filled>,
        mut end_row: impl FnMut(&mut Vec<u8>),
    ) -> Vec<u8> {
        let width = columns.len();
        let mut columns: Vec<_> = columns.iter().map(|column| self.printed(column, is_alone)).collect();
        first_name.iter().for_each(|name| columns[0].mark_equal(name.as_bytes()));
        let mut out = Vec::with_capacity(columns.iter().map(Printed::size).sum::<usize>() + rows + 64);
        // Any run of NULLs is the start of this, which has room for a quick copy.
        let null = [&self.null_text[..], &[self.delimiter]].concat();
        let nulls = null.repeat(width + 32);
        for row in 0..rows {
            if let Some(filled) = &filled {
                let mut next = 0;
                for at in filled.columns(row) {
                    append_range(&mut out, &nulls, 0..(at - next) * null.len());
                    let cell = columns[at].cell(row).unwrap_or_default();
                    self.print_cell(&mut columns[at], cell, &mut out);
                    next = at + 1;
                }
                append_range(&mut out, &nulls, 0..(width - next) * null.len());
            } else {
                for column in &mut columns {
                    match column.cell(row) {
                        Some(cell) => self.print_cell(column, cell, &mut out),
                        None => append_range(&mut out, &nulls, 0..null.len()),
                    }
                }
            }
            end_row(&mut out);
        }
        out
    }

    /// Puts the line break in place of the last delimiter.
    #[inline(always)]
    fn end_row(&self, out: &mut Vec<u8>, has_cells: bool) {
        out.truncate(out.len() - usize::from(has_cells));
        if self.spreadsheet {
            out.push(b'\r');
        }
        out.push(b'\n');
    }
}

/// Whether a spreadsheet would work the cell out, and not just read a number from it.
fn is_formula(cell: &[u8]) -> bool {
    match cell.trim_ascii_start() {
        _ if matches!(cell, [b'\t' | b'\r', ..]) => true,
        [b'-', number @ ..] => !is_unsigned_number(number),
        [b'=' | b'+' | b'@', ..] => true,
        _ => false,
    }
}

fn is_unsigned_number(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).replacen(',', ".", 1);
    text.starts_with(|first: char| first.is_ascii_digit()) && text.parse::<f64>().is_ok()
}

impl Printer for CsvPrinter {
    fn frame(&self, fields: &[Field], charset: &Charset) -> Frame<String> {
        let mut opening = String::new();
        if charset.is_utf16() || (self.spreadsheet && charset.encoding == UTF_8) {
            opening.push('\u{FEFF}');
        }
        if self.header {
            let names: Vec<_> = fields.iter().map(|field| self.name(&field.name)).collect();
            opening += &names.join(char::from(self.delimiter).encode_utf8(&mut [0; 4]));
            opening += self.line_break();
        }
        Frame { empty: opening.clone(), opening, ..Frame::default() }
    }

    fn print(&self, fields: &[Field], columns: &[Column<'_>], rows: usize) -> Vec<u8> {
        let filled = Filled::of(columns, rows);
        // Quotes around its first value tell a row from a repeated header.
        let mut first_name = (self.header && !self.is_bare && fields.len() > 1).then(|| &*fields[0].name);
        if filled.is_some() || columns.len() <= 2 * BAND {
            let end = |out: &mut Vec<u8>| self.end_row(out, !columns.is_empty());
            return self.print_cells(columns, rows, columns.len() == 1, first_name, filled, end);
        }
        let print_band = |band| {
            let mut starts = Vec::with_capacity(rows + 1);
            starts.push(0);
            (self.print_cells(band, rows, false, first_name.take(), None, |out| starts.push(out.len())), starts)
        };
        let bands: Vec<_> = columns.chunks(BAND).map(print_band).collect();
        let mut out = Vec::with_capacity(bands.iter().map(|(text, _)| text.len()).sum::<usize>() + rows);
        for row in 0..rows {
            bands.iter().for_each(|(text, starts)| out.extend_from_slice(&text[starts[row]..starts[row + 1]]));
            self.end_row(&mut out, true);
        }
        out
    }
}
