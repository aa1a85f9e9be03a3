//! The writers for Elasticsearch, Alibaba Cloud OpenSearch and MaxCompute.

use cofferdam_connectors::{identifier, literal};
use cofferdam_core::Result;
use serde_json::{Map, Value, json};

use super::json::Part;
use super::{Translation, encoded, login, set};

/// `scheme+https://LOGIN@HOST` for an endpoint such as `https://HOST`.
fn url(scheme: &str, endpoint: &str, login: &str) -> String {
    let (transport, host) = endpoint.trim_end_matches('/').split_once("://").unwrap_or(("http", endpoint));
    format!("{scheme}+{transport}://{login}{host}")
}

impl Translation {
    pub(super) fn write_elasticsearch(&mut self, part: &mut Part) -> Result<()> {
        let user = part.text("username").or(part.text("accessId"));
        let login = login(user, part.text("password").or(part.text("accessKey")));
        let place = match part.text("datasource") {
            Some(name) => json!({ "connection": name }),
            None => json!({ "url": url("elasticsearch", &part.required("endpoint")?, &login) }),
        };
        let mode = match (part.text("actionType").as_deref(), part.flag("cleanup")? | part.flag("truncate")?) {
            (None | Some("index" | "create"), true) => Some("overwrite"),
            // With no mode, an index replaces the document of an id and needs none.
            (None | Some("index"), false) => None,
            (Some("create"), false) => Some("insert"),
            (Some(other), _) => return Err(part.unsupported("actionType", other)),
        };
        let is_exclusive = match part.text("aliasMode").as_deref() {
            None | Some("append") => None,
            Some("exclusive") => Some(true),
            Some(other) => return Err(part.unsupported("aliasMode", other)),
        };
        if part.parsed("enableWriteNull")? == Some(false) {
            return Err(part.unsupported("enableWriteNull", "false"));
        }
        let (alias, create) =
            (part.text("alias"), part.value("settings").map(|settings| json!({ "settings": settings })));
        set(&mut self.sink, place);
        set(&mut self.sink, json!({ "index": part.required("index")?, "mode": mode, "create": create }));
        set(&mut self.sink, json!({ "alias": alias, "exclusive_alias": is_exclusive.filter(|_| alias.is_some()) }));
        self.fields(part)?;
        if part.flag("ignoreWriteError")? {
            set(&mut self.rest, json!({ "dirty": { "limit": "100%" } }));
        }
        let tuning = [
            "indexType",
            "type",
            "batchSize",
            "trySize",
            "tryInterval",
            "timeout",
            "compression",
            "multiThread",
            "discovery",
            "ignoreParseError",
            "esVersion",
        ];
        part.pass_over(&tuning, &mut self.notes);
        Ok(())
    }

