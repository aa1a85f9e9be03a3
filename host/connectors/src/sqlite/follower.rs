//! Applies changes to a table.

use std::path::Path;
use std::sync::Arc;

use cofferdam_core::{Batch, Changes, Error, Follower, Rejection, Result};
use rusqlite::{Connection, ErrorCode};

use super::lot::create_file;
use super::quote;
use super::statements::{Statements, Unfit};
use super::turns::Database;
use crate::net_effect::{self, Shape, Transaction};

/// Enough for the statements of many tables to stay prepared.
const CACHED_STATEMENTS: usize = 256;

struct SqliteFollower {
    database: Arc<Database>,
    table: String,
    statements: Statements,
    shape: Shape,
}

pub(super) fn follow(
    database: &Arc<Database>,
    table: &str,
    statements: Statements,
    key: Vec<String>,
) -> Result<Box<dyn Follower>> {
    let refers_to_itself = in_transaction(database, |connection| {
        let own = "SELECT 1 FROM pragma_foreign_key_list(?1) WHERE [table] = ?1 COLLATE NOCASE";
        let created = statements.create.iter().try_for_each(|create| connection.execute_batch(create));
        created.and_then(|()| connection.prepare(own)?.exists([table])).map_err(failed(&database.path))
    })?;
    let shape = Shape { fields: statements.fields.clone(), key, refers_to_itself };
    Ok(Box::new(SqliteFollower { database: database.clone(), table: quote(table), statements, shape }))
}

/// Another program's lock passes.
fn failed(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |error| {
        let is_busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        let message = format!("cannot write {}: {error}", path.display());
        if is_busy { Error::passing(message) } else { Error::fatal(message) }
    }
}

/// After an error the connection is closed, which rolls it back.
fn in_transaction<T>(database: &Arc<Database>, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let (turn, failed) = (database.turn(), failed(&database.path));
    let kept = turn.following().take();
    let connection = kept.map_or_else(|| create_file(&database.path, true), Ok)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch("BEGIN IMMEDIATE").map_err(&failed)?;
    let done = work(&connection)?;
    connection.execute_batch("COMMIT").map_err(&failed)?;
    *turn.following() = Some(connection);
    Ok(done)
}

impl Follower for SqliteFollower {
    fn apply(&mut self, changes: &Changes<'_>) -> Result<Vec<Rejection>> {
        in_transaction(&self.database, |connection| {
            net_effect::apply(changes, &self.shape, &mut Open { follower: self, connection })
        })
    }
}

struct Open<'a> {
    follower: &'a SqliteFollower,
    connection: &'a Connection,
}

impl Transaction for Open<'_> {
    fn delete(&mut self, by: &[usize], keys: &Batch) -> Result<Vec<Rejection>> {
        let SqliteFollower { database, table, statements, .. } = self.follower;
        let tests: Vec<_> = by.iter().map(|at| format!("{} = ?", quote(&statements.fields[*at].name))).collect();
        let sql = format!("DELETE FROM {table} WHERE {}", tests.join(" AND "));
        let deleted = statements.for_each_row(self.connection, &sql, by, keys, Unfit::Skip);
        Ok(deleted.map_err(failed(&database.path))?.refused)
    }

    fn upsert(&mut self, rows: &Batch) -> Result<Vec<Rejection>> {
        let written = self.follower.statements.insert(self.connection, rows);
        Ok(written.map_err(failed(&self.follower.database.path))?.refused)
    }

    fn restart(&mut self) -> Result<()> {
        self.connection.execute_batch("ROLLBACK; BEGIN IMMEDIATE").map_err(failed(&self.follower.database.path))
    }
}
