//! The `js` and `python` nodes. Each test gives its script in both languages.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::project::{Outcome, Project};

struct Script {
    kind: &'static str,
    code: String,
    project: Project,
}

/// Python needs componentize-py, which `cargo xtask test` installs.
fn both(js: &str, python: &str) -> impl Iterator<Item = Script> {
    let scripts = [("js", js.to_owned()), ("python", python.to_owned())];
    let scripts = scripts.into_iter().filter(|(kind, _)| *kind == "js" || cfg!(feature = "servers"));
    scripts.map(|(kind, code)| Script { kind, code, project: Project::new() })
}

impl Script {
    /// Runs `in.csv` to `out.csv`. `beside` stands beside the node's kind.
    fn run_with(&self, csv: &str, types: &str, adds: &str, beside: &str) -> Outcome {
        self.project.write("in.csv", csv).run(&format!(
            "params: {{ day: monday, token: \"${{env:PATH}}\" }}
source: {{ url: in.csv, types: {{ {types} }} }}
transforms:
  - {}:
      code: {}
      adds: {{ {adds} }}
    {beside}
sink: {{ url: out.csv, mode: overwrite }}
dirty: {{ limit: 100 }}
concurrency: 1",
            self.kind,
            json!(self.code)
        ))
    }

    fn run(&self, csv: &str, types: &str, adds: &str) -> String {
        self.run_with(csv, types, adds, "").succeeds().report();
        self.project.read("out.csv")
    }

    /// Asserts that each dirty row's reason holds its words.
    #[track_caller]
    fn rejected(&self, expected: &[&str]) {
        let reasons: Vec<_> =
            self.project.dirty().iter().map(|row| row["reason"].as_str().unwrap().to_owned()).collect();
        let agree = reasons.iter().zip(expected).all(|(reason, words)| reason.contains(words));
        assert!(agree && reasons.len() == expected.len(), "{}: {reasons:#?}", self.kind);
    }
}

#[test]
fn a_script_maps_drops_and_multiplies_rows() {
    for script in both(
        "export default row => {
           console.log('saw', row.n, params);
           if (row.n === 0) return null;
           if (row.n === 1) return { n: 1, day: params.day, amount: row.amount + 1 };
           return [row, { ...row, amount: row.amount / 3, note: row.note.toUpperCase() }];
         }",
        "def transform(row):
            print('saw', row['n'], params)
            if row['n'] == 0: return None
            if row['n'] == 1: return {'n': 1, 'day': params['day'], 'amount': row['amount'] + 1}
            return [row, {**row, 'amount': row['amount'] / 3, 'note': row['note'].upper()}]",
    ) {
        let csv = "n,amount,note\n0,1.00,a\n1,19.99,b\n2,2.00,naïve 订单\n";
        let outcome =
            script.run_with(csv, "amount: 'decimal(10,2)'", "day: string", "").exits(0, &["saw 2 {", "monday"]);
        assert!(!outcome.stderr.contains("token"), "{}", outcome.stderr);
        assert_eq!(outcome.counts(), [3, 1, 3, 1, 0, 0]);
        let expected = "n,amount,note,day\n1,20.99,,monday\n2,2.00,naïve 订单,\n2,0.67,NAÏVE 订单,\n";
        assert_eq!(script.project.read("out.csv"), expected);
    }
}

