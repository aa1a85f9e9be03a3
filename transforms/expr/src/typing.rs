//! The rules that give literals a type and find a common one for several terms.

use cofferdam_sdk::types::excerpt;
use cofferdam_sdk::{Decimal, Type, Unit};

use crate::calendar::interval;
use crate::cast::cast;
use crate::exact;
use crate::term::{Planned, Term};
use crate::vector::Vector;

pub fn is_float(ty: &Type) -> bool {
    matches!(ty, Type::Float32 | Type::Float64)
}

pub fn is_exact(ty: &Type) -> bool {
    ty.is_number() && !is_float(ty)
}

pub fn scale(ty: &Type) -> u8 {
    if let Type::Decimal { scale, .. } = ty { *scale } else { 0 }
}

pub fn unit(ty: &Type) -> Unit {
    match ty {
        Type::Time(unit) | Type::Duration(unit) | Type::Timestamp(unit) | Type::TimestampTz(unit) => *unit,
        _ => Unit::Micros,
    }
}

/// `ty` in nanoseconds if `other` is.
pub fn as_fine_as(ty: &Type, other: &Type) -> Type {
    match (ty, unit(other)) {
        (Type::Time(_), Unit::Nanos) => Type::Time(Unit::Nanos),
        (Type::Duration(_), Unit::Nanos) => Type::Duration(Unit::Nanos),
        (Type::Timestamp(_), Unit::Nanos) => Type::Timestamp(Unit::Nanos),
        (Type::TimestampTz(_), Unit::Nanos) => Type::TimestampTz(Unit::Nanos),
        _ => ty.clone(),
    }
}

/// A type as messages name it.
pub fn name(ty: &Type) -> String {
    if interval::has_months(ty) { "an interval of months".into() } else { ty.to_string() }
}

/// One NULL.
pub fn null(ty: &Type) -> Vector {
    Vector::null(if interval::has_months(ty) { &Type::Int64 } else { ty }, 1)
}

/// The decimal with `whole` digits before the point, as far as 76 digits allow.
pub fn decimal(whole: u8, scale: u8) -> Type {
    Type::Decimal { precision: whole.saturating_add(scale).clamp(1, Decimal::MAX_DIGITS), scale }
}

fn digits(value: cofferdam_sdk::types::I256) -> u8 {
    (0..Decimal::MAX_DIGITS).find(|digits| Decimal::new(value, 0).fits(*digits)).unwrap_or(Decimal::MAX_DIGITS)
}

/// The smallest signed integer that holds both types, each of them an integer below uint64.
pub fn common_integer(left: &Type, right: &Type) -> Option<Type> {
    let max = left.integer_range()?.1.max(right.integer_range()?.1);
    [Type::Int16, Type::Int32, Type::Int64].into_iter().find(|ty| ty.integer_range().is_some_and(|it| it.1 >= max))
}

impl Term {
    /// A number as written: the first of int32, int64 and a decimal of its own size that holds it.
    /// One such as `1e100` is a float.
    pub fn number(text: &str) -> Planned {
        let plain = text.replace('_', "");
        if let Ok(value) = plain.parse::<i64>() {
            return Self::literal(if i32::try_from(value).is_ok() { Type::Int32 } else { Type::Int64 }, value);
        }
        match Decimal::parse(&plain) {
            Some(value) => Self::literal(decimal(digits(value.units).saturating_sub(value.scale), value.scale), value),
            None if plain.contains(['e', 'E']) && plain.parse::<f64>().is_ok() => {
                Self::quoted(Some(&plain))?.to(&Type::Float64)
            }
            None => Err(format!("{} is not a number of up to 76 digits", excerpt(text))),
        }
    }

    /// Reads an untyped literal as a number of its own size, so that no digit of it is rounded away.
    pub fn into_number(self) -> Planned {
        match self.known_text() {
            _ if !self.untyped => Ok(self),
            Some(text) => Self::number(text.trim_ascii()).or_else(|error| self.to(&Type::Float64).or(Err(error))),
            None => self.to(&Type::Int32),
        }
    }

    /// The digits that an exact number may have before its point.
    pub fn whole_digits(&self) -> u8 {
        match (&self.ty, self.constant()) {
            (Type::Decimal { precision, scale }, _) => precision - scale,
            (_, Some(constant)) => digits(constant.exact(0)),
            (ty, None) => digits(exact::limits(ty).1),
        }
    }

