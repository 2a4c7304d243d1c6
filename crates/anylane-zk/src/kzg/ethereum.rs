//! Ethereum's setup, and the functions of EIP-4844. Those of EIP-7594 are in `cells`.
//!
//! A blob is turned into coefficients first, so that one table of points serves every commitment and proof.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use anylane_core::{Error, ErrorExt, Result, during, memory};
use anylane_field::curve::bls12_381::{Fr, G1Affine};
use anylane_runtime::internal::context;
use anylane_runtime::split::for_each_tile;
use anylane_runtime::{Session, watch};
use sha2::{Digest, Sha256};

use super::bytes::{BLOB, CELL, CELLS, at, read_all, read_point, read_points, read_scalar, read_scalars};
use super::point_fft::{reversed, root};
use super::reference::{challenge, divide, powers};
use super::{Opening, ReferenceString, setup};
use crate::lists::{borrow_all, same_lengths};
use crate::{Bases, Fft, Order, Transform};

/// The proofs of cells need about 3 MB for each blob that is being worked on.
const BLOBS_AT_A_TIME: usize = 32;

/// The functions of EIP-4844 and EIP-7594, under their names in Ethereum's consensus specification.
///
/// A blob has 131,072 bytes, a cell 2,048, a commitment or a proof 48, and a scalar 32. Input that the specification
/// refuses is an error, which has the `index()` of its item if there are several; a wrong proof is `Ok(false)`.
///
/// Verifying needs no tables. Those for commitments, and those for the proofs of cells, are made at their first use or
/// by [`prepare`](Self::prepare).
pub struct Ethereum {
    pub(super) string: ReferenceString,
    pub(super) plans: Plans,
    pub(super) cell_bases: OnceLock<Bases<G1Affine>>,
    /// The inverse of the point of each even entry of a blob.
    inverse_points: Vec<Fr>,
}

/// An FFT for each length.
pub(super) struct Plans {
    pub cell: Fft<Fr>,
    pub cells: Fft<Fr>,
    pub blob: Fft<Fr>,
    pub extended: Fft<Fr>,
}

fn blob_challenge(blob: &[u8], commitment: &[u8]) -> Fr {
    let start = Sha256::new_with_prefix("FSBLOBVERIFY_V1_").chain_update((BLOB as u128).to_be_bytes());
    challenge(start.chain_update(blob).chain_update(commitment))
}

impl Ethereum {
    /// The setup of the mainnet's ceremony.
    #[cfg(feature = "mainnet-setup")]
    pub fn mainnet(session: &Session) -> Result<Self> {
        during("mainnet", || Self::new(setup::mainnet(session)?))
    }

    /// Reads a setup file, as [`from_setup`](Self::from_setup) does.
    pub fn load(session: &Session, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(setup::LARGEST as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::argument("load", format_args!("cannot read it: {cause}")))
            .and_then(|_| Self::from_setup(session, &bytes))
            .map_err(|error| error.within(path.display()).during("load"))
    }

    /// Reads c-kzg's `trusted_setup.txt` or the specification's JSON, with or without the monomial points of G1.
    ///
    /// It checks that every point lies in its group, and that all are what they should be for one secret.
    pub fn from_setup(session: &Session, contents: &[u8]) -> Result<Self> {
        during("from_setup", || Self::new(setup::read(session, contents)?))
    }

    fn new(string: ReferenceString) -> Result<Self> {
        let plan = |len| Fft::new(&string.session, len);
        let plans = Plans { cell: plan(CELL)?, cells: plan(CELLS)?, blob: plan(BLOB)?, extended: plan(2 * BLOB)? };
        let inverses: Vec<_> = powers(root(BLOB).pow([BLOB as u64 - 1])).take(BLOB / 2).collect();
        let inverse_points = (0..BLOB / 2).map(|pair| inverses[reversed(pair, BLOB / 2)]).collect();
        Ok(Self { string, plans, cell_bases: OnceLock::new(), inverse_points })
    }