/// Each type with two awkward values, as CSV cells.
const AWKWARD: &[(&str, [&str; 2])] = &[
    ("bool", ["true", "false"]),
    ("int8", ["-128", "127"]),
    ("int64", ["-9223372036854775808", "9007199254740993"]),
    ("uint64", ["18446744073709551615", "0"]),
    ("float32", ["0.1", "NaN"]),
    ("float64", ["-0.0", "-Infinity"]),
    ("decimal(10,2)", ["-0.10", "99999999.99"]),
    ("decimal(76,38)", ["-12345678901234567890123456789012345678.12345678901234567890123456789012345678", "0.1"]),
    ("string", ["\"\"", "é😀\u{feff}"]),
    ("binary", ["\\x00ff", "\\x"]),
    ("date", ["-infinity", "12024-02-29"]),
    ("time_ns", ["24:00:00", "01:02:03.000000001"]),
    ("duration_ns", ["-100:00:00.000000001", "00:00:01"]),
    ("timestamp", ["infinity", "0001-01-01 00:00:00.000001"]),
    ("timestamptz_ns", ["1969-12-31 23:59:59.999999999Z", "2026-01-01 00:00:00Z"]),
    ("json", ["\"[12345678901234567890123,0.12345678901234567890123,{\"\"a\"\":null}]\"", "\"\"\"text\"\"\""]),
    ("list<list<int64>>", ["\"[[9007199254740993,null],null,[]]\"", "[]"]),
    ("vector(2)", ["\"[0.1,\"\"NaN\"\"]\"", "\"[1,2]\""]),
    ("struct<a: decimal(30,2), b: binary>", ["\"{\"\"a\"\":1234567890123456789012.34,\"\"b\"\":\"\"AP8=\"\"}\"", "{}"]),
];

#[test]
fn every_type_is_exact_when_it_is_kept_or_copied() {
    let each = |cell: &dyn Fn(usize) -> String| (0..AWKWARD.len()).map(cell).collect::<Vec<_>>().join(",");
    let rows = [each(&|at| AWKWARD[at].1[0].into()), each(&|_| String::new()), each(&|at| AWKWARD[at].1[1].into())];
    let csv = format!("{}\n{}\n", each(&|at| format!("c{at}")), rows.join("\n"));
    let typed = |prefix: &str| each(&|at| format!("{prefix}c{at}: '{}'", AWKWARD[at].0));
    let plain = Project::new();
    let job = format!("source: {{ url: in.csv, types: {{ {} }} }}\nsink: {{ url: out.csv }}", typed(""));
    plain.write("in.csv", &csv).run(&job).succeeds();
    let expected: Vec<_> = plain.read("out.csv").lines().skip(1).map(|line| format!("{line},{line}")).collect();
    assert!(expected.len() >= 2);

    for script in both(
        "export default row => ({ ...row, ...Object.fromEntries(Object.entries(row).map(([k, v]) => ['new_' + k, v])) })",
        "import copy\ndef transform(row): return row | {'new_' + k: v for k, v in copy.deepcopy(row).items()}",
    ) {
        let out = script.run(&csv, &typed(""), &typed("new_"));
        script.rejected(&[]);
        assert_eq!(out.lines().skip(1).collect::<Vec<_>>(), expected, "{}", script.kind);
    }
}

#[test]
fn json_keeps_its_text_beside_a_row_that_changes_it() {
    for script in both(
        "export default row => { if (row.doc?.n) row.doc.n += 1; return row }",
        "def transform(row):
            if row['doc'] and 'n' in row['doc']: row['doc']['n'] += 1
            return row",
    ) {
        let csv = |n: u8| {
            format!(
                "id,doc\n1,null\n2,\n3,[ 1.10 ]\n4,\"{{\"\"n\"\":{n},\"\"id\"\":1{0},\"\"x\"\":0.{0}}}\"\n5,null\n",
                "23".repeat(12)
            )
        };
        assert_eq!(script.run(&csv(1), "doc: json", ""), csv(2));
    }
}

