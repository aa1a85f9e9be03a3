//! The one transform that every language must get right, and the rows that it is given.
//!
//! - It logs `started` when an instance starts, if its instances are meant to last.
//! - A row whose `id` is 3 modulo 7 is left out. Of the others, one whose `id` is 5 modulo 101 is
//!   dirty, with the reason `unlucky ID`.
//! - A row whose `id` is a multiple of 5 gives three rows, and any other gives one. `part` counts them.
//! - Each column is copied to a new one, named with `_copy`, by way of the language's own values.
//! - `words` counts the words of `note`, `total` sums `numbers`, and `label` is the config's `prefix`
//!   and then the `name` of `place`. `price` is negated if `id` is even, and otherwise not set.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use cofferdam_core::types::json_members;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

use crate::project::Project;

const BATCHES: usize = 300;
const PREFIX: &str = "«\"\\\n😀";

/// A column's name, its type, and its values as cofferdam writes them in JSON, apart by ` | `.
const COLUMNS: &str = include_str!("columns.txt");

fn columns() -> impl Iterator<Item = (&'static str, &'static str, Vec<&'static str>)> {
    COLUMNS.lines().map(|line| {
        let mut parts = line.split(" | ");
        (parts.next().unwrap(), parts.next().unwrap(), parts.chain(["null"]).collect())
    })
}

fn types() -> Vec<(String, &'static str)> {
    let listed = columns().map(|(name, ty, _)| (name, ty));
    [("id", "int64"), ("note", "string")].into_iter().chain(listed).map(|(name, ty)| (name.to_owned(), ty)).collect()
}

