//! The licence notices of the crates that are compiled into the committed components.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::{cargo, output};

/// `crates` are given as `name version`.
pub fn text(crates: &BTreeSet<String>) -> Result<String> {
    let metadata = output(cargo().args([
        "metadata",
        "--locked",
        "--format-version",
        "1",
        "--filter-platform",
        "wasm32-unknown-unknown",
    ]))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let mut list = String::from(
        "The components in this folder hold the Rust standard library (MIT OR Apache-2.0) and these crates.\n\n",
    );
    let mut holders: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let field = |key: &str| package[key].as_str().unwrap_or_default();
        let name = format!("{} {}", field("name"), field("version"));
        if !crates.contains(&name) {
            continue;
        }
        list += &format!("{name}: {}\n", field("license"));
        let folder = Path::new(field("manifest_path")).parent().context("a manifest has a folder")?;
        // A crate that bundles a C library keeps that library's licence one folder down.
        let inner = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
        for entry in inner.chain([folder.to_owned()]).flat_map(fs::read_dir).flatten().flatten() {
            let file = entry.file_name().to_string_lossy().to_uppercase();
            // The Apache licence is the project's own LICENSE, and has no holder to name.
            if ["LICENSE", "COPYING", "NOTICE"].iter().any(|start| file.starts_with(start))
                && !file.contains("APACHE")
                && entry.path().is_file()
            {
                holders
                    .entry(fs::read_to_string(entry.path())?.trim().replace("\r\n", "\n"))
                    .or_default()
                    .push(name.clone());
            }
        }
    }
    let notices = holders.iter().map(|(notice, names)| format!("\n==== {} ====\n\n{notice}\n", names.join(", ")));
    Ok(notices.fold(list, |all, notice| all + &notice))
}
