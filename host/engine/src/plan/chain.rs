//! A source and its nodes.

use cofferdam_core::{Field, Result, Source};

use super::Stage;
use super::programs::Programs;
use crate::{Host, Job};

pub struct Chain {
    pub source: Box<dyn Source>,
    /// The source's columns as the nodes know them, even where it is then asked for their text.
    pub input: Vec<Field>,
    pub stages: Vec<Stage>,
    /// The source's key under its names at the end of the chain. Empty if part of it is dropped.
    pub key: Vec<String>,
}

impl Chain {
    pub(crate) fn plan(job: &Job, host: &Host) -> Result<Self> {
        let source = cofferdam_connectors::source(&job.settings.source, &job.settings.sink, &job.base)
            .map_err(|error| error.at("source"))?;
        let mut chain =
            Self { key: source.key().to_vec(), input: source.fields().to_vec(), source, stages: Vec::new() };
        let mut programs = Programs::new(job, host);
        for (at, settings) in job.settings.transforms.iter().enumerate() {
            let stage = Stage::plan(at + 1, settings, chain.output(), &chain.key, &mut programs)
                .map_err(|error| error.at(at).at("transforms"))?;
            chain.key = chain.key.iter().map(|name| stage.follow(name)).collect::<Option<_>>().unwrap_or_default();
            chain.stages.push(stage);
        }
        Ok(chain)
    }

    /// The columns that leave the last node.
    pub fn output(&self) -> &[Field] {
        self.stages.last().map_or(&self.input, |stage| &stage.output)
    }
}
