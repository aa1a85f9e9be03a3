//! `arrow-udf-host CSV WASM`: one call for each batch.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{DataType, Field};
use arrow_udf_runtime::wasm::Runtime;
use bench_peers::{argument, measure};

fn main() -> Result<()> {
    let runtime = Runtime::new(&std::fs::read(argument(2)?)?)?;
    let results = vec![Field::new("words", DataType::Int64, true), Field::new("head", DataType::Utf8, true)];
    let describe = runtime.find_function("describe", vec![DataType::Utf8], DataType::Struct(results.into()))?;
    let batch = |notes: StringArray| RecordBatch::try_from_iter([("note", Arc::new(notes) as ArrayRef)]);
    // The first call makes the instance, which is part of loading.
    runtime.call(&describe, &batch(vec![""].into())?)?;
    measure(|notes, meter| {
        let input = batch(StringArray::from_iter_values(notes.iter()))?;
        let output = meter.time(|| runtime.call(&describe, &input))?;
        let described = output.column(0).as_struct();
        let (words, heads) = (described.column(0).as_primitive::<Int64Type>(), described.column(1).as_string::<i32>());
        (0..output.num_rows()).for_each(|row| meter.count(words.value(row), heads.value(row)));
        Ok(())
    })
}
