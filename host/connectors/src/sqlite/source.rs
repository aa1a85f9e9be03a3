//! Reads a table or a query, in one pass and so from one snapshot.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use cofferdam_core::types::{Misfit, excerpt, no_such};
use cofferdam_core::{
    Batch, Builder, Chunk, Context, Decoded, Error, Field, MAX_ROW_BYTES, Origin, Reader, Result, Source, Split, Type,
    Unreadable, Value, lock, to_arrow,
};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row};

use super::{connect, declared, primary_key, quote, refuse_quoted_strings, table_columns};
use crate::fence::{Access, admit};
use crate::settings::allow_only;
use crate::{SourceSettings, SourceTable};

/// A declared type is only a hint in SQLite, so it is tried on this many rows, or bytes.
const SAMPLE_ROWS: usize = 1000;
const SAMPLE_BYTES: usize = 4 << 20;

#[derive(Clone)]
struct SqliteSource {
    path: PathBuf,
    /// What messages call the rows.
    name: Arc<str>,
    origin: Origin,
    query: String,
    fields: Vec<Field>,
    /// For each field, whether the job chose its type, and so asked for values to be converted.
    chosen: Vec<bool>,
    key: Vec<String>,
    /// The number of rows, if the sample saw them all.
    rows: Option<u64>,
    /// The sink writes the same file, and could not while this reads it.
    is_also_written: bool,
    /// The connections that read the last tables. A new one would read the definition of every table again.
    idle: Arc<Mutex<Vec<Connection>>>,
}

pub(crate) fn sources(settings: &SourceSettings, path: &Path, is_also_written: bool) -> Result<Vec<SourceTable>> {
    admit(path, Access::Content).map_err(|error| error.at("url"))?;
    allow_only(settings, "SQLite", &["table", "tables", "query", "where", "types"])?;
    let unreadable = |error: rusqlite::Error| Error::job(format!("cannot read {}: {error}", path.display())).at("url");
    // Where the file may be written, this lets SQLite undo what a killed writer left in it.
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(unreadable)?;
    let tables = tables(&connection).map_err(unreadable)?;
    let chosen = match &settings.tables {
        Some(patterns) => {
            crate::patterns::choose(patterns, &tables, |table| vec![table.clone()])?.into_iter().map(Some).collect()
        }
        None => vec![settings.table.as_ref()],
    };
    let idle = Arc::default();
    // Without a transaction each statement would lock the file and look for changes.
    connection.execute_batch("BEGIN").map_err(unreadable)?;
    let open = |table: Option<&String>| {
        let source = source(&SourceSettings { table: table.cloned(), ..settings.clone() }, path, &connection, &tables)?;
        Ok(SourceTable {
            origin: source.origin.clone(),
            source: Box::new(SqliteSource { is_also_written, idle: Arc::clone(&idle), ..source }),
        })
    };
    chosen.into_iter().map(open).collect()
}

pub(crate) fn table_names(path: &Path, must_exist: bool) -> Result<Vec<String>> {
    admit(path, Access::Content).map_err(|error| error.at("url"))?;
    if !must_exist && !path.exists() {
        return Ok(Vec::new());
    }
    connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
        .and_then(|connection| tables(&connection))
        .map_err(|error| Error::job(format!("cannot read {}: {error}", path.display())).at("url"))
}

