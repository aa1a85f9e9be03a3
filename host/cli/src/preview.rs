//! `cofferdam preview`.

use cofferdam_core::{Batch, Field, Result, Value};
use cofferdam_engine::{Host, Job, Stage, Step};
use cofferdam_sandbox::printable;
use console::style;

use crate::table;

/// The characters of a cell that are shown, and how many of those come before its first change.
const CELL: usize = 48;
const LEAD: usize = 12;

pub fn show(job: &Job, host: &Host, rows: usize) -> Result<String> {
    let preview = cofferdam_engine::preview(job, host, rows)?;
    let fields = preview.chain.source.fields();
    let columns = preview.source.views(fields);
    let mut lines = header(fields);
    let mut numbers: Vec<_> = (1..=preview.source.rows).collect();
    for (row, number) in numbers.iter().enumerate() {
        lines.push(
            std::iter::once(number.to_string())
                .chain(columns.iter().map(|column| cell(&column.get(row), None)))
                .collect(),
        );
    }
    let mut text = format!("{}\n{}", style("source").bold(), table::layout(&lines, 0..1));
    for unreadable in &preview.unreadable {
        text +=
            &format!("  {}\n", style(printable(&format!("dirty: {}: {}", unreadable.place, unreadable.reason))).red());
    }
    let mut input = &preview.source;
    for (stage, step) in preview.chain.stages.iter().zip(&preview.steps) {
        text +=
            &format!("\n{}\n{}", style(format!("after {}", stage.label)).bold(), changes(stage, input, step, &numbers));
        numbers = step.origin.iter().map(|row| numbers[*row as usize]).collect();
        input = &step.batch;
    }
    Ok(text)
}

fn header(fields: &[Field]) -> Vec<Vec<String>> {
    let line = |first: &str, text: &dyn Fn(&Field) -> String| {
        std::iter::once(first.to_owned()).chain(fields.iter().map(text)).collect()
    };
    vec![
        line("#", &|field| style(printable(&field.name)).bold().to_string()),
        line("", &|field| style(printable(&field.ty.to_string())).dim().to_string()),
    ]
}

/// A node's output, and below it the rows that did not come out. `numbers` are those of the input's rows.
fn changes(stage: &Stage, input: &Batch, step: &Step, numbers: &[usize]) -> String {
    let (before, after) = (input.views(&stage.input), step.batch.views(&stage.output));
    let mut lines = header(&stage.output);
    for (row, origin) in step.origin.iter().enumerate() {
        let cells = after.iter().enumerate().map(|(at, column)| {
            let old = stage.predecessor(at).map_or(Value::Null, |old| before[old].get(*origin as usize));
            cell(&column.get(row), Some(&old))
        });
        lines.push(std::iter::once(numbers[*origin as usize].to_string()).chain(cells).collect());
    }
    let mut text = table::layout(&lines, 0..1);
    let is_filtered = |row: &u32| step.origin.binary_search(row).is_err();
    let filtered: Vec<_> = input
        .rows_except(&step.rejected)
        .into_iter()
        .filter(is_filtered)
        .map(|row| numbers[row as usize].to_string())
        .collect();
    if !filtered.is_empty() {
        text += &format!("  {}\n", style(format!("filtered: {}", filtered.join(", "))).yellow());
    }
    for rejection in &step.rejected {
        text += &format!(
            "  {}\n",
            style(format!("dirty: {}: {}", numbers[rejection.row as usize], rejection.reason)).red()
        );
    }
    text
}

/// A value cut to fit. One that differs from `old` is starred, so that it shows without colour
/// too, and is cut so that the difference is in view.
fn cell(value: &Value<'_>, old: Option<&Value<'_>>) -> String {
    let spell = |value: &Value<'_>| match value {
        Value::String(text) if text.is_empty() || text == "NULL" || text.trim() != text => format!("\"{text}\""),
        other => other.to_string(),
    };
    let text = spell(value);
    let same_for = old
        .map(spell)
        .filter(|old| *old != text)
        .map(|old| old.chars().zip(text.chars()).take_while(|(a, b)| a == b).count());
    let skipped = same_for.map_or(0, |same| same.saturating_sub(LEAD).min(text.chars().count().saturating_sub(CELL)));
    let mut rest = text.chars().skip(skipped);
    let shown = printable(&rest.by_ref().take(CELL).collect::<String>());
    let shown =
        format!("{}{shown}{}", if skipped > 0 { "…" } else { "" }, if rest.next().is_some() { "…" } else { "" });
    match (same_for, value) {
        (Some(_), _) => style(format!("*{shown}")).green().bold().to_string(),
        (None, Value::Null) => style(shown).dim().to_string(),
        (None, _) => shown,
    }
}
