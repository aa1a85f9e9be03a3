//! Works out from a function's text which columns it can touch, so that the others need not be
//! converted, nor even enter the sandbox.
//!
//! That is known when the row is only ever used as `row.name`, and every result is `null`, `row`
//! or `{ ...row, name: value }`. Then the function can touch only the columns that it spells out.

use std::collections::HashSet;

use crate::tokens::Token::{self, Group, Sign, Text, Word};
use crate::tokens::{CONTROL, tokens};

/// The columns that the function names, or `None` if it may touch any, or return several rows.
pub fn touched<'a>(function: &'a str, columns: &[&str]) -> Option<HashSet<&'a str>> {
    let tokens = tokens(function)?;
    let (parameters, body) = match tokens.strip_prefix(&[Word("async")]).unwrap_or(&tokens) {
        [only @ Word(_), Sign("=>"), body @ ..] => (std::slice::from_ref(only), body),
        [Group('(', parameters), Sign("=>"), body @ ..]
        | [Word("function"), Group('(', parameters), body @ ..]
        | [Word("function"), Word(_), Group('(', parameters), body @ ..] => (parameters.as_slice(), body),
        _ => return None,
    };
    let ([Word(row)] | [Word(row), Sign(","), Word(_)]) = parameters else { return None };
    let usage = Usage { row, columns };
    let is_known = match body {
        [Group('{', statements)] => usage.statements(statements),
        result => usage.result(result),
    };
    let mut spelled = HashSet::new();
    spell(body, &mut spelled);
    (is_known && !["this", "arguments", "eval"].iter().any(|word| spelled.contains(word))).then_some(spelled)
}

fn spell<'a>(tokens: &[Token<'a>], spelled: &mut HashSet<&'a str>) {
    for token in tokens {
        match token {
            Word(text) | Text(text) => drop(spelled.insert(text)),
            Group(_, inner) => spell(inner, spelled),
            _ => {}
        }
    }
}

/// Each method answers whether its tokens keep to the rules above.
struct Usage<'a> {
    row: &'a str,
    columns: &'a [&'a str],
}

