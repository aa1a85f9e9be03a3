use cofferdam_sdk::testing::{Harness, json};
use cofferdam_sdk::types::I256;
use cofferdam_sdk::{Builder, Column, Decimal, Unit, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Script;

/// What the script makes of columns `a` and `b`, where `b` starts as NULL.
fn run(code: &str, ty: &str, values: &[Value<'_>]) -> (Column<'static>, Column<'static>) {
    let config = json!({ "code": code, "name": "test", "adds": [["b", ty]], "params": {}, "keys": [] });
    let mut builder = Builder::new(&ty.parse().unwrap());
    values.iter().for_each(|value| builder.push(value.clone()).unwrap());
    let outcome = Harness::<Script>::new(config, &[("a", ty)]).unwrap().run_columns(&[builder.finish()]).unwrap();
    assert_eq!(outcome.rejected, []);
    (outcome.column("a").clone(), outcome.column("b").clone())
}

fn columns() -> impl Strategy<Value = (&'static str, Vec<Value<'static>>)> {
    fn column(
        ty: &'static str,
        value: impl Strategy<Value = Value<'static>> + 'static,
    ) -> BoxedStrategy<(&'static str, Vec<Value<'static>>)> {
        (Just(ty), prop::collection::vec(prop_oneof![1 => Just(Value::Null), 9 => value], 1..20)).boxed()
    }
    let units = (any::<i128>(), 0..127_u32).prop_map(|(units, shift)| I256::from(units >> shift));
    prop_oneof![
        column("int64", (any::<i64>(), 0..20_u32).prop_map(|(value, shift)| Value::Int(value >> shift))),
        column("uint64", any::<u64>().prop_map(Value::UInt)),
        column("float32", any::<f32>().prop_map(Value::Float32)),
        column("float64", any::<f64>().prop_map(Value::Float)),
        column("decimal(40,0)", units.clone().prop_map(|units| Decimal::new(units, 0).into())),
        column("decimal(76,18)", units.clone().prop_map(|units| Decimal::new(units, 18).into())),
        column("decimal(76,76)", units.prop_map(|units| Decimal::new(units, 76).into())),
        column("string", any::<String>().prop_map(Value::from)),
        column("binary", any::<Vec<u8>>().prop_map(Value::from)),
        column("date", any::<i32>().prop_map(Value::Date)),
        column("duration", any::<i64>().prop_map(|ticks| Value::Duration(ticks, Unit::Micros))),
        column("timestamp", any::<i64>().prop_map(|ticks| Value::Timestamp(ticks, Unit::Micros))),
        column("timestamptz_ns", any::<i64>().prop_map(|ticks| Value::TimestampTz(ticks, Unit::Nanos))),
        column("vector(2)", any::<[f32; 2]>().prop_map(|items| Value::Vector(items.into()))),
        column("list<int64>", any::<[i64; 2]>().prop_map(|items| Value::List(items.map(Value::Int).into()))),
        column("json", any::<(u128, u64)>().prop_map(|(a, b)| Value::Json(format!("[{a},{b}.{b}1]").into()))),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_copy_is_exact((ty, values) in columns()) {
        let (kept, copied) = run("export default row => ({ ...row, b: row.a })", ty, &values);
        prop_assert_eq!(&kept.values().collect::<Vec<_>>(), &values);
        prop_assert_eq!(&copied.values().collect::<Vec<_>>(), &values);
    }

    #[test]
    fn the_faster_string_methods_give_what_the_originals_do(text in "[aZ, é订😀\u{0}]{0,40}|[ -~]{0,80}") {
        // A limit, and a String object, each lead to the original.
        let code = "export default row => ({ ...row, b: String([row.a, row.a.slice(1, -1), row.a + row.a].every(text =>
            [' ', ',', '\\0', 'é', '', ', '].every(at => JSON.stringify(text.split(at)) === JSON.stringify(text.split(at, -1)))
            && text.toUpperCase() === Object(text).toUpperCase() && text.toLowerCase() === Object(text).toLowerCase())) })";
        let (_, agrees) = run(code, "string", &[text.into()]);
        prop_assert_eq!(agrees.get(0), "true".into());
    }

    #[test]
    fn a_changed_decimal_is_rounded_as_its_digits_are(units in -10_000_000_000_i64..10_000_000_000, tail in 0..4_usize) {
        let digits = format!("{}{}", Decimal::new(units, 2), ["5", "4999", "5001", "1"][tail]);
        let code = format!("export default row => ({{ ...row, b: {digits} }})");
        let (_, rounded) = run(&code, "decimal(20,2)", &[Value::Null]);
        prop_assert_eq!(rounded.get(0), Decimal::parse(&digits).unwrap().round(2).unwrap().into());
    }
}
