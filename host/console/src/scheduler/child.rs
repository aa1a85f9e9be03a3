//! Starts a run's process, and records what it says and how it ends.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cofferdam_core::{Context, Error, Result, lock};
use cofferdam_engine::{Host, JobFile, Level, Topic};
use serde::Deserialize;
use serde_json::json;

use super::board::Active;
use super::due;
use crate::folder::{Entry, Jobs};
use crate::secrets::Scrubber;
use crate::store::{Db, Kind, Outcome, Request, Run, RunStatus, Sample, Stored, now};
use crate::{Console, Event, ORDER_COMMAND, Order, Standing, TOKEN_VARIABLE};

struct Reader {
    console: Arc<Console>,
    active: Arc<Active>,
    scrubber: Scrubber,
    last_sample: Instant,
}

pub(super) fn start(console: &Arc<Console>, jobs: &Jobs, job: &Entry, run: Run) -> Result<()> {
    let at = now();
    if !console.store.change(|db| db.begin(run.id, at))? {
        return Ok(());
    }
    let secret = console.board.take_secret_params(run.id);
    let order = Order {
        job: job.id.clone(),
        path: job.file.path.clone(),
        text: job.file.text.clone(),
        kind: run.kind,
        request: Request { given: run.request.given.overlaid(&secret), ..run.request.clone() },
        began_at: run.started_at,
        bounds: json!(*console.folder.bounds),
    };
    let scrubber = console.scrubber(&job.json, jobs).with(secret.params.into_values());
    let (since, version) = (Instant::now(), job.version.clone());
    let is_picked_up = run.started_at.is_some();
    let run = Run { status: RunStatus::Running, started_at: run.started_at.or(Some(at)), ..run };
    let active =
        Arc::new(Active { run, version, is_picked_up, since, standing: Mutex::default(), lifeline: Mutex::default() });
    console.board.add(active.clone());
    let reader = || Reader {
        console: console.clone(),
        active: active.clone(),
        scrubber: Scrubber::default(),
        last_sample: since,
    };
    let mut main = Reader { scrubber, ..reader() };
    let follow = move || {
        let outcome = main.spawn(&order).and_then(|child| main.read(child));
        match outcome {
            Ok(outcome) => main.conclude(outcome, false),
            Err(error) => main.conclude_unreported(order, &error),
        }
    };
    if let Err(error) = std::thread::Builder::new().name("run".into()).spawn(follow) {
        reader().conclude(Outcome::of(RunStatus::Failed, &format!("cannot start a thread: {error}")), true);
    }
    Ok(())
}

impl Reader {
    fn spawn(&self, order: &Order) -> Result<Child> {
        let (Console { options, store, board, .. }, run) = (&*self.console, &self.active.run);
        let start = if self.active.is_picked_up { "picked up after the server ended" } else { "started" };
        let mut command = Command::new(&options.program);
        command
            .arg(ORDER_COMMAND)
            .env_remove(TOKEN_VARIABLE)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        // Ctrl-C is for the server, which must know that it is closing before its children end.
        let mut child = command.process_group(0).spawn().context(|| "cannot start the run's process")?;
        self.log(Level::Info, &format!("{start} ({}, {}), as process {}", run.kind, run.trigger, child.id()));
        let mut lifeline = child.stdin.take();
        // If it has died, reading will tell how.
        let _ = lifeline.as_mut().map(|pipe| pipe.write_all(format!("{}\n", json!(order)).as_bytes()));
        *lock(&self.active.lifeline) = lifeline;
        // A request to stop may have come before there was anything to close.
        let is_stopping = store.read(|db| db.run(run.id)).is_ok_and(|run| run.is_some_and(|run| run.is_stopping));
        board.stop_if(&run.job, |_| is_stopping || board.is_closing());
        Ok(child)
    }

    fn read(&mut self, mut child: Child) -> Result<Outcome> {
        let mut outcome = None;
        let lines =
            child.stderr.take().into_iter().flat_map(|pipe| BufReader::new(pipe).split(b'\n')).map_while(Result::ok);
        for line in lines {
            match serde_json::from_slice(&line) {
                Ok(Event::Log { level, message }) => self.log(level, &message),
                Ok(Event::Alert { topic, message }) => self.alert(topic, &message),
                Ok(Event::Progress(standing)) => self.sample(standing),
                Ok(Event::Report { mut report }) => {
                    ["error", "tables"].iter().for_each(|key| self.scrubber.scrub_all(&mut report[key]));
                    outcome = Outcome::deserialize(report).ok();
                }
                Err(_) => self.log(Level::Error, &String::from_utf8_lossy(&line)),
            }
        }
        let was_stopped = lock(&self.active.lifeline).take().is_none();
        let exit = child.wait().context(|| "cannot wait for the run's process")?;
        let interrupted = was_stopped.then(|| Outcome { status: RunStatus::Interrupted, ..Outcome::default() });
        outcome.or(interrupted).ok_or_else(|| Error::fatal(format!("the run's process ended early ({exit})")))
    }

