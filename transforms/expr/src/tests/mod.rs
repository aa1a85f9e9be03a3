//! What a comparison with PostgreSQL cannot show: result types, messages, limits and additions.
//! `tests/expressions/` holds that comparison.

mod node;
mod properties;
mod values;

use cofferdam_sdk::Result;
use cofferdam_sdk::testing::{Harness, json};

use crate::Expressions;

/// 2026-01-31 12:00:00 UTC.
const NOW: i64 = 1_769_860_800_000_000;

const COLUMNS: &[(&str, &str)] = &[
    ("id", "int64"),
    ("amount", "decimal(10,2)"),
    ("note", "string"),
    ("at", "timestamp"),
    ("fine", "timestamp_ns"),
    ("big", "uint64"),
    ("tiny", "uint8"),
    ("doc", "json"),
    ("tags", "list<string>"),
    ("point", "struct<x: int32, Label: string>"),
    ("embedding", "vector(2)"),
    ("user", "string"),
    ("Name", "string"),
];

fn set(entries: serde_json::Value) -> Result<Harness<Expressions>> {
    Harness::new(json!({ "set": entries, "now": NOW, "params": {} }), COLUMNS)
}

fn filter(condition: &str) -> Result<Harness<Expressions>> {
    Harness::new(json!({ "filter": condition, "now": NOW, "params": {} }), COLUMNS)
}

/// The value and type of an expression for one sample row, or the message that refuses it.
fn evaluate(expression: &str) -> String {
    let mut node = match set(json!({ "x": expression })) {
        Ok(node) => node,
        Err(error) => return format!("refused: {}", error.message()),
    };
    let row = json!({
        "id": 7, "amount": "357.07", "note": "Grüße 10", "at": "2026-01-31 23:09:10.5",
        "fine": "2026-01-31 23:09:10.123456789", "big": u64::MAX, "tiny": 200, "doc": { "a": { "b": [1, "two"] } },
        "tags": ["a", "b"], "point": { "x": 3, "Label": "p" }, "embedding": [0.5, 1.5], "user": "u", "Name": "n",
    });
    let outcome = node.run(json!([row])).unwrap();
    match outcome.rejected.first() {
        Some(rejection) => format!("rejected: {}", rejection.reason),
        None => format!("{} {}", outcome.column("x").get(0), outcome.column("x").ty()),
    }
}

/// Checks lines of `expression => result`. A message need only start as given.
fn check(cases: &str) {
    let wrong = cases.trim().lines().filter_map(|line| {
        let (expression, expected) = line.trim().split_once(" => ").unwrap();
        let found = evaluate(expression);
        let is_message = expected.starts_with("refused: ") || expected.starts_with("rejected: ");
        (found != expected && !(is_message && found.starts_with(expected)))
            .then(|| format!("{line}\n   gave {found}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}
