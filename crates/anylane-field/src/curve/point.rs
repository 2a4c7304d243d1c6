//! The methods and operators of one point on the host.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, MulAssign, Sub, SubAssign};

use anylane_core::{ErrorExt, Result, memory};

use super::multiples::{are_equal, multiple};
use super::{Affine, Curve, Projective};
use crate::Fp;
use crate::algebra::{Field, invert_all};

impl<C: Curve> Affine<C> {
    /// The group's generator.
    pub const fn generator() -> Self {
        Self { x: C::GENERATOR[0], y: C::GENERATOR[1], curve: std::marker::PhantomData }
    }

    /// `x` and `y`, unless it is the identity.
    pub fn coordinates(self) -> Option<(C::Base, C::Base)> {
        (!self.is_identity()).then_some((self.x, self.y))
    }
}

impl<C: Curve> Projective<C> {
    /// The group's generator.
    pub const fn generator() -> Self {
        let Affine { x, y, curve } = Affine::<C>::generator();
        Self { x, y, zz: C::Base::ONE, zzz: C::Base::ONE, curve }
    }

    /// The affine form, for one inversion.
    pub fn to_affine(self) -> Affine<C> {
        super::normalize(self, self.zzz.inverse().unwrap_or_default())
    }

    /// The affine form of each, for about seven products a point. It fails only if memory runs out.
    pub fn batch_to_affine(points: &[Self]) -> Result<Vec<Affine<C>>> {
        const AT_A_TIME: usize = 1024;
        let mut affine = memory::vec_with_capacity(points.len()).map_err(|error| error.during("batch_to_affine"))?;
        for points in points.chunks(AT_A_TIME) {
            let mut inverses: Vec<_> = points.iter().map(|point| point.zzz).collect();
            invert_all(&mut inverses);
            affine.extend(points.iter().zip(inverses).map(|(&point, inverse)| super::normalize(point, inverse)));
        }
        Ok(affine)
    }
}

impl<C: Curve> From<Projective<C>> for Affine<C> {
    fn from(point: Projective<C>) -> Self {
        point.to_affine()
    }
}

impl<C: Curve> PartialEq for Projective<C> {
    fn eq(&self, other: &Self) -> bool {
        are_equal(*self, *other)
    }
}

impl<C: Curve> Eq for Projective<C> {}

/// It is right outside the group too, and its time depends on the scalar.
impl<C: Curve> Mul<Fp<C::Order>> for Projective<C> {
    type Output = Self;

    fn mul(self, scalar: Fp<C::Order>) -> Self {
        multiple(&self, scalar.to_limbs().as_ref())
    }
}

/// It is right outside the group too, and its time depends on the scalar.
impl<C: Curve> Mul<Fp<C::Order>> for Affine<C> {
    type Output = Projective<C>;

    fn mul(self, scalar: Fp<C::Order>) -> Projective<C> {
        Projective::from(self) * scalar
    }
}

impl<C: Curve> MulAssign<Fp<C::Order>> for Projective<C> {
    fn mul_assign(&mut self, scalar: Fp<C::Order>) {
        *self = *self * scalar;
    }
}

/// All that is the same for a term in either form.
macro_rules! terms {
    ($($form:ident)*) => {$(
        /// The identity.
        impl<C: Curve> Default for $form<C> {
            fn default() -> Self {
                Self::identity()
            }
        }

        impl<C: Curve> AddAssign<$form<C>> for Projective<C> {
            #[inline(never)]
            fn add_assign(&mut self, other: $form<C>) {
                *self = *self + other;
            }
        }

        impl<C: Curve> SubAssign<$form<C>> for Projective<C> {
            fn sub_assign(&mut self, other: $form<C>) {
                *self += -other;
            }
        }

        impl<C: Curve> Add<$form<C>> for Affine<C> {
            type Output = Projective<C>;

            fn add(self, other: $form<C>) -> Projective<C> {
                let mut sum = Projective::from(other);
                sum += self;
                sum
            }
        }

        impl<C: Curve> Sub<$form<C>> for Affine<C> {
            type Output = Projective<C>;

            fn sub(self, other: $form<C>) -> Projective<C> {
                self + -other
            }
        }

        impl<C: Curve> Sub<$form<C>> for Projective<C> {
            type Output = Self;

            fn sub(mut self, other: $form<C>) -> Self {
                self -= other;
                self
            }
        }

        impl<C: Curve> Sum<$form<C>> for Projective<C> {
            fn sum<I: Iterator<Item = $form<C>>>(terms: I) -> Self {
                let mut sum = Self::identity();
                terms.for_each(|term| sum += term);
                sum
            }
        }

        impl<'a, C: Curve> Sum<&'a $form<C>> for Projective<C> {
            fn sum<I: Iterator<Item = &'a $form<C>>>(terms: I) -> Self {
                terms.copied().sum()
            }
        }
    )*};
}
terms!(Affine Projective);

impl<C: Curve> fmt::Debug for Affine<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.coordinates() {
            Some((x, y)) => f.debug_tuple(C::NAME).field(&x).field(&y).finish(),
            None => write!(f, "{}(identity)", C::NAME),
        }
    }
}

/// As its affine form.
impl<C: Curve> fmt::Debug for Projective<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_affine().fmt(f)
    }
}
