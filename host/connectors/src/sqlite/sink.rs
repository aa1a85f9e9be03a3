//! Plans the writing of a table: its columns, its key and its statements.

use std::path::{Path, PathBuf};

use cofferdam_core::types::no_such;
use cofferdam_core::{Context, Error, Field, Load, Result, Sink, Type};
use rusqlite::{Connection, OpenFlags};

use super::declared::{self, Affinity};
use super::load::{self, Statements};
use super::{TableColumn, connect, primary_key, quote, quote_all, table_columns};
use crate::settings::allow_only;
use crate::{Mode, SinkSettings, SourceSettings};

struct SqliteSink {
    path: PathBuf,
    table: String,
    mode: Mode,
    key: Option<Vec<String>>,
    planned: Option<Statements>,
}

pub(crate) fn sink(settings: &SinkSettings, source: &SourceSettings, path: &Path) -> Result<Box<dyn Sink>> {
    allow_only(settings, "SQLite", &["table", "mode", "key"])?;
    let file_stem = || {
        let stem = Path::new(&source.url).file_name()?.to_str()?.split('.').next()?;
        (!crate::has_tables(&source.url) && !stem.contains(['*', '?', '[']) && !matches!(stem, "" | "-"))
            .then(|| stem.to_owned())
    };
    let table = settings
        .table
        .clone()
        .or_else(|| source.table.clone())
        .or_else(file_stem)
        .ok_or_else(|| Error::job("the sink needs a `table`"))?;
    Ok(Box::new(SqliteSink {
        path: path.to_owned(),
        table,
        mode: settings.mode.unwrap_or_default(),
        key: settings.key.clone(),
        planned: None,
    }))
}

impl SqliteSink {
    /// The database, if it exists. Write access lets SQLite undo the transaction of a killed run.
    fn existing(&self) -> rusqlite::Result<Option<Connection>> {
        self.path.exists().then(|| connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)).transpose()
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.path.display())
    }

    /// The columns of an existing table that take `input`.
    fn map_onto(&self, columns: &[TableColumn], input: &[Field]) -> Result<Vec<(Field, Affinity)>> {
        let writable = || columns.iter().filter(|column| !column.is_generated);
        let is_rowid = |column: &TableColumn| {
            primary_key(columns) == [column.name.as_str()] && column.declared.eq_ignore_ascii_case("integer")
        };
        let unfilled = writable().filter(|column| column.not_null && !column.has_default && !is_rowid(column));
        if let Some(column) =
            unfilled.into_iter().find(|column| !input.iter().any(|field| field.name.eq_ignore_ascii_case(&column.name)))
        {
            let message = format!(
                "the column `{}` of {} may not be NULL, and the job has no column for it",
                column.name, self.table
            );
            return Err(Error::job(message).help("add it in a `set` node").at("table"));
        }
        let map = |field: &Field| {
            let Some(column) = writable().find(|column| column.name.eq_ignore_ascii_case(&field.name)) else {
                let message = no_such("column", &field.name, writable().map(|column| column.name.as_str()));
                return Err(Error::job(message)
                    .within(&self.table)
                    .help("drop or rename it in a `select` node")
                    .at("table"));
            };
            let affinity = declared::affinity(&column.declared);
            let ty = match declared::type_of(&column.declared) {
                Some(ty @ (Type::Decimal { .. } | Type::Bool)) => ty,
                Some(ty) if !matches!(affinity, Affinity::Blob | Affinity::Numeric) => ty,
                _ => field.ty.clone(),
            };
            Ok((Field { name: column.name.clone(), ty, nullable: !column.not_null }, affinity))
        };
        input.iter().map(map).collect()
    }

    fn insert(&self, fields: &[Field], key: &[String]) -> String {
        // `OR ABORT` overrides a table's own `ON CONFLICT`, which could drop rows without a word.
        let (names, places) = (quote_all(fields.iter().map(|field| &field.name)), vec!["?"; fields.len()].join(", "));
        let insert = format!("INSERT OR ABORT INTO {} ({names}) VALUES ({places})", quote(&self.table));
        let others: Vec<_> = fields.iter().map(|field| &field.name).filter(|name| !key.contains(name)).collect();
        let updated = if others.is_empty() { key.iter().collect() } else { others };
        let updates: Vec<_> = updated.into_iter().map(|name| format!("{0} = excluded.{0}", quote(name))).collect();
        match self.mode {
            Mode::Insert | Mode::Overwrite => insert,
            Mode::Ignore => format!("{insert} ON CONFLICT ({}) DO NOTHING", quote_all(key)),
            Mode::Upsert => format!("{insert} ON CONFLICT ({}) DO UPDATE SET {}", quote_all(key), updates.join(", ")),
        }
    }

    fn create(&self, fields: &[Field], key: &[String]) -> String {
        let column = |field: &Field| {
            format!(
                "{} {}{}",
                quote(&field.name),
                declared::name_for(&field.ty),
                if field.nullable { "" } else { " NOT NULL" }
            )
        };
        let parts: Vec<_> = fields
            .iter()
            .map(column)
            .chain((!key.is_empty()).then(|| format!("PRIMARY KEY ({})", quote_all(key))))
            .collect();
        format!("CREATE TABLE {} ({})", quote(&self.table), parts.join(", "))
    }
}

