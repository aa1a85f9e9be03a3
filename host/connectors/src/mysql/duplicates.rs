//! Finds the rows behind warnings of a duplicate key, which give the key's value but no row.

use std::collections::HashMap;

use cofferdam_core::Rejection;

use super::fault::Fault;
use super::session::MysqlSession;
use super::write::lines;
use crate::sql::driver::Target;

/// The server cuts a longer value short.
const SHOWN_BYTES: usize = 60;

/// The value and the index that a warning names, unless the value may be cut or respelled.
fn entry(warning: &str) -> Option<(&str, &str)> {
    let (value, index) = warning.strip_prefix("Duplicate entry '")?.strip_suffix('\'')?.rsplit_once("' for key '")?;
    // MySQL puts the table's name before the index's.
    (value.len() < SHOWN_BYTES && !value.contains(['?', '\\'])).then_some((value, index.rsplit('.').next()?))
}

impl MysqlSession {
    /// Names, in order, each row that alone has the value of one of `warnings`, in the index that
    /// the first is about. The others are left to be found by halving.
    pub(super) fn find_duplicates(
        &mut self,
        target: &Target,
        rows: &[u8],
        warnings: &[&str],
    ) -> Result<Vec<Rejection>, Fault> {
        let Some((_, index)) = warnings.iter().find_map(|warning| entry(warning)) else { return Ok(Vec::new()) };
        let parts = self.wire.query(format!("SHOW KEYS FROM {}", target.table))?;
        let place = |part: &Vec<Option<String>>| match &part[..] {
            [_, _, _, _, Some(name), _, _, None, ..] => {
                target.columns.iter().position(|column| column.field.name == *name)
            }
            _ => None,
        };
        let of_index = parts.iter().filter(|part| part.get(2).is_some_and(|name| name.as_deref() == Some(index)));
        let Some(places) = of_index.map(place).collect::<Option<Vec<_>>>().filter(|places| !places.is_empty()) else {
            return Ok(Vec::new());
        };

        let mut wanted = HashMap::new();
        for warning in warnings {
            if let Some((value, _)) = entry(warning).filter(|(_, named)| *named == index) {
                wanted.insert(value.as_bytes(), (*warning, Vec::new()));
            }
        }
        let (mut values, mut key) = (Vec::new(), Vec::new());
        for (row, line) in lines(rows).enumerate() {
            values.clear();
            values.extend(line);
            key.clear();
            places.iter().for_each(|at| key.extend(values[*at].iter().chain(b"-")));
            if let Some((_, found)) = wanted.get_mut(&key[..key.len() - 1]) {
                found.push(row as u32);
            }
        }
        let alone = wanted.into_values().filter(|(_, found)| found.len() == 1);
        let mut named: Vec<_> =
            alone.map(|(reason, found)| Rejection { row: found[0], reason: reason.into() }).collect();
        named.sort_by_key(|named| named.row);
        Ok(named)
    }
}
