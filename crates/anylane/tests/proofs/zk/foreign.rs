//! Other libraries' types in FFTs and MSMs, each against its own library.

use std::fmt::Debug;
use std::ops::{Add, Mul};

use anylane::bls;
use anylane::prelude::*;
use anylane::zk::{self, Bases, Fft, Point, Pool, PrimeField, Transform};
use anylane_field::foreign::Counterpart;
use ark_ec::{AffineRepr, CurveGroup};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use blst::min_pk;

use super::assert_ran_on_its_device;
use crate::support::{Executor, assert_refused};

on!(ffts: haswell, icelake, neon, simulator);
on!(msms: haswell, icelake, neon, simulator);

/// Full-sized elements, after 0 and 1.
fn series<F: Copy + From<u64> + Add<Output = F> + Mul<Output = F>>(len: usize) -> Vec<F> {
    let large = std::iter::successors(Some(F::from(u64::MAX)), |&x| Some(x * x + F::from(3)));
    [0, 1].map(F::from).into_iter().chain(large).take(len).collect()
}

/// The values at the powers of `root`, by Horner's rule in the other library.
fn evaluates<F>(session: &Session, root: F) -> Result<()>
where
    F: PrimeField + PartialEq + Debug + From<u64> + Add<Output = F> + Mul<Output = F>,
{
    let (coefficients, fft) = (series::<F>(64), Fft::<F>::new(session, 64)?);
    let points = std::iter::successors(Some(F::from(1)), |&point| Some(point * root)).take(64);
    let at = |point| coefficients.iter().rev().fold(F::from(0), |value, &coefficient| value * point + coefficient);
    let mut values = coefficients.clone();
    fft.forward(&mut values)?;
    assert_eq!((&values, fft.root()), (&points.map(at).collect(), root));
    fft.inverse(&mut values).map(|()| assert_eq!(values, coefficients))
}

fn ffts(executor: &Executor) -> Result<()> {
    let (domain, mut of_ark) =
        (Radix2EvaluationDomain::<ark_bn254::Fr>::new(1024).unwrap(), series::<ark_bn254::Fr>(1024));
    let (plain, shifted) = (domain.fft(&of_ark), domain.get_coset(7u64.into()).unwrap().ifft(&of_ark));
    let (fft, mut other) = (Fft::new(executor, 1024)?, of_ark.clone());
    fft.forward(&mut of_ark).and(fft.run(&mut other, &Transform::inverse().coset(7u64.into())))?;
    assert_eq!([&of_ark, &other], [&plain, &shifted]);

    use halo2curves::bn256::Fr;
    use halo2curves::ff::{Field, PrimeField};
    let (mut of_halo2, mut expected) = (series::<Fr>(1024), series::<Fr>(1024));
    halo2curves::fft::best_fft(&mut expected, Fr::ROOT_OF_UNITY.pow([1 << (Fr::S - 10)]), 10);
    Fft::new(executor, 1024)?.forward(&mut of_halo2)?;
    assert_eq!(of_halo2, expected);
    // The two libraries' roots differ, and so do their results.
    assert_ne!(
        of_halo2[1].to_repr().as_ref(),
        ark_ff::BigInteger::to_bytes_le(&ark_ff::PrimeField::into_bigint(of_ark[1]))
    );

    fn root<F: ff::PrimeField>() -> F {
        F::ROOT_OF_UNITY.pow([1 << (F::S - 6)])
    }
    evaluates(executor, root::<blstrs::Scalar>())?;
    evaluates(executor, root::<pasta_curves::Fq>()).map(|()| assert_ran_on_its_device(executor))
}

