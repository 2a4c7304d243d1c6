//! blst's decompression and check of the subgroup.

use blst::*;

macro_rules! export {
    ($($name:ident: $point:ty, $len:literal, $uncompress:ident, $in_group:ident;)*) => {$(
        /// Whether all are valid. The coordinates are in Montgomery form.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(len: usize, bytes: *const [u8; $len], points: *mut $point) -> bool {
            (0..len).all(|index| unsafe {
                $uncompress(points.add(index), bytes.add(index).cast()) == BLST_ERROR::BLST_SUCCESS
                    && $in_group(points.add(index))
            })
        }
    )*};
}

export! {
    blst_decode_g1: blst_p1_affine, 48, blst_p1_uncompress, blst_p1_affine_in_g1;
    blst_decode_g2: blst_p2_affine, 96, blst_p2_uncompress, blst_p2_affine_in_g2;
}
