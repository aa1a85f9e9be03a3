//! Looks at the catalogue, which alone tells of DDL.
//!
//! Each survey has its place in the log. When the reader gets there, it tells how the survey differs
//! from what it knew. A position holds that knowledge, so nothing is missed while a job is stopped.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use cofferdam_core::{Result, TableChange, lock};
use serde::{Deserialize, Serialize};

use super::position::Lsn;
use super::transactions::Snapshot;
use super::{Connection, TableName, array, malformed, number, publication, row, transactions};
use crate::sql::literal;

/// What a position keeps of a survey.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Catalogue {
    pub at: Lsn,
    /// A digest of the names of all tables in the database.
    pub names: i64,
    pub tables: Vec<Known>,
}

/// A table's schema and name, and what went by them. Positions are made often, so it is stored as an array.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Known(pub String, pub String, pub Option<Stamp>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub oid: u32,
    /// The `oid` of its entry in the publication, or 0.
    pub entry: u32,
    /// A digest of its columns, key and replica identity.
    pub definition: i32,
    /// A digest of its files, which a rewrite or a `TRUNCATE` replaces.
    pub files: i64,
    /// Of its columns, each with something that `ALTER COLUMN … TYPE` changes.
    pub columns: Prefix,
    /// The `oid` of each enum in it, with a [`Prefix`] of its labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub enums: Vec<(u32, Prefix)>,
    /// The `oid` of each, with a digest of the transactions that attached it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<(u32, i64)>,
}

/// The last number and the sum of some numbered digests. It tells whether any but newer ones differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Prefix(u32, i64);

impl Prefix {
    fn of(items: &[(u32, i64)]) -> Self {
        Self(items.iter().map(|item| item.0).max().unwrap_or(0), items.iter().map(|item| item.1).sum())
    }

    fn holds_in(self, items: &[(u32, i64)]) -> bool {
        items.iter().filter(|item| item.0 <= self.0).map(|item| item.1).sum::<i64>() == self.1
    }
}

#[derive(PartialEq, Eq, Deserialize)]
pub(super) struct Found {
    schema: String,
    name: String,
    pub oid: u32,
    entry: u32,
    pub definition: i32,
    files: i64,
    columns: Vec<(u32, i64)>,
    enums: Vec<(u32, Vec<(u32, i64)>)>,
    partitions: Vec<(u32, i64)>,
    /// Those that were tables of their own before, and so may have brought rows.
    attached: Vec<u32>,
    pub key: Vec<String>,
}

pub(super) struct Survey {
    /// Counts the surveys of this process.
    pub serial: u64,
    /// All that it shows was committed before here.
    pub at: Lsn,
    pub names: i64,
    /// The names that were looked for, besides those of all published tables.
    sought: Arc<[TableName]>,
    tables: Vec<Found>,
}

/// The surveys that a reader may still have to tell of, oldest first, each unlike the one before.
pub(super) struct Surveys {
    publication: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sought: Arc<[TableName]>,
    taken: VecDeque<Arc<Survey>>,
    /// While the server's snapshot is this one, nothing has been committed since the last look.
    snapshot: Option<Snapshot>,
}

