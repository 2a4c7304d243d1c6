//! The arithmetic of the fields that fit a word, and their lanes in plain Rust.
//!
//! A transform is linear, so it does not matter which multiple of an element its word is: only factors are prepared.
#![allow(unsafe_code)]

use anylane_core::simd::Level;
use anylane_field::RawField;
use anylane_field::small::{Goldilocks, reduced};

use super::loops::Loops;

macro_rules! widest {
    ($field:ident, $level:ident) => {{
        #[cfg(target_arch = "x86_64")]
        if let Some(loops) = super::x86::loops($field, $level) {
            return loops;
        }
        let _ = $level;
        Box::new($field)
    }};
}

macro_rules! one_lane {
    () => {
        type Field = Self;
        const COUNT: usize = 1;

        #[inline(always)]
        fn field(self) -> Self {
            self
        }

        #[inline(always)]
        fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
            work()
        }

        #[inline(always)]
        fn splat(self, word: Self::Vector) -> Self::Vector {
            word
        }
    };
}

/// A factor, prepared for many products.
pub(crate) type Twiddle<W> = [W; 2];

pub(crate) trait Arithmetic: Copy + Send + Sync + 'static {
    type Word: Copy + Default + Send + Sync + 'static;

    /// Prepares an integer below the prime.
    fn twiddle(self, factor: u64) -> Twiddle<Self::Word>;
    fn product(self, a: Twiddle<Self::Word>, b: Twiddle<Self::Word>) -> Twiddle<Self::Word>;
    /// Whether it is the root of unity by which [`Lanes::shift`] multiplies.
    fn is_shift(_: Twiddle<Self::Word>) -> bool {
        false
    }
    /// The loops in the widest lanes of `level`.
    fn loops(self, level: Level) -> Box<dyn Loops<Self::Word>>;
}

/// The most lanes in a vector.
pub(super) const MOST_LANES: usize = 16;

/// Vectors of words. Given words below the prime, each operation gives such words.
///
/// # Safety
/// A `Vector` has the size and the valid bits of `[Word; COUNT]`, since loads and stores cast between the two.
pub(crate) unsafe trait Lanes: Copy + Send + Sync + 'static {
    type Field: Arithmetic;
    type Vector: Copy;
    const COUNT: usize;
    /// Whether it has a [`shift`](Self::shift).
    const SHIFTS: bool = false;

    fn field(self) -> Self::Field;
    /// Runs `work` compiled for these lanes.
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;
    fn splat(self, word: Word<Self>) -> Self::Vector;
    /// The product with a twiddle in each lane.
    fn turn(self, value: Self::Vector, twiddle: Twiddle<Self::Vector>) -> Self::Vector;
    /// `turn` by 1. Plonky3's words for Goldilocks may be above the prime, which only a butterfly's term must not be.
    #[inline(always)]
    fn settle(self, value: Self::Vector) -> Self::Vector {
        value
    }
    /// The product with a root of unity of order 4, for far less than `turn` takes.
    #[inline(always)]
    fn shift(self, value: Self::Vector) -> Self::Vector {
        value
    }
    /// `value + term` and `value - term`.
    fn butterfly(self, value: Self::Vector, term: Self::Vector) -> [Self::Vector; 2];
    /// Transposes the square of the first `COUNT` vectors.
    #[inline(always)]
    fn transpose(self, _: &mut [Self::Vector; MOST_LANES]) {}
}

pub(super) type Word<L> = <<L as Lanes>::Field as Arithmetic>::Word;

/// A prime of up to 31 bits. A twiddle is `w` and `floor(2^32 w / p)`, for Shoup's product.
#[derive(Clone, Copy)]
pub(crate) struct Shoup(pub u32);

impl Arithmetic for Shoup {
    type Word = u32;

    #[inline(always)]
    fn twiddle(self, factor: u64) -> Twiddle<u32> {
        [factor as u32, ((factor << 32) / u64::from(self.0)) as u32]
    }

    #[inline(always)]
    fn product(self, a: Twiddle<u32>, b: Twiddle<u32>) -> Twiddle<u32> {
        self.twiddle(self.turn(a[0], b).into())
    }

    fn loops(self, level: Level) -> Box<dyn Loops<u32>> {
        widest!(self, level)
    }
}

// SAFETY: it has one lane.
unsafe impl Lanes for Shoup {
    type Vector = u32;
    one_lane!();

    /// The quotient is at most 1 too small, so the difference is below `2p`.
    #[inline(always)]
    fn turn(self, value: u32, [factor, ratio]: Twiddle<u32>) -> u32 {
        let quotient = ((u64::from(value) * u64::from(ratio)) >> 32) as u32;
        reduced(value.wrapping_mul(factor).wrapping_sub(quotient.wrapping_mul(self.0)), self.0)
    }

    #[inline(always)]
    fn butterfly(self, value: u32, term: u32) -> [u32; 2] {
        [reduced(value + term, self.0), reduced(value + self.0 - term, self.0)]
    }
}

/// Goldilocks' prime. A twiddle is its Montgomery form, and the high half of that.
#[derive(Clone, Copy)]
pub(crate) struct Solinas;

impl Solinas {
    pub const PRIME: u64 = Goldilocks::MODULUS[0];
    /// 2^64 modulo the prime.
    pub const CARRY: u64 = Self::PRIME.wrapping_neg();

    /// `a - b`, where `b` is at most the prime.
    #[inline(always)]
    fn difference(a: u64, b: u64) -> u64 {
        let (difference, borrows) = a.overflowing_sub(b);
        difference.wrapping_sub(std::hint::select_unpredictable(borrows, Self::CARRY, 0))
    }
}

impl Arithmetic for Solinas {
    type Word = u64;

    fn twiddle(self, factor: u64) -> Twiddle<u64> {
        let [residue] = *Goldilocks::from(factor).residue();
        [residue, residue >> 32]
    }

    #[inline(always)]
    fn product(self, a: Twiddle<u64>, b: Twiddle<u64>) -> Twiddle<u64> {
        let residue = self.turn(a[0], b);
        [residue, residue >> 32]
    }

    /// Its Montgomery form is a power of two.
    #[inline(always)]
    fn is_shift([residue, _]: Twiddle<u64>) -> bool {
        residue == 1 << 16
    }

    fn loops(self, level: Level) -> Box<dyn Loops<u64>> {
        widest!(self, level)
    }
}

// SAFETY: it has one lane.
unsafe impl Lanes for Solinas {
    type Vector = u64;
    one_lane!();

    /// Montgomery's reduction. The prime's inverse modulo 2^64 is `1 + 2^32`, so the multiple of the prime that has the
    /// product's low word takes only shifts.
    #[inline(always)]
    fn turn(self, value: u64, [factor, _]: Twiddle<u64>) -> u64 {
        let product = u128::from(value) * u128::from(factor);
        let (multiple, carries) = (product as u64).overflowing_add((product as u64) << 32);
        Self::difference((product >> 64) as u64, multiple.wrapping_sub(multiple >> 32).wrapping_sub(carries.into()))
    }

    #[inline(always)]
    fn settle(self, value: u64) -> u64 {
        Self::difference(value, Self::PRIME)
    }

    #[inline(always)]
    fn butterfly(self, value: u64, term: u64) -> [u64; 2] {
        [Self::difference(value, Self::PRIME - term), Self::difference(value, term)]
    }
}
