//! Holds the own writer and reader to the library's.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use cofferdam_core::{Batch, Builder, Field, Incoming, Result, Type, to_arrow};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use proptest::prelude::*;

use crate::files::{Sources, seeded};
use crate::{SinkSettings, SourceSettings};

const TYPES: &[&str] = &[
    "int32",
    "int64",
    "decimal(9,0)",
    "decimal(18,2)",
    "decimal(30,2)",
    "float32",
    "float64",
    "string",
    "string",
    "binary",
];

/// `rows` values out of `distinct`, of which `nulls` in a hundred are NULL. A text has up to `length` bytes more than its number.
fn column(ty: &Type, rows: usize, distinct: u32, nulls: u8, length: usize, rng: &mut fastrand::Rng) -> ArrayRef {
    let mut builder = Builder::new(ty);
    for _ in 0..rows {
        let number = rng.u32(..distinct);
        match ty {
            _ if rng.u8(..100) < nulls => builder.push_null(),
            Type::String | Type::Binary if number == 0 => builder.push_text("").unwrap(),
            Type::String | Type::Binary => {
                builder.push_text(&format!("{}{}", number / 2, "\0".repeat(number as usize % length))).unwrap()
            }
            _ => builder.push_text(&(i64::from(number) - 20).to_string()).unwrap(),
        }
    }
    to_arrow(builder.finish())
}

fn by_library(path: &Path, array: &ArrayRef, nullable: bool, properties: WriterPropertiesBuilder) {
    let batch = RecordBatch::try_from_iter_with_nullable([("v", array.clone(), nullable)]).unwrap();
    let properties = properties.set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

fn read_by_library(path: &Path) -> (ArrayRef, Arc<ParquetMetaData>) {
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let metadata = builder.metadata().clone();
    (builder.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap().column(0).clone(), metadata)
}

fn read(path: &Path) -> Result<Vec<Batch>> {
    let settings: SourceSettings = serde_json::from_value(serde_json::json!({ "url": path })).unwrap();
    let sink = SinkSettings { url: "-".into(), ..Default::default() };
    let (source, mut batches) = (Sources::default().open(&settings, &sink, Path::new("."), 2)?, Vec::new());
    for split in source.splits()? {
        let mut reader = source.open(&split)?;
        while let Some(chunk) = reader.next(512 << 10)? {
            batches.push((chunk.decode)()?.batch);
        }
    }
    Ok(batches)
}

proptest! {
    #![proptest_config(seeded(120))]

    /// The second half has values of its own, so that a dictionary may be given up at any point.
    #[test]
    fn the_library_reads_what_is_written_and_finds_the_same_bounds(
        ty in prop::sample::select(TYPES),
        halves in prop::array::uniform2((
            prop_oneof![1..40_usize, 1..30_000_usize],
            prop::sample::select(&[1, 2, 7, 300, 9000, 1_000_000][..]),
            prop::sample::select(&[0, 0, 30, 99, 100][..]),
            prop::sample::select(&[2, 24, 500][..]),
        )),
        most_rows in prop::sample::select(&[50, 3000, 30_000][..]),
        seed: u64,
    ) {
        let (ty, mut rng, folder) = (ty.parse::<Type>().unwrap(), fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let halves = halves.map(|(rows, distinct, nulls, length)| column(&ty, rows, distinct, nulls, length, &mut rng));
        let array = arrow_select::concat::concat(&[&*halves[0], &*halves[1]]).unwrap();
        let nullable = array.null_count() > 0 || rng.bool();
        let settings = SinkSettings { url: "ours.parquet".into(), ..Default::default() };
        let mut sink = crate::files::sink(&settings, folder.path()).unwrap();
        sink.plan(&Incoming { fields: vec![Field { name: "v".into(), ty: ty.clone(), nullable }], ..Default::default() }).unwrap();
        let (load, mut start) = (sink.begin("test", 0).unwrap(), 0);
        while start < array.len() {
            let rows = rng.usize(1..=most_rows).min(array.len() - start);
            (load.encode(&Batch { rows, columns: vec![array.slice(start, rows)] }).unwrap().write)().unwrap();
            start += rows;
        }
        load.prepare().and_then(|()| load.publish()).unwrap();

        let [ours, theirs] = ["ours.parquet", "theirs.parquet"].map(|name| folder.path().join(name));
        by_library(&theirs, &array, nullable, WriterProperties::builder());
        let ((found, ours_about), (_, theirs_about)) = (read_by_library(&ours), read_by_library(&theirs));
        prop_assert!(*found == *array);
        prop_assert!(*Batch::concat(&read(&ours).unwrap()).unwrap().columns[0] == *array);
        if ours_about.num_row_groups() == 1 {
            let summary = |about: &ParquetMetaData| {
                let (chunk, has_order) = (about.row_group(0).column(0), ty != Type::Binary);
                let statistics = chunk.statistics().unwrap();
                let bounds = [statistics.min_bytes_opt(), statistics.max_bytes_opt()];
                // Long texts are cut, and the two zeros of a float are told apart, each in its own way.
                let bounds = bounds.map(|bound| bound.filter(|_| has_order).map(|bytes| bytes[..bytes.len().min(if ty == Type::String { 60 } else { bytes.len().saturating_sub(1) })].to_vec()));
                (statistics.null_count_opt(), chunk.unencoded_byte_array_data_bytes().unwrap_or(0), bounds)
            };
            prop_assert_eq!(summary(&ours_about), summary(&theirs_about));
        }
    }
}

#[test]
fn a_huge_page_is_read_as_the_library_reads_it() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let path = folder.path().join("a.parquet");
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        for (rows, nulls, length, nullable) in
            [(20_000, 0, 300, false), (20_000, 0, 300, true), (90_000, 90, 900, true), (30, 20, 400_000, true)]
        {
            let array = column(&Type::String, rows, 1_000_000, nulls, length, &mut rng);
            let one_page = WriterProperties::builder()
                .set_writer_version(version)
                .set_dictionary_enabled(false)
                .set_encoding(parquet::basic::Encoding::PLAIN)
                .set_data_page_size_limit(usize::MAX)
                .set_data_page_row_count_limit(usize::MAX);
            by_library(&path, &array, nullable, one_page);
            assert!(array.as_string::<i32>().value_data().len() > 2 << 20);
            assert!(*Batch::concat(&read(&path).unwrap()).unwrap().columns[0] == *array, "{version:?}, {rows} rows");
        }
    }
}

#[test]
fn a_batch_stays_small_when_keys_stand_for_long_texts() {
    let folder = tempfile::tempdir().unwrap();
    let (path, long) = (folder.path().join("a.parquet"), "x".repeat(100_000));
    let array: ArrayRef = Arc::new(StringArray::from(vec![long.as_str(); 200]));
    by_library(
        &path,
        &array,
        true,
        WriterProperties::builder().set_statistics_enabled(parquet::file::properties::EnabledStatistics::None),
    );
    let batches = read(&path).unwrap();
    assert_eq!(batches.iter().map(|batch| batch.rows).sum::<usize>(), 200);
    assert!(batches.iter().all(|batch| batch.bytes() < 1 << 20));
}