impl Sink for SqliteSink {
    fn plan(&mut self, input: &[Field], source_key: &[String]) -> Result<Vec<Field>> {
        let unusable = |error: rusqlite::Error| Error::job(format!("{}: {error}", self.cannot_write())).at("url");
        let existing = self.existing().map_err(unusable)?;
        let columns = existing
            .as_ref()
            .map(|connection| table_columns(connection, &self.table))
            .transpose()
            .map_err(unusable)?
            .unwrap_or_default();
        let as_new = |field: &Field| (field.clone(), declared::affinity(&declared::name_for(&field.ty)));
        let mapped =
            if columns.is_empty() { input.iter().map(as_new).collect() } else { self.map_onto(&columns, input)? };
        let (mut fields, affinities): (Vec<Field>, _) = mapped.into_iter().unzip();
        let folded: Vec<_> =
            fields.iter().map(|field| Field::new(field.name.to_ascii_lowercase(), Type::Bool)).collect();
        Field::check_names(&folded).map_err(|why| {
            Error::job(format!("{why}, since SQLite ignores case")).help("rename one in a `select` node")
        })?;

        let own_key = primary_key(&columns);
        let by_key = matches!(self.mode, Mode::Upsert | Mode::Ignore);
        let wanted = match &self.key {
            Some(key) => key,
            None if columns.is_empty() || (by_key && own_key.is_empty()) => source_key,
            None if by_key => &own_key,
            None => &[][..],
        };
        let find = |name: &String| {
            let at = Field::find(&folded, &name.to_ascii_lowercase());
            at.map(|at| fields[at].name.clone()).map_err(|why| Error::job(why).within("the key").at("key"))
        };
        let key = wanted.iter().map(find).collect::<Result<Vec<_>>>()?;
        if by_key && key.is_empty() {
            return Err(Error::job("this mode needs a key, and neither the source nor the target has one")
                .help("name its columns in `key`")
                .at("mode"));
        }
        // A NULL key never equals another, and in an INTEGER PRIMARY KEY it would become a new number.
        fields
            .iter_mut()
            .filter(|field| key.contains(&field.name) || own_key.contains(&field.name))
            .for_each(|field| field.nullable = false);

        let (create, insert) = (columns.is_empty().then(|| self.create(&fields, &key)), self.insert(&fields, &key));
        let rehearse = || match (&create, existing) {
            (None, Some(connection)) => connection.prepare(&insert).map(drop),
            (create, _) => Connection::open_in_memory()?.execute_batch(create.as_deref().unwrap_or_default()),
        };
        rehearse()
            .map_err(|error| Error::job(format!("cannot write the table {}: {error}", self.table)).at("table"))?;
        let empty_first =
            (self.mode == Mode::Overwrite && create.is_none()).then(|| format!("DELETE FROM {}", quote(&self.table)));
        self.planned = Some(Statements { create, empty_first, insert, fields: fields.clone(), affinities });
        Ok(fields)
    }

    fn was_published(&self, run: &str) -> Result<bool> {
        self.existing()
            .and_then(|found| found.map_or(Ok(false), |connection| load::is_recorded(&connection, run)))
            .context(|| self.cannot_write())
    }

    fn clear(&self, run: &str) -> Result<()> {
        self.existing()
            .and_then(|found| found.map_or(Ok(()), |connection| load::forget(&connection, run)))
            .context(|| self.cannot_write())
    }

    fn begin(&self, run: &str) -> Result<Box<dyn Load>> {
        load::begin(&self.path, run, self.planned.clone().expect("a sink is planned before it begins"))
    }
}
