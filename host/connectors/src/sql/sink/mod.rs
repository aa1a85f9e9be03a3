//! Takes a table through the steps of a run.

mod plan;
mod staging;

use std::sync::{Arc, Mutex};

use cofferdam_core::{Alteration, ByPart, Error, Field, Follower, Incoming, Load, Lot, NativeType, Result, Sink, lock};

use super::driver::{References, Server, Session, SqlColumn, TableName, Target};
use super::follower::SqlFollower;
use super::ledger::{Ledger, PREFIX};
use super::load::SqlLoad;
use super::lot::SqlLot;
use super::{Pool, alter, blame, quoted, table_name};
use crate::net_effect::Shape;
use crate::settings::allow_only;
use crate::{Mode, SinkSettings, matching};

/// The steps in a ledger, besides the numbers of units.
const HOOK: &str = "hook";
/// An overwrite has no old rows left to replace.
const UNSTAGED: &str = "created";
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
    /// Whether all old rows could be deleted before the new ones are there.
    can_be_emptied: bool,
    /// Its one unit does that, since making a staging table would take longer than the load.
    is_emptied_first: bool,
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
        can_be_emptied: false,
        is_emptied_first: false,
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

    fn create(&self, session: &mut dyn Session, statement: &str) -> Result<()> {
        self.server().provide(session, &self.columns).and_then(|()| session.execute(statement))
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
        self.plan_columns(incoming)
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
        self.is_emptied_first = self.can_be_emptied;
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
            let overwrite = ledger.as_ref().filter(|_| self.mode == Mode::Overwrite && !self.is_emptied_first);
            if let Some(create) = &self.create {
                overwrite.iter().try_for_each(|ledger| ledger.once(session, UNSTAGED, |_| Ok(())))?;
                // Each unit commits a row of the ledger, and so waits for this too.
                self.create(session, &if ledger.is_some() { self.server().in_haste(create) } else { create.clone() })?;
            }
            match overwrite {
                Some(ledger) if !ledger.has(session, UNSTAGED)? => {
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
        let mut entry = self.needs_ledger().then(|| self.ledger(run).entry(&unit.to_string()));
        entry.take_if(|_| self.lot.is_none()).iter().try_for_each(|entry| session.execute(entry))?;
        if self.is_emptied_first {
            self.ledger(run).record(&mut *session, UNSTAGED)?;
            session.execute(&format!("DELETE FROM {}", self.table())).map_err(|error| self.cannot_replace(error))?;
        }
        let target = self.target.clone().expect("a sink is started before it begins");
        let (server, session) = (self.pool.server.clone(), Arc::new(Mutex::new(Some(session))));
        Ok(Box::new(SqlLoad { server, target, session, lot: self.lot.clone(), entry }))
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
        swapped.map_err(|error| self.cannot_replace(error))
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
