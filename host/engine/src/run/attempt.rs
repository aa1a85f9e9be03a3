//! One attempt at a run, from planning to the record of its outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};

use cofferdam_connectors::{Connectors, Mode, SinkSettings, has_tables};
use cofferdam_core::{Error, ErrorKind, Result, lock};
use cofferdam_sandbox::digest;

use super::hooks::{self, POST_SQL, PRE_SQL};
use super::replay::Replay;
use super::resume::{Resumed, resume};
use super::sequence::Planned;
use super::{Purpose, Report, Run, Status, Task, Throttle};
use crate::plan::targets::{Target, describe, targets};
use crate::plan::{self, Programs, cursor};
use crate::state::TargetRecord;
use crate::{Pipeline, State, Store, follow};

pub(super) struct Attempts<'a> {
    task: &'a Task<'a>,
    /// Whether one has got as far as starting the run.
    has_begun: bool,
    can_repeat: bool,
    /// Alive as long as any worker of the last attempt is.
    last: Weak<Run>,
}

impl<'a> Attempts<'a> {
    pub fn new(task: &'a Task<'a>) -> Self {
        Self { task, has_begun: false, can_repeat: true, last: Weak::new() }
    }

    /// Not once rows have come from a pipe or gone into one, or with no history to resume from.
    pub fn can_repeat(&self) -> bool {
        self.can_repeat && !self.task.is_stopped()
    }

    pub fn next(&mut self) -> Report {
        // A worker may still be waiting for a server. It holds the job's lock, and a transaction.
        while self.last.strong_count() > 0 && !self.task.is_stopped() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let name = self.task.job.name.clone();
        self.attempt().unwrap_or_else(|error| match self.task.is_stopped() {
            true => Report::unstarted(name, Status::Interrupted, None),
            false if self.has_begun && error.kind == ErrorKind::Job => {
                Report::unstarted(name, Status::Failed, Some(Error { kind: ErrorKind::Fatal, ..error }))
            }
            false => Report::unstarted(name, Status::Failed, Some(error)),
        })
    }

    /// The job's sink, as this run uses it.
    fn sink_settings(&self) -> Result<SinkSettings> {
        let sink = self.task.job.settings.sink.clone();
        let is_file = !has_tables(&sink.url);
        Ok(match self.task.purpose {
            _ if self.task.copy.is_some_and(|copy| !copy.with_hooks) => {
                SinkSettings { pre_sql: None, post_sql: None, ..sink }
            }
            Purpose::Load { .. } | Purpose::CatchUp { .. } => sink,
            Purpose::Replay(_) if is_file => {
                return Err(
                    Error::job("rows cannot be added to a finished file").help("mend the cause and run the job again")
                );
            }
            Purpose::Replay(_) => {
                let mode = sink.mode.filter(|mode| *mode != Mode::Overwrite);
                SinkSettings { mode, condition: None, pre_sql: None, post_sql: None, ..sink }
            }
            Purpose::Rehearse(_) => SinkSettings {
                mode: if is_file { Some(Mode::Overwrite) } else { sink.mode },
                append: sink.append.filter(|_| !is_file),
                pre_sql: None,
                post_sql: None,
                ..sink
            },
        })
    }

    fn targets(&self, settings: &SinkSettings, connectors: &mut Connectors) -> Result<Vec<Target>> {
        match self.task.copy {
            Some(copy) => (copy.targets)(connectors),
            None if settings.follows => follow::targets(self.task.job, self.task.host, settings),
            None => targets(self.task.job, settings, connectors),
        }
    }

    fn connectors(&self) -> Connectors {
        let mut connectors = self.task.job.connectors();
        connectors.registrar = self.task.share.map(|share| share.holder.registrar(&self.task.job.name));
        connectors
    }

