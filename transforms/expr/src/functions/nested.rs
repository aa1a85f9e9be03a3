//! Members of structs and items of lists.

use std::ops::Range;

use cofferdam_sdk::{Column, Type};
use sqlparser::ast::Ident;

use super::{Overload, plain, planned};
use crate::bind::resolve;
use crate::call::{Fault, Site};
use crate::term::{Planned, Term};

pub(super) const TABLE: &[Overload] = &[
    plain("cardinality", "list", Type::Int32, |call| {
        call.ints(|row| Ok(items(row.args[0].nested(), row.at).len() as i64))
    }),
    planned("[]", "list integer", |site| {
        let ty = site.args[0].ty.children().first().map_or(Type::Float32, |item| (*item).clone());
        site.call(ty, |call| {
            call.values(&|row, out| {
                let column = row.args[0].nested();
                let skipped = usize::try_from(row.int(1).saturating_sub(1)).map_err(|_| Fault::Null)?;
                let at = items(column, row.at).nth(skipped).ok_or(Fault::Null)?;
                Ok(out
                    .push(column.children().first().map_or_else(|| column.native::<f32>(at).into(), |it| it.get(at)))?)
            })
        })
    }),
];

fn items(column: &Column, row: usize) -> Range<usize> {
    match *column.ty() {
        Type::Vector(size) => row * size as usize..(row + 1) * size as usize,
        _ => column.range(row),
    }
}

pub fn member(term: Term, name: &Ident) -> Planned {
    let Type::Struct(fields) = &term.ty else {
        return Err(format!("`.{name}` needs a struct, but this is {}; for JSON use `->>`", term.ty));
    };
    let at = resolve("member", name, fields.iter().map(|field| field.name.as_str()))?;
    let ty = fields[at].ty.clone();
    Site::new(".", [term])
        .call(ty, move |call| call.values(&|row, out| Ok(out.push(row.args[0].nested().children()[at].get(row.at))?)))
}