/// Multiples of `generator` from the identity on, summed by the other library's own operators.
fn sums<P, Sum>(session: &Session, generator: P, to_affine: fn(Sum) -> P) -> Result<()>
where
    P: Point<Scalar: From<u64> + Add<Output = P::Scalar> + Mul<Output = P::Scalar>> + Mul<P::Scalar, Output = Sum>,
    P: PartialEq + Debug,
    Sum: std::iter::Sum,
{
    let (points, scalars): (Vec<_>, _) =
        ((0..9).map(|n| to_affine(generator * n.into())).collect(), series::<P::Scalar>(11));
    let scalars = [&scalars[3..], &scalars[1..2]].concat();
    let expected = to_affine(points.iter().zip(&scalars).map(|(&point, &scalar)| point * scalar).sum());
    assert_eq!(zk::msm(session, &points, &scalars)?, expected);
    assert_eq!(Bases::builder().memory(size_of_val(&*points)).build(session, &points)?.msm(&scalars)?, expected);
    assert_eq!(zk::msm(session, &points[..0], &scalars[..0])?, points[0]);
    // Slices that need no conversion skip it, so it is tested apart.
    points.iter().for_each(|point| assert_eq!(P::from_own(point.to_own()), *point));
    Ok(())
}

fn msms(executor: &Executor) -> Result<()> {
    use halo2curves::group::prime::PrimeCurveAffine;
    use halo2curves::{bls12381, bn256, pasta};
    use pasta_curves::group::CurveAffine;

    macro_rules! each {
        ($trait:ident: $($point:ty),*) => {$(
            sums(executor, <$point as $trait>::generator(), |sum| sum.into())?;
            assert!(<$point>::shares_layout() && <$point as Point>::Scalar::shares_layout());
        )*};
    }
    each!(CurveAffine: blstrs::G1Affine, blstrs::G2Affine, pasta_curves::EpAffine, pasta_curves::EqAffine);
    each!(PrimeCurveAffine: bn256::G1Affine, bn256::G2Affine, bls12381::G1Affine, bls12381::G2Affine);
    each!(PrimeCurveAffine: pasta::PallasAffine, pasta::VestaAffine);
    each!(AffineRepr: ark_bn254::G1Affine);

    // Its points have a flag for the identity, and so are converted.
    assert!(!Flagged::shares_layout());
    sums(executor, Flagged::generator(), CurveGroup::into_affine)?;
    let (points, scalars) = ([Flagged::generator(), Flagged::identity()].repeat(5000), series(10_000));
    let expected = Flagged::generator() * scalars.iter().step_by(2).sum::<ark_secp256r1::Fr>();
    if executor.device().backend() == Backend::Cpu {
        assert_eq!(zk::msm(executor, &points, &scalars)?, expected);
        assert_eq!(Pool::new([executor.reopen()?, executor.reopen()?])?.msm(&points, &scalars)?, expected);
    }
    Ok(())
}

/// The first three points are of the group, and the rest only of the curve. `sum` is by the other library's operators.
fn sums_outside<P>(executor: &Executor, points: &[P], sum: impl Fn(&[P], &[P::Scalar]) -> P) -> Result<()>
where
    P: Point<Scalar: From<u64> + Add<Output = P::Scalar> + Mul<Output = P::Scalar>> + PartialEq + Debug,
{
    let scalars = &series::<P::Scalar>(points.len() + 3)[3..];
    let (expected, bases) = (sum(points, scalars), Bases::new(executor, points)?);
    assert_eq!([zk::msm(executor, points, scalars)?, bases.msm(scalars)?], [expected; 2]);
    if super::is_cpu(executor) {
        assert_eq!(Pool::new([executor.reopen()?, executor.reopen()?])?.msm(points, scalars)?, expected);
        // Points of the group get their multiples, whether they are checked or vouched for.
        let (inside, scalars) = (&points[..3], &scalars[..3]);
        for bases in [Bases::new(executor, inside)?, Bases::builder().assume_in_group().build(executor, inside)?] {
            assert!(bases.memory() > size_of_val(inside) && bases.msm(scalars)? == sum(inside, scalars));
        }
        assert_eq!(zk::msm_unchecked(executor, inside, scalars)?, sum(inside, scalars));
    }
    Ok(())
}

