//! A file that appears whole or not at all: it is written under a hidden name, then renamed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cofferdam_core::{Context, Error, Result, lock};

use super::HIDDEN;
use super::remote::RemoteTarget;
use super::spool::Spool;
use super::store::fatal;

/// Where a file sink writes.
#[derive(Clone)]
pub(super) enum Target {
    File {
        path: PathBuf,
        overwrite: bool,
    },
    /// A pipe or device, which takes bytes as they come. `None` is standard output.
    Stream(Option<PathBuf>),
}

impl Target {
    pub fn new(path: Option<PathBuf>, overwrite: bool) -> Self {
        match path {
            Some(path) if path.metadata().ok().is_none_or(|found| found.is_file() || found.is_dir()) => {
                // Renaming onto a symbolic link would replace the link and not its file.
                let linked = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
                Self::File { path: linked.unwrap_or(path), overwrite }
            }
            stream => Self::Stream(stream),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::File { path, .. } | Self::Stream(Some(path)) => path.display().to_string(),
            Self::Stream(None) => "standard output".into(),
        }
    }

    pub fn check(&self) -> Result<()> {
        match self {
            Self::File { path, .. } if path.is_dir() => Err(Error::job(format!("{} is a folder", self.name()))),
            Self::File { path, overwrite: false } if path.exists() => Err(already_exists(&self.name())),
            _ => Ok(()),
        }
    }

    /// A prepared file can have left its hidden name only by being published.
    fn was_published(&self, run: &str) -> bool {
        matches!(self, Self::File { path, .. } if path.exists() && !staged_path(path, run).exists())
    }

    fn clear(&self, run: &str) -> Result<()> {
        let Self::File { path, .. } = self else { return Ok(()) };
        let staged = staged_path(path, run);
        let Ok(file) = File::open(&staged) else { return Ok(()) };
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(Error::fatal(format!("another run is writing {}", self.name())));
        }
        fs::remove_file(&staged).context(|| format!("cannot remove {}", staged.display()))
    }

    fn create(&self, run: &str) -> io::Result<Box<dyn Outlet>> {
        match self {
            Self::Stream(path) => Ok(Box::new(open_stream(path.as_deref())?)),
            Self::File { path, overwrite } => {
                fs::create_dir_all(folder(path))?;
                let staged = staged_path(path, run);
                let file = File::create_new(&staged)?;
                // Tells `clear` that the file is in use. Not every file system has locks.
                let _ = file.try_lock();
                if let Ok(replaced) = path.metadata() {
                    file.set_permissions(replaced.permissions())?;
                }
                Ok(Box::new(Staged {
                    staged,
                    path: path.clone(),
                    overwrite: *overwrite,
                    spool: Spool::new(file).into(),
                }))
            }
        }
    }
}

/// The one file of a sink. Its methods are those of [`cofferdam_core::Sink`].
pub(super) enum Destination {
    Local(Target),
    Remote(RemoteTarget),
}

impl Destination {
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Local(target) => target.check(),
            Self::Remote(target) => target.check().map(drop),
        }
    }

    pub fn was_published(&self, run: &str) -> Result<bool> {
        match self {
            Self::Local(target) => Ok(target.was_published(run)),
            Self::Remote(target) => target.was_published(run),
        }
    }

    pub fn clear(&self, run: &str) -> Result<()> {
        match self {
            Self::Local(target) => target.clear(run),
            Self::Remote(target) => target.clear(run),
        }
    }

    pub fn create(&self, run: &str) -> Result<Output> {
        let (name, outlet) = match self {
            Self::Local(target) => (target.name(), target.create(run).map_err(fatal)),
            Self::Remote(target) => (target.name(), target.create(run)),
        };
        let outlet = outlet.map_err(|error| error.within(format!("cannot write {name}")))?;
        Ok(Output::new(name, outlet))
    }
}

pub(super) fn already_exists(name: &str) -> Error {
    Error::job(format!("{name} already exists")).help("to replace it, set the sink's `mode: overwrite`")
}

/// `None` is standard output.
pub(super) fn open_stream(path: Option<&Path>) -> io::Result<File> {
    path.map_or_else(
        || io::stdout().as_fd().try_clone_to_owned().map(File::from),
        |path| File::options().write(true).open(path),
    )
}

pub(super) fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn staged_path(path: &Path, run: &str) -> PathBuf {
    folder(path).join(format!("{HIDDEN}{run}.partial"))
}

/// Where the bytes of one file go. Its errors need not name the file.
pub(super) trait Outlet: Send + Sync {
    fn write(&self, bytes: &[u8]) -> Result<()>;

    /// Says that the rest of the bytes follow at once.
    fn near_end(&self) -> Result<()> {
        Ok(())
    }

    /// Follows the last of `size` bytes, and does all that can be done unseen.
    fn sync(&self, _size: u64) -> Result<()> {
        Ok(())
    }

    fn publish(&self) -> Result<()> {
        Ok(())
    }

    fn discard(&self) {}
}

impl Outlet for File {
    fn write(&self, bytes: &[u8]) -> Result<()> {
        (&*self).write_all(bytes).map_err(fatal)
    }
}

struct Staged {
    staged: PathBuf,
    path: PathBuf,
    overwrite: bool,
    spool: Mutex<Spool>,
}

impl Outlet for Staged {
    fn write(&self, mut bytes: &[u8]) -> Result<()> {
        let spool = &mut *lock(&self.spool);
        while !bytes.is_empty() {
            bytes = &bytes[spool.write(bytes).map_err(fatal)?..];
        }
        Ok(())
    }

    fn sync(&self, _: u64) -> Result<()> {
        lock(&self.spool).finish().map_err(fatal)
    }

    fn publish(&self) -> Result<()> {
        let Self { staged, path, overwrite, .. } = self;
        let publish = || {
            let staged = tempfile::TempPath::try_from_path(staged)?;
            if *overwrite { staged.persist(path) } else { staged.persist_noclobber(path) }?;
            File::open(folder(path))?.sync_all()
        };
        publish().map_err(fatal)
    }

    fn discard(&self) {
        // If this fails the file stays hidden, and the error that led here matters more.
        let _ = fs::remove_file(&self.staged);
    }
}

/// The open file. Its clones write to the same place.
#[derive(Clone)]
pub(super) struct Output(Arc<Open>);

struct Open {
    name: String,
    outlet: Box<dyn Outlet>,
    size: AtomicU64,
}

impl Output {
    pub fn new(name: String, outlet: Box<dyn Outlet>) -> Self {
        Self(Arc::new(Open { name, outlet, size: AtomicU64::new(0) }))
    }

    /// Says in an error that it is about this file, unless it does so already.
    pub fn blame(&self, error: Error) -> Error {
        if error.message.contains(&self.0.name) { error } else { error.within(format!("cannot write {}", self.0.name)) }
    }

    pub fn size(&self) -> u64 {
        self.0.size.load(Relaxed)
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        self.0.size.fetch_add(bytes.len() as u64, Relaxed);
        self.0.outlet.write(bytes).map_err(|error| self.blame(error))
    }

    pub fn near_end(&self) -> Result<()> {
        self.0.outlet.near_end().map_err(|error| self.blame(error))
    }

    pub fn sync(&self) -> Result<()> {
        self.0.outlet.sync(self.size()).map_err(|error| self.blame(error))
    }

    pub fn publish(&self) -> Result<()> {
        self.0.outlet.publish().map_err(|error| self.blame(error))
    }

    pub fn discard(&self) {
        self.0.outlet.discard();
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
