//! Numbers, times and addresses in the forms in which the server stores them.

use std::io::Write;
use std::net::Ipv4Addr;

use cofferdam_core::types::{Decimal, I256};

use super::bytes::big_endian;
use crate::mysql::values::SECOND;

/// Nine digits take four bytes, and fewer take these.
const BYTES_OF_DIGITS: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

pub(super) fn decimal_size(precision: u8, scale: u8) -> Option<usize> {
    let size = |digits: u8| usize::from(digits / 9) * 4 + BYTES_OF_DIGITS[usize::from(digits % 9)];
    (1..=Decimal::MAX_DIGITS).contains(&precision).then_some(size(precision.checked_sub(scale)?) + size(scale))
}

/// Groups of nine digits run outwards from the point. The first bit is set unless the number is
/// negative, and then all others are inverted. `bytes` has the [`decimal_size`].
#[inline(always)]
pub(super) fn decimal(bytes: &[u8], precision: u8, scale: u8) -> Decimal {
    const POWERS: [u64; 10] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
    let (is_negative, whole) = (bytes[0] & 0x80 == 0, precision - scale);
    let (mut at, mut short, mut long) = (0, 0_u64, I256::ZERO);
    let mut group = |digits: u8| {
        let (width, power) = (BYTES_OF_DIGITS[usize::from(digits)], POWERS[usize::from(digits)]);
        if width > 0 {
            let flipped = if is_negative { (1 << (8 * width)) - 1 } else { 0 } ^ u64::from(at == 0) << (8 * width - 1);
            let value = big_endian(&bytes[at..at + width]) ^ flipped;
            at += width;
            if precision <= 18 {
                short = short.wrapping_mul(power).wrapping_add(value);
            } else {
                long = long.wrapping_mul(power.into()).wrapping_add(value.into());
            }
        }
    };
    group(whole % 9);
    (0..whole / 9 + scale / 9).for_each(|_| group(9));
    group(scale % 9);
    let units = if precision <= 18 { short.into() } else { long };
    Decimal::new(if is_negative { units.wrapping_neg() } else { units }, scale)
}

/// The microseconds that up to three bytes stand for, at two digits a byte.
#[inline(always)]
pub(super) fn fraction(units: u64, bytes: usize) -> i64 {
    units as i64 * [0, 10_000, 100, 1][bytes]
}

/// Ten bits of hours, then six each of minutes and seconds.
#[inline(always)]
pub(super) fn clock(packed: u64) -> i64 {
    ((packed >> 12 & 0x3FF) * 3600 + (packed >> 6 & 63) * 60 + (packed & 63)) as i64 * SECOND
}

/// A `time`, in microseconds. It is one number, with half its range added.
#[inline(always)]
pub(super) fn time(bytes: &[u8]) -> i64 {
    let signed = big_endian(bytes) as i64 - (1 << (8 * bytes.len() - 1));
    let (size, extra) = (signed.unsigned_abs(), bytes.len() - 3);
    signed.signum() * (clock(size >> (8 * extra)) + fraction(size & ((1 << (8 * extra)) - 1), extra))
}

/// The date and the microseconds of the whole seconds, out of the 39 bits of a `datetime`.
#[inline(always)]
pub(super) fn date_and_clock(packed: u64) -> ((u16, u8, u8), i64) {
    let months = packed >> 22 & 0x1_FFFF;
    (((months / 13) as u16, (months % 13) as u8, (packed >> 17 & 31) as u8), clock(packed & 0x1_FFFF))
}

/// As MariaDB prints it, which shortens even a single zero and so differs from the standard.
pub(super) fn write_inet6(bytes: [u8; 16], out: &mut Vec<u8>) {
    let words: [u64; 8] = std::array::from_fn(|at| big_endian(&bytes[2 * at..2 * at + 2]));
    let zeros = |start: usize| start..start + words[start..].iter().take_while(|word| **word == 0).count();
    let gap = (0..8).rev().map(zeros).max_by_key(ExactSizeIterator::len).unwrap_or_default();
    let holds_inet4 = gap == (0..6) || (gap == (0..5) && words[5] == 0xFFFF);
    for (at, word) in words.into_iter().enumerate() {
        if at == 6 && holds_inet4 {
            _ = write!(out, "{}", Ipv4Addr::from_bits(big_endian(&bytes[12..]) as u32));
            break;
        } else if !gap.contains(&at) {
            _ = write!(out, "{word:x}{}", if at < 7 { ":" } else { "" });
        } else if at == gap.start {
            out.extend_from_slice(if at == 0 { b"::" } else { b":" });
        }
    }
}
