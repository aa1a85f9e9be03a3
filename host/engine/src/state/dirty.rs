//! Dirty rows.

use std::sync::Arc;

use cofferdam_connectors::SourceSettings;
use cofferdam_core::{Origin, Result, Type};

use super::database::{Answer, Database, Param, params};
use super::{RunRecord, State, Store, from_json, to_json};

/// The dirty rows that can be read again, being JSON objects, and of which nothing was written.
pub(crate) const REPLAYABLE: &str = "NOT fanned_out AND (row IS NOT NULL OR (record LIKE '{%' AND json_valid(record)))";

/// A row that could not be read, transformed or written.
#[derive(Debug)]
pub struct DirtyRow {
    /// `source`, `node NAME`, `mapping` or `sink`.
    pub stage: String,
    pub place: String,
    pub reason: String,
    pub evidence: Evidence,
    pub origin: Arc<Origin>,
    /// The source row became several, of which others may have been written.
    pub fanned_out: bool,
}

#[derive(Debug)]
pub enum Evidence {
    /// The source row, as a JSON object.
    Row(String),
    /// A record that could not be read, as it stood.
    Record(Vec<u8>),
}

/// Names one unit of one target of one run.
#[derive(Clone)]
pub(crate) struct UnitKey {
    pub run: String,
    pub target: String,
    pub unit: usize,
}

impl DirtyRow {
    pub fn describe(&self) -> String {
        format!("{}, in {}: {}", self.place, self.stage, self.reason)
    }

    pub(crate) fn bytes(&self) -> usize {
        let evidence = match &self.evidence {
            Evidence::Row(json) => json.len(),
            Evidence::Record(bytes) => bytes.len(),
        };
        size_of::<Self>() + self.place.len() + self.reason.len() + evidence
    }
}

pub(super) fn insert_dirty(database: &mut Database, key: &UnitKey, rows: &[DirtyRow]) -> Answer<()> {
    const COLUMNS: usize = 11;
    for rows in rows.chunks(32) {
        let mut values: Vec<Param<'_>> = Vec::new();
        for dirty in rows {
            let (row, record, bytes) = match &dirty.evidence {
                Evidence::Row(json) => (Some(json.as_str()), None, None),
                Evidence::Record(bytes) => std::str::from_utf8(bytes)
                    .ok()
                    .filter(|text| database.is_sqlite() || !text.contains('\0'))
                    .map_or((None, None, Some(bytes.as_slice())), |text| (None, Some(text), None)),
            };
            values.extend([&key.run, &key.target, &dirty.stage, &dirty.place, &dirty.reason].map(Param::from));
            values.extend([key.unit.into(), to_json(&*dirty.origin).into(), dirty.fanned_out.into()]);
            values.extend([row.into(), record.into(), bytes.into()]);
        }
        // SQLite would look up each numbered parameter among all the others.
        let place = |number| if database.is_sqlite() { "?".to_owned() } else { format!("${number}") };
        let places: Vec<_> = (1..=values.len()).map(place).collect();
        let places: Vec<_> = places.chunks(COLUMNS).map(|row| row.join(", ")).collect();
        let insert = format!(
            "INSERT INTO dirty_rows (run, target, stage, place, reason, unit, origin, fanned_out, row, record, record_bytes) VALUES ({})",
            places.join("), (")
        );
        database.execute(&insert, &values)?;
    }
    Ok(())
}

impl State {
    pub(crate) fn keep_dirty(&mut self, key: &UnitKey, rows: &[DirtyRow]) -> Result<()> {
        if rows.is_empty() { Ok(()) } else { self.change(|database| insert_dirty(database, key, rows)) }
    }

    /// How many dirty rows a target has, those of units under way included.
    pub(crate) fn count_dirty(&self, run: &str, target: &str) -> Result<u64> {
        let count = "SELECT count(*) FROM dirty_rows WHERE run = $1 AND target = $2";
        self.read(|database| database.value(count, params![run, target])).map(|rows: i64| rows as u64)
    }

    /// Up to `limit` dirty rows of a run, after the first `offset`.
    pub fn dirty_rows(&mut self, run: &RunRecord, offset: u32, limit: u32) -> Result<Vec<DirtyRow>> {
        type Stored = (String, bool, String, String, String, Option<String>, Option<String>, Option<Vec<u8>>);
        let select = "SELECT origin, fanned_out, stage, place, reason, row, record, record_bytes FROM dirty_rows \
            WHERE run = $1 ORDER BY id LIMIT $2 OFFSET $3";
        let dirty = |(origin, fanned_out, stage, place, reason, row, record, bytes): Stored| {
            let record = || Evidence::Record(record.map(String::into_bytes).or(bytes).unwrap_or_default());
            let evidence = row.map_or_else(record, Evidence::Row);
            Ok(DirtyRow { stage, place, reason, evidence, fanned_out, origin: Arc::new(from_json(&origin)?) })
        };
        self.read(|database| database.rows(select, params![&run.id, limit, offset])?.into_iter().map(dirty).collect())
    }

    /// The dirty rows of a run as a source, so that any sink can take them.
    pub fn dirty_source(&self, run: &RunRecord) -> SourceSettings {
        let id = run.id.replace('\'', "''");
        let (url, schema) = match &self.store {
            Store::Folder(_) => (format!("sqlite:{}", self.place()), "main"),
            Store::Server(url) => (url.clone(), "cofferdam"),
        };
        SourceSettings {
            url,
            query: Some(format!(
                "SELECT run, target, stage, place, reason, row, record, record_bytes FROM {schema}.dirty_rows WHERE run = '{id}' ORDER BY id"
            )),
            types: Some([("row".to_owned(), Type::Json)].into()),
            ..SourceSettings::default()
        }
    }

    /// Where the rows came from that a replay of `run` has for `target`.
    pub(crate) fn dirty_origins(&mut self, run: &str, target: &str) -> Result<Vec<Origin>> {
        let select = format!("SELECT DISTINCT origin FROM dirty_rows WHERE run = $1 AND target = $2 AND {REPLAYABLE}");
        self.read(|database| {
            database.column::<String>(&select, params![run, target])?.iter().map(|origin| from_json(origin)).collect()
        })
    }

    /// The id, place and JSON of the next few such rows after the id `after`.
    pub(crate) fn replayable(
        &mut self,
        run: &str,
        target: &str,
        origin: &Origin,
        after: i64,
    ) -> Result<Vec<(i64, String, String)>> {
        let select = format!(
            "SELECT id, place, coalesce(row, record) FROM dirty_rows WHERE run = $1 AND target = $2 AND origin = $3 AND id > $4 AND {REPLAYABLE} ORDER BY id LIMIT 256"
        );
        self.read(|database| database.rows(&select, params![run, target, to_json(origin), after]))
    }
}
