//! Which source tables go to which target.

use std::collections::HashMap;

use cofferdam_connectors::{
    Connectors, Naming, SinkSettings, SourceTable, has_tables, identifier, index_name, is_remote, matches, naming,
    without_options,
};
use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Origin, Result, Sink};
use indexmap::IndexMap;

use crate::Job;
use crate::job::{identity, public};

/// One table or file that a job writes, and the tables whose rows it gets.
pub(crate) struct Target {
    /// Names it in the run state. It holds no password.
    pub name: String,
    /// Names it in messages.
    pub label: String,
    pub settings: SinkSettings,
    pub sink: Box<dyn Sink>,
    pub tables: Vec<SourceTable>,
    /// It takes the rows of several tables, now or once they exist, though perhaps not all in this run.
    pub is_merged: bool,
}

/// What planning needs to know of a target.
#[derive(Clone)]
pub(crate) struct Outline {
    pub label: String,
    pub settings: SinkSettings,
    pub tables: Vec<Origin>,
    pub is_merged: bool,
}

impl Target {
    pub fn outline(&self) -> Outline {
        let tables = self.tables.iter().map(|table| table.origin.clone()).collect();
        Outline { label: self.label.clone(), settings: self.settings.clone(), tables, is_merged: self.is_merged }
    }
}

/// Refuses a pattern that matches none of the job's tables: a mask with a typo would apply to nothing.
pub(crate) fn check_patterns(job: &Job, tables: &[&Origin]) -> Result<()> {
    let of_nodes = job.settings.transforms.iter().enumerate();
    let of_nodes = of_nodes.filter_map(|(at, node)| Some((node.tables.as_ref()?, ["transforms", "tables"], at)));
    let of_entries = job.settings.tables.iter().enumerate().map(|(at, it)| (&it.patterns, ["tables", "match"], at));
    for (patterns, [section, key], at) in of_nodes.chain(of_entries) {
        let is_used = |pattern: &&String| {
            pattern.starts_with('!') || tables.iter().any(|table| matches(std::slice::from_ref(pattern), table))
        };
        let message = match patterns.iter().find(|pattern| !is_used(pattern)) {
            Some(unused) => no_such("table", unused, tables.iter().filter_map(|table| table.table.as_deref())),
            None if tables.iter().any(|table| matches(patterns, table)) => continue,
            None => "it picks no table".into(),
        };
        return Err(Error::job(message).at(key).at(at).at(section));
    }
    Ok(())
}

/// The tables of all the source's servers.
pub(crate) fn sources(job: &Job, connectors: &Connectors) -> Result<Vec<SourceTable>> {
    let mut tables = Vec::new();
    for settings in std::iter::once(&job.settings.source).chain(&job.shards) {
        tables.extend(connectors.sources(settings, &job.settings.sink).map_err(|error| error.at("source"))?);
    }
    check_patterns(job, &tables.iter().map(|table| &table.origin).collect::<Vec<_>>())?;
    let mut seen = std::collections::HashSet::new();
    match tables.iter().find(|table| !seen.insert(&table.origin)) {
        Some(twice) => {
            Err(Error::job(format!("{} would be read twice", describe(&twice.origin))).at("shards").at("source"))
        }
        None => Ok(tables),
    }
}

/// Names a source table in the run state and in messages.
pub(crate) fn describe(origin: &Origin) -> String {
    let schema = origin.schema.as_ref().filter(|_| origin.schema != origin.database);
    let parts: Vec<_> =
        [origin.database.as_ref(), schema, origin.table.as_ref()].into_iter().flatten().map(String::as_str).collect();
    origin
        .datasource
        .as_ref()
        .map_or_else(|| "the source".into(), |datasource| format!("{datasource}/{}", parts.join(".")))
}

/// Tables for which the sink's `url` and `table` come out the same are merged. `template` is the
/// job's sink, as this kind of run uses it.
pub(crate) fn targets(job: &Job, template: &SinkSettings, connectors: &mut Connectors) -> Result<Vec<Target>> {
    let tables = sources(job, connectors)?;
    refuse_collapsed(job, template, tables.iter().map(|table| &table.origin))?;
    let mut groups: IndexMap<String, (Outline, Vec<SourceTable>)> = IndexMap::new();
    for table in tables {
        let (name, outline) = locate(job, template, &table.origin)?;
        let (first, tables) = groups.entry(name).or_insert_with(|| (outline.clone(), Vec::new()));
        if first.settings.url != outline.settings.url {
            let error = Error::job(format!("{} would be written with two sets of url options", outline.label));
            return Err(error.help("use `${table_name}` and its like only to say where rows go").at("url").at("sink"));
        }
        tables.push(table);
    }
    let target = |(name, (Outline { label, settings, .. }, tables)): (_, (_, Vec<_>))| {
        let sink = connectors.sink(&settings).map_err(|error| error.at("sink"))?;
        Ok(Target { name, label, settings, sink, is_merged: tables.len() > 1, tables })
    };
    groups.into_iter().map(target).collect()
}

