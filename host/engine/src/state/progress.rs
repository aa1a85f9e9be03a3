//! How far a run has got with each of its targets, and where each cursor stands.

use std::collections::BTreeMap;

use cofferdam_core::{Result, Split};

use super::dirty::{UnitKey, insert_dirty};
use super::{DirtyRow, State, from_json, to_json};
use crate::Counts;

#[derive(Default)]
pub(crate) struct TargetRecord {
    pub splits: Vec<Split>,
    pub cursors: BTreeMap<String, String>,
    pub complete: bool,
    pub published: BTreeMap<usize, Counts>,
    /// The units that may or may not have been published.
    pub prepared: BTreeMap<usize, Counts>,
}

impl TargetRecord {
    pub fn counts(&self) -> Counts {
        self.published.values().copied().sum()
    }
}

impl State {
    /// What a run has done, by the name of the target.
    pub(crate) fn targets(&mut self, run: &str) -> Result<BTreeMap<String, TargetRecord>> {
        self.read(async |connection| {
            let targets = sqlx::query_as("SELECT name, splits, cursors, complete FROM targets WHERE run = ?").bind(run);
            let mut records = BTreeMap::new();
            for (name, splits, cursors, complete) in
                targets.fetch_all(&mut *connection).await? as Vec<(String, String, String, bool)>
            {
                records.insert(
                    name,
                    TargetRecord {
                        splits: from_json(&splits)?,
                        cursors: from_json(&cursors)?,
                        complete,
                        ..TargetRecord::default()
                    },
                );
            }
            let units = sqlx::query_as("SELECT target, unit, counts, published FROM units WHERE run = ?").bind(run);
            for (target, unit, counts, published) in
                units.fetch_all(connection).await? as Vec<(String, u32, String, bool)>
            {
                let record = records.entry(target).or_default();
                if published { &mut record.published } else { &mut record.prepared }
                    .insert(unit as usize, from_json(&counts)?);
            }
            Ok(records)
        })
    }

    /// Records a target's plan. What is known of its units that were not published is forgotten,
    /// since they are about to be read again.
    pub(crate) fn start_target(&mut self, run: &str, name: &str, record: &TargetRecord) -> Result<()> {
        self.change(async |connection| {
            let insert = sqlx::query("INSERT OR REPLACE INTO targets VALUES (?, ?, ?, ?, ?)").bind(run).bind(name);
            insert.bind(to_json(&record.splits)).bind(to_json(&record.cursors)).bind(record.complete).execute(&mut *connection).await?;
            for forget in [
                "DELETE FROM units WHERE run = ?1 AND target = ?2 AND NOT published",
                "DELETE FROM dirty_rows WHERE run = ?1 AND target = ?2 AND unit NOT IN (SELECT unit FROM units WHERE run = ?1 AND target = ?2)",
            ] {
                sqlx::query(forget).bind(run).bind(name).execute(&mut *connection).await?;
            }
            Ok(())
        })
    }

    /// Makes a unit's last dirty rows and its counts durable, before the commit that skips those rows.
    pub(crate) fn prepare_unit(&mut self, key: &UnitKey, counts: Counts, dirty: &[DirtyRow]) -> Result<()> {
        self.change(async |connection| {
            insert_dirty(connection, key, dirty).await?;
            let insert = sqlx::query("INSERT INTO units VALUES (?, ?, ?, ?, FALSE)")
                .bind(&key.run)
                .bind(&key.target)
                .bind(key.unit as u32);
            insert.bind(to_json(&counts)).execute(connection).await.map(drop)
        })
    }

    /// Records the fate of a prepared unit.
    pub(crate) fn settle_unit(&mut self, key: &UnitKey, published: bool) -> Result<()> {
        let settle = sqlx::query(match published {
            true => "UPDATE units SET published = TRUE WHERE run = ? AND target = ? AND unit = ?",
            false => "DELETE FROM units WHERE run = ? AND target = ? AND unit = ?",
        });
        self.change(async |connection| {
            settle.bind(&key.run).bind(&key.target).bind(key.unit as u32).execute(connection).await.map(drop)
        })
    }

    /// Records that a target is whole, and with that moves its cursors on and removes the rows of
    /// the run `replayed` that it was given.
    pub(crate) fn complete_target(&mut self, run: &str, name: &str, job: &str, replayed: Option<&str>) -> Result<()> {
        self.change(async |connection| {
            sqlx::query("UPDATE targets SET complete = TRUE WHERE run = ? AND name = ?").bind(run).bind(name).execute(&mut *connection).await?;
            let save = "INSERT OR REPLACE INTO cursors SELECT ?, key, value FROM targets, json_each(targets.cursors) WHERE run = ? AND targets.name = ?";
            sqlx::query(save).bind(job).bind(run).bind(name).execute(&mut *connection).await?;
            let remove = sqlx::AssertSqlSafe(format!("DELETE FROM dirty_rows WHERE run = ? AND target = ? AND {}", super::REPLAYABLE));
            sqlx::query(remove).bind(replayed).bind(name).execute(connection).await.map(drop)
        })
    }

    pub(crate) fn cursor(&mut self, job: &str, name: &str) -> Result<Option<String>> {
        let select = sqlx::query_scalar("SELECT value FROM cursors WHERE job = ? AND name = ?").bind(job).bind(name);
        self.read(async |connection| select.fetch_optional(connection).await)
    }
}
