//! Short Weierstrass curves.

pub mod bls12_381;
pub mod bn254;
mod formulas;
mod point;

use std::fmt::Debug;
use std::hash::Hash;

use crate::Modulus;
use crate::algebra::Field;
pub use formulas::{Affine, Projective};

/// A group of prime order on the curve `y^2 = x^3 + a * x + b`. Only `weierstrass_curve!` implements it.
pub trait Curve: Copy + Eq + Hash + Debug + Send + Sync + 'static {
    /// The field of the coordinates.
    type Base: Field;
    /// The order of the group: its scalars are `Fp<Self::Order>`.
    type Order: Modulus;

    /// `a`.
    const A: Self::Base;
    /// `b`.
    const B: Self::Base;
    #[doc(hidden)]
    const A_IS_ZERO: bool;
    #[doc(hidden)]
    const GENERATOR: [Self::Base; 2];
    #[doc(hidden)]
    const NAME: &'static str;
}

/// Declares a curve.
#[macro_export]
macro_rules! weierstrass_curve {
    (
        $(#[$attribute:meta])* $visibility:vis $name:ident,
        base = $base:ty, scalar = $scalar:ty, a = $a:expr, b = $b:expr, generator = ($x:expr, $y:expr $(,)?) $(,)?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $visibility enum $name {}

        impl $crate::curve::Curve for $name {
            type Base = $base;
            type Order = <$scalar as $crate::algebra::Field>::Modulus;

            const A: $base = <$base>::constant($a);
            const B: $base = <$base>::constant($b);
            const A_IS_ZERO: bool = Self::A.equals(&<$base>::ZERO);
            const GENERATOR: [$base; 2] = [<$base>::constant($x), <$base>::constant($y)];
            const NAME: &'static str = stringify!($name);
        }
    };
}
