//! Operators and functions on dates, times and intervals.

use cofferdam_sdk::types::time::days_from_civil;
use cofferdam_sdk::types::{I256, no_such};
use cofferdam_sdk::{Type, Unit};

use super::arithmetic::BY_ZERO;
use super::{Overload, call, plain, planned};
use crate::calendar::field::Field;
use crate::calendar::pattern::Pattern;
use crate::calendar::zone::{Fold, Zone};
use crate::calendar::{OUT_OF_RANGE, checked, finite, interval, map_finite, per_day};
use crate::call::{Call, Fault, Outcome, Row, Site};
use crate::exact::{self, Rounding};
use crate::term::{Planned, Term};
use crate::typing::{self, as_fine_as, decimal, is_float, unit};
use crate::vector::Data;

const MICROS: Unit = Unit::Micros;
const INSTANT: Type = Type::TimestampTz(MICROS);
const INFINITE: &str = "the time is infinite";

pub(super) const TABLE: &[Overload] = &[
    plain("-", "date date", Type::Int32, |call| {
        call.ints(|row| Ok(finite_date(row.int(0)).ok_or(INFINITE)? - finite_date(row.int(1)).ok_or(INFINITE)?))
    }),
    planned("+, -", "date integer", add_days),
    planned("+", "integer date", swapped),
    planned("-", "timestamp timestamp", difference),
    planned("+, -", "interval interval", add_intervals),
    planned("+, -", "timestamp interval", add_interval),
    planned("+", "interval timestamp", swapped),
    planned("+", "timestamp time", |mut site| {
        site.args[1] = site.args[1].to(&Type::Duration(unit(&site.args[1].ty)))?;
        add_interval(site)
    }),
    planned("-", "time time", difference),
    planned("+, -", "time duration", add_interval),
    planned("-", "interval", |site| call("*", vec![site.args[0].clone(), Term::number("-1")?])),
    planned("*, /", "interval number", scale_interval),
    planned("*", "number interval", swapped),
    planned("extract, date_part", "string instant", extract),
    planned("extract, date_part", "string time", extract),
    planned("extract, date_part", "string duration", extract),
    planned("date_trunc", "string instant string?", truncate),
    planned("timezone", "string instant", at_time_zone),
    planned("timezone", "duration instant", |site| {
        let (offset, time) = (site.args[0].clone(), &site.args[1]);
        let operator = if matches!(time.ty, Type::TimestampTz(_)) { "+" } else { "-" };
        call(operator, vec![time.to(&other_kind(&time.ty))?, offset])
    }),
    plain("make_date", "integer integer integer", Type::Date, |call| {
        call.ints(|row| {
            let [year, month, day] = [0, 1, 2].map(|arg| i32::try_from(row.int(arg)).unwrap_or(0));
            let days = days_from_civil(i64::from(year) + i64::from(year < 0), month as u32, day as u32);
            Ok(days.and_then(finite_date).filter(|_| year != 0).ok_or("there is no such date")?)
        })
    }),
    planned("isfinite", "date", |site| {
        site.call(Type::Bool, |call| call.bools(|row| Ok(finite_date(row.int(0)).is_some())))
    }),
    plain("isfinite", "instant", Type::Bool, |call| call.bools(|row| Ok(finite(row.int(0)).is_some()))),
    planned("unix_seconds", "instant", |site| to_unix(site, 1)),
    planned("unix_millis", "instant", |site| to_unix(site, 1000)),
    planned("from_unix_seconds, to_timestamp", "any", |site| from_unix(site.name, &site.args[0], 6)),
    planned("from_unix_millis", "any", |site| from_unix(site.name, &site.args[0], 3)),
    planned("to_char", "instant string", |site| {
        let (pattern, unit) = (site.setting(&[1], Pattern::postgres)?, unit(&site.args[0].ty));
        site.call(Type::String, move |call| {
            call.texts(|row, out| {
                let local = finite(row.int(0)).filter(|_| !row.str(1).is_empty()).ok_or(Fault::Null)?;
                pattern.get(row).map(|pattern| pattern.write(local, unit, 0, out))
            })
        })
    }),
    planned("to_timestamp", "string string", |site| {
        let pattern = site.setting(&[1], |texts| Pattern::postgres(texts)?.readable())?;
        site.call(INSTANT, move |call| call.ints(|row| read_instant(row, &*pattern.get(row)?, &Zone::Fixed(0))))
    }),
    planned("to_date", "string string", |site| {
        let pattern = site.setting(&[1], |texts| Pattern::postgres(texts)?.readable())?;
        site.call(Type::Date, move |call| {
            call.ints(|row| match pattern.get(row)?.read(row.str(0))? {
                read if read.rest.is_empty() || read.rest.starts_with([' ', 'T']) => {
                    Ok(read.local.div_euclid(per_day(MICROS)))
                }
                _ => Err(LEFT_OVER.into()),
            })
        })
    }),
    planned("date_format", "any string string string", |site| {
        let instant = from_unix(site.name, &site.args[0], unix_digits(&site.args[1])?)?;
        java_format(site.name, instant, &site.args[3], &site.args[2])
    }),
    planned("to_timestamp", "string string string string", |site| {
        let per_second = 10_i64.pow(6 - u32::from(unix_digits(&site.args[3])?));
        to_unix(Site::new(site.name, [java_read(&site)?]), per_second)
    }),
    planned("date_convert", "string string string string string", |site| {
        java_format(site.name, java_read(&site)?, &site.args[3], &site.args[4])
    }),
];