    /// The fields' names and types, and the document's id.
    fn fields(&mut self, part: &mut Part) -> Result<()> {
        let (splitter, is_dynamic) = (part.text("splitter").unwrap_or("-,-".into()), part.flag("dynamic")?);
        let (mut names, mut types, mut ids) = (Vec::new(), Map::new(), Vec::new());
        for (at, column) in part.list("column").into_iter().enumerate() {
            let mut field =
                if let Value::Object(members) = column { members } else { Map::from_iter([("name".into(), column)]) };
            let own: Map<_, _> =
                ["name", "array", "timezone"].iter().filter_map(|key| field.shift_remove_entry(*key)).collect();
            let mut own = Part::new(format!("{}.column[{at}]", part.name), own.into())?;
            names.push(own.required("name")?);
            let ty = field.get("type").and_then(Value::as_str).unwrap_or_default().to_lowercase();
            if own.flag("array")? {
                let name = self.column(at, &own)?;
                self.rewrite(&name, &format!("text.split({})", json!(splitter)), Some("list<string>"));
            } else if ["nested", "object", "geo_shape"].contains(&&*ty) {
                let name = self.column(at, &own)?;
                self.transforms.push(json!({ "set": { &name: format!("{}::json", identifier(&name)) } }));
            }
            own.finish()?;
            if ty == "id" {
                ids.push(at);
            } else if !is_dynamic && !field.is_empty() {
                field.insert("type".into(), if ty == "string" { "text".into() } else { ty.into() });
                types.insert(names[at].clone(), field.into());
            }
        }
        let mut key = part.part("primaryKeyInfo")?;
        let (kind, chosen, between) =
            (key.text("type"), key.texts("column"), key.text("fieldDelimiter").unwrap_or_default());
        let position = |name: &String| {
            names
                .iter()
                .position(|other| other == name)
                .ok_or_else(|| key.refuse(format_args!("there is no column `{name}`")))
        };
        let joined = match kind.as_deref() {
            Some("specific") => chosen.iter().map(position).collect::<Result<_>>()?,
            None | Some("pk" | "nopk") => ids.clone(),
            Some(other) => return Err(key.unsupported("type", other)),
        };
        if let ([only], true) = (&joined[..], joined == ids) {
            names[*only] = "_id".into();
        } else if !joined.is_empty() {
            let parts = joined
                .iter()
                .map(|at| Ok(format!("{}::text", identifier(&self.column(*at, part)?))))
                .collect::<Result<Vec<_>>>()?;
            let dropped = ids.iter().map(|at| self.column(*at, part)).collect::<Result<Vec<_>>>()?;
            self.transforms.push(json!({ "set": { "_id": parts.join(&format!(" || {} || ", literal(&between))) } }));
            self.transforms.extend((!ids.is_empty()).then(|| json!({ "select": { "drop": dropped } })));
            ids.iter().rev().for_each(|at| drop(names.remove(*at)));
            names.push("_id".into());
        }
        set(&mut self.sink, json!({ "types": Some(types).filter(|types| !types.is_empty()) }));
        set(&mut self.mapping, json!({ "names_in_order": Some(names).filter(|names| !names.is_empty()) }));
        key.finish()
    }

    pub(super) fn write_open_search(&mut self, part: &mut Part) -> Result<()> {
        let login = login(part.text("accessId"), part.text("accessKey"));
        let (host, application) =
            (url("alibaba-opensearch", &part.required("host")?, &login), part.required("indexName")?);
        let version = part.text("version").unwrap_or("v2".into()).to_lowercase();
        let sink = json!({
            "url": format!("{host}/{application}?version={version}"), "table": part.required("table")?,
            "command": part.text("writeMode"), "batch_size": part.parsed::<u64>("batchSize")?,
            "ignore_write_error": part.parsed::<bool>("ignoreWriteError")?,
        });
        set(&mut self.sink, sink);
        let columns = part.texts("column");
        // V2 cannot ask for the table's key.
        let id = columns.iter().find(|name| *name == "id").filter(|_| version == "v2").map(|id| [id]);
        set(&mut self.sink, json!({ "key": id }));
        self.by_position(columns);
        Ok(())
    }

    pub(super) fn write_maxcompute(&mut self, part: &mut Part) -> Result<()> {
        let place = match part.text("datasource") {
            Some(name) => json!({ "connection": name }),
            None => {
                let (login, project) =
                    (login(part.text("accessId"), part.text("accessKey")), part.required("project")?);
                let tunnel =
                    part.text("tunnelServer").map(|url| format!("&tunnel={}", encoded(&url))).unwrap_or_default();
                json!({ "url": format!("maxcompute://{login}{project}?endpoint={}{tunnel}", encoded(&part.required("odpsServer")?)) })
            }
        };
        set(&mut self.sink, place);
        let mode = if part.flag("truncate")? { "overwrite" } else { "insert" };
        set(
            &mut self.sink,
            json!({ "table": part.required("table")?, "partition": part.text("partition"), "mode": mode }),
        );
        self.by_position(part.texts("column"));
        if part.flag("emptyAsNull")? {
            return Err(part.unsupported("emptyAsNull", "true"));
        }
        part.pass_over(
            &["blockSizeInMB", "isCompress", "compress", "accountType", "tunnelQuota", "consistencyCommit"],
            &mut self.notes,
        );
        Ok(())
    }
}
