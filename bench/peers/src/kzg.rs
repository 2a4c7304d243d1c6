//! c-kzg. Cells and their proofs come 128 at a time.

use std::slice::from_raw_parts;

use c_kzg::{Blob, Bytes48, Cell, KzgSettings, ethereum_kzg_settings};

fn settings() -> &'static KzgSettings {
    ethereum_kzg_settings(8)
}

/// Loads the mainnet's setup, which each value of `precompute` does only once in a process.
#[unsafe(no_mangle)]
pub extern "C" fn ckzg_load(precompute: u64) {
    ethereum_kzg_settings(precompute);
}

#[unsafe(no_mangle)]
pub extern "C" fn ckzg_commit(blob: &Blob, commitment: &mut Bytes48) {
    *commitment = settings().blob_to_kzg_commitment(blob).unwrap().to_bytes();
}

#[unsafe(no_mangle)]
pub extern "C" fn ckzg_prove(blob: &Blob, commitment: &Bytes48, proof: &mut Bytes48) {
    *proof = settings().compute_blob_kzg_proof(blob, commitment).unwrap().to_bytes();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ckzg_verify(
    len: usize,
    blobs: *const Blob,
    commitments: *const Bytes48,
    proofs: *const Bytes48,
) -> bool {
    let [commitments, proofs] = [commitments, proofs].map(|points| unsafe { from_raw_parts(points, len) });
    settings().verify_blob_kzg_proof_batch(unsafe { from_raw_parts(blobs, len) }, commitments, proofs).unwrap()
}

/// From `blob`, or else from the second half of `cells`.
#[unsafe(no_mangle)]
pub extern "C" fn ckzg_cells(blob: Option<&Blob>, cells: &mut [Cell; 128], proofs: &mut [Bytes48; 128]) {
    let found = match blob {
        Some(blob) => settings().compute_cells_and_kzg_proofs(blob),
        None => settings().recover_cells_and_kzg_proofs(&Vec::from_iter(64..128), &cells[64..]),
    };
    (*cells, *proofs) = found.map(|(cells, proofs)| (*cells, proofs.map(|proof| proof.to_bytes()))).unwrap();
}

#[unsafe(no_mangle)]
pub extern "C" fn ckzg_verify_cells(commitment: &Bytes48, cells: &[Cell; 128], proofs: &[Bytes48; 128]) -> bool {
    settings().verify_cell_kzg_proof_batch(&[*commitment; 128], &Vec::from_iter(0..128), cells, proofs).unwrap()
}
