//! The loops over a matrix with a polynomial in each column, once for each kind of lane.
//!
//! A stage of Cooley and Tukey's butterflies has one twiddle for each block of rows, so it sweeps runs of words, whatever
//! the width. Where the last stages' runs are shorter than a vector, each lane takes a block of its own.
#![allow(unsafe_code, clippy::needless_range_loop)]

use anylane_core::simd::prefetch;

use super::arithmetic::{Arithmetic, Lanes, MOST_LANES, Twiddle, Word};

/// The rows that are scaled at a time, which fill whole vectors.
pub(super) const CHUNK: usize = MOST_LANES * MOST_LANES;
/// How many rows ahead a gather asks for.
const AHEAD: usize = 8;

/// The twiddles of one length and direction.
pub(crate) struct Tables<W> {
    /// That of each block, at any stage. Its halves are the blocks `2j` and `2j + 1`.
    pub blocks: Vec<Twiddle<W>>,
    /// The number of last stages in which each lane has its own block.
    pub narrow_stages: u32,
    /// For each vector of such blocks, the two vectors of each twiddle, stage by stage.
    pub narrow: Vec<W>,
}

/// The powers by which the rows of a chunk are multiplied.
pub(crate) struct Powers<W> {
    pub step: Twiddle<W>,
    /// If the rows are shorter than a vector, each part of the twiddle for each word of a chunk.
    pub by_words: [Vec<W>; 2],
}

pub(crate) trait Loops<W>: Send + Sync {
    fn lanes(&self) -> usize;
    /// Two stages of the block `index`, on the same run of each of its quarters.
    fn quarters(&self, runs: [&mut [W]; 4], index: usize, tables: &Tables<W>);
    /// All the stages of the block `index`, which has `2^log_rows` rows.
    fn block(&self, values: &mut [W], log_rows: u32, index: usize, tables: &Tables<W>);
    /// Multiplies the rows of a chunk by `first` times each power.
    fn scale(&self, values: &mut [W], width: usize, first: Twiddle<W>, powers: &Powers<W>);
    /// Moves each row to the place whose bits are those of its own, backwards.
    fn reverse(&self, values: &mut [W], width: usize);
    /// Copies the rows that `reverse` would move to the places from `first` on.
    fn gather(&self, values: &[W], width: usize, first: usize, to: &mut [W]);
}

#[inline(always)]
pub(crate) fn reversed(index: usize, bits: u32) -> usize {
    index.reverse_bits().unbounded_shr(usize::BITS - bits)
}

#[inline(always)]
fn load<L: Lanes>(values: &[Word<L>], at: usize) -> L::Vector {
    // SAFETY: a vector is so many words.
    unsafe { values[at..at + L::COUNT].as_ptr().cast::<L::Vector>().read_unaligned() }
}

#[inline(always)]
fn store<L: Lanes>(values: &mut [Word<L>], at: usize, vector: L::Vector) {
    // SAFETY: as above.
    unsafe { values[at..at + L::COUNT].as_mut_ptr().cast::<L::Vector>().write_unaligned(vector) }
}

#[inline(always)]
fn splat<L: Lanes>(lanes: L, [factor, companion]: Twiddle<Word<L>>) -> Twiddle<L::Vector> {
    [lanes.splat(factor), lanes.splat(companion)]
}

