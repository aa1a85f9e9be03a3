//! Parquet files.

mod arrays;
mod bounds;
mod chunk;
mod dictionary;
mod group;
mod int96;
mod lane;
mod page;
mod plain;
mod read;
mod stored;
#[cfg(test)]
mod tests;
mod unpack;
mod write;

pub(super) use read::source;
pub(super) use write::format;

/// The Arrow field metadata that names a column's type, where Parquet's own types cannot.
const TYPE_KEY: &str = "cofferdam:type";
