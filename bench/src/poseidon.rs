//! Hashes of pairs against `taceo-poseidon2` and `light-poseidon`, and a Merkle root on two threads.

use anylane::curve::bn254::Fr;
use anylane::zk::{Hasher, Instance};

use crate::ceiling::Ceiling;
use crate::table::same;
use crate::{Bench, Outcome, symbol};

const LEN: usize = 1 << 12;

fn scattered(len: usize) -> Vec<Fr> {
    std::iter::successors(Some(Fr::GENERATOR), |value| Some(value.square() + Fr::ONE)).take(len).collect()
}

pub fn rows(bench: &Bench) -> Outcome {
    // A fifth power is three products. circom's matrices take nine in a full round, and five in a partial one.
    row(bench, "Poseidon2, width 3", (Instance::Poseidon2Horizen, 8 * 9 + 56 * 3), "taceo-poseidon2", "taceo_pairs")?;
    row(bench, "Poseidon, circom", (Instance::PoseidonCircom, 8 * 18 + 57 * 8), "light-poseidon", "light_pairs")?;
    let work = "Poseidon2, the root of 2^16 leaves, on two threads";
    if bench.table.wants(work) {
        let (leaves, mut roots) = (scattered(1 << 16), [Fr::ZERO, Fr::ONE]);
        let ([both, one], [ours, theirs]) = ([&bench.two_threads, &bench.session], &mut roots);
        let root = |session, root: &mut Fr| {
            Ok(Hasher::new(session, Instance::Poseidon2Horizen)?.merkle_root(&leaves).map(|found| *root = found)?)
        };
        bench.table.compare(work, || root(both, ours), "one thread", || root(one, theirs))?;
        same(work, roots[0], roots[1])?;
    }
    Ok(())
}

fn row(bench: &Bench, name: &str, (instance, products): (Instance, usize), peer: &str, function: &str) -> Outcome {
    let work = &format!("{name}, {LEN} pairs");
    if !bench.table.wants(work) {
        return Ok(());
    }
    let (inputs, hasher) = (scattered(2 * LEN), Hasher::new(&bench.session, instance)?);
    let ((left, right), mut ours, mut theirs) = (inputs.split_at(LEN), Vec::new(), vec![Fr::ZERO; LEN]);
    let hash: unsafe extern "C" fn(usize, *const Fr, *const Fr, *mut Fr) = symbol(&bench.peers, function)?;
    bench.table.compare_under(
        Some(Ceiling::Products { count: LEN * products, bytes: size_of::<Fr>() }),
        work,
        || Ok(hasher.hash_pairs(left, right).map(|digests| ours = digests)?),
        peer,
        || {
            // SAFETY: the arrays have that length, and both libraries keep elements in one form.
            unsafe { hash(LEN, left.as_ptr(), right.as_ptr(), theirs.as_mut_ptr()) };
            Ok(())
        },
    )?;
    same(work, ours, theirs)
}
