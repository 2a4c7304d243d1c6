//! Modular inversion by Bernstein and Yang's divsteps (safegcd), 62 at a time. Its time depends on the value.

use crate::Montgomery;
use crate::limbs::{self, Limbs, MOST_LIMBS};

const STEPS: u32 = 62;
const MASK: i64 = (1 << STEPS) - 1;

/// The pieces that hold `limbs` limbs. The cofactors grow by up to one modulus in each of fewer than 64 rounds.
const fn pieces(limbs: usize) -> usize {
    (64 * limbs + 8).div_ceil(STEPS as usize)
}

/// A signed integer in pieces of 62 bits, of which only the last in use has a sign.
type Signed = [i64; pieces(MOST_LIMBS)];

fn signed(limbs: &[u64]) -> Signed {
    std::array::from_fn(|index| limbs::bits(limbs, index * STEPS as usize, STEPS as usize) as i64)
}

/// The transition matrix that takes `(f, g)` through the next steps, times 2^62. It depends on their low bits alone.
fn divsteps(delta: &mut i64, mut f: i64, mut g: i64) -> [[i64; 2]; 2] {
    let ([mut of_f, mut of_g], mut left) = ([[1i64, 0], [0, 1]], STEPS);
    loop {
        let zeros = g.trailing_zeros().min(left);
        (g, of_f, left) = (g >> zeros, of_f.map(|entry| entry << zeros), left - zeros);
        *delta += i64::from(zeros);
        if left == 0 {
            return [of_f, of_g];
        }
        if *delta > 0 {
            (*delta, f, g, of_f, of_g) = (-*delta, g, f.wrapping_neg(), of_g, of_f.map(|entry| -entry));
        }
        // No swap is due for `1 - delta` steps, so one multiple of `f` clears that many bits; `3f ^ 2` inverts five.
        let cleared = (1 - *delta).min(left.min(5).into());
        let multiple = g.wrapping_neg().wrapping_mul(f.wrapping_mul(3) ^ 2) & ((1 << cleared) - 1);
        g = g.wrapping_add(multiple.wrapping_mul(f));
        of_g = [of_g[0] + multiple * of_f[0], of_g[1] + multiple * of_f[1]];
    }
}

/// The sum of the terms, each times its factor, without its lowest `dropped` pieces.
#[inline(always)]
fn combine<const TERMS: usize>(len: usize, terms: [(i64, &Signed); TERMS], dropped: usize) -> Signed {
    let (mut result, mut carry) = (Signed::default(), 0i128);
    for index in 0..len + dropped {
        if index < len {
            carry += terms.iter().map(|&(factor, term)| i128::from(factor) * i128::from(term[index])).sum::<i128>();
        }
        if let Some(place) = index.checked_sub(dropped) {
            result[place] = if place == len - 1 { carry as i64 } else { carry as i64 & MASK };
        }
        carry >>= STEPS;
    }
    result
}

/// The residue of the inverse of a residue; zero for zero.
pub(crate) fn inverse<L: Limbs>(field: &Montgomery, value: &L) -> L {
    let (len, modulus) = (pieces(L::LEN), signed(&field.modulus));
    // Modulo the modulus, `f * radix^2 = d * value` and `g * radix^2 = e * value` throughout.
    let ([mut f, mut g], [mut d, mut e]) =
        ([modulus, signed(value.as_ref())], [Signed::default(), signed(&field.radix)]);
    let mut delta = 1;
    while g[..len].iter().any(|&piece| piece != 0) {
        let rows = divsteps(&mut delta, f[0], g[0]);
        [f, g] = rows.map(|[u, v]| combine(len, [(u, &f), (v, &g)], 1));
        [d, e] = rows.map(|[u, v]| {
            let low = u.wrapping_mul(d[0]).wrapping_add(v.wrapping_mul(e[0]));
            combine(len, [(u, &d), (v, &e), (low.wrapping_mul(field.inverse as i64) & MASK, &modulus)], 1)
        });
    }
    let is_negative = |value: &Signed| value[len - 1] < 0;
    d = combine(len, [(if is_negative(&f) { -1 } else { 1 }, &d)], 0);
    while !is_negative(&d) {
        d = combine(len, [(1, &d), (-1, &modulus)], 0);
    }
    while is_negative(&d) {
        d = combine(len, [(1, &d), (1, &modulus)], 0);
    }
    L::from_fn(|limb| {
        let (piece, shift) = (64 * limb / STEPS as usize, 64 * limb % STEPS as usize);
        (((d[piece + 1] as u128) << STEPS | d[piece] as u128) >> shift) as u64
    })
}
