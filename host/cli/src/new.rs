//! `cofferdam new`. The SDKs are not published, so each project gets a copy of its own.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use cofferdam_core::{Context, Error, Result};
use include_dir::{Dir, DirEntry, include_dir};

use crate::build::Language;

/// A folder for each language, and `sample` for all of them. A file whose name ends in `.in` has
/// its blanks filled, and loses that ending; `cargo package` would leave out a real `Cargo.toml`.
static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

pub fn create(folder: &Path, language: Language) -> Result<String> {
    let cannot = || format!("cannot create {}", folder.display());
    folder.parent().map_or(Ok(()), fs::create_dir_all).context(cannot)?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            if !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
                return Err(Error::job(format!("{} already exists", folder.display()))
                    .help("give another name, or an empty folder"));
            }
        }
        created => created.context(cannot)?,
    }
    let (template, source, sdk, test) = match language {
        Language::Rust => ("rust", "src/lib.rs", "sdk/", "cargo test"),
        Language::Go => ("go", "node.go", "sdk/", "go test"),
        Language::C => ("c", "node.c", "sdk/", "cc *.c sdk/*.c -o node_test && ./node_test"),
        Language::Python => ("python", "app.py", "cofferdam_sdk/", "python3 -m unittest"),
    };
    let package = package_name(&folder.canonicalize().context(cannot)?);
    let version = env!("CARGO_PKG_VERSION");
    let blanks = [("package", &*package), ("version", version), ("source", source), ("sdk", sdk), ("test", test)];
    for name in ["sample", template] {
        write(TEMPLATES.get_dir(name).expect("each language has a template"), folder, &blanks).context(cannot)?;
    }
    crate::say(&format!(
        "Created {}, with the node in {source}. In that folder, run:\n  cofferdam build\n  cofferdam run job.yaml",
        folder.display()
    ));
    Ok(String::new())
}

/// The only form in which the user's name enters a file. It means nothing in any syntax, and is
/// neither a keyword nor a dependency's name.
fn package_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.fold("node".to_owned(), |package, word| package + "-" + word)
}

fn write(template: &Dir<'_>, folder: &Path, blanks: &[(&str, &str)]) -> io::Result<()> {
    for entry in template.entries() {
        let path = folder.join(entry.path().file_name().unwrap_or_default());
        match entry {
            // Python's tools leave these in the checkout that this program was built from.
            DirEntry::Dir(inner) if inner.path().to_string_lossy().trim_end_matches('_').ends_with("cache") => {}
            DirEntry::Dir(inner) => fs::create_dir(&path).and_then(|()| write(inner, &path, blanks))?,
            DirEntry::File(file) if path.extension().is_some_and(|ending| ending == "in") => {
                let fill =
                    |text: String, (blank, value): &(&str, &str)| text.replace(&format!("{{{{{blank}}}}}"), value);
                let text = blanks.iter().fold(String::from_utf8_lossy(file.contents()).into_owned(), fill);
                fs::write(path.with_extension(""), text)?;
            }
            DirEntry::File(file) => fs::write(path, file.contents())?,
        }
    }
    Ok(())
}
