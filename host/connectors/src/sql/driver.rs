//! What a database server's driver provides. All else about SQL sources and sinks is shared.

use cofferdam_core::{Batch, ChangeLog, Error, Field, NativeType, Rejection, Result, Value, side_by_side};

use crate::{Mode, SourceSettings};

/// One server and login. No message of a driver may hold the password.
pub(crate) trait Server: Send + Sync {
    /// The same for all servers whose native types are interchangeable.
    fn system(&self) -> &'static str;

    /// The host and port.
    fn address(&self) -> String;

    /// Whether some value of this type is read as NULL, even from a column that can hold no NULL.
    fn reads_as_null(&self, _ty: &cofferdam_core::Type) -> bool {
        false
    }

    /// A session in UTC and UTF-8, in which a backslash in a string is plain text, bad values are
    /// errors, and no timeout ends a slow read or an idle transaction.
    fn connect(&self) -> Result<Box<dyn Session>>;

    /// Each login takes several round trips, so they are made side by side.
    fn connect_many(&self, count: usize) -> Result<Vec<Box<dyn Session>>> {
        side_by_side(0..count, count, |_| self.connect()).into_iter().collect()
    }

    /// `count` read-only sessions within a transaction. The flag says that they all see one snapshot
    /// of `tables`, which are those that they will read, and none for a query.
    fn snapshot(&self, count: usize, tables: &[TableName]) -> Result<(Vec<Box<dyn Session>>, bool)>;

    /// The server's log of changes. `reader` is a few lower-case letters, digits and `_` that tell
    /// one job from all others, in every run.
    fn change_log(&self, _reader: &str, _settings: &SourceSettings) -> Result<Box<dyn ChangeLog>> {
        Err(Error::job("this server cannot be followed"))
    }

    /// Has a session hold a lock by which others can find it, for as long as it lasts.
    fn mark(&self, session: &mut dyn Session, mark: i64) -> Result<()>;

    /// Tells the session with a mark to end, and says whether there was one.
    fn end_marked(&self, session: &mut dyn Session, mark: i64) -> Result<bool>;

    fn quote(&self, name: &str) -> String;

    /// SQL that compares with a column of its type as exactly this value, in any session.
    fn literal(&self, value: &Value<'_>) -> String;

    /// The column of a new table that holds all values of `field`. `native` is the type that it had
    /// in the source, which may be of another system.
    fn declare(&self, field: &Field, native: Option<&NativeType>, in_key: bool) -> SqlColumn;

    /// Makes the types of newly declared columns, where the database does not have them yet.
    fn provide(&self, _session: &mut dyn Session, _columns: &[SqlColumn]) -> Result<()> {
        Ok(())
    }

    /// For a type with a length or a precision, a number that is greater where a column holds more
    /// values of its [`Field`]'s type.
    fn room(&self, column: &SqlColumn) -> Option<u64>;

    /// Makes an empty table with the columns, defaults, checks and unique keys of another. Both
    /// names are quoted.
    fn create_like(&self, new: &str, like: &str) -> String;

    /// A statement whose commit need not wait for the disk, since a later one will.
    fn in_haste(&self, statement: &str) -> String {
        statement.to_owned()
    }

    /// Inserts all rows of one table into another, also into columns that number themselves. All
    /// names are quoted, and `columns` is a list.
    fn insert_all(&self, into: &str, columns: &str, from: &str) -> String {
        format!("INSERT INTO {into} ({columns}) SELECT {columns} FROM {from}")
    }

    /// Turns a batch into what [`Session::write`] sends. Workers call this at the same time.
    fn encode(&self, target: &Target, batch: &Batch) -> Encoded;
}

/// One connection. An error of the kind `Passing` means that trying again later may help: a lost
/// or refused connection, a server that is shutting down or starting, a deadlock.
pub(crate) trait Session: Send {
    /// Runs one or more statements, and ignores their rows.
    fn execute(&mut self, sql: &str) -> Result<()>;

    /// Runs a job's `session`, and then takes back whatever would change a value. A reader keeps its time zone and dialect.
    fn adopt(&mut self, statements: &[String], is_reader: bool) -> Result<()>;

    /// The rows of a small result, as text.
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>>;

    /// The database of the URL, and the schema in which a bare table name is looked up.
    fn home(&mut self) -> Result<Home>;

    /// The tables and views of all schemas but the system's own, in order, without partitions.
    fn tables(&mut self) -> Result<Vec<TableName>>;

    fn has_table(&mut self, name: &TableName) -> Result<bool>;

    fn table(&mut self, name: &TableName) -> Result<Option<Table>>;

    /// The foreign keys that point at a table. MariaDB opens all its tables to find them.
    fn references(&mut self, name: &TableName) -> Result<References>;

    /// The name and the comment of each column of a table. A comment may be empty.
    fn comments(&mut self, table: &TableName) -> Result<Vec<[String; 2]>>;

    /// The columns of a query, without running it.
    fn describe(&mut self, select: &str) -> Result<Vec<SqlColumn>>;

    /// The privileges that the login lacks in order to write `table`, or to create it if it is
    /// missing, each as the statement that grants it. `helper_tables` says that it must also
    /// create and drop tables of its own in that schema, and `deletes` that it must delete rows in any mode.
    fn missing_grants(
        &mut self,
        table: &TableName,
        mode: Mode,
        helper_tables: bool,
        deletes: bool,
    ) -> Result<Vec<String>>;

