use cofferdam_sdk::{Input, NoConfig, Plan, Result, Row, RowNode, Type, Written};

struct Words {
    note: Input,
    words: Written,
}

impl RowNode for Words {
    /// For settings, put a struct that derives `serde::Deserialize` here.
    type Config = NoConfig;

    /// Declares what the node reads and writes.
    fn plan(_: NoConfig, plan: &mut Plan) -> Result<Self> {
        let note = plan.read_as("note", &Type::String)?;
        let words = plan.write("words", Type::Int64);
        Ok(Self { note, words })
    }

    /// Maps one row. An error makes that row dirty.
    fn row(&mut self, row: &mut Row) -> Result<()> {
        let note = row.str(self.note);
        row.set(self.words, note.map(|note| note.split_whitespace().count()))
    }
}

cofferdam_sdk::export!(Words);

#[cfg(test)]
mod tests {
    use cofferdam_sdk::testing::{Harness, json};

    #[test]
    fn counts_words() {
        let mut node = Harness::<super::Words>::new(json!({}), &[("note", "string")]).unwrap();
        let rows = node.run(json!([{ "note": "two  words" }, {}])).unwrap().json();
        assert_eq!(rows[0]["words"], 2);
        assert!(rows[1]["words"].is_null());
    }
}