/// Changes runs of one length, which is at least a vector. A last vector that is not whole moves back inside, and so is
/// read before any is written.
#[inline(always)]
fn sweep<L: Lanes, const N: usize>(
    lanes: L,
    runs: [&mut [Word<L>]; N],
    change: impl Fn([L::Vector; N]) -> [L::Vector; N],
) {
    let (len, mut starts) = (runs[0].len(), [std::ptr::null_mut(); N]);
    for (start, run) in starts.iter_mut().zip(runs) {
        assert!(run.len() == len && len >= L::COUNT);
        *start = run.as_mut_ptr();
    }
    macro_rules! changed {
        ($at:expr) => {{
            let mut vectors = [lanes.splat(Default::default()); N];
            for run in 0..N {
                // SAFETY: each run has a vector there.
                vectors[run] = unsafe { starts[run].add($at).cast::<L::Vector>().read_unaligned() };
            }
            change(vectors)
        }};
    }
    let write = |at: usize, vectors: [L::Vector; N]| {
        // SAFETY: as above.
        (0..N).for_each(|run| unsafe { starts[run].add(at).cast::<L::Vector>().write_unaligned(vectors[run]) });
    };
    let last = changed!(len - L::COUNT);
    for vector in 0..(len - 1) / L::COUNT {
        write(vector * L::COUNT, changed!(vector * L::COUNT));
    }
    write(len - L::COUNT, last);
}

/// Two stages as one of radix 4, with three products and a shift. Its chains are long, and overlap only if none waits for
/// another, so the products and the sums each have a sweep.
#[inline(always)]
fn with_shift<L: Lanes>(lanes: L, [a, b, c, d]: [&mut [Word<L>]; 4], index: usize, tables: &Tables<Word<L>>) {
    const PIECE: usize = 64;
    let (square, first) = (tables.blocks[index], tables.blocks[2 * index]);
    let [first, square, cube] =
        [splat(lanes, first), splat(lanes, square), splat(lanes, lanes.field().product(first, square))];
    let (len, mut start, is_shift) = (a.len(), 0, L::Field::is_shift(tables.blocks[1]));
    while start < len {
        let end = if len - start < 2 * PIECE { len } else { start + PIECE };
        let [a, b, c, d] = [&mut a[start..end], &mut b[start..end], &mut c[start..end], &mut d[start..end]];
        for line in (2 * PIECE..3 * PIECE).step_by(8).filter(|_| len > CHUNK) {
            [&a, &b, &c, &d].into_iter().for_each(|run| prefetch(run.as_ptr().wrapping_add(line)));
        }
        sweep(
            lanes,
            [b, c, d],
            #[inline(always)]
            |[b, c, d]| [lanes.turn(b, first), lanes.turn(c, square), lanes.turn(d, cube)],
        );
        sweep(
            lanes,
            [a, b, c, d],
            #[inline(always)]
            |[a, b, c, d]| {
                let ([a, c], [b, d]) = (lanes.butterfly(a, c), lanes.butterfly(b, d));
                let ([a, b], [c, d]) = (lanes.butterfly(a, b), lanes.butterfly(c, lanes.shift(d)));
                // The other root of order 4 is its negative.
                if is_shift { [a, b, c, d] } else { [a, b, d, c] }
            },
        );
        start = end;
    }
}

#[inline(always)]
fn two_stages<L: Lanes>(lanes: L, runs: [&mut [Word<L>]; 4], index: usize, tables: &Tables<Word<L>>) {
    let right = splat(lanes, tables.blocks[2 * index + 1]);
    // The first block's other twiddles are 1.
    if index == 0 {
        return sweep(
            lanes,
            runs,
            #[inline(always)]
            |[a, b, c, d]| {
                let ([a, c], [b, d]) =
                    (lanes.butterfly(a, lanes.settle(c)), lanes.butterfly(lanes.settle(b), lanes.settle(d)));
                let ([a, b], [c, d]) = (lanes.butterfly(a, b), lanes.butterfly(c, lanes.turn(d, right)));
                [a, b, c, d]
            },
        );
    }
    if L::SHIFTS {
        return with_shift(lanes, runs, index, tables);
    }
    let (own, left) = (splat(lanes, tables.blocks[index]), splat(lanes, tables.blocks[2 * index]));
    sweep(
        lanes,
        runs,
        #[inline(always)]
        |[a, b, c, d]| {
            let ([a, c], [b, d]) = (lanes.butterfly(a, lanes.turn(c, own)), lanes.butterfly(b, lanes.turn(d, own)));
            let ([a, b], [c, d]) = (lanes.butterfly(a, lanes.turn(b, left)), lanes.butterfly(c, lanes.turn(d, right)));
            [a, b, c, d]
        },
    );
}