fn swapped(site: Site) -> Planned {
    call(site.name, site.args.into_iter().rev().collect())
}

fn finite_date(days: i64) -> Option<i64> {
    (i64::from(i32::MIN) < days && days < i64::from(i32::MAX)).then_some(days)
}

/// Adds or subtracts, by the name of the operator.
fn signed(site: &Site) -> impl Fn(i64, i64) -> Option<i64> + use<> {
    let adds = site.name == "+";
    move |left, right| if adds { left.checked_add(right) } else { left.checked_sub(right) }
}

fn add_days(site: Site) -> Planned {
    let add = signed(&site);
    site.call(Type::Date, move |call| {
        call.ints(|row| match finite_date(row.int(0)) {
            Some(days) => Ok(add(days, row.int(1)).and_then(finite_date).ok_or(OUT_OF_RANGE)?),
            None => Ok(row.int(0)),
        })
    })
}

fn difference(site: Site) -> Planned {
    let args = typing::unify("subtract", site.args)?;
    let ty = Type::Duration(unit(&args[0].ty));
    Site::new(site.name, args).call(ty, |call| {
        call.ints(|row| checked(finite(row.int(0)).ok_or(INFINITE)?.checked_sub(finite(row.int(1)).ok_or(INFINITE)?)))
    })
}

/// Computes intervals that have months.
fn intervals(call: &mut Call, compute: &dyn Fn(Row) -> I256) -> Data {
    Data::exact(
        call.each(|row| Ok(Some(compute(row)).filter(|it| interval::unpack(*it).is_some()).ok_or(OUT_OF_RANGE)?)),
    )
}

fn add_intervals(site: Site) -> Planned {
    let site = Site::new(site.name, typing::unify("add", site.args)?);
    let (ty, add, sign) = (site.args[0].ty.clone(), signed(&site), if site.name == "+" { 1 } else { -1 });
    if interval::has_months(&ty) {
        return site.call(ty, move |call| intervals(call, &|row| row.exact(0) + row.exact(1) * sign));
    }
    site.call(ty, move |call| call.ints(|row| checked(add(row.int(0), row.int(1)))))
}

fn add_interval(site: Site) -> Planned {
    let (time, span, add) = (&site.args[0], &site.args[1], signed(&site));
    let ty = as_fine_as(&time.ty, &span.ty);
    let unit = unit(&ty);
    if interval::has_months(&span.ty) {
        let sign = if site.name == "+" { 1 } else { -1 };
        return site.call(ty, move |call| {
            call.ints(|row| map_finite(row.int(0), |value| interval::add(value, unit, row.exact(1) * sign)))
        });
    }
    let site = Site::new(site.name, [time.to(&ty)?, span.to(&Type::Duration(unit))?]);
    site.call(ty, move |call| match call.ty {
        Type::Time(_) => {
            call.ints(|row| Ok(checked(add(row.int(0), row.int(1) % per_day(unit)))?.rem_euclid(per_day(unit))))
        }
        _ => call.ints(|row| map_finite(row.int(0), |value| add(value, row.int(1)))),
    })
}

