//! Files and the standard streams, in every format.

mod braces;
mod change_log;
mod chores;
mod compress;
mod connector;
mod hint;
mod input;
mod log_file;
mod numbered;
mod output;
mod parquet;
mod remote;
mod sink;
mod snappy;
mod spool;
mod store;
mod text;
mod zip;

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use cofferdam_core::{Error, Result, Source, lock};
pub(crate) use connector::Files;
use glob::Pattern;
use input::InputFile;
pub(crate) use input::stamp_of;
pub use numbered::written_files;
pub(crate) use remote::schemes;
pub use remote::{is_remote, split_options, without_options};
pub use sink::refuse_remote_log;
pub(crate) use sink::sink;
pub(crate) use text::json_lines;

use crate::{Compression, Format, SinkSettings, SourceSettings};

/// Begins the name of all that a run keeps beside its output.
const HIDDEN: &str = ".cofferdam-";

/// The file sources of one run.
#[derive(Default)]
pub(crate) struct Sources {
    /// A remote url is listed once, so that the stamp is that of the very files that are read.
    listed: Mutex<HashMap<String, Result<Vec<InputFile>>>>,
}

impl Sources {
    fn find(&self, settings: &SourceSettings, base: &Path) -> Result<Vec<InputFile>> {
        let find = || input::find_all(settings, base).map_err(|error| error.at("url"));
        match is_remote(&settings.url) {
            true => lock(&self.listed).entry(settings.url.clone()).or_insert_with(find).clone(),
            false => find(),
        }
    }

    pub fn open(
        &self,
        settings: &SourceSettings,
        sink: &SinkSettings,
        base: &Path,
        workers: usize,
    ) -> Result<Box<dyn Source>> {
        for url in braces::expand(&settings.url, base)? {
            let under = (settings.recursive == Some(true)).then(|| input::under(&url));
            under.iter().chain([&url]).try_for_each(|url| refuse_own_output(url, sink, base))?;
        }
        let files = self.find(settings, base)?;
        if is_same_server(&settings.url, &sink.url) {
            refuse_own_input(&files, sink, base)?;
        }
        let format = format_of(&files[0].name, settings.format)?;
        for file in &files[1..] {
            if format_of(&file.name, settings.format)? != format {
                let message = format!("{} and {} have different formats", files[0].name, file.name);
                return Err(Error::job(message).help("narrow the glob to one of them").at("url"));
            }
        }
        let settings = &SourceSettings { recursive: None, ..settings.clone() };
        match format {
            Format::Parquet => parquet::source(settings, files, workers),
            text => text::source(settings, text, files),
        }
    }

    /// As [`crate::Connectors::stamp`].
    pub fn stamp(&self, settings: &SourceSettings, base: &Path) -> Option<String> {
        self.find(settings, base).ok()?.iter().map(InputFile::stamp).collect()
    }
}

/// Whether the file of a sink exists, or any of its numbered files.
pub fn has_files(settings: &SinkSettings, base: &Path) -> Result<bool> {
    match numbered::Layout::of(settings, base)? {
        Some(layout) => Ok(!layout.files()?.is_empty()),
        None if is_remote(&settings.url) => {
            remote::open(&settings.url).and_then(|(place, path)| Ok(place.find(&path)?.is_some()))
        }
        None => Ok(base.join(&settings.url).exists()),
    }
}

/// The whole name in a file's url, and its glob if it is one, such that those of two urls can be compared.
fn locate(url: &str, base: &Path) -> Option<(String, Option<Pattern>)> {
    if url == "-" || crate::has_tables(url) {
        return None;
    }
    if is_remote(url) {
        let (place, path) = remote::open(url).ok()?;
        let glob =
            path.contains(input::WILDCARDS).then(|| Pattern::new(&(Pattern::escape(&place.prefix) + &path)).ok());
        return Some((place.name(&path), glob.flatten()));
    }
    let base = std::path::absolute(Path::new(".").join(base)).ok()?;
    let glob =
        input::pattern(url, &base).ok()?.and_then(|glob| Pattern::new(&without_dots(glob.as_str().as_ref())).ok());
    Some((without_dots(&base.join(url)), glob))
}

