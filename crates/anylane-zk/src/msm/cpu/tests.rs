//! The CPU body against arkworks, in both kinds of lane, with slabs and batches short enough to reach every path.
#![allow(unexpected_cfgs, reason = "the derive of arkworks tests its own features")]

use std::sync::{LazyLock, Mutex};

use anylane_field::algebra::Algebra;
use anylane_field::curve::glv::Endomorphism;
use anylane_field::curve::{RawPoint, bls12_381, bn254, pallas, vesta};
use anylane_field::{Modulus, limbs};
use anylane_runtime::internal::context;
use anylane_runtime::{Device, Session};
use ark_ec::short_weierstrass::{self as sw, SWCurveConfig};
use ark_ec::{AffineRepr, CurveConfig, CurveGroup};
use ark_ff::{BigInteger, Field as _, MontFp, PrimeField};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::*;
use crate::Watch;

/// Declares a module with a user's curve as `Ours`, and as arkworks's `Theirs`.
macro_rules! twins {
    ($($name:ident: $limbs:tt, $p:tt $p_generator:tt, $r:tt $r_generator:tt, $a:tt $b:tt, $x:tt $y:tt;)*) => {$(
        mod $name {
            use super::*;

            anylane_field::prime_field!(pub Base, modulus = $p, generator = limb($p_generator));
            anylane_field::prime_field!(pub Scalar, modulus = $r, generator = limb($r_generator));
            anylane_field::weierstrass_curve!(pub Ours, base = Base, scalar = Scalar, a = $a, b = $b, generator = ($x, $y));

            #[derive(ark_ff::MontConfig)]
            #[modulus = $p]
            #[generator = $p_generator]
            pub struct Prime;

            #[derive(ark_ff::MontConfig)]
            #[modulus = $r]
            #[generator = $r_generator]
            pub struct Order;

            #[derive(Clone, Copy, PartialEq, Eq)]
            pub struct Theirs;

            impl CurveConfig for Theirs {
                type BaseField = ark_ff::Fp<ark_ff::MontBackend<Prime, $limbs>, $limbs>;
                type ScalarField = ark_ff::Fp<ark_ff::MontBackend<Order, $limbs>, $limbs>;

                const COFACTOR: &[u64] = &[1];
                const COFACTOR_INV: Self::ScalarField = MontFp!("1");
            }

            impl SWCurveConfig for Theirs {
                type ZeroFlag = bool;

                const COEFF_A: Self::BaseField = MontFp!($a);
                const COEFF_B: Self::BaseField = MontFp!($b);
                const GENERATOR: sw::Affine<Self> = sw::Affine::new_unchecked(MontFp!($x), MontFp!($y));
            }
        }
    )*};
}

const fn limb(digit: &str) -> u64 {
    (digit.as_bytes()[0] - b'0') as u64
}

twins! {
    secp256k1: 4,
        "115792089237316195423570985008687907853269984665640564039457584007908834671663" "3",
        "115792089237316195423570985008687907852837564279074904382605163141518161494337" "7",
        "0" "7",
        "55066263022277343669578718895168534326250603453777594175500187360389116729240"
        "32670510020758816978083085130507043184471273380659243275938904335757337482424";
    p256: 4,
        "115792089210356248762697446949407573530086143415290314195533631308867097853951" "6",
        "115792089210356248762697446949407573529996955224135760342422259061068512044369" "7",
        "-3" "41058363725152142129326129780047268409114441015993725554835256314039467401291",
        "48439561293906451759052585252797914202762949526041747995844080717082404635286"
        "36134250956749795798585127919587881956611106672985015071877198253568414405109";
    toy: 1, "1019" "2", "1051" "7", "3" "12", "1" "4";
}

fn ours<M: Modulus>(value: impl PrimeField) -> Fp<M> {
    Fp::from_le_bytes_reduced(&value.into_bigint().to_bytes_le())
}

fn our_point<C: Curve, T: SWCurveConfig>(point: sw::Affine<T>) -> Affine<C> {
    let coordinate = |value: T::BaseField| {
        C::Base::from_coefficients(|index| ours(value.to_base_prime_field_elements().nth(index).unwrap()))
    };
    point.xy().map_or(Affine::identity(), |(x, y)| Affine::from_raw([x, y].map(coordinate)))
}

/// Terms whose points are known multiples of the generator, so that arkworks gives a sum in one multiplication.
struct Input<C: Curve, T: SWCurveConfig> {
    points: Vec<Affine<C>>,
    scalars: Vec<Fp<C::Order>>,
    logarithms: Vec<T::ScalarField>,
    their_scalars: Vec<T::ScalarField>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Random,
    /// Two points, their opposites and the identity, with scalars at the edges.
    Colliding,
    /// Nine in ten scalars are 0 or 1, and others end at any bit.
    Witness,
    Same,
    /// Everything cancels, between the halves of one long group.
    Cancelling,
    Zero,
}

