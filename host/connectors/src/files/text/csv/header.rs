//! Reads the top of a CSV file: what stands above the table, the delimiter and the column names.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use cofferdam_core::types::{MAX_COLUMNS, excerpt};
use cofferdam_core::{Error, Result};

use super::scan::{Dialect, Index, Record};
use super::{DELIMITERS, Options};
use crate::files::text::block::Text;
use crate::files::text::blocks::{Blocks, HEAD_BYTES};
use crate::files::text::guess::Guess;
use crate::files::text::lines;

/// The shape of a table is judged by this many records.
const JUDGED: usize = 100;

pub(super) struct Header {
    pub dialect: Dialect,
    /// None for an empty file.
    pub names: Vec<String>,
    /// How many fields a record may have. Those past the names must be empty.
    pub widths: RangeInclusive<usize>,
    /// The header as it stood, if there is one.
    line: Option<Vec<u8>>,
    /// Whether that line alone settled the rest.
    is_settled: bool,
}

impl Header {
    /// Leaves `blocks` at the first record.
    pub fn read(blocks: &mut Blocks, options: &Options, known: Option<&Arc<Self>>) -> Result<Arc<Self>> {
        let announced = skip_preamble(blocks, options)?;
        let (name, first_line, encoding) = (Arc::clone(&blocks.name), blocks.line, blocks.encoding());
        let head = blocks.peek(HEAD_BYTES, |bytes, _| {
            memchr::memrchr2(b'\n', b'\r', lines::settled(bytes)).map_or(0, |end| end + 1)
        })?;
        if let Some(known) = known.filter(|known| known.is_settled)
            && let Some(line) = known.line.as_ref().filter(|line| announced.is_none() && starts_with_line(head, line))
        {
            let length = past_line_break(head, line.len());
            blocks.skip(length);
            return Ok(Arc::clone(known));
        }
        if options.header && options.skip_rows.is_none() {
            refuse_other_format(head, &name)?;
        }
        let text = Text::new(head, encoding);
        let delimiters = options.delimiter.or(announced).map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
        let present =
            |delimiter: &u8| *delimiter == options.usual_delimiter || memchr::memchr(*delimiter, head).is_some();
        let readings: Vec<_> = (delimiters.iter().copied())
            .filter(|delimiter| delimiters.len() == 1 || (present(delimiter) && Some(*delimiter) != options.quote))
            .map(|delimiter| Reading::new(&text.text, Dialect { delimiter, quote: options.quote }, options.header))
            .collect();
        let reading =
            readings.iter().max_by_key(|reading| reading.merit(options)).expect("the usual delimiter is tried");
        let line_of = |offset: u32| first_line + lines::count(&head[..offset as usize]);
        let fault = |offset: u32, message: &str| Error::job(format!("{name} line {}: {message}", line_of(offset)));
        let Some(first) = reading.records.first() else {
            if let Some(open) = reading.index.unfinished() {
                return Err(
                    fault(open.start, "a quote is never closed").help("if quotes are plain text, set `quote: none`")
                );
            }
            return Ok(Arc::new(Self {
                dialect: reading.dialect,
                names: Vec::new(),
                widths: 0..=0,
                line: None,
                is_settled: false,
            }));
        };
        if options.header
            && options.skip_rows.is_none()
            && (!reading.is_regular() || reading.has_groups())
            && let Some(header) =
                readings.iter().filter_map(Reading::header_under_title).max_by_key(|header| header.fields.len())
        {
            let (title, line) = (
                excerpt(&text.text[first.bytes.start as usize..first.bytes.end as usize]),
                line_of(header.bytes.start),
            );
            let message = format!("{title} looks like a title above the header, which seems to be on line {line}");
            let help = format!("set `skip_rows: {}`, or `skip_rows: 0` if it is the header", line - 1);
            return Err(fault(first.bytes.start, &message).help(help));
        }
        if first.fields.len() > MAX_COLUMNS {
            return Err(fault(first.bytes.start, &format!("there are more than {MAX_COLUMNS} columns")));
        }
        if !options.header {
            let width = first.fields.len();
            let names = distinct(vec![String::new(); width]);
            return Ok(Arc::new(Self {
                dialect: reading.dialect,
                names,
                widths: width..=width,
                line: None,
                is_settled: false,
            }));
        }
        text.check(&first.bytes).map_err(|reason| fault(first.bytes.start, &reason))?;
        if reading.index.is_misquoted(first) {
            let error = fault(first.bytes.start, "text follows a closing quote in the header");
            return Err(error.help("set the `delimiter`, or `quote: none` if quotes are plain text"));
        }
        let header = reading.header(first);
        match header.names.iter().flat_map(|name| name.chars()).find(|found| matches!(found, '\0'..='\x08')) {
            Some('\0') => {
                let help = "it is not text, or needs an `encoding` such as utf-16le; UTF-32 cannot be read";
                return Err(fault(first.bytes.start, "the header holds NUL bytes").help(help));
            }
            Some(found) if options.delimiter.is_none() => {
                let help =
                    format!("if it parts the fields, as in Hive, set `delimiter: \"\\x{:02x}\"`", u32::from(found));
                return Err(fault(first.bytes.start, "the header holds a control character").help(help));
            }
            _ => {}
        }
        let length = past_line_break(head, first.bytes.end as usize);
        blocks.skip(length);
        Ok(Arc::new(header))
    }

