//! Builds what the benchmark needs, and hands over to `bench/run.py`.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::tools::Tools;
use crate::{cargo, components, root, without_own_package};

pub fn run(arguments: &[String]) -> Result<()> {
    let python = Tools::install()?.python("bench", &root().join("bench/requirements.txt"))?.join("python");
    let folder = root().join("target/bench");
    fs::create_dir_all(&folder)?;
    crate::run(cargo().args(["build", "--release", "--locked"]))?;
    for node in ["identity", "words"] {
        fs::write(folder.join(format!("{node}.wasm")), components::build(&root(), &format!("bench-{node}"))?)?;
    }
    crate::run(without_own_package(&mut Command::new(python)).arg(root().join("bench/run.py")).args(arguments))
}
