//! The program and the config that each kind of node stands for.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cofferdam_connectors::fence::{Access, admit};
use cofferdam_core::{Error, Field, Origin, Result, lock, side_by_side};
use cofferdam_sandbox::{Limits, Program, ProgramKind, digest, private_folder};
use serde_json::json;

use super::{python, scripts};
use crate::job::{NodeKind, NodeSettings, WasmSettings};
use crate::{Host, Job};

/// A node's name and its compressed component, which `cargo xtask components` builds from `transforms/`.
type BuiltIn = (&'static str, &'static [u8]);

macro_rules! built_in {
    ($($constant:ident = $name:literal),*) => {
        $(static $constant: BuiltIn = ($name, include_bytes!(concat!("../../components/", $name, ".wasm.zst")));)*
    };
}

built_in!(REPLACE = "replace", SELECT = "select", EXPR = "expr", EMBED = "embed", AI = "ai", JS = "js");

fn built_in(kind: &NodeKind<'_>) -> Option<BuiltIn> {
    Some(match kind {
        NodeKind::Replace(_) => REPLACE,
        NodeKind::Select(_) => SELECT,
        NodeKind::Filter(_) | NodeKind::Set(_) => EXPR,
        NodeKind::Embed(_) => EMBED,
        NodeKind::Ai(_) => AI,
        NodeKind::Js(_) => JS,
        NodeKind::Python(_) | NodeKind::Wasm(_) => return None,
    })
}

pub(super) struct Loaded {
    pub program: Program,
    pub config: String,
    /// Where the config stands within the node's settings.
    pub config_path: Vec<&'static str>,
    pub adds: Vec<Field>,
    /// See [`super::Stage::ordinal`].
    pub ordinal: Option<String>,
}

/// Loads the programs of one job, each once however many nodes use it.
pub(crate) struct Programs<'a> {
    pub job: &'a Job,
    pub host: &'a Host,
    /// `now()` is the same in every node and on every row.
    pub now: i64,
    /// The table whose chain is being planned.
    pub table: Origin,
    /// What ends the calls into the nodes, if not a flag for each chain.
    pub stop: Option<Arc<AtomicBool>>,
}

impl<'a> Programs<'a> {
    pub fn new(job: &'a Job, host: &'a Host) -> Self {
        let now = jiff::Timestamp::now().as_microsecond();
        Self { job, host, now, table: Origin::default(), stop: None }
    }

    /// The job's reader has put each variable within single quotes.
    fn expression(&self, text: &str) -> Result<String> {
        let filled = self.table.fill(text, |name| name.replace('\'', "''"));
        filled.map_err(|error| error.help("for files and merged tables, put it under `mapping.add`"))
    }

