//! Sources and sinks, one folder for each system. Nothing here knows about WebAssembly.

mod files;
mod mysql;
mod postgres;
mod settings;
mod sql;
mod sqlite;

use std::path::Path;

use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Result, Sink, Source};
pub use settings::{Compression, DateOrder, Format, Mode, SinkSettings, SourceSettings};

enum Connector<'a> {
    Files,
    Sqlite(&'a str),
}

fn connector(url: &str) -> Result<Connector<'_>> {
    if let Some(path) = url.strip_prefix("sqlite:") {
        return Ok(Connector::Sqlite(path.strip_prefix("//").unwrap_or(path)));
    }
    match url.split_once("://") {
        Some((scheme, _)) => Err(Error::job(no_such("connector for", scheme, []))
            .help("a url is a path, a glob, `-` or sqlite:PATH")
            .at("url")),
        None => Ok(Connector::Files),
    }
}

/// Opens a source and learns its columns. Relative paths start at `base`.
pub fn source(settings: &SourceSettings, sink: &SinkSettings, base: &Path) -> Result<Box<dyn Source>> {
    match connector(&settings.url)? {
        Connector::Files => files::source(settings, base),
        Connector::Sqlite(path) => sqlite::source(settings, &base.join(path), is_also_written(path, sink, base)),
    }
}

/// Checks a sink's settings, and touches nothing. Relative paths start at `base`.
pub fn sink(settings: &SinkSettings, source: &SourceSettings, base: &Path) -> Result<Box<dyn Sink>> {
    match connector(&settings.url)? {
        Connector::Files => files::sink(settings, source, base),
        Connector::Sqlite(path) => sqlite::sink(settings, source, &base.join(path)),
    }
}

/// Whether a url names a database, and so goes with a table.
pub fn has_tables(url: &str) -> bool {
    !matches!(connector(url), Ok(Connector::Files))
}

/// Text that changes when a source's rows may have. `None` if that cannot be told, as for a pipe.
pub fn stamp(settings: &SourceSettings, sink: &SinkSettings, base: &Path) -> Option<String> {
    let of_file = |path: &Path| {
        let found = path.metadata().ok().filter(|found| found.is_file())?;
        Some(format!("{path:?} {} {:?}\n", found.len(), found.modified().ok()?))
    };
    match connector(&settings.url).ok()? {
        Connector::Files => files::paths(settings, base)?.iter().map(|path| of_file(path)).collect(),
        // The run's own writing changes such a file.
        Connector::Sqlite(path) if is_also_written(path, sink, base) => Some(String::new()),
        Connector::Sqlite(path) => {
            Some(of_file(&base.join(path))? + &of_file(&base.join(format!("{path}-wal"))).unwrap_or_default())
        }
    }
}

fn is_also_written(database: &str, sink: &SinkSettings, base: &Path) -> bool {
    let real = |path| base.join(path).canonicalize().ok();
    matches!(connector(&sink.url), Ok(Connector::Sqlite(written)) if real(written) == real(database))
}
