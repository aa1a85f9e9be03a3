//! The sink for every file format: it decides where bytes go, and the format what they are.

use std::path::Path;
use std::sync::{Arc, Mutex};

use cofferdam_core::{Batch, Error, Field, Incoming, Load, Part, Rejection, Result, Sink, Type, Written, lock};

use super::change_log::ChangeLogSink;
use super::log_file::LogFile;
use super::numbered::{Layout, NumberedSink};
use super::output::{Destination, Output, Target};
use super::remote::{self, RemoteTarget, is_remote};
use super::{format_of, parquet, split_compression, text};
use crate::fence::{Access, admit};
use crate::{Compression, Format, Mode, SinkSettings};

/// The settings of every file sink, beside those of its format.
pub(super) const SETTINGS: &[&str] = &["mode", "format", "compression", "max_file_size", "partition_by", "append"];

/// A file format whose settings have been checked.
pub(super) trait FileFormat: Send + Sync + 'static {
    type Encoder: Encoder;

    fn encoder(&self, fields: &[Field]) -> Result<Self::Encoder>;
}

/// Turns the batches of one run into the bytes of its files.
pub(super) trait Encoder: Send + Sync + 'static {
    /// Encoded rows, which any of the files can take.
    type Piece: Send + 'static;
    type File: Send;

    /// As [`Load::encode`].
    fn encode(&self, batch: &Batch) -> Result<Encoded<Self::Piece>>;

    /// Whether there are rows that it cannot encode.
    fn may_refuse(&self) -> bool {
        false
    }

    fn start(&self, output: Output) -> Result<Self::File>;

    fn append(&self, file: &mut Self::File, piece: Self::Piece) -> Result<()>;

    /// About how large the file would be if it were finished now.
    fn size(&self, file: &Self::File) -> u64;

    /// The bytes that [`flush`](Encoder::flush) would free.
    fn memory(&self, _file: &Self::File) -> usize {
        0
    }

    fn flush(&self, _file: &mut Self::File) -> Result<()> {
        Ok(())
    }

    /// Writes what follows the last row.
    fn finish(&self, file: &mut Self::File) -> Result<()>;
}

pub(super) struct Encoded<P> {
    /// `None` if no row is left.
    pub piece: Option<P>,
    /// The memory that it holds.
    pub bytes: usize,
    /// About what it adds to a file.
    pub size: usize,
    pub refused: Vec<Rejection>,
}

impl<P: Send + 'static> Encoded<P> {
    /// The piece is given to `append` in its turn.
    pub fn part(self, append: impl FnOnce(P) -> Result<()> + Send + 'static) -> Part {
        let Self { piece, bytes, refused, .. } = self;
        Part { bytes, write: Box::new(move || piece.map_or(Ok(()), append).map(|()| Written { ignored: 0, refused })) }
    }
}

struct FileSink<F> {
    destination: Destination,
    format: F,
    kind: Format,
    fields: Vec<Field>,
}

