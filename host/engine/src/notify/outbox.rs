//! Gathers a job's alerts into notices, and sends those on a thread that lives while any are waiting.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cofferdam_core::lock;

use super::pace::Pace;
use super::{Audience, Notice};
use crate::Topic;

/// Further alerts of a notice are only counted.
const MAX_ALERTS: usize = 10;
/// How long the end of a run waits for its notices.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Outbox {
    job: String,
    audience: Audience,
    pace: Pace,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// At most one for each topic, oldest first.
    waiting: Vec<Waiting>,
    /// The topics of which this run has sent a notice.
    sent: Vec<Topic>,
    has_sender: bool,
    is_ending: bool,
}

struct Waiting {
    topic: Topic,
    alerts: Vec<String>,
    unlisted: u64,
    due: Instant,
}

impl Waiting {
    fn count(&self) -> u64 {
        self.alerts.len() as u64 + self.unlisted
    }
}

impl Outbox {
    /// `state` is the folder in which the job's runs are recorded.
    pub fn new(job: &str, state: PathBuf, audience: Audience) -> Arc<Self> {
        let (pace, queue, changed) = (Pace::new(state, job), Mutex::default(), Condvar::new());
        Arc::new(Self { job: job.to_owned(), audience, pace, queue, changed })
    }

    /// `warn` is told of recipients that cannot be reached.
    pub fn post(self: &Arc<Self>, topic: Topic, alert: String, warn: impl Fn(&str) + Send + Sync + 'static) {
        if !self.audience.wants(topic) {
            return;
        }
        let mut queue = lock(&self.queue);
        match queue.waiting.iter_mut().find(|waiting| waiting.topic == topic) {
            Some(waiting) if waiting.alerts.len() == MAX_ALERTS || waiting.alerts.contains(&alert) => {
                waiting.unlisted += 1;
                return;
            }
            Some(waiting) => return waiting.alerts.push(alert),
            None => queue.waiting.push(Waiting { topic, alerts: vec![alert], unlisted: 0, due: Instant::now() }),
        }
        if !queue.has_sender {
            let outbox = self.clone();
            let send = move || {
                while let Some(notice) = outbox.next() {
                    outbox.audience.deliver(&notice, &warn);
                    outbox.pace.restart(notice.topic);
                }
            };
            queue.has_sender = std::thread::Builder::new().name("notifier".into()).spawn(send).is_ok();
        }
        self.changed.notify_all();
    }

    /// Waits for what is still to be sent. `false` if that takes too long.
    pub fn flush(&self) -> bool {
        let mut queue = lock(&self.queue);
        queue.is_ending = true;
        queue.waiting.iter_mut().for_each(|waiting| waiting.due = Instant::now());
        self.changed.notify_all();
        let waited = self.changed.wait_timeout_while(queue, PATIENCE, |queue| queue.has_sender);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        *queue = Queue { has_sender: queue.has_sender, ..Queue::default() };
        !queue.has_sender
    }

    /// Waits until a notice is due. With `None` the sender ends.
    fn next(&self) -> Option<Notice> {
        let mut queue = lock(&self.queue);
        while let Some((at, due)) =
            queue.waiting.iter().map(|waiting| waiting.due).enumerate().min_by_key(|(_, due)| *due)
        {
            if let Some(wait) = due.checked_duration_since(Instant::now()) {
                queue = self.changed.wait_timeout(queue, wait).unwrap_or_else(PoisonError::into_inner).0;
                continue;
            }
            let topic = queue.waiting[at].topic;
            // What came after this run's last notice is news. A run that follows on the heels of
            // another only repeats it, and a run's outcome says more than its retries.
            let is_last_news = queue.is_ending && queue.sent.contains(&topic) && topic != Topic::Retry;
            match self.pace.claim(topic, is_last_news && topic != Topic::Failure) {
                Ok(dropped) => {
                    let Waiting { mut alerts, unlisted, .. } = queue.waiting.remove(at);
                    alerts.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
                    alerts.extend(
                        (dropped > 0).then(|| format!("{dropped} came too soon after the last notice to be sent")),
                    );
                    if !queue.sent.contains(&topic) {
                        queue.sent.push(topic);
                    }
                    return Some(Notice::new(&self.job, topic, alerts.join("\n")));
                }
                Err(_) if queue.is_ending && !is_last_news => {
                    self.pace.count_dropped(topic, queue.waiting.remove(at).count())
                }
                Err(wait) => queue.waiting[at].due = Instant::now() + wait,
            }
        }
        queue.has_sender = false;
        self.changed.notify_all();
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_makes_one_notice_at_once_and_one_at_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let outbox = || {
            let outbox = Outbox::new("job", folder.path().to_owned(), Audience::default());
            // The test stands in for the sender.
            lock(&outbox.queue).has_sender = true;
            outbox
        };
        let (first, second) = (outbox(), outbox());
        first.post(Topic::SchemaChange, "first".into(), |_| {});
        assert_eq!(first.next().unwrap().message, "first");
        (0..1000).for_each(|at| first.post(Topic::SchemaChange, at.to_string(), |_| {}));
        second.post(Topic::SchemaChange, "of another run".into(), |_| {});
        [&first, &second].iter().for_each(|outbox| lock(&outbox.queue).is_ending = true);
        assert!(second.next().is_none());
        let last = "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\nand 990 more\n1 came too soon after the last notice to be sent";
        assert_eq!(first.next().unwrap().message, last);
        assert!(first.next().is_none());
    }
}
