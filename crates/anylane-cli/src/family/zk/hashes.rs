//! Hashes and trees, against the roots of a textbook model and against the host's one hash at a time.

use std::path::Path;

use anylane::curve::bn254::Fr;
use anylane::prelude::*;
use anylane::zk::{Hasher, Instance};

use super::{elements, size_for};
use crate::compare;
use crate::failure::Outcome;
use crate::family::{Check, Demonstrated};
use crate::timing::{Timing, measure};

pub const CHECKS: &[Check] = &[
    ("poseidon/circom", |session| hashes(session, Instance::PoseidonCircom, 5, CIRCOM_ROOT)),
    ("poseidon/gnark", |session| hashes(session, Instance::Poseidon2Gnark, 3, GNARK_ROOT)),
    ("poseidon/horizen", |session| hashes(session, Instance::Poseidon2Horizen, 2, HORIZEN_ROOT)),
    ("poseidon/noir", |session| hashes(session, Instance::Poseidon2Noir, 7, NOIR_ROOT)),
    ("poseidon/permutation", permutation),
    ("merkle", tree),
];

// The roots over 1 to 5, from a model in Python's integers that reproduces each upstream's published digests.
const CIRCOM_ROOT: Fr = Fr::constant("0x1941b39fdcfc31fc652f7f9fd8d72a28dca13d65ddc43a06f12bc7d8e74239be");
const GNARK_ROOT: Fr = Fr::constant("0x0d373b95f14b1f9e35c09d813964b1438b419526be02b2cdb0cc7e5326253b45");
const HORIZEN_ROOT: Fr = Fr::constant("0x2d70d3e23c6c2de8360cbad5a32d91b32649c10540c3545e5dd5f49895e7bb0a");
const NOIR_ROOT: Fr = Fr::constant("0x22b1bd14242ec1d67ea9639834def59067d57d36f21e8c1fa12ec8bd874483f6");

fn on_host(instance: Instance) -> Result<Hasher> {
    Hasher::new(&Session::on(&Device::cpu())?, instance)
}

/// The root, by one hash at a time.
fn plain_root(instance: Instance, leaves: &[Fr]) -> Result<Fr> {
    let (hasher, mut nodes) = (on_host(instance)?, leaves.to_vec());
    nodes.resize(leaves.len().next_power_of_two(), Fr::ZERO);
    while nodes.len() > 1 {
        nodes = nodes.chunks(2).map(|pair| hasher.hash(pair)).collect::<Result<_>>()?;
    }
    Ok(nodes[0])
}

fn hashes(session: &Session, instance: Instance, len: usize, root: Fr) -> Outcome {
    let (hasher, plain, count) =
        (Hasher::new(session, instance)?, on_host(instance)?, size_for(session, [3, 300, 5000])?);
    compare::equal(&[hasher.merkle_root(&[1, 2, 3, 4, 5].map(Fr::from))?], [root])?;
    let rows = elements(1, count * len);
    let expected = rows.chunks(len).map(|row| plain.hash(row)).collect::<Result<Vec<_>>>()?;
    compare::equal(&hasher.hash_rows(&rows, len)?, expected)?;
    let [a, b, c] = [2, 3, 4].map(|seed| elements(seed, count));
    let expected =
        (0..count).map(|at| plain.hash(&[plain.hash(&[a[at], b[at]])?, c[at]])).collect::<Result<Vec<_>>>()?;
    compare::equal(&hasher.commitments(&a, &b, &c)?, expected)
}

fn permutation(session: &Session) -> Outcome {
    let (instance, mut states) = (Instance::Poseidon2Horizen, elements(1, 3 * size_for(session, [3, 300, 5000])?));
    let (mut expected, plain) = (states.clone(), on_host(instance)?);
    expected.chunks_mut(3).try_for_each(|state| plain.permute(state, 3))?;
    Hasher::new(session, instance)?.permute(&mut states, 3)?;
    compare::equal(&states, expected)
}

fn tree(session: &Session) -> Outcome {
    let (instance, mut leaves) = (Instance::Poseidon2Horizen, elements(1, size_for(session, [11, 3001, 30_001])?));
    let (hasher, last) = (Hasher::new(session, instance)?, leaves.len() - 1);
    let mut tree = hasher.merkle_tree(&leaves)?;
    [leaves[2], leaves[last]] = [Fr::ONE, -Fr::ONE];
    tree.update(&[(last, leaves[last]), (2, leaves[2])])?;
    compare::equal(&[tree.root(), hasher.merkle_root(&leaves)?], [plain_root(instance, &leaves)?; 2])?;
    let proof = tree.proof(last)?;
    let verdicts = [last, 2].map(|at| hasher.verify_inclusion(tree.root(), tree.depth(), last, leaves[at], &proof));
    compare::equal(&verdicts, [true, false])
}

pub fn demonstrate(session: &Session, _: &Path) -> Outcome<Demonstrated> {
    let (instance, leaves, mut root) =
        (Instance::PoseidonCircom, elements(1, size_for(session, [8, 1024, 1024])?), Fr::ZERO);
    let hasher = Hasher::new(session, instance)?;
    let timing = measure(session, || hasher.merkle_root(&leaves).map(|found| root = found))?;
    compare::equal(&[root], [plain_root(instance, &leaves)?])?;
    Ok(Demonstrated { job: format!("the root of {} leaves, by circom's Poseidon", leaves.len()), timing })
}

pub fn time_pairs(session: &Session, instance: Instance, len: usize) -> Result<Timing> {
    let (hasher, left, right) = (Hasher::new(session, instance)?, elements(1, len), elements(2, len));
    measure(session, || hasher.hash_pairs(&left, &right))
}

pub fn time_root(session: &Session, len: usize) -> Result<Timing> {
    let (hasher, leaves) =
        (Hasher::new(session, Instance::Poseidon2Horizen)?, Buffer::from_slice(session, &elements(1, len))?);
    measure(session, || hasher.merkle_root(&leaves))
}