fn source(settings: &SourceSettings, path: &Path, connection: &Connection, tables: &[String]) -> Result<SqliteSource> {
    let unreadable = |error: rusqlite::Error| Error::job(format!("cannot read {}: {error}", path.display())).at("url");
    let (name, query, columns, setting) = match (&settings.table, &settings.query, tables) {
        (None, Some(query), _) if settings.condition.is_none() => {
            ("query".to_owned(), query.trim().trim_end_matches(';').to_owned(), Vec::new(), "query")
        }
        (_, Some(_), _) => return Err(Error::job("`query` takes the place of `table` and `where`").at("query")),
        (Some(table), None, _) | (None, None, [table]) => {
            let columns = table_columns(connection, table).map_err(unreadable)?;
            if columns.is_empty() {
                return Err(Error::job(no_such("table", table, tables.iter().map(String::as_str))).at("table"));
            }
            let condition =
                settings.condition.as_ref().map(|condition| format!(" WHERE (\n{condition}\n)")).unwrap_or_default();
            (table.clone(), format!("SELECT * FROM {}{condition}", quote(table)), columns, "where")
        }
        (None, None, _) => {
            return Err(Error::job(format!("it needs a `table` or a `query`; the tables are: {}", tables.join(", "))));
        }
    };
    let (mut fields, rows) = refuse_quoted_strings(connection)
        .and_then(|()| sample(connection, &query))
        .map_err(|error| Error::job(format!("cannot read {name}: {}", reason(&error))).at(setting))?;
    Field::check_names(&fields).map_err(|why| Error::job(why).help("rename one with AS").at(setting))?;
    for (field, column) in fields.iter_mut().zip(&columns) {
        field.nullable = !column.not_null;
    }
    for (name, ty) in settings.types.iter().flatten() {
        let at = Field::find(&fields, name).map_err(|why| Error::job(why).at(name).at("types"))?;
        fields[at].ty = ty.clone();
    }
    let database = path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
    let table = settings.query.is_none().then(|| name.clone());
    let origin =
        Origin { datasource: database.clone(), database, schema: Some("main".into()), table, ..Origin::default() };
    let key = primary_key(&columns);
    let chosen = fields
        .iter()
        .map(|field| settings.types.as_ref().is_some_and(|types| types.contains_key(&field.name)))
        .collect();
    Ok(SqliteSource {
        path: path.to_owned(),
        name: name.into(),
        origin,
        query,
        fields,
        chosen,
        key,
        rows,
        is_also_written: false,
        idle: Arc::default(),
    })
}

/// SQLite's own words, without the statement, which may hold a secret.
fn reason(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        rusqlite::Error::InvalidQuery => "the statement must be one that only reads rows".into(),
        other => other.to_string(),
    }
}

fn tables(connection: &Connection) -> rusqlite::Result<Vec<String>> {
    let mut select = connection.prepare(
        "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_cofferdam_*' ORDER BY name",
    )?;
    select.query_map([], |row| row.get(0))?.collect()
}

/// Gives each column the first type, of its declared one and the storage classes, that holds all
/// its sampled values as they are. The number of rows comes with them, if there are no more.
fn sample(connection: &Connection, query: &str) -> rusqlite::Result<(Vec<Field>, Option<u64>)> {
    let mut statement = connection.prepare(query)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(rusqlite::Error::InvalidQuery);
    }
    let candidates = |column: rusqlite::Column<'_>| {
        let declared = column.decl_type().and_then(declared::type_of);
        (
            column.name().to_owned(),
            declared.is_some(),
            declared.into_iter().chain([Type::Int64, Type::Float64, Type::String, Type::Binary]).collect(),
        )
    };
    let mut columns: Vec<(String, bool, Vec<Type>)> = statement.columns().map(candidates).collect();
    let (mut rows, mut count, mut bytes) = (statement.query([])?, 0, 0);
    while count < SAMPLE_ROWS
        && bytes < SAMPLE_BYTES
        && let Some(row) = rows.next()?
    {
        count += 1;
        for (at, (_, is_known, types)) in columns.iter_mut().enumerate() {
            let cell = row.get_ref(at)?;
            bytes += size(cell);
            *is_known |= cell != ValueRef::Null;
            // If nothing holds this value beside the others, its row is reported when it is read.
            if types.iter().any(|ty| holds(ty, cell)) {
                types.retain(|ty| holds(ty, cell));
            }
        }
    }
    let fields = columns
        .into_iter()
        .map(|(name, is_known, mut types)| Field::new(name, if is_known { types.remove(0) } else { Type::String }));
    Ok((fields.collect(), (count < SAMPLE_ROWS && bytes < SAMPLE_BYTES).then_some(count as u64)))
}

/// Whether a column of `ty` takes `cell` and gives it back with its storage class and spelling.
fn holds(ty: &Type, cell: ValueRef<'_>) -> bool {
    keeps_form(ty, cell) && push(&mut Builder::new(ty), cell).is_ok()
}

