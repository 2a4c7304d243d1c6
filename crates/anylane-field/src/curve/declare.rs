//! The macro that declares a curve, and what it checks while compiling.

use crate::limbs::{self, Integer, widen};
use crate::{Extension, Fp, Fp2, Modulus, Montgomery};

/// Declares a group of prime order on the curve `y^2 = x^3 + a * x + b`: a type `Name` that implements
/// [`Curve`](crate::curve::Curve), and whose points are `Affine<Name>` and `Projective<Name>`.
///
/// `base` is the field of the coordinates, from `prime_field!` or `quadratic_extension!`. `scalar` is the prime field
/// whose modulus is the order of the generator. A constant is text, as [`Fp::constant`] reads it, and over an
/// extension it is `[c0, c1]`. The module `anylane::curve` has an example of each.
///
/// Compiling fails if the curve is singular or the generator is not on it. If the generator has another order,
/// the first MSM or decoding on the curve is an error.
///
/// A point's subgroup is checked by multiplying it by the order, whose square must not divide the number of points.
/// Over a prime field the check is free where Hasse's bound leaves no room for a cofactor.
///
/// Points are encoded as in SEC 1: the byte 2 or 3, for an even or odd `y`, and `x`; or 4, `x` and `y`. The identity
/// is read from one zero byte, and from the array of zeros that it is written as. Over an extension, which SEC 1 does
/// not cover, `c1` comes before `c0`, and `y` is odd if `c0` is, or if that is zero and `c1` is odd.
#[macro_export]
macro_rules! weierstrass_curve {
    (
        $(#[$attribute:meta])* $visibility:vis $name:ident,
        base = $base:ty, scalar = $scalar:ty, a = $a:expr, b = $b:expr, generator = ($x:expr, $y:expr $(,)?) $(,)?
    ) => {
        $crate::declare_curve!(
            $(#[$attribute])* $visibility $name,
            base = $base, scalar = $scalar, a = $a, b = $b, generator = ($x, $y), encoding = Sec1
        );
    };
}

/// As `weierstrass_curve!`, with a choice of encoding and of the subgroup's test.
#[doc(hidden)]
#[macro_export]
macro_rules! declare_curve {
    (
        $(#[$attribute:meta])* $visibility:vis $name:ident,
        base = $base:ty, scalar = $scalar:ty, a = $a:expr, b = $b:expr, generator = ($x:expr, $y:expr $(,)?),
        encoding = $encoding:ident $(, contains = $contains:path)?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $visibility enum $name {}

        impl $crate::curve::Curve for $name {
            type Base = $base;
            type Order = <$scalar as $crate::algebra::Field>::Modulus;
            type Compressed = [u8; $crate::curve::Encoding::$encoding.len::<$base>(true)];
            type Uncompressed = [u8; $crate::curve::Encoding::$encoding.len::<$base>(false)];

            const A: $base = <$base>::constant($a);
            const B: $base = <$base>::constant($b);
            const A_IS_ZERO: bool = Self::A.equals(&<$base>::ZERO);
            const GENERATOR: [$base; 2] = [<$base>::constant($x), <$base>::constant($y)];
            const NAME: &'static str = stringify!($name);
            const ENCODING: $crate::curve::Encoding = $crate::curve::Encoding::$encoding;

            $(#[inline(always)]
            fn contains<L: $crate::curve::multiples::Lanes<Scalar = $base>>(
                point: $crate::curve::Projective<Self, L>,
            ) -> $crate::algebra::Mask<L> {
                $contains(point)
            })?
        }

        const _: () = $crate::curve::declare::check(
            <$name as $crate::curve::Curve>::A.to_constant(),
            <$name as $crate::curve::Curve>::B.to_constant(),
            <$name as $crate::curve::Curve>::GENERATOR[0].to_constant(),
            <$name as $crate::curve::Curve>::GENERATOR[1].to_constant(),
        );
    };
}

/// An element of either kind of field, for `const` code, which cannot call a trait's methods.
#[derive(Clone, Copy)]
pub struct Constant {
    field: &'static Montgomery,
    non_residue: Integer,
    coefficients: [Integer; 2],
}

impl<M: Modulus> Fp<M> {
    #[doc(hidden)]
    pub const fn to_constant(self) -> Constant {
        let (zero, residue) = (widen(&[]), widen(limbs::as_slice(self.residue())));
        Constant { field: M::FIELD, non_residue: zero, coefficients: [residue, zero] }
    }
}

impl<E: Extension> Fp2<E> {
    #[doc(hidden)]
    pub const fn to_constant(self) -> Constant {
        Constant {
            field: E::Modulus::FIELD,
            non_residue: E::NON_RESIDUE.to_constant().coefficients[0],
            coefficients: [self.c0.to_constant().coefficients[0], self.c1.to_constant().coefficients[0]],
        }
    }
}

impl Constant {
    const fn plus(self, other: Self) -> Self {
        let ([a0, a1], [b0, b1]) = (self.coefficients, &other.coefficients);
        Self { coefficients: [self.field.sum(a0, b0), self.field.sum(a1, b1)], ..self }
    }

    const fn times(self, other: Self) -> Self {
        let (field, [a0, a1], [b0, b1]) = (self.field, &self.coefficients, &other.coefficients);
        let c0 = field.sum(field.product(a0, b0), &field.product(&field.product(a1, b1), &self.non_residue));
        Self { coefficients: [c0, field.sum(field.product(a0, b1), &field.product(a1, b0))], ..self }
    }

    const fn integer(self, value: u64) -> Self {
        Self { coefficients: [self.field.product(&self.field.radix, &widen(&[value])), widen(&[])], ..self }
    }

    const fn equals(self, other: Self) -> bool {
        let ([a0, a1], [b0, b1]) = (&self.coefficients, &other.coefficients);
        limbs::is_equal(a0, b0) && limbs::is_equal(a1, b1)
    }
}

/// Checks what `weierstrass_curve!` was given. It panics only while compiling.
pub const fn check(a: Constant, b: Constant, x: Constant, y: Constant) {
    let zero = a.integer(0);
    let discriminant = a.integer(4).times(a).times(a).times(a).plus(b.integer(27).times(b).times(b));
    assert!(!discriminant.equals(zero), "the curve is singular");
    assert!(y.times(y).equals(x.times(x).plus(a).times(x).plus(b)), "the generator is not on the curve");
    assert!(!y.equals(zero), "the generator has order 2");
}
