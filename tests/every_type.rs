//! A table with every column type, its extremes and NULLs, for round trips.

use crate::project::Project;

/// A name, a type, and values as cofferdam writes them in JSON.
const COLUMNS: &[(&str, &str, &[&str])] = &[
    ("bool", "bool", &["true", "false"]),
    ("i8", "int8", &["-128", "127"]),
    ("i16", "int16", &["-32768", "32767"]),
    ("i32", "int32", &["-2147483648", "2147483647"]),
    ("i64", "int64", &["-9223372036854775808", "9223372036854775807"]),
    ("u8", "uint8", &["0", "255"]),
    ("u16", "uint16", &["0", "65535"]),
    ("u32", "uint32", &["0", "4294967295"]),
    ("u64", "uint64", &["0", "18446744073709551615"]),
    ("f32", "float32", &["0.1", "3.4028235e+38", "\"-Infinity\""]),
    ("f64", "float64", &["0.1", "5e-324", "\"Infinity\""]),
    ("d5", "decimal(5,2)", &["1.10", "-999.99"]),
    ("d15", "decimal(15,4)", &["99999999999.9999", "-0.0001"]),
    ("d38", "decimal(38,10)", &["9999999999999999999999999999.9999999999", "1.1000000000"]),
    (
        "d76",
        "decimal(76,1)",
        &["-999999999999999999999999999999999999999999999999999999999999999999999999999.9", "0.1"],
    ),
    ("text", "string", &["\"\"", "\" \"", "\"007\"", "\"水坝\\u0000😀\""]),
    ("bytes", "binary", &["\"\"", "\"AP8=\""]),
    ("date", "date", &["\"0001-01-01\"", "\"12000-02-29\"", "\"infinity\""]),
    ("time", "time", &["\"00:00:00\"", "\"23:59:59.999999\""]),
    ("time_ns", "time_ns", &["\"08:00:00.000000123\""]),
    ("span", "duration", &["\"-838:59:59\"", "\"00:00:00.000001\""]),
    ("at", "timestamp", &["\"0042-01-01T00:00:00.999999\"", "\"1969-12-31T23:59:59.5\"", "\"-infinity\""]),
    ("at_ns", "timestamp_ns", &["\"2026-01-31T12:00:00.123456789\""]),
    ("instant", "timestamptz", &["\"2024-06-30T19:00:00Z\""]),
    ("doc", "json", &["{\"b\": [1.10, 18446744073709551616]}", "1.10", "\"x\""]),
    ("list", "list<list<int64>>", &["[]", "[[1,null],null,[]]"]),
    ("vector", "vector(2)", &["[0.1,-2.5]"]),
    ("record", "struct<a: string, b: json>", &["{\"a\":\"x\",\"b\":[1]}", "{\"a\":null,\"b\":null}"]),
    ("shape", "opaque(geometry)", &["\"AQID\""]),
];

pub fn types() -> String {
    format!("{{ {} }}", COLUMNS.iter().map(|(name, ty, _)| format!("{name}: '{ty}'")).collect::<Vec<_>>().join(", "))
}

pub fn json_lines(rows: usize) -> String {
    let line = |row: usize| {
        let members = COLUMNS
            .iter()
            .map(|(name, _, values)| format!("\"{name}\":{}", values.get(row % (values.len() + 1)).unwrap_or(&"null")));
        format!("{{{}}}\n", members.collect::<Vec<_>>().join(","))
    };
    (0..rows).map(line).collect()
}

/// Writes the table to `sink`, and reads it back as JSON Lines from `source`.
pub fn round_trip(rows: usize, sink: &str, source: &str) -> String {
    let project = Project::new();
    project
        .write("in.jsonl", json_lines(rows))
        .run(&format!("source: {{ url: in.jsonl, types: {} }}\nsink: {{ {sink} }}", types()))
        .succeeds();
    project.run(&format!("source: {{ {source} }}\nsink: {{ url: '-', format: jsonl }}")).succeeds().stdout
}
