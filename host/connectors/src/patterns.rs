//! Picks tables by name or pattern.

use cofferdam_core::types::no_such;
use cofferdam_core::{Error, Result};

/// The tables that any of `patterns` matches, in the order of the patterns. `names` gives the ways
/// to write a table's name, of which a pattern is tried on those with as many dots as it has.
pub(crate) fn choose<'a, T>(
    patterns: &[String],
    tables: &'a [T],
    names: impl Fn(&T) -> Vec<String>,
) -> Result<Vec<&'a T>> {
    let names: Vec<_> = tables.iter().map(names).collect();
    let mut chosen = indexmap::IndexSet::new();
    for (at, text) in patterns.iter().enumerate() {
        let refuse = |why| Error::job(why).at(at).at("tables");
        let pattern = glob::Pattern::new(text)
            .map_err(|error| refuse(format!("`{text}` is not a valid pattern: {}", error.msg)))?;
        let fits = |name: &String| name == text || (name.contains('.') == text.contains('.') && pattern.matches(name));
        let matched: Vec<_> = (0..tables.len()).filter(|at| names[*at].iter().any(fits)).collect();
        if matched.is_empty() {
            return Err(refuse(no_such("table", text, names.iter().filter_map(|names| Some(names.first()?.as_str())))));
        }
        chosen.extend(matched);
    }
    if chosen.is_empty() {
        return Err(Error::job("`tables` is empty").at("tables"));
    }
    Ok(chosen.into_iter().map(|at| &tables[at]).collect())
}
