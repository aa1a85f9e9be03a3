//! Hides the secrets that a text spells out.

use std::borrow::Cow;

use super::JobFile;

/// The ends of the url options that hold a secret.
const SECRET_OPTIONS: [&str; 3] = ["password=", "api_key=", "_token="];

/// Whether what follows the start of a url is the value of an option that holds a secret.
pub(super) fn opens_secret_option(start: &str) -> bool {
    start.contains("://") && start.contains('?') && SECRET_OPTIONS.iter().any(|option| start.ends_with(option))
}

/// `text` with a star for each byte of any password in a URL, API key or recipient's token, so that positions in it still hold.
pub fn redact(text: &str) -> Cow<'_, str> {
    let options = SECRET_OPTIONS.iter().flat_map(|option| after(text, option, &[], &['&', '\'', '"', ' ', '\n']));
    let keys = values_of(text, "api_key", &[',', '}', '\'', '"', ' ', '\r', '\n']);
    starred(text, passwords(text).chain(super::notify::tokens(text)).chain(options).chain(keys))
}

impl JobFile {
    /// Its text as an error may quote it, which errs towards hiding too much.
    pub fn redacted(&self) -> String {
        let text = redact(&self.text);
        let start = text.find("secrets").unwrap_or(text.len());
        let values = values_of(&text[start..], "value", &['\r', '\n']).filter(|(_, value)| !value.contains("${"));
        starred(&text, values.map(|(at, value)| (start + at, value))).into_owned()
    }
}

fn starred<'a>(text: &'a str, secrets: impl Iterator<Item = (usize, &'a str)>) -> Cow<'a, str> {
    let mut starred = Cow::Borrowed(text);
    for (at, secret) in secrets.filter(|(_, secret)| !secret.starts_with("${")) {
        starred.to_mut().replace_range(at..at + secret.len(), &"*".repeat(secret.len()));
    }
    starred
}

/// The password in the login of each url, with where it starts.
fn passwords(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = text.split_inclusive(char::is_whitespace);
    let words = words.scan(0, |at, word| Some((std::mem::replace(at, *at + word.len()), word)));
    words.filter_map(|(start, word)| {
        let logins = &word[..word.rfind('@')?];
        let password = logins.match_indices("://").find_map(|(at, _)| {
            let login = &logins[at + 3..];
            let is_in_reference = |colon: usize| login[..colon].rfind("${") > login[..colon].rfind('}');
            let (colon, _) = login.match_indices(':').find(|(colon, _)| !is_in_reference(*colon))?;
            Some(&login[colon + 1..]).filter(|password| !password.starts_with("${"))
        })?;
        Some((start + logins.len() - password.len(), password))
    })
}

/// The value of each `key` of a YAML text, in quotes or not, with where it starts.
fn values_of<'a>(text: &'a str, key: &str, ends: &[char]) -> impl Iterator<Item = (usize, &'a str)> {
    [":", "\":", "':"].map(|colon| after(text, &format!("{key}{colon}"), &[' ', '\'', '"'], ends)).into_iter().flatten()
}

/// What follows each `mark` and any `opening`, up to one of `ends`, with where it starts.
fn after<'a>(text: &'a str, mark: &str, opening: &[char], ends: &[char]) -> Vec<(usize, &'a str)> {
    let (mut found, mut rest) = (Vec::new(), text);
    while let Some((_, value)) = rest.split_once(mark) {
        rest = value.trim_start_matches(opening);
        if !rest.starts_with("${") {
            let (secret, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
            found.push((text.len() - rest.len(), secret));
            rest = after;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_is_spelled_out_is_hidden_and_a_reference_is_not() {
        for (text, shown) in [
            ("url: postgres://${env:USER}:word@db/x", "url: postgres://${env:USER}:****@db/x"),
            ("url: postgres://${env:USER}:${env:WORD}@db/x", "url: postgres://${env:USER}:${env:WORD}@db/x"),
            ("url: postgres://${env:USER}@db:5432/x", "url: postgres://${env:USER}@db:5432/x"),
            (r#"{"api_key": "word", 'api_key': ${env:KEY}}"#, r#"{"api_key": "****", 'api_key': ${env:KEY}}"#),
        ] {
            assert_eq!(super::redact(text), shown);
        }
    }
}
