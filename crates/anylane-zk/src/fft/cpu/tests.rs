//! The CPU body against ark-poly, with passes narrow enough that short lengths reach every path.
#![allow(unexpected_cfgs, reason = "the derive of arkworks tests its own features")]

use std::sync::Mutex;

use anylane_field::packed::{Portable, kinds};
use anylane_runtime::internal::context;
use anylane_runtime::watch::metered;
use anylane_runtime::{Device, Session};
use ark_ff::{BigInteger, PrimeField};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::*;
use crate::Watch;

fn sessions(threads: usize) -> Vec<Session> {
    let open = |lanes: anylane_core::simd::Level| {
        Session::builder().device(&Device::cpu()).threads(threads).capabilities(lanes.capability()).open().unwrap()
    };
    kinds().map(open).collect()
}

fn run<M: Modulus>(
    session: &Session,
    plan: &Plan<M>,
    values: &mut [Fp<M>],
    options: &Options<Fp<M>>,
    watch: &Watch<'_>,
) -> Result<()> {
    metered(watch, "fft", |meter| context(session).run_natively(|cores| plan.run(cores, values, options, meter)))
}

/// In eight lanes of plain Rust, so that every chip has a second kind of many lanes.
fn run_portably<M: Modulus>(plan: &Plan<M>, values: &mut [Fp<M>], options: &Options<Fp<M>>) -> Result<()> {
    FftTask { plan, values, options, share: Share { threads: Threads::ONE, tasks: 1, meter: Meter::NONE } }
        .run::<Portable<M>>()
}

fn plan<M: Modulus>(log_len: u32, widest: u32) -> Plan<M> {
    let root = Fp::root_of_unity(1 << log_len).unwrap();
    Plan { widest, ..Plan::new(log_len, root) }
}

/// Both directions, with and without a coset, in all orders and each kind of lane. The first of several polynomials
/// has the largest residue everywhere.
fn compare<M: Modulus, F: PrimeField>(sessions: &[Session], log_len: u32, widest: u32, count: usize) {
    let (len, mut random) = (1 << log_len, ChaCha8Rng::seed_from_u64(log_len.into()));
    let ours = |value: &F| Fp::<M>::from_le_bytes_reduced(&value.into_bigint().to_bytes_le());
    let largest = -F::from(2u64).pow([64 * Fp::<M>::MODULUS.as_ref().len() as u64]).inverse().unwrap();
    let mut coefficients: Vec<_> = (0..count * len).map(|_| F::from(random.next_u64()) * largest.square()).collect();
    coefficients[..if count > 1 { len } else { 0 }].fill(largest);
    let in_order = |values: &[Fp<M>], order| -> Vec<_> {
        let backwards = |index: usize| (0..log_len).fold(index >> log_len, |high, bit| high << 1 | index >> bit & 1);
        (0..values.len()).map(|index| values[if order == Order::Natural { index } else { backwards(index) }]).collect()
    };
    let plan = plan::<M>(log_len, widest);
    for shift in [None, Some(F::GENERATOR)] {
        let domain = Radix2EvaluationDomain::<F>::new_coset(len, shift.unwrap_or(F::ONE)).unwrap();
        let evaluations = coefficients.chunks(len).flat_map(|polynomial| domain.fft(polynomial));
        let sides: [Vec<_>; 2] =
            [coefficients.iter().map(ours).collect(), evaluations.map(|value| ours(&value)).collect()];
        for case in 0..8 * sessions.len() {
            let [input, output] = [1, 2].map(|bit| if case & bit == 0 { Order::Natural } else { Order::BitReversed });
            let (options, session) = (
                Options { inverse: case & 4 != 0, coset: shift.as_ref().map(ours), input, output },
                &sessions[case / 8],
            );
            let mut values = in_order(&sides[usize::from(options.inverse)], input);
            run(session, &plan, &mut values, &options, &Watch::new()).unwrap();
            let is_right = values == in_order(&sides[usize::from(!options.inverse)], output);
            assert!(is_right, "{count} of 2^{log_len}, {widest} bits a pass, {options:?}, {}", session.capabilities());
        }
    }
}

type Bn254 = anylane_field::curve::bn254::FrModulus;

#[test]
fn every_length_in_one_pass_and_in_two() {
    let sessions = sessions(1);
    (0..=WIDEST + 2).for_each(|log_len| compare::<Bn254, ark_bn254::Fr>(&sessions, log_len, WIDEST, 1));
}

