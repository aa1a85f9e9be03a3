//! Compares 64 bytes at a time, giving one bit for each, with the widest instructions at hand.

/// A set of instructions. Holding one proves that the processor has it.
pub(super) trait Simd: Copy {
    fn equal(self, bytes: &[u8; 64], byte: u8) -> u64;

    fn at_most(self, bytes: &[u8; 64], byte: u8) -> u64;

    /// Sets each bit that has an odd number of set bits at or below it.
    #[inline(always)]
    fn parity(self, bits: u64) -> u64 {
        [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
    }

    /// Writes the place of each set bit, plus `base`, at the start of `out`, and says how many there
    /// are. Writing `STEP` of them whether or not there are so many costs less than a branch that
    /// cannot be predicted.
    #[inline(always)]
    fn places<const STEP: usize>(self, mut bits: u64, base: u32, out: &mut [u32; 64]) -> usize {
        let count = bits.count_ones() as usize;
        for step in out.as_chunks_mut::<STEP>().0 {
            for place in step {
                *place = base + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
        count
    }
}

/// The place of each set bit.
#[inline(always)]
pub(super) fn set_bits(bits: u64) -> impl Iterator<Item = usize> {
    let nonzero = |bits: u64| Some(bits).filter(|bits| *bits != 0);
    std::iter::successors(nonzero(bits), move |bits| nonzero(bits & (bits - 1)))
        .map(|bits| bits.trailing_zeros() as usize)
}

pub(super) enum Best {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    Portable(Portable),
}

impl Best {
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(best) = x86::Avx512::detect().map(Self::Avx512).or_else(|| x86::Avx2::detect().map(Self::Avx2)) {
            return best;
        }
        Self::Portable(Portable)
    }
}

/// Evaluates the expression with the best [`Simd`]. What it calls with that must be
/// `#[inline(always)]`, or it is compiled without those instructions.
macro_rules! with_simd {
    (|$simd:ident| $body:expr) => {
        match $crate::files::text::simd::Best::detect() {
            #[cfg(target_arch = "x86_64")]
            $crate::files::text::simd::Best::Avx512($simd) => $simd.enter(
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::files::text::simd::Best::Avx2($simd) => $simd.enter(
                #[inline(always)]
                || $body,
            ),
            $crate::files::text::simd::Best::Portable($simd) => $body,
        }
    };
}
pub(super) use with_simd;

/// The 64 bytes from `at` on. Past the end they are `0x80`, which no scan looks for.
#[inline(always)]
pub(super) fn window<'a>(bytes: &'a [u8], at: usize, spare: &'a mut [u8; 64]) -> &'a [u8; 64] {
    #[cold]
    fn pad<'a>(rest: &[u8], spare: &'a mut [u8; 64]) -> &'a [u8; 64] {
        spare.fill(0x80);
        spare[..rest.len()].copy_from_slice(rest);
        spare
    }
    let rest = bytes.get(at..).unwrap_or_default();
    rest.first_chunk().unwrap_or_else(|| pad(rest, spare))
}

/// Written so that the compiler can use whatever vectors the target always has.
#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Portable {
    #[inline(always)]
    fn bits(bytes: &[u8; 64], holds: impl Fn(u8) -> bool) -> u64 {
        let flags = bytes.map(|byte| u8::from(holds(byte)));
        // The product gathers the low bit of each byte in its top byte.
        let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        flags.as_chunks().0.iter().rev().fold(0, |bits, flags| bits << 8 | gather(flags))
    }
}

impl Simd for Portable {
    #[inline(always)]
    fn equal(self, bytes: &[u8; 64], byte: u8) -> u64 {
        Self::bits(bytes, |found| found == byte)
    }

    #[inline(always)]
    fn at_most(self, bytes: &[u8; 64], byte: u8) -> u64 {
        Self::bits(bytes, |found| found <= byte)
    }
}

