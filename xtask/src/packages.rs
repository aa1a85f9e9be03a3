//! Checks that each crate compiles from its package alone.
//!
//! `cargo package` verifies by building the dependencies anew, which takes minutes. Here the packages
//! become one workspace with the real one's lock file and profiles, which reuses what `lint` has checked.

use std::fs::{self, File};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;

use crate::{ALL_FEATURES, cargo, root, run};

/// What a registry takes by default.
const MAX_BYTES: u64 = 10_000_000;

pub fn check() -> Result<()> {
    let (target, folder) = (root().join("target"), root().join("target/packaged"));
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let package = ["package", "--quiet", "--workspace", "--allow-dirty", "--no-verify"];
    run(cargo().args(package).arg("--target-dir").arg(&folder))?;

    let mut manifest = String::from("[workspace]\nresolver = \"3\"\nmembers = [\"crates/*\"]\n\n[patch.crates-io]\n");
    for entry in fs::read_dir(folder.join("package"))? {
        let path = entry?.path();
        let Some(unpacked) = path.file_name().and_then(|file| file.to_str()?.strip_suffix(".crate")) else { continue };
        ensure!(path.metadata()?.len() <= MAX_BYTES, "{unpacked} is too large to publish");
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(&path)?));
        // A package's files all have one fixed time, so cargo would take changed ones for checked.
        archive.set_preserve_mtime(false);
        archive.unpack(folder.join("crates"))?;
        let name = unpacked.trim_end_matches(concat!("-", env!("CARGO_PKG_VERSION")));
        manifest += &format!("{name}.path = \"crates/{unpacked}\"\n");
    }
    let real = fs::read_to_string(root().join("Cargo.toml"))?;
    manifest += &real[real.find("\n[profile.").context("the workspace has no profiles")?..];
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;

    // `--examples` turns on the features of dev-dependencies, as they are in `lint`.
    let check = ["check", "--workspace", "--lib", "--bins", "--examples", "--features", ALL_FEATURES];
    run(cargo().current_dir(&folder).args(check).arg("--target-dir").arg(target))
}
