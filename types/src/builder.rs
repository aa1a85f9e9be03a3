//! Builds a column value by value, converting exactly or not at all.

mod plain;

use std::borrow::Cow;

pub use self::plain::{Cell, append_range};
use crate::decimal::POWERS;
use crate::time::{self, SECONDS_PER_DAY};
use crate::{Buffers, Column, Decimal, Field, Layout, Misfit, Type, Value, excerpt, json, number};

/// A column in the making. A push that fails leaves it as it was.
#[derive(Clone, Debug)]
pub struct Builder {
    ty: Type,
    layout: Layout,
    len: usize,
    /// A set bit for each NULL row. It may end early, so the push of any other value leaves it alone.
    nulls: Vec<u64>,
    offsets: Vec<u32>,
    /// Booleans take a byte each until the column is finished.
    values: Vec<u8>,
    children: Vec<Builder>,
}

impl Builder {
    pub fn new(ty: &Type) -> Self {
        Self::with_capacity(ty, 0, 0)
    }

    /// Reserves room for `rows` values which, if they are text or binary, hold `bytes` in all.
    pub fn with_capacity(ty: &Type, rows: usize, bytes: usize) -> Self {
        let layout = match ty.layout() {
            Layout::Bits => Layout::Fixed(1),
            other => other,
        };
        let mut offsets = Vec::new();
        if matches!(layout, Layout::Bytes | Layout::List) {
            offsets.reserve(rows + 1);
            offsets.push(0);
        }
        let values = Vec::with_capacity(match layout {
            Layout::Fixed(width) => rows * width,
            Layout::Bytes => bytes,
            _ => 0,
        });
        let children = ty.children().into_iter().map(Self::new).collect();
        Self { ty: ty.clone(), layout, len: 0, nulls: Vec::new(), offsets, values, children }
    }

    #[inline]
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Roughly the memory that the values take.
    pub fn bytes(&self) -> usize {
        self.values.len() + self.offsets.len() * 4 + self.children.iter().map(Self::bytes).sum::<usize>()
    }

    #[inline]
    pub fn push_null(&mut self) {
        set_bit(&mut self.nulls, self.len);
        match self.layout {
            Layout::Fixed(width) => self.values.resize(self.values.len() + width, 0),
            Layout::Bytes | Layout::List => self.offsets.push(self.offsets[self.len]),
            Layout::Bits | Layout::Struct => self.children.iter_mut().for_each(Self::push_null),
        }
        self.len += 1;
    }

