//! Connects a [`Node`] to the component's exports.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use cofferdam_types::{Buffers, Column};

pub(crate) use self::bindings::cofferdam::transform::log;
use self::bindings::cofferdam::transform::types as wit;
use self::bindings::exports::cofferdam::transform::node::Guest;
use crate::{Batch, Field, Node, Output, Plan, Result};

#[allow(unsafe_code, clippy::all, clippy::restriction, reason = "generated code")]
pub mod bindings {
    wit_bindgen::generate!({ world: "transform", pub_export_macro: true, export_macro_name: "export_transform" });
}

cofferdam_types::wit_field_conversions!(wit);

/// A node that has planned.
pub(crate) struct Started<N> {
    node: N,
    pub(crate) plan: Rc<Plan>,
}

impl<N: Node> Started<N> {
    pub(crate) fn new(config: &str, input: Vec<Field>) -> Result<Self> {
        let config = serde_json::from_str(config).map_err(|error| {
            // The position is within JSON that the user never sees.
            let message = error.to_string();
            message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message).to_owned()
        })?;
        let mut plan = Plan::new(input);
        Ok(Self { node: N::plan(config, &mut plan)?, plan: Rc::new(plan) })
    }

    pub(crate) fn process(&mut self, rows: usize, columns: Vec<Column<'static>>) -> Result<Output> {
        Ok(self.node.process(Batch { plan: self.plan.clone(), rows, columns })?.complete(&self.plan))
    }
}

thread_local! {
    static STARTED: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub struct Exported<N>(PhantomData<N>);

impl<N: Node> Guest for Exported<N> {
    fn plan(config: String, input: Vec<wit::Field>) -> Result<wit::NodePlan, wit::PlanError> {
        std::panic::set_hook(Box::new(|panic| log::write(log::Level::Error, &panic.to_string())));
        let started = fields_from_wit(input)
            .map_err(Into::into)
            .and_then(|input| Started::<N>::new(&config, input))
            .map_err(|error| wit::PlanError { message: error.message().to_owned(), path: error.path().to_vec() })?;
        let plan = started.plan.declared.clone();
        STARTED.set(Some(Box::new(started)));
        Ok(wit::NodePlan {
            reads: plan.reads,
            writes: fields_to_wit(&plan.writes),
            drops: plan.drops,
            renames: plan.renames.into_iter().map(|(old, new)| wit::Rename { old, new }).collect(),
            order: plan.order,
            filters: plan.filters,
            fans_out: plan.fans_out,
            deterministic: plan.deterministic,
        })
    }

    fn process(rows: u32, columns: Vec<Vec<wit::Array>>) -> Result<wit::Output, String> {
        STARTED.with_borrow_mut(|started| {
            let started: &mut Started<N> =
                started.as_mut().and_then(|started| started.downcast_mut()).ok_or("`plan` was not called")?;
            let columns = started.plan.read_types.iter().zip(columns).map(|(ty, arrays)| from_wit(ty, arrays));
            let columns = columns.collect::<Result<_, _>>()?;
            let output = started.process(rows as usize, columns).map_err(|error| error.message().to_owned())?;
            Ok(wit::Output {
                columns: output.columns.into_iter().map(|column| column.map(to_wit).unwrap_or_default()).collect(),
                origin: output.origin,
                rejected: output
                    .rejected
                    .into_iter()
                    .map(|it| wit::Rejection { row: it.row, reason: it.reason })
                    .collect(),
            })
        })
    }
}

#[expect(unsafe_code, reason = "a node trusts its host")]
fn from_wit(ty: &crate::Type, arrays: Vec<wit::Array>) -> Result<Column<'static>, String> {
    let buffers = arrays.into_iter().map(|array| Buffers {
        len: array.length as usize,
        validity: array.validity.into(),
        offsets: array.offsets.into(),
        values: array.values.into(),
    });
    // SAFETY: the host passes only valid buffers of the types that `plan` was told.
    unsafe { Column::new_unchecked(ty, buffers.collect()) }
}

fn to_wit(column: Column<'static>) -> Vec<wit::Array> {
    let arrays = column.into_buffers().into_iter().map(|buffers| wit::Array {
        length: buffers.len as u32,
        validity: buffers.validity.into_owned(),
        offsets: buffers.offsets.into_owned(),
        values: buffers.values.into_owned(),
    });
    arrays.collect()
}
