//! The top level of a job file. The comments here are the user's reference.

use std::num::NonZeroUsize;

use cofferdam_connectors::{SinkSettings, SourceSettings};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::NodeSettings;
use super::units::{DirtyLimit, Size};

/// A cofferdam job: a source, a chain of nodes and a sink.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "cofferdam job")]
pub struct JobSettings {
    /// The name under which runs are recorded. By default the file's name without its extension.
    pub name: Option<String>,
    /// What the job is for.
    pub description: Option<String>,
    /// Values for `${name}` in other settings. `-p name=value` overrides them.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, super::units::Scalar>")]
    #[expect(dead_code, reason = "they are filled in before the settings are read")]
    pub(crate) params: IndexMap<String, serde::de::IgnoredAny>,
    pub source: SourceSettings,
    /// The nodes that each row passes through, in order.
    #[serde(default)]
    pub(crate) transforms: Vec<NodeSettings>,
    pub sink: SinkSettings,
    #[serde(default)]
    pub(crate) dirty: DirtySettings,
    /// How many workers run at once. By default the number of cores.
    pub concurrency: Option<NonZeroUsize>,
    /// The memory for rows that are between the source and the sink. The default is 128MiB. Nodes have their own limits.
    pub(crate) memory: Option<Size>,
}

/// What to do about rows that cannot be read, transformed or written. They are always kept, with the reason.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DirtySettings {
    /// How many dirty rows a run may have and still succeed: a count, or a share of the rows read such as `0.5%`. The default is 0.
    #[serde(default)]
    pub limit: DirtyLimit,
}

impl JobSettings {
    pub fn workers(&self) -> usize {
        // Each worker is a thread, with an instance of every node.
        const MOST: usize = 1024;
        self.concurrency.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get).min(MOST)
    }

    pub(crate) fn memory(&self) -> usize {
        self.memory.map_or(128 << 20, |size| size.0)
    }
}
