//! What other libraries' types cost an MSM, beside our own.

use anylane::curve::{Affine, Curve, bls12_381, bn254};
use anylane::field::Fp;
use anylane::zk::{self, Point};
use ark_ff::PrimeField;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;

use crate::table::same;
use crate::{Bench, Outcome, msm};

pub fn rows(bench: &Bench) -> Outcome {
    let ark = |point: bn254::G1Affine| {
        let (x, y) = point.coordinates().unwrap_or_default();
        let [x, y] = [x, y].map(|coordinate| ark_bn254::Fq::from_le_bytes_mod_order(&coordinate.to_le_bytes()));
        ark_bn254::G1Affine::new_unchecked(x, y)
    };
    row(bench, "BN254 G1 MSM, 2^16, in arkworks' types", ark, |scalar| {
        PrimeField::from_le_bytes_mod_order(&scalar.to_le_bytes())
    })?;
    let blstrs =
        |point: bls12_381::G1Affine| blstrs::G1Affine::from_uncompressed_unchecked(&point.to_uncompressed()).unwrap();
    row(bench, "BLS12-381 G1 MSM, 2^16, in blstrs' types", blstrs, |scalar| {
        blstrs::Scalar::from_bytes_le(&scalar.to_le_bytes()).unwrap()
    })
}

fn row<C: Curve, P: Point + PartialEq>(
    bench: &Bench,
    work: &str,
    point: impl Fn(Affine<C>) -> P,
    scalar: impl Fn(Fp<C::Order>) -> P::Scalar,
) -> Outcome {
    if !bench.table.wants(work) {
        return Ok(());
    }
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let points = msm::points::<C>(1 << 16, &mut random)?;
    let scalars: Vec<_> = points.iter().map(|_| Fp::random(&mut random)).collect();
    let (their_points, their_scalars): (Vec<_>, Vec<_>) =
        points.iter().zip(&scalars).map(|(&p, &s)| (point(p), scalar(s))).unzip();
    let (mut foreign, mut own) = (point(Affine::generator()), Affine::identity());
    let in_theirs = || Ok(zk::msm_unchecked(&bench.session, &their_points, &their_scalars).map(|sum| foreign = sum)?);
    bench.table.compare(work, in_theirs, "our types", || {
        Ok(zk::msm(&bench.session, &points, &scalars).map(|sum| own = sum)?)
    })?;
    same(work, foreign, point(own))
}
