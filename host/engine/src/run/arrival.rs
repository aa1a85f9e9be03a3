//! Waits for a source file that is late.

use std::time::{Duration, Instant};

use super::{Purpose, Task, sleep_until};
use crate::Level;
use crate::job::public;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A file that is there at the start may be growing too, but mostly is not, so it gets a shorter pause.
const SECOND_LOOK: Duration = Duration::from_secs(1);

impl Task<'_> {
    /// Returns once the file is there or the time is up. The attempt that follows tells which.
    pub(super) fn wait_for_file(&self) {
        let (job, source) = (self.job, &self.job.settings.source);
        let (Some(wait), Purpose::Load { .. }) = (job.settings.wait_for_file, self.purpose) else { return };
        // Connectors remember what they have found, so each look takes new ones.
        let look = || job.connectors().stamp(source, &job.settings.sink);
        let pause = |longest: Duration| sleep_until(Instant::now() + (wait.0 / 60).min(longest), &self.host.stop);
        if source.url == "-" {
            return;
        }
        if let first @ Some(_) = look() {
            pause(SECOND_LOOK);
            if look() == first {
                return;
            }
        }
        self.log.write(Level::Info, &format!("waiting for {}", public(&source.url)));
        let (deadline, mut last) = (Instant::now() + wait.0, look());
        // A file that has just appeared may still be growing, and is waited for even past the deadline.
        while !self.is_stopped() && (last.is_some() || Instant::now() < deadline) {
            pause(LONGEST_PAUSE);
            let now = look();
            if now.is_some() && now == last {
                return;
            }
            last = now;
        }
    }
}
