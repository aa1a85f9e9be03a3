//! Lines, as an editor counts them: each ends in LF, CRLF or a lone CR.

use super::simd::{Simd, window, with_simd};

/// How many lines end in `bytes`.
pub(super) fn count(bytes: &[u8]) -> u64 {
    before(bytes, std::iter::once(bytes.len()))[0].into()
}

/// How many lines end before each of `offsets`, which are in order.
pub(super) fn before(bytes: &[u8], offsets: impl ExactSizeIterator<Item = usize>) -> Vec<u32> {
    with_simd!(|simd| {
        let mut counts = Vec::with_capacity(offsets.len());
        let (mut spare, mut next, mut passed, mut ends, mut after_return) = ([0; 64], 0, 0, 0_u64, 0);
        for offset in offsets {
            while next <= offset {
                let window = window(bytes, next, &mut spare);
                let returns = simd.equal(window, b'\r');
                passed += ends.count_ones();
                ends = returns | simd.equal(window, b'\n') & !(returns << 1 | after_return);
                (next, after_return) = (next + 64, returns >> 63);
            }
            counts.push(passed + (ends & ((1 << (offset % 64)) - 1)).count_ones());
        }
        counts
    })
}

/// `bytes` without a last CR, which may be half of a CRLF.
pub(super) fn settled(bytes: &[u8]) -> &[u8] {
    bytes.strip_suffix(b"\r").unwrap_or(bytes)
}

/// Where each whole line ends, past its line break.
pub(super) fn ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr2_iter(b'\n', b'\r', settled(bytes)).filter(|at| !bytes[*at..].starts_with(b"\r\n")).map(|at| at + 1)
}
