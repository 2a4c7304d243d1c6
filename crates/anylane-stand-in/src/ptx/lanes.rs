//! Holds the registers of a batch of threads and applies one operation to many of them at once.

use super::spaces::Spaces;
use crate::status::{Fault, LAUNCH_FAILED};

/// The threads in a batch: two warps, or one wide wave.
pub const LANES: usize = 64;

/// One bit for each thread of a batch.
pub type Mask = u64;

/// An index into a batch's registers, which also hold constants and special registers.
pub type Register = usize;

/// Takes the results that are written to `_`.
pub const SINK: Register = 0;
/// The flag as additions set it. Hardware inverts it after a subtraction, so the two are kept apart.
pub const CARRY: Register = 1;
pub const BORROW: Register = 2;

/// From this many active threads on, computing every lane and blending is used instead of visiting each.
const DENSE: u32 = 14;

pub struct Batch {
    /// No value has bits above the width of its register.
    pub values: Vec<[u64; LANES]>,
    pub written: Vec<Mask>,
    pub local: Vec<u8>,
    /// The lanes that hold a thread.
    pub existing: Mask,
}

#[derive(Clone, Copy)]
pub struct Target {
    pub register: Register,
    /// The bits that the register has.
    pub keep: u64,
}

impl Target {
    pub const SINK: Self = Self { register: SINK, keep: 0 };
}

pub type Work = Box<dyn Fn(&mut Batch, &mut Spaces<'_>, Mask) -> Result<(), Fault> + Send + Sync>;

#[inline(always)]
pub fn each(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

impl Batch {
    #[inline(always)]
    pub fn set(&mut self, target: Target, lane: usize, value: u64) {
        self.values[target.register][lane] = value & target.keep;
    }

    /// Records that of the `active` lanes, just the `defined` ones now hold a value.
    pub fn define(&mut self, register: Register, active: Mask, defined: Mask) {
        self.written[register] = self.written[register] & !active | defined & active;
    }

    /// The lanes in which a predicate holds.
    pub fn truths(&self, predicate: Register) -> Mask {
        let mut mask = 0;
        for (index, values) in self.values[predicate].as_chunks::<8>().0.iter().enumerate() {
            let byte = values.iter().rev().fold(0, |byte, value| byte << 1 | value & 1);
            mask |= byte << (index * 8);
        }
        mask
    }
}

#[inline(always)]
fn apply<const IN: usize, const OUT: usize>(
    batch: &mut Batch,
    active: Mask,
    (targets, sources): &([Target; OUT], [Register; IN]),
    operation: &impl Fn([u64; IN]) -> [u64; OUT],
) {
    if active.count_ones() < DENSE {
        for lane in each(active) {
            let results = operation(std::array::from_fn(|index| batch.values[sources[index]][lane]));
            for index in 0..OUT {
                batch.set(targets[index], lane, results[index]);
            }
        }
    } else {
        let inputs: [&[u64; LANES]; IN] = std::array::from_fn(|index| &batch.values[sources[index]]);
        let mut outputs = [[0; LANES]; OUT];
        for lane in 0..LANES {
            let results = operation(std::array::from_fn(|index| inputs[index][lane]));
            for index in 0..OUT {
                outputs[index][lane] = results[index] & targets[index].keep;
            }
        }
        for (target, output) in targets.iter().zip(&outputs) {
            let values = &mut batch.values[target.register];
            if batch.written[target.register] & !active == 0 {
                *values = *output;
            } else {
                for lane in 0..LANES {
                    let chosen = (active >> lane & 1).wrapping_neg();
                    values[lane] = output[lane] & chosen | values[lane] & !chosen;
                }
            }
        }
    }
    for target in targets {
        batch.written[target.register] |= active;
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,popcnt")]
fn apply_wide<const IN: usize, const OUT: usize>(
    batch: &mut Batch,
    active: Mask,
    operands: &([Target; OUT], [Register; IN]),
    operation: &impl Fn([u64; IN]) -> [u64; OUT],
) {
    apply(batch, active, operands, operation);
}

/// Work that applies a cheap operation. It may see the values of inactive lanes, so it must accept any.
pub fn map<const IN: usize, const OUT: usize>(
    targets: [Target; OUT],
    sources: [Register; IN],
    operation: impl Fn([u64; IN]) -> [u64; OUT] + Send + Sync + 'static,
) -> Work {
    let operands = (targets, sources);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("popcnt") {
        return Box::new(move |batch, _, active| {
            // SAFETY: the processor has the features, as just detected.
            #[allow(unsafe_code)]
            unsafe {
                apply_wide(batch, active, &operands, &operation)
            };
            Ok(())
        });
    }
    Box::new(move |batch, _, active| {
        apply(batch, active, &operands, &operation);
        Ok(())
    })
}

/// Work that applies an operation which is costly or can fail to the active lanes alone.
pub fn map_active<const IN: usize>(
    target: Target,
    sources: [Register; IN],
    operation: impl Fn([u64; IN]) -> Result<u64, &'static str> + Send + Sync + 'static,
) -> Work {
    Box::new(move |batch, _, active| {
        for lane in each(active) {
            let value = operation(sources.map(|source| batch.values[source][lane]));
            batch.set(target, lane, value.map_err(|cause| Fault::new(LAUNCH_FAILED, cause))?);
        }
        batch.written[target.register] |= active;
        Ok(())
    })
}

/// Work that moves values. Compilers move undefined values about, so these stay undefined and fail at their use.
pub fn map_moving<const IN: usize, const OUT: usize>(
    targets: [Target; OUT],
    sources: [Register; IN],
    operation: impl Fn([u64; IN]) -> [u64; OUT] + Send + Sync + 'static,
) -> Work {
    let work = map(targets, sources, operation);
    Box::new(move |batch, spaces, active| {
        let defined = sources.iter().fold(0, |defined, source| defined | batch.written[*source]);
        work(batch, spaces, active)?;
        targets.iter().for_each(|target| batch.define(target.register, active, defined));
        Ok(())
    })
}

/// Work that makes registers undefined.
pub fn undefine(registers: Vec<Register>) -> Work {
    Box::new(move |batch, _, active| {
        registers.iter().for_each(|register| batch.written[*register] &= !active);
        Ok(())
    })
}
