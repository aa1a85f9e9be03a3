//! A remote file that appears whole or not at all. An object does so when its upload is finished;
//! on a file server it is written under a hidden name and renamed.

use std::sync::Mutex;

use cofferdam_core::{Error, ErrorKind, Result, lock};

use crate::files::HIDDEN;
use crate::files::output::{Outlet, already_exists};
use crate::files::store::{Entry, Place, Sender, split_name};

#[derive(Clone)]
pub(in crate::files) struct RemoteTarget {
    pub place: Place,
    pub path: String,
    pub overwrite: bool,
}

impl RemoteTarget {
    pub fn name(&self) -> String {
        self.place.name(&self.path)
    }

    fn hidden(&self, run: &str, kind: &str) -> String {
        format!("{}{HIDDEN}{run}.{kind}", split_name(&self.path).0)
    }

    /// Gives the file that will be replaced.
    pub fn check(&self) -> Result<Option<Entry>> {
        match self.place.find(&self.path)? {
            Some(found) if found.is_folder => Err(Error::job(format!("{} is a folder", self.name()))),
            Some(_) if !self.overwrite => Err(already_exists(&self.name())),
            found => Ok(found),
        }
    }

    pub fn was_published(&self, run: &str) -> Result<bool> {
        let Some(found) = self.place.find(&self.path)? else { return Ok(false) };
        if !self.place.store.has_objects() {
            return Ok(self.place.find(&self.hidden(run, "partial"))?.is_none());
        }
        let note = self.place.get(&self.hidden(run, "prepared"))?.unwrap_or_default();
        let note = serde_json::from_slice::<(u64, Option<String>)>(&note);
        Ok(note.is_ok_and(|(size, replaced)| found.size == size && found.version != replaced))
    }

    pub fn clear(&self, run: &str) -> Result<()> {
        self.place.abandon(&self.path, &self.hidden(run, "upload"))?;
        let kinds: &[&str] = if self.place.store.has_objects() { &["prepared"] } else { &["partial", "old"] };
        for path in kinds.iter().map(|kind| self.hidden(run, kind)) {
            // In a bucket with versions, deleting what is not there would leave a marker.
            self.place.find(&path)?.iter().try_for_each(|_| self.place.remove(&path))?;
        }
        Ok(())
    }

    pub fn create(&self, run: &str) -> Result<Box<dyn Outlet>> {
        let Place { store, .. } = &self.place;
        let path = if store.has_objects() { self.path.clone() } else { self.hidden(run, "partial") };
        let upload = store.create(&path, &self.hidden(run, "upload"), self.overwrite)?;
        Ok(Box::new(Draft { target: self.clone(), run: run.to_owned(), sender: Mutex::new(Sender::new(upload)) }))
    }
}

struct Draft {
    target: RemoteTarget,
    run: String,
    sender: Mutex<Sender>,
}

impl Outlet for Draft {
    fn write(&self, bytes: &[u8]) -> Result<()> {
        lock(&self.sender).write(bytes)
    }

    fn sync(&self, size: u64) -> Result<()> {
        let Self { target: target @ RemoteTarget { place, .. }, run, sender } = self;
        if place.store.has_objects() {
            // By this a later run tells whether the object that it finds is this one.
            let note = serde_json::json!([size, target.check()?.and_then(|replaced| replaced.version)]);
            return place.put(&target.hidden(run, "prepared"), note.to_string().into());
        }
        lock(sender).finish()?;
        match place.find(&target.hidden(run, "partial"))? {
            Some(found) if found.size == size => target.check().map(drop),
            _ => Err(Error::fatal("the server does not hold what was sent").help("another run may be writing it")),
        }
    }

    fn publish(&self) -> Result<()> {
        let Self { target: target @ RemoteTarget { place, path, .. }, run, sender } = self;
        if !place.store.has_objects() {
            return place.replace(&target.hidden(run, "partial"), path, &target.hidden(run, "old"));
        }
        let finished = lock(sender).finish();
        if finished.as_ref().is_err_and(|error| error.kind != ErrorKind::Passing) {
            self.discard();
        }
        finished
    }

    fn discard(&self) {
        lock(&self.sender).abort();
        // If this fails the next run does it, and the error that led here matters more.
        let _ = self.target.clear(&self.run);
    }
}
