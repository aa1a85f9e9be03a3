//! The driver for MySQL and MariaDB.

mod alter;
mod binlog;
mod bounds;
mod catalogue;
mod decode;
mod delete;
mod dialect;
mod duplicates;
mod encode;
mod fault;
mod json;
mod literal;
mod login;
mod native;
mod options;
mod session;
#[cfg(test)]
mod tests;
mod tokens;
mod unmapped;
mod values;
mod wire;
mod write;
mod zero_date;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cofferdam_core::{Batch, ChangeLog, Field, NativeType, Result, Type, Value};

use self::dialect::Dialect;
use self::fault::Fault;
use self::options::Options;
use self::session::MysqlSession;
use crate::sql::Driver;
use crate::sql::driver::{Encoded, Server, Session, SqlColumn, TableName, Target};
use crate::{Naming, Profile, SourceSettings};

const SYSTEM: &str = "mysql";
const LOCK_WAIT: Duration = Duration::from_millis(1500);

#[derive(Clone)]
struct Mysql {
    options: Arc<Options>,
    /// Known from the first connection on. A table is looked for before it is declared or written.
    dialect: OnceLock<Arc<Dialect>>,
}

pub(crate) const DRIVER: Driver = Driver {
    profile: Profile {
        address: Some(crate::Address { port: Some("3306"), database: Some("Database"), ..crate::Address::LOGIN }),
        ..Profile::new("MySQL or MariaDB", &["mysql://", "mariadb://"], Naming::Schemas, "database|server|mysql")
    },
    server,
};

fn server(url: &str) -> Result<Arc<dyn Server>> {
    Ok(Arc::new(Mysql { options: Options::parse(url)?.into(), dialect: OnceLock::new() }))
}

fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn quote_table(table: &TableName) -> String {
    format!("{}.{}", quote(&table.schema), quote(&table.name))
}

impl Mysql {
    fn open(&self) -> Result<MysqlSession> {
        let opened = MysqlSession::open(&self.options, &self.dialect);
        opened.map_err(|error| error.within(format_args!("cannot connect to {}", self.address())))
    }

    fn dialect(&self) -> Arc<Dialect> {
        self.dialect.get().cloned().unwrap_or_default()
    }

    /// A session that keeps writers off `tables` for as long as it lasts, if it can be had within
    /// [`LOCK_WAIT`]. `FLUSH TABLES WITH READ LOCK` would not do: even after it has timed out, it stalls
    /// each table until the longest query on it ends.
    fn lock(&self, tables: &[TableName]) -> Result<Option<MysqlSession>> {
        let list: Vec<_> = tables.iter().map(|table| format!("{} READ", quote_table(table))).collect();
        let mut session = self.open()?;
        // The server ends the lock itself if this process should stall while it holds it.
        session.execute("SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, wait_timeout = 2")?;
        let id = session.wire.texts::<1>("SELECT CONNECTION_ID()")?.concat().concat();
        // Those timeouts hold for each table, and this one for their sum.
        session.wire.stream().socket.set_read_timeout(Some(LOCK_WAIT)).map_err(Fault::from)?;
        match session.wire.execute(&format!("LOCK TABLES {}", list.join(", "))) {
            Ok(_) => return Ok(Some(session)),
            Err(Fault::Server { .. }) => {}
            Err(Fault::Other(_)) => drop(self.open()?.execute(&format!("KILL {id}"))),
        }
        Ok(None)
    }
}

impl Server for Mysql {
    fn system(&self) -> &'static str {
        SYSTEM
    }

    fn address(&self) -> String {
        self.options.address()
    }

    fn reads_as_null(&self, ty: &Type) -> bool {
        self.options.nulls_zero_dates && matches!(ty, Type::Date | Type::Timestamp(_) | Type::TimestampTz(_))
    }

    fn connect(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(self.open()?))
    }

    fn mark(&self, session: &mut dyn Session, mark: i64) -> Result<()> {
        session.execute(&format!("DO GET_LOCK('cofferdam {mark}', 0)"))
    }

    fn end_marked(&self, session: &mut dyn Session, mark: i64) -> Result<bool> {
        let holder = |session: &mut dyn Session| {
            let found = session.query(&format!("SELECT IS_USED_LOCK('cofferdam {mark}')"));
            found.map(|rows| rows.into_iter().flatten().flatten().next())
        };
        let Some(id) = holder(session)? else { return Ok(false) };
        match session.execute(&format!("KILL {id}")) {
            // It may have ended by itself meanwhile.
            Err(error) if holder(session)?.is_some() => Err(error),
            _ => Ok(true),
        }
    }

    fn snapshot(&self, count: usize, tables: &[TableName]) -> Result<(Vec<Box<dyn Session>>, bool)> {
        let mut sessions = self.connect_many(count)?;
        let lock = if count > 1 && !tables.is_empty() { self.lock(tables)? } else { None };
        let begin =
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
        sessions.iter_mut().try_for_each(|session| session.execute(begin))?;
        let was_held = lock.is_some_and(|mut lock| lock.execute("UNLOCK TABLES").is_ok());
        Ok((sessions, count == 1 || was_held))
    }

    fn change_log(&self, reader: &str, settings: &SourceSettings) -> Result<Box<dyn ChangeLog>> {
        Ok(Box::new(binlog::Binlog::new(self.clone(), reader, settings)))
    }

    fn quote(&self, name: &str) -> String {
        quote(name)
    }

    fn literal(&self, value: &Value<'_>) -> String {
        literal::literal_of(value)
    }

    fn declare(&self, field: &Field, native: Option<&NativeType>, in_key: bool) -> SqlColumn {
        native::column(&field.name, self.dialect().declare(field, native, in_key), field.nullable)
    }

    fn room(&self, column: &SqlColumn) -> Option<u64> {
        alter::room(column)
    }

    fn create_like(&self, new: &str, like: &str) -> String {
        format!("CREATE TABLE {new} LIKE {like}")
    }

    fn encode(&self, target: &Target, batch: &Batch) -> Encoded {
        encode::encode(target, batch, self.dialect().is_mariadb)
    }
}
