//! Sources and sinks on SQL servers, over one driver for each system.

pub(crate) mod driver;

/// A string in standard SQL, which is how every session reads it.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
