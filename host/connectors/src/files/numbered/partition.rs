//! Sorts rows into folders that are named as Hive names them.

use cofferdam_core::{Batch, Error, Field, Rejection, Result, Type};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// The longest name that file systems take.
const MAX_NAME_BYTES: usize = 255;

pub(super) struct Partitioning {
    columns: Vec<usize>,
    fields: Vec<Field>,
}

/// Text as a part of one name, which no other text gives. Letters and digits of any script stay readable.
pub(super) fn escape(text: &[u8]) -> String {
    let (text, mut name) = (String::from_utf8_lossy(text), String::new());
    for (at, c) in text.char_indices() {
        let would_mislead = at == 0 && (c == '.' || text == NULL);
        if (c.is_alphanumeric() || "-_.".contains(c)) && !would_mislead {
            name.push(c);
        } else {
            name.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encoding::percent_encode_byte));
        }
    }
    name
}

impl Partitioning {
    pub fn new(names: &[String], fields: &[Field]) -> Result<Self> {
        let column = |(place, name): (usize, &String)| {
            let found = Field::find(fields, name).and_then(|at| match &fields[at].ty {
                _ if names[..place].contains(name) => Err(format!("`{name}` is named twice")),
                ty @ (Type::List(_) | Type::Vector(_) | Type::Struct(_)) => {
                    Err(format!("column `{name}` is {ty}, which cannot name a folder"))
                }
                _ => Ok(at),
            });
            found.map_err(|fault| Error::job(fault).at(place).at("partition_by"))
        };
        let columns: Vec<_> = names.iter().enumerate().map(column).collect::<Result<_>>()?;
        Ok(Self { fields: columns.iter().map(|at| fields[*at].clone()).collect(), columns })
    }

    pub fn is_used(&self) -> bool {
        !self.columns.is_empty()
    }

    /// The rows of each folder, in their order.
    pub fn sort(&self, batch: &Batch, refused: &mut Vec<Rejection>) -> Vec<(String, Vec<u32>)> {
        if !self.is_used() {
            return vec![(String::new(), (0..batch.rows as u32).collect())];
        }
        let keys =
            Batch { rows: batch.rows, columns: self.columns.iter().map(|at| batch.columns[*at].clone()).collect() };
        let columns = keys.views(&self.fields);
        let (mut groups, mut key) = (IndexMap::<Vec<u8>, Vec<u32>, RandomState>::default(), Vec::new());
        for row in 0..batch.rows {
            key.clear();
            for column in &columns {
                if !column.is_null(row) {
                    column.get(row).write_text(&mut key);
                }
                // Neither byte occurs in UTF-8.
                key.push(if column.is_null(row) { 0xFE } else { 0xFF });
            }
            match groups.get_mut(&key) {
                Some(rows) => rows.push(row as u32),
                None => drop(groups.insert(key.clone(), vec![row as u32])),
            }
        }
        let mut folders = Vec::with_capacity(groups.len());
        for (key, rows) in groups {
            match self.folder(&key) {
                Ok(folder) => folders.push((folder, rows)),
                Err(reason) => refused.extend(rows.into_iter().map(|row| Rejection { row, reason: reason.clone() })),
            }
        }
        folders
    }

    fn folder(&self, key: &[u8]) -> Result<String, String> {
        let name = |(value, field): (&[u8], &Field)| {
            let value = if let [text @ .., 0xFF] = value { escape(text) } else { NULL.to_owned() };
            match format!("{}={value}", escape(field.name.as_bytes())) {
                name if name.len() <= MAX_NAME_BYTES => Ok(name + "/"),
                _ => Err(format!("column `{}`: the value is too long to name a folder", field.name)),
            }
        };
        key.split_inclusive(|byte| *byte >= 0xFE).zip(&self.fields).map(name).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::files::seeded(256))]

        #[test]
        fn a_value_stays_one_name_and_can_be_read_back(text in "(?s).{0,12}|[./%=*]{1,4}|__HIVE_DEFAULT_PARTITION__") {
            let name = escape(text.as_bytes());
            prop_assert!(!name.contains(['/', '\\', '=', '*', '?', '[', '@', ' ', '\n']) && !name.starts_with('.') && name != NULL);
            prop_assert_eq!(percent_encoding::percent_decode_str(&name).decode_utf8().unwrap(), text);
        }
    }
}
