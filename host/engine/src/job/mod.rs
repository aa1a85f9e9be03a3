//! Job files: YAML, to a tree that knows its positions, to typed settings.

mod nodes;
mod params;
mod read;
mod settings;
mod sql_literal;
mod tree;
mod units;

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use cofferdam_connectors::{SinkSettings, SourceSettings};
use cofferdam_core::{Error, Result};
use indexmap::IndexMap;
pub(crate) use nodes::{HttpSettings, NodeKind, NodeSettings, ScriptSettings, WasmSettings};
pub use settings::JobSettings;
use tree::Tree;
pub(crate) use units::DirtyLimit;

/// Far more than a job with thousands of columns and inline scripts needs.
const MAX_JOB_BYTES: usize = 4 << 20;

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
    pub(crate) params: IndexMap<String, String>,
    /// Where the history of its runs is kept. A job with no file keeps none.
    pub(crate) state: Option<PathBuf>,
    /// Tells whether two runs were asked to do the same.
    pub(crate) fingerprint: String,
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
        Ok(self.name_in(&Tree::parse(&self.text)?))
    }

    fn name_in(&self, tree: &Tree) -> String {
        let stem = || self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        tree.get("name").and_then(Tree::text).map_or_else(stem, str::to_owned)
    }

    /// `.cofferdam` beside the file, unless `COFFERDAM_STATE` names another folder.
    pub fn state_folder(&self) -> PathBuf {
        std::env::var_os("COFFERDAM_STATE").map_or_else(|| self.base().join(".cofferdam"), PathBuf::from)
    }

    /// `overrides` take the place of the job's own `params`.
    pub fn parse(&self, overrides: &[(String, String)]) -> Result<Job> {
        let mut tree = Tree::parse(&self.text)?;
        let params = params::fill(&mut tree, overrides, &self.base())?;
        Ok(Job {
            name: self.name_in(&tree),
            settings: read::settings(&tree)?,
            base: self.base(),
            fingerprint: cofferdam_sandbox::digest(format!("{}{params:?}", self.text).as_bytes()),
            params,
            state: Some(self.state_folder()),
        })
    }

    /// The bytes of the text that an error is about.
    pub fn locate(&self, error: &Error) -> Option<Range<usize>> {
        match Tree::parse_located(&self.text) {
            Ok(tree) => tree.locate(&error.setting),
            Err((_, position)) => position,
        }
    }
}

impl Job {
    /// A plain copy, with no job file. Relative paths start at the current folder.
    pub fn copy(source: SourceSettings, sink: SinkSettings) -> Self {
        Self {
            name: format!("{} to {}", source.url, sink.url),
            fingerprint: cofferdam_sandbox::digest(sink.url.as_bytes()),
            settings: JobSettings { source, sink, ..JobSettings::default() },
            base: PathBuf::new(),
            params: IndexMap::new(),
            state: None,
        }
    }
}
