//! The matrix product by tiles: a workgroup stages slabs of both operands, and each invocation sums a patch of C.
//!
//! A *line* is a row of A or a column of B, along which the sum runs. Lines are staged and read four at a time, as a
//! *quad*, whose lines lie a quarter of the tile apart so that neighbouring invocations touch neighbouring elements.

use std::array::from_fn;

use anylane_kernel::lang::{Float, Group, Input, IntoVal, Seq, Shared, Val, select, when};

use super::settings::{GROUP, Operands, Settings, address, finish};

/// The invocations along each side of a tile.
const ACROSS: u32 = GROUP.isqrt() as u32;
/// The workgroup memory that every device has.
const SHARED_BYTES: usize = 16 << 10;
/// Beyond every buffer that a launch binds, even with a line's start added.
const NOWHERE: u32 = 1 << 31;

/// The side of a tile, if that of a patch is so many quads.
pub(super) const fn side(patch: usize) -> usize {
    4 * patch * ACROSS as usize
}

/// One operand's side of a tile, and the one term of one quad that this invocation stages of each slab.
struct Panel<T> {
    source: Input<T>,
    staged: Shared<[T; 4]>,
    term_stride: Val<u32>,
    /// The term within the slab, and the place within the slab's copy.
    term: Val<u32>,
    place: Val<u32>,
    /// Where the quad's lines start in the source.
    starts: [Val<u32>; 4],
}

impl<T: Float> Panel<T> {
    /// Reads from the slab that starts at the term `first`, with zeros from `end` on.
    fn fetch(&self, first: Val<u32>, end: Val<u32>) -> Val<[T; 4]> {
        let offset = select((first + self.term).lt(end), (first + self.term) * self.term_stride, NOWHERE);
        self.starts.map(|start| self.source.read_or_zero(start + offset)).into_val()
    }
}

/// Each invocation keeps `PATCH` quads of rows by as many of columns in registers.
pub(super) fn tiled<T: Float, const PATCH: usize>(settings: Val<Settings<T>>, group: Group, (a, b, c): Operands<T>) {
    let (side, local) = (side(PATCH) as u32, group.local_index());
    let (quads, slab) = (side / 4, group.size() / (side / 4));
    // With room for two copies of a slab, one is staged while the other is still being read, which saves a barrier.
    let copies = (SHARED_BYTES / (2 * GROUP * size_of::<[T; 4]>())) as u32;
    let [_, m, n, k] = settings.sizes.to_array();
    let (tiles_down, tiles_across) = ((m + side - 1) / side, (n + side - 1) / side);
    let batch = group.index() / tiles_across / tiles_down;
    let (top, left) = (group.index() / tiles_across % tiles_down * side, group.index() % tiles_across * side);

    let panel = |source, start: Val<u32>, line_stride: Val<u32>, term_stride: Val<u32>, lines: Val<u32>| {
        // Neighbouring invocations read runs of neighbouring addresses, whichever way the operand lies.
        let along_terms = (local % 4 + local / (4 * slab) * 4, local / 4 % slab);
        let (quad, term): (Val<u32>, Val<u32>) = select(term_stride.eq(1), along_terms, (local % quads, local / quads));
        // A line past the edge repeats the last one, and its sums are not stored.
        let starts = from_fn(|line| start + (quad + line as u32 * quads).min(lines - 1) * line_stride);
        let staged = group.shared(copies as usize * GROUP);
        Panel { source, staged, term_stride, term, place: term * quads + quad, starts }
    };
    let rows = panel(a, address(settings.a, batch, top, Val::zero()), settings.a.row, settings.a.column, m - top);
    let columns = panel(b, address(settings.b, batch, Val::zero(), left), settings.b.column, settings.b.row, n - left);

    // Each four neighbours form a square, so that their reads of either operand come in equal pairs.
    let (y, x) = (local / (2 * ACROSS) * 2 + local / 2 % 2, local / 4 % (ACROSS / 2) * 2 + local % 2);
    let [my_rows, my_columns]: [[Val<u32>; PATCH]; 2] =
        [y, x].map(|first| from_fn(|quad| first + quad as u32 * ACROSS));

    let fetch = |step: Val<u32>| (rows.fetch(step * slab, k), columns.fetch(step * slab, k));
    let start = (Val::<[[[[T; 4]; PATCH]; 4]; PATCH]>::zero(), fetch(Val::zero()));
    let (sums, _) = Seq::range(0u32, (k + slab - 1) / slab).fold(start, |(mut sums, fetched), step| {
        let copy = step % copies * group.size();
        rows.staged.write(copy + rows.place, fetched.0);
        columns.staged.write(copy + columns.place, fetched.1);
        // The next slab is on its way while this one is summed.
        let fetched = fetch(step + 1);
        group.barrier();
        for term in 0..slab {
            let from_b = my_columns.map(|quad| columns.staged.read(copy + quad + term * quads));
            for (down, quad) in my_rows.into_iter().enumerate() {
                for (line, from_a) in rows.staged.read(copy + quad + term * quads).into_iter().enumerate() {
                    let row = &mut sums[down][line];
                    *row = from_fn(|across| from_b[across].mul_add(from_a, row[across])).into_val();
                }
            }
        }
        if copies == 1 {
            group.barrier();
        }
        (sums, fetched)
    });

    let lines = |first: Val<u32>, mine: [Val<u32>; PATCH]| {
        mine.into_iter().flat_map(move |quad| (0..4).map(move |line| first + quad + line * quads))
    };
    for (row, sums) in lines(top, my_rows).zip(sums.into_iter().flatten()) {
        for (column, sum) in lines(left, my_columns).zip(sums.into_iter().flatten()) {
            when(row.lt(m) & column.lt(n), || finish(settings, c, address(settings.c, batch, row, column), sum));
        }
    }
}