#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "instructions that are detected at run time cannot be called safely")]
pub(super) mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::Simd;

    macro_rules! instructions {
        ($name:ident: $($feature:tt),*) => {
            #[derive(Clone, Copy)]
            pub struct $name(());

            impl $name {
                #[inline]
                pub fn detect() -> Option<Self> {
                    ($(is_x86_feature_detected!($feature))&&*).then_some(Self(()))
                }

                #[inline(always)]
                pub fn enter<T>(self, work: impl FnOnce() -> T) -> T {
                    $(#[target_feature(enable = $feature)])*
                    fn enabled<T>(work: impl FnOnce() -> T) -> T {
                        work()
                    }
                    // SAFETY: `self` comes from `detect`, which found these features.
                    unsafe { enabled(work) }
                }
            }
        };
    }

    instructions!(Avx2: "avx2", "bmi1", "bmi2", "lzcnt", "popcnt", "pclmulqdq");
    instructions!(Avx512: "avx512bw", "avx512vbmi2", "avx2", "bmi1", "bmi2", "lzcnt", "popcnt", "pclmulqdq");

    impl Avx2 {
        #[inline(always)]
        fn compare<const AT_MOST: bool>(self, bytes: &[u8; 64], byte: u8) -> u64 {
            // SAFETY: `self` proves AVX2, and any 64 bytes are two vectors.
            unsafe {
                let (byte, mut bits) = (_mm256_set1_epi8(byte as i8), 0);
                for (half, shift) in transmute::<[u8; 64], [__m256i; 2]>(*bytes).into_iter().zip([0, 32]) {
                    let wanted = if AT_MOST { _mm256_min_epu8(half, byte) } else { byte };
                    bits |= u64::from(_mm256_movemask_epi8(_mm256_cmpeq_epi8(half, wanted)) as u32) << shift;
                }
                bits
            }
        }
    }

    impl Simd for Avx2 {
        #[inline(always)]
        fn equal(self, bytes: &[u8; 64], byte: u8) -> u64 {
            self.compare::<false>(bytes, byte)
        }

        #[inline(always)]
        fn at_most(self, bytes: &[u8; 64], byte: u8) -> u64 {
            self.compare::<true>(bytes, byte)
        }

        #[inline(always)]
        fn parity(self, bits: u64) -> u64 {
            // SAFETY: `self` proves carry-less multiplication.
            unsafe {
                _mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1), 0)) as u64
            }
        }
    }

    impl Simd for Avx512 {
        #[inline(always)]
        fn equal(self, bytes: &[u8; 64], byte: u8) -> u64 {
            // SAFETY: `self` proves AVX-512, and the load stays within `bytes`.
            unsafe { _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(bytes.as_ptr().cast()), _mm512_set1_epi8(byte as i8)) }
        }

        #[inline(always)]
        fn at_most(self, bytes: &[u8; 64], byte: u8) -> u64 {
            // SAFETY: `self` proves AVX-512, and the load stays within `bytes`.
            unsafe { _mm512_cmple_epu8_mask(_mm512_loadu_si512(bytes.as_ptr().cast()), _mm512_set1_epi8(byte as i8)) }
        }

        #[inline(always)]
        fn parity(self, bits: u64) -> u64 {
            Avx2(()).parity(bits)
        }

        #[inline(always)]
        fn places<const STEP: usize>(self, bits: u64, base: u32, out: &mut [u32; 64]) -> usize {
            let count = bits.count_ones() as usize;
            // SAFETY: `self` proves AVX-512 with VBMI2, and any bits are a vector or an array of integers.
            unsafe {
                let all = transmute::<[u8; 64], __m512i>(std::array::from_fn(|place| place as u8));
                let mut places = _mm512_maskz_compress_epi8(bits, all);
                for (at, step) in out.as_chunks_mut().0.iter_mut().enumerate() {
                    let first = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(places));
                    *step = transmute::<__m512i, [u32; 16]>(_mm512_add_epi32(first, _mm512_set1_epi32(base as i32)));
                    if count <= at * 16 + 16 {
                        break;
                    }
                    places = _mm512_alignr_epi32(places, places, 4);
                }
            }
            count
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::files::text::tests::seeded;

    fn check(simd: impl Simd, bytes: &[u8; 64], byte: u8) {
        let bits = |holds: &dyn Fn(usize) -> bool| (0..64).filter(|at| holds(*at)).map(|at| 1 << at).sum::<u64>();
        assert_eq!(simd.equal(bytes, byte), bits(&|at| bytes[at] == byte));
        let low = simd.at_most(bytes, byte);
        assert_eq!(low, bits(&|at| bytes[at] <= byte));
        assert_eq!(simd.parity(low), bits(&|at| (low << (63 - at)).count_ones() % 2 == 1));
        let expected: Vec<_> = (0..64).filter(|at| low >> at & 1 == 1).collect();
        assert_eq!(set_bits(low).collect::<Vec<_>>(), expected);
        let mut places = [0; 64];
        let count = simd.places::<4>(low, 100, &mut places);
        assert!(places[..count].iter().map(|place| *place as usize - 100).eq(expected));
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn every_instruction_set_equals_a_loop(bytes: [u8; 64], chosen in 0..64_usize) {
            check(Portable, &bytes, bytes[chosen]);
            #[cfg(target_arch = "x86_64")]
            {
                x86::Avx2::detect().into_iter().for_each(|simd| check(simd, &bytes, bytes[chosen]));
                x86::Avx512::detect().into_iter().for_each(|simd| check(simd, &bytes, bytes[chosen]));
            }
        }
    }
}
