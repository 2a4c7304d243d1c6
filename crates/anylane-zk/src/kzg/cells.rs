//! The functions of EIP-7594.
//!
//! Cell `k` holds a polynomial's values on `shift(k)` times the roots of unity of order 64, in bit-reversed order.

use std::sync::LazyLock;

use anylane_core::{Error, ErrorExt, Result, during, memory};
use anylane_field::curve::bls12_381::{Fr, G1Affine};
use sha2::{Digest, Sha256};

use super::Ethereum;
use super::bytes::{BLOB, CELL, CELLS, SCALAR_BYTES, at, read_all, read_points};
use super::point_fft::{reversed, root};
use super::reference::{Combination, challenge, powers};
use crate::lists::{borrow_all, number_distinct, same_lengths};
use crate::{Order, Transform};

/// The 128 cells of a blob, and the proof of each.
type CellsAndProofs = (Vec<[u8; 2048]>, Vec<[u8; 48]>);

/// For each cell, the inverse of its shift, and the power 64 of each of its points.
static COSETS: LazyLock<[(Fr, Fr); CELLS]> = LazyLock::new(|| {
    let root = root(2 * BLOB);
    std::array::from_fn(|cell| {
        let exponent = reversed(cell, CELLS);
        (root.pow([(2 * BLOB - exponent) as u64]), root.pow([(CELL * exponent) as u64]))
    })
});

fn check_indices(cell_indices: &[u64]) -> Result<()> {
    let Some(item) = cell_indices.iter().position(|&index| index >= CELLS as u64) else { return Ok(()) };
    let cause = format_args!("a blob has {CELLS} cells, and none with the index {}", cell_indices[item]);
    Err(at(item, cell_indices.len())(Error::argument("kzg", cause)))
}

/// Multiplies each cell's values by its factor.
fn scale_cells(values: &mut [Fr], factors: &[Fr]) {
    values.chunks_mut(CELL).zip(factors).for_each(|(cell, &factor)| cell.iter_mut().for_each(|value| *value *= factor));
}

/// The transcript of cells, each with the number of its commitment and its own.
fn cell_challenge(commitments: &[&[u8]], indices: [&[u64]; 2], cells: &[&[u8]], proofs: &[&[u8]]) -> Fr {
    let mut transcript = Sha256::new_with_prefix("RCKZGCBATCH__V1_");
    [BLOB, CELL, commitments.len(), cells.len()]
        .into_iter()
        .for_each(|len| transcript.update((len as u64).to_be_bytes()));
    commitments.iter().for_each(|commitment| transcript.update(commitment));
    for (item, (cell, proof)) in cells.iter().zip(proofs).enumerate() {
        indices.iter().for_each(|indices| transcript.update(indices[item].to_be_bytes()));
        [cell, proof].into_iter().for_each(|bytes| transcript.update(bytes));
    }
    challenge(transcript)
}

impl Ethereum {
    /// The 128 cells of a blob, of which any 64 determine it.
    pub fn compute_cells(&self, blob: &[u8]) -> Result<Vec<[u8; 2048]>> {
        during("compute_cells", || self.cells(&self.coefficients(blob)?))
    }

    /// The 128 cells of a blob, and the proof of each.
    pub fn compute_cells_and_kzg_proofs(&self, blob: &[u8]) -> Result<CellsAndProofs> {
        during("compute_cells_and_kzg_proofs", || self.cells_and_proofs(&self.coefficients(blob)?))
    }

    /// [`compute_cells_and_kzg_proofs`](Self::compute_cells_and_kzg_proofs) for each blob.
    pub fn compute_cells_and_kzg_proofs_batch(&self, blobs: &[impl AsRef<[u8]>]) -> Result<Vec<CellsAndProofs>> {
        let one_by_one = |_, coefficients: Vec<Fr>| {
            let proofs = self.cell_proofs(&coefficients)?;
            let both = |(coefficients, proofs): (_, &[_])| Ok((self.cells(coefficients)?, proofs.to_vec()));
            coefficients.chunks(BLOB).zip(proofs.chunks(CELLS)).map(both).collect()
        };
        during("compute_cells_and_kzg_proofs_batch", || self.in_groups(&borrow_all(blobs), one_by_one))
    }

