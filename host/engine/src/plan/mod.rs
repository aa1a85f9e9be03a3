//! From a job to a pipeline whose types are all checked, before any row moves.

mod chain;
mod grants;
mod programs;
mod python;
mod scripts;
mod stage;

pub use chain::Chain;
use cofferdam_connectors::Mode;
use cofferdam_core::types::Slot;
use cofferdam_core::{Error, Field, Result, Sink, Type, can_cast, cast_is_lossless};
pub use programs::read_program;
pub use python::build_python;
pub use stage::Stage;

use crate::{Host, Job};

/// One table's way from its source to its sink.
pub struct Pipeline {
    pub chain: Chain,
    pub routes: Vec<ColumnRoute>,
    pub(crate) sink: Box<dyn Sink>,
    /// The sink tells rows apart by the source's key, so two rows from one would collapse.
    pub(crate) one_row_per_key: bool,
}

/// How one column gets from the end of the chain into the sink.
pub struct ColumnRoute {
    /// Its position in the batches that leave the chain.
    pub(crate) column: usize,
    pub from: Type,
    pub to: Field,
}

impl ColumnRoute {
    /// Whether some values may not fit the target, and so become dirty.
    pub fn narrows(&self) -> bool {
        !cast_is_lossless(&self.from, &self.to.ty)
    }
}

/// Plans a job without touching its target.
pub fn check(job: &Job, host: &Host) -> Result<Pipeline> {
    Pipeline::plan(job, open_sink(job)?, host)
}

pub(crate) fn open_sink(job: &Job) -> Result<Box<dyn Sink>> {
    cofferdam_connectors::sink(&job.settings.sink, &job.settings.source, &job.base).map_err(|error| error.at("sink"))
}

impl Pipeline {
    pub(crate) fn plan(job: &Job, mut sink: Box<dyn Sink>, host: &Host) -> Result<Self> {
        let mut chain = Chain::plan(job, host)?;
        let fields = chain.output().to_vec();
        let by_key = matches!(job.settings.sink.mode, Some(Mode::Upsert | Mode::Ignore));
        let fans_out = chain.stages.iter().any(|stage| stage.declared().fans_out);
        let key = if fans_out && !by_key { &[][..] } else { &chain.key };
        let targets = sink.plan(&fields, key).map_err(|error| error.at("sink"))?;
        let one_row_per_key = fans_out && !key.is_empty() && job.settings.sink.key.is_none();

        let mut routes = Vec::new();
        for (column, (field, to)) in fields.into_iter().zip(targets).enumerate() {
            if !can_cast(&field.ty, &to.ty) {
                let message = format!("column `{}` is {}, and the target's is {}", field.name, field.ty, to.ty);
                return Err(Error::job(message).help("convert it in a `set` node").at("sink"));
            }
            routes.push(ColumnRoute { column, from: field.ty, to });
        }
        if sink.text_type().is_some_and(|text| keep_spellings(&mut chain, &mut routes, &text)) {
            let as_text: Vec<_> = routes.iter().map(|route| route.to.clone()).collect();
            sink.plan(&as_text, &[]).map_err(|error| error.at("sink"))?;
        }
        Ok(Self { chain, routes, sink, one_row_per_key })
    }
}

/// Where text goes to text, routes each column that no node writes as the text that it was, so
/// that a guessed type cannot respell it. Answers whether there was any.
fn keep_spellings(chain: &mut Chain, routes: &mut [ColumnRoute], text: &Type) -> bool {
    let guessed = chain.source.guessed(text);
    // The source column that each column of the current stage's input still is.
    let mut sources: Vec<_> = (0..chain.source.fields().len()).map(Some).collect();
    let mut read = vec![false; sources.len()];
    for stage in &chain.stages {
        stage
            .reads
            .iter()
            .chain(stage.kept.iter().flatten())
            .filter_map(|at| sources[*at])
            .for_each(|source| read[source] = true);
        sources = stage.slots.iter().map(|slot| if let Slot::Input(at) = slot { sources[*at] } else { None }).collect();
    }
    let instead: Vec<_> = guessed.iter().copied().filter(|source| !read[*source]).collect();
    let (mut beside, width) = (Vec::new(), routes.len());
    for (route, source) in routes.iter_mut().zip(sources) {
        let Some(source) = source.filter(|source| guessed.contains(source)) else { continue };
        (route.from, route.to.ty) = (text.clone(), text.clone());
        if read[source] {
            route.column = width + beside.len();
            beside.push(source);
        }
    }
    chain.source.keep_text(text, &instead, &beside);
    !guessed.is_empty()
}