/// The same, for a cell that is known to fit.
fn keeps_form(ty: &Type, cell: ValueRef<'_>) -> bool {
    match (cell, ty) {
        (ValueRef::Null, _)
        | (ValueRef::Text(_), Type::String | Type::Json)
        | (ValueRef::Blob(_), Type::Binary | Type::Vector(_)) => true,
        (ValueRef::Integer(_), Type::Int64 | Type::Bool) => true,
        (ValueRef::Integer(_) | ValueRef::Real(_), Type::Float64 | Type::Decimal { .. } | Type::Json) => true,
        (
            ValueRef::Text([_, _, _, _, b'-', _, _, b'-', _, _, b' ', _, _, b':', _, _, b':', _, b'0'..=b'9']),
            Type::Timestamp(_),
        ) => true,
        (ValueRef::Text(_), Type::Int64 | Type::Float64 | Type::Bool | Type::Binary) => false,
        (ValueRef::Text(text), _) => {
            let mut builder = Builder::new(ty);
            push(&mut builder, cell).is_ok() && builder.finish().get(0).to_string().as_bytes() == text
        }
        _ => false,
    }
}

fn size(cell: ValueRef<'_>) -> usize {
    8 + cell.as_bytes().map_or(0, <[u8]>::len)
}

fn value(cell: ValueRef<'_>) -> Value<'_> {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => simdutf8::basic::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from),
        ValueRef::Blob(bytes) => bytes.into(),
    }
}

pub(super) fn push(builder: &mut Builder, cell: ValueRef<'_>) -> Result<(), Misfit> {
    match (cell, builder.ty()) {
        (ValueRef::Blob(bytes), &Type::Vector(size)) if bytes.len() == size as usize * 4 => {
            builder.push(bytes.as_chunks().0.iter().map(|value| f32::from_le_bytes(*value)).collect::<Vec<_>>())
        }
        _ => builder.push(value(cell)),
    }
}

impl Source for SqliteSource {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn key(&self) -> &[String] {
        &self.key
    }

    fn splits(&self) -> Result<Vec<Split>> {
        // Without a size it joins no lot, whose open transaction could lock its reader out.
        let size = self.rows.filter(|_| !self.is_also_written);
        Ok(vec![Split { origin: self.origin.clone(), size, ..Split::default() }])
    }

    fn maximum(&self, column: usize) -> Result<Option<String>> {
        let select =
            format!("SELECT CAST(max({}) AS TEXT) FROM (\n{}\n)", quote(&self.fields[column].name), self.query);
        let connection = connect(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let found = connection.and_then(|connection| connection.query_row(&select, [], |row| row.get(0)));
        found.map_err(|error| reason(&error)).context(|| format!("cannot read {}", self.name))
    }

    fn read_from(&mut self, column: usize, least: &str) {
        let Field { name, ty, .. } = &self.fields[column];
        let least = if ty.is_number() { least.to_owned() } else { crate::sql::literal(least) };
        self.query = format!("SELECT * FROM (\n{0}\n) WHERE {1} >= {least} OR {1} IS NULL", self.query, quote(name));
    }

    fn open(&self, _: &Split) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Cursor { source: self.clone(), chunks: None }))
    }
}

/// A statement borrows its connection, so the two live on a thread of their own, one chunk ahead.
struct Cursor {
    source: SqliteSource,
    /// `None` comes after the last chunk, so that a thread that dies is not taken for the end.
    chunks: Option<Receiver<Result<Option<Decoded>>>>,
}

impl Reader for Cursor {
    fn next(&mut self, bytes: usize) -> Result<Option<Chunk>> {
        let chunks = self.chunks.get_or_insert_with(|| {
            let ((sender, chunks), source) = (sync_channel(1), self.source.clone());
            std::thread::spawn(move || {
                let read = source.read(bytes, &sender).map_err(|error| reason(&error));
                sender.send(read.map(|()| None).context(|| format!("cannot read {}", source.name))).is_ok()
            });
            chunks
        });
        let decoded = chunks.recv().context(|| format!("cannot read {}", self.source.name))??;
        Ok(decoded.map(|decoded| Chunk { progress: None, decode: Box::new(|| Ok(decoded)) }))
    }
}

