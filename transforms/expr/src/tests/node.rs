use cofferdam_sdk::testing::{Harness, json};

use super::{NOW, evaluate, filter, set};
use crate::Expressions;

#[test]
fn a_filter_keeps_true_rows_and_rejects_failing_ones() {
    let mut node = filter("amount > 0 and 10 / id > 1").unwrap();
    let rows = [(1, json!(1)), (0, json!(1)), (0, json!(-1)), (0, json!(null)), (20, json!(1)), (5, json!(2))];
    let outcome = node.run(rows.iter().map(|(id, amount)| json!({ "id": id, "amount": amount })).collect()).unwrap();
    assert_eq!(outcome.origin, [0, 5]);
    let rejected: Vec<_> = outcome.rejected.iter().map(|it| (it.row, it.reason.as_str())).collect();
    assert_eq!(rejected, [(1, "10 / 0: division by zero")]);
    assert!(node.run(json!([])).unwrap().origin.is_empty());
}

#[test]
fn a_row_that_failed_is_not_kept_by_a_later_operand() {
    let outcome = filter("(1 / id) is null or true").unwrap().run(json!([{ "id": 0 }, { "id": 1 }])).unwrap();
    assert_eq!((outcome.origin, outcome.rejected.len()), (vec![1], 1));
}

#[test]
fn entries_see_the_earlier_ones_and_a_failure_names_its_entry() {
    let mut node =
        set(json!({ "id": "id * 2", "share": "100 / id", "note": "id || ':' || share", "flag": true })).unwrap();
    let outcome = node.run(json!([{ "id": 5 }, { "id": 0 }, { "id": null }])).unwrap();
    assert_eq!(outcome.column("note").values().map(|it| it.to_string()).collect::<Vec<_>>(), ["10:10", "NULL"]);
    assert_eq!(outcome.column("flag").get(0), true.into());
    assert_eq!(outcome.rejected[0].reason, "`share`: 100 / 0: division by zero");
}

#[test]
fn branches_that_a_row_does_not_take_raise_nothing() {
    for expression in [
        "case when id <> 7 then 1 / (id - 7) else 1 end = 1",
        "case when id = 7 then true when 1 / (id - 7) = 1 then false end",
        "coalesce(id, note::int) = 7",
        "id = 7 or note::int = 1",
        "not (id <> 7 and note::int = 1)",
    ] {
        assert_eq!(evaluate(expression), "true bool", "{expression}");
    }
}

#[test]
fn a_plan_error_points_at_its_entry() {
    assert_eq!(set(json!({ "a": "1", "b": "c", "c": "1" })).err().unwrap().path(), ["set", "b"]);
    let error = filter("amount").err().unwrap();
    assert_eq!(error.path(), ["filter"]);
    assert!(error.message().starts_with("a filter needs a condition"));
}

#[test]
fn a_name_that_differs_only_in_case_from_two_columns_is_ambiguous() {
    let plan = |filter| {
        Harness::<Expressions>::new(json!({ "filter": filter, "now": NOW }), &[("ok", "bool"), ("OK", "bool")])
    };
    assert!(plan("ok and OK").is_ok());
    assert_eq!(plan("Ok").err().unwrap().message(), "`Ok` could be `ok` or `OK`; write it exactly");
}

#[test]
fn long_expressions_work_and_deep_ones_are_refused() {
    let chain = |link: &str, count| format!("id{}", link.repeat(count));
    assert_eq!(evaluate(&chain(" + 1", 300)), "307 int64");
    assert_eq!(evaluate(&format!("{}id = 7", "id = 0 or ".repeat(900))), "true bool");
    assert_eq!(evaluate(&format!("id in ({}7)", "-1, ".repeat(20_000))), "true bool");
    assert_eq!(evaluate(&format!("{}id{}", "nullif(".repeat(60), ", 0)".repeat(60))), "7 int64");
    for deep in [
        format!("{}id{}", "(".repeat(100_000), ")".repeat(100_000)),
        format!("{}true", "not ".repeat(1000)),
        chain(" + 1", 1000),
        chain(" + 1", 100_000),
        chain("::int", 900),
        chain(" is null", 900),
        chain("[1]", 900),
    ] {
        assert!(evaluate(&deep).starts_with("refused: "), "{}", &deep[..40]);
    }
}
