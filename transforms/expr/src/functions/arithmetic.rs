//! The arithmetic operators on numbers.

use cofferdam_sdk::types::I256;
use cofferdam_sdk::{Decimal, Type};

use super::{Overload, planned};
use crate::call::{Call, Outcome, Row, Site, out_of_range};
use crate::cast::fit_float;
use crate::exact::{self, Rounding, SAFE_BITS, small};
use crate::term::{Planned, Term};
use crate::typing::{self, decimal, is_float, scale};
use crate::vector::Data;

/// The fewest digits after the point that a decimal quotient has.
const QUOTIENT_SCALE: u8 = 16;

pub const BY_ZERO: &str = "division by zero";

pub(super) const TABLE: &[Overload] = &[
    planned("+, -, *, /, %, mod", "number number", binary),
    planned("div", "number number", |site| {
        if site.types().iter().any(is_float) {
            return Err("`div` takes integers and decimals; for floats use `trunc(a / b)`".into());
        }
        let ty = decimal(site.args[0].whole_digits() + scale(&site.args[1].ty), 0);
        Site::new(site.name, exact::align(site.args)?).call(ty, whole_quotient)
    }),
    planned("+", "number", |site| Ok(site.args[0].clone())),
    planned("-", "number", |site| by_sign(site, |value| -value, i64::wrapping_neg, |value| -value)),
    planned("abs", "number", |site| by_sign(site, f64::abs, i64::wrapping_abs, I256::abs)),
    planned("&, |, #", "number number", |site| {
        let ty = typing::common_integer(&site.args[0].ty, &site.args[1].ty);
        let name = site.name;
        site.call(ty.ok_or_else(|| format!("`{name}` takes integers of up to int64"))?, move |call| match name {
            "&" => call.ints(|row| Ok(row.int(0) & row.int(1))),
            "|" => call.ints(|row| Ok(row.int(0) | row.int(1))),
            _ => call.ints(|row| Ok(row.int(0) ^ row.int(1))),
        })
    }),
];

fn by_sign(
    site: Site,
    float: impl Fn(f64) -> f64 + 'static,
    narrow: impl Fn(i64) -> i64 + 'static,
    wide: fn(I256) -> I256,
) -> Planned {
    let ty = match &site.args[0].ty {
        Type::UInt64 => decimal(20, 0),
        ty => typing::common_integer(ty, ty).unwrap_or_else(|| ty.clone()),
    };
    site.call(ty, move |call| match (&call.args[0].data, small(&call.args[0])) {
        (Data::Float(values), _) => Data::Float(values.iter().map(|value| float(*value)).collect()),
        (_, Some((values, ..=SAFE_BITS))) => call.in_range(values.iter().map(|value| narrow(*value)).collect()),
        _ => call.exacts(&|row| Ok(wide(row.exact(0)))),
    })
}

fn binary(site: Site) -> Planned {
    let (name, left, right) = (site.name, &site.args[0], &site.args[1]);
    if is_float(&left.ty) || is_float(&right.ty) {
        let ty = if left.ty == right.ty { left.ty.clone() } else { Type::Float64 };
        return Site::new(name, [left.to(&ty)?, right.to(&ty)?]).call(ty, move |call| {
            let values = match name {
                "+" => floats(call, |left, right| left + right),
                "-" => floats(call, |left, right| left - right),
                "*" => floats(call, |left, right| left * right),
                "/" => floats(call, |left, right| left / right),
                _ => floats(call, |left, right| left % right),
            };
            checked_floats(call, name, values)
        });
    }
    let integer = typing::common_integer(&left.ty, &right.ty);
    let (wholes, scales) = ([left, right].map(Term::whole_digits), [scale(&left.ty), scale(&right.ty)]);
    let finest = scales[0].max(scales[1]);
    let result = |whole, scale| integer.clone().unwrap_or_else(|| decimal(whole, scale));
    let aligned = || Ok::<_, String>(Site::new(name, exact::align(site.args.clone())?));
    match name {
        "+" => aligned()?.call(result(wholes[0].max(wholes[1]) + 1, finest), |call| {
            exacts(call, u32::max, |left, right| left + right, I256::saturating_add)
        }),
        "-" => aligned()?.call(result(wholes[0].max(wholes[1]) + 1, finest), |call| {
            exacts(call, u32::max, |left, right| left - right, I256::saturating_sub)
        }),
        "*" if scales[0] + scales[1] > Decimal::MAX_DIGITS => {
            Err("the product would have over 76 digits after the point; round an operand first".into())
        }
        "*" => site.call(result(wholes[0] + wholes[1], scales[0] + scales[1]), |call| {
            exacts(call, |left, right| left + right, |left, right| left * right, exact::product)
        }),
        "/" if let Some(ty) = integer => site.call(ty, whole_quotient),
        "/" => {
            let scale = finest.max(QUOTIENT_SCALE);
            let digits = scale - scales[0] + scales[1];
            site.call(decimal(wholes[0] + scales[1], scale), move |call| {
                call.exacts(&|row| Ok(exact::scaled_quotient(row.exact(0), digits, nonzero(row.exact(1))?)))
            })
        }
        _ => aligned()?.call(result(wholes[0].min(wholes[1]), finest), remainder),
    }
}

