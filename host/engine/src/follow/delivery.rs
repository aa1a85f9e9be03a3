//! Applies the events that have come: in parallel through the chains, and in order to each target.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use cofferdam_core::{Error, ErrorKind, Event, Position, Result, RowFormat, side_by_side};
use indexmap::IndexMap;

use super::dirty::Settlement;
use super::record::Phase;
use super::repair::Lack;
use super::stream::Stream;
use super::table::Table;
use super::translate::{Segment, Translated};
use crate::job::Policy;
use crate::state::UnitKey;
use crate::{Counts, NodeReport, Topic};

/// The events of a segment become about this many bytes, which stay in a core's own cache.
const SEGMENT_BYTES: usize = 512 << 10;

/// Events that have yet to be applied.
#[derive(Default)]
struct Gathered {
    tables: IndexMap<usize, Vec<Segment>>,
    /// What they are expected to become.
    bytes: usize,
    /// The end of the last whole transaction.
    position: Option<Position>,
    /// When those that had rows were committed.
    commits: Vec<SystemTime>,
}

impl Stream<'_> {
    /// `fed` gives the table that each number in an event stands for.
    pub fn deliver(&mut self, events: Vec<Event>, fed: &[usize]) -> Result<()> {
        let (mut gathered, mut has_rows) = (Gathered::default(), false);
        for event in events {
            match event {
                Event::Rows { table, order, format, raw } => {
                    self.is_inside = true;
                    has_rows |= self.gather(&mut gathered, fed[table], order, format, raw)?;
                }
                Event::Schema { table, order, change } if self.roster.tables[fed[table]].awaits(order) => {
                    self.is_inside = true;
                    self.apply(&mut gathered)?;
                    let at = fed[table];
                    self.roster.guard(at, |roster| roster.table_changed(at, change))?;
                    self.may_have_new_tables = true;
                }
                Event::Schema { .. } | Event::NewTable => self.may_have_new_tables = true,
                Event::Reached { position, committed } => {
                    gathered.commits.extend(committed.filter(|_| std::mem::take(&mut has_rows)));
                    let is_goal = self.goal.is_some_and(|goal| position.order >= goal);
                    (gathered.position, self.is_inside) = (Some(position), false);
                    if is_goal && self.is_settled() {
                        self.roster.is_feed_stale = true;
                        break;
                    }
                }
            }
        }
        self.apply(&mut gathered)
    }

    /// Answers whether the event is for the job to apply.
    fn gather(
        &mut self,
        all: &mut Gathered,
        at: usize,
        order: u64,
        format: Arc<dyn RowFormat>,
        raw: Vec<u8>,
    ) -> Result<bool> {
        let table = &self.roster.tables[at];
        if table.awaits(order) && !table.format.as_ref().is_some_and(|known| Arc::ptr_eq(known, &format)) {
            self.meet_format(all, at, &format)?;
        }
        let tables = &self.roster.tables;
        if !tables[at].awaits(order) {
            return Ok(false);
        }
        // Under a key of the job's own, a row can move from one merged table to another.
        let shares_keys = |other: &usize| *other != at && tables[*other].record.target == tables[at].record.target;
        let Some(course) = &tables[at].course else { return Ok(false) };
        let bytes = raw.len() * tables[at].growth.unwrap_or_else(|| course.likely_growth());
        if all.bytes > self.roster.job.settings.memory() / 8
            || (course.shares_keys && all.tables.keys().any(shares_keys))
        {
            self.apply(all)?;
        }
        all.bytes += bytes;
        let segments = all.tables.entry(at).or_default();
        match segments.last_mut().filter(|last| last.bytes < SEGMENT_BYTES && Arc::ptr_eq(&last.format, &format)) {
            Some(last) => {
                last.bytes += bytes;
                last.raw.push(raw);
            }
            None => segments.push(Segment { format, bytes, raw: vec![raw] }),
        }
        Ok(true)
    }

    /// Makes sure that a table's rows in this format are either understood, or left to a copy.
    fn meet_format(&mut self, all: &mut Gathered, at: usize, format: &Arc<dyn RowFormat>) -> Result<()> {
        let (shape, found) = (&self.roster.tables[at].record.shape, format.fields());
        let is_same = shape.columns.len() == found.len()
            && shape.columns.iter().zip(found).all(|(own, found)| (&own.name, &own.ty) == (&found.name, &found.ty));
        if !is_same {
            self.apply(all)?;
        }
        let meet = |roster: &mut super::roster::Roster<'_>| {
            if !is_same {
                roster.examine(at, false)?;
            }
            let record = &roster.tables[at].record;
            if record.phase == Phase::Live && !record.shape.lacking_in(found).is_empty() {
                roster.copy_again(at, Lack::Rows, None)?;
            }
            if roster.tables[at].record.phase.reads_log() {
                roster.plan(at)?;
            }
            if roster.tables[at].course.as_ref().is_some_and(|course| !course.can_remove(&**format)) {
                roster.tables[at].record.since = None;
                roster.copy_again(at, Lack::Anything, None)?;
            }
            Ok(())
        };
        self.roster.guard(at, meet)?;
        self.roster.tables[at].format = Some(format.clone());
        Ok(())
    }

    fn apply(&mut self, gathered: &mut Gathered) -> Result<()> {
        let Gathered { mut tables, position, commits, .. } = std::mem::take(gathered);
        // A slow target would otherwise show the lag of the changes before these.
        if let Some(oldest) = commits.first() {
            self.progress.lag_millis.store(oldest.elapsed().unwrap_or_default().as_millis() as u64, Relaxed);
        }
        for at in tables.keys() {
            let Some(course) = &mut self.roster.tables[*at].course else { continue };
            course.set_clock(&mut self.roster.programs)?;
            self.roster.tables[*at].used_at = Some(Instant::now());
            self.track_file(*at)?;
        }
        tables.retain(|at, _| self.roster.tables[*at].course.is_some());
        let (settings, all) = (&self.roster.job.settings, &mut self.roster.tables);
        let (workers, room) = (settings.workers(), settings.memory() / 2);
        let segments = tables.iter().flat_map(|(at, segments)| segments.iter().map(move |segment| (*at, segment)));
        let work = segments.map(|(at, segment)| {
            let table = &all[at];
            (at, table.course.as_ref().expect("it is planned"), segment, table.record.phase != Phase::Live)
        });
        let translate = |(at, course, segment, only_removes): (usize, &super::course::Course, &Segment, bool)| {
            (at, course.translate(segment, only_removes, room))
        };
        let mut parts: IndexMap<usize, Result<Vec<Translated>>> = IndexMap::new();
        for (at, part) in side_by_side(Vec::from_iter(work), workers, translate) {
            let so_far = parts.entry(at).or_insert(Ok(Vec::new()));
            match (so_far.as_mut(), part) {
                (Ok(so_far), Ok(part)) => so_far.push(part),
                (Ok(_), Err(error)) => *so_far = Err(error),
                (Err(_), _) => {}
            }
        }
        for (at, segments) in tables {
            let logged: usize = segments.iter().flat_map(|segment| &segment.raw).map(Vec::len).sum();
            let made: usize = parts[&at].iter().flatten().map(|part| part.batch.bytes() + part.images.bytes()).sum();
            // Deletes make little, and say nothing of what inserts will.
            let earlier = all[at].growth.or(all[at].course.as_ref().map(|course| course.likely_growth() / 2));
            all[at].growth = Some(made.div_ceil(logged.max(1)).max(earlier.unwrap_or(0) * 7 / 8).max(1));
        }

        let reached = position.as_ref().or(self.roster.stream.position.as_ref()).map_or(0, |it| it.order);
        let work = all.iter_mut().enumerate().filter_map(|(at, table)| Some((at, parts.swap_remove(&at)?, table)));
        let write = |(at, parts, table): (usize, Result<Vec<_>>, &mut Table)| {
            // Changes may be left out only where `judge` then stops the table.
            let is_judged = reached >= table.judged_from && table.record.phase == Phase::Live;
            let limit = is_judged.then(|| settings.dirty_limit(&table.record.origin));
            let is_too_many = |dirty| limit.is_some_and(|limit| limit.is_exceeded(dirty, None));
            (at, parts.and_then(|mut parts| Ok((table.write(&mut parts, is_too_many)?, parts))))
        };
        // Writers mostly wait for their server.
        let mut written = side_by_side(Vec::from_iter(work), workers * 2, write);
        written.sort_by_key(|(_, outcome)| !outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Passing));
        for (at, outcome) in written {
            match outcome {
                Ok(((settlement, is_applied), parts)) => self.record(at, settlement, &parts, is_applied, reached)?,
                Err(error) => self.roster.fail(at, error)?,
            }
        }
        let now = SystemTime::now();
        for lag in commits.iter().map(|committed| now.duration_since(*committed).unwrap_or_default()) {
            self.account.add_lag(lag);
            self.progress.lag_millis.store(lag.as_millis() as u64, Relaxed);
        }
        self.roster.stream.position = position.or(self.roster.stream.position.take());
        Ok(())
    }

    /// Keeps the dirty rows before the position can pass them, and counts all.
    fn record(
        &mut self,
        at: usize,
        settlement: Settlement,
        parts: &[Translated],
        is_applied: bool,
        reached: u64,
    ) -> Result<()> {
        let table = &mut self.roster.tables[at];
        let (mended, dirty) = (table.dirty.mended(&settlement), settlement.rows.len() as u64);
        let mut counts = Counts { rows_read: dirty, rows_dirty: dirty, ..Counts::default() };
        if is_applied {
            counts = parts.iter().map(|part| part.counts).sum();
            let stages = &table.course.as_ref().expect("it is planned").pipeline.chain.stages;
            parts.iter().for_each(|part| self.progress.add_nodes(stages, &part.nodes));
            let nodes = parts.iter().flat_map(|part| stages.iter().zip(&part.nodes));
            nodes.for_each(|(stage, counts)| NodeReport::of(stage, counts).add_to(&mut self.account.nodes));
        }
        self.account.add(&table.name, counts);
        self.progress.rows.fetch_add(counts.rows_read, Relaxed);
        if dirty == 0 && mended.is_empty() {
            return Ok(());
        }
        let key = UnitKey { run: self.run.clone(), target: table.name.clone(), unit: 0 };
        let ids = self.state.settle_dirty(&key, &mended, &settlement.rows)?;
        let first = settlement.rows.first().map(|row| row.describe());
        table.dirty.settle(settlement, ids);
        if dirty > 0 {
            self.roster.notices.push((Topic::DirtyRows, format!("{}: {dirty} more rows are dirty", table.name)));
        }
        if reached >= table.judged_from {
            self.judge(at, first);
        }
        self.judge_total()
    }

    /// Stops a table that has too many dirty rows.
    pub fn judge(&mut self, at: usize, latest: Option<String>) {
        let table = &self.roster.tables[at];
        let (limit, dirty) = (self.roster.job.settings.dirty_limit(&table.record.origin), table.dirty.count());
        if limit.is_exceeded(dirty, None) && table.record.phase == Phase::Live {
            let latest = latest.map(|row| format!(" ({row})")).unwrap_or_default();
            let reason = format!(
                "{dirty} rows are dirty{latest}, and its limit is {limit}; mend them or raise `dirty.limit`, and the next run copies it again"
            );
            self.roster.stop(at, reason, None, Policy::Stop);
        }
    }

    /// A copy replaces a table's dirty rows, so until it ends they do not count.
    pub fn judge_total(&self) -> Result<()> {
        let settled = self.roster.present().filter(|table| table.record.phase.copy().is_none());
        let dirty: u64 = settled.map(|table| table.dirty.count()).sum();
        self.progress.dirty.store(dirty, Relaxed);
        match self.roster.job.settings.dirty.total.unwrap_or(100_000) {
            total if dirty > total => {
                Err(Error::fatal(format!("{dirty} rows are dirty, and `dirty.total` is {total}"))
                    .help("replay or discard them with `cofferdam dirty`"))
            }
            _ => Ok(()),
        }
    }
}
