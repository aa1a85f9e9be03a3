//! Fills `${...}` into parsed values, so that a parameter can never change a job's structure.

use std::collections::HashSet;
use std::path::Path;

use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Result};
use indexmap::IndexMap;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::sql_literal;
use super::tree::{Content, Tree};

/// Names that a job cannot define, because they stand for the table being copied.
const RESERVED: [&str; 4] = ["table_name", "source_database_name", "source_schema_name", "source_datasource_name"];

#[derive(Clone)]
struct Filled {
    text: String,
    /// Some of it came from the environment or from a file.
    secret: bool,
}

/// How a value is put into a setting.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Verbatim,
    Text,
    Url,
    Sql,
}

/// The syntax of the setting at `path`, and whether it may hold a secret. All that a node is
/// configured with enters its memory, and so may not.
fn rules(path: &[&str]) -> (Syntax, bool) {
    match path {
        ["params" | "name" | "description", ..] | ["transforms", _, "description"] => (Syntax::Verbatim, false),
        ["transforms", _, "replace", "rules", _, "with"] | ["transforms", _, _, "code"] => (Syntax::Verbatim, false),
        ["source" | "sink", "url"] | ["transforms", _, "wasm", "url"] => (Syntax::Url, true),
        ["source", "where" | "query"] => (Syntax::Sql, true),
        ["transforms", _, "filter"] | ["transforms", _, "set", _] => (Syntax::Sql, false),
        ["transforms", _, "http" | "limits", ..] | ["transforms", _, _, "path"] => (Syntax::Text, true),
        ["transforms", ..] => (Syntax::Text, false),
        _ => (Syntax::Text, true),
    }
}

struct Params<'a> {
    /// `None` for one that is declared without a value, and so must be given.
    values: IndexMap<String, Option<Filled>>,
    used: HashSet<String>,
    base: &'a Path,
}

/// Fills the whole job, and gives the parameters that hold no secret.
pub(super) fn fill(tree: &mut Tree, overrides: &[(String, String)], base: &Path) -> Result<IndexMap<String, String>> {
    let given = overrides.iter().map(|(name, text)| (name.clone(), Some(Filled { text: text.clone(), secret: false })));
    let mut params = Params { values: given.collect(), used: HashSet::new(), base };
    let declared = match tree.get("params").map(|params| &params.content) {
        Some(Content::Map(entries)) => entries.as_slice(),
        _ => &[],
    };
    for (name, value) in declared {
        params.used.insert(name.clone());
        if !params.values.contains_key(name) {
            let filled = match &value.content {
                Content::Null => Ok(None),
                Content::Text(text) | Content::Plain(text) => params.expand(text, Syntax::Text).map(Some),
                _ => Err("a parameter is a single value".into()),
            };
            params.values.insert(name.clone(), filled.map_err(|why| Error::job(why).at(name).at("params"))?);
        }
    }
    if let Some(name) = params.values.keys().find(|name| RESERVED.contains(&name.as_str())) {
        return Err(Error::job(format!("the parameter name `{name}` is reserved")).at(name).at("params"));
    }
    params.walk(tree, &[])?;
    if let Some((name, _)) = overrides.iter().find(|(name, _)| !params.used.contains(name)) {
        return Err(Error::job(no_such(
            "parameter",
            name,
            params.values.keys().filter(|name| params.used.contains(*name)).map(String::as_str),
        )));
    }
    Ok(params
        .values
        .into_iter()
        .filter_map(|(name, value)| Some((name, value.filter(|value| !value.secret)?.text)))
        .collect())
}

impl Params<'_> {
    fn walk(&mut self, tree: &mut Tree, path: &[&str]) -> Result<()> {
        let mut enter = |step: &str, inner| self.walk(inner, &[path, &[step]].concat()).map_err(|error| error.at(step));
        match &mut tree.content {
            Content::Null | Content::Plain(_) => Ok(()),
            Content::List(items) => {
                items.iter_mut().enumerate().try_for_each(|(at, item)| enter(&at.to_string(), item))
            }
            Content::Map(entries) => entries.iter_mut().try_for_each(|(key, value)| enter(key, value)),
            Content::Text(text) => {
                let (syntax, may_be_secret) = rules(path);
                if syntax != Syntax::Verbatim {
                    let filled = self.expand(text, syntax).map_err(Error::job)?;
                    if filled.secret && !may_be_secret {
                        return Err(Error::job(
                            "a node may not be given a secret, and values from `env:` or `file:` count as secrets",
                        )
                        .help("pass a plain value with -p, or let the host hold a credential in `http.secrets`"));
                    }
                    *text = filled.text;
                }
                Ok(())
            }
        }
    }

    fn expand(&mut self, template: &str, syntax: Syntax) -> Result<Filled, String> {
        let mut out = Filled { text: String::new(), secret: false };
        let mut rest = template;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                out.text.extend([before, "${"]);
                rest = after;
                continue;
            }
            let name;
            (name, rest) = after
                .split_once('}')
                .ok_or("a `${` is not closed; for those two characters themselves, write `$${`")?;
            out.text.push_str(before);
            let value = self.look_up(name.trim())?;
            out.secret |= value.secret;
            let in_login = || {
                out.text.split_once("://").is_some_and(|(_, login)| !login.contains(['/', '@']))
                    && rest.split('/').next().is_some_and(|host| host.contains('@'))
            };
            let text = match syntax {
                Syntax::Sql => sql_literal::after(&out.text, &value.text)?,
                Syntax::Url if in_login() => utf8_percent_encode(&value.text, NON_ALPHANUMERIC).to_string(),
                _ => value.text,
            };
            out.text.push_str(&text);
            if out.text.len() > super::MAX_JOB_BYTES {
                return Err("the value is longer than 4 MiB once its parameters are filled in".into());
            }
        }
        out.text.push_str(rest);
        Ok(out)
    }

    fn look_up(&mut self, name: &str) -> Result<Filled, String> {
        let secret = |text: String| Filled { text, secret: true };
        if let Some(variable) = name.strip_prefix("env:") {
            return std::env::var(variable)
                .map(secret)
                .map_err(|_| format!("the environment variable {variable} is not set"));
        }
        if let Some(path) = name.strip_prefix("file:") {
            let text = super::JobFile::read(&self.base.join(path)).map_err(|error| error.message)?.text;
            return Ok(secret(text.trim_end_matches(['\r', '\n']).to_owned()));
        }
        self.used.insert(name.to_owned());
        match self.values.get(name) {
            Some(value) => value
                .clone()
                .ok_or_else(|| format!("the parameter `{name}` has no value; give it with -p {name}=VALUE")),
            None => Err(no_such("parameter", name, self.values.keys().map(String::as_str))),
        }
    }
}
