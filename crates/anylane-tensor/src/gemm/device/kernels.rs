//! The matrix product in the kernel language.

use std::array::from_fn;
use std::sync::LazyLock;

use anylane_kernel::lang::{Float, Group, Input, IntoVal, Output, Seq, Shared, Val, select, when};
use anylane_macros::Struct;
use anylane_runtime::Kernel;

/// The side of the square of C that one workgroup computes.
pub(super) const TILE: usize = 64;
/// The side of the square that one invocation keeps in registers.
const PATCH: usize = 4;
/// The terms that are staged at a time: with `f64`, the 16 KiB of workgroup memory that every device has.
const SLAB: usize = 16;
pub(super) const GROUP: usize = (TILE / PATCH) * (TILE / PATCH);

/// Where a batch of matrices lies in its buffer.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct View {
    pub offset: u32,
    pub batch: u32,
    pub row: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Settings<T> {
    /// The batch, `m`, `n` and `k`.
    pub sizes: [u32; 4],
    pub a: View,
    pub b: View,
    pub c: View,
    pub alpha: T,
    pub beta: T,
}

type Operands<T> = (Input<T>, Input<T>, Output<T>);
type Product<T> = Kernel<Operands<T>, Settings<T>>;

pub(crate) struct Kernels<T> {
    /// A workgroup for each tile.
    pub tiled: LazyLock<Product<T>>,
    /// An invocation for each element.
    pub thin: LazyLock<Product<T>>,
    /// A workgroup for each element.
    pub deep: LazyLock<Product<T>>,
}

impl<T: Float> Kernels<T> {
    pub const fn new() -> Self {
        Self {
            tiled: LazyLock::new(|| Kernel::with_config(GROUP, tiled)),
            thin: LazyLock::new(|| Kernel::with_config(GROUP, thin)),
            deep: LazyLock::new(|| Kernel::with_config(GROUP, deep)),
        }
    }
}

fn address(view: Val<View>, batch: Val<u32>, row: Val<u32>, column: Val<u32>) -> Val<u32> {
    view.offset + batch * view.batch + row * view.row + column * view.column
}

fn finish<T: Float>(settings: Val<Settings<T>>, c: Output<T>, index: Val<u32>, sum: Val<T>) {
    let scaled = sum * settings.alpha;
    c.write(
        index,
        when(settings.beta.ne(Val::<T>::zero()), || c.read(index).mul_add(settings.beta, scaled)).otherwise(|| scaled),
    );
}

/// The batch, the row and the column of the element of C with this number.
fn place<T: Float>(settings: Val<Settings<T>>, number: Val<u32>) -> [Val<u32>; 3] {
    let [_, m, n, _] = settings.sizes.to_array();
    [number / n / m, number / n % m, number % n]
}

/// The sum of these terms of an element.
fn sum_of<T: Float>(
    settings: Val<Settings<T>>,
    (a, b, _): Operands<T>,
    [batch, row, column]: [Val<u32>; 3],
    terms: Seq<'_, Val<u32>>,
) -> Val<T> {
    terms.fold(Val::<T>::zero(), |sum, term| {
        a.read(address(settings.a, batch, row, term)).mul_add(b.read(address(settings.b, batch, term, column)), sum)
    })
}

fn thin<T: Float>(settings: Val<Settings<T>>, group: Group, operands: Operands<T>) {
    let place @ [batch, row, column] = place(settings, group.global_index());
    when(batch.lt(settings.sizes[0]), || {
        let sum = sum_of(settings, operands, place, Seq::range(0u32, settings.sizes[3]));
        finish(settings, operands.2, address(settings.c, batch, row, column), sum);
    });
}

