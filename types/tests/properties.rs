//! Decimals against arithmetic on strings of digits, and the calendar against jiff.
//!
//! The round trips of whole columns are among the tests of `host/core`, which makes such columns.

use cofferdam_types::{Decimal, Unit, time};
use jiff::civil::date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NUMBER: &str = "-?([0-9]{1,4}|[059]{1,45}|[0-9]{70,78})(\\.([0-9]{1,4}|[0459]{1,45}|9{70,78}))?";

/// `text` at `scale`, halves away from zero, and whether that is still the same number. `None` past 76 digits.
fn by_hand(text: &str, exponent: i32, scale: u8) -> Option<(String, bool)> {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let padded = format!("{0}{whole}{fraction}{0}", "0".repeat(200));
    let (kept, cut) = padded.split_at((200 + whole.len() as i32 + exponent + i32::from(scale)) as usize);
    let mut digits = kept.as_bytes().to_vec();
    if cut >= "5" {
        let last = digits.iter().rposition(|digit| *digit != b'9').unwrap();
        digits[last] += 1;
        digits[last + 1..].fill(b'0');
    }
    let digits = str::from_utf8(&digits).unwrap().trim_start_matches('0');
    let sign = if text.starts_with('-') && !digits.is_empty() { "-" } else { "" };
    let mut printed = format!("{sign}{digits:0>width$}", width = usize::from(scale) + 1);
    if scale > 0 {
        printed.insert(printed.len() - usize::from(scale), '.');
    }
    (digits.len() <= 76).then(|| (printed, cut.bytes().all(|digit| digit == b'0')))
}

fn exactly(text: &str, exponent: i32, scale: u8) -> Option<String> {
    by_hand(text, exponent, scale).and_then(|(printed, is_same)| is_same.then_some(printed))
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut text = Vec::new();
    write(&mut text);
    String::from_utf8(text).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_decimal_is_read_exactly_whenever_it_fits(text in NUMBER, exponent in prop::option::of(-80..80)) {
        let spelled = exponent.map_or(text.clone(), |exponent| format!("{text}e{exponent}"));
        let exactly = |scale| exactly(&text, exponent.unwrap_or(0), scale);
        match Decimal::parse(&spelled) {
            Some(read) => {
                prop_assert_eq!(Some(read.to_string()), exactly(read.scale));
                prop_assert_eq!(read.to_f64(), spelled.parse::<f64>().unwrap());
            }
            None => prop_assert_eq!((0..=76).find_map(exactly), None),
        }
    }

    #[test]
    fn decimals_round_and_rescale_as_by_hand(text in NUMBER, scale in prop_oneof![0..6_u8, 0..=76_u8]) {
        let Some(read) = Decimal::parse(&text) else { return Ok(()) };
        prop_assert_eq!(read.round(scale).map(|it| it.to_string()), by_hand(&text, 0, scale).map(|it| it.0));
        prop_assert_eq!(read.rescale(scale).map(|it| it.to_string()), exactly(&text, 0, scale));
    }

    #[test]
    fn days_are_those_of_jiff(year in -9999..=9999_i16, month in 0..=13_i8, day in prop_oneof![0..=32_i8, 28..=31_i8]) {
        let civil = (i64::from(year), month as u32, day as u32);
        let theirs = jiff::civil::Date::new(year, month, day).ok();
        let days = theirs.map(|theirs| theirs.duration_since(date(1970, 1, 1)).as_hours() / 24);
        prop_assert_eq!(time::days_from_civil(civil.0, civil.1, civil.2), days);
        prop_assert_eq!(days.map(time::civil_from_days), days.map(|_| civil));
    }

    #[test]
    fn timestamps_read_and_print_as_in_jiff(
        micros in -62_000_000_000_000_000..253_000_000_000_000_000_i64,
        coarseness in prop::sample::select(&[1, 1000, 1_000_000][..]),
        minutes_east in -1439..1440,
    ) {
        let micros = micros / coarseness * coarseness;
        let theirs = Timestamp::UNIX_EPOCH + SignedDuration::from_micros(micros);
        prop_assert_eq!(written(|out| time::write_timestamp(micros, Unit::Micros, true, b'T', out)), theirs.to_string());
        let local = theirs.display_with_offset(Offset::from_seconds(minutes_east * 60).unwrap()).to_string();
        prop_assert_eq!(time::parse_timestamp(&local, Unit::Micros, true), Some(micros));
        prop_assert_eq!(time::parse_timestamp(&local, Unit::Nanos, true), theirs.as_nanosecond().try_into().ok());
    }
}
