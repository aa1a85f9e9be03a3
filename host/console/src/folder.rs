//! The job files of the served folder. They are read again whenever they have changed on disk.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use cofferdam_core::{Context, Error, Result, lock};
use cofferdam_engine::fence::Access;
use cofferdam_engine::{Given, Job, JobFile, Outline, connections_path, document, recipients_path};
use serde_json::{Value, json};

use crate::Console;
use crate::bounds::{Bounds, resolve};
use crate::secrets::{self, Scrubber};

pub(crate) const RESERVED_IDS: [&str; 2] = ["connections", "recipients"];

pub(crate) struct Folder {
    pub root: PathBuf,
    pub bounds: Arc<Bounds>,
    /// Keeps a version from being a way to test guesses at a file's secrets.
    salt: String,
    known: Mutex<(Stamps, Arc<Jobs>)>,
    saving: Mutex<()>,
}

/// For each file its inode, size, and time of change in seconds and nanoseconds.
type Stamps = BTreeMap<PathBuf, (u64, u64, i64, i64)>;

#[derive(Default)]
pub(crate) struct Jobs {
    pub by_id: BTreeMap<String, Arc<Entry>>,
    /// The urls by name, as they are written.
    pub connections: Value,
    /// The shared recipients, as if they stood in a job.
    pub recipients: Value,
}

pub(crate) struct Entry {
    pub id: String,
    /// Under which the engine records its runs.
    pub name: String,
    pub file: JobFile,
    pub version: String,
    /// `null` if the file is not YAML.
    pub json: Value,
    pub is_draft: bool,
    pub outline: Result<Outline>,
    /// What keeps it from running, as far as that shows without connecting.
    pub mistake: Option<Error>,
}

pub(crate) fn state_folder(root: &Path) -> PathBuf {
    JobFile { path: root.join("job"), text: String::new() }.state_folder()
}

pub(crate) fn shared_files(root: &Path) -> [PathBuf; 2] {
    [connections_path(root), recipients_path(root)]
}

pub(crate) fn refuse_streams(job: Job) -> Result<Job> {
    match [("source", &job.settings.source.url), ("sink", &job.settings.sink.url)].iter().find(|(_, url)| *url == "-") {
        Some((side, _)) => Err(Error::job("a served job has no standard input or output").at("url").at(side)),
        None => Ok(job),
    }
}

/// Parses a job only to look at it. A parameter that must be given and is not has a stand-in.
pub(crate) fn parse_loosely(file: &JobFile, json: &Value, given: &Given) -> Result<Job> {
    let unset = json["params"].as_object().into_iter().flatten().filter(|(_, value)| value.is_null());
    let stand_ins = Given { params: unset.map(|(name, _)| (name.clone(), "1".into())).collect(), scheduled: None };
    file.parse(&stand_ins.overlaid(given)).and_then(refuse_streams)
}

impl Entry {
    pub fn upstream(&self) -> &[String] {
        self.outline.as_ref().ok().and_then(|outline| outline.schedule.as_ref()).map_or(&[], |schedule| &schedule.after)
    }

    pub fn follows(&self) -> bool {
        self.outline.as_ref().is_ok_and(|outline| outline.follows)
    }
}

impl Jobs {
    /// Why a job does not fit in with the others.
    pub fn conflict(&self, job: &Entry) -> Option<Error> {
        let mut others = self.by_id.values().filter(|other| other.name == job.name);
        if let Some(twin) = others.find(|other| other.id != job.id && !other.is_draft) {
            let message = format!("the job `{}` has the same name, so their histories would mix", twin.id);
            return Some(Error::job(message).at("name"));
        }
        job.upstream().iter().enumerate().find_map(|(at, first)| {
            let why = match self.by_id.get(first) {
                _ if self.leads_to(first, &job.id) => format!("`{first}` and `{}` would wait for each other", job.id),
                None => cofferdam_core::types::no_such("job", first, self.by_id.keys().map(String::as_str)),
                Some(upstream) if upstream.follows() => format!("`{first}` follows its source, and never ends"),
                Some(_) => return None,
            };
            Some(Error::job(why).at(at).at("after").at("schedule"))
        })
    }

    fn leads_to(&self, from: &str, goal: &str) -> bool {
        let (mut open, mut seen) = (vec![from], HashSet::new());
        while let Some(id) = open.pop() {
            if id == goal {
                return true;
            }
            let first_visit = self.by_id.get(id).filter(|_| seen.insert(id));
            open.extend(first_visit.into_iter().flat_map(|job| job.upstream()).map(String::as_str));
        }
        false
    }

    pub fn problem(&self, job: &Entry) -> Option<Error> {
        job.mistake.clone().or_else(|| self.conflict(job))
    }
}

impl Folder {
    pub fn new(root: PathBuf, bounds: Arc<Bounds>, salt: String) -> Self {
        Self { root, bounds, salt, known: Mutex::default(), saving: Mutex::default() }
    }

