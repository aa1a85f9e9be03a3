//! Fills `${...}` into parsed values, so that a parameter can never change a job's structure.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use cofferdam_connectors::fence::{Access, admit};
use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Origin, Result};
use indexmap::IndexMap;
use jiff::civil::DateTime;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::redaction::{opens_secret_option, redact};
use super::tree::{Content, Tree};
use super::{connections, schedule, sql_literal};

/// Bounds the time and memory that a job's parameters take, since each can hold others many times.
const MAX_WORK: usize = 128 << 20;

#[derive(Clone, Default)]
struct Filled {
    text: String,
    /// Some of it came from the environment or from a file, or it is a URL with a password.
    secret: bool,
    /// The parameters that went into it.
    names: HashSet<String>,
}

/// How a value is put into a setting.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Verbatim,
    Text,
    /// The value of a parameter.
    Param,
    Url,
    Sql,
}

/// The syntax of the setting at `path`, and whether it may hold a secret. All that a node is
/// configured with enters its memory, and so may not.
fn rules(path: &[&str]) -> (Syntax, bool) {
    match path {
        ["params" | "name" | "description" | "schedule" | "draft", ..] | ["transforms", _, "description"] => {
            (Syntax::Verbatim, false)
        }
        ["transforms", _, "replace", "rules", _, "with"] | ["transforms", _, _, "code"] => (Syntax::Verbatim, false),
        ["source" | "sink", "url"] | ["source", "shards", _] | ["transforms", _, "wasm", "url"] => (Syntax::Url, true),
        ["source" | "sink", "where" | "query"] | ["source", "columns", _] | ["sink", "pre_sql" | "post_sql", ..] => {
            (Syntax::Sql, true)
        }
        ["source", "shards", _, "url"] => (Syntax::Url, true),
        ["source" | "sink", "session", ..] | ["source", "shards", _, "query"] => (Syntax::Sql, true),
        ["notify", "smtp", "url"] => (Syntax::Url, true),
        ["tables", _, "copy_where"] => (Syntax::Sql, true),
        ["changes", "insert_if" | "update_if" | "delete_if"]
        | ["tables", _, "changes", "insert_if" | "update_if" | "delete_if"]
        | ["transforms", _, "filter"]
        | ["transforms", _, "set", _] => (Syntax::Sql, false),
        ["transforms", _, "http" | "limits", ..] | ["transforms", _, _, "path"] => (Syntax::Text, true),
        ["models", _, "url"] => (Syntax::Url, true),
        ["transforms", ..] => (Syntax::Text, false),
        _ => (Syntax::Text, true),
    }
}

fn is_variable(name: &str) -> bool {
    Origin::default().variables().iter().any(|(variable, _)| *variable == name)
}

pub(super) struct Params {
    /// `None` for one that is declared without a value, and so must be given.
    values: IndexMap<String, Option<Filled>>,
    given: Vec<String>,
    used: HashSet<String>,
    /// Those that went into a login or an HTTP secret.
    credentials: HashSet<String>,
    base: PathBuf,
    scheduled: DateTime,
    /// Whether the setting being filled may keep `${table_name}` and its like, for each table to fill.
    keeps_variables: bool,
    /// Whether a secret that this machine lacks is let pass.
    is_lenient: bool,
    /// Whether the job's own statements may make the backslash an escape in SQL.
    may_escape: bool,
    /// The length of each value so far, summed over all references.
    work: usize,
}

impl Params {
    /// Reads the job's `params`. `given` take the place of its own.
    pub fn new(tree: &Tree, given: &IndexMap<String, String>, scheduled: DateTime, base: PathBuf) -> Result<Self> {
        Self::read(tree, given, scheduled, base, false)
    }

    /// For a job that other machines will run, which have its secrets.
    pub fn without_secrets(
        tree: &Tree,
        given: &IndexMap<String, String>,
        scheduled: DateTime,
        base: PathBuf,
    ) -> Result<Self> {
        Self::read(tree, given, scheduled, base, true)
    }

