//! Job files: YAML, to a tree that knows its positions, to typed settings.

mod connections;
mod datax;
mod digests;
pub mod document;
mod following;
mod given;
mod mapping;
mod mistyped;
pub(crate) mod models;
mod nodes;
mod notify;
mod outline;
mod params;
mod places;
mod portable;
mod read;
mod redaction;
mod schedule;
mod settings;
mod sql_literal;
mod timetable;
mod tree;
mod units;

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cofferdam_connectors::{Connectors, Mode, SinkSettings, SourceSettings};
use cofferdam_core::{Error, Result};
pub use connections::connections_path;
pub(crate) use following::{ChangeRules, Policy, SchemaChange};
pub use given::Given;
use indexmap::IndexMap;
use jiff::tz::TimeZone;
pub(crate) use mapping::{MapBy, MappingSettings};
pub(crate) use nodes::{HttpSettings, NodeKind, NodeSettings, ScriptSettings, WasmSettings};
pub use notify::recipients_path;
pub(crate) use notify::{Method, SmtpSettings, WebhookSettings};
pub use outline::Outline;
use params::Params;
pub use places::public;
pub(crate) use places::{identity, is_one_database};
pub use redaction::redact;
pub use settings::JobSettings;
pub(crate) use settings::ThrottleSettings;
pub use timetable::{Missed, ScheduleSettings, Timetable};
use tree::Tree;
pub(crate) use units::DirtyLimit;
pub(crate) use units::duration;

use crate::Store;
use crate::notify::{Audience, Outbox};

/// Far more than a job with thousands of columns and inline scripts needs.
pub const MAX_JOB_BYTES: usize = 4 << 20;

/// A job file's text.
pub struct JobFile {
    pub path: PathBuf,
    pub text: String,
}

/// A job whose settings are well formed and whose parameters are filled in.
pub struct Job {
    pub name: String,
    pub settings: JobSettings,
    /// Where relative paths start.
    pub(crate) base: PathBuf,
    /// The parameters that hold no secret.
    pub params: IndexMap<String, String>,
    /// What a resumed run must be given again. It holds no secret.
    pub given: Given,
    /// The settings of each of the source's `shards`.
    pub(crate) shards: Vec<SourceSettings>,
    /// Where the history of its runs is kept. A job with no file keeps none.
    pub(crate) state: Option<PathBuf>,
    /// The same, but for a history in PostgreSQL, which only a job that does not follow can have.
    pub(crate) store: Option<Store>,
    /// Tells whether two runs were asked to do the same.
    pub(crate) fingerprint: String,
    /// What its translation from another tool's job passed over.
    pub(crate) notes: Vec<String>,
    /// Set if it has recipients.
    pub(crate) outbox: Option<Arc<Outbox>>,
    /// Digests of what decides the rows of all tables, and of each transform.
    pub(crate) definitions: (String, Vec<String>),
}

