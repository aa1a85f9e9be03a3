//! What the peers' programs share: the input, the clock and the checksum.
//!
//! Each is run as `PROGRAM CSV [FILE...]`, and prints one JSON object.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Of the file, as in cofferdam.
const BATCH_BYTES: u64 = 512 << 10;

pub fn argument(position: usize) -> Result<String> {
    std::env::args().nth(position).with_context(|| format!("argument {position} is missing"))
}

/// Text as Arrow lays it out.
pub struct Texts {
    offsets: Vec<u32>,
    values: String,
}

impl Texts {
    fn with_capacity(rows: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { offsets, values: String::with_capacity(bytes) }
    }

    fn push(&mut self, text: &str) {
        self.values.push_str(text);
        self.offsets.push(self.values.len() as u32);
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.offsets.windows(2).map(|ends| &self.values[ends[0] as usize..ends[1] as usize])
    }
}

/// The two columns that the function gives for a batch.
pub struct Described {
    words: Vec<i64>,
    heads: Texts,
}

impl Described {
    pub fn for_batch(notes: &Texts) -> Self {
        let rows = notes.iter().len();
        Self { words: Vec::with_capacity(rows), heads: Texts::with_capacity(rows, notes.values.len()) }
    }

    pub fn push(&mut self, words: i64, head: &str) {
        self.words.push(words);
        self.heads.push(head);
    }
}

/// Sums the time of the work alone, and a checksum of its results.
#[derive(Default)]
pub struct Meter {
    spent: Duration,
    rows: usize,
    checksum: crc32fast::Hasher,
}

impl Meter {
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.spent += started.elapsed();
        result
    }

    /// `bench/functions.py` takes the same checksum of cofferdam's output.
    pub fn count(&mut self, words: i64, head: &str) {
        self.rows += 1;
        self.checksum.update(format!("{words} {head}\n").as_bytes());
    }

    pub fn count_all(&mut self, described: &Described) {
        described.words.iter().zip(described.heads.iter()).for_each(|(words, head)| self.count(*words, head));
    }
}

/// Hands over each batch of `note` as soon as it is read, so that it is in the processor's cache as
/// cofferdam's batches are.
pub fn measure(mut each_batch: impl FnMut(&Texts, &mut Meter) -> Result<()>) -> Result<()> {
    let mut file = csv::Reader::from_path(argument(1)?)?;
    let note = file.headers()?.iter().position(|name| name == "note").context("there is no column `note`")?;
    let (mut record, mut meter) = (csv::StringRecord::new(), Meter::default());
    while !file.is_done() {
        let (mut notes, end) = (Texts::with_capacity(0, 0), file.position().byte() + BATCH_BYTES);
        while file.position().byte() < end && file.read_record(&mut record)? {
            notes.push(&record[note]);
        }
        each_batch(&notes, &mut meter)?;
    }
    let (rows, seconds, checksum) = (meter.rows, meter.spent.as_secs_f64(), meter.checksum.finalize());
    println!(r#"{{"rows_per_second": {:.0}, "checksum": {checksum}}}"#, rows as f64 / seconds);
    Ok(())
}
