//! Job files, parameters, and the commands that only look: `check`, `preview` and `schema`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use crate::project::{Outcome, Project};

const PEOPLE: &str = "id,name,amount\n1,Ann,1.10\n2,O'Neil,20.00\n3,,-3.50\n";

fn people() -> Project {
    let project = Project::new();
    project.write("in.csv", PEOPLE);
    project
}

fn job(transforms: &str) -> String {
    format!("source: {{ url: in.csv }}\nsink: {{ url: '-', format: csv }}\ntransforms:\n{transforms}")
}

#[test]
fn a_mistake_points_at_its_line_and_touches_nothing() {
    let mistakes: &[(&str, &[&str])] = &[
        ("  - filter: id > 0\n  - replce: {}", &["no setting `replce`; did you mean `replace`?", "job.yaml:5:5"]),
        (
            "  - replace:\n      rules:\n        - { field: nme, find: a, with: b }",
            &["no column `nme`; did you mean `name`?", "job.yaml:6:13"],
        ),
        ("  - replace: { rules: [{ field: id, find: a, with: b }] }", &["`id` is int64", "types: { id: \"string\" }"]),
        ("  - replace: { rules: [{ field: name, find: a }] }", &["`with` is missing", "job.yaml:4"]),
        ("  - set:\n      a: id\n      b: amont * 2", &["did you mean `amount`?", "job.yaml:6:7"]),
        ("  - select: { keep: [id, nam] }", &["did you mean `name`?", "job.yaml:4:26"]),
        ("  - filter: id > 0\n    select: { keep: [id] }", &["cannot be both `filter` and `select`"]),
        ("  - filter: id > 0\n    limits: { memory: 64 }", &["write it with a unit", "job.yaml:5:15"]),
        ("  - filter: id > 0\n    columns: [idd]", &["did you mean `id`?", "job.yaml:5:15"]),
        ("  - filter: id > ${n}", &["no parameter `n`", "job.yaml:4:5"]),
        ("  - filter: id > 0\n\tname: x", &["not valid YAML", "found a tab", "job.yaml:4"]),
        ("  - filter: id > 0\n    filter: id > 1", &["not valid YAML", "duplicate"]),
        ("  - filter: id > 0\ndirty: { limit: 0.5 }", &["neither a count of rows", "job.yaml:5:10"]),
    ];
    for (transforms, words) in mistakes {
        let project = people();
        assert_eq!(project.run(&job(transforms)).exits(2, words).report()["status"], "failed");
        project.cofferdam(&["check", "job.yaml"]).exits(2, words);
        assert_eq!(project.names(), ["in.csv", "job.yaml"]);
    }
}

#[test]
fn text_that_looks_like_a_number_keeps_its_spelling() {
    let rules = "  - replace: { rules: [{ field: name, find: Ann, with: 007 }, { field: name, find: 007, with: 1.10 }, { field: name, find: O, with: no }] }";
    assert_eq!(people().run(&job(rules)).succeeds().stdout, "id,name,amount\n1,1.10,1.10\n2,no'Neil,20.00\n3,,-3.50\n");
}

#[test]
fn a_job_saved_on_windows_runs() {
    let text = format!("\u{feff}{}", job("  - filter: id = 1\n").replace('\n', "\r\n"));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(
            people().write("job.yaml", bytes).cofferdam(&["run", "job.yaml"]).succeeds().stdout,
            "id,name,amount\n1,Ann,1.10\n"
        );
    }
}

#[test]
fn a_parameter_is_always_a_value() {
    let project = people();
    let transforms = "  - filter: name = '${who}' or name = ${who}\n  - replace: { rules: [{ field: name, find: (?<a>A), with: '${a}${a}', regex: true }] }";
    project.write("job.yaml", format!("params: {{ who: Ann, n: 2 }}\nconcurrency: ${{n}}\n{}", job(transforms)));
    let run = |param: &str| project.cofferdam(&["run", "job.yaml", "-p", param]);
    assert_eq!(run("n=1").succeeds().stdout, "id,name,amount\n1,AAnn,1.10\n");
    assert_eq!(run("who=O'Neil").succeeds().stdout, "id,name,amount\n2,O'Neil,20.00\n");
    assert_eq!(run("who=x' or 'a' = 'a").succeeds().stdout, "id,name,amount\n");
    assert_eq!(run("who=${env:HOME}\nsink: x").succeeds().stdout, "id,name,amount\n");
    run("whoo=x").exits(2, &["no parameter `whoo`; did you mean `who`?"]);
}

