//! SQLite databases.

mod alter;
mod connector;
mod declared;
mod follower;
mod ledger;
mod load;
mod lot;
mod sink;
mod source;
mod statements;
mod turns;

use std::path::Path;
use std::time::Duration;

pub(crate) use connector::Sqlite;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::sql::identifier as quote;

/// How long to wait for another program's lock.
const BUSY: Duration = Duration::from_secs(30);

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    // A bare name such as `:memory:` would not be a file.
    let connection = Connection::open_with_flags(Path::new(".").join(path), flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY)?;
    if crate::fence::is_raised() {
        // `ATTACH` and `VACUUM INTO` would reach any file.
        #[expect(unsafe_code, reason = "rusqlite wraps this call only with a further feature")]
        // SAFETY: the handle is open, and no other thread has it.
        unsafe {
            rusqlite::ffi::sqlite3_limit(connection.handle(), rusqlite::ffi::SQLITE_LIMIT_ATTACHED, 0);
        }
    }
    Ok(connection)
}

/// Makes a misspelt `"column"` an error. By default SQLite takes it for a string.
fn refuse_quoted_strings(connection: &Connection) -> rusqlite::Result<()> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false).map(drop)
}

fn quote_all<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ")
}

struct TableColumn {
    name: String,
    declared: String,
    not_null: bool,
    has_default: bool,
    is_generated: bool,
    /// Its position in the primary key from 1, or 0.
    key_position: u32,
}

/// The columns of a table or view. None if there is no such table.
fn table_columns(connection: &Connection, table: &str) -> rusqlite::Result<Vec<TableColumn>> {
    let mut select = connection.prepare_cached("SELECT name, type, [notnull], dflt_value IS NOT NULL, hidden > 1, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1")?;
    let column = |row: &rusqlite::Row<'_>| {
        let (name, declared, not_null, has_default, is_generated, key_position) = row.try_into()?;
        Ok(TableColumn { name, declared, not_null, has_default, is_generated, key_position })
    };
    select.query_map([table], column)?.collect()
}

fn primary_key(columns: &[TableColumn]) -> Vec<String> {
    let mut key: Vec<_> = columns.iter().filter(|column| column.key_position > 0).collect();
    key.sort_by_key(|column| column.key_position);
    key.into_iter().map(|column| column.name.clone()).collect()
}
