//! Writes a table: plans it, makes it, and for an overwrite stages the rows and swaps them in.

use std::sync::{Arc, Mutex};

use cofferdam_core::{
    Alteration, ByPart, Error, Field, Follower, Incoming, Load, Lot, NativeType, Result, Sink, Type, lock, shaped,
};

use super::driver::{References, Server, Session, SqlColumn, Table, TableName, Target};
use super::follower::SqlFollower;
use super::ledger::{Ledger, PREFIX};
use super::load::SqlLoad;
use super::lot::SqlLot;
use super::{Pool, alter, blame, quoted, quoted_list, table_name};
use crate::net_effect::Shape;
use crate::settings::allow_only;
use crate::{Mode, SinkSettings, matching};

/// The steps in a ledger, besides the numbers of units.
const HOOK: &str = "hook";
const CREATED: &str = "created";
const SWAPPED: &str = "swapped";

/// Held while a follower's table is made or altered, which the sinks of merged tables may all do at once.
static DEFINING: Mutex<()> = Mutex::new(());

struct SqlSink {
    pool: Arc<Pool>,
    name: TableName,
    mode: Mode,
    chosen_key: Option<Vec<String>>,
    condition: Option<String>,
    has_hooks: bool,
    follows: bool,
    /// The rest is known once it is planned.
    columns: Vec<SqlColumn>,
    key: Vec<String>,
    has_other_keys: bool,
    create: Option<String>,
    lot: Option<Arc<SqlLot>>,
    /// Known once it is started.
    target: Option<Arc<Target>>,
}

pub(crate) fn sink(settings: &SinkSettings, pool: &Arc<Pool>) -> Result<Box<dyn Sink>> {
    allow_only(settings, "a database", &["table", "mode", "key", "where", "pre_sql", "post_sql", "session"])?;
    let mode = settings.mode.unwrap_or_default();
    if settings.condition.is_some() && mode != Mode::Overwrite {
        return Err(Error::job("a sink's `where` says which rows to replace, and needs `mode: overwrite`").at("where"));
    }
    let table = settings.table.as_ref().ok_or_else(|| Error::job("the sink needs a `table`"))?;
    let home = pool.with(|session| session.home()).map_err(blame("url"))?;
    Ok(Box::new(SqlSink {
        pool: pool.clone(),
        name: table_name(table, &home.schema),
        mode,
        chosen_key: settings.key.clone(),
        condition: settings.condition.as_ref().map(|condition| format!("(\n{condition}\n)")),
        has_hooks: settings.pre_sql.is_some() || settings.post_sql.is_some(),
        follows: settings.follows,
        columns: Vec::new(),
        key: Vec::new(),
        has_other_keys: false,
        create: None,
        lot: None,
        target: None,
    }))
}

impl SqlSink {
    fn server(&self) -> &dyn Server {
        &*self.pool.server
    }

    fn table(&self) -> String {
        quoted(self.server(), &self.name)
    }

    /// Writing a unit twice does no harm where rows go by their key.
    fn needs_ledger(&self) -> bool {
        matches!(self.mode, Mode::Insert | Mode::Overwrite)
    }

