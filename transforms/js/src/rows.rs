//! Makes the object that a script is given, and gathers what it returns into columns.

use cofferdam_sdk::types::{Misfit, nearest};
use cofferdam_sdk::{Batch, Builder, Field, Input, Output, Plan, Result, Value, Written};
use rquickjs::{Atom, Object};

use crate::engine::{Engine, Js, Outcome, fail};
use crate::values::{Writer, define, is_same, to_js};

/// Each kept shape costs memory in proportion to its fields.
const MAX_SHAPES: usize = 64;

/// One field of the rows that a script is given or returns.
struct Slot {
    name: String,
    atom: Atom<'static>,
    input: Option<Input>,
    /// `None` for a key, which must come back as it was.
    written: Option<Written>,
    /// Its input column can stand for it, being of the same type.
    can_keep: bool,
}

pub struct Fields {
    /// Those with an input come first.
    slots: Vec<Slot>,
    /// All the columns that the node may see, with those that the script does not touch.
    names: Vec<String>,
    /// QuickJS shares the layout of objects only while one that has it is alive. Without these,
    /// it would build every layout anew for every row.
    _shapes: Vec<Object<'static>>,
}

/// The script's function, called for one row.
pub struct Call {
    pub row: usize,
    /// The values that it was given, in the order of the slots.
    pub given: Vec<Js>,
    pub returned: Outcome<Js>,
    /// [`Engine::roundings`] before the call.
    pub roundings: u64,
}

impl Fields {
    pub fn plan(
        engine: &Engine,
        plan: &mut Plan,
        adds: &[Field],
        keys: &[String],
        is_touched: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let input = plan.input().to_vec();
        let named = |fields: &[Field], name: &str| fields.iter().find(|field| field.name == name).cloned();
        let existing = input.iter().filter(|field| is_touched(&field.name) || named(adds, &field.name).is_some());
        let mut slots = Vec::new();
        for Field { name, ty, .. } in existing.chain(adds.iter().filter(|field| named(&input, &field.name).is_none())) {
            let output = named(adds, name).map_or_else(|| ty.clone(), |added| added.ty);
            let input = plan.read(name).ok();
            slots.push(Slot {
                name: name.clone(),
                atom: Atom::from_str(engine.ctx.clone(), name)?,
                input,
                can_keep: input.is_some() && output == *ty,
                written: (!keys.contains(name)).then(|| plan.write(name, output)),
            });
        }
        let shape = |count| {
            let object = Object::new(engine.ctx.clone())?;
            let mut fields = slots.iter().take(count);
            fields.try_for_each(|slot| define(&object, slot.atom.clone(), engine.params.clone())).map(|()| object)
        };
        let shapes = (0..=slots.len().min(MAX_SHAPES)).map(shape).collect::<rquickjs::Result<_>>()?;
        let names = input.iter().chain(adds).map(|field| field.name.clone()).collect();
        Ok(Self { slots, names, _shapes: shapes })
    }

    /// The object for one row. Its values are also left in `given`.
    pub fn object(&self, engine: &Engine, batch: &Batch, row: usize, given: &mut Vec<Js>) -> Outcome<Object<'static>> {
        given.clear();
        let object = engine.check(Object::new(engine.ctx.clone()))?;
        for slot in &self.slots {
            let Some(input) = slot.input else { break };
            let value = to_js(engine, &batch[input].get(row)).map_err(|misfit| slot.blame(&misfit))?;
            engine.check(define(&object, slot.atom.clone(), value.clone()))?;
            given.push(value);
        }
        Ok(object)
    }

    #[cold]
    fn undeclared<T>(&self, engine: &Engine, name: &Atom<'static>, value: Js) -> Outcome<T> {
        let name = engine.check(name.to_string_lossy())?;
        let ty: String = engine.helper("typeFor", (value,))?;
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_') && !name.is_empty();
        let key = if is_plain { name.clone() } else { serde_json::Value::from(&*name).to_string() };
        let guess = nearest(&name, self.names.iter().map(String::as_str));
        let guess = guess.map(|near| format!(" (did you mean `{near}`?)")).unwrap_or_default();
        fail(format!("the script returned the new field `{name}`{guess}; declare it with `adds: {{ {key}: {ty} }}`"))
    }
}

impl Slot {
    #[cold]
    fn blame(&self, misfit: &Misfit) -> Misfit {
        Misfit(format!("column `{}`: {misfit}", self.name).into())
    }
}

/// The output of one batch, in the making.
pub struct Results<'a> {
    engine: &'a Engine,
    fields: &'a Fields,
    batch: &'a Batch,
    /// For each slot. It stays `None` for as long as no row has changed the column.
    builders: Vec<Option<Builder>>,
    /// For each slot, its value in the row at hand.
    values: Vec<Option<Js>>,
    origin: Vec<u32>,
    output: Output,
}

