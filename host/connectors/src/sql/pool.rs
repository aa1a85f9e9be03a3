//! The connections to one server.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use cofferdam_core::{Result, lock};

use super::driver::{Server, Session, TableName};
use super::eviction::{Registrar, register};
use super::ledger::Users;

pub(crate) struct Pool {
    pub(super) server: Arc<dyn Server>,
    idle: Mutex<Vec<Box<dyn Session>>>,
    /// For readers, how many sessions are opened at once so that they share a snapshot, and of which tables.
    snapshot_of: Option<(usize, Vec<TableName>)>,
    /// The server could not give its readers one snapshot.
    pub(super) is_unaligned: AtomicBool,
    registrar: Option<Registrar>,
    /// The job's `session`.
    statements: Vec<String>,
    pub(super) ledgers: Users,
}

/// A session that goes back to its pool only when it is released. One that is dropped may be in
/// the middle of anything, and is closed, which rolls it back.
pub(super) struct Lease {
    pool: Arc<Pool>,
    session: Box<dyn Session>,
}

impl Pool {
    pub fn new(server: Arc<dyn Server>) -> Arc<Self> {
        Self::registered(server, None, Vec::new())
    }

    pub fn registered(server: Arc<dyn Server>, registrar: Option<Registrar>, statements: Vec<String>) -> Arc<Self> {
        Self::of(server, None, registrar, statements)
    }

    /// The snapshot is taken when a session is first needed, and so after any `pre_sql`.
    pub(super) fn of_readers(
        server: Arc<dyn Server>,
        workers: usize,
        tables: Vec<TableName>,
        registrar: Option<Registrar>,
        statements: Vec<String>,
    ) -> Arc<Self> {
        Self::of(server, Some((workers, tables)), registrar, statements)
    }

    fn of(
        server: Arc<dyn Server>,
        snapshot_of: Option<(usize, Vec<TableName>)>,
        registrar: Option<Registrar>,
        statements: Vec<String>,
    ) -> Arc<Self> {
        let (idle, is_unaligned, ledgers) = Default::default();
        Arc::new(Self { server, idle, snapshot_of, is_unaligned, registrar, statements, ledgers })
    }

    pub(super) fn connect(&self) -> Result<Box<dyn Session>> {
        let mut session = self.server.connect()?;
        self.set_up(&mut *session).map(|()| session)
    }

    fn set_up(&self, session: &mut dyn Session) -> Result<()> {
        if !self.statements.is_empty() {
            session.adopt(&self.statements, self.snapshot_of.is_some()).map_err(|error| error.within("session"))?;
        }
        self.registrar.iter().try_for_each(|registrar| register(&*self.server, session, registrar))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<dyn Session>>> {
        lock(&self.idle)
    }

    /// Each worker holds one session at most, so readers run out only after a table has failed.
    pub(super) fn lease(self: &Arc<Self>) -> Result<Lease> {
        let mut idle = self.idle();
        if let Some((count, tables)) = self.snapshot_of.as_ref().filter(|_| idle.is_empty()) {
            let (mut sessions, is_shared) = self.server.snapshot(*count, tables)?;
            sessions.iter_mut().try_for_each(|session| self.set_up(&mut **session))?;
            self.is_unaligned.store(!is_shared, Ordering::Relaxed);
            *idle = sessions;
        }
        let session = idle.pop();
        drop(idle);
        Ok(Lease { pool: self.clone(), session: session.map_or_else(|| self.connect(), Ok)? })
    }

    /// A session in a new transaction. One that has lain idle may have been closed, and then all may have.
    pub(super) fn begin(self: &Arc<Self>) -> Result<Lease> {
        let mut lease = self.lease()?;
        if lease.execute("BEGIN").is_err() {
            self.idle().clear();
            lease.session = self.connect()?;
            lease.execute("BEGIN")?;
        }
        Ok(lease)
    }

    pub(super) fn with<T>(self: &Arc<Self>, work: impl FnOnce(&mut dyn Session) -> Result<T>) -> Result<T> {
        let mut lease = self.lease()?;
        let done = work(&mut *lease)?;
        lease.release();
        Ok(done)
    }
}

impl Lease {
    pub fn commit(mut self) -> Result<()> {
        self.execute("COMMIT").map(|()| self.release())
    }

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