fn without_dots(path: &Path) -> String {
    let mut plain = PathBuf::new();
    path.components().for_each(|step| if step == Component::ParentDir { _ = plain.pop() } else { plain.push(step) });
    plain.to_string_lossy().into_owned()
}

/// Two buckets of one name are the same only on the same server.
fn is_same_server(one: &str, other: &str) -> bool {
    let endpoint = |url| remote::split_options(url).1.split(['?', '&']).find(|option| option.starts_with("endpoint="));
    endpoint(one) == endpoint(other)
}

/// Refuses a sink whose file the next run would take for input.
fn refuse_own_output(url: &str, sink: &SinkSettings, base: &Path) -> Result<()> {
    let Some((_, Some(glob))) = locate(url, base) else { return Ok(()) };
    match locate(&written_files(sink), base) {
        Some((output, _))
            if is_same_server(url, &sink.url) && glob.matches_with(&output.replace('*', "00001"), input::GLOB) =>
        {
            let name = if is_remote(&sink.url) { &output } else { &sink.url };
            let message = format!("{name} matches the source's glob, so the next run would read its rows again");
            Err(Error::job(message).help("write it to another folder").at("url"))
        }
        _ => Ok(()),
    }
}

/// Refuses a sink that would take a source's file for one of its own, and remove it.
fn refuse_own_input(files: &[InputFile], sink: &SinkSettings, base: &Path) -> Result<()> {
    let written = written_files(sink);
    let Some((_, Some(glob))) = locate(&written, base).filter(|_| without_options(&written).contains('*')) else {
        return Ok(());
    };
    let is_taken = |file: &&InputFile| match file.path.as_ref().and_then(|path| std::path::absolute(path).ok()) {
        Some(path) => glob.matches_with(&without_dots(&path), input::GLOB),
        None => glob.matches_with(&file.name, input::GLOB),
    };
    files.iter().find(is_taken).map_or(Ok(()), |file| {
        let message = format!("{} matches the sink's url, which would take it for its own output", file.name);
        Err(Error::job(message).help("write to another folder").at("url"))
    })
}

/// The compression that a name's last extension stands for, and the name without it.
fn split_compression(name: &str) -> (Compression, &str) {
    match name.rsplit_once('.').map(|(stem, extension)| (stem, extension.to_ascii_lowercase())) {
        Some((stem, extension)) if extension == "gz" => (Compression::Gzip, stem),
        Some((stem, extension)) if extension == "zst" || extension == "zstd" => (Compression::Zstd, stem),
        Some((stem, extension)) if extension == "bz2" => (Compression::Bzip2, stem),
        Some((stem, extension)) if extension == "zip" => (Compression::Zip, stem),
        _ => (Compression::None, name),
    }
}

fn format_of(name: &str, chosen: Option<Format>) -> Result<Format> {
    let extension = split_compression(name).1.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    let named = match extension.as_deref() {
        Some("csv") => Some(Format::Csv),
        Some("tsv" | "tab") => Some(Format::Tsv),
        Some("jsonl" | "ndjson") => Some(Format::Jsonl),
        Some("json") => Some(Format::Json),
        Some("parquet" | "pq") => Some(Format::Parquet),
        _ => None,
    };
    chosen.or(named).ok_or_else(|| {
        let help = match extension.as_deref() {
            Some("db" | "sqlite" | "sqlite3") => format!("for a SQLite database, write sqlite:{name}"),
            Some("xlsx" | "xls" | "ods" | "numbers") => "workbooks cannot be read; save the sheet as CSV".to_owned(),
            _ => "set `format` to csv, tsv, jsonl, json or parquet".to_owned(),
        };
        Error::job(format!("cannot tell the format of {name}")).help(help).at("url")
    })
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
