//! `cofferdam run`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use clap::Args;
use cofferdam_core::{Context, Result};
use cofferdam_engine::{Format, Job, JobFile, Mode, Progress, Report, SinkSettings, SourceSettings, Status};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::{Params, problem, say, table};

#[derive(Args)]
pub struct Options {
    /// The job file
    #[arg(required_unless_present = "from", conflicts_with = "copy")]
    job: Option<PathBuf>,
    #[command(flatten)]
    params: Params,
    /// Print the outcome as one JSON object; to standard error if the rows go to standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    copy: Copy,
}

#[derive(Args)]
#[group(id = "copy")]
#[command(next_help_heading = "A copy with no job file")]
struct Copy {
    /// The source: a path, a glob, - or sqlite:PATH
    #[arg(long, value_name = "URL", requires = "to", conflicts_with = "pairs")]
    from: Option<String>,
    /// The sink: a path, - or sqlite:PATH
    #[arg(long, value_name = "URL", requires = "from")]
    to: Option<String>,
    /// The source's format: csv, tsv, jsonl, json or parquet
    #[arg(long, value_name = "FORMAT", value_parser = choice::<Format>)]
    from_format: Option<Format>,
    /// The sink's format
    #[arg(long, value_name = "FORMAT", value_parser = choice::<Format>)]
    to_format: Option<Format>,
    /// The format of whichever side is -
    #[arg(long, value_parser = choice::<Format>)]
    format: Option<Format>,
    /// The table of whichever side is a database
    #[arg(long)]
    table: Option<String>,
    /// insert, upsert, ignore or overwrite
    #[arg(long, value_parser = choice::<Mode>)]
    mode: Option<Mode>,
}

/// Reads an option by the names that its setting has in a job file.
pub fn choice<T: serde::de::DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.into())
}

impl Copy {
    fn job(self) -> Job {
        let (from, to) = (self.from.unwrap_or_default(), self.to.unwrap_or_default());
        let table = |url: &str| self.table.clone().filter(|_| cofferdam_engine::has_tables(url));
        let format = |url: &str| self.format.filter(|_| url == "-");
        Job::copy(
            SourceSettings {
                table: table(&from),
                format: self.from_format.or(format(&from)),
                url: from,
                ..SourceSettings::default()
            },
            SinkSettings {
                table: table(&to),
                format: self.to_format.or(format(&to)),
                mode: self.mode,
                url: to,
                ..SinkSettings::default()
            },
        )
    }
}

pub fn command(options: Options) -> ExitCode {
    let file = options.job.as_deref().map(JobFile::read).transpose();
    let job = match &file {
        Ok(Some(file)) => file.parse(&options.params.pairs),
        Ok(None) => Ok(options.copy.job()),
        Err(error) => Err(error.clone()),
    };
    let to_stdout = job.as_ref().is_ok_and(|job| job.settings.sink.url == "-");
    let report = job.and_then(|job| watch(&job)).unwrap_or_else(|error| {
        let name = options.job.as_deref().and_then(|path| path.file_stem()).unwrap_or_default();
        Report::unstarted(name.to_string_lossy().into_owned(), Status::Failed, Some(error))
    });
    let code = conclude(&report, file.ok().flatten().as_ref(), !options.json);
    match (options.json.then(|| serde_json::json!(report).to_string()), to_stdout) {
        (Some(json), true) => say(&json),
        (Some(json), false) => drop(crate::finish(Ok(json + "\n"), None)),
        (None, _) => {}
    }
    code
}

