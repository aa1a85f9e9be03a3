//! Errors, sorted by what should happen next. A bad row is not one: it is a [`crate::Rejection`].

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The job cannot run as written.
    Job,
    /// Trying again later may help.
    Passing,
    /// The run cannot go on.
    Fatal,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    /// What went wrong and where, in lower case and without a full stop.
    pub message: String,
    /// What the user can do about it.
    pub help: Option<String>,
    /// The keys and indexes that lead to the setting at fault in the job file.
    pub setting: Vec<String>,
}

impl Error {
    pub fn job(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Job, message: message.into(), help: None, setting: Vec::new() }
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Fatal, ..Self::job(message) }
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Passing, ..Self::job(message) }
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Points at a setting. Outer keys are added last: `error.at("amount").at("types")`.
    #[must_use]
    pub fn at(mut self, key: impl ToString) -> Self {
        self.setting.insert(0, key.to_string());
        self
    }

    /// Puts the place where it happened before the message.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Error {}

/// Turns a library's error into a fatal one that says what was being done.
pub trait Context<T> {
    fn context<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context<S: fmt::Display>(self, doing: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| Error::fatal(format!("{}: {error}", doing())))
    }
}
