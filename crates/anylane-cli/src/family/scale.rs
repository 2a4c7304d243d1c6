//! How large the cryptographic cases are on a device, and how their work is counted.

use std::sync::OnceLock;

use anylane::curve::bls12_381;
use anylane::field::{Fp, Modulus};
use anylane::kernel::{Function, Seq, Val};
use anylane::prelude::*;

use super::{Benchmark, Timer};
use crate::failure::{Failure, Outcome};
use crate::random::elements;
use crate::timing::{Timing, measure};

/// The dependent field products that [`time_products`] computes for each element.
pub const CHAIN: usize = 256;

/// An operation on as many entries as its size.
pub const fn per_entry(name: &'static str, sizes: &'static [usize], run: Timer) -> Benchmark {
    Benchmark { name, sizes, work: |len| len as f64 / 1e6, unit: "Mentry/s", ceiling: |_| None, run }
}

/// As [`per_entry`], where each item is much work.
pub const fn per_item(name: &'static str, sizes: &'static [usize], run: Timer) -> Benchmark {
    Benchmark { work: |len| len as f64, unit: "item/s", ..per_entry(name, sizes, run) }
}

/// The size for a slow device such as an emulated one, for one as fast as a CPU, or for a large GPU.
pub fn size_for(session: &Session, sizes: [usize; 3]) -> Result<usize> {
    // A command opens one session.
    static CLASS: OnceLock<usize> = OnceLock::new();
    let class = CLASS.get().map_or_else(|| speed_class(session), |&class| Ok(class))?;
    Ok(sizes[*CLASS.get_or_init(|| class)])
}

/// For work that has no small form, and would take an emulated device minutes.
pub fn refuse_if_slow(session: &Session) -> Outcome {
    let is_slow = size_for(session, [0, 1, 2])? == 0 && session.device().backend() != Backend::Cpu;
    if is_slow { Err(Failure::TooSlow) } else { Ok(()) }
}

/// An index into the sizes of [`size_for`].
fn speed_class(session: &Session) -> Result<usize> {
    /// The elements of a probe, the seconds that it may take, and the class of a device that takes longer.
    const PROBES: [(usize, f64, usize); 3] = [(1 << 2, 0.02, 0), (1 << 10, 0.02, 0), (1 << 16, 0.005, 1)];
    if session.device().is_software() {
        return Ok(0);
    }
    for (len, seconds, class) in PROBES {
        if time_products::<bls12_381::FrModulus>(session, len)?.best > seconds {
            return Ok(class);
        }
    }
    Ok(2)
}

pub fn time_products<M: Modulus>(session: &Session, len: usize) -> Result<Timing> {
    let chain = Function::map(|x: Val<Fp<M>>| Seq::range(0u32, CHAIN as u32).fold(x, |product, _| product * x));
    let (values, mut products) = (Buffer::from_slice(session, &elements(1, len))?, Buffer::zeros(session, len)?);
    measure(session, || chain.run_into(session, &values, &mut products))
}
