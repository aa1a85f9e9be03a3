//! Embedding and chat models.

mod cache;
pub mod http;
mod local;
mod model;
mod remote;

pub use cache::Cache;
pub use local::{Embedding, LocalModel};
pub use model::{Model, Reply, Usage};
pub use remote::{Allowance, Chat, Endpoint, Provider, Role, base_url};

/// Little-endian values, if the bytes are a whole number of them.
fn floats(bytes: &[u8]) -> Option<Vec<f32>> {
    let (values, rest) = bytes.as_chunks();
    rest.is_empty().then(|| values.iter().copied().map(f32::from_le_bytes).collect())
}
