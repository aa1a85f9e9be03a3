//! DataX's transformers, and the steps of DataWorks.

use cofferdam_connectors::{identifier, literal};
use cofferdam_core::Result;
use serde_json::{Map, json};

use super::json::{Part, text};
use super::{Translation, set};

impl Translation {
    pub(super) fn step(&mut self, kind: &str, part: &mut Part) -> Result<()> {
        match kind {
            "stringreplace" => return self.replace(part),
            "embedding-transformer" => return self.embed(part),
            "dx_substr" | "dx_replace" | "dx_pad" | "dx_digest" | "dx_filter" => {}
            "dx_groovy" => {
                return Err(part
                    .refuse("this transformer is not supported")
                    .help("write it as a `js` or `python` node"));
            }
            _ => return Err(part.refuse("this step is not supported")),
        }
        let at = part.parsed("columnIndex")?.ok_or_else(|| part.refuse("`columnIndex` is missing"))?;
        let (name, given) = (self.column(at, part)?, part.list("paras").into_iter().map(text).collect::<Vec<_>>());
        let count =
            |text: &str| text.trim().parse::<u32>().map_err(|_| part.refuse(format_args!("`{text}` is not a count")));
        let start = |start: u32| format!("text.length < {start} ? fail('it is shorter than the start, {start}') : ");
        // JavaScript counts UTF-16 units, as Java does.
        match (kind, &given.iter().map(String::as_str).collect::<Vec<_>>()[..]) {
            ("dx_substr", [first, length]) => {
                let (first, length) = (count(first)?, count(length)?);
                self.rewrite(&name, &format!("{}text.substr({first}, {length})", start(first)), None);
            }
            ("dx_replace", [first, length, new]) => {
                let (first, end) = (count(first)?, u64::from(count(first)?) + u64::from(count(length)?));
                self.rewrite(
                    &name,
                    &format!("{}text.slice(0, {first}) + {} + text.slice({end})", start(first), json!(new)),
                    None,
                );
            }
            ("dx_pad", [side @ ("l" | "r" | "L" | "R"), length, fill]) if !fill.is_empty() => {
                let (pad, length) =
                    (if side.eq_ignore_ascii_case("l") { "padStart" } else { "padEnd" }, count(length)?);
                self.transforms.push(json!({ "set": { &name: format!("coalesce({}::text, '')", identifier(&name)) } }));
                self.script(&name, &format!("text.{pad}({length}, {}).slice(0, {length})", json!(fill)), None);
            }
            ("dx_digest", [hash, case]) => {
                let value = format!("coalesce({}::text, '')", identifier(&name));
                let digest = match *hash {
                    "md5" => format!("md5({value})"),
                    // DataX takes any other spelling of the two names for SHA-1.
                    _ if ["md5", "sha1"].contains(&&*hash.to_lowercase()) => format!("encode(sha1({value}), 'hex')"),
                    _ => return Err(part.unsupported("paras", hash)),
                };
                let digest = match *case {
                    "toUpperCase" => format!("upper({digest})"),
                    _ if ["touppercase", "tolowercase"].contains(&&*case.to_lowercase()) => digest,
                    _ => return Err(part.unsupported("paras", case)),
                };
                self.transforms.push(json!({ "set": { &name: digest } }));
            }
            ("dx_filter", [operator, value]) if !value.is_empty() => {
                let kept = self.kept(&name, operator, value).ok_or_else(|| part.unsupported("paras", operator))?;
                self.transforms.push(json!({ "filter": kept }));
                return Ok(());
            }
            _ => return Err(part.refuse("its `paras` are not those that it takes")),
        }
        self.times.retain(|time| *time != name);
        Ok(())
    }

    /// Gives a column, unless it is NULL, the value of a JavaScript expression of its `text`.
    pub(super) fn rewrite(&mut self, name: &str, expression: &str, ty: Option<&str>) {
        self.transforms.push(json!({ "set": { name: format!("{}::text", identifier(name)) } }));
        self.script(name, expression, ty);
    }

    fn script(&mut self, name: &str, expression: &str, ty: Option<&str>) {
        let fail = if expression.contains("fail(") { "const fail = why => { throw new Error(why) }\n" } else { "" };
        let key = json!(name);
        let code = format!(
            "{fail}const change = text => {expression}\nexport default row => ({{ {key}: row[{key}] === null ? null : change(row[{key}]) }})\n"
        );
        let mut script = Map::new();
        set(&mut script, json!({ "code": code.replace("$${", "${"), "adds": ty.map(|ty| json!({ name: ty })) }));
        self.transforms.push(json!({ "js": script, "columns": [name] }));
    }

