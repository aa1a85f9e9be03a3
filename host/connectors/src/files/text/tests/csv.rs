use cofferdam_core::{MAX_ROW_BYTES, Type};
use proptest::prelude::*;

use super::*;

fn csv(text: impl AsRef<[u8]>) -> Read {
    read("a.csv", text, json!({})).unwrap()
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    read("a.csv", text, json!({})).unwrap_err()
}

/// A file whose `last` row lies past the sample.
fn with_late_row(header: &str, usual: &str, last: &str) -> String {
    format!("{header},pad\n{}{last},x\n", format!("{usual},{}\n", "x".repeat(1000)).repeat(1100))
}

#[test]
fn files_as_people_save_them_give_the_same_rows() {
    let clean = csv("id,name\n1,Zoë\n2,\"a,b\"\n").clean();
    assert_eq!(clean, [r#"{"id":1,"name":"Zoë"}"#, r#"{"id":2,"name":"a,b"}"#]);
    for text in [
        "\u{FEFF}id,name\r\n1,Zoë\r\n2,\"a,b\"",
        "id,name\r1,Zoë\r2,\"a,b\"\r",
        "id,name\r\r\n1,Zoë\r\r\n2,\"a,b\"\r\r\n",
        "id;name\n1;Zoë\n2;a,b\n",
        "id\tname\n1\tZoë\n2\ta,b\n",
        "\"id\"|\"name\"\n\"1\"|\"Zoë\"\n\"2\"|\"a,b\"\n",
        "sep=^\r\nid^name\r\n1^Zoë\r\n2^a,b\r\n",
        "\n,\n id , name \n\n1,Zoë\n  \n,,,\n2,\"a,b\"\n\n",
        "id,name,\n1,Zoë,\n2,\"a,b\",\n",
        "id,name,,\n1,Zoë\n2,\"a,b\"\n",
        "id,name\n1,Zoë,\n2,\"a,b\",\n",
    ] {
        assert_eq!(csv(text).clean(), clean, "{text:?}");
    }
    let utf16: Vec<u8> = "\u{FEFF}id\tname\r\n1\tZoë\r\n2\ta,b".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(csv(&utf16).clean(), clean);
    assert_says(&refusal(&utf16[2..]), &["encoding: utf-16le"]);
    for (text, settings) in [
        (&b"id,name\n1,Zo\xEB\n2,\"a,b\"\n"[..], json!({"encoding": "windows-1252"})),
        ("\"Title\n\nid,name\n1,Zoë\n,\n2,\"a,b\"\n".as_bytes(), json!({"skip_rows": 2, "skip_empty_rows": true})),
        ("id, name\n 1, Zoë \n2 ,\"a,b\"\n".as_bytes(), json!({"trim": true})),
        ("id name\n1 'Zoë'\n2 a,b\n".as_bytes(), json!({"delimiter": " ", "quote": "'"})),
    ] {
        assert_eq!(read("a.csv", text, settings).unwrap().clean(), clean);
    }
}

#[test]
fn a_title_is_named_with_the_setting_that_skips_it() {
    for title in ["Sales\n\n", "Sales;;\n;;\n", "Sales, March\nby region\n"] {
        assert_says(&refusal(format!("{title}id;name;sum\n1;a;2\n2;b;3\n")), &["a.csv line 1", "`skip_rows: 2`"]);
    }
    assert_says(&refusal("Sales\nland;2023;2024\nfr;1;2\n"), &["`skip_rows: 1`"]);
    assert_eq!(read("a.csv", "tags\na|b\nc|d\n", json!({"skip_rows": 0})).unwrap().columns, ["tags string"]);
}

#[test]
fn every_column_gets_a_name_of_its_own() {
    let names = |read: Read| read.columns.join(" ").replace(" int64", "");
    assert_eq!(names(csv(",a,a,a_2,column_1,\n1,2,3,4,5,6\n")), "column_1_2 a a_3 a_2 column_1 column_6");
    assert_eq!(csv("price, net;count\n1,5;2\n").columns, ["price, net string", "count int64"]);
    let headless = read("a.csv", "1;2\n3;4\n", json!({"header": false})).unwrap();
    assert_eq!((headless.rows.len(), names(headless).as_str()), (2, "column_1 column_2"));
}

#[test]
fn null_and_the_empty_string_stay_apart() {
    let text = "n,s\n1,\n2,\"\"\n\"\",\"\\N\"\n4,NULL\n,\n";
    let rows = |read: Read| read.clean().concat().replace(['"', '\\'], "");
    assert_eq!(rows(csv(text)), "{n:1,s:null}{n:2,s:}{n:null,s:N}{n:4,s:NULL}{n:null,s:null}");
    let marked = read("a.csv", text, json!({"nulls": ["NULL", "\\N"]})).unwrap();
    assert_eq!(rows(marked), "{n:1,s:null}{n:2,s:}{n:null,s:N}{n:4,s:null}{n:null,s:null}");
    assert_eq!(rows(csv("s\r\na\r\n\r\n\"\"\r\n")), "{s:a}{s:null}{s:}");
}

#[test]
fn a_malformed_record_is_kept_with_its_line_and_cause() {
    let read = csv(b"a,b\n1,\"x\ny\"\n\n2\n3,5\" pipe\n4,x,y\n5,\"x\"y\n6,caf\xE9\nx,\"open\n7,z\n");
    assert_eq!(read.rows, [r#"{"a":1,"b":"x\ny"}"#, r#"{"a":3,"b":"5\" pipe"}"#]);
    assert_eq!(read.places, ["a.csv line 2", "a.csv line 6"]);
    let expected: [(_, &[u8], _); 5] = [
        (5, b"2", "has 1 field,"),
        (7, b"4,x,y", "has 3 fields"),
        (8, b"5,\"x\"y", "closing quote"),
        (9, b"6,caf\xE9", "`encoding:`"),
        (10, b"x,\"open\n7,z\n", "never closed"),
    ];
    assert_eq!(read.faults.len(), expected.len());
    for ((place, record, reason), (line, bytes, cause)) in read.faults.iter().zip(expected) {
        assert_eq!((place, &record[..]), (&format!("a.csv line {line}"), bytes));
        assert_says(reason, &[cause]);
    }
    assert_says(&csv("a,b\n1,2\n3,4,\n").fault(), &["line 3", "3 fields"]);
    assert_says(
        &super::read("a.csv", b"a\nx\n\x81 \n", json!({"encoding": "gbk"})).unwrap().fault(),
        &["line 3", "GBK"],
    );
}

#[test]
fn an_unclosed_quote_is_refused_at_the_limit() {
    assert_says(&refusal(format!("a,b\n1,2\n3,\"{}", "x,y\n".repeat(MAX_ROW_BYTES / 4 + 9))), &["line 3", "64 MiB"]);
}

#[test]
fn a_late_value_that_breaks_a_guess_names_the_remedy() {
    for (usual, late, remedy) in [
        ("1", "007", "{ v: string }"),
        ("1", "-0", "{ v: string }"),
        ("1", "1.5", "{ v: \"decimal(15,1)\" }"),
        ("1.25", "1.125", "{ v: \"decimal(15,3)\" }"),
        ("1", "NULL", "`nulls: ['NULL']`"),
        ("true", "1", "{ v: string }"),
        ("2024-01-02", "2024/01/03", "{ v: string }"),
    ] {
        let read = csv(with_late_row("v", usual, late));
        assert_eq!(read.rows.len(), 1100);
        assert_says(&read.fault(), &["a.csv line 1102", "column `v`", late, remedy]);
    }
}

#[test]
fn declared_types_replace_guesses() {
    let declared = |types| read("a.csv", "zip,amount\n007,1.5\n", json!({ "types": types }));
    assert_eq!(declared(json!({"zip": "int32", "amount": "string"})).unwrap().clean(), [r#"{"zip":7,"amount":"1.5"}"#]);
    assert_says(&declared(json!({"amount": "int64"})).unwrap().fault(), &["line 2", "\"1.5\" does not fit int64"]);
    assert_says(&declared(json!({"amout": "int64"})).unwrap_err(), &["did you mean `amount`"]);
}

#[test]
fn kept_text_is_spelled_as_in_the_file() {
    let folder = folder_with(&[("a.csv", with_late_row("a,b", "1,1.50", "007,2.5").as_bytes())]);
    let mut source = open(folder.path(), "a.csv", json!({})).unwrap();
    assert_eq!(source.guessed(&Type::String), [0, 1]);
    assert!(source.guessed(&Type::Json).is_empty());
    source.keep_text(&Type::String, &[0], &[1]);
    let fields = [source.fields(), &[Field::new("text", Type::String)]].concat();
    let rows = drain(&*source, &fields, 1 << 20).unwrap().clean();
    assert_eq!(rows[1100], r#"{"a":"007","b":2.50,"pad":"x","text":"2.5"}"#);
}

#[test]
fn local_spellings_are_read_only_on_request() {
    let text = "n;d;t;k\n1,5;01/02/2024;1.2.2024 3:04;1.234\n";
    assert_eq!(csv(text).columns[..3], ["n string", "d string", "t string"]);
    let local = |order| read("a.csv", text, json!({"decimal_comma": true, "date_order": order})).unwrap().clean();
    assert_eq!(local("dmy"), [r#"{"n":1.5,"d":"2024-02-01","t":"2024-02-01T03:04:00","k":"1.234"}"#]);
    assert_says(&local("mdy")[0], &["\"d\":\"2024-01-02\""]);
    let declared = |settings| read("a.csv", text, settings).unwrap().fault();
    assert_says(&declared(json!({"types": {"d": "date"}})), &["`date_order:`"]);
    assert_says(&declared(json!({"types": {"n": "float64"}})), &["`decimal_comma: true`"]);
    assert_says(&declared(json!({"types": {"k": "float64"}, "decimal_comma": true})), &["\"1.234\" does not fit"]);
}

#[test]
fn the_files_of_a_glob_are_matched_by_name() {
    let with =
        |last: &[u8]| read_files(&[("0.csv", b""), ("1.csv", b"a,b\n1,x\n"), ("2.csv", last)], "*.csv", json!({}));
    assert_eq!(with(b"b;a\ny;2.5\n").unwrap().clean(), [r#"{"a":1.0,"b":"x"}"#, r#"{"a":2.5,"b":"y"}"#]);
    assert_says(&with(b"a,b,c\n").unwrap_err(), &["2.csv has a column \"c\""]);
    assert_says(&with(b"a\n").unwrap_err(), &["2.csv has no column \"b\""]);
}

#[test]
fn a_file_without_rows_gives_none() {
    assert_eq!(csv("a,b"), Read { columns: vec!["a string".into(), "b string".into()], ..Read::default() });
    assert_says(&refusal(""), &["a.csv is empty", "`types`"]);
    assert_eq!(read("a.csv", "\n", json!({"types": {"a": "date"}})).unwrap().columns, ["a date"]);
}

proptest! {
    #![proptest_config(seeded(300))]

    /// `read` itself compares chunk sizes.
    #[test]
    fn any_text_gives_the_same_rows_in_any_chunks(text in "([1a\",;\r\n é-]|\r\n|1,\"a\n\"\n){0,80}", header: bool) {
        if let Ok(read) = read("a.csv", &text, json!({ "header": header })) {
            prop_assert!(read.faults.iter().all(|(_, record, _)| text.contains(String::from_utf8_lossy(record).trim_end())));
        }
    }

    #[test]
    fn a_guessed_type_takes_every_value_that_was_sampled(
        values in prop::collection::vec("-?[0-9]{1,3}(\\.[0-9]{1,3})?|-?[1-9][0-9]{14,40}(\\.[0-9]{1,40})?|[1-9]e-[0-9]{1,3}|NaN", 1..5),
    ) {
        let text = format!("v\n{}\n", values.join("\n"));
        prop_assert_eq!(csv(text).clean().len(), values.len());
    }
}
