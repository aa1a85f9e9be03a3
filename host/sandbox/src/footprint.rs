//! The host memory that instances take beside their memories and tables, which no limiter sees.
//!
//! Each instance of a module has a slot for every import, function, global and element, and a
//! component can instantiate one module many times over.

use wasmparser::{Parser, Payload};

const SLOT_BYTES: usize = 32;
/// For the slots of all the modules' instances in one store. CPython's take a few megabytes.
const BUDGET: usize = 256 << 20;
pub(crate) const MAX_INSTANCES: usize = 1000;

/// How many instances fit in the budget, were each of the largest module in `wasm`.
pub(crate) fn instances_that_fit(wasm: &[u8]) -> usize {
    let (mut slots, mut most) = (0, 1);
    for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
        slots = match payload {
            Payload::Version { .. } => 0,
            Payload::ImportSection(imports) => slots + imports.count() as usize,
            Payload::FunctionSection(functions) => slots + functions.count() as usize,
            Payload::GlobalSection(globals) => slots + globals.count() as usize,
            Payload::DataSection(segments) => slots + segments.count() as usize,
            // An element takes at least a byte.
            Payload::ElementSection(segments) => slots + segments.range().len(),
            _ => slots,
        };
        most = most.max(slots);
    }
    (BUDGET / SLOT_BYTES / most).min(MAX_INSTANCES)
}