fn scale_interval(site: Site) -> Planned {
    let (ty, factor, multiplies) = (site.args[0].ty.clone(), &site.args[1], site.name == "*");
    let whole = multiplies && typing::is_exact(&factor.ty) && typing::scale(&factor.ty) == 0;
    let site =
        Site::new(site.name, [site.args[0].clone(), factor.to(if whole { &Type::Int64 } else { &Type::Float64 })?]);
    match (interval::has_months(&ty), whole) {
        (true, true) => site.call(ty, |call| intervals(call, &|row| exact::product(row.exact(0), row.exact(1)))),
        (true, false) => Err("an interval of months or years can only be multiplied by an integer".into()),
        (false, true) => site.call(ty, |call| call.ints(|row| checked(row.int(0).checked_mul(row.int(1))))),
        (false, false) => site.call(ty, move |call| {
            call.ints(|row| match (row.int(0) as f64, row.float(1)) {
                (span, factor) if multiplies => nearest_unit(span * factor),
                (_, 0.0) => Err(BY_ZERO.into()),
                (span, divisor) => nearest_unit(span / divisor),
            })
        }),
    }
}

fn nearest_unit(value: f64) -> Outcome<i64> {
    checked((!value.is_nan()).then(|| value.round_ties_even() as i64))
}

fn extract(site: Site) -> Planned {
    let field = Field::parse(site.args[0].known_text().ok_or("the time field must be a constant")?)?;
    let from = site.args[1].ty.clone();
    let (unit, dated, lasting) =
        (unit(&from), !matches!(from, Type::Time(_) | Type::Duration(_)), matches!(from, Type::Duration(_)));
    if !dated && field < if lasting { Field::Day } else { Field::Hour } {
        return Err(format!("a {from} has no such field; `epoch` gives its seconds"));
    }
    let (name, per_day) = (site.name, per_day(unit));
    let whole = if field == Field::Epoch { 13 } else { 9 };
    let number = site.call(decimal(whole, field.scale(unit)), move |call| {
        call.ints(|row| match (row.int(1), field) {
            (i64::MIN | i64::MAX, field) if field <= Field::IsoYear || field == Field::Epoch => Err(INFINITE.into()),
            (i64::MIN | i64::MAX, _) => Err(Fault::Null),
            (value, Field::Epoch) => Ok(value),
            (value, field) if dated && field < Field::Hour => Ok(field.of_date(value.div_euclid(per_day))),
            (value, field) if dated => Ok(field.of_clock(value.rem_euclid(per_day), unit)),
            (value, Field::Day) => Ok(value / per_day),
            (value, field) => Ok(field.of_clock(if lasting { value % per_day } else { value }, unit)),
        })
    })?;
    if name == "date_part" { number.to(&Type::Float64) } else { Ok(number) }
}

fn truncate(site: Site) -> Planned {
    let period = site.setting(&[0], |texts| {
        Some(Field::parse(texts[0])?)
            .filter(|field| field.is_period())
            .ok_or_else(|| format!("`{}` is not a period", texts[0]))
    })?;
    let (ty, unit) = (site.args[1].ty.clone(), unit(&site.args[1].ty));
    if site.args.len() == 2 {
        return site.call(ty, move |call| {
            call.ints(|row| period.get(row).and_then(|period| map_finite(row.int(1), |it| period.truncate(it, unit))))
        });
    }
    let zone = site.setting(&[2], Zone::named)?;
    site.call(Type::TimestampTz(unit), move |call| {
        call.ints(|row| {
            let (period, zone) = (*period.get(row)?, zone.get(row)?);
            map_finite(row.int(1), |instant| {
                let local = zone.to_local(instant, unit)?;
                let start = period.truncate(local, unit)?;
                // Within a day the offset stays, so that a repeated hour keeps its two starts apart.
                if period > Field::Day {
                    instant.checked_sub(local - start)
                } else {
                    zone.to_instant(start, unit, Fold::Later)
                }
            })
        })
    })
}

