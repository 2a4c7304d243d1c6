//! What both bodies of the bootstrap are given.

use super::ciphertext::{Lwe, Owner};

/// A linear combination of ciphertexts, plus a constant.
pub(super) struct Sum<'a> {
    pub terms: [(u32, &'a Lwe); 2],
    pub constant: u32,
}

/// Sums that are bootstrapped together.
pub(super) struct Batch<'a> {
    pub owner: Owner,
    pub sums: &'a [Sum<'a>],
    /// The test polynomial: what each stretch of the first half of the torus becomes. The second half is negated.
    pub table: &'a [u32],
    /// A result adds up the blind rotations of this many sums, one or two, and `addend`.
    pub per_result: usize,
    pub addend: u32,
}
