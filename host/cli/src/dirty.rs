//! `cofferdam dirty`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use cofferdam_core::{Error, Result};
use cofferdam_engine::{Evidence, Format, Job, JobFile, RunRecord, SinkSettings, State};
use cofferdam_sandbox::printable;

use crate::{problem, run};

#[derive(Subcommand)]
pub enum Command {
    /// Show a run's dirty rows, each with its place, stage and reason
    List {
        #[command(flatten)]
        which: Which,
        /// How many to show
        #[arg(short = 'n', long, default_value_t = 50)]
        rows: u32,
    },
    /// Write all of a run's dirty rows, by default as JSON Lines to standard output
    Export {
        #[command(flatten)]
        which: Which,
        /// The file to write
        #[arg(long, value_name = "URL", default_value = "-")]
        to: String,
        /// csv, tsv, jsonl, json or parquet
        #[arg(long, value_parser = run::choice::<Format>)]
        format: Option<Format>,
    },
}

#[derive(Args)]
pub struct Which {
    /// The job file
    job: PathBuf,
    /// The id of a run other than the latest
    #[arg(long)]
    run: Option<String>,
}

pub fn command(command: Command) -> ExitCode {
    match command {
        Command::List { which, rows } => crate::finish(list(&which, rows), None),
        Command::Export { which, to, format } => {
            let sink = SinkSettings {
                format: format.or((to == "-").then_some(Format::Jsonl)),
                url: to,
                ..SinkSettings::default()
            };
            let export =
                which.open().and_then(|(state, chosen, _)| run::watch(&Job::copy(state.dirty_source(&chosen), sink)));
            export.map_or_else(|error| problem::report(&error, None), |report| run::conclude(&report, None, false))
        }
    }
}

impl Which {
    /// The state, the chosen run and the job's other runs.
    fn open(&self) -> Result<(State, RunRecord, Vec<RunRecord>)> {
        let file = JobFile::read(&self.job)?;
        let (name, folder) = (file.name()?, file.state_folder());
        let missing = || Error::fatal(format!("the job `{name}` has no run {}", self.run.as_deref().unwrap_or("yet")));
        let mut state = State::exists(&folder).then(|| State::open(&folder)).ok_or_else(missing)??;
        let mut runs = state.runs(&name)?;
        let chosen =
            runs.iter().position(|run| self.run.as_ref().is_none_or(|id| *id == run.id)).ok_or_else(missing)?;
        Ok((state, runs.remove(chosen), runs))
    }
}

fn list(which: &Which, rows: u32) -> Result<String> {
    let (mut state, chosen, others) = which.open()?;
    let title = |run: &RunRecord| {
        format!("run {} ({}, started {}): {} dirty rows\n", run.id, run.status, run.started_at, run.dirty_rows)
    };
    let mut text = title(&chosen);
    for row in state.dirty_rows(&chosen, rows)? {
        let evidence = match &row.evidence {
            Evidence::Row(json) => json.into(),
            Evidence::Record(bytes) => String::from_utf8_lossy(bytes),
        };
        text += &format!(
            "\n{}\n  {}\n",
            printable(&format!("{}, in {}: {}", row.place, row.stage, row.reason)),
            printable(evidence.trim_end())
        );
    }
    if let Some(more) = chosen.dirty_rows.checked_sub(rows.into()).filter(|more| *more > 0) {
        text += &format!("\nand {more} more; `cofferdam dirty export` writes them all\n");
    }
    let others: String =
        others.iter().filter(|run| run.dirty_rows > 0).take(5).map(|run| format!("  {}", title(run))).collect();
    Ok(if others.is_empty() { text } else { format!("{text}\nother runs, for --run:\n{others}") })
}
