//! Runs a plain WASI command as a node: rows go in as JSON lines, and each is answered by one:
//! a row, `null`, an array of rows, or a string that says why the row is dirty.
//!
//! The command runs once for each batch and sees the end of its input, so it may buffer freely.

use std::sync::{Arc, Mutex};

use cofferdam_core::types::{Misfit, NodePlan, excerpt, json_members, write_json_string};
use cofferdam_core::{Builder, Column, Field, Rejection, Type, lock};
use serde_json::value::RawValue;
use wasmtime_wasi::p2::bindings::CommandPre;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;

use crate::guest::{Guest, enter};
use crate::node::Shared;
use crate::streams::Outlet;
use crate::{Cause, Fault, RawAnswer};

/// A command cannot say what it does, so it may do anything with the columns that it sees.
pub(crate) fn plan(input: &[Field], adds: &[Field]) -> NodePlan {
    let mut writes: Vec<_> = input.iter().map(|field| Field::new(&field.name, field.ty.clone())).collect();
    for added in adds {
        match writes.iter_mut().find(|field| field.name == added.name) {
            Some(retyped) => *retyped = added.clone(),
            None => writes.push(added.clone()),
        }
    }
    let reads = input.iter().map(|field| field.name.clone()).collect();
    NodePlan { reads, writes, filters: true, fans_out: true, ..NodePlan::default() }
}

/// Returns the answer and the memory that the command used.
pub(crate) fn process(
    node: &Arc<Shared>,
    plan: &NodePlan,
    rows: usize,
    columns: &[Column<'_>],
) -> Result<(RawAnswer, usize), Fault> {
    let stdout = Arc::new(Mutex::new(Vec::new()));
    let (collected, limits) = (stdout.clone(), node.limits.clone());
    let collect = Outlet::new(move |bytes| {
        let mut collected = lock(&collected);
        if collected.len() + bytes.len() > limits.output {
            return Err(limits.output_fault());
        }
        collected.extend_from_slice(bytes);
        Ok(())
    });
    let mut store = Guest::store(node, &Arc::default(), |wasi| {
        wasi.stdin(MemoryInputPipe::new(json_lines(&node.input, rows, columns)))
            .stdout(collect)
            .args(&["node", &node.config]);
    });
    enter(&mut store, async |store| {
        let command = CommandPre::new(node.program.ready.clone())?.instantiate_async(&mut *store).await?;
        match command.wasi_cli_run().call_run(store).await {
            Ok(Err(())) => Err(wasmtime::Error::new(wasmtime_wasi::I32Exit(1))),
            Err(error) if error.downcast_ref::<wasmtime_wasi::I32Exit>().is_none_or(|exit| exit.0 != 0) => Err(error),
            _ => Ok(()),
        }
    })?;
    let stdout = lock(&stdout);
    let text = std::str::from_utf8(&stdout).map_err(|_| Fault::bad_answer("its output is not UTF-8"))?;
    Ok((read_answers(node, plan, text, rows, columns)?, store.data().memory.used))
}

fn json_lines(fields: &[Field], rows: usize, columns: &[Column<'_>]) -> Vec<u8> {
    let mut lines = Vec::new();
    for row in 0..rows {
        lines.push(b'{');
        for (at, (field, column)) in fields.iter().zip(columns).enumerate() {
            if at > 0 {
                lines.push(b',');
            }
            write_json_string(&field.name, &mut lines);
            lines.push(b':');
            column.get(row).write_json(&mut lines);
        }
        lines.extend_from_slice(b"}\n");
    }
    lines
}

fn read_answers(
    node: &Shared,
    plan: &NodePlan,
    text: &str,
    rows: usize,
    input: &[Column<'_>],
) -> Result<RawAnswer, Fault> {
    let answered = text.lines().count();
    if answered != rows {
        return Err(Fault::new(
            Cause::Failed,
            format!("it answered {rows} line(s) with {answered}; log to standard error"),
        ));
    }
    let mut builders: Vec<_> = plan.writes.iter().map(|field| Builder::with_capacity(&field.ty, rows, 0)).collect();
    let (mut origin, mut rejected) = (Vec::with_capacity(rows), Vec::new());
    for (row, line) in text.lines().enumerate() {
        let before = origin.len();
        let mut failure = None;
        let objects = match line.trim() {
            "null" => Vec::new(),
            text if text.starts_with('"') => {
                failure = Some(serde_json::from_str(text).unwrap_or_else(|_| text.to_owned()));
                Vec::new()
            }
            array if array.starts_with('[') => serde_json::from_str::<Vec<&RawValue>>(array)
                .map_or_else(|_| vec![array], |objects| objects.into_iter().map(RawValue::get).collect()),
            object => vec![object],
        };
        for object in objects {
            // JSON has one null. Where a document `null` went in, one that comes out is the same.
            let held_json_null = |at: usize| {
                input.get(at).is_some_and(|column| {
                    *column.ty() == Type::Json && !column.is_null(row) && column.str(row).trim() == "null"
                })
            };
            failure = push_object(object, &plan.writes, &mut builders, origin.len(), held_json_null).err();
            if failure.is_some() {
                break;
            }
            origin.push(row as u32);
            // `{}` is two bytes of output, and a NULL in every column.
            if builders.iter().map(Builder::bytes).sum::<usize>() > node.limits.output {
                return Err(node.limits.output_fault());
            }
        }
        if let Some(reason) = failure {
            origin.truncate(before);
            builders.iter_mut().for_each(|builder| builder.truncate(before));
            rejected.push(Rejection { row: row as u32, reason });
        }
    }
    Ok(RawAnswer {
        columns: builders.into_iter().map(|builder| builder.finish().into_buffers()).collect(),
        origin: Some(origin),
        rejected,
    })
}

fn push_object(
    object: &str,
    fields: &[Field],
    builders: &mut [Builder],
    row: usize,
    held_json_null: impl Fn(usize) -> bool,
) -> Result<(), String> {
    let members = json_members(object)
        .map_err(|_| format!("it answered {}, which is not a row, null or an array of rows", excerpt(object)))?;
    for (position, (name, json)) in members.into_iter().enumerate() {
        let in_place = fields.get(position).is_some_and(|field| field.name == name).then_some(position);
        let at = in_place.or_else(|| fields.iter().position(|field| field.name == name)).ok_or_else(|| {
            format!("it returned the new field `{name}`; declare it beside `path`, with its type: `adds: {{ {name}: string }}`")
        })?;
        if builders[at].len() > row {
            return Err(format!("it returned the field `{name}` twice"));
        }
        let pushed = if json == "null" && held_json_null(at) {
            builders[at].push_text(json)
        } else {
            builders[at].push_json(json)
        };
        pushed.map_err(|Misfit(misfit)| format!("column `{name}`: {misfit}"))?;
    }
    builders.iter_mut().filter(|builder| builder.len() == row).for_each(Builder::push_null);
    Ok(())
}
