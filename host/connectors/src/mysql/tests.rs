//! What needs no real server.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use cofferdam_core::{Batch, Builder, ErrorKind, Type, Unit, Value, to_arrow};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::encode::{encode, write_literal};
use super::native::{Native, column};
use super::zero_date::ZeroDate;
use super::{json, server};
use crate::Mode;
use crate::sql::driver::Target;
use crate::sql::literal;

/// A value's line, or why it is refused.
fn encoded(native: &str, value: Value<'_>) -> Result<String, String> {
    let column = column("c", native.into(), true);
    let mut builder = Builder::new(&column.field.ty);
    builder.push(value).unwrap();
    let batch = Batch { rows: 1, columns: vec![to_arrow(builder.finish())] };
    let target =
        Target { table: "t".into(), columns: vec![column], mode: Mode::Insert, key: Vec::new(), has_other_keys: false };
    let mut encoded = encode(&target, &batch, false);
    assert_eq!(encoded.ends, [encoded.bytes.len()]);
    encoded.refused.pop().map_or_else(|| Ok(String::from_utf8(encoded.bytes).unwrap()), |refused| Err(refused.reason))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn text_is_one_field_and_becomes_its_own_literal(text in "[\\\\\t\n\r\0'Nnté]{0,12}") {
        let line = encoded("longtext", text.as_str().into()).unwrap();
        let field = line.strip_suffix('\n').unwrap();
        prop_assert!(!field.contains(['\t', '\n']));
        let mut sql = Vec::new();
        write_literal(field.as_bytes(), &Type::String, &mut sql);
        prop_assert_eq!(String::from_utf8(sql).unwrap(), literal(&text));
    }

    #[test]
    fn labels_are_read_as_they_were_quoted(labels in prop::collection::vec("[a',)( ]{0,5}", 1..5)) {
        let quoted: Vec<_> = labels.iter().map(|label| literal(label)).collect();
        prop_assert_eq!(Native::parse(&format!("enum({}) COLLATE x", quoted.join(","))).labels(), labels);
    }

    #[test]
    fn a_zero_date_comes_back_from_its_reserved_value(year in 0..10_000_u16, day in 0..32_u8, second in 0..60_i64) {
        let reserved = |clock| ZeroDate::new(year, 0, day, clock).unwrap().reserved();
        let date = Value::Date(reserved(None).try_into().unwrap());
        prop_assert_eq!(encoded("date", date), Ok(format!("{year:04}-00-{day:02}\n")));
        let timestamp = Value::Timestamp(reserved(Some(second * 1_000_000)), Unit::Micros);
        prop_assert_eq!(encoded("datetime", timestamp), Ok(format!("{year:04}-00-{day:02} 00:00:{second:02}\n")));
    }

    #[test]
    fn a_respelled_double_is_the_same_double(double in -1e6..1e6_f64, text in "[\\\\\"0-9:{}]{0,6}") {
        let (document, mut out) = (serde_json::json!({ &text: [double, text], "n": 1 }), Vec::new());
        json::respell(&document.to_string(), &mut out).unwrap();
        prop_assert_eq!(serde_json::from_slice::<serde_json::Value>(&out).unwrap(), document);
    }
}

#[test]
fn what_the_server_would_change_in_silence_is_refused() {
    for (native, text, words) in [
        ("char(3)", "a ", "trailing spaces"),
        ("varchar(2)", "éé ", "too long"),
        ("binary(3)", "ab", "length"),
        ("enum('a','b')", "2", "not a label"),
        ("enum('a','b')", "A", "not a label"),
        ("set('a','b')", "b,a", "order"),
        ("set('a','b')", "a,a", "once each"),
        ("year", "24", "range"),
        ("double", "NaN", "cannot be held"),
        ("double(5,2)", "1.234", "rounded"),
        ("datetime(3)", "2024-01-01 00:00:00.0001", "rounded"),
        ("time", "-00:00:00.5", "rounded"),
        ("date", "infinity", "range"),
        ("date", "-infinity", "range"),
        ("datetime", "-infinity", "range"),
        ("timestamp", "1970-01-01 00:00:00Z", "range"),
        ("json", r#"{"a": {"b": 1}, "\u0061": 2}"#, "stands twice"),
        ("json", "[18446744073709551616]", "would round"),
        ("json", "0.1234567890123456789", "would round"),
        ("json", "1e-400", "would round"),
    ] {
        let reason = encoded(native, text.into()).expect_err(text);
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for (rest, words) in [
        ("u:secret@h/d?sslmode=require", "ssl-mode"),
        ("u:secret@h/d?ssl-mode=strict", "STRICT"),
        ("u:secret@h/d?ssl-mode=verify_ca", "ssl-ca"),
        ("u:secret@h/d?ssl-key=k", "go together"),
        ("u:1/secret@h/d", "percent-encode"),
        (":secret@h/d", "no user"),
    ] {
        let message = server(&format!("mysql://{rest}")).err().unwrap().to_string();
        assert!(message.contains(words) && !message.contains("secret"), "{message}");
    }
}

/// Connects to a mock that greets, then gives each of `answers` to one packet. Gives the error and
/// all that the mock received afterwards.
fn against_mock(options: &str, answers: &[&'static [u8]]) -> (cofferdam_core::Error, Vec<u8>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mysql://u:secret@{}/d?{options}", listener.local_addr().unwrap());
    let answers = answers.to_vec();
    let mock = std::thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        let send = |socket: &mut TcpStream, sequence: u8, payload: &[u8]| {
            socket.write_all(&[&[payload.len() as u8, 0, 0, sequence], payload].concat()).unwrap();
        };
        // It can do everything but TLS.
        let greeting: [&[u8]; 4] = [
            b"\x0a8.4.0\0\x01\0\0\0abcdefgh\0",
            b"\xff\xf7\x2d\x02\0\xff\0\x15",
            &[0; 10],
            b"ijklmnopqrst\0mysql_native_password\0",
        ];
        send(&mut socket, 0, &greeting.concat());
        for answer in answers {
            let mut header = [0; 4];
            socket.read_exact(&mut header).unwrap();
            socket.read_exact(&mut vec![0; u16::from_le_bytes([header[0], header[1]]).into()]).unwrap();
            send(&mut socket, header[3] + 1, answer);
        }
        let mut rest = Vec::new();
        socket.read_to_end(&mut rest).unwrap();
        rest
    });
    (server(&url).unwrap().connect().err().unwrap(), mock.join().unwrap())
}

#[test]
fn a_server_gets_no_file_and_no_password_that_it_should_not() {
    for (options, answers, words) in [
        ("", &[&b"\0\0\0\x02\0\0\0"[..], b"\xfbCargo.toml"][..], "local file"),
        ("", &[b"\xfemysql_clear_password\0"], "plain text"),
        ("", &[b"\xfemysql_old_password\0abcdefgh\0"], "does not support"),
        ("ssl-mode=required", &[], "does not offer TLS"),
    ] {
        let (error, received) = against_mock(options, answers);
        assert!(error.message.contains(words) && received.is_empty(), "{error}: {received:?}");
    }
}

#[test]
fn a_silent_or_full_server_is_a_passing_fault() {
    assert_eq!(against_mock("", &[b"\xff\x10\x04#08004Too many connections"]).0.kind, ErrorKind::Passing);
    assert_eq!(against_mock("connect-timeout=1", &[]).0.kind, ErrorKind::Passing);
}
