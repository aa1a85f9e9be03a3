//! Opens the sources and sinks of one run.

use std::any::Any;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cofferdam_core::{ChangeLog, Error, Field, Origin, Result, Sink, Source, lock};

use crate::connector::connector;
use crate::{Catalogue, Registrar, SinkSettings, SourceSettings, sql};

/// A table that a source names, with its columns known.
pub struct SourceTable {
    pub origin: Origin,
    pub source: Box<dyn Source>,
}

/// What a database says of a column.
#[derive(Clone, Debug)]
pub struct CatalogueColumn {
    /// With the type that values are cast to before they are written.
    pub field: Field,
    /// Empty if it has none.
    pub comment: String,
    /// It is computed, and cannot be written.
    pub is_generated: bool,
}

pub struct Connectors {
    /// Where relative paths start.
    pub(crate) base: PathBuf,
    pub(crate) workers: usize,
    /// By url.
    shared: Mutex<HashMap<String, Arc<dyn Any + Send + Sync>>>,
    /// Set if another process may have to end the sessions of the sinks.
    pub registrar: Option<Registrar>,
}

impl Connectors {
    pub fn new(base: &Path, workers: usize) -> Self {
        Self { base: base.to_owned(), workers, shared: Mutex::default(), registrar: None }
    }

    /// What the run keeps for a url, such as the connections that its tables share. It is made on first use.
    pub(crate) fn shared<T: Any + Send + Sync>(
        &self,
        url: &str,
        make: impl FnOnce() -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        let mut shared = lock(&self.shared);
        match shared.get(url).and_then(|kept| kept.clone().downcast().ok()) {
            Some(kept) => Ok(kept),
            None => make().inspect(|made| drop(shared.insert(url.to_owned(), made.clone()))),
        }
    }

    /// Ends the sessions that a [`Registrar`] was told of, as far as they are on the server at `url`.
    pub fn evict(url: &str, marks: &[i64]) -> Result<()> {
        connector(url)?.server(url)?.map_or(Ok(()), |server| sql::eviction::evict(&*server, marks))
    }

    /// The tables at `settings.url`. `sink` is where they will go.
    pub fn sources(&self, settings: &SourceSettings, sink: &SinkSettings) -> Result<Vec<SourceTable>> {
        if settings.tables.is_some() && (settings.table.is_some() || settings.query.is_some()) {
            return Err(Error::job("`tables` takes the place of `table` and `query`").at("tables"));
        }
        connector(&settings.url)?.sources(self, settings, sink)
    }

    /// The tables of a database, as `table` names them. Unless it `must_exist`, a missing file has none.
    pub fn tables(&self, url: &str, must_exist: bool) -> Result<Vec<String>> {
        connector(url)?.tables(self, url, must_exist)
    }

    /// The columns of a table, or none if it is not a database's or does not exist. With a `schema`, `table` is a
    /// bare name, and otherwise as a job writes it.
    pub fn catalogue(&self, url: &str, schema: Option<&str>, table: &str) -> Result<Vec<CatalogueColumn>> {
        connector(url)?.catalogue(self, url, schema, table)
    }

    /// The tables and the log of the server at `settings.url`, for the job that goes by the name `reader` there.
    pub fn followed(
        &self,
        settings: &SourceSettings,
        sink: &SinkSettings,
        reader: &str,
    ) -> Result<(Catalogue, Box<dyn ChangeLog>)> {
        let Some(server) = connector(&settings.url)?.server(&settings.url)? else {
            return Err(Error::job("only a database server can be followed").at("follow"));
        };
        let catalogue = Catalogue::new(settings, server.clone(), self.workers, sql::is_same_system(&*server, sink))?;
        Ok((catalogue, server.change_log(reader, settings)?))
    }

    /// Checks a sink's settings, and touches nothing.
    pub fn sink(&mut self, settings: &SinkSettings) -> Result<Box<dyn Sink>> {
        connector(&settings.url)?.sink(self, settings)
    }

    /// Text that changes when a file source's rows may have. `None` for a pipe, which cannot be read twice.
    pub fn stamp(&self, settings: &SourceSettings, sink: &SinkSettings) -> Option<String> {
        connector(&settings.url).ok()?.stamp(self, settings, sink)
    }
}