    /// Whether the tables hold precomputed multiples, as they do by default. Without them, a single commitment or proof
    /// ends sooner and under 2 MB is kept, but each later one takes longer.
    #[must_use]
    pub fn precompute(self, precomputes: bool) -> Self {
        Self { string: self.string.precompute(precomputes), cell_bases: OnceLock::new(), ..self }
    }

    /// Makes all tables now, so that no later call waits for one.
    pub fn prepare(&self) -> Result<()> {
        during("prepare", || self.string.bases().and_then(|_| self.cell_bases()).map(drop))
    }

    /// The setup, for polynomials of up to 4,096 coefficients.
    pub fn reference_string(&self) -> &ReferenceString {
        &self.string
    }

    /// The commitment to a blob.
    pub fn blob_to_kzg_commitment(&self, blob: &[u8]) -> Result<[u8; 48]> {
        during("blob_to_kzg_commitment", || Ok(self.commit(&self.coefficients(blob)?)?[0]))
    }

    /// [`blob_to_kzg_commitment`](Self::blob_to_kzg_commitment) for each blob.
    pub fn blob_to_kzg_commitment_batch(&self, blobs: &[impl AsRef<[u8]>]) -> Result<Vec<[u8; 48]>> {
        during("blob_to_kzg_commitment_batch", || {
            self.in_groups(&borrow_all(blobs), |_, coefficients| self.commit(&coefficients))
        })
    }

    /// The proof of the blob's value at `z`, and that value.
    pub fn compute_kzg_proof(&self, blob: &[u8], z: &[u8]) -> Result<([u8; 48], [u8; 32])> {
        during("compute_kzg_proof", || {
            let mut quotient = self.coefficients(blob)?;
            let value = divide(&mut quotient, read_scalar("z", z)?);
            Ok((self.commit(&quotient)?[0], value.to_be_bytes()))
        })
    }

    /// Whether `proof` shows that the polynomial of `commitment` has the value `y` at `z`.
    pub fn verify_kzg_proof(&self, commitment: &[u8], z: &[u8], y: &[u8], proof: &[u8]) -> Result<bool> {
        during("verify_kzg_proof", || {
            let (commitment, point, value) =
                (read_point("commitment", commitment)?, read_scalar("z", z)?, read_scalar("y", y)?);
            self.string.verify(&commitment, &Opening { point, value, proof: read_point("proof", proof)? })
        })
    }

    /// The point at which the proof of a blob opens it.
    pub fn compute_challenge(&self, blob: &[u8], commitment: &[u8]) -> Result<[u8; 32]> {
        during("compute_challenge", || {
            read_all("blob", &[blob], BLOB).and(read_point("commitment", commitment))?;
            Ok(blob_challenge(blob, commitment).to_be_bytes())
        })
    }

    /// The proof that ties a blob to `commitment`. It does not check that the commitment is the blob's.
    pub fn compute_blob_kzg_proof(&self, blob: &[u8], commitment: &[u8]) -> Result<[u8; 48]> {
        during("compute_blob_kzg_proof", || Ok(self.prove(&[blob], &[commitment])?[0]))
    }

    /// [`compute_blob_kzg_proof`](Self::compute_blob_kzg_proof) for each blob.
    pub fn compute_blob_kzg_proof_batch(
        &self,
        blobs: &[impl AsRef<[u8]>],
        commitments: &[impl AsRef<[u8]>],
    ) -> Result<Vec<[u8; 48]>> {
        during("compute_blob_kzg_proof_batch", || self.prove(&borrow_all(blobs), &borrow_all(commitments)))
    }

    /// Whether `proof` ties the blob to `commitment`.
    pub fn verify_blob_kzg_proof(&self, blob: &[u8], commitment: &[u8], proof: &[u8]) -> Result<bool> {
        during("verify_blob_kzg_proof", || self.verify(&[blob], &[commitment], &[proof]))
    }

    /// Whether each proof ties its blob to its commitment.
    pub fn verify_blob_kzg_proof_batch(
        &self,
        blobs: &[impl AsRef<[u8]>],
        commitments: &[impl AsRef<[u8]>],
        proofs: &[impl AsRef<[u8]>],
    ) -> Result<bool> {
        during("verify_blob_kzg_proof_batch", || {
            self.verify(&borrow_all(blobs), &borrow_all(commitments), &borrow_all(proofs))
        })
    }