    fn ledger(&self, run: &str) -> Ledger<'_> {
        Ledger::of(&self.pool, &self.name.schema, run)
    }

    fn references(&self) -> Result<References> {
        self.pool.with(|session| session.references(&self.name))
    }

    fn staging(&self, run: &str) -> TableName {
        TableName { schema: self.name.schema.clone(), name: format!("{PREFIX}{run}_rows") }
    }

    /// Known once it is started.
    fn is_staged(&self) -> Option<bool> {
        self.target.as_ref().map(|target| target.table != self.table())
    }

    fn target(&self, table: String) -> Target {
        let (mode, key) = match self.mode {
            Mode::Insert | Mode::Overwrite => (Mode::Insert, Vec::new()),
            by_key => (by_key, self.key.clone()),
        };
        Target { table, columns: self.columns.clone(), mode, key, has_other_keys: self.has_other_keys }
    }

    fn plan_new(&mut self, incoming: &Incoming) -> Result<()> {
        self.key = matching::key(self.mode, self.chosen_key.as_deref(), None, &incoming.key, &incoming.fields)?;
        let declare = |(field, native): (&Field, &Option<_>)| {
            let in_key = self.key.contains(&field.name);
            let mut column = self.server().declare(field, native.as_ref(), in_key);
            column.field.nullable = field.nullable && !in_key;
            column
        };
        self.columns = incoming.fields.iter().zip(&incoming.natives).map(declare).collect();
        let define = |column: &SqlColumn| {
            format!(
                "{} {}{}",
                self.server().quote(&column.field.name),
                column.native,
                if column.field.nullable { " NULL" } else { " NOT NULL" }
            )
        };
        let primary_key =
            (!self.key.is_empty()).then(|| format!("PRIMARY KEY ({})", quoted_list(self.server(), &self.key)));
        let parts: Vec<_> = self.columns.iter().map(define).chain(primary_key).collect();
        self.create = Some(format!("CREATE TABLE IF NOT EXISTS {} ({})", self.table(), parts.join(", ")));
        Ok(())
    }

    fn plan_existing(&mut self, table: &Table, incoming: &Incoming) -> Result<()> {
        let name = &self.name.name;
        if !table.is_transactional {
            return Err(Error::job(format!("{name} cannot roll back, so a failed write would leave rows in it"))
                .help("convert it to InnoDB")
                .at("table"));
        }
        if self.mode == Mode::Overwrite && self.references()?.cascade {
            return Err(Error::job(format!(
                "overwriting {name} would change other tables, through their foreign keys"
            ))
            .help("use `mode: upsert`")
            .at("mode"));
        }
        let writable: Vec<_> = table.columns.iter().filter(|column| !column.is_generated).collect();
        let places: Vec<_> = writable
            .iter()
            .map(|column| (column.field.name.as_str(), !column.field.nullable && !column.has_default))
            .collect();
        self.columns =
            matching::columns(name, &incoming.fields, &places)?.into_iter().map(|at| writable[at].clone()).collect();
        let system = self.server().system();
        for ((column, field), native) in self.columns.iter_mut().zip(&incoming.fields).zip(&incoming.natives) {
            // This system's arrays may come with their shape, or as text in its spelling and not as JSON.
            let is_own = native.as_ref().is_some_and(|native| native.system == system);
            if is_own
                && matches!(column.field.ty, Type::List(_))
                && [Type::String, shaped(&column.field.ty)].contains(&field.ty)
            {
                column.field.ty = field.ty.clone();
            }
        }
        let fields: Vec<_> = self.columns.iter().map(|column| column.field.clone()).collect();
        self.key =
            matching::key(self.mode, self.chosen_key.as_deref(), Some(&table.primary_key), &incoming.key, &fields)?;
        let is_the_key =
            |unique: &Vec<String>| unique.len() == self.key.len() && unique.iter().all(|name| self.key.contains(name));
        self.has_other_keys = !table.unique_keys.iter().all(is_the_key);

        if matches!(self.mode, Mode::Upsert | Mode::Ignore) {
            if !table.unique_keys.iter().any(is_the_key) {
                let message = format!(
                    "{name} has no primary key or unique index on ({}), which this mode needs",
                    self.key.join(", ")
                );
                return Err(Error::job(message).at("key"));
            }
            // A NULL key never equals another, so its row would be added on every run.
            self.columns
                .iter_mut()
                .filter(|column| self.key.contains(&column.field.name))
                .for_each(|column| column.field.nullable = false);
        } else if self.key.is_empty() {
            self.key.clone_from(&table.primary_key);
        }
        self.create = None;
        Ok(())
    }

    fn create(&self, session: &mut dyn Session, statement: &str) -> Result<()> {
        self.server().provide(session, &self.columns).and_then(|()| session.execute(statement))
    }

    /// Makes the table in which an overwrite gathers its rows, unless it is there.
    fn stage(&self, session: &mut dyn Session, staging: &TableName) -> Result<()> {
        if !session.has_table(staging)? {
            let staging = quoted(self.server(), staging);
            session.execute(&self.server().create_like(&staging, &self.table()))?;
            // This makes a row outside the range dirty. Some conditions cannot be checks; the swap tests those.
            if let Some(condition) = &self.condition {
                let _ = session.execute(&format!("ALTER TABLE {staging} ADD CHECK ({condition} IS TRUE)"));
            }
        }
        Ok(())
    }

    fn swap(&self, session: &mut dyn Session, staging: &str) -> Result<()> {
        let (table, condition) = (self.table(), self.condition.as_deref().unwrap_or("TRUE"));
        let alias = self.server().quote(&self.name.name);
        if self.condition.is_some()
            && !session
                .query(&format!("SELECT 1 FROM {staging} AS {alias} WHERE {condition} IS NOT TRUE LIMIT 1"))?
                .is_empty()
        {
            return Err(Error::fatal(
                "some of the new rows do not meet the sink's `where`, so the next run would not replace them",
            ));
        }
        session.execute(&format!("DELETE FROM {table} WHERE {condition}"))?;
        let columns = quoted_list(self.server(), self.columns.iter().map(|column| &column.field.name));
        session.execute(&self.server().insert_all(&table, &columns, staging))
    }
}

