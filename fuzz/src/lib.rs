//! The checks of the fuzz targets. `tests/sandbox/seeded.rs` runs the same ones on seeded input.
//!
//! ```sh
//! cargo +nightly fuzz run --dev -s none answer -- -len_control=0
//! mkdir -p fuzz/corpus/job
//! cargo +nightly fuzz run --dev -s none job fuzz/corpus/job fuzz/seeds/job -- -dict=fuzz/seeds/job.dict
//! ```

pub mod answer;
pub mod job;
