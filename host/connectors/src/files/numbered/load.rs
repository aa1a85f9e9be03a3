//! The writing of numbered files. Workers sort and encode rows; which file takes them is decided in row order.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use cofferdam_core::{Batch, Error, Load, Part, Rejection, Result, Written, lock};

use foldhash::fast::RandomState;

use super::Existing;
use super::commit::{Manifest, Staged, Staging};
use super::gathered::Gathered;
use super::partition::Partitioning;
use super::spill::{Direct, Spill, Spilled};
use crate::files::chores::{Chores, Deferred};
use crate::files::output::{Outlet, Output};
use crate::files::sink::{Encoded, Encoder};
use crate::files::store::Sender;

const MAX_PARTITIONS: usize = 10_000;
/// Numbers have five digits, so that their order is that of their names.
const MAX_FILES: usize = 99_999;
/// Each has a connection and blocks of its own. Further open files are spilled.
const DIRECT_FILES: usize = 4;
/// What all partitions together may hold of rows and open row groups.
const MEMORY: usize = 256 << 20;
/// Fewer rows than fill this would encode and compress badly, so they are gathered.
const FEW_ROWS: usize = 16 << 10;
/// Gathered rows are encoded, or copied out of their batches, once those have this many bytes.
const SHARED_BYTES: usize = 16 << 20;

/// How many runs of gathered rows may wait for a worker to encode them.
const MOST_DEFERRED: usize = SHARED_BYTES / FEW_ROWS;

type Pieces<E> = Vec<Encoded<<E as Encoder>::Piece>>;

pub(super) struct NumberedLoad<E: Encoder>(Arc<Shared<E>>);

struct Shared<E: Encoder> {
    staging: Arc<Staging>,
    encoder: Arc<E>,
    chores: Chores,
    partitioning: Partitioning,
    /// Tells this attempt's files from those of any other.
    mark: String,
    files: Mutex<Files<E>>,
    manifest: Mutex<Option<Manifest>>,
}

struct Files<E: Encoder> {
    partitions: HashMap<String, Partition<E>, RandomState>,
    /// Rows on their way to a partition's file, in order.
    due: VecDeque<(String, Deferred<Result<Pieces<E>>>)>,
    closed: Vec<Staged>,
    opened: usize,
    direct: usize,
    spill: Option<Arc<Spill>>,
    /// What the partitions hold of gathered rows and open row groups.
    memory: usize,
    /// The bytes of the batches in which rows are gathered.
    shared: usize,
}

struct Partition<E: Encoder> {
    gathered: Gathered,
    open: Option<OpenFile<E>>,
}

struct OpenFile<E: Encoder> {
    staged: Staged,
    is_direct: bool,
    output: Output,
    file: E::File,
}

enum Rows<E: Encoder> {
    Few(Vec<u32>),
    Encoded(Pieces<E>),
}

impl<E: Encoder> NumberedLoad<E> {
    pub fn new(staging: Staging, encoder: E, partitioning: Partitioning, run: &str) -> Self {
        let now = jiff::Timestamp::now();
        let unique = crc32fast::hash(format!("{run} {now} {}", std::process::id()).as_bytes());
        let mark = format!("{}-{unique:08x}", now.strftime("%Y%m%dT%H%M%S"));
        let (partitions, due, closed) = Default::default();
        let files = Files { partitions, due, closed, opened: 0, direct: 0, spill: None, memory: 0, shared: 0 }.into();
        let (staging, encoder, chores, manifest) =
            (staging.into(), encoder.into(), Chores::default(), Mutex::default());
        Self(Arc::new(Shared { staging, encoder, chores, partitioning, mark, files, manifest }))
    }
}

