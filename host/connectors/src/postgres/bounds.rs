//! Cuts a table into even runs by the keys of a sample of its rows.

use cofferdam_core::Result;

use super::fault::malformed;
use super::quote;
use super::session::Connection;
use crate::sql::driver::{Rows, Session, SqlColumn};
use crate::sql::literal;

/// The rows of a page tend to have like keys, so a part needs some dozens of pages.
const SAMPLE_PER_PART: usize = 1500;
const LEAST_SAMPLE: usize = 20_000;
/// A sample that a condition has thinned by more than this is taken again, this much larger.
const THINNING: usize = 10;

pub(super) fn bounds(
    session: &mut Connection,
    rows: &Rows,
    key: &[SqlColumn],
    parts: usize,
) -> Result<Vec<Vec<String>>> {
    let has_pages = rows.is_table && {
        let table = literal(rows.from);
        let sql = format!("SELECT FROM pg_class WHERE oid = {table}::regclass AND relkind IN ('r', 'p', 'm')");
        !session.query(&sql)?.is_empty()
    };
    let wanted = LEAST_SAMPLE.max(parts * SAMPLE_PER_PART);
    let mut share = wanted as f64 / rows.estimate.max(1) as f64;
    loop {
        let (clause, chance) = match has_pages {
            _ if share >= 1.0 => (String::new(), None),
            true => (format!("TABLESAMPLE SYSTEM ({})", share * 100.0), None),
            false => (String::new(), Some(format!("random() < {share}"))),
        };
        let cuts = session.query(&quantiles(rows, key, parts, &clause, chance))?;
        let sampled = cuts.first().and_then(|cut| cut.first()?.as_ref()?.parse().ok()).unwrap_or(0_usize);
        if share >= 1.0 || sampled * THINNING >= wanted {
            let literals =
                |cut: Vec<Option<String>>| cut.iter().skip(1).map(|value| value.as_deref().map(literal)).collect();
            return cuts.into_iter().map(literals).collect::<Option<_>>().ok_or_else(malformed);
        }
        share *= THINNING as f64;
    }
}

/// Selects the size of the sample, and the key, at the start of each part but the first.
fn quantiles(rows: &Rows, key: &[SqlColumn], parts: usize, sampling: &str, chance: Option<String>) -> String {
    let names: Vec<_> = key.iter().map(|column| quote(&column.field.name)).collect();
    let aliases: Vec<_> = (0..key.len()).map(|at| format!("k{at}")).collect();
    let texts: Vec<_> = aliases.iter().map(|alias| format!("concat({alias})")).collect();
    let (names, aliases, texts) = (names.join(", "), aliases.join(", "), texts.join(", "));
    let conditions = rows.condition.map(|condition| format!("({condition}\n)")).into_iter().chain(chance);
    let conditions: Vec<_> = conditions.chain([format!("num_nulls({names}) = 0")]).collect();
    format!(
        "SELECT DISTINCT ON ({aliases}) total, {texts}
        FROM (
            SELECT *, row_number() OVER (ORDER BY {aliases}) - 1 AS place, count(*) OVER () AS total
            FROM (SELECT {names} FROM {} {sampling} WHERE {}) AS sample ({aliases})
        ) AS ranked
        WHERE place > 0 AND place * {parts} / total > (place - 1) * {parts} / total
        ORDER BY {aliases}",
        rows.from,
        conditions.join(" AND ")
    )
}
