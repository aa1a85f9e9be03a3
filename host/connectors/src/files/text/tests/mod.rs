//! Tests through the `Source` and `Sink` traits.

mod csv;
mod json;
mod round_trip;

use std::path::Path;

use cofferdam_core::{Batch, Field, Rejection, Result, Source};
use serde_json::{Value as Json, json};

use crate::SinkSettings;
pub(super) use crate::files::seeded;

/// All that a source gave.
#[derive(Debug, Default, PartialEq)]
struct Read {
    /// `name type` for each column.
    columns: Vec<String>,
    /// As JSON objects.
    rows: Vec<String>,
    places: Vec<String>,
    /// The place, record and reason of each unreadable record.
    faults: Vec<(String, Vec<u8>, String)>,
}

impl Read {
    #[track_caller]
    fn clean(self) -> Vec<String> {
        assert_eq!(self.faults, []);
        self.rows
    }

    /// The one fault, as the user sees it.
    #[track_caller]
    fn fault(&self) -> String {
        let [(place, _, reason)] = &self.faults[..] else { panic!("the faults are {:?}", self.faults) };
        format!("{place}: {reason}")
    }
}

fn open(folder: &Path, url: &str, mut settings: Json) -> Result<Box<dyn Source>> {
    settings["url"] = url.into();
    let sink = crate::SinkSettings { url: "-".into(), ..Default::default() };
    crate::files::Sources::default().open(&serde_json::from_value(settings).unwrap(), &sink, folder, 1)
}

fn drain(source: &dyn Source, fields: &[Field], bytes: usize) -> Result<Read> {
    let columns = fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
    let mut read = Read { columns, ..Read::default() };
    for split in source.splits()? {
        let mut reader = source.open(&split)?;
        while let Some(chunk) = reader.next(bytes)? {
            let decoded = (chunk.decode)()?;
            read.rows.extend((0..decoded.batch.rows).map(|row| decoded.batch.row_json(row, fields)));
            read.places.extend((0..decoded.batch.rows).map(&decoded.place));
            read.faults.extend(decoded.unreadable.into_iter().map(|fault| (fault.place, fault.record, fault.reason)));
        }
    }
    Ok(read)
}

fn folder_with(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// Reads in large chunks and, unless the files are large, checks that small ones give the same.
fn read_files(files: &[(&str, &[u8])], url: &str, settings: Json) -> Result<Read, String> {
    let folder = folder_with(files);
    let source = open(folder.path(), url, settings).map_err(|error| error.to_string())?;
    let read = |bytes| drain(&*source, source.fields(), bytes).map_err(|error| error.to_string());
    let whole = read(1 << 20);
    if files.iter().all(|(_, bytes)| bytes.len() < 10_000) {
        [1, 7, 64, 200].into_iter().for_each(|bytes| assert_eq!(read(bytes), whole, "in chunks of {bytes}"));
    }
    whole
}

fn read(name: &str, bytes: impl AsRef<[u8]>, settings: Json) -> Result<Read, String> {
    read_files(&[(name, bytes.as_ref())], name, settings)
}

/// The bytes of the file that `batches` make, and the rows that were refused.
fn write(name: &str, mut settings: Json, fields: &[Field], batches: &[Batch]) -> Result<(Vec<u8>, Vec<Rejection>)> {
    let folder = tempfile::tempdir().unwrap();
    settings["url"] = name.into();
    let settings: SinkSettings = serde_json::from_value(settings).unwrap();
    let mut sink = crate::files::sink(&settings, folder.path())?;
    sink.plan(&cofferdam_core::Incoming { fields: fields.to_vec(), ..Default::default() })?;
    let load = sink.begin("test", 0)?;
    let mut refused = Vec::new();
    for batch in batches {
        refused.extend((load.encode(batch)?.write)()?.refused);
    }
    load.prepare()?;
    load.publish()?;
    Ok((std::fs::read(folder.path().join(name)).unwrap(), refused))
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

#[test]
fn a_setting_that_does_not_apply_is_refused() {
    assert_says(&read("a.json", "[]", json!({"delimiter": ";"})).unwrap_err(), &["`delimiter` does not apply"]);
    assert_says(&read("a.csv", "a\n", json!({"table": "t"})).unwrap_err(), &["`table` does not apply"]);
    assert_says(&read("a.csv", "a\n", json!({"delimiter": "ab"})).unwrap_err(), &["one ASCII character"]);
    assert_says(
        &write("a.jsonl", json!({"header": true}), &[], &[]).unwrap_err().message,
        &["`header` does not apply"],
    );
}

#[test]
fn a_pipe_keeps_the_rows_that_were_sampled() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("a.csv");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let text = (0..3000).fold("id,note\n".to_owned(), |text, id| text + &format!("{id},{}\n", "x".repeat(500)));
    let writer = std::thread::spawn({
        let text = text.clone();
        move || std::fs::write(pipe, text).unwrap()
    });
    let source = open(folder.path(), "a.csv", json!({})).unwrap();
    assert_eq!(drain(&*source, source.fields(), 50_000).ok(), read("a.csv", text, json!({})).ok());
    assert_says(&drain(&*source, source.fields(), 50_000).unwrap_err().message, &["only once"]);
    writer.join().unwrap();
}