#[inline(always)]
pub(super) fn quartered<W>(block: &mut [W]) -> [&mut [W]; 4] {
    let (low, high) = block.split_at_mut(block.len() / 2);
    let ((a, b), (c, d)) = (low.split_at_mut(low.len() / 2), high.split_at_mut(high.len() / 2));
    [a, b, c, d]
}

/// The last stages of a block for each lane. A block has `len` words: from one vector up to, but without, two.
#[inline(always)]
fn narrow_stages<L: Lanes>(lanes: L, blocks: &mut [Word<L>], len: usize, stages: u32, twiddles: &[Word<L>]) {
    let zero = lanes.splat(Default::default());
    let (mut words, mut square) = ([zero; 2 * MOST_LANES], [zero; MOST_LANES]);
    let starts = &[0, len - L::COUNT][usize::from(len == L::COUNT)..];
    for &start in starts {
        for lane in 0..L::COUNT {
            square[lane] = load::<L>(blocks, lane * len + start);
        }
        lanes.transpose(&mut square);
        words[start..][..L::COUNT].copy_from_slice(&square[..L::COUNT]);
    }
    for stage in 0..stages {
        let half = len >> (stage + 1);
        for part in 0..1 << stage {
            let at = 2 * L::COUNT * ((1 << stage) - 1 + part);
            let twiddle = [load::<L>(twiddles, at), load::<L>(twiddles, at + L::COUNT)];
            for low in 2 * part * half..(2 * part + 1) * half {
                [words[low], words[low + half]] = lanes.butterfly(words[low], lanes.turn(words[low + half], twiddle));
            }
        }
    }
    for &start in starts {
        square[..L::COUNT].copy_from_slice(&words[start..][..L::COUNT]);
        lanes.transpose(&mut square);
        for lane in 0..L::COUNT {
            store::<L>(blocks, lane * len + start, square[lane]);
        }
    }
}

impl<L: Lanes> Loops<Word<L>> for L {
    fn lanes(&self) -> usize {
        L::COUNT
    }

    fn quarters(&self, runs: [&mut [Word<L>]; 4], index: usize, tables: &Tables<Word<L>>) {
        self.vectorize(
            #[inline(always)]
            || two_stages(*self, runs, index, tables),
        );
    }

    fn block(&self, values: &mut [Word<L>], log_rows: u32, index: usize, tables: &Tables<Word<L>>) {
        let (lanes, narrow) = (*self, tables.narrow_stages);
        let wide = log_rows - narrow;
        if wide % 2 == 1 {
            let (twiddle, (low, high)) = (tables.blocks[index], values.split_at_mut(values.len() / 2));
            lanes.vectorize(
                #[inline(always)]
                || {
                    let twiddle = splat(lanes, twiddle);
                    sweep(
                        lanes,
                        [low, high],
                        #[inline(always)]
                        |[a, b]| lanes.butterfly(a, lanes.turn(b, twiddle)),
                    );
                },
            );
        }
        for done in (wide % 2..wide).step_by(2) {
            lanes.vectorize(
                #[inline(always)]
                || {
                    for (number, block) in values.chunks_exact_mut(values.len() >> done).enumerate() {
                        two_stages(lanes, quartered(block), (index << done) + number, tables);
                    }
                },
            );
        }
        if L::COUNT > 1 && narrow > 0 {
            let (len, each) = (values.len() >> wide, 2 * L::COUNT * ((1 << narrow) - 1));
            let twiddles = tables.narrow[(index << wide) / L::COUNT * each..].chunks_exact(each);
            lanes.vectorize(
                #[inline(always)]
                || {
                    for (blocks, twiddles) in values.chunks_exact_mut(L::COUNT * len).zip(twiddles) {
                        // With constant sizes, one column stays in registers.
                        if narrow == L::COUNT.ilog2() {
                            narrow_stages(lanes, blocks, L::COUNT, L::COUNT.ilog2(), twiddles);
                        } else {
                            narrow_stages(lanes, blocks, len, narrow, twiddles);
                        }
                    }
                },
            );
        }
    }

