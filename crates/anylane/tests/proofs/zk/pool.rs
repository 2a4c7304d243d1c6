//! Several devices on one call, of which some fail or stall.

use std::sync::Mutex;

use anylane::curve::bn254::{Fr, G1Affine, G1Projective};
use anylane::prelude::*;
use anylane::zk::{Pool, Transform, Watch};
use anylane_runtime::internal::{FaultPlan, Restrictions, restricted};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use rayon::prelude::*;

use super::{elements, to_ark};
use crate::support::{assert_refused, stand_in};

type Plans = [&'static Mutex<FaultPlan>; 3];

/// Three simulators with little memory, each of which fails the call of its driver that `failing` gives.
fn simulators(failing: [Option<usize>; 3]) -> Result<(Pool, Plans)> {
    let plans = failing.map(|failing| {
        let mut plan = FaultPlan::default();
        plan.failing = failing;
        &*Box::leak(Box::new(Mutex::new(plan)))
    });
    let open = |plan| {
        let (buffer_bytes, binding_bytes) = (Some(32 << 10), Some(32 << 10));
        let small = Restrictions { buffer_bytes, binding_bytes, faults: Some(plan), ..Default::default() };
        restricted(Session::builder().device(&Device::new(Backend::Simulator, 0)?), small).open()
    };
    Ok((Pool::new(plans.into_iter().map(open).collect::<Result<Vec<_>>>()?)?, plans))
}

/// The generator times 1, 2 and so on, with scalars, and their sum by one multiplication.
fn terms() -> (Vec<G1Affine>, Vec<Fr>, G1Affine) {
    let (scalars, generator) = (elements(8, 500), G1Affine::generator());
    let points: Vec<_> =
        std::iter::successors(Some(G1Projective::generator()), |&sum| Some(sum + generator)).take(500).collect();
    let sum = generator * (1..).zip(&scalars).map(|(multiple, &scalar)| Fr::from(multiple) * scalar).sum::<Fr>();
    (G1Projective::batch_to_affine(&points).unwrap(), scalars, sum.to_affine())
}

fn count(plan: &Mutex<FaultPlan>, call: &str) -> usize {
    plan.lock().unwrap().calls.iter().filter(|&&name| name == call).count()
}

#[test]
fn an_msm_outlives_a_device_that_fails_part_way() -> Result<()> {
    let ((points, scalars, sum), (mut pool, plans)) = (terms(), simulators([None, Some(25), None])?);
    assert_eq!(pool.msm(&points, &scalars)?, sum);
    assert!(
        count(plans[1], "dispatch") > 0 && plans[1].lock().unwrap().calls.len() > 25 && count(plans[1], "read") == 0
    );
    assert!(count(plans[0], "read") > 0 && count(plans[2], "read") > 0);

    let (mut pool, _) = simulators([Some(5), Some(25), Some(12)])?;
    assert_refused(pool.msm(&points, &scalars), 10_077, &["msm", "every device of the pool has failed"]);
    assert_refused(pool.msm(&points, &scalars[1..]), -1, &["500 bases and 499 scalars"]);
    assert_eq!(pool.msm(&points[..0], &scalars[..0])?, G1Affine::identity());
    Ok(())
}

#[test]
fn a_hook_stops_an_msm_within_one_piece() -> Result<()> {
    let ((points, scalars, _), (mut pool, plans)) = (terms(), simulators([None; 3])?);
    let watch = Watch::new().cancel_when(|| plans.iter().any(|plan| count(plan, "dispatch") > 0));
    assert_refused(pool.msm_with(&points, &scalars, &watch), -7, &["msm", "cancelled"]);
    drop(pool);
    // A piece ends with its one read, and there are eight.
    assert!(plans.iter().all(|plan| count(plan, "read") <= 1 && plan.lock().unwrap().open == 0));
    Ok(())
}

#[test]
fn a_stalled_device_holds_nothing_back() -> Result<()> {
    let (mut pool, plans) = simulators([None, None, Some(8)])?;
    // Its driver waits for this lock.
    let stall = plans[0].lock().unwrap();
    let mut single = [[Fr::ONE; 2]];
    pool.fft(&mut single, &Transform::forward())?;
    assert_eq!(single, [[Fr::from(2), Fr::ZERO]]);
    for _ in 0..2 {
        let mut polynomials = [1, 64, 1024, 8, 256].map(|len| elements(len as u64, len));
        let expected = polynomials.each_ref().map(|values: &Vec<Fr>| {
            let domain = Radix2EvaluationDomain::<ark_bn254::Fr>::new_coset(values.len(), 5u64.into()).unwrap();
            domain.ifft(&to_ark(values))
        });
        pool.fft(&mut polynomials, &Transform::inverse().coset(Fr::from(5)))?;
        assert_eq!(polynomials.map(|values| to_ark::<_, ark_bn254::Fr>(&values)), expected);
    }
    drop(stall);
    let mut polynomials = [vec![Fr::ONE; 4], vec![Fr::ONE; 3]];
    assert_refused(pool.fft(&mut polynomials, &Transform::forward()), -1, &["3 is not a power of two"]);
    assert_eq!(polynomials[0], [Fr::ONE; 4]);
    Ok(())
}

#[test]
fn a_pool_works_from_rayons_only_thread() -> Result<()> {
    if stand_in::case().is_none() {
        stand_in::rerun(0, &[("RAYON_NUM_THREADS", "1")]);
        return Ok(());
    }
    let ((points, scalars, sum), pool) = (terms(), Mutex::new(Pool::open(&[Device::cpu(), Device::cpu()])?));
    let sums = (0..4).into_par_iter().map(|_| pool.lock().unwrap().msm(&points, &scalars));
    assert_eq!(sums.collect::<Result<Vec<_>>>()?, [sum; 4]);
    Ok(())
}

/// The stand-in puts a card on the bus with the number of its architecture, so that sm_94 is gfx942's too.
#[cfg(all(feature = "cuda", feature = "rocm", target_os = "linux"))]
#[test]
fn each_card_is_taken_once_and_one_that_does_not_open_is_left_out() -> Result<()> {
    if stand_in::case().is_none() {
        stand_in::spawn(0, &anylane_stand_in::NAMES, &[("STAND_IN_DEVICES", "61,94,86")]);
        return Ok(());
    }
    let devices = |names: &[&str]| names.iter().map(|name| name.parse()).collect::<Result<Vec<Device>>>();
    let members = |pool: Pool| pool.sessions().map(|session| session.device().clone()).collect::<Vec<_>>();
    let given = devices(&["cpu", "rocm:0", "cuda:0", "cuda:1", "cuda:2", "cuda:2"])?;
    assert_eq!(members(Pool::open(&given)?), devices(&["cuda:1", "cuda:2", "cpu"])?);
    assert_eq!(members(Pool::open(&devices(&["rocm:0", "cuda:2"])?)?), devices(&["cuda:2", "rocm:0"])?);
    assert_eq!(members(Pool::auto()?).last(), Some(&Device::cpu()));
    assert_refused(Pool::open(&devices(&["cuda:0"])?), -5, &["no device", "cuda:0", "sm_70"]);
    assert_refused(Pool::new([]), -5, &["no device"]);
    Ok(())
}
