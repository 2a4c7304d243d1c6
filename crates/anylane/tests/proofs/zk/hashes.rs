//! Poseidon and Merkle trees, against `light-poseidon` and `taceo-poseidon2`.

use anylane::curve::bn254::Fr;
use anylane::prelude::*;
use anylane::zk::Instance::*;
use anylane::zk::{self, Hasher, Watch};
use ark_ff::{BigInteger, PrimeField};
use light_poseidon::{Poseidon, PoseidonHasher};
use taceo_poseidon2::bn254::{t3, t4};

use super::{assert_ran_on_its_device, elements, is_cpu, to_ark};
use crate::support::{Executor, assert_refused, assert_same};

in_all_lanes!(batches);
on!(trees: serial, haswell, icelake, neon, simulator, webgpu, webgpu_core, opencl, cuda);
on!(every_width: serial, haswell, icelake, neon, simulator);
on!(trees_in_pieces: simulator, webgpu, cuda);
on!(refusals: serial, simulator);

type Oracle = fn(&[Fr]) -> Fr;

fn from_ark(value: ark_bn254::Fr) -> Fr {
    Fr::from_le_bytes(&value.into_bigint().to_bytes_le()).unwrap()
}

fn permuted<const N: usize>(permutation: fn(&[ark_bn254::Fr; N]) -> [ark_bn254::Fr; N], state: [Fr; N]) -> [Fr; N] {
    permutation(&to_ark(&state).try_into().unwrap()).map(from_ark)
}

fn circom(inputs: &[Fr]) -> Fr {
    from_ark(Poseidon::<ark_bn254::Fr>::new_circom(inputs.len()).unwrap().hash(&to_ark(inputs)).unwrap())
}

fn horizen(pair: &[Fr]) -> Fr {
    permuted(t3::permutation, [pair[0], pair[1], Fr::ZERO])[0]
}

fn noir(inputs: &[Fr]) -> Fr {
    let mut state = [Fr::ZERO, Fr::ZERO, Fr::ZERO, Fr::from(inputs.len() as u64) * Fr::from(2).pow([64])];
    for block in inputs.chunks(3).chain(inputs.is_empty().then_some(inputs)) {
        state.iter_mut().zip(block).for_each(|(cell, &input)| *cell += input);
        state = permuted(t4::permutation, state);
    }
    state[0]
}

/// Every layer of the padded tree.
fn layers(leaves: &[Fr]) -> Vec<Vec<Fr>> {
    let mut padded = leaves.to_vec();
    padded.resize(leaves.len().next_power_of_two(), Fr::ZERO);
    std::iter::successors(Some(padded), |layer| (layer.len() > 1).then(|| layer.chunks(2).map(horizen).collect()))
        .collect()
}

fn batches(session: &Executor) -> Result<()> {
    let count = if is_cpu(session) { 333 } else { 3 };
    let [mut a, mut b, c] = [1, 2, 3].map(|seed| elements(seed, count));
    [a[0], b[0], a[1], b[1]] = [Fr::ZERO, Fr::ZERO, -Fr::ONE, -Fr::ONE];
    let oracles: [(_, Oracle, _); 3] =
        [(PoseidonCircom, circom, 6), (Poseidon2Horizen, horizen, 2), (Poseidon2Noir, noir, 4)];
    for (instance, hash, len) in oracles {
        let (hasher, rows) = (Hasher::new(session, instance)?, elements(4, count * len));
        assert_same(&hasher.hash_pairs(&a, &b)?, (0..count).map(|at| hash(&[a[at], b[at]])));
        assert_same(&hasher.commitments(&a, &b, &c)?, (0..count).map(|at| hash(&[hash(&[a[at], b[at]]), c[at]])));
        assert_same(&hasher.hash_rows(&rows, len)?, rows.chunks(len).map(hash));
        assert_eq!(hasher.hash_pairs(&[], &[])?, []);
    }
    let mut states = [&a[..], &b, &c].concat();
    let expected: Vec<_> = states.as_chunks().0.iter().flat_map(|&state| permuted(t3::permutation, state)).collect();
    Hasher::new(session, Poseidon2Horizen)?.permute(&mut states, 3)?;
    assert_same(&states, expected);

    // No crate has gnark's. This root is from a textbook model in Python's integers.
    let root = Hasher::new(session, Poseidon2Gnark)?.merkle_root(&[1, 2, 3, 4, 5].map(Fr::from))?;
    assert_eq!(root, "0x0d373b95f14b1f9e35c09d813964b1438b419526be02b2cdb0cc7e5326253b45".parse()?);
    assert_ran_on_its_device(session);
    Ok(())
}

fn every_width(session: &Executor) -> Result<()> {
    // Past the widths of `light-poseidon`, the digests are from a textbook model in Python's integers.
    let widest = [
        "0x0317d5ba7d1fb575f7b7d39c99f0f296707c068d4e71aee5f56e61cd70d0e26e",
        "0x257a71b914da6b0627f620a69774af0d0337ab7aaaee165571c17d347587d90d",
        "0x1268e5f09ef51c3b74db1f1006ab6f92710babb94e6abce8183afa8d33a68da5",
        "0x07fb51bf4fbbc1db7d8e3b28645028dc44de40a82a06573a05bcbb9c1b90a6b6",
    ];
    let ([plain, sponge, chain], inputs) = (
        [PoseidonCircom, Poseidon2Noir, Poseidon2Gnark].map(|name| Hasher::new(session, name).unwrap()),
        (101..117).map(Fr::from).collect::<Vec<_>>(),
    );
    for len in 1..=16 {
        let expected = if len <= 12 { circom(&inputs[..len]) } else { widest[len - 13].parse()? };
        assert_eq!(plain.hash_rows(&inputs[..len].repeat(3), len)?, [expected; 3], "{len} inputs");
    }
    for len in 0..8 {
        assert_eq!(sponge.hash(&inputs[..len])?, noir(&inputs[..len]), "{len} inputs");
    }
    assert_eq!(chain.hash(&[])?, Fr::ZERO);
    Ok(())
}

