//! What both bodies of the bootstrap are given.

use super::ciphertext::{Lwe, Owner};

/// Multiples of ciphertexts, and a constant.
pub(super) struct Sum<'a> {
    pub terms: [(u32, &'a Lwe); 2],
    pub constant: u32,
}

/// Sums that are bootstrapped together.
pub(super) struct Batch<'a> {
    pub owner: Owner,
    pub sums: &'a [Sum<'a>],
    /// What each stretch of the first half of the torus becomes. The second half becomes the negation.
    pub table: &'a [u32],
    /// A result is the sum of that for one or two sums, and `addend`.
    pub per_result: usize,
    pub addend: u32,
}