    /// The names of those that have gone into a login or an HTTP secret.
    pub fn credentials(&self) -> impl Iterator<Item = &String> {
        self.credentials.iter()
    }

    fn read(
        tree: &Tree,
        given: &IndexMap<String, String>,
        scheduled: DateTime,
        base: PathBuf,
        is_lenient: bool,
    ) -> Result<Self> {
        let filled =
            |text: &String| Some(Filled { text: text.clone(), secret: redact(text) != *text, names: HashSet::new() });
        let values = given.iter().map(|(name, text)| (name.clone(), filled(text))).collect();
        let (given, used, credentials) = (given.keys().cloned().collect(), HashSet::new(), HashSet::new());
        let statements = [["source", "session"], ["sink", "pre_sql"], ["sink", "post_sql"]];
        let mut statements = statements.iter().filter_map(|[section, key]| tree.get(section)?.get(key));
        let may_escape = statements.any(|list| list.to_json().to_lowercase().contains("sql_mode"));
        let mut params = Self {
            values,
            given,
            used,
            credentials,
            base,
            scheduled,
            keeps_variables: false,
            is_lenient,
            may_escape,
            work: 0,
        };
        for (name, value) in tree.get("params").map_or(&[][..], Tree::entries) {
            params.used.insert(name.clone());
            // An unset shell variable gives an empty value, and a mask that is salted with it can be guessed.
            if matches!(value.content, Content::Null)
                && matches!(params.values.get(name), Some(Some(given)) if given.text.is_empty())
            {
                let error = Error::job(format!("the parameter `{name}` must be given, and is empty"));
                return Err(error.help(format!("to allow that, declare it as `{name}: ''`")).at(name).at("params"));
            }
            if !params.values.contains_key(name) {
                let filled = match &value.content {
                    Content::Null => Ok(None),
                    Content::Text(text) | Content::Plain(text) => params.expand(text, Syntax::Param).map(Some),
                    _ => Err("a parameter is a single value".into()),
                };
                params.values.insert(name.clone(), filled.map_err(|why| Error::job(why).at(name).at("params"))?);
            }
        }
        match params.values.keys().find(|name| is_variable(name)) {
            Some(name) => Err(Error::job(format!("the parameter name `{name}` is reserved")).at(name).at("params")),
            None => Ok(params),
        }
    }

    /// Gives a source or sink the url of its `connection`, if it names one.
    pub fn connect(&mut self, url: &mut String, connection: Option<&str>) -> Result<()> {
        let Some(name) = connection else { return Ok(()) };
        if !url.is_empty() {
            return Err(Error::job("`connection` takes the place of `url`").at("connection"));
        }
        *url = self.connection(name).map_err(|error| error.at("connection"))?;
        Ok(())
    }

    /// The url of a named connection.
    pub fn connection(&mut self, name: &str) -> Result<String> {
        let (template, folder) = connections::look_up(name, &self.base)?;
        let url = self.in_folder(folder, |params| params.expand(&template, Syntax::Url));
        Ok(url.map_err(|why| Error::job(why).within(format_args!("connection `{name}`")))?.text)
    }

    /// Fills the text of a file in another folder, where its `${file:…}` start.
    pub fn in_folder<T>(&mut self, folder: PathBuf, fill: impl FnOnce(&mut Self) -> T) -> T {
        let of_job = std::mem::replace(&mut self.base, folder);
        let filled = fill(self);
        self.base = of_job;
        filled
    }