impl<E: Encoder> Load for NumberedLoad<E> {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        let (shared, mut refused, mut groups) = (self.0.clone(), Vec::new(), Vec::new());
        let may_gather = shared.partitioning.is_used() && !shared.encoder.may_refuse();
        let row_bytes = batch.bytes() / batch.rows.max(1) + 1;
        for (folder, origin) in shared.partitioning.sort(batch, &mut refused) {
            if may_gather && origin.len() * row_bytes < FEW_ROWS {
                groups.push((folder, Rows::Few(origin)));
                continue;
            }
            let rows = if origin.len() == batch.rows { batch.clone() } else { batch.take(&origin)? };
            let mut pieces = encode(&*shared.encoder, &rows, shared.staging.layout.max_size)?;
            let of_batch = |it: Rejection| Rejection { row: origin[it.row as usize], ..it };
            refused.extend(pieces.iter_mut().flat_map(|piece| std::mem::take(&mut piece.refused)).map(of_batch));
            groups.push((folder, Rows::Encoded(pieces)));
        }
        refused.sort_by_key(|rejection| rejection.row);
        shared.chores.help();
        let bytes = groups.iter().map(|(_, rows)| match rows {
            Rows::Few(rows) => rows.len() * row_bytes,
            Rows::Encoded(pieces) => pieces.iter().map(|piece| piece.bytes).sum(),
        });
        let batch = Arc::new(batch.clone());
        Ok(Part {
            bytes: bytes.sum(),
            write: Box::new(move || shared.write(&batch, row_bytes, groups).map(|()| Written { ignored: 0, refused })),
        })
    }

    fn prepare(&self) -> Result<()> {
        let (shared, files) = (&*self.0, &mut *lock(&self.0.files));
        let place = &shared.staging.layout.place;
        let mut folders: Vec<_> = files.partitions.keys().cloned().collect();
        folders.sort();
        // A few at a time, since an open Parquet file takes memory however few rows it has.
        for folders in folders.chunks(place.store.lanes() * 4) {
            shared.append_gathered(files, folders)?;
            let open = folders.iter().filter_map(|folder| files.partitions.remove(folder)?.open).collect();
            files.closed.extend(place.side_by_side(open, |file| shared.close(file))?);
        }
        if files.opened == 0 && !shared.partitioning.is_used() {
            let empty = shared.open(files, "")?;
            files.closed.push(shared.close(empty)?);
        }
        *lock(&shared.manifest) = Some(shared.staging.manifest(std::mem::take(&mut files.closed))?);
        Ok(())
    }

    fn publish(&self) -> Result<()> {
        let manifest = lock(&self.0.manifest).take();
        self.0.staging.publish(&manifest.ok_or_else(|| Error::fatal("the files were not prepared"))?)
    }

    fn abort(&self) {
        let partitions = std::mem::take(&mut lock(&self.0.files).partitions);
        partitions.into_values().filter_map(|partition| partition.open).for_each(|open| open.output.discard());
        // If this fails the next run does it, and the error that led here matters more.
        let _ = self.0.staging.clear();
    }
}

/// Encodes rows in pieces of which several fit a file of `max_size`.
fn encode<E: Encoder>(encoder: &E, batch: &Batch, max_size: u64) -> Result<Pieces<E>> {
    let encoded = encoder.encode(batch)?;
    let shares = (encoded.size as u64 * 4).div_ceil(max_size) as usize;
    if shares <= 1 || batch.rows == 1 {
        return Ok(vec![encoded]);
    }
    let (step, mut pieces) = (batch.rows.div_ceil(shares + 1), Vec::new());
    for start in (0..batch.rows).step_by(step) {
        let mut some = encode(encoder, &batch.slice(start..batch.rows.min(start + step)), max_size)?;
        some.iter_mut().flat_map(|piece| &mut piece.refused).for_each(|rejection| rejection.row += start as u32);
        pieces.append(&mut some);
    }
    Ok(pieces)
}