fn deep<T: Float>(settings: Val<Settings<T>>, group: Group, operands: Operands<T>) {
    let (place @ [batch, row, column], local, size) =
        (place(settings, group.index()), group.local_index(), group.size());
    let turns = (settings.sizes[3] + size - 1 - local) / size;
    let mut sum = sum_of(settings, operands, place, Seq::range(0u32, turns).map(move |turn| turn * size + local));
    for step in 0..size.ilog2() {
        sum += group.shuffle_xor(sum, 1 << step);
    }
    when(local.eq(0), || finish(settings, operands.2, address(settings.c, batch, row, column), sum));
}

/// One operand's side of a tile: `TILE` rows of A or columns of B, as lines along which the sum runs.
struct Panel<T> {
    source: Input<T>,
    staged: Shared<T>,
    /// The index of the first term of the first line, and the strides between lines and between terms.
    start: Val<u32>,
    line_stride: Val<u32>,
    term_stride: Val<u32>,
    /// The lines that exist, from the first on.
    lines: Val<u32>,
}

impl<T: Float> Panel<T> {
    /// Copies the terms from `first` on to workgroup memory, with zeros past the edges.
    fn stage(&self, local: Val<u32>, first: Val<u32>, terms: Val<u32>) {
        let (tile, slab) = (TILE as u32, SLAB as u32);
        for turn in (0..TILE * SLAB).step_by(GROUP) {
            // Neighbouring invocations read neighbouring addresses, whichever way the operand lies.
            let place = local + turn as u32;
            let (line, term) =
                select(self.term_stride.eq(1), (place / slab, place % slab), (place % tile, place / tile));
            let index = self.start + line * self.line_stride + (first + term) * self.term_stride;
            let inside = line.lt(self.lines) & (first + term).lt(terms);
            self.staged.write(term * tile + line, self.source.read_or_zero(select(inside, index, u32::MAX)));
        }
    }
}

fn tiled<T: Float>(settings: Val<Settings<T>>, group: Group, (a, b, c): Operands<T>) {
    let (tile, slab, across) = (TILE as u32, SLAB as u32, (TILE / PATCH) as u32);
    let [_, m, n, k] = settings.sizes.to_array();
    let (tiles_down, tiles_across) = ((m + tile - 1) / tile, (n + tile - 1) / tile);
    let batch = group.index() / tiles_across / tiles_down;
    let (top, left) = (group.index() / tiles_across % tiles_down * tile, group.index() % tiles_across * tile);
    let panel = |source, start, line_stride, term_stride, lines| Panel {
        source,
        staged: group.shared(TILE * SLAB),
        start,
        line_stride,
        term_stride,
        lines,
    };
    let rows = panel(a, address(settings.a, batch, top, Val::zero()), settings.a.row, settings.a.column, m - top);
    let columns = panel(b, address(settings.b, batch, Val::zero(), left), settings.b.column, settings.b.row, n - left);

    // An invocation's lines lie `across` apart, so that neighbours read different banks and write adjacent elements.
    let local = group.local_index();
    let [my_rows, my_columns]: [[Val<u32>; PATCH]; 2] =
        [local / across, local % across].map(|first| from_fn(|line| first + line as u32 * across));
    let sums = Seq::range(0u32, (k + slab - 1) / slab).fold(Val::<[[T; PATCH]; PATCH]>::zero(), |sums, step| {
        rows.stage(local, step * slab, k);
        columns.stage(local, step * slab, k);
        group.barrier();
        let sums = Seq::range(0u32, slab).fold(sums, |mut sums, term| {
            let from_b = my_columns.map(|line| columns.staged.read(term * tile + line)).into_val();
            for (row, line) in my_rows.into_iter().enumerate() {
                sums[row] = from_b.mul_add(rows.staged.read(term * tile + line), sums[row]);
            }
            sums
        });
        group.barrier();
        sums
    });
    for (row, sums) in my_rows.map(|row| top + row).into_iter().zip(sums) {
        for (column, sum) in my_columns.map(|column| left + column).into_iter().zip(sums) {
            when(row.lt(m) & column.lt(n), || finish(settings, c, address(settings.c, batch, row, column), sum));
        }
    }
}
