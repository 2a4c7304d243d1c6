//! The Montgomery product of four or six limbs on the carry chains of `adcx` and `adox`, which no compiler interleaves.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::__m128i;
use std::mem::{offset_of, transmute};

use anylane_core::detect::has_adx;

use super::Montgomery;
use crate::limbs::{Limbs, MOST_LIMBS, narrow, widen};

/// Adds `rdx` times the limbs at `$from` to the registers, low halves on one flag and high halves on the other.
macro_rules! accumulate {
    ($from:expr; $top:literal) => {
        concat!("mov {low:e}, 0\n adox ", $top, ", {low}\n")
    };
    ($from:expr; $this:literal $next:literal $($rest:literal)*) => {
        concat!(
            "mulx {high}, {low}, [", $from, "]\n adox ", $this, ", {low}\n adcx ", $next, ", {high}\n",
            accumulate!(concat!($from, " + 8"); $next $($rest)*)
        )
    };
}

/// A row for each offset into `b`. It leaves its lowest register zero, and that becomes the highest of the next.
macro_rules! rows {
    (; $($sum:literal)*) => { "" };
    ($offset:literal $($later:literal)*; $lowest:literal $($rest:literal)*) => {
        concat!(
            "mov rdx, [{b} + ", $offset, "]\n xor {low:e}, {low:e}\n",
            accumulate!("{a}"; $lowest $($rest)*),
            "mov rdx, ", $lowest, "\n imul rdx, [{field} + {inverse}]\n xor {low:e}, {low:e}\n",
            accumulate!("{field}"; $lowest $($rest)*),
            rows!($($later)*; $($rest)* $lowest)
        )
    };
}

/// The product over the radix, below twice the modulus, if this chip and this field allow.
#[inline(always)]
pub(crate) fn unreduced_product<L: Limbs>(field: &Montgomery, a: &L, b: &L) -> Option<L> {
    const { assert!(offset_of!(Montgomery, modulus) == 0) };
    // With a spare bit, a row's sum fits in one more limb than the modulus has.
    if !(matches!(L::LEN, 4 | 6) && field.has_spare_bit() && has_adx()) {
        return None;
    }
    let mut sum = [0u64; MOST_LIMBS];
    macro_rules! product {
        ($code:expr, $($register:ident = $limb:literal),*) => {
            // SAFETY: the chip has the instructions, which read `L::LEN` limbs of each operand, and the field.
            unsafe {
                asm!(
                    $code,
                    $($register = inout(reg) 0u64 => sum[$limb],)*
                    a = in(reg) a.as_ref().as_ptr(),
                    b = in(reg) b.as_ref().as_ptr(),
                    field = in(reg) field,
                    inverse = const offset_of!(Montgomery, inverse),
                    low = out(reg) _,
                    high = out(reg) _,
                    out("rdx") _,
                    options(pure, readonly, nostack)
                )
            }
        };
    }
    if L::LEN == 4 {
        product!(rows!(0 8 16 24; "{t0}" "{t1}" "{t2}" "{t3}" "{t4}"), t4 = 0, t0 = 1, t1 = 2, t2 = 3, t3 = 4);
    } else {
        product!(
            rows!(0 8 16 24 32 40; "{t0}" "{t1}" "{t2}" "{t3}" "{t4}" "{t5}" "{t6}"),
            t6 = 0,
            t0 = 1,
            t1 = 2,
            t2 = 3,
            t3 = 4,
            t4 = 5,
            t5 = 6
        );
    }
    Some(narrow(&widen(&sum[..L::LEN])))
}

/// The same limbs, stored two at a time. Callers copy a result 16 bytes at a time, and a load that spans two recent
/// stores waits until both have reached the cache.
#[inline(always)]
#[cfg_attr(miri, allow(unused_mut))]
pub(crate) fn store_in_pairs<L: Limbs>(mut limbs: L) -> L {
    if matches!(L::LEN, 4 | 6) {
        for pair in limbs.as_mut().as_chunks_mut::<2>().0 {
            // SAFETY: both types are any 16 bytes, and the assembly is empty.
            unsafe {
                let mut vector = transmute::<[u64; 2], __m128i>(*pair);
                #[cfg(not(miri))]
                asm!("/* {} */", inout(xmm_reg) vector, options(pure, nomem, nostack, preserves_flags));
                pair.as_mut_ptr().cast::<__m128i>().write_unaligned(vector);
            }
        }
    }
    limbs
}
