//! How far a run has got with each of its targets, and where each cursor stands.

use std::collections::BTreeMap;

use cofferdam_core::{Result, Split};

use super::database::{Answer, Database, params};
use super::dirty::{UnitKey, insert_dirty};
use super::{DirtyRow, State, from_json, to_json};
use crate::Counts;

#[derive(Default)]
pub(crate) struct TargetRecord {
    pub splits: Vec<Split>,
    pub cursors: BTreeMap<String, String>,
    /// The saved cursors that this run does not start from. They are not stored.
    pub ignored_cursors: Vec<String>,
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

const THE_UNIT: &str = "run = $1 AND target = $2 AND unit = $3";

/// What is known of its units that were not published is forgotten, since they are about to be read
/// again. So are the cursors that it ignores: whoever goes on with the run must read all rows too.
fn start_target(database: &mut Database, run: &str, name: &str, record: &TargetRecord) -> Answer<()> {
    database.execute(
        "INSERT INTO targets VALUES ($1, $2, $3, $4, $5) ON CONFLICT (run, name) DO UPDATE SET splits = $3, cursors = $4, complete = $5",
        params![run, name, to_json(&record.splits), to_json(&record.cursors), record.complete],
    )?;
    for cursor in &record.ignored_cursors {
        let forget = "DELETE FROM cursors WHERE job = (SELECT job FROM runs WHERE id = $1) AND name = $2";
        database.execute(forget, params![run, cursor])?;
    }
    [
        "DELETE FROM units WHERE run = $1 AND target = $2 AND NOT published",
        "DELETE FROM dirty_rows WHERE run = $1 AND target = $2 AND unit NOT IN (SELECT unit FROM units WHERE run = $1 AND target = $2)",
    ]
    .into_iter()
    .try_for_each(|forget| database.execute(forget, params![run, name]))
}

fn insert_unit(database: &mut Database, key: &UnitKey, counts: &Counts, receipt: Option<&str>) -> Answer<()> {
    let insert = "INSERT INTO units VALUES ($1, $2, $3, $4, FALSE, $5)";
    database.execute(insert, params![&key.run, &key.target, key.unit, to_json(counts), receipt])
}

pub(super) fn forget_progress(database: &mut Database, run: &str) -> Answer<()> {
    database.execute("DELETE FROM units WHERE run = $1", params![run])?;
    database.execute("DELETE FROM targets WHERE run = $1", params![run])
}

impl State {
    /// What a run has done, by the name of the target.
    pub(crate) fn targets(&mut self, run: &str) -> Result<BTreeMap<String, TargetRecord>> {
        self.read(|database| {
            let targets = "SELECT name, splits, cursors, complete FROM targets WHERE run = $1";
            let mut records = BTreeMap::new();
            for (name, splits, cursors, complete) in
                database.rows::<(String, String, String, _)>(targets, params![run])?
            {
                let (splits, cursors) = (from_json(&splits)?, from_json(&cursors)?);
                records.insert(name, TargetRecord { splits, cursors, complete, ..TargetRecord::default() });
            }
            let units = "SELECT target, unit, counts, published FROM units WHERE run = $1";
            for (target, unit, counts, published) in database.rows::<(_, i64, String, bool)>(units, params![run])? {
                let record = records.entry(target).or_default();
                if published { &mut record.published } else { &mut record.prepared }
                    .insert(unit as usize, from_json(&counts)?);
            }
            Ok(records)
        })
    }

    /// Records the plans of some targets, each with its name.
    pub(crate) fn start_targets<'a>(
        &mut self,
        run: &str,
        targets: impl IntoIterator<Item = (&'a str, &'a TargetRecord)>,
    ) -> Result<()> {
        self.note(|database| {
            targets.into_iter().try_for_each(|(name, record)| start_target(database, run, name, record))
        })
    }

