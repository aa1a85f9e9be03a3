//! The source for every text format: it samples the files, settles the columns and opens splits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cofferdam_core::{Error, ErrorKind, Field, Reader, Result, Source, Split, Type, lock};
use encoding_rs::Encoding;
use indexmap::IndexMap;

use super::blocks::Blocks;
use super::column::TextColumn;
use super::guess::Guess;
use crate::files::input::InputFile;

/// Types are guessed from the first megabyte or, if that has few rows or an empty column, from up to eight.
const SAMPLE_BYTES: usize = 1 << 20;
const LONG_SAMPLE_BYTES: usize = 8 << 20;
const FEW_ROWS: usize = 100;
/// No more of a glob's files are sampled than this, unless they hold no rows.
const SAMPLE_FILES: usize = 100;

/// A text format with its settings.
pub(super) trait Syntax: Send + Sync {
    /// Reads what stands before the first record.
    fn start(&self, blocks: Blocks) -> Result<Box<dyn TextFile>>;

    /// The type that holds any value.
    fn widest(&self) -> Type;

    /// Whether a column may first appear after the sample.
    fn has_late_columns(&self) -> bool;

    /// Whether columns get the types of their values, and not all the widest.
    fn guesses(&self) -> bool {
        true
    }
}

/// A file whose records come next.
pub(super) trait TextFile: Send {
    /// Looks at about `bytes` of records, and leaves them to be read. Gives their number and size.
    fn sample(&mut self, bytes: usize, sample: &mut Sample) -> Result<(usize, usize)>;

    fn blocks(&mut self) -> &mut Blocks;

    fn into_reader(self: Box<Self>, table: Arc<Table>) -> Result<Box<dyn Reader>>;
}

pub(super) type Guesses = IndexMap<String, Guess, foldhash::fast::RandomState>;

/// The columns that have been seen, in the order in which they first were.
pub(super) struct Sample<'a> {
    pub guesses: Guesses,
    declared: &'a IndexMap<String, Type>,
}

impl Sample<'_> {
    /// The position of a column, which is added if it is new.
    pub fn column(&mut self, name: &str) -> usize {
        self.guesses.get_index_of(name).unwrap_or_else(|| {
            // Nothing changes `Anything`, so the values of a declared column are not looked at.
            let guess = if self.declared.contains_key(name) { Guess::Anything } else { Guess::Unseen };
            self.guesses.insert_full(name.to_owned(), guess).0
        })
    }

    pub fn observe(&mut self, column: usize, value: impl FnOnce() -> Guess) {
        if self.guesses[column] != Guess::Anything {
            self.guesses[column] = self.guesses[column].and(value());
        }
    }
}

/// What readers make of each record.
#[derive(Clone)]
pub(super) struct Table {
    /// The position of each column, by name.
    pub names: Guesses,
    /// The columns of a batch.
    pub columns: Vec<TextColumn>,
}

pub(super) struct TextSource {
    files: Vec<InputFile>,
    encoding: &'static Encoding,
    syntax: Box<dyn Syntax>,
    fields: Vec<Field>,
    table: Arc<Table>,
    declared: IndexMap<String, Type>,
    /// Pipes that were sampled, which hold their first bytes until they are opened.
    pipes: Mutex<HashMap<usize, Option<Box<dyn TextFile>>>>,
}