/// `bits` bounds the size of a result by those of its operands.
#[inline(always)]
fn exacts(
    call: &mut Call,
    bits: fn(u32, u32) -> u32,
    narrow: impl Fn(i64, i64) -> i64,
    wide: fn(I256, I256) -> I256,
) -> Data {
    match (small(&call.args[0]), small(&call.args[1])) {
        (Some((left, left_bits)), Some((right, right_bits))) if bits(left_bits, right_bits) <= SAFE_BITS => {
            call.in_range(left.iter().zip(right).map(|(left, right)| narrow(*left, *right)).collect())
        }
        _ => call.exacts(&|row| Ok(wide(row.exact(0), row.exact(1)))),
    }
}

#[inline(always)]
fn nonzero<T: PartialEq + Default>(divisor: T) -> Outcome<T> {
    if divisor == T::default() { Err(BY_ZERO.into()) } else { Ok(divisor) }
}

fn wide_whole_quotient(row: Row) -> Outcome<I256> {
    if row.exact(0).abs() == I256::MAX {
        return Err("the dividend has over 76 digits at the scale of the divisor".into());
    }
    Ok(Rounding::TowardZero.divide_wide(row.exact(0), nonzero(row.exact(1))?))
}

fn whole_quotient(call: &mut Call) -> Data {
    match (small(&call.args[0]), &call.args[1].data) {
        (Some((left, ..=62)), Data::Int(right)) => call.ints(|row| Ok(left[row.at] / nonzero(right[row.at])?)),
        _ => call.exacts(&wide_whole_quotient),
    }
}

fn remainder(call: &mut Call) -> Data {
    match (&call.args[0].data, &call.args[1].data) {
        (Data::Int(left), Data::Int(right)) => call.ints(|row| Ok(left[row.at].wrapping_rem(nonzero(right[row.at])?))),
        _ => call.exacts(&|row| Ok(row.exact(0) - wide_whole_quotient(row)? * row.exact(1))),
    }
}

#[inline(always)]
fn floats(call: &Call, compute: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    call.args[0].floats().iter().zip(call.args[1].floats()).map(|(left, right)| compute(*left, *right)).collect()
}

/// Fails the rows where finite operands gave infinity, or nonzero factors gave zero.
fn checked_floats(call: &mut Call, name: &str, values: Vec<f64>) -> Data {
    let (ty, scales, divides) = (call.ty, matches!(name, "*" | "/"), matches!(name, "/" | "%" | "mod"));
    let ordinary = |value: &f64| value.is_finite() & (!scales | (*value != 0.0));
    if *ty == Type::Float64 && values.iter().fold(true, |all, value| all & ordinary(value)) {
        return Data::Float(values);
    }
    call.floats(|row| match (row.float(0), row.float(1), values[row.at]) {
        (left, 0.0, _) if divides && !left.is_nan() => Err(BY_ZERO.into()),
        (left, right, value) if !ordinary(&value) && [left, right].iter().all(ordinary) => Err(out_of_range(ty)),
        (_, _, value) => fit_float(value, ty),
    })
}
