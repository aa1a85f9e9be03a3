//! Keeps a job's notices apart in time, through a file that all its runs share.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use cofferdam_core::lock;
use serde::{Deserialize, Serialize};

use crate::{State, Topic};

/// Together they stay under the 20 messages a minute past which DingTalk and WeCom block a robot.
fn gap(topic: Topic) -> Duration {
    Duration::from_secs(if topic == Topic::Failure { 10 } else { 60 })
}

#[derive(Default, Serialize, Deserialize)]
struct Last {
    millis: i64,
    /// The alerts since then that were in no notice.
    dropped: u64,
}

pub(super) struct Pace {
    folder: PathBuf,
    name: String,
    /// As last read. If the file cannot be used, this process still keeps the pace.
    known: Mutex<BTreeMap<String, Last>>,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Pace {
    pub fn new(folder: PathBuf, job: &str) -> Self {
        let name = format!("{}.notices", &cofferdam_sandbox::digest(job.as_bytes())[..16]);
        Self { folder, name, known: Mutex::default() }
    }

    /// Takes the right to send, and gives the number of alerts that were dropped before. Or says how long to wait.
    pub fn claim(&self, topic: Topic, cannot_wait: bool) -> Result<u64, Duration> {
        self.change(topic, |last| {
            // A clock that was set back must not silence the job.
            let wait = gap(topic).saturating_sub(Duration::from_millis(now().abs_diff(last.millis)));
            if wait.is_zero() || cannot_wait {
                Ok(std::mem::replace(last, Last { millis: now(), dropped: 0 }).dropped)
            } else {
                Err(wait)
            }
        })
    }

    /// Counts the gap from now, since sending may have taken a while.
    pub fn restart(&self, topic: Topic) {
        self.change(topic, |last| last.millis = now());
    }

    pub fn count_dropped(&self, topic: Topic, alerts: u64) {
        self.change(topic, |last| last.dropped = last.dropped.saturating_add(alerts));
    }

    fn change<T>(&self, topic: Topic, change: impl FnOnce(&mut Last) -> T) -> T {
        let (mut known, file) = (lock(&self.known), self.open().ok());
        if let Some(stored) = file.as_ref().and_then(|file| serde_json::from_reader(io::BufReader::new(file)).ok()) {
            *known = stored;
        }
        let answer = change(known.entry(topic.as_str().into()).or_default());
        if let Some(mut file) = file {
            let text = serde_json::json!(*known).to_string();
            let _ = file.set_len(0).and_then(|()| file.rewind()).and_then(|()| file.write_all(text.as_bytes()));
        }
        answer
    }

    fn open(&self) -> io::Result<File> {
        State::create_folder(&self.folder)?;
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(self.folder.join(&self.name))?;
        file.lock().map(|()| file)
    }
}