impl<E: Encoder> Shared<E> {
    fn write(&self, batch: &Arc<Batch>, row_bytes: usize, groups: Vec<(String, Rows<E>)>) -> Result<()> {
        let files = &mut *lock(&self.files);
        if groups.iter().any(|(_, rows)| matches!(rows, Rows::Few(_))) {
            files.shared += batch.rows * row_bytes;
        }
        for (folder, rows) in groups {
            if !files.partitions.contains_key(&folder) {
                files.partitions.insert(folder.clone(), Partition { gathered: Gathered::default(), open: None });
            }
            match rows {
                Rows::Few(rows) => {
                    let bytes = rows.len() * row_bytes;
                    files.memory += bytes;
                    let partition = files.partitions.get_mut(&folder).expect("it was just added");
                    partition.gathered.push(batch.clone(), rows, bytes);
                }
                Rows::Encoded(pieces) => {
                    self.defer_gathered(files, &folder);
                    files.due.push_back((folder, Deferred::done(Ok(pieces))));
                }
            }
        }
        if files.shared >= SHARED_BYTES {
            self.release_batches(files)?;
        }
        self.append_due(files, MOST_DEFERRED)?;
        if files.partitions.len() > MAX_PARTITIONS {
            return Err(Error::fatal(format!("the rows fall into more than {MAX_PARTITIONS} partitions"))
                .help("partition by a column with fewer values, such as a day and not a time"));
        }
        if files.memory > MEMORY { self.free_memory(files) } else { Ok(()) }
    }

    fn release_batches(&self, files: &mut Files<E>) -> Result<()> {
        let mut enough = Vec::new();
        for (folder, Partition { gathered, .. }) in &mut files.partitions {
            if gathered.bytes >= FEW_ROWS {
                enough.push(folder.clone());
            } else {
                files.memory -= gathered.bytes;
                gathered.detach()?;
                files.memory += gathered.bytes;
            }
        }
        files.shared = 0;
        enough.sort();
        enough.iter().for_each(|folder| self.defer_gathered(files, folder));
        Ok(())
    }

    /// The bytes of a partition's open row group.
    fn memory(&self, open: &Option<OpenFile<E>>) -> usize {
        open.as_ref().map_or(0, |open| self.encoder.memory(&open.file))
    }

    fn with_open_file(
        &self,
        files: &mut Files<E>,
        folder: &str,
        work: impl FnOnce(&mut Files<E>, &mut Option<OpenFile<E>>) -> Result<()>,
    ) -> Result<()> {
        let mut open = files.partitions.get_mut(folder).and_then(|partition| partition.open.take());
        files.memory -= self.memory(&open);
        let done = work(files, &mut open);
        files.memory += self.memory(&open);
        files.partitions.get_mut(folder).expect("a partition is known before it has a file").open = open;
        done
    }

    /// Writes out the partitions that hold most.
    fn free_memory(&self, files: &mut Files<E>) -> Result<()> {
        let held = |(folder, it): (&String, &Partition<E>)| (it.gathered.bytes + self.memory(&it.open), folder.clone());
        let mut held: Vec<_> = files.partitions.iter().map(held).collect();
        held.sort_by(|a, b| b.cmp(a));
        let folders: Vec<_> = held.into_iter().map(|(_, folder)| folder).collect();
        for folders in folders.chunks(self.staging.layout.place.store.lanes()) {
            if files.memory <= MEMORY / 2 {
                break;
            }
            self.append_gathered(files, folders)?;
            let flush = |_: &mut Files<E>, open: &mut Option<OpenFile<E>>| {
                open.iter_mut().try_for_each(|open| self.encoder.flush(&mut open.file))
            };
            folders.iter().try_for_each(|folder| self.with_open_file(files, folder, flush))?;
        }
        Ok(())
    }

