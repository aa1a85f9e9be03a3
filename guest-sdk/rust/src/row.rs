//! The row API.

use crate::{Batch, Builder, Decimal, Error, Input, Node, Output, Plan, Result, Value, Written};

/// A node that maps one row at a time.
pub trait RowNode: Sized + 'static {
    /// The node's `config` in the job.
    type Config: serde::de::DeserializeOwned;

    /// Starts an instance: declares on `plan` what the node reads and writes.
    fn plan(config: Self::Config, plan: &mut Plan) -> Result<Self>;

    /// Maps one row. An error makes that row dirty, with the error as its reason.
    fn row(&mut self, row: &mut Row<'_>) -> Result<()>;
}

/// One input row and the output being made from it.
///
/// A column that is not [`set`](Row::set) keeps its input value, or is NULL if it is new.
/// The getters return `None` for NULL, and panic on a column of another type, which
/// [`Plan::read_as`] rules out before any row moves.
#[derive(Debug)]
pub struct Row<'a> {
    batch: &'a Batch,
    at: usize,
    /// Each written column, with the input column that it replaces.
    builders: Vec<(Builder, Option<Input>)>,
    origin: Vec<u32>,
    /// Whether the node has decided this row's output itself, by `emit` or `skip`.
    decided: bool,
}

macro_rules! getter {
    ($(#[$doc:meta])* $name:ident -> $ty:ty, $($pattern:pat => $value:expr),+) => {
        $(#[$doc])*
        #[inline]
        pub fn $name(&self, column: Input) -> Option<$ty> {
            match self.get(column) {
                Value::Null => None,
                $($pattern => Some($value),)+
                _ => panic!("a {} column was read with `{}`", self.batch[column].ty(), stringify!($name)),
            }
        }
    };
}

impl<'a> Row<'a> {
    #[inline]
    pub fn get(&self, column: Input) -> Value<'a> {
        self.batch[column].get(self.at)
    }

    /// A string or JSON column.
    #[inline]
    pub fn str(&self, column: Input) -> Option<&'a str> {
        let column = &self.batch[column];
        (!column.is_null(self.at)).then(|| column.str(self.at))
    }

    getter!(bool -> bool, Value::Bool(value) => value);
    getter!(
        /// Any integer column but `uint64`.
        int -> i64, Value::Int(value) => value
    );
    getter!(float -> f64, Value::Float(value) => value, Value::Float32(value) => value.into());
    getter!(decimal -> Decimal, Value::Decimal(value) => value);

    /// Sets an output column. It fails if the column's type cannot hold the value exactly.
    #[inline(always)]
    pub fn set<'v>(&mut self, column: Written, value: impl Into<Value<'v>>) -> Result<()> {
        let builder = &mut self.builders[column.0].0;
        if builder.len() > self.origin.len() {
            builder.truncate(self.origin.len());
        }
        builder.push(value).map_err(|misfit| in_column(self.batch, column.0, &misfit))
    }

    /// Gives the values set so far as one output row and starts the next. A row that calls this
    /// has exactly the outputs that it emits; more than one needs [`Plan::fans_out`].
    #[inline]
    pub fn emit(&mut self) -> Result<()> {
        for (at, (builder, replaced)) in self.builders.iter_mut().enumerate() {
            if builder.len() == self.origin.len() {
                keep(self.batch, self.at, builder, *replaced).map_err(|misfit| in_column(self.batch, at, &misfit))?;
            }
        }
        self.origin.push(self.at as u32);
        self.decided = true;
        Ok(())
    }

    /// Gives no output for this row beyond what was emitted. It needs [`Plan::filters`].
    pub fn skip(&mut self) {
        self.decided = true;
    }

    #[inline]
    fn keep_outputs(&mut self, count: usize) {
        self.origin.truncate(count);
        for (builder, _) in &mut self.builders {
            if builder.len() > count {
                builder.truncate(count);
            }
        }
    }
}

#[inline(never)]
fn keep(batch: &Batch, row: usize, builder: &mut Builder, replaced: Option<Input>) -> Result<(), crate::types::Misfit> {
    builder.push(replaced.map_or(Value::Null, |input| batch[input].get(row)))
}

#[cold]
fn in_column(batch: &Batch, column: usize, misfit: &crate::types::Misfit) -> Error {
    format!("column `{}`: {misfit}", batch.plan.declared.writes[column].name).into()
}

impl<T: RowNode> Node for T {
    type Config = T::Config;

    fn plan(config: T::Config, plan: &mut Plan) -> Result<Self> {
        let node = <T as RowNode>::plan(config, plan)?;
        for field in plan.declared.writes.clone() {
            if plan.input().iter().any(|input| input.name == field.name) {
                plan.read(&field.name)?;
            }
        }
        Ok(node)
    }

    fn process(&mut self, batch: Batch) -> Result<Output> {
        let writes = batch.plan.declared.writes.iter().enumerate();
        let builders =
            writes.map(|(at, field)| (batch.builder(Written(at)), batch.plan.already_read(&field.name))).collect();
        let mut row = Row { batch: &batch, at: 0, builders, origin: Vec::with_capacity(batch.rows), decided: false };
        let mut output = Output::default();
        for at in 0..batch.rows {
            (row.at, row.decided) = (at, false);
            let before = row.origin.len();
            match self.row(&mut row).and_then(|()| if row.decided { Ok(()) } else { row.emit() }) {
                Ok(()) => row.keep_outputs(row.origin.len()),
                Err(error) => {
                    row.keep_outputs(before);
                    output.reject(at, error.message());
                }
            }
        }
        for (at, (builder, _)) in row.builders.into_iter().enumerate() {
            output.set(Written(at), builder.finish());
        }
        output.origin(row.origin);
        Ok(output)
    }
}