impl Sink for SqlSink {
    fn columns(&self) -> Result<Option<Vec<String>>> {
        let table = self.pool.with(|session| session.table(&self.name)).map_err(blame("table"))?;
        Ok(table.map(|table| {
            table.columns.into_iter().filter(|column| !column.is_generated).map(|column| column.field.name).collect()
        }))
    }

    fn plan(&mut self, incoming: &Incoming) -> Result<Vec<Field>> {
        let helper_tables = self.needs_ledger() || self.has_hooks;
        let look = |session: &mut dyn Session| {
            Ok((
                session.table(&self.name)?,
                session.missing_grants(&self.name, self.mode, helper_tables, self.follows)?,
            ))
        };
        let (table, missing) = self.pool.with(look).map_err(blame("table"))?;
        if !missing.is_empty() {
            return Err(Error::job(format!("the login may not write {}", self.table()))
                .help(missing.join("; "))
                .at("table"));
        }
        match &table {
            Some(table) => self.plan_existing(table, incoming)?,
            None => self.plan_new(incoming)?,
        }
        if let Some(condition) = self.condition.as_ref().filter(|_| table.is_some()) {
            let trial = format!("SELECT 1 FROM {} WHERE {condition} AND FALSE", self.table());
            self.pool.with(|session| session.query(&trial)).map_err(blame("where"))?;
        }
        Ok(self.columns.iter().map(|column| column.field.clone()).collect())
    }

    fn key(&self) -> &[String] {
        &self.key
    }

    fn has_type(&self, column: usize, native: &NativeType) -> bool {
        native.system == self.server().system() && native.name == self.columns[column].native
    }

    fn takes_many_units(&self) -> bool {
        true
    }

    fn join(&mut self, open: Option<&Arc<dyn Lot>>) -> Option<Arc<dyn Lot>> {
        let own = open.and_then(|lot| lot.of_kind::<SqlLot>()).filter(|lot| Arc::ptr_eq(&lot.pool, &self.pool));
        self.lot = self.create.is_some().then(|| own.unwrap_or_else(|| SqlLot::new(&self.pool)));
        Some(self.lot.clone()?)
    }

    fn run_once(&self, run: &str, statements: &[String]) -> Result<()> {
        // The session is not used again, so that the user's `SET` statements end with it.
        let (ledger, mut session) = (self.ledger(run), self.pool.connect()?);
        ledger.open(&mut *session)?;
        let done =
            ledger.once(&mut *session, HOOK, |session| statements.iter().try_for_each(|sql| session.execute(sql)));
        if done.as_ref().is_err_and(|error| error.kind != cofferdam_core::ErrorKind::Passing) {
            session.execute("ROLLBACK").and_then(|()| ledger.clear(&mut *session))?;
        }
        done
    }