    fn scale(&self, values: &mut [Word<L>], width: usize, mut first: Twiddle<Word<L>>, powers: &Powers<Word<L>>) {
        let lanes = *self;
        lanes.vectorize(
            #[inline(always)]
            || {
                if width < L::COUNT {
                    let (first, [factors, companions]) = (splat(lanes, first), &powers.by_words);
                    for at in (0..values.len()).step_by(L::COUNT) {
                        let turned =
                            lanes.turn(load::<L>(values, at), [load::<L>(factors, at), load::<L>(companions, at)]);
                        store::<L>(values, at, lanes.turn(turned, first));
                    }
                    return;
                }
                for row in values.chunks_exact_mut(width) {
                    let twiddle = splat(lanes, first);
                    sweep(
                        lanes,
                        [row],
                        #[inline(always)]
                        |[value]| [lanes.turn(value, twiddle)],
                    );
                    first = lanes.field().product(first, powers.step);
                }
            },
        );
    }

    fn reverse(&self, values: &mut [Word<L>], width: usize) {
        let (lanes, bits, edge) = (*self, (values.len() / width).ilog2(), L::COUNT.ilog2());
        if width > 1 {
            for (row, other) in (0..1 << bits).map(|row| (row, reversed(row, bits))).filter(|(row, other)| row < other)
            {
                let (low, high) = values.split_at_mut(other * width);
                low[row * width..][..width].swap_with_slice(&mut high[..width]);
            }
            return;
        }
        // The highest bits of a place change with its lowest by the transpose of a square, for each of the middle ones.
        let place = |middle: usize, lane: usize| reversed(lane, edge) << (bits - edge) | middle << edge;
        lanes.vectorize(
            #[inline(always)]
            || {
                for middle in 0..1 << (bits - 2 * edge) {
                    let pair = [middle, reversed(middle, bits - 2 * edge)];
                    if pair[0] <= pair[1] {
                        let mut squares = [[lanes.splat(Default::default()); MOST_LANES]; 2];
                        for side in 0..2 {
                            for lane in 0..L::COUNT {
                                squares[side][lane] = load::<L>(values, place(pair[side], lane));
                            }
                            lanes.transpose(&mut squares[side]);
                        }
                        for side in 0..2 {
                            for lane in 0..L::COUNT {
                                store::<L>(values, place(pair[1 - side], lane), squares[side][lane]);
                            }
                        }
                    }
                }
            },
        );
    }

    fn gather(&self, values: &[Word<L>], width: usize, first: usize, to: &mut [Word<L>]) {
        let bits = (values.len() / width).ilog2();
        self.vectorize(
            #[inline(always)]
            || {
                for (row, at) in (first..).zip((0..to.len()).step_by(width)) {
                    let (from, later) = (reversed(row, bits) * width, reversed(row + AHEAD, bits) * width);
                    for line in (0..size_of::<Word<L>>() * width.min(CHUNK)).step_by(64) {
                        prefetch(values.as_ptr().wrapping_add(later).wrapping_byte_add(line));
                    }
                    // The next row replaces what a vector brings beyond a short one.
                    if width <= L::COUNT && from + L::COUNT <= values.len() && at + L::COUNT <= to.len() {
                        store::<L>(to, at, load::<L>(values, from));
                    } else {
                        to[at..][..width].copy_from_slice(&values[from..][..width]);
                    }
                }
            },
        );
    }
}
