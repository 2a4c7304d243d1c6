//! Multi-scalar multiplications against blst, halo2curves and arkworks.

use std::ffi::c_void;

use anylane::curve::{Affine, Curve, Projective, bls12_381, bn254};
use anylane::field::Fp;
use anylane::zk::{self, Bases};
use anylane_field::algebra::Field;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::ceiling::Ceiling;
use crate::table::{alone, same, time};
use crate::{Bench, Outcome, symbol};

/// A peer's name, and its function that takes the input.
type Peer = (&'static str, &'static str);
const BLST_G1: Peer = ("blst", "blst_g1_msm");
const BLST_G2: Peer = ("blst", "blst_g2_msm");

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    /// Nine scalars in ten are 0 or 1.
    Witness,
    Bases,
    TwoThreads,
}

pub fn rows(bench: &Bench) -> Outcome {
    for log_len in [0, 1, 4, 8, 12, 16, 20] {
        row::<bls12_381::G1>(bench, "BLS12-381 G1", log_len, Kind::Plain, BLST_G1)?;
    }
    row::<bls12_381::G2>(bench, "BLS12-381 G2", 14, Kind::Plain, BLST_G2)?;
    row::<bn254::G1>(bench, "BN254 G1", 16, Kind::Plain, ("halo2curves", "halo2curves_msm"))?;
    row::<bls12_381::G1>(bench, "BLS12-381 G1", 16, Kind::Witness, ("arkworks", "arkworks_msm"))?;
    row::<bls12_381::G1>(bench, "BLS12-381 G1", 12, Kind::Bases, BLST_G1)?;
    row::<bls12_381::G1>(bench, "BLS12-381 G1", 18, Kind::TwoThreads, BLST_G1)
}

/// Distinct points with no pattern that a sum could use: a random walk.
pub fn points<C: Curve>(len: usize, random: &mut ChaCha8Rng) -> Outcome<Vec<Affine<C>>> {
    let steps: Vec<_> = (0..256).map(|_| (Affine::<C>::generator() * Fp::random(random)).to_affine()).collect();
    let walk = (0..len).scan(Projective::identity(), |point, _| {
        *point += steps[random.next_u32() as usize % steps.len()];
        Some(*point)
    });
    Ok(Projective::batch_to_affine(&walk.collect::<Vec<_>>())?)
}

fn row<C: Curve>(bench: &Bench, group: &str, log_len: u32, kind: Kind, (peer, function): Peer) -> Outcome {
    let note = ["", ", witness-like scalars", ", with `Bases`", ", on two threads"][kind as usize];
    let work = &format!("{group} MSM, 2^{log_len}{note}");
    if !bench.table.wants(work) {
        return Ok(());
    }
    let (len, mut random) = (1 << log_len, ChaCha8Rng::seed_from_u64(1));
    let points = points::<C>(len, &mut random)?;
    let scalar = |_| match random.next_u64() % 20 {
        small @ ..18 if kind == Kind::Witness => Fp::from(small % 2),
        _ => Fp::random(&mut random),
    };
    let scalars: Vec<Fp<C::Order>> = (0..len).map(scalar).collect();

    let mut bases = None;
    if kind == Kind::Bases {
        let mut build = || time(|| Ok(Bases::new(&bench.session, &points).map(|built| bases = Some(built))?));
        alone(&format!("{work}: set-up"), &mut [build()?, build()?, build()?]);
    }
    let (mut our_sum, mut their_sum) = (Affine::generator(), Affine::identity());
    let session = if kind == Kind::TwoThreads { &bench.two_threads } else { &bench.session };
    let ours = || {
        our_sum = bases.as_ref().map_or_else(|| zk::msm(session, &points, &scalars), |bases| bases.msm(&scalars))?;
        Ok(())
    };
    if kind == Kind::TwoThreads {
        let one = || Ok(zk::msm(&bench.session, &points, &scalars).map(|sum| their_sum = sum)?);
        bench.table.compare(work, ours, "one thread", one)?;
    } else {
        type Take<C> = unsafe extern "C" fn(usize, *const Affine<C>, *const Fp<<C as Curve>::Order>) -> *mut c_void;
        let take: Take<C> = symbol(&bench.peers, function)?;
        let run: unsafe extern "C" fn(*mut c_void, *mut Affine<C>) = symbol(&bench.peers, "msm_run")?;
        let free: unsafe extern "C" fn(*mut c_void) = symbol(&bench.peers, "msm_free")?;
        let (degree, tables) = (C::Base::DEGREE, kind == Kind::Bases);
        let ceiling = Ceiling::of_msm(len, degree, size_of::<C::Base>() / degree, tables);
        // SAFETY: the peer is for this group, whose elements lie in memory as ours do, and the input outlives it.
        unsafe {
            let msm = take(len, points.as_ptr(), scalars.as_ptr());
            bench.table.compare_under(
                (kind != Kind::Witness && log_len >= 8).then_some(ceiling),
                work,
                ours,
                peer,
                || {
                    run(msm, &mut their_sum);
                    Ok(())
                },
            )?;
            free(msm);
        }
    }
    same(work, our_sum, their_sum)
}
