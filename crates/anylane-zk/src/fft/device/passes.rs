//! The launches that transform polynomials which lie in one binding.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use anylane_core::Result;
use anylane_field::{Fp, Modulus};
use anylane_kernel::lang::{Input, Output};
use anylane_runtime::internal::{context, part, part_mut};
use anylane_runtime::{Buffer, Kernel, Session};
use anylane_zk_kernels::fft::{self, Exchange, GROUP, Pass, PassOperands, Side};

use super::{Ends, powers};
use crate::kernels::{finish, shared};
use crate::watch::Meter;

/// A tile has at most this many stages and bytes, so that several workgroups share a multiprocessor.
const MOST_STAGES: u32 = 10;
const TILE_BYTES: usize = 32 << 10;

type Entries<M> = Output<Fp<M>>;
type Factors<M> = Input<Fp<M>>;

#[allow(clippy::type_complexity)]
pub(crate) struct Kernels<M: Modulus> {
    /// By the logarithm of the tile.
    passes: [OnceLock<Kernel<PassOperands<M>, Pass>>; MOST_STAGES as usize + 1],
    pub exchange: LazyLock<Kernel<(Factors<M>, Entries<M>, Factors<M>), Exchange>>,
    pub join: LazyLock<Kernel<(Entries<M>, Entries<M>, Factors<M>), [u32; 2]>>,
}

impl<M: Modulus> Default for Kernels<M> {
    fn default() -> Self {
        Self {
            passes: Default::default(),
            exchange: LazyLock::new(|| Kernel::with_config(GROUP, fft::exchange)),
            join: LazyLock::new(|| Kernel::with_config(GROUP, fft::join)),
        }
    }
}

impl<M: Modulus> Kernels<M> {
    fn log_tile(shared_bytes: usize) -> u32 {
        (shared_bytes.min(TILE_BYTES) / size_of::<Fp<M>>()).max(2).ilog2().min(MOST_STAGES)
    }

    /// The pass for a device with that much workgroup memory.
    pub fn pass(&self, shared_bytes: usize) -> &Kernel<PassOperands<M>, Pass> {
        let log_tile = Self::log_tile(shared_bytes);
        self.passes[log_tile as usize].get_or_init(|| {
            Kernel::with_config(GROUP.min(1 << (log_tile - 1)), |pass, group, operands| {
                fft::pass(log_tile, pass, group, operands)
            })
        })
    }
}

pub(super) struct Passes<M: Modulus> {
    pub log_len: u32,
    /// Half the roots of unity whose order is a tile's length. Those that this length has no use for are zero.
    tile_roots: Buffer<Fp<M>>,
    twiddles: Buffer<Fp<M>>,
}

impl<M: Modulus> Passes<M> {
    pub fn new(session: &Session, log_len: u32, root: Fp<M>) -> Result<Self> {
        let log_tile = Kernels::<M>::log_tile(context(session).limits().shared_bytes);
        let (mut tile_roots, step) =
            (vec![Fp::ZERO; 1 << (log_tile - 1)], root.pow([1 << log_len.saturating_sub(log_tile)]));
        let series = std::iter::successors(Some(Fp::ONE), |&power| Some(power * step));
        tile_roots
            .iter_mut()
            .step_by(1 << log_tile.saturating_sub(log_len))
            .zip(series)
            .for_each(|(slot, power)| *slot = power);
        Ok(Self {
            log_len,
            tile_roots: Buffer::from_slice(session, &tile_roots)?,
            twiddles: powers(session, Fp::ONE, root, log_len)?,
        })
    }

    /// Transforms the polynomials in `range` of `values`, to and fro between them and a scratch buffer.
    pub fn run(
        &self,
        values: &mut Buffer<Fp<M>>,
        range: Range<usize>,
        ends: &Ends<'_, M>,
        meter: Meter<'_>,
    ) -> Result<()> {
        let (session, log_len) = (self.twiddles.session(), self.log_len);
        let shared_bytes = context(session).limits().shared_bytes;
        let (kernel, log_tile) = (shared::<Kernels<M>>().pass(shared_bytes), Kernels::<M>::log_tile(shared_bytes));
        let mut scratch = Buffer::zeros(session, range.len())?;
        // Where the passes that do the work are odd in number, one without stages brings the entries home.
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
            finish(session, meter.each(count as usize))?;
            done += stages;
        }
        Ok(())
    }
}
