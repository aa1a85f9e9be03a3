//! Tells whether a refusal is the fault of a request's inputs or of the endpoint.
//!
//! A status does not say: 400 is the answer to a text that is too long, to a setting that the model
//! lacks, and to an unpaid bill. So the inputs are blamed only if the endpoint goes on to answer
//! another request of the same shape, which is a trial if no other comes first.

use cofferdam_core::{Error, Result, lock};
use tokio::time::Instant;

use super::Remote;
use super::post::{Refusal, Request};

/// What has been seen of the requests of one shape.
#[derive(Clone, Copy)]
pub(super) struct Known {
    /// The first form that the endpoint takes.
    form: usize,
    /// When the latest one that it answered was sent.
    sent: Instant,
}

impl Remote {
    /// The answer, or a refusal that is the fault of the inputs. The caller holds a slot.
    pub(super) async fn ask<R: Request>(
        &self,
        request: &R,
        is_plainly_the_inputs: fn(&Refusal) -> bool,
    ) -> Result<Result<R::Answer, Refusal>> {
        // Several inputs are soon split, which blames none of them yet.
        let patience = if request.inputs() > 1 { self.endpoint.retries.min(2) } else { self.endpoint.retries };
        loop {
            let form = self.known(request).map_or(0, |known| known.form);
            let refusal = match self.post(request, form, patience).await? {
                Err(refusal) if !is_plainly_the_inputs(&refusal) => refusal,
                outcome => return Ok(outcome),
            };
            if self.working_form(request, Instant::now()).await? != form {
                continue;
            }
            // The endpoint may have come back only just now.
            return if refusal.is_crash() { self.post(request, form, 0).await } else { Ok(Err(refusal)) };
        }
    }

    fn known(&self, request: &impl Request) -> Option<Known> {
        lock(&self.known).get(&request.shape()).copied()
    }

    pub(super) fn note_answer(&self, shape: u64, form: usize, sent: Instant) {
        let mut known = lock(&self.known);
        let known = known.entry(shape).or_insert(Known { form, sent });
        *known = Known { form: known.form.max(form), sent: known.sent.max(sent) };
    }

    /// The form in which the endpoint has answered such a request that was sent after `since`.
    async fn working_form(&self, request: &impl Request, since: Instant) -> Result<usize> {
        let _one_at_a_time = self.trial.lock().await;
        let (trial, mut first) = (request.trial(), None);
        let mut form = match self.known(request) {
            Some(known) if known.sent > since => return Ok(known.form),
            known => known.map_or(0, |known| known.form),
        };
        loop {
            let Err(refusal) = self.post(&trial, form, self.endpoint.retries).await? else { return Ok(form) };
            if refusal.is_crash() {
                return Err(Error::passing(format!("{} answered {}", self.place(), refusal.said)));
            }
            let said = first.get_or_insert(refusal.said);
            form += 1;
            if form >= request.forms() || refusal.status == 403 {
                return Err(Error::fatal(format!("{} refuses any input, with {said}", self.place())));
            }
        }
    }
}
