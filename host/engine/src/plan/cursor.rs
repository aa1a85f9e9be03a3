//! Incremental reads by a column that grows with every change.

use cofferdam_connectors::{SourceSettings, SourceTable};
use cofferdam_core::types::Decimal;
use cofferdam_core::types::time::SECONDS_PER_DAY;
use cofferdam_core::{Builder, Error, Field, Result, Type, Value};

/// Limits a table to the rows from a little before `saved` on, and gives the value to save once
/// they are written. The saved value itself is read again, since more rows may have got it since.
pub(crate) fn advance(
    table: &mut SourceTable,
    settings: &SourceSettings,
    name: &str,
    saved: Option<&str>,
) -> Result<Option<String>> {
    let refuse = |why: String| Error::job(why).at("cursor").at("source");
    let column = Field::find(table.source.fields(), name).map_err(refuse)?;
    let ty = table.source.fields()[column].ty.clone();
    let lookback = Lookback::parse(settings.lookback.as_deref(), &ty).map_err(|why| {
        Error::job(why).at(if settings.lookback.is_some() { "lookback" } else { "cursor" }).at("source")
    })?;
    if let Some(saved) = saved {
        let least = lookback
            .before(saved, &ty)
            .ok_or_else(|| refuse(format!("the saved cursor {saved} is not a {ty}; run the job once with --full")))?;
        table.source.read_from(column, &least);
    }
    let maximum = table
        .source
        .maximum(column)
        .map_err(|error| Error { setting: vec!["source".into(), "cursor".into()], ..error })?;
    Ok(maximum.or_else(|| saved.map(str::to_owned)))
}

enum Lookback {
    Seconds(i64),
    Units(u64),
    /// Text has no distances.
    None,
}

impl Lookback {
    fn parse(setting: Option<&str>, ty: &Type) -> Result<Self, String> {
        match ty {
            Type::Date | Type::Timestamp(_) | Type::TimestampTz(_) => {
                let text = setting.unwrap_or("5m");
                crate::job::duration(text)
                    .map(|span| span.as_secs_f64().ceil() as i64)
                    .or((text == "0").then_some(0))
                    .map(Self::Seconds)
                    .ok_or_else(|| format!("`{text}` is not a length of time, such as 10m"))
            }
            Type::Decimal { .. } => Self::parse(setting, &Type::Int64),
            _ if ty.integer_range().is_some() => setting
                .map_or(Ok(1000), str::parse)
                .map(Self::Units)
                .map_err(|_| "for a number, the lookback is a whole number".into()),
            Type::String if setting.is_none_or(|text| text == "0") => Ok(Self::None),
            _ => Err(format!(
                "a cursor with a lookback is a date, a timestamp, an integer or a decimal, and this is {ty}"
            )),
        }
    }

    fn before(&self, saved: &str, ty: &Type) -> Option<String> {
        let mut parsed = Builder::new(ty);
        // MySQL prints an instant without its zone, which is UTC.
        parsed.push_text(saved).or_else(|_| parsed.push_text(&format!("{saved}Z"))).ok()?;
        let moved = |value: i64, seconds: &i64, per_second| value.saturating_sub(seconds.saturating_mul(per_second));
        Some(match (self, parsed.finish().get(0)) {
            (Self::Seconds(seconds), Value::Date(days)) => {
                Value::Date(days.checked_sub(((seconds + SECONDS_PER_DAY - 1) / SECONDS_PER_DAY).try_into().ok()?)?)
                    .to_string()
            }
            (Self::Seconds(seconds), Value::Timestamp(at, unit)) => {
                Value::Timestamp(moved(at, seconds, unit.per_second()), unit).to_string()
            }
            (Self::Seconds(seconds), Value::TimestampTz(at, unit)) => {
                Value::TimestampTz(moved(at, seconds, unit.per_second()), unit).to_string()
            }
            (Self::Units(count), number) => {
                let Decimal { units, scale } = Decimal::parse(&number.to_string())?;
                Decimal { units: units.checked_sub(Decimal::new(*count, 0).rescale(scale)?.units)?, scale }.to_string()
            }
            _ => saved.to_owned(),
        })
    }
}