fn mapping(types: impl IntoIterator<Item = (String, &'static str)>) -> Value {
    types.into_iter().collect()
}

/// The columns that the transform adds, for a node that cannot declare them itself.
fn adds() -> Value {
    let copies = types().into_iter().map(|(name, ty)| (name + "_copy", ty));
    let own = [("words", "int64"), ("total", "int64"), ("label", "string"), ("part", "int8")];
    mapping(copies.chain(own.map(|(name, ty)| (name.to_owned(), ty))))
}

/// Each value as its JSON text, so that no digit is lost in comparing.
type Row = BTreeMap<String, String>;

/// The input, as one file for each batch, and the one right result.
#[derive(Default)]
struct Suite {
    files: Vec<String>,
    written: Vec<Row>,
    reasons: Vec<String>,
    counts: [u64; 6],
}

static SUITE: LazyLock<Suite> = LazyLock::new(|| {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut below = |bound: usize| random.next_u32() as usize % bound;
    let (mut suite, columns) = (Suite::default(), columns().collect::<Vec<_>>());
    for _ in 0..BATCHES {
        let most = [1, 4, 10, 20, 90][below(5)];
        // The last of a column's values is NULL. Without any, a batch has no validity buffer.
        let without_nulls = usize::from(below(4) == 0);
        let mut file = String::new();
        for _ in 0..=below(most) {
            let values = columns.iter().map(|(name, _, values)| (*name, values[below(values.len() - without_nulls)]));
            let mut row: Row = values.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            let longest = if below(20) == 0 { 8000 } else { 10 };
            let note = (below(9) > 0).then(|| " größe  a 😀".repeat(below(longest)));
            row.extend([("id".into(), suite.counts[0].to_string()), ("note".into(), json!(note).to_string())]);
            let members: Vec<_> = types().iter().map(|(name, _)| format!("\"{name}\":{}", row[name])).collect();
            file += &format!("{{{}}}\n", members.join(","));
            suite.expect(row);
        }
        suite.files.push(file);
    }
    suite
});

impl Suite {
    fn expect(&mut self, mut row: Row) {
        let [read, added, written, filtered, dirty, _] = &mut self.counts;
        let id = std::mem::replace(read, *read + 1);
        if id % 7 == 3 {
            *filtered += 1;
            return;
        } else if id % 101 == 5 {
            *dirty += 1;
            return self.reasons.push(format!("unlucky {id}"));
        }
        let value = |name: &str| serde_json::from_str::<Value>(&row[name]).unwrap();
        let new = [
            ("words", json!(value("note").as_str().map(|note| note.split_whitespace().count()))),
            ("total", json!(value("numbers").as_array().map(|all| all.iter().filter_map(Value::as_i64).sum::<i64>()))),
            ("label", json!(value("place")["name"].as_str().map(|name| format!("{PREFIX}{name}")))),
        ];
        row.extend(row.clone().into_iter().map(|(name, value)| (name + "_copy", value)));
        row.extend(new.map(|(name, value)| (name.to_owned(), value.to_string())));
        let price = row.get_mut("price").unwrap();
        if id % 2 == 0 && !["null", "0.00"].contains(&price.as_str()) {
            *price = price.strip_prefix('-').map_or(format!("-{price}"), str::to_owned);
        }
        let parts = if id % 5 == 0 { 3 } else { 1 };
        (*added, *written) = (*added + parts - 1, *written + parts);
        for part in 0..parts {
            row.insert("part".into(), part.to_string());
            self.written.push(row.clone());
        }
    }
}

/// A node that does the transform.
pub struct Subject {
    /// Its entry in `transforms`.
    node: Value,
    /// Whether one instance must last through all the batches. The engine replaces one that runs out
    /// of memory, which would otherwise hide a leak.
    lasts: bool,
}

impl Subject {
    pub fn component(path: &Path, memory: &str) -> Self {
        let wasm = json!({ "path": path, "config": { "prefix": PREFIX } });
        Self { node: json!({ "wasm": wasm, "limits": { "memory": memory } }), lasts: true }
    }

    pub fn command(path: &Path, memory: &str) -> Self {
        let mut node = Self::component(path, memory).node;
        node["wasm"]["adds"] = adds();
        Self { node, lasts: false }
    }

    /// `kind` is `js` or `python`.
    pub fn script(kind: &str, code: &str, memory: &str) -> Self {
        Self { node: json!({ kind: { "code": code, "adds": adds() }, "limits": { "memory": memory } }), lasts: true }
    }

    /// CPython's component leaks its results, so the sandbox replaces its instances on purpose.
    pub fn renewed(self) -> Self {
        Self { lasts: false, ..self }
    }
}

#[track_caller]
pub fn check(subject: &Subject) {
    let project = Project::new();
    for (at, file) in SUITE.files.iter().enumerate() {
        project.write(&format!("in/{at:03}.jsonl"), file);
    }
    let job = json!({
        "params": { "prefix": PREFIX },
        "source": { "url": "in/*.jsonl", "types": mapping(types()) },
        "transforms": [subject.node],
        "sink": { "url": "out.jsonl" },
        "dirty": { "limit": "100%" },
        "concurrency": 1,
    });
    let outcome = project.run(&format!("{job:#}")).succeeds();

    let dirty = project.dirty();
    let mut reasons = dirty.iter().map(|row| row["reason"].as_str().unwrap());
    for expected in &SUITE.reasons {
        let reason = reasons.next().unwrap_or("no dirty row");
        assert!(reason.contains(expected), "expected `{expected}`, found: {reason}");
    }
    assert_eq!(outcome.counts(), SUITE.counts, "{:?}", reasons.next());
    let output = project.read("out.jsonl");
    assert_eq!(output.lines().count(), SUITE.written.len());
    for (line, expected) in output.lines().zip(&SUITE.written) {
        let members = json_members(line).unwrap();
        assert_eq!(members.len(), expected.len());
        for (name, value) in members {
            // A script parses a document, so its copy has the same numbers, but not their spelling.
            let value = if name == "document_copy" { &value.replace("[1.1,", "[1.10,") } else { value };
            assert_eq!(value, expected[&*name], "column `{name}` of row {}", expected["id"]);
        }
    }
    if subject.lasts {
        assert_eq!(outcome.stderr.matches("] started").count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn the_rows_hold_every_type_and_outweigh_the_memory_limits() {
    use cofferdam_core::Type;

    let wit = include_str!("../../wit/transform.wit");
    let cases = wit.split("variant data-type {").nth(1).unwrap().split('}').next().unwrap();
    let cases = cases.lines().filter(|line| !line.contains("///")).flat_map(|line| line.matches(',')).count();
    let kinds = types().into_iter().map(|(_, ty)| std::mem::discriminant(&ty.parse::<Type>().unwrap()));
    assert_eq!(kinds.collect::<std::collections::HashSet<_>>().len(), cases);
    assert!(SUITE.files.iter().map(String::len).sum::<usize>() > 12 << 20);
}
