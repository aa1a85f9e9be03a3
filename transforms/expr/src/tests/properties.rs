use cofferdam_sdk::testing::json;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::set;

fn row() -> impl Strategy<Value = serde_json::Value> {
    let id = prop_oneof![-9_i64..9, any::<i64>()];
    let big = prop_oneof![0_u64..9, any::<u64>()];
    (proptest::option::of(id), big, -9_999_999_999_i64..9_999_999_999, proptest::option::of("[abé ]{0,6}")).prop_map(
        |(id, big, cents, note)| json!({ "id": id, "big": big, "amount": format!("{cents}e-2"), "note": note }),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(64) })]

    /// Kernels pick a fast path by what a whole batch holds.
    #[test]
    fn a_row_gives_the_same_result_in_any_batch(rows in proptest::collection::vec(row(), 1..12)) {
        let mut node = set(json!({
            "product": "amount * id + big",
            "rounded": "round(amount * big, 1) % 7.5",
            "float": "(amount * id)::float8",
            "greater": "greatest(big, id, amount) > 5.5",
            "found": "right(note, 4) like '%ab%'",
            "text": "upper(note) || length(note)",
            "quotient": "big / id",
        })).unwrap();
        let together = node.run(json!(rows)).unwrap();
        let mut results = Vec::new();
        for (at, row) in (0..).zip(&rows) {
            let alone = node.run(json!([row])).unwrap();
            let rejection = together.rejected.iter().find(|it| it.row == at);
            prop_assert_eq!(alone.rejected.first().map(|it| &it.reason), rejection.map(|it| &it.reason));
            results.extend(alone.origin.iter().map(|_| format!("{:?}", alone.columns.iter().map(|it| it.1.get(0)).collect::<Vec<_>>())));
        }
        for (at, alone) in results.iter().enumerate() {
            prop_assert_eq!(alone, &format!("{:?}", together.columns.iter().map(|it| it.1.get(at)).collect::<Vec<_>>()));
        }
    }

    #[test]
    fn no_pattern_or_text_causes_a_panic(
        pattern in "(YYYY|MM|DD|Mon|HH|TZH|FM|US|yyyy|SSS|ZZ|[\"'é%_\\\\${},.\\[\\]0-9 :+-]){0,6}",
        text in "([0-9]{1,12}|[é\"{}\\[\\] :.+TZ-]|days|Jan){0,8}",
        id in prop_oneof![-3_i64..9, Just(i64::MIN), Just(i64::MAX)],
    ) {
        for expression in [
            "to_timestamp(note, user)", "to_char(at, user)", "date_convert(note, user, 'UTC', user, note)",
            "note like user", "regexp_replace(note, user, user, 'g')", "note #> user", "json_value(note, user)",
            "note::interval * id", "note::timestamptz", "note::date + id", "from_unix_seconds(note)", "note::numeric(5,2)",
            "substr(note, id, id)", "split_part(note, user, id)", "right(note, id)", "round(amount, id)",
            "at + id * interval '1 year'", "regexp_substr(note, user, id, id)", "overlay(note placing user from id)",
        ] {
            let row = json!({ "note": text, "user": pattern, "id": id, "amount": 1.5, "at": "2026-01-31 00:00" });
            let outcome = set(json!({ "x": expression })).unwrap().run(json!([row])).unwrap();
            prop_assert_eq!(outcome.origin.len() + outcome.rejected.len(), 1);
        }
    }
}
