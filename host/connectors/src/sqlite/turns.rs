//! Lets the sinks of one file take turns. SQLite's own wait ends after a while, and a copy may take hours.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};

use cofferdam_core::lock;
use rusqlite::Connection;

static FILES: Mutex<BTreeMap<PathBuf, Weak<Database>>> = Mutex::new(BTreeMap::new());

pub(super) struct Database {
    pub path: PathBuf,
    /// The ticket that is next to be given out, and the one whose turn it is. Tickets keep a row of
    /// copies from starving the followers.
    tickets: Mutex<(u64, u64)>,
    moved_on: Condvar,
    /// The one connection of all followers.
    following: Mutex<Option<Connection>>,
    /// That of the last turn. A new one would read the definition of every table again.
    idle: Mutex<Option<Connection>>,
    /// The runs that the ledger can forget.
    retired: Mutex<Vec<String>>,
}

/// No other sink of this process uses the file until it is dropped.
pub(super) struct Turn(Arc<Database>);

impl Database {
    pub fn at(path: &Path) -> Arc<Self> {
        let mut files = lock(&FILES);
        files.retain(|_, file| file.strong_count() > 0);
        let known = files.entry(std::path::absolute(path).unwrap_or_else(|_| path.to_owned())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let (tickets, moved_on, following, idle, retired) = Default::default();
            let new = Arc::new(Self { path: path.to_owned(), tickets, moved_on, following, idle, retired });
            *known = Arc::downgrade(&new);
            new
        })
    }

    pub fn retired(&self) -> MutexGuard<'_, Vec<String>> {
        lock(&self.retired)
    }

    pub fn turn(self: &Arc<Self>) -> Turn {
        let mut tickets = lock(&self.tickets);
        let own = tickets.0;
        tickets.0 += 1;
        drop(self.moved_on.wait_while(tickets, |(_, current)| *current != own));
        Turn(self.clone())
    }
}

impl Turn {
    pub fn idle(&self) -> Option<Connection> {
        lock(&self.0.idle).take().filter(|_| self.0.path.exists())
    }

    pub fn keep(&self, connection: Connection) {
        *lock(&self.0.idle) = Some(connection).filter(Connection::is_autocommit);
    }

    pub fn following(&self) -> MutexGuard<'_, Option<Connection>> {
        lock(&self.0.following)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&self.0.tickets).1 += 1;
        self.0.moved_on.notify_all();
    }
}
