//! Groth16's prover over BN254, on arkworks' types, with its FFTs and its five MSMs on Anylane.

use anylane::prelude::*;
use anylane::zk::{Bases, Fft, Transform};
use ark_bn254::{Bn254, Fr, G1Affine, G2Affine};
use ark_ec::CurveGroup;
use ark_ff::{AdditiveGroup, FftField, Field};
use ark_groth16::{Proof, ProvingKey};

/// For each constraint, the coefficient and the index of each variable in it.
pub type Matrix = Vec<Vec<(Fr, usize)>>;

/// What every proof for one key uses. The key's points stay on the device.
pub struct Prover<'a> {
    key: &'a ProvingKey<Bn254>,
    matrices: &'a [Matrix],
    fft: Fft<Fr>,
    a: Bases<G1Affine>,
    b_in_g1: Bases<G1Affine>,
    b: Bases<G2Affine>,
    h: Bases<G1Affine>,
    l: Bases<G1Affine>,
}

impl<'a> Prover<'a> {
    /// For a key of `ark-groth16`, and the matrices A, B and C of its circuit.
    pub fn new(session: &Session, key: &'a ProvingKey<Bn254>, matrices: &'a [Matrix]) -> Result<Self> {
        Ok(Self {
            key,
            matrices,
            fft: Fft::new(session, key.h_query.len() + 1)?,
            a: Bases::new(session, &key.a_query)?,
            b_in_g1: Bases::new(session, &key.b_g1_query)?,
            // Only G2 has a cofactor, and arkworks checks the group as it reads a key.
            b: Bases::builder().assume_in_group().build(session, &key.b_g2_query)?,
            h: Bases::new(session, &key.h_query)?,
            l: Bases::new(session, &key.l_query)?,
        })
    }

    /// The coefficients of `(A * B - C) / Z`, where `Z` is zero on the roots of unity.
    fn quotient(&self, assignment: &[Fr], public: &[Fr]) -> Result<Vec<Fr>> {
        let len = self.fft.len();
        let term = |&(factor, index): &(Fr, usize)| {
            if factor == Fr::ONE { assignment[index] } else { factor * assignment[index] }
        };
        let mut values = vec![Fr::ZERO; 3 * len];
        for (values, matrix) in values.chunks_mut(len).zip(self.matrices) {
            values.iter_mut().zip(matrix).for_each(|(value, row)| *value = row.iter().map(term).sum());
        }
        // The key was made with one more row of A for each public variable.
        values[self.matrices[0].len()..][..public.len()].copy_from_slice(public);
        self.fft.run(&mut values, &Transform::inverse().polynomials(3))?;
        // On a coset, Z is one number that is not zero, so `A * B` has the values of C plus the quotient times that.
        let (factors, c) = values.split_at_mut(2 * len);
        self.fft.run(factors, &Transform::forward().coset(Fr::GENERATOR).polynomials(2))?;
        let mut product: Vec<_> = (0..len).map(|i| factors[i] * factors[len + i]).collect();
        self.fft.run(&mut product, &Transform::inverse().coset(Fr::GENERATOR))?;
        let over_z = Fr::ONE / (Fr::GENERATOR.pow([len as u64]) - Fr::ONE);
        Ok(product.iter().zip(c).map(|(product, c)| (*product - *c) * over_z).collect())
    }

    /// The proof for `assignment`, which is 1, the public variables and the witness. `r` and `s` are secret and random.
    pub fn prove(&self, assignment: &[Fr], r: Fr, s: Fr) -> Result<Proof<Bn254>> {
        let key = self.key;
        let a = key.vk.alpha_g1 + self.a.msm(assignment)? + key.delta_g1 * r;
        let b = key.vk.beta_g2 + self.b.msm(assignment)? + key.vk.delta_g2 * s;
        let b_in_g1 = key.beta_g1 + self.b_in_g1.msm(assignment)? + key.delta_g1 * s;
        let (public, witness) = assignment.split_at(assignment.len() - self.l.len());
        let h = self.h.msm(&self.quotient(assignment, public)?[..self.h.len()])?;
        let c = a * s + b_in_g1 * r - key.delta_g1 * (r * s) + self.l.msm(witness)? + h;
        Ok(Proof { a: a.into_affine(), b: b.into_affine(), c: c.into_affine() })
    }
}
