//! A stand-in for a sink that reduces each row to its key and a digest.

use std::sync::{Arc, Mutex};

use cofferdam_connectors::SinkSettings;
use cofferdam_core::types::json_members;
use cofferdam_core::{
    Batch, Context, Error, Field, Incoming, Load, NativeType, Part, Result, Sink, Type, Value, Written, lock,
};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::sides::{Rows, Scratch, Sides};

/// Neither byte occurs in UTF-8.
const AFTER_NULL: u8 = 0xFE;
const AFTER_VALUE: u8 = 0xFF;

/// What a job that follows its source lets one target differ in.
#[derive(Clone, Default)]
pub(super) struct Exempt {
    pub columns: Vec<String>,
    /// The column that marks rows which the source no longer has.
    pub marker: Option<String>,
}

/// Takes the place of a sink. With the real one it gets the expected rows, and without it the found ones.
pub(super) struct Digester {
    real: Option<(SinkSettings, Box<dyn Sink>)>,
    sides: Arc<Mutex<Option<Sides>>>,
    /// The columns of the batches that it is given.
    planned: Vec<Field>,
    exempt: Exempt,
    scratch: Arc<Scratch>,
}

impl Digester {
    pub fn new(
        real: Option<(SinkSettings, Box<dyn Sink>)>,
        sides: Arc<Mutex<Option<Sides>>>,
        exempt: Exempt,
        scratch: &Arc<Scratch>,
    ) -> Self {
        Self { real, sides, planned: Vec::new(), exempt, scratch: scratch.clone() }
    }
}

impl Sink for Digester {
    fn columns(&self) -> Result<Option<Vec<String>>> {
        self.real.as_ref().map_or(Ok(None), |(_, sink)| sink.columns())
    }

    fn takes_new_columns(&self) -> bool {
        self.real.as_ref().is_some_and(|(_, sink)| sink.takes_new_columns())
    }

    fn always_goes_by_key(&self) -> bool {
        self.real.as_ref().is_some_and(|(_, sink)| sink.always_goes_by_key())
    }

    fn plan(&mut self, incoming: &Incoming) -> Result<Vec<Field>> {
        let Some((settings, sink)) = &mut self.real else {
            let sides = lock(&self.sides);
            let expected = &sides.as_ref().expect("the expected rows come first").fields;
            let planned = incoming.fields.iter().map(|found| Field {
                nullable: true,
                ..expected.iter().find(|field| field.name == found.name).unwrap_or(found).clone()
            });
            let planned: Vec<_> = planned.collect();
            expected.iter().try_for_each(|field| Field::find(&planned, &field.name).map(drop)).map_err(Error::job)?;
            self.planned = planned.clone();
            return Ok(planned);
        };
        let fields = sink.plan(incoming)?;
        let key = if sink.key().is_empty() { &incoming.key } else { sink.key() };
        let key = if key.iter().all(|name| Field::find(&fields, name).is_ok()) { key.to_vec() } else { Vec::new() };
        *lock(&self.sides) = Some(Sides::new(settings.clone(), fields.clone(), key));
        self.planned = fields.clone();
        Ok(fields)
    }

    fn has_type(&self, column: usize, native: &NativeType) -> bool {
        match &self.real {
            Some((_, sink)) => sink.has_type(column, native),
            None => matches!(self.planned[column].ty, Type::Struct(_)),
        }
    }

    fn begin(&self, _: &str, _: usize) -> Result<Box<dyn Load>> {
        let sides = lock(&self.sides);
        let Sides { fields, key, .. } = sides.as_ref().expect("a sink is planned before it begins");
        let at = |name: &String| Field::find(&self.planned, name).map_err(Error::fatal);
        let names = fields.iter().map(|field| &field.name);
        Ok(Box::new(Digesting {
            compared: names.filter(|name| !self.exempt.columns.contains(name)).map(at).collect::<Result<_>>()?,
            marker: self.exempt.marker.as_ref().map(at).transpose()?,
            key: key.iter().map(at).collect::<Result<_>>()?,
            fields: self.planned.clone(),
            is_found: self.real.is_none(),
            sides: self.sides.clone(),
            scratch: self.scratch.clone(),
        }))
    }

    fn was_published(&self, _: &str, _: usize) -> Result<bool> {
        Ok(false)
    }
}

struct Digesting {
    fields: Vec<Field>,
    /// Positions in `fields`.
    compared: Vec<usize>,
    key: Vec<usize>,
    marker: Option<usize>,
    is_found: bool,
    scratch: Arc<Scratch>,
    sides: Arc<Mutex<Option<Sides>>>,
}

impl Load for Digesting {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        let columns = batch.views(&self.fields);
        let value = |at: usize, row: usize| match columns[at].get(row) {
            // A file of JSON does not keep the two apart.
            Value::Json(text) if text.trim() == "null" => Value::Null,
            Value::Json(text) => Value::Json(normalised(&text).into()),
            value => value,
        };
        let is_marked = |row: &usize| {
            self.marker.is_some_and(|at| matches!(columns[at].get(*row), Value::Bool(true) | Value::Int(1)))
        };
        let naming = if self.key.is_empty() { &self.compared } else { &self.key };
        let (mut rows, mut spelling, mut name) = (Rows::default(), Vec::new(), Vec::new());
        for row in (0..batch.rows).filter(|row| !is_marked(row)) {
            spelling.clear();
            for at in &self.compared {
                let value = value(*at, row);
                value.write_text(&mut spelling);
                spelling.push(if matches!(value, Value::Null) { AFTER_NULL } else { AFTER_VALUE });
            }
            name.clear();
            let member = |at: &usize| (self.fields[*at].name.as_str().into(), value(*at, row));
            Value::Struct(naming.iter().map(member).collect()).write_json(&mut name);
            rows.push(&name, u128::from_le_bytes(Sha256::digest(&spelling).as_chunks().0[0]));
        }
        let stored = self.scratch.store(rows).context(|| "cannot write a temporary file")?;
        let (sides, is_found) = (self.sides.clone(), self.is_found);
        let add = move || {
            lock(&sides).as_mut().expect("a sink is planned before it begins").add(is_found, stored);
            Ok(Written::default())
        };
        Ok(Part { bytes: 0, write: Box::new(add) })
    }
}

/// A document without its spacing, escapes and order of members, which databases do not keep.
fn normalised(json: &str) -> String {
    let json = json.trim();
    if let Ok(mut members) = json_members(json) {
        members.sort();
        let members: Vec<_> =
            members.iter().map(|(name, value)| format!("{}:{}", serde_json::json!(name), normalised(value))).collect();
        format!("{{{}}}", members.join(","))
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        format!("[{}]", items.iter().map(|item| normalised(item.get())).collect::<Vec<_>>().join(","))
    } else {
        serde_json::from_str::<String>(json)
            .map_or_else(|_| json.to_owned(), |text| serde_json::json!(text).to_string())
    }
}
