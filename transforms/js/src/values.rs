//! Converts between the values of columns and those of JavaScript.

use cofferdam_sdk::types::{Misfit, time};
use cofferdam_sdk::{Builder, Decimal, Type, Unit, Value};
use rquickjs::{Array, BigInt, Coerced, IntoAtom, IntoJs, Object, TypedArray};

use crate::engine::{Engine, Js, Outcome, bytes_of, fail};

/// Up to here, a Number holds every integer.
const MAX_SAFE: u64 = (1 << 53) - 1;

pub fn to_js(engine: &Engine, value: &Value<'_>) -> Outcome<Js> {
    let ctx = || engine.ctx.clone();
    let number = |number: f64| Ok(Js::new_number(ctx(), number));
    let text = |text: &[u8]| String::from_utf8_lossy(text).as_ref().into_js(&engine.ctx);
    engine.check(match value {
        Value::Null => Ok(Js::new_null(ctx())),
        Value::Bool(value) => Ok(Js::new_bool(ctx(), *value)),
        Value::Int(value) if value.unsigned_abs() <= MAX_SAFE => number(*value as f64),
        Value::UInt(value) if *value <= MAX_SAFE => number(*value as f64),
        Value::Int(value) => BigInt::from_i64(ctx(), *value).map(BigInt::into_value),
        Value::UInt(value) => BigInt::from_u64(ctx(), *value).map(BigInt::into_value),
        Value::Float32(value) => number((*value).into()),
        Value::Float(value) => number(*value),
        Value::Decimal(value) => match as_number(*value) {
            Some(value) => number(value),
            None => return engine.helper("decimal", (value.to_string(),)),
        },
        Value::String(text) => text.as_ref().into_js(&engine.ctx),
        Value::Binary(bytes) => TypedArray::<u8>::new_copy(ctx(), bytes).map(TypedArray::into_value),
        Value::Date(_) | Value::Time(..) | Value::Duration(..) => text(value.to_string().as_bytes()),
        Value::Timestamp(ticks, unit) | Value::TimestampTz(ticks, unit) => {
            let mut iso = Vec::with_capacity(32);
            time::write_timestamp(*ticks, *unit, matches!(value, Value::TimestampTz(..)), b'T', &mut iso);
            text(&iso)
        }
        Value::Json(json) if may_hold_long_number(json) => return engine.helper("parseLong", (json.as_ref(),)),
        Value::Json(json) => engine.ctx.json_parse(json.as_ref()),
        Value::Vector(items) => TypedArray::<f32>::new_copy(ctx(), items).map(TypedArray::into_value),
        Value::List(items) => {
            items.iter().map(|item| to_js(engine, item)).collect::<Outcome<Vec<_>>>()?.into_js(&engine.ctx)
        }
        Value::Struct(members) => {
            let object = engine.check(Object::new(ctx()))?;
            for (name, member) in members {
                engine.check(define(&object, name.as_ref(), to_js(engine, member)?))?;
            }
            Ok(object.into_value())
        }
    })
}

/// Adds a property. Plain assignment would not, for the name `__proto__`.
#[inline]
pub fn define(object: &Object<'static>, name: impl IntoAtom<'static>, value: Js) -> rquickjs::Result<()> {
    object.prop(name, rquickjs::object::Property::from(value).writable().enumerable().configurable())
}

/// The Number that prints as this decimal, if there is one.
fn as_number(decimal: Decimal) -> Option<f64> {
    let number = decimal.to_f64();
    let prints_back = || Decimal::parse(&number.to_string()).and_then(|it| it.rescale(decimal.scale)) == Some(decimal);
    (decimal.fits(15) || (number.abs() <= MAX_SAFE as f64 && prints_back())).then_some(number)
}

/// Whether there is a run of 16 digits, or an exponent of three.
fn may_hold_long_number(json: &str) -> bool {
    let (mut run, mut in_exponent) = (0, false);
    json.bytes().any(|byte| {
        match byte {
            b'0'..=b'9' => run += 1,
            b'.' | b'+' | b'-' => {}
            _ => (run, in_exponent) = (0, run > 0 && matches!(byte, b'e' | b'E')),
        }
        run >= if in_exponent { 3 } else { 16 }
    })
}

/// Whether `value` is still what [`to_js`] makes of `original`.
pub fn is_same(engine: &Engine, value: &Js, original: &Value<'_>) -> Outcome<bool> {
    match (original, value.as_object().and_then(Object::as_typed_array)) {
        (Value::Binary(bytes), Some(array)) => Ok(bytes_of(array) == **bytes),
        _ => engine.helper("same", (value.clone(), to_js(engine, original)?)),
    }
}

/// Writes the values of one result into columns.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub engine: &'a Engine,
    /// A decimal may be rounded to its column's scale.
    pub may_round: bool,
    /// The script used a long decimal as a Number, so its Numbers may lack digits.
    pub lost_digits: bool,
}

