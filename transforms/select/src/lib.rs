//! The `select` node: keeps, drops and renames columns. It reads none, so no value is copied.

use cofferdam_sdk::{Batch, Node, Output, Plan, Result};
use indexmap::IndexMap;

#[derive(serde::Deserialize)]
pub struct Config {
    keep: Option<Vec<String>>,
    #[serde(default)]
    drop: Vec<String>,
    #[serde(default)]
    rename: IndexMap<String, String>,
}

pub struct Select;

impl Node for Select {
    type Config = Config;

    fn plan(config: Config, plan: &mut Plan) -> Result<Self> {
        if let Some(keep) = &config.keep {
            for (at, name) in keep.iter().enumerate() {
                plan.field(name).map_err(|error| error.at(at).at("keep"))?;
            }
            for field in plan.input().to_vec() {
                if !keep.contains(&field.name) {
                    plan.drop(&field.name)?;
                }
            }
            let kept = keep.iter().filter(|name| !config.drop.contains(name));
            plan.order(kept.map(|name| config.rename.get(name).unwrap_or(name).clone()).collect());
        }
        for (at, name) in config.drop.iter().enumerate() {
            plan.drop(name).map_err(|error| error.at(at).at("drop"))?;
        }
        for (old, new) in &config.rename {
            plan.rename(old, new).map_err(|error| error.at(old).at("rename"))?;
        }
        Ok(Self)
    }

    fn process(&mut self, _: Batch) -> Result<Output> {
        Ok(Output::default())
    }
}

cofferdam_sdk::export!(Select);

#[cfg(test)]
mod tests {
    use cofferdam_sdk::testing::{Harness, json};

    use super::Select;

    const INPUT: &[(&str, &str)] = &[("a", "int64"), ("b", "string"), ("c", "bool")];

    #[test]
    fn keep_orders_and_names_can_be_swapped() {
        let config = json!({ "keep": ["c", "a"], "rename": { "a": "c", "c": "a" } });
        let result =
            Harness::<Select>::new(config, INPUT).unwrap().run(json!([{ "a": 1, "b": "x", "c": true }])).unwrap();
        assert_eq!(result.json().to_string(), r#"[{"a":true,"c":1}]"#);
    }

    #[test]
    fn a_rename_never_overwrites_another_column() {
        let error = Harness::<Select>::new(json!({ "rename": { "a": "b" } }), INPUT).err().unwrap();
        assert_eq!(error.message(), "the column name \"b\" stands twice");
    }
}
