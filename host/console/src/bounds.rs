//! The files that served jobs may use.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use cofferdam_core::{Error, Result, lock};
use cofferdam_engine::fence::{self, Access};
use regex::RegexSet;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::folder::{shared_files, state_folder};

/// Read as rows, these would give their secrets away. Written as rows, a job would escape the checks on saving.
const GUARDED_EXTENSIONS: [&str; 5] = ["yaml", "yml", "pem", "key", "env"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Bounds {
    roots: Vec<PathBuf>,
    /// The run state and the files that jobs share, wherever they are.
    own: Vec<PathBuf>,
    /// Those that any job has ever named in `${file:}`.
    secret_files: Mutex<BTreeSet<PathBuf>>,
}

/// Where a path leads, through all links. Its end need not exist.
pub(crate) fn resolve(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    rest.components().all(|part| matches!(part, Component::Normal(_))).then_some(())?;
    Some(existing.canonicalize().ok()?.components().chain(rest.components()).collect())
}

/// Whether a file of any name begins like a job in JSON, be it valid or not: one of DataX or DataWorks, or our own.
fn is_job_in_json(path: &Path) -> bool {
    const START: u64 = 64 << 10;
    static LAYOUTS: LazyLock<RegexSet> = LazyLock::new(|| {
        let foreign = r#"\A\s*[{/](?s:.)*\b(job|steps|configuration)"?\s*:(?s:.)*\bparameter"?\s*:\s*\{"#;
        let own = r#"\A\s*\{(?s:.)*\b(source|sink)"?\s*:\s*\{(?s:.)*\b(source|sink)"?\s*:\s*\{"#;
        RegexSet::new([foreign, own].map(|layout| layout.replace(r"\b", r"(?-u:\b)"))).expect("the patterns are valid")
    });
    let mut start = Vec::new();
    // Opening a pipe would wait for its writer.
    if !path.is_file() || File::open(path).and_then(|file| file.take(START).read_to_end(&mut start)).is_err() {
        return false;
    }
    let text = encoding_rs::UTF_8.decode(&start).0;
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>();
    let has_rows = matches!(values.next(), Some(Ok(_))) && text[values.byte_offset()..].trim_start().starts_with('{');
    !has_rows && LAYOUTS.is_match(&text)
}

impl Bounds {
    pub fn new(folder: &Path, others: &[PathBuf], secret_files: BTreeSet<PathBuf>) -> Result<Self> {
        let real = |path: &Path| resolve(path).ok_or_else(|| Error::job(format!("cannot find {}", path.display())));
        Ok(Self {
            roots: others.iter().map(PathBuf::as_path).chain([folder]).map(real).collect::<Result<_>>()?,
            own: shared_files(folder).iter().chain([&state_folder(folder)]).filter_map(|path| resolve(path)).collect(),
            secret_files: Mutex::new(secret_files),
        })
    }

    /// Holds every job of this process to them.
    pub fn enforce(self: Arc<Self>) {
        fence::raise(move |path, access| self.admit(path, access).map(drop));
    }

    /// Whether that is news.
    pub fn keep_secret(&self, real: &Path) -> bool {
        lock(&self.secret_files).insert(real.to_owned())
    }

    /// Gives the file that `path` leads to. No message names it, since it may be made from a secret.
    pub fn admit(&self, path: &Path, access: Access) -> Result<PathBuf> {
        let outside = || {
            Error::job("the path leads outside the folder that is served")
                .help("move the file into it, or start the server with --allow-path")
        };
        let real = resolve(path).ok_or_else(outside)?;
        let within = self.roots.iter().filter_map(|root| real.strip_prefix(root).ok());
        let within = within.min_by_key(|within| within.as_os_str().len()).ok_or_else(outside)?;
        let is_guarded = || {
            // An editor's copies, such as `a.yaml.bak` and `a.yaml~`, are guarded too.
            let name = real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let mut extensions = name.trim_end_matches(['~', '#']).split('.').skip(1);
            within.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
                || extensions.any(|extension| GUARDED_EXTENSIONS.contains(&extension))
                || self.own.iter().any(|own| real.starts_with(own))
                || lock(&self.secret_files).contains(&real)
                || is_job_in_json(&real)
        };
        if access == Access::Content && is_guarded() {
            return Err(Error::job(
                "a served job may not use a job file, a hidden file or a file of secrets in this way",
            ));
        }
        Ok(real)
    }
}
