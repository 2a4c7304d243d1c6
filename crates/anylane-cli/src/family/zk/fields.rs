//! Closures over prime fields, against `num-bigint`.

use anylane::curve::{bls12_381, bn254};
use anylane::field::{Fp, Modulus};
use anylane::prelude::*;
use num_bigint::BigUint;

use super::elements;
use crate::compare;
use crate::failure::Outcome;
use crate::family::Check;

// Neither has a bit to spare in its top limb.
anylane::prime_field!(
    #[allow(dead_code)]
    Goldilocks,
    modulus = "0xffffffff00000001",
    generator = 7
);
anylane::prime_field!(
    #[allow(dead_code)]
    Secp256k1,
    modulus = "0xfffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f",
    generator = 3
);

pub const CHECKS: &[Check] = &[
    ("field/64", arithmetic::<GoldilocksModulus>),
    ("field/254", arithmetic::<bn254::FrModulus>),
    ("field/256", arithmetic::<Secp256k1Modulus>),
    ("field/381", arithmetic::<bls12_381::FqModulus>),
];

fn integer<M: Modulus>(element: Fp<M>) -> BigUint {
    BigUint::from_bytes_le(element.to_le_bytes().as_ref())
}

fn arithmetic<M: Modulus>(session: &Session) -> Outcome {
    // In Montgomery form the inverse of the radix is stored as 1, and its negation as the largest residue.
    let least = Fp::<M>::from(2).pow([8 * size_of::<Fp<M>>() as u64]).inverse().unwrap_or_default();
    let values = [vec![Fp::ZERO, Fp::ONE, -Fp::ONE, least, -least], elements(1, 12)].concat();
    let pairs: Vec<[Fp<M>; 2]> = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect();
    let prime = integer(-Fp::<M>::ONE) + 1u32;
    compare::map_within(
        session,
        &pairs,
        |pair| [pair[0] + pair[1], pair[0] - pair[1], pair[0] * pair[1], pair[0].square()].into_val(),
        |pair| {
            let [a, b] = pair.map(integer);
            [&a + &b, &a + &prime - &b, &a * &b, &a * &a].map(|result| result % &prime)
        },
        |found, expected| found.map(integer) == *expected,
    )
}
