//! Starts, stops and shows runs.

use cofferdam_core::{Error, lock};
use cofferdam_engine::Given;
use jiff::civil::{Date, DateTime, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, Refusal, Reply, ok, problem};
use super::draft::Inputs;
use super::jobs;
use crate::folder::{Entry, Jobs, refuse_streams};
use crate::scheduler::MAX_QUEUED;
use crate::store::{Kind, NewRun, Outcome, Request, Run, RunStatus, Trigger, now, time, timestamp};
use crate::{Console, secrets};

#[derive(Deserialize)]
struct Start {
    #[serde(default)]
    restart: bool,
    #[serde(default)]
    full: bool,
    #[serde(default)]
    test: bool,
    #[serde(flatten)]
    inputs: Inputs,
}

#[derive(Deserialize)]
pub(super) struct Page {
    pub job: Option<String>,
    status: Option<RunStatus>,
    before: Option<i64>,
    limit: Option<u32>,
}

impl Page {
    pub fn before(&self) -> i64 {
        self.before.unwrap_or(i64::MAX)
    }

    pub fn limit(&self) -> u32 {
        self.limit.unwrap_or(50).clamp(1, 500)
    }

    /// Takes up to one more than the limit, and gives the `before` of the next page.
    pub fn cut(&self, items: &mut Vec<Value>) -> Value {
        let has_more = items.len() > self.limit() as usize;
        items.truncate(self.limit() as usize);
        items.last().filter(|_| has_more).map_or(Value::Null, |last| last["id"].clone())
    }
}

pub(super) fn described(console: &Console, run: &Run) -> Value {
    let progress = console.board.of_run(run).filter(|_| run.status == RunStatus::Running).map(|active| {
        let (standing, rows_per_second) = &*lock(&active.standing);
        json!({
            "rows": standing.rows, "dirty": standing.dirty, "done": standing.done, "total": standing.total,
            "rows_per_second": rows_per_second, "following": standing.following, "lag_millis": standing.lag_millis,
        })
    });
    let (counts, mut params) = (run.counts, json!(run.request.given.params));
    secrets::Scrubber::default().scrub_all(&mut params);
    json!({
        "id": run.id, "job": run.job, "kind": run.kind, "trigger": run.trigger, "status": run.status,
        "waiting_for": (run.status == RunStatus::Queued).then(|| console.board.waiting_for(&run.job)),
        "scheduled_for": run.request.given.scheduled, "params": params,
        "queued_at": time(run.queued_at), "started_at": run.started_at.map(time), "finished_at": run.finished_at.map(time),
        "seconds": run.started_at.map(|start| (run.finished_at.unwrap_or_else(now) - start) as f64 / 1000.0),
        "rows_read": counts.rows_read, "rows_added": counts.rows_added, "rows_written": counts.rows_written,
        "rows_filtered": counts.rows_filtered, "rows_dirty": counts.rows_dirty, "rows_ignored": counts.rows_ignored,
        "error": run.error, "progress": progress,
    })
}

fn by_id(console: &Console, id: i64) -> Reply<Run> {
    console.store.read(|db| db.run(id))?.ok_or_else(|| Refusal::missing(format_args!("run {id}")))
}

pub(super) fn find(console: &Console, call: &Call) -> Reply<Run> {
    by_id(console, call.name.parse().map_err(|_| Refusal::missing("such run"))?)
}

pub(super) fn list(console: &Console, call: &Call) -> Reply {
    let page: Page = call.query()?;
    let runs = console.store.read(|db| db.page(page.job.as_deref(), page.status, page.before(), page.limit() + 1))?;
    let mut runs: Vec<_> = runs.iter().map(|run| described(console, run)).collect();
    let next = page.cut(&mut runs);
    ok(json!({ "runs": runs, "next": next }))
}

