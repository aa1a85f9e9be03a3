//! CSV and JSON files, as users bring them.

use crate::project::{Outcome, Project};

fn copy(project: &Project, from: &str, to: &str) -> Outcome {
    project.cofferdam(&["run", "--from", from, "--to", to])
}

/// Rows enough to outlast the sample and to fill several batches, each with a quoted line break.
fn many_rows() -> String {
    (0..20_000).map(|id| format!("{id},{}.5,\"say \"\"{id}\"\",\n{}\"\n", id % 100, "é".repeat(id % 90))).collect()
}

#[test]
fn csv_to_csv_keeps_every_spelling() {
    let text = "zip,id,price,at,ok,note\n\
                00123,12345678901234567890,1.10,2024-01-02T03:04:05+01:00,TRUE,\"\"\n\
                7,1,2.5,2024-01-02T03:04:05.50Z,false,\n\
                ,,,,,\n";
    let project = Project::new();
    copy(project.write("in.csv", text), "in.csv", "out.csv").succeeds();
    assert_eq!(project.read("out.csv"), text);
}

#[test]
fn json_to_json_keeps_every_spelling() {
    let sampled = "{\"n\":1.5,\"s\":\"\\u00e9\",\"j\":{\"a\": [1.0]}}\n{\"n\":2.25,\"s\":\"\",\"j\":null}\n";
    let text = sampled.repeat(20_000) + "{\"n\":1.125E+400,\"s\":7,\"j\":[]}\n";
    let project = Project::new();
    copy(project.write("in.jsonl", &text), "in.jsonl", "array.json").succeeds();
    copy(&project, "array.json", "out.jsonl").succeeds();
    assert!(project.read("out.jsonl") == text);
}

#[test]
fn rows_keep_their_order_through_every_format() {
    let text = format!("id,price,note\n{}", many_rows());
    let project = Project::new();
    project.write("a.csv", &text);
    for step in ["a.csv", "b.tsv.gz", "c.jsonl.zst", "d.json.gz", "e.csv"].windows(2) {
        copy(&project, step[0], step[1]).succeeds();
    }
    assert!(project.read("e.csv") == text);
}

#[test]
fn standard_input_is_read_once_and_whole() {
    let text = format!("id,price,note\n{}", many_rows());
    let arguments = ["run", "--from", "-", "--to", "-", "--format", "csv"];
    assert!(Project::new().pipe(&arguments, text.as_bytes()).succeeds().stdout == text);
}

#[test]
fn a_late_value_is_named_with_the_setting_that_mends_it() {
    let project = Project::new();
    project.write("in.csv", format!("id,price,note\n{}007,1.5,x\n", many_rows()));
    copy(&project, "in.csv", "out.jsonl").exits(1, &["in.csv line 40002", "\"007\"", "types: { id: string }"]);
    assert!(!project.path("out.jsonl").exists());
    project.run("source: { url: in.csv, types: { id: string } }\nsink: { url: out.jsonl }").succeeds();
    assert!(project.read("out.jsonl").ends_with("{\"id\":\"007\",\"price\":1.5,\"note\":\"x\"}\n"));
}

#[test]
fn malformed_records_become_dirty_rows() {
    let project = Project::new();
    project.write("in.csv", b"a,b\n1,x\n2\n3,caf\xE9\n4,y\n");
    let outcome = project.run("source: { url: in.csv }\nsink: { url: out.csv }\ndirty: { limit: 2 }").succeeds();
    assert_eq!(outcome.counts(), [4, 0, 2, 0, 2, 0]);
    assert_eq!(project.read("out.csv"), "a,b\n1,x\n4,y\n");
    let dirty = project.cofferdam(&["dirty", "list", "job.yaml"]).succeeds().stdout;
    assert!(
        ["in.csv line 3", "1 field", "in.csv line 4", "`encoding:`"].iter().all(|part| dirty.contains(part)),
        "{dirty}"
    );
}

