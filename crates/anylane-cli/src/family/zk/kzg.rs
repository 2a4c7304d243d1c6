//! KZG commitments, against plain multiplications on the host and against the pairings that verify them.

use std::path::Path;

use anylane::curve::bls12_381::{Fr, G1Affine, G1Projective};
use anylane::kzg::{Ethereum, Opening, Polynomial, ReferenceString};
use anylane::prelude::*;

use super::{elements, horner, size_for};
use crate::compare;
use crate::failure::Outcome;
use crate::family::scale::refuse_if_slow;
use crate::family::{Check, Demonstrated};
use crate::timing::{Timing, measure};

pub const CHECKS: &[Check] = &[("kzg/openings", openings), ("kzg/blobs", blobs), ("kzg/cells", cells)];

fn openings(session: &Session) -> Outcome {
    let (len, [secret, point]) = (size_for(session, [4, 256, 1024])?, [Fr::from(1234), Fr::from(99)]);
    let (string, coefficients) =
        (ReferenceString::insecure_from_secret(session, secret, len)?.precompute(len > 4), elements(1, len));
    let commitment = string.commit(Polynomial::Coefficients(&coefficients))?;
    compare::equal(&[commitment], [(G1Affine::generator() * horner(&coefficients, secret)).into()])?;
    let opening = string.prove(Polynomial::Coefficients(&coefficients), point)?;
    compare::equal(&[opening.value], [horner(&coefficients, point)])?;
    let root = Fr::root_of_unity(len).unwrap_or_default();
    let values: Vec<_> = (0..len as u64).map(|power| horner(&coefficients, root.pow([power]))).collect();
    let (other, wrong) =
        (string.prove(Polynomial::Evaluations(&values), root)?, Opening { value: opening.value + Fr::ONE, ..opening });
    let verdicts = [opening, wrong].map(|opening| string.verify_batch(&[commitment; 2], &[other, opening]));
    compare::equal(&verdicts.into_iter().collect::<Result<Vec<_>>>()?, [true, false])
}

/// The mainnet's setup, a blob, and its commitment. The blob has few terms, so that a slow device can take it.
fn sparse_blob(session: &Session, degrees: [u64; 3]) -> Result<(Ethereum, Vec<u8>, [u8; 48])> {
    let kzg = Ethereum::mainnet(session)?.precompute(size_for(session, [0, 1, 1])? == 1);
    let (terms, root) = (degrees.into_iter().zip(elements(1, 3)), Fr::root_of_unity(4096).unwrap_or_default());
    let value =
        |at: u64| terms.clone().map(|(degree, factor)| factor * root.pow([(at.reverse_bits() >> 52) * degree])).sum();
    let blob = (0..4096).map(value).flat_map(Fr::to_be_bytes).collect();
    let points = terms.clone().map(|(degree, factor)| kzg.reference_string().g1_powers()[degree as usize] * factor);
    let commitment = points.sum::<G1Projective>().to_affine().to_compressed();
    Ok((kzg, blob, commitment))
}

fn blobs(session: &Session) -> Outcome {
    let (kzg, blob, commitment) = sparse_blob(session, [0, 1, size_for(session, [3, 4095, 4095])? as u64])?;
    compare::equal(&kzg.blob_to_kzg_commitment_batch(&[&blob; 2])?, [commitment; 2])?;
    let proof = kzg.compute_blob_kzg_proof(&blob, &commitment)?;
    let verdicts = [proof, commitment].map(|proof| kzg.verify_blob_kzg_proof(&blob, &commitment, &proof));
    compare::equal(&verdicts.into_iter().collect::<Result<Vec<_>>>()?, [true, false])
}

fn cells(session: &Session) -> Outcome {
    let (kzg, blob, commitment) = sparse_blob(session, [0, 63, size_for(session, [129, 4095, 4095])? as u64])?;
    let cells = kzg.compute_cells(&blob)?;
    compare::equal(cells[..64].as_flattened(), blob)?;
    let (recovered, proofs) = kzg.recover_cells_and_kzg_proofs(&Vec::from_iter(64..128), &cells[64..])?;
    compare::equal(recovered.as_flattened(), cells.concat())?;
    let verify = |cell: usize, proof: usize| {
        kzg.verify_cell_kzg_proof_batch(&[commitment], &[cell as u64], &[cells[cell]], &[proofs[proof]])
    };
    let both = kzg.verify_cell_kzg_proof_batch(&[commitment; 2], &[126, 127], &cells[126..], &proofs[126..])?;
    compare::equal(&[both, verify(1, 1)?, verify(1, 126)?], [true, true, false])
}

fn random_blob(seed: u64) -> Vec<u8> {
    elements(seed, 4096).into_iter().flat_map(Fr::to_be_bytes).collect()
}

pub fn demonstrate(session: &Session, _: &Path) -> Outcome<Demonstrated> {
    refuse_if_slow(session)?;
    let (kzg, blob, mut commitment) = (Ethereum::mainnet(session)?, random_blob(1), [0; 48]);
    let timing = measure(session, || kzg.blob_to_kzg_commitment(&blob).map(|made| commitment = made))?;
    let proof = kzg.compute_blob_kzg_proof(&blob, &commitment)?;
    compare::equal(&[kzg.verify_blob_kzg_proof(&blob, &commitment, &proof)?], [true])?;
    Ok(Demonstrated { job: "the commitment to one of Ethereum's blobs".into(), timing })
}

pub fn time_blobs(session: &Session, count: usize, work: fn(&Ethereum, &[Vec<u8>]) -> Result<()>) -> Result<Timing> {
    let (kzg, blobs) = (Ethereum::mainnet(session)?, (0..count as u64).map(random_blob).collect::<Vec<_>>());
    measure(session, || work(&kzg, &blobs))
}
