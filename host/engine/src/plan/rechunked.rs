//! An upsert of chunks, which must not leave behind those that a row no longer has.

use std::sync::{Arc, Mutex};

use cofferdam_core::{
    Batch, ByPart, Changes, Error, Field, Follower, Incoming, Load, Operation, Part, Rejection, Result, Sink, Value,
    Written, lock, view,
};

use super::{Pipeline, Values};

/// Writes as a job that follows does: a row's first chunk deletes all its old ones. Each batch is
/// committed on its own, which does no harm, since writing it again gives the same.
struct Rechunked {
    sink: Box<dyn Sink>,
    columns: Arc<Columns>,
    follower: Option<Arc<Mutex<Box<dyn Follower>>>>,
}

struct Columns {
    fields: Vec<Field>,
    /// The key without the ordinals.
    by: Vec<usize>,
    ordinals: Vec<usize>,
}

impl Pipeline {
    /// For an upsert into a target that exists. It changes nothing unless a node cuts rows into chunks.
    pub(crate) fn replacing_chunks(self) -> Result<Self> {
        let is_ordinal = |at: &usize| match &self.routes[*at].values {
            Values::Column(name, _) => self.chain.stages.iter().any(|stage| stage.ordinal.as_ref() == Some(name)),
            _ => false,
        };
        let fields: Vec<_> = self.routes.iter().map(|route| route.to.clone()).collect();
        let key = self.sink.key().iter().filter_map(|name| Field::find(&fields, name).ok());
        let (ordinals, by): (Vec<_>, Vec<_>) = key.partition(is_ordinal);
        if ordinals.is_empty()
            || by.is_empty()
            || self.sink.deletes_by_part() == ByPart::No
            || self.sink.columns()?.is_none()
        {
            return Ok(self);
        }
        let sink = Rechunked { sink: self.sink, columns: Arc::new(Columns { fields, by, ordinals }), follower: None };
        Ok(Self { sink: Box::new(sink), ..self })
    }
}

impl Sink for Rechunked {
    fn plan(&mut self, incoming: &Incoming) -> Result<Vec<Field>> {
        self.sink.plan(incoming)
    }

    fn takes_many_units(&self) -> bool {
        self.sink.takes_many_units()
    }

    fn start(&mut self, run: &str, resumed: bool) -> Result<()> {
        self.sink.start(run, resumed)?;
        self.follower = Some(Arc::new(Mutex::new(self.sink.follow()?)));
        Ok(())
    }

    fn begin(&self, _: &str, _: usize) -> Result<Box<dyn Load>> {
        Ok(Box::new(Replacing(
            self.columns.clone(),
            self.follower.clone().expect("a sink is started before it begins"),
        )))
    }

    fn was_published(&self, _: &str, _: usize) -> Result<bool> {
        Ok(true)
    }

    fn complete(&self, run: &str) -> Result<()> {
        self.sink.complete(run)
    }

    fn clear(&self, run: &str) -> Result<()> {
        self.sink.clear(run)
    }
}

struct Replacing(Arc<Columns>, Arc<Mutex<Box<dyn Follower>>>);

impl Load for Replacing {
    fn encode(&self, batch: &Batch) -> Result<Part> {
        let (columns, follower) = (self.0.clone(), self.1.clone());
        let ordinals: Vec<_> =
            columns.ordinals.iter().map(|at| view(&batch.columns[*at], &columns.fields[*at].ty)).collect();
        let is_first = |row: &u32| ordinals.iter().all(|it| it.get(*row as usize) == Value::Int(0));
        let first: Vec<_> = (0..batch.rows as u32).filter(is_first).collect();
        let (deletes, keys) = (first.len(), batch.take(&first)?);
        let mut operations = vec![Operation::Delete; deletes];
        operations.resize(deletes + batch.rows, Operation::Update);
        let batch = Batch::concat(&[keys.only(&columns.by, &columns.fields), batch.clone()])?;
        let bytes = batch.bytes();
        let write = move || {
            let refused = lock(&follower).apply(&Changes { batch, operations, by: &columns.by })?;
            let of_row = |Rejection { row, reason }| match row.checked_sub(deletes as u32) {
                Some(row) => Ok(Rejection { row, reason }),
                None => Err(Error::fatal(format!("cannot delete a row's old chunks: {reason}"))),
            };
            Ok(Written { ignored: 0, refused: refused.into_iter().map(of_row).collect::<Result<_>>()? })
        };
        Ok(Part { bytes, write: Box::new(write) })
    }
}
