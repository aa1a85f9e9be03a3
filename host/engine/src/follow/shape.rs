//! The columns of a table as a job follows them, which need not be those that it has now.

use std::sync::{Arc, Mutex};

use cofferdam_core::{
    Batch, Error, Field, NativeType, Reader, Rejection, Result, Source, Split, Type, can_cast, cast, lock, shaped,
};
use serde::{Deserialize, Serialize};

use crate::plan::remade;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Shape {
    pub columns: Vec<ShapeColumn>,
    pub key: Vec<String>,
    /// The source's columns that are left out. None of them is another one under a new name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ShapeColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    pub nullable: bool,
    pub native: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignored: Option<Ignored>,
}

/// What has happened to a column in the source, but not in the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ignored {
    Dropped,
    RenamedTo(String),
}

impl ShapeColumn {
    pub fn new(field: &Field, native: Option<NativeType>) -> Self {
        let Field { name, ty, nullable } = field.clone();
        Self { name, ty, nullable, native: native.map(|native| native.name), id: None, ignored: None }
    }

    /// What the source calls it now, if it has it.
    pub fn source_name(&self) -> Option<&String> {
        match &self.ignored {
            None => Some(&self.name),
            Some(Ignored::RenamedTo(name)) => Some(name),
            Some(Ignored::Dropped) => None,
        }
    }

    pub fn spelled_type(&self) -> String {
        self.native.clone().unwrap_or_else(|| self.ty.to_string())
    }
}

impl Shape {
    pub fn of(source: &dyn Source, ids: &[(String, u32)]) -> Self {
        let column = |(at, field): (usize, &Field)| ShapeColumn {
            id: ids.iter().find(|(name, _)| *name == field.name).map(|(_, id)| *id),
            ..ShapeColumn::new(field, source.native(at))
        };
        let columns = source.fields().iter().enumerate().map(column).collect();
        Self { columns, key: source.key().to_vec(), held: Vec::new() }
    }

    pub fn fields(&self) -> Vec<Field> {
        let field = |it: &ShapeColumn| Field { name: it.name.clone(), ty: it.ty.clone(), nullable: it.nullable };
        self.columns.iter().map(field).collect()
    }

    /// Notes what the log tells of a column, which the catalogue cannot show. Answers whether that is news.
    pub fn note(&mut self, name: &str, fate: Ignored) -> bool {
        // A statement may write a name in any letter case.
        let is_meant = |other: &String| other.to_lowercase() == name.to_lowercase();
        // What was taken for a rename may turn out to have been a drop.
        let was_guessed = fate == Ignored::Dropped && !self.held.iter().any(is_meant);
        let has_name = |it: &&mut ShapeColumn| {
            it.source_name().is_some_and(|now| is_meant(now) || (was_guessed && is_meant(&it.name)))
        };
        self.columns.iter_mut().find(has_name).map(|column| column.ignored = Some(fate)).is_some()
    }

    /// For each column, the one of `found` that can give its values.
    pub fn find_in(&self, found: &[Field]) -> Vec<Option<usize>> {
        let find = |column: &ShapeColumn| {
            let named = |name: &String| found.iter().position(|field| field.name == *name);
            let at = named(column.source_name()?).or_else(|| named(&column.name))?;
            (found[at].ty == column.ty || can_cast(&found[at].ty, &column.ty)).then_some(at)
        };
        self.columns.iter().map(find).collect()
    }

    /// The columns that should be among `found`, and are not.
    pub fn lacking_in(&self, found: &[Field]) -> Vec<&str> {
        let columns = self.columns.iter().zip(self.find_in(found));
        columns.filter(|(it, at)| at.is_none() && it.source_name().is_some()).map(|(it, _)| it.name.as_str()).collect()
    }
}

/// For each of `fields`, its position and type in a batch, or `None` for NULLs.
pub(super) type Picks = Vec<Option<(usize, Type)>>;

