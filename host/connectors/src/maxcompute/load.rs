//! Turns batches into the blocks of one upload.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions, write_message};
use arrow_schema::ArrowError;
use cofferdam_core::{
    Batch, Builder, Context, Error, Load, Part, Rejection, Result, Type, Written, arrow_type, lock, to_arrow, view,
};

use super::block::Block;
use super::kind::Kind;
use super::upload::{Fate, Upload};

/// A column of the table.
#[derive(Clone)]
pub(super) struct Place {
    pub name: String,
    pub kind: Kind,
    /// The job's column that fills it. Without one it is NULL.
    pub from: Option<usize>,
    pub is_nullable: bool,
}

pub(super) struct Uploading {
    places: Vec<Place>,
    max_bytes: usize,
    blocks: Arc<Mutex<Blocks>>,
}

/// One block fills while the one before it is sent.
struct Blocks {
    upload: Arc<Upload>,
    block_bytes: usize,
    filling: Block,
    sending: Option<JoinHandle<Result<()>>>,
    count: u64,
}

impl Blocks {
    fn push(&mut self, message: &[u8]) -> Result<()> {
        if self.filling.bytes + message.len() > self.block_bytes {
            self.send()?;
        }
        self.filling.push(message);
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        if self.filling.bytes == 0 {
            return Ok(());
        }
        self.wait()?;
        let (upload, number, block) = (self.upload.clone(), self.count, std::mem::take(&mut self.filling).finish());
        let sending = std::thread::Builder::new().name("tunnel".into()).spawn(move || upload.put(number, &block));
        self.sending = Some(sending.context(|| "cannot start a thread")?);
        self.count += 1;
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let Some(sending) = self.sending.take() else { return Ok(()) };
        sending.join().unwrap_or_else(|_| Err(Error::fatal("the thread that sent a block has failed")))
    }
}

/// One record batch message, with no schema before it.
fn message(batch: &Batch, places: &[Place]) -> Result<Vec<u8>, ArrowError> {
    let columns = places.iter().zip(&batch.columns).map(|(place, array)| (&place.name, place.kind.sent(array), true));
    let options = IpcWriteOptions::default();
    let (_, encoded) = IpcDataGenerator::default().encode(
        &RecordBatch::try_from_iter_with_nullable(columns)?,
        &mut DictionaryTracker::new(false),
        &options,
        &mut IpcWriteContext::default(),
    )?;
    let mut message = Vec::with_capacity(encoded.ipc_message.len() + encoded.arrow_data.len() + 128);
    write_message(&mut message, encoded, &options)?;
    Ok(message)
}

impl Uploading {
    pub fn new(upload: Upload, places: Vec<Place>, max_bytes: usize, block_bytes: usize) -> Self {
        let blocks = Blocks { upload: upload.into(), block_bytes, filling: Block::default(), sending: None, count: 0 };
        Self { places, max_bytes, blocks: Arc::new(Mutex::new(blocks)) }
    }

    /// The values for one of the table's columns. Rows that it cannot hold are added to `refused`.
    fn column(&self, place: &Place, batch: &Batch, refused: &mut Vec<Rejection>) -> ArrayRef {
        let Place { name, kind, from, is_nullable } = place;
        let held = kind.held();
        let Some(from) = from else { return new_null_array(&arrow_type(&held), batch.rows) };
        let mut refuse = |row: usize, why: &str| {
            refused.push(Rejection { row: row as u32, reason: format!("column `{name}`: {why}") });
        };
        let mut array = batch.columns[*from].clone();
        if kind.comes_as_json() {
            let (texts, mut builder) = (view(&batch.columns[*from], &Type::Json), Builder::new(&held));
            for row in 0..batch.rows {
                let json = if texts.is_null(row) { "null".to_owned() } else { kind.listed(texts.str(row)) };
                if json == "null" && !is_nullable {
                    refuse(row, "it may not be NULL");
                }
                if let Err(misfit) = builder.push_json(&json) {
                    refuse(row, &misfit.0);
                    builder.push_null();
                }
            }
            array = to_arrow(builder.finish());
        }
        if !matches!(kind, Kind::Plain(_)) {
            let column = view(&array, &held);
            for row in 0..batch.rows {
                if let Some(why) = kind.fault(&column, row, self.max_bytes) {
                    refuse(row, &why);
                }
            }
        }
        array
    }
}

impl Load for Uploading {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        let mut refused = Vec::new();
        let columns = self.places.iter().map(|place| self.column(place, batch, &mut refused)).collect();
        let (batch, _) = Batch { rows: batch.rows, columns }.without(&mut refused)?;
        let message = match batch.rows {
            0 => Vec::new(),
            _ => message(&batch, &self.places).context(|| "cannot encode rows")?,
        };
        let (bytes, blocks) = (message.len(), self.blocks.clone());
        let write = move || lock(&blocks).push(&message).map(|()| Written { ignored: 0, refused });
        Ok(Part { bytes, write: Box::new(write) })
    }

    fn prepare(&self) -> Result<()> {
        let mut blocks = lock(&self.blocks);
        blocks.send()?;
        blocks.wait()?;
        blocks.upload.compare(blocks.count)
    }

    fn receipt(&self) -> Option<String> {
        Some(lock(&self.blocks).upload.receipt())
    }

    fn publish(&self) -> Result<()> {
        match lock(&self.blocks).upload.commit()? {
            Fate::Committed => Ok(()),
            Fate::Refused(why) => Err(Error::fatal(format!("the upload was not committed: {why}"))),
        }
    }

    /// An upload that is never committed expires.
    fn abort(&self) {}
}