pub(super) fn show(console: &Console, call: &Call) -> Reply {
    let run = find(console, call)?;
    let (mut answer, details) = (described(console, &run), console.store.read(|db| db.details(run.id))?);
    let live = console.board.of_run(&run).map(|active| lock(&active.standing).0.nodes.clone());
    answer["tables"] = details.get("tables").cloned().unwrap_or(json!([]));
    answer["nodes"] = details.get("nodes").cloned().unwrap_or(json!(live.unwrap_or_default()));
    ok(answer)
}

pub(super) fn logs(console: &Console, call: &Call) -> Reply {
    #[derive(Deserialize)]
    struct From {
        after: Option<i64>,
    }
    let (run, From { after }) = (find(console, call)?, call.query()?);
    ok(json!({ "lines": console.store.read(|db| db.lines(run.id, after.unwrap_or(0)))? }))
}

pub(super) fn samples(console: &Console, call: &Call) -> Reply {
    let run = find(console, call)?;
    ok(json!({ "samples": console.store.read(|db| db.samples(run.id))? }))
}

/// Refuses a job that could not run with `given`. Otherwise it takes the secrets out of `given`, and gives them.
fn admit(console: &Console, jobs: &Jobs, job: &Entry, given: &mut Given) -> Reply<Given> {
    let scrubber = console.scrubber(&job.json, jobs);
    let parsed = secrets::check_params(&job.json, given).and_then(|()| job.file.parse(given));
    let parsed = parsed.and_then(refuse_streams).and_then(|parsed| jobs.conflict(job).map_or(Ok(parsed), Err));
    let open = parsed.map_err(|error| Refusal::invalid(problem(&error, Some(&job.file.text), &scrubber)))?.params;
    let named = secrets::secret_params(&job.json);
    let (kept, secret) = std::mem::take(&mut given.params)
        .into_iter()
        .partition(|(name, _)| open.contains_key(name) && !named.contains(name));
    given.params = kept;
    Ok(Given { params: secret, scheduled: None })
}

/// The instant of a job's local time.
fn instant(job: &Entry, local: DateTime) -> Option<i64> {
    Some(job.outline.as_ref().ok()?.timetable.zone.to_timestamp(local).ok()?.as_millisecond())
}

/// Queues a run that someone asked for.
pub(super) fn ask(console: &Console, id: &str, kind: Option<Kind>, due: Option<i64>, mut request: Request) -> Reply {
    let (jobs, job) = jobs::find(console, id)?;
    let secret = admit(console, &jobs, &job, &mut request.given)?;
    let kind = kind.unwrap_or(if job.follows() { Kind::Follow } else { Kind::Load });
    let dated = || instant(&job, request.given.scheduled.as_ref()?.parse().ok()?);
    let run = NewRun { job: id, kind, trigger: Trigger::Manual, due: due.or_else(dated).unwrap_or_else(now), request };
    let queued = console.store.change(|db| {
        if db.count(id, RunStatus::Running)? > 0 || db.queued(id)?.iter().any(|run| run.trigger == Trigger::Manual) {
            return Ok(None);
        }
        if kind == Kind::Follow {
            db.set_stopped(id, false)?;
        }
        db.enqueue(&run).inspect(|run| console.board.hold_secret_params(*run, secret)).map(Some)
    })?;
    let run = by_id(console, queued.ok_or_else(|| Refusal::conflict(format!("the job `{id}` has a run under way")))?)?;
    console.board.wake();
    ok(described(console, &run))
}

pub(super) fn start(console: &Console, call: &Call) -> Reply {
    let (Start { restart, full, test, inputs }, (_, job)) = (call.json()?, jobs::find(console, &call.name)?);
    let request = Request { given: inputs.given(&job.json)?, restart, full, replays: None };
    ask(console, &job.id, test.then_some(Kind::Test), None, request)
}

pub(super) fn rerun(console: &Console, call: &Call) -> Reply {
    let (Start { restart, .. }, run) = (call.json()?, find(console, call)?);
    let kind = Some(run.kind).filter(|kind| matches!(kind, Kind::Test | Kind::Replay));
    ask(console, &run.job, kind, Some(run.due), Request { restart, ..run.request })
}

