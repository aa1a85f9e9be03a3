//! Named connections, which jobs share through a `connections.yaml`.

use std::path::{Path, PathBuf};

use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Result};
use indexmap::IndexMap;

use super::tree::Tree;
use super::{JobFile, read};

/// The file that names the connections of the jobs in `folder`.
pub fn connections_path(folder: &Path) -> PathBuf {
    std::env::var_os("COFFERDAM_CONNECTIONS").map_or_else(|| folder.join("connections.yaml"), PathBuf::from)
}

/// The url of the connection `name`, not yet filled in, and the folder of the file that defines it.
pub(super) fn look_up(name: &str, base: &Path) -> Result<(String, PathBuf)> {
    let path = connections_path(base);
    let file = JobFile::read(&path).map_err(|error| {
        error.help("it holds lines such as `warehouse: postgres://etl:${env:PASSWORD}@db/analytics`")
    })?;
    let urls: IndexMap<String, String> = Tree::parse(&file.text)
        .and_then(|tree| read::settings(&tree))
        .map_err(|error| Error::job(error.message).within(path.display()))?;
    let url = urls.get(name).ok_or_else(|| Error::job(no_such("connection", name, urls.keys().map(String::as_str))))?;
    Ok((url.clone(), file.base()))
}
