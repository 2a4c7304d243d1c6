//! Hashes of pairs by `taceo-poseidon2` and `light-poseidon`, on elements in Montgomery form.

use ark_bn254::Fr;
use light_poseidon::{Poseidon, PoseidonHasher};

macro_rules! export {
    ($($name:ident: $hash:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(len: usize, left: *const Fr, right: *const Fr, digests: *mut Fr) {
            #[allow(unused_mut)]
            let mut hash = $hash;
            (0..len).for_each(|at| unsafe { digests.add(at).write(hash(*left.add(at), *right.add(at))) });
        }
    )*};
}

export! {
    taceo_pairs: |left, right| taceo_poseidon2::bn254::t3::permutation(&[left, right, Fr::default()])[0];
    light_pairs: {
        let mut hasher = Poseidon::<Fr>::new_circom(2).unwrap();
        move |left, right| hasher.hash(&[left, right]).unwrap()
    };
}
