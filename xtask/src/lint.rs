//! The linters and type checkers. Those for Go, C and Zig run in the tests, which have their projects.

use std::process::Command;

use anyhow::Result;

use crate::browser::Node;
use crate::tools::Tools;
use crate::{cargo, root, run};

pub fn all() -> Result<()> {
    let tools = Tools::install()?;
    for (workspace, features) in [(".", crate::ALL_FEATURES), ("bench/peers", "")] {
        let folder = root().join(workspace);
        run(cargo().current_dir(&folder).args(["fmt", "--all", "--check"]))?;
        run(cargo()
            .current_dir(&folder)
            .args(["clippy", "--workspace", "--all-targets", "--locked", "--features", features, "--target-dir"])
            .arg(root().join("target"))
            .args(["--", "-D", "warnings"]))?;
    }

    let python = tools.python("python", &root().join("xtask/requirements.txt"))?;
    let program = |name: &str| {
        let mut command = Command::new(python.join(name));
        command.current_dir(root());
        command
    };
    run(program("ruff").args(["check", "--no-cache"]))?;
    run(program("ruff").args(["format", "--no-cache", "--check"]))?;
    for sources in [
        &["bench"][..],
        &[
            "guest-sdk/python/cofferdam_sdk",
            "transforms/python/app.py",
            "transforms/python/asking.py",
            "transforms/python/usage.py",
        ],
    ] {
        run(program("mypy").arg("--cache-dir").arg(root().join("target/mypy")).args(sources))?;
    }

    let node = Node::install(&tools)?;
    let console = ["host/console/web", "tests/browser/*.mjs"];
    run(node
        .command("eslint/bin/eslint.js")
        .args(["--config", "xtask/eslint.config.cjs", "--no-error-on-unmatched-pattern"])
        .args(["transforms", "tests", "bench", "examples"])
        .args(console))?;
    run(node.command("prettier/bin/prettier.cjs").args(["--config", "xtask/prettier.json", "--check"]).args(console))?;
    run(node.command("typescript/bin/tsc").args(["--project", "host/console"]))
}
