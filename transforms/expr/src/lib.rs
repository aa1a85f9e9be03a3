//! The built-in `filter` and `set` nodes: SQL expressions, evaluated a column at a time.
//!
//! At plan time `syntax` parses an expression and `bind` turns it into a typed [`Term`], choosing
//! from the tables in `functions`. At run time a term maps [`Vector`]s to a vector.

mod bind;
mod calendar;
mod call;
mod cast;
mod exact;
mod functions;
mod syntax;
mod term;
#[cfg(test)]
mod tests;
mod typing;
mod vector;

use std::rc::Rc;

use cofferdam_sdk::{Batch, Error, Input, Node, Output, Plan, Result, Written};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::bind::Binder;
use crate::term::{Frame, Term};
use crate::vector::Vector;

#[derive(serde::Deserialize)]
pub struct Config {
    filter: Option<Box<RawValue>>,
    #[serde(default)]
    set: IndexMap<String, Box<RawValue>>,
    /// The start of the run, in Unix microseconds.
    now: i64,
}

pub struct Expressions {
    /// The slot that each input column is loaded into.
    inputs: Vec<(Input, usize)>,
    slots: usize,
    work: Work,
}

enum Work {
    /// Conditions that must all hold. Each sees only the rows that passed those before it.
    Filter(Vec<Term>),
    Set(Vec<Entry>),
}

struct Entry {
    name: String,
    term: Term,
    slot: usize,
    column: Written,
}

/// YAML hands over `1.10` or `true` as a number or a boolean, whose JSON is also its SQL.
fn source(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())
}

impl Node for Expressions {
    type Config = Config;

    fn plan(config: Config, plan: &mut Plan) -> Result<Self> {
        let mut binder = Binder::new(plan, config.now);
        let work = match config.filter {
            Some(_) if !config.set.is_empty() => return Err("a node takes `filter` or `set`, not both".into()),
            Some(condition) => {
                binder.plan.filters();
                let condition = binder.expression(&source(&condition)).and_then(|term| term.condition("a filter"));
                Work::Filter(condition.map_err(|message| Error::from(message).at("filter"))?.conjuncts())
            }
            None if config.set.is_empty() => {
                return Err(Error::from("`set` needs an entry, such as `gross: amount * 1.19`").at("set"));
            }
            None => {
                let entries = config.set.into_iter().map(|(name, expression)| {
                    let term = binder.expression(&source(&expression)).and_then(Term::storable);
                    let term = term.map_err(|message| Error::from(message).at(&name).at("set"))?;
                    let column = binder.plan.write(&name, term.ty.clone());
                    Ok(Entry { slot: binder.define(&name, &term.ty), name, term, column })
                });
                Work::Set(entries.collect::<Result<_>>()?)
            }
        };
        Ok(Self { inputs: binder.inputs, slots: binder.slots, work })
    }

    fn process(&mut self, mut batch: Batch) -> Result<Output> {
        let mut frame = Frame::new(self.slots);
        for (input, slot) in &self.inputs {
            frame.slots[*slot] = Some(Rc::new(Vector::load(batch.take(*input))));
        }
        let mut output = Output::default();
        let mut idle = vec![false; batch.rows()];
        match &self.work {
            Work::Filter(conditions) => {
                for condition in conditions {
                    let holds = condition.evaluate(&mut frame, &idle);
                    idle = holds.idle_unless(true, &idle);
                    for (row, reason) in frame.faults.drain(..) {
                        idle[row] = true;
                        output.reject(row, reason);
                    }
                }
                output.origin(busy_rows(&idle));
            }
            Work::Set(entries) => {
                for Entry { name, term, slot, column } in entries {
                    let values = term.evaluate(&mut frame, &idle);
                    for (row, reason) in frame.faults.drain(..) {
                        idle[row] = true;
                        output.reject(row, format!("`{name}`: {reason}"));
                    }
                    output.set(*column, values.store(&term.ty)?);
                    frame.slots[*slot] = Some(values);
                }
            }
        }
        Ok(output)
    }
}

/// Written without a branch, which a filter that keeps half its rows would mispredict.
fn busy_rows(idle: &[bool]) -> Vec<u32> {
    let mut rows = vec![0; idle.len()];
    let mut count = 0;
    for (row, idle) in (0..).zip(idle) {
        rows[count] = row;
        count += usize::from(!idle);
    }
    rows.truncate(count);
    rows
}

cofferdam_sdk::export!(Expressions);
