use cofferdam_core::{Result, Source};

use super::input::InputFile;
use super::sink::FileFormat;
use crate::{SinkSettings, SourceSettings};

pub(super) fn source(_settings: &SourceSettings, _files: Vec<InputFile>) -> Result<Box<dyn Source>> {
    todo!()
}

pub(super) fn format(_settings: &SinkSettings) -> Result<Box<dyn FileFormat>> {
    todo!()
}
