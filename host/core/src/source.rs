//! What the engine needs from a place that rows come from.

use serde::{Deserialize, Serialize};

use crate::{Batch, Error, Field, Result, Type};

/// The largest row that a source accepts.
pub const MAX_ROW_BYTES: usize = 64 << 20;

/// The type that holds any array of a database: its `items` as `list`, and its `shape`. That is NULL
/// for one dimension that starts at 1, and otherwise the length and first index of each dimension.
pub fn shaped(list: &Type) -> Type {
    Type::Struct(vec![Field::new("items", list.clone()), Field::new("shape", Type::List(Box::new(Type::Int32)))])
}

/// One table. Its methods run on worker threads and may block.
pub trait Source: Send + Sync {
    fn fields(&self) -> &[Field];

    /// The primary key, if there is one.
    fn key(&self) -> &[String] {
        &[]
    }

    /// The type that a column has in the source's own system.
    fn native(&self, _column: usize) -> Option<NativeType> {
        None
    }

    /// Says that a node reads a column, or that it is cast. A value that only the source's own
    /// system understands, such as a zero date, then makes its row unreadable.
    fn will_interpret(&mut self, _column: usize) {}

    /// Gives a list column that has a [`native`](Source::native) type as [`shaped`] lists.
    fn keep_shape(&mut self, _column: usize) {}

    /// Something about the reading that the user should know, once the splits are known.
    fn remark(&self) -> Option<String> {
        None
    }

    /// The greatest value of a column, as text. No row that is read later was committed before it.
    fn maximum(&self, _column: usize) -> Result<Option<String>> {
        Err(Error::job("only a database can be read by a cursor"))
    }

    /// Leaves out the rows in which a column is less than `least`, a value of its type as text.
    fn read_from(&mut self, _column: usize, _least: &str) {}

    /// The columns whose type was guessed from text, and whose text can be had as it stood, as
    /// values of a sink's [`text_type`](crate::Sink::text_type).
    fn guessed(&self, _text: &Type) -> Vec<usize> {
        Vec::new()
    }

    /// Asks for the text of some [`guessed`](Source::guessed) columns, so that a copy to a text
    /// format spells them as the input did. Those in `instead` take the type `text`. Those in
    /// `beside` keep their type, and batches gain one `text` column for each, past the last field.
    fn keep_text(&mut self, _text: &Type, _instead: &[usize], _beside: &[usize]) {}

    /// If this column is a string only because no value of it was sampled, makes a row that has a
    /// number in it unreadable. A script's `+` would join it as text.
    fn refuse_late_numbers(&mut self, _name: &str) {}

    /// The parts of the table, in row order.
    fn splits(&self) -> Result<Vec<Split>>;

    fn open(&self, split: &Split) -> Result<Box<dyn Reader>>;
}

/// A part of a table that can be read on its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Split {
    /// Tells the source which part this is.
    pub id: usize,
    /// What the progress of its chunks adds up to, if that is known.
    pub size: Option<u64>,
    /// Names the same rows in a later run, so that the split can be committed on its own.
    pub position: Option<String>,
    pub origin: Origin,
}

/// Where rows come from: the values of the built-in variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub datasource: Option<String>,
    pub database: Option<String>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub file_name: Option<String>,
    pub file_path: Option<String>,
}

impl Origin {
    /// Each variable's name in a job, and its value.
    pub fn variables(&self) -> [(&'static str, Option<&str>); 6] {
        [
            ("source_datasource_name", self.datasource.as_deref()),
            ("source_database_name", self.database.as_deref()),
            ("source_schema_name", self.schema.as_deref()),
            ("table_name", self.table.as_deref()),
            ("source_file_name", self.file_name.as_deref()),
            ("source_file_path", self.file_path.as_deref()),
        ]
    }

    /// `template` with `${table_name}` and its like filled in, each after `escape`.
    pub fn fill(&self, template: &str, escape: impl Fn(&str) -> String) -> Result<String> {
        let mut parts = template.split("${");
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let named = |(name, value)| Some((name, value, part.strip_prefix(name)?.strip_prefix('}')?));
            match self.variables().into_iter().find_map(named) {
                Some((_, Some(value), rest)) => filled.extend([&escape(value), rest]),
                Some((name, None, _)) => {
                    return Err(Error::job(format!("`${{{name}}}` has no value here, for this source")));
                }
                None => filled.extend(["${", part]),
            }
        }
        Ok(filled)
    }
}

/// Reads one split from start to end, one worker at a time.
pub trait Reader: Send {
    /// The next rows, of about `bytes` unless one row is larger. Other workers wait meanwhile, so
    /// whatever can be done later belongs in [`Chunk::decode`].
    fn next(&mut self, bytes: usize) -> Result<Option<Chunk>>;
}

/// Whole rows that have been fetched but perhaps not parsed.
pub struct Chunk {
    /// `None` counts its rows.
    pub progress: Option<u64>,
    pub decode: Box<dyn FnOnce() -> Result<Decoded> + Send>,
}

pub struct Decoded {
    pub batch: Batch,
    /// The records that could not become rows. They are not in `batch`.
    pub unreadable: Vec<Unreadable>,
    /// Says where a row of `batch` stands in the source, such as `orders.csv line 12`.
    pub place: Box<dyn Fn(usize) -> String + Send + Sync>,
}

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub place: String,
    /// The record as it stood in the source.
    pub record: Vec<u8>,
    /// The cause and, where a setting would mend it, that setting.
    pub reason: String,
}

/// A column's type in the system that it came from, by which a new table can be made to match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NativeType {
    pub system: &'static str,
    /// As `CREATE TABLE` takes it.
    pub name: String,
}
