//! The CPU body of the FFT.

use anylane_core::Result;
use anylane_field::{Fp, Modulus};
use anylane_runtime::internal::Cores;

use super::{Job, Order};
use crate::watch::Meter;

pub(super) struct Plan<M: Modulus> {
    log_len: u32,
    root: Fp<M>,
}

impl<M: Modulus> Plan<M> {
    /// `root` has the order `2^log_len`.
    pub fn new(_: &Cores, log_len: u32, root: Fp<M>) -> Result<Self> {
        Ok(Self { log_len, root })
    }

    /// Transforms each polynomial of `values`, of which there may be none.
    pub fn run(&self, _: &Cores, values: &mut [Fp<M>], job: &Job<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        let len = 1 << self.log_len;
        let place = |order, index: usize| match order {
            Order::Natural => index,
            Order::BitReversed => index.reverse_bits().unbounded_shr(usize::BITS - self.log_len),
        };
        let inverse = |x: Fp<M>| x.inverse().unwrap_or_default();
        let shift = job.coset.unwrap_or(Fp::ONE);
        for values in values.chunks_mut(len) {
            let given: Vec<_> = (0..len).map(|index| values[place(job.input, index)]).collect();
            let at = |x: Fp<M>| given.iter().rev().fold(Fp::ZERO, |sum, &entry| sum * x + entry);
            for index in 0..len {
                let power = self.root.pow([index as u64]);
                values[place(job.output, index)] = match job.inverse {
                    false => at(shift * power),
                    true => at(inverse(power)) * inverse(shift.pow([index as u64]) * Fp::from(len as u64)),
                };
            }
        }
        meter.finish()
    }
}
