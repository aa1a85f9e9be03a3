//! Conversions between types. They round where PostgreSQL's do, and fail where a value does not fit.

use std::borrow::Cow;

use cofferdam_sdk::types::{I256, excerpt, time};
use cofferdam_sdk::{Builder, Decimal, Type, Unit, Value};

use crate::calendar::{self, interval};
use crate::call::{Call, Fault, Outcome, Site, out_of_range};
use crate::exact::{self, Rounding};
use crate::term::{Form, Planned, Term};
use crate::typing::{self, is_exact, is_float, scale, unit};
use crate::vector::Data;

/// What a bare `numeric` is when its operand has no scale of its own.
pub const NUMERIC: Type = Type::Decimal { precision: 38, scale: 18 };

type Kernel = fn(&mut Call, &Type) -> Data;

/// Converts `term`. If `lenient`, a value that does not convert becomes NULL.
pub fn cast(term: Term, to: &Type, lenient: bool) -> Planned {
    if term.ty == *to || (term.ty == Type::Json && *to == Type::String) {
        return Ok(term.retyped(to.clone()));
    }
    if term.untyped && term.known().is_none() {
        return Ok(Term::new(to.clone(), Form::Constant(typing::null(to))));
    }
    let refusal = || {
        let advice = match (&term.ty, to) {
            (Type::Timestamp(_) | Type::TimestampTz(_), to) if to.is_number() => "; use unix_seconds or unix_millis",
            (from, Type::Timestamp(_) | Type::TimestampTz(_)) if from.is_number() => {
                "; use from_unix_seconds or from_unix_millis"
            }
            _ => "",
        };
        format!("cannot cast {} to {}{advice}", typing::name(&term.ty), typing::name(to))
    };
    let kernel = kernel(&term.ty, to).ok_or_else(refusal)?;
    convert(term, to, lenient, kernel)
}

/// Casts to a bare `numeric`, which must not round away what the user wrote.
pub fn to_numeric(term: Term, lenient: bool) -> Planned {
    match &term.ty {
        ty if is_exact(ty) => term.to(&typing::decimal(term.whole_digits(), scale(ty))),
        Type::String | Type::Json => match term.known_text().map(|text| Term::number(text.trim_ascii())) {
            Some(Ok(number)) if is_exact(&number.ty) => to_numeric(number, lenient),
            _ => convert(term, &NUMERIC, lenient, |call, _| call.values(&|row, out| Ok(out.push_text(row.str(0))?))),
        },
        _ => cast(term, &NUMERIC, lenient),
    }
}

fn convert(term: Term, to: &Type, lenient: bool, kernel: Kernel) -> Planned {
    let (from, literal) = (term.ty.clone(), term.untyped);
    let converted = Site::new("cast", [term]).call(to.clone(), move |call| {
        let data = kernel(call, &from);
        if lenient {
            call.faults.clear();
        }
        data
    })?;
    if literal { converted.sound() } else { Ok(converted) }
}

fn kernel(from: &Type, to: &Type) -> Option<Kernel> {
    use Type::{Binary, Bool, Date, Duration, Json, List, Opaque, Struct, Time, Timestamp, TimestampTz, Vector};
    Some(match (from, to) {
        (Duration(_), _) if interval::has_months(to) => |call, from| call.ints(|row| in_unit(row.int(0), from, &Date)),
        _ if interval::has_months(from) || interval::has_months(to) => return None,
        (_, Type::String) => |call, from| {
            call.texts(|row, out| {
                row.args[0].value(from, row.at).write_text(out);
                Ok(())
            })
        },
        (Type::String, _) if is_float(to) => |call, _| text_to_float(call),
        (Type::String, _) => |call, _| call.values(&|row, out| from_text(row.str(0), out)),
        (Json, _) => |call, _| call.values(&|row, out| from_json(row.str(0), out)),
        (Opaque(_), Binary) => |call, _| call.args[0].data.clone(),
        (List(_) | Vector(_) | Struct(_), Json | List(_) | Vector(_)) => {
            |call, from| call.values(&|row, out| Ok(out.push(row.args[0].value(from, row.at))?))
        }
        (Bool, _) if to.integer_range().is_some() => {
            |call, _| Data::Int(call.args[0].bools().iter().map(|value| i64::from(*value)).collect())
        }
        (_, Bool) if from.integer_range().is_some() => |call, _| call.bools(|row| Ok(row.exact(0) != 0)),
        _ if is_exact(from) && is_exact(to) => |call, from| {
            let (from, to) = (scale(from), scale(call.ty));
            exact::shift(call, from.saturating_sub(to), to.saturating_sub(from), Rounding::Nearest)
        },
        _ if is_exact(from) && is_float(to) => exact_to_float,
        _ if is_float(from) && is_exact(to) => float_to_exact,
        _ if is_float(from) && is_float(to) => |call, _| {
            let ty = call.ty;
            call.floats(|row| fit_float(row.float(0), ty))
        },
        (Date, Timestamp(_) | TimestampTz(_)) => |call, _| {
            let ty = call.ty;
            call.ints(|row| calendar::midnight(row.int(0), unit(ty)))
        },
        (Timestamp(_) | TimestampTz(_), Date) => |call, from| {
            let per_day = calendar::per_day(unit(from));
            call.ints(|row| match row.int(0) {
                i64::MAX => Ok(i32::MAX.into()),
                i64::MIN => Ok(i32::MIN.into()),
                value => Ok(value.div_euclid(per_day)),
            })
        },
        (Timestamp(_) | TimestampTz(_) | Duration(_), Time(_)) => |call, from| {
            let (to, per_day) = (call.ty, calendar::per_day(unit(from)));
            call.ints(|row| in_unit(calendar::finite(row.int(0)).ok_or(Fault::Null)?.rem_euclid(per_day), from, to))
        },
        (Timestamp(_) | TimestampTz(_), Timestamp(_) | TimestampTz(_))
        | (Time(_) | Duration(_), Duration(_))
        | (Time(_), Time(_)) => |call, from| {
            let to = call.ty;
            call.ints(|row| in_unit(row.int(0), from, to))
        },
        _ => return None,
    })
}

