//! Settles the runs that were killed.

use cofferdam_connectors::Mode;
use cofferdam_core::{Result, Sink};

use super::{Report, Status};
use crate::state::Step;
use crate::{Host, Job, State};

/// The same for two runs that would add the very same rows. `None` where running twice does no
/// harm, or where the source cannot say whether it has changed.
pub(super) fn fingerprint(job: &Job) -> Option<String> {
    let (source, sink) = (&job.settings.source, &job.settings.sink);
    (job.state.is_some() && sink.mode.unwrap_or_default() == Mode::Insert).then_some(())?;
    let stamp = cofferdam_connectors::stamp(source, sink, &std::path::absolute(job.base.join(".")).ok()?)?;
    Some(cofferdam_sandbox::digest(format!("{}{stamp}", job.fingerprint).as_bytes()))
}

/// If a killed run had already published the rows that this run would add, this run is its last
/// step, and that is the report.
pub(super) fn recover(
    job: &Job,
    fingerprint: Option<&str>,
    state: &mut State,
    sink: &dyn Sink,
    host: &Host,
) -> Result<Option<Report>> {
    let mut resumed = None;
    for killed in state.unfinished(&job.name)? {
        let published = match killed.reached {
            Some((Step::Published, counts)) => Some(counts),
            Some((Step::Prepared, counts)) if sink.was_published(&killed.id)? => Some(counts),
            _ => None,
        };
        // Clearing destroys the evidence, so the verdict is recorded first.
        let Some(counts) = published else {
            state.finish(&killed.id, Status::Interrupted, Default::default(), None)?;
            sink.clear(&killed.id)?;
            continue;
        };
        state.advance(&killed.id, Step::Published, counts)?;
        sink.clear(&killed.id)?;
        state.finish(&killed.id, Status::Succeeded, counts, None)?;
        if fingerprint.is_some() && killed.fingerprint.as_deref() == fingerprint {
            (host.notices)("the last run was killed just after it wrote these rows, so they are not written again");
            resumed = Some(Report {
                run: Some(killed.id),
                counts,
                ..Report::unstarted(job.name.clone(), Status::Succeeded, None)
            });
        }
    }
    Ok(resumed)
}
