//! The text file, OSS, FTP and HDFS plugins.

use cofferdam_connectors::{identifier, literal};
use cofferdam_core::Result;
use serde_json::{Map, Value, json};

use super::java::strftime;
use super::json::{Part, text};
use super::storage::Storage;
use super::{Translation, built_in, set};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    /// Written without quotes.
    Text,
    Csv,
    Parquet,
}

impl Format {
    fn of(kind: &str, part: &mut Part) -> Result<Self> {
        let key = if kind == "hdfs" { "fileType" } else { "fileFormat" };
        match part.text(key).map(|format| format.to_lowercase()).as_deref() {
            None | Some("text") => Ok(Self::Text),
            Some("csv") => Ok(Self::Csv),
            Some("parquet") => Ok(Self::Parquet),
            Some(other) => Err(part.unsupported(key, other).help("there are text, csv and parquet")),
        }
    }

    /// cofferdam's name for the plugin's `compress`.
    fn compression(self, part: &mut Part) -> Result<&'static str> {
        match (part.text("compress").map(|name| name.trim().to_lowercase()).as_deref(), self) {
            (None | Some("none"), _) => Ok("none"),
            (Some("gzip"), _) => Ok("gzip"),
            (Some("snappy"), Self::Parquet) => Ok("snappy"),
            (Some("bzip2" | "bz2"), _) => Ok("bzip2"),
            (Some("zip"), _) => Ok("zip"),
            (Some(other), _) => Err(part.unsupported("compress", other)),
        }
    }
}

pub(super) fn delimiter(part: &mut Part, default: &str) -> String {
    let given = part.text("fieldDelimiter").unwrap_or(default.into());
    let escaped = given.strip_prefix("\\u").and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
    escaped.map_or(given, String::from)
}

/// The `*` of DataX's own patterns also matches `/`, so `in/*.csv` has the files of all folders under `in`.
fn into_folders(path: &str) -> String {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    if name.starts_with('*') && name != "*" && !folder.ends_with("**/") {
        format!("{folder}**/{name}")
    } else {
        path.into()
    }
}

impl Translation {
    pub(super) fn read_files(&mut self, kind: &str, part: &mut Part) -> Result<()> {
        let (storage, format) = (Storage::of(kind, part, &mut self.notes)?, Format::of(kind, part)?);
        let mut paths = [part.texts("object"), part.texts("path")].concat();
        if paths.is_empty() {
            return Err(part.refuse(format_args!("`{}` is missing", if kind == "oss" { "object" } else { "path" })));
        }
        paths.iter_mut().filter(|_| kind != "hdfs").for_each(|path| *path = into_folders(path));
        set(&mut self.source, json!({ "url": storage.url(&paths), "recursive": true }));
        if format == Format::Parquet {
            part.pass_over(&["parquetSchema", "encoding", "fieldDelimiter", "compress"], &mut self.notes);
            set(&mut self.source, json!({ "format": "parquet", "numbered": true }));
        } else {
            self.read_text(part)?;
        }
        let columns = part.list("column");
        if columns.is_empty() || columns == ["*"] {
            return Ok(());
        }
        let mut entries = Map::new();
        for (at, column) in columns.into_iter().enumerate() {
            self.variables.extend(column["value"].as_str().and_then(built_in).map(|variable| (at, variable)));
            let (name, mut column) =
                (format!("c{}", at + 1), Part::new(format!("{}.column[{at}]", part.name), column)?);
            entries.insert(name.clone(), self.typed(&name, format, &mut column)?.into());
            column.finish()?;
        }
        let names: Vec<_> = entries.keys().cloned().collect();
        self.transforms.extend([json!({ "set": entries }), json!({ "select": { "keep": names } })]);
        self.columns = Some(names);
        Ok(())
    }

    fn read_text(&mut self, part: &mut Part) -> Result<()> {
        let mut config = part.part("csvReaderConfig")?;
        let quote = if config.parsed("useTextQualifier")? == Some(false) {
            Some("none".into())
        } else {
            config.text("textQualifier")
        };
        let quote = quote.map(|quote| quote.parse::<u8>().map_or(quote, |code| char::from(code).into()));
        let trim = config.parsed("trimWhitespace")?.unwrap_or(true);
        if config.parsed("skipEmptyRecords")? == Some(false) {
            self.notes.push(format!("{}: an empty line is a row only in a file of one column", config.name));
        }
        config.pass_over(&["safetySwitch", "captureRawRecord", "caseSensitive"], &mut self.notes);
        config.finish()?;
        let nulls = part.value("nullFormat").map(|marker| [text(marker)]);
        let source = json!({
            "format": "csv", "compression": Format::Csv.compression(part)?, "encoding": part.text("encoding"),
            "delimiter": delimiter(part, ","), "quote": quote, "header": false, "skip_rows": u8::from(part.flag("skipHeader")?),
            "trim": trim, "literal": true, "nulls": nulls,
        });
        set(&mut self.source, source);
        Ok(())
    }

