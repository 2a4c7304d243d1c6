//! Multi-scalar multiplications of known multiples of a generator, against one plain multiplication on the host.

use std::path::Path;

use anylane::curve::{Affine, Curve, Projective, bls12_381, bn254, pallas};
use anylane::field::Fp;
use anylane::prelude::*;
use anylane::zk::{self, Bases};

use super::{elements, size_for};
use crate::compare;
use crate::failure::Outcome;
use crate::family::{Check, Demonstrated};
use crate::timing::{Timing, measure};

pub const CHECKS: &[Check] = &[
    ("msm/bls12-381/g1", |session| sums::<bls12_381::G1>(session, size_for(session, [33, 5000, 2_200_001])?)),
    ("msm/bls12-381/g2", |session| sums::<bls12_381::G2>(session, size_for(session, [5, 1000, 70_001])?)),
    ("msm/bn254/g1", |session| sums::<bn254::G1>(session, size_for(session, [33, 5000, 70_001])?)),
    ("msm/bases", bases::<pallas::G1>),
];

/// Points, and their discrete logarithms to the generator.
struct Multiples<C: Curve> {
    points: Vec<Affine<C>>,
    logs: Vec<Fp<C::Order>>,
}

impl<C: Curve> Multiples<C> {
    fn new(len: usize) -> Result<Self> {
        let step = elements(5, 1)[0];
        let point = (Affine::<C>::generator() * step).to_affine();
        let sums: Vec<_> =
            std::iter::successors(Some(Projective::from(point)), |&sum| Some(sum + point)).take(len).collect();
        Ok(Self {
            points: Projective::batch_to_affine(&sums)?,
            logs: (1..=len as u64).map(|count| step * Fp::from(count)).collect(),
        })
    }

    /// Compares `found` with the sum of the points from `first` on times `scalars`.
    fn verify(&self, found: Affine<C>, first: usize, scalars: &[Fp<C::Order>]) -> Outcome {
        let log: Fp<C::Order> = self.logs[first..].iter().zip(scalars).map(|(&log, &scalar)| log * scalar).sum();
        compare::equal(&[found], [(Affine::<C>::generator() * log).to_affine()])
    }
}

/// Nine in ten are 0 or 1, as in a real witness.
fn witness<C: Curve>(len: usize) -> Vec<Fp<C::Order>> {
    let small = crate::random::words(6).map(|word| (word % 10 > 0).then(|| Fp::from(word >> 63)));
    small.zip(elements(7, len)).map(|(small, large)| small.unwrap_or(large)).collect()
}

fn sums<C: Curve>(session: &Session, len: usize) -> Outcome {
    let (mut multiples, mut scalars) = (Multiples::<C>::new(len)?, elements(1, len));
    // Equal points, opposite points and the identity meet in every bucket of the first scalar.
    let (point, log) = (multiples.points[0], multiples.logs[0]);
    multiples.points[1..4].copy_from_slice(&[point, -point, Affine::identity()]);
    multiples.logs[1..4].copy_from_slice(&[log, -log, Fp::ZERO]);
    scalars[..4].fill(-Fp::from(5));
    for scalars in [scalars, witness::<C>(len)] {
        multiples.verify(zk::msm(session, &multiples.points, &scalars)?, 0, &scalars)?;
    }
    Ok(())
}

fn bases<C: Curve>(session: &Session) -> Outcome {
    let len = size_for(session, [20, 1000, 20_000])?;
    let (multiples, vectors) = (Multiples::<C>::new(len)?, [elements(1, len), witness::<C>(len)]);
    let bases = Bases::builder().memory(4 * size_of_val(&*multiples.points)).build(session, &multiples.points)?;
    for (sum, scalars) in bases.msm_many(&vectors)?.into_iter().zip(&vectors) {
        multiples.verify(sum, 0, scalars)?;
    }
    let scalars = &vectors[0][..len / 2];
    multiples.verify(bases.msm_range(3..3 + len / 2, &Buffer::from_slice(session, scalars)?)?, 3, scalars)
}

pub fn demonstrate(session: &Session, _: &Path) -> Outcome<Demonstrated> {
    let len = size_for(session, [64, 4096, 4096])?;
    let (multiples, scalars, mut sum) = (Multiples::<bls12_381::G1>::new(len)?, elements(1, len), Affine::identity());
    let timing = measure(session, || zk::msm(session, &multiples.points, &scalars).map(|found| sum = found))?;
    multiples.verify(sum, 0, &scalars)?;
    Ok(Demonstrated { job: format!("{len} points of BLS12-381"), timing })
}

pub fn time_from_host<C: Curve>(session: &Session, len: usize) -> Result<Timing> {
    let (points, scalars) = (Multiples::<C>::new(len)?.points, elements(1, len));
    measure(session, || zk::msm(session, &points, &scalars))
}

/// The bases are on the device before the clock starts.
pub fn time_bases<C: Curve>(session: &Session, len: usize) -> Result<Timing> {
    let (bases, scalars) = (Bases::new(session, &Multiples::<C>::new(len)?.points)?, elements(1, len));
    measure(session, || bases.msm(&scalars))
}

/// So are the scalars.
pub fn time_resident<C: Curve>(session: &Session, len: usize) -> Result<Timing> {
    let bases = Bases::new(session, &Multiples::<C>::new(len)?.points)?;
    let scalars = Buffer::from_slice(session, &elements(1, len))?;
    measure(session, || bases.msm(&scalars))
}

pub fn time_witness<C: Curve>(session: &Session, len: usize) -> Result<Timing> {
    let (bases, scalars) = (Bases::new(session, &Multiples::<C>::new(len)?.points)?, witness::<C>(len));
    measure(session, || bases.msm(&scalars))
}
