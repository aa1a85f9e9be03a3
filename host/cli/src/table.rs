//! Lays out text in aligned columns.

use console::{Alignment, measure_text_width, pad_str};

/// The rows, indented, with the columns in `right` aligned to the right. Cells may be styled.
pub fn layout(rows: &[Vec<String>], right: std::ops::Range<usize>) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width =
        |at: usize| rows.iter().filter_map(|row| row.get(at)).map(|cell| measure_text_width(cell)).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns).map(width).collect();
    let line = |row: &Vec<String>| {
        let pad = |(at, cell): (usize, &String)| {
            pad_str(cell, widths[at], if right.contains(&at) { Alignment::Right } else { Alignment::Left }, None)
                .into_owned()
        };
        format!("  {}\n", row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
