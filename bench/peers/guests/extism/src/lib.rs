//! The benchmark's function for Extism. One call gives both results, with no encoding to pay for:
//! the head, then the count in 8 bytes.

#[path = "../../../../words/src/function.rs"]
mod words;

use extism_pdk::{FnResult, plugin_fn};

#[plugin_fn]
pub fn describe(note: String) -> FnResult<Vec<u8>> {
    let (words, head) = words::describe(&note);
    Ok([head.as_bytes(), &words.to_le_bytes()].concat())
}
