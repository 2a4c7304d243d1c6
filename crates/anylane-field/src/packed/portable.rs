//! Eight lanes in plain Rust, on which tests run what is written for many lanes when the chip has only one.

use std::array::from_fn;

use super::{Butterflies, MOST_LANES, Packed};
use crate::algebra::{Algebra, Bundle, Prime, operators, select};
use crate::{Fp, Modulus};

/// An element in each lane.
#[derive(Clone, Copy)]
pub struct Portable<M: Modulus>([Fp<M>; MOST_LANES]);

operators! {
    impl<M: Modulus> Portable<M> {
        #[inline(never)]
        Add::add(self, other) = Self(self.0.zip(other.0, &mut |a, b| a + b));
        #[inline(never)]
        Sub::sub(self, other) = Self(self.0.zip(other.0, &mut |a, b| a - b));
        #[inline(never)]
        Mul::mul(self, other) = Self(self.0.zip(other.0, &mut |a, b| a * b));
        Neg::neg(self) = Self::splat(Fp::ZERO) - self;
    }
}

impl<M: Modulus> Bundle for Portable<M> {
    type Prime = Self;

    fn zip(self, other: Self, function: &mut impl FnMut(Self, Self) -> Self) -> Self {
        function(self, other)
    }
}

impl<M: Modulus> Algebra for Portable<M> {
    type Scalar = Fp<M>;

    fn splat(value: Fp<M>) -> Self {
        Self([value; _])
    }

    fn from_coefficients(mut coefficient: impl FnMut(usize) -> Self) -> Self {
        coefficient(0)
    }

    fn coefficient(self, _: usize) -> Self {
        self
    }

    fn zeros(self) -> u8 {
        self.0.iter().rfold(0, |bits, value| bits << 1 | u8::from(value.is_zero()))
    }
}

impl<M: Modulus> Prime for Portable<M> {
    type Mask = u8;

    #[inline(never)]
    fn select(mask: u8, then: Self, otherwise: Self) -> Self {
        Self(from_fn(|lane| if mask >> lane & 1 == 1 { then.0[lane] } else { otherwise.0[lane] }))
    }

    fn branch<T: Bundle<Prime = Self>>(mask: u8, then: impl FnOnce() -> T, otherwise: impl FnOnce() -> T) -> T {
        select(mask, then(), otherwise())
    }
}

impl<M: Modulus> Butterflies for Portable<M> {
    super::butterflies::always_reduced!();

    type Twiddle = Fp<M>;

    fn twiddle(factor: Fp<M>) -> Fp<M> {
        factor
    }

    fn turn(value: &Self, twiddle: &Fp<M>) -> Self {
        *value * Self::splat(*twiddle)
    }
}

/// The factor of a scaled element is -1, so that mixing the two forms shows.
impl<M: Modulus> Packed for Portable<M> {
    const LANES: usize = MOST_LANES;
    const FEWEST: usize = 1;

    fn vectorize<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    fn load_scaled(values: &[Fp<M>]) -> Self {
        -Self::load(values)
    }

    fn gather_scaled(rows: [&Fp<M>; MOST_LANES]) -> Self {
        -Self(rows.map(|&row| row))
    }

    fn store_scaled(self, values: &mut [Fp<M>]) {
        (-self).store(values);
    }

    fn load(values: &[Fp<M>]) -> Self {
        Self(from_fn(|lane| values[lane]))
    }

    fn store(self, values: &mut [Fp<M>]) {
        values[..MOST_LANES].copy_from_slice(&self.0);
    }

    fn to_bits(mask: u8) -> u32 {
        mask.into()
    }

    fn from_bits(bits: u32) -> u8 {
        bits as u8
    }
}
