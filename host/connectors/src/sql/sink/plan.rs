//! Finds the columns and the key of a table that exists, or declares those of a new one.

use cofferdam_core::{Error, Field, Incoming, Result, Type, shaped};

use super::SqlSink;
use crate::sql::driver::{Session, SqlColumn, Table};
use crate::sql::{blame, quoted_list};
use crate::{Mode, matching};

impl SqlSink {
    pub(super) fn plan_columns(&mut self, incoming: &Incoming) -> Result<Vec<Field>> {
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
        let references = (self.mode == Mode::Overwrite).then(|| self.references()).transpose()?;
        self.can_be_emptied = self.condition.is_none() && references.as_ref().is_some_and(|references| !references.any);
        if references.is_some_and(|references| references.cascade) {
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
}