const KINDS: [Kind; 6] = [Kind::Random, Kind::Colliding, Kind::Witness, Kind::Same, Kind::Cancelling, Kind::Zero];

impl<C: Curve, T: SWCurveConfig> Input<C, T> {
    fn new(len: usize, kind: Kind) -> Self {
        let (mut generator, small) = (ChaCha8Rng::seed_from_u64(len as u64), T::ScalarField::from);
        let step = small(generator.next_u64() as i64).pow([5]);
        let stride = T::GENERATOR * step;
        let multiples: Vec<_> =
            std::iter::successors(Some(stride), |point| Some(*point + stride)).take(len + 2).collect();
        let multiples = sw::Projective::normalize_batch(&multiples);
        let mut input = Self { points: vec![], scalars: vec![], logarithms: vec![], their_scalars: vec![] };
        for index in 0..len as i64 {
            let mut pick = |count: u32| i64::from(generator.next_u32() % count);
            let (random, power) = (small(pick(u32::MAX)).pow([17]), small(2).pow([pick(260) as u64]));
            let edges =
                [small(0), small(1), small(-1), small(2).inverse().unwrap(), small(-2).inverse().unwrap(), power];
            let (multiple, scalar) = match kind {
                Kind::Random => (index + 1, random),
                Kind::Colliding => (pick(5) - 2, edges[pick(6) as usize]),
                Kind::Witness if pick(10) == 0 => (index + 1, (power - small(pick(2))) * small(2 * pick(2) - 1)),
                Kind::Witness => (index + 1, small(pick(2))),
                Kind::Same => (1, small(5)),
                Kind::Cancelling => (if 2 * index < len as i64 { 1 } else { -1 }, step),
                Kind::Zero => (index + 1, small(0)),
            };
            let point = multiples[(multiple.unsigned_abs() as usize).saturating_sub(1)];
            input.points.push(our_point([-point, sw::Affine::identity(), point][(multiple.signum() + 1) as usize]));
            input.logarithms.push(step * small(multiple));
            input.scalars.push(ours(scalar));
            input.their_scalars.push(scalar);
        }
        input
    }

    /// The sum of the points from `first` on, with the scalars of `range`.
    fn expected(&self, first: usize, range: std::ops::Range<usize>) -> Affine<C> {
        let terms = self.logarithms[first..].iter().zip(&self.their_scalars[range]);
        our_point((T::GENERATOR * terms.map(|(&a, &b)| a * b).sum::<T::ScalarField>()).into_affine())
    }
}

/// In each kind of lane: as a call on one thread runs, and on several with short slabs and batches.
fn engines<C: Curve>() -> impl Iterator<Item = Engine<'static, C>> {
    static MANY: LazyLock<Session> =
        LazyLock::new(|| Session::builder().device(&Device::cpu()).threads(24).open().unwrap());
    anylane_field::packed::kinds().flat_map(|allowed| {
        let usual = Engine {
            loops: Loops::new(allowed),
            recoding: Recoding::new(Membership::Group),
            threads: Threads::ONE,
            slab_len: 1 << 20,
        };
        let mut short = Engine { threads: context(&MANY).cores().threads(), slab_len: CHUNK + 50, ..usual };
        short.loops.batch_len = 43;
        [usual, short]
    })
}

