//! The licence notices of the crates that are compiled into a program or a component.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{cargo, output};

/// What goes into a package: the folders of the workspace's crates, and the others as `name version`.
pub fn linked(package: &str, features: &str, platform: &str) -> Result<(Vec<PathBuf>, BTreeSet<String>)> {
    let tree = output(
        cargo()
            .env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION")
            .args(["tree", "--locked", "--edges", "normal,no-proc-macro", "--prefix", "none"])
            .args(["--package", package, "--features", features, "--target", platform]),
    )?;
    let (mut folders, mut crates) = (Vec::new(), BTreeSet::new());
    for line in tree.lines().map(|line| line.trim_end_matches(" (*)")) {
        match line.split_once(" (") {
            Some((_, folder)) => folders.push(folder.trim_end_matches(')').into()),
            None => crates.extend([line.replace(" v", " ")]),
        }
    }
    Ok((folders, crates))
}

/// `opening` begins the first sentence. `crates` are as [`linked`] gives them.
pub fn text(opening: &str, crates: &BTreeSet<String>, features: &str, platform: &str) -> Result<String> {
    let metadata = ["metadata", "--locked", "--format-version", "1", "--features", features];
    let metadata = output(cargo().args(metadata).args(["--filter-platform", platform]))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let mut list = format!("{opening} the Rust standard library (MIT OR Apache-2.0) and these crates.\n\n");
    let mut holders: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let field = |key: &str| package[key].as_str().unwrap_or_default();
        let name = format!("{} {}", field("name"), field("version"));
        if !crates.contains(&name) {
            continue;
        }
        list += &format!("{name}: {}\n", field("license"));
        let mut has_file = false;
        let folder = Path::new(field("manifest_path")).parent().context("a manifest has a folder")?;
        // A crate that bundles a C library keeps that library's licence one folder down.
        let inner = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
        for entry in inner.chain([folder.to_owned()]).flat_map(fs::read_dir).flatten().flatten() {
            let file = entry.file_name().to_string_lossy().to_uppercase();
            let is_notice = ["LICENSE", "COPYING", "NOTICE"].iter().any(|start| file.starts_with(start));
            has_file |= is_notice;
            // The Apache licence is the project's own LICENSE, and has no holder to name.
            if is_notice && !file.contains("APACHE") && entry.path().is_file() {
                holders
                    .entry(fs::read_to_string(entry.path())?.trim().replace("\r\n", "\n"))
                    .or_default()
                    .push(name.clone());
            }
        }
        if !has_file {
            let authors = package["authors"].as_array().into_iter().flatten().filter_map(serde_json::Value::as_str);
            let credit: Vec<_> = authors.chain(package["repository"].as_str()).collect();
            list += &format!("    Its package holds no licence file. {}\n", credit.join(", ")).replace(" \n", "\n");
        }
    }
    let notices = holders.iter().map(|(notice, names)| format!("\n==== {} ====\n\n{notice}\n", names.join(", ")));
    Ok(notices.fold(list, |all, notice| all + &notice))
}
