//! The bytes of a Parquet file, or of the part of a remote one that is needed next.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use cofferdam_core::{Context, Error, Result};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

use crate::Compression;
use crate::files::input::InputFile;
use crate::files::remote::Object;
use crate::files::store::carried;

/// Most footers are within this many bytes of the end.
const TAIL: u64 = 256 << 10;
/// Only the headers of pages are read as a stream, and most are within this.
const HEADER_BYTES: usize = 512;
/// A larger row group waits in a temporary file.
const MOST_IN_MEMORY: u64 = 256 << 20;

pub(super) enum Stored {
    Path(PathBuf),
    /// The footer comes last, so a stream is kept in a nameless file first.
    Kept(Arc<File>),
    Remote(Object),
}

pub(super) enum Window {
    File(Arc<File>),
    /// The bytes from an offset on.
    Memory(u64, Bytes),
}

fn keep(bytes: &mut impl Read, offset: u64, name: &str) -> Result<Arc<File>> {
    let mut copy = || {
        let mut kept = tempfile::tempfile()?;
        kept.seek(SeekFrom::Start(offset))?;
        io::copy(bytes, &mut kept).map(|_| kept.into())
    };
    copy().map_err(|error| carried(&error).unwrap_or_else(|| Error::fatal(format!("cannot read {name}: {error}"))))
}

impl Stored {
    pub fn of(file: &InputFile) -> Result<Self> {
        Ok(match (&file.path, &file.remote, file.compression) {
            (Some(path), _, Compression::None) if file.size.is_some() => Self::Path(path.clone()),
            (_, Some(object), Compression::None) => Self::Remote(object.clone()),
            _ => Self::Kept(keep(&mut file.stream()?.bytes, 0, &file.name)?),
        })
    }

    pub fn footer(&self, name: &str) -> Result<Window> {
        let size = if let Self::Remote(object) = self { object.entry.size } else { 0 };
        let tail = self.window(size.saturating_sub(TAIL)..size, name)?;
        if let Window::Memory(_, bytes) = &tail
            && let [.., a, b, c, d, b'P', b'A', b'R', b'1'] = bytes[..]
            && let length = u64::from(u32::from_le_bytes([a, b, c, d])) + 8
            && (TAIL..=size).contains(&length)
        {
            return self.window(size - length..size, name);
        }
        Ok(tail)
    }

    /// At least these bytes.
    pub fn window(&self, range: Range<u64>, name: &str) -> Result<Window> {
        let cannot_read = || format!("cannot read {name}");
        match self {
            Self::Path(path) => File::open(path).map(|file| Window::File(file.into())).context(cannot_read),
            Self::Kept(file) => Ok(Window::File(file.clone())),
            Self::Remote(object) if range.start > range.end || range.end > object.entry.size => {
                Err(Error::fatal("a row group lies outside the file").within(cannot_read()))
            }
            Self::Remote(object) if range.end - range.start > MOST_IN_MEMORY => {
                keep(&mut object.range(range.clone()), range.start, name).map(Window::File)
            }
            Self::Remote(object) => {
                let (mut fetch, mut bytes) =
                    (object.range(range.clone()), Vec::with_capacity((range.end - range.start) as usize));
                while let Some(piece) = fetch.piece()? {
                    bytes.extend_from_slice(&piece);
                }
                Ok(Window::Memory(range.start, bytes.into()))
            }
        }
    }
}

/// The bytes of a window from `start` on, of which there must be `length`.
fn rest(offset: u64, bytes: &Bytes, start: u64, length: usize) -> ParquetResult<Bytes> {
    let within = start.checked_sub(offset).filter(|at| at.saturating_add(length as u64) <= bytes.len() as u64);
    within.map(|at| bytes.slice(at as usize..)).ok_or_else(outside)
}

fn outside() -> ParquetError {
    ParquetError::EOF("an offset lies outside its part of the file".into())
}

/// Has a position of its own, so that several threads can read one file.
struct Cursor(Arc<File>, u64);

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|count| self.1 += *count as u64)
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        match self {
            Self::File(file) => Length::len(&**file),
            Self::Memory(offset, bytes) => offset + bytes.len() as u64,
        }
    }
}

impl ChunkReader for Window {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(match self {
            Self::File(file) => Box::new(BufReader::with_capacity(HEADER_BYTES, Cursor(file.clone(), start))),
            Self::Memory(offset, bytes) => Box::new(rest(*offset, bytes, start, 0)?.reader()),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match self {
            Self::File(_) if start.saturating_add(length as u64) > self.len() => Err(outside()),
            Self::File(file) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, start)?;
                Ok(bytes.into())
            }
            Self::Memory(offset, bytes) => Ok(rest(*offset, bytes, start, length)?.slice(..length)),
        }
    }
}
