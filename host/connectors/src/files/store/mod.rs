//! What the file connector needs of a place that keeps files, whatever its protocol.

mod local;
mod sender;
mod walk;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use bytes::Bytes;
use cofferdam_core::{Error, ErrorKind, Result};
pub(super) use sender::Sender;

/// A file or folder. Its path has no `/` at the end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Entry {
    pub path: String,
    pub is_folder: bool,
    pub size: u64,
    /// Changes when the file does. A listing leaves it out where it does not know the file well enough.
    pub version: Option<String>,
}

/// A folder is given as the empty text, or with a `/` at its end. Errors do not name the path.
pub(super) trait Store: Send + Sync {
    /// Whether this is an object store: a file is unseen until its upload is finished, and a read
    /// is refused unless the file is still of its entry's version.
    fn has_objects(&self) -> bool {
        false
    }

    /// How many requests are worth having on their way at once.
    fn lanes(&self) -> usize;

    fn find(&self, path: &str) -> Result<Option<Entry>>;

    /// What is directly in a folder, if that exists. Names that do not begin with `prefix` may be left out.
    fn list(&self, folder: &str, prefix: &str) -> Result<Option<Vec<Entry>>>;

    fn read(&self, file: &Entry, range: Range<u64>) -> Result<Vec<Bytes>>;

    /// Makes any missing folders too. Whatever a kill would leave that no listing shows is noted in the file `journal`.
    fn create(&self, path: &str, journal: &str, overwrite: bool) -> Result<Box<dyn Upload>>;

    /// Removes what `journal` says was left of an upload, and the journal.
    fn abandon(&self, _path: &str, _journal: &str) -> Result<()> {
        Ok(())
    }

    /// Makes any missing folders too. It need not be able to replace a file.
    fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// A missing file is no fault.
    fn remove(&self, path: &str) -> Result<()>;

    /// Removes a folder if it is empty.
    fn prune(&self, folder: &str);
}

/// A file that is being written.
pub(super) trait Upload: Send {
    fn send(&mut self, block: Bytes) -> Result<()>;

    fn finish(&mut self) -> Result<()>;

    /// Gives up. What was sent may stay under the file's name.
    fn abort(&mut self) {}
}

/// A store whose requests are repeated after a passing fault, and whose errors say where they happened.
#[derive(Clone)]
pub(super) struct Place {
    pub store: Arc<dyn Store>,
    /// Stands before a path in messages. It holds no secret.
    pub prefix: Arc<str>,
}

/// The pauses within a request. A fault that outlasts them is for the run to retry.
pub(super) fn pauses() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(4).with_jitter()
}

impl Place {
    pub fn name(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    fn persist<T>(&self, verb: &str, path: &str, request: impl FnMut() -> Result<T>) -> Result<T> {
        let done = request.retry(pauses()).when(|error| error.kind == ErrorKind::Passing).call();
        done.map_err(|error| error.within(format!("cannot {verb} {}", self.name(path))))
    }

    pub fn find(&self, path: &str) -> Result<Option<Entry>> {
        self.persist("look for", path, || self.store.find(path))
    }

    pub fn list(&self, folder: &str, prefix: &str) -> Result<Option<Vec<Entry>>> {
        self.persist("list", folder, || self.store.list(folder, prefix))
    }

    /// Exactly these bytes of exactly this version.
    pub fn read(&self, file: &Entry, range: Range<u64>) -> Result<Vec<Bytes>> {
        let read = self.persist("read", &file.path, || {
            let pieces = self.store.read(file, range.clone());
            let needs_look = pieces.is_err() || !self.store.has_objects();
            if needs_look && !self.store.find(&file.path)?.is_some_and(|now| now.is_same(file)) {
                return Ok(None);
            }
            match pieces? {
                pieces if pieces.iter().map(|piece| piece.len() as u64).sum::<u64>() == range.end - range.start => {
                    Ok(Some(pieces))
                }
                _ => Err(Error::passing("the server sent another number of bytes than it was asked for")),
            }
        })?;
        // Nothing of the old version has been published, so the run can start again with the new one.
        read.ok_or_else(|| Error::passing(format!("{} changed while it was being read", self.name(&file.path))))
    }

    /// The whole of a small file, if it exists.
    pub fn get(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let whole = |file: Entry| if file.size == 0 { Ok(Vec::new()) } else { self.read(&file, 0..file.size) };
        Ok(self.find(path)?.map(whole).transpose()?.map(|pieces| pieces.concat()))
    }

    /// Writes a small file, of one block.
    pub fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.persist("write", path, || {
            let mut upload = self.store.create(path, "", true)?;
            upload.send(bytes.clone())?;
            upload.finish()
        })
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        self.persist("remove", path, || self.store.remove(path))
    }

    pub fn abandon(&self, path: &str, journal: &str) -> Result<()> {
        self.persist("write", path, || self.store.abandon(path, journal))
    }

    /// Where a server renames onto no file, the old one is at `aside` for a moment, so that it outlasts a refusal.
    pub fn replace(&self, from: &str, to: &str, aside: &str) -> Result<()> {
        if self.store.has_objects() {
            return self.persist("write", to, || self.store.rename(from, to));
        }
        let renamed = match self.store.rename(from, to) {
            Err(error) if error.kind != ErrorKind::Passing && self.find(to)?.is_some_and(|old| !old.is_folder) => {
                self.store.rename(to, aside).and_then(|()| match self.store.rename(from, to) {
                    Ok(()) => self.store.remove(aside),
                    Err(error) if error.kind == ErrorKind::Passing => Err(error),
                    Err(error) => self.store.rename(aside, to).and(Err(error)),
                })
            }
            renamed => renamed,
        };
        renamed.map_err(|error| error.within(format!("cannot write {}", self.name(to))))
    }

    /// The results of `work` on all items, in their order. It stops at the first error.
    pub fn side_by_side<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let has_failed = AtomicBool::new(false);
        let items = items.into_iter().take_while(|_| !has_failed.load(Relaxed));
        let work = |item| work(item).inspect_err(|_| has_failed.store(true, Relaxed));
        cofferdam_core::side_by_side(items, self.store.lanes(), work).into_iter().collect()
    }
}

impl Entry {
    pub fn name(&self) -> &str {
        split_name(&self.path).1
    }

    /// Some stores quote a version in one kind of answer and not in another.
    fn is_same(&self, other: &Self) -> bool {
        let bare = |entry: &Self| entry.version.as_deref().map(|version| version.trim_matches('"').to_owned());
        self.size == other.size && bare(self) == bare(other)
    }
}

/// A path's folder and its last name.
pub(super) fn split_name(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |at| at + 1))
}

/// The folders that lead to a path, the outermost first, without the `/` at their ends.
pub(super) fn ancestors(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.rmatch_indices('/').rev().map(|(at, _)| &path[..at]).filter(|folder| !folder.is_empty())
}

/// The store's own error, after it has come through a library as an I/O error.
pub(super) fn carried(error: &std::io::Error) -> Option<Error> {
    error.get_ref()?.downcast_ref().cloned()
}

pub(super) fn fatal(error: impl ToString) -> Error {
    Error::fatal(error.to_string())
}