    fn defer_gathered(&self, files: &mut Files<E>, folder: &str) {
        let Some(partition) = files.partitions.get_mut(folder).filter(|it| !it.gathered.is_empty()) else { return };
        let gathered = std::mem::take(&mut partition.gathered);
        files.memory -= gathered.bytes;
        let (encoder, max_size) = (self.encoder.clone(), self.staging.layout.max_size);
        let pieces = self.chores.defer(move || encode(&*encoder, &gathered.batch()?, max_size));
        files.due.push_back((folder.to_owned(), pieces));
    }

    /// Leaves no row of these partitions outside their files.
    fn append_gathered(&self, files: &mut Files<E>, folders: &[String]) -> Result<()> {
        folders.iter().for_each(|folder| self.defer_gathered(files, folder));
        let help = |()| {
            self.chores.help();
            Ok(())
        };
        self.staging.layout.place.side_by_side(vec![(); files.due.len()], help)?;
        self.append_due(files, 0)
    }

    /// Appends the rows that have been encoded, and as many more as leave at most `most` runs of them.
    fn append_due(&self, files: &mut Files<E>, most: usize) -> Result<()> {
        while files.due.len() > most || files.due.front().is_some_and(|(_, pieces)| pieces.is_done()) {
            let Some((folder, pieces)) = files.due.pop_front() else { break };
            self.with_open_file(files, &folder, |files, open| {
                pieces.get()?.into_iter().try_for_each(|encoded| self.append(files, &folder, open, encoded))
            })?;
        }
        Ok(())
    }

    fn append(
        &self,
        files: &mut Files<E>,
        folder: &str,
        open: &mut Option<OpenFile<E>>,
        encoded: Encoded<E::Piece>,
    ) -> Result<()> {
        let Some(piece) = encoded.piece else { return Ok(()) };
        let room = self.staging.layout.max_size.saturating_sub(encoded.size as u64);
        if let Some(full) = open.take_if(|open| self.encoder.size(&open.file) > room) {
            files.direct -= usize::from(full.is_direct);
            files.closed.push(self.close(full)?);
        }
        let open = match open {
            Some(open) => open,
            none => none.insert(self.open(files, folder)?),
        };
        self.encoder.append(&mut open.file, piece)
    }

    fn open(&self, files: &mut Files<E>, folder: &str) -> Result<OpenFile<E>> {
        let layout = &self.staging.layout;
        files.opened += 1;
        if files.opened > MAX_FILES {
            return Err(
                Error::fatal(format!("the rows need more than {MAX_FILES} files")).help("raise `max_file_size`")
            );
        }
        // Numbers run on across partitions, so that two stay apart where a file system ignores case.
        let (number, (before, after)) = (format!("{:05}", files.opened), &layout.name);
        let name = format!("{}-{number}", self.mark);
        let path =
            format!("{folder}{before}{}{after}", if layout.existing == Existing::Kept { &name } else { &number });
        let (shown, is_direct) = (layout.place.name(&format!("{}{path}", layout.folder)), files.direct < DIRECT_FILES);
        let outlet: Box<dyn Outlet> = if is_direct {
            files.direct += 1;
            let upload = self.staging.create(&name).map_err(|error| error.within(format!("cannot write {shown}")))?;
            Box::new(Direct(Sender::new(upload).into()))
        } else {
            let spill = match &mut files.spill {
                Some(spill) => spill.clone(),
                none => none.insert(Spill::new()?.into()).clone(),
            };
            Box::new(Spilled::new(spill, self.staging.clone(), name.clone()))
        };
        let output = Output::new(shown, outlet);
        Ok(OpenFile {
            file: self.encoder.start(output.clone())?,
            staged: Staged { name, path, size: 0 },
            is_direct,
            output,
        })
    }

    fn close(&self, OpenFile { staged, output, mut file, .. }: OpenFile<E>) -> Result<Staged> {
        let finished = output.near_end().and_then(|()| self.encoder.finish(&mut file));
        finished.and_then(|()| output.sync()).inspect_err(|_| output.discard())?;
        Ok(Staged { size: output.size(), ..staged })
    }
}