fn points_outside_the_group(executor: &Executor) -> Result<()> {
    use halo2curves::bls12381::{Fq, G1, G1Affine};
    use halo2curves::ff::Field;

    let on_curve = |x: Fq| Option::from((x * x * x + Fq::from(4)).sqrt()).map(|y| G1Affine { x, y });
    let inside = (1..4u64).map(|n| G1Affine::from(G1::generator() * halo2curves::bls12381::Fr::from(n)));
    let points = Vec::from_iter(inside.chain((0..20).map(Fq::from).filter_map(on_curve)));
    sums_outside(executor, &points, |points, scalars| {
        points.iter().zip(scalars).map(|(point, scalar)| point * scalar).sum::<G1>().into()
    })?;

    use ark_bn254::{Fq2, G2Affine, G2Projective};
    let inside = (1..4u64).map(|n| G2Affine::generator().mul_bigint([n]).into_affine());
    let outside = (1..12u64).filter_map(|x| G2Affine::get_point_from_x_unchecked(Fq2::from(x), true));
    sums_outside(executor, &Vec::from_iter(inside.chain(outside)), |points, scalars| {
        let bits = |scalar| ark_ff::BitIteratorBE::new(ark_ff::PrimeField::into_bigint(scalar));
        let multiple = |(point, &scalar): (&G2Affine, _)| {
            bits(scalar).fold(G2Projective::default(), |sum, bit| if bit { sum + sum + point } else { sum + sum })
        };
        points.iter().zip(scalars).map(multiple).sum::<G2Projective>().into_affine()
    })
}
on!(points_outside_the_group: haswell, icelake, neon, simulator);

type Flagged = ark_ec::short_weierstrass::Affine<WithFlag>;

/// P-256, whose `a` is not zero.
struct WithFlag;

impl ark_ec::CurveConfig for WithFlag {
    type BaseField = ark_secp256r1::Fq;
    type ScalarField = ark_secp256r1::Fr;

    const COFACTOR: &[u64] = &[1];
    const COFACTOR_INV: Self::ScalarField = ark_ff::Field::ONE;
}

impl ark_ec::short_weierstrass::SWCurveConfig for WithFlag {
    type ZeroFlag = bool;

    const COEFF_A: Self::BaseField = ark_secp256r1::Config::COEFF_A;
    const COEFF_B: Self::BaseField = ark_secp256r1::Config::COEFF_B;
    const GENERATOR: Flagged = Flagged::new_unchecked(ark_secp256r1::G_GENERATOR_X, ark_secp256r1::G_GENERATOR_Y);
}

#[test]
fn blsts_keys_and_signatures_convert() -> Result<()> {
    const TAG: &[u8] = b"BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_";
    let theirs = min_pk::SecretKey::key_gen(&[7; 32], &[]).unwrap();
    let (key, signature, own) =
        (theirs.sk_to_pk(), theirs.sign(b"a block", TAG, &[]), bls::SecretKey::try_from(&theirs)?);
    assert!(bls::verify(&key.try_into()?, b"a block", &signature.try_into()?));
    assert_eq!((own.public_key().into(), own.sign(b"a block").into()), (key, signature));
    assert_eq!(min_pk::SecretKey::from(&own).to_bytes(), theirs.to_bytes());

    assert_refused(bls::PublicKey::try_from(min_pk::PublicKey::default()), -1, &["identity"]);
    assert_refused(bls::SecretKey::try_from(&min_pk::SecretKey::default()), -8, &["above zero"]);
    // blst reads a point without checking its group.
    let outside = (1..).find_map(|x| min_pk::PublicKey::uncompress(&[&[0x80][..], &[0; 46], &[x]].concat()).ok());
    assert_refused(bls::PublicKey::try_from(outside.unwrap()), -10, &["try_from"]);
    Ok(())
}
