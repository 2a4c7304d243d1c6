//! How large the cryptographic cases are on a device, and how their work is counted.

use std::sync::OnceLock;

use anylane::curve::bls12_381;
use anylane::prelude::*;

use super::Benchmark;
use super::zk::fields;
use crate::failure::{Failure, Outcome};
use crate::timing::Timing;

/// An operation on as many entries as its size.
pub const fn each(
    name: &'static str,
    sizes: &'static [usize],
    run: fn(&Session, usize) -> Result<Timing>,
) -> Benchmark {
    Benchmark { name, sizes, work: |len| len as f64 / 1e6, unit: "Mentry/s", ceiling: |_| None, run }
}

/// As [`each`], where each item is much work.
pub const fn few(name: &'static str, sizes: &'static [usize], run: fn(&Session, usize) -> Result<Timing>) -> Benchmark {
    Benchmark { work: |len| len as f64, unit: "item/s", ..each(name, sizes, run) }
}

/// The size for a slow device such as an emulated one, for one as fast as a CPU, or for a large GPU.
pub fn size_for(session: &Session, sizes: [usize; 3]) -> Result<usize> {
    // A command opens one session.
    static KIND: OnceLock<usize> = OnceLock::new();
    let kind = KIND.get().map_or_else(|| kind_of(session), |&kind| Ok(kind))?;
    Ok(sizes[*KIND.get_or_init(|| kind)])
}

/// For work that has no small form, and would take an emulated device minutes.
pub fn refuse_if_slow(session: &Session) -> Outcome {
    let is_slow = size_for(session, [0, 1, 2])? == 0 && session.device().backend() != Backend::Cpu;
    if is_slow { Err(Failure::TooSlow) } else { Ok(()) }
}

fn kind_of(session: &Session) -> Result<usize> {
    /// The elements of a probe, the seconds that it may take, and the kind of a device that takes longer.
    const PROBES: [(usize, f64, usize); 3] = [(1 << 2, 0.02, 0), (1 << 10, 0.02, 0), (1 << 16, 0.005, 1)];
    if session.device().is_software() {
        return Ok(0);
    }
    for (len, seconds, kind) in PROBES {
        if fields::time::<bls12_381::FrModulus>(session, len)?.best > seconds {
            return Ok(kind);
        }
    }
    Ok(2)
}