    /// Ends the sessions that some holders, who can no longer use the state, have left on the target.
    pub fn evict(&self, state: &State, is_evicted: impl Fn(&str) -> bool) -> Result<()> {
        let (job, sink) = (self.task.job, &self.task.job.settings.sink);
        let sessions = state.sessions(&job.name)?.into_iter();
        let marks: Vec<_> = sessions.filter(|(holder, _)| is_evicted(holder)).map(|(_, mark)| mark).collect();
        if marks.is_empty() {
            return Ok(());
        }
        let urls: BTreeSet<_> = match sink.url.contains("${") {
            true => self.targets(sink, &mut job.connectors())?.into_iter().map(|target| target.settings.url).collect(),
            false => [sink.url.clone()].into(),
        };
        urls.iter().try_for_each(|url| Connectors::evict(url, &marks))?;
        state.forget_sessions(&job.name, &marks)
    }

    /// Plans one target of a run that is under way.
    pub fn plan_one(&self, name: &str, state: &mut State) -> Result<Pipeline> {
        let mut found = self.targets(&self.sink_settings()?, &mut self.connectors())?;
        found.retain(|target| target.name == name);
        match self.plan(found, &mut BTreeMap::new(), Some(state))?.pop() {
            Some((_, Planned::Open(pipeline))) => Ok(*pipeline),
            _ => Err(Error::fatal(format!("the source of {name} is gone"))),
        }
    }

    fn attempt(&mut self) -> Result<Report> {
        let Task { job, progress, copy, share, .. } = self.task;
        let store = self.task.store();
        // An invalid job must touch nothing, so new state is made only after planning.
        let mut state = match (share, store) {
            (Some(share), _) => Some(share.holder.state.clone()),
            (None, Some(Store::Folder(folder))) if copy.is_some() => State::existing(folder)?,
            (None, Some(store)) if store.exists()? => Some(store.for_run(&job.name)?),
            (None, _) => None,
        };
        let is_another = |holder: &str| share.is_none_or(|share| share.holder.id != holder);
        state.iter().try_for_each(|state| self.evict(state, is_another))?;
        let (settings, mut connectors) = (self.sink_settings()?, self.connectors());
        let stamp = match self.task.purpose {
            Purpose::Replay(_) => Some(String::new()),
            _ => connectors.stamp(&job.settings.source, &settings).map(|stamp| digest(stamp.as_bytes())),
        };
        let found = self.targets(&settings, &mut connectors)?;
        self.can_repeat = stamp.is_some() && !found.iter().any(|target| target.sink.is_stream());
        let restart = matches!(self.task.purpose, Purpose::Load { restart: true, .. }) && !self.has_begun;
        let resumed = state
            .as_mut()
            .map(|state| resume(self.task, state, &found, stamp.as_deref(), restart))
            .transpose()?
            .flatten();
        let is_new = resumed.is_none() && store.is_some();
        // With no history to find an earlier run's leftovers by, a copy reuses one id.
        let new_id =
            || if store.is_some() { uuid::Uuid::now_v7().to_string() } else { format!("copy {}", found[0].name) };
        let Resumed { id, mut records } = resumed.unwrap_or_else(|| Resumed { id: new_id(), records: BTreeMap::new() });
        let hook_sink = connectors.sink(&found[0].settings)?;
        let mut planned = self.plan(found, &mut records, state.as_mut())?;

        let mut state = match (state, store) {
            (Some(state), _) => state,
            (None, Some(store)) => store.for_run(&job.name)?,
            (None, None) => State::in_memory()?,
        };
        state.begin(&id, job, self.task.kind(), &self.task.fingerprint(), stamp.as_deref())?;
        self.has_begun = true;
        self.can_repeat &= store.is_some();
        let throttle = job.settings.throttle.as_ref().map(Throttle::new);
        let run = Arc::new(Run {
            id,
            state: Mutex::new(state),
            progress: Arc::clone(progress),
            throttle,
            is_spread: false,
            is_new,
            log: self.task.log.clone(),
        });
        self.last = Arc::downgrade(&run);
        let mut report = Report {
            run: store.map(|_| run.id.clone()),
            ..Report::unstarted(job.name.clone(), Status::Succeeded, None)
        };

        let mut write_all = || {
            if let Some(statements) = &settings.pre_sql {
                hooks::once(&run, &job.name, PRE_SQL, statements, &*hook_sink, &records)?;
                // They may have made, dropped or changed the targets. A pipe cannot be opened twice.
                if stamp.is_some() {
                    planned = self.plan(
                        self.targets(&settings, &mut connectors)?,
                        &mut records,
                        Some(&mut lock(&run.state)),
                    )?;
                }
            }
            self.task.write_targets(&run, std::mem::take(&mut planned), &mut records, &mut report)?;
            settings
                .post_sql
                .iter()
                .try_for_each(|statements| hooks::once(&run, &job.name, POST_SQL, statements, &*hook_sink, &records))
        };
        if let Err(error) = write_all() {
            let kind = if error.kind == ErrorKind::Passing { error.kind } else { ErrorKind::Fatal };
            (report.status, report.error) = if self.task.is_stopped() {
                (Status::Interrupted, None)
            } else {
                (Status::Failed, Some(Error { kind, ..error }))
            };
        }
        report.counts = report.tables.iter().map(|table| table.counts).sum();
        // Success is recorded last of all: from then on, running the job again is a new run.
        // The run of an order ends together with the order.
        if share.is_none() {
            lock(&run.state).finish(&run.id, report.status.as_str(), report.counts, report.error.as_ref())?;
        }
        Ok(report)
    }

