//! The device body of the matrix product: it cuts a problem down to what one launch can take.

mod kernels;
mod tiled;

use anylane_core::Result;
use anylane_runtime::Buffer;
use anylane_runtime::internal::{context, part, part_mut};

use super::problem::Problem;
pub(crate) use kernels::Multiplied;
use kernels::{GROUP, LARGE, SMALL, Settings, View};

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

/// A box within a problem.
#[derive(Clone, Copy)]
struct Piece {
    /// Along each of the four axes.
    sizes: [usize; 4],
    /// For A, B and C: the first element, and the stride along each axis.
    offsets: [usize; 3],
    strides: [[usize; 4]; 3],
    alpha: f64,
    beta: f64,
}

impl Piece {
    /// How far each axis reaches into an operand.
    fn reach(&self, operand: usize) -> [usize; 4] {
        std::array::from_fn(|axis| self.sizes[axis].saturating_sub(1) * self.strides[operand][axis])
    }

    /// The elements from an operand's first to its last.
    fn span(&self, operand: usize) -> usize {
        self.reach(operand).iter().sum::<usize>() + 1
    }

    fn is_thin(&self) -> bool {
        self.sizes[ROWS].min(self.sizes[COLUMNS]) < THIN
    }

    fn is_deep(&self) -> bool {
        self.is_thin() && self.sizes[DEPTH] >= DEEP
    }

    /// The axis to halve, unless the piece fits one launch whose bindings hold `room` elements, and which may do
    /// `most_work` multiply-adds.
    fn axis_to_cut(&self, room: usize, most_work: u64) -> Option<usize> {
        let longest = |lengths: &[usize]| (0..lengths.len()).max_by_key(|&axis| lengths[axis]);
        match (0..3).find(|&operand| self.span(operand) > room) {
            Some(operand) => longest(&self.reach(operand)),
            None if self.sizes[DEPTH] > LAUNCH_DEPTH * if self.is_deep() { GROUP } else { 1 } => Some(DEPTH),
            None if self.sizes.iter().fold(1u64, |work, &size| work.saturating_mul(size.max(1) as u64)) > most_work => {
                longest(&self.sizes[..DEPTH])
            }
            None => None,
        }
    }

    fn halves(self, axis: usize) -> [Self; 2] {
        let (half, tile) = (self.sizes[axis] / 2, tiled::side(LARGE));
        let cut = if half > tile { half / tile * tile } else { half };
        let (mut first, mut second) = (self, self);
        (first.sizes[axis], second.sizes[axis]) = (cut, self.sizes[axis] - cut);
        (0..3).for_each(|operand| second.offsets[operand] += cut * self.strides[operand][axis]);
        if axis == DEPTH {
            second.beta = 1.0;
        }
        [first, second]
    }
}

/// Computes `problem`, none of whose sizes but `k` is 0, on the parts of the buffers from `offsets` on.
pub(super) fn multiply<T: Multiplied>(
    problem: &Problem,
    offsets: [usize; 3],
    a: &Buffer<T>,
    b: &Buffer<T>,
    c: &mut Buffer<T>,
) -> Result<()> {
    let &Problem { batch, m, n, k, alpha, beta, .. } = problem;
    let mut strides = [
        [problem.a.batch, problem.a.row, 0, problem.a.column],
        [problem.b.batch, 0, problem.b.column, problem.b.row],
        [m * n, n, 1, 0],
    ];
    if k == 0 {
        strides[..2].fill([0; 4]);
    }
    // An empty sum is 0 whatever it is scaled by.
    run(Piece { sizes: [batch, m, n, k], offsets, strides, alpha: if k == 0 { 0.0 } else { alpha }, beta }, a, b, c)
}

fn run<T: Multiplied>(piece: Piece, a: &Buffer<T>, b: &Buffer<T>, c: &mut Buffer<T>) -> Result<()> {
    let limits = context(a.session()).limits();
    let alignment = limits.binding_alignment.div_ceil(size_of::<T>());
    let room = (limits.binding_bytes / size_of::<T>()).min(1 << 28).saturating_sub(alignment).max(1);
    // With this much work at most, the invocations of even the deep kernel can be counted in 32 bits.
    if let Some(axis) =
        piece.axis_to_cut(room, limits.dispatch_cost.min(if piece.is_deep() { 1 << 32 } else { 1 << 39 }))
    {
        return piece.halves(axis).into_iter().try_for_each(|half| run(half, a, b, c));
    }

    let lead = piece.offsets.map(|offset| offset % alignment);
    let bound = |operand: usize| piece.offsets[operand] - lead[operand]..piece.offsets[operand] + piece.span(operand);
    // A stride too large for 32 bits belongs to an axis of size 1.
    let view = |operand: usize, row: usize, column: usize| {
        let [batch, row, column] = [BATCH, row, column].map(|axis| piece.strides[operand][axis] as u32);
        View { offset: lead[operand] as u32, batch, row, column }
    };
    let [batch, m, n, k] = piece.sizes;
    let settings = Settings {
        sizes: [batch, m, n, k].map(|size| size as u32),
        a: view(0, ROWS, DEPTH),
        b: view(1, DEPTH, COLUMNS),
        c: view(2, ROWS, COLUMNS),
        alpha: T::from_f64(piece.alpha),
        beta: T::from_f64(piece.beta),
    };
    let kernels = T::kernels();
    let [small, large] = [SMALL, LARGE].map(tiled::side).map(|side| batch * m.div_ceil(side) * n.div_ceil(side));
    let (kernel, groups) = match (piece.is_thin(), piece.is_deep()) {
        (_, true) => (&*kernels.deep, batch * m * n),
        (true, _) => (&*kernels.thin, (batch * m * n).div_ceil(GROUP)),
        // A large tile must stand for at least three small ones, or too much of it is padding.
        _ if large >= MANY_TILES && 3 * large <= small => (&*kernels.large, large),
        _ => (&*kernels.tiled, small),
    };
    kernel.launch_with(a.session(), groups, (part(a, bound(0)), part(b, bound(1)), part_mut(c, bound(2))), &settings)
}
