//! One request, and its retries.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use cofferdam_core::{Error, Result};
use reqwest::Url;
use serde_json::Value;
use tokio::time::Instant;

use super::Remote;
use crate::http;

/// An endpoint that asks for a longer wait is left to the job's own `retry`.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// 2,048 vectors of 4,096 numbers take about 180 MB as JSON.
const MAX_REPLY_BYTES: usize = 256 << 20;

/// Something to ask an endpoint.
pub(super) trait Request: Sized + Sync {
    type Answer: Send;

    fn url(&self) -> Url;
    /// Requests of one shape differ only in their inputs.
    fn shape(&self) -> u64;
    /// In how many forms it can be sent. Each asks less of the endpoint than the one before.
    fn forms(&self) -> usize;
    fn body(&self, form: usize) -> Value;
    fn inputs(&self) -> usize;
    /// An estimate.
    fn tokens(&self) -> u64;
    /// One of the same shape, with an input that no endpoint has reason to refuse.
    fn trial(&self) -> Self;
    /// The answer, and the tokens that the reply says it took.
    fn read(&self, reply: &[u8]) -> Result<(Self::Answer, Option<u32>)>;
}

/// A reply that may be the fault of the request's inputs.
pub(super) struct Refusal {
    pub status: u16,
    /// The status and the endpoint's own words.
    pub said: String,
}

impl Refusal {
    pub fn is_about_length(&self) -> bool {
        let said = self.said.to_lowercase();
        let signs = ["too long", "too large", "context length", "context size", "input length", "too many tokens"];
        self.status == 413 || signs.iter().any(|sign| said.contains(sign))
    }

    /// llama.cpp answers 500 to a long input, and trying again cannot mend that.
    pub fn is_crash(&self) -> bool {
        self.status == 500 && !["too large", "context size", "context length"].iter().any(|it| self.said.contains(it))
    }
}

/// Why one try gave no answer.
enum Miss {
    Refused(Refusal),
    /// What happened, and how long the endpoint says to wait.
    Passing(String, Option<Duration>),
    Throttled(String, Option<Duration>),
}

pub(super) fn delays() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(Duration::from_secs(8))
        .with_jitter()
}

impl Remote {
    /// Sends a request until it is answered or refused. A crash counts as a refusal once it has
    /// been tried again `patience` times.
    pub(super) async fn post<R: Request>(
        &self,
        request: &R,
        form: usize,
        patience: usize,
    ) -> Result<Result<R::Answer, Refusal>> {
        let mut body = request.body(form);
        self.endpoint.options.iter().for_each(|(name, value)| body[name] = value.clone());
        let (mut delays, mut failures, mut is_retry) = (delays().without_max_times().build(), 0, false);
        let mut answered = self.answered.load(Relaxed);
        loop {
            let miss = match self.try_once(request, form, &body, is_retry).await? {
                Ok(answer) => return Ok(Ok(answer)),
                Err(miss) => miss,
            };
            let before = std::mem::replace(&mut answered, self.answered.load(Relaxed));
            let (what, wait) = match miss {
                Miss::Refused(refusal) if !refusal.is_crash() || failures >= patience => return Ok(Err(refusal)),
                Miss::Refused(Refusal { said, .. }) => (format!("answered {said}"), None),
                Miss::Throttled(what, wait) => {
                    // An endpoint that answers others is only busy.
                    failures = if answered > before { 0 } else { failures };
                    (what, wait)
                }
                Miss::Passing(what, wait) => (what, wait),
            };
            (failures, is_retry) = (failures + 1, true);
            if let Some(wait) = wait.filter(|wait| *wait > LONGEST_WAIT) {
                return Err(Error::passing(format!("{} {what}, and to wait {}s", self.place(), wait.as_secs())));
            }
            if failures > self.endpoint.retries {
                wait.into_iter().for_each(|wait| self.meter.pause(wait));
                return Err(Error::passing(format!("{} {what}", self.place())));
            }
            match wait.filter(|wait| !wait.is_zero()) {
                Some(wait) => self.meter.pause(wait),
                None => tokio::time::sleep(delays.next().unwrap_or_default()).await,
            }
        }
    }

    async fn try_once<R: Request>(
        &self,
        request: &R,
        form: usize,
        body: &Value,
        is_retry: bool,
    ) -> Result<Result<R::Answer, Miss>> {
        let (call, sent) = (self.meter.admit(request.tokens(), is_retry).await?, Instant::now());
        let exchange = async {
            let response = self.client.post(request.url()).json(body).send().await?;
            let (status, wait) = (response.status().as_u16(), http::retry_after(response.headers()));
            reqwest::Result::Ok((status, wait, http::body(response, MAX_REPLY_BYTES).await?))
        };
        let (status, wait, reply) = match exchange.await {
            Ok((status, wait, Some(reply))) => (status, wait, reply),
            Ok(_) => return Err(Error::fatal(format!("{} sent a reply of more than 256 MiB", self.place()))),
            Err(error) => return Ok(Err(Miss::Passing(self.unreached(error), None))),
        };
        if (200..300).contains(&status) {
            let (answer, tokens) = request.read(&reply)?;
            call.settle(tokens);
            self.answered.fetch_add(1, Relaxed);
            self.note_answer(request.shape(), form, sent);
            return Ok(Ok(answer));
        }
        let said = format!("{status} {}", self.quote(&reply)).trim_end().to_owned();
        let is_unpaid = String::from_utf8_lossy(&reply).contains("insufficient_quota");
        Ok(Err(match status {
            400 | 403 | 413 | 422 => Miss::Refused(Refusal { status, said }),
            500 if wait.is_none() => Miss::Refused(Refusal { status, said }),
            // From OpenAI that code means an empty account, and from DashScope too many tokens in a minute.
            429 if !(is_unpaid && self.provider != super::Provider::DashScope) => {
                Miss::Throttled(format!("answered {said}"), wait)
            }
            408 | 409 | 500 | 502.. => Miss::Passing(format!("answered {said}"), wait),
            // The reply would quote a part of the key.
            401 => return Err(Error::fatal(format!("{} answered 401 (check the model's `api_key`)", self.place()))),
            300..400 | 404 | 405 => {
                let help = "check the model's `model`, and its `url`, which mostly ends in /v1";
                return Err(Error::fatal(format!("{} answered {said} ({help})", self.place())));
            }
            _ => return Err(Error::fatal(format!("{} answered {said}", self.place()))),
        }))
    }

    pub(super) fn unreached(&self, error: reqwest::Error) -> String {
        match error.is_timeout() && !error.is_connect() {
            true => format!("gave no reply within {:?} (raise `timeout`)", self.endpoint.timeout),
            false => format!("cannot be reached: {}", http::describe(&error.without_url())),
        }
    }

    /// The message of a reply, or else its start.
    fn quote(&self, reply: &[u8]) -> String {
        let json: Value = serde_json::from_slice(reply).unwrap_or_default();
        let places = ["/error/message", "/error", "/message", "/detail"];
        let message = places.iter().find_map(|place| json.pointer(place)?.as_str());
        let text = self.without_secrets(&message.map_or_else(|| String::from_utf8_lossy(reply), Into::into));
        text.trim().chars().take(300).collect()
    }

    /// The error for a reply that claims success and does not hold what was asked for.
    pub(super) fn not_understood(&self, wanted: &str, reply: &[u8]) -> Error {
        Error::fatal(format!("the reply of {} does not hold {wanted}: {}", self.place(), self.quote(reply)))
    }
}
