//! Sources and sinks on SQL servers, over one driver for each system.

mod alter;
mod catalogue;
mod connector;
pub(crate) mod driver;
pub(crate) mod eviction;
mod followed;
mod follower;
mod ledger;
mod load;
mod lot;
mod pool;
mod ranges;
mod sink;
mod source;
pub(crate) mod stream;
pub(crate) mod tls;
pub(crate) mod url;

use cofferdam_core::{Error, ErrorKind, Result};
pub(crate) use connector::{Driver, is_same_system};
use driver::{Server, TableName};
pub use followed::{Catalogue, Selection};
pub(crate) use ledger::PREFIX as OWN_PREFIX;
use pool::Pool;

/// A string in standard SQL, which is how every session reads it.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A name in standard SQL.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn quoted(server: &dyn Server, table: &TableName) -> String {
    format!("{}.{}", server.quote(&table.schema), server.quote(&table.name))
}

fn quoted_list<'a>(server: &dyn Server, names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| server.quote(name)).collect::<Vec<_>>().join(", ")
}

/// Reads `table` or `schema.table`. Double quotes or backticks keep a dot within a name.
fn table_name(text: &str, home_schema: &str) -> TableName {
    let (mut parts, mut quote, mut chars) = (vec![String::new()], None, text.chars().peekable());
    while let Some(c) = chars.next() {
        let (is_first, part) = (parts.len() == 1, parts.last_mut().expect("there is a part"));
        match quote {
            None if matches!(c, '"' | '`') && part.is_empty() => quote = Some(c),
            None if c == '.' && is_first => parts.push(String::new()),
            Some(open) if c == open && chars.next_if_eq(&open).is_none() => quote = None,
            _ => part.push(c),
        }
    }
    let name = parts.pop().unwrap_or_default();
    TableName { schema: parts.pop().unwrap_or_else(|| home_schema.to_owned()), name }
}

/// Blames a server's refusal, while a job is planned, on one of its settings.
fn blame(setting: &'static str) -> impl Fn(Error) -> Error {
    move |error| match error.kind {
        ErrorKind::Passing => error,
        _ => Error { kind: ErrorKind::Job, setting: vec![setting.into()], ..error },
    }
}

/// Those of the login's own schema come first, by their bare names.
fn table_names(server: &dyn Server) -> Result<Vec<String>> {
    let mut session = server.connect().map_err(blame("url"))?;
    let home = session.home().map_err(blame("url"))?;
    let mut tables = session.tables()?;
    tables.retain(|table| !table.name.starts_with(ledger::PREFIX));
    tables.sort_by_key(|table| table.schema != home.schema);
    let name = |TableName { schema, name }| if schema == home.schema { name } else { format!("{schema}.{name}") };
    Ok(tables.into_iter().map(name).collect())
}
