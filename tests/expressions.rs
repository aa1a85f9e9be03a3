//! `filter` and `set` beside a real PostgreSQL: the same expressions over the same rows must give
//! the same values, and fail for the same rows.

mod generate;

use std::fmt::Write;
use std::process::Command;

use serde_json::{Map, Value, json};

use self::generate::{COLUMNS, Generator};
use crate::project::{Outcome, Project};

const ROWS: usize = 32;
const ENTRIES_PER_JOB: usize = 60;

/// Runs `transforms` over `rows` and gives the rows that come out.
fn run(rows: &str, transforms: Value) -> Vec<Value> {
    let mut types: Map<_, _> = COLUMNS.iter().map(|column| (column.name.to_owned(), column.ty.into())).collect();
    types.extend([("n".into(), "int32".into()), ("entry".into(), "int32".into())]);
    let job = json!({
        "source": { "url": "rows.jsonl", "types": types },
        "transforms": transforms,
        "sink": { "url": "out.jsonl" },
        "dirty": { "limit": 1_000_000 },
    });
    let project = Project::new();
    project.write("rows.jsonl", rows).run(&format!("{job:#}")).succeeds().report();
    project.read("out.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The text of each expression's value for each row that did not fail.
///
/// One failing entry makes its whole row dirty, so every entry gets its own copy of the rows.
fn set_results(expressions: &[String], rows: &[String]) -> Vec<Value> {
    let mut results = Vec::new();
    for (job, expressions) in expressions.chunks(ENTRIES_PER_JOB).enumerate() {
        let (mut input, mut entries) = (String::new(), Map::new());
        for (entry, expression) in (job * ENTRIES_PER_JOB..).zip(expressions) {
            rows.iter().for_each(|row| writeln!(input, "{{\"entry\": {entry}, {row}}}").unwrap());
            entries.insert(format!("e{entry}"), format!("case when entry = {entry} then {expression} end").into());
        }
        let texts: Vec<_> = entries.keys().map(|name| format!("{name}::text")).collect();
        let result = json!({ "set": { "result": format!("coalesce({})", texts.join(", ")) } });
        let output = run(&input, json!([{ "set": entries }, result]));
        results
            .extend(output.iter().map(|row| json!({ "entry": row["entry"], "n": row["n"], "result": row["result"] })));
    }
    results
}

/// Runs `script` where the table `sample` holds `rows`, and gives what it prints.
fn postgres(rows: &[String], script: &str) -> String {
    let columns: Vec<_> = COLUMNS.iter().map(|column| format!("{} {}", column.name, column.postgres)).collect();
    let rows: Vec<_> = rows.iter().map(|row| format!("{{{row}}}")).collect();
    let project = Project::new();
    let table = format!(
        "create temp table sample (n int, {});
        insert into sample select * from json_populate_recordset(null::sample, $json$[{}]$json$);",
        columns.join(", "),
        rows.join(",")
    );
    project.write("script.sql", table + script);
    let url = std::env::var("COFFERDAM_TEST_POSTGRES").expect("run this with `cargo xtask test`");
    let mut psql = Command::new("psql");
    psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", &url, "-f"]).arg(project.path("script.sql"));
    Outcome::of(psql.env("PGCLIENTENCODING", "UTF8")).succeeds().stdout
}

/// Checks the expressions on ordinary rows, whose batches take the fast paths, and on extreme ones.
fn compare(expressions: &[String]) {
    for extreme in [false, true] {
        let rows = Generator::new().rows(ROWS, extreme);
        let script = format!(
            "create temp table expressions as
                select ordinality - 1 as entry, value as expression
                from json_array_elements_text($json${}$json$) with ordinality;
            create temp table ours as
                select * from json_to_recordset($json${}$json$) as (entry int, n int, result text);
            {}",
            json!(expressions),
            json!(set_results(expressions, &rows)),
            include_str!("expressions/differences.sql")
        );
        let differences = postgres(&rows, &script);
        assert!(differences.is_empty(), "\n{differences}");
    }
}

#[test]
fn generated_expressions_agree_with_postgresql() {
    let mut generator = Generator::new();
    compare(&(0..600).map(|_| generator.any_expression()).collect::<Vec<_>>());
}

#[test]
fn every_shared_function_agrees_with_postgresql() {
    let lines =
        include_str!("expressions/shared.txt").lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
    compare(&lines.map(str::to_owned).collect::<Vec<_>>());
}

#[test]
fn filters_keep_the_rows_that_postgresql_keeps() {
    let rows = Generator::new().rows(500, true);
    let input: String = rows.iter().map(|row| format!("{{\"entry\": 0, {row}}}\n")).collect();
    for condition in [
        "price > 0 and (word ilike '%a%' or flag)",
        "not (small in (1, 2, null)) or day < '2000-01-01'",
        "medium <> 0 and big / nullif(medium, -1) > 1 and stamp is not null",
    ] {
        let kept: String =
            run(&input, json!([{ "filter": condition }])).iter().map(|row| format!("{}\n", row["n"])).collect();
        assert!(!kept.is_empty());
        assert_eq!(kept, postgres(&rows, &format!("select n from sample where {condition} order by n")), "{condition}");
    }
}

/// The component's stack is smaller than that of a native test.
#[test]
fn deep_expressions_are_refused_within_the_sandbox() {
    let nested = |open: &str, close: &str, depth| format!("{}a{}", open.repeat(depth), close.repeat(depth));
    let run = |expression: &str| {
        let transforms = json!([{ "set": { "b": expression } }]);
        let job = json!({ "source": { "url": "in.csv" }, "transforms": transforms, "sink": { "url": "out.csv" } });
        Project::new().write("in.csv", "a\n1\n").run(&job.to_string())
    };
    for allowed in [nested("abs(1 + ", ")", 30), nested("coalesce(", ")", 63), nested("", " + 1", 399)] {
        run(&allowed).succeeds();
    }
    for deep in [nested("(", ")", 5000), nested("- ", "", 1900), nested("", " + 1", 1999), nested("", "::int", 990)] {
        run(&deep).exits(2, &["nests too deeply"]);
    }
    for unsupported in
        [format!("array[{}]", nested("", " + 1", 1990)), format!("f({}) over ()", nested("", " !", 1990))]
    {
        run(&unsupported).exits(2, &["not supported"]);
    }
}
