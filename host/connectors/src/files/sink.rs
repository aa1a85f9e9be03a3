//! The sink for every file format: it decides where bytes go, and the format what they are.

use std::path::Path;

use cofferdam_core::{Batch, Error, Field, Incoming, Load, Part, Result, Sink, Type};

use super::output::{Output, Target};
use super::{format_of, parquet, split_compression, text};
use crate::{Format, Mode, SinkSettings};

/// A file format whose settings have been checked.
pub(super) trait FileFormat: Send + Sync {
    fn start(&self, fields: &[Field], output: Output) -> Result<Box<dyn Encoder>>;
}

/// Turns the batches of one run into the bytes of one file.
pub(super) trait Encoder: Send + Sync {
    /// As [`Load::encode`].
    fn encode(&self, batch: &Batch) -> Result<Part>;

    /// Writes what follows the last row.
    fn finish(&self) -> Result<()>;
}

struct FileSink {
    target: Target,
    format: Box<dyn FileFormat>,
    kind: Format,
    fields: Vec<Field>,
}

pub(crate) fn sink(settings: &SinkSettings, base: &Path) -> Result<Box<dyn Sink>> {
    let overwrite = match settings.mode.unwrap_or_default() {
        Mode::Insert => false,
        Mode::Overwrite => true,
        Mode::Upsert | Mode::Ignore => {
            return Err(Error::job("a file has no keys, so its mode is insert or overwrite").at("mode"));
        }
    };
    if settings.url.ends_with('/') {
        return Err(Error::job(format!("{} is a folder", settings.url)).help("name a file in it").at("url"));
    }
    let path = (settings.url != "-").then(|| base.join(&settings.url));
    let target = Target::new(path, overwrite);
    let kind = format_of(if settings.url == "-" { "standard output" } else { &settings.url }, settings.format)?;
    let format = match kind {
        Format::Parquet => parquet::format(settings)?,
        text => text::format(settings, text, settings.compression.unwrap_or(split_compression(&settings.url).0))?,
    };
    Ok(Box::new(FileSink { target, format, kind, fields: Vec::new() }))
}

impl Sink for FileSink {
    fn plan(&mut self, incoming: &Incoming) -> Result<Vec<Field>> {
        self.target.check().map_err(|error| error.at("url"))?;
        self.fields = incoming.fields.clone();
        Ok(self.fields.clone())
    }

    fn text_type(&self) -> Option<Type> {
        match self.kind {
            Format::Csv | Format::Tsv => Some(Type::String),
            Format::Jsonl | Format::Json => Some(Type::Json),
            Format::Parquet => None,
        }
    }

    fn is_stream(&self) -> bool {
        matches!(self.target, Target::Stream(_))
    }

    fn was_published(&self, run: &str, _: usize) -> Result<bool> {
        Ok(self.target.was_published(run))
    }

    fn clear(&self, run: &str) -> Result<()> {
        self.target.clear(run)
    }

    fn begin(&self, run: &str, _: usize) -> Result<Box<dyn Load>> {
        let output = self.target.create(run)?;
        let encoder = self.format.start(&self.fields, output.clone()).inspect_err(|_| output.discard())?;
        Ok(Box::new(FileLoad { output, encoder }))
    }
}

struct FileLoad {
    output: Output,
    encoder: Box<dyn Encoder>,
}

impl Load for FileLoad {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        self.encoder.encode(batch)
    }

    fn prepare(&self) -> Result<()> {
        self.encoder.finish()?;
        self.output.sync()
    }

    fn publish(&self) -> Result<()> {
        self.output.publish()
    }

    fn abort(&self) {
        self.output.discard();
    }
}