impl Usage<'_> {
    /// The statements of the function itself, as opposed to those of a function within it.
    fn statements(&self, tokens: &[Token<'_>]) -> bool {
        let mut at = 0;
        while at < tokens.len() {
            let (is_known, length) = match (&tokens[..at], &tokens[at]) {
                ([.., Sign("." | "?.")], _) => (true, 1),
                (_, Word("return")) => {
                    let result = first_expression(&tokens[at + 1..]);
                    (self.result(result), 1 + result.len())
                }
                ([.., Word("else" | "try" | "catch" | "finally" | "do")], Group('{', block)) => {
                    (self.statements(block), 1)
                }
                ([.., Word(word), Group('(', _)], Group('{', block)) if CONTROL.contains(word) => {
                    (self.statements(block), 1)
                }
                (
                    [.., Sign("=>")] | [.., Word("function"), Group(..)] | [.., Word("function"), Word(_), Group(..)],
                    Group('{', _),
                ) => (self.token(tokens, at), 1),
                // An object or a bare block: a `return` in it may or may not be the function's own.
                (_, Group('{', inner)) => {
                    let mut spelled = HashSet::new();
                    spell(inner, &mut spelled);
                    (!spelled.contains("return") && self.code(inner), 1)
                }
                _ => (self.token(tokens, at), 1),
            };
            if !is_known {
                return false;
            }
            at += length;
        }
        true
    }

    /// An expression whose value the function returns.
    fn result(&self, tokens: &[Token<'_>]) -> bool {
        match tokens {
            [Word(word)] => *word == "null" || *word == self.row,
            [Group('(', inner)] => self.result(inner),
            [Group('{', members)] => {
                let mut members = members.split(|token| *token == Sign(","));
                members.next() == Some(&[Sign("..."), Word(self.row)])
                    && members.all(|member| has_plain_key(member) && self.code(member))
            }
            _ => branches(tokens).is_some_and(|[condition, yes, no]| {
                !condition.iter().any(|token| matches!(token, Sign("=" | "=>")))
                    && self.code(condition)
                    && self.result(yes)
                    && self.result(no)
            }),
        }
    }

    /// Code that may use the row's fields by name, and not the row as a whole.
    fn code(&self, tokens: &[Token<'_>]) -> bool {
        (0..tokens.len()).all(|at| self.token(tokens, at))
    }

    fn token(&self, tokens: &[Token<'_>], at: usize) -> bool {
        // A call would hand the row on, as `this`.
        let is_field = |name: &str, after: &[Token<'_>]| {
            self.columns.contains(&name)
                && !name.contains('\\')
                && !matches!(after, [Group('(' | '`', _), ..] | [Sign("?."), Group('(', _), ..])
        };
        match (&tokens[..at], &tokens[at], &tokens[at + 1..]) {
            (_, Group(_, inner), _) => self.code(inner),
            (_, token, _) if *token != Word(self.row) => true,
            ([.., Sign("." | "?.")], ..) => true,
            (.., [Sign("." | "?."), Word(name), after @ ..]) => is_field(name, after),
            (.., [Group('[', key), after @ ..]) => matches!(key[..], [Text(name)] if is_field(name, after)),
            ([.., Word("const" | "let" | "var"), Group('{', pattern), Sign("=")], _, [Sign(";") | Word(_), ..]) => {
                pattern.split(|token| *token == Sign(",")).all(has_plain_key)
            }
            _ => false,
        }
    }
}

/// Whether a member of an object spells its key as a column's name would be spelled.
fn has_plain_key(member: &[Token<'_>]) -> bool {
    match member {
        [] => true,
        [Word(key)] | [Word(key), Sign(":"), ..] => !key.starts_with(|c: char| c.is_ascii_digit()),
        [Text(key), Sign(":"), ..] => !key.contains('\\'),
        _ => false,
    }
}

/// The tokens up to a semicolon, or to where the next statement starts without one. For any
/// expression that is not a known result it may stop early.
fn first_expression<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let ends = |at: &usize| match (&tokens[..*at], &tokens[*at]) {
        (_, Sign(";")) => true,
        ([.., Word(_) | Group(..)], Word(next)) => !["in", "instanceof"].contains(next),
        _ => false,
    };
    &tokens[..(0..tokens.len()).find(ends).unwrap_or(tokens.len())]
}

/// The three parts of `condition ? yes : no`.
fn branches<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<[&'t [Token<'a>]; 3]> {
    let question = tokens.iter().position(|token| *token == Sign("?"))?;
    let mut open = 0;
    let colon = (question..tokens.len()).find(|at| {
        open += i32::from(tokens[*at] == Sign("?")) - i32::from(tokens[*at] == Sign(":"));
        open == 0
    })?;
    Some([&tokens[..question], &tokens[question + 1..colon], &tokens[colon + 1..]])
}

#[cfg(test)]
mod tests {
    const COLUMNS: [&str; 4] = ["a", "b", "c", "d e"];

    fn touched(function: &str) -> Option<String> {
        let spelled = super::touched(function, &COLUMNS)?;
        Some(COLUMNS.into_iter().filter(|name| spelled.contains(name)).collect::<Vec<_>>().join(","))
    }

    #[test]
    fn plain_functions_touch_the_columns_that_they_name() {
        for (function, expected) in [
            ("row => ({ ...row, b: row.a.split(/[/}]/).length / 2, })", "a,b"),
            ("async (r, params) => r.a > 0 ? r : r.b ? null : { ...r, 'd e': `${r.a}}` }", "a,b,d e"),
            ("function f(row) { if (!row.a) { return null }\n row['d e'] = 1 // row\n return row\n }", "a,d e"),
            ("row => { const { a, b: x } = row; const f = y => { return y }; return { ...row, a: f(x) }; }", "a,b"),
            ("row => { try { delete row.c } catch { return null } return row }", "c"),
        ] {
            assert_eq!(touched(function).as_deref(), Some(expected), "{function}");
        }
    }

    #[test]
    fn any_other_may_touch_them_all() {
        for function in [
            "row => ({ a: row.a })",
            "row => ({ b: 1, ...row })",
            "row => ({ ...row, ...more })",
            "row => ({ ...row, [key]: 1 })",
            "row => ({ ...row, '\\x61': 1 })",
            "row => ({ ...row, a: row[key] })",
            "row => ({ ...row, a: `${JSON.stringify(row)}` })",
            "row => ({ ...row, a: row.hasOwnProperty(key) })",
            "row => ({ ...row, a: r\\u006fw[key] })",
            "row => [row, row]",
            "row => last = row.a ? row : null",
            "({ a, ...rest }) => ({ ...rest, a })",
            "row => { const { a, ...rest } = row; return row }",
            "row => { const f = () => { return row }; f()[key] = 1; return row }",
            "row => { const o = { f() { return row } }; o.f()[key] = 1; return row }",
            "row => { switch (row.a) { case 1: { return { a: 1 } } } return row }",
            "row => { return row\n[key] }",
            "row => { if (row.a) /'/.test(use(row) + /'/); return row }",
            "function (row) { arguments[0][key] = 1; return row }",
            "row => { eval(text); return row }",
        ] {
            assert_eq!(touched(function), None, "{function}");
        }
    }
}
