//! tfhe-ntt's transforms.

use std::slice::{from_raw_parts, from_raw_parts_mut};

macro_rules! plans {
    ($($module:ident, $word:ty, $plan:ident, $transform:ident, $multiply:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $plan(len: usize, modulus: $word) -> *const tfhe_ntt::$module::Plan {
            Box::into_raw(Box::new(tfhe_ntt::$module::Plan::try_new(len, modulus).unwrap()))
        }

        /// Transforms one polynomial that many times. The inverse does not divide by the length.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $transform(plan: &tfhe_ntt::$module::Plan, values: *mut $word, is_inverse: bool, times: usize) {
            let values = unsafe { from_raw_parts_mut(values, plan.ntt_size()) };
            (0..times).for_each(|_| if is_inverse { plan.inv(values) } else { plan.fwd(values) });
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $multiply(plan: &tfhe_ntt::$module::Plan, a: *mut $word, b: *const $word) {
            let (a, mut b) = unsafe { (from_raw_parts_mut(a, plan.ntt_size()), from_raw_parts(b, plan.ntt_size()).to_vec()) };
            plan.fwd(a);
            plan.fwd(&mut b);
            plan.mul_assign_normalize(a, &b);
            plan.inv(a);
        }
    )*};
}

plans! {
    prime32, u32, ntt_plan_32, ntt_transform_32, ntt_multiply_32;
    prime64, u64, ntt_plan_64, ntt_transform_64, ntt_multiply_64;
}
