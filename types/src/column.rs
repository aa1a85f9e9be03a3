//! A column as raw Arrow buffers.

use std::borrow::Cow;
use std::ops::Range;

use ethnum::I256;

use crate::time::SECONDS_PER_DAY;
use crate::{Decimal, Layout, Type, Value, json};

/// The buffers of one field, as `array` in `wit/transform.wit` describes them.
#[derive(Clone, Debug, Default)]
pub struct Buffers<'a> {
    pub len: usize,
    pub validity: Cow<'a, [u8]>,
    pub offsets: Cow<'a, [u32]>,
    pub values: Cow<'a, [u8]>,
}

/// The values of one column in one batch. Its buffers are always valid for its type.
#[derive(Clone, Debug)]
pub struct Column<'a> {
    pub(crate) ty: Type,
    pub(crate) buffers: Buffers<'a>,
    pub(crate) children: Vec<Column<'a>>,
}

/// A number that a fixed-width column can hold.
pub trait Native: Copy {
    const WIDTH: usize;
    /// Reads the value at `row` of a little-endian buffer.
    fn read(values: &[u8], row: usize) -> Self;
}

macro_rules! native {
    ($($ty:ty),*) => {$(
        impl Native for $ty {
            const WIDTH: usize = size_of::<$ty>();

            #[inline(always)]
            fn read(values: &[u8], row: usize) -> Self {
                Self::from_le_bytes(values.as_chunks().0[row])
            }
        }
    )*};
}

native!(i8, i16, i32, i64, i128, I256, u8, u16, u32, u64, f32, f64);

#[inline(always)]
pub(crate) fn bit(bits: &[u8], at: usize) -> bool {
    bits[at / 8] >> (at % 8) & 1 == 1
}

impl<'a> Column<'a> {
    /// Builds a column from its buffers and those of its children, in pre-order, checking every
    /// byte. The error says what is wrong with them.
    pub fn new(ty: &Type, buffers: Vec<Buffers<'a>>) -> Result<Self, String> {
        let column = Self::assemble(ty, buffers)?;
        column.check().map(|()| column)
    }

    /// Like [`Column::new`], but checks only the number of buffers.
    ///
    /// # Safety
    ///
    /// `Column::new` must accept the same arguments: text is later read without a UTF-8 check.
    #[expect(unsafe_code, reason = "checking the host's own buffers again would cost a pass over all text")]
    pub unsafe fn new_unchecked(ty: &Type, buffers: Vec<Buffers<'a>>) -> Result<Self, String> {
        Self::assemble(ty, buffers)
    }

