use super::check;

#[test]
fn numbers_have_the_documented_types() {
    check(
        "1.19 => 1.19 decimal(3,2)
        amount * 1.19 => 424.9133 decimal(13,4)
        amount + 1 => 358.07 decimal(11,2)
        amount * id => 2499.49 decimal(29,2)
        amount / 3 => 119.0233333333333333 decimal(24,16)
        amount % 10 => 7.07 decimal(4,2)
        round(amount * 1.19, 2) => 424.91 decimal(12,2)
        round(amount, -2) => 400 decimal(9,0)
        round(amount, id - 6) => 357.10 decimal(11,2)
        round(2.675::float8, 2) => 2.68 decimal(23,2)
        coalesce(amount, 0) => 357.07 decimal(10,2)
        id / 2 => 3 int64
        tiny + tiny => 400 int16
        -tiny => -200 int16
        big + 1 => 18446744073709551616 decimal(21,0)
        big > id => true bool
        big::int64 => rejected: `x`: cast(18446744073709551615): the result is out of range for int64
        id::int8 => 7 int64
        id::uint8 => 7 uint8
        right(note, 2)::numeric => 10.000000000000000000 decimal(38,18)
        ('0.1234567890123456789' || id)::numeric => rejected: `x`: cast(
        1::numeric(76,40) / 3::numeric(76,40) => 0.3333333333333333333333333333333333333333 decimal(76,40)
        9e75 > 1e-76 => true bool
        9e75 + 9e75 => refused: 9000
        sqrt(2.25) => 1.5 float64
        try_cast(note as int) => NULL int32
        try_cast('12' as int) => 12 int32
        try_cast(1 / (id - 7) as text) => rejected: `x`: 1 / 0: division by zero",
    );
}

#[test]
fn times_convert_by_zone_pattern_and_unix_count() {
    check(
        "now() => 2026-01-31 12:00:00Z timestamptz
        current_date - 1 => 2026-01-30 date
        at + id * interval '1 month' => 2026-08-31 23:09:10.5 timestamp
        fine + interval '1 month 1 ms' => 2026-02-28 23:09:10.124456789 timestamp_ns
        fine - at => -00:00:00.376543211 duration_ns
        fine::timestamp => 2026-01-31 23:09:10.123457 timestamp
        extract(epoch from fine) => 1769900950.123456789 decimal(22,9)
        extract(year from at) => 2026 decimal(9,0)
        unix_seconds(at) => 1769900950 int64
        unix_millis(at) => 1769900950500 int64
        unix_seconds('1969-12-31 23:59:59.5') => -1 int64
        from_unix_millis('1769900950500') => 2026-01-31 23:09:10.5Z timestamptz
        from_unix_seconds(id) => 1970-01-01 00:00:07Z timestamptz
        date_format(1769900950500, 'millis', 'Asia/Shanghai', 'yyyy-MM-dd HH:mm:ss.SSS ZZ') => 2026-02-01 07:09:10.500 +0800 string
        date_format('0', 'unix', 'GMT-3:30', 'EEE d MMM yy h:mm a XXX ''o''''clock''') => Wed 31 Dec 69 8:30 PM -03:30 o'clock string
        to_timestamp('20260201070910', 'yyyyMMddHHmmss', 'GMT+8', 'unix') => 1769900950 int64
        to_timestamp('1970-01-01 01:00:00.250+01:00', 'yyyy-MM-dd HH:mm:ss.SSSZZ', 'Asia/Tokyo', 'millis') => 250 int64
        date_convert('2026-10-25 02:30', 'yyyy-MM-dd HH:mm', 'Europe/Berlin', 'HH:mm X', 'UTC') => 00:30 Z string
        date_convert(note, 'yyyy', 'UTC', 'yyyy', 'UTC') => rejected: `x`: date_convert(\"Grüße 10\", \"yyyy\", \"UTC\"): the text does not match
        date_format(id, 'unix', 'UTC', 'YYYY') => refused: the pattern `YYYY` is not supported
        to_timestamp('2026-01-31 10:00+02', 'YYYY-MM-DD HH24:MI') => refused: to_timestamp(
        to_date('', 'YYYY-MM-DD') => refused: to_date(
        at at time zone '+08:00' => refused: there is no time zone \"+08:00\"; for an offset east of UTC
        at at time zone 'Europe/Berln' => refused: there is no time zone \"Europe/Berln\"; did you mean 'Europe/Berlin'?
        interval '1 month' => refused: no column holds an interval of months
        interval '1 month' > interval '1 day' => refused: cannot compare an interval of months
        (id || ' months')::interval => rejected: `x`: cast(\"7 months\"): a duration holds no months",
    );
}

#[test]
fn parts_of_nested_values_are_read() {
    check(
        r#"json_value(doc, '$.a.b[1]') => two string
        json_query(doc, '$."a".b[last]') => "two" json
        '{"n": 1.10e0, "m": 123456789012345678901234567890}'::json ->> 'n' => 1.10e0 string
        (doc #> '{a,b,0}')::int => 1 int32
        note ->> 'a' => rejected: `x`: "Grüße 10" ->> "a": the text is not JSON
        json_value(doc, '$.a[*]') => refused: "$.a[*]" is not a path of keys and indexes
        json_build_object('id', id, 'tags', tags, 'none', null) => {"id":7,"tags":["a","b"],"none":null} json
        tags[2] => b string
        tags[0] => NULL string
        tags[3] => NULL string
        cardinality(tags) => 2 int32
        embedding[2] => 1.5 float32
        point.x + 1 => 4 int32
        (point).label => p string
        coalesce(null, tags) => ["a","b"] list<string>
        point.y => refused: there is no member `y`
        encode(sha256(user), 'hex') => 0bfe935e70c321c7ca3afc75ce0d0ca2f98b5422e008bb31c00c6d7f1f1c0ad6 string"#,
    );
}

#[test]
fn mistakes_are_named_with_a_remedy() {
    check(
        r#"NAME || "Name" => nn string
        amuont => refused: there is no column `amuont`; did you mean `amount`?
        note = "Austin" => refused: text takes single quotes, as in 'Austin', and there is no column `Austin`
        lowr(note) => refused: there is no function `lowr`; did you mean `lower`?
        note > 5 => refused: cannot compare string with int32; cast the string, as in `name::bigint`, or give a file source `types:
        note * 1.5 => refused: `*` cannot take (string, decimal(2,1)); cast the string, as in `name::decimal(18,1)`
        lower(id) => refused: `lower` cannot take (int64); a cast such as
        id = 'five' => refused: cast("five"): "five" does not fit int64
        doc -> 'a' = 'x' => refused: cannot compare json
        sum(amount) => refused: `sum` is not supported
        id in (select 1) => refused: subqueries are not supported
        note similar to 'a' => refused: "note SIMILAR TO 'a'" is not supported
        doc @> '{}' => refused: the operator `@>` is not supported
        rank() over () => refused: "rank() OVER ()" is not supported
        id::uuid => refused: there is no type `uuid`
        at::bigint => refused: cannot cast timestamp to int64; use unix_seconds
        note ~ '(' => refused: regex parse error
        id + => refused: the expression is not valid SQL: expected an expression, found the end
        id id => refused: the expression is not valid SQL: expected an operator or the end, found id at character 4
        1 / 0 => refused: 1 / 0: division by zero
        case when id = 0 then 1 / 0 end => NULL int32
        repeat(note, 100000000) => rejected: `x`: repeat("Grüße 10", 100000000): the result would be longer than 16 MiB"#,
    );
}
