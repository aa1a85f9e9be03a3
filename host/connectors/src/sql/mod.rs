//! Sources and sinks on SQL servers, over one driver for each system.

pub(crate) mod driver;
pub(crate) mod stream;
pub(crate) mod tls;
pub(crate) mod url;

/// A string in standard SQL, which is how every session reads it.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
