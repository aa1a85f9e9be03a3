//! Finds text that has no Unicode form, such as GBK's user-defined characters. The server would
//! send a question mark in its place, with no warning.

use super::native::Native;
use super::quote;
use crate::sql::driver::SqlColumn;

/// Holds the position of a row's first column with such text, or NULL.
pub(super) const COLUMN: &str = "cofferdam_unmapped";

/// The starts of the collations in which all text has a Unicode form.
const COMPLETE: [&str; 4] = ["utf", "ucs2", "latin1_", "gb18030"];

/// The query with [`COLUMN`] after its own, if it needs that. One that is ordered stays as it is,
/// since MariaDB ignores the order of a subquery.
pub(super) fn watch(select: &str, columns: &[SqlColumn]) -> Option<String> {
    let cases = columns.iter().enumerate().filter_map(|(at, column)| {
        Native::parse(&column.native)
            .collation()
            .filter(|name| !COMPLETE.iter().any(|start| name.starts_with(start)))?;
        let name = quote(&column.field.name);
        let others = |text: &str| format!("CHAR_LENGTH(REPLACE({text}, '?', ''))");
        Some(format!(
            "WHEN NOT ({} <=> {}) THEN {at} ",
            others(&name),
            others(&format!("CONVERT({name} USING utf8mb4)"))
        ))
    });
    let cases: String = cases.collect();
    let is_ordered = select.split_whitespace().any(|word| word.eq_ignore_ascii_case("order"));
    (!cases.is_empty() && !is_ordered)
        .then(|| format!("SELECT q.*, CASE {cases}END AS {COLUMN} FROM ({select}\n) AS q"))
}