#[test]
fn the_header_of_a_file_that_was_joined_on_is_no_row() {
    let project = Project::new();
    project.write("in.csv", "\u{FEFF}n,s\r\n1,x\r\n\u{FEFF}n,s\r\n2,s\r\nn,s\r\n");
    let job = "source: { url: in.csv }\nsink: { url: out.jsonl }";
    project.run(job).exits(1, &["in.csv line 3", "repeats the header"]);
    assert_eq!(project.run(&format!("{job}\ndirty: {{ limit: 2 }}")).succeeds().counts(), [4, 0, 2, 0, 2, 0]);
    assert_eq!(project.read("out.jsonl"), "{\"n\":1,\"s\":\"x\"}\n{\"n\":2,\"s\":\"s\"}\n");
}

#[test]
fn a_row_that_spells_the_names_comes_back_from_csv() {
    let (project, row) = (Project::new(), "{\"en\":\"en\",\"de\":\"de\"}\n");
    copy(project.write("in.jsonl", row), "in.jsonl", "names.csv").succeeds();
    copy(&project, "names.csv", "out.jsonl").succeeds();
    assert_eq!(project.read("out.jsonl"), row);
}

#[test]
fn a_spreadsheet_export_is_read_with_its_settings() {
    let project = Project::new();
    project.write("in.csv", b"Ums\xE4tze;;\r\nOrt;Tag;Betrag\r\nK\xF6ln;01.02.2024;-1,50\r\n=A1;NULL;-999\r\n;;\r\n");
    copy(&project, "in.csv", "out.csv").exits(2, &["skip_rows: 1"]);
    let source = "source: { url: in.csv, encoding: windows-1252, skip_rows: 1, skip_empty_rows: true,\n  \
                  decimal_comma: true, date_order: dmy, nulls: ['NULL', -999] }";
    project.run(&format!("{source}\nsink: {{ url: out.jsonl }}")).succeeds();
    assert_eq!(
        project.read("out.jsonl"),
        "{\"Ort\":\"Köln\",\"Tag\":\"2024-02-01\",\"Betrag\":-1.50}\n{\"Ort\":\"=A1\",\"Tag\":null,\"Betrag\":null}\n"
    );
    project.run(&format!("{source}\nsink: {{ url: out.csv, spreadsheet: true, delimiter: ';' }}")).succeeds();
    assert_eq!(project.read("out.csv"), "\u{FEFF}Ort;Tag;Betrag\r\nKöln;01.02.2024;\"-1,50\"\r\n\"'=A1\";;\r\n");
}

#[test]
fn a_mistaken_setting_points_at_its_line() {
    let project = Project::new();
    project.write("in.csv", "amount\n1\n");
    let run = |setting: &str| project.run(&format!("source:\n  url: in.csv\n  {setting}\nsink: {{ url: out.csv }}"));
    run("types: { amout: int64 }").exits(2, &["job.yaml:3", "did you mean `amount`"]);
    run("nulls: NULL").exits(2, &["job.yaml:3", "['NULL']"]);
    run("encoding: klingon").exits(2, &["job.yaml:3", "windows-1252"]);
}

