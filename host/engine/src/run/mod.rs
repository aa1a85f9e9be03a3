//! One run of a job: plans every target, then writes them, and tries again after a
//! passing fault. A second try is a resume like any other.

pub(crate) mod apply;
mod arrival;
mod attempt;
mod dispatch;
mod hooks;
mod lot;
mod order;
mod replay;
mod report;
mod resume;
mod sequence;
pub(crate) mod spread;
mod table;
pub(crate) mod tally;
mod throttle;
mod unit;
mod worker;
mod writing;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use cofferdam_connectors::Connectors;
use cofferdam_core::{Error, ErrorKind, Result, SHARED_DIGITS, Sink, lock};
use cofferdam_sandbox::digest;
pub use report::{Counts, Lag, NodeReport, Progress, Report, Status, TableReport};
use spread::Share;
use throttle::Throttle;
pub(crate) use throttle::sleep_until;

use crate::host::{Log, Topic};
use crate::plan::targets::Target;
use crate::state::TargetRecord;
use crate::{Host, Job, State, Store, follow};

/// What a run is for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// The job as it is written. `restart` gives up an unfinished run, and `full` ignores saved cursors.
    Load { restart: bool, full: bool },
    /// For a job that follows its source: ends at the position that the source has now.
    CatchUp { restart: bool },
    /// Puts the dirty rows of this run through the job again.
    Replay(&'a str),
    /// Gives each target's rows to the sink that this makes of the real one, and keeps no history.
    Rehearse(&'a StandIn<'a>),
}

pub type StandIn<'a> = dyn Fn(&crate::SinkSettings, Box<dyn Sink>) -> Box<dyn Sink> + Sync + 'a;

/// The copy of some tables of a job that follows, beside which the job goes on.
pub(crate) struct CopyOrder<'a> {
    /// The same when the copy is to be resumed.
    pub id: &'a str,
    pub targets: &'a (dyn Fn(&mut Connectors) -> Result<Vec<Target>> + Sync),
    pub with_hooks: bool,
    pub halt: &'a AtomicBool,
}

/// What is the same in every attempt.
struct Task<'a> {
    job: &'a Job,
    host: &'a Host,
    purpose: Purpose<'a>,
    copy: Option<&'a CopyOrder<'a>>,
    share: Option<&'a Share<'a>>,
    progress: &'a Arc<Progress>,
    log: Log,
}

/// What the workers of all targets have in common.
struct Run {
    id: String,
    state: Mutex<State>,
    progress: Arc<Progress>,
    throttle: Option<Throttle>,
    /// Whether other processes write units of the same target.
    is_spread: bool,
    /// No earlier attempt can have left anything in its targets.
    is_new: bool,
    log: Log,
}

impl Task<'_> {
    fn kind(&self) -> &'static str {
        match self.purpose {
            Purpose::Replay(_) => "replay",
            _ if self.copy.is_some() => "copy",
            _ => "load",
        }
    }

    fn is_stopped(&self) -> bool {
        self.host.is_stopped()
            || self.copy.is_some_and(|copy| copy.halt.load(Relaxed))
            || self.share.is_some_and(|share| share.halt.load(Relaxed) || lock(&share.handover).is_some())
    }

    /// Where its history is kept.
    fn store(&self) -> Option<&Store> {
        self.job.store.as_ref().filter(|_| !matches!(self.purpose, Purpose::Rehearse(_)))
    }

    fn fingerprint(&self) -> String {
        match self.purpose {
            Purpose::Replay(run) => run.to_owned(),
            _ => self.copy.map_or(&*self.job.fingerprint, |copy| copy.id).to_owned(),
        }
    }
}

impl Run {
    fn load_id(&self, target: &str) -> String {
        load_id(&self.id, target)
    }
}

/// Short enough to be part of a table's name.
pub(crate) fn load_id(run: &str, target: &str) -> String {
    [run, &format!("{run} {target}")].map(|text| digest(text.as_bytes())[..SHARED_DIGITS].to_owned()).concat()
}

/// Runs a job to its end. If the report's error is of the kind `Job`, nothing was touched.
pub fn run(job: &Job, host: &Host, purpose: Purpose<'_>, progress: &Arc<Progress>) -> Report {
    let started = Instant::now();
    let log = if matches!(purpose, Purpose::Rehearse(_)) { host.log(job).without_alerts() } else { host.log(job) };
    job.notes.iter().for_each(|note| log.write(crate::Level::Warn, &cofferdam_sandbox::printable(note)));
    let task = Task { job, host, purpose, copy: None, share: None, progress, log };
    let report = match (purpose, job.settings.follows()) {
        (Purpose::Load { restart, full }, true) => follow::follow(job, host, restart || full, false, progress),
        (Purpose::CatchUp { restart }, true) => follow::follow(job, host, restart, true, progress),
        (Purpose::Replay(_), true) => follow::replay(job, host, progress),
        (Purpose::CatchUp { .. }, false) => {
            let error = Error::job("--until-caught-up is for a job with `follow: true`").at("source");
            Report::unstarted(job.name.clone(), Status::Failed, Some(error))
        }
        (Purpose::Rehearse(_), _) | (_, false) => with_retries(&task),
    };
    let report = Report { seconds: started.elapsed().as_secs_f64(), models: host.models.usage(), ..report };
    // A job that follows has told of its dirty rows as they came.
    if !job.settings.follows() {
        task.log.alert_dirty(&report);
    }
    task.log.conclude(&report);
    report
}

/// One attempt at a copy. The job that follows holds the lock, and does the retrying.
pub(crate) fn copy(job: &Job, host: &Host, order: &CopyOrder<'_>, progress: &Arc<Progress>) -> Report {
    let purpose = Purpose::Load { restart: false, full: false };
    attempt::Attempts::new(&Task { job, host, purpose, copy: Some(order), share: None, progress, log: host.log(job) })
        .next()
}

fn with_retries(task: &Task<'_>) -> Report {
    let (host, retry) = (task.host, &task.job.settings.retry);
    task.wait_for_file();
    let mut attempts = attempt::Attempts::new(task);
    let (mut tries_left, mut furthest) = (retry.times.unwrap_or(3), (None, Counts::default()));
    loop {
        let mut report = attempts.next();
        // A long run may meet many faults, so only those in a row without progress count.
        if report.counts.rows_written > furthest.1.rows_written {
            (tries_left, furthest) = (retry.times.unwrap_or(3), (report.run.clone(), report.counts));
        } else if report.run.is_none() && furthest.0.is_some() {
            (report.run, report.counts) = furthest.clone();
        }
        match &report.error {
            Some(error) if error.kind == ErrorKind::Passing && tries_left > 0 && attempts.can_repeat() => {
                task.log.alert(Topic::Retry, &format!("{error}; trying again in {:?}", retry.interval()));
                tries_left -= 1;
                throttle::sleep_until(Instant::now() + retry.interval(), &host.stop);
            }
            _ => return report,
        }
    }
}