impl SqliteSource {
    fn read(&self, chunk_bytes: usize, sender: &SyncSender<Result<Option<Decoded>>>) -> rusqlite::Result<()> {
        let kept = lock(&self.idle).pop();
        let connection = kept.map_or_else(|| connect(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY), Ok)?;
        self.read_on(&connection, chunk_bytes, sender)?;
        lock(&self.idle).extend(Some(connection).filter(|_| !self.is_also_written));
        Ok(())
    }

    fn read_on(
        &self,
        connection: &Connection,
        chunk_bytes: usize,
        sender: &SyncSender<Result<Option<Decoded>>>,
    ) -> rusqlite::Result<()> {
        let mut query = self.query.as_str();
        if self.is_also_written {
            let columns: Vec<_> = (0..self.fields.len()).map(|at| format!("c{at}")).collect();
            connection.execute(&format!("CREATE TEMP TABLE _cofferdam_staged ({})", columns.join(", ")), [])?;
            connection.execute(&format!("INSERT INTO temp._cofferdam_staged {query}"), [])?;
            query = "SELECT * FROM temp._cofferdam_staged";
        }
        let mut statement = connection.prepare(query)?;
        let (mut rows, mut number, mut more) = (statement.query([])?, 0_u64, true);
        while more {
            let mut builders: Vec<_> = self.fields.iter().map(|field| Builder::new(&field.ty)).collect();
            let (mut numbers, mut unreadable, mut bytes) = (Vec::new(), Vec::new(), 0);
            while bytes < chunk_bytes {
                let Some(row) = rows.next()? else {
                    more = false;
                    break;
                };
                number += 1;
                match self.push_row(row, &mut builders, &mut bytes) {
                    Ok(()) => numbers.push(number),
                    Err(reason) => {
                        builders.iter_mut().for_each(|builder| builder.truncate(numbers.len()));
                        let cells = self
                            .fields
                            .iter()
                            .enumerate()
                            .map(|(at, field)| (field.name.as_str().into(), value(row.get_ref_unwrap(at))));
                        let mut record = Vec::new();
                        Value::Struct(cells.collect()).write_json(&mut record);
                        bytes += record.len();
                        unreadable.push(Unreadable { place: format!("{} row {number}", self.name), record, reason });
                    }
                }
            }
            let batch = Batch {
                rows: numbers.len(),
                columns: builders.into_iter().map(|builder| to_arrow(builder.finish())).collect(),
            };
            let name = self.name.clone();
            let decoded =
                Decoded { batch, unreadable, place: Box::new(move |row| format!("{name} row {}", numbers[row])) };
            more &= sender.send(Ok(Some(decoded))).is_ok();
        }
        Ok(())
    }

    fn push_row(&self, row: &Row<'_>, builders: &mut [Builder], bytes: &mut usize) -> Result<(), String> {
        let limit = *bytes + MAX_ROW_BYTES;
        for (at, (builder, field)) in builders.iter_mut().zip(&self.fields).enumerate() {
            let cell = row.get_ref(at).map_err(|error| error.to_string())?;
            *bytes += size(cell);
            if *bytes > limit {
                return Err(format!("the row is larger than the limit of {} MiB", MAX_ROW_BYTES >> 20));
            }
            let changed = || {
                Misfit(
                    format!(
                        "{} is not stored like the {} values before it",
                        excerpt(&value(cell).to_string()),
                        field.ty
                    )
                    .into(),
                )
            };
            let is_kept = self.chosen[at] || keeps_form(&field.ty, cell);
            push(builder, cell).and_then(|()| if is_kept { Ok(()) } else { Err(changed()) }).map_err(|misfit| {
                let wider = if matches!(value(cell), Value::Binary(_)) { "binary" } else { "string" };
                format!(
                    "column `{}`: {misfit}; to read it, give the source `types: {{ {}: {wider} }}`",
                    field.name,
                    excerpt(&field.name)
                )
            })?;
        }
        Ok(())
    }
}