#[test]
fn one_plan_serves_every_kind_of_lane() {
    let sessions = sessions(1);
    let plan = plan::<Bn254>(8, WIDEST);
    let options = Options { inverse: false, coset: None, input: Order::Natural, output: Order::Natural };
    let ours = |value: &ark_bn254::Fr| Fp::<Bn254>::from_le_bytes_reduced(&value.into_bigint().to_bytes_le());
    let given = Vec::from_iter((0..256u64).map(ark_bn254::Fr::from));
    let expected =
        Vec::from_iter(Radix2EvaluationDomain::<ark_bn254::Fr>::new(256).unwrap().fft(&given).iter().map(ours));
    for session in sessions.iter().flat_map(|session| [Some(session), None]) {
        let mut values = Vec::from_iter(given.iter().map(ours));
        match session {
            Some(session) => run(session, &plan, &mut values, &options, &Watch::new()).unwrap(),
            None => run_portably(&plan, &mut values, &options).unwrap(),
        }
        assert!(values == expected);
    }
}

#[test]
fn many_narrow_passes() {
    let sessions = sessions(1);
    for widest in [3, 4, 5] {
        (6..=11).for_each(|log_len| compare::<Bn254, ark_bn254::Fr>(&sessions, log_len, widest, 1));
    }
}

#[test]
fn many_polynomials() {
    let sessions = sessions(1);
    for (log_len, count) in (0..=7).flat_map(|log_len| [0, 2, 7, 8, 9, 17].map(|count| (log_len, count))) {
        compare::<Bn254, ark_bn254::Fr>(&sessions, log_len, WIDEST, count);
    }
}

#[test]
fn threads() {
    let sessions = sessions(3);
    for (log_len, widest, count) in
        [(14, WIDEST, 1), (15, 5, 1), (12, 4, 3), (9, WIDEST, 27), (2, WIDEST, 3001), (WIDEST, WIDEST, 9)]
    {
        compare::<Bn254, ark_bn254::Fr>(&sessions, log_len, widest, count);
    }
}

#[test]
fn progress_adds_up_and_cancelling_stops() {
    for session in sessions(1).into_iter().chain(sessions(2)) {
        for (log_len, count) in [(15, 1), (8, 100)] {
            let (plan, shares) = (plan::<Bn254>(log_len, WIDEST), Mutex::new(Vec::new()));
            let options = Options { inverse: false, coset: None, input: Order::Natural, output: Order::Natural };
            let mut values = vec![Fp::ONE; count << log_len];
            let watch = Watch::new().on_progress(|share| shares.lock().unwrap().push(share));
            run(&session, &plan, &mut values, &options, &watch).unwrap();
            let all = std::mem::take(&mut *shares.lock().unwrap());
            assert!(all.len() > 10 && all[all.len() - 3] < 1.0 - 1e-9 && all[all.len() - 2] > 1.0 - 1e-9, "{all:?}");

            let watch = watch.cancel_when(|| shares.lock().unwrap().len() == 3);
            assert_eq!(run(&session, &plan, &mut values, &options, &watch).unwrap_err().code(), -7);
        }
    }
}

/// Primes on either side of each bound of the unreduced sums.
macro_rules! fields {
    ($($test:ident: $limbs:literal, $modulus:tt, $generator:tt;)*) => {$(
        #[test]
        fn $test() {
            anylane_field::prime_field!(Ours, modulus = $modulus, generator = match u64::from_str_radix($generator, 10) {
                Ok(generator) => generator,
                Err(_) => 0,
            });
            #[derive(ark_ff::MontConfig)]
            #[modulus = $modulus]
            #[generator = $generator]
            struct Config;
            type Theirs = ark_ff::Fp<ark_ff::MontBackend<Config, $limbs>, $limbs>;

            let sessions = sessions(1);
            for (log_len, count) in [(3, 3), (7, 2), (10, 8)] {
                compare::<OursModulus, Theirs>(&sessions, log_len.min(Ours::TWO_ADICITY), WIDEST, count);
            }
        }
    )*};
}

fields! {
    bits_7: 1, "97", "5";
    bits_31: 1, "2013265921", "11";
    bits_64: 1, "18446744069414584321", "7";
    bits_193: 4, "6277101735386680763835789423207666416102355444464034549761", "3";
    bits_255: 4, "57896044618658097711785492504343953926634992332820282019728792003956564447233", "3";
    bits_256: 4, "115792089237316195423570985008687907853269984665640564039457584007913129172993", "3";
    bits_753: 12, "47379092172262845921294540053176957863064148471578876072358765808900480733837185251796826441303908628860099203403658239934435426150964794660775368501012608007948455078761288621529091968737745508583465551566054344204493616918529", "3";
}