    /// The line that would show where a second file was joined on. A single name may well be a value too.
    pub fn telltale(&self) -> Option<&[u8]> {
        self.line.as_deref().filter(|_| self.names.len() > 1)
    }
}

/// A web page or an XML workbook would pass for a table of one column.
fn refuse_other_format(head: &[u8], name: &str) -> Result<()> {
    let begins =
        |start: &str| head.get(..start.len()).is_some_and(|found| found.eq_ignore_ascii_case(start.as_bytes()));
    let (what, help) = if ["<!doctype ", "<html", "<?xml ", "<table"].into_iter().any(begins) {
        ("HTML or XML", "save it as CSV, or see whether its download failed")
    } else if ["{\"", "[{"].into_iter().any(begins) {
        ("JSON", "set `format: json`")
    } else {
        return Ok(());
    };
    Err(Error::job(format!("{name} is {what}, not CSV")).help(help))
}

fn starts_with_line(bytes: &[u8], line: &[u8]) -> bool {
    matches!(bytes.strip_prefix(line), Some([b'\n' | b'\r', ..]))
}

fn past_line_break(bytes: &[u8], at: usize) -> usize {
    at + if bytes[at..].starts_with(b"\r\n") { 2 } else { 1 }
}

/// Passes over `skip_rows` lines, Excel's `sep=;` line and the empty lines above a header. Gives
/// the delimiter that Excel announced.
fn skip_preamble(blocks: &mut Blocks, options: &Options) -> Result<Option<u8>> {
    let mut announced = None;
    loop {
        let to_skip = options.skip_rows.unwrap_or(0).saturating_sub(blocks.line - 1) as usize;
        let is_first = blocks.line == 1;
        let lines = blocks.peek(HEAD_BYTES, |bytes, _| {
            let blank = bytes.len() - bytes.trim_ascii_start().len();
            let empty_lines = lines::ends(bytes).take_while(|end| *end <= blank).count();
            let count = if is_first {
                1
            } else if to_skip > 0 {
                to_skip
            } else {
                empty_lines.max(1)
            };
            lines::ends(bytes).take(count).last().unwrap_or(0)
        })?;
        match *lines {
            [] => return Ok(announced),
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n', ..]
            | [b'"', b's', b'e', b'p', b'=', delimiter, b'"', b'\r' | b'\n', ..]
                if is_first
                    && (delimiter.is_ascii_punctuation() || delimiter == b'\t')
                    && Some(delimiter) != options.quote =>
            {
                announced = Some(delimiter);
            }
            _ if to_skip > 0 || (options.header && lines.trim_ascii().is_empty()) => {}
            _ => return Ok(announced),
        }
        let length = lines.len();
        blocks.skip(length);
    }
}

/// The top of a file as it is with one delimiter.
struct Reading<'a> {
    dialect: Dialect,
    text: &'a str,
    index: Index<'a>,
    /// The first records that are not blank.
    records: Vec<Record>,
}

impl<'a> Reading<'a> {
    fn new(text: &'a str, dialect: Dialect, has_header: bool) -> Self {
        let index = Index::new(text, dialect);
        let filled = |record: &Record| record.fields.clone().any(|field| !index.is_blank(field));
        let mut records: Vec<_> = index.records(1).filter(filled).take(JUDGED).collect();
        if records.is_empty() && !has_header {
            records.extend(index.records(1).next());
        }
        Self { dialect, text, index, records }
    }

    fn filled(&self, record: &Record) -> usize {
        record.fields.clone().filter(|field| !self.index.is_blank(*field)).count()
    }

    /// The fields of a record up to the last that is not blank.
    fn reach(&self, record: &Record) -> usize {
        record.fields.clone().rposition(|field| !self.index.is_blank(field)).map_or(0, |last| last + 1)
    }

    /// Whether most of `records` have `width` fields.
    fn mostly_have(&self, records: &[Record], width: usize) -> bool {
        let agree = |record: &&Record| record.fields.len() == width && !self.index.is_misquoted(record);
        records.iter().filter(agree).count() * 2 >= records.len()
    }