    fn assemble(ty: &Type, buffers: Vec<Buffers<'a>>) -> Result<Self, String> {
        fn take<'a>(ty: &Type, rest: &mut impl Iterator<Item = Buffers<'a>>) -> Option<Column<'a>> {
            let buffers = rest.next()?;
            let children = ty.children().into_iter().map(|child| take(child, rest)).collect::<Option<_>>()?;
            Some(Column { ty: ty.clone(), buffers, children })
        }
        let count = buffers.len();
        let mut rest = buffers.into_iter();
        take(ty, &mut rest).filter(|_| rest.len() == 0).ok_or_else(|| format!("{count} arrays do not make a {ty}"))
    }

    fn check(&self) -> Result<(), String> {
        let Buffers { len, validity, offsets, values } = &self.buffers;
        let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(fault.to_owned()) };
        require(validity.is_empty() || validity.len() == len.div_ceil(8), "its validity has the wrong length")?;
        let layout = self.ty.layout();
        let (value_bytes, last_offset) = match layout {
            Layout::Bits => (Some(len.div_ceil(8)), None),
            Layout::Fixed(width) => (len.checked_mul(width), None),
            Layout::Bytes => (Some(values.len()), Some(values.len())),
            Layout::List => (Some(0), Some(self.children[0].len())),
            Layout::Struct => (Some(0), None),
        };
        require(value_bytes == Some(values.len()), "its values have the wrong length")?;
        if let Some(last) = last_offset {
            require(offsets.len().checked_sub(1) == Some(*len), "it has the wrong number of offsets")?;
            let ordered = offsets.iter().zip(&offsets[1..]).fold(true, |ordered, (a, b)| ordered & (a <= b));
            let spans = offsets[0] == 0 && offsets[*len] as usize == last && i32::try_from(last).is_ok();
            require(ordered && spans, "its offsets do not run in order from 0 to the end of its values")?;
        } else {
            require(offsets.is_empty(), "it has offsets, and its type takes none")?;
        }
        for child in &self.children {
            require(layout == Layout::List || child.len() == *len, "a member of its struct has the wrong length")?;
            child.check()?;
        }
        if matches!(self.ty, Type::String | Type::Json) {
            let text = simdutf8::basic::from_utf8(values).map_err(|_| "its text is not UTF-8")?;
            require(offsets.iter().all(|at| text.is_char_boundary(*at as usize)), "an offset splits a character")?;
        }
        let mut rows = (0..*len).filter(|row| !self.is_null(*row));
        match self.ty {
            Type::Json => require(rows.all(|row| json::is_json(self.str(row))), "a value is not JSON"),
            Type::Decimal { precision: precision @ ..=38, .. } => {
                let limit = crate::decimal::POWERS[usize::from(precision)].unsigned_abs();
                require(
                    rows.all(|row| self.native::<i128>(row).unsigned_abs() < limit),
                    "a decimal has too many digits",
                )
            }
            Type::Decimal { precision, .. } => {
                require(rows.all(|row| self.decimal(row).fits(precision)), "a decimal has too many digits")
            }
            Type::Time(unit) => {
                let day = 0..=SECONDS_PER_DAY * unit.per_second();
                require(rows.all(|row| day.contains(&self.native(row))), "a time lies outside the day")
            }
            _ => Ok(()),
        }
    }

    /// The buffers of this column and its children, in pre-order.
    pub fn into_buffers(self) -> Vec<Buffers<'a>> {
        std::iter::once(self.buffers).chain(self.children.into_iter().flat_map(Self::into_buffers)).collect()
    }

    #[inline]
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.buffers.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn buffers(&self) -> &Buffers<'a> {
        &self.buffers
    }

    /// A list's items or a struct's members.
    pub fn children(&self) -> &[Column<'a>] {
        &self.children
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        !self.buffers.validity.is_empty() && !bit(&self.buffers.validity, row)
    }

    /// Where a row's bytes lie in the values, or a list's items in its child.
    #[inline(always)]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.buffers.offsets[row] as usize..self.buffers.offsets[row + 1] as usize
    }

    /// The bytes of a string, JSON, binary or opaque value. Under a NULL they mean nothing.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        &self.buffers.values[self.range(row)]
    }

    /// The text of a string or JSON value. Panics for other types.
    #[inline(always)]
    pub fn str(&self, row: usize) -> &str {
        self.as_text(self.bytes(row))
    }

    /// All the text of a string or JSON column, row after row. Panics for other types.
    pub fn text(&self) -> &str {
        self.as_text(&self.buffers.values)
    }

    #[inline(always)]
    #[expect(unsafe_code, reason = "the text was checked once, when the column was made")]
    fn as_text<'b>(&self, whole_rows: &'b [u8]) -> &'b str {
        assert!(matches!(self.ty, Type::String | Type::Json), "the column does not hold text");
        // SAFETY: every constructor ensures that the values of these types are UTF-8, and that
        // each offset lies between two characters.
        unsafe { std::str::from_utf8_unchecked(whole_rows) }
    }

    /// The stored number of a fixed-width value; `T` must have the width of the column's type.
    #[inline(always)]
    pub fn native<T: Native>(&self, row: usize) -> T {
        T::read(&self.buffers.values, row)
    }

    #[inline]
    fn decimal(&self, row: usize) -> Decimal {
        match self.ty {
            Type::Decimal { precision: ..=38, scale } => Decimal::new(self.native::<i128>(row), scale),
            Type::Decimal { scale, .. } => Decimal::new(self.native::<I256>(row), scale),
            _ => unreachable!("only called for decimals"),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        if self.is_null(row) {
            return Value::Null;
        }
        match &self.ty {
            Type::Bool => bit(&self.buffers.values, row).into(),
            Type::Int8 => self.native::<i8>(row).into(),
            Type::Int16 => self.native::<i16>(row).into(),
            Type::Int32 => self.native::<i32>(row).into(),
            Type::Int64 => self.native::<i64>(row).into(),
            Type::UInt8 => self.native::<u8>(row).into(),
            Type::UInt16 => self.native::<u16>(row).into(),
            Type::UInt32 => self.native::<u32>(row).into(),
            Type::UInt64 => self.native::<u64>(row).into(),
            Type::Float32 => self.native::<f32>(row).into(),
            Type::Float64 => self.native::<f64>(row).into(),
            Type::Decimal { .. } => self.decimal(row).into(),
            Type::String => self.str(row).into(),
            Type::Json => Value::Json(self.str(row).into()),
            Type::Binary | Type::Opaque(_) => self.bytes(row).into(),
            Type::Date => Value::Date(self.native(row)),
            Type::Time(unit) => Value::Time(self.native(row), *unit),
            Type::Duration(unit) => Value::Duration(self.native(row), *unit),
            Type::Timestamp(unit) => Value::Timestamp(self.native(row), *unit),
            Type::TimestampTz(unit) => Value::TimestampTz(self.native(row), *unit),
            Type::List(_) | Type::Vector(_) | Type::Struct(_) => self.nested(row),
        }
    }

    #[inline(never)]
    fn nested(&self, row: usize) -> Value<'_> {
        match &self.ty {
            Type::Vector(size) => {
                let size = *size as usize;
                Value::Vector((row * size..(row + 1) * size).map(|at| self.native(at)).collect())
            }
            Type::Struct(fields) => Value::Struct(
                fields
                    .iter()
                    .zip(&self.children)
                    .map(|(field, child)| (field.name.as_str().into(), child.get(row)))
                    .collect(),
            ),
            _ => Value::List(self.range(row).map(|at| self.children[0].get(at)).collect()),
        }
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }
}
