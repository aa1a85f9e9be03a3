//! Downloads from Hugging Face, into the cache layout that its own clients use.

use std::cell::OnceCell;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cofferdam_core::{Context, Error, Result};
use reqwest::StatusCode;
use reqwest::blocking::{Client, ClientBuilder, Response};
use serde::Deserialize;

use crate::http;

/// Told a file's name, the bytes so far and their total.
pub(super) type Progress<'a> = &'a dyn Fn(&str, u64, Option<u64>);

#[derive(Clone)]
pub(super) struct Hub {
    endpoint: String,
    token: Option<String>,
    cache: Option<PathBuf>,
    offline: bool,
    /// The longest wait for the next bytes.
    timeout: Duration,
    client: OnceCell<Client>,
}

/// One commit of a model. It stays the one that was first fetched, so a job's vectors do not change under it.
pub(super) struct Repository {
    name: String,
    commit: String,
    folder: PathBuf,
}

pub(super) fn is_model_name(name: &str) -> bool {
    let plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/').is_some_and(|(owner, model)| plain(owner) && plain(model))
}

impl Hub {
    pub fn from_environment() -> Self {
        Self::from_variables(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let path = |name| variable(name).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()).trim_end_matches('/').into(),
            token: variable("HF_TOKEN"),
            cache: path("HF_HUB_CACHE").or_else(|| Some(home?.join("hub"))),
            offline: variable("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())),
            timeout: Duration::from_secs(seconds.unwrap_or(60).into()),
            client: OnceCell::new(),
        }
    }

    pub fn offline(self) -> Self {
        Self { offline: true, ..self }
    }

    pub fn repository(&self, name: &str) -> Result<Repository> {
        #[derive(Deserialize)]
        struct Info {
            sha: String,
        }
        let cache = self.cache.as_ref().ok_or_else(|| Error::job("there is no home folder").help("set HF_HOME"))?;
        let folder = cache.join(format!("models--{}", name.replace('/', "--")));
        let reference = folder.join("refs/main");
        let is_commit = |commit: &String| commit.len() == 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        if let Some(commit) = std::fs::read_to_string(&reference).ok().filter(is_commit) {
            return Ok(Repository { name: name.into(), commit, folder });
        }
        let response = self.get(&format!("api/models/{name}"), "it")?.ok_or_else(|| refused(StatusCode::NOT_FOUND))?;
        let commit = response.json().ok().map(|info: Info| info.sha).filter(is_commit);
        let commit =
            commit.ok_or_else(|| Error::fatal("the hub's answer names no commit").help("check HF_ENDPOINT"))?;
        store(&reference, |file| file.write_all(commit.as_bytes()).context(|| cannot_write(&reference)))?;
        Ok(Repository { name: name.into(), commit, folder })
    }

    pub fn file(&self, repository: &Repository, file: &str, progress: Progress) -> Result<Option<PathBuf>> {
        let Repository { name, commit, folder } = repository;
        let [path, absent] = ["snapshots", ".no_exist"].map(|kind| folder.join(kind).join(commit).join(file));
        if path.is_file() {
            return Ok(Some(path));
        }
        if absent.is_file() {
            return Ok(None);
        }
        let Some(mut response) = self.get(&format!("{name}/resolve/{commit}/{file}"), file)? else {
            return store(&absent, |_| Ok(())).map(|()| None);
        };
        let (total, mut done, mut buffer) = (response.content_length(), 0, vec![0; 1 << 18]);
        store(&path, |target| {
            loop {
                progress(file, done, total);
                // A body that ends before its stated length is an error here.
                match response.read(&mut buffer).map_err(|error| failed(file, &error))? {
                    0 => return Ok(()),
                    read => {
                        target.write_all(&buffer[..read]).context(|| cannot_write(&path))?;
                        done += read as u64;
                    }
                }
            }
        })?;
        Ok(Some(path))
    }

    /// `None` is the hub's word that there is no such thing.
    fn get(&self, path: &str, what: &str) -> Result<Option<Response>> {
        if self.offline {
            return Err(Error::job(format!("{what} is not in the cache, and HF_HUB_OFFLINE is set")));
        }
        let mut request = self.client()?.get(format!("{}/{path}", self.endpoint));
        if let Some(token) = &self.token {
            // The client drops it on a redirect to another host.
            request = request.bearer_auth(token);
        }
        let response = request.send().map_err(|error| failed(what, &error.without_url()))?;
        match response.status() {
            StatusCode::OK => Ok(Some(response)),
            StatusCode::NOT_FOUND => Ok(None),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(refused(status)),
            status => Err(Error::passing(format!("cannot download {what}: the hub answered {status}"))),
        }
    }

    fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let builder = ClientBuilder::from(http::builder());
        let client = builder.timeout(self.timeout).build().context(|| "cannot start a download")?;
        Ok(self.client.get_or_init(|| client))
    }
}

/// The hub gives the same answer for a private model and for one that does not exist.
fn refused(status: StatusCode) -> Error {
    Error::job(format!("there is no such folder, and Hugging Face answered {status}"))
        .help("check the name; a private or gated model needs HF_TOKEN")
}

fn failed(what: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    Error::passing(format!("cannot download {what}: {}", http::describe(error)))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// The file appears whole or not at all, whoever else is fetching it.
fn store(path: &Path, write: impl FnOnce(&mut std::fs::File) -> Result<()>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    // Made as any other file is, so that a cache filled by one user can be read by another.
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::Builder::new().suffix(".incomplete").make_in(folder, create))
        .context(|| cannot_write(path))?;
    write(file.as_file_mut())?;
    let synced = file.as_file().sync_all();
    synced.and_then(|()| file.persist(path).map(drop).map_err(io::Error::from)).context(|| cannot_write(path))
}