    /// The parameters that hold no secret, once all that were given are known to be of use.
    pub fn finish(self) -> Result<IndexMap<String, String>> {
        if let Some(name) = self.given.iter().find(|name| !self.used.contains(*name)) {
            let known = self.values.keys().filter(|name| self.used.contains(*name));
            return Err(Error::job(no_such("parameter", name, known.map(String::as_str))));
        }
        let is_open = |name: &String, value: &Filled| {
            !value.secret && !self.credentials.contains(name) && value.names.is_disjoint(&self.credentials)
        };
        let open: HashMap<_, _> = self
            .values
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref().filter(|value| is_open(name, value))?)))
            .collect();
        Ok(self.values.keys().filter_map(|name| Some((name.clone(), open.get(name)?.text.clone()))).collect())
    }

    /// Fills all of `tree`, which stands at `path` in the job.
    pub fn fill(&mut self, tree: &mut Tree, path: &[&str]) -> Result<()> {
        let mut enter = |step: &str, inner| self.fill(inner, &[path, &[step]].concat()).map_err(|error| error.at(step));
        match &mut tree.content {
            Content::Null | Content::Plain(_) => Ok(()),
            Content::List(items) => {
                items.iter_mut().enumerate().try_for_each(|(at, item)| enter(&at.to_string(), item))
            }
            Content::Map(entries) => entries.iter_mut().try_for_each(|(key, value)| enter(key, value)),
            Content::Text(text) => {
                let (syntax, may_be_secret) = rules(path);
                if syntax == Syntax::Verbatim {
                    return Ok(());
                }
                self.keeps_variables = matches!(path, ["sink", "url" | "table" | "index"] | ["mapping", "add", _])
                    || matches!(path, ["transforms", _, "filter"] | ["transforms", _, "set", _]);
                let filled = self.expand(text, syntax).map_err(Error::job)?;
                if filled.secret && !may_be_secret {
                    return Err(Error::job(
                        "a node may not be given a secret, and values from `env:` or `file:` count as secrets",
                    )
                    .help("pass a plain value with -p, or let the host hold a credential in `http.secrets`"));
                }
                if matches!(path, ["transforms", _, "http", "secrets", ..] | ["models", _, "api_key"])
                    || super::notify::is_credential(path)
                {
                    self.credentials.extend(filled.names);
                }
                let in_home =
                    filled.text.strip_prefix("~/").filter(|_| syntax == Syntax::Url).zip(std::env::home_dir());
                *text = in_home.map(|(rest, home)| home.join(rest).display().to_string()).unwrap_or(filled.text);
                Ok(())
            }
        }
    }

    fn expand(&mut self, template: &str, syntax: Syntax) -> Result<Filled, String> {
        let (mut out, mut rest) = (Filled::default(), template);
        while let Some((before, after)) = rest.split_once('$') {
            out.text.push_str(before);
            let Some((value, after)) = self.reference(after, syntax)? else {
                let literal = ["${", "$["].into_iter().find(|escaped| after.starts_with(escaped));
                out.text.push_str(literal.unwrap_or("$"));
                rest = &after[literal.map_or(0, str::len)..];
                continue;
            };
            rest = after;
            let login = out.text.split_once("://").map(|(_, it)| it).filter(|it| !it.contains(['/', '?', '@']));
            let text = match (syntax, login.filter(|_| rest.split('/').next().is_some_and(|host| host.contains('@')))) {
                (Syntax::Sql, _) if self.may_escape && sql_literal::depends_on_escapes(&out.text, &value.text) => {
                    return Err(
                        "where the job sets `sql_mode`, a backslash could let a parameter leave its quotes".into()
                    );
                }
                (Syntax::Sql, _) => sql_literal::after(&out.text, &value.text)?,
                (Syntax::Url | Syntax::Param, Some(login)) => {
                    self.credentials.extend(value.names.iter().filter(|_| login.contains(':')).cloned());
                    utf8_percent_encode(&value.text, NON_ALPHANUMERIC).to_string()
                }
                (Syntax::Url | Syntax::Param, None) if opens_secret_option(&out.text) => {
                    self.credentials.extend(value.names.iter().cloned());
                    utf8_percent_encode(&value.text, NON_ALPHANUMERIC).to_string()
                }
                _ => value.text,
            };
            out.text.push_str(&text);
            out.secret |= value.secret;
            out.names.extend(value.names);
            if out.text.len() > super::MAX_JOB_BYTES {
                return Err("the value is longer than 4 MiB once its parameters are filled in".into());
            }
            self.work += out.text.len();
            if self.work > MAX_WORK {
                return Err("the job fills too many parameters into values that are too long".into());
            }
        }
        out.text.push_str(rest);
        out.secret |= syntax == Syntax::Param && redact(&out.text) != out.text;
        Ok(out)
    }

    /// The value of the reference that follows a `$`, and the text after it. Only `${` must be one:
    /// a `$` or `$[` also stands in regexes and JSON paths.
    fn reference<'a>(&mut self, text: &'a str, syntax: Syntax) -> Result<Option<(Filled, &'a str)>, String> {
        let plain = |text: String| Filled { text, ..Filled::default() };
        if let Some(inside) = text.strip_prefix('{') {
            let (name, rest) = inside
                .split_once('}')
                .ok_or("a `${` is not closed; for those two characters themselves, write `$${`")?;
            return match self.look_up(name.trim()) {
                // A number can stand anywhere, even bare in SQL.
                Err(_) if self.is_lenient && name.contains(':') => {
                    Ok(Some((Filled { secret: true, ..plain("0".into()) }, rest)))
                }
                value => Ok(Some((value?, rest))),
            };
        }
        if !matches!(syntax, Syntax::Param | Syntax::Sql | Syntax::Url) {
            return Ok(None);
        }
        if let Some((inside, rest)) = text.strip_prefix('[').and_then(|inside| inside.split_once(']')) {
            return match schedule::of_scheduled_time(inside, self.scheduled) {
                None if inside.starts_with("yy") || inside.starts_with("add_months") => {
                    Err(format!("`$[{inside}]` is not a valid scheduling parameter"))
                }
                value => Ok(value.map(|value| (plain(value), rest))),
            };
        }
        let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        schedule::named(name, self.scheduled).map(|_| Ok((self.look_up(name)?, rest))).transpose()
    }

    fn look_up(&mut self, name: &str) -> Result<Filled, String> {
        let filled = |text: String, secret| Filled { text, secret, names: HashSet::new() };
        if let Some(variable) = name.strip_prefix("env:") {
            return std::env::var(variable)
                .map(|text| filled(text, true))
                .map_err(|_| format!("the environment variable {variable} is not set"));
        }
        if let Some(path) = name.strip_prefix("file:") {
            admit(&self.base.join(path), Access::Secret).map_err(|error| error.to_string())?;
            let text = super::JobFile::read(&self.base.join(path)).map_err(|error| error.message)?.text;
            return Ok(filled(text.trim_end_matches(['\r', '\n']).to_owned(), true));
        }
        if is_variable(name) {
            let misplaced = || {
                format!(
                    "`${{{name}}}` can stand only in the sink's `url`, `table` and `index`, in `set` and `filter`, and under `mapping.add`"
                )
            };
            return self.keeps_variables.then(|| filled(format!("${{{name}}}"), false)).ok_or_else(misplaced);
        }
        self.used.insert(name.to_owned());
        match self.values.get(name) {
            Some(Some(value)) => {
                Ok(Filled { names: value.names.iter().cloned().chain([name.to_owned()]).collect(), ..value.clone() })
            }
            Some(None) => Err(format!("the parameter `{name}` has no value; give it with -p {name}=VALUE")),
            None => {
                let scheduled =
                    schedule::of_business_date(name, self.scheduled).or_else(|| schedule::named(name, self.scheduled));
                scheduled
                    .map(|text| filled(text, false))
                    .ok_or_else(|| no_such("parameter", name, self.values.keys().map(String::as_str)))
            }
        }
    }
}
