//! `cofferdam verify`.

use std::io::Write;

use cofferdam_core::{Error, Result};
use cofferdam_engine::{Comparison, Job};
use cofferdam_sandbox::printable;
use indicatif::HumanCount;

/// Fails if any target differs, after printing how.
pub fn compare(job: &Job, json: bool) -> Result<String> {
    let (tables, dirty) = crate::watch::watch(|host, progress| cofferdam_engine::verify(job, host, progress), || {})??;
    let differing = tables.iter().filter(|table| !table.agrees()).count();
    let text = match json {
        true => format!("{}\n", serde_json::json!({ "agrees": differing == 0, "rows_dirty": dirty, "tables": tables })),
        false if dirty == 0 => tables.iter().map(describe).collect(),
        false => tables
            .iter()
            .map(describe)
            .chain([format!("{} source rows are dirty, and were left out\n", HumanCount(dirty))])
            .collect(),
    };
    if differing == 0 {
        return Ok(text);
    }
    let _ = std::io::stdout().write_all(text.as_bytes());
    Err(Error::fatal(format!("{differing} of {} targets differ from what the job would write", tables.len())))
}

fn describe(table: &Comparison) -> String {
    let (name, expected, found) =
        (printable(&table.table), HumanCount(table.rows_expected), HumanCount(table.rows_found));
    if table.agrees() {
        return format!("{name}: all {found} rows agree\n");
    }
    let mut text = format!("{name}: {expected} rows expected, {found} found\n");
    for (kind, difference) in [("missing", &table.missing), ("extra", &table.extra), ("changed", &table.changed)] {
        if difference.rows > 0 {
            text += &format!("  {} {kind}\n", HumanCount(difference.rows));
            text.extend(difference.keys.iter().map(|key| format!("    {}\n", printable(key))));
        }
    }
    text
}
