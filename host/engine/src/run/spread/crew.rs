//! What one worker process does for the orders of a shared state.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cofferdam_core::{ErrorKind, Result, lock};

use super::Holder;
use super::hand::{Bench, Hand};
use super::lead::{Spread, find, lead};
use crate::{Host, State, Topic};

/// A hand that has had no unit for this long gives up its connections, and its snapshot of the source.
const IDLE: Duration = Duration::from_secs(5);

/// What became of a unit.
pub enum Written {
    Published,
    /// Its target has failed, or its run has moved on. No more of its units are wanted.
    Unwanted,
    /// It met a passing fault, and is to be tried again after this time.
    Later(Duration),
}

/// An order and one of its steps.
type Step = (String, u32);

/// An error from its methods means that the state does not know how the work ended, so that it has to be
/// repeated. Only one of the kind `Job` will not pass. Errors may quote rows.
pub struct Crew {
    url: String,
    new_host: Box<dyn Fn() -> Result<Host> + Send + Sync>,
    benches: Mutex<HashMap<Step, Arc<Bench>>>,
    idle: Mutex<Vec<(Step, Hand, Instant)>>,
}

impl Crew {
    /// Opens or makes the state at `url`.
    pub fn new(url: &str, new_host: impl Fn() -> Result<Host> + Send + Sync + 'static) -> Result<Self> {
        State::shared(url)?;
        Ok(Self { url: url.into(), new_host: Box::new(new_host), benches: Mutex::default(), idle: Mutex::default() })
    }

    /// Leads an order that has had `step` handovers. Gives the next, or `None` once the order has ended.
    pub fn lead(&self, order: &str, step: u32, halt: Arc<AtomicBool>) -> Result<Option<Spread>> {
        let mut host = (self.new_host)()?;
        host.stop = halt;
        lead(&self.url, &host, order, step)
    }

    /// Writes a unit of a [`Spread`]. `attempt` counts from 1.
    pub fn write(&self, order: &str, step: u32, position: usize, attempt: u32, halt: &AtomicBool) -> Result<Written> {
        let key = (order.to_owned(), step);
        let mut hand = match self.take_idle(&key) {
            Some(hand) => hand,
            None => Hand::new(Holder::join(&self.url, order)?),
        };
        let state = hand.holder.state.clone();
        if !state.is_spread(order, step)? {
            return find(&state, order).map(|_| Written::Unwanted);
        }
        let bench = self.bench(&key, &state);
        let error = match bench.clone().and_then(|bench| hand.write(&bench, position, halt)) {
            Ok(()) => {
                lock(&self.idle).push((key, hand, Instant::now()));
                return Ok(Written::Published);
            }
            Err(error) if halt.load(Relaxed) => return Err(cofferdam_core::Error::passing(error.message)),
            Err(error) => error,
        };
        // A hand that has been replaced fails in all sorts of ways, and at this too.
        state.is_spread(order, step)?;
        if let Ok(bench) = bench
            && error.kind == ErrorKind::Passing
            && attempt <= bench.job.settings.retry.times.unwrap_or(3)
        {
            let interval = bench.job.settings.retry.interval();
            bench.host.log(&bench.job).alert(Topic::Retry, &format!("{error}; trying again in {interval:?}"));
            return Ok(Written::Later(interval));
        }
        state.fail_split(order, step, &error.to_string()).map(|()| Written::Unwanted)
    }

    /// Lets go of what has not been used for a while.
    pub fn tidy(&self) {
        let mut idle = lock(&self.idle);
        idle.retain(|(.., since)| since.elapsed() < IDLE);
        let is_used = |step: &Step| idle.iter().any(|(other, ..)| other == step);
        lock(&self.benches).retain(|step, bench| Arc::strong_count(bench) > 1 || is_used(step));
    }

    fn take_idle(&self, step: &Step) -> Option<Hand> {
        let mut idle = lock(&self.idle);
        idle.iter().rposition(|(other, ..)| other == step).map(|at| idle.remove(at).1)
    }

    fn bench(&self, step: &Step, state: &State) -> Result<Arc<Bench>> {
        if let Some(bench) = lock(&self.benches).get(step) {
            return Ok(bench.clone());
        }
        let bench = Bench::new(find(state, &step.0)?, state, (self.new_host)()?)?;
        Ok(lock(&self.benches).entry(step.clone()).or_insert(Arc::new(bench)).clone())
    }
}
