//! One word at a time, on any CPU.

use std::marker::PhantomData;

use super::{Factor, Packed, Ring, WideningMul, Words, integer_products};

#[derive(Clone, Copy, Default)]
pub(super) struct Scalar<W>(PhantomData<W>);

macro_rules! scalars {
    ($($word:ty, $double:ty;)*) => {$(
        impl Words for Scalar<$word> {
            type Value = $word;

            #[inline(always)]
            fn add(self, a: $word, b: $word) -> $word {
                a.wrapping_add(b)
            }

            #[inline(always)]
            fn sub(self, a: $word, b: $word) -> $word {
                a.wrapping_sub(b)
            }

            #[inline(always)]
            fn reduce_once(self, x: $word, bound: $word) -> $word {
                debug_assert!(x / 2 < bound);
                std::hint::select_unpredictable(x < bound, x, x.wrapping_sub(bound))
            }

            integer_products!();
        }

        impl WideningMul for Scalar<$word> {
            #[inline(always)]
            fn low(self, a: $word, b: $word) -> $word {
                a.wrapping_mul(b)
            }

            #[inline(always)]
            fn high(self, a: $word, b: $word) -> $word {
                ((<$double>::from(a) * <$double>::from(b)) >> <$word>::BITS) as $word
            }
        }

        impl Packed for Scalar<$word> {
            type Word = $word;

            #[inline(always)]
            fn vectorize(self, work: impl FnOnce()) {
                work();
            }

            #[inline(always)]
            unsafe fn repeat(self, from: *const $word, _: usize) -> $word {
                // SAFETY: the caller vouches for one word.
                unsafe { *from }
            }

            fn interleave(self, a: $word, b: $word) -> [$word; 2] {
                [a, b]
            }

            fn deinterleave(self, a: $word, b: $word) -> [$word; 2] {
                [a, b]
            }
        }
    )*};
}

scalars! {
    u32, u64;
    u64, u128;
}
