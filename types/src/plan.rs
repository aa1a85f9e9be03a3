//! What a node declares that it will do, and the columns that follow from it.

use crate::Field;

/// The answer of a node's `plan` function. `wit/transform.wit` describes each member.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePlan {
    pub reads: Vec<String>,
    pub writes: Vec<Field>,
    pub drops: Vec<String>,
    pub renames: Vec<(String, String)>,
    pub order: Vec<String>,
    pub filters: bool,
    pub fans_out: bool,
    pub deterministic: bool,
}

/// Where an output column comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// This input column, carried across.
    Input(usize),
    /// This entry of `writes`.
    Written(usize),
}

/// A row that cannot go on, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub row: u32,
    pub reason: String,
}

impl NodePlan {
    /// The columns that leave a node which is given `input`.
    pub fn output(&self, input: &[Field]) -> Result<Vec<(Field, Slot)>, String> {
        let mut kept: Vec<_> = input.iter().cloned().map(Some).collect();
        for name in &self.drops {
            kept[Field::find(input, name)?] = None;
        }
        for (old, new) in &self.renames {
            let field = kept[Field::find(input, old)?].as_mut();
            field.ok_or_else(|| format!("column `{old}` is both dropped and renamed"))?.name.clone_from(new);
        }
        let (mut fields, mut slots): (Vec<Field>, Vec<Slot>) =
            kept.into_iter().enumerate().filter_map(|(at, field)| Some((field?, Slot::Input(at)))).unzip();
        Field::check_names(&self.writes)?;
        for (at, field) in self.writes.iter().enumerate() {
            if let Some(replaced) = fields.iter().position(|kept| kept.name == field.name) {
                (fields[replaced], slots[replaced]) = (field.clone(), Slot::Written(at));
            } else {
                fields.push(field.clone());
                slots.push(Slot::Written(at));
            }
        }
        Field::check_names(&fields)?;
        if fields.is_empty() {
            return Err("no column is left".into());
        }
        let mut ranks = vec![usize::MAX; fields.len()];
        for (rank, name) in self.order.iter().enumerate() {
            ranks[Field::find(&fields, name)?] = rank;
        }
        let mut ranked: Vec<_> = ranks.into_iter().zip(fields.into_iter().zip(slots)).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, column)| column).collect())
    }

    /// Checks that a node's answer for `rows` input rows accounts for each of them as it declared.
    pub fn check_rows(&self, rows: usize, origin: Option<&[u32]>, rejected: &[Rejection]) -> Result<(), String> {
        if !rejected.is_sorted_by(|a, b| a.row < b.row) {
            return Err("its rejected rows are not in increasing order".into());
        }
        if let Some(last) = rejected.last().filter(|last| last.row as usize >= rows) {
            return Err(format!("it rejected row {} of a batch of {rows}", last.row));
        }
        let Some(origin) = origin else { return Ok(()) };
        if !origin.is_sorted() {
            return Err("its `origin` is not in the order of the input".into());
        }
        if let Some(last) = origin.last().filter(|last| **last as usize >= rows) {
            return Err(format!("its `origin` names row {last} of a batch of {rows}"));
        }
        if rejected.iter().any(|rejection| origin.binary_search(&rejection.row).is_ok()) {
            return Err("it both rejected a row and returned it".into());
        }
        let distinct = origin.chunk_by(|a, b| a == b).count();
        if distinct < origin.len() && !self.fans_out {
            return Err("it returned several rows for one, but its plan does not declare `fans-out`".into());
        }
        if distinct + rejected.len() < rows && !self.filters {
            return Err("it dropped a row, but its plan does not declare `filters`".into());
        }
        Ok(())
    }
}
