//! The CPU body of the multi-scalar multiplication.

use std::ops::Range;

use anylane_core::Result;
use anylane_field::Fp;
use anylane_field::curve::{Affine, Curve, Projective};
use anylane_runtime::internal::Cores;

use crate::watch::Meter;

/// The sum of each point times its scalar. The slices have one length, which may be zero.
pub(super) fn msm<C: Curve>(
    _: &Cores,
    points: &[Affine<C>],
    scalars: &[Fp<C::Order>],
    meter: Meter<'_>,
) -> Result<Projective<C>> {
    let terms = points.iter().zip(scalars).map(|(&point, &scalar)| Projective::from(point) * scalar);
    let sum = terms.fold(Projective::identity(), |sum, term| sum + term);
    meter.finish().map(|()| sum)
}

/// Points, and precomputed multiples of them.
pub(super) struct Tables<C: Curve>(Vec<Affine<C>>);

impl<C: Curve> Tables<C> {
    /// Keeps at most `memory` bytes, which is at least the size of `points`.
    pub fn new(_: &Cores, points: &[Affine<C>], _memory: usize, meter: Meter<'_>) -> Result<Self> {
        meter.finish().map(|()| Self(points.to_vec()))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    /// A sum for each vector, which has a scalar for each point of `range`.
    pub fn msm(
        &self,
        cores: &Cores,
        range: Range<usize>,
        vectors: &[&[Fp<C::Order>]],
        meter: Meter<'_>,
    ) -> Result<Vec<Projective<C>>> {
        vectors.iter().map(|scalars| msm(cores, &self.0[range.clone()], scalars, meter.each(vectors.len()))).collect()
    }
}
