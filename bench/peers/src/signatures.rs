//! blst's checks of signatures, on the caller's thread, from keys and signatures that were validated before.

use std::slice::from_raw_parts;

use blst::*;

const TAG: &[u8] = b"BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_";

/// One check for all under weights of 64 bits, as blst's own `verify_multiple_aggregate_signatures` has it for each
/// thread of its pool. If that fails, each is checked alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn blst_verify(
    len: usize,
    keys: *const blst_p1_affine,
    messages: *const [u8; 32],
    signatures: *const blst_p2_affine,
    verdicts: *mut bool,
) {
    let (keys, messages, signatures) =
        unsafe { (from_raw_parts(keys, len), from_raw_parts(messages, len), from_raw_parts(signatures, len)) };
    let hold = |items: std::ops::Range<usize>| {
        let (mut pairing, bits) = (Pairing::new(true, TAG), if items.len() == 1 { 0 } else { 64 });
        for item in items {
            let weight = (item as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
            pairing.mul_n_aggregate(&keys[item], false, &signatures[item], false, &weight, bits, &messages[item], &[]);
        }
        pairing.commit();
        pairing.finalverify(None)
    };
    let all = hold(0..len);
    (0..len).for_each(|item| unsafe { verdicts.add(item).write(all || hold(item..item + 1)) });
}
