//! Seeded rows and well-typed expressions over them.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

pub struct Column {
    pub name: &'static str,
    pub ty: &'static str,
    pub postgres: &'static str,
    /// JSON values, separated by `|`. In the ordinary ones each `#` becomes a digit from 1 to 9.
    ordinary: &'static str,
    extreme: &'static str,
}

const fn column([name, ty, postgres, ordinary, extreme]: [&'static str; 5]) -> Column {
    Column { name, ty, postgres, ordinary, extreme }
}

pub const COLUMNS: &[Column] = &[
    column(["small", "int16", "smallint", "0|#|-#|1#", "32767|-32768"]),
    column(["medium", "int32", "integer", "0|-1|#|###|-#####", "2147483647|-2147483648"]),
    column([
        "big",
        "int64",
        "bigint",
        "#|-##|#########",
        "9223372036854775807|-9223372036854775808|4611686018427387904",
    ]),
    column(["price", "decimal(10,2)", "numeric(10,2)", "0|###.##|-#.#5|#.50|-#.50", "99999999.99|-99999999.99|0.01"]),
    column([
        "wide",
        "decimal(30,10)",
        "numeric(30,10)",
        "0|#.##########|-####.###",
        "99999999999999999999.9999999999|-922337203.6854775808|0.0000000001|-12345678901234567890.5",
    ]),
    column([
        "ratio",
        "float64",
        "float8",
        "0|#.5|-#.5|0.###|###.##",
        r#""NaN"|"Infinity"|"-Infinity"|1e308|5e-324|-0.0"#,
    ]),
    column(["single", "float32", "real", "0|0.1|#.5|-##.##", r#""NaN"|"Infinity"|3e38|1e-38"#]),
    column(["flag", "bool", "boolean", "true|false", "true"]),
    column([
        "word",
        "string",
        "text",
        r#""a"|"ab"|"Ab#"|"1#"|"-#.#5"|"abab"|"b"|",""#,
        r#"""|" 12 "|"é"|"ß"|"%"|"_"|"😀"|"a_"|"NaN"|"true""#,
    ]),
    column([
        "phrase",
        "string",
        "text",
        r#""the quick-brown FOX ##"|"  a,b,,ab  "|"ababab"|"user#@example.com"|"50% off_it, o'neil said; all of it, and then some""#,
        r#"""|"Grüße, ÉCOLE à b"|"日本語,a😀b"|"a\nb\tc\\d \"e\""|"İı Привет"|"a long line, whose letters cross blocks: ÀÉÎÕÜ ΟΔΟΣ àéîõü Ⱥ ẞ""#,
    ]),
    column([
        "day",
        "date",
        "date",
        r#""202#-0#-1#"|"19##-12-31"|"2024-02-29"|"2021-01-03""#,
        r#""1000-01-01"|"9000-12-31""#,
    ]),
    column([
        "stamp",
        "timestamp",
        "timestamp",
        r#""202#-0#-1# 1#:2#:3#"|"196#-01-31 0#:00:0#.######"|"2024-12-30 00:00:00""#,
        r#""2026-03-29 02:30:00"|"2026-10-25 02:30:00"|"1969-12-31 23:59:59.999999"|"8999-12-31 12:00:00""#,
    ]),
    column([
        "instant",
        "timestamptz",
        "timestamptz",
        r#""202#-0#-0# 0#:1#:00Z"|"199#-10-31 23:59:59.###+05:30""#,
        r#""2026-10-25 00:30:00Z"|"2026-10-25 01:30:00Z"|"1800-01-01 00:00:00Z""#,
    ]),
    column(["clock", "time", "time", r#""0#:1#:2#"|"23:59:59.#####""#, r#""00:00:00"|"24:00:00""#]),
    column([
        "doc",
        "json",
        "json",
        r#"{"a":{"b":[#,"two",{"c":null}]},"n":#.10,"s":"x#"}|[#,[2,3],"s"]|{"a":#}"#,
        r#"{"a":1,"a":{"b":[]},"n":123456789012345678901234567890,"s":"\u00e9\n\"","0":true}|{}|[]|12|true"#,
    ]),
];

/// For each kind of value: its letter, columns, literals and forms. In a form, `<x>` is an expression
/// of kind x that uses a column, and `[x]` may also be a literal. PostgreSQL computes constant parts
/// ahead of time, even in a branch that no row takes, so no form is all literals.
const KINDS: &[(char, &str, &str, &str)] = &[
    (
        'i',
        "small; medium; big",
        "0; 1; -1; 7; 1000; 2147483647; 5000000000",
        "<i> + [i]; [i] - <i>; <i> * [i]; <i> / [i]; <i> % [i]; - <i>; abs(<i>); <i> & [i]; <d>::int; <f>::bigint; \
         <i>::smallint; length(<s>); strpos(<s>, [s]); <a> - [a]; <b>::int",
    ),
    ('n', "(small % 7); (medium % 5); length(word)", "0; 1; 2; -1; -2; 5", "<i>::int % 9"),
    (
        'd',
        "price; wide",
        "0.0; 1.19; -0.005; 100.; 1e3",
        "<d> + [d]; [i] - <d>; <d> * 1.19; (<d> * [d])::numeric(32,10); (<d> * [i])::numeric(30,3); <d> % [d]; - <d>; \
         round(<d>::numeric(60,24) / [d], 6)::numeric(32,6); round(<d>, [n]); trunc(<d>, [n]); floor(<d>); ceil(<d>); \
         abs(<d>); sign(<d>); <i>::numeric(12,1); extract(epoch from <v>); extract(week from <t>); extract(second from <z>)",
    ),
    (
        'f',
        "ratio; single::float8",
        "0::float8; 2.5::float8; 1e200::float8",
        "<f> + [f]; <f> - [d]; [i] * <f>; <f> * [f]; <f> / [f]; - <f>; abs(<f>); round(<f>); floor(<f>); sqrt(<f>); \
         <d>::float8; <i>::float8; (<f>::real * single)::float8; date_part('doy', <t>)",
    ),
    (
        's',
        "word; phrase",
        "''; 'a'; 'ab'; ','; 'é'; ' '",
        "<s> || [s]; <s> || [i]; lower(<s>); upper(<s>); initcap(<s>); btrim(<s>, [s]); trim(<s>); reverse(<s>); \
         substr(<s>, [n]); substr(<s>, [n], [n]); left(<s>, [n]); right(<s>, [n]); replace(<s>, [s], [s]); \
         translate(<s>, [s], [s]); split_part(<s>, [s], [n]); lpad(<s>, [n], [s]); rpad(<s>, [n]); repeat(<s>, [n]); \
         concat(<s>, [i], [s]); concat_ws([s], <s>, <i>); md5(<s>); <i>::text; <t>::text; <a>::text; \
         to_char(<t>, 'YYYY-MM-DD Dy HH12 AM'); regexp_replace(<s>, '[aeb]+', '(\\&)', 'g'); doc ->> [n]",
    ),
    (
        'b',
        "flag",
        "true; false",
        "<b> and <b>; <b> or <b>; not <b>; <b> is not true; <b> is false; <i> < [d]; <d> >= [i]; <f> <= [d]; <i> = [f]; \
         <a> < [t]; <z> >= [t]; <i> in (0, 1, -1); <i> not in (1, 2, 3, 4, 5, 7.0, 5000000000); <s> in ('a', 'ab', null); \
         <s> like '%a%'; <s> not like 'a_%'; <s> ilike '%B'; <s> like word; <s> ~ '^[a-z]+$'; starts_with(<s>, [s]); \
         <x> = [x]; <x> <> [x]; <x> < [x]; [x] >= <x>; <x> is null; <x> is distinct from [x]; <x> between [x] and [x]",
    ),
    ('a', "day", "date '2024-02-29'", "<a> + [n]; <a> - [n]; <t>::date; <z>::date"),
    (
        't',
        "stamp",
        "timestamp '2022-05-25 12:00:00'",
        "<t> + interval '1 day 02:00:00.5'; <t> - interval '13 months'; <a> + [n] * interval '1 month 1 day'; \
         <a>::timestamp; date_trunc('month', <t>); date_trunc('week', <t>); date_trunc('hour', <t>); \
         <z> at time zone 'Europe/Berlin'; <z>::timestamp; <a> + clock",
    ),
    (
        'z',
        "instant",
        "timestamptz '2022-05-25 12:00:00+02'",
        "<t> at time zone 'Europe/Berlin'; <t> at time zone 'America/New_York'; <t>::timestamptz; \
         date_trunc('quarter', <z>); date_trunc('day', <z>, 'Asia/Kolkata'); <z> + interval '90 minutes'",
    ),
    ('v', "(stamp - day); (instant - stamp)", "interval '1 day'; interval '-90 min'", "<t> - [t]; <v> + [v]; - <v>"),
];

/// Forms that every kind has.
const GENERAL: &str = "case when <b> then [x] else <x> end; case when <b> then <x> when <b> then [x] end; \
                       case <n> when 0 then <x> when 1 then [x] end; coalesce(<x>, [x]); nullif(<x>, [x]); \
                       greatest(<x>, [x]); least(<x>, <x>, [x])";

pub struct Generator(TestRunner);

impl Generator {
    /// `COFFERDAM_TEST_SEED` gives other rows and expressions.
    pub fn new() -> Self {
        let seed = std::env::var("COFFERDAM_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        Self(TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }))
    }

    fn below(&mut self, limit: usize) -> usize {
        (0..limit).new_tree(&mut self.0).unwrap().current()
    }

    fn pick(&mut self, choices: &'static str, separator: char) -> &'static str {
        let choices: Vec<_> = choices.split(separator).collect();
        choices[self.below(choices.len())].trim()
    }

    /// The members of each row's JSON object. If `extreme`, every extreme value is among them.
    pub fn rows(&mut self, count: usize, extreme: bool) -> Vec<String> {
        let mut member = |n: usize, column: &Column| {
            let value = match self.below(10) {
                _ if extreme && let Some(value) = column.extreme.split('|').nth(n) => value,
                0 => "null",
                1..5 if extreme => self.pick(column.extreme, '|'),
                _ => self.pick(column.ordinary, '|'),
            };
            let value = value.chars().map(|c| if c == '#' { char::from(b'1' + self.below(9) as u8) } else { c });
            format!(", \"{}\": {}", column.name, value.collect::<String>())
        };
        (0..count)
            .map(|n| format!("\"n\": {n}{}", COLUMNS.iter().map(|it| member(n, it)).collect::<String>()))
            .collect()
    }

    pub fn any_expression(&mut self) -> String {
        let (kind, depth) = (self.any_kind(), 1 + self.below(3));
        self.expression(kind, depth, false)
    }

    fn any_kind(&mut self) -> char {
        const WEIGHTED: &[u8] = b"iiidddffsssbbbattzv";
        WEIGHTED[self.below(WEIGHTED.len())].into()
    }

    fn expression(&mut self, kind: char, depth: usize, may_be_literal: bool) -> String {
        let (_, columns, literals, forms) = KINDS.iter().find(|(letter, ..)| *letter == kind).unwrap();
        if may_be_literal && self.below(2) == 0 {
            return format!("({})", self.pick(literals, ';'));
        }
        if depth == 0 {
            return self.pick(columns, ';').to_owned();
        }
        let general = self.below(5) == 0;
        let (mut form, x) =
            if general { (self.pick(GENERAL, ';'), kind) } else { (self.pick(forms, ';'), self.any_kind()) };
        let mut text = String::from("(");
        while let Some(next) = form.chars().next() {
            if let [b'<', letter, b'>', ..] | [b'[', letter, b']', ..] = *form.as_bytes() {
                text += &self.expression(if letter == b'x' { x } else { letter.into() }, depth - 1, next == '[');
                form = &form[3..];
            } else {
                text.push(next);
                form = &form[next.len_utf8()..];
            }
        }
        text + ")"
    }
}