    pub(super) fn coefficients(&self, blob: &[u8]) -> Result<Vec<Fr>> {
        self.in_groups(&[blob], |_, coefficients| Ok(coefficients))
    }

    /// All that `work` gives for the coefficients of a few blobs at a time, end to end, after the index of the first.
    pub(super) fn in_groups<T>(
        &self,
        blobs: &[&[u8]],
        work: impl Fn(usize, Vec<Fr>) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut results = memory::vec_with_capacity(blobs.len())?;
        for_each_tile(&[blobs.len()], &[BLOBS_AT_A_TIME], &mut |origin, sizes| {
            let (first, len) = (origin[0], sizes[0]);
            let mut values = Vec::with_capacity(len * BLOB);
            for index in first..first + len {
                read_scalars("blob", blobs[index], BLOB, &mut values).map_err(at(index, blobs.len()))?;
            }
            let transform = Transform::inverse().input(Order::BitReversed).polynomials(len);
            watch::stage(0.05, || self.plans.blob.run(&mut values, &transform))?;
            work(first, values).map(|part| results.extend(part))
        })?;
        Ok(results)
    }

    fn commit(&self, coefficients: &[Fr]) -> Result<Vec<[u8; 48]>> {
        let commitments = self.string.bases()?.msm_many(&coefficients.chunks(BLOB).collect::<Vec<_>>())?;
        Ok(commitments.into_iter().map(|commitment| commitment.to_compressed()).collect())
    }

    fn prove(&self, blobs: &[&[u8]], commitments: &[&[u8]]) -> Result<Vec<[u8; 48]>> {
        same_lengths("kzg", [("blobs", blobs.len()), ("commitments", commitments.len())])?;
        read_points(&self.string.session, "commitment", commitments)?;
        self.in_groups(blobs, |first, mut quotients| {
            for (index, quotient) in (first..).zip(quotients.chunks_mut(BLOB)) {
                divide(quotient, blob_challenge(blobs[index], commitments[index]));
            }
            self.commit(&quotients)
        })
    }

    fn verify(&self, blobs: &[&[u8]], commitments: &[&[u8]], proofs: &[&[u8]]) -> Result<bool> {
        let lengths = [("blobs", blobs.len()), ("commitments", commitments.len()), ("proofs", proofs.len())];
        let len = same_lengths("kzg", lengths)?;
        let session = &self.string.session;
        let (points, proofs) =
            (read_points(session, "commitment", commitments)?, read_points(session, "proof", proofs)?);
        let open = |index: usize| {
            let mut values = Vec::with_capacity(BLOB);
            read_scalars("blob", blobs[index], BLOB, &mut values).map_err(at(index, len))?;
            let point = blob_challenge(blobs[index], commitments[index]);
            Ok(Opening { point, value: self.evaluate(values, point), proof: proofs[index] })
        };
        let openings = watch::stage(0.5, || context(session).run_natively(|cores| cores.threads().map(0..len, open)))?;
        self.string.verify_batch(&points, &openings)
    }

    /// The value at `z`, with no inversion. Neighbours are the values at `x` and `-x`, which give twice the even part
    /// plus `z` times the odd part at `x^2`; and that polynomial of half the length is wanted at `z^2`.
    fn evaluate(&self, mut values: Vec<Fr>, mut z: Fr) -> Fr {
        for len in (0..BLOB.ilog2()).rev().map(|level| 1 << level) {
            for (pair, &inverse) in self.inverse_points[..len].iter().enumerate() {
                let (plus, minus) = (values[2 * pair], values[2 * pair + 1]);
                values[pair] = plus + minus + (plus - minus) * (z * inverse);
            }
            z = z.square();
        }
        values[0] * Fr::from(BLOB as u64).inverse().unwrap_or_default()
    }
}

impl fmt::Debug for Ethereum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ethereum on {}", self.string.session.device())
    }
}