pub(super) fn backfill(console: &Console, call: &Call) -> Reply {
    #[derive(Deserialize)]
    struct Range {
        from: String,
        to: String,
        #[serde(flatten)]
        inputs: Inputs,
    }
    let (Range { from, to, inputs }, (jobs, job)) = (call.json()?, jobs::find(console, &call.name)?);
    let mut given = inputs.given(&job.json)?;
    let secret = admit(console, &jobs, &job, &mut given)?;
    let timetable = &job.outline.as_ref().map_err(Error::clone)?.timetable;
    // A business date's runs are those of the day after it.
    let start_of = |date: &str, days: i8| {
        let day = date.parse::<Date>().and_then(|date| date.checked_add(jiff::Span::new().days(days)));
        let start = day.ok().and_then(|day| instant(&job, day.to_datetime(Time::midnight())));
        start.ok_or_else(|| Error::job(format!("`{date}` is not a date, such as 2026-01-31")))
    };
    let (start, end) = (start_of(&from, 1)?, start_of(&to, 2)?);
    let after = |time: &i64| match timetable.after(timestamp(*time)) {
        Some(next) => Some(next.as_millisecond()),
        None => instant(&job, timetable.zone.to_datetime(timestamp(*time)).date().tomorrow().ok()?.into()),
    };
    let times: Vec<_> =
        std::iter::successors(after(&(start - 1)), after).take_while(|time| *time < end).take(MAX_QUEUED + 1).collect();
    if times.is_empty() || job.follows() {
        return Err(Error::job("the job has no runs for those dates").into());
    }
    let queued = console.store.change(|db| {
        let waiting = db.queued(&job.id)?;
        let new: Vec<_> = times.iter().filter(|due| waiting.iter().all(|run| run.due != **due)).collect();
        if waiting.len() + new.len() > MAX_QUEUED {
            return Ok(None);
        }
        for due in &new {
            let given = Given { scheduled: Some(timetable.local(timestamp(**due))), ..given.clone() };
            let request = Request { given, ..Request::default() };
            let run = db.enqueue(&NewRun {
                job: &job.id,
                kind: Kind::Load,
                trigger: Trigger::Backfill,
                due: **due,
                request,
            })?;
            console.board.hold_secret_params(run, secret.clone());
        }
        Ok(Some(new.len()))
    })?;
    let queued = queued.ok_or_else(|| {
        Error::job(format!("a job may have {MAX_QUEUED} runs waiting")).help("take fewer dates at a time")
    })?;
    console.board.wake();
    ok(json!({ "queued": queued }))
}

/// Ends a job's runs that `which` picks, whether they wait or run.
fn end(console: &Console, job: &str, follows: bool, which: impl Fn(&Run) -> bool) -> Reply<()> {
    console.store.change(|db| {
        db.drop_queued(job, &Outcome::of(RunStatus::Cancelled, "it was stopped by hand"), &which)?;
        if follows {
            db.set_stopped(job, true)?;
        }
        let running = db.page(Some(job), Some(RunStatus::Running), i64::MAX, 1)?;
        running.iter().filter(|run| which(run)).try_for_each(|run| db.mark_stopping(run.id))
    })?;
    console.board.stop_if(job, |active| which(&active.run));
    Ok(())
}

pub(super) fn stop_job(console: &Console, call: &Call) -> Reply {
    let (_, job) = jobs::find(console, &call.name)?;
    end(console, &job.id, job.follows(), |_| true)?;
    ok(json!({}))
}

pub(super) fn stop(console: &Console, call: &Call) -> Reply {
    let run = find(console, call)?;
    end(console, &run.job, run.kind == Kind::Follow && run.finished_at.is_none(), |other| other.id == run.id)?;
    ok(described(console, &by_id(console, run.id)?))
}
