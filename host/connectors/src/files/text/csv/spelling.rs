//! Local ways to write numbers and dates, which are read only when a setting names them.

use std::borrow::Cow;

use cofferdam_core::Type;

use crate::DateOrder;

#[derive(Clone, Copy)]
pub(super) struct Spelling {
    pub decimal_comma: bool,
    pub date_order: Option<DateOrder>,
}

fn is_dated(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp(_) | Type::TimestampTz(_))
}

impl Spelling {
    /// Whether a value of `ty` that is spelled the standard way can mean something else here.
    pub fn overrides(self, ty: &Type) -> bool {
        self.decimal_comma && ty.is_number() && ty.integer_range().is_none()
    }

    /// `text` in the standard spelling, as a value of `ty` if that is known.
    pub fn standard<'a>(self, text: &'a str, ty: Option<&Type>) -> Cow<'a, str> {
        if let Some(order) = self.date_order.filter(|_| ty.is_none_or(is_dated))
            && let Some(date) = year_first(text.trim_ascii(), order)
        {
            return date.into();
        }
        let numeric = || text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,eE ".contains(&byte));
        if self.decimal_comma && ty.is_none_or(Type::is_number) && numeric() {
            // A point then groups thousands, and must not be read as the decimal mark.
            return if text.contains('.') { text.replace('.', "_") } else { text.replace(',', ".") }.into();
        }
        text.into()
    }

    /// The setting that might let `text` be read as `ty`.
    pub fn remedy(self, text: &str, ty: &Type) -> Option<String> {
        if ["NULL", "\\N", "NA", "N/A", "#N/A", "None", "-"].iter().any(|marker| text.eq_ignore_ascii_case(marker)) {
            Some(format!("if it stands for NULL, set `nulls: ['{text}']`"))
        } else if text.trim_ascii() != text {
            Some("to remove the spaces around values, set `trim: true`".into())
        } else if ty.is_number() && text.contains(',') && !self.decimal_comma {
            Some("if the comma is the decimal mark, set `decimal_comma: true`".into())
        } else if is_dated(ty) && self.date_order.is_none() && year_first(text, DateOrder::Dmy).is_some() {
            Some("set `date_order:` to dmy or mdy".into())
        } else {
            None
        }
    }
}

/// Turns `1/2/2024 3:04` into `2024-02-01 03:04` or `2024-01-02 03:04`.
fn year_first(text: &str, order: DateOrder) -> Option<String> {
    let (date, time) = text.split_once(' ').map_or((text, None), |(date, time)| (date, Some(time)));
    let separator = date.chars().find(|found| "/.-".contains(*found))?;
    let mut parts = date.splitn(3, separator);
    let mut part = |lengths: &[usize]| {
        parts.next().filter(|part| lengths.contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let (first, second, year) = (part(&[1, 2])?, part(&[1, 2])?, part(&[4])?);
    let (day, month) = if order == DateOrder::Dmy { (first, second) } else { (second, first) };
    let time = time.map(|time| format!(" {}{time}", if time.find(':') == Some(1) { "0" } else { "" }));
    Some(format!("{year}-{month:0>2}-{day:0>2}{}", time.unwrap_or_default()))
}