#[test]
fn a_bad_row_is_dirty_alone_with_its_reason() {
    for script in both(
        "const deeper = () => deeper() + 1;
         export default row => { switch (row.id) {
           case 1: throw new Error('no good');
           case 2: return;
           case 3: return deeper();
           case 4: return { ...row, score: 0.5 };
           case 5: return [row, { ...row, n: 1.5 }];
           case 6: return { ...row, n: 2 ** 53 };
           case 7: return { ...row, n: 2n ** 63n };
           case 8: return { ...row, text: '😀'[0] };
           case 9: return { ...row, amount: NaN };
           case 10: return { ...row, amount: 1000 };
           case 11: return { ...row, text: {} };
           case 12: return { ...row, doc: [Infinity] };
           case 13: return new Set();
           default: return row;
         } }",
        "def deeper(): return deeper() + 1
def transform(row):
            if row['id'] == 1: raise ValueError('no good')
            if row['id'] == 3: return deeper()
            if row['id'] != 2: return {
                4: {**row, 'score': 0.5},
                5: [row, {**row, 'n': 1.5}],
                6: {**row, 'n': 2.0 ** 53},
                7: {**row, 'n': 2 ** 63},
                8: {**row, 'text': '\\ud83d'},
                9: {**row, 'amount': float('nan')},
                10: {**row, 'amount': 1000},
                11: {**row, 'text': {}},
                12: {**row, 'doc': [float('inf')]},
                13: set(),
            }.get(row['id'], row)",
    ) {
        let csv = (0..15).fold("id\n".to_owned(), |csv, id| format!("{csv}{id}\n"));
        let out = script.run(&csv, "", "n: int64, text: string, amount: 'decimal(4,2)', doc: json");
        assert_eq!(out, "id,n,text,amount,doc\n0,,,,\n14,,,,\n");
        script.rejected(&[
            "line 3 of the script: ",
            "to drop the row",
            "line 1 of the script: R",
            "adds: { score: float64 }",
            "does not fit int64",
            "past 2^53",
            "does not fit int64",
            "surrogate",
            "does not fit decimal(4,2)",
            "does not fit decimal(4,2)",
            "does not fit string",
            "does not fit json",
            "an array of rows",
        ]);
    }
}

#[test]
fn arithmetic_on_a_long_decimal_is_exact_or_dirty() {
    for script in both(
        "export default row => ({ ...row, big: row.big + 1 })",
        "def transform(row): return {**row, 'big': row['big'] + 1}",
    ) {
        let out = script.run("big\n1.5\n123456789012345.123456789012345678\n", "big: 'decimal(38,18)'", "");
        if script.kind == "js" {
            assert_eq!(out, "big\n2.500000000000000000\n");
            script.rejected(&["more digits than a Number holds"]);
        } else {
            assert_eq!(out, "big\n2.500000000000000000\n123456789012346.123456789012345678\n");
        }
    }
}

#[test]
fn a_column_can_be_retyped_and_is_not_rounded_unless_changed() {
    for script in both("export default row => row", "def transform(row): return row") {
        let adds = "a: 'decimal(9,1)', n: int8, id: string";
        assert_eq!(
            script.run("id,a,n\n1,1.50,07\n2,1.55,8\n", "a: 'decimal(9,2)', n: string", adds),
            "id,a,n\n1,1.5,7\n"
        );
        script.rejected(&["does not fit decimal(9,1)"]);
    }
}

#[test]
fn a_script_that_cannot_start_is_a_mistake_in_the_job() {
    let broken = both("const a = 1;\nexport default row => {", "a = 1\ndef transform(row:").map(|it| (it, "line 2 of"));
    let empty = both("const a = 1", "a = 1").map(|script| (script, "must "));
    for (script, words) in broken.chain(empty) {
        script.run_with("id\n1\n", "", "", "").exits(2, &[words, "job.yaml:5"]);
        let job = format!(
            "source: {{ url: in.csv }}\nsink: {{ url: out.csv }}\ntransforms:\n- {}:\n    path: a/b.txt",
            script.kind
        );
        script.project.write("a/b.txt", &script.code).run(&job).exits(2, &[words, "b.txt", "job.yaml:5"]);
    }
}

#[test]
fn a_key_changes_only_if_columns_names_it() {
    use sqlx::Connection;
    for script in both(
        "export default row => ({ ...row, id: row.id === 2 ? 20 : row.id })",
        "def transform(row): return {**row, 'id': 20 if row['id'] == 2 else row['id']}",
    ) {
        let url = format!("sqlite:{}?mode=rwc", script.project.path("in.db").display());
        pollster::block_on(async {
            let sql = "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT); INSERT INTO t VALUES (1, 'x'), (2, 'y')";
            sqlx::raw_sql(sql).execute(&mut sqlx::SqliteConnection::connect(&url).await.unwrap()).await.unwrap();
        });
        let job = |columns: &str| {
            let node = format!("{{ {}: {{ code: {} }}, {columns} }}", script.kind, json!(script.code));
            let ends = "source: { url: 'sqlite:in.db', table: t }\nsink: { url: out.csv, mode: overwrite }";
            script.project.run(&format!("{ends}\ndirty: {{ limit: 1 }}\ntransforms: [{node}]")).succeeds();
            script.project.read("out.csv")
        };
        assert_eq!(job(""), "id,a\n1,x\n");
        script.rejected(&["name it in the node's `columns`"]);
        assert_eq!(job("columns: [id]"), "id,a\n1,x\n20,y\n");
    }
}