    /// Loads the built-in programs of `nodes` side by side, since each may have to be compiled.
    pub(super) fn load_ahead<'n>(&self, nodes: impl Iterator<Item = &'n NodeSettings>) {
        let wanted = nodes.filter_map(|node| built_in(&node.kind().ok()?.1));
        let host = self.host;
        let missing: BTreeMap<_, _> = wanted.filter(|(name, _)| !lock(&host.programs).contains_key(*name)).collect();
        // What fails here is tried again when its node is planned, and is then told with its place.
        side_by_side(missing, usize::MAX, |built_in| load_built_in(host, built_in));
    }

    /// `keys` are the columns of the source's key that the node's `columns` does not name.
    pub(super) fn load(&self, kind: &NodeKind<'_>, limits: &Limits, keys: &[&Field]) -> Result<Loaded> {
        let script = |language, settings| {
            scripts::config(settings, self.job, keys).map(|(config, setting)| (config, vec![language, setting]))
        };
        let (config, config_path) = match kind {
            NodeKind::Replace(settings) => (json!(settings), vec!["replace"]),
            NodeKind::Select(settings) => (json!(settings), vec!["select"]),
            NodeKind::Filter(condition) => (json!({ "filter": self.expression(condition)?, "now": self.now }), vec![]),
            NodeKind::Set(entries) => {
                let entries = entries.iter().map(|(name, text)| Ok((name, self.expression(text)?)));
                (json!({ "set": entries.collect::<Result<indexmap::IndexMap<_, _>>>()?, "now": self.now }), vec![])
            }
            NodeKind::Embed(settings) => (json!(settings), vec!["embed"]),
            NodeKind::Ai(settings) => (json!(settings), vec!["ai"]),
            NodeKind::Js(settings) => script("js", settings)?,
            NodeKind::Python(settings) => script("python", settings)?,
            NodeKind::Wasm(settings) => return self.load_wasm(settings, limits),
        };
        let program = match built_in(kind) {
            Some(built_in) => load_built_in(self.host, built_in)?,
            None => once(self.host, "python", || python::script_node(self.host))?,
        };
        let chunk = if let NodeKind::Embed(settings) = kind { settings.chunk.as_ref() } else { None };
        let ordinal = chunk.map(|chunk| chunk.ordinal.clone());
        Ok(Loaded { program, config: config.to_string(), config_path, adds: Vec::new(), ordinal })
    }

    fn load_wasm(&self, settings: &WasmSettings, limits: &Limits) -> Result<Loaded> {
        let expected = settings.sha256.as_ref().map(|sha256| sha256.trim_start_matches("sha256:").to_ascii_lowercase());
        if expected.as_ref().is_some_and(|hex| hex.len() != 64 || !hex.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(Error::job("`sha256` is 64 hexadecimal digits").at("sha256"));
        }
        let is_url = |path: &&String| path.starts_with("https://") || path.starts_with("http://");
        let wasm = match (&settings.path, &settings.url, &expected) {
            (Some(path), None, _) if !is_url(&path) => {
                admit(&self.job.base.join(path), Access::Content).map_err(|error| error.at("path"))?;
                read_program(&self.job.base.join(path), limits).map_err(|error| error.at("path"))?
            }
            (Some(url), None, Some(expected)) | (None, Some(url), Some(expected)) => {
                self.fetch(url, expected, limits).map_err(|error| error.at("url"))?
            }
            (Some(_), None, None) | (None, Some(_), None) => {
                return Err(
                    Error::job("a component from a URL needs its `sha256`").help("`cofferdam inspect FILE` prints it")
                );
            }
            _ => return Err(Error::job("it needs either a `path` or a `url`")),
        };
        let found = digest(&wasm);
        if expected.is_some_and(|expected| expected != found) {
            return Err(Error::job(format!("the file is not the expected one: its sha256 is {found}")).at("sha256"));
        }
        let program = once(self.host, &found, || self.host.sandbox()?.load(&wasm, limits, &self.host.stop))?;
        if program.kind == ProgramKind::Node && !settings.adds.is_empty() {
            return Err(
                Error::job("`adds` is for WASI commands, and this component declares its own columns").at("adds")
            );
        }
        Ok(Loaded {
            program,
            config: settings.config.as_ref().map_or("{}", |config| &config.0).to_owned(),
            config_path: vec!["wasm", "config"],
            adds: settings.adds.iter().map(|(name, ty)| Field::new(name, ty.clone())).collect(),
            ordinal: None,
        })
    }

    /// A download is kept under its digest, so a job needs the server only once.
    fn fetch(&self, url: &str, sha256: &str, limits: &Limits) -> Result<Vec<u8>> {
        let folder = private_folder("downloads").ok();
        let kept = folder.as_ref().and_then(|folder| read_program(&folder.join(sha256), limits).ok());
        if let Some(wasm) = kept.filter(|wasm| digest(wasm) == sha256) {
            return Ok(wasm);
        }
        let wasm = self.host.sandbox()?.download(url, limits)?;
        if let Some(folder) = folder.filter(|_| digest(&wasm) == sha256) {
            // A copy that is missing or cut short is only downloaded again.
            let _ = std::fs::File::create(folder.join(sha256)).and_then(|mut file| file.write_all(&wasm));
        }
        Ok(wasm)
    }
}

fn once(host: &Host, key: &str, load: impl FnOnce() -> Result<Program>) -> Result<Program> {
    if let Some(program) = lock(&host.programs).get(key) {
        return Ok(program.clone());
    }
    let program = load()?;
    lock(&host.programs).insert(key.to_owned(), program.clone());
    Ok(program)
}

fn load_built_in(host: &Host, (name, compressed): BuiltIn) -> Result<Program> {
    once(host, name, || host.sandbox()?.load_built_in(compressed))
}

/// Puts the nodes that most jobs use into the compile cache.
pub fn compile_built_ins(host: &Host) -> Result<()> {
    [REPLACE, EXPR, SELECT, JS].into_iter().try_for_each(|built_in| load_built_in(host, built_in).map(drop))
}

/// Reads a WebAssembly file, up to just past the size at which the sandbox refuses it.
pub fn read_program(path: &Path, limits: &Limits) -> Result<Vec<u8>> {
    let mut wasm = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take((limits.size as u64).saturating_add(1)).read_to_end(&mut wasm))
        .map_err(|error| Error::job(format!("cannot read {}: {error}", path.display())))?;
    Ok(wasm)
}
