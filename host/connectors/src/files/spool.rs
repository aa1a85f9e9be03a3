//! Writes a file in large blocks from a thread of its own, so that the disk works while rows are
//! still being made and the final sync has little left to wait for.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;

/// Large enough to keep a disk with high latency busy with one write at a time.
const BLOCK: usize = 4 << 20;
/// Enough to take a Parquet row group at once.
const QUEUED_BLOCKS: usize = 4;
/// What a write that bypasses the page cache must be aligned to.
const ALIGNMENT: usize = 4096;

pub(super) struct Spool {
    file: File,
    block: Block,
    /// Started when the first block is full, so a small file needs none.
    writer: Option<Writer>,
}

struct Writer {
    full: SyncSender<Block>,
    emptied: Receiver<Block>,
    thread: JoinHandle<io::Result<()>>,
}

/// Its bytes begin after `padding`, at an aligned address.
struct Block {
    buffer: Vec<u8>,
    padding: usize,
}

impl Block {
    fn new() -> Self {
        let mut buffer = Vec::<u8>::with_capacity(BLOCK + ALIGNMENT);
        let padding = buffer.as_ptr().align_offset(ALIGNMENT);
        buffer.resize(padding, 0);
        Self { buffer, padding }
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[self.padding..]
    }
}

impl Spool {
    pub fn new(file: File) -> Self {
        Self { file, block: Block::new(), writer: None }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.bytes().len() == BLOCK {
            let writer = match &mut self.writer {
                Some(writer) => writer,
                none => none.insert(Writer::start(self.file.try_clone()?)?),
            };
            let empty = writer.emptied.try_recv().unwrap_or_else(|_| Block::new());
            if writer.full.send(std::mem::replace(&mut self.block, empty)).is_err() {
                self.stop_writer()?;
            }
        }
        let taken = bytes.len().min(BLOCK - self.block.bytes().len());
        self.block.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    /// Writes the rest, and waits until all of it is on the disk.
    pub fn finish(&mut self) -> io::Result<()> {
        self.stop_writer()?;
        self.file.write_all(self.block.bytes())?;
        self.file.sync_all()
    }

    fn stop_writer(&mut self) -> io::Result<()> {
        let Some(Writer { full, thread, .. }) = self.writer.take() else { return Ok(()) };
        drop(full);
        thread.join().unwrap_or_else(|_| Err(io::Error::other("the writer crashed")))
    }
}

impl Writer {
    fn start(mut file: File) -> io::Result<Self> {
        let ((full, blocks), (give_back, emptied)) = (sync_channel::<Block>(QUEUED_BLOCKS), channel());
        let thread = std::thread::Builder::new().name("spool".into()).spawn(move || {
            bypass_cache(&file, true);
            for mut block in blocks {
                file.write_all(block.bytes())?;
                block.buffer.truncate(block.padding);
                // Nobody takes blocks back once the file is complete.
                let _ = give_back.send(block);
            }
            bypass_cache(&file, false);
            Ok(())
        })?;
        Ok(Self { full, emptied, thread })
    }
}

/// The page cache would cost a copy of every byte, and push out the input. It stays in use unless
/// the file system says that it can do without at this alignment.
#[cfg(target_os = "linux")]
fn bypass_cache(file: &File, bypass: bool) {
    use rustix::fs::{AtFlags, OFlags, StatxFlags, fcntl_setfl, statx};
    let fits = |needed: u32| ALIGNMENT.is_multiple_of(needed as usize);
    let about = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN);
    if about.is_ok_and(|about| fits(about.stx_dio_mem_align) && fits(about.stx_dio_offset_align)) {
        let _ = fcntl_setfl(file, if bypass { OFlags::DIRECT } else { OFlags::empty() });
    }
}

#[cfg(not(target_os = "linux"))]
fn bypass_cache(_: &File, _: bool) {}
