//! Transactions that stay open while several small tables are written in them.

use std::sync::{Arc, Mutex, MutexGuard};

use cofferdam_core::{Error, Lot, Result, lock};

use super::pool::{Lease, Pool};

pub(super) const UNDO: &str = "ROLLBACK TO SAVEPOINT unit";

pub(super) struct SqlLot {
    pub pool: Arc<Pool>,
    sessions: Mutex<Sessions>,
}

#[derive(Default)]
struct Sessions {
    free: Vec<Lease>,
    lent: usize,
}

impl SqlLot {
    pub fn new(pool: &Arc<Pool>) -> Arc<Self> {
        Arc::new(Self { pool: pool.clone(), sessions: Mutex::default() })
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        lock(&self.sessions)
    }

    /// A session at a savepoint, for one table.
    pub fn borrow(&self) -> Result<Lease> {
        let free = self.sessions().free.pop();
        let mut session = free.map_or_else(|| self.pool.begin(), Ok)?;
        self.sessions().lent += 1;
        session.execute("SAVEPOINT unit").map(|()| session)
    }

    /// Takes it back once `last` has run, which makes the table's entry in the ledger or undoes its rows.
    pub fn give_back(&self, mut session: Lease, last: Option<&str>) -> Result<()> {
        session.execute(&Vec::from_iter(last.into_iter().chain(["RELEASE SAVEPOINT unit"])).join("; "))?;
        let mut sessions = self.sessions();
        sessions.lent -= 1;
        sessions.free.push(session);
        Ok(())
    }
}

impl Lot for SqlLot {
    fn publish(&self) -> Result<()> {
        let Sessions { free, lent } = std::mem::take(&mut *self.sessions());
        if lent > 0 {
            return Err(Error::passing("a transaction that it shared with other tables was lost"));
        }
        free.into_iter().try_for_each(Lease::commit)
    }
}