/// The JSON Schema of job files.
pub fn schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<JobSettings>().into()
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_JOB_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::job(format!("cannot read {}: {error}", path.display())))?;
        if bytes.len() > MAX_JOB_BYTES {
            return Err(Error::job(format!("{} is larger than a job or script may be (4 MiB)", path.display())));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(Self { path: path.to_owned(), text: text.into_owned() }),
            _ => Err(Error::job(format!("{} is not UTF-8 text", path.display())).help("save it as UTF-8")),
        }
    }

    fn base(&self) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).to_owned()
    }

    /// The name under which runs are recorded. It is known without the job's parameters or secrets.
    pub fn name(&self) -> Result<String> {
        Ok(self.name_in(&Tree::parse(if datax::is_foreign(&self.text) { "{}" } else { &self.text })?))
    }

    fn name_in(&self, tree: &Tree) -> String {
        let stem = || self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        tree.get("name").and_then(Tree::text).map_or_else(stem, str::to_owned)
    }

    /// `.cofferdam` beside the file, unless `COFFERDAM_STATE` names another folder.
    pub fn state_folder(&self) -> PathBuf {
        let named = std::env::var_os("COFFERDAM_STATE").filter(|_| Store::shared_url().is_none());
        named.map_or_else(|| self.base().join(".cofferdam"), PathBuf::from)
    }

    /// That folder, unless `COFFERDAM_STATE` names a database.
    pub fn store(&self) -> Store {
        Store::shared_url().map_or_else(|| Store::Folder(self.state_folder()), Store::Server)
    }

    /// The YAML that does what a DataX or DataWorks job does, with `params` filled in.
    pub fn convert(&self, params: &IndexMap<String, String>) -> Result<String> {
        let foreign = self.translated(&Given { params: params.clone(), scheduled: None })?;
        let (Self { text: yaml, .. }, _, notes) =
            foreign.ok_or_else(|| Error::job(format!("{} is not a DataX or DataWorks job", self.path.display())))?;
        Ok(notes.iter().map(|note| format!("# {}\n", cofferdam_sandbox::printable(note))).chain([yaml]).collect())
    }

    /// For a DataX or DataWorks job: a job of cofferdam's own, what that is to be given, and the translation's notes.
    pub(crate) fn translated(&self, given: &Given) -> Result<Option<(Self, Given, Vec<String>)>> {
        if !datax::is_foreign(&self.text) {
            return Ok(None);
        }
        let datax::Translated { yaml, notes } = datax::translate(&self.text, &given.params)?;
        // Any parameter may be a password, so none is kept with the run.
        let given = Given { params: IndexMap::new(), scheduled: given.scheduled.clone() };
        Ok(Some((Self { path: self.path.clone(), text: yaml }, given, notes)))
    }

    pub fn parse(&self, given: &Given) -> Result<Job> {
        self.parse_with(given, &[])
    }

    /// `programs` take the place of the files of the nodes at those positions.
    pub(crate) fn parse_with(&self, given: &Given, programs: &[(usize, PathBuf)]) -> Result<Job> {
        if let Some((file, given, notes)) = self.translated(given)? {
            return Ok(Job { notes, ..file.parse_with(&given, programs)? });
        }
        let mut tree = Tree::parse(&self.text)?;
        let scheduled = given.time(&Self::outline_of(&tree)?.timetable.zone);
        let mut params = Params::new(&tree, &given.params, scheduled, self.base())?;
        params.fill(&mut tree, &[])?;
        let mut settings: JobSettings = read::settings(&tree).map_err(|error| {
            let help = tree.locate(&error.setting).and_then(|bytes| mistyped::near(&self.text, bytes.start));
            notify::without_tokens(Error { help: help.or(error.help), ..error })
        })?;
        settings.settle_following(|key| tree.get(key).is_some())?;
        if settings.follows() && Store::shared_url().is_some() {
            let error = Error::job("a job that follows its source keeps its state in a folder");
            return Err(error.help("unset COFFERDAM_STATE, or name a folder in it").at("follow").at("source"));
        }
        for (node, path) in programs {
            settings.transforms.get_mut(*node).into_iter().for_each(|node| node.set_path(path));
        }
        let audience = settings.notify.as_ref().map(|notify| notify.audience(&mut params, &self.base())).transpose();
        let audience = audience.map_err(|error| notify::without_tokens(error.at("notify")))?;
        let outbox = audience.map(|audience| self.outbox(&tree, audience));
        for (name, model) in &settings.models {
            model.check().map_err(|error| error.at(name).at("models"))?;
        }
        let JobSettings { source, sink, .. } = &mut settings;
        params.connect(&mut source.url, source.connection.as_deref()).map_err(|error| error.at("source"))?;
        params.connect(&mut sink.url, sink.connection.as_deref()).map_err(|error| error.at("sink"))?;
        mistyped::check_path(&source.url).map_err(|error| error.at("source"))?;
        mistyped::check_path(&sink.url).map_err(|error| error.at("sink"))?;
        let listed = source.shards.take();
        let mut shards: Vec<_> = listed.iter().flatten().map(|shard| source.of_shard(shard)).collect();
        source.shards = listed;
        for (at, SourceSettings { url, connection, .. }) in shards.iter_mut().enumerate() {
            params.connect(url, connection.as_deref()).map_err(|error| error.at(at).at("shards").at("source"))?;
        }
        if source.cursor.is_some() && !matches!(sink.mode.get_or_insert(Mode::Upsert), Mode::Upsert | Mode::Ignore) {
            return Err(Error::job("a cursor reads some rows again, so it needs `mode: upsert` or `ignore`")
                .at("mode")
                .at("sink"));
        }
        if source.lookback.is_some() && source.cursor.is_none() {
            return Err(Error::job("`lookback` needs a `cursor`").at("lookback").at("source"));
        }
        let params = params.finish()?;
        let open = given
            .params
            .iter()
            .filter(|(name, _)| params.contains_key(*name))
            .map(|(name, value)| (name.clone(), value.clone()));
        let given = Given { params: open.collect(), scheduled: None }.at(scheduled);
        let (name, state) = (self.name_in(&tree), Some(self.state_folder()));
        let job = Job {
            name,
            settings,
            base: self.base(),
            params,
            given,
            shards,
            state,
            store: Some(self.store()),
            fingerprint: String::new(),
            definitions: Default::default(),
            notes: Vec::new(),
            outbox,
        };
        Ok(job.with_digests(tree))
    }

    fn outbox(&self, tree: &Tree, audience: Audience) -> Arc<Outbox> {
        Outbox::new(&self.name_in(tree), self.state_folder(), audience)
    }

    /// The recipients of a job whose other settings may be wrong.
    pub(crate) fn outbox_alone(&self, given: &Given) -> Option<Arc<Outbox>> {
        let mut tree = Tree::parse(&self.text).ok()?;
        let params = |tree: &Tree| Params::new(tree, &given.params, given.time(&TimeZone::system()), self.base());
        let mut params = params(&tree).or_else(|_| params(&Tree::parse("{}")?)).ok()?;
        let section = tree.under("notify").first_mut()?;
        params.fill(section, &["notify"]).ok()?;
        let audience = read::settings::<notify::NotifySettings>(section).ok()?.audience(&mut params, &self.base());
        Some(self.outbox(&tree, audience.ok()?))
    }

    /// The bytes of the text that an error is about.
    pub fn locate(&self, error: &Error) -> Option<Range<usize>> {
        match Tree::parse_located(Some(&self.text).filter(|text| !datax::is_foreign(text))?) {
            Ok(tree) => tree.locate(&error.setting),
            Err((_, position)) => position,
        }
    }
}

impl Job {
    /// A plain copy, with no job file. Relative paths start at the current folder.
    pub fn copy(source: SourceSettings, sink: SinkSettings) -> Self {
        Self {
            name: format!("{} to {}", public(&source.url), public(&sink.url)),
            settings: JobSettings { source, sink, ..JobSettings::default() },
            base: PathBuf::new(),
            params: IndexMap::new(),
            given: Given::default(),
            shards: Vec::new(),
            state: None,
            store: None,
            fingerprint: String::new(),
            outbox: None,
            definitions: Default::default(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn connectors(&self) -> Connectors {
        Connectors::new(&self.base, self.settings.workers())
    }
}
