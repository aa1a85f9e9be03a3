//! Development tasks: `cargo xtask --help`.

mod bench;
mod browser;
mod certificates;
mod components;
mod dist;
mod lint;
mod llama;
mod mysql;
mod mysqld;
mod notices;
mod opensearch;
mod packages;
mod postgres;
mod server;
mod storage;
mod temporal;
mod tools;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use mysql::Mysql;
use opensearch::OpenSearch;
use postgres::Postgres;
use tools::Tools;

/// The tests and the linters cover the full build.
const ALL_FEATURES: &str = "cofferdam/servers,cofferdam/distributed";

#[derive(Parser)]
enum Task {
    /// Install the tools, start the servers and run every test. Arguments go to `cargo test`.
    Test {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run the linters and type checkers
    Lint,
    /// Run a command with the tools and servers that the tests have
    With {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Rebuild the committed components whose sources have changed
    Components {
        /// Only these
        names: Vec<String>,
        /// Build nothing, and fail if any is stale
        #[arg(long)]
        check: bool,
    },
    /// Check that each crate compiles from its package alone
    Packages,
    /// Make the release archive and its checksum, in target/dist
    Dist {
        /// Pack this program, and build none
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
    },
    /// Time cofferdam beside its peers, and check that their outputs agree
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { arguments } => as_for_tests(
            cargo()
                .args(["test", "--workspace", "--locked", "--no-fail-fast", "--features", ALL_FEATURES])
                .args(arguments),
        ),
        Task::Lint => lint::all(),
        Task::With { command } => as_for_tests(Command::new(&command[0]).args(&command[1..])),
        Task::Components { names, check } => components::refresh(&names, check),
        Task::Packages => packages::check(),
        Task::Dist { binary } => dist::make(binary),
        Task::Bench { arguments } => bench::run(&arguments),
    }
}

/// Servers are small and quick to start for tests, and set up as in production for the benchmark.
#[derive(Clone, Copy, PartialEq)]
enum Size {
    Small,
    Large,
}

fn as_for_tests(command: &mut Command) -> Result<()> {
    let tools = Tools::install()?;
    browser::provide(&tools, command)?;
    command.env("COFFERDAM_TEST_PYODPS", tools.python("pyodps", &root().join("xtask/pyodps.txt"))?.join("python"));
    let _storage = storage::Storage::start(&tools, Size::Small, command)?;
    with_servers(command, Size::Small)
}

fn with_servers(command: &mut Command, size: Size) -> Result<()> {
    let tools = Tools::install()?;
    // It takes the longest to start, and does so while the others do.
    let mut opensearch = OpenSearch::launch(&tools, size)?;
    let mut llama = (size == Size::Small).then(|| llama::Llama::launch(&tools)).transpose()?;
    let mut temporal = temporal::Temporal::launch(&tools)?;
    let postgres = Postgres::start(&tools, size)?;
    let mysql = Mysql::start(&tools, size)?;
    opensearch.provide(command)?;
    llama.iter_mut().try_for_each(|llama| llama.provide(command))?;
    temporal.provide(command)?;
    mysql.provide(command);
    postgres.provide(command);
    run(tools.provide(command)?)
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is within the workspace").to_owned()
}

/// Drops what `cargo run` told this program about itself. Build scripts watch those variables, so
/// passing them on would rebuild dependencies.
fn without_own_package(command: &mut Command) -> &mut Command {
    let own = std::env::vars_os().map(|(name, _)| name).filter(|name| {
        name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    });
    own.fold(command, |command, name| command.env_remove(name))
}

fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    without_own_package(command.current_dir(root()));
    command
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{} failed ({status})", command.get_program().display());
    Ok(())
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "{} failed: {}",
        command.get_program().display(),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// The whole reply of an HTTP server on loopback.
fn get(port: u16, path: &str) -> std::io::Result<String> {
    let (mut stream, mut reply) = (std::net::TcpStream::connect(("127.0.0.1", port))?, String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    stream.read_to_string(&mut reply).map(|_| reply)
}

fn digest(bytes: &[u8]) -> String {
    use sha2::Digest;
    hex::encode(sha2::Sha256::digest(bytes))
}
