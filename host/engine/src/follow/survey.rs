//! Compares the tables that a job follows with those that it names and the source has.

use std::collections::{HashMap, HashSet};

use cofferdam_connectors::matches;
use cofferdam_core::types::no_such;
use cofferdam_core::{Error, ErrorKind, Origin, Result};
use cofferdam_sandbox::digest;
use indexmap::IndexMap;

use super::record::{Phase, TableRecord};
use super::repair::first_copy;
use super::roster::Roster;
use super::table::{Table, name_of};
use crate::Topic;
use crate::job::{Policy, SchemaChange, is_one_database};
use crate::plan::targets::{check_patterns, locate, refuse_collapsed};

/// The tables that the job names and the source has.
pub(super) struct Listing {
    /// By their names.
    pub tables: IndexMap<String, Origin>,
    /// How many go to each target.
    targets: HashMap<String, usize>,
}

impl Roster<'_> {
    /// Brings the list up to date with the job and the source. `reloads`
    /// are the tables that the user has asked to copy again; `restart` asks for all. With `is_strict`,
    /// a table that the user has just chosen and that cannot be followed makes the job invalid.
    pub fn survey(&mut self, restart: bool, reloads: &[&str], is_strict: bool) -> Result<()> {
        let (source, is_first) = (&self.job.settings.source, self.tables.is_empty());
        let patterns = source.tables.clone().or(source.table.clone().map(|table| vec![table]));
        let patterns = patterns.ok_or_else(|| Error::job("it needs a `table` or `tables`").at("source"))?;
        let found = self.list()?;
        let old_patterns = self.stream.patterns.replace(patterns.clone()).unwrap_or_default();
        self.refuse_unmatched(&patterns, &old_patterns, &found)?;
        let known = self.tables.iter().map(|table| &table.record.origin);
        check_patterns(self.job, &found.tables.values().chain(known).collect::<Vec<_>>())?;
        refuse_collapsed(self.job, &self.job.settings.sink, found.tables.values())?;
        if restart {
            self.stream.position = None;
        }

        let mut chosen = Vec::new();
        for at in 0..self.tables.len() {
            let name = self.tables[at].name.clone();
            let Some(origin) = found.tables.get(&name) else {
                match old_patterns == patterns && !restart {
                    true => self.lose(at, SchemaChange::DropTable)?,
                    false => self.forget(at),
                }
                continue;
            };
            self.tables[at].record.origin = origin.clone();
            let is_held =
                matches!(self.tables[at].record.phase, Phase::Stopped { cause: Some(SchemaChange::CreateTable), .. });
            let is_named =
                |pattern: &String| !pattern.contains(['*', '?']) && matches(std::slice::from_ref(pattern), origin);
            let is_edited = !is_held && self.tables[at].record.definition != self.definition(origin)?;
            let starts_afresh = restart || (is_edited && self.tables[at].record.is_target_new);
            if reloads.contains(&&*name) || if is_held { patterns.iter().any(is_named) } else { starts_afresh } {
                self.reload(at, &found)?;
                chosen.extend(self.tables[at].record.written.is_empty().then_some(at));
            } else if is_edited {
                let remedy = format!(
                    "undo the change, or copy it again: `cofferdam reload JOB {name}`, or --restart for all tables"
                );
                return Err(
                    Error::job(format!("the job has changed in a way that decides the rows of {name}")).help(remedy)
                );
            } else {
                self.guard(at, |all| all.revive(at, &found, true).and_then(|()| all.examine(at, false)))?;
            }
        }
        for origin in self.unknown(&found) {
            let is_chosen = is_first || !matches(&old_patterns, &origin);
            let at = self.tables.len();
            self.admit(origin, &found, is_chosen)?;
            chosen.extend((at..self.tables.len()).filter(|_| is_chosen));
        }
        // What the user chose must be right before anything is touched.
        for at in chosen.into_iter().filter(|_| is_strict) {
            self.plan(at).map_err(|error| error.within(&self.tables[at].name))?;
            self.tables[at].unplan();
        }
        Ok(())
    }

    /// Takes in the tables that have been made since the last look.
    pub fn look_for_tables(&mut self) -> Result<()> {
        let found = self.list()?;
        for at in 0..self.tables.len() {
            if found.tables.contains_key(&self.tables[at].name) {
                self.revive(at, &found, false)?;
            }
        }
        self.unknown(&found).into_iter().try_for_each(|origin| self.admit(origin, &found, false))
    }

    /// The tables that the job names, but for its own targets.
    pub fn list(&self) -> Result<Listing> {
        let (source, sink) = (&self.job.settings.source, &self.job.settings.sink);
        let found = self.catalogue.tables(source.tables.as_deref()).map_err(|error| error.at("source"))?;
        let place =
            |origin: Origin| locate(self.job, sink, &origin).map(|(target, outline)| (origin, target, outline.label));
        let found = found.into_iter().map(place).collect::<Result<Vec<_>>>()?;
        let is_one_database = is_one_database(&source.url, &sink.url);
        let own: HashSet<_> = found.iter().filter(|_| is_one_database).map(|(.., label)| label).collect();
        let mut all = Listing { tables: IndexMap::new(), targets: HashMap::new() };
        for (origin, target, _) in &found {
            if !own.contains(&name_of(origin)) && !origin.table.iter().any(|name| own.contains(name)) {
                all.tables.insert(name_of(origin), origin.clone());
                *all.targets.entry(target.clone()).or_default() += 1;
            }
        }
        if all.tables.is_empty() && !found.is_empty() {
            return Err(Error::job("the job would follow its own writes").at("table").at("sink"));
        }
        Ok(all)
    }

    fn unknown(&self, found: &Listing) -> Vec<Origin> {
        let known: HashSet<_> = self.present().map(|table| &table.name).collect();
        found.tables.iter().filter(|(name, _)| !known.contains(name)).map(|(_, origin)| origin.clone()).collect()
    }

    /// A pattern that is new must match a table.
    fn refuse_unmatched(&self, patterns: &[String], old: &[String], found: &Listing) -> Result<()> {
        let is_single = self.job.settings.source.tables.is_none();
        for (at, pattern) in patterns.iter().enumerate().filter(|(_, it)| !old.contains(it) && !it.starts_with('!')) {
            if !found.tables.values().any(|origin| is_single || matches(std::slice::from_ref(pattern), origin)) {
                let all = self.catalogue.tables(Some(&["*".to_owned()]))?;
                let error = Error::job(no_such("table", pattern, all.iter().filter_map(|it| it.table.as_deref())));
                return Err(if is_single { error.at("table") } else { error.at(at).at("tables") }.at("source"));
            }
        }
        Ok(())
    }

    fn definition(&self, origin: &Origin) -> Result<String> {
        let (name, outline) = locate(self.job, &self.job.settings.sink, origin)?;
        let rules = self.job.settings.rules(origin);
        Ok(digest(
            serde_json::json!([name, outline.settings.key, rules.marker(), self.job.definition(origin)])
                .to_string()
                .as_bytes(),
        ))
    }

    /// Gives a table the target that the job now has for it.
    pub fn aim(&mut self, at: usize, all: &Listing) -> Result<()> {
        let (job, origin) = (self.job, self.tables[at].record.origin.clone());
        let name = |origin: &Origin| locate(job, &job.settings.sink, origin).map(|(name, _)| name);
        let (target, definition) = (name(&origin)?, self.definition(&origin)?);
        let is_open = job.settings.source.tables.iter().flatten().any(|pattern| pattern.contains(['*', '?']));
        let other = Origin { table: origin.table.as_ref().map(|name| format!("{name}_")), ..origin.clone() };
        let is_merged =
            all.targets.get(&target).is_some_and(|tables| *tables > 1) || (is_open && name(&other)? == target);
        let record = &mut self.tables[at].record;
        if record.target != target {
            record.written.clear();
            record.is_target_new = false;
        }
        (record.target, record.definition, record.is_merged) = (target, definition, is_merged);
        Ok(())
    }

    fn admit(&mut self, origin: Origin, all: &Listing, is_chosen: bool) -> Result<()> {
        let (at, shape) = (self.tables.len(), self.current_shape(&origin));
        let shape = match shape {
            Ok(None) => return Ok(()),
            Err(error) if is_chosen || error.kind == ErrorKind::Passing => return Err(error.at("source")),
            // Looking again before its copy will stop it.
            other => other.ok().flatten().unwrap_or_default(),
        };
        let (phase, target, definition) = (first_copy(&self.job.settings, &origin), String::new(), String::new());
        let (written, written_key, noticed) = Default::default();
        let record = TableRecord {
            origin,
            phase,
            since: None,
            shape,
            target,
            is_merged: false,
            is_target_new: false,
            written,
            written_key,
            definition,
            noticed,
        };
        self.tables.push(Table::new(record, false));
        self.aim(at, all)?;
        if !is_chosen {
            self.notice_new_table(at);
        }
        Ok(())
    }

    fn notice_new_table(&mut self, at: usize) {
        let (change, name) = (SchemaChange::CreateTable, self.tables[at].name.clone());
        match self.job.settings.policy(change) {
            Policy::Apply => {
                self.notices.push((Topic::SchemaChange, format!("{name} is new, and is followed from now on")))
            }
            policy => {
                let reason = format!(
                    "it is new, and is held back; `cofferdam reload JOB {name}` or `{}: apply` lets it in",
                    change.setting()
                );
                self.stop(at, reason, Some(change), policy);
            }
        }
    }
}
