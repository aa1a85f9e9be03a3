use std::path::Path;

use cofferdam_core::{Result, Sink, Source};

use crate::{SinkSettings, SourceSettings};

pub(crate) fn source(_settings: &SourceSettings, _path: &Path) -> Result<Box<dyn Source>> {
    todo!()
}

pub(crate) fn sink(_settings: &SinkSettings, _source: &SourceSettings, _path: &Path) -> Result<Box<dyn Sink>> {
    todo!()
}
