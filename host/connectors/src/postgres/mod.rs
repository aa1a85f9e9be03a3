//! The PostgreSQL driver. Rows travel by binary COPY in both directions.

mod address;
mod alter;
mod bounds;
mod catalog;
mod codec;
mod declare;
mod decode;
mod encode;
mod fault;
mod numeric;
mod replication;
mod session;
mod stream;
#[cfg(test)]
mod tests;
mod vector;
mod wire;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use cofferdam_core::{Batch, ChangeLog, Field, NativeType, Result, Type, Value, lock};
use postgres_protocol::escape::escape_identifier as quote;

use self::address::Address;
use self::session::Connection;
use crate::sql::Driver;
use crate::sql::driver::{Encoded, Server, Session, SqlColumn, TableName, Target};
use crate::sql::literal;
use crate::{Naming, Profile, SourceSettings};

const SYSTEM: &str = "postgres";
/// The server cuts a longer name without an error.
const MAX_NAME_BYTES: usize = 63;

struct Postgres {
    address: Arc<Address>,
    /// Whether the database has each type that was asked about.
    types: Mutex<HashMap<String, bool>>,
    /// As [`vector::prefix`] gave it.
    pgvector: OnceLock<Option<String>>,
}

pub(crate) const DRIVER: Driver = Driver {
    profile: Profile {
        address: Some(crate::Address { port: Some("5432"), database: Some("Database"), ..crate::Address::LOGIN }),
        ..Profile::new("PostgreSQL", &["postgres://", "postgresql://"], Naming::Schemas, "database|server|postgres")
    },
    server,
};

fn server(url: &str) -> Result<Arc<dyn Server>> {
    Ok(Arc::new(Postgres { address: Address::parse(url)?.into(), types: Mutex::default(), pgvector: OnceLock::new() }))
}

impl Postgres {
    /// If the server cannot be asked the answer is yes, so that the table fails to be made rather
    /// than being made with a lesser type.
    fn has_type(&self, native: &str) -> bool {
        let ask = || catalog::has_type(&mut Connection::open(&self.address)?, native);
        let mut types = lock(&self.types);
        *types.entry(native.into()).or_insert_with(|| ask().unwrap_or(true))
    }

    /// As with [`Postgres::has_type`], no answer counts as yes.
    fn pgvector(&self) -> Option<&str> {
        let ask = || vector::prefix(&mut Connection::open(&self.address)?);
        self.pgvector.get_or_init(|| ask().unwrap_or(Some(String::new()))).as_deref()
    }
}

impl Server for Postgres {
    fn system(&self) -> &'static str {
        SYSTEM
    }

    fn address(&self) -> String {
        self.address.host_and_port()
    }

    fn connect(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(Connection::open(&self.address)?))
    }

    fn mark(&self, session: &mut dyn Session, mark: i64) -> Result<()> {
        session.execute(&format!("SELECT pg_advisory_lock({mark})"))
    }

    fn end_marked(&self, session: &mut dyn Session, mark: i64) -> Result<bool> {
        let ended = session.query(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks \
             WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = {mark}"
        ));
        Ok(!ended?.is_empty())
    }

    fn snapshot(&self, count: usize, _tables: &[TableName]) -> Result<(Vec<Box<dyn Session>>, bool)> {
        let mut sessions = self.connect_many(count)?;
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        if let Some((first, others)) = sessions.split_first_mut() {
            let name = catalog::value(first.query(&format!("{begin}; SELECT pg_export_snapshot()"))?)?;
            let join = format!("{begin}; SET TRANSACTION SNAPSHOT {}", literal(&name));
            others.iter_mut().try_for_each(|session| session.execute(&join))?;
        }
        Ok((sessions, true))
    }

    fn change_log(&self, reader: &str, _settings: &SourceSettings) -> Result<Box<dyn ChangeLog>> {
        Ok(Box::new(replication::Log::new(self.address.clone(), reader)))
    }

    fn quote(&self, name: &str) -> String {
        quote(name)
    }

    fn literal(&self, value: &Value<'_>) -> String {
        match value {
            Value::Int(_) | Value::UInt(_) | Value::Decimal(_) => value.to_string(),
            _ => literal(&value.to_string()),
        }
    }

    fn declare(&self, field: &Field, native: Option<&NativeType>, _in_key: bool) -> SqlColumn {
        match declare::vector(field, native).and_then(|name| Some(format!("{}{name}", self.pgvector()?))) {
            Some(native) => SqlColumn { field: field.clone(), native, has_default: false, is_generated: false },
            None => declare::column(field, native, &|native| self.has_type(native)),
        }
    }

    fn provide(&self, session: &mut dyn Session, columns: &[SqlColumn]) -> Result<()> {
        if !columns.iter().any(|column| matches!(column.field.ty, Type::Vector(_))) {
            return Ok(());
        }
        session.execute("CREATE EXTENSION IF NOT EXISTS vector").map_err(|error| {
            error
                .help("have a superuser run `CREATE EXTENSION vector`, or make the table yourself with a real[] column")
        })
    }

    fn room(&self, column: &SqlColumn) -> Option<u64> {
        alter::room(column)
    }

    fn create_like(&self, new: &str, like: &str) -> String {
        format!("CREATE TABLE {new} (LIKE {like} INCLUDING ALL)")
    }

    fn in_haste(&self, statement: &str) -> String {
        format!("SET LOCAL synchronous_commit = off; {statement}")
    }

    fn insert_all(&self, into: &str, columns: &str, from: &str) -> String {
        format!("INSERT INTO {into} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {from}")
    }

    fn encode(&self, target: &Target, batch: &Batch) -> Encoded {
        encode::encode(&target.columns, batch)
    }
}
