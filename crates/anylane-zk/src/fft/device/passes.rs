//! The launches that transform polynomials which lie in one binding.

use std::marker::PhantomData;
use std::ops::Range;

use anylane_core::Result;
use anylane_field::{Fp, Modulus};
use anylane_runtime::internal::{context, part, part_mut};
use anylane_runtime::watch::Meter;
use anylane_runtime::{Buffer, Session};
use anylane_zk_kernels::fft::{Pass, Side, Stored};
use anylane_zk_kernels::recipes::Fft;

use super::{Ends, powers};

pub(super) struct Passes<M: Modulus, S> {
    pub log_len: u32,
    /// Half the roots of unity whose order is a tile's length. Those that this length has no use for are zero.
    tile_roots: Buffer<Fp<M>>,
    twiddles: Buffer<Fp<M>>,
    stored: PhantomData<S>,
}

impl<M: Modulus, S: Stored<M>> Passes<M, S> {
    pub fn new(session: &Session, log_len: u32, root: Fp<M>) -> Result<Self> {
        let log_tile = Fft::<M, S>::log_tile(context(session).limits().shared_bytes);
        let mut roots = vec![Fp::ZERO; 1 << (log_tile - 1)];
        let (step, mut power) = (root.pow([1 << log_len.saturating_sub(log_tile)]), Fp::ONE);
        for slot in roots.iter_mut().step_by(1 << log_tile.saturating_sub(log_len)) {
            (*slot, power) = (power, power * step);
        }
        let tile_roots = Buffer::from_slice(session, &roots)?;
        Ok(Self { log_len, tile_roots, twiddles: powers(session, Fp::ONE, root, log_len)?, stored: PhantomData })
    }

    /// Transforms the polynomials in `range` of `values`, by Stockham passes that ping-pong with a scratch buffer.
    pub fn run(&self, values: &mut Buffer<S>, range: Range<usize>, ends: &Ends<'_, M>, meter: Meter<'_>) -> Result<()> {
        let (session, log_len) = (self.twiddles.session(), self.log_len);
        let shared_bytes = context(session).limits().shared_bytes;
        let (kernel, log_tile) = (Fft::<M, S>::pass(shared_bytes).kernel(), Fft::<M, S>::log_tile(shared_bytes));
        let mut scratch = Buffer::zeros(session, range.len())?;
        // Where the passes that do the work are odd in number, one without stages copies the entries back.
        let (working, mut done) = (log_len.div_ceil(log_tile).max(1), 0);
        let count = working.next_multiple_of(2);
        for number in 0..count {
            let stages = (log_len - done).div_ceil((working - number).max(1));
            let twiddled = Side { factors: if stages > 0 { 2 } else { 0 }, ..Side::default() };
            let (input, before) = if number == 0 { (ends.input, ends.powers) } else { (twiddled, &self.twiddles) };
            let output = if number == count - 1 { ends.output } else { Side::default() };
            let pass = Pass { log_len, done, stages, input, output, entries: range.len() as u32 };
            let (source, target) = match number % 2 {
                0 => (part(values, range.clone()), part_mut(&mut scratch, 0..range.len())),
                _ => (part(&scratch, 0..range.len()), part_mut(values, range.clone())),
            };
            let operands = (source, target, &self.tile_roots, before, ends.powers);
            kernel.launch_with(session, range.len().div_ceil(1 << log_tile), operands, &pass)?;
            meter.each(count as usize).finish()?;
            done += stages;
        }
        Ok(())
    }
}