    /// Converts to a type that the rules chose.
    pub fn to(&self, ty: &Type) -> Planned {
        cast(self.clone(), ty, false)
    }

    pub fn condition(self, place: &str) -> Planned {
        if self.ty != Type::Bool && !self.untyped {
            return Err(format!("{place} needs a condition, such as `amount > 0`, but this is {}", name(&self.ty)));
        }
        self.to(&Type::Bool)
    }

    pub fn storable(self) -> Planned {
        if interval::has_months(&self.ty) {
            return Err("no column holds an interval of months or years; add it to a date or a timestamp".into());
        }
        Ok(self)
    }
}

/// What to do about a string among `types` that should have been a `wanted`.
pub fn remedy(wanted: &Type) -> String {
    let wanted = match wanted {
        Type::Int32 | Type::Int64 => "bigint".into(),
        Type::Decimal { scale, .. } => decimal(18_u8.saturating_sub(*scale), *scale).to_string(),
        other => other.to_string(),
    };
    format!("cast the string, as in `name::{wanted}`, or give a file source `types: {{ name: \"{wanted}\" }}`")
}

fn common(left: &Type, right: &Type, whole: u8) -> Option<Type> {
    use Type::{Date, Duration, Float32, Float64, Time, Timestamp, TimestampTz};
    let one_way = |left: &Type, right: &Type| match (left, right) {
        _ if left == right => Some(left.clone()),
        (Float64, other) if other.is_number() => Some(Float64),
        (Float32, other) if is_exact(other) => Some(Float32),
        _ if is_exact(left) && is_exact(right) => {
            Some(common_integer(left, right).unwrap_or_else(|| decimal(whole, scale(left).max(scale(right)))))
        }
        (TimestampTz(_), TimestampTz(_) | Timestamp(_) | Date)
        | (Timestamp(_), Timestamp(_) | Date)
        | (Time(_), Time(_))
        | (Duration(_), Duration(_)) => Some(as_fine_as(left, right)),
        (_, Duration(_)) if interval::has_months(left) => Some(left.clone()),
        _ => None,
    };
    one_way(left, right).or_else(|| one_way(right, left))
}

/// The type that holds all of `terms`. Untyped literals among decimals become numbers.
pub fn common_type(verb: &str, terms: &mut [Term]) -> Planned<Type> {
    if terms.iter().any(|term| matches!(term.ty, Type::Decimal { .. })) {
        for term in terms.iter_mut().filter(|term| term.known().is_some()) {
            *term = term.clone().into_number()?;
        }
    }
    let whole = terms.iter().filter(|term| is_exact(&term.ty)).map(Term::whole_digits).max().unwrap_or(0);
    let mut types = terms.iter().filter(|term| !term.untyped).map(|term| &term.ty);
    let first = types.next().cloned().unwrap_or(Type::String);
    types.try_fold(first, |left, right| {
        common(&left, right, whole).ok_or_else(|| {
            let advice = match (&left, right) {
                (Type::Json, _) | (_, Type::Json) => "`->>` gives text where `->` gives JSON".into(),
                (Type::String, other) | (other, Type::String) => remedy(other),
                _ => "cast one of them".into(),
            };
            format!("cannot {verb} {} with {}; {advice}", name(&left), name(right))
        })
    })
}

/// Converts `terms` to the type that holds them all.
pub fn unify(verb: &str, mut terms: Vec<Term>) -> Planned<Vec<Term>> {
    let ty = common_type(verb, &mut terms)?;
    terms.iter().map(|term| term.to(&ty)).collect()
}

pub fn require_order(ty: &Type) -> Planned<()> {
    match ty {
        Type::Json | Type::List(_) | Type::Vector(_) | Type::Struct(_) | Type::Opaque(_) => {
            Err(format!("cannot compare {}; compare its text or a part of it", name(ty)))
        }
        _ => Ok(()),
    }
}

/// Converts `terms` so that their stored values compare as the terms do.
pub fn comparable(mut terms: Vec<Term>) -> Planned<Vec<Term>> {
    let mut ty = common_type("compare", &mut terms)?;
    require_order(&ty)?;
    if ty == Type::Float32 && terms.len() == 2 && terms.iter().any(|term| is_exact(&term.ty)) {
        ty = Type::Float64;
    }
    let kept = |term: &Term| is_exact(&ty) && !term.untyped;
    let terms = terms.into_iter().map(|term| if kept(&term) { Ok(term) } else { term.to(&ty) });
    exact::align(terms.collect::<Planned<_>>()?)
}
