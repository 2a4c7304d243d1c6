//! The dot products of int8 GEMM: each 32-bit lane accumulates the products of a few narrow integers.

use super::Simd;

/// What each 32-bit word of the two operands holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terms {
    /// Two `i16` in both.
    Halves,
    /// Four `u8` in the first, and four `i8` in the second.
    MixedBytes,
    /// Four `i8` in both.
    SignedBytes,
}

/// A proof that the CPU has one dot-product instruction. Each is exact, and wraps at 32 bits.
pub trait Dot: Copy + Send + Sync {
    /// One register of words.
    type Words: Copy;
    /// The floats of the same instruction set.
    type Floats: Simd;
    /// What an operand's word holds.
    const TERMS: Terms;
    /// The number of words in a register.
    const COUNT: usize = size_of::<Self::Words>() / 4;

    /// The token for floats.
    fn floats(self) -> Self::Floats;
    /// As [`Simd::vectorize`].
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;
    /// `word` in every lane.
    fn splat(self, word: u32) -> Self::Words;
    /// Adds to each lane of `sums` the products of that lane's terms.
    fn dot(self, sums: Self::Words, a: Self::Words, b: Self::Words) -> Self::Words;
}

/// Work that is generic over the dot-product instruction.
pub trait DotTask {
    /// What the work gives.
    type Output;
    /// Does the work with `dot`.
    fn run<D: Dot>(self, dot: D) -> Self::Output;
}
