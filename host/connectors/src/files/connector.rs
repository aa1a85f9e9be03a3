//! Files as a connector. It takes the urls that no other claims.

use std::sync::Arc;

use cofferdam_core::{Origin, Result, Sink};

use super::Sources;
use crate::{Connector, Connectors, Mode, Naming, Profile, SinkSettings, SourceSettings, SourceTable};

pub(crate) struct Files;

fn sources(run: &Connectors, settings: &SourceSettings) -> Result<Arc<Sources>> {
    run.shared(&settings.url, || Ok(Arc::default()))
}

impl Connector for Files {
    fn profile(&self) -> Profile {
        Profile {
            modes: Some(&[Mode::Insert, Mode::Overwrite]),
            ..Profile::new("File", &[], Naming::Files, "files|csv|parquet")
        }
    }

    fn sink(&self, run: &Connectors, settings: &SinkSettings) -> Result<Box<dyn Sink>> {
        super::sink(settings, &run.base)
    }

    fn sources(&self, run: &Connectors, settings: &SourceSettings, sink: &SinkSettings) -> Result<Vec<SourceTable>> {
        let source = sources(run, settings)?.open(settings, sink, &run.base, run.workers)?;
        Ok(vec![SourceTable { origin: Origin::default(), source }])
    }

    fn stamp(&self, run: &Connectors, settings: &SourceSettings, _: &SinkSettings) -> Option<String> {
        sources(run, settings).ok()?.stamp(settings, &run.base)
    }
}
