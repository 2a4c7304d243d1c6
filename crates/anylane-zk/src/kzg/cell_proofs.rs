//! The proofs of all cells of a blob at once, after Feist and Khovratovich (FK20).
//!
//! The quotient by `X^64 - c` is a polynomial in `c`, whose coefficient `j` is the quotient by `X^(64 * (j + 1))`. So
//! the proofs are the FFT of the commitments to those. Among the coefficients of one residue modulo 64, the commitments
//! are a correlation with the setup's points, which is a product of their FFTs.

use anylane_core::Result;
use anylane_field::curve::bls12_381::{Fr, G1Affine, G1Projective};
use anylane_runtime::internal::get_or_make;

use super::Ethereum;
use super::bytes::{BLOB, CELL, CELLS};
use super::point_fft::{self, reversed};
use crate::pairing::Engine;
use crate::{Bases, Order, Transform};

/// For each residue modulo 64 of each blob's worth of `entries`: those from number `skipped` on, and then zeros.
fn by_residue<T: Copy + Default>(entries: &[T], skipped: usize) -> Vec<T> {
    let entry =
        |blob: &[T], at: usize| blob.get((at % CELLS + skipped) * CELL + at / CELLS).copied().unwrap_or_default();
    entries.chunks(BLOB).flat_map(|blob| (0..2 * BLOB).map(move |at| entry(blob, at))).collect()
}

/// From the bit-reversed transform of each residue to the residues at each frequency.
fn by_frequency<T: Copy>(transforms: &[T]) -> Vec<T> {
    let place = |at: usize| at % CELL * CELLS + reversed(at / CELL, CELLS);
    transforms.chunks(2 * BLOB).flat_map(|blob| (0..2 * BLOB).map(move |at| blob[place(at)])).collect()
}

impl Ethereum {
    pub(super) fn cell_bases(&self) -> Result<&Bases<G1Affine>> {
        get_or_make(&self.cell_bases, || {
            let mut points: Vec<_> = by_residue(&self.string.g1, 0).into_iter().map(G1Projective::from).collect();
            Engine::run(&self.string.session, |engine, _| point_fft::forward(engine, &mut points, CELLS))?;
            self.string.prepare(&G1Projective::batch_to_affine(&by_frequency(&points))?, CELL)
        })
    }

    /// The proof of each cell of each polynomial, whose coefficients lie end to end.
    pub(super) fn cell_proofs(&self, coefficients: &[Fr]) -> Result<Vec<[u8; 48]>> {
        let mut scalars = by_residue(coefficients, 1);
        let transform = Transform::inverse().output(Order::BitReversed).polynomials(scalars.len() / CELLS);
        self.plans.cells.run(&mut scalars, &transform)?;
        let mut sums = self.cell_bases()?.block_sums(&by_frequency(&scalars))?;
        let proofs = Engine::run(&self.string.session, |engine, _| {
            point_fft::forward(engine, &mut sums, CELLS)?;
            // Only the first half of the cyclic correlation is the one that is wanted.
            let quotient =
                |sums: &[_], at| if at < CELLS / 2 { sums[reversed(at, CELLS)] } else { G1Projective::identity() };
            let mut proofs: Vec<_> =
                sums.chunks(CELLS).flat_map(|sums| (0..CELLS).map(move |at| quotient(sums, at))).collect();
            point_fft::forward(engine, &mut proofs, CELLS)?;
            G1Projective::batch_to_affine(&proofs)
        })?;
        Ok(proofs.into_iter().map(|proof| proof.to_compressed()).collect())
    }
}
