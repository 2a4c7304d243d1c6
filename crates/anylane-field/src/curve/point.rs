//! What one point on the host can do.

use std::fmt;
use std::ops::Mul;

use super::{Affine, Curve, Projective};
use crate::algebra::Field;
use crate::{Fp, limbs};

impl<C: Curve> Affine<C> {
    /// The group's generator.
    pub const fn generator() -> Self {
        Self::from_raw(C::GENERATOR)
    }
}

impl<C: Curve> From<Projective<C>> for Affine<C> {
    fn from(point: Projective<C>) -> Self {
        point.normalize(point.zzz.inverse().unwrap_or_default())
    }
}

impl<C: Curve> Mul<Fp<C::Order>> for Projective<C> {
    type Output = Self;

    fn mul(self, scalar: Fp<C::Order>) -> Self {
        let scalar = scalar.to_limbs();
        (0..limbs::bit_len(scalar.as_ref())).rev().fold(Self::identity(), |sum, bit| {
            if limbs::bits(scalar.as_ref(), bit, 1) == 1 { sum.double() + self } else { sum.double() }
        })
    }
}

impl<C: Curve> fmt::Debug for Affine<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(C::NAME).field(&self.x).field(&self.y).finish()
    }
}