    /// Appends a value, converted to the column's type if that loses nothing.
    #[inline(always)]
    pub fn push<'a>(&mut self, value: impl Into<Value<'a>>) -> Result<(), Misfit> {
        let value = value.into();
        let pushed = match (&value, &self.ty) {
            (Value::Null, _) => {
                self.push_null();
                true
            }
            (Value::String(text), Type::String | Type::Binary) => self.put_bytes(text.as_bytes()),
            (Value::Binary(bytes), Type::Binary | Type::Opaque(_)) => self.put_bytes(bytes),
            (Value::Bool(value), Type::Bool) => self.put([u8::from(*value)]),
            (Value::Bool(value), _) => self.put_integer((*value).into()),
            (Value::Int(value), _) => self.put_integer((*value).into()),
            (Value::UInt(value), _) => self.put_integer((*value).into()),
            (Value::Float(value), Type::Float64) => self.put(value.to_le_bytes()),
            (Value::Float32(value), Type::Float64) => self.put(f64::from(*value).to_le_bytes()),
            (Value::Float32(value), Type::Float32) => self.put(value.to_le_bytes()),
            (Value::Decimal(value), _) => self.put_decimal(*value),
            (Value::Date(days), Type::Date) => self.put(days.to_le_bytes()),
            (Value::Time(value, from), Type::Time(to)) if from == to => {
                (0..=SECONDS_PER_DAY * to.per_second()).contains(value) && self.put(value.to_le_bytes())
            }
            (Value::Duration(value, from), Type::Duration(to))
            | (Value::Timestamp(value, from), Type::Timestamp(to))
            | (Value::TimestampTz(value, from), Type::TimestampTz(to)) => from == to && self.put(value.to_le_bytes()),
            _ => false,
        };
        if pushed { Ok(()) } else { self.convert(value) }
    }

    /// Between unlike types a value travels as its text, whose readers refuse any loss.
    #[inline(never)]
    fn convert(&mut self, value: Value<'_>) -> Result<(), Misfit> {
        match (value, &self.ty) {
            (Value::String(text), _) | (Value::Json(text), Type::Json | Type::String) => self.push_text(&text),
            (Value::Json(json), _) => self.push_json(&json),
            // A large float prints as the fewest digits that tell it from others, which are another integer.
            (Value::Float32(value), ty) if ty.integer_range().is_some() && value.fract() == 0.0 => {
                self.convert(Value::Float(value.into()))
            }
            (Value::Float(value), ty) if ty.integer_range().is_some() && value.fract() == 0.0 => {
                if self.put_integer(value as i128) {
                    Ok(())
                } else {
                    Err(Misfit::of(&Value::Float(value).to_string(), &self.ty))
                }
            }
            (Value::Int(value), Type::Float32 | Type::Float64) => self.integer_as_float(value.into()),
            (Value::UInt(value), Type::Float32 | Type::Float64) => self.integer_as_float(value.into()),
            (Value::Float(value), Type::Float32) if f64::from(value as f32) == value => self.push(value as f32),
            (value @ (Value::Float(_) | Value::Decimal(_)), Type::Float32 | Type::Float64) => {
                let text = value.to_string();
                let is_float = if self.ty == Type::Float32 { number::is_float::<f32> } else { number::is_float::<f64> };
                if is_float(&text) { self.push_text(&text) } else { Err(Misfit::of(&text, &self.ty)) }
            }
            (Value::Bool(value), ty) if ty.is_number() => self.push(i64::from(value)),
            (Value::List(items), Type::List(_) | Type::Vector(_)) => {
                self.push_items(items.into_iter(), |item, value| item.push(value))
            }
            (Value::Vector(items), Type::Vector(size)) if items.len() == *size as usize => {
                self.values.extend(items.iter().flat_map(|item| item.to_le_bytes()));
                self.len += 1;
                Ok(())
            }
            (Value::Vector(items), Type::List(_)) => self.push_items(items.into_iter(), |item, value| item.push(value)),
            (Value::Struct(members), Type::Struct(_)) => self.push_members(members, |member, value| member.push(value)),
            (Value::Binary(bytes), Type::String) => match std::str::from_utf8(&bytes) {
                Ok(text) => self.push_text(text),
                Err(_) => Err(Misfit("the bytes are not UTF-8, so they do not fit string".into())),
            },
            (value, Type::Binary | Type::Opaque(_)) => Err(Misfit::of(&value.to_string(), &self.ty)),
            (value, ty) => {
                let mut text = Vec::with_capacity(32);
                if *ty == Type::Json {
                    value.write_json(&mut text)
                } else {
                    value.write_text(&mut text)
                }
                self.push_text(&String::from_utf8_lossy(&text))
            }
        }
    }

    fn integer_as_float(&mut self, value: i128) -> Result<(), Misfit> {
        let pushed = match self.ty {
            Type::Float32 => value as f32 as i128 == value && self.put((value as f32).to_le_bytes()),
            _ => value as f64 as i128 == value && self.put((value as f64).to_le_bytes()),
        };
        if pushed { Ok(()) } else { Err(Misfit::of(&value.to_string(), &self.ty)) }
    }

    /// Appends the value that `text` stands for; see [`Value::write_text`]. It is never NULL.
    #[inline(always)]
    pub fn push_text(&mut self, text: &str) -> Result<(), Misfit> {
        if matches!(self.ty, Type::String) {
            self.put_bytes(text.as_bytes());
            Ok(())
        } else {
            self.parse(text)
        }
    }

    fn parse(&mut self, whole: &str) -> Result<(), Misfit> {
        let text = whole.trim_ascii();
        let pushed = match self.ty {
            Type::Bool => number::boolean(text).is_some_and(|value| self.put([u8::from(value)])),
            Type::Int8
            | Type::Int16
            | Type::Int32
            | Type::Int64
            | Type::UInt8
            | Type::UInt16
            | Type::UInt32
            | Type::UInt64 => number::integer(text).is_some_and(|value| self.put_integer(value)),
            Type::Float32 => number::float::<f32>(text, 6, f32::MIN_POSITIVE.into())
                .is_some_and(|value| self.put(value.to_le_bytes())),
            Type::Float64 => {
                number::float::<f64>(text, 15, f64::MIN_POSITIVE).is_some_and(|value| self.put(value.to_le_bytes()))
            }
            Type::Decimal { precision, scale } => match number::short_units(text.as_bytes(), scale) {
                Some(units) if precision <= 38 => {
                    units.abs() < POWERS[usize::from(precision)] && self.put(units.to_le_bytes())
                }
                _ => Decimal::parse(text).is_some_and(|value| self.put_decimal(value)),
            },
            Type::Date => time::parse_date(text).is_some_and(|days| self.put(days.to_le_bytes())),
            Type::Time(unit) => self.put_i64(time::parse_time(text, unit)),
            Type::Duration(unit) => self.put_i64(time::parse_duration(text, unit)),
            Type::Timestamp(unit) => self.put_i64(time::parse_timestamp(text, unit, false)),
            Type::TimestampTz(unit) => self.put_i64(time::parse_timestamp(text, unit, true)),
            Type::String => self.put_bytes(whole.as_bytes()),
            Type::Json => json::is_json(whole) && self.put_bytes(whole.as_bytes()),
            Type::Binary | Type::Opaque(_) => match whole.strip_prefix("\\x") {
                Some(hex) => from_hex(hex).is_some_and(|bytes| self.put_bytes(&bytes)),
                None => self.put_bytes(whole.as_bytes()),
            },
            Type::List(_) | Type::Vector(_) | Type::Struct(_) => return self.push_json(text),
        };
        if pushed { Ok(()) } else { Err(Misfit::of(whole, &self.ty)) }
    }

    /// Appends a list or vector whose items `push` adds to the builder that it is given.
    pub fn push_items<T>(
        &mut self,
        mut items: impl Iterator<Item = T>,
        mut push: impl FnMut(&mut Builder, T) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        match self.ty {
            Type::Vector(size) => {
                let mut floats = Builder::with_capacity(&Type::Float32, size as usize, 0);
                items.try_for_each(|item| push(&mut floats, item))?;
                let present = floats.len - floats.nulls.iter().map(|bits| bits.count_ones() as usize).sum::<usize>();
                if floats.len != present || present != size as usize {
                    return Err(Misfit(format!("a list of {present} numbers does not fit {}", self.ty).into()));
                }
                self.values.append(&mut floats.values);
            }
            Type::List(_) => {
                items
                    .try_for_each(|item| push(&mut self.children[0], item))
                    .inspect_err(|_| self.truncate(self.len))?;
                self.offsets.push(self.children[0].len as u32);
            }
            _ => return Err(Misfit(format!("a list does not fit {}", self.ty).into())),
        }
        self.len += 1;
        Ok(())
    }

    /// Appends a struct. Members that are left out are NULL; an unknown or repeated one is refused.
    pub fn push_members<T>(
        &mut self,
        members: Vec<(Cow<'_, str>, T)>,
        mut push: impl FnMut(&mut Builder, T) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        let Type::Struct(fields) = &self.ty else {
            return Err(Misfit(format!("an object does not fit {}", self.ty).into()));
        };
        let pushed = members.into_iter().try_for_each(|(name, value)| {
            let at = Field::find(fields, &name)
                .map_err(|_| Misfit(format!("{} has no member {}", self.ty, excerpt(&name)).into()))?;
            if self.children[at].len > self.len {
                return Err(Misfit(format!("the member {} stands twice", excerpt(&name)).into()));
            }
            push(&mut self.children[at], value)
        });
        pushed.inspect_err(|_| self.truncate(self.len))?;
        self.children.iter_mut().filter(|child| child.len == self.len).for_each(Self::push_null);
        self.len += 1;
        Ok(())
    }

    /// Forgets the rows from `len` on.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.nulls.truncate(len / 64 + 1);
        if let Some(last) = self.nulls.get_mut(len / 64) {
            *last &= (1 << (len % 64)) - 1;
        }
        self.offsets.truncate(self.len + 1);
        let end = self.offsets.last().map_or(self.len, |end| *end as usize);
        self.values.truncate(if let Layout::Fixed(width) = self.layout { end * width } else { end });
        self.children.iter_mut().for_each(|child| child.truncate(end));
    }

    pub fn finish(self) -> Column<'static> {
        let mut validity = Vec::new();
        if self.nulls.iter().any(|bits| *bits != 0) {
            validity.extend(self.nulls.iter().flat_map(|bits| (!bits).to_le_bytes()));
            validity.resize(self.len.div_ceil(8), u8::MAX);
        }
        let values = match self.ty {
            Type::Bool => {
                self.values.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit)).collect()
            }
            _ => self.values,
        };
        Column {
            ty: self.ty,
            buffers: Buffers {
                len: self.len,
                validity: validity.into(),
                offsets: self.offsets.into(),
                values: values.into(),
            },
            children: self.children.into_iter().map(Self::finish).collect(),
        }
    }

    // The `put` functions answer whether they appended, so that they chain with `&&`.

    #[inline(always)]
    fn put<const WIDTH: usize>(&mut self, bytes: [u8; WIDTH]) -> bool {
        self.values.extend_from_slice(&bytes);
        self.len += 1;
        true
    }

    #[inline(always)]
    fn put_i64(&mut self, value: Option<i64>) -> bool {
        value.is_some_and(|value| self.put(value.to_le_bytes()))
    }

    #[inline(always)]
    fn put_bytes(&mut self, bytes: &[u8]) -> bool {
        self.values.extend_from_slice(bytes);
        self.offsets.push(self.values.len() as u32);
        self.len += 1;
        true
    }

    #[inline(always)]
    fn put_integer(&mut self, value: i128) -> bool {
        self.ty.integer_range().is_some_and(|(min, max)| (min..=max).contains(&value))
            && match self.layout {
                Layout::Fixed(8) => self.put((value as u64).to_le_bytes()),
                Layout::Fixed(4) => self.put((value as u32).to_le_bytes()),
                Layout::Fixed(2) => self.put((value as u16).to_le_bytes()),
                _ => self.put([value as u8]),
            }
    }

    #[inline]
    fn put_decimal(&mut self, value: Decimal) -> bool {
        let Type::Decimal { precision, scale } = self.ty else { return false };
        match value.rescale(scale).filter(|value| value.fits(precision)) {
            Some(value) if precision <= 38 => self.put(value.units.as_i128().to_le_bytes()),
            Some(value) => self.put(value.units.to_le_bytes()),
            None => false,
        }
    }
}

#[inline(always)]
fn set_bit(bits: &mut Vec<u64>, at: usize) {
    if bits.len() <= at / 64 {
        bits.resize(at / 64 + 8, 0);
    }
    bits[at / 64] |= 1 << (at % 64);
}

fn from_hex(hex: &str) -> Option<Vec<u8>> {
    let (pairs, []) = hex.as_bytes().as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|[high, low]| Some((digit(*high)? << 4 | digit(*low)?) as u8)).collect()
}
