//! The column API: what [`crate::Node::process`] takes and returns.

use std::ops::Index;
use std::rc::Rc;

use cofferdam_types::Rejection;

use crate::{Builder, Column, Input, Plan, Written};

/// The columns that the node asked for, of some rows. Index it with an [`Input`].
#[derive(Debug)]
pub struct Batch {
    pub(crate) plan: Rc<Plan>,
    pub(crate) rows: usize,
    pub(crate) columns: Vec<Column<'static>>,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// An empty column of the type declared for `column`.
    pub fn builder(&self, column: Written) -> Builder {
        Builder::with_capacity(&self.plan.declared.writes[column.0].ty, self.rows, 0)
    }

    /// Moves a column out, to return it or its buffers without a copy.
    pub fn take(&mut self, column: Input) -> Column<'static> {
        let empty = Builder::new(self[column].ty()).finish();
        std::mem::replace(&mut self.columns[column.0], empty)
    }
}

impl Index<Input> for Batch {
    type Output = Column<'static>;

    #[inline]
    fn index(&self, column: Input) -> &Column<'static> {
        &self.columns[column.0]
    }
}

/// The answer for one batch. The default changes nothing.
#[derive(Debug, Default)]
pub struct Output {
    pub(crate) columns: Vec<Option<Column<'static>>>,
    pub(crate) origin: Option<Vec<u32>>,
    pub(crate) rejected: Vec<Rejection>,
}

impl Output {
    /// Gives a column its values, one for each output row. A column that is not set keeps the
    /// values of the input column of its name and type.
    pub fn set(&mut self, column: Written, values: Column<'static>) {
        if self.columns.len() <= column.0 {
            self.columns.resize(column.0 + 1, None);
        }
        self.columns[column.0] = Some(values);
    }

    /// Names the input row of each output row, in order, to filter or fan out. Rejected rows must
    /// not stand in it. Without it each input row, rejected or not, has one value in each column.
    pub fn origin(&mut self, origin: Vec<u32>) {
        self.origin = Some(origin);
    }

    /// Makes an input row dirty. If it is rejected again, the first reason stands.
    pub fn reject(&mut self, row: usize, reason: impl Into<String>) {
        self.rejected.push(Rejection { row: row as u32, reason: reason.into() });
    }

    /// Puts the output in the form that the interface asks for.
    pub(crate) fn complete(mut self, plan: &Plan) -> Self {
        self.columns.resize(plan.declared.writes.len(), None);
        self.rejected.sort_by_key(|rejection| rejection.row);
        self.rejected.dedup_by_key(|rejection| rejection.row);
        self
    }
}
