//! The live preview. It is quick because the source's rows and the compiled nodes are kept between requests.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use cofferdam_core::{Batch, Error, Field, Result, Value as Cell, lock};
use cofferdam_engine::{Host, Preview, Sample};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, Reply, ok};
use super::draft::{Draft, Edit};
use super::wizard::described;
use crate::Console;

const MAX_ROWS: usize = 200;
/// Of a node that fans out.
const MAX_OUTPUT_ROWS: usize = 1000;
const MAX_CELL_CHARS: usize = 2000;
const MAX_LOG_LINES: usize = 200;
const KEPT_SAMPLES: usize = 8;
const SAMPLE_LIFE: Duration = Duration::from_secs(60);
/// A host holds all that it has compiled, so it is not kept for ever.
const HOST_LIFE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Warm {
    /// Each with the source's settings, and when it was read. The latest is first.
    samples: Mutex<VecDeque<(String, Instant, Sample)>>,
    host: Mutex<Option<WarmHost>>,
    compiled_ahead: OnceLock<()>,
}

struct WarmHost {
    host: Host,
    logs: Arc<Mutex<Vec<String>>>,
    since: Instant,
}

#[derive(Deserialize)]
struct Wish {
    rows: Option<usize>,
    #[serde(default)]
    fresh: bool,
    #[serde(flatten)]
    edit: Edit,
}

impl Console {
    /// Fills the compile cache with the built-in nodes, which takes seconds the first time on a machine.
    pub(super) fn compile_ahead(&self) {
        self.warm.compiled_ahead.get_or_init(|| {
            let host = Host::new(self.options.program.clone(), Arc::new(|_| {}));
            // If it fails, so will the preview, which then says why.
            let _ = std::thread::Builder::new().spawn(move || cofferdam_engine::compile_built_ins(&host));
        });
    }

    /// Also gives what was logged. Requests that overlap each have their own host, so a slow one holds up no other.
    pub(super) fn with_host<T>(&self, work: impl FnOnce(&Host) -> T) -> (T, Vec<String>) {
        let kept = lock(&self.warm.host).take();
        let warm = kept.filter(|warm| warm.since.elapsed() < HOST_LIFE).unwrap_or_else(|| {
            let logs = Arc::new(Mutex::new(Vec::new()));
            let kept = logs.clone();
            let keep = move |line: &str| {
                let mut lines = lock(&kept);
                if lines.len() < MAX_LOG_LINES {
                    lines.push(line.to_owned());
                }
            };
            WarmHost { host: Host::new(self.options.program.clone(), Arc::new(keep)), logs, since: Instant::now() }
        });
        let done = (work(&warm.host), std::mem::take(&mut *lock(&warm.logs)));
        lock(&self.warm.host).replace(warm);
        done
    }
}

impl Warm {
    fn sample(&self, draft: &Draft, rows: usize, fresh: bool) -> Reply<Sample> {
        draft.with(&["source"], |job| {
            let key = json!([job.settings.source, draft.json["mapping"]["types"], rows]).to_string();
            let mut samples = lock(&self.samples);
            samples.retain(|(other, read_at, _)| read_at.elapsed() < SAMPLE_LIFE && !(fresh && *other == key));
            if let Some((.., sample)) = samples.iter().find(|(other, ..)| *other == key) {
                return Ok(sample.clone());
            }
            drop(samples);
            let sample = cofferdam_engine::sample(job, rows)?;
            let mut samples = lock(&self.samples);
            samples.push_front((key, Instant::now(), sample.clone()));
            samples.truncate(KEPT_SAMPLES);
            Ok(sample)
        })
    }
}

/// Previews the nodes up to the first that fails, and gives its error too.
fn as_far_as_it_goes(draft: &Draft, sample: &Sample, host: &Host) -> Result<(Preview, Option<Error>)> {
    let (mut job, mut problem) = (draft.sections(&["source", "models", "transforms"]), None);
    loop {
        let error = match draft
            .parse(&job, &draft.given)
            .and_then(|job| cofferdam_engine::preview_of(sample.clone(), &job, host))
        {
            Ok(preview) => return Ok((preview, problem)),
            Err(error) => error,
        };
        let Some(nodes) = job["transforms"].as_array_mut().filter(|nodes| !nodes.is_empty()) else { return Err(error) };
        let at_fault = error.setting.get(1).filter(|_| error.setting[0] == "transforms").and_then(|at| at.parse().ok());
        nodes.truncate(at_fault.unwrap_or(usize::MAX).min(nodes.len() - 1));
        problem = Some(error);
    }
}

pub(super) fn preview(console: &Console, call: &Call) -> Reply {
    let (Wish { rows, fresh, edit }, started) = (call.json()?, Instant::now());
    let draft = edit.open(console)?;
    let sample = console.warm.sample(&draft, rows.unwrap_or(20).min(MAX_ROWS), fresh)?;
    let (previewed, logs) = console.with_host(|host| as_far_as_it_goes(&draft, &sample, host));
    let (Preview { chain, source, unreadable, steps }, problem) = draft.or_refuse(previewed)?;

    let scrub = |text: &str| draft.scrubber.scrub(text);
    let cell = |value: Cell<'_>| {
        let text = (!matches!(value, Cell::Null)).then(|| value.to_string())?;
        Some(
            if draft.scrubber.reaches_rows { scrub(&text) } else { text }
                .chars()
                .take(MAX_CELL_CHARS)
                .collect::<String>(),
        )
    };
    let cells = |batch: &Batch, fields: &[Field]| -> Vec<Vec<_>> {
        let columns = batch.views(fields);
        (0..batch.rows.min(MAX_OUTPUT_ROWS))
            .map(|row| columns.iter().map(|column| cell(column.get(row))).collect())
            .collect()
    };
    let inputs = std::iter::once(&source).chain(steps.iter().map(|step| &step.batch));
    let shown =
        chain.stages.iter().zip(&chain.transforms).zip(&steps).zip(inputs).map(|(((stage, node), step), input)| {
            let (plan, passed): (_, HashSet<_>) = (stage.declared(), step.origin.iter().collect());
            let filtered: Vec<_> =
                input.rows_except(&step.rejected).into_iter().filter(|row| !passed.contains(row)).collect();
            let dirty: Vec<_> =
                step.rejected.iter().map(|dirty| json!({ "row": dirty.row, "reason": scrub(&dirty.reason) })).collect();
            json!({
                "node": node,
                "name": stage.label,
                "columns": described(&stage.output),
                "rows": cells(&step.batch, &stage.output),
                "origin": step.origin[..step.origin.len().min(MAX_OUTPUT_ROWS)],
                "was": (0..stage.output.len()).map(|at| stage.predecessor(at)).collect::<Vec<_>>(),
                "filtered": filtered,
                "dirty": dirty,
                "reads": plan.reads,
                "writes": plan.writes.iter().map(|field| &field.name).collect::<Vec<_>>(),
                "drops": plan.drops,
            })
        });
    let unreadable: Vec<Value> = unreadable
        .iter()
        .map(|record| json!({ "place": scrub(&record.place), "reason": scrub(&record.reason) }))
        .collect();
    ok(json!({
        "source": {
            "columns": described(&chain.input), "key": chain.source.key(), "rows": cells(&source, &chain.input), "unreadable": unreadable,
        },
        "steps": shown.collect::<Vec<_>>(),
        "problem": problem.map(|error| draft.problem(&error)),
        "logs": logs.iter().map(|line| scrub(line)).collect::<Vec<_>>(),
        "millis": started.elapsed().as_millis(),
    }))
}