fn in_unit(value: i64, from: &Type, to: &Type) -> Outcome<i64> {
    match (unit(from), unit(to)) {
        _ if calendar::finite(value).is_none() => Ok(value),
        (Unit::Micros, Unit::Nanos) => value.checked_mul(1000).ok_or_else(|| out_of_range(to)),
        (Unit::Nanos, Unit::Micros) => Ok(Rounding::Nearest.divide(value, 1000)),
        _ => Ok(value),
    }
}

/// Rounds to the precision of `ty`, refusing to turn a number into infinity or zero.
#[inline]
pub fn fit_float(value: f64, ty: &Type) -> Outcome<f64> {
    let fitted = if matches!(ty, Type::Float32) { (value as f32).into() } else { value };
    let kept = fitted.is_finite() == value.is_finite() && (fitted == 0.0) == (value == 0.0);
    if kept { Ok(fitted) } else { Err(out_of_range(ty)) }
}

fn exact_to_float(call: &mut Call, from: &Type) -> Data {
    let (ty, scale) = (call.ty, scale(from));
    match (exact::small(&call.args[0]), exact::small_factor(scale.into(), 0)) {
        // Both operands are exact, so the one division rounds correctly.
        (Some((values, ..=53)), Some(factor)) if *ty == Type::Float64 => {
            Data::Float(values.iter().map(|value| *value as f64 / factor as f64).collect())
        }
        _ => call.floats(|row| fit_float(Decimal::new(row.exact(0), scale).to_f64(), ty)),
    }
}

fn float_to_exact(call: &mut Call, from: &Type) -> Data {
    let ty = call.ty;
    let Type::Decimal { scale, .. } = *ty else {
        // The conversion saturates, far outside the range of any integer type.
        let whole = |value: f64| if value.is_nan() { i128::MAX } else { value.round_ties_even() as i128 };
        return call.exacts(&|row| Ok(whole(row.float(0)).into()));
    };
    // As in PostgreSQL, only the digits that every float of the type holds are taken.
    let after_first = if *from == Type::Float32 { 5 } else { 14 };
    let (factor, tolerance) =
        (Decimal::new(Decimal::power_of_ten(scale), 0).to_f64(), 10_f64.powi(-(after_first as i32)));
    call.exacts(&|row| {
        // Printing is slow, and the digits that it leaves out matter only close to a half.
        let units = row.float(0) * factor;
        let nearest = units.round_ties_even();
        if 0.5 - (units - nearest).abs() > units.abs() * tolerance {
            return Ok((nearest as i64).into());
        }
        let text = format!("{:.*e}", after_first, row.float(0));
        let (mantissa, exponent) = text.split_once('e').ok_or_else(|| out_of_range(ty))?;
        let units = I256::from(mantissa.replace('.', "").parse::<i64>().unwrap_or_default());
        let shift = exponent.parse::<i32>().unwrap_or_default() - after_first as i32 + i32::from(scale);
        let factor = Decimal::power_of_ten(shift.unsigned_abs().min(Decimal::MAX_DIGITS.into()) as u8);
        Ok(if shift < 0 { Rounding::Nearest.divide_wide(units, factor) } else { exact::product(units, factor) })
    })
}

