//! Holds a run to a rate of rows and of bytes.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cofferdam_core::{Batch, Result, lock};

use crate::State;
use crate::job::ThrottleSettings;

/// Rows are let through in portions of this much time, and this much unused time is made up for.
const PORTION: Duration = Duration::from_millis(50);
const CREDIT: Duration = Duration::from_millis(250);

pub(super) struct Throttle {
    rows: f64,
    bytes: f64,
    /// When all that has been let through will have been paid for.
    paid_at: Mutex<Instant>,
    /// The state that keeps this account for all the workers of an order, and that order.
    shared: Option<(State, String)>,
}

impl Throttle {
    pub fn new(settings: &ThrottleSettings) -> Self {
        let (rows, bytes) =
            (settings.rows.map(|rows| rows.get() as f64), settings.bytes.map(|size| size.0.max(1) as f64));
        Self {
            rows: rows.unwrap_or(f64::INFINITY),
            bytes: bytes.unwrap_or(f64::INFINITY),
            paid_at: Mutex::new(Instant::now()),
            shared: None,
        }
    }

    pub fn shared(self, state: &State, order: &str) -> Self {
        Self { shared: Some((state.clone(), order.to_owned())), ..self }
    }

    fn seconds(&self, batch: &Batch) -> f64 {
        (batch.rows as f64 / self.rows).max(batch.bytes() as f64 / self.bytes)
    }

    /// How many rows of `batch` to let through at a time.
    pub fn portion(&self, batch: &Batch) -> usize {
        ((batch.rows as f64 * PORTION.as_secs_f64() / self.seconds(batch)) as usize).clamp(1, batch.rows.max(1))
    }

    /// Waits until `batch` is paid for, or `stop` is set.
    pub fn pay(&self, batch: &Batch, stop: &AtomicBool) -> Result<()> {
        let cost = Duration::from_secs_f64(self.seconds(batch));
        let until = match &self.shared {
            Some((state, order)) => state.pay(order, cost, CREDIT).map(|left| Instant::now() + left)?,
            None => {
                let mut paid_at = lock(&self.paid_at);
                *paid_at = Instant::now().checked_sub(CREDIT).unwrap_or(*paid_at).max(*paid_at) + cost;
                *paid_at
            }
        };
        sleep_until(until, stop);
        Ok(())
    }
}

pub(crate) fn sleep_until(until: Instant, stop: &AtomicBool) {
    while let Some(left) = until.checked_duration_since(Instant::now()).filter(|_| !stop.load(Relaxed)) {
        std::thread::sleep(left.min(PORTION));
    }
}
