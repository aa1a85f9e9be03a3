//! Rounding, and the functions that are computed in floating point.

use cofferdam_sdk::Decimal;
use cofferdam_sdk::Type::{self, Float64};

use super::{Overload, plain, planned};
use crate::call::{Call, Outcome, Site, out_of_range};
use crate::cast::NUMERIC;
use crate::exact::{self, Rounding};
use crate::term::Planned;
use crate::typing::{decimal, is_float, scale};
use crate::vector::Data;

pub(super) const TABLE: &[Overload] = &[
    planned("round, trunc", "number integer?", round),
    planned("floor, ceil, ceiling", "number", round),
    planned("sign", "number", |site| {
        if is_float(&site.args[0].ty) {
            let sign = |value: f64| f64::from(i8::from(value > 0.0) - i8::from(value < 0.0));
            return site.call(Float64, move |call| call.floats(|row| Ok(sign(row.float(0)))));
        }
        site.call(decimal(1, 0), |call| call.ints(|row| Ok(row.exact(0).signum().as_i64())))
    }),
    plain("power, pow, ^", "float float", Float64, |call| call.floats(|row| power(row.float(0), row.float(1)))),
    plain("sqrt", "float", Float64, |call| real(call, f64::sqrt)),
    plain("cbrt", "float", Float64, |call| real(call, f64::cbrt)),
    plain("exp", "float", Float64, |call| {
        call.floats(|row| match row.float(0).exp() {
            value if row.float(0).is_finite() && (value == 0.0 || value.is_infinite()) => Err(out_of_range(&Float64)),
            value => Ok(value),
        })
    }),
    plain("ln", "float", Float64, |call| real(call, f64::ln)),
    plain("log, log10", "float", Float64, |call| real(call, f64::log10)),
    plain("log", "float float", Float64, |call| {
        call.floats(|row| match (row.float(0), row.float(1)) {
            (base, value) if base <= 0.0 || base == 1.0 || value <= 0.0 => Err(UNDEFINED.into()),
            (base, value) => Ok(value.log2() / base.log2()),
        })
    }),
    plain("sin", "float", Float64, |call| real(call, f64::sin)),
    plain("cos", "float", Float64, |call| real(call, f64::cos)),
    plain("tan", "float", Float64, |call| real(call, f64::tan)),
    plain("asin", "float", Float64, |call| real(call, f64::asin)),
    plain("acos", "float", Float64, |call| real(call, f64::acos)),
    plain("atan", "float", Float64, |call| real(call, f64::atan)),
    plain("atan2", "float float", Float64, |call| call.floats(|row| Ok(row.float(0).atan2(row.float(1))))),
    plain("degrees", "float", Float64, |call| real(call, f64::to_degrees)),
    plain("radians", "float", Float64, |call| real(call, f64::to_radians)),
    plain("pi", "", Float64, |call| call.floats(|_| Ok(std::f64::consts::PI))),
];

const UNDEFINED: &str = "the result is undefined or out of range";

/// Applies a function, failing where it makes NaN or infinity of something else.
fn real(call: &mut Call, function: fn(f64) -> f64) -> Data {
    call.floats(|row| match (row.float(0), function(row.float(0))) {
        (from, to) if to.is_nan() != from.is_nan() || (to.is_infinite() && from.is_finite()) => Err(UNDEFINED.into()),
        (_, to) => Ok(to),
    })
}

fn power(base: f64, exponent: f64) -> Outcome<f64> {
    let value = base.powf(exponent);
    let undefined = (base == 0.0 && exponent < 0.0) || (base < 0.0 && exponent.floor() < exponent);
    let lost = base.is_finite() && exponent.is_finite() && (value.is_infinite() || (value == 0.0 && base != 0.0));
    if undefined || lost { Err(UNDEFINED.into()) } else { Ok(value) }
}

fn round(mut site: Site) -> Planned {
    let (rounding, float): (_, fn(f64) -> f64) = match site.name {
        "round" => (Rounding::Nearest, f64::round_ties_even),
        "trunc" => (Rounding::TowardZero, f64::trunc),
        "floor" => (Rounding::Down, f64::floor),
        _ => (Rounding::Up, f64::ceil),
    };
    if is_float(&site.args[0].ty) {
        if site.args.len() == 1 {
            return site.call(Type::Float64, move |call| call.floats(|row| Ok(float(row.float(0)))));
        }
        // A cast rounds to the nearest too, and much faster with few digits.
        if let (Rounding::Nearest, Some(places @ 0..18)) = (rounding, site.args[1].known().map(|it| it.ints()[0])) {
            return site.args[0].to(&decimal(21, places as u8));
        }
        site.args[0] = site.args[0].to(&NUMERIC)?;
    }
    let (whole, from) = (site.args[0].whole_digits(), scale(&site.args[0].ty));
    let max = i64::from(Decimal::MAX_DIGITS);
    let dropped = move |places: i64| i64::from(from).saturating_sub(places).clamp(0, max) as u8;
    let Some(places) = site.args.get(1).map_or(Some(0), |places| Some(places.known()?.ints()[0])) else {
        return site.call(decimal(whole + 1, from), move |call| {
            call.exacts(&|row| {
                let step = Decimal::power_of_ten(dropped(row.int(1)));
                Ok(rounding.divide_wide(row.exact(0), step) * step)
            })
        });
    };
    let (dropped, to) = (dropped(places), places.clamp(0, max) as u8);
    site.call(decimal(whole + u8::from(dropped > 0), to), move |call| {
        exact::shift(call, dropped, to + dropped - from, rounding)
    })
}