#[test]
fn the_clock_and_random_numbers_are_real() {
    for script in both(
        "export default row => ({ now: Math.floor(Date.now() / 1000), random: Math.random(), id: crypto.randomUUID(),
           text: new TextDecoder().decode(new TextEncoder().encode('é')) + atob(btoa('!')) })",
        "import random, time, uuid
def transform(row): return dict(now=int(time.time()), random=random.random(), id=str(uuid.uuid4()), text='é!')",
    ) {
        let seconds = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let before = seconds();
        let [first, second] = [(); 2].map(|()| {
            let out = script.run("text\na\n", "", "now: int64, random: float64, id: string");
            out.lines().nth(1).unwrap().split(',').map(str::to_owned).collect::<Vec<_>>()
        });
        assert_eq!((first[0].as_str(), first[3].len()), ("é!", 36));
        assert!((before..=seconds()).contains(&first[1].parse().unwrap()));
        assert!(first[2] != second[2] && first[3] != second[3]);
    }
}

#[test]
fn a_script_can_call_a_listed_host() {
    for script in both(
        "export default async row => {
           const reply = await fetch(row.url, { headers: { 'x-id': row.id } });
           return { id: (await reply.json()).id * 10, url: `${reply.status} ${reply.headers.get('X-Kind')}` };
         }",
        "def transform(row):
            reply = fetch(row['url'], headers={'x-id': str(row['id'])})
            return {'id': reply.json()['id'] * 10, 'url': f'{reply.status} {reply.headers['x-kind']}'}",
    ) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = format!("http://{}", listener.local_addr().unwrap());
        // JavaScript's requests go out together, so there no reply is given before both have come.
        let together = if script.kind == "js" { 2 } else { 1 };
        std::thread::spawn(move || {
            loop {
                for mut stream in listener.incoming().flatten().take(together).collect::<Vec<_>>() {
                    let head = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                    let id: String = head.filter_map(|line| line.strip_prefix("x-id: ").map(str::to_owned)).collect();
                    write!(stream, "HTTP/1.1 201 Created\r\nx-kind: echo\r\nconnection: close\r\n\r\n{{\"id\":{id}}}")
                        .unwrap();
                }
            }
        });
        let csv = format!("id,url\n1,{host}/a\n2,nowhere\n3,{host}/b\n");
        script.run_with(&csv, "", "", &format!("http: {{ hosts: ['{host}'] }}")).succeeds();
        assert_eq!(script.project.read("out.csv"), "id,url\n10,201 echo\n30,201 echo\n");
        script.rejected(&["line 2 of the script: "]);
    }
}

#[test]
fn memory_stays_flat_while_far_more_passes_through() {
    for script in both(
        "export default row => { const cycle = { row: row.id }; cycle.self = cycle; return { ...row, wide: 'x'.repeat(200) } }",
        "def transform(row): return {**row, 'wide': 'x' * 200}",
    ) {
        let csv = (0..600_000).fold("id\n".to_owned(), |csv, id| csv + &format!("{id}\n"));
        let job = format!(
            "source: {{ url: in.csv }}\nsink: {{ url: out.csv }}\nconcurrency: 1\ntransforms:
             - {{ {}: {{ code: {}, adds: {{ wide: string }} }}, limits: {{ memory: 96MiB }} }}
             - select: {{ keep: [id] }}",
            script.kind,
            json!(script.code)
        );
        let report: Value = script.project.write("in.csv", &csv).run(&job).succeeds().report();
        assert_eq!(report["rows_written"], 600_000);
        assert!(report["nodes"][0]["peak_memory"].as_u64().unwrap() < 60 << 20, "{report}");
    }
}