/// Runs a job, with a progress bar if standard error is a terminal, until it ends or a signal comes.
pub fn watch(job: &Job) -> Result<Report> {
    let bar = ProgressBar::no_length();
    let above_bar = bar.clone();
    let host = crate::host(Arc::new(move |line| above_bar.suspend(|| say(line))))?;
    let (stop, at_exit) = (host.stop.clone(), bar.clone());
    let interrupt = move || {
        // A run that has not ended by then is stuck on a read. Being killed at any point is safe.
        stop.store(true, Relaxed);
        std::thread::sleep(Duration::from_secs(3));
        at_exit.finish_and_clear();
        say("interrupted");
        std::process::exit(1);
    };
    ctrlc::set_handler(interrupt).context(|| "cannot handle Ctrl-C")?;

    let progress = Arc::new(Progress::default());
    let (running, ended) = mpsc::channel::<()>();
    let report = std::thread::scope(|scope| {
        if !bar.is_hidden() {
            let (bar, progress) = (&bar, &*progress);
            scope.spawn(move || {
                while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                    draw(bar, progress);
                }
            });
        }
        let _running = running;
        cofferdam_engine::run(job, &host, &progress)
    });
    bar.finish_and_clear();
    Ok(report)
}

fn draw(bar: &ProgressBar, progress: &Progress) {
    let [rows, dirty, done, total] =
        [&progress.rows, &progress.dirty, &progress.done, &progress.total].map(|count| count.load(Relaxed));
    let template = if total > 0 { "{bar:30.cyan/blue} {percent:>3}%  {msg}  {eta} left" } else { "{spinner} {msg}" };
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    let rate = HumanCount((rows as f64 / bar.elapsed().as_secs_f64()) as u64);
    let dirty = if dirty > 0 { format!(", {} dirty", HumanCount(dirty)) } else { String::new() };
    bar.set_length(total);
    bar.set_position(done);
    bar.set_message(format!("{} rows, {rate}/s{dirty}", HumanCount(rows)));
    bar.tick();
}

/// Prints how the run went, and gives the exit status.
pub fn conclude(report: &Report, file: Option<&JobFile>, with_summary: bool) -> ExitCode {
    let code = match (&report.error, report.status) {
        (Some(error), _) => problem::report(error, file),
        (None, Status::Succeeded) => ExitCode::SUCCESS,
        (None, _) => ExitCode::FAILURE,
    };
    if with_summary && (report.run.is_some() || report.error.is_none()) {
        say(summary(report).trim_end());
    }
    for node in report.nodes.iter().filter(|node| node.log_lines_dropped > 0) {
        say(&format!(
            "node {}: {} log lines were dropped (raise `limits.log`)",
            node.name,
            HumanCount(node.log_lines_dropped)
        ));
    }
    if let Some(file) = file.filter(|_| report.counts.rows_dirty > 0) {
        say(&format!("to see the dirty rows: cofferdam dirty list {}", file.path.display()));
    }
    code
}

fn summary(report: &Report) -> String {
    let counts = &report.counts;
    let outcome = format!("{} {} in {:.2}s", report.job, report.status.as_str(), report.seconds);
    if report.status != Status::Succeeded {
        return match counts.rows_written {
            0 => format!("{outcome}; nothing was written"),
            rows => format!("{outcome}; {} rows had been written", HumanCount(rows)),
        };
    }
    let optional = [
        (counts.rows_added, "added"),
        (counts.rows_filtered, "filtered"),
        (counts.rows_dirty, "dirty"),
        (counts.rows_ignored, "ignored"),
    ];
    let rest: String = optional
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .map(|(rows, what)| format!(", {} {what}", HumanCount(*rows)))
        .collect();
    let mut text = format!(
        "{outcome}: {} rows read, {} written{rest}\n",
        HumanCount(counts.rows_read),
        HumanCount(counts.rows_written)
    );
    if !report.nodes.is_empty() {
        let mut rows = vec![["node", "rows in", "rows out", "dirty", "time", "memory"].map(String::from).to_vec()];
        rows.extend(report.nodes.iter().map(|node| {
            let [rows_in, rows_out, dirty] =
                [node.rows_in, node.rows_out, node.rows_dirty].map(|rows| HumanCount(rows).to_string());
            vec![
                node.name.clone(),
                rows_in,
                rows_out,
                dirty,
                format!("{:.3}s", node.seconds),
                bytesize::ByteSize(node.peak_memory as u64).to_string(),
            ]
        }));
        text += &table::layout(&rows, 1..6);
    }
    text
}
