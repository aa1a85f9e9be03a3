//! Translates the JSON jobs of DataX and DataWorks into cofferdam's own.

mod databases;
mod files;
mod java;
mod jdbc;
mod json;
mod services;
mod steps;
mod storage;
mod stream;

use cofferdam_core::{Error, Result};
use indexmap::IndexMap;
use json::Part;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

/// A job that is being put together.
#[derive(Default)]
struct Translation {
    source: Map<String, Value>,
    transforms: Vec<Value>,
    sink: Map<String, Value>,
    mapping: Map<String, Value>,
    /// The other top-level settings.
    rest: Map<String, Value>,
    /// The reader's columns, unless only the source knows them.
    columns: Option<Vec<String>>,
    /// Those of them that are known to be times.
    times: Vec<String>,
    /// The positions of those that stand for a built-in variable, with that variable.
    variables: Vec<(usize, &'static str)>,
    channels: u64,
    notes: Vec<String>,
}

pub(crate) struct Translated {
    pub yaml: String,
    /// The settings that were passed over, and where the meaning differs.
    pub notes: Vec<String>,
}

/// A reader, a writer or a step between them.
struct Plugin {
    kind: String,
    parameters: Part,
}

/// A job of cofferdam's own may be JSON too, but has none of these keys.
pub(crate) fn is_foreign(text: &str) -> bool {
    let first = text.lines().map(str::trim_start).find(|line| !line.is_empty() && !line.starts_with('#'));
    if !first.is_some_and(|line| line.starts_with(['{', '/'])) {
        return false;
    }
    const KEYS: [&str; 3] = ["job", "steps", "configuration"];
    match serde_json::from_str::<Value>(&json::tidy(text)) {
        Ok(job) => KEYS.iter().any(|key| job.get(key).is_some()),
        Err(_) => KEYS.iter().any(|key| text.contains(&format!("\"{key}\"")) || text.contains(&format!("“{key}”"))),
    }
}

pub(crate) fn translate(text: &str, params: &IndexMap<String, String>) -> Result<Translated> {
    let mut root = json::parse(text)?;
    json::fill(&mut root, params);
    let mut all = Translation { channels: 1, ..Translation::default() };
    let (setting, mut plugins) = all.layout(Part::new("the job", root)?)?;
    all.setting(setting)?;
    let (writer, mut plugins) = (plugins.pop(), plugins.into_iter());
    let (Some(reader), Some(writer)) = (plugins.next(), writer) else {
        return Err(Error::job("the job needs a reader and a writer"));
    };
    all.plugin(reader, Translation::reader)?;
    plugins.try_for_each(|step| all.plugin(step, Translation::step))?;
    all.plugin(writer, Translation::writer)?;
    all.add_variables()?;

    let Translation { source, transforms, sink, mapping, rest, notes, .. } = all;
    let mut job = Map::from_iter([("source".into(), source.into())]);
    job.extend((!transforms.is_empty()).then(|| ("transforms".into(), transforms.into())));
    job.extend([("sink".into(), sink.into()), ("mapping".into(), mapping.into())].into_iter().chain(rest));
    Ok(Translated { yaml: super::document::edit("", &job.into())?, notes })
}

/// Adds the members of `more` that are not null.
fn set(section: &mut Map<String, Value>, more: Value) {
    let Value::Object(more) = more else { return };
    section.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
}

/// Percent-encodes all of a text but its `${…}`, whose values are encoded as they are filled in.
fn encoded(text: &str) -> String {
    let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let (written, after) = match (before.strip_suffix('$'), after.split_once('}')) {
            (None, Some((name, after))) => (format!("{}${{{name}}}", encode(before)), after),
            (escaped, _) => (encode(&format!("{}${{", escaped.unwrap_or(before))), after),
        };
        out += &written;
        rest = after;
    }
    out + &encode(rest)
}

fn login(user: Option<String>, password: Option<String>) -> String {
    match (user, password) {
        (Some(user), Some(password)) => format!("{}:{}@", encoded(&user), encoded(&password)),
        (Some(user), None) => format!("{}@", encoded(&user)),
        (None, _) => String::new(),
    }
}

/// cofferdam's variable for one of DataWorks', such as `#{TABLE_NAME_SRC}#`.
fn built_in(text: &str) -> Option<&'static str> {
    Some(match text.trim_matches('\'').strip_prefix("#{")?.strip_suffix("_SRC}#")? {
        "DATASOURCE_NAME" => "${source_datasource_name}",
        "DB_NAME" => "${source_database_name}",
        "SCHEMA_NAME" => "${source_schema_name}",
        "TABLE_NAME" => "${table_name}",
        "FILE_NAME" => "${source_file_name}",
        "FILE_PATH" => "${source_file_path}",
        _ => return None,
    })
}

