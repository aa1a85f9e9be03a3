//! How a node declares what it will do.

use cofferdam_types::NodePlan;

use crate::{Field, Result, Type};

/// A column that the node reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input(pub(crate) usize);

/// A column that the node writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written(pub(crate) usize);

/// The columns that a node is offered, and its declarations about them.
#[derive(Debug)]
pub struct Plan {
    input: Vec<Field>,
    pub(crate) read_types: Vec<Type>,
    pub(crate) declared: NodePlan,
}

impl Plan {
    pub(crate) fn new(input: Vec<Field>) -> Self {
        Self { input, read_types: Vec::new(), declared: NodePlan { deterministic: true, ..NodePlan::default() } }
    }

    /// The columns that the node may see.
    pub fn input(&self) -> &[Field] {
        &self.input
    }

    /// The input column `name`, or an error that suggests the nearest one.
    pub fn field(&self, name: &str) -> Result<&Field> {
        Ok(&self.input[Field::find(&self.input, name)?])
    }

    /// Asks for a column. Those that are not asked for never enter the node's memory.
    pub fn read(&mut self, name: &str) -> Result<Input> {
        if let Some(input) = self.already_read(name) {
            return Ok(input);
        }
        self.read_types.push(self.field(name)?.ty.clone());
        self.declared.reads.push(name.to_owned());
        Ok(Input(self.read_types.len() - 1))
    }

    /// Asks for a column that must have the type `ty`.
    pub fn read_as(&mut self, name: &str, ty: &Type) -> Result<Input> {
        let found = &self.field(name)?.ty;
        if found != ty {
            return Err(format!(
                "column `{name}` is {found}, not {ty}; cast it in a `set` node, or give a file source `types: {{ {name}: \"{ty}\" }}`"
            )
            .into());
        }
        self.read(name)
    }

    pub(crate) fn already_read(&self, name: &str) -> Option<Input> {
        self.declared.reads.iter().position(|read| read == name).map(Input)
    }

    /// Declares an output column. It replaces the column of that name, or is appended.
    pub fn write(&mut self, name: &str, ty: Type) -> Written {
        self.write_field(Field::new(name, ty))
    }

    /// Like [`Plan::write`], for a column that may be declared free of NULLs.
    pub fn write_field(&mut self, field: Field) -> Written {
        self.declared.writes.push(field);
        Written(self.declared.writes.len() - 1)
    }

    /// Leaves an input column out of the output.
    pub fn drop(&mut self, name: &str) -> Result<()> {
        self.field(name)?;
        self.declared.drops.push(name.to_owned());
        Ok(())
    }

    pub fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        self.field(old)?;
        self.declared.renames.push((old.to_owned(), new.to_owned()));
        Ok(())
    }

    /// Moves these output columns to the front, in this order.
    pub fn order(&mut self, names: Vec<String>) {
        self.declared.order = names;
    }

    /// Declares that a row may give no output.
    pub fn filters(&mut self) {
        self.declared.filters = true;
    }

    /// Declares that a row may give several.
    pub fn fans_out(&mut self) {
        self.declared.fans_out = true;
    }

    /// Declares that the same row may give different results.
    pub fn nondeterministic(&mut self) {
        self.declared.deterministic = false;
    }
}
