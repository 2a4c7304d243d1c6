//! faer's matrix product.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

macro_rules! export {
    ($($name:ident: $element:ty),*) => {$(
        /// Square and row-major, computed as the column-major product of the transposes, which is faer's best layout.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(side: usize, a: *const $element, b: *const $element, c: *mut $element) {
            let stride = side as isize;
            let [a, b] = [a, b].map(|start| unsafe { MatRef::from_raw_parts(start, side, side, 1, stride) });
            matmul(unsafe { MatMut::from_raw_parts_mut(c, side, side, 1, stride) }, Accum::Replace, b, a, 1.0, Par::Seq);
        }
    )*};
}
export!(faer_f32: f32, faer_f64: f64);
