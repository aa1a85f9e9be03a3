//! What a run has spent on one endpoint, and when it may spend more.

use std::sync::Mutex;
use std::time::Duration;

use cofferdam_core::{Error, Result, lock};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Usage;

/// So many calls and tokens. `None` is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    pub calls: Option<u64>,
    pub tokens: Option<u64>,
}

pub(crate) struct Meter {
    budget: Allowance,
    per_minute: Allowance,
    state: Mutex<State>,
}

struct State {
    /// Its tokens include the estimates for the calls under way.
    usage: Usage,
    under_way: usize,
    /// When the rate allows another call.
    next: Instant,
    /// When the endpoint said to come back.
    paused_until: Instant,
}

/// A call that is under way. Its tokens count only once it is settled.
pub(super) struct Call<'a> {
    meter: &'a Meter,
    estimate: u64,
}

impl Meter {
    pub(super) fn new(budget: Allowance, per_minute: Allowance) -> Self {
        let state = State { usage: Usage::default(), under_way: 0, next: Instant::now(), paused_until: Instant::now() };
        Self { budget, per_minute, state: Mutex::new(state) }
    }

    pub fn usage(&self) -> Usage {
        lock(&self.state).usage.clone()
    }

    /// Holds back every call, since a limit that one has met applies to all.
    pub(super) fn pause(&self, time: Duration) {
        let mut state = lock(&self.state);
        state.paused_until = state.paused_until.max(Instant::now() + time);
    }

    /// Waits for the turn of a call that is thought to take `estimate` tokens.
    pub(super) async fn admit(&self, estimate: u64, is_retry: bool) -> Result<Call<'_>> {
        let turn = {
            let mut state = lock(&self.state);
            let turn = state.next.max(state.paused_until).max(Instant::now());
            let gap = share(1, self.per_minute.calls).max(share(estimate, self.per_minute.tokens));
            state.next = turn + gap;
            turn
        };
        loop {
            let until = turn.max(lock(&self.state).paused_until);
            if until > Instant::now() {
                sleep_until(until).await;
                continue;
            }
            if let Some(call) = self.start(estimate, is_retry)? {
                return Ok(call);
            }
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Past the budget it gives `None` while calls are under way: they are paid for, and may take
    /// fewer tokens than was thought.
    fn start(&self, estimate: u64, is_retry: bool) -> Result<Option<Call<'_>>> {
        let State { usage, under_way, .. } = &mut *lock(&self.state);
        let over = |what, wanted: u64, most: Option<u64>| most.filter(|most| wanted > *most).map(|most| (what, most));
        let spent = over("calls", usage.calls + 1, self.budget.calls).or(over(
            "tokens",
            usage.tokens + estimate,
            self.budget.tokens,
        ));
        match spent {
            Some(_) if *under_way > 0 => Ok(None),
            Some((what, most)) => {
                Err(Error::fatal(format!("its budget of {most} {what} is used up (raise `budget.{what}`)")))
            }
            None => {
                *under_way += 1;
                usage.calls += 1;
                usage.retries += u64::from(is_retry);
                usage.tokens += estimate;
                Ok(Some(Call { meter: self, estimate }))
            }
        }
    }
}

/// The part of a minute that `amount` takes at this rate.
fn share(amount: u64, per_minute: Option<u64>) -> Duration {
    per_minute.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(60.0 * amount as f64 / rate.max(1) as f64))
}

impl Call<'_> {
    /// `tokens` is what the endpoint says that the call took.
    pub fn settle(self, tokens: Option<u32>) {
        let (tokens, mut state) = (tokens.map_or(self.estimate, u64::from), lock(&self.meter.state));
        state.usage.tokens += tokens;
        // The turn was booked by the estimate.
        let time = |tokens| share(tokens, self.meter.per_minute.tokens).max(share(1, self.meter.per_minute.calls));
        state.next = (state.next + time(tokens)).checked_sub(time(self.estimate)).unwrap_or(state.next);
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.meter.state);
        state.under_way -= 1;
        state.usage.tokens -= self.estimate;
    }
}
