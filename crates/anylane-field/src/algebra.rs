//! The traits over which formulas are written. A scalar, eight SIMD lanes and a traced value all implement them.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::{Add, BitAnd, BitOr, Mul, Neg, Not, Sub};

use crate::{Fp, Modulus, limbs};

/// A value that is made of elements of one prime field, in one kind of lane.
pub trait Bundle: Copy {
    /// Such an element.
    type Prime: Prime;

    /// Applies `function` to each pair of elements, in order.
    fn zip(self, other: Self, function: &mut impl FnMut(Self::Prime, Self::Prime) -> Self::Prime) -> Self;
}

impl<T: Bundle, const N: usize> Bundle for [T; N] {
    type Prime = T::Prime;

    #[inline(always)]
    fn zip(mut self, other: Self, function: &mut impl FnMut(T::Prime, T::Prime) -> T::Prime) -> Self {
        for index in 0..N {
            self[index] = self[index].zip(other[index], function);
        }
        self
    }
}

/// A boolean for each lane of `T`.
pub type Mask<T> = <<T as Bundle>::Prime as Prime>::Mask;

/// An element of a field in each lane.
pub trait Algebra: Bundle + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self> {
    /// What one lane holds.
    type Scalar: Field;

    /// `value` in every lane.
    fn splat(value: Self::Scalar) -> Self;

    /// The element with these coefficients over the prime field, from the constant one up.
    fn from_coefficients(coefficient: impl FnMut(usize) -> Self::Prime) -> Self;

    /// One of the [`Field::DEGREE`] coefficients.
    fn coefficient(self, index: usize) -> Self::Prime;

    /// The lanes in which it is zero.
    fn zeros(self) -> Mask<Self>;

    /// `self * self`.
    #[inline(always)]
    fn square(self) -> Self {
        self * self
    }

    /// `*self * *other`, with no copy of an operand that lies in memory.
    #[inline(always)]
    fn times(&self, other: &Self) -> Self {
        *self * *other
    }

    /// `self + self`.
    #[inline(always)]
    fn double(self) -> Self {
        self + self
    }

    /// `self - other`, or `-self - other` in the lanes of `negated`. It may be left unreduced, so it serves only as
    /// one factor of a product.
    #[inline(always)]
    fn loose_difference(self, negated: Option<Mask<Self>>, other: Self) -> Self {
        negate_where(negated, self) - other
    }
}

/// An element of a prime field in each lane, with the ways of choosing between lanes.
pub trait Prime: Algebra<Prime = Self> {
    /// A boolean for each lane.
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;

    /// See [`select`].
    fn select(mask: Self::Mask, then: Self, otherwise: Self) -> Self;

    /// See [`branch`].
    fn branch<T: Bundle<Prime = Self>>(mask: Self::Mask, then: impl FnOnce() -> T, otherwise: impl FnOnce() -> T) -> T;

    /// Evaluates a formula of several operations. Lanes for which it would be long code in line make it a call.
    #[inline(always)]
    fn out_of_line<R>(formula: impl FnOnce() -> R) -> R {
        formula()
    }

    /// The product of two complex numbers, where these lanes have a faster way than three products. Lanes with a
    /// [`loose_difference`](Algebra::loose_difference) of their own must have one, which takes such a factor.
    #[inline(always)]
    fn complex_product(_: [&Self; 2], _: [&Self; 2]) -> Option<[Self; 2]> {
        None
    }
}

/// `-value` in the lanes of `mask`, and `value` in the others.
#[inline(always)]
pub(crate) fn negate_where<A: Algebra>(mask: Option<Mask<A>>, value: A) -> A {
    match mask {
        Some(mask) => select(mask, -value, value),
        None => value,
    }
}

/// `then` in the lanes of `mask`, and `otherwise` in the others.
#[inline(always)]
pub fn select<T: Bundle>(mask: Mask<T>, then: T, otherwise: T) -> T {
    zip(
        then,
        otherwise,
        #[inline(always)]
        |then, otherwise| T::Prime::select(mask, then, otherwise),
    )
}

/// [`Bundle::zip`], where the closure can be marked for inlining.
#[inline(always)]
pub fn zip<T: Bundle>(a: T, b: T, mut function: impl FnMut(T::Prime, T::Prime) -> T::Prime) -> T {
    a.zip(b, &mut function)
}

/// As [`select`], where a side that no lane takes is not computed.
#[inline(always)]
pub fn branch<T: Bundle>(mask: Mask<T>, then: impl FnOnce() -> T, otherwise: impl FnOnce() -> T) -> T {
    T::Prime::branch(mask, then, otherwise)
}

/// [`Fp`] or [`Fp2`](crate::Fp2), with `+`, `-`, `*`, `square` and `double`. It is the bound on a curve's `Base`; do not
/// implement it.
pub trait Field:
    Algebra<Scalar = Self, Prime = Fp<<Self as Field>::Modulus>> + Eq + Hash + Debug + Default + Send + Sync + 'static
{
    /// The characteristic.
    type Modulus: Modulus;
    /// This field in the lanes of `P`.
    #[doc(hidden)]
    type Over<P: Prime<Scalar = Fp<Self::Modulus>>>: Algebra<Scalar = Self, Prime = P>;

    /// The number of coefficients over the prime field.
    const DEGREE: usize;
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;

    /// One of the coefficients, from the constant one up.
    fn coefficient_ref(&self, index: usize) -> &Fp<Self::Modulus>;

    /// `1 / self`, unless it is zero.
    fn inverse(self) -> Option<Self>;

    /// One of the square roots, if there are any.
    fn sqrt(self) -> Option<Self>;
}

