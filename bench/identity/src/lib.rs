//! Takes in every column and returns all its bytes, to show what crossing the sandbox costs.

use cofferdam_sdk::{Batch, Input, NoConfig, Node, Output, Plan, Result, Written};

struct Identity(Vec<(Input, Written)>);

impl Node for Identity {
    type Config = NoConfig;

    fn plan(_: NoConfig, plan: &mut Plan) -> Result<Self> {
        let columns =
            plan.input().to_vec().into_iter().map(|field| Ok((plan.read(&field.name)?, plan.write_field(field))));
        columns.collect::<Result<_>>().map(Self)
    }

    fn process(&mut self, mut batch: Batch) -> Result<Output> {
        let mut output = Output::default();
        for (input, written) in &self.0 {
            output.set(*written, batch.take(*input));
        }
        Ok(output)
    }
}

cofferdam_sdk::export!(Identity);