    /// All cells and proofs of a blob, from at least 64 of its cells, whose indices ascend.
    ///
    /// More than 64 cells that no one blob has are an error, where the specification would give those of another blob.
    pub fn recover_cells_and_kzg_proofs(
        &self,
        cell_indices: &[u64],
        cells: &[impl AsRef<[u8]>],
    ) -> Result<CellsAndProofs> {
        during("recover_cells_and_kzg_proofs", || {
            self.cells_and_proofs(&self.recover(cell_indices, &borrow_all(cells))?)
        })
    }

    /// Whether each proof shows its cell at its index in the blob of its commitment. They may be of many blobs, in any
    /// order.
    pub fn verify_cell_kzg_proof_batch(
        &self,
        commitments: &[impl AsRef<[u8]>],
        cell_indices: &[u64],
        cells: &[impl AsRef<[u8]>],
        proofs: &[impl AsRef<[u8]>],
    ) -> Result<bool> {
        let (commitments, cells, proofs) = (borrow_all(commitments), borrow_all(cells), borrow_all(proofs));
        during("verify_cell_kzg_proof_batch", || self.verify_cells(&commitments, cell_indices, &cells, &proofs))
    }

    /// The scalar whose powers weigh a batch of cells, given its distinct commitments and which of them each cell has.
    pub fn compute_verify_cell_kzg_proof_batch_challenge(
        &self,
        commitments: &[impl AsRef<[u8]>],
        commitment_indices: &[u64],
        cell_indices: &[u64],
        cells: &[impl AsRef<[u8]>],
        proofs: &[impl AsRef<[u8]>],
    ) -> Result<[u8; 32]> {
        let (commitments, cells, proofs) = (borrow_all(commitments), borrow_all(cells), borrow_all(proofs));
        during("compute_verify_cell_kzg_proof_batch_challenge", || {
            self.read_cells(("commitment indices", commitment_indices.len()), cell_indices, &cells, &proofs)?;
            read_points(&self.string.session, "commitment", &commitments)?;
            Ok(cell_challenge(&commitments, [commitment_indices, cell_indices], &cells, &proofs).to_be_bytes())
        })
    }

    fn cells_and_proofs(&self, coefficients: &[Fr]) -> Result<CellsAndProofs> {
        Ok((self.cells(coefficients)?, self.cell_proofs(coefficients)?))
    }

    fn cells(&self, coefficients: &[Fr]) -> Result<Vec<[u8; 2048]>> {
        let mut values = [coefficients, &vec![Fr::ZERO; BLOB]].concat();
        let mut cells = memory::filled_vec(CELLS, [0; CELL * SCALAR_BYTES])?;
        self.plans.extended.run(&mut values, &Transform::forward().output(Order::BitReversed))?;
        let places = cells.as_flattened_mut().as_chunks_mut().0;
        places.iter_mut().zip(values).for_each(|(place, value)| *place = value.to_be_bytes());
        Ok(cells)
    }