fn text_to_float(call: &mut Call) -> Data {
    let ty = call.ty;
    call.floats(|row| {
        let text = row.str(0).trim_ascii();
        let value = if *ty == Type::Float32 { text.parse::<f32>().map(f64::from) } else { text.parse() };
        let value = value.map_err(|_| format!("{} does not fit {ty}", excerpt(text)))?;
        let mut mantissa = text.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
        let lost = (value == 0.0 || value.is_infinite()) && mantissa.any(|byte| matches!(byte, b'1'..=b'9'));
        if lost { Err(out_of_range(ty)) } else { Ok(value) }
    })
}

/// A JSON number rounds as a decimal does.
fn from_json(json: &str, out: &mut Builder) -> Outcome<()> {
    let ty = out.ty();
    match Decimal::parse(json.trim_ascii()) {
        Some(number) if is_exact(ty) => Ok(out.push(number.round(scale(ty)).unwrap_or(number))?),
        Some(number) if *ty == Type::Float64 => Ok(out.push(number.to_f64())?),
        Some(number) if *ty == Type::Float32 => Ok(out.push(fit_float(number.to_f64(), ty)? as f32)?),
        _ => Ok(out.push_json(json)?),
    }
}

/// Reads the type's exact text form, or else one of the looser forms that PostgreSQL takes.
#[inline]
fn from_text(text: &str, out: &mut Builder) -> Outcome<()> {
    match *out.ty() {
        Type::Duration(unit) => {
            let value = time::parse_duration(text, unit).map_or_else(|| interval::parse_duration(text, unit), Ok)?;
            return Ok(out.push(Value::Duration(value, unit))?);
        }
        // These come before the exact form, because building its error costs more than reading.
        Type::TimestampTz(unit) if let Some(value) = time::parse_timestamp(text, unit, false) => {
            return Ok(out.push(Value::TimestampTz(value, unit))?);
        }
        Type::Date
            if text.len() > 10
                && let Some(date) = loose(text, &Type::Date) =>
        {
            return Ok(out.push(date)?);
        }
        _ => {}
    }
    out.push_text(text).or_else(|misfit| {
        let value = loose(text.trim_ascii(), out.ty());
        value.and_then(|value| out.push(value).ok()).ok_or(misfit.into())
    })
}

fn loose(text: &str, ty: &Type) -> Option<Value<'static>> {
    let unit = unit(ty);
    match *ty {
        Type::Bool if text.eq_ignore_ascii_case("on") => Some(true.into()),
        Type::Bool if text.eq_ignore_ascii_case("off") => Some(false.into()),
        Type::Decimal { scale, .. } => Decimal::parse(text)?.round(scale).map(Value::from),
        Type::Date => {
            let micros = calendar::finite(loose_timestamp(&cut_fraction(text, unit).0, unit, false)?)?;
            Some(Value::Date(micros.div_euclid(calendar::per_day(unit)) as i32))
        }
        Type::Time(_) => {
            let (text, carry) = cut_fraction(text, unit);
            Some(Value::Time(time::parse_time(&text, unit)? + carry, unit))
        }
        Type::Timestamp(_) | Type::TimestampTz(_) => {
            let ((text, carry), zoned) = (cut_fraction(text, unit), matches!(ty, Type::TimestampTz(_)));
            let value = loose_timestamp(&text, unit, zoned)?.checked_add(carry)?;
            Some(if zoned { Value::TimestampTz(value, unit) } else { Value::Timestamp(value, unit) })
        }
        _ => None,
    }
}

/// Leaves out the digits of a second that `unit` has no room for, and gives 1 if they round up.
fn cut_fraction(text: &str, unit: Unit) -> (Cow<'_, str>, i64) {
    let start = text.find('.').map_or(text.len(), |point| point + 1);
    let end = start + text[start..].bytes().take_while(u8::is_ascii_digit).count();
    match start + unit.digits() as usize {
        cut if cut < end => ([&text[..cut], &text[end..]].concat().into(), (text.as_bytes()[cut] >= b'5').into()),
        _ => (text.into(), 0),
    }
}

/// Also reads `20260131`, and ignores an offset unless `zoned`.
fn loose_timestamp(text: &str, unit: Unit, zoned: bool) -> Option<i64> {
    let read = |text: &str, zoned| time::parse_timestamp(text, unit, zoned);
    if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return read(&format!("{}-{}-{}", &text[..4], &text[4..6], &text[6..]), false);
    }
    read(text, false).or_else(|| {
        let instant = read(text, true)?;
        if zoned { Some(instant) } else { read(text[..text.rfind(['+', '-', 'Z', 'z', 'U'])?].trim_ascii(), false) }
    })
}
