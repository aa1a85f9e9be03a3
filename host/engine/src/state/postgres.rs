//! The connection to a run state in PostgreSQL.

use std::sync::LazyLock;
use std::time::Duration;

use cofferdam_core::{Context, Error, Result};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Arguments, AssertSqlSafe, Connection, FromRow, PgConnection};

use super::database::{Database, Param};
use crate::public;

const CONNECT_TIME: Duration = Duration::from_secs(30);

/// The keepalives release the locks of a machine that has vanished.
const SETTINGS: &str = "SET search_path = cofferdam; SET statement_timeout = 0; SET lock_timeout = 0; \
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning; \
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3";

pub(super) trait ServerTuple: for<'r> FromRow<'r, PgRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, PgRow> + Send + Unpin> ServerTuple for T {}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("the process can poll sockets")
    });
    RUNTIME.block_on(work)
}

pub(super) fn connect(url: &str) -> Result<Database> {
    let cannot = || format!("cannot open the run state in {}", public(url));
    let connected = block_on(async { tokio::time::timeout(CONNECT_TIME, PgConnection::connect(url)).await });
    let connected = connected.map_err(|_| Error::fatal("the server does not answer").within(cannot()))?;
    let mut database = Database::Postgres(connected.context(cannot)?);
    database.script(SETTINGS).context(cannot)?;
    Ok(database)
}

fn arguments(params: &[Param<'_>]) -> sqlx::Result<PgArguments> {
    let mut all = PgArguments::default();
    let add = |param: &Param<'_>| match param {
        // Its text cannot hold NUL, which only a name or a message can bring this far.
        Param::Text(text) => all.add(text.as_ref().map(|text| text.replace('\0', "\u{FFFD}"))),
        Param::Bytes(bytes) => all.add(bytes),
        Param::Integer(number) => all.add(number),
        Param::Flag(flag) => all.add(flag),
    };
    params.iter().try_for_each(add).map_err(sqlx::Error::Encode)?;
    Ok(all)
}

pub(super) fn script(connection: &mut PgConnection, sql: &'static str) -> sqlx::Result<()> {
    block_on(sqlx::raw_sql(sql).execute(connection)).map(drop)
}

pub(super) fn count(connection: &mut PgConnection, sql: &str, params: &[Param<'_>]) -> sqlx::Result<u64> {
    Ok(block_on(sqlx::query_with(AssertSqlSafe(sql), arguments(params)?).execute(connection))?.rows_affected())
}

pub(super) fn rows<T: ServerTuple>(
    connection: &mut PgConnection,
    sql: &str,
    params: &[Param<'_>],
) -> sqlx::Result<Vec<T>> {
    block_on(sqlx::query_as_with(AssertSqlSafe(sql), arguments(params)?).fetch_all(connection))
}
