//! The tables that a job follows, and their targets. Nothing here is saved until a checkpoint.

use std::sync::Arc;

use cofferdam_connectors::{Catalogue, Connectors, Mode, Selection, SinkSettings, SourceTable, refuse_remote_log};
use cofferdam_core::{ChangeLog, Error, Origin, Result};
use cofferdam_sandbox::digest;

use super::course::Course;
use super::record::{StreamRecord, TableRecord};
use super::repair::has_own_key;
use super::shape::{Shape, Shaped};
use super::table::Table;
use crate::job::{Policy, identity};
use crate::plan::Programs;
use crate::plan::targets::{Outline, Target, locate, refuse_collapsed};
use crate::{Host, Job, State, Topic};

pub(super) struct Roster<'a> {
    pub job: &'a Job,
    pub catalogue: Arc<Catalogue>,
    pub log: Box<dyn ChangeLog>,
    pub connectors: Connectors,
    pub programs: Programs<'a>,
    pub stream: StreamRecord,
    pub tables: Vec<Table>,
    /// What the user has yet to be told.
    pub notices: Vec<(Topic, String)>,
    /// Whether planning may alter targets.
    pub may_alter: bool,
    /// The log must be read anew, from another position or for other tables.
    pub is_feed_stale: bool,
    /// The server may still log a table that has been stopped.
    pub is_watch_stale: bool,
}

/// The same for every run of a job, also if its state is lost, and for no other job.
fn reader_name(job: &Job) -> String {
    let folder = job.state.as_ref().and_then(|folder| std::path::absolute(folder).ok());
    let whole = format!("{folder:?} {} {}", job.name, identity(&job.settings.sink.url));
    let plain = job.name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
    format!("{}_{}", plain.take(24).collect::<String>(), &digest(whole.as_bytes())[..12])
}

impl<'a> Roster<'a> {
    /// The tables as `state` has them.
    pub fn open(job: &'a Job, host: &'a Host, state: Option<&mut State>) -> Result<Self> {
        let saved = state.map(|state| state.stream::<StreamRecord, TableRecord>(&job.name)).transpose()?.flatten();
        let new = || (StreamRecord { reader: reader_name(job), ..StreamRecord::default() }, Vec::new());
        let ((stream, records), connectors) = (saved.unwrap_or_else(new), job.connectors());
        refuse_remote_log(&job.settings.sink).map_err(|error| error.at("sink"))?;
        let followed = connectors.followed(&job.settings.source, &job.settings.sink, &stream.reader);
        let (catalogue, log) = followed.map_err(|error| error.at("source"))?;
        let mut programs = Programs::new(job, host);
        programs.stop = Some(host.stop.clone());
        let tables = records.into_iter().map(|record| Table::new(record, true)).collect();
        let (catalogue, notices) = (Arc::new(catalogue), Vec::new());
        Ok(Self {
            job,
            catalogue,
            log,
            connectors,
            programs,
            stream,
            tables,
            notices,
            may_alter: false,
            is_feed_stale: false,
            is_watch_stale: false,
        })
    }

    pub fn present(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| !table.is_forgotten)
    }

    /// The other tables that read the log, and whose rows may have this one's keys in its target.
    pub fn sharing_keys(&self, at: usize) -> impl Iterator<Item = usize> {
        let own = &self.tables[at].record;
        let may_share = own.is_merged && has_own_key(&self.job.settings, &own.origin);
        (0..if may_share { self.tables.len() } else { 0 }).filter(move |other| {
            let record = &self.tables[*other].record;
            *other != at && record.target == own.target && record.phase.reads_log()
        })
    }

    /// The table's columns now, if it exists.
    pub fn current_shape(&self, origin: &Origin) -> Result<Option<Shape>> {
        let Some(source) = self.catalogue.open(origin, Selection::default())? else { return Ok(None) };
        Ok(Some(Shape::of(&*source, &self.log.column_ids(origin)?)))
    }

    pub fn forget(&mut self, at: usize) {
        self.stop(at, String::new(), None, Policy::Ignore);
        self.tables[at].is_forgotten = true;
    }

    pub fn outline(&self, record: &TableRecord, template: &SinkSettings) -> Result<Outline> {
        Ok(Outline { is_merged: record.is_merged, ..locate(self.job, template, &record.origin)?.1 })
    }

    /// Gives a table its course, unless it has one or is stopped.
    pub fn plan(&mut self, at: usize) -> Result<()> {
        let record = &self.tables[at].record;
        if self.tables[at].course.is_some() || record.phase.is_stopped() {
            return Ok(());
        }
        // Only a table that has yet to write can be the one that collides.
        if record.written.is_empty() {
            let sharers =
                self.present().filter(|it| it.record.target == record.target && !it.record.phase.is_stopped());
            refuse_collapsed(self.job, &self.job.settings.sink, sharers.map(|it| &it.record.origin))?;
        }
        if let Some(other) = self.present().find(|it| {
            it.record.target == record.target
                && !it.record.is_merged
                && record.is_merged
                && !it.record.phase.is_stopped()
        }) {
            return Err(Error::job(format!(
                "it would share the target of {}, whose rows do not name their table",
                other.name
            ))
            .help("drop that target, and run the job with --restart"));
        }
        let outline =
            self.outline(record, &SinkSettings { mode: Some(Mode::Upsert), ..self.job.settings.sink.clone() })?;
        let sink = self.connectors.sink(&outline.settings).map_err(|error| error.at("sink"))?;
        let Table { record, course, .. } = &mut self.tables[at];
        let source = (&*self.catalogue, &*self.log);
        let planned = course.insert(Course::plan(record, &outline, sink, source, &mut self.programs, self.may_alter)?);
        planned.pipeline.chain.stages.iter().for_each(|stage| stage.node.release());
        Ok(())
    }

    /// What a copy of a table needs. It is made on the thread that copies.
    pub fn order(&self, at: usize, template: &SinkSettings, condition: Option<String>) -> Result<CopyItem> {
        let Table { name, record, .. } = &self.tables[at];
        let (outline, shape) = (self.outline(record, template)?, record.shape.clone());
        let split_key = self.job.settings.of_table(&record.origin, |entry| entry.split_key.clone());
        Ok(CopyItem { name: name.clone(), outline, shape, condition, split_key })
    }
}

pub(super) struct CopyItem {
    pub name: String,
    pub outline: Outline,
    shape: Shape,
    condition: Option<String>,
    split_key: Option<String>,
}

impl CopyItem {
    pub fn target(&self, catalogue: &Catalogue, connectors: &mut Connectors) -> Result<Target> {
        let Self { name, outline: Outline { settings, tables, is_merged, .. }, shape, .. } = self;
        let columns = Some(shape.columns.iter().filter_map(|column| column.source_name().cloned()).collect());
        let selection = Selection { columns, condition: self.condition.clone(), split_key: self.split_key.clone() };
        let table = catalogue.open(&tables[0], selection).map_err(|error| error.at("source"))?;
        let table = table.ok_or_else(|| Error::fatal(format!("{name} is gone")))?;
        let source = Box::new(Shaped::reading(shape, catalogue.system(), table).map_err(|error| error.within(name))?);
        Ok(Target {
            name: name.clone(),
            label: name.clone(),
            sink: connectors.sink(settings).map_err(|error| error.at("sink"))?,
            settings: settings.clone(),
            tables: vec![SourceTable { origin: tables[0].clone(), source }],
            is_merged: *is_merged,
        })
    }
}
