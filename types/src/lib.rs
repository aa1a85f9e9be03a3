//! Column types, their Arrow buffers and their text forms.
//!
//! The host and Rust nodes both build on this crate, so a value reads and prints the same on
//! either side of the sandbox. Every conversion is exact or fails with a [`Misfit`].

mod builder;
mod column;
mod data_type;
mod decimal;
mod flat;
mod json;
mod number;
mod plan;
mod suggest;
pub mod time;
mod type_syntax;
mod value;

pub use builder::{Builder, Cell, append_range};
pub use column::{Buffers, Column, Native};
pub use data_type::{Field, Layout, MAX_COLUMNS, MAX_DEPTH, MAX_NAME, Type, Unit};
pub use decimal::Decimal;
pub use ethnum::I256;
pub use flat::{FlatField, Shape, flatten, unflatten};
pub use json::{json_members, write_json_string};
pub use plan::{NodePlan, Rejection, Slot};
pub use suggest::{nearest, no_such};
pub use value::{Misfit, Value, excerpt};
