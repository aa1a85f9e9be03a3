//! Splits valid JavaScript into tokens, nested by their brackets. It gives up wherever telling
//! would take a parser.

const MAX_DEPTH: usize = 64;
/// The signs that must not be taken for their first character.
const LONG_SIGNS: [&str; 12] = ["...", "===", "!==", "==", "!=", "<=", ">=", "=>", "??", "?.", "++", "--"];
/// Statements with a condition in parentheses. `await` is that of `for await`.
pub const CONTROL: [&str; 6] = ["if", "for", "while", "switch", "catch", "await"];
/// Words after which a slash may start a regular expression.
const OPERATORS: [&str; 13] =
    ["typeof", "case", "in", "of", "instanceof", "new", "delete", "void", "throw", "else", "do", "yield", "await"];

#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    /// A name, a keyword or the digits of a number.
    Word(&'a str),
    /// What stands between two quotes, escapes and all.
    Text(&'a str),
    Regex,
    Sign(&'a str),
    /// An opening bracket and all up to its partner. A template holds a `(` group for each `${}`.
    Group(char, Vec<Token<'a>>),
}

pub fn tokens(source: &str) -> Option<Vec<Token<'_>>> {
    Scanner { rest: source, depth: 0 }.until(None)
}

struct Scanner<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Scanner<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.take(next.len_utf8());
        Some(next)
    }

    fn until(&mut self, close: Option<char>) -> Option<Vec<Token<'a>>> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth < MAX_DEPTH)?;
        let mut tokens = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            let in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
            let word = self.rest.len() - self.rest.trim_start_matches(in_word).len();
            if self.rest.starts_with("//") {
                self.take(self.rest.find(['\n', '\r', '\u{2028}', '\u{2029}'])?);
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/")?.1;
            } else if word > 0 {
                tokens.push(Token::Word(self.take(word)));
            } else if let Some(sign) = LONG_SIGNS.iter().find(|sign| self.rest.starts_with(**sign)) {
                tokens.push(Token::Sign(self.take(sign.len())));
            } else {
                let start = self.rest;
                let next = self.next();
                if next == close {
                    self.depth -= 1;
                    return Some(tokens);
                }
                tokens.push(match next? {
                    '(' => Token::Group('(', self.until(Some(')'))?),
                    '[' => Token::Group('[', self.until(Some(']'))?),
                    '{' => Token::Group('{', self.until(Some('}'))?),
                    '`' => self.template()?,
                    quote @ ('"' | '\'') => Token::Text(self.literal(quote)?),
                    '/' if starts_regex(&tokens)? => self.literal('/').map(|_| Token::Regex)?,
                    ')' | ']' | '}' | '\\' => return None,
                    sign => Token::Sign(sign.is_ascii().then(|| &start[..1])?),
                });
            }
        }
    }

    /// The rest of a string or a regular expression.
    fn literal(&mut self, close: char) -> Option<&'a str> {
        let (start, mut in_class) = (self.rest, false);
        loop {
            match self.next()? {
                '\\' => drop(self.next()),
                bracket @ ('[' | ']') if close == '/' => in_class = bracket == '[',
                found if found == close && !in_class => return Some(&start[..start.len() - self.rest.len() - 1]),
                _ => {}
            }
        }
    }

    fn template(&mut self) -> Option<Token<'a>> {
        let mut holes = Vec::new();
        loop {
            match self.next()? {
                '\\' => drop(self.next()),
                '`' => return Some(Token::Group('`', holes)),
                '$' if self.rest.starts_with('{') => {
                    self.next();
                    holes.push(Token::Group('(', self.until(Some('}'))?));
                }
                _ => {}
            }
        }
    }
}

/// Whether a slash after `before` starts a regular expression, and does not divide.
fn starts_regex(before: &[Token<'_>]) -> Option<bool> {
    use Token::{Group, Sign, Word};
    match before {
        [.., Group('{', _) | Sign("++" | "--" | ".")] => None,
        [.., Word(word), Group('(', _)] if CONTROL.contains(word) => None,
        [.., Sign("." | "?."), Word(_)] => Some(false),
        [.., Word(word)] if OPERATORS.contains(word) => None,
        [] | [.., Sign(_) | Word("return")] => Some(true),
        _ => Some(false),
    }
}
