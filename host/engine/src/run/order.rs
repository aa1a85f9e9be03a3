//! Puts the results of parallel workers back in the order of the source, in bounded memory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};

use cofferdam_core::{Error, Result, lock};

/// A chunk's place in the order of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub split: usize,
    pub chunk: u64,
}

pub(super) enum Entry<T> {
    /// An item, and the bytes that it holds.
    Item(T, usize),
    EndOfChunk,
    EndOfSplit,
}

/// There is no thread for the sink. A worker whose entry is next delivers it, and all that then
/// follow, so that the usual batch goes from file to file without leaving its core.
pub(super) struct Order<T> {
    budget: usize,
    queue: Mutex<Queue<T>>,
    delivered: Condvar,
}

struct Queue<T> {
    waiting: BTreeMap<Ticket, VecDeque<Entry<T>>>,
    next: Ticket,
    bytes: usize,
    delivering: bool,
    closed: bool,
}

impl<T> Order<T> {
    pub fn new(budget: usize) -> Self {
        let queue =
            Queue { waiting: BTreeMap::new(), next: Ticket::default(), bytes: 0, delivering: false, closed: false };
        Self { budget, queue: Mutex::new(queue), delivered: Condvar::new() }
    }

    pub fn is_half_empty(&self) -> bool {
        lock(&self.queue).bytes < self.budget / 2
    }

    /// Adds an entry, delivers whatever is due, and waits while the queue is over its budget. The
    /// worker of the earliest chunk never waits for later ones.
    pub fn submit(&self, ticket: Ticket, entry: Entry<T>, deliver: impl Fn(T) -> Result<()>) -> Result<()> {
        let mut queue = lock(&self.queue);
        let is_item = matches!(entry, Entry::Item(..));
        if let Entry::Item(_, bytes) = &entry {
            queue.bytes += bytes;
        }
        queue.waiting.entry(ticket).or_default().push_back(entry);
        while !queue.closed {
            if !queue.delivering
                && let Some((item, bytes)) = queue.take_due()
            {
                queue.delivering = true;
                drop(queue);
                // After an error `delivering` stays set, so nothing later is delivered.
                deliver(item)?;
                queue = lock(&self.queue);
                queue.delivering = false;
                queue.bytes -= bytes;
                self.delivered.notify_all();
            } else if is_item && queue.bytes > self.budget && (queue.delivering || ticket > queue.next) {
                queue = self.delivered.wait(queue).unwrap_or_else(PoisonError::into_inner);
            } else {
                // `next` may have moved on to the chunk of a worker that waits.
                self.delivered.notify_all();
                return Ok(());
            }
        }
        Err(Error::fatal("the run has ended"))
    }

    /// Ends all deliveries, and wakes the workers that wait.
    pub fn close(&self) {
        lock(&self.queue).closed = true;
        self.delivered.notify_all();
    }
}

impl<T> Queue<T> {
    fn take_due(&mut self) -> Option<(T, usize)> {
        loop {
            let Ticket { split, chunk } = self.next;
            let following = match self.waiting.get_mut(&self.next)?.pop_front()? {
                Entry::Item(item, bytes) => return Some((item, bytes)),
                Entry::EndOfChunk => Ticket { split, chunk: chunk + 1 },
                Entry::EndOfSplit => Ticket { split: split + 1, chunk: 0 },
            };
            self.waiting.remove(&self.next);
            self.next = following;
        }
    }
}
