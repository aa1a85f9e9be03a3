//! What the engine needs from a place that rows go to.

use std::any::Any;
use std::sync::Arc;

use crate::{Alteration, Batch, ByPart, Error, Field, Follower, NativeType, Rejection, Result, Type};

/// What a pipeline brings to its sink.
#[derive(Clone, Debug, Default)]
pub struct Incoming {
    pub fields: Vec<Field>,
    /// For each field, its type in the source's system, if the values are still of that type.
    pub natives: Vec<Option<NativeType>>,
    /// The source's primary key, as far as it survived.
    pub key: Vec<String>,
}

/// How many characters at the start of a [`Sink`]'s `run` are the same for all targets of the run.
pub const SHARED_DIGITS: usize = 12;

/// One target table. Its methods run on worker threads and may block.
///
/// A run writes it in units, each of which is published whole or not at all. `run` tells this
/// target's part of one run from all others, and is the same when the run is resumed.
pub trait Sink: Send + Sync {
    /// The names of the target's columns, if it exists and its columns are fixed.
    fn columns(&self) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// Whether a target that exists is given the columns that it lacks, as an index is.
    fn takes_new_columns(&self) -> bool {
        false
    }

    /// Looks at the target without touching it, and gives the column that takes each incoming
    /// field. The engine casts to these.
    fn plan(&mut self, incoming: &Incoming) -> Result<Vec<Field>>;

    /// Once planned, the columns by which the target tells rows apart.
    fn key(&self) -> &[String] {
        &[]
    }

    /// Whether a row replaces another of its key in any mode, as a document does.
    fn always_goes_by_key(&self) -> bool {
        false
    }

    /// Once planned, whether a column is of this very type. If so, it can be planned again to take
    /// [`shaped`](crate::shaped) lists.
    fn has_type(&self, _column: usize, _native: &NativeType) -> bool {
        false
    }

    /// If the target has no types of its own, the type whose text it writes as it stands: `string`
    /// for CSV, `json` for JSON.
    fn text_type(&self) -> Option<Type> {
        None
    }

    /// Whether rows leave as they are written, so that a failed run cannot take them back.
    fn is_stream(&self) -> bool {
        false
    }

    /// Whether several units can be written side by side. If not, all rows are one unit.
    fn takes_many_units(&self) -> bool {
        false
    }

    /// Tells it, once planned and before it is started, that it is one small unit among several targets.
    /// It joins `open` if that is of the same place, and otherwise a new lot. It joins none where a foreign
    /// key or a trigger may make the order of targets matter.
    fn join(&mut self, _open: Option<&Arc<dyn Lot>>) -> Option<Arc<dyn Lot>> {
        None
    }

    /// Runs the user's statements, unless it did so for this `run` and has not been cleared since.
    fn run_once(&self, _run: &str, _statements: &[String]) -> Result<()> {
        Err(Error::job("only a database can run SQL"))
    }

    /// Makes ready for the units. `resumed` says that some are already published.
    fn start(&mut self, _run: &str, _resumed: bool) -> Result<()> {
        Ok(())
    }

    /// Starts writing a unit. Nothing of it shows until it is published.
    fn begin(&self, run: &str, unit: usize) -> Result<Box<dyn Load>>;

    /// Whether a unit that was prepared, and whose fate is not on record, was published.
    fn was_published(&self, run: &str, unit: usize) -> Result<bool>;

    /// Takes the place of `was_published` for a unit that gave a [`receipt`](Load::receipt). It may
    /// publish the unit, where nothing else would settle its fate. It needs no plan.
    fn redeem(&self, _receipt: &str) -> Result<bool> {
        Err(Error::fatal("this sink gives no receipts"))
    }

    /// Follows the last unit. After a kill it may be called again.
    fn complete(&self, _run: &str) -> Result<()> {
        Ok(())
    }

    /// Says that `clear` comes next. Several targets are told so together, and those that share a
    /// ledger can then be cleared in one transaction.
    fn retire(&self, _run: &str) {}

    /// Removes what the run kept in the target for its own use, once its outcome is recorded.
    fn clear(&self, _run: &str) -> Result<()> {
        Ok(())
    }

    /// Once planned as an upsert, starts applying changes. It creates a target that is missing.
    /// Several tables may each have a sink for one target, and apply changes at the same time.
    fn follow(&mut self) -> Result<Box<dyn Follower>> {
        Err(Error::job("this sink cannot follow a source"))
    }

    fn deletes_by_part(&self) -> ByPart {
        ByPart::No
    }

    /// Before it is planned, changes a target that exists so that it takes `incoming`. What has been
    /// done already is left out, since a kill may have come in between.
    fn alter(&mut self, _incoming: &Incoming, _alterations: &[Alteration]) -> Result<()> {
        Err(Error::fatal("this target's columns cannot be changed"))
    }

    /// For a change log in a file: makes all that any sink has appended to it durable, and gives its length.
    fn mark(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Takes back all that came after a [`mark`](Sink::mark). It needs no plan.
    fn cut(&self, _mark: u64) -> Result<()> {
        Ok(())
    }
}

/// Small targets that are written side by side, each as one unit. Publishing such a unit only adds
/// it to the lot, and aborting one leaves the others as they are.
pub trait Lot: Any + Send + Sync {
    /// Shows the units that have been added, while none is being written. It can then take more.
    fn publish(&self) -> Result<()>;
}

impl dyn Lot {
    /// The lot as its own connector knows it.
    pub fn of_kind<T: Lot>(self: &Arc<Self>) -> Option<Arc<T>> {
        (self.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

/// The writing of one unit. The defaults suit rows that leave as they are written.
pub trait Load: Send + Sync {
    /// Does all the work on a batch that does not depend on other batches. Workers call this at
    /// the same time, in any order.
    fn encode(&self, batch: &Batch) -> Result<Part>;

    /// How many parts may be on their way while the next is written. If any may, a part's `write`
    /// only sends it, and [`settle`](Load::settle) tells what became of it.
    fn parts_in_flight(&self) -> usize {
        0
    }

    /// Waits for the oldest part that is on its way.
    fn settle(&self) -> Result<Written> {
        Ok(Written::default())
    }

    /// Makes all that was written durable, still unseen.
    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// Once prepared, the target's own name for the unit, if it cannot be found by its run and number.
    fn receipt(&self) -> Option<String> {
        None
    }

    /// Shows all that was written, at once.
    fn publish(&self) -> Result<()> {
        Ok(())
    }

    /// Discards all that was written.
    fn abort(&self) {}
}

/// An encoded batch that waits for its turn.
pub struct Part {
    /// The memory that it holds meanwhile.
    pub bytes: usize,
    /// Called for one part at a time, in the order of the source.
    pub write: Box<dyn FnOnce() -> Result<Written> + Send>,
}

impl Part {
    /// For rows that count as written, and go nowhere.
    pub fn nothing() -> Self {
        Self { bytes: 0, write: Box::new(|| Ok(Written::default())) }
    }
}

/// The rows of a part that did not reach the target.
#[derive(Debug, Default)]
pub struct Written {
    /// Left out because the target already had their key.
    pub ignored: u64,
    pub refused: Vec<Rejection>,
}
