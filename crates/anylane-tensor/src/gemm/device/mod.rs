//! The device body of the matrix product: it cuts a problem down to what one launch can take.

mod settings;
mod thin;
mod tiled;

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::lang::Float;
use anylane_runtime::internal::{cached, context, part, part_mut};
use anylane_runtime::split::{self, Bounds, Footprint};
use anylane_runtime::{Buffer, Kernel};

use super::problem::Problem;
use crate::TensorElement;
use crate::cpu::Real;
use settings::{GROUP, LARGE, Operands, SMALL, Settings, View};

/// The most terms that one invocation sums in a launch.
const LAUNCH_DEPTH: usize = 1 << 15;
/// With fewer rows or columns than this, most of a tile would be padding.
const THIN: usize = 8;
/// From this many terms on, a thin product gives each element a whole workgroup.
const DEEP: usize = 2 * GROUP;
/// Fewer large tiles than this would leave much of a card idle: an H100 has 132 multiprocessors.
const MANY_TILES: usize = 96;

const BATCH: usize = 0;
const ROWS: usize = 1;
const COLUMNS: usize = 2;
const DEPTH: usize = 3;

/// How invocations share the elements of C.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Variant {
    /// A workgroup for each small tile, or for each large one.
    SmallTiles,
    LargeTiles,
    /// An invocation for each element.
    Thin,
    /// A workgroup for each element.
    Deep,
}

impl Variant {
    /// The one for these sizes, with its workgroups.
    fn choose([batch, m, n, k]: [usize; 4]) -> (Self, usize) {
        let [small, large] = [SMALL, LARGE].map(tiled::side).map(|side| batch * m.div_ceil(side) * n.div_ceil(side));
        match m.min(n) < THIN {
            true if k >= DEEP && batch * m * n <= u32::MAX as usize / GROUP => (Self::Deep, batch * m * n),
            true => (Self::Thin, (batch * m * n).div_ceil(GROUP)),
            // A large tile must stand for at least three small ones, or too much of it is padding.
            false if large >= MANY_TILES && 3 * large <= small => (Self::LargeTiles, large),
            false => (Self::SmallTiles, small),
        }
    }

    pub fn kernel<T: Float + TensorElement>(self) -> Kernel<Operands<T>, Settings<T>> {
        let bodies = [tiled::tiled::<T, SMALL>, tiled::tiled::<T, LARGE>, thin::thin, thin::deep];
        cached(&("matmul", self, T::DTYPE), || Kernel::with_config(GROUP, bodies[self as usize]))
    }
}

/// Computes `problem`, none of whose sizes but `k` is 0, on the parts of the buffers from `offsets` on.
pub(super) fn multiply<T: Float + TensorElement + Real>(
    problem: &Problem,
    offsets: [usize; 3],
    a: &Buffer<T>,
    b: &Buffer<T>,
    c: &mut Buffer<T>,
) -> Result<()> {
    let &Problem { batch, m, n, k, alpha, beta, .. } = problem;
    // For A, B and C, along each of the four axes.
    let mut strides = [
        [problem.a.batch, problem.a.row, 0, problem.a.column],
        [problem.b.batch, 0, problem.b.column, problem.b.row],
        [m * n, n, 1, 0],
    ];
    if k == 0 {
        strides[..2].fill([0; 4]);
    }
    let (limits, is_deep) = (context(a.session()).limits(), m.min(n) < THIN && k >= DEEP);
    let alignment = limits.binding_alignment.div_ceil(size_of::<T>());
    let room = (limits.binding_bytes / size_of::<T>()).min(1 << 28).saturating_sub(alignment).max(1);
    let signed = strides.map(|strides| strides.map(|stride| stride as isize));
    let operands = signed.each_ref().map(|strides| Footprint { strides, reach: 0, room });
    // With this much work at most, the invocations of even the deep kernel can be counted in 32 bits.
    let items = limits.dispatch_cost.min(if is_deep { 1 << 32 } else { 1 << 39 });
    let largest = [batch, m, n, k.clamp(1, LAUNCH_DEPTH * if is_deep { GROUP } else { 1 })];
    let tile = split::tile(&largest, &operands, Bounds { items, parallel_axes: DEPTH, granule: tiled::side(LARGE) });
    let tile = tile.map_err(|_| Error::internal("matmul", "a binding has no room for one element"))?;

    split::for_each_tile(&[batch, m, n, k.max(1)], &tile, &mut |origin, sizes| {
        let start =
            |operand: usize| offsets[operand] + (0..4).map(|axis| origin[axis] * strides[operand][axis]).sum::<usize>();
        let bound =
            |operand: usize| start(operand) / alignment * alignment..start(operand) + operands[operand].span(sizes);
        // A stride too large for 32 bits belongs to an axis of size 1.
        let view = |operand: usize, row: usize, column: usize| {
            let [batch, row, column] = [BATCH, row, column].map(|axis| strides[operand][axis] as u32);
            View { offset: (start(operand) % alignment) as u32, batch, row, column }
        };
        let sizes = [sizes[BATCH], sizes[ROWS], sizes[COLUMNS], sizes[DEPTH].min(k)];
        let settings = Settings {
            sizes: sizes.map(|size| size as u32),
            a: view(0, ROWS, DEPTH),
            b: view(1, DEPTH, COLUMNS),
            c: view(2, ROWS, COLUMNS),
            // An empty sum is 0 whatever it is scaled by, and later terms add to the earlier ones.
            alpha: T::from_f64(if k == 0 { 0.0 } else { alpha }),
            beta: T::from_f64(if origin[DEPTH] == 0 { beta } else { 1.0 }),
        };
        let (variant, groups) = Variant::choose(sizes);
        let operands = (part(a, bound(0)), part(b, bound(1)), part_mut(c, bound(2)));
        variant.kernel().launch_with(a.session(), groups, operands, &settings)
    })
}
