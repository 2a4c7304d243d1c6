//! The ceilings of the roofline model: a device's copy bandwidth and peak rate of arithmetic.

use std::fmt;

use anylane::kernel::{Function, Seq, Val};
use anylane::prelude::*;
use indicatif::HumanBytes;

use crate::compare::Real;
use crate::timing::measure;

#[derive(Clone, Copy, PartialEq)]
pub enum Ceiling {
    /// The GB/s read and written in copying this many bytes, which decides the cache that they fit in.
    Copy(usize),
    /// The GFLOP/s of `mul_add` on `f32`, which counts as two operations.
    PeakF32,
    /// The same on `f64`.
    PeakF64,
}

impl Ceiling {
    pub fn measure(self, session: &Session) -> Result<f64> {
        // Enough chains to hide the latency: the first count fits in 16 vector registers, and the second in 32.
        match self {
            Self::Copy(bytes) => bandwidth(session, bytes),
            Self::PeakF32 => Ok(peak::<f32, 10>(session)?.max(peak::<f32, 16>(session)?)),
            Self::PeakF64 => Ok(peak::<f64, 10>(session)?.max(peak::<f64, 16>(session)?)),
        }
    }
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Copy(bytes) => write!(f, "a copy of {:.0}", HumanBytes(bytes as u64)),
            Self::PeakF32 => f.write_str("peak f32 mul_add"),
            Self::PeakF64 => f.write_str("peak f64 mul_add"),
        }
    }
}

/// The faster of a kernel that copies and the driver's own copy.
fn bandwidth(session: &Session, bytes: usize) -> Result<f64> {
    let words = vec![1u32; bytes / size_of::<u32>()];
    let (from, mut to) = (Buffer::from_slice(session, &words)?, Buffer::zeros(session, words.len())?);
    let copy = Function::map(|word: Val<u32>| word);
    let by_kernel = measure(session, || copy.run_into(session, &from, &mut to))?;
    let by_driver = match session.device().backend() {
        Backend::Cpu | Backend::Onnx => measure(session, || to.copy_from_slice(&words))?,
        _ => measure(session, || from.try_clone())?,
    };
    Ok(2.0 * bytes as f64 / 1e9 / by_kernel.best.min(by_driver.best))
}

fn peak<T: Real, const CHAINS: usize>(session: &Session) -> Result<f64> {
    const ITERATIONS: u32 = 64;
    const UNROLL: u32 = 16;
    /// Seconds, beside which the cost of a launch is small.
    const LONG_ENOUGH: f64 = 0.01;

    // The operands come from the configuration, so that no compiler can fold the steps together.
    let chains = Function::generate(|operands: Val<[T; 2]>, index| {
        let starts: [Val<T>; CHAINS] = std::array::from_fn(|chain| (index + chain as u32).cast::<T>());
        let iteration = |chains: Val<[T; CHAINS]>, _| {
            (0..UNROLL).fold(chains, |chains, _| chains.map(|x| x.mul_add(operands.x, operands.y)))
        };
        Seq::range(0u32, ITERATIONS).fold(starts, iteration).into_iter().sum::<Val<T>>()
    });
    let mut invocations = 1 << 10;
    loop {
        let (operands, mut sums) = ([0.5, 1.0].map(T::nearest), Buffer::<T>::zeros(session, invocations)?);
        let seconds = measure(session, || chains.run_with_into(session, invocations, &operands, &mut sums))?.best;
        if seconds >= LONG_ENOUGH || invocations >= 1 << 24 {
            return Ok(2.0 * f64::from(ITERATIONS * UNROLL) * CHAINS as f64 * invocations as f64 / 1e9 / seconds);
        }
        invocations = (invocations * ((2.0 * LONG_ENOUGH / seconds).min(256.0) as usize)).min(1 << 24);
    }
}