    /// A record that cannot be kept is no reason to end the run.
    fn note(&self, write: impl FnOnce(&Db<'_>) -> Stored<()>) {
        if let Err(error) = self.console.store.note(write) {
            self.console.say(Level::Error, None, None, &error.to_string());
        }
    }

    fn log(&self, level: Level, message: &str) {
        let (run, message) = (&self.active.run, self.scrubber.scrub(message));
        self.console.say(level, Some(&run.job), Some(run.id), &message);
        self.note(|db| db.add_line(run.id, level, &message));
    }

    fn alert(&self, topic: Topic, message: &str) {
        let run = &self.active.run;
        // The end of a run is told with its whole error, but a followed table can stop while the run goes on.
        if run.kind == Kind::Follow || (run.kind != Kind::Test && topic != Topic::Failure) {
            self.note(|db| db.add_alert(&run.job, Some(run.id), topic, &self.scrubber.scrub(message)));
        }
    }

    fn sample(&mut self, standing: Standing) {
        let mut last = lock(&self.active.standing);
        let seconds = std::mem::replace(&mut self.last_sample, Instant::now()).elapsed().as_secs_f64().max(0.001);
        let rows = standing.rows.saturating_sub(last.0.rows);
        let rows_per_second = (rows as f64 / seconds) as u64;
        if self.active.run.kind != Kind::Test {
            self.console.counters.add_rows_read(&self.active.run.job, rows);
        }
        let sample =
            Sample { rows: standing.rows, dirty: standing.dirty, rows_per_second, lag_millis: standing.lag_millis };
        *last = (standing, rows_per_second);
        drop(last);
        self.note(|db| db.add_sample(self.active.run.id, &sample));
    }

    /// The job's recipients have not heard of a failure that its process did not live to tell.
    fn conclude_unreported(&self, Order { path, text, request, kind, .. }: Order, error: &Error) {
        self.conclude(Outcome::of(RunStatus::Failed, &error.to_string()), true);
        let console = self.console.clone();
        let host = Host::new(
            console.options.program.clone(),
            Arc::new(move |line| console.say(Level::Warn, None, None, line)),
        );
        if kind != Kind::Test {
            host.alert_invalid(&JobFile { path, text }, &request.given, error);
        }
    }

    fn conclude(&self, mut outcome: Outcome, is_unreported: bool) {
        let (console, run) = (&*self.console, &self.active.run);
        if outcome.nodes.is_empty() {
            outcome.nodes.clone_from(&lock(&self.active.standing).0.nodes);
        }
        if outcome.status != RunStatus::Interrupted || !console.board.is_closing() {
            match &outcome.error {
                Some(error) => self.log(Level::Error, &format!("{}: {error}", outcome.status)),
                None => {
                    self.log(Level::Info, &format!("{}: {} rows written", outcome.status, outcome.counts.rows_written))
                }
            }
            // Left as running, it would hold up its job until the next server.
            while let Err(error) = self.record(&outcome, is_unreported) {
                console.say(Level::Error, Some(&run.job), Some(run.id), &error.to_string());
                std::thread::sleep(Duration::from_secs(5));
            }
            console.counters.add_run(run, &outcome);
        }
        console.board.remove(&self.active);
    }

    fn record(&self, outcome: &Outcome, is_unreported: bool) -> Result<()> {
        let (run, jobs) = (&self.active.run, self.console.jobs()?);
        self.console.store.change(|db| {
            db.finish(run.id, outcome, now())?;
            match (outcome.status, run.kind) {
                (RunStatus::Succeeded, Kind::Load) => due::queue_dependents(db, &jobs, run)?,
                (RunStatus::Failed, Kind::Follow) if !is_unreported => {}
                (RunStatus::Failed, kind) if kind != Kind::Test => {
                    db.add_alert(&run.job, Some(run.id), Topic::Failure, outcome.error.as_deref().unwrap_or_default())?;
                }
                _ => {}
            }
            db.prune(&run.job)
        })
    }
}
