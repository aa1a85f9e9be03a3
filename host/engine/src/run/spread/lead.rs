//! Takes an order from its start, or from the end of one handover, to the next handover or to its end.

use std::sync::Arc;

use cofferdam_core::{Error, Result, lock};
use serde::{Deserialize, Serialize};

use super::order::{self, Effort, Handover, Request, Unpacked, read};
use super::{Holder, Share};
use crate::run::{Purpose, Task, with_retries};
use crate::state::{OrderRecord, to_json};
use crate::{Host, Job, Report, State, Status};

/// Units for the hands, which know them by their position.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Spread {
    pub step: u32,
    pub units: usize,
    /// How many may be written at once, if the job says.
    pub concurrency: Option<usize>,
}

impl Handover {
    fn spread(&self, step: u32) -> Spread {
        Spread { step, units: self.units.len(), concurrency: self.concurrency }
    }
}

pub(super) fn find(state: &State, order: &str) -> Result<OrderRecord> {
    state.order(order)?.ok_or_else(|| Error::job(format!("the order {order} is not in this worker's COFFERDAM_STATE")))
}

/// An unfinished run goes on with the parameters and date that it began with.
fn parse_first(unpacked: &Unpacked, request: &Request, state: &mut State) -> Result<Job> {
    let last = state.unfinished(&request.job, "load")?.filter(|_| !request.restart);
    let resumed = last.and_then(|last| {
        unpacked.parse(&last.given.overlaid(&request.given)).ok().filter(|job| job.fingerprint == last.fingerprint)
    });
    resumed.map_or_else(|| unpacked.parse(&request.dated), Ok)
}

/// Gives `None` once the order has ended. An error means that nothing was recorded, and the step is to be repeated.
pub(super) fn lead(url: &str, host: &Host, id: &str, step: u32) -> Result<Option<Spread>> {
    let holder = Holder::join(url, id)?;
    let mut state = holder.state.clone();
    state.seize(&format!("{id} {step}"))?;
    let order = find(&state, id)?;
    let last: Option<Handover> = order.handover.as_deref().map(read).transpose()?;
    if order.outcome.is_some() || order.step != step {
        return Ok(last.map(|last| last.spread(order.step)));
    }
    state.take_back(id)?;
    state.dismiss(id)?;

    let request: Request = read(&order.request)?;
    let parsed = request.unpack(&state).and_then(|unpacked| {
        let job =
            last.as_ref().map_or_else(|| parse_first(&unpacked, &request, &mut state), |last| unpacked.parse_as(last));
        job.map(|job| (job, unpacked))
    });
    let (job, _programs) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            let mut report = Report::unstarted(request.job.clone(), Status::Failed, Some(error.clone()));
            order::end(&mut state, &order, &request, &mut report)?;
            let file = crate::JobFile { path: request.path, text: request.text };
            host.alert_invalid(&file, &request.dated, &error);
            return Ok(None);
        }
    };
    let share = Share { is_first: step == 0, ..Share::new(&holder, &request, &host.stop) };
    if let Some(Handover { target, failures, .. }) = last {
        let failures = failures.into_iter().chain(order.failure.clone().map(|failure| (target, failure)));
        lock(&share.failures).extend(failures.map(|(target, why)| (target, Error::fatal(why))));
    }
    let purpose = Purpose::Load { restart: request.restart, full: request.full };
    let progress = &Arc::default();
    let task = Task { job: &job, host, purpose, copy: None, share: Some(&share), progress, log: host.log(&job) };
    let mut report = with_retries(&task);
    Effort { nodes: std::mem::take(&mut report.nodes), models: host.models.usage() }.save(&state, id, &holder.id)?;
    if let Some(handover) = lock(&share.handover).take() {
        return state.hand_over(id, &to_json(&handover)).map(|()| Some(handover.spread(step + 1)));
    }
    if report.status == Status::Interrupted {
        return Err(Error::passing("interrupted"));
    }
    order::end(&mut state, &order, &request, &mut report)?;
    task.log.alert_dirty(&report);
    task.log.conclude(&report);
    Ok(None)
}
