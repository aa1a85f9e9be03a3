//! Runs a node natively, under the rules that the host applies.

use cofferdam_types::{Rejection, Slot};
pub use serde_json::json;

use crate::component::Started;
use crate::{Builder, Column, Field, Node, Result, Value};

/// One instance of a node.
pub struct Harness<N> {
    started: Started<N>,
    input: Vec<Field>,
    output: Vec<(Field, Slot)>,
}

/// What a node made of one batch.
#[derive(Debug)]
pub struct Outcome {
    /// All the output columns, those carried across included.
    pub columns: Vec<(Field, Column<'static>)>,
    /// The input row of each output row.
    pub origin: Vec<u32>,
    pub rejected: Vec<Rejection>,
}

impl<N: Node> Harness<N> {
    /// Plans the node for input columns given as names and types, such as `("id", "int64")`.
    pub fn new(config: serde_json::Value, input: &[(&str, &str)]) -> Result<Self> {
        let input = input.iter().map(|(name, ty)| Ok(Field::new(*name, ty.parse()?))).collect::<Result<Vec<_>>>()?;
        let started = Started::new(&config.to_string(), input.clone())?;
        let output = started.plan.declared.output(&input)?;
        Ok(Self { started, input, output })
    }

    /// Runs an array of JSON objects as one batch. A number of many digits can be given as a string.
    pub fn run(&mut self, rows: serde_json::Value) -> Result<Outcome> {
        let rows = rows.as_array().ok_or("the rows must be a JSON array")?;
        let columns = self.input.iter().map(|field| {
            let mut builder = Builder::new(&field.ty);
            rows.iter().try_for_each(|row| builder.push_json(&row[&field.name].to_string()))?;
            Ok(builder.finish())
        });
        self.run_columns(&columns.collect::<Result<Vec<_>>>()?)
    }

    /// Runs one batch given as all the input columns.
    pub fn run_columns(&mut self, input: &[Column<'static>]) -> Result<Outcome> {
        let rows = input.first().map_or(0, Column::len);
        let plan = self.started.plan.clone();
        let named = |name: &str| Field::find(&self.input, name).map(|at| &input[at]);
        let reads = plan.declared.reads.iter().map(|name| named(name).cloned()).collect::<Result<_, _>>()?;
        let answer = self.started.process(rows, reads)?;
        plan.declared.check_rows(rows, answer.origin.as_deref(), &answer.rejected)?;

        let returned = answer.origin.unwrap_or_else(|| (0..rows as u32).collect());
        let (positions, origin): (Vec<u32>, Vec<u32>) = (0..)
            .zip(&returned)
            .filter(|(_, row)| answer.rejected.binary_search_by_key(*row, |it| it.row).is_err())
            .unzip();
        let columns = self.output.iter().map(|(field, slot)| {
            let (source, picks) = match *slot {
                Slot::Input(at) => (&input[at], &origin),
                Slot::Written(at) => match &answer.columns[at] {
                    Some(column) if column.len() == returned.len() => (column, &positions),
                    Some(_) => return Err(format!("column `{}` has the wrong number of rows", field.name).into()),
                    None => (named(&field.name)?, &origin),
                },
            };
            if *source.ty() != field.ty {
                return Err(format!("column `{}` is {}, not {}", field.name, source.ty(), field.ty).into());
            }
            let mut builder = Builder::new(&field.ty);
            picks.iter().try_for_each(|row| builder.push(source.get(*row as usize)))?;
            Ok((field.clone(), builder.finish()))
        });
        Ok(Outcome { columns: columns.collect::<Result<_>>()?, origin, rejected: answer.rejected })
    }
}

impl Outcome {
    /// The output column `name`. Panics if there is none.
    pub fn column(&self, name: &str) -> &Column<'static> {
        let found = self.columns.iter().find(|(field, _)| field.name == name);
        &found.unwrap_or_else(|| panic!("there is no output column `{name}`")).1
    }

    /// The output rows as an array of JSON objects.
    pub fn json(&self) -> serde_json::Value {
        let row = |at| {
            Value::Struct(
                self.columns.iter().map(|(field, column)| (field.name.as_str().into(), column.get(at))).collect(),
            )
        };
        let mut text = Vec::new();
        Value::List((0..self.origin.len()).map(row).collect()).write_json(&mut text);
        serde_json::from_slice(&text).expect("values print as valid JSON")
    }
}
