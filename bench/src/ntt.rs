//! NTTs against tfhe-ntt. Ours also check their input, and divide the inverse by the length.

use std::ffi::c_void;

use anylane::fhe::{Ntt, Word, Wrap};

use crate::table::same;
use crate::{Bench, Outcome, symbol};

/// One transform is too short for the clock.
const TIMES: usize = 100;

pub fn rows(bench: &Bench) -> Outcome {
    [(4096, 50), (16_384, 50), (4096, 62)].into_iter().try_for_each(|(len, bits)| row::<u64>(bench, len, bits))?;
    row::<u32>(bench, 4096, 30)
}

/// `len` of `values`, from a cache line on.
fn aligned<W>(values: &mut [W], len: usize) -> &mut [W] {
    let start = values.as_ptr().align_offset(64);
    &mut values[start..start + len]
}

fn row<W: Word + TryFrom<u64> + PartialEq + Default>(bench: &Bench, len: usize, bits: u32) -> Outcome {
    let name = |direction| format!("NTT, {direction}, {len}, {bits}-bit prime, {TIMES} times");
    if !["forward", "inverse"].into_iter().any(|direction| bench.table.wants(&name(direction))) {
        return Ok(());
    }
    let (prime, word) = (Ntt::primes(len, bits, 1)?[0], |number| W::try_from(number).unwrap_or_default());
    let peer = |name| format!("ntt_{name}_{}", 8 * size_of::<W>());
    let plan: extern "C" fn(usize, W) -> *const c_void = symbol(&bench.peers, &peer("plan"))?;
    let transform: unsafe extern "C" fn(*const c_void, *mut W, bool, usize) = symbol(&bench.peers, &peer("transform"))?;
    let multiply: unsafe extern "C" fn(*const c_void, *mut W, *const W) = symbol(&bench.peers, &peer("multiply"))?;
    let (ntt, plan) =
        (Ntt::with_moduli(&bench.session, len, &[word(prime)], Wrap::Negacyclic)?, plan(len, word(prime)));
    let [mut ours, mut theirs] = [1, 3].map(|seed| {
        Vec::from_iter((0..len as u64 + 16).map(|at| word((at + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) % prime)))
    });
    let (ours, theirs) = (aligned(&mut ours, len), aligned(&mut theirs, len));

    for (work, is_inverse) in
        [(name("forward"), false), (name("inverse"), true)].into_iter().filter(|(work, _)| bench.table.wants(work))
    {
        let run_ours =
            || Ok((0..TIMES).try_for_each(|_| if is_inverse { ntt.inverse(ours) } else { ntt.forward(ours) })?);
        let run_peer = || {
            // SAFETY: the plan is for that length.
            unsafe { transform(plan, theirs.as_mut_ptr(), is_inverse, TIMES) };
            Ok(())
        };
        bench.table.compare(&work, run_ours, "tfhe-ntt", run_peer)?;
        // The two use different roots, so only their products are alike.
        let product = ntt.multiply(ours, theirs)?;
        // SAFETY: as above.
        unsafe { multiply(plan, theirs.as_mut_ptr(), ours.as_ptr()) };
        same(&work, &product[..], theirs)?;
    }
    Ok(())
}
