//! Where a job's run state is: in a folder, or in PostgreSQL.

use std::path::PathBuf;

use cofferdam_core::{Error, Result};

use super::State;
use super::database::{Answer, Database, params};
use crate::public;

#[derive(Clone)]
pub enum Store {
    Folder(PathBuf),
    /// A URL, which may hold a password.
    Server(String),
}

#[cfg(feature = "postgres-state")]
use super::postgres::connect;

#[cfg(not(feature = "postgres-state"))]
fn connect(_: &str) -> Result<Database> {
    Err(Store::lacks_feature("run state in PostgreSQL"))
}

impl Store {
    /// The URL in `COFFERDAM_STATE`, if that is one.
    pub fn shared_url() -> Option<String> {
        std::env::var("COFFERDAM_STATE").ok().filter(|place| place.contains("://"))
    }

    /// For what only the full build can do.
    pub fn lacks_feature(what: &str) -> Error {
        Error::job(format!("this cofferdam was built without {what}"))
            .help("build it with `cargo install --locked --path host/cli --features distributed`")
    }

    /// The state, if any job has run there.
    pub fn existing(&self) -> Result<Option<State>> {
        match self {
            Self::Folder(folder) => State::existing(folder),
            Self::Server(url) => {
                let state = State::on_server(url)?;
                if state.read(is_made)? { state.checked().map(Some) } else { Ok(None) }
            }
        }
    }

    pub(crate) fn exists(&self) -> Result<bool> {
        match self {
            Self::Folder(folder) => Ok(State::exists(folder)),
            Self::Server(_) => self.existing().map(|state| state.is_some()),
        }
    }

    /// Opens or makes the state, and refuses if the job is running.
    pub(crate) fn for_run(&self, job: &str) -> Result<State> {
        match self {
            Self::Folder(folder) => State::for_run(folder, job),
            Self::Server(url) => State::shared(url).and_then(|state| state.lock_job(job).map(|()| state)),
        }
    }
}

fn is_made(database: &mut Database) -> Answer<bool> {
    database.value("SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'cofferdam' AND tablename = 'format')", &[])
}

impl State {
    fn on_server(url: &str) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            let message =
                format!("COFFERDAM_STATE is {}, which is neither a folder nor a postgres:// URL", public(url));
            return Err(Error::job(message));
        }
        Ok(Self::of(connect(url)?, Store::Server(url.to_owned())))
    }

    /// Opens or makes the state in PostgreSQL.
    pub(crate) fn shared(url: &str) -> Result<Self> {
        let state = Self::on_server(url)?;
        if !state.read(is_made)? {
            state.change(|database| {
                database.execute("SELECT pg_advisory_xact_lock($1)", params![super::holders::key("schema")])?;
                if is_made(database)? {
                    return Ok(());
                }
                // Even with IF NOT EXISTS, this needs a privilege that the owner of a given schema may lack.
                if !database.value("SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'cofferdam')", &[])? {
                    database.script("CREATE SCHEMA cofferdam")?;
                }
                database.script(include_str!("postgres.sql"))
            })?;
        }
        state.checked()
    }

    fn checked(self) -> Result<Self> {
        let format = self.read(|database| database.value("SELECT version FROM cofferdam.format", &[]))?;
        self.of_format(format)
    }
}
