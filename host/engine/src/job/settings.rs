//! The top level of a job file. The comments here are the user's reference.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::time::Duration;

use cofferdam_connectors::{SinkSettings, SourceSettings};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::following::{ChangeRules, SchemaPolicies, TableSettings};
use super::units::{DirtyLimit, Size, Span};
use super::{MappingSettings, NodeSettings};
use crate::Level;

/// A cofferdam job: a source, a chain of nodes and a sink.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "cofferdam job")]
pub struct JobSettings {
    /// The name under which runs are recorded. By default the file's name without its extension.
    pub name: Option<String>,
    /// What the job is for.
    pub description: Option<String>,
    /// Whether the job is still being written, so that `cofferdam serve` starts it only by hand.
    #[serde(default)]
    pub draft: bool,
    pub schedule: Option<super::ScheduleSettings>,
    /// Values for `${name}` in other settings. `-p name=value` overrides them.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, super::units::Scalar>")]
    #[expect(dead_code, reason = "they are filled in before the settings are read")]
    pub(crate) params: IndexMap<String, serde::de::IgnoredAny>,
    pub source: SourceSettings,
    /// The embedding and chat models that nodes may ask, by name.
    #[serde(default)]
    pub(crate) models: IndexMap<String, super::models::ModelSettings>,
    /// The nodes that each row passes through, in order.
    #[serde(default)]
    pub(crate) transforms: Vec<NodeSettings>,
    pub sink: SinkSettings,
    #[serde(default)]
    pub(crate) mapping: MappingSettings,
    #[serde(default)]
    pub(crate) tables: Vec<TableSettings>,
    #[serde(default)]
    pub(crate) changes: ChangeRules,
    #[serde(default)]
    pub(super) schema_changes: SchemaPolicies,
    #[serde(default)]
    pub(crate) dirty: DirtySettings,
    #[serde(default)]
    pub(crate) retry: RetrySettings,
    /// How long a run waits for a source file that is not there yet, such as `3h`. By default it is refused at once.
    pub(crate) wait_for_file: Option<Span>,
    pub(crate) throttle: Option<ThrottleSettings>,
    pub(crate) notify: Option<super::notify::NotifySettings>,
    /// How much the run says. The default is `info`.
    #[serde(default)]
    pub log: Level,
    /// How many workers run at once. By default the number of cores.
    pub concurrency: Option<NonZeroUsize>,
    /// The memory for rows that are between the source and the sink. The default is 128MiB. Nodes have their own limits.
    pub(crate) memory: Option<Size>,
}

/// What to do about rows that cannot be read, transformed or written. They are always kept, with the reason.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DirtySettings {
    /// How many dirty rows each target may have and still succeed: a count, or a share of the rows read such as `0.5%`. The default is 0.
    #[serde(default)]
    pub limit: DirtyLimit,
    /// With `follow`: how many all tables together may have. The default is 100000.
    pub total: Option<u64>,
}

/// What to do about a passing fault, such as a lost connection. The run resumes where it was.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RetrySettings {
    /// How often to try again without getting further. The default is 3. A job that follows its source tries a lost server 150 times, and a failed table 3 times.
    pub times: Option<u32>,
    /// How long to wait before each try. The default is 2s.
    interval: Option<Span>,
}

impl RetrySettings {
    pub fn interval(&self) -> Duration {
        self.interval.map_or(Duration::from_secs(2), |span| span.0)
    }
}

/// The most that the whole run reads in a second.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ThrottleSettings {
    /// Rows a second.
    pub rows: Option<NonZeroUsize>,
    /// Bytes a second, such as `10MB`, of the rows as they are held in memory.
    pub bytes: Option<Size>,
}

impl JobSettings {
    pub fn workers(&self) -> usize {
        // Each worker is a thread, with an instance of every node.
        const MOST: usize = 1024;
        // Asking reads several files, and a run asks for each of its tables.
        static CORES: LazyLock<Option<NonZeroUsize>> = LazyLock::new(|| std::thread::available_parallelism().ok());
        self.concurrency.or(*CORES).map_or(1, NonZeroUsize::get).min(MOST)
    }

    pub(crate) fn memory(&self) -> usize {
        self.memory.map_or(128 << 20, |size| size.0)
    }
}