    /// Values of `key` that cut the rows into about `parts` runs of like size however skewed the
    /// key is, in the server's own order, without repeats or NULLs. Each is a SQL literal for each
    /// column, which means exactly that value in any later session.
    fn bounds(&mut self, rows: &Rows<'_>, key: &[SqlColumn], parts: usize) -> Result<Vec<Vec<String>>>;

    /// Starts a query whose columns are `columns`, as [`Session::describe`] gave them.
    /// `to_same_system` tells for each column whether it goes untouched to this system, and so may
    /// have values that no other can hold, such as a zero date.
    fn start_read(&mut self, select: &str, columns: &[SqlColumn], to_same_system: &[bool]) -> Result<()>;

    /// The next rows of that query, about `bytes` of them, in memory that does not grow with the
    /// size of the result. After `None` the session is free again.
    fn read(&mut self, bytes: usize) -> Result<Option<RawRows>>;

    /// Writes `count` consecutive rows of an [`Encoded`] within the open transaction, all or none.
    /// Of rows with one key, an upsert keeps the last and an ignore the first. It gives the number
    /// that were ignored. After a refusal the transaction is as it was before, and can go on.
    fn write(&mut self, target: &Target, rows: &[u8], count: usize) -> Result<Result<u64, Refusal>>;

    /// As [`Session::write`], but deletes the table's rows that have such values in the target's columns.
    fn delete(&mut self, target: &Target, keys: &[u8], count: usize) -> Result<Result<u64, Refusal>>;

    /// Gives a column of the quoted `table` another type, or lets it be NULL. The inner error says
    /// why its values cannot be converted.
    fn retype(&mut self, table: &str, old: &SqlColumn, new: &SqlColumn, how: Retyping) -> Result<Result<(), String>>;
}

/// What becomes of a column's values when it gets another type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retyping {
    Convert,
    DiscardValues,
    DeleteRows,
}

pub(crate) struct Home {
    pub database: String,
    /// Where a system has no schemas, its databases stand for them.
    pub schema: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableName {
    pub schema: String,
    pub name: String,
}

impl TableName {
    /// The ways in which a job may name it.
    pub fn spellings(&self, home: &Home) -> Vec<String> {
        let bare = (self.schema == home.schema).then(|| self.name.clone());
        bare.into_iter().chain([format!("{}.{}", self.schema, self.name)]).collect()
    }
}

pub(crate) struct Table {
    /// In order, without those that `SELECT *` leaves out.
    pub columns: Vec<SqlColumn>,
    pub primary_key: Vec<String>,
    /// Every set of columns that an upsert can go by, the primary key included.
    pub unique_keys: Vec<Vec<String>>,
    /// A quick estimate, which is not far too low for a table that was just filled.
    pub rows: u64,
    /// Its size on disk, with the values that are stored apart.
    pub bytes: u64,
    /// Whether a rollback undoes writes to it.
    pub is_transactional: bool,
}

pub(crate) struct References {
    pub any: bool,
    /// Deleting the table's rows would change those of another table.
    pub cascade: bool,
    /// One is from the table's own rows.
    pub from_itself: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct SqlColumn {
    /// The type in which its values are read, and to which they are cast before they are written.
    pub field: Field,
    /// Its type as `CREATE TABLE` takes it, such as `varchar(20)`.
    pub native: String,
    /// The server fills it when an insert leaves it out.
    pub has_default: bool,
    /// It is computed, and cannot be written.
    pub is_generated: bool,
}

/// Some rows of a table.
pub(crate) struct Rows<'a> {
    /// The table's quoted name, or a query in brackets with an alias.
    pub from: &'a str,
    pub is_table: bool,
    pub condition: Option<&'a str>,
    /// As [`Table::rows`], before the condition.
    pub estimate: u64,
}

/// Decodes fetched rows, on any worker.
pub(crate) type RawRows = Box<dyn FnOnce() -> Result<DecodedRows> + Send>;

pub(crate) struct DecodedRows {
    pub batch: Batch,
    /// The rows that are not in `batch` because their column's type cannot hold a value: each one's
    /// position among all the fetched rows with the reason, and the row as a JSON object.
    pub unreadable: Vec<(Rejection, Vec<u8>)>,
}

impl DecodedRows {
    /// `all` still has the unreadable rows.
    pub fn without(all: Batch, unreadable: Vec<(Rejection, Vec<u8>)>) -> Result<Self> {
        let rejected: Vec<_> = unreadable.iter().map(|(rejection, _)| rejection.clone()).collect();
        let batch = if rejected.is_empty() { all } else { all.take(&all.rows_except(&rejected))? };
        Ok(Self { batch, unreadable })
    }
}

/// Where and how rows are written.
pub(crate) struct Target {
    /// Quoted, with its schema.
    pub table: String,
    /// One for each column of the batches.
    pub columns: Vec<SqlColumn>,
    /// Never `Overwrite`, which is an insert into a staging table.
    pub mode: Mode,
    /// The columns that an upsert or ignore goes by.
    pub key: Vec<String>,
    /// The table has a unique key besides that one. A clash there is a refusal, never an update.
    pub has_other_keys: bool,
}

#[derive(Default)]
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    /// Where each row of the batch ends in `bytes`. A refused row is empty.
    pub ends: Vec<usize>,
    /// In order, the rows with a value that the server would round, cut or otherwise change
    /// without an error.
    pub refused: Vec<Rejection>,
}

/// Why the server did not take some rows.
pub(crate) struct Refusal {
    pub reason: String,
    /// The rows that it named, counted from the first that was sent, in order. If there are none,
    /// the guilty ones are found by halving.
    pub named: Vec<Rejection>,
}