fn check_tree(session: &Session, len: usize) -> Result<()> {
    let (hasher, mut leaves) = (Hasher::new(session, Poseidon2Horizen)?, elements(len as u64, len));
    let (root, resident) = (layers(&leaves).pop().unwrap()[0], Buffer::from_slice(session, &leaves)?);
    let mut tree = hasher.merkle_tree(&resident)?;
    assert_eq!([hasher.merkle_root(&leaves)?, hasher.merkle_root(&resident)?, tree.root()], [root; 3], "{len} leaves");

    let changes = [(len - 1, Fr::from(7)), (0, Fr::from(8)), (len / 2, Fr::from(9)), (len - 1, Fr::from(10))];
    changes.iter().for_each(|&(index, leaf)| leaves[index] = leaf);
    tree.update(&changes).and_then(|()| tree.update(&[]))?;
    let (expected, depth) = (layers(&leaves), tree.depth());
    assert_eq!((0..=depth).map(|level| tree.layer(level)).collect::<Result<Vec<_>>>()?, expected);
    for index in [0, len / 2, len - 1] {
        let proof = tree.proof(index)?;
        assert_same(&proof, (0..depth).map(|level| expected[level][index >> level ^ 1]));
        let verify = |index, leaf| hasher.verify_inclusion(tree.root(), depth, index, leaf, &proof);
        assert_eq!(
            [verify(index, leaves[index]), verify(index, Fr::ONE), verify(index + (1 << depth), leaves[index])],
            [true, false, false]
        );
    }
    Ok(())
}

fn trees(session: &Executor) -> Result<()> {
    let lens: &[usize] = if is_cpu(session) { &[1, 2, 3, 16, 37, 2048, 4099] } else { &[1, 2, 11] };
    lens.iter().try_for_each(|&len| check_tree(session, len))?;
    assert_ran_on_its_device(session);
    Ok(())
}

/// The constants of Horizen's Poseidon2 fit in this binding, and 64 pairs do.
fn trees_in_pieces(executor: &Executor) -> Result<()> {
    check_tree(&executor.shrunk(4096, 65_535)?, 261)
}

fn refusals(session: &Executor) -> Result<()> {
    let ([hasher, circom], leaves) =
        ([Poseidon2Horizen, PoseidonCircom].map(|name| Hasher::new(session, name).unwrap()), elements(1, 17));
    assert_refused(
        hasher.hash_pairs(&leaves[..3], &leaves[..2]),
        -1,
        &["hash_pairs", "3 left inputs and 2 right inputs"],
    );
    assert_refused(hasher.nullifiers(&leaves, &leaves, &[]), -1, &["nullifiers", "17 keys and 0 indices"]);
    assert_refused(hasher.hash(&leaves[..3]), -1, &["Poseidon2Horizen hashes 2 inputs, not 3"]);
    assert_refused(hasher.hash_rows(&leaves, 2), -1, &["17 elements", "rows of 2"]);
    assert_refused(circom.hash(&leaves), -1, &["1 to 16 inputs, not 17"]);
    assert_refused(circom.hash(&[]), -1, &["1 to 16 inputs, not 0"]);
    assert_refused(Hasher::new(session, Poseidon2Noir)?.hash_rows(&[], 0), -1, &["rows of 0"]);
    assert_refused(circom.permute(&mut [Fr::ONE], 1), -1, &["2 to 17 elements, not 1"]);
    assert_refused(hasher.merkle_root(&leaves[..0]), -1, &["merkle_root", "at least one leaf"]);
    assert_refused(hasher.merkle_tree(&Buffer::from_slice(&session.reopen()?, &leaves)?), -3, &["merkle_tree"]);
    assert_refused(hasher.merkle_root_with(&leaves, &Watch::new().cancel_when(|| true)), -7, &[]);

    if !is_cpu(session) {
        assert_refused(Hasher::new(session, Poseidon2Gnark)?.hash(&vec![Fr::ONE; 22_551]), -2, &["up to 22550 inputs"]);
    }

    let mut tree = hasher.merkle_tree(&leaves[..5])?;
    assert_refused(tree.update(&[(0, Fr::ONE), (5, Fr::ONE)]), -1, &["update", "5 leaves", "index 5"]);
    assert_refused(tree.proof(usize::MAX), -1, &["proof"]);
    assert_refused(tree.layer(4), -1, &["depth 3", "layer 4"]);
    assert_eq!(tree.layer(0)?[..5], leaves[..5]);
    // An inner node has a proof too, but only for another depth.
    let (node, proof) = (tree.layer(1)?[0], tree.proof(0)?);
    assert_eq!([2, 3].map(|depth| hasher.verify_inclusion(tree.root(), depth, 0, node, &proof[1..])), [true, false]);
    Ok(())
}

#[test]
fn a_gpu_is_available_only_where_there_is_a_card() {
    let has_card = Device::all().iter().any(|device| matches!(device.backend(), Backend::Cuda | Backend::Rocm));
    assert_eq!(zk::gpu_available(), has_card);
}