impl Writer<'_> {
    /// `original` is what stood in this place in the input. Parts of it that are JSON keep their text.
    pub fn push(self, builder: &mut Builder, value: &Js, original: &Value<'_>) -> Outcome<()> {
        let engine = self.engine;
        let is_json = matches!(builder.ty(), Type::Json);
        if is_json && matches!(original, Value::Json(_)) && is_same(engine, value, original)? {
            builder.push(original.clone())
        } else if value.is_null() || value.is_undefined() {
            builder.push(Value::Null)
        } else if is_json {
            builder.push_text(&engine.helper::<String>("stringify", (value.clone(),))?)
        } else if let Some(text) = value.as_string() {
            match engine.check(text.clone().to_cstring())?.validate() {
                Ok(text) => builder.push(text.as_str()),
                Err(_) => fail("the text holds half of a surrogate pair; `[...text]` splits it into whole characters"),
            }
        } else if let Some(number) = value.as_number() {
            self.number(builder, number)
        } else if let Some(flag) = value.as_bool() {
            builder.push(flag)
        } else if value.is_big_int() && !matches!(builder.ty(), Type::Binary | Type::Opaque(_)) {
            builder.push_text(&engine.check(value.get::<Coerced<String>>())?)
        } else {
            self.object(builder, value, original)
        }
    }

    fn number(self, builder: &mut Builder, number: f64) -> Outcome<()> {
        let is_safe = number.abs() <= MAX_SAFE as f64;
        match *builder.ty() {
            Type::Float64 => builder.push(number),
            Type::Float32 if f64::from(number as f32) == number || number.is_nan() => builder.push(number as f32),
            Type::Float32 => builder.push(number).or_else(|misfit| fail(format!("{misfit}; `Math.fround` rounds it"))),
            ref ty if !number.is_finite() => fail(format!("{} does not fit {ty}", Value::Float(number))),
            ref ty if !is_safe && ty.is_number() => {
                fail(format!("the Number {number} is past 2^53 and may have lost digits; compute it with BigInts"))
            }
            Type::Decimal { scale, .. } => {
                let scaled = number * 10_f64.powi(scale.into());
                if self.lost_digits && scaled.abs() > MAX_SAFE as f64 {
                    fail(
                        "the script used a decimal that has more digits than a Number holds; \
                         compute it in a `set` node, or return it as a string",
                    )
                } else if self.may_round && scaled.abs() < 1e13 && (scaled - scaled.round()).abs() < 0.49 {
                    // Away from a half, the error of the multiplication cannot change the result.
                    builder.push(Decimal::new(scaled.round() as i64, scale))
                } else {
                    self.digits(builder, &number.to_string())
                }
            }
            _ if is_safe && number.fract() == 0.0 => builder.push(number as i64),
            _ => builder.push(number),
        }
    }

    /// Appends a number given as text, with halves rounded away from zero in a decimal column.
    fn digits(self, builder: &mut Builder, digits: &str) -> Outcome<()> {
        if let Type::Decimal { scale, .. } = *builder.ty()
            && let Some(point) = digits.find('.').filter(|_| self.may_round && !digits.contains(['e', 'E']))
            && let Some((kept, cut)) = digits.split_at_checked(point + 1 + usize::from(scale))
            && let Some(mut rounded) = Decimal::parse(kept).filter(|kept| kept.scale == scale)
        {
            if cut >= "5" {
                rounded.units += if digits.starts_with('-') { -1 } else { 1 };
            }
            return builder.push(rounded);
        }
        builder.push_text(digits)
    }

    fn object(self, builder: &mut Builder, value: &Js, original: &Value<'_>) -> Outcome<()> {
        let engine = self.engine;
        match builder.ty() {
            Type::Binary | Type::Opaque(_) => {
                if let Some(bytes) = value.as_object().and_then(Object::as_typed_array) {
                    return builder.push(bytes_of(bytes));
                }
            }
            Type::List(_) | Type::Vector(_) => {
                let items: Option<Array> = match value.as_array() {
                    Some(items) => Some(items.clone()),
                    None => engine.helper("itemsOf", (value.clone(),))?,
                };
                if let Some(items) = items {
                    let originals = if let Value::List(originals) = original { originals.as_slice() } else { &[] };
                    let length = engine.check(items.as_object().get::<_, f64>("length"))? as usize;
                    return builder.push_items(0..length, |builder, at| {
                        self.push(builder, &engine.check(items.get(at))?, originals.get(at).unwrap_or(&Value::Null))
                    });
                }
            }
            Type::Struct(_) => {
                if let Some(object) = engine.plain(value) {
                    let originals = if let Value::Struct(originals) = original { originals.as_slice() } else { &[] };
                    let members = object.props::<String, Js>().map(|member| {
                        let (name, value) = engine.check(member)?;
                        let original = originals.iter().find(|(known, _)| *known == name);
                        Ok((name.into(), (value, original.map_or(&Value::Null, |(_, original)| original))))
                    });
                    return builder.push_members(members.collect::<Outcome<_>>()?, |builder, (value, original)| {
                        self.push(builder, &value, original)
                    });
                }
            }
            _ => {
                if let Some(digits) = engine.helper::<Option<String>>("digitsOf", (value.clone(),))? {
                    return self.digits(builder, &digits);
                }
                if let Some(millis) = engine.helper("timeOf", (value.clone(),))? {
                    return date(builder, millis);
                }
            }
        }
        let kind: String = engine.helper("kindOf", (value.clone(),))?;
        fail(format!("{kind} does not fit {}", builder.ty()))
    }
}

/// A script's zone is UTC, so a Date's clock reading is that of its instant.
fn date(builder: &mut Builder, millis: f64) -> Result<(), Misfit> {
    if millis.is_nan() {
        return fail(format!("an invalid Date does not fit {}", builder.ty()));
    }
    let micros = millis as i64 * 1000;
    match builder.ty() {
        Type::Timestamp(_) | Type::Date => builder.push(Value::Timestamp(micros, Unit::Micros)),
        _ => builder.push(Value::TimestampTz(micros, Unit::Micros)),
    }
}
