//! `cofferdam check`.

use std::fmt::Write;

use cofferdam_core::{Field, Result};
use cofferdam_engine::{Host, Job, Stage};
use cofferdam_sandbox::printable;

use crate::table;

pub fn describe(job: &Job, host: &Host) -> Result<String> {
    let pipeline = cofferdam_engine::check(job, host)?;
    let source = &pipeline.chain.source;
    let column = |field: &Field| {
        let key = if source.key().contains(&field.name) { "key" } else { "" };
        vec![printable(&field.name), printable(&field.ty.to_string()), key.to_owned()]
    };
    let mut text =
        format!("source\n{}", table::layout(&pipeline.chain.input.iter().map(column).collect::<Vec<_>>(), 0..0));
    for stage in &pipeline.chain.stages {
        text += &node(stage);
    }
    let routes = pipeline.routes.iter().map(|route| {
        let (name, from, to) = (&route.to.name, &route.from, &route.to.ty);
        let cast = match (from != to, route.narrows()) {
            (false, _) => String::new(),
            (true, false) => format!("from {from}"),
            (true, true) => format!("from {from}: values that do not fit exactly will be dirty; round or cast them in a `set` node, or widen the target"),
        };
        [name, &to.to_string(), &cast].map(|cell| printable(cell)).to_vec()
    });
    Ok(format!("{text}sink\n{}{} is valid\n", table::layout(&routes.collect::<Vec<_>>(), 0..0), job.name))
}

fn node(stage: &Stage) -> String {
    let plan = stage.declared();
    let traits = [
        (plan.filters, "drop rows"),
        (plan.fans_out, "add rows"),
        (!plan.deterministic, "give other results when run again"),
    ];
    let facts = [
        ("reads", plan.reads.clone()),
        ("writes", plan.writes.iter().map(|field| format!("{} {}", field.name, field.ty)).collect()),
        ("drops", plan.drops.clone()),
        ("renames", plan.renames.iter().map(|(old, new)| format!("{old} to {new}")).collect()),
        ("may", traits.iter().filter(|(holds, _)| *holds).map(|(_, what)| (*what).to_owned()).collect()),
    ];
    let rows: Vec<_> = facts
        .iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(verb, items)| vec![(*verb).to_owned(), printable(&items.join(", "))])
        .collect();
    let mut text = format!("node {}", stage.label);
    if let Some(description) = &stage.description {
        let _ = write!(text, ": {}", description.trim());
    }
    format!("{text}\n{}", table::layout(&rows, 0..0))
}
