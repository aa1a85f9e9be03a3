//! Comparisons, and the functions that deal in NULL.

use cofferdam_sdk::Type;

use super::{Overload, plain, planned};
use crate::call::{Call, Fault, Site};
use crate::term::{Form, Planned, Term};
use crate::typing;
use crate::vector::{Data, Vector, float_rank};

pub(super) const TABLE: &[Overload] = &[
    planned("=, <>, <, <=, >, >=", "any any", comparison),
    plain("not", "bool", Type::Bool, |call| Data::Bool(call.args[0].bools().iter().map(|value| !value).collect())),
    planned("is null", "any", |site| {
        site.seeing_nulls().call(Type::Bool, |call| Data::Bool(call.args[0].nulls.clone()))
    }),
    planned("is true, is false", "bool", |site| {
        let wanted = site.name == "is true";
        site.seeing_nulls().call(Type::Bool, move |call| {
            Data::Bool(call.args[0].idle_unless(wanted, &call.nulls).iter().map(|differs| !differs).collect())
        })
    }),
    planned("is distinct from", "any any", |site| {
        Site::new(site.name, typing::comparable(site.args)?).seeing_nulls().call(Type::Bool, |call| {
            let (left, right) = (&call.args[0].nulls, &call.args[1].nulls);
            let rows = equal(call).into_iter().zip(left).zip(right);
            Data::Bool(rows.map(|((equal, left), right)| (left != right) | (!left & !equal)).collect())
        })
    }),
    planned("coalesce", "any any*", |site| {
        let values = typing::unify("mix", site.args)?;
        Ok(Term::new(values[0].ty.clone(), Form::Choice(values.into_iter().map(|value| (None, value)).collect())))
    }),
    planned("greatest, least", "any any*", extreme),
];

#[inline(always)]
fn pairs<T: Copy>(left: &[T], right: &[T], test: impl Fn(T, T) -> bool) -> Vec<bool> {
    left.iter().zip(right).map(|(left, right)| test(*left, *right)).collect()
}

fn equal(call: &mut Call) -> Vec<bool> {
    let (left, right) = (&call.args[0], &call.args[1]);
    match (&left.data, &right.data) {
        (Data::Int(left), Data::Int(right)) => pairs(left, right, |left, right| left == right),
        (Data::Text(left), Data::Text(right)) => call.each(|row| Ok(left.bytes(row.at) == right.bytes(row.at))),
        _ => call.each(|row| Ok(left.order(row.at, right, row.at).is_eq())),
    }
}

fn less(call: &mut Call, left: &Vector, right: &Vector) -> Vec<bool> {
    match (&left.data, &right.data) {
        (Data::Int(left), Data::Int(right)) => pairs(left, right, |left, right| left < right),
        (Data::Float(left), Data::Float(right)) => {
            pairs(left, right, |left, right| float_rank(left) < float_rank(right))
        }
        _ => call.each(|row| Ok(left.order(row.at, right, row.at).is_lt())),
    }
}

fn comparison(Site { name, args, .. }: Site) -> Planned {
    let negated = matches!(name, "<>" | "<=" | ">=");
    Site::new(name, typing::comparable(args)?).call(Type::Bool, move |call| {
        let args = call.args;
        let mut holds = match name {
            "=" | "<>" => equal(call),
            "<" | ">=" => less(call, &args[0], &args[1]),
            _ => less(call, &args[1], &args[0]),
        };
        holds.iter_mut().for_each(|holds| *holds ^= negated);
        Data::Bool(holds)
    })
}

/// `value IN (list)`. The value must be cheap to evaluate twice.
pub fn among(value: Term, list: Vec<Term>) -> Planned {
    /// Up to this length, comparing with each item beats a search.
    const SHORT: usize = 4;
    if list.iter().any(|item| item.constant().is_none()) {
        let tests = list.into_iter().map(|item| super::call("=", vec![value.clone(), item]));
        return Ok(Term::logic(true, tests.collect::<Planned<Vec<_>>>()?));
    }
    let mut list = typing::comparable([vec![value], list].concat())?;
    let value = list.remove(0);
    let mut list = list.into_iter().map(Term::sound).collect::<Planned<Vec<_>>>()?;
    if list.len() <= SHORT && value.depth == 0 {
        let tests = list.into_iter().map(|item| Site::new("=", [value.clone(), item]));
        let tests = tests.map(|site| site.call(Type::Bool, |call| Data::Bool(equal(call))));
        return Ok(Term::logic(true, tests.collect::<Planned<Vec<_>>>()?));
    }
    let has_null = list.iter().any(|item| item.known().is_none());
    list.retain(|item| item.known().is_some());
    fn item(term: &Term) -> &Vector {
        term.constant().expect("the list holds constants")
    }
    list.sort_by(|left, right| item(left).order(0, item(right), 0));
    Site::new("in", [value]).call(Type::Bool, move |call| {
        call.bools(|row| {
            let found = list.binary_search_by(|term| item(term).order(0, &row.args[0], row.at)).is_ok();
            if !found && has_null { Err(Fault::Null) } else { Ok(found) }
        })
    })
}

fn extreme(Site { name, args, .. }: Site) -> Planned {
    let args = typing::unify("compare", args)?;
    let ty = args[0].ty.clone();
    typing::require_order(&ty)?;
    let better = if name == "greatest" { std::cmp::Ordering::Greater } else { std::cmp::Ordering::Less };
    Site::new(name, args).seeing_nulls().call(ty, move |call| {
        let picks = call.each(|row| {
            let beats = |at: usize, best: usize| row.args[at].order(row.at, &row.args[best], row.at) == better;
            let present = (0..row.args.len()).filter(|at| !row.is_null(*at));
            Ok(present.reduce(|best, at| if beats(at, best) { at } else { best }).ok_or(Fault::Null)? as u32)
        });
        Vector::choose(call.ty, call.args, &picks).data
    })
}
