//! Object stores and file servers.
//!
//! The object stores are reached through OpenDAL. Its FTP and WebHDFS services cannot rename, by
//! which a file appears whole, and its SFTP service takes no password, so those have clients here.

mod address;
mod draft;
mod fetch;
mod ftp;
mod objects;
mod services;
mod sftp;
mod transport;
mod webhdfs;

use std::sync::{Arc, OnceLock};

pub(super) use address::Address;
pub use address::split_options;
use cofferdam_core::{Context, Error, Result};
pub(super) use draft::RemoteTarget;
pub(super) use fetch::Object;
use tokio::runtime::Runtime;

use super::store::{Place, Store};

type Connect = fn(&mut Address) -> Result<Arc<dyn Store>>;

/// Each scheme with its options.
const STORES: &[(&str, &[&str], Connect)] = &[
    ("s3", &["region", "endpoint", "addressing", "session_token", "credentials", "sslrootcert"], services::s3),
    ("oss", services::OPTIONS, services::oss),
    ("cos", services::OPTIONS, services::cos),
    ("tos", services::OPTIONS, services::tos),
    ("azblob", &["endpoint", "credentials", "sslrootcert"], services::azblob),
    ("ftp", &[], ftp::connect),
    ("ftps", &["sslrootcert"], ftp::connect),
    ("sftp", &["key", "known_hosts"], sftp::connect),
    ("webhdfs", &["delegation_token"], webhdfs::connect),
    ("webhdfss", &["delegation_token", "sslrootcert"], webhdfs::connect),
    ("hdfs", &[], webhdfs::refuse_native),
];

pub(crate) fn schemes() -> impl Iterator<Item = &'static str> + Clone {
    STORES.iter().map(|(scheme, ..)| *scheme)
}

/// Whether a url names files on another machine.
pub fn is_remote(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| schemes().any(|known| known == scheme))
}

/// A file's url up to the end of its name.
pub fn without_options(url: &str) -> &str {
    if is_remote(url) { split_options(url).0 } else { url }
}

/// The place that a remote url names, and its path there. No server is asked yet.
pub(super) fn open(url: &str) -> Result<(Place, String)> {
    let known = STORES.iter().find(|(scheme, ..)| url.split_once("://").is_some_and(|(given, _)| given == *scheme));
    let (_, options, connect) = known.ok_or_else(|| Error::job("the url names no remote file"))?;
    let mut address = Address::parse(url, options)?;
    let store = connect(&mut address)?;
    Ok((Place { store, prefix: address.prefix.into() }, address.path))
}

/// Drives the connections of the clients that are asynchronous. Their callers wait on their own threads.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start = || {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).thread_name("remote").enable_all().build()
    };
    RUNTIME.get_or_init(start).as_ref().context(|| "cannot start threads")
}
