//! The `source` and `sink` sections of a job. The comments here are the user's reference.

use std::borrow::Cow;
use std::num::{NonZeroU8, NonZeroU32, NonZeroUsize};

use cofferdam_core::{Error, Field, Result, Type, can_cast};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

/// Where rows come from.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceSettings {
    #[schemars(description = crate::connector::describe_urls(false))]
    #[serde(default)]
    pub url: String,
    /// The name of an entry of `connections.yaml`, in place of `url`.
    pub connection: Option<String>,
    /// Servers: further urls or connection names, whose tables are read like those of the first. One with tables of its own is written as `{ url: …, tables: […] }`.
    pub shards: Option<Vec<Shard>>,
    /// The types of some columns, in place of what is inferred or declared.
    #[schemars(with = "Option<IndexMap<String, String>>")]
    pub types: Option<IndexMap<String, Type>>,
    /// Databases: the table to read.
    pub table: Option<String>,
    /// Elasticsearch and OpenSearch: the index or alias to read.
    pub index: Option<String>,
    /// Databases: several tables, by name or by a pattern with `*` and `?`, such as `shop_*.orders_*`. One that starts with `!` leaves tables out.
    pub tables: Option<Vec<String>>,
    /// Servers: the columns or SQL expressions to read from `table`. By default all columns.
    pub columns: Option<Vec<String>>,
    /// Servers: the column by whose ranges the table is read in parallel. By default the primary key.
    pub split_key: Option<String>,
    /// MySQL and PostgreSQL: about how many rows a split has. By default 10,000 to 250,000. A table has at most 10,000 splits.
    pub split_rows: Option<NonZeroUsize>,
    /// Databases: a column that grows with every change. Each run reads only from where the last one ended.
    pub cursor: Option<String>,
    /// Databases: how far before that point to read again, for rows that were committed late. The default is `5m` for a time and 1000 for a number.
    pub lookback: Option<String>,
    /// Servers: whether to copy the tables and then keep applying their changes.
    pub follow: Option<bool>,
    /// MySQL, with `follow`: whether to follow tables although foreign keys change their rows without the binlog showing it. Those changes do not arrive.
    pub ignore_cascades: Option<bool>,
    /// Whether to call the columns `column_1`, `column_2` and so on, whatever their names are.
    pub numbered: Option<bool>,
    pub generate: Option<crate::generated::Generate>,
    /// The time zone of the source's timestamps that have none, such as `Asia/Shanghai`. They become instants.
    pub time_zone: Option<String>,
    /// MySQL and PostgreSQL: `SET` statements for each connection. They can give `where`, `columns` and `query` another time zone or `sql_mode`.
    pub session: Option<Vec<String>>,
    /// Databases: a query to read in place of a table.
    pub query: Option<String>,
    /// Databases, Elasticsearch and OpenSearch: the SQL condition that the rows must meet.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Files: the format. By default the extension tells it.
    pub format: Option<Format>,
    /// Files: whether a folder that the url names or matches stands for all files under it that are not empty.
    pub recursive: Option<bool>,
    /// Text files: `gzip`, `zstd`, `bzip2`, `zip` or `none`. By default the extension tells it.
    pub compression: Option<Compression>,
    /// Text files: the character encoding, such as `windows-1252` or `gbk`. By default UTF-8, or what a byte order mark says.
    pub encoding: Option<String>,
    /// CSV: the character between fields. By default the header tells which of `,` `;` `|` and tab it is.
    pub delimiter: Option<String>,
    /// CSV: the character around fields that hold delimiters or line breaks, or `none`. The default is `"`.
    pub quote: Option<String>,
    /// CSV: whether the first row names the columns, as it does by default. If not, they are `column_1`, `column_2` and so on.
    pub header: Option<bool>,
    /// CSV: how many lines stand above the table.
    pub skip_rows: Option<u64>,
    /// CSV: whether to leave out rows in which every field is empty. By default they are rows of NULLs.
    pub skip_empty_rows: Option<bool>,
    /// CSV: the texts that stand for NULL as an empty field does, such as `['NULL', '\N']`.
    #[serde(default, deserialize_with = "null_markers")]
    pub nulls: Option<Vec<String>>,
    /// CSV: whether to remove the spaces around values that are not in quotes.
    pub trim: Option<bool>,
    /// CSV: whether every column that `types` does not name is a string, in which an empty field is the empty string.
    pub literal: Option<bool>,
    /// CSV: whether numbers are written as `1,5`.
    pub decimal_comma: Option<bool>,
    /// CSV: how to read a date such as `01/02/2024`. By default it is text.
    pub date_order: Option<DateOrder>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a shard is a url, a connection's name, or `url` or `connection` with a list of `tables` or a `query`"
)]
#[schemars(inline)]
pub enum Shard {
    Alike(String),
    Apart {
        /// The server.
        url: Option<String>,
        /// The name of an entry of `connections.yaml`, in place of `url`.
        connection: Option<String>,
        /// Its tables, in place of those of the first.
        tables: Option<Vec<String>>,
        /// Its query, in place of that of the first.
        query: Option<String>,
    },
}

