//! Ethereum's blobs and cells against c-kzg, whose `precompute` is 8.

use anylane::curve::bls12_381::Fr;
use anylane::kzg::Ethereum;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;

use crate::ceiling::Ceiling;
use crate::table::{same, summary, time};
use crate::{Bench, Outcome, symbol};

type Blob = [u8; 131_072];
type Point = [u8; 48];
type Cells = [[u8; 2048]; 128];

const BLOBS: usize = 64;
const PEER: &str = "c-kzg";

/// Times both sides, and compares what they last gave.
fn row<T: PartialEq>(
    bench: &Bench,
    (work, ceiling): (&str, Option<Ceiling>),
    ours: impl Fn() -> anylane::Result<T>,
    theirs: impl Fn() -> T,
) -> Outcome {
    let (mut our_result, mut their_result) = (None, None);
    let run_peer = || {
        their_result = Some(theirs());
        Ok(())
    };
    bench.table.compare_under(ceiling, work, || Ok(ours().map(|result| our_result = Some(result))?), PEER, run_peer)?;
    same(work, our_result, their_result)
}

/// The peer loads once in a process, so each side has one run.
fn load(bench: &Bench) -> Outcome<Ethereum> {
    let (peer, mut kzg): (extern "C" fn(u64), _) = (symbol(&bench.peers, "ckzg_load")?, None);
    let points = time(|| Ok(Ethereum::mainnet(&bench.session).map(|loaded| kzg = Some(loaded))?))?;
    let kzg = kzg.ok_or("no setup")?;
    let all = points + time(|| Ok(kzg.prepare()?))?;
    let theirs = time(|| {
        peer(8);
        Ok(())
    })?;
    for (note, ours) in [("", points), (", with all tables", all)] {
        let times = [ours, theirs].map(|seconds| summary(&mut [seconds]));
        println!("| KZG, load the setup{note} | {PEER} | {} | {} | | {:.2}× |", times[0], times[1], theirs / ours);
    }
    Ok(kzg)
}

pub fn rows(bench: &Bench) -> Outcome {
    if !bench.table.wants("KZG") {
        return Ok(());
    }
    let (kzg, mut random) = (load(bench)?, ChaCha8Rng::seed_from_u64(1));
    let bytes: Vec<u8> = (0..BLOBS * 4096).flat_map(|_| Fr::random(&mut random).to_be_bytes()).collect();
    let blobs: &[Blob] = bytes.as_chunks().0;
    let commitments = kzg.blob_to_kzg_commitment_batch(blobs)?;
    let (proofs, blob, commitment) =
        (kzg.compute_blob_kzg_proof_batch(blobs, &commitments)?, &blobs[0], &commitments[0]);
    let filled = |fill: &dyn Fn(&mut Point)| {
        let mut point = [0; 48];
        fill(&mut point);
        point
    };

    let msm = Some(Ceiling::of_msm(4096, 1, size_of::<Point>(), true));
    let commit: extern "C" fn(&Blob, &mut Point) = symbol(&bench.peers, "ckzg_commit")?;
    row(bench, ("KZG, commit to a blob", msm), || kzg.blob_to_kzg_commitment(blob), || filled(&|to| commit(blob, to)))?;
    let prove: extern "C" fn(&Blob, &Point, &mut Point) = symbol(&bench.peers, "ckzg_prove")?;
    row(
        bench,
        ("KZG, prove a blob", msm),
        || kzg.compute_blob_kzg_proof(blob, commitment),
        || filled(&|to| prove(blob, commitment, to)),
    )?;
    let verify: unsafe extern "C" fn(usize, *const Blob, *const Point, *const Point) -> bool =
        symbol(&bench.peers, "ckzg_verify")?;
    for (work, len) in [("KZG, verify a blob", 1), ("KZG, verify 64 blobs", BLOBS)] {
        // SAFETY: the arrays are at least that long.
        let theirs = || unsafe { verify(len, blobs.as_ptr(), commitments.as_ptr(), proofs.as_ptr()) };
        row(
            bench,
            (work, None),
            || kzg.verify_blob_kzg_proof_batch(&blobs[..len], &commitments[..len], &proofs[..len]),
            theirs,
        )?;
    }

    let extend: extern "C" fn(Option<&Blob>, &mut Cells, &mut [Point; 128]) = symbol(&bench.peers, "ckzg_cells")?;
    let ((cells, proofs), indices) = (kzg.compute_cells_and_kzg_proofs(blob)?, Vec::from_iter(0..128));
    let (cells, proofs): (Cells, [Point; 128]) = (cells[..].try_into()?, proofs[..].try_into()?);
    let extended = |blob| {
        let (mut cells, mut proofs) = (cells, [[0; 48]; 128]);
        cells[..64].fill([0; 2048]);
        extend(blob, &mut cells, &mut proofs);
        (cells.to_vec(), proofs.to_vec())
    };
    row(bench, ("KZG, cells and proofs", None), || kzg.compute_cells_and_kzg_proofs(blob), || extended(Some(blob)))?;
    row(
        bench,
        ("KZG, recover from half the cells", None),
        || kzg.recover_cells_and_kzg_proofs(&indices[64..], &cells[64..]),
        || extended(None),
    )?;
    let verify: extern "C" fn(&Point, &Cells, &[Point; 128]) -> bool = symbol(&bench.peers, "ckzg_verify_cells")?;
    let ours = || kzg.verify_cell_kzg_proof_batch(&[commitment; 128], &indices, &cells, &proofs);
    row(bench, ("KZG, verify 128 cells", None), ours, || verify(commitment, &cells, &proofs))
}
