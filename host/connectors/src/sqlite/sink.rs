//! Plans the writing of a table: its columns, its key and its statements.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cofferdam_core::{Alteration, ByPart, Context, Error, Field, Follower, Incoming, Load, Lot, Result, Sink, Type};
use rusqlite::{Connection, OpenFlags};

use super::declared::{self, Affinity};
use super::lot::SqliteLot;
use super::statements::Statements;
use super::turns::Database;
use super::{TableColumn, alter, connect, follower, ledger, load, primary_key, quote, quote_all, table_columns};
use crate::fence::{Access, admit};
use crate::settings::allow_only;
use crate::{CatalogueColumn, Mode, SinkSettings, matching};

/// One statement inserts up to this many values, and rows.
const GROUP_VALUES: usize = 2000;
const GROUP_ROWS: usize = 32;

struct SqliteSink {
    database: Arc<Database>,
    table: String,
    mode: Mode,
    key: Option<Vec<String>>,
    planned: Option<Statements>,
    planned_key: Vec<String>,
    /// It has no trigger and no foreign key.
    stands_alone: bool,
    lot: Option<Arc<SqliteLot>>,
    /// Whichever sink of the file is cleared next clears this one too.
    is_retired: AtomicBool,
}

pub(crate) fn sink(settings: &SinkSettings, path: &Path) -> Result<Box<dyn Sink>> {
    admit(path, Access::Content).map_err(|error| error.at("url"))?;
    allow_only(settings, "SQLite", &["table", "mode", "key", "pre_sql", "post_sql"])?;
    let table = settings.table.clone().ok_or_else(|| Error::job("the sink needs a `table`"))?;
    Ok(Box::new(SqliteSink::new(path, table, settings.mode.unwrap_or_default(), settings.key.clone())))
}

pub(crate) fn catalogue(path: &Path, table: &str) -> Result<Vec<CatalogueColumn>> {
    admit(path, Access::Content)?;
    let describe = |column: &TableColumn| CatalogueColumn {
        field: as_field(column, &Type::String),
        comment: String::new(),
        is_generated: column.is_generated,
    };
    Ok(SqliteSink::new(path, table.into(), Mode::Insert, None).table_columns()?.iter().map(describe).collect())
}

/// A column that takes values of any type is given the type `free`.
fn as_field(column: &TableColumn, free: &Type) -> Field {
    let ty = match declared::type_of(&column.declared) {
        Some(ty @ (Type::Decimal { .. } | Type::Bool | Type::Vector(_))) => ty,
        Some(ty) if !matches!(declared::affinity(&column.declared), Affinity::Blob | Affinity::Numeric) => ty,
        _ => free.clone(),
    };
    Field { name: column.name.clone(), ty, nullable: !column.not_null }
}

impl SqliteSink {
    fn new(path: &Path, table: String, mode: Mode, key: Option<Vec<String>>) -> Self {
        let (planned, planned_key, stands_alone, lot, is_retired) = Default::default();
        Self { database: Database::at(path), table, mode, key, planned, planned_key, stands_alone, lot, is_retired }
    }

    /// Emptying a table must not cascade into others, so an overwrite checks foreign keys at its end.
    fn new_lot(&self) -> Arc<SqliteLot> {
        SqliteLot::new(&self.database, self.mode != Mode::Overwrite)
    }

    /// Works on the database, if it exists. Write access lets SQLite undo the transaction of a killed run.
    fn if_existing<T: Default>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        let (turn, path) = (self.database.turn(), &self.database.path);
        if !path.exists() {
            return Ok(T::default());
        }
        let connection = turn.idle().map_or_else(|| connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE), Ok)?;
        work(&connection).inspect(|_| turn.keep(connection))
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.database.path.display())
    }

    /// The columns of an existing table that take `input`.
    fn map_onto(&self, columns: &[TableColumn], input: &[Field]) -> Result<Vec<(Field, Affinity)>> {
        let is_rowid = |column: &TableColumn| {
            primary_key(columns) == [column.name.as_str()] && column.declared.eq_ignore_ascii_case("integer")
        };
        let writable: Vec<_> = columns.iter().filter(|column| !column.is_generated).collect();
        let places: Vec<_> = writable
            .iter()
            .map(|column| (column.name.as_str(), column.not_null && !column.has_default && !is_rowid(column)))
            .collect();
        let map = |(field, at): (&Field, usize)| {
            let column = writable[at];
            (as_field(column, &field.ty), declared::affinity(&column.declared))
        };
        Ok(input.iter().zip(matching::columns(&self.table, input, &places)?).map(map).collect())
    }

    fn table_columns(&self) -> Result<Vec<TableColumn>> {
        self.if_existing(|connection| table_columns(connection, &self.table))
            .map_err(|error| Error::job(format!("{}: {error}", self.cannot_write())).at("url"))
    }

    fn insert(&self, fields: &[Field], key: &[String], rows: usize) -> String {
        // `OR ABORT` overrides a table's own `ON CONFLICT`, which could drop rows without a word.
        let (names, places) = (quote_all(fields.iter().map(|field| &field.name)), vec!["?"; fields.len()].join(", "));
        let rows = vec![places; rows].join("), (");
        let insert = format!("INSERT OR ABORT INTO {} ({names}) VALUES ({rows})", quote(&self.table));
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
        format!("CREATE TABLE IF NOT EXISTS {} ({})", quote(&self.table), parts.join(", "))
    }
}

