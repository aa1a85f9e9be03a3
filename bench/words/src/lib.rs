//! The benchmark's function, through the SDK's row API.

mod function;

use cofferdam_sdk::{Input, NoConfig, Plan, Result, Row, RowNode, Type, Written};

struct Words {
    note: Input,
    words: Written,
    head: Written,
}

impl RowNode for Words {
    type Config = NoConfig;

    fn plan(_: NoConfig, plan: &mut Plan) -> Result<Self> {
        Ok(Self {
            note: plan.read_as("note", &Type::String)?,
            words: plan.write("words", Type::Int64),
            head: plan.write("head", Type::String),
        })
    }

    fn row(&mut self, row: &mut Row) -> Result<()> {
        let Some((words, head)) = row.str(self.note).map(function::describe) else { return Ok(()) };
        row.set(self.words, words)?;
        row.set(self.head, head)
    }
}

cofferdam_sdk::export!(Words);
