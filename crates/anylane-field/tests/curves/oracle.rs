//! Each curve's twin in arkworks, and the points that tests try.
#![allow(unexpected_cfgs, reason = "the derive of arkworks tests its own features")]

use anylane_core::Result;
use anylane_field::Fp;
use anylane_field::algebra::Field;
use anylane_field::curve::decode::{Check, Coefficient, decode_lanes};
use anylane_field::curve::{Affine, Curve, RawPoint, bls12_381, bn254, pallas, vesta};
use anylane_field::packed::{Packed, Task, kinds, widest};
use ark_ec::short_weierstrass::{self as sw, SWCurveConfig};
use ark_ec::{AffineRepr, CurveConfig, CurveGroup};
use ark_ff::{BigInteger, Field as _, MontFp, PrimeField};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

pub trait Twinned: Curve {
    type Twin: SWCurveConfig;
    /// Small primes that divide the cofactor.
    const SMALL_ORDERS: &[u64] = &[];
}

pub type Theirs<C> = sw::Affine<<C as Twinned>::Twin>;

macro_rules! twins {
    ($($ours:ty = $theirs:ty $(, $orders:expr)?;)*) => {$(
        impl Twinned for $ours {
            type Twin = $theirs;
            $(const SMALL_ORDERS: &[u64] = &$orders;)?
        }
    )*};
}

twins! {
    bls12_381::G1 = ark_bls12_381::g1::Config, [3, 11, 10177];
    bls12_381::G2 = ark_bls12_381::g2::Config, [13, 23, 2713];
    bn254::G1 = ark_bn254::g1::Config;
    bn254::G2 = ark_bn254::g2::Config, [10069];
    pallas::G1 = ark_pallas::PallasConfig;
    vesta::G1 = ark_vesta::VestaConfig;
    Jubjub = JubjubTwin, [2];
}

anylane_field::prime_field!(pub JubjubScalar, modulus = "6554484396890773809930967563523245729705921265872317281365359162392183254199", generator = 6);
anylane_field::weierstrass_curve!(
    /// Jubjub in Weierstrass form: `a` is not zero, the cofactor is 8, and the field has many roots of unity.
    pub Jubjub,
    base = bls12_381::Fr,
    scalar = JubjubScalar,
    a = "52296097456646850916096512823759002727550416093741407922227928430486925478210",
    b = "48351165704696163914533707656614864561753505123260775585269522553028192119009",
    generator = (
        "21124357890097355800767938595123848424925884009807598645469212618456416038825",
        "35202434206553136952938773006132292571366483850486792434994037692446685612542",
    )
);

#[derive(ark_ff::MontConfig)]
#[modulus = "6554484396890773809930967563523245729705921265872317281365359162392183254199"]
#[generator = "6"]
pub struct JubjubOrder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct JubjubTwin;

impl CurveConfig for JubjubTwin {
    type BaseField = ark_bls12_381::Fr;
    type ScalarField = ark_ff::Fp256<ark_ff::MontBackend<JubjubOrder, 4>>;

    const COFACTOR: &[u64] = &[8];
    const COFACTOR_INV: Self::ScalarField =
        MontFp!("819310549611346726241370945440405716213240158234039660170669895299022906775");
}

impl SWCurveConfig for JubjubTwin {
    type ZeroFlag = bool;

    const COEFF_A: Self::BaseField =
        MontFp!("52296097456646850916096512823759002727550416093741407922227928430486925478210");
    const COEFF_B: Self::BaseField =
        MontFp!("48351165704696163914533707656614864561753505123260775585269522553028192119009");
    const GENERATOR: sw::Affine<Self> = sw::Affine::new_unchecked(
        MontFp!("21124357890097355800767938595123848424925884009807598645469212618456416038825"),
        MontFp!("35202434206553136952938773006132292571366483850486792434994037692446685612542"),
    );
}

/// Makes a test of each function for each curve.
macro_rules! every_curve {
    ($($test:ident),*) => {$(
        mod $test {
            use anylane_field::curve::*;

            $crate::oracle::every_curve!(@ $test:
                bls12_381_g1 bls12_381::G1, bls12_381_g2 bls12_381::G2, bn254_g1 bn254::G1, bn254_g2 bn254::G2,
                pallas pallas::G1, vesta vesta::G1, jubjub $crate::oracle::Jubjub);
        }
    )*};
    (@ $test:ident: $($name:ident $curve:ty),*) => {$(
        #[test]
        fn $name() {
            super::$test::<$curve>();
        }
    )*};
}
pub(crate) use every_curve;