impl Translation {
    /// The job's `setting`, and its reader, steps and writer in order.
    fn layout(&mut self, mut root: Part) -> Result<(Part, Vec<Plugin>)> {
        let plugin = |mut part: Part, key: &str, suffix: &str| {
            let name = part.required(key)?;
            let kind = name.to_lowercase().trim_end_matches(suffix).to_owned();
            let parameters = Part::new(name, part.value("parameter").unwrap_or_default())?;
            // A step's own name only labels it.
            part.value("name");
            part.finish().map(|()| Plugin { kind, parameters })
        };
        ["type", "version"].iter().for_each(|label| drop(root.value(label)));
        root.pass_over(&["extend", "core"], &mut self.notes);
        let (mut steps, mut plugins) = (root.parts("steps")?, Vec::new());
        let setting = if let Some(job) = root.value("job") {
            let mut job = Part::new("job", job)?;
            let Ok([mut content]) = <[Part; 1]>::try_from(job.parts("content")?) else {
                return Err(job.refuse("`content` must have one reader and writer"));
            };
            plugins.push(plugin(content.part("reader")?, "name", "reader")?);
            for transformer in content.parts("transformer")? {
                plugins.push(plugin(transformer, "name", "")?);
            }
            plugins.push(plugin(content.part("writer")?, "name", "writer")?);
            let setting = job.part("setting")?;
            content.finish().and(job.finish()).map(|()| setting)?
        } else if let Some(configuration) = root.value("configuration") {
            let mut job = Part::new("configuration", configuration)?;
            plugins.push(plugin(job.part("reader")?, "plugin", "reader")?);
            plugins.push(plugin(job.part("writer")?, "plugin", "writer")?);
            let setting = job.part("setting")?;
            job.finish().map(|()| setting)?
        } else {
            // Steps run in the order of the list, which `order` only draws.
            root.value("order");
            let rank = |step: &mut Part| match step.text("category").as_deref() {
                Some("reader") => 0,
                Some("writer") => 2,
                _ => 1,
            };
            let mut ranked: Vec<_> = steps.drain(..).map(|mut step| (rank(&mut step), step)).collect();
            ranked.sort_by_key(|(rank, _)| *rank);
            if [0, 2].iter().any(|end| ranked.iter().filter(|(rank, _)| rank == end).count() != 1) {
                return Err(root.refuse("`steps` must have one reader and one writer"));
            }
            plugins = ranked.into_iter().map(|(_, step)| plugin(step, "stepType", "")).collect::<Result<_>>()?;
            root.part("setting")?
        };
        if !steps.is_empty() {
            return Err(root.refuse("`steps` does not go with `job` or `configuration`"));
        }
        root.finish().map(|()| (setting, plugins))
    }

    fn setting(&mut self, mut setting: Part) -> Result<()> {
        // The oldest jobs give only bytes a second.
        let speed =
            setting.value("speed").map(|speed| if speed.is_string() { json!({ "byte": speed }) } else { speed });
        let mut speed = Part::new(format!("{}.speed", setting.name), speed.unwrap_or_default())?;
        let (mut errors, mut throttle) = (setting.part("errorLimit")?, Map::new());
        let channels = speed.parsed::<u64>("channel")?.or(speed.parsed("concurrent")?).filter(|channels| *channels > 0);
        self.channels = channels.unwrap_or(1);
        let is_throttled = speed.parsed("throttle")?.unwrap_or(true);
        let megabytes = speed.parsed::<f64>("mbps")?.map(|rate| (rate * 1048576.0) as i64).filter(|_| is_throttled);
        let bytes = speed.parsed::<i64>("byte")?.or(megabytes).filter(|rate| *rate > 0).map(|rate| format!("{rate}B"));
        set(&mut throttle, json!({ "rows": speed.parsed::<i64>("record")?.filter(|rate| *rate > 0), "bytes": bytes }));
        let limit = match (errors.parsed::<u64>("record")?, errors.parsed::<f64>("percentage")?) {
            (Some(rows), _) => json!(rows),
            (None, share) => json!(format!("{}%", (share.unwrap_or(1.0) * 1e8).round() / 1e6)),
        };
        set(&mut self.mapping, json!({ "time_zone": java::zone(&setting.text("timeZone").unwrap_or("GMT+8".into())) }));
        let throttle = Some(throttle).filter(|throttle| !throttle.is_empty());
        set(&mut self.rest, json!({ "dirty": { "limit": limit }, "concurrency": channels, "throttle": throttle }));
        speed.pass_over(&["dmu", "batchSize"], &mut self.notes);
        setting.pass_over(&["jvmOption", "executeMode", "locale"], &mut self.notes);
        speed.finish().and(errors.finish()).and(setting.finish())
    }

