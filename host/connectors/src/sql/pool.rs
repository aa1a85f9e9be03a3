//! The connections to one server.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cofferdam_core::Result;

use super::driver::{Server, Session};

pub(crate) struct Pool {
    pub(super) server: Arc<dyn Server>,
    idle: Mutex<Vec<Box<dyn Session>>>,
    /// For readers, how many sessions are opened at once so that they share a snapshot.
    snapshot_of: Option<usize>,
}

/// A session that goes back to its pool only when it is released. One that is dropped may be in
/// the middle of anything, and is closed, which rolls it back.
pub(super) struct Lease {
    pool: Arc<Pool>,
    session: Box<dyn Session>,
}

impl Pool {
    pub fn new(server: Arc<dyn Server>) -> Arc<Self> {
        Arc::new(Self { server, idle: Mutex::default(), snapshot_of: None })
    }

    /// The snapshot is taken when a session is first needed, and so after any `pre_sql`.
    pub(super) fn of_readers(server: Arc<dyn Server>, workers: usize) -> Arc<Self> {
        Arc::new(Self { server, idle: Mutex::default(), snapshot_of: Some(workers) })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<dyn Session>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each worker holds one session at most, so readers run out only after a table has failed.
    pub(super) fn lease(self: &Arc<Self>) -> Result<Lease> {
        let mut idle = self.idle();
        if let Some(count) = self.snapshot_of.filter(|_| idle.is_empty()) {
            *idle = self.server.snapshot(count)?.0;
        }
        let session = idle.pop();
        drop(idle);
        Ok(Lease { pool: self.clone(), session: session.map_or_else(|| self.server.connect(), Ok)? })
    }

    pub(super) fn with<T>(self: &Arc<Self>, work: impl FnOnce(&mut dyn Session) -> Result<T>) -> Result<T> {
        let mut lease = self.lease()?;
        let done = work(&mut *lease)?;
        lease.release();
        Ok(done)
    }
}

impl Lease {
    pub fn release(self) {
        self.pool.idle().push(self.session);
    }
}

impl Deref for Lease {
    type Target = dyn Session;

    fn deref(&self) -> &Self::Target {
        &*self.session
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.session
    }
}
