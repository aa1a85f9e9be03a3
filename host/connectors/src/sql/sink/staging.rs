//! An overwrite gathers its rows in a table of its own, and swaps them in at the end.

use cofferdam_core::{Error, Result};

use super::SqlSink;
use crate::sql::driver::{Session, TableName};
use crate::sql::{quoted, quoted_list};

impl SqlSink {
    /// Makes the staging table, unless it is there.
    pub(super) fn stage(&self, session: &mut dyn Session, staging: &TableName) -> Result<()> {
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

    pub(super) fn cannot_replace(&self, error: Error) -> Error {
        error.within(format_args!("cannot replace the rows of {}", self.table()))
    }

    pub(super) fn swap(&self, session: &mut dyn Session, staging: &str) -> Result<()> {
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