    /// Makes a unit's last dirty rows and its counts durable, before the commit that skips those rows.
    pub(crate) fn prepare_unit(
        &mut self,
        key: &UnitKey,
        counts: Counts,
        dirty: &[DirtyRow],
        receipt: Option<&str>,
    ) -> Result<()> {
        let prepare = |database: &mut Database| {
            insert_dirty(database, key, dirty)?;
            insert_unit(database, key, &counts, receipt)
        };
        if dirty.is_empty() { self.read(prepare) } else { self.change(prepare) }
    }

    /// The same for units whose dirty rows are all saved.
    pub(crate) fn prepare_units(&mut self, units: &[(UnitKey, Counts)]) -> Result<()> {
        self.change(|database| units.iter().try_for_each(|(key, counts)| insert_unit(database, key, counts, None)))
    }

    pub(crate) fn publish_units<'a>(&mut self, keys: impl IntoIterator<Item = &'a UnitKey>) -> Result<()> {
        let update = format!("UPDATE units SET published = TRUE WHERE {THE_UNIT}");
        self.note(|database| {
            keys.into_iter().try_for_each(|key| database.execute(&update, params![&key.run, &key.target, key.unit]))
        })
    }

    /// For a unit that was prepared, whether it is known to be published.
    pub(crate) fn unit(&self, key: &UnitKey) -> Result<Option<bool>> {
        let select = format!("SELECT published FROM units WHERE {THE_UNIT}");
        self.read(|database| Ok(database.column(&select, params![&key.run, &key.target, key.unit])?.pop()))
    }

    /// What the sink gave to find a prepared unit by.
    pub(crate) fn receipt(&self, key: &UnitKey) -> Result<Option<String>> {
        let select = format!("SELECT receipt FROM units WHERE {THE_UNIT}");
        self.read(|database| database.value::<Option<String>>(&select, params![&key.run, &key.target, key.unit]))
    }

    /// Records the fate of a unit. One that was not published leaves nothing behind.
    pub(crate) fn settle_unit(&mut self, key: &UnitKey, published: bool) -> Result<()> {
        if published {
            return self.publish_units([key]);
        }
        let unit = params![&key.run, &key.target, key.unit];
        self.change(|database| {
            database.execute(&format!("DELETE FROM units WHERE {THE_UNIT}"), unit)?;
            database.execute(&format!("DELETE FROM dirty_rows WHERE {THE_UNIT}"), unit)
        })
    }

    /// Records that some targets are whole, and with that moves their cursors on and removes the
    /// rows of the run `replayed` that they were given.
    pub(crate) fn complete_targets(
        &mut self,
        run: &str,
        names: &[&str],
        job: &str,
        replayed: Option<&str>,
    ) -> Result<()> {
        let complete = "UPDATE targets SET complete = TRUE WHERE run = $1 AND name = $2 RETURNING cursors";
        let save = "INSERT INTO cursors VALUES ($1, $2, $3) ON CONFLICT (job, name) DO UPDATE SET value = $3";
        let remove = format!("DELETE FROM dirty_rows WHERE run = $1 AND target = $2 AND {}", super::REPLAYABLE);
        self.change(|database| {
            for &name in names {
                for cursors in database.column::<String>(complete, params![run, name])? {
                    for (cursor, value) in from_json::<BTreeMap<String, String>>(&cursors)? {
                        database.execute(save, params![job, cursor, value])?;
                    }
                }
                replayed.iter().try_for_each(|replayed| database.execute(&remove, params![*replayed, name]))?;
            }
            Ok(())
        })
    }

    /// Whether any unit of a target is or may be published.
    pub(crate) fn has_units(&self, run: &str, name: &str) -> Result<bool> {
        let select = "SELECT unit FROM units WHERE run = $1 AND target = $2 LIMIT 1";
        self.read(|database| Ok(!database.column::<i64>(select, params![run, name])?.is_empty()))
    }

    pub(crate) fn cursor(&mut self, job: &str, name: &str) -> Result<Option<String>> {
        let select = "SELECT value FROM cursors WHERE job = $1 AND name = $2";
        self.read(|database| Ok(database.column(select, params![job, name])?.pop()))
    }
}
