//! Any text is a job, or an error that can be shown at its place.

use cofferdam_core::ErrorKind;
use cofferdam_engine::{Given, JobFile};

/// `${file:...}` reads files. A relative path leads nowhere from this folder, and these are the
/// ways in which YAML can spell an absolute one. A `connection` is looked up in the user's files.
const PATH: &str = "no-such-folder/job.yaml";
const MAY_READ_A_FILE: [&str; 9] = ["file:/", "\\x", "\\u", "\\U", "\\/", "\\\n", "\\\r", "binary", "connection"];

/// Tells whether the job was accepted.
pub fn check(text: &str) -> bool {
    if MAY_READ_A_FILE.iter().any(|spelling| text.contains(spelling)) {
        return false;
    }
    let file = JobFile { path: PATH.into(), text: text.into() };
    let params = text.contains("${day}").then(|| ("day".into(), "it's \\ ${day}".into())).into_iter().collect();
    match file.parse(&Given { params, scheduled: Some("2026-02-01T00:00:00".into()) }) {
        Ok(job) => {
            assert_eq!(job.name, file.name().unwrap());
            true
        }
        Err(error) => {
            assert!(error.kind == ErrorKind::Job && !error.message.is_empty(), "{error:?}");
            let place = file.locate(&error);
            assert!(place.clone().is_none_or(|place| text.get(place).is_some()), "{place:?} is not in the text");
            false
        }
    }
}
