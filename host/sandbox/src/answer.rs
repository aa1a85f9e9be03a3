//! Checks what a node returned, before anything else reads it.

use arrow_array::{Array, ArrayRef};
use cofferdam_core::types::{Buffers, NodePlan, flatten};
use cofferdam_core::{Column, Field, Rejection, to_arrow};

use crate::printable;

/// A node's result for one batch, exactly as it was returned.
#[derive(Debug)]
pub struct RawAnswer {
    pub columns: Vec<Vec<Buffers<'static>>>,
    pub origin: Option<Vec<u32>>,
    pub rejected: Vec<Rejection>,
}

/// A node's result for one batch, known to agree with its plan.
#[derive(Debug)]
pub struct Answer {
    /// One for each column that the node writes. `None` leaves the input column of that name as it is.
    pub columns: Vec<Option<ArrayRef>>,
    /// The input row of each row of `columns`. `None` if they are the input's rows, rejected ones included.
    pub origin: Option<Vec<u32>>,
    pub rejected: Vec<Rejection>,
}

impl RawAnswer {
    /// Roughly what the values take once each stands alone with its name, as in JSON. One bit of a
    /// boolean in a list of structs can stand for a kilobyte.
    pub(crate) fn spelled_out(&self, plan: &NodePlan) -> usize {
        let arrays =
            plan.writes.chunks(1).zip(&self.columns).flat_map(|(field, arrays)| flatten(field).into_iter().zip(arrays));
        arrays.map(|(field, array)| array.len * (field.name.len() + 4)).sum()
    }

    /// `input` is the columns that the node may see, and `rows` the rows that it was given.
    pub fn check(self, plan: &NodePlan, input: &[Field], rows: usize) -> Result<Answer, String> {
        let Self { columns, origin, mut rejected } = self;
        plan.check_rows(rows, origin.as_deref(), &rejected)?;
        if columns.len() != plan.writes.len() {
            return Err(format!("it returned {} columns, and its plan writes {}", columns.len(), plan.writes.len()));
        }
        let check = |field: &Field, arrays: Vec<Buffers<'static>>| {
            let Some(first) = arrays.first() else {
                let same =
                    |old: &Field| old.name == field.name && old.ty == field.ty && (field.nullable || !old.nullable);
                return if input.iter().any(same) {
                    Ok(None)
                } else {
                    Err("it has no values, and no input column to keep".into())
                };
            };
            let expected = origin.as_ref().map_or(rows, Vec::len);
            if first.len != expected {
                return Err(format!("it has {} rows, not {expected}", first.len));
            }
            let array = to_arrow(Column::new(&field.ty, arrays)?);
            let excused =
                if origin.is_some() { 0 } else { rejected.iter().filter(|it| array.is_null(it.row as usize)).count() };
            if !field.nullable && array.null_count() > excused {
                return Err("it holds NULL, and the plan says that it cannot".into());
            }
            Ok(Some(array))
        };
        let columns = plan.writes.iter().zip(columns).map(|(field, arrays)| {
            check(field, arrays).map_err(|why: String| format!("column `{}`: {why}", field.name))
        });
        let columns = columns.collect::<Result<_, _>>()?;
        rejected.iter_mut().for_each(|rejection| rejection.reason = printable(&rejection.reason));
        let unmoved = |origin: &Vec<u32>| origin.iter().copied().eq(0..rows as u32);
        Ok(Answer { columns, origin: origin.filter(|origin| !unmoved(origin)), rejected })
    }
}
