//! What a node reports when it cannot go on.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message for the user. Any error or string converts to it, so `?` works throughout a node.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    message: String,
    path: Vec<String>,
}

impl Error {
    /// Points at a key or index of the node's config, so that the job's line can be shown.
    /// Outer keys are added last: `error.at("find").at(2).at("rules")`.
    #[must_use]
    pub fn at(mut self, key: impl ToString) -> Self {
        self.0.path.insert(0, key.to_string());
        self
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn path(&self) -> &[String] {
        &self.0.path
    }
}

// `Error` is deliberately not `Display` itself, which would collide with this conversion.
impl<E: fmt::Display> From<E> for Error {
    #[cold]
    fn from(error: E) -> Self {
        Self(Box::new(Details { message: error.to_string(), path: Vec::new() }))
    }
}
