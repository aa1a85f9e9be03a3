//! Writes one unit in one transaction, and narrows what the server refuses to the guilty rows.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use cofferdam_core::{Batch, Error, Load, Part, Rejection, Result, Written, lock};

use super::driver::{Encoded, Refusal, Server, Target};
use super::lot::{SqlLot, UNDO};
use super::pool::Lease;

/// Sending fewer rows than this would save less than another round trip costs.
const LEAST_PORTION: usize = 256;

pub(super) struct SqlLoad {
    pub server: Arc<dyn Server>,
    pub target: Arc<Target>,
    /// In its transaction, until that ends.
    pub session: Arc<Mutex<Option<Lease>>>,
    pub lot: Option<Arc<SqlLot>>,
    /// In a lot the ledger's entry is made last, since one that is undone may leave a lock that other lanes wait for.
    pub entry: Option<String>,
}

fn ended() -> Error {
    Error::fatal("the transaction has ended")
}

impl Load for SqlLoad {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        let (encoded, target, session) =
            (self.server.encode(&self.target, batch), self.target.clone(), self.session.clone());
        let bytes = encoded.bytes.len();
        let write = move || {
            let mut session = lock(&session);
            let session = session.as_mut().ok_or_else(ended)?;
            narrow(&target, encoded, |rows, count| session.write(&target, rows, count))
        };
        Ok(Part { bytes, write: Box::new(write) })
    }

    fn publish(&self) -> Result<()> {
        let session = lock(&self.session).take().ok_or_else(ended)?;
        match &self.lot {
            Some(lot) => lot.give_back(session, self.entry.as_deref()),
            None => session.commit(),
        }
    }

    fn abort(&self) {
        // A worker that is stuck in a write holds the lock. Its connection closes with the process.
        let session = self.session.try_lock().ok().and_then(|mut session| session.take());
        if let Some((lot, session)) = self.lot.as_ref().zip(session) {
            // The lot fails if it does not get the session back.
            let _ = lot.give_back(session, Some(UNDO));
        }
    }
}

/// Gives all rows to `send`, but for those that it refuses.
pub(super) fn narrow(
    target: &Target,
    Encoded { bytes, ends, refused }: Encoded,
    mut send: impl FnMut(&[u8], usize) -> Result<Result<u64, Refusal>>,
) -> Result<Written> {
    let start_of = |row: usize| row.checked_sub(1).map_or(0, |before| ends[before]);
    // The stretches left to write, the earliest last: the order of rows decides between equal keys.
    let mut pending = around(0..ends.len(), &refused);
    let mut written = Written { ignored: 0, refused };
    // A server that stops at the first bad row was sent the rest in vain. So after a refusal rows
    // go in portions of about the distance between bad ones, which grow again with each success.
    let mut portion = ends.len();
    while let Some(mut rows) = pending.pop() {
        if rows.len() > portion {
            pending.push(rows.start + portion..rows.end);
            rows.end = rows.start + portion;
        }
        let sent = send(&bytes[start_of(rows.start)..start_of(rows.end)], rows.len());
        let mut refusal = match sent.map_err(|error| error.within(format_args!("cannot write {}", target.table)))? {
            Ok(ignored) => {
                written.ignored += ignored;
                portion = portion.max(rows.len() * 2);
                continue;
            }
            Err(refusal) => refusal,
        };
        refusal.named.retain(|named| (named.row as usize) < rows.len());
        refusal.named.dedup_by_key(|named| named.row);
        if refusal.named.is_empty() && rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            pending.extend([middle..rows.end, rows.start..middle]);
            continue;
        }
        let mut guilty =
            if refusal.named.is_empty() { vec![Rejection { row: 0, reason: refusal.reason }] } else { refusal.named };
        portion = (guilty[guilty.len() - 1].row as usize * 2).max(LEAST_PORTION);
        guilty.iter_mut().for_each(|named| named.row += rows.start as u32);
        pending.extend(around(rows, &guilty));
        written.refused.extend(guilty);
    }
    written.refused.sort_by_key(|rejection| rejection.row);
    Ok(written)
}

/// The stretches of `rows` between the `guilty` ones, the earliest last.
fn around(rows: Range<usize>, guilty: &[Rejection]) -> Vec<Range<usize>> {
    let starts = guilty.iter().rev().map(|named| named.row as usize + 1).chain([rows.start]);
    let ends = [rows.end].into_iter().chain(guilty.iter().rev().map(|named| named.row as usize));
    starts.zip(ends).map(|(start, end)| start..end).filter(|stretch| !stretch.is_empty()).collect()
}
