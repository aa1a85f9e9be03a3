//! Turns a job file into a plan, and runs it.

mod host;
mod job;
mod plan;
mod preview;
mod run;
mod state;

pub use cofferdam_connectors::{Format, Mode, SinkSettings, SourceSettings, has_tables};
pub use host::Host;
pub use job::{Job, JobFile, JobSettings, schema};
pub use plan::{Chain, ColumnRoute, Pipeline, Stage, build_python, check, read_program};
pub use preview::{Preview, Step, preview};
pub use run::{Counts, NodeReport, Progress, Report, Status, run};
pub use state::{DirtyRow, Evidence, RunRecord, State};