fn other_kind(ty: &Type) -> Type {
    if matches!(ty, Type::TimestampTz(_)) { Type::Timestamp(unit(ty)) } else { Type::TimestampTz(unit(ty)) }
}

fn at_time_zone(site: Site) -> Planned {
    let (zone, ty) = (site.setting(&[0], Zone::named)?, other_kind(&site.args[1].ty));
    let (to_local, unit) = (matches!(ty, Type::Timestamp(_)), unit(&ty));
    site.call(ty, move |call| {
        call.ints(|row| {
            let zone = zone.get(row)?;
            map_finite(row.int(1), |it| {
                if to_local { zone.to_local(it, unit) } else { zone.to_instant(it, unit, Fold::Later) }
            })
        })
    })
}

fn to_unix(site: Site, per_second: i64) -> Planned {
    let step = unit(&site.args[0].ty).per_second() / per_second;
    site.call(Type::Int64, move |call| {
        call.ints(|row| Ok(Rounding::Down.divide(finite(row.int(0)).ok_or(INFINITE)?, step)))
    })
}

/// Reads a number, or its text, whose unit is `10^digits` microseconds.
fn from_unix(name: &'static str, count: &Term, digits: u8) -> Planned {
    if is_float(&count.ty) {
        let factor = 10_f64.powi(digits.into());
        return Site::new(name, [count.clone()]).call(INSTANT, move |call| {
            call.ints(|row| match row.float(0) {
                count if count.is_infinite() => Ok(count as i64),
                count => {
                    checked(nearest_unit(count.trunc() * factor)?.checked_add(nearest_unit(count.fract() * factor)?))
                }
            })
        });
    }
    if !count.ty.is_number() && count.ty != Type::String {
        return Err(format!("`{name}` takes a number or its text, not {}", typing::name(&count.ty)));
    }
    Site::new(name, [count.to(&decimal(20, digits))?])
        .call(INSTANT, |call| call.ints(|row| checked(exact::narrow(row.exact(0)))))
}

fn unix_digits(unit: &Term) -> Planned<u8> {
    match unit.known_text().ok_or("the unit must be 'unix' or 'millis'")? {
        "unix" => Ok(6),
        "millis" => Ok(3),
        other => Err(no_such("unit", other, ["unix", "millis"])),
    }
}

const LEFT_OVER: &str = "the text goes on after the pattern ends";

/// Reads the first argument. An offset in the text wins over `zone`.
fn read_instant(row: Row, pattern: &Pattern, zone: &Zone) -> Outcome<i64> {
    let read = pattern.read(row.str(0))?;
    if !read.rest.trim_ascii().is_empty() {
        return Err(LEFT_OVER.into());
    }
    checked(read.offset.map(Zone::Fixed).as_ref().unwrap_or(zone).to_instant(read.local, MICROS, Fold::Earlier))
}

/// The instant that the first three arguments give as text, pattern and zone.
fn java_read(site: &Site) -> Planned {
    let (pattern, zone) = (site.setting(&[1], Pattern::java)?, site.setting(&[2], Zone::named_or_offset)?);
    Site::new(site.name, &site.args[..3])
        .call(INSTANT, move |call| call.ints(|row| read_instant(row, &*pattern.get(row)?, &*zone.get(row)?)))
}

fn java_format(name: &'static str, instant: Term, pattern: &Term, zone: &Term) -> Planned {
    let site = Site::new(name, [instant, pattern.clone(), zone.clone()]);
    let (pattern, zone) = (site.setting(&[1], Pattern::java)?, site.setting(&[2], Zone::named_or_offset)?);
    site.call(Type::String, move |call| {
        call.texts(|row, out| {
            let instant = finite(row.int(0)).ok_or(INFINITE)?;
            let local = checked(zone.get(row)?.to_local(instant, MICROS))?;
            pattern.get(row).map(|pattern| pattern.write(local, MICROS, (local - instant) / 1_000_000, out))
        })
    })
}
