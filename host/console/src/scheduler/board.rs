//! What is going on now. None of it outlasts the server.

use std::collections::HashMap;
use std::process::ChildStdin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cofferdam_core::lock;
use cofferdam_engine::Given;

use crate::events::Standing;
use crate::store::{Kind, Run};

/// A real-time job waits this long after its first failure, and twice as long after each further one.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// One that has run for this long has recovered.
const STEADY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Board {
    now: Mutex<Now>,
    changed: Condvar,
}

#[derive(Default)]
struct Now {
    /// By job, as are the next two.
    active: HashMap<String, Arc<Active>>,
    waiting: HashMap<String, String>,
    pauses: HashMap<String, Pause>,
    /// By run. They are never written down.
    secret_params: HashMap<i64, Given>,
    has_news: bool,
    is_closing: bool,
    last_beat: Option<Instant>,
}

struct Pause {
    version: String,
    length: Duration,
    until: Instant,
}

/// A run with a process.
pub(crate) struct Active {
    pub run: Run,
    /// Of the job file that it runs.
    pub version: String,
    pub is_picked_up: bool,
    pub since: Instant,
    /// With the rows a second.
    pub standing: Mutex<(Standing, u64)>,
    /// Closing it ends the child.
    pub(super) lifeline: Mutex<Option<ChildStdin>>,
}

impl Active {
    fn stop(&self) {
        lock(&self.lifeline).take();
    }
}

impl Board {
    pub fn active(&self) -> HashMap<String, Arc<Active>> {
        lock(&self.now).active.clone()
    }

    pub fn of_job(&self, job: &str) -> Option<Arc<Active>> {
        lock(&self.now).active.get(job).cloned()
    }

    pub fn of_run(&self, run: &Run) -> Option<Arc<Active>> {
        self.of_job(&run.job).filter(|active| active.run.id == run.id)
    }

    pub fn stop_if(&self, job: &str, should: impl FnOnce(&Active) -> bool) {
        self.of_job(job).filter(|active| should(active)).iter().for_each(|active| active.stop());
    }

    pub fn waiting_for(&self, job: &str) -> Option<String> {
        lock(&self.now).waiting.get(job).cloned()
    }

    pub(super) fn set_waiting(&self, waiting: HashMap<String, String>) {
        lock(&self.now).waiting = waiting;
    }

    pub fn hold_secret_params(&self, run: i64, given: Given) {
        lock(&self.now).secret_params.extend(Some((run, given)).filter(|(_, given)| !given.params.is_empty()));
    }

    pub(super) fn take_secret_params(&self, run: i64) -> Given {
        lock(&self.now).secret_params.remove(&run).unwrap_or_default()
    }

    pub(super) fn add(&self, active: Arc<Active>) {
        lock(&self.now).active.insert(active.run.job.clone(), active);
    }

    pub(super) fn remove(&self, active: &Active) {
        let (job, mut now) = (&active.run.job, lock(&self.now));
        if active.run.kind == Kind::Follow {
            let last =
                now.pauses.get(job).filter(|last| last.version == active.version && active.since.elapsed() < STEADY);
            let length = last.map_or(FIRST_PAUSE, |last| (last.length * 2).min(LONGEST_PAUSE));
            now.pauses
                .insert(job.clone(), Pause { version: active.version.clone(), length, until: Instant::now() + length });
        }
        now.active.remove(job);
        drop(now);
        self.wake();
    }

    /// An edit ends the pause, since it may be the cure.
    pub(super) fn may_restart(&self, job: &str, version: &str) -> bool {
        let now = lock(&self.now);
        !now.active.contains_key(job)
            && now.pauses.get(job).is_none_or(|pause| pause.version != version || pause.until <= Instant::now())
    }

    /// Has the scheduler look again at once.
    pub fn wake(&self) {
        lock(&self.now).has_news = true;
        self.changed.notify_all();
    }

    /// It does not return once the server is closing.
    pub(super) fn rest(&self, most: Duration) {
        let waited = self.changed.wait_timeout_while(lock(&self.now), most, |now| !now.has_news);
        let waited = self.changed.wait_while(waited.unwrap_or_else(PoisonError::into_inner).0, |now| now.is_closing);
        waited.unwrap_or_else(PoisonError::into_inner).has_news = false;
    }

    pub(super) fn beat(&self) {
        lock(&self.now).last_beat = Some(Instant::now());
    }

    pub fn is_healthy(&self) -> bool {
        lock(&self.now).last_beat.is_some_and(|beat| beat.elapsed() < Duration::from_secs(30))
    }

    pub(super) fn is_closing(&self) -> bool {
        lock(&self.now).is_closing
    }

    /// Ends the runs, and waits a little for them. The next server picks them up.
    pub fn close(&self) {
        lock(&self.now).is_closing = true;
        self.active().values().for_each(|active| active.stop());
        drop(self.changed.wait_timeout_while(lock(&self.now), Duration::from_secs(5), |now| !now.active.is_empty()));
    }
}
