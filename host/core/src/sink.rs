//! What the engine needs from a place that rows go to.

use crate::{Batch, Field, Rejection, Result, Type};

/// One target table. Its methods run on worker threads and may block.
pub trait Sink: Send + Sync {
    /// Looks at the target without touching it, and gives the column that takes each of `input`.
    /// The engine casts to these. `key` is the source's primary key, as far as it survived.
    fn plan(&mut self, input: &[Field], key: &[String]) -> Result<Vec<Field>>;

    /// If the target has no types of its own, the type whose text it writes as it stands: `string`
    /// for CSV, `json` for JSON.
    fn text_type(&self) -> Option<Type> {
        None
    }

    /// Whether rows leave as they are written, so that a failed run cannot take them back.
    fn is_stream(&self) -> bool {
        false
    }

    /// Whether the run `run`, which was prepared and then killed, got as far as being published.
    fn was_published(&self, run: &str) -> Result<bool>;

    /// Removes what the run `run` kept in the target for its own use, once its outcome is recorded.
    fn clear(&self, run: &str) -> Result<()>;

    /// Starts writing the planned columns. Nothing shows in the target until it is published.
    fn begin(&self, run: &str) -> Result<Box<dyn Load>>;
}

/// The writing of one run.
pub trait Load: Send + Sync {
    /// Does all the work on a batch that does not depend on other batches. Workers call this at
    /// the same time, in any order.
    fn encode(&self, batch: &Batch) -> Result<Part>;

    /// Makes all that was written durable, still unseen.
    fn prepare(&self) -> Result<()>;

    /// Shows all that was written, at once.
    fn publish(&self) -> Result<()>;

    /// Discards all that was written.
    fn abort(&self);
}

/// An encoded batch that waits for its turn.
pub struct Part {
    /// The memory that it holds meanwhile.
    pub bytes: usize,
    /// Called for one part at a time, in the order of the source.
    pub write: Box<dyn FnOnce() -> Result<Written> + Send>,
}

/// The rows of a part that did not reach the target.
#[derive(Debug, Default)]
pub struct Written {
    /// Left out because the target already had their key.
    pub ignored: u64,
    pub refused: Vec<Rejection>,
}
