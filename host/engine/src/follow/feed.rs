//! Reads the log on a thread of its own, ahead of the engine by a bounded number of bytes.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use cofferdam_core::{Context, Error, Event, LogReader, Position, Result, lock};

/// How soon the reader notices that it is no longer wanted.
const PATIENCE: Duration = Duration::from_millis(100);
const KEEP_ALIVE: Duration = Duration::from_secs(2);

pub(super) struct Feed {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    /// The most bytes that are taken at once, and that wait.
    budget: usize,
}

struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    emptied: Condvar,
}

struct Queue {
    events: VecDeque<Event>,
    bytes: usize,
    /// How many of the events, from the front, are whole transactions.
    whole: usize,
    confirmed: Position,
    error: Option<Error>,
    is_closed: bool,
}

fn size(event: &Event) -> usize {
    size_of::<Event>()
        + match event {
            Event::Rows { raw, .. } => raw.capacity(),
            Event::Reached { position, .. } => position.resume.len(),
            Event::Schema { .. } | Event::NewTable => 0,
        }
}

impl Feed {
    /// `confirmed` is a position that will not be needed again.
    pub fn start(mut reader: Box<dyn LogReader>, confirmed: Position, budget: usize) -> Result<Self> {
        let queue = Queue { events: VecDeque::new(), bytes: 0, whole: 0, confirmed, error: None, is_closed: false };
        let shared = Arc::new(Shared { queue: Mutex::new(queue), filled: Condvar::new(), emptied: Condvar::new() });
        let own = shared.clone();
        let read = move || {
            let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| own.fill(&mut *reader, budget)));
            let crashed = |_| Err(Error::fatal("the log's reader crashed, which is a fault in cofferdam"));
            lock(&own.queue).error = read.unwrap_or_else(crashed).err();
            own.filled.notify_one();
        };
        let thread = std::thread::Builder::new().name("log".into()).spawn(read).context(|| "cannot start a thread")?;
        Ok(Self { shared, thread: Some(thread), budget })
    }

    /// The whole transactions that have come or, of one that is larger than the budget, a part.
    /// An error comes after all that was read before it.
    pub fn take(&self, wait: Duration) -> Result<Vec<Event>> {
        let is_short = |queue: &mut Queue| queue.whole == 0 && queue.bytes < self.budget && queue.error.is_none();
        let waited = self.shared.filled.wait_timeout_while(lock(&self.shared.queue), wait, is_short);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        let count = match (std::mem::take(&mut queue.whole), &queue.error) {
            (0, Some(error)) => return Err(error.clone()),
            (0, None) if queue.bytes >= self.budget => queue.events.len(),
            (whole, _) => whole,
        };
        let events: Vec<_> = queue.events.drain(..count).collect();
        queue.bytes = queue.events.iter().map(size).sum();
        self.shared.emptied.notify_one();
        Ok(events)
    }

    pub fn confirm(&self, position: &Position) {
        lock(&self.shared.queue).confirmed = position.clone();
    }
}

impl Shared {
    fn fill(&self, reader: &mut dyn LogReader, budget: usize) -> Result<()> {
        let (mut told, mut told_at, mut event) = (None, Instant::now(), None);
        loop {
            let mut queue = lock(&self.queue);
            if let Some(event) = event.take() {
                let is_end = matches!(event, Event::Reached { .. });
                queue.bytes += size(&event);
                queue.events.push_back(event);
                if (is_end && queue.whole == 0) || queue.bytes >= budget {
                    self.filled.notify_one();
                }
                queue.whole = if is_end { queue.events.len() } else { queue.whole };
            }
            let is_full = |queue: &mut Queue| queue.bytes >= budget && !queue.is_closed;
            queue = self.emptied.wait_timeout_while(queue, PATIENCE, is_full).unwrap_or_else(PoisonError::into_inner).0;
            let (is_full, is_closed) = (is_full(&mut queue), queue.is_closed);
            let is_due = told != Some(queue.confirmed.order) || (is_full && told_at.elapsed() > KEEP_ALIVE);
            let confirmed = is_due.then(|| queue.confirmed.clone());
            drop(queue);
            if let Some(confirmed) = confirmed {
                reader.confirm(&confirmed)?;
                (told, told_at) = (Some(confirmed.order), Instant::now());
            }
            if is_closed {
                return Ok(());
            } else if !is_full {
                event = reader.next(PATIENCE)?;
            }
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        lock(&self.shared.queue).is_closed = true;
        self.shared.emptied.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
