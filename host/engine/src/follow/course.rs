//! The plan by which one table's changes reach its target.

use std::sync::Arc;

use cofferdam_connectors::{Catalogue, Selection, SourceTable, has_tables};
use cofferdam_core::{
    Alteration, Batch, ChangeLog, Error, Field, Incoming, Origin, Result, RowFormat, Sink, Type, Wanted, lock, shaped,
};

use super::evolve::alterations;
use super::record::TableRecord;
use super::removal::Removal;
use super::shape::{Asked, Picks, Shape, ShapeColumn, Shaped};
use crate::job::{ChangeRules, NodeSettings};
use crate::plan::targets::Outline;
use crate::plan::{self, Conversion, Programs};
use crate::{Chain, Pipeline, Stage};

pub(super) struct Course {
    pub pipeline: Pipeline,
    pub origin: Arc<Origin>,
    pub removal: Removal,
    pub rules: ChangeRules,
    /// For inserts, updates and deletes, the filter that they must pass.
    pub conditions: [Option<Stage>; 3],
    pub shape: Shape,
    /// The shape's columns as they are decoded.
    pub logged: Vec<Field>,
    pub conversion: Conversion,
    /// The positions of the primary key, or of all columns if there is none.
    pub key: Vec<usize>,
    /// Rows of other tables in the target may have the keys of its own.
    pub shares_keys: bool,
    /// The target is no change log.
    pub is_database: bool,
    asked: Vec<Asked>,
    to_same_system: bool,
}

/// A node on its own, for rows with these columns.
fn lone_stage(settings: &NodeSettings, input: Vec<Field>, programs: &mut Programs<'_>) -> Result<Stage> {
    let mut chain = Chain::of(Box::new(Shaped::of(input)), programs);
    chain.push(settings, programs)?;
    Ok(chain.stages.remove(0))
}

impl Course {
    /// With `may_alter` it first makes the target take the record's shape.
    pub fn plan(
        record: &mut TableRecord,
        outline: &Outline,
        sink: Box<dyn Sink>,
        (catalogue, log): (&Catalogue, &dyn ChangeLog),
        programs: &mut Programs<'_>,
        may_alter: bool,
    ) -> Result<Self> {
        let (job, shape, origin) = (programs.job, record.shape.clone(), record.origin.clone());
        if shape.key.is_empty() && outline.settings.key.is_none() && has_tables(&outline.settings.url) {
            return Err(Error::job("it has no primary key by which to apply changes")
                .help("give it a `key` under `tables`, or leave it out with a pattern that starts with `!`"));
        }
        let source = Shaped::new(&shape, catalogue.system());
        let (asked, mut conversion) =
            (source.asked.clone(), Conversion::of(&source, job).map_err(|it| it.at("source"))?);
        let mut source = plan::source(job, vec![SourceTable { origin: origin.clone(), source: Box::new(source) }])?;

        let (rules, mut conditions) = (job.settings.rules(&origin), [None, None, None]);
        for (planned, (operation, _, condition)) in conditions.iter_mut().zip(rules.by_operation()) {
            let Some(condition) = condition else { continue };
            let (name, fields) = (format!("{operation}_if"), source.fields().to_vec());
            let stage = lone_stage(&NodeSettings::filter(&name, condition), fields, programs)
                .map_err(|error| Error { setting: vec!["changes".into(), name], ..error })?;
            stage.reads.iter().for_each(|at| source.will_interpret(*at));
            *planned = Some(stage);
        }
        let is_new = record.written.is_empty();
        let mut adapt = |incoming: &Incoming, sink: &mut dyn Sink| match may_alter {
            true => alter(record, outline, incoming, sink),
            false => Ok(()),
        };
        let pipeline = Pipeline::plan_with(job, outline, source, sink, programs, &mut adapt);
        // A first plan that fails has made nothing.
        let written = if is_new { std::mem::take(&mut record.written) } else { record.written.clone() };
        let pipeline = pipeline?;
        let has_whole_rows = || Ok(log.obstacle(&origin, true)?.is_none());
        let removal = Removal::plan(&pipeline, !has_tables(&outline.settings.url), has_whole_rows)?;

        let (asked, mut logged) = (lock(&asked).clone(), shape.fields());
        for at in (0..logged.len()).filter(|at| asked[*at].keeps_shape) {
            logged[at].ty = shaped(&logged[at].ty);
            conversion.keep_shape(at);
        }
        let key =
            (0..logged.len()).filter(|at| shape.key.is_empty() || shape.key.contains(&logged[*at].name)).collect();
        let (origin, to_same_system) = (Arc::new(origin), catalogue.to_same_system);
        let shares_keys = outline.is_merged && outline.settings.key.is_some();
        let course = Self {
            pipeline,
            origin,
            removal,
            rules,
            conditions,
            shape,
            logged,
            conversion,
            key,
            shares_keys,
            is_database: has_tables(&outline.settings.url),
            asked,
            to_same_system,
        };
        // A table that is gone is still planned, to remove its rows.
        if let Some(error) = log.obstacle(&course.origin, course.needs_whole_rows())?
            && !matches!(catalogue.open(&course.origin, Selection::default()), Ok(None))
        {
            return Err(error);
        }
        record.written = written;
        Ok(course)
    }

