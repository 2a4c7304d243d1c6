//! The signed gadget decomposition of a point of the torus, on the host and in kernels.

use anylane_kernel::lang::Val;

/// 32 bits that wrap.
pub(crate) trait Torus: Copy + From<u32> {
    fn plus(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn shl(self, bits: u32) -> Self;
    /// The arithmetic shift, which keeps the sign.
    fn sar(self, bits: u32) -> Self;

    /// Negated if the top bit of `sign` is set.
    #[inline(always)]
    fn signed_by(self, sign: Self) -> Self {
        self.plus(sign.sar(31)).xor(sign.sar(31))
    }
}

impl Torus for u32 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self ^ other
    }

    #[inline(always)]
    fn shl(self, bits: u32) -> Self {
        self.wrapping_shl(bits)
    }

    #[inline(always)]
    fn sar(self, bits: u32) -> Self {
        self.cast_signed().wrapping_shr(bits).cast_unsigned()
    }
}

impl Torus for Val<u32> {
    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn xor(self, other: Self) -> Self {
        self ^ other
    }

    fn shl(self, bits: u32) -> Self {
        self << bits
    }

    fn sar(self, bits: u32) -> Self {
        (self.cast::<i32>() >> bits).cast()
    }
}

/// A decomposition into `levels` digits of base `2^bits`, from the top.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Gadget {
    pub bits: u32,
    pub levels: u32,
    /// The top bit of each digit.
    signs: u32,
}

impl Gadget {
    pub const fn new(bits: u32, levels: u32) -> Self {
        let ones = ((1 << (bits * levels)) - 1) / ((1 << bits) - 1);
        Self { bits, levels, signs: ones << (31 - bits * (levels - 1)) }
    }

    /// What a digit of 1 stands for.
    pub fn weight(self, level: usize) -> u32 {
        1 << (32 - self.bits * (level as u32 + 1))
    }

    /// `x`, rounded, with each digit in its own bits. They lie from minus half the base to below half of it.
    #[inline(always)]
    pub fn recode<T: Torus>(self, x: T) -> T {
        x.plus(self.signs.wrapping_add(1 << (31 - self.bits * self.levels)).into()).xor(self.signs.into())
    }

    #[inline(always)]
    pub fn digit<T: Torus>(self, recoded: T, level: u32) -> T {
        recoded.shl(self.bits * level).sar(32 - self.bits)
    }

    /// The digits of `x`. An odd `x` is decomposed as its negation is, so that their mean is zero: that of minus a half
    /// would give each key a bias of its own.
    #[inline(always)]
    pub fn unbiased_digits<T: Torus>(self, x: T) -> impl Iterator<Item = T> {
        let (sign, recoded) = (x.shl(31), self.recode(x.signed_by(x.shl(31))));
        (0..self.levels).map(move |level| self.digit(recoded, level).signed_by(sign))
    }

    pub fn digit_variance(self) -> f64 {
        (4f64.powi(self.bits as i32) + 2.0) / 12.0
    }

    /// On a torus of length 1.
    pub fn rounding_variance(self) -> f64 {
        0.25f64.powi((self.bits * self.levels) as i32) / 12.0
    }
}