    pub fn entry(&self, id: &str, file: JobFile) -> Entry {
        let json = document::to_json(&file.text).unwrap_or_default();
        let version = cofferdam_sandbox::digest(format!("{}{}", self.salt, file.text).as_bytes())[..16].to_owned();
        let mistake = parse_loosely(&file, &json, &Given::default()).err();
        let name = file.name().unwrap_or_else(|_| id.to_owned());
        Entry {
            id: id.to_owned(),
            name,
            version,
            is_draft: file.is_draft(),
            outline: file.outline(),
            mistake,
            json,
            file,
        }
    }

    fn stamps(&self) -> Result<Stamps> {
        let listed = self.root.read_dir().context(|| format!("cannot list {}", self.root.display()))?;
        let is_yaml = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
        let paths = listed.flatten().map(|entry| entry.path()).filter(is_yaml).chain(shared_files(&self.root));
        let stamp = |path: PathBuf| {
            let found = path.metadata().ok().filter(|found| found.is_file())?;
            Some((path, (found.ino(), found.len(), found.ctime(), found.ctime_nsec())))
        };
        Ok(paths.filter_map(stamp).collect())
    }

    /// `None` for a file that is hidden, lies elsewhere, or is plainly something else than a job.
    fn read(&self, id: &str, path: &Path) -> Option<Entry> {
        self.bounds.admit(path, Access::Secret).ok().filter(|_| !id.starts_with('.') && !RESERVED_IDS.contains(&id))?;
        let entry = match JobFile::read(path) {
            Ok(file) => self.entry(id, file),
            Err(error) => {
                let empty = self.entry(id, JobFile { path: path.to_owned(), text: String::new() });
                Entry { outline: Err(error.clone()), mistake: Some(error), ..empty }
            }
        };
        let is_job = ["source", "sink", "draft"].iter().any(|key| entry.json.get(key).is_some());
        (is_job || entry.json.is_null()).then_some(entry)
    }

    /// Must be held from reading a file to replacing it.
    pub fn turn_to_save(&self) -> MutexGuard<'_, ()> {
        lock(&self.saving)
    }

    /// Makes or replaces a file at once. A new one is for its owner alone, since it may hold passwords.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let real = self.bounds.admit(path, Access::Secret)?;
        let write = || {
            let parent = real.parent().unwrap_or(&self.root);
            std::fs::create_dir_all(parent)?;
            let mut staged = tempfile::NamedTempFile::new_in(parent)?;
            staged.write_all(bytes)?;
            if let Ok(old) = real.metadata() {
                staged.as_file().set_permissions(old.permissions())?;
            }
            staged.as_file().sync_all()?;
            staged.persist(&real)?;
            std::fs::File::open(parent)?.sync_all()
        };
        write().context(|| format!("cannot write {}", path.display()))
    }
}

impl Console {
    /// The jobs as they are on disk now.
    pub(crate) fn jobs(&self) -> Result<Arc<Jobs>> {
        let folder = &self.folder;
        let mut known = lock(&folder.known);
        let (stamps, (old_stamps, old)) = (folder.stamps()?, &*known);
        if stamps == *old_stamps {
            return Ok(old.clone());
        }
        let shared = shared_files(&folder.root);
        let is_same = |path: &PathBuf| stamps.get(path) == old_stamps.get(path);
        let [connections, recipients] = shared.each_ref().map(|path| {
            let json = JobFile::read(path).and_then(|file| document::to_json(&file.text)).unwrap_or_default();
            self.guard_secret_files(&json, path.parent().unwrap_or(&folder.root)).map(|()| json)
        });
        let mut jobs =
            Jobs { by_id: BTreeMap::new(), connections: connections?, recipients: json!({ "notify": recipients? }) };
        for path in stamps.keys().filter(|path| !shared.contains(path)) {
            let Some(id) = path.file_stem().and_then(|stem| stem.to_str()) else { continue };
            let kept =
                old.by_id.get(id).filter(|old| old.file.path == *path && is_same(path) && shared.iter().all(is_same));
            let Some(entry) = kept.cloned().or_else(|| folder.read(id, path).map(Arc::new)) else { continue };
            if kept.is_none() {
                self.guard_secret_files(&entry.json, &folder.root)?;
            }
            jobs.by_id.entry(id.to_owned()).or_insert(entry);
        }
        *known = (stamps, Arc::new(jobs));
        Ok(known.1.clone())
    }

    fn guard_secret_files(&self, json: &Value, base: &Path) -> Result<()> {
        let files = secrets::files(json).into_iter().filter_map(|path| resolve(&base.join(path)));
        files.filter(|real| self.folder.bounds.keep_secret(real)).try_for_each(|real| self.store.add_secret_file(&real))
    }

    /// For all that is said about a job.
    pub(crate) fn scrubber(&self, job: &Value, jobs: &Jobs) -> Scrubber {
        Scrubber::new(&[job, &jobs.connections, &jobs.recipients], &self.folder.root, &self.folder.bounds)
    }
}
