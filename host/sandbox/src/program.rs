//! Loads WebAssembly, ready to be instantiated.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use cofferdam_core::{Context, Error, Result};
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};

use crate::cache::Cache;
use crate::component::bindings::Transform;
use crate::footprint::{MAX_INSTANCES, instances_that_fit};
use crate::guest::Guest;
use crate::limits::bytes;
use crate::{Limits, compile, printable};

/// How often a running guest is made to pause, so that its time can be checked.
pub(crate) const TICK: Duration = Duration::from_millis(20);

/// What all nodes of a process share. It holds no state of any guest.
pub struct Sandbox {
    engine: Engine,
    linker: Linker<Guest>,
    cache: Option<Cache>,
    compiler: PathBuf,
    runtime: Arc<tokio::runtime::Runtime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramKind {
    /// It exports `cofferdam:transform/node`.
    Node,
    /// A WASI command that maps JSON lines.
    Command,
}

/// Compiled code whose imports are all provided.
#[derive(Clone)]
pub struct Program {
    pub kind: ProgramKind,
    /// It never frees the bytes that it returns.
    pub(crate) leaks_results: bool,
    /// Of core modules, in one store.
    pub(crate) max_instances: usize,
    pub(crate) ready: InstancePre<Guest>,
    pub(crate) runtime: Arc<tokio::runtime::Runtime>,
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Sandbox {
    /// `compiler` is a program that answers [`crate::COMPILE_COMMAND`], such as `cofferdam` itself.
    pub fn new(compiler: PathBuf) -> Result<Self> {
        let cannot_start = || "cannot start the sandbox";
        let engine = compile::engine()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).context(cannot_start)?;
        Transform::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest).context(cannot_start)?;

        let weak = engine.weak();
        let tick = move || {
            while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        };
        std::thread::Builder::new().name("epoch".into()).spawn(tick).context(cannot_start)?;
        // Guests run on their callers' threads. This one thread drives only timers and sockets.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().context(cannot_start)?;
        Ok(Self { engine, linker, cache: Cache::open(), compiler, runtime: runtime.into() })
    }

    /// Loads a user's component or module.
    pub fn load(&self, wasm: &[u8], limits: &Limits, stop: &AtomicBool) -> Result<Program> {
        if wasm.len() > limits.size {
            return Err(Error::job(format!(
                "it is larger than the size limit of {} (raise `limits.size`)",
                bytes(limits.size)
            )));
        }
        if !wasm.starts_with(b"\0asm") {
            return Err(Error::job("it is not a WebAssembly binary"));
        }
        let key = self.key(wasm);
        let component = match self.kept(&key) {
            Some(component) => component,
            None => self.keep(&key, &compile::compile_apart(&self.compiler, wasm, limits, stop)?)?,
        };
        Ok(Program { max_instances: instances_that_fit(wasm), ..self.link(&component)? })
    }

    /// Loads one of cofferdam's own components, given compressed with zstd. It runs like any
    /// other, but is known to compile in little time.
    pub fn load_built_in(&self, compressed: &[u8]) -> Result<Program> {
        let key = self.key(compressed);
        if let Some(component) = self.kept(&key) {
            return self.link(&component);
        }
        // Those who want it at the same time wait for the first.
        let _turn = self.cache.as_ref().map(|cache| cache.lock(&key));
        if let Some(component) = self.kept(&key) {
            return self.link(&component);
        }
        let wasm = zstd::decode_all(compressed).context(|| "a built-in node is damaged")?;
        let code = compile::compile(&self.engine, wasm).context(|| "cannot compile a built-in node")?;
        self.link(&self.keep(&key, &code)?)
    }

    /// Fetches a component with the sandbox's HTTP client.
    pub fn download(&self, url: &str, limits: &Limits) -> Result<Vec<u8>> {
        self.runtime.block_on(crate::http::download(url, limits.size)).map_err(Error::job)
    }

    fn key(&self, source: &[u8]) -> String {
        let mut compatibility = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut compatibility);
        format!("{}-{:016x}", digest(source), compatibility.finish())
    }

    #[expect(unsafe_code, reason = "loading native code cannot be checked")]
    fn kept(&self, key: &str) -> Option<Component> {
        let code = self.cache.as_ref()?.get(key)?;
        // SAFETY: the code comes from a folder that only this user can write, with its checksum intact.
        unsafe { Component::deserialize(&self.engine, code) }.ok()
    }

    #[expect(unsafe_code, reason = "loading native code cannot be checked")]
    fn keep(&self, key: &str, code: &[u8]) -> Result<Component> {
        // A cache that cannot be written costs only time.
        let _ = self.cache.as_ref().map(|cache| cache.put(key, code));
        // SAFETY: both callers have just had this code from the compiler.
        unsafe { Component::deserialize(&self.engine, code) }.context(|| "cannot load compiled code")
    }

    fn link(&self, component: &Component) -> Result<Program> {
        let ty = component.component_type();
        let exports = |prefix| ty.exports(&self.engine).any(|(name, _)| name.starts_with(prefix));
        let kind = if exports("cofferdam:transform/node@") {
            ProgramKind::Node
        } else if exports("wasi:cli/run@") {
            ProgramKind::Command
        } else {
            return Err(Error::job("it exports neither `cofferdam:transform/node` nor a WASI command"));
        };
        let ready = self.linker.instantiate_pre(component).map_err(|error| {
            Error::job(format!("it asks for something that nodes are not given: {}", printable(&error.to_string())))
        })?;
        // That is a fault of componentize-py's runtime, which leaves an interface of this name behind.
        let leaks_results = ty.get_export(&self.engine, "exports").is_some();
        Ok(Program { kind, leaks_results, max_instances: MAX_INSTANCES, ready, runtime: self.runtime.clone() })
    }
}

impl Program {
    /// The names of the interfaces that it imports, safe to print.
    pub fn imports(&self) -> Vec<String> {
        self.ready.component().component_type().imports(self.ready.engine()).map(|(name, _)| printable(name)).collect()
    }
}

/// What an import amounts to inside the sandbox.
pub fn import_meaning(import: &str) -> &'static str {
    const MEANINGS: [(&str, &str); 10] = [
        ("cofferdam:transform/log", "writes to the job's log"),
        ("cofferdam:transform/http", "calls the hosts that the job lists, if any"),
        ("cofferdam:transform/model", "asks the models that the job grants, if any"),
        ("wasi:cli/environment", "sees no variables"),
        ("wasi:cli/std", "has its own standard streams"),
        ("wasi:cli/exit", "can end its own instance"),
        ("wasi:filesystem", "sees no files"),
        ("wasi:sockets", "is refused every socket"),
        ("wasi:clocks", "reads the clock"),
        ("wasi:random", "gets random bytes"),
    ];
    MEANINGS.iter().find(|(prefix, _)| import.starts_with(prefix)).map_or("", |(_, meaning)| meaning)
}
