//! A file that several sinks append whole lines to. It is open only meanwhile, as a job may have thousands.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cofferdam_core::{Context, Error, Result, lock};

use super::input::InputFile;
use super::output::{Target, folder, open_stream};
use crate::Compression;

/// The pipes and devices that have been started. Closing a pipe would end its reader's input.
static STREAMS: Mutex<BTreeMap<Option<PathBuf>, Arc<Stream>>> = Mutex::new(BTreeMap::new());

struct Stream {
    header: Vec<u8>,
    file: Mutex<File>,
}

#[derive(Clone)]
pub(super) struct LogFile(Target);

impl LogFile {
    /// `None` is standard output.
    pub fn new(path: Option<PathBuf>) -> Self {
        Self(Target::new(path, true))
    }

    pub fn check(&self) -> Result<()> {
        self.0.check()
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.0, Target::Stream(_))
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.0.name())
    }

    /// Makes the file if it is missing, and sees that it begins with `header`, of which `first` is the stored form.
    pub fn start(&self, header: &[u8], first: &[u8], compression: Compression) -> Result<()> {
        let found = match &self.0 {
            Target::File { path, .. } => {
                let create = || {
                    fs::create_dir_all(folder(path))?;
                    append(path, first, b"")?;
                    File::open(folder(path))?.sync_all()
                };
                create().context(|| self.cannot_write())?;
                let file =
                    InputFile { name: self.0.name(), path: Some(path.clone()), remote: None, size: None, compression };
                let mut found = Vec::new();
                let read = file.stream()?.bytes.take(header.len() as u64).read_to_end(&mut found);
                read.context(|| format!("cannot read {}", self.0.name()))?;
                found
            }
            Target::Stream(path) => {
                let mut streams = lock(&STREAMS);
                if !streams.contains_key(path) {
                    let file =
                        open_stream(path.as_deref()).and_then(|file| write_after(&file, first, b"").map(|()| file));
                    let file = file.context(|| self.cannot_write())?.into();
                    streams.insert(path.clone(), Arc::new(Stream { header: header.to_vec(), file }));
                }
                streams[path].header.clone()
            }
        };
        if found == header {
            return Ok(());
        }
        Err(Error::fatal(format!("{} has the header of other columns", self.0.name()))
            .help("write to another file, or write JSON Lines, in which each line names its columns"))
    }

    pub fn append(&self, first: &[u8], lines: &[u8]) -> Result<()> {
        match &self.0 {
            Target::File { path, .. } => append(path, first, lines),
            Target::Stream(path) => {
                let stream = lock(&STREAMS)[path].clone();
                lock(&stream.file).write_all(lines)
            }
        }
        .context(|| self.cannot_write())
    }

    pub fn mark(&self) -> Result<Option<u64>> {
        let Target::File { path, .. } = &self.0 else { return Ok(None) };
        let mark = || {
            let Some(file) = existing(path)? else { return Ok(0) };
            let length = file.metadata()?.len();
            // Others may go on appending while the disk catches up.
            file.unlock()?;
            file.sync_data().map(|()| length)
        };
        mark().map(Some).context(|| self.cannot_write())
    }

    pub fn cut(&self, mark: u64) -> Result<()> {
        let Target::File { path, .. } = &self.0 else { return Ok(()) };
        let cut = || {
            let Some(file) = existing(path)? else { return Ok(0) };
            let length = file.metadata()?.len();
            if length > mark { file.set_len(mark).and_then(|()| file.sync_data()).map(|()| mark) } else { Ok(length) }
        };
        match cut().context(|| self.cannot_write())? {
            length if length == mark => Ok(()),
            length => Err(Error::fatal(format!(
                "{} has {length} bytes, but the job had written {mark}, so changes are missing from it",
                self.0.name()
            ))
            .help("put the file back, or run the job with --restart")),
        }
    }
}

/// The file, with no append under way.
fn existing(path: &Path) -> io::Result<Option<File>> {
    match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.and_then(|file| file.lock().map(|()| Some(file))),
    }
}

fn append(path: &Path, first: &[u8], lines: &[u8]) -> io::Result<()> {
    let file = File::options().append(true).create(true).open(path)?;
    file.lock()?;
    write_after(&file, first, lines)
}

/// Writes `first` too if the file is empty, as a pipe always is.
fn write_after(mut file: &File, first: &[u8], lines: &[u8]) -> io::Result<()> {
    let length = file.metadata().map(|found| if found.is_file() { found.len() } else { 0 })?;
    let written = file.write_all(if length == 0 { first } else { b"" }).and_then(|()| file.write_all(lines));
    // Another sink's lines must not follow half of one.
    written.inspect_err(|_| drop(file.set_len(length)))
}
