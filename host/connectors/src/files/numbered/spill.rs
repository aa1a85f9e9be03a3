//! Where the bytes of a numbered file go: straight to the store, or, when many partitions are open,
//! into one temporary file that they all share until each is complete.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use cofferdam_core::{Context, Result, lock};

use super::commit::Staging;
use crate::files::output::Outlet;
use crate::files::store::Sender;

const COPIED_AT_ONCE: u64 = 1 << 20;

pub(super) struct Direct(pub Mutex<Sender>);

impl Outlet for Direct {
    fn write(&self, bytes: &[u8]) -> Result<()> {
        lock(&self.0).write(bytes)
    }

    fn sync(&self, _: u64) -> Result<()> {
        let sender = &mut *lock(&self.0);
        sender.finish().inspect_err(|_| sender.abort())
    }

    fn discard(&self) {
        lock(&self.0).abort();
    }
}

pub(super) struct Spill {
    file: File,
    length: AtomicU64,
}

impl Spill {
    pub fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().context(|| "cannot make a temporary file")?, length: AtomicU64::new(0) })
    }
}

pub(super) struct Spilled {
    spill: Arc<Spill>,
    extents: Mutex<Vec<Range<u64>>>,
    staging: Arc<Staging>,
    name: String,
    /// Takes what was spilled, and then the file's end.
    direct: OnceLock<Direct>,
}

impl Spilled {
    pub fn new(spill: Arc<Spill>, staging: Arc<Staging>, name: String) -> Self {
        Self { spill, extents: Mutex::default(), staging, name, direct: OnceLock::new() }
    }
}

impl Outlet for Spilled {
    fn write(&self, bytes: &[u8]) -> Result<()> {
        if let Some(direct) = self.direct.get() {
            return direct.write(bytes);
        }
        let (start, extents) = (self.spill.length.fetch_add(bytes.len() as u64, Relaxed), &mut *lock(&self.extents));
        match extents.last_mut() {
            Some(last) if last.end == start => last.end += bytes.len() as u64,
            _ => extents.push(start..start + bytes.len() as u64),
        }
        self.spill.file.write_all_at(bytes, start).context(|| "cannot write to the temporary folder")
    }

    fn near_end(&self) -> Result<()> {
        let upload = self.staging.create(&self.name)?;
        let (direct, mut buffer) = (self.direct.get_or_init(|| Direct(Sender::new(upload).into())), Vec::new());
        for extent in lock(&self.extents).drain(..) {
            for start in extent.clone().step_by(COPIED_AT_ONCE as usize) {
                buffer.resize((extent.end - start).min(COPIED_AT_ONCE) as usize, 0);
                let read = self.spill.file.read_exact_at(&mut buffer, start).context(|| "cannot read a temporary file");
                read.and_then(|()| direct.write(&buffer))?;
            }
        }
        Ok(())
    }

    fn sync(&self, size: u64) -> Result<()> {
        self.direct.get().expect("a file is told of its end before it is synced").sync(size)
    }

    fn discard(&self) {
        if let Some(direct) = self.direct.get() {
            direct.discard();
        }
    }
}
