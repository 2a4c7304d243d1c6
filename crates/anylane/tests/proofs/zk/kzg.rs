//! KZG commitments, against a known secret and against c-kzg.

use anylane::curve::bls12_381::{Fr, G1Affine, G2Affine};
use anylane::kzg::{Ethereum, Opening, Polynomial, ReferenceString};
use anylane::prelude::*;
use c_kzg::Blob;

use super::{elements, is_cpu};
use crate::support::{Executor, assert_refused};

on!(any_polynomial: serial, haswell, icelake, neon, simulator);
on!(blobs_and_cells: haswell, icelake; slow: serial);

fn evaluate(coefficients: &[Fr], point: Fr) -> Fr {
    coefficients.iter().zip(0..).map(|(&coefficient, power)| coefficient * point.pow([power])).sum()
}

fn any_polynomial(session: &Executor) -> Result<()> {
    let (secret, len) = (Fr::from(77).inverse().unwrap(), if is_cpu(session) { 32 } else { 4 });
    let g1: Vec<G1Affine> =
        (0..=len).map(|power| (G1Affine::generator() * secret.pow([power as u64])).into()).collect();
    let g2 = [G2Affine::generator(), (G2Affine::generator() * secret).into()];
    assert_eq!(ReferenceString::insecure_from_secret(session, secret, len + 1)?.g1_powers(), g1);
    let (string, root) =
        (ReferenceString::new(session, &g1, &g2)?.precompute(is_cpu(session)), Fr::root_of_unity(len).unwrap());

    let (mut commitments, mut openings) = (Vec::new(), Vec::new());
    for (degree, point) in [(0, Fr::ONE), (len - 1, root), (len + 1, Fr::ZERO)] {
        let coefficients = elements(1, degree);
        let values: Vec<_> = (0..len as u64).map(|power| evaluate(&coefficients, root.pow([power]))).collect();
        let form =
            if degree < len { Polynomial::Evaluations(&values) } else { Polynomial::Coefficients(&coefficients) };
        let (hidden, value) = (evaluate(&coefficients, secret), evaluate(&coefficients, point));
        let proof = (G1Affine::generator() * ((hidden - value) * (secret - point).inverse().unwrap())).into();
        commitments.push((G1Affine::generator() * hidden).into());
        openings.push(Opening { point, value, proof });
        assert_eq!(
            (Some(&string.commit(form)?), Some(&string.prove(form, point)?)),
            (commitments.last(), openings.last())
        );
    }
    assert!(string.verify_batch(&commitments, &openings)? && string.verify_batch(&[], &[])?);
    // These errors cancel in a plain sum.
    (openings[1].value, openings[2].value) = (openings[1].value + Fr::ONE, openings[2].value - Fr::ONE);
    assert!(!string.verify_batch(&commitments, &openings)? && !string.verify(&commitments[1], &openings[1])?);

    assert_refused(
        string.commit(Polynomial::Coefficients(&elements(1, len + 2))),
        -2,
        &["commit", &format!("covers {len}")],
    );
    assert_refused(
        string.prove(Polynomial::Evaluations(&elements(1, 3)), root),
        -1,
        &["prove", "3 is not a power of two"],
    );
    assert_refused(string.verify_batch(&commitments, &[]), -1, &["3 commitments and 0 openings"]);
    assert_refused(ReferenceString::new(session, &[g1[0], g1[1], g1[3]], &g2), -1, &["not the powers"]);
    assert_refused(ReferenceString::new(session, &g1, &g2[..1]), -1, &["two points"]);
    Ok(())
}

fn blob(seed: u64) -> Vec<u8> {
    elements(seed, 4096).into_iter().flat_map(Fr::to_be_bytes).collect()
}

fn blobs_and_cells(session: &Executor) -> Result<()> {
    let (kzg, peer, blobs) = (Ethereum::mainnet(session)?, c_kzg::ethereum_kzg_settings(0), [blob(1), blob(2)]);
    let commitments = kzg.blob_to_kzg_commitment_batch(&blobs)?;
    let (proofs, extended) =
        (kzg.compute_blob_kzg_proof_batch(&blobs, &commitments)?, kzg.compute_cells_and_kzg_proofs_batch(&blobs)?);
    for (item, blob) in blobs.iter().map(|blob| Blob::from_bytes(blob).unwrap()).enumerate() {
        assert_eq!(commitments[item], *peer.blob_to_kzg_commitment(&blob).unwrap());
        assert_eq!(proofs[item], *peer.compute_blob_kzg_proof(&blob, &commitments[item].into()).unwrap());
        let (cells, proofs) = peer.compute_cells_and_kzg_proofs(&blob).unwrap();
        assert!(
            extended[item]
                == (cells.iter().map(|cell| cell.to_bytes()).collect(), proofs.iter().map(|proof| **proof).collect())
        );
    }
    assert!(kzg.verify_blob_kzg_proof_batch(&blobs, &commitments, &proofs)?);
    assert!(!kzg.verify_blob_kzg_proof_batch(&blobs, &commitments, &[proofs[0]; 2])?);
    assert_eq!(
        kzg.compute_cells_and_kzg_proofs_batch(&blobs[..0])?.len()
            + kzg.blob_to_kzg_commitment_batch(&blobs[..0])?.len(),
        0
    );

    // Past the first group of blobs, each still meets its own commitment. A blob of zeros costs nothing.
    let (zeros, identity) = (vec![0; 131_072], G1Affine::identity().to_compressed());
    let (many, owners) =
        ([vec![&zeros; 33], vec![&blobs[1]]].concat(), [vec![identity; 33], vec![commitments[1]]].concat());
    assert_eq!(kzg.compute_blob_kzg_proof_batch(&many, &owners)?[32..], [identity, proofs[1]]);

    let indices: Vec<u64> = (0..128).filter(|index| index % 3 != 1).collect();
    let mut cells: Vec<_> = indices.iter().map(|&index| extended[0].0[index as usize]).collect();
    assert!(kzg.recover_cells_and_kzg_proofs(&indices, &cells)? == extended[0]);
    let cell_proofs: Vec<_> = indices.iter().map(|&index| extended[0].1[index as usize]).collect();
    let mut owners = vec![commitments[0]; cells.len()];
    assert!(kzg.verify_cell_kzg_proof_batch(&owners, &indices, &cells, &cell_proofs)?);
    cells[70][31] ^= 1;
    assert!(!kzg.verify_cell_kzg_proof_batch(&owners, &indices, &cells, &cell_proofs)?);
    assert_refused(kzg.recover_cells_and_kzg_proofs(&indices, &cells), -1, &["not all of one blob"]);
    owners[5] = [0; 48];
    assert_refused(
        kzg.verify_cell_kzg_proof_batch(&owners, &indices, &cells, &cell_proofs),
        -8,
        &["at index 5: the commitment"],
    );
    assert_refused(
        kzg.blob_to_kzg_commitment_batch(&[&blobs[0][..], &[]]),
        -8,
        &["at index 1: a blob has 131072 bytes, not 0"],
    );
    assert_refused(Ethereum::load(session, "absent.txt"), -1, &["load: absent.txt: cannot read it"]);
    Ok(())
}
