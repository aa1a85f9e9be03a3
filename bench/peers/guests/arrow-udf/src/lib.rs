//! The benchmark's function for arrow-udf. One call gives both results.

#[path = "../../../../words/src/function.rs"]
mod words;

use arrow_udf::function;
use arrow_udf::types::StructType;

#[derive(StructType)]
struct Description {
    words: i64,
    head: String,
}

#[function("describe(string) -> struct Description")]
fn describe(note: &str) -> Description {
    let (words, head) = words::describe(note);
    Description { words, head }
}
