use cofferdam_core::{Builder, Type, to_arrow};
use proptest::prelude::*;

use super::*;

/// Each type with a pattern for the text of its values.
const TYPES: &[(&str, &str)] = &[
    ("string", "[a\",;|\t\r\n \\\\\u{0}\u{1F}é中😀]{0,6}|[a\"\\\\]{60,140}|NULL"),
    ("bool", "true|false"),
    ("int8", "-?[0-9]{1,2}"),
    ("int32", "-?[0-9]{1,9}"),
    ("int64", "-?[0-9]{1,18}|-9223372036854775808"),
    ("uint64", "[0-9]{1,19}|18446744073709551615"),
    ("float32", "-?[0-9]\\.[0-9]{3}e-?[0-9]|NaN"),
    ("float64", "-?[1-9]\\.[0-9]{1,14}e-?[0-9]{1,2}|-Infinity|-0\\.0|0\\.30000000000000004"),
    ("decimal(20,4)", "-?[0-9]{1,16}\\.[0-9]{4}"),
    ("decimal(65,30)", "-?[0-9]{1,35}\\.[0-9]{30}"),
    ("binary", "\\\\x([0-9a-f]{2}){0,5}"),
    ("date", "-?[0-9]{4,5}-0[1-9]-1[0-9]|infinity"),
    ("time", "[01][0-9]:[0-5][0-9]:[0-5][0-9](\\.[0-9]{1,6})?"),
    ("duration", "-?[0-9]{1,4}:[0-5][0-9]:[0-5][0-9]"),
    ("timestamp", "[0-9]{4}-0[1-9]-2[0-8] [01][0-9]:[0-5][0-9]:[0-5][0-9](\\.[0-9]{1,6})?"),
    ("timestamptz", "[0-9]{4}-0[1-9]-2[0-8]T[01][0-9]:00:00(Z|-03:30)"),
    ("json", "\\{\"a\": \\[1\\.0, \"x,\\\\\"\"\\]\\}|\"\"|1e400"),
    ("list<string>", "\\[(\"[a,]{0,2}\",){0,2}null\\]|\\[\\]"),
    ("vector(2)", "\\[0\\.5,-[0-9]\\]"),
    ("struct<a: int64, b: string>", "\\{\"a\":[0-9],\"b\":(null|\"\")\\}"),
];

fn table(columns: &[(&str, &str, Vec<Option<&str>>)]) -> (Vec<Field>, Batch) {
    let fields: Vec<_> = columns.iter().map(|(name, ty, _)| Field::new(*name, ty.parse::<Type>().unwrap())).collect();
    let array = |(field, (.., values)): (&Field, &(&str, &str, Vec<Option<&str>>))| {
        let mut builder = Builder::new(&field.ty);
        for value in values {
            builder.push(*value).unwrap();
        }
        to_arrow(builder.finish())
    };
    let batch = Batch { rows: columns[0].2.len(), columns: fields.iter().zip(columns).map(array).collect() };
    (fields, batch)
}

fn any_table() -> impl Strategy<Value = (Vec<Field>, Batch)> {
    let column = |rows, filled| {
        prop::sample::select([TYPES, &[TYPES[0]; 8]].concat()).prop_flat_map(move |(ty, pattern)| {
            ("[ ,;\"é]?", Just(ty), prop::collection::vec(prop::option::weighted(filled, pattern), rows))
        })
    };
    (0..12_usize, prop::sample::select(&[0.7, 0.7, 0.2][..]))
        .prop_flat_map(move |(rows, filled)| prop::collection::vec(column(rows, filled), 1..5))
        .prop_map(|columns| {
            let names: Vec<_> = columns.iter().enumerate().map(|(at, (odd, ..))| format!("{odd}c{at}")).collect();
            let columns = columns.iter().zip(&names);
            table(
                &columns
                    .map(|((_, ty, values), name)| (&**name, *ty, values.iter().map(Option::as_deref).collect()))
                    .collect::<Vec<_>>(),
            )
        })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn what_is_written_is_read_back(
        (fields, batch) in any_table(),
        name in "a\\.(csv|csv|tsv|jsonl|json)(|||\\.gz|\\.zst)",
        csv in prop::sample::select(vec![json!({}), json!({"delimiter": ":"}), json!({"encoding": "utf-16be"}), json!({"encoding": "gb18030"})]),
    ) {
        let mut settings = if name.contains("json") { json!({}) } else { csv };
        let parts = [0..0, 0..batch.rows / 2, batch.rows / 2..batch.rows].map(|rows| batch.slice(rows));
        let (bytes, refused) = write(&name, settings.clone(), &fields, &parts).unwrap();
        prop_assert!(refused.is_empty());
        if name.contains("json") {
            settings = json!({});
        }
        settings["types"] = fields.iter().map(|field| (field.name.clone(), field.ty.to_string())).collect();
        let rows: Vec<_> = (0..batch.rows).map(|row| batch.row_json(row, &fields)).collect();
        prop_assert_eq!(read(&name, bytes, settings).unwrap().clean(), rows);
    }
}

fn text_of(name: &str, settings: Json, (fields, batch): &(Vec<Field>, Batch)) -> String {
    String::from_utf8(write(name, settings, fields, std::slice::from_ref(batch)).unwrap().0).unwrap()
}

#[test]
fn csv_quotes_only_what_needs_it() {
    let table = table(&[
        ("n", "int64", vec![Some("1"), None, Some("-3"), None]),
        ("s", "string", vec![Some(" a;b "), Some(""), Some("x,\"y\"\n"), None]),
    ]);
    assert_eq!(text_of("a.csv", json!({}), &table), "n,s\n1, a;b \n,\"\"\n-3,\"x,\"\"y\"\"\n\"\n,\n");
    let empty = (table.0, table.1.slice(0..0));
    assert_eq!(["a.csv", "a.jsonl", "a.json"].map(|name| text_of(name, json!({}), &empty)), ["n,s\n", "", "[]\n"]);
}