    /// The best delimiter splits the first record, and splits most others the same way.
    fn merit(&self, options: &Options) -> impl Ord {
        let first = self.records.first().filter(|first| !self.index.is_misquoted(first));
        let width = first.map_or(0, |first| first.fields.len());
        let splits = width > 1;
        let usual = self.dialect.delimiter == options.usual_delimiter;
        let steady = splits && self.mostly_have(&self.records[1..], width);
        // Tabs are rare in names, and commas are common both there and in numbers.
        let (is_tab, is_comma) = (self.dialect.delimiter == b'\t', self.dialect.delimiter == b',');
        (splits.then_some((steady, is_tab, width, !is_comma)), usual)
    }

    /// Whether the first record passes for the header of those after it.
    fn is_regular(&self) -> bool {
        let (first, width) = (&self.records[0], self.records[0].fields.len());
        let sparse = self.filled(first) * 2 <= width && self.reach(first) * 2 <= width;
        width > 1 && !sparse && self.mostly_have(&self.records[1..], width)
    }

    fn is_name(&self, field: usize) -> bool {
        Guess::of_text(self.index.value(&self.index.field(field), self.text, &mut String::new())) == Guess::Anything
    }

    /// Whether the first record has gaps, as merged cells leave them, over a row of names and then one of values.
    fn has_groups(&self) -> bool {
        let [first, names, values, ..] = &self.records[..] else { return false };
        let is_value = |field| !self.index.is_blank(field) && !self.is_name(field);
        first.fields.clone().skip(1).any(|field| self.index.is_blank(field))
            && names.fields.clone().all(|field| !self.index.is_blank(field) && self.is_name(field))
            && values.fields.clone().any(is_value)
    }

    /// A later record that reads as names, fuller than those above it and as wide as those below.
    fn header_under_title(&self) -> Option<&Record> {
        let mut fullest = self.filled(self.records.first()?);
        (1..self.records.len().min(30)).find_map(|at| {
            let (record, below) = (&self.records[at], &self.records[at + 1..]);
            let (above, filled) = (fullest, self.filled(record));
            fullest = fullest.max(filled);
            // Under a lone title, a header may have years or other numbers for names.
            let named = if above == 1 { 1 } else { record.fields.len() };
            let names =
                filled + 1 >= record.fields.len() && record.fields.clone().take(named).all(|field| self.is_name(field));
            let heads = !below.is_empty() && self.mostly_have(below, record.fields.len());
            (filled > above && names && heads).then_some(record)
        })
    }

    fn header(&self, first: &Record) -> Header {
        let (width, rows) = (first.fields.len(), &self.records[1..]);
        // A delimiter at the end of the header makes a column only if there are values under it.
        let columns = rows.iter().map(|row| self.reach(row).min(width)).fold(self.reach(first), usize::max);
        // One at the end of only some rows may have pushed their values out of place.
        let padded = rows.first().map(|row| row.fields.len()).filter(|padded| {
            *padded > width && rows.iter().all(|row| row.fields.len() == *padded && self.reach(row) <= columns)
        });
        let name = |field| {
            let field = self.index.field(field);
            let mut scratch = String::new();
            let name = self.index.value(&field, self.text, &mut scratch);
            if field.quoted { name } else { name.trim_start_matches('\u{feff}').trim() }.to_owned()
        };
        let is_settled = self.reach(first) == width && rows.first().is_some_and(|row| row.fields.len() == width);
        Header {
            dialect: self.dialect,
            names: distinct(first.fields.clone().take(columns).map(name).collect()),
            widths: columns..=padded.unwrap_or(width),
            line: Some(self.text.as_bytes()[..first.bytes.end as usize].to_vec()),
            is_settled,
        }
    }
}

/// Names an unnamed column after its position, and numbers the repeats of a name.
fn distinct(names: Vec<String>) -> Vec<String> {
    let mut taken: HashSet<_> = names.iter().cloned().collect();
    let mut repeats = HashMap::new();
    let rename = |(at, name): (usize, String)| {
        let given = !name.is_empty();
        let name = if given { name } else { format!("column_{}", at + 1) };
        if (given && !repeats.contains_key(&name)) || (!given && taken.insert(name.clone())) {
            repeats.insert(name.clone(), 1);
            return name;
        }
        let mut count = repeats.get(&name).copied().unwrap_or(1);
        loop {
            count += 1;
            let numbered = format!("{name}_{count}");
            if taken.insert(numbered.clone()) {
                repeats.entry(name).and_modify(|repeats| *repeats = count);
                return numbered;
            }
        }
    };
    names.into_iter().enumerate().map(rename).collect()
}