/// The target of one table, with its name in the run state.
pub(crate) fn locate(job: &Job, template: &SinkSettings, origin: &Origin) -> Result<(String, Outline)> {
    let (url, table) = place(job, template, origin).map_err(|error| error.at("sink"))?;
    let name = table.as_ref().map_or_else(|| identity(&url), |table| format!("{} {table}", identity(&url)));
    let (label, key) =
        (table.clone().unwrap_or_else(|| public(&url)), job.settings.of_table(origin, |it| it.key.clone()));
    let settings = SinkSettings {
        url,
        table,
        is_alone: job.settings.source.tables.is_none(),
        key: key.or(template.key.clone()),
        ..template.clone()
    };
    Ok((name, Outline { label, settings, tables: vec![origin.clone()], is_merged: false }))
}

/// Refuses tables that would share a target only because an index's name had to be made legal, or
/// because SQLite ignores case.
pub(crate) fn refuse_collapsed<'a>(
    job: &Job,
    sink: &SinkSettings,
    origins: impl Iterator<Item = &'a Origin>,
) -> Result<()> {
    let mut seen = HashMap::new();
    for origin in origins {
        let in_sink = |error: Error| error.at("sink");
        let (url, mut table) = place(job, sink, origin).map_err(in_sink)?;
        let written = place_as_written(job, sink, origin).map_err(in_sink)?.1.unwrap_or_default();
        table.iter_mut().filter(|_| naming(&url) == Naming::Caseless).for_each(|table| *table = table.to_lowercase());
        let earlier = seen.insert((url, table.clone()), (origin, written.clone()));
        let Some((other, spelled)) = earlier.filter(|(_, spelled)| *spelled != written) else { continue };
        return Err(in_sink(if naming(&sink.url) == Naming::Indexes {
            let (other, origin, index) = (describe(other), describe(origin), table.unwrap_or_default());
            Error::job(format!("{other} and {origin} would both go to the index {index}"))
                .help("give one of them a job or an `index` of its own")
                .at("index")
        } else {
            Error::job(format!("{spelled} and {written} are one table to SQLite, which ignores case"))
        }));
    }
    Ok(())
}

/// The url, and the table or index, that the rows of `origin` go to.
fn place(job: &Job, sink: &SinkSettings, origin: &Origin) -> Result<(String, Option<String>)> {
    let (url, table) = place_as_written(job, sink, origin)?;
    Ok((url, if naming(&sink.url) == Naming::Indexes { table.as_deref().map(index_name) } else { table }))
}

/// A source's name stays one name, whatever it holds.
fn place_as_written(job: &Job, sink: &SinkSettings, origin: &Origin) -> Result<(String, Option<String>)> {
    let origin = &job.settings.mapping.names.apply(origin);
    let in_path = |name: &str| {
        let name = if name.starts_with('.') { name.replace('.', "%2E") } else { name.to_owned() };
        let marks: &[char] = if is_remote(&sink.url) { &['/', '*', '?', '@'] } else { &['/', '*'] };
        marks.iter().fold(name, |name, mark| name.replace(*mark, percent_encoding::percent_encode_byte(*mark as u8)))
    };
    if !has_tables(&sink.url) {
        return Ok((origin.fill(&sink.url, in_path).map_err(|error| error.at("url"))?, sink.table.clone()));
    }
    let file_stem = || {
        let source = &without_options(&job.settings.source.url);
        let stem = std::path::Path::new(source).file_name()?.to_str()?.split('.').next()?;
        (!has_tables(source) && !stem.contains(['*', '?', '[', '{', '}']) && !matches!(stem, "" | "-"))
            .then(|| stem.to_owned())
    };
    let has_schemas = naming(&sink.url) != Naming::Caseless;
    let whole = |name: String| {
        if has_schemas && name.contains(['.', '"', '`']) { identifier(&name) } else { name }
    };
    let table = match sink.table.as_deref() {
        Some(_) if sink.index.is_some() => return Err(Error::job("`index` takes the place of `table`").at("index")),
        table if naming(&sink.url) == Naming::Indexes => {
            match (sink.index.as_deref().or(table), &origin.database, &origin.table) {
                (Some(template), ..) => Some(origin.fill(template, str::to_owned).map_err(|error| error.at("index"))?),
                (None, Some(database), Some(table)) => Some(format!("{database}_{table}")),
                (None, _, table) => table.clone().or_else(file_stem),
            }
        }
        None if sink.follows && job.settings.source.tables.is_some() => {
            Some(whole(origin.fill("${source_database_name}_${table_name}", str::to_owned)?))
        }
        None => origin.table.clone().or_else(file_stem).map(whole),
        Some(template) if has_schemas && template.contains("${") => {
            let parts = template.splitn(2, '.').map(|part| origin.fill(part, str::to_owned).map(whole));
            Some(parts.collect::<Result<Vec<_>>>().map_err(|error| error.at("table"))?.join("."))
        }
        Some(template) => Some(origin.fill(template, str::to_owned).map_err(|error| error.at("table"))?),
    };
    Ok((origin.fill(&sink.url, in_path).map_err(|error| error.at("url"))?, table))
}
