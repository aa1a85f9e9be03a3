//! What the parts of the host share: batches, casts, errors and the connector traits. No I/O.

mod arrays;
mod batch;
mod cast;
mod changes;
mod error;
mod log;
mod sink;
mod source;
#[cfg(test)]
mod tests;
mod threads;

pub use arrays::{arrow_type, to_arrow, view};
pub use arrow_array::ArrayRef;
pub use batch::Batch;
pub use cast::{can_cast, cast, cast_is_lossless};
pub use changes::{Alteration, ByPart, Changes, Follower, Operation};
pub use cofferdam_types as types;
pub use cofferdam_types::{Builder, Column, Field, Rejection, Type, Unit, Value};
pub use error::{Context, Error, ErrorKind, Result};
pub use log::{ChangeLog, Event, Image, Images, LogReader, Position, RowFormat, TableChange, Wanted};
pub use sink::{Incoming, Load, Lot, Part, SHARED_DIGITS, Sink, Written};
pub use source::{Chunk, Decoded, MAX_ROW_BYTES, NativeType, Origin, Reader, Source, Split, Unreadable, shaped};
pub use threads::{STACK_BYTES, lock, side_by_side};