#[test]
fn a_parameter_that_must_be_given_may_not_be_empty() {
    let project = people();
    let run = |declared: &str, param: &[&str]| {
        project.write("job.yaml", format!("params:\n  who: {declared}\n{}", job("  - filter: name = '${who}'")));
        project.cofferdam(&[&["run", "job.yaml"], param].concat())
    };
    run("", &[]).exits(2, &["`who` has no value"]);
    run("", &["-p", "who="]).exits(2, &["`who` must be given, and is empty", "job.yaml:2"]);
    assert_eq!(run("", &["-p", "who=Ann"]).succeeds().stdout, "id,name,amount\n1,Ann,1.10\n");
    assert_eq!(run("''", &["-p", "who="]).succeeds().stdout, "id,name,amount\n");
}

#[test]
fn paths_start_at_the_job_file() {
    let project = Project::new();
    project
        .write("jobs/in.csv", PEOPLE)
        .write("jobs/copy.yaml", "source: { url: '${env:NAME}.csv' }\nsink: { url: out/copy.csv }");
    Outcome::of(project.command(&["run", "jobs/copy.yaml"]).env("NAME", "in"))
        .exits(0, &["copy succeeded", "3 rows read, 3 written"]);
    assert_eq!(project.read("jobs/out/copy.csv"), PEOPLE);
    assert_eq!(project.names(), ["jobs"]);
}

#[test]
fn check_and_preview_show_the_plan_and_write_nothing() {
    let project = people();
    project.write(
        "job.yaml",
        "source: { url: in.csv }
transforms:
  - replace: { rules: [{ field: name, find: ann, with: Anna, case_sensitive: false }] }
    name: spell
  - filter: id <> 2
  - set: { share: 6 / (id - 3) }
  - select: { drop: [amount], rename: { name: who } }
sink: { url: out.parquet }",
    );
    insta::assert_snapshot!("check", project.cofferdam(&["check", "job.yaml"]).succeeds().stdout);
    insta::assert_snapshot!("preview", project.cofferdam(&["preview", "job.yaml"]).succeeds().stdout);
    assert_eq!(project.names(), ["in.csv", "job.yaml"]);
}

#[test]
fn the_schema_describes_every_section() {
    let schema: serde_json::Value =
        serde_json::from_str(&Project::new().cofferdam(&["schema"]).succeeds().stdout).unwrap();
    assert_eq!(schema["required"], serde_json::json!(["source", "sink"]));
    let node = &schema["definitions"]["NodeSettings"];
    assert_eq!(node["additionalProperties"], false);
    assert!(
        ["replace", "filter", "set", "select", "wasm", "columns", "limits"]
            .iter()
            .all(|key| node["properties"].get(key).is_some())
    );
}

#[test]
fn a_script_that_may_round_to_a_guessed_scale_is_pointed_out() {
    let script = "  - js: { code: 'export default row => ({ ...row, amount: row.amount * 1.19 })' }";
    people().run(&job(script)).exits(0, &["`amount` was guessed to be decimal(15,2)"]);
}

#[test]
fn a_column_that_starts_empty_still_gets_its_type() {
    let project = Project::new();
    project.write("in.csv", format!("note,n\n{}last,41\n", format!("{},\n", "x".repeat(98)).repeat(30_000)));
    let nodes = "[filter: n IS NOT NULL, js: { code: 'export default row => ({ ...row, n: row.n + 1 })' }]";
    project.run(&format!("source: {{ url: in.csv }}\ntransforms: {nodes}\nsink: {{ url: out.csv }}")).succeeds();
    assert_eq!(project.read("out.csv"), "note,n\nlast,42\n");
}