/// Runs `work`, whose shares of progress must add up to the whole.
fn watched<R>(work: impl FnOnce(Meter<'_>) -> Result<R>) -> R {
    let seen = Mutex::new(Vec::new());
    let result = Watch::new().on_progress(|done| seen.lock().unwrap().push(done)).run(|| Meter::claim(work)).unwrap();
    let seen = seen.into_inner().unwrap();
    assert!(seen.len() == 2 || seen[seen.len() - 2] > 0.999, "{seen:?}");
    result
}

fn sums<C: Curve, T: SWCurveConfig>(longest: usize) {
    for (len, kind) in [0, 1, 2, 9, 70, longest].into_iter().flat_map(|len| KINDS.map(|kind| (len, kind))) {
        let input = Input::<C, T>::new(len, kind);
        let expected = input.expected(0, 0..len);
        for engine in
            engines().chain(engines().take(1).map(|engine| Engine { recoding: Recoding::Canonical, ..engine }))
        {
            let sum = watched(|meter| engine.msm(&input.points, &input.scalars, meter));
            assert_eq!(sum.to_affine(), expected, "{len} {kind:?} on {} threads", engine.threads.count());
        }
    }
}

fn tables<C: Curve, T: SWCurveConfig>(len: usize, kind: Kind) {
    let input = Input::<C, T>::new(len, kind);
    let vectors = [(0, 0..len), (len / 3, 0..len / 2), (len, 0..0), (len / 2, len / 4..len / 4 + len.min(1))];
    let expected = vectors.clone().map(|(first, range)| input.expected(first, range));
    let vectors = vectors.map(|(first, range)| (first, &input.scalars[range]));
    for (engine, copies) in engines().flat_map(|engine| [1, 2, 7, 1000].map(|copies| (engine, copies))) {
        let memory = copies * size_of_val(&*input.points);
        let tables = watched(|meter| Tables::build(engine, &input.points, input.points.len(), memory, meter));
        let least = if copies == 1000 && len < 99 { 2 * engine.recoding.images() } else { 1 };
        assert!((least * size_of_val(&*input.points)..=memory).contains(&tables.bytes()), "{len} in {copies}");
        for count in [1, vectors.len()] {
            let sums = watched(|meter| tables.sums(engine.threads, &vectors[..count], meter));
            assert_eq!(Projective::batch_to_affine(&sums).unwrap(), expected[..count], "{len} {kind:?} in {copies}");
        }
    }
}

macro_rules! curves {
    ($($name:ident: $ours:ty, $theirs:ty, $longest:literal;)*) => {$(
        #[test]
        fn $name() {
            sums::<$ours, $theirs>($longest);
            for (len, kind) in [(0, Kind::Random), (1, Kind::Random), (21, Kind::Random), (21, Kind::Colliding)] {
                tables::<$ours, $theirs>(len, kind);
            }
        }
    )*};
}

curves! {
    bls12_381_g1: bls12_381::G1, ark_bls12_381::g1::Config, 1100;
    bls12_381_g2: bls12_381::G2, ark_bls12_381::g2::Config, 200;
    bn254_g1: bn254::G1, ark_bn254::g1::Config, 2500;
    an_endomorphism_and_no_spare_bit: secp256k1::Ours, secp256k1::Theirs, 200;
    no_endomorphism_and_no_spare_bit: p256::Ours, p256::Theirs, 200;
    so_few_points_that_they_meet: toy::Ours, toy::Theirs, 20_000;
}

#[test]
fn tables_of_several_slabs() {
    tables::<bn254::G1, ark_bn254::g1::Config>(1200, Kind::Witness);
    tables::<toy::Ours, toy::Theirs>(9000, Kind::Random);
}

#[test]
fn halves_have_half_the_bits() {
    fn check<C: Curve>(expected: usize) {
        let (endomorphism, mut generator) = (Endomorphism::<C>::get().unwrap(), ChaCha8Rng::seed_from_u64(1));
        let fits =
            |half: &[u64]| (expected..64 * half.len()).all(|bit| limbs::bits(half, bit - 1, 2).is_multiple_of(3));
        let mut halves = (0..2000).flat_map(|_| endomorphism.split(&Fp::<C::Order>::random(&mut generator).to_limbs()));
        assert!(endomorphism.bits <= expected && halves.all(|half| fits(half.as_ref())), "{}", C::NAME);
    }
    check::<bls12_381::G1>(128);
    check::<bn254::G2>(127);
    check::<pallas::G1>(128);
    check::<vesta::G1>(128);
    check::<secp256k1::Ours>(129);
}

#[test]
fn any_poll_cancels() {
    let input = Input::<toy::Ours, toy::Theirs>::new(3000, Kind::Random);
    for engine in engines() {
        let run = |last: usize| {
            let polls = Mutex::new(0..);
            let result = anylane_runtime::watch::metered(
                &Watch::new().cancel_when(|| polls.lock().unwrap().next() == Some(last)),
                "msm",
                |meter| {
                    let tables = Tables::build(engine, &input.points, input.points.len(), 1 << 20, meter)?;
                    tables.sums(engine.threads, &[(0, &input.scalars)], meter)?;
                    engine.msm(&input.points, &input.scalars, meter)
                },
            );
            (result.map_err(|error| error.code()).err(), polls.into_inner().unwrap().start)
        };
        let (_, polls) = run(usize::MAX);
        assert!(polls > 10);
        for last in (0..polls).step_by(polls / 10) {
            // A thread does not poll while another does, so a run on several may have fewer polls.
            let (code, polled) = run(last);
            assert!(
                (code, polled) == (Some(-7), last + 1)
                    || engine.threads.count() > 1 && code.is_none() && polled <= last
            );
        }
    }
}