    pub fn needs_whole_rows(&self) -> bool {
        let [.., (_, ignores_deletes, _)] = self.rules.by_operation();
        self.removal.needs_whole_rows || (!ignores_deletes && self.rules.keeps_deleted_rows())
    }

    /// A guess at how many times larger its nodes make the rows, until that has been seen.
    pub fn likely_growth(&self) -> usize {
        let stages = self.pipeline.chain.stages.iter();
        let may_grow =
            stages.flat_map(|stage| &stage.declared().writes).any(|field| matches!(field.ty, Type::Vector(_)));
        if may_grow { 256 } else { 4 }
    }

    /// The columns that the chain takes.
    pub fn fields(&self) -> &[Field] {
        &self.conversion.to
    }

    /// What to decode of rows in this format, and how that makes the `logged` columns.
    pub fn wanted(&self, format: &dyn RowFormat) -> (Vec<Wanted>, Picks) {
        let mut wanted = Vec::new();
        let pick = |(at, found): (usize, Option<usize>)| {
            let (column, Asked { is_interpreted, keeps_shape }) = (found?, self.asked[at]);
            let ty = &format.fields()[column].ty;
            let keeps_shape = keeps_shape && matches!(ty, Type::List(_));
            let is_untouched = self.to_same_system && !is_interpreted && *ty == self.shape.columns[at].ty;
            wanted.push(Wanted { column, keeps_shape, is_untouched });
            Some((wanted.len() - 1, if keeps_shape { shaped(ty) } else { ty.clone() }))
        };
        let picks = self.shape.find_in(format.fields()).into_iter().enumerate().map(pick).collect();
        (wanted, picks)
    }

    /// Whether the rows that were made from one in this format can be found.
    pub fn can_remove(&self, format: &dyn RowFormat) -> bool {
        let lacking = self.shape.lacking_in(format.fields());
        !lacking.iter().any(|name| self.removal.needs_whole_rows || self.shape.key.iter().any(|key| key == name))
    }

    /// Plans again the expressions that call `now()`, which is fixed when they are planned.
    pub fn set_clock(&mut self, programs: &mut Programs<'_>) -> Result<()> {
        programs.now = jiff::Timestamp::now().as_microsecond();
        programs.table = Origin::clone(&self.origin);
        let (chain, job) = (&mut self.pipeline.chain, programs.job);
        let mut renew = |stage: &mut Stage, settings: &NodeSettings| {
            if settings.is_expression() && !stage.declared().deterministic {
                stage.node = lone_stage(settings, stage.input.clone(), programs)?.node;
            }
            Ok::<_, Error>(())
        };
        for (stage, at) in chain.stages.iter_mut().zip(&chain.transforms) {
            renew(stage, &job.settings.transforms[*at])?;
        }
        for (stage, (operation, _, condition)) in self.conditions.iter_mut().zip(self.rules.by_operation()) {
            let mut both = stage.iter_mut().zip(condition);
            both.try_for_each(|(stage, condition)| renew(stage, &NodeSettings::filter(operation, condition)))?;
        }
        Ok(())
    }

    /// Rows in the sink's columns that have values only in `by`: those of `values`, in that order.
    pub fn deletes(&self, by: &[usize], values: Batch) -> Batch {
        let fields: Vec<_> = self.pipeline.routes.iter().map(|route| route.to.clone()).collect();
        let mut batch = Batch::nulls(&fields, values.rows);
        by.iter().zip(values.columns).for_each(|(at, column)| batch.columns[*at] = column);
        batch
    }
}

/// Brings the target from the columns that it was last given to `incoming`.
fn alter(record: &mut TableRecord, outline: &Outline, incoming: &Incoming, sink: &mut dyn Sink) -> Result<()> {
    let columns = incoming.fields.iter().zip(&incoming.natives);
    let columns: Vec<_> = columns.map(|(field, native)| ShapeColumn::new(field, native.clone())).collect();
    let key = outline.settings.key.as_ref().unwrap_or(&incoming.key);
    let is_database = has_tables(&outline.settings.url);
    if !record.written.is_empty() && (record.written != columns || record.written_key != *key) {
        let mut changes = alterations(&record.written, &columns);
        let renamed = |name: &String| {
            let to = |change: &_| match change {
                Alteration::Rename(old, at) if old == name => Some(columns[*at].name.clone()),
                _ => None,
            };
            changes.iter().find_map(to).unwrap_or_else(|| name.clone())
        };
        let is_rekeyed = !record.written_key.iter().map(renamed).eq(key.iter().cloned());
        if is_database && sink.columns()?.is_none() {
            changes.clear();
        } else if is_database && is_rekeyed && !sink.always_goes_by_key() {
            return Err(Error::job(format!("{} was written by another key", outline.label))
                .help("drop it, and reload the table"));
        }
        if outline.is_merged {
            // Other tables still fill the old columns.
            let keep = |change| match change {
                Alteration::Drop(_) => None,
                Alteration::Rename(_, at) => Some(Alteration::Add(at)),
                other => Some(other),
            };
            changes = changes.into_iter().filter_map(keep).collect();
        }
        if !changes.is_empty() {
            sink.alter(incoming, &changes)
                .map_err(|error| error.within(format_args!("cannot alter {}", outline.label)))?;
        }
    }
    (record.written, record.written_key) = (columns, key.clone());
    Ok(())
}
