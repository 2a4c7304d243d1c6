//! A polynomial that no binding holds: it is decimated in time into pieces, which are transformed and then joined.

use anylane_core::Result;
use anylane_field::Modulus;
use anylane_runtime::Buffer;
use anylane_runtime::internal::part_mut;
use anylane_runtime::split::pieces;
use anylane_runtime::values::DataMut;
use anylane_runtime::watch::Meter;
use anylane_zk_kernels::fft::{Exchange, GROUP, Side, Stored};
use anylane_zk_kernels::recipes::Fft;

use super::{Ends, Plan};

impl<M: Modulus, S: Stored<M>> Plan<M, S> {
    /// Transforms the polynomial at `start`.
    pub(super) fn run_long(
        &self,
        values: &mut DataMut<'_, S>,
        start: usize,
        ends: &Ends<'_, M>,
        meter: Meter<'_>,
    ) -> Result<()> {
        let (session, log_len) = (&self.session, self.log_len);
        let (exchanging, joining) = (Fft::<M, S>::exchange().kernel(), Fft::<M, S>::join().kernel());
        let (len, log_count) = (1usize << self.passes.log_len, log_len - self.passes.log_len);
        let (count, groups) = (1usize << log_count, len.div_ceil(GROUP));
        let mut all = (0..count).map(|_| Buffer::zeros(session, len)).collect::<Result<Vec<_>>>()?;
        let parts = || (0u32..).step_by(len).zip(pieces(start..start + count * len, len));

        // Piece `k` takes every `count`th entry, from the index whose bits are those of `k` backwards.
        for (part_start, range) in parts() {
            let part = values.shared().bind(session, range)?;
            for (number, piece) in (0u32..).zip(&mut all) {
                let (first, stride) = (number.reverse_bits() >> (32 - log_count), count as u32);
                let exchange = Exchange { log_len, first, stride, side: ends.input, part_start, from_piece: false };
                exchanging.launch_with(session, groups, (part.part(), piece, ends.powers), &exchange)?;
            }
            meter.part(0.1).each(count).finish()?;
        }
        let plain = Ends { input: Side::default(), output: Side::default(), powers: ends.powers };
        all.iter_mut().try_for_each(|piece| self.passes.run(piece, 0..len, &plain, meter.part(0.6).each(count)))?;
        for half in (0..log_count).map(|level| 1 << level) {
            for (lows, highs) in all.chunks_mut(2 * half).map(|block| block.split_at_mut(half)) {
                for (first, (low, high)) in (0u32..).step_by(len).zip(lows.iter_mut().zip(highs)) {
                    let exponents = [first, (count / half / 2) as u32];
                    joining.launch_with(session, groups, (low, high, &self.roots), &exponents)?;
                }
            }
            meter.part(0.2).each(log_count as usize).finish()?;
        }
        for (part_start, range) in parts() {
            values.update(session, range, false, |buffer, range| {
                (0u32..).step_by(len).zip(&all).try_for_each(|(first, piece)| {
                    let exchange =
                        Exchange { log_len, first, stride: 1, side: ends.output, part_start, from_piece: true };
                    let operands = (piece, part_mut(buffer, range.clone()), ends.powers);
                    exchanging.launch_with(session, groups, operands, &exchange)
                })
            })?;
            meter.part(0.1).each(count).finish()?;
        }
        Ok(())
    }
}
