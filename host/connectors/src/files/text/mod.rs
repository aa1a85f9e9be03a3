use cofferdam_core::{Result, Source};

use super::input::InputFile;
use super::sink::FileFormat;
use crate::{Compression, Format, SinkSettings, SourceSettings};

pub(super) fn source(_settings: &SourceSettings, _format: Format, _files: Vec<InputFile>) -> Result<Box<dyn Source>> {
    todo!()
}

pub(super) fn format(
    _settings: &SinkSettings,
    _format: Format,
    _compression: Compression,
) -> Result<Box<dyn FileFormat>> {
    todo!()
}