impl Surveys {
    pub fn new(publication: &str) -> Self {
        Self { publication: publication.into(), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Has later surveys look for these names too.
    pub fn include(&self, names: &[TableName]) {
        let mut state = self.state();
        let new: Vec<_> = names.iter().filter(|name| !state.sought.contains(name)).cloned().collect();
        if !new.is_empty() {
            state.sought = state.sought.iter().cloned().chain(new).collect();
            state.snapshot = None;
        }
    }

    /// The catalogue as it is now. Only a job that has yet to start may lack its publication.
    pub fn take(&self, session: &mut Connection, may_lack_publication: bool) -> Result<Arc<Survey>> {
        let mut state = self.state();
        let snapshot = Some(Snapshot::take(session)?);
        if let Some(last) = state.taken.back().filter(|_| snapshot == state.snapshot) {
            return Ok(last.clone());
        }
        let [is_published, names, tables] = row(session, &query(&self.publication, &state.sought))?;
        if is_published != "t" && !may_lack_publication {
            return Err(publication::gone(&self.publication));
        }
        state.snapshot = None;
        let (names, tables) = (number(&names)?, serde_json::from_str(&tables).map_err(|_| malformed())?);
        let last = state.taken.back();
        let survey = match last {
            Some(last) if last.names == names && last.tables == tables && last.sought == state.sought => last.clone(),
            _ => {
                let (serial, sought) = (last.map_or(0, |last| last.serial + 1), state.sought.clone());
                let survey = Arc::new(Survey { serial, at: transactions::end(session)?, names, sought, tables });
                state.taken.push_back(survey.clone());
                survey
            }
        };
        state.snapshot = snapshot.filter(|_| is_published == "t");
        Ok(survey)
    }

    /// Whether the last one shows what a transaction did.
    pub fn have_seen(&self, xid: u32) -> bool {
        self.state().snapshot.as_ref().is_some_and(|snapshot| snapshot.sees(xid))
    }

    /// Those from `serial` on.
    pub fn since(&self, serial: u64) -> Vec<Arc<Survey>> {
        self.state().taken.iter().filter(|survey| survey.serial >= serial).cloned().collect()
    }

    /// Forgets those that were told of before a place to which no reader will go back.
    pub fn forget(&self, before: Lsn, serial: u64) {
        let taken = &mut self.state().taken;
        while taken.len() > 1 && taken[0].at < before && taken[0].serial < serial {
            taken.pop_front();
        }
    }
}

impl Survey {
    pub fn find(&self, name: &TableName) -> Option<&Found> {
        self.tables.iter().find(|found| found.name == name.name && found.schema == name.schema)
    }

    pub fn covers(&self, name: &TableName) -> bool {
        self.sought.contains(name) || self.find(name).is_some()
    }

    /// The `oid` of each table and partition.
    pub fn relations(&self) -> Vec<u32> {
        self.tables.iter().flat_map(Found::relations).collect()
    }

    pub fn catalogue(&self) -> Catalogue {
        let known = |found: &Found| Known(found.schema.clone(), found.name.clone(), Some(found.stamp()));
        Catalogue { at: self.at, names: self.names, tables: self.tables.iter().map(known).collect() }
    }

    /// What became of the table that was `old`, or of its name.
    pub fn changes(&self, session: &mut Connection, name: &TableName, old: Option<&Stamp>) -> Result<Vec<TableChange>> {
        let (old, new) = match (old, self.find(name)) {
            (None, None) => return Ok(Vec::new()),
            (Some(old), None) if self.tables.iter().any(|found| found.oid == old.oid) => {
                return Ok(vec![TableChange::Renamed]);
            }
            (Some(_), None) => return Ok(vec![TableChange::Dropped]),
            (Some(old), Some(new)) if old.oid == new.oid => (old, new),
            (_, Some(_)) => return Ok(vec![TableChange::Replaced]),
        };
        let added: Vec<_> =
            new.partitions.iter().filter(|new| !old.partitions.contains(new)).map(|new| new.0).collect();
        let sizes = format!("SELECT sum(pg_relation_size(oid)) > 0 FROM unnest({}::oid[]) AS oid", array(&added));
        let gained_rows = added.iter().any(|oid| new.attached.contains(oid)) && row(session, &sizes)? == ["t"];
        let lost_rows = old.partitions.iter().any(|old| !new.partitions.contains(old));
        // VACUUM FULL makes new files too, but leaves the columns alone.
        let is_rewritten = old.files != new.files && !old.columns.holds_in(&new.columns);
        let is_relabelled =
            old.enums.iter().any(|(ty, then)| new.enums.iter().any(|(same, now)| same == ty && !then.holds_in(now)));
        let is_replaced = gained_rows || is_rewritten || is_relabelled || old.entry != new.entry;
        let changes = [
            (old.definition != new.definition, TableChange::Altered),
            (lost_rows, TableChange::Truncated),
            (is_replaced, TableChange::Replaced),
        ];
        Ok(changes.into_iter().filter_map(|(has_happened, change)| has_happened.then_some(change)).collect())
    }
}

impl Found {
    pub fn relations(&self) -> impl Iterator<Item = u32> {
        relations(self.oid, &self.partitions)
    }

    pub fn stamp(&self) -> Stamp {
        let Self { oid, entry, definition, files, .. } = *self;
        let enums = self.enums.iter().map(|(ty, labels)| (*ty, Prefix::of(labels))).collect();
        Stamp {
            oid,
            entry,
            definition,
            files,
            columns: Prefix::of(&self.columns),
            enums,
            partitions: self.partitions.clone(),
        }
    }
}

impl Stamp {
    /// One without partitions yet has no files.
    pub fn is_partitioned(&self) -> bool {
        self.files == 0 || !self.partitions.is_empty()
    }

    pub fn relations(&self) -> impl Iterator<Item = u32> {
        relations(self.oid, &self.partitions)
    }
}

fn relations(oid: u32, partitions: &[(u32, i64)]) -> impl Iterator<Item = u32> {
    partitions.iter().map(|partition| partition.0).chain([oid])
}

/// It locks no table of the user's.
///
/// A change of a column's type makes its default anew. Without a default only the version of the
/// column's row tells, which other statements change too. A partition that was made as one has rows
/// for its columns from the very command that made those of the system's columns.
fn query(name: &str, sought: &[TableName]) -> String {
    let sought: String =
        sought.iter().map(|table| format!(", ({}, {})", literal(&table.schema), literal(&table.name))).collect();
    format!(
        "WITH RECURSIVE entry AS ({entries}),
        named AS (
            SELECT c.oid, nspname, relname, relispartition FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname !~ '^pg_'
        ),
        root AS (
            SELECT * FROM named
            WHERE oid IN (SELECT prrelid FROM entry) OR (nspname, relname) IN (VALUES ('', ''){sought})
        ),
        family (root, oid, link) AS (
            SELECT oid, oid, 0::bigint FROM root
            UNION ALL
            SELECT root, inhrelid, link + i.xmin::text::bigint FROM family JOIN pg_inherits i ON inhparent = family.oid
        ),
        stored AS (
            SELECT root, sum(relfilenode::bigint) AS files,
                string_agg(DISTINCT concat(oid = root, relkind, relpersistence, relreplident, relrowsecurity), '') AS kinds,
                json_agg(ARRAY[oid::bigint, link] ORDER BY oid) FILTER (WHERE oid <> root) AS partitions,
                json_agg(oid::bigint ORDER BY oid) FILTER (WHERE oid <> root AND NOT EXISTS (
                    SELECT FROM pg_attribute a JOIN pg_attribute s USING (attrelid)
                    WHERE attrelid = c.oid AND a.attnum > 0 AND s.attnum = -1 AND a.xmin = s.xmin AND a.cmin = s.cmin
                )) AS attached
            FROM family JOIN pg_class c USING (oid) GROUP BY root
        ),
        found AS (
            SELECT nspname AS schema, relname AS name, r.oid::bigint, files,
                coalesce((SELECT oid::bigint FROM entry WHERE prrelid = r.oid AND is_whole), 0) AS entry,
                hashtext(concat(kinds, spelled, indkey, indimmediate, indisreplident)) AS definition,
                coalesce(columns, '[]') AS columns, coalesce(partitions, '[]') AS partitions,
                coalesce(attached, '[]') AS attached,
                ARRAY(
                    SELECT json_build_array(enumtypid::bigint, json_agg(ARRAY[e.oid::bigint, hashtext(enumlabel)] ORDER BY e.oid))
                    FROM pg_enum e WHERE enumtypid IN (
                        SELECT unnest(ARRAY[t.oid, typelem, typbasetype]) FROM pg_type t WHERE t.oid = ANY (types)
                    ) GROUP BY enumtypid ORDER BY enumtypid
                ) AS enums,
                ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = r.oid AND attnum = ANY (indkey[0:indnkeyatts - 1]) ORDER BY attnum) AS key
            FROM root r JOIN stored ON stored.root = r.oid
            LEFT JOIN pg_index ON indrelid = r.oid AND indisprimary
            CROSS JOIN LATERAL (
                SELECT array_agg(atttypid) AS types,
                    array_agg(ROW(attnum, attname, atttypid, atttypmod, attndims, attnotnull, attgenerated) ORDER BY attnum)::text AS spelled,
                    json_agg(ARRAY[attnum, coalesce(d.oid::bigint, a.xmin::text::bigint)] ORDER BY attnum) AS columns
                FROM pg_attribute a LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
                WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped
            ) AS attributes
        )
        SELECT EXISTS ({publication}),
            (SELECT coalesce(sum(hashtext(ROW(nspname, relname)::text)), 0) FROM named
                WHERE NOT relispartition AND NOT starts_with(relname, '{own}')),
            (SELECT coalesce(json_agg(found ORDER BY oid), '[]') FROM found)",
        entries = publication::entries(name),
        publication = publication::find(name),
        own = crate::sql::OWN_PREFIX,
    )
}