#[test]
fn a_number_past_an_empty_sample_does_not_reach_a_script_as_text() {
    let project = Project::new();
    project.write("in.csv", format!("note,n\n{}last,41\n", format!("{},\n", "x".repeat(998)).repeat(12_000)));
    let script = "js: { code: 'export default row => ({ ...row, m: row.n + 1 })', adds: { m: int64 } }";
    let run = |types: &str, node: &str| {
        let sink = "{ url: out.csv, mode: overwrite }";
        project.run(&format!("source: {{ url: in.csv, {types} }}\ntransforms: [{node}]\nsink: {sink}"))
    };
    run("", script).exits(1, &["line 12002", "types: { n: int64 }"]);
    let renamed = format!("select: {{ rename: {{ n: count }} }}, {}", script.replace("row.n ", "row.count "));
    run("", &renamed).exits(1, &["line 12002", "types: { n: int64 }"]);
    run("types: { n: int64 }", script).succeeds();
    assert!(project.read("out.csv").ends_with("last,41,42\n"));
    run("", "").succeeds();
    assert!(project.read("out.csv").ends_with("last,41\n"));
}

#[test]
fn what_other_programs_put_into_a_job_is_named() {
    let rule = |find: &str| {
        job(&format!("  - replace:\n      rules:\n        - field: name\n          with: x\n          find: {find}"))
    };
    let to = |url: &str| format!("source: {{ url: in.csv }}\nsink:\n  url: {url}");
    let datax = |path: &str| format!("{{ \"job\": {{\n\"content\": [{{ \"reader\": {{ \"path\": {path} }} }}] }} }}");
    let mistakes = [
        (rule("“Ann”"), "curly quotes"),
        (to("x.csv").replace("  ", "\u{a0}\u{a0}"), "line 3 has U+00A0"),
        (to("x.csv").replace("url: x", "url：x"), "line 3 has a full-width colon"),
        (to("x.csv").replace("  ", "\t"), "line 3 has a tab; indent with spaces"),
        (to(r"C:\out\x.csv"), "a drive of Windows"),
        (to(r"sqlite:out\x.db"), "a backslash"),
        (to(r#""out\new.csv""#), "an invisible character"),
        (datax("“in.csv”"), "the line has `“`"),
        (datax(r#""D:\data""#), "write a backslash twice"),
    ];
    for (text, cause) in mistakes {
        let project = people();
        project.run(&text).exits(2, &[cause]);
        assert_eq!(project.names(), ["in.csv", "job.yaml"]);
    }
    for meant in ["'“Ann”'", "|-\n            “Ann”"] {
        assert!(Project::new().write("in.csv", "name\n“Ann”\n").run(&rule(meant)).succeeds().stdout.ends_with("\nx\n"));
    }
}

#[test]
fn the_lines_that_an_error_quotes_hold_no_secret() {
    for line in [
        "sink: { url: 'postgres://${yyyymmdd}:Zq9@127.0.0.1/db', tabel: t }",
        r#"models: { m: { "api_key": "Zq9", modle: m } }"#,
        "transforms: [{ js: { code: x }, http: { hosst: [a], secrets: { key: { value: Bearer Zq9 } } } }]",
    ] {
        let outcome = Project::new().run(&format!("source: {{ url: in.csv }}\n{line}\n"));
        assert!(!outcome.stderr.contains("Zq9"), "{outcome:?}");
        outcome.exits(2, &["***"]);
    }
}

#[test]
fn a_file_that_grows_at_the_start_is_waited_for() {
    let project = Project::new();
    project.write("in.csv", "id\n");
    project.write("job.yaml", "source: { url: in.csv }\nsink: { url: out.csv }\nwait_for_file: 90s");
    let mut run = project.command(&["run", "job.yaml"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut file = std::fs::File::options().append(true).open(project.path("in.csv")).unwrap();
    std::thread::scope(|scope| {
        let waits = scope.spawn(|| said.any(|line| line.contains("waiting for")));
        while !waits.is_finished() {
            file.write_all(b"1\n").unwrap();
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(waits.join().unwrap());
    });
    assert!(run.wait().unwrap().success());
    assert_eq!(project.read("out.csv"), project.read("in.csv"));
}