    /// The polynomial times one that vanishes on the missing cells is known everywhere, and is divided on a coset.
    fn recover(&self, cell_indices: &[u64], cells: &[&[u8]]) -> Result<Vec<Fr>> {
        let len = same_lengths("kzg", [("cell indices", cell_indices.len()), ("cells", cells.len())])?;
        if !(CELLS / 2..=CELLS).contains(&len) {
            return Err(Error::argument("kzg", format_args!("it takes {} to {CELLS} cells, not {len}", CELLS / 2)));
        }
        check_indices(cell_indices)?;
        if let Some(item) = (1..len).find(|&item| cell_indices[item - 1] >= cell_indices[item]) {
            let (before, index) = (cell_indices[item - 1], cell_indices[item]);
            let cause = format_args!("the cell indices must ascend, and {index} follows {before}");
            return Err(Error::argument("kzg", cause).at(item));
        }
        let mut values = vec![Fr::ZERO; 2 * BLOB];
        for (&index, cell) in cell_indices.iter().zip(read_all("cell", cells, CELL)?.chunks(CELL)) {
            values[index as usize * CELL..][..CELL].copy_from_slice(cell);
        }
        // It is a polynomial in `X^64`, and so has one value on each cell, and one on that cell's part of a coset.
        let missing: Vec<_> = (0..CELLS).filter(|&cell| cell_indices.binary_search(&(cell as u64)).is_err()).collect();
        let vanishing = |shift: Fr| {
            COSETS
                .map(|(_, power)| shift * power)
                .map(|power| missing.iter().map(|&cell| power - COSETS[cell].1).product())
        };
        let (plan, shift) = (&self.plans.extended, Fr::GENERATOR);
        scale_cells(&mut values, &vanishing(Fr::ONE));
        plan.run(&mut values, &Transform::inverse().input(Order::BitReversed))?;
        plan.run(&mut values, &Transform::forward().coset(shift).output(Order::BitReversed))?;
        let mut divisors = vanishing(shift.pow([CELL as u64]));
        Fr::invert_all(&mut divisors);
        scale_cells(&mut values, &divisors);
        plan.run(&mut values, &Transform::inverse().coset(shift).input(Order::BitReversed))?;
        let is_blob = values.drain(BLOB..).all(Fr::is_zero);
        is_blob.then_some(values).ok_or_else(|| Error::argument("kzg", "the cells are not all of one blob"))
    }

    /// The values of the cells, end to end, and the proofs. `first` names one more list of the same length.
    fn read_cells(
        &self,
        first: (&str, usize),
        indices: &[u64],
        cells: &[&[u8]],
        proofs: &[&[u8]],
    ) -> Result<(Vec<Fr>, Vec<G1Affine>)> {
        let lengths = [first, ("cell indices", indices.len()), ("cells", cells.len()), ("proofs", proofs.len())];
        same_lengths("kzg", lengths)?;
        check_indices(indices)?;
        Ok((read_all("cell", cells, CELL)?, read_points(&self.string.session, "proof", proofs)?))
    }

    fn verify_cells(
        &self,
        commitments: &[&[u8]],
        cell_indices: &[u64],
        cells: &[&[u8]],
        proofs: &[&[u8]],
    ) -> Result<bool> {
        let (values, proof_points) =
            self.read_cells(("commitments", commitments.len()), cell_indices, cells, proofs)?;
        let (distinct, owners) = number_distinct(commitments);
        // An error names the first item that has the commitment.
        let points = read_points(&self.string.session, "commitment", &distinct)
            .map_err(|error| read_points(&self.string.session, "commitment", commitments).err().unwrap_or(error))?;
        let numbers: Vec<_> = owners.iter().map(|&owner| owner as u64).collect();
        let weights: Vec<_> =
            powers(cell_challenge(&distinct, [&numbers, cell_indices], cells, proofs)).take(cells.len()).collect();

        // Cells of one index are summed before they are interpolated.
        let (columns, places) = number_distinct(cell_indices);
        let (mut totals, mut sums) = (vec![Fr::ZERO; points.len()], vec![Fr::ZERO; columns.len() * CELL]);
        for (item, (cell, &weight)) in values.chunks(CELL).zip(&weights).enumerate() {
            totals[owners[item]] += weight;
            sums[places[item] * CELL..].iter_mut().zip(cell).for_each(|(sum, &value)| *sum += value * weight);
        }
        self.plans.cell.run(&mut sums, &Transform::inverse().input(Order::BitReversed).polynomials(columns.len()))?;
        let mut remainder = [Fr::ZERO; CELL];
        for (coefficients, &column) in sums.chunks(CELL).zip(&columns) {
            let terms = coefficients.iter().zip(powers(COSETS[column as usize].0));
            remainder.iter_mut().zip(terms).for_each(|(sum, (&coefficient, unshift))| *sum += coefficient * unshift);
        }
        self.string.verify_combination(&Combination {
            commitments: (&points, &totals),
            remainder: &remainder,
            proofs: &proof_points,
            weights: &weights,
            roots: &cell_indices.iter().map(|&index| COSETS[index as usize].1).collect::<Vec<_>>(),
        })
    }
}
