//! Digests that tell whether two runs of a job would write the same.

use cofferdam_connectors::fence;
use cofferdam_sandbox::digest;

use super::tree::Tree;
use super::{Job, JobSettings, NodeSettings, identity};

impl Job {
    /// Changes when the job would write other rows for this table.
    pub(crate) fn definition(&self, table: &cofferdam_core::Origin) -> Vec<&String> {
        let (of_all, of_nodes) = &self.definitions;
        let own = of_nodes.iter().zip(&self.settings.transforms).filter(|(_, node)| node.is_for(table));
        own.map(|(digest, _)| digest).chain([of_all]).collect()
    }

    /// The fingerprint covers all that decides which rows are written where. It leaves out passwords, and the
    /// settings that say only how fast or how patiently.
    pub(super) fn with_digests(self, mut filled: Tree) -> Self {
        for key in
            ["description", "params", "models", "dirty", "retry", "throttle", "concurrency", "memory", "log", "notify"]
        {
            filled.remove(key);
        }
        ["schedule", "draft", "wait_for_file"].iter().for_each(|key| filled.remove(key));
        let places = ["url", "connection", "shards"];
        for (section, keys) in [("source", places), ("sink", places), ("transforms", ["description", "limits", "http"])]
        {
            filled.under(section).iter_mut().for_each(|part| keys.iter().for_each(|key| part.remove(key)));
        }
        let JobSettings { source, sink, transforms, .. } = &self.settings;
        let urls: Vec<_> = [&source.url, &sink.url]
            .into_iter()
            .chain(self.shards.iter().map(|shard| &shard.url))
            .map(|url| identity(url))
            .collect();
        let code = |path: &String| {
            fence::admit(&self.base.join(path), fence::Access::Content).ok()?;
            crate::read_program(&self.base.join(path), &Default::default()).map(|bytes| digest(&bytes)).ok()
        };
        let models = self.settings.models.iter().map(|(name, model)| format!("{name} {}", model.essence()));
        let of_shards: Vec<_> = self.shards.iter().map(|shard| (&shard.tables, &shard.query)).collect();
        let files: Vec<_> = transforms.iter().filter_map(|node| code(node.path()?)).chain(models).collect();
        let for_scripts = transforms
            .iter()
            .any(|node| node.script().is_some())
            .then(|| self.params.iter().collect::<std::collections::BTreeMap<_, _>>());
        let digest_of = |json: serde_json::Value| digest(json.to_string().as_bytes());
        let fingerprint = digest_of(serde_json::json!([filled.to_json(), urls, of_shards, files, for_scripts]));

        let of_node = |(tree, node): (&mut Tree, &NodeSettings)| {
            ["name", "tables", "deterministic"].iter().for_each(|key| tree.remove(key));
            digest_of(serde_json::json!([tree.to_json(), node.path().map(code), node.script().map(|_| &for_scripts)]))
        };
        let of_nodes = filled.under("transforms").iter_mut().zip(transforms).map(of_node).collect();
        filled
            .under("sink")
            .iter_mut()
            .for_each(|sink| ["mode", "pre_sql", "post_sql"].iter().for_each(|key| sink.remove(key)));
        let [sink, mapping] = ["sink", "mapping"].map(|key| filled.get(key).map(Tree::to_json));
        let definitions = (digest_of(serde_json::json!([sink, mapping, source.types, source.time_zone])), of_nodes);
        Self { fingerprint, definitions, ..self }
    }
}