    /// The condition of the rows that `dx_filter` does not drop.
    fn kept(&self, name: &str, operator: &str, value: &str) -> Option<String> {
        let (column, zone) = (identifier(name), self.mapping["time_zone"].as_str()?);
        let like = format!("{column}::text ~ {}", literal(&format!("^(?:{value})$")));
        let compared = match self.times.iter().any(|time| time == name) {
            true if zone.starts_with(['+', '-']) => {
                format!("unix_millis({column} AT TIME ZONE interval {})", literal(zone))
            }
            true => format!("unix_millis({column} AT TIME ZONE {})", literal(zone)),
            false => column.clone(),
        };
        Some(match (operator.to_lowercase().as_str(), value.eq_ignore_ascii_case("null")) {
            ("like", _) => format!("({like}) IS NOT TRUE"),
            ("not like", _) => like,
            ("=" | "==", true) => format!("{column} IS NOT NULL"),
            ("!=", true) => format!("{column} IS NULL"),
            ("=" | "==", false) => format!("{compared} IS DISTINCT FROM {}", literal(value)),
            ("!=", false) => format!("{compared} = {}", literal(value)),
            (">" | "<" | ">=" | "<=", _) => format!("({compared} {operator} {}) IS NOT TRUE", literal(value)),
            _ => return None,
        })
    }

    fn replace(&mut self, part: &mut Part) -> Result<()> {
        let rule = |mut rule: Part| {
            let (field, find, with) =
                (rule.required("name")?, rule.required("replaceString")?, rule.text("replaceByString"));
            let (regex, case_sensitive) = (rule.flag("useRegex")?, rule.flag("caseSensitive")?);
            let with = with.unwrap_or_default().replace("$${", "${");
            rule.finish().map(|()| json!({ "field": field, "find": find, "with": with, "regex": regex, "case_sensitive": case_sensitive }))
        };
        let rules = part.parts("condition")?.into_iter().map(rule).collect::<Result<Vec<_>>>()?;
        self.transforms.push(json!({ "replace": { "rules": rules } }));
        Ok(())
    }

    fn embed(&mut self, part: &mut Part) -> Result<()> {
        let (provider, name) = (part.text("modelProvider"), format!("model_{}", self.transforms.len() + 1));
        let is_dashscope = provider.as_deref() == Some("bailian");
        let url = match part.text("endpoint") {
            Some(endpoint) => endpoint.trim_end_matches('/').trim_end_matches("/embeddings").to_owned(),
            None if is_dashscope => "https://dashscope.aliyuncs.com/compatible-mode/v1".into(),
            None => return Err(part.refuse("`endpoint` is missing")),
        };
        let (mut model, mut embed) = (Map::new(), Map::new());
        set(
            &mut model,
            json!({
                "url": url, "model": part.required("modelName")?, "api_key": part.text("apiKey"), "provider": is_dashscope.then_some("dashscope"),
                "dimensions": part.parsed::<u32>("dimension")?.unwrap_or(1024), "batch_size": part.parsed::<u32>("batchSize")?.unwrap_or(10),
            }),
        );
        self.rest.entry("models").or_insert(json!({}))[&name] = model.into();
        set(
            &mut embed,
            json!({
                "model": name, "separator": part.value("appendDelimiter"), "skip_empty": part.flag("skipEmptyValue")?,
                "null_as_empty": part.flag("nullAsEmptyString")?, "field_names": part.flag("appendFieldNameEnable")?,
                "name_separator": part.text("appendFieldNameDelimiter"),
            }),
        );
        let wanted = part.parts("embeddingColumns")?;
        if wanted.is_empty() {
            return Err(part.refuse("`embeddingColumns` is missing"));
        }
        for mut columns in wanted {
            let into = columns.required("embeddingColumnName")?;
            self.columns.iter_mut().filter(|known| !known.contains(&into)).for_each(|known| known.push(into.clone()));
            set(&mut embed, json!({ "fields": columns.texts("sourceColumnNames"), "into": into }));
            self.transforms.push(json!({ "embed": embed }));
            columns.finish()?;
        }
        Ok(())
    }
}
