//! Hands the chunks of a source to workers, each with its place in the order of rows.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};

use cofferdam_core::{Chunk, Reader, Result, Source, Split, lock};

use super::order::Ticket;

pub(super) struct Dispatch {
    splits: Vec<Split>,
    /// A source has one snapshot for only so many readers.
    most_open: usize,
    readers: Mutex<Readers>,
    returned: Condvar,
}

/// A reader, and the number of its next chunk.
type Reading = (Box<dyn Reader>, u64);

#[derive(Default)]
struct Readers {
    /// The splits that are being read, by position. `None` while a worker is using the reader.
    open: BTreeMap<usize, Option<Reading>>,
    unopened: usize,
    closed: bool,
}

impl Dispatch {
    pub fn new(splits: Vec<Split>, most_open: usize) -> Self {
        Self { splits, most_open, readers: Mutex::default(), returned: Condvar::new() }
    }

    /// The next chunk of the earliest split that no other worker is reading; a ticket without a
    /// chunk marks a split's end. Later splits are touched only while `may_run_ahead`, and the
    /// earliest is always preferred, so the chunk that the sink waits for always has a worker.
    pub fn take(
        &self,
        source: &dyn Source,
        bytes: usize,
        may_run_ahead: impl Fn() -> bool,
    ) -> Result<Option<(Ticket, Option<Chunk>)>> {
        let mut readers = lock(&self.readers);
        let (split, reader) = loop {
            let ahead = may_run_ahead();
            let Readers { open, unopened, closed } = &mut *readers;
            let more = *unopened < self.splits.len();
            if *closed || (open.is_empty() && !more) {
                return Ok(None);
            }
            if let Some((split, reader)) =
                open.iter_mut().take(if ahead { usize::MAX } else { 1 }).find(|(_, reader)| reader.is_some())
            {
                break (*split, reader.take());
            }
            if more && (ahead || open.is_empty()) && open.len() < self.most_open {
                open.insert(*unopened, None);
                *unopened += 1;
                break (*unopened - 1, None);
            }
            readers = self.returned.wait(readers).unwrap_or_else(PoisonError::into_inner);
        };
        drop(readers);

        let (mut reader, number) = match reader {
            Some(open) => open,
            None => (source.open(&self.splits[split])?, 0),
        };
        let chunk = reader.next(bytes)?;
        match chunk {
            Some(_) => lock(&self.readers).open.insert(split, Some((reader, number + 1))),
            None => lock(&self.readers).open.remove(&split),
        };
        self.returned.notify_all();
        Ok(Some((Ticket { split, chunk: number }, chunk)))
    }

    pub fn split(&self, ticket: Ticket) -> &Split {
        &self.splits[ticket.split]
    }

    /// Sends away all workers, those that wait included.
    pub fn close(&self) {
        lock(&self.readers).closed = true;
        self.returned.notify_all();
    }
}