pub(crate) fn sink(settings: &SinkSettings, base: &Path) -> Result<Box<dyn Sink>> {
    let mode = settings.mode.unwrap_or_default();
    match mode {
        Mode::Ignore if settings.follows => {
            return Err(Error::job("a change log takes every change, so it cannot ignore rows").at("mode"));
        }
        Mode::Upsert | Mode::Ignore if !settings.follows => {
            return Err(Error::job("a file has no keys, so its mode is insert or overwrite").at("mode"));
        }
        _ => {}
    }
    let at_url = |error: Error| error.at("url");
    let remote = is_remote(&settings.url).then(|| remote::open(&settings.url)).transpose().map_err(at_url)?;
    let name = remote.as_ref().map_or(settings.url.clone(), |(place, path)| place.name(path));
    if name.ends_with('/') {
        return Err(Error::job(format!("{name} is a folder")).help("name a file in it").at("url"));
    }
    if settings.follows {
        refuse_remote_log(settings)?;
    }
    if remote.is_some() && name.contains('?') {
        return Err(Error::job("a sink's path cannot hold `?`").help("write options as `?name=value`").at("url"));
    }
    let path = (name != "-" && remote.is_none()).then(|| base.join(&name));
    path.iter().try_for_each(|path| admit(path, Access::Content)).map_err(at_url)?;
    let kind = format_of(if name == "-" { "standard output" } else { &name }, settings.format)?;
    let compression = settings.compression.unwrap_or(split_compression(&name).0);
    if compression == Compression::Zip {
        return Err(Error::job("a zip archive can be read, but not written")
            .help("use gzip or zstd")
            .at("compression"));
    }
    let (layout, overwrite) = (Layout::of(settings, base)?, mode == Mode::Overwrite);
    let destination = match remote {
        Some((place, path)) => Destination::Remote(RemoteTarget { place, path, overwrite }),
        None => Destination::Local(Target::new(path.clone(), overwrite)),
    };
    match kind {
        Format::Parquet | Format::Json if settings.follows => {
            let what = if kind == Format::Json { "a JSON array" } else { "a Parquet file" };
            Err(Error::job(format!("changes cannot be appended to {what}"))
                .help("write JSON Lines (.jsonl) or CSV, and convert that with another job")
                .at(if settings.format.is_some() { "format" } else { "url" }))
        }
        text if settings.follows => {
            let format = text::format(&SinkSettings { key: None, ..settings.clone() }, text, compression)?;
            Ok(Box::new(ChangeLogSink::new(LogFile::new(path), format, kind, mode, settings.key.clone())))
        }
        Format::Parquet => Ok(of_format(parquet::format(settings)?, kind, layout, destination)),
        text => Ok(of_format(text::format(settings, text, compression)?, kind, layout, destination)),
    }
}

/// For the sink of a job that follows its source.
pub fn refuse_remote_log(settings: &SinkSettings) -> Result<()> {
    let refusal = Error::job("a change log cannot be kept in a remote file, which cannot be appended to and cut back")
        .help("write it to a local file, and copy that with another job");
    if is_remote(&settings.url) { Err(refusal.at("url")) } else { Ok(()) }
}

fn of_format(format: impl FileFormat, kind: Format, layout: Option<Layout>, destination: Destination) -> Box<dyn Sink> {
    match layout {
        Some(layout) => Box::new(NumberedSink::new(layout, format, kind)),
        None => Box::new(FileSink { destination, format, kind, fields: Vec::new() }),
    }
}

impl Format {
    /// As [`Sink::text_type`].
    pub(super) fn text_type(self) -> Option<Type> {
        match self {
            Self::Csv | Self::Tsv => Some(Type::String),
            Self::Jsonl | Self::Json => Some(Type::Json),
            Self::Parquet => None,
        }
    }
}

impl<F: FileFormat> Sink for FileSink<F> {
    fn plan(&mut self, incoming: &Incoming) -> Result<Vec<Field>> {
        self.destination.check().map_err(|error| error.at("url"))?;
        self.fields = incoming.fields.clone();
        Ok(self.fields.clone())
    }

    fn text_type(&self) -> Option<Type> {
        self.kind.text_type()
    }

    fn is_stream(&self) -> bool {
        matches!(self.destination, Destination::Local(Target::Stream(_)))
    }

    fn was_published(&self, run: &str, _: usize) -> Result<bool> {
        self.destination.was_published(run)
    }

    fn clear(&self, run: &str) -> Result<()> {
        self.destination.clear(run)
    }

    fn begin(&self, run: &str, _: usize) -> Result<Box<dyn Load>> {
        let (encoder, output) = (self.format.encoder(&self.fields)?, self.destination.create(run)?);
        let file = encoder.start(output.clone()).inspect_err(|_| output.discard())?;
        Ok(Box::new(FileLoad { output, open: Arc::new((encoder, Mutex::new(file))) }))
    }
}

struct FileLoad<E: Encoder> {
    output: Output,
    open: Arc<(E, Mutex<E::File>)>,
}

impl<E: Encoder> Load for FileLoad<E> {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        let open = self.open.clone();
        Ok(open.0.encode(batch)?.part(move |piece| open.0.append(&mut lock(&open.1), piece)))
    }

    fn prepare(&self) -> Result<()> {
        let (encoder, file) = &*self.open;
        encoder.finish(&mut lock(file))?;
        self.output.sync()
    }

    fn publish(&self) -> Result<()> {
        self.output.publish()
    }

    fn abort(&self) {
        self.output.discard();
    }
}