/// `base` to the power `exponent`, by sliding-window exponentiation.
#[inline(always)]
pub fn power<A: Algebra>(base: A, exponent: &[u64]) -> A {
    const WIDEST: usize = 4;
    let mut bit = limbs::bit_len(exponent);
    let width = if bit > 32 { WIDEST } else { 1 };
    let (mut odd_powers, square) = ([base; 1 << (WIDEST - 1)], base.square());
    for index in 1..1 << (width - 1) {
        odd_powers[index] = odd_powers[index - 1] * square;
    }
    let mut power: Option<A> = None;
    while bit > 0 {
        let longest = if limbs::bits(exponent, bit - 1, 1) == 1 { width.min(bit) } else { 1 };
        let window = limbs::bits(exponent, bit - longest, longest);
        let zeros = (window.trailing_zeros() as usize).min(longest - 1);
        let odd_power = odd_powers[(window >> zeros) as usize / 2];
        bit -= longest - zeros;
        power = Some(match power {
            None => odd_power,
            Some(mut power) => {
                for _ in zeros..longest {
                    power = power.square();
                }
                if window == 0 { power } else { power * odd_power }
            }
        });
    }
    power.unwrap_or(A::splat(A::Scalar::ONE))
}

/// [`power`], compiled once for each field.
#[inline(never)]
pub(crate) fn power_on_host<F: Field>(base: F, exponent: &[u64]) -> F {
    power(base, exponent)
}

/// Montgomery's batch inversion, at three products an element and one inversion for every 256. Zeros stay zero.
#[inline(always)]
pub(crate) fn invert_all<F: Field>(values: &mut [F]) {
    const BATCH: usize = 256;
    let mut before = Vec::with_capacity(values.len().min(BATCH));
    for values in values.chunks_mut(BATCH) {
        let mut product = F::ONE;
        for &value in &*values {
            before.push(product);
            product = select(value.zeros(), product, product * value);
        }
        let mut inverse = product.inverse().unwrap_or_default();
        for (value, before) in values.iter_mut().zip(before.drain(..)).rev() {
            [*value, inverse] = select(value.zeros(), [*value, inverse], [inverse * before, inverse * *value]);
        }
    }
}

/// Implements operators of `std::ops` for a type, from a table of their methods.
macro_rules! operators {
    (impl<$($parameter:ident: $bound:path),*> $type:ty {}) => {};
    (impl<$($parameter:ident: $bound:path),*> $type:ty {
        $(#[$attribute:meta])* $trait:ident::$method:ident($this:ident $(, $other:ident)?) = $result:expr;
        $($rest:tt)*
    }) => {
        impl<$($parameter: $bound),*> std::ops::$trait for $type {
            type Output = Self;

            $(#[$attribute])*
            fn $method($this $(, $other: Self)?) -> Self {
                $result
            }
        }

        $crate::algebra::operators!(impl<$($parameter: $bound),*> $type { $($rest)* });
    };
}
pub(crate) use operators;

/// The operators and methods that every field on the host has, from its [`Field`] implementation.
macro_rules! host_field {
    ($name:ident<$parameter:ident: $bound:ident>) => {
        impl<$parameter: $bound> $name<$parameter> {
            /// Whether it is zero.
            #[inline]
            pub fn is_zero(self) -> bool {
                self == Self::ZERO
            }

            /// `self * self`.
            #[inline]
            #[must_use]
            pub fn square(self) -> Self {
                Algebra::square(self)
            }

            /// `self + self`.
            #[inline]
            #[must_use]
            pub fn double(self) -> Self {
                Algebra::double(self)
            }

            /// `self` to a power, which is given in 64-bit limbs from the lowest up. Zero to the power 0 is 1.
            #[must_use]
            pub fn pow(self, exponent: impl AsRef<[u64]>) -> Self {
                $crate::algebra::power_on_host(self, exponent.as_ref())
            }

            /// `1 / self`, unless it is zero.
            pub fn inverse(self) -> Option<Self> {
                Field::inverse(self)
            }

            /// Replaces each element by its inverse, at about three products each. Zeros stay zero.
            pub fn invert_all(values: &mut [Self]) {
                $crate::algebra::invert_all(values);
            }

            /// One of the square roots, if there are any.
            pub fn sqrt(self) -> Option<Self> {
                Field::sqrt(self)
            }
        }

        impl<$parameter: $bound> Default for $name<$parameter> {
            fn default() -> Self {
                Self::ZERO
            }
        }

        $crate::algebra::host_field!(@assign $name $parameter $bound: AddAssign add_assign +, SubAssign sub_assign -, MulAssign mul_assign *);
        $crate::algebra::host_field!(@fold $name $parameter $bound: Sum sum ZERO +, Product product ONE *);
    };
    (@assign $name:ident $parameter:ident $bound:ident: $($trait:ident $method:ident $operator:tt),*) => {$(
        impl<$parameter: $bound> std::ops::$trait for $name<$parameter> {
            #[inline]
            fn $method(&mut self, other: Self) {
                *self = *self $operator other;
            }
        }
    )*};
    (@fold $name:ident $parameter:ident $bound:ident: $($trait:ident $method:ident $unit:ident $operator:tt),*) => {$(
        impl<$parameter: $bound> std::iter::$trait for $name<$parameter> {
            fn $method<I: Iterator<Item = Self>>(values: I) -> Self {
                values.fold(Self::$unit, |all, value| all $operator value)
            }
        }

        impl<'a, $parameter: $bound> std::iter::$trait<&'a Self> for $name<$parameter> {
            fn $method<I: Iterator<Item = &'a Self>>(values: I) -> Self {
                values.copied().$method()
            }
        }
    )*};
}
pub(crate) use host_field;