impl SourceSettings {
    /// The settings by which one of the `shards` is read. A `connection` is not yet looked up.
    pub fn of_shard(&self, shard: &Shard) -> Self {
        let alike = |url: Option<&String>, connection: Option<&String>| Self {
            url: url.cloned().unwrap_or_default(),
            connection: connection.cloned(),
            shards: None,
            ..self.clone()
        };
        match shard {
            Shard::Alike(url) if crate::has_tables(url) || crate::is_remote(url) => alike(Some(url), None),
            Shard::Alike(name) => alike(None, Some(name)),
            Shard::Apart { url, connection, tables: None, query: None } => alike(url.as_ref(), connection.as_ref()),
            Shard::Apart { url, connection, tables, query } => Self {
                table: None,
                tables: tables.clone(),
                query: query.clone(),
                ..alike(url.as_ref(), connection.as_ref())
            },
        }
    }

    /// `fields` with the `types` that the job chose, to which they can be cast.
    pub fn retyped(&self, mut fields: Vec<Field>) -> Result<Vec<Field>> {
        for (name, ty) in self.types.iter().flatten() {
            let refuse = |why| Error::job(why).at(name).at("types");
            let at = Field::find(&fields, name).map_err(refuse)?;
            if !can_cast(&fields[at].ty, ty) {
                return Err(refuse(format!("column `{name}` is {}, which cannot be read as {ty}", fields[at].ty)));
            }
            fields[at].ty = ty.clone();
        }
        Ok(fields)
    }
}

/// Where rows go.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SinkSettings {
    #[schemars(description = crate::connector::describe_urls(true))]
    #[serde(default)]
    pub url: String,
    /// The name of an entry of `connections.yaml`, in place of `url`.
    pub connection: Option<String>,
    /// What to do about rows that the target already holds. The default is `insert`, or `upsert` with a `cursor`, with `follow`, or for a search engine.
    pub mode: Option<Mode>,
    /// Databases, MaxCompute and Alibaba Cloud OpenSearch: the table to write. In a database it is created if it is missing. By default `${table_name}`, or the name of the source's file; with `follow` and `tables`, `${source_database_name}_${table_name}`.
    pub table: Option<String>,
    /// Databases and search engines: the columns that identify a row. By default the target's primary key, or else the source's.
    pub key: Option<Vec<String>>,
    /// Servers, Elasticsearch and OpenSearch: with `mode: overwrite`, the SQL condition of the rows to replace. By default all.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// MySQL and PostgreSQL: `SET` statements for each connection. The time zone, character set and `sql_mode` stay cofferdam's.
    pub session: Option<Vec<String>>,
    /// Databases: statements to run once, after the source is seen to be readable and before any row is written.
    pub pre_sql: Option<Vec<String>>,
    /// Databases: statements to run once, after all tables have been written.
    pub post_sql: Option<Vec<String>>,
    /// Files: the format. By default the extension tells it.
    pub format: Option<Format>,
    /// Files: `gzip`, `zstd`, `none`, for text `bzip2` or, for Parquet, `snappy`, which is its default. For text the extension tells it.
    pub compression: Option<Compression>,
    /// Files with a `*` in their name: the size, such as `128MiB`, before which another file is started.
    pub max_file_size: Option<String>,
    /// Files with a `*` in their name: the columns whose values name folders, as in `day=2026-01-31/`.
    pub partition_by: Option<Vec<String>>,
    /// Files with a `*` in their name: whether to add files to those that are there.
    pub append: Option<bool>,
    /// CSV: the character between fields. By default a comma, or a tab for TSV.
    pub delimiter: Option<String>,
    /// CSV: whether the first row names the columns, as it does by default.
    pub header: Option<bool>,
    /// CSV: the character encoding, UTF-8 by default. A row with a character that it cannot hold is dirty.
    pub encoding: Option<String>,
    /// CSV: what stands for NULL. By default nothing does.
    pub null_text: Option<String>,
    /// CSV: whether only a value that holds the delimiter or a line break gets quotes. Text that equals `null_text` then reads as NULL.
    pub bare: Option<bool>,
    /// CSV: whether to write for Excel and its like: text that looks like a formula gets a leading `'`, lines end in CRLF, and UTF-8 has a byte order mark.
    pub spreadsheet: Option<bool>,
    /// Elasticsearch and OpenSearch: the index or alias to write. It is created if it is missing. By default `${source_database_name}_${table_name}`, or the name of the source's file.
    pub index: Option<String>,
    /// Search engines: the field types of some columns, each a name such as `keyword` or a whole field mapping.
    pub types: Option<IndexMap<String, Definition>>,
    /// Elasticsearch and OpenSearch: the same for all columns of a type, such as `decimal`, `varchar` or `tinyint(1)`.
    pub source_types: Option<IndexMap<String, Definition>>,
    /// Elasticsearch and OpenSearch: the primary shards of a new index. By default the server decides.
    pub shards: Option<NonZeroU32>,
    /// Elasticsearch and OpenSearch: the replicas of a new index. By default the server decides.
    pub replicas: Option<u32>,
    /// Elasticsearch and OpenSearch: what a new index does with columns that come later. The default is `true`.
    pub dynamic: Option<Dynamic>,
    /// Elasticsearch and OpenSearch: the body of the request that creates the index, with its `settings`, `mappings` and `aliases`.
    pub create: Option<Definition>,
    /// Elasticsearch and OpenSearch: an alias that the index gets once all its rows are written.
    pub alias: Option<String>,
    /// Elasticsearch and OpenSearch: whether all other indexes lose that alias in the same step.
    pub exclusive_alias: Option<bool>,
    /// Elasticsearch and OpenSearch: how many bulk requests are on their way to a server at once. The default is 4.
    pub requests: Option<NonZeroU8>,
    /// Alibaba Cloud OpenSearch: the field that takes each column, in the columns' order. By default the one of the same name.
    pub columns: Option<Vec<String>>,
    /// Alibaba Cloud OpenSearch: what is done with each row. The default is `add`.
    pub command: Option<Command>,
    /// Alibaba Cloud OpenSearch: the most documents in a push, up to 1000. The default is 300.
    pub batch_size: Option<NonZeroUsize>,
    /// Alibaba Cloud OpenSearch: whether the rows of a push that the service refuses are kept as dirty. By default the run fails.
    pub ignore_write_error: Option<bool>,
    /// MaxCompute: the partition to write, such as `pt=20260131/region=east`. It is created if it is missing.
    pub partition: Option<String>,
    /// Set by the engine for a job that follows its source, whose file is then a change log.
    #[serde(skip)]
    pub follows: bool,
    /// Set by the engine for a job that has no other target, so that all columns that it names are this one's.
    #[serde(skip)]
    pub is_alone: bool,
}

