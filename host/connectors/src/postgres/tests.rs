use cofferdam_core::types::Decimal;
use cofferdam_core::{Batch, Builder, Field, Type, Value, to_arrow};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::address::Address;
use super::codec::Codec;
use super::decode::Decoder;
use super::encode::encode;
use super::wire::Tuples;
use super::{declare, numeric};
use crate::sql::driver::SqlColumn;
use crate::sql::tls::TlsMode;

fn column(native: &str) -> SqlColumn {
    let field = Field::new("c", Codec::new(native, true).ty(2));
    SqlColumn { field, native: native.into(), has_default: false, is_generated: false }
}

/// The text of a value after it is encoded and decoded, or why it was refused.
fn round_trip(native: &str, text: &str) -> Result<String, String> {
    let columns = [column(native)];
    let mut builder = Builder::new(&columns[0].field.ty);
    builder.push_text(text).unwrap();
    let mut encoded = encode(&columns, &Batch { rows: 1, columns: vec![to_arrow(builder.finish())] });
    if let Some(refusal) = encoded.refused.pop() {
        assert!(encoded.bytes.is_empty());
        return Err(refusal.reason);
    }
    let decoded = Decoder::new(&columns, &[false]).decode(&Tuples { bytes: encoded.bytes, starts: vec![0] }).unwrap();
    Ok(decoded.batch.views(&[columns[0].field.clone()])[0].get(0).to_string())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_decimal_survives_both_writers(text in "-?([0-9]{1,6}0{0,9}|[0-9]{1,38})(\\.([0-9]{1,6}0{0,6}|[0-9]{1,38}))?") {
        let decimal = Decimal::parse(&text).unwrap();
        let (mut direct, mut parsed) = (Vec::new(), Vec::new());
        numeric::write(decimal, &mut direct);
        numeric::write_text(&text, &mut parsed).unwrap();
        prop_assert_eq!(numeric::read(&direct, decimal.scale), Some(decimal));
        prop_assert_eq!(direct[6..8].to_vec(), parsed[6..8].to_vec());
        // The server strips a padded number's zeros before it sends it.
        while parsed.len() > 8 && parsed.ends_with(&[0, 0]) {
            parsed.truncate(parsed.len() - 2);
        }
        prop_assert_eq!(numeric::read(&parsed, decimal.scale), Some(decimal));
    }

    #[test]
    fn no_bytes_make_the_decoder_panic(
        cell in prop::collection::vec(prop::sample::select(&[0, 0, 0, 1, 4, 8, 0x40, 0x7f, 0xc0, 0xff][..]), 0..40),
        native in "(numeric\\(9,2\\)|numeric\\(76,0\\)|text|jsonb|uuid|date|timestamp with time zone|money)(\\[\\])?",
    ) {
        let bytes = [&[0, 1][..], &(cell.len() as u32).to_be_bytes(), &cell].concat();
        if let Ok(decoded) = Decoder::new(&[column(&native)], &[false]).decode(&Tuples { bytes, starts: vec![0] }) {
            prop_assert_eq!(decoded.batch.rows + decoded.unreadable.len(), 1);
        }
    }

    #[test]
    fn jsonb_refuses_just_the_objects_that_would_lose_a_member(names in prop::collection::vec("[a\"{}:\\\\]{0,2}", 0..4)) {
        let members = names.iter().map(|name| (name.into(), Value::Struct(vec![(name.into(), name.into())])));
        let json = Value::Struct(members.collect()).to_string();
        let is_distinct = names.iter().collect::<std::collections::BTreeSet<_>>().len() == names.len();
        prop_assert_eq!(round_trip("jsonb", &json).ok(), is_distinct.then_some(json));
    }
}

#[test]
fn what_the_server_would_change_is_refused() {
    for (native, kept, refused) in [
        ("character varying(2)", "水坝", "ab "),
        ("character(3)", "ab ", "a "),
        ("name", &*"n".repeat(63), &*"é".repeat(32)),
        ("\"char\"", "\\377", "ab"),
        ("text[]", r#"["a",null]"#, r#"["\u0000"]"#),
        ("time(3) without time zone", "08:00:00.123", "08:00:00.1234"),
        ("timestamp(0) with time zone", "infinity", "1969-12-31 23:59:59.5Z"),
        ("interval", "00:00:00.1234560", "00:00:00.1234567"),
        ("money", "-92233720368547758.08", "92233720368547758.08"),
        ("uuid", "ffffffff-0000-4000-8000-0123456789ab", "ffffffff"),
        ("jsonb", r#""\\u0000""#, r#"{"a":1,"\u0061":2}"#),
    ] {
        assert_eq!(round_trip(native, kept).as_deref(), Ok(kept));
        assert!(round_trip(native, refused).unwrap_err().contains(native), "{refused}");
    }
}

#[test]
fn a_type_that_the_target_lacks_becomes_text() {
    let native = cofferdam_core::NativeType { system: super::SYSTEM, name: "mood[]".into() };
    let field = Field::new("c", Type::List(Box::new(Type::String)));
    assert_eq!(declare::column(&field, Some(&native), &|_| true).native, "mood[]");
    assert_eq!(declare::column(&field, Some(&native), &|_| false).native, "text[]");
}

#[test]
fn a_url_is_decoded() {
    let address =
        Address::parse("postgres://a%40b:p%2F+w@[::1]:6432/my%20db?sslrootcert=ca.pem&options=-c%20x=a+b").unwrap();
    assert_eq!([&address.user, &address.database, &address.host_and_port()], ["a@b", "my db", "[::1]:6432"]);
    assert_eq!((address.password.as_deref(), address.options.as_deref()), (Some("p/+w"), Some("-c x=a+b")));
    assert_eq!(address.tls.mode, TlsMode::VerifyFull);
    assert_eq!(Address::parse("postgres:///db?host=/run/postgresql&user=me").unwrap().host, "/run/postgresql");
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for (url, cause) in [
        ("postgres://u:secret@h/db?sslmod=require", "sslmod"),
        ("postgres://u:secret@h/db?sslmode=verify-ca", "sslrootcert"),
        ("postgres://u:1/secret@h/db", "percent-encode"),
        ("postgres://u:1?secret@h/db", "percent-encode"),
        ("postgres://u:secret#@h/db", "percent-encode"),
        ("postgres://h/db", "no user"),
    ] {
        let message = Address::parse(url).err().unwrap().to_string();
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
}
