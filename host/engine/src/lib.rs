//! The engine of cofferdam: turns a job file into a plan, and runs it.
//!
//! ```no_run
//! use cofferdam_engine::{Given, Host, JobFile, Result, act_as_compiler};
//!
//! fn main() -> Result<()> {
//!     let host = Host::new(act_as_compiler()?, std::sync::Arc::new(|line| eprintln!("{line}")));
//!     let report = host.run(&JobFile::read("job.yaml".as_ref())?, &Given::default())?;
//!     println!("{} rows written", report.counts.rows_written);
//!     Ok(())
//! }
//! ```
//!
//! [`Host::run`] does what `cofferdam run` does. For more, [`JobFile::parse`] gives a [`Job`], which
//! [`run()`], [`check`], [`preview()`] and [`verify()`] take. All of them block, so in async code give
//! them, and their [`Host`], a thread that may block.

pub mod browse;
mod follow;
mod host;
mod job;
mod notify;
mod plan;
mod preview;
mod run;
mod state;
mod suggest;
mod trial;
mod verify;

pub use cofferdam_connectors::{Format, Mode, SinkSettings, SourceSettings, fence, has_tables, profiles, schemes};
pub use cofferdam_core::{Error, ErrorKind, Result};
pub use cofferdam_sandbox::LogSink;
pub use follow::{FollowStatus, TableStatus, reload, status, unfollow};
pub use host::{Host, Level, LineSink, Listener, Topic, act_as_compiler};
pub use job::{Given, Job, JobFile, JobSettings, redact, schema};
pub use job::{
    MAX_JOB_BYTES, Missed, Outline, ScheduleSettings, Timetable, connections_path, document, public, recipients_path,
};
pub use plan::models::{Download, DownloadWatcher};
pub use plan::{
    Chain, Checked, ColumnRoute, Pipeline, Stage, Values, build_python, check, compile_built_ins, read_program,
};
pub use preview::{Preview, Sample, Step, preview, preview_of, sample};
pub use run::spread::{Crew, Spread, Submission, Written};
pub use run::{Counts, Lag, NodeReport, Progress, Purpose, Report, Status, TableReport, run};
pub use state::{DirtyRow, Evidence, RunRecord, State, Store};
pub use suggest::{Pair, Suggestion, Unpaired, download_for_suggest, suggest};
pub use trial::trial;
pub use verify::{Comparison, Difference, verify};
