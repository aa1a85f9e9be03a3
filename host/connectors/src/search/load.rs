//! Writes one unit, with several parts on their way so that the server is never idle.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cofferdam_core::{Batch, Error, Load, Part, Rejection, Result, Written, lock};

use super::bulk::{Bulk, Sent, Verb};
use super::layout::Layout;

/// Each with the rows that were refused before it was sent.
type InFlight = Mutex<VecDeque<(Sent, Vec<Rejection>)>>;

pub(super) struct IndexLoad {
    bulk: Arc<Bulk>,
    layout: Arc<Layout>,
    verb: Verb,
    /// Rows with no key get ids of this and a number, so that a request can be sent again.
    stamp: String,
    numbered: AtomicUsize,
    in_flight: Arc<InFlight>,
}

impl IndexLoad {
    pub fn new(bulk: Arc<Bulk>, layout: Arc<Layout>, verb: Verb, stamp: String) -> Self {
        Self { bulk, layout, verb, stamp, numbered: 0.into(), in_flight: Arc::default() }
    }
}

impl Load for IndexLoad {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        let (documents, first) = (&self.layout.documents, self.numbered.fetch_add(batch.rows, Relaxed));
        let made_up = |row| format!("{}-{}", self.stamp, first + row);
        let (shares, refused) =
            documents.deal(&documents.print(batch), self.bulk.lane_count(), |_| Some(self.verb), made_up);
        let (bytes, bulk, in_flight) = (shares.bytes(), self.bulk.clone(), self.in_flight.clone());
        let write = move || {
            let sent = bulk.dispatch(shares)?;
            lock(&in_flight).push_back((sent, refused));
            Ok(Written::default())
        };
        Ok(Part { bytes, write: Box::new(write) })
    }

    /// A lane that is done with one part has the next to go on with, while a slower one catches up.
    fn parts_in_flight(&self) -> usize {
        2
    }

    fn settle(&self) -> Result<Written> {
        let (sent, refused) = lock(&self.in_flight).pop_front().ok_or_else(|| Error::fatal("the run has ended"))?;
        let mut written = sent.wait()?;
        written.refused.extend(refused);
        written.refused.sort_by_key(|rejection| rejection.row);
        Ok(written)
    }

    /// What the server has acknowledged is durable.
    fn prepare(&self) -> Result<()> {
        let unsettled = || Error::fatal("documents are unaccounted for, which is a fault in cofferdam");
        lock(&self.in_flight).is_empty().then_some(()).ok_or_else(unsettled)
    }

    fn abort(&self) {
        self.bulk.stop(&Error::fatal("the run has ended"));
        std::mem::take(&mut *lock(&self.in_flight)).into_iter().for_each(|(sent, _)| sent.outwait());
    }
}