#[test]
fn bzip2_and_a_zip_of_one_file_are_read_and_checked() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    // Each was made by Python's library from `id\n1\n`. The archive has the Finder's second file.
    const BZIP2: &str = "QlpoOTFBWSZTWTK+O7EAAAJJAAAQIAAEICAAMM00GZCuOLuSKcKEgZXx3Yg=";
    const ZIP: &str = "UEsDBBQAAAAIAAAAIQAP6VvNBwAAAAUAAAAFAAAAYS5jc3bLTOEy5AIAUEsDBBQAAAAIAAAAIQCDFtyMAwAAAAEAAAAQAAAAX19N\
        QUNPU1gvLl9hLmNzdqsAAFBLAQIUAxQAAAAIAAAAIQAP6VvNBwAAAAUAAAAFAAAAAAAAAAAAAACAAQAAAABhLmNzdlBLAQIUAxQA\
        AAAIAAAAIQCDFtyMAwAAAAEAAAAQAAAAAAAAAAAAAACAASoAAABfX01BQ09TWC8uX2EuY3N2UEsFBgAAAAACAAIAcQAAAFsAAAAA\
        AA==";
    let (project, [bzip2, zip]) = (Project::new(), [BZIP2, ZIP].map(|text| BASE64_STANDARD.decode(text).unwrap()));
    let read = |name: &str, bytes: &[u8]| {
        project.write(name, bytes).cofferdam(&["run", "--from", name, "--to", "-", "--format", "csv"])
    };
    assert_eq!(read("a.csv.bz2", &bzip2).succeeds().stdout, "id\n1\n");
    assert_eq!(read("a.csv.zip", &zip).succeeds().stdout, "id\n1\n");
    let changed = |from: &[u8], to: &[u8]| {
        let (mut bytes, at) = (zip.clone(), zip.windows(from.len()).rposition(|window| window == from).unwrap());
        bytes[at..at + to.len()].copy_from_slice(to);
        bytes
    };
    let faults = [
        (read("a.csv.bz2", &bzip2[..bzip2.len() - 9]), "cut short"),
        (read("a.csv.zip", &zip[..zip.len() - 30]), "not a whole zip archive"),
        (read("a.csv.zip", &changed(b"__MACOSX/", b"data")), "holds several files"),
        (read("a.csv.zip", &changed(&0xCD5BE90F_u32.to_le_bytes(), b"0")), "damaged"),
        (read("a.csv", &bzip2), "`compression: bzip2`"),
    ];
    for (outcome, cause) in faults {
        assert!(outcome.code > 0 && outcome.stdout.is_empty() && outcome.stderr.contains(cause), "{outcome:?}");
    }
    project.run("source: { url: a.csv, compression: bzip2 }\nsink: { url: b.csv.zip }").exits(2, &["not written"]);
}

#[test]
fn each_path_in_braces_must_match_and_a_folder_is_not_its_own_output() {
    let project = Project::new();
    project.write("in/a.csv", "id\n1\n").write("in/b1.csv", "id\n2\n").write("in/{c}.csv", "id\n3\n");
    let run = |source: &str, sink: &str| {
        project.run(&format!("source: {{ {source} }}\nsink: {{ url: '{sink}', format: csv }}"))
    };
    assert_eq!(run("url: 'in/{b?,{a,{c}},a}.csv'", "-").succeeds().stdout, "id\n2\n1\n3\n");
    run("url: 'in/{a,d*}.csv'", "-").exits(2, &["no file matches in/d*.csv"]);
    run(&format!("url: '{}'", "{a,b}".repeat(40)), "-").exits(2, &["more than 10000 paths"]);
    run("url: in, recursive: true", "in/deep/out.csv").exits(2, &["would read its rows again"]);
}

#[test]
fn a_file_that_is_not_the_table_it_seems_is_refused_with_the_cause() {
    let utf16: Vec<_> = "名,b\n1,2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&[u8], &str); 7] = [
        (b"<!DOCTYPE html>\n<title>Sign in</title>\n", "HTML or XML"),
        (b"{\"a\":1}\n", "`format: json`"),
        (b"PK\x03\x04\x14\0", "save a workbook as CSV"),
        (b"SQLite format 3\0\x10\0", "NUL bytes"),
        (&utf16, "utf-16le"),
        (b"a\x01b\n1\x012\n", r#"`delimiter: "\x01"`"#),
        (b"Who,,Sums,\nid,name,net,tax\n1,Ann,5,1\n".as_slice(), "skip_rows: 1"),
    ];
    for (bytes, cause) in files {
        copy(Project::new().write("in.csv", bytes), "in.csv", "out.csv").exits(2, &[cause]);
    }
    for (text, read) in [
        ("\"sep=;\"\r\na;b\r\n1;2", "a,b\n1,2\n"),
        ("\u{feff}\u{feff}a\n1", "a\n1\n"),
        ("a,,c\nx,y,z\nu,v,w", "a,column_2,c\nx,y,z\nu,v,w\n"),
    ] {
        let project = Project::new();
        copy(project.write("in.csv", text), "in.csv", "out.csv").succeeds();
        assert_eq!(project.read("out.csv"), read);
    }
}