impl TextSource {
    pub fn new(
        files: Vec<InputFile>,
        encoding: &'static Encoding,
        syntax: Box<dyn Syntax>,
        declared: &IndexMap<String, Type>,
    ) -> Result<Self> {
        let mut sample = Sample { guesses: Guesses::default(), declared };
        let mut pipes = HashMap::new();
        let (mut rows, mut bytes) = (0, 0);
        for (id, input) in files.iter().enumerate() {
            let mut file = syntax.start(Blocks::open(input, encoding)?)?;
            let mut seen = file.sample(SAMPLE_BYTES, &mut sample)?;
            let has_empty_column = sample.guesses.values().any(|guess| *guess == Guess::Unseen);
            if (rows + seen.0 < FEW_ROWS || has_empty_column) && seen.1 > SAMPLE_BYTES / 4 {
                seen = file.sample(LONG_SAMPLE_BYTES, &mut sample)?;
            }
            (rows, bytes) = (rows + seen.0, bytes + seen.1);
            if input.size.is_none() {
                file.blocks().rewind();
                pipes.insert(id, Some(file));
            }
            if bytes > SAMPLE_BYTES / 2 || (id + 1 >= SAMPLE_FILES && rows > 0) {
                break;
            }
        }
        if syntax.has_late_columns() || sample.guesses.is_empty() {
            declared.keys().for_each(|name| _ = sample.column(name));
        }
        let table = Table::new(sample, &*syntax);
        let fields: Vec<_> = table.columns.iter().map(|column| column.field.clone()).collect();
        if fields.is_empty() {
            let message = format!("{} is empty, or has no row that names its columns", files[0].name);
            return Err(Error::job(message).help("to read it all the same, list the columns in `types`").at("url"));
        }
        Field::check_names(&fields).map_err(|fault| Error::job(fault).within(&files[0].name).at("url"))?;
        for name in declared.keys().filter(|name| !table.names.contains_key(*name)) {
            Field::find(&fields, name).map_err(|fault| Error::job(fault).at(name).at("types"))?;
        }
        Ok(Self {
            files,
            encoding,
            syntax,
            fields,
            table: Arc::new(table),
            declared: declared.clone(),
            pipes: Mutex::new(pipes),
        })
    }
}

impl Table {
    fn new(sample: Sample<'_>, syntax: &dyn Syntax) -> Self {
        let widest = &syntax.widest();
        let column = |(origin, (name, guess)): (usize, (&String, &Guess))| {
            let ty = sample
                .declared
                .get(name)
                .cloned()
                .or(guess.ty().filter(|_| syntax.guesses()))
                .unwrap_or_else(|| widest.clone());
            let guess = Some(*guess).filter(|_| ty != *widest && !sample.declared.contains_key(name));
            TextColumn { field: Field::new(name, ty), origin, guess, refuses_numbers: false }
        };
        Self { columns: sample.guesses.iter().enumerate().map(column).collect(), names: sample.guesses }
    }
}

impl Source for TextSource {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn guessed(&self, text: &Type) -> Vec<usize> {
        let has_text = *text == Type::String || *text == self.syntax.widest();
        // A column of mixed kinds is JSON only for want of another type, so its strings are text like any others.
        let is_mixed = |field: &Field| field.ty != *text && !self.declared.contains_key(&field.name);
        let is_guessed = |column: &&TextColumn| has_text && (column.guess.is_some() || is_mixed(&column.field));
        self.table.columns.iter().filter(is_guessed).map(|column| column.origin).collect()
    }

    fn refuse_late_numbers(&mut self, name: &str) {
        let Table { names, columns } = Arc::make_mut(&mut self.table);
        if let Some((at, _, Guess::Unseen)) = names.get_full(name) {
            // A column with a guess is held to that already.
            columns[at].refuses_numbers = columns[at].guess.is_none();
        }
    }

    fn keep_text(&mut self, text: &Type, instead: &[usize], beside: &[usize]) {
        let as_text = |field: &Field, origin| TextColumn {
            field: Field::new(&field.name, text.clone()),
            origin,
            guess: None,
            refuses_numbers: false,
        };
        let columns = &mut Arc::make_mut(&mut self.table).columns;
        for &origin in instead {
            columns[origin] = as_text(&self.fields[origin], origin);
            self.fields[origin].ty = text.clone();
        }
        columns.extend(beside.iter().map(|&origin| as_text(&self.fields[origin], origin)));
    }

    fn splits(&self) -> Result<Vec<Split>> {
        Ok(self.files.iter().enumerate().map(|(id, file)| file.split(id, file.size)).collect())
    }

    fn open(&self, split: &Split) -> Result<Box<dyn Reader>> {
        let input = &self.files[split.id];
        let sampled = lock(&self.pipes).get_mut(&split.id).map(Option::take);
        let file = match sampled {
            Some(pipe) => pipe.ok_or_else(|| Error::fatal(format!("{} can be read only once", input.name))),
            None => Blocks::open(input, self.encoding).and_then(|blocks| self.syntax.start(blocks)),
        };
        // By now rows may have been written, so a fault in a file is no longer a fault in the job.
        file.and_then(|file| file.into_reader(Arc::clone(&self.table))).map_err(|error| Error {
            kind: if error.kind == ErrorKind::Job { ErrorKind::Fatal } else { error.kind },
            setting: Vec::new(),
            ..error
        })
    }
}
