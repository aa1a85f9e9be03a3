//! One way to run a statement on either database that can hold the run state.
//!
//! A statement is written once, with `$1` for a parameter.

use std::borrow::Cow;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, Row, ToSql, params_from_iter};

#[cfg(feature = "postgres-state")]
use super::postgres::{self, ServerTuple};

/// What either driver gives.
pub(super) type Answer<T> = Result<T, Box<dyn std::error::Error>>;

pub(super) enum Database {
    Sqlite(Connection),
    #[cfg(feature = "postgres-state")]
    Postgres(sqlx::PgConnection),
}

#[cfg(not(feature = "postgres-state"))]
pub(super) trait ServerTuple {}
#[cfg(not(feature = "postgres-state"))]
impl<T> ServerTuple for T {}

/// A tuple that a row can be read as.
pub(super) trait Tuple: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error> + ServerTuple {}

impl<T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error> + ServerTuple> Tuple for T {}

pub(super) enum Param<'a> {
    Text(Option<Cow<'a, str>>),
    Bytes(Option<&'a [u8]>),
    Integer(i64),
    Flag(bool),
}

macro_rules! params_from {
    ($($from:ty => |$value:ident| $param:expr,)*) => {$(
        impl<'a> From<$from> for Param<'a> {
            fn from($value: $from) -> Self {
                $param
            }
        }
    )*};
}

params_from! {
    &'a str => |text| Some(text).into(),
    &'a String => |text| text.as_str().into(),
    String => |text| Self::Text(Some(text.into())),
    Option<&'a str> => |text| Self::Text(text.map(Cow::from)),
    Option<&'a [u8]> => |bytes| Self::Bytes(bytes),
    i64 => |number| Self::Integer(number),
    u32 => |number| Self::Integer(number.into()),
    usize => |number| Self::Integer(number as i64),
    bool => |flag| Self::Flag(flag),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::state::database::Param::from($value)),*] };
}
pub(super) use params;

impl ToSql for Param<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Text(text) => text.as_deref().into(),
            Self::Bytes(bytes) => (*bytes).into(),
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Flag(flag) => ValueRef::Integer((*flag).into()),
        }))
    }
}

/// To SQLite `$2` is a name, and takes the first value if it comes first.
fn prepare<'a>(connection: &'a Connection, sql: &str) -> rusqlite::Result<CachedStatement<'a>> {
    connection.prepare_cached(&sql.replace('$', "?"))
}

impl Database {
    pub fn is_sqlite(&self) -> bool {
        matches!(self, Self::Sqlite(_))
    }

    /// Runs statements that take no parameters.
    pub fn script(&mut self, sql: &'static str) -> Answer<()> {
        match self {
            Self::Sqlite(connection) => Ok(connection.execute_batch(sql)?),
            #[cfg(feature = "postgres-state")]
            Self::Postgres(connection) => Ok(postgres::script(connection, sql)?),
        }
    }

    /// Gives the number of rows that it changed.
    pub fn count(&mut self, sql: &str, params: &[Param<'_>]) -> Answer<u64> {
        match self {
            Self::Sqlite(connection) => Ok(prepare(connection, sql)?.execute(params_from_iter(params))? as u64),
            #[cfg(feature = "postgres-state")]
            Self::Postgres(connection) => Ok(postgres::count(connection, sql, params)?),
        }
    }

    pub fn execute(&mut self, sql: &str, params: &[Param<'_>]) -> Answer<()> {
        self.count(sql, params).map(drop)
    }

    pub fn rows<T: Tuple>(&mut self, sql: &str, params: &[Param<'_>]) -> Answer<Vec<T>> {
        match self {
            Self::Sqlite(connection) => Ok(prepare(connection, sql)?
                .query_map(params_from_iter(params), |row| row.try_into())?
                .collect::<Result<_, _>>()?),
            #[cfg(feature = "postgres-state")]
            Self::Postgres(connection) => Ok(postgres::rows(connection, sql, params)?),
        }
    }

    pub fn column<T>(&mut self, sql: &str, params: &[Param<'_>]) -> Answer<Vec<T>>
    where
        (T,): Tuple,
    {
        Ok(self.rows::<(T,)>(sql, params)?.into_iter().map(|(value,)| value).collect())
    }

    /// The answer to a query that always has one.
    pub fn value<T>(&mut self, sql: &str, params: &[Param<'_>]) -> Answer<T>
    where
        (T,): Tuple,
    {
        Ok(self.column(sql, params)?.pop().ok_or("a record is missing")?)
    }

    /// Does `work` in one durable transaction.
    pub fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Answer<T>) -> Answer<T> {
        self.between(if self.is_sqlite() { "BEGIN IMMEDIATE" } else { "BEGIN" }, "COMMIT", work)
    }

    /// The same, without waiting for the disk. It outlasts a kill, and becomes durable with the next one that is.
    pub fn hasty_transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Answer<T>) -> Answer<T> {
        if !self.is_sqlite() {
            return self.transaction(work);
        }
        let done =
            self.between("PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE", "COMMIT; PRAGMA synchronous = FULL", work);
        done.or_else(|error| self.script("PRAGMA synchronous = FULL").and(Err(error)))
    }

    fn between<T>(
        &mut self,
        begin: &'static str,
        commit: &'static str,
        work: impl FnOnce(&mut Self) -> Answer<T>,
    ) -> Answer<T> {
        self.script(begin)?;
        let done = work(self).and_then(|done| self.script(commit).map(|()| done));
        if done.is_err() {
            // The first error is the one that matters.
            let _ = self.script("ROLLBACK");
        }
        done
    }
}