    /// Plans each target that is not complete, with its name.
    fn plan(
        &self,
        targets: Vec<Target>,
        records: &mut BTreeMap<String, TargetRecord>,
        mut state: Option<&mut State>,
    ) -> Result<Vec<(String, Planned)>> {
        let Task { job, host, purpose, .. } = self.task;
        let (mut programs, is_one) = (Programs::new(job, host), targets.len() == 1);
        self.task.share.iter().for_each(|share| programs.now = share.request.now);
        let plan = |target: Target| {
            let (outline, Target { name, label, settings, sink, mut tables, .. }) = (target.outline(), target);
            let record = records.entry(name.clone()).or_default();
            // Such a sink has no further step after its one unit, and a file would now be refused as existing.
            if record.complete || (!record.published.is_empty() && !sink.takes_many_units()) {
                return Ok((name, Planned::Complete(label, sink)));
            }
            if let (Some(column), Purpose::Load { full, .. }) = (&job.settings.source.cursor, purpose) {
                let is_new = *full || sink.columns()?.is_none();
                for table in &mut tables {
                    let key = format!("{} {column} {name}", describe(&table.origin));
                    let saved = state
                        .as_mut()
                        .filter(|_| !is_new)
                        .map(|state| state.cursor(&job.name, &key))
                        .transpose()?
                        .flatten();
                    record.ignored_cursors.extend((is_new && record.published.is_empty()).then(|| key.clone()));
                    let next = cursor::advance(table, &job.settings.source, column, saved.as_deref())?;
                    // The published splits were read before any later maximum.
                    record.cursors.extend(next.filter(|_| record.published.is_empty()).map(|next| (key, next)));
                }
            }
            let source = plan::source(job, tables)?;
            let (source, sink) = match (purpose, self.task.store()) {
                (Purpose::Replay(run), Some(store)) => (Box::new(Replay::new(source, store, run, &name)) as _, sink),
                (Purpose::Rehearse(wrap), _) => (source, wrap(&settings, sink)),
                _ => (source, sink),
            };
            let pipeline = Pipeline::plan(job, &outline, source, sink, &mut programs)
                .map_err(|error| if is_one { error } else { error.within(&label) })?;
            let by_key = settings.mode.map_or(pipeline.sink.always_goes_by_key(), |mode| mode == Mode::Upsert);
            let pipeline = match purpose {
                Purpose::Load { .. } if by_key => pipeline.replacing_chunks()?,
                _ => pipeline,
            };
            if !is_one {
                pipeline.chain.stages.iter().for_each(|stage| stage.node.release());
            }
            Ok((name, Planned::Open(pipeline.into())))
        };
        targets.into_iter().map(plan).collect()
    }
}
