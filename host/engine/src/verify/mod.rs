//! Compares each target with what the job would write to it now.

mod digest;
mod sides;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cofferdam_connectors::{Naming, SinkSettings, SourceSettings, naming, written_files};
use cofferdam_core::{Context, Error, Result, Sink, lock};

use self::digest::{Digester, Exempt};
use self::sides::{Scratch, Sides};
use crate::follow::unsteady_columns;
use crate::{Host, Job, Progress, Purpose, Values, run};

#[derive(serde::Serialize)]
pub struct Comparison {
    pub table: String,
    /// Empty if there is no key. Rows are then compared whole, and named whole.
    pub key: Vec<String>,
    pub rows_expected: u64,
    pub rows_found: u64,
    /// Rows that the job would write, and the target lacks.
    pub missing: Difference,
    /// Rows of the target that the job would not write.
    pub extra: Difference,
    pub changed: Difference,
}

#[derive(serde::Serialize)]
pub struct Difference {
    pub rows: u64,
    /// The first few, as JSON objects.
    pub keys: Vec<String>,
}

impl Comparison {
    pub fn agrees(&self) -> bool {
        self.missing.rows + self.extra.rows + self.changed.rows == 0
    }
}

/// By the target's table.
fn exemptions(job: &Job, host: &Host) -> Result<HashMap<String, Exempt>> {
    let mut all = HashMap::<_, Exempt>::new();
    let pipelines = if job.settings.follows() { crate::check(job, host)?.pipelines } else { Vec::new() };
    for (pipeline, _) in &pipelines {
        let exempt = all.entry(pipeline.label.clone()).or_default();
        exempt.columns.extend(unsteady_columns(pipeline).map(|(column, _)| column.to_owned()));
        let marker = pipeline.routes.iter().find(|route| matches!(route.values, Values::Marker(_)));
        exempt.marker = marker.map(|route| route.to.name.clone());
    }
    Ok(all)
}

/// Gives the comparisons, and how many source rows are dirty and so were left out.
pub fn verify(job: &Job, host: &Host, progress: &Arc<Progress>) -> Result<(Vec<Comparison>, u64)> {
    if job.settings.sink.url == "-" {
        return Err(Error::job("standard output cannot be read back").at("url").at("sink"));
    }
    let exemptions = exemptions(job, host)?;
    let exempt =
        |table: &Option<String>| table.as_ref().and_then(|table| exemptions.get(table)).cloned().unwrap_or_default();
    let scratch = Arc::new(Scratch::new().context(|| "cannot make a temporary file")?);
    let all = Mutex::new(indexmap::IndexMap::<_, Arc<Mutex<Option<Sides>>>>::new());
    let wrap = |settings: &SinkSettings, sink| -> Box<dyn Sink> {
        // A job that follows writes merged tables one by one.
        let sides = lock(&all).entry((settings.url.clone(), settings.table.clone())).or_default().clone();
        Box::new(Digester::new(Some((settings.clone(), sink)), sides, exempt(&settings.table), &scratch))
    };
    let report = run(job, host, Purpose::Rehearse(&wrap), progress);
    let dirty = report.counts.rows_dirty;
    report.into_result()?;
    let compare = |sides: &Arc<Mutex<Option<Sides>>>| {
        let back = lock(sides)
            .as_ref()
            .map(|sides| read_back(job, sides))
            .ok_or_else(|| Error::fatal("a target was not planned"))?;
        let exempt = exempt(&lock(sides).as_ref().and_then(|sides| sides.settings.table.clone()));
        let wrap = |_: &SinkSettings, _| -> Box<dyn Sink> {
            Box::new(Digester::new(None, sides.clone(), exempt.clone(), &scratch))
        };
        let report = run(&back, host, Purpose::Rehearse(&wrap), progress);
        let unreadable = report.counts.rows_dirty;
        report.into_result().map_err(|error| Error::fatal(error.message).within("cannot read the target"))?;
        let mut comparison = lock(sides)
            .take()
            .expect("it was there above")
            .compare(&scratch)
            .map_err(|error| error.within("cannot compare the rows"))?;
        comparison.extra.rows += unreadable;
        Ok(comparison)
    };
    Ok((lock(&all).values().map(compare).collect::<Result<_>>()?, dirty))
}

/// A job that reads a target in the types in which it was written.
fn read_back(job: &Job, Sides { settings, fields, .. }: &Sides) -> Job {
    let SinkSettings { url, table, condition, format, delimiter, encoding, .. } = settings.clone();
    let is_server = naming(&url) == Naming::Schemas;
    let types = (!is_server).then(|| fields.iter().map(|field| (field.name.clone(), field.ty.clone())).collect());
    let source = SourceSettings {
        url: written_files(settings),
        table: table.clone(),
        condition,
        format,
        delimiter,
        encoding,
        types,
        ..SourceSettings::default()
    };
    // The sink is never written. It is named so that values which only its system has can be read.
    let sink = if is_server {
        SinkSettings { url, table, ..SinkSettings::default() }
    } else {
        SinkSettings { url: "-".into(), format: Some(crate::Format::Parquet), ..SinkSettings::default() }
    };
    Job { base: job.base.clone(), ..Job::copy(source, sink) }
}
