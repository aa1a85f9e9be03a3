//! A table in the target that lists the runs which have been committed.

use rusqlite::Connection;

/// Holds a run's id from its commit until that is on record, so that after a kill in between it
/// can be told whether the rows were written.
const LEDGER: &str = "_cofferdam_runs";

/// `table_exists` would answer from the definitions that the connection read earlier.
fn has_ledger(connection: &Connection) -> rusqlite::Result<bool> {
    connection.prepare_cached("SELECT 1 FROM pragma_table_info(?)")?.exists([LEDGER])
}

pub(super) fn is_recorded(connection: &Connection, run: &str) -> rusqlite::Result<bool> {
    Ok(has_ledger(connection)?
        && connection.prepare(&format!("SELECT 1 FROM {LEDGER} WHERE run = ?"))?.exists([run])?)
}

pub(super) fn record(connection: &Connection, run: &str) -> rusqlite::Result<()> {
    connection.execute_batch(&format!("CREATE TABLE IF NOT EXISTS {LEDGER} (run TEXT)"))?;
    connection.prepare_cached(&format!("INSERT INTO {LEDGER} VALUES (?)"))?.execute([run]).map(drop)
}

pub(super) fn run_once(connection: &Connection, run: &str, statements: &[String]) -> rusqlite::Result<()> {
    connection.execute_batch("BEGIN IMMEDIATE")?;
    if !is_recorded(connection, run)? {
        statements.iter().try_for_each(|sql| connection.execute_batch(sql))?;
        record(connection, run)?;
    }
    connection.execute_batch("COMMIT")
}

pub(super) fn forget(connection: &Connection, runs: &[String]) -> rusqlite::Result<()> {
    let (theirs, runs) =
        (format!("{LEDGER} WHERE run IN (SELECT value FROM json_each(?))"), serde_json::json!(runs).to_string());
    if !has_ledger(connection)? || !connection.prepare(&format!("SELECT 1 FROM {theirs}"))?.exists([&runs])? {
        return Ok(());
    }
    connection.execute_batch("BEGIN IMMEDIATE")?;
    connection.execute(&format!("DELETE FROM {theirs}"), [&runs])?;
    if !connection.prepare(&format!("SELECT 1 FROM {LEDGER}"))?.exists([])? {
        connection.execute_batch(&format!("DROP TABLE {LEDGER}"))?;
    }
    connection.execute_batch("COMMIT")
}