/// A value that does not fit is NULL, and its row is added to `rejected`.
pub(super) fn conform(batch: &Batch, picks: &Picks, fields: &[Field], rejected: &mut Vec<Rejection>) -> Batch {
    let column = |(pick, field): (&Option<(usize, Type)>, &Field)| match pick {
        Some((at, ty)) => cast(&batch.columns[*at], ty, &Field { nullable: true, ..field.clone() }, rejected),
        None => Batch::nulls(std::slice::from_ref(field), batch.rows).columns.remove(0),
    };
    Batch { rows: batch.rows, columns: picks.iter().zip(fields).map(column).collect() }
}

/// What planning has asked of a column.
#[derive(Clone, Copy, Default)]
pub(super) struct Asked {
    pub is_interpreted: bool,
    pub keeps_shape: bool,
}

/// A source with the columns of a shape. Without a table to read it serves only to plan.
pub(super) struct Shaped {
    fields: Vec<Field>,
    natives: Vec<Option<NativeType>>,
    key: Vec<String>,
    pub asked: Arc<Mutex<Vec<Asked>>>,
    table: Option<Table>,
}

/// A table, and where it has each column of the shape.
type Table = (Box<dyn Source>, Vec<Option<usize>>);

impl Shaped {
    pub fn new(shape: &Shape, system: &'static str) -> Self {
        let native = |column: &ShapeColumn| column.native.clone().map(|name| NativeType { system, name });
        Self { natives: shape.columns.iter().map(native).collect(), key: shape.key.clone(), ..Self::of(shape.fields()) }
    }

    pub fn of(fields: Vec<Field>) -> Self {
        let (natives, asked) = (vec![None; fields.len()], Arc::new(Mutex::new(vec![Asked::default(); fields.len()])));
        Self { fields, natives, key: Vec::new(), asked, table: None }
    }

    pub fn reading(shape: &Shape, system: &'static str, mut table: Box<dyn Source>) -> Result<Self> {
        if let Some(name) = shape.lacking_in(table.fields()).first() {
            return Err(Error::fatal(format!("the column `{name}` has changed")));
        }
        let positions = shape.find_in(table.fields());
        for (column, at) in shape.columns.iter().zip(&positions) {
            at.filter(|at| table.fields()[*at].ty != column.ty).into_iter().for_each(|at| table.will_interpret(at));
        }
        Ok(Self { table: Some((table, positions)), ..Self::new(shape, system) })
    }

    fn table(&self) -> Result<&Table> {
        self.table.as_ref().ok_or_else(|| Error::fatal("a log is not read in splits"))
    }

    fn tell_table(&mut self, column: usize, tell: impl FnOnce(&mut dyn Source, usize)) {
        if let Some((table, positions)) = &mut self.table
            && let Some(at) = positions[column]
        {
            tell(&mut **table, at);
        }
    }
}

impl Source for Shaped {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn key(&self) -> &[String] {
        &self.key
    }

    fn native(&self, column: usize) -> Option<NativeType> {
        self.natives[column].clone()
    }

    fn will_interpret(&mut self, column: usize) {
        lock(&self.asked)[column].is_interpreted = true;
        self.tell_table(column, |table, at| table.will_interpret(at));
    }

    fn keep_shape(&mut self, column: usize) {
        lock(&self.asked)[column].keeps_shape = true;
        self.fields[column].ty = shaped(&self.fields[column].ty);
        self.tell_table(column, |table, at| table.keep_shape(at));
    }

    fn splits(&self) -> Result<Vec<Split>> {
        self.table()?.0.splits()
    }

    fn open(&self, split: &Split) -> Result<Box<dyn Reader>> {
        let ((table, positions), fields) = (self.table()?, self.fields.clone());
        let picks: Picks = positions.iter().map(|at| at.map(|at| (at, table.fields()[at].ty.clone()))).collect();
        let remake = move |batch: &Batch, rejected: &mut _| conform(batch, &picks, &fields, rejected);
        Ok(remade(table.open(split)?, table.fields().to_vec(), remake))
    }
}