pub fn random() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(4)
}

pub fn their_element<F: ark_ff::Field>(random: &mut impl Rng) -> F {
    let coefficients = (0..F::extension_degree()).map(|_| {
        let mut bytes = [0; 64];
        random.fill_bytes(&mut bytes);
        F::BasePrimeField::from_le_bytes_mod_order(&bytes)
    });
    F::from_base_prime_field_elems(coefficients).unwrap()
}

pub fn element<F: Field>(theirs: impl ark_ff::Field) -> F {
    let coefficients: Vec<_> = theirs.to_base_prime_field_elements().collect();
    F::from_coefficients(|index| Fp::from_le_bytes_reduced(&coefficients[index].into_bigint().to_bytes_le()))
}

/// Our form of a point, through none of our checks.
pub fn point<C: Twinned>(theirs: impl Into<Theirs<C>>) -> Affine<C> {
    theirs.into().xy().map_or(Affine::identity(), |(x, y)| Affine::from_raw([element(x), element(y)]))
}

/// By plain doubling and adding, as arkworks's own product may use GLV.
pub fn times<C: Twinned>(point: Theirs<C>, integer: impl AsRef<[u64]>) -> Theirs<C> {
    ark_ec::scalar_mul::double_and_add_affine(&point, integer).into_affine()
}

pub fn is_in_group<C: Twinned>(point: Theirs<C>) -> bool {
    times::<C>(point, <C::Twin as CurveConfig>::ScalarField::characteristic()).is_zero()
}

/// The identity, points of the group, any points of the curve, and those of small order, alone and added to the generator.
pub fn points<C: Twinned>() -> Vec<Theirs<C>> {
    let (random, generator) = (&mut random(), C::Twin::GENERATOR);
    let mut any = std::iter::repeat_with(|| {
        Theirs::<C>::get_point_from_x_unchecked(their_element(random), random.next_u32() & 1 == 1)
    })
    .flatten();
    let mut points = vec![Theirs::<C>::identity(), generator, -generator];
    for point in any.by_ref().take(4) {
        points.extend([point, times::<C>(point, C::Twin::COFACTOR)]);
    }
    for &order in C::SMALL_ORDERS {
        let digits = C::Twin::COFACTOR.iter().flat_map(|limb| limb.to_le_bytes()).collect::<Vec<_>>();
        let mut rest = num_bigint::BigUint::from_bytes_le(&digits);
        while &rest % order == 0u8.into() {
            rest /= order;
        }
        let outside =
            any.by_ref().map(|point| times::<C>(point, <C::Twin as CurveConfig>::ScalarField::characteristic()));
        let mut small =
            outside.map(|point| times::<C>(point, rest.to_u64_digits())).find(|point| !point.is_zero()).unwrap();
        while !small.is_zero() {
            points.extend([small, (small + generator).into_affine()]);
            small = times::<C>(small, [order]);
        }
    }
    points
}

/// Each point or its error's code, which must be the same alone and in the widest lanes.
pub fn decode<C: Curve>(encodings: &[Vec<u8>], check: Check) -> Vec<Result<Affine<C>, i32>> {
    struct Decode<'a, C>(&'a [Vec<u8>], Check, std::marker::PhantomData<C>);
    impl<C: Curve> Task<<C::Base as Field>::Modulus> for Decode<'_, C> {
        type Output = Vec<Result<Affine<C>>>;

        fn run<P: Packed<Scalar = Coefficient<C>>>(self) -> Self::Output {
            let lanes = self.0.chunks(P::LANES);
            lanes
                .flat_map(|lanes| decode_lanes::<C, P>(&lanes.iter().map(Vec::as_slice).collect::<Vec<_>>(), self.1))
                .collect()
        }
    }
    let code = |point: Result<Affine<C>>| point.map_err(|error| error.code());
    let alone = if check == Check::Group { Affine::from_bytes } else { Affine::from_bytes_unchecked };
    let alone: Vec<_> = encodings.iter().map(|bytes| code(alone(bytes))).collect();
    for lanes in kinds() {
        let together = widest(lanes, Decode(encodings, check, std::marker::PhantomData));
        assert_eq!(together.into_iter().map(code).collect::<Vec<_>>(), alone);
    }
    alone
}
