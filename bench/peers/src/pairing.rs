//! arkworks' pairing on BN254.

use ark_bn254::{Bn254, Fq, Fq2, G1Affine, G2Affine};
use ark_ec::pairing::Pairing;
use ark_ff::Zero;

/// Each pair is its six coordinates, in Montgomery form.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arkworks_pairing_check(pairs: *const [Fq; 6], len: usize) -> bool {
    let pairs = unsafe { std::slice::from_raw_parts(pairs, len) };
    let g1 = pairs.iter().map(|pair| G1Affine::new_unchecked(pair[0], pair[1]));
    let g2 = pairs.iter().map(|pair| G2Affine::new_unchecked(Fq2::new(pair[2], pair[3]), Fq2::new(pair[4], pair[5])));
    Bn254::multi_pairing(g1, g2).is_zero()
}