    fn plugin(&mut self, plugin: Plugin, with: fn(&mut Self, &str, &mut Part) -> Result<()>) -> Result<()> {
        let Plugin { kind, mut parameters } = plugin;
        with(self, &kind, &mut parameters)?;
        parameters.pass_over(&["envType", "useSpecialSecret", "tableComment"], &mut self.notes);
        parameters.finish()
    }

    fn reader(&mut self, kind: &str, part: &mut Part) -> Result<()> {
        match kind {
            "mysql" | "postgresql" => self.read_database(kind, part),
            "txtfile" | "oss" | "ftp" | "hdfs" => self.read_files(kind, part),
            "stream" => self.read_stream(part),
            _ => Err(part
                .refuse("this reader is not supported")
                .help("there are mysql, postgresql, txtfile, oss, ftp, hdfs and stream")),
        }
    }

    fn writer(&mut self, kind: &str, part: &mut Part) -> Result<()> {
        match kind {
            "mysql" | "postgresql" => self.write_database(kind, part),
            "txtfile" | "oss" | "ftp" | "hdfs" => self.write_files(kind, part),
            "stream" => self.write_stream(part),
            "elasticsearch" => self.write_elasticsearch(part),
            "opensearch" => self.write_open_search(part),
            "odps" | "maxcompute" => self.write_maxcompute(part),
            _ => Err(part.refuse("this writer is not supported").help(
                "there are mysql, postgresql, txtfile, oss, ftp, hdfs, stream, elasticsearch, opensearch and odps",
            )),
        }
    }

    /// The name of the column at a position, counted from 0.
    fn column(&mut self, at: usize, part: &Part) -> Result<String> {
        let Some(columns) = &self.columns else {
            set(&mut self.source, json!({ "numbered": true }));
            return Ok(format!("column_{}", at + 1));
        };
        if self.variables.iter().any(|(position, _)| *position == at) {
            return Err(part.refuse(format_args!("column {at} is a built-in variable, which cannot be changed")));
        }
        columns
            .get(at)
            .cloned()
            .ok_or_else(|| part.refuse(format_args!("there is no column {at}, since the reader has {}", columns.len())))
    }

    /// Only the mapping can give each table and file its own variables, and it puts them after all other columns.
    fn add_variables(&mut self) -> Result<()> {
        let (Some(columns), Some(&(first, _))) = (&self.columns, self.variables.first()) else { return Ok(()) };
        let are_last = first + self.variables.len() == columns.len();
        let mut names = self.mapping.get_mut("names_in_order").and_then(Value::as_array_mut);
        let is_placed = match &names {
            Some(names) if names.len() != columns.len() || names.last().is_some_and(|last| last == "_id") => false,
            Some(_) => are_last || !self.sink.contains_key("format"),
            None => are_last && !self.sink.contains_key("table"),
        };
        if !is_placed {
            return Err(Error::job(
                "a built-in variable needs a writer that names each column, and in a file it must come last",
            ));
        }
        let mut added = Map::new();
        for (gone, (at, variable)) in self.variables.iter().enumerate() {
            let name = names.as_mut().map_or_else(|| columns[*at].clone(), |names| json::text(names.remove(at - gone)));
            added.insert(name, (*variable).into());
        }
        let dropped: Vec<_> = self.variables.iter().map(|(at, _)| &columns[*at]).collect();
        self.transforms.push(json!({ "select": { "drop": dropped } }));
        self.mapping.insert("add".into(), added.into());
        Ok(())
    }

    /// Sends the columns, in their order, to these of the target, or with `*` to all that it has.
    fn by_position(&mut self, names: Vec<String>) {
        let names: Vec<_> = names.iter().map(|name| name.trim().trim_matches(['`', '"'])).collect();
        set(
            &mut self.mapping,
            if names.is_empty() || names == ["*"] {
                json!({ "by": "position" })
            } else {
                json!({ "names_in_order": names })
            },
        );
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_login_is_encoded_around_its_references() {
        assert_eq!(super::encoded("a@${env:STAGE}/${b}$${c}${"), "a%40${env:STAGE}%2F${b}%24%7Bc%7D%24%7B");
    }
}
