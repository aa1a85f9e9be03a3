//! The models of a run. Each is opened once, so that every plan and retry shares its limits and budget.

use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use cofferdam_connectors::fence::{Access, admit};
use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Result, lock};
use cofferdam_models::{Allowance, Cache, Endpoint, LocalModel, Model, Provider, Usage};
use cofferdam_sandbox::{digest, printable, private_folder};
use indexmap::IndexMap;

use crate::job::models::{self, AllowanceSettings, ModelSettings};
use crate::job::{NodeKind, NodeSettings};
use crate::{Host, Job, Level};

/// A node that is not built in may ask as often as it likes, at the user's cost.
const UNTRUSTED_CALLS: u64 = 10_000;

/// A file of a model that is being fetched.
pub struct Download<'a> {
    pub file: &'a str,
    pub bytes: u64,
    pub total: Option<u64>,
}

/// Told how a download goes, and `None` once it has ended.
pub type DownloadWatcher = Arc<dyn Fn(Option<Download<'_>>) + Send + Sync>;

/// By a digest of their settings.
#[derive(Default)]
pub(crate) struct Models(Mutex<IndexMap<String, Arc<Model>>>);

impl Models {
    pub fn usage(&self) -> Vec<Usage> {
        lock(&self.0).values().map(|model| model.usage()).collect()
    }
}

/// The models that a node may ask.
pub(super) fn granted(node: &NodeSettings, job: &Job, host: &Host) -> Result<Vec<Arc<Model>>> {
    let (key, kind) = node.kind()?;
    let own = match kind {
        NodeKind::Embed(embed) => Some(&embed.model),
        NodeKind::Ai(ai) if job.settings.models.get(&ai.model).is_some_and(|model| model.url.is_some()) => {
            Some(&ai.model)
        }
        NodeKind::Ai(ai) => {
            let error = Error::job(format!("`{}` is not the name of one of the job's `models` with a `url`", ai.model));
            return Err(error.help("a chat model runs behind an OpenAI-compatible endpoint").at("model").at(key));
        }
        _ => None,
    };
    let own = own.map(|name| shared(name, job, host).map_err(|error| error.at("model").at(key)));
    let listed = node.models.iter().enumerate();
    let listed = listed.map(|(at, name)| shared(name, job, host).map_err(|error| error.at(at).at("models")));
    own.into_iter().chain(listed).collect()
}

fn shared(name: &str, job: &Job, host: &Host) -> Result<Arc<Model>> {
    let unlisted = ModelSettings::default();
    let settings = match job.settings.models.get(name) {
        Some(settings) => settings,
        None if name.contains('/') || job.base.join(name).is_dir() => &unlisted,
        None => {
            return Err(Error::job(no_such("model", name, job.settings.models.keys().map(String::as_str))).help(
                "name it in `models`, or give a Hugging Face name such as sentence-transformers/all-MiniLM-L6-v2",
            ));
        }
    };
    let mut opened = lock(&host.models.0);
    let key = digest(format!("{:?}", (name, settings, &job.base, is_listed(name, job))).as_bytes());
    if let Some(model) = opened.get(&key) {
        return Ok(model.clone());
    }
    let model = Arc::new(open(name, settings, job, host)?);
    opened.insert(key, model.clone());
    Ok(model)
}

/// Whether some node has the model in its `models`.
fn is_listed(name: &str, job: &Job) -> bool {
    job.settings.transforms.iter().any(|node| node.models.iter().any(|listed| listed == name))
}

pub(crate) fn open(name: &str, settings: &ModelSettings, job: &Job, host: &Host) -> Result<Model> {
    let (log, model) = (host.log(job), settings.model.as_deref().unwrap_or(name));
    let cache = || {
        let open = || Cache::open(&private_folder("vectors")?, settings.cache_size.map_or(2 << 30, |it| it.0 as u64));
        let warn =
            |why| log.write(Level::Warn, &printable(&format!("model {name}: its vectors are not cached: {why}")));
        settings.cache.unwrap_or(true).then(|| open().map_err(warn).ok()).flatten()
    };
    if let Some(url) = &settings.url {
        let mut endpoint = endpoint(url, model, settings);
        endpoint.budget.calls = endpoint.budget.calls.or(is_listed(name, job).then_some(UNTRUSTED_CALLS));
        return Model::remote(name, endpoint, cache());
    }
    admit(&job.base.join(model), Access::Content)?;
    let said = Once::new();
    let on_download = |file: &str, bytes, total| {
        said.call_once(|| log.write(Level::Info, &printable(&format!("Downloading {model}. This is done once."))));
        host.downloads.iter().for_each(|watcher| watcher(Some(Download { file, bytes, total })));
    };
    let local = LocalModel::open(model, &job.base, &on_download);
    host.downloads.iter().filter(|_| said.is_completed()).for_each(|watcher| watcher(None));
    Ok(Model::local(name, local?, cache()))
}

fn endpoint(url: &str, model: &str, settings: &ModelSettings) -> Endpoint {
    let allowance = |given: Option<AllowanceSettings>| {
        let AllowanceSettings { calls, tokens } = given.unwrap_or_default();
        Allowance { calls: calls.map(NonZeroU64::get), tokens: tokens.map(NonZeroU64::get) }
    };
    Endpoint {
        url: url.to_owned(),
        model: model.to_owned(),
        api_key: settings.api_key.clone(),
        provider: settings.provider.map(|provider| match provider {
            models::Provider::OpenAi => Provider::OpenAi,
            models::Provider::DashScope => Provider::DashScope,
            models::Provider::Ollama => Provider::Ollama,
            models::Provider::Other => Provider::Other,
        }),
        dimensions: settings.dimensions.map(|count| count.get() as usize),
        max_tokens: settings.max_tokens.map(NonZeroUsize::get),
        batch_size: settings.batch_size.map(NonZeroUsize::get),
        concurrency: settings.concurrency.map_or(8, |count| count.get().min(1024)),
        timeout: settings.timeout.map_or(Duration::from_secs(120), |span| span.0),
        retries: settings.retries.unwrap_or(5).into(),
        per_minute: allowance(settings.per_minute),
        budget: allowance(settings.budget),
        options: settings.options.iter().flatten().map(|(name, json)| (name.clone(), json.value())).collect(),
    }
}