    /// The expression for one entry of a reader's `column`.
    fn typed(&mut self, name: &str, format: Format, column: &mut Part) -> Result<String> {
        column.value("name");
        let (given, is_text) = match (column.parsed::<usize>("index")?, column.value("value").map(text)) {
            (Some(index), None) => {
                (identifier(&format!("column_{}", index.saturating_add(1))), format != Format::Parquet)
            }
            (None, Some(value)) => (format!("{}::text", literal(&value)), true),
            _ => return Err(column.refuse("it needs either `index` or `value`")),
        };
        let (text, ty) = (if is_text { given.clone() } else { format!("{given}::text") }, column.required("type")?);
        let filled = if is_text { format!("nullif({given}, '')") } else { given.clone() };
        Ok(match (ty.to_lowercase().as_str(), column.text("format")) {
            ("string", _) => text,
            ("long", _) => format!("{filled}::bigint"),
            ("double", _) => format!("{filled}::float8"),
            ("boolean" | "bool", _) => format!("{filled}::boolean"),
            // Parquet tells an instant from a reading of the clock, which a cast would not keep.
            ("date", None) if !is_text => given,
            ("date", pattern) => {
                self.times.push(name.to_owned());
                let parsed = |pattern: String| {
                    format!("from_unix_millis(to_timestamp({filled}, {}, 'UTC', 'millis'))", literal(&pattern))
                };
                format!("{}::timestamp", pattern.map_or(filled.clone(), parsed))
            }
            _ => return Err(column.unsupported("type", &ty)),
        })
    }

    pub(super) fn write_files(&mut self, kind: &str, part: &mut Part) -> Result<()> {
        let (storage, format) = (Storage::of(kind, part, &mut self.notes)?, Format::of(kind, part)?);
        let (is_single, compression) = (part.flag("writeSingleObject")?, format.compression(part)?);
        let start = match kind {
            "oss" => part.required("object")?,
            _ => format!("{}/{}", part.required("path")?.trim_end_matches('/'), part.required("fileName")?),
        };
        let suffix = part.text("suffix").unwrap_or_default();
        // Hive tells the compression of a text file by its name.
        let suffix = match compression {
            "gzip" if kind == "hdfs" && format != Format::Parquet => suffix + ".gz",
            "bzip2" if kind == "hdfs" => suffix + ".bz2",
            _ => suffix,
        };
        let mode = match part.required("writeMode")?.to_lowercase().as_str() {
            "truncate" => json!({ "mode": "overwrite" }),
            "nonconflict" => json!({ "mode": "insert" }),
            "append" => json!({ "append": true }),
            other => {
                return Err(part.unsupported("writeMode", other).help("there are truncate, append and nonConflict"));
            }
        };
        // An object is rolled at 4 GiB at the latest.
        let size =
            part.parsed::<u64>("maxFileSize")?.filter(|_| !is_single).map(|size| format!("{}MiB", size.min(4096)));
        let url = storage.url(&[if is_single { start } else { format!("{start}*{suffix}") }]);
        let sink = json!({ "url": url, "compression": compression, "max_file_size": size });
        [sink, mode].into_iter().for_each(|more| set(&mut self.sink, more));
        if kind == "hdfs" || format == Format::Parquet {
            self.hive_columns(format, part)?;
        }
        if format == Format::Parquet {
            part.pass_over(&["encoding", "fieldDelimiter"], &mut self.notes);
            set(&mut self.sink, json!({ "format": "parquet" }));
            return Ok(());
        }
        let header = part.texts("header");
        let marker = part.value("nullFormat").map_or(if kind == "hdfs" { "" } else { "null" }.into(), text);
        let sink = json!({
            "format": "csv", "encoding": part.text("encoding"), "delimiter": delimiter(part, ","),
            "header": !header.is_empty(), "bare": format == Format::Text, "null_text": marker,
        });
        set(&mut self.sink, sink);
        let (new, old) = (part.text("dateFormat"), part.text("format"));
        let pattern = new.or(old).map(|pattern| strftime(&pattern, part)).transpose()?;
        set(
            &mut self.mapping,
            json!({ "date_format": pattern, "names_in_order": Some(header).filter(|it| !it.is_empty()) }),
        );
        Ok(())
    }

    /// Gives the columns the names and types of a writer's `column`.
    fn hive_columns(&mut self, format: Format, part: &mut Part) -> Result<()> {
        let (mut names, mut casts) = (Vec::new(), Map::new());
        for (at, mut column) in part.parts("column")?.into_iter().enumerate() {
            let (own, ty) = (self.column(at, &column)?, column.required("type")?.to_lowercase());
            let cast = match ty.split('(').next().unwrap_or_default().trim() {
                "tinyint" | "smallint" => Some("smallint"),
                "int" => Some("integer"),
                "bigint" | "long" => Some("bigint"),
                "float" => Some("real"),
                "double" => Some("float8"),
                "boolean" => Some("boolean"),
                "decimal" if ty.contains('(') => Some(ty.as_str()),
                "string" | "varchar" | "char" => (format == Format::Parquet).then_some("text"),
                // A cast would take an instant's day or reading in UTC.
                "date" => self.times.contains(&own).then_some("date"),
                "timestamp" => None,
                _ => return Err(column.unsupported("type", &ty)),
            };
            casts.extend(cast.map(|cast| (own.clone(), Value::from(format!("{}::{cast}", identifier(&own))))));
            names.push(column.required("name")?);
            column.finish()?;
        }
        self.transforms.extend((!casts.is_empty()).then(|| json!({ "set": casts })));
        set(&mut self.mapping, json!({ "names_in_order": Some(names).filter(|names| !names.is_empty()) }));
        Ok(())
    }
}