impl<'a> Results<'a> {
    pub fn new(engine: &'a Engine, fields: &'a Fields, batch: &'a Batch) -> Self {
        let start = |slot: &Slot| slot.written.filter(|_| !slot.can_keep).map(|written| batch.builder(written));
        Self {
            engine,
            fields,
            batch,
            builders: fields.slots.iter().map(start).collect(),
            values: vec![None; fields.slots.len()],
            origin: Vec::with_capacity(batch.rows()),
            output: Output::default(),
        }
    }

    /// Takes the next row's result. Gives back `given`, for its room to be used again.
    pub fn add(&mut self, Call { row, given, returned, roundings }: Call) -> Vec<Js> {
        let before = self.origin.len();
        let lost_digits = self.engine.roundings() != roundings;
        let added = returned.and_then(|returned| self.engine.settled(returned)).and_then(|returned| {
            if returned.is_null() {
                Ok(())
            } else if let Some(rows) = returned.as_array() {
                let length = self.engine.check(rows.as_object().get::<_, f64>("length"))? as usize;
                (0..length).try_for_each(|at| self.add_one(&self.engine.check(rows.get(at))?, row, &given, lost_digits))
            } else {
                self.add_one(&returned, row, &given, lost_digits)
            }
        });
        if let Err(Misfit(reason)) = added {
            self.origin.truncate(before);
            self.builders.iter_mut().flatten().for_each(|builder| builder.truncate(before));
            self.values.fill(None);
            self.output.reject(row, reason);
        }
        given
    }

    fn add_one(&mut self, returned: &Js, row: usize, given: &[Js], lost_digits: bool) -> Outcome<()> {
        let (engine, slots) = (self.engine, &self.fields.slots);
        let Some(object) = engine.plain(returned) else {
            if returned.is_null() {
                return fail("the script returned an array that holds null; leave such rows out of it");
            }
            let kind: String = engine.helper("kindOf", (returned.clone(),))?;
            return fail(format!(
                "the script returned {kind}; return a row as a plain object, an array of rows, or null to drop the row"
            ));
        };
        let mut next = 0;
        for property in object.props::<Atom, Js>() {
            let (name, value) = engine.check(property)?;
            // Fields mostly come in the order of the slots.
            match (next..slots.len()).chain(0..next).find(|at| slots[*at].atom == name) {
                Some(at) => (self.values[at], next) = (Some(value), at + 1),
                None => return self.fields.undeclared(engine, &name, value),
            }
        }
        for (at, slot) in slots.iter().enumerate() {
            let value = self.values[at].take();
            self.write(at, value, row, given.get(at), lost_digits).map_err(|misfit| slot.blame(&misfit))?;
        }
        self.origin.push(row as u32);
        Ok(())
    }

    #[inline]
    fn write(
        &mut self,
        at: usize,
        value: Option<Js>,
        row: usize,
        given: Option<&Js>,
        lost_digits: bool,
    ) -> Outcome<()> {
        let (engine, slot) = (self.engine, &self.fields.slots[at]);
        let column = slot.input.map(|input| &self.batch[input]);
        let original = || column.map_or(Value::Null, |column| column.get(row));
        let is_unchanged = match (&value, given) {
            // An object may have been changed in place.
            (Some(value), Some(given)) if given.is_object() => is_same(engine, value, &original())?,
            (Some(value), Some(given)) => value == given || value.same_value(given),
            (None, Some(_)) => original() == Value::Null,
            (_, None) => false,
        };
        let builder = match (&mut self.builders[at], slot.written.zip(column)) {
            (Some(builder), _) => builder,
            (None, _) if is_unchanged => return Ok(()),
            (empty, Some((written, column))) => {
                let mut builder = self.batch.builder(written);
                self.origin.iter().try_for_each(|row| builder.push(column.get(*row as usize)))?;
                empty.insert(builder)
            }
            (None, None) => {
                return fail(
                    "the script changed it or left it out, and it is part of the source's key; \
                     to allow that, name it in the node's `columns`",
                );
            }
        };
        match value {
            _ if is_unchanged && slot.can_keep => builder.push(original()),
            Some(value) => Writer { engine, may_round: !is_unchanged, lost_digits }.push(builder, &value, &original()),
            None => builder.push(Value::Null),
        }
    }

    pub fn finish(mut self) -> Output {
        for (slot, builder) in self.fields.slots.iter().zip(self.builders) {
            if let Some((written, builder)) = slot.written.zip(builder) {
                self.output.set(written, builder.finish());
            }
        }
        self.output.origin(self.origin);
        self.output
    }
}
