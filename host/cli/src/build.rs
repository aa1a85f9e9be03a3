//! `cofferdam build`. A language's own compiler makes a module, and cofferdam makes it a component.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use cofferdam_core::{Context, Error, Result};
use cofferdam_sandbox::{Limits, ProgramKind, componentize, digest};
use serde_json::Value;

const RUST_TARGET: &str = "wasm32-unknown-unknown";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Go,
    C,
    Python,
}

/// The file by which a project's language is known.
const MARKERS: [(&str, Language); 4] =
    [("Cargo.toml", Language::Rust), ("go.mod", Language::Go), ("node.c", Language::C), ("app.py", Language::Python)];

pub fn project(folder: &Path) -> Result<String> {
    let Some((_, language)) = MARKERS.iter().find(|(marker, _)| folder.join(marker).is_file()) else {
        let markers = MARKERS.map(|(marker, _)| marker).join(", ");
        return Err(Error::job(format!("there is no node in {}: it has none of {markers}", folder.display()))
            .help("`cofferdam new NAME --lang LANGUAGE` starts one"));
    };
    let module = match language {
        Language::Rust => rust(folder)?,
        Language::Go => with_interface(go(folder)?)?,
        Language::C => with_interface(c(folder)?)?,
        Language::Python => cofferdam_engine::build_python(folder)?,
    };
    let wasm = componentize(module).context(|| "the compiler's output is not a node")?;

    let host = crate::host(Arc::new(crate::say))?;
    let loaded = host.sandbox()?.load(&wasm, &Limits::default(), &host.stop);
    if loaded.context(|| "the compiler's output does not load")?.kind != ProgramKind::Node {
        return Err(Error::fatal("the compiler's output is a WASI command, which a job can run as it is"));
    }
    let path = folder.join("node.wasm");
    fs::write(&path, &wasm).context(|| format!("cannot write {}", path.display()))?;
    let size = bytesize::ByteSize(wasm.len() as u64);
    crate::say(&format!("Built {}: {size}, sha256 {}", path.display(), digest(&wasm)));
    Ok(String::new())
}

fn rust(folder: &Path) -> Result<Vec<u8>> {
    let install = format!("curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- --target {RUST_TARGET}");
    let mut cargo = find(folder, &["cargo"], "Rust", &install)?;
    let library =
        run(Command::new("rustc").current_dir(folder).args(["--print=target-libdir", "--target", RUST_TARGET]))?;
    if !Path::new(library.trim_end()).is_dir() {
        return Err(missing(&format!("Rust's {RUST_TARGET} target"), &format!("rustup target add {RUST_TARGET}")));
    }
    let messages = run(cargo
        .args(["build", "--release", "--lib", "--message-format=json-render-diagnostics", "--target", RUST_TARGET])
        .arg(format!("--config=target.{RUST_TARGET}.rustflags=['-Ctarget-feature=+simd128']")))?;
    // Only cargo knows its target folder. The project's own artifact comes after those it depends on.
    let module = messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
    });
    let help = "put `crate-type = [\"cdylib\"]` under `[lib]` in Cargo.toml";
    read(&module.ok_or_else(|| Error::fatal("cargo made no WebAssembly").help(help))?)
}

fn go(folder: &Path) -> Result<Vec<u8>> {
    let install = if cfg!(target_os = "macos") { "brew install go" } else { "sudo snap install go --classic" };
    compile(
        find(folder, &["go"], "Go", install)?
            .args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s"])
            .envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]),
    )
}

fn c(folder: &Path) -> Result<Vec<u8>> {
    let mut compiler;
    if let Some(clang) = std::env::var("WASI_CC").ok().filter(|clang| !clang.trim().is_empty()) {
        compiler = command(folder, &clang);
        // An overflow then traps, where it would overwrite the node's data. Zig does this by itself.
        compiler.arg("-Wl,--stack-first");
    } else {
        let zigs = ["zig", "python-zig", "python3 -m ziglang"];
        compiler = find(folder, &zigs, "Zig, whose `zig cc` compiles C to WebAssembly,", "pip install ziglang")?;
        compiler.args(["cc", "-target", "wasm32-wasi"]);
    }
    let mut sources = Vec::new();
    for within in [".", "sdk"].map(Path::new) {
        let entries = fs::read_dir(folder.join(within)).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = entries.context(|| format!("cannot read {}", folder.join(within).display()))?;
        sources.extend(entries.iter().map(|entry| within.join(entry.file_name())));
    }
    sources.retain(|path| path.to_string_lossy().strip_suffix(".c").is_some_and(|stem| !stem.ends_with("_test")));
    sources.sort();
    let flags =
        ["-O2", "-s", "-Wall", "-msimd128", "-mbulk-memory", "-mexec-model=reactor", "-Wl,-z,stack-size=1048576"];
    compile(compiler.args(flags).args(sources))
}

/// Says which interface a module's exports and imports belong to, as generated bindings would.
fn with_interface(mut module: Vec<u8>) -> Result<Vec<u8>> {
    let cannot = || "cannot read the built-in interface";
    let mut wit = wit_parser::Resolve::new();
    let package =
        wit.push_str("transform.wit", include_str!("../templates/rust/sdk/wit/transform.wit")).context(cannot)?;
    let world = wit.select_world(&[package], None).context(cannot)?;
    wit_component::embed_component_metadata(&mut module, &wit, world, wit_component::StringEncoding::UTF8)
        .context(cannot)?;
    Ok(module)
}

fn command(folder: &Path, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(folder);
    command
}

/// The first of `candidates` that can tell its version.
fn find(folder: &Path, candidates: &[&str], toolchain: &str, install: &str) -> Result<Command> {
    let answers = |line: &&&str| command(folder, line).arg("version").output().is_ok_and(|it| it.status.success());
    candidates.iter().find(answers).map(|line| command(folder, line)).ok_or_else(|| missing(toolchain, install))
}

fn missing(toolchain: &str, install: &str) -> Error {
    Error::fatal(format!("{toolchain} is not installed")).help(format!("run: {install}"))
}

/// Gives the program's standard output. Its messages go straight to the user.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().context(|| format!("cannot start {program}"))?;
    if !output.status.success() {
        return Err(Error::fatal(format!("{program} failed ({})", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Gives the module from a compiler that takes `-o`.
fn compile(compiler: &mut Command) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir().context(|| "cannot create a temporary folder")?;
    let module = scratch.path().join("node.wasm");
    run(compiler.arg("-o").arg(&module)).and_then(|_| read(&module))
}

fn read(module: &Path) -> Result<Vec<u8>> {
    fs::read(module).context(|| format!("cannot read {}", module.display()))
}