    fn start(&mut self, run: &str, resumed: bool) -> Result<()> {
        let (ledger, staging) = (self.needs_ledger().then(|| self.ledger(run)), self.staging(run));
        let table = self.pool.with(|session| {
            let gone = || {
                Error::job(format!("the rows that this run had written for {} are gone", self.table()))
                    .help("run it with --restart")
            };
            if resumed
                && (self.create.is_some()
                    || ledger.as_ref().map(|ledger| ledger.exists(session)).transpose()? == Some(false))
            {
                return Err(gone());
            }
            ledger.iter().try_for_each(|ledger| ledger.open(session))?;
            // A table that this run makes has no old rows to keep, and needs no staging.
            let overwrite = ledger.as_ref().filter(|_| self.mode == Mode::Overwrite);
            if let Some(create) = &self.create {
                overwrite.iter().try_for_each(|ledger| ledger.once(session, CREATED, |_| Ok(())))?;
                // Each unit commits a row of the ledger, and so waits for this too.
                self.create(session, &if ledger.is_some() { self.server().in_haste(create) } else { create.clone() })?;
            }
            match overwrite {
                Some(ledger) if !ledger.has(session, CREATED)? => {
                    if resumed && !session.has_table(&staging)? {
                        return Err(gone());
                    }
                    self.stage(session, &staging).map(|()| quoted(self.server(), &staging))
                }
                _ => Ok(self.table()),
            }
        })?;
        self.target = Some(Arc::new(self.target(table)));
        Ok(())
    }

    fn begin(&self, run: &str, unit: usize) -> Result<Box<dyn Load>> {
        let mut session = self.lot.as_ref().map_or_else(|| self.pool.begin(), |lot| lot.borrow())?;
        if self.needs_ledger() {
            self.ledger(run).record(&mut *session, &unit.to_string())?;
        }
        let target = self.target.clone().expect("a sink is started before it begins");
        let (server, session) = (self.pool.server.clone(), Arc::new(Mutex::new(Some(session))));
        Ok(Box::new(SqlLoad { server, target, session, lot: self.lot.clone() }))
    }

    fn was_published(&self, run: &str, unit: usize) -> Result<bool> {
        let ledger = self.ledger(run);
        self.pool.with(|session| Ok(ledger.exists(session)? && ledger.has(session, &unit.to_string())?))
    }

    fn complete(&self, run: &str) -> Result<()> {
        if self.is_staged() != Some(true) {
            return Ok(());
        }
        let (ledger, staging) = (self.ledger(run), quoted(self.server(), &self.staging(run)));
        let swapped = self.pool.with(|session| ledger.once(session, SWAPPED, |session| self.swap(session, &staging)));
        swapped.map_err(|error| error.within(format_args!("cannot replace the rows of {}", self.table())))
    }

    fn retire(&self, run: &str) {
        self.ledger(run).retire();
    }

    fn clear(&self, run: &str) -> Result<()> {
        self.pool.with(|session| {
            if self.is_staged() != Some(false) && session.has_table(&self.staging(run))? {
                session.execute(&format!("DROP TABLE {}", quoted(self.server(), &self.staging(run))))?;
            }
            self.ledger(run).clear(session)
        })
    }

    fn follow(&mut self) -> Result<Box<dyn Follower>> {
        matching::require_upsert(self.mode)?;
        if let Some(create) = &self.create {
            let _alone = lock(&DEFINING);
            self.pool.with(|session| self.create(session, create))?;
        }
        let fields = self.columns.iter().map(|column| column.field.clone()).collect();
        let shape = Shape {
            fields,
            key: self.key.clone(),
            refers_to_itself: self.create.is_none() && self.references()?.from_itself,
        };
        Ok(Box::new(SqlFollower { pool: self.pool.clone(), target: self.target(self.table()), shape }))
    }

    fn deletes_by_part(&self) -> ByPart {
        ByPart::Quickly
    }

    fn alter(&mut self, incoming: &Incoming, alterations: &[Alteration]) -> Result<()> {
        let _alone = lock(&DEFINING);
        let altered = self.pool.with(|session| alter::alter(self.server(), session, &self.name, incoming, alterations));
        altered.map_err(|error| error.within(format_args!("cannot alter {}", self.table())))
    }
}
