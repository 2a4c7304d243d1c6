//! What blst does for us: the work on secret keys, and that on too few items for the lanes.
//!
//! Its field elements and affine points lie in memory as ours do, with all zeros for the identity. Its own Rust layer
//! is not used for checks, since that starts a pool of threads.
#![allow(unsafe_code)]

use std::mem::transmute;
use std::ptr::null;

use anylane_field::curve::bls12_381::{Fq, Fq2, G1, G1Affine, G2, G2Affine};
use anylane_field::curve::map::Mapped;
use anylane_field::curve::{Affine, Curve};
use anylane_field::pairing::Fq12;
use blst::*;

/// G1 or G2.
pub(crate) trait Group: Mapped {
    /// The point of the group for one element or two, as RFC 9380 maps them.
    fn map(elements: &[Self::Base]) -> Affine<Self>;

    /// The compressed point, if it is a valid one of the group.
    fn decode(bytes: &Self::Compressed) -> Option<Affine<Self>>;
}

macro_rules! groups {
    ($($group:ident: $base:ty, $jacobian:ty, $affine:ty, $map:ident, $to_affine:ident, $uncompress:ident, $in_group:ident;)*) => {$(
        impl Group for $group {
            fn map(elements: &[$base]) -> Affine<Self> {
                let [first, second] = [Some(&elements[0]), elements.get(1)].map(|element| element.map_or(null(), std::ptr::from_ref));
                let (mut sum, mut point) = (<$jacobian>::default(), <$affine>::default());
                // SAFETY: the pointers are to elements, and blst takes a null one for no second element.
                unsafe {
                    $map(&mut sum, first.cast(), second.cast());
                    $to_affine(&mut point, &sum);
                    transmute::<$affine, Affine<Self>>(point)
                }
            }

            fn decode(bytes: &<Self as Curve>::Compressed) -> Option<Affine<Self>> {
                let mut point = <$affine>::default();
                // SAFETY: the array has the bytes that blst reads.
                unsafe {
                    let is_valid = $uncompress(&mut point, bytes.as_ptr()) == BLST_ERROR::BLST_SUCCESS && $in_group(&point);
                    is_valid.then(|| transmute::<$affine, Affine<Self>>(point))
                }
            }
        }
    )*};
}

groups! {
    G1: Fq, blst_p1, blst_p1_affine, blst_map_to_g1, blst_p1_to_affine, blst_p1_uncompress, blst_p1_affine_in_g1;
    G2: Fq2, blst_p2, blst_p2_affine, blst_map_to_g2, blst_p2_to_affine, blst_p2_uncompress, blst_p2_affine_in_g2;
}

/// As [`miller_loops`](anylane_field::pairing::miller_loops), in one factor.
pub(super) fn miller_loop(g1: &[G1Affine], g2: &[G2Affine]) -> Option<Fq12> {
    let (len, mut product) = (g1.len().min(g2.len()), blst_fp12::default());
    let (g1, g2) = ([g1.as_ptr().cast(), null()], [g2.as_ptr().cast(), null()]);
    // SAFETY: after a pointer and a null one, blst reads on from the first, for `len` points.
    (len > 0).then(|| unsafe {
        blst_miller_loop_n(&mut product, g2.as_ptr(), g1.as_ptr(), len);
        transmute::<blst_fp12, Fq12>(product)
    })
}

/// Whether the product of the factors from Miller loops is 1 after the final exponentiation.
pub(super) fn final_exp_is_one(factors: &[Fq12]) -> bool {
    // SAFETY: both types are the same twelve elements.
    let factors = factors.iter().map(|&factor| unsafe { transmute::<Fq12, blst_fp12>(factor) });
    // The default is 1.
    factors.reduce(|product, factor| product * factor).is_none_or(|product| product.final_exp() == blst_fp12::default())
}

pub(crate) fn public_key(secret: &min_pk::SecretKey) -> G1Affine {
    // SAFETY: both types are the same two elements.
    unsafe { transmute::<blst_p1_affine, G1Affine>(secret.sk_to_pk().into()) }
}

pub(crate) fn sign(secret: &min_pk::SecretKey, tag: &[u8], message: &[u8]) -> G2Affine {
    // SAFETY: both types are the same four elements.
    unsafe { transmute::<blst_p2_affine, G2Affine>(secret.sign(message, tag, &[]).into()) }
}