#[test]
fn a_wide_table_is_printed_as_its_columns_are_one_by_one() {
    let cells = |at: usize| [Some("a,b"), None, Some(""), Some("x")].into_iter().cycle().skip(at % 5).take(3).collect();
    let names: Vec<_> = (0..101).map(|at| format!("c{at}")).collect();
    let columns: Vec<_> = names.iter().enumerate().map(|(at, name)| (&**name, "string", cells(at))).collect();
    let print = |columns| text_of("a.csv", json!({"spreadsheet": true}), &table(columns)).replace('\u{FEFF}', "");
    let narrow: Vec<_> = columns.chunks(1).map(print).collect();
    let line = |at| narrow.iter().map(|text| text.lines().nth(at).unwrap()).collect::<Vec<_>>().join(",") + "\r\n";
    assert_eq!(print(&columns), (0..4).map(line).collect::<String>());
}

#[test]
fn a_spreadsheet_gets_no_formulas() {
    let cells = ["=1+1", " @a", "+1", "-2+3", "\tx", "-1.5e-3", "a=b"];
    let table = table(&[("=h", "string", cells.map(Some).to_vec())]);
    assert_eq!(
        text_of("a.csv", json!({"spreadsheet": true}), &table).replace("\r\n", "~"),
        "\u{FEFF}\"'=h\"~\"'=1+1\"~\"' @a\"~\"'+1\"~\"'-2+3\"~\"'\tx\"~-1.5e-3~a=b~"
    );
}

#[test]
fn a_character_that_the_encoding_lacks_refuses_its_row() {
    let (fields, batch) = table(&[("s", "string", vec![Some("あ"), Some("😀"), Some("¥"), Some("b")])]);
    let (bytes, refused) = write("a.csv", json!({"encoding": "shift_jis"}), &fields, &[batch]).unwrap();
    assert_eq!(bytes, b"s\n\x82\xA0\nb\n");
    assert_eq!(refused.iter().map(|refusal| refusal.row).collect::<Vec<_>>(), [1, 2]);
    assert_says(&refused[0].reason, &["U+1F600", "`encoding:`"]);
    let (fields, batch) = table(&[("s", "string", vec![Some("a"), Some("é"), Some("€")])]);
    let refused =
        |label| write("a.csv", json!({ "encoding": label }), &fields, std::slice::from_ref(&batch)).unwrap().1.len();
    assert_eq!(["windows-1252", "latin1", "ascii"].map(refused), [0, 1, 2]);
}

#[test]
fn a_compressed_file_that_is_cut_short_is_an_error() {
    let (fields, batch) = table(&[("s", "string", vec![Some("some text"); 50])]);
    for name in ["a.csv.gz", "a.jsonl.zst"] {
        let (bytes, _) = write(name, json!({}), &fields, std::slice::from_ref(&batch)).unwrap();
        for lost in [1, 12] {
            assert_says(&read(name, &bytes[..bytes.len() - lost], json!({})).unwrap_err(), &[name, "cut short"]);
        }
        assert_says(&read("a.csv", bytes, json!({})).unwrap_err(), &["set `compression: "]);
    }
}

/// The same rows, once after full ones so that no chunk is mostly empty.
#[test]
fn rare_values_are_read_and_written_as_common_ones_are() {
    let mut rng = fastrand::Rng::with_seed(1);
    let kinds = [("int64", "7"), ("string", "é"), ("bool", "true"), ("list<int64>", "[1]"), ("decimal(9,1)", "1.5")];
    let columns: Vec<_> = (0..130).map(|at| (format!("c{at}"), kinds[at % 5])).collect();
    let settings = json!({ "types": columns.iter().map(|(name, (ty, _))| (name.clone(), *ty)).collect::<Json>() });
    let mut line = |filled: u8| {
        let mut cell = |value| {
            if rng.u8(..100) >= filled {
                ""
            } else if filled < 100 && rng.u8(..60) == 0 {
                "x"
            } else {
                value
            }
        };
        columns.iter().map(|(_, (_, value))| cell(*value)).collect::<Vec<_>>().join(",") + "\n"
    };
    let (full, rare) = (line(100).repeat(300), (0..200).map(|_| line(5)).collect::<String>());
    let header = columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(",");
    let [alone, after] =
        ["", &full].map(|before| read("a.csv", format!("{header}\n{before}{rare}"), settings.clone()).unwrap());
    assert_eq!(alone.rows, after.rows[300..]);
    let faults = |read: &Read| {
        read.faults.iter().map(|(_, record, reason)| (record.clone(), reason.clone())).collect::<Vec<_>>()
    };
    assert!(!alone.faults.is_empty() && faults(&alone) == faults(&after));

    let mut values =
        |value, full| (0..full + 50).map(|row| (row < full || rng.u8(..20) == 0).then_some(value)).collect();
    let (fields, batch) =
        table(&columns.iter().map(|(name, (ty, value))| (&**name, *ty, values(*value, 100))).collect::<Vec<_>>());
    for settings in [json!({"header": false}), json!({"header": false, "null_text": "NULL"})] {
        let rare = text_of("a.csv", settings.clone(), &(fields.clone(), batch.slice(100..150)));
        assert!(
            rare.lines().count() == 50
                && text_of("a.csv", settings, &(fields.clone(), batch.clone())).ends_with(&format!("\n{rare}"))
        );
    }
}