/// A part of a job that is passed on to a server, as JSON text.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename = "Json")]
pub struct Definition(pub String);

impl JsonSchema for Definition {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Definition".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "object"] })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dynamic {
    /// They are mapped, and can be searched.
    True,
    /// They are stored, and cannot be searched.
    False,
    /// They are refused.
    Strict,
    /// They become runtime fields. Only Elasticsearch has these.
    Runtime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    /// Replace the whole document of its key, or add it.
    Add,
    /// Change the given fields of the document of its key.
    Update,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Add rows. A row whose key exists is dirty, and a file that exists is refused.
    #[default]
    Insert,
    /// Add rows, and update those whose key exists.
    Upsert,
    /// Add rows, and leave out those whose key exists.
    Ignore,
    /// Replace the file, or all the rows of the table.
    Overwrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Tsv,
    /// One object a line.
    #[serde(alias = "ndjson")]
    Jsonl,
    /// One array of objects.
    Json,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Zip,
    Snappy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
}

/// In YAML a bare `NULL` is no value at all, which must not pass for a setting that was left out.
fn null_markers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    match Vec::deserialize(deserializer)? {
        markers if markers.is_empty() => {
            Err(de::Error::custom("`nulls` takes a list of texts in quotes, such as ['NULL']"))
        }
        markers => Ok(Some(markers)),
    }
}

/// Settings that the engine acts on, whatever the connector.
const EVERYWHERE: [&str; 8] =
    ["url", "numbered", "connection", "cursor", "lookback", "follow", "ignore_cascades", "time_zone"];

/// Refuses each setting that is given but not among `allowed`, so that none is silently ignored.
pub(crate) fn allow_only(settings: &impl Serialize, what: &str, allowed: &[&str]) -> Result<()> {
    let settings = serde_json::to_value(settings).unwrap_or_default();
    let mut given = settings
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| !value.is_null() && !EVERYWHERE.contains(&key.as_str()));
    match given.find(|(key, _)| !allowed.contains(&key.as_str())) {
        Some((key, _)) => Err(Error::job(format!("`{key}` does not apply to {what}")).at(key)),
        None => Ok(()),
    }
}
