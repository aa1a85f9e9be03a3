//! Sources and sinks, one folder for each system. Nothing here knows about WebAssembly.

mod alibaba_search;
mod alterations;
mod connector;
pub mod fence;
mod files;
mod generated;
mod http;
mod matching;
mod maxcompute;
mod mysql;
mod net_effect;
mod opening;
mod patterns;
mod postgres;
mod search;
mod settings;
mod sql;
mod sqlite;

use connector::Connector;
pub use connector::{Address, Naming, Profile, has_tables, naming, profiles, schemes};
pub use files::{has_files, is_remote, refuse_remote_log, split_options, without_options, written_files};
pub use opening::{CatalogueColumn, Connectors, SourceTable};
pub use patterns::matches;
pub use search::index_name;
pub use settings::{Compression, DateOrder, Format, Mode, Shard, SinkSettings, SourceSettings};
pub use sql::eviction::Registrar;
pub use sql::{Catalogue, Selection, identifier, literal};

/// In the order in which the console offers them.
const CONNECTORS: &[&dyn Connector] = &[
    &mysql::DRIVER,
    &postgres::DRIVER,
    &sqlite::Sqlite,
    &search::Vendor::Elasticsearch,
    &search::Vendor::OpenSearch,
    &alibaba_search::AlibabaSearch,
    &maxcompute::MaxCompute,
    &generated::Nowhere,
    &files::Files,
];