impl Sink for SqliteSink {
    fn columns(&self) -> Result<Option<Vec<String>>> {
        let names: Vec<_> =
            self.table_columns()?.into_iter().filter(|column| !column.is_generated).map(|column| column.name).collect();
        Ok(Some(names).filter(|names| !names.is_empty()))
    }

    fn plan(&mut self, incoming: &Incoming) -> Result<Vec<Field>> {
        let (input, columns) = (&incoming.fields, self.table_columns()?);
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
        let existing_key = (!columns.is_empty()).then_some(own_key.as_slice());
        let key = matching::key(self.mode, self.key.as_deref(), existing_key, &incoming.key, &fields)?;
        // A NULL key never equals another, and in an INTEGER PRIMARY KEY it would become a new number.
        fields
            .iter_mut()
            .filter(|field| key.contains(&field.name) || own_key.contains(&field.name))
            .for_each(|field| field.nullable = false);

        let (create, insert) = (columns.is_empty().then(|| self.create(&fields, &key)), self.insert(&fields, &key, 1));
        let rehearse = || match &create {
            None => self.if_existing(|connection| connection.prepare(&insert).map(drop)),
            Some(create) => Connection::open_in_memory()?.execute_batch(create),
        };
        rehearse()
            .map_err(|error| Error::job(format!("cannot write the table {}: {error}", self.table)).at("table"))?;
        let kinds = |connection: &Connection| {
            let mut select = connection.prepare(
                "SELECT type FROM sqlite_schema WHERE tbl_name = ?1 COLLATE NOCASE \
                 UNION SELECT 'foreign key' FROM pragma_foreign_key_list(?1)",
            )?;
            select.query_map([&self.table], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
        };
        let kinds =
            if create.is_some() { Vec::new() } else { self.if_existing(kinds).context(|| self.cannot_write())? };
        if kinds.iter().any(|kind| kind == "view") {
            return Err(
                Error::job(format!("{} is a view, so what is written to it cannot be counted", self.table)).at("table")
            );
        }
        let has_triggers = kinds.iter().any(|kind| kind == "trigger");
        // A foreign key is checked at the end of a statement, so a later row could excuse an earlier one.
        self.stands_alone = !has_triggers && !kinds.iter().any(|kind| kind == "foreign key");
        let size = (GROUP_VALUES / fields.len().max(1)).min(GROUP_ROWS);
        let insert_group = (self.stands_alone && size > 1).then(|| (size, self.insert(&fields, &key, size)));
        let empty_first =
            (self.mode == Mode::Overwrite && create.is_none()).then(|| format!("DELETE FROM {}", quote(&self.table)));
        self.planned = Some(Statements {
            create,
            empty_first,
            insert,
            insert_group,
            has_triggers,
            fields: fields.clone(),
            affinities,
        });
        self.planned_key = if key.is_empty() { own_key } else { key };
        Ok(fields)
    }

    fn key(&self) -> &[String] {
        &self.planned_key
    }

    fn join(&mut self, open: Option<&Arc<dyn Lot>>) -> Option<Arc<dyn Lot>> {
        let own =
            open.and_then(|lot| lot.of_kind::<SqliteLot>()).filter(|lot| Arc::ptr_eq(&lot.database, &self.database));
        self.lot = self.stands_alone.then(|| own.unwrap_or_else(|| self.new_lot()));
        Some(self.lot.clone()?)
    }

    fn run_once(&self, run: &str, statements: &[String]) -> Result<()> {
        let _turn = self.database.turn();
        let connection =
            connect(&self.database.path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE);
        connection.and_then(|connection| ledger::run_once(&connection, run, statements)).context(|| self.cannot_write())
    }

    fn was_published(&self, run: &str, _: usize) -> Result<bool> {
        self.if_existing(|connection| ledger::is_recorded(connection, run)).context(|| self.cannot_write())
    }

    fn retire(&self, run: &str) {
        self.is_retired.store(true, Relaxed);
        self.database.retired().push(run.to_owned());
    }

    fn clear(&self, run: &str) -> Result<()> {
        let mut runs = std::mem::take(&mut *self.database.retired());
        runs.extend((!self.is_retired.swap(false, Relaxed)).then(|| run.to_owned()));
        if runs.is_empty() {
            return Ok(());
        }
        self.if_existing(|connection| ledger::forget(connection, &runs)).context(|| self.cannot_write())
    }

    fn begin(&self, run: &str, _: usize) -> Result<Box<dyn Load>> {
        let statements = self.planned.clone().expect("a sink is planned before it begins");
        load::begin(self.lot.clone().unwrap_or_else(|| self.new_lot()), self.lot.is_some(), run, statements)
    }

    fn follow(&mut self) -> Result<Box<dyn Follower>> {
        matching::require_upsert(self.mode)?;
        let statements = self.planned.clone().expect("a sink is planned before it follows");
        follower::follow(&self.database, &self.table, statements, self.planned_key.clone())
    }

    fn deletes_by_part(&self) -> ByPart {
        ByPart::Quickly
    }

    fn alter(&mut self, incoming: &Incoming, alterations: &[Alteration]) -> Result<()> {
        let altered =
            self.if_existing(|connection| Ok(Some(alter::alter(connection, &self.table, incoming, alterations))));
        altered.context(|| self.cannot_write())?.unwrap_or(Ok(()))
    }
}
