//! Butterflies with lazy reduction, which reduce as late as each kind of lane allows.

use crate::algebra::Algebra;
use crate::{Fp, Modulus};

/// Elements whose sums may be left unreduced.
///
/// A *term* is what [`turn`](Self::turn) gives, or the sum of two values from [`loosen`](Self::loosen), or one. A loose
/// value is one from `loosen`, plus or minus at most three terms.
pub trait Butterflies: Algebra {
    /// An element in each lane, perhaps unreduced.
    type Loose: Copy;
    /// One element, prepared as a factor.
    type Twiddle: Copy + Send + Sync + 'static;

    /// Prepares `factor`, for a few products.
    fn twiddle(factor: Self::Scalar) -> Self::Twiddle;

    /// The same elements, at no cost.
    fn loosen(self) -> Self::Loose;

    /// Reduces `value`, for far less than a product.
    fn settle(value: Self::Loose) -> Self;

    /// `value * twiddle`.
    fn turn(value: &Self::Loose, twiddle: &Self::Twiddle) -> Self::Loose;

    /// `value + term` and `value - term`.
    fn butterfly(value: Self::Loose, term: Self::Loose) -> [Self::Loose; 2];
}

/// All of [`Butterflies`] but its products, for lanes that leave nothing unreduced.
macro_rules! always_reduced {
    () => {
        type Loose = Self;

        #[inline(always)]
        fn loosen(self) -> Self {
            self
        }

        #[inline(always)]
        fn settle(value: Self) -> Self {
            value
        }

        #[inline(always)]
        fn butterfly(value: Self, term: Self) -> [Self; 2] {
            [value + term, value - term]
        }
    };
}
pub(super) use always_reduced;

impl<M: Modulus> Butterflies for Fp<M> {
    always_reduced!();

    type Twiddle = Fp<M>;

    fn twiddle(factor: Fp<M>) -> Fp<M> {
        factor
    }

    #[inline(always)]
    fn turn(value: &Self, twiddle: &Self) -> Self {
        Self::from_residue(M::FIELD.multiply(twiddle.residue(), value.residue()))
    }
}
