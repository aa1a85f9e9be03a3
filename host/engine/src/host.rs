//! What the program around the engine provides to one run.

mod log;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use cofferdam_core::{Context, Error, Result};
use cofferdam_sandbox::{COMPILE_COMMAND, LogSink, Program, Sandbox, compile_child};
pub(crate) use log::Log;
pub use log::{Level, LineSink, Listener, Topic};

use crate::plan::models::{DownloadWatcher, Models};
use crate::{Given, JobFile, Progress, Purpose, Report, Status};

/// Makes this program the compiler of users' components, and gives its path for [`Host::new`].
///
/// They are compiled in a child process, which can be limited and killed. In such a child this
/// compiles and exits, so call it first in `main`, before arguments are read or anything is printed.
pub fn act_as_compiler() -> Result<PathBuf> {
    if std::env::args_os().nth(1).is_some_and(|first| first == COMPILE_COMMAND) {
        std::process::exit((compile_child(std::env::args().skip(2)) != ExitCode::SUCCESS).into());
    }
    std::env::current_exe().context(|| "cannot find this program's file")
}

/// The sandbox, the models and the log of runs. Runs that share one load each node once, and also
/// share `stop` and their models' budgets.
pub struct Host {
    compiler: PathBuf,
    /// Made on first use: a job with no nodes does not pay for it.
    sandbox: OnceLock<Result<Sandbox>>,
    /// Those that have been loaded, by name or digest.
    pub(crate) programs: Mutex<HashMap<String, Program>>,
    pub(crate) notices: LogSink,
    /// Takes the job's log with its levels. By default it goes to `notices`.
    pub lines: LineSink,
    /// Set to end the run.
    pub stop: Arc<AtomicBool>,
    /// Told of failures, retries, dirty rows and schema changes.
    pub listener: Option<Listener>,
    /// Told how the download of a model goes.
    pub downloads: Option<DownloadWatcher>,
    pub(crate) models: Models,
}

impl Host {
    /// `compiler` is what [`act_as_compiler`] gave, or the path of a `cofferdam` of the same version.
    /// `notices` takes the engine's remarks and the nodes' logs, a printable line at a time.
    pub fn new(compiler: PathBuf, notices: LogSink) -> Self {
        let unleveled = notices.clone();
        let lines = Arc::new(move |_, line: &str| unleveled(line));
        Self {
            compiler,
            sandbox: OnceLock::new(),
            programs: Mutex::default(),
            notices,
            lines,
            stop: Arc::default(),
            listener: None,
            downloads: None,
            models: Models::default(),
        }
    }

    /// Runs a job or resumes its unfinished run, as `cofferdam run` does, and blocks until that ends.
    ///
    /// A run that fails or is stopped is an error. [`crate::run()`] reports on those too, and shows progress.
    pub fn run(&self, file: &JobFile, given: &Given) -> Result<Report> {
        let job = file.parse_to_resume(given).inspect_err(|error| self.alert_invalid(file, given, error))?;
        let purpose = Purpose::Load { restart: false, full: false };
        crate::run(&job, self, purpose, &Arc::new(Progress::default())).into_result()
    }

    pub fn sandbox(&self) -> Result<&Sandbox> {
        self.sandbox.get_or_init(|| Sandbox::new(self.compiler.clone())).as_ref().map_err(Clone::clone)
    }

    pub(crate) fn log(&self, job: &crate::Job) -> Log {
        Log::new(self, job.settings.log, job.outbox.clone())
    }

    /// Tells of a job that was to run but is invalid: the listener and, if its `notify` can be read, its recipients.
    pub fn alert_invalid(&self, file: &JobFile, given: &Given, error: &Error) {
        let report = Report::unstarted(String::new(), Status::Failed, Some(error.clone()));
        Log::new(self, Level::Warn, file.outbox_alone(given)).conclude(&report);
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
