//! The butterflies of a transform, in the order that suits registers and caches. The NTT and the FFT share it.
//!
//! A block of `len / m` entries is a polynomial modulo some `X^(len / m) - w²`, and its butterflies split it into halves
//! modulo `X^(len / 2m) ∓ w`. The blocks form a tree, in which block `i` of those `m` is node `m + i`; a table holds each
//! node's `w`. So the results come out in bit-reversed order, and the inverse takes them that way.
#![allow(unsafe_code)]

use std::ops::Range;

/// A block of up to this many registers goes through all its stages while it is in the L1 cache.
const CACHED: usize = 256;

pub(crate) trait Butterflies: Copy {
    type Value: Copy;
    type Twiddle: Copy;

    /// Cooley-Tukey: `x + wy` and `x - wy`. At an edge, the operands are a transform's input, and so are reduced.
    fn forward(self, x: Self::Value, y: Self::Value, twiddle: Self::Twiddle, is_edge: bool) -> [Self::Value; 2];
    /// Gentleman-Sande: `x + y` and `(x - y) / w`. At an edge, they are its input too, or the sum goes to
    /// [`Network::finish`].
    fn inverse(self, x: Self::Value, y: Self::Value, twiddle: Self::Twiddle, is_edge: bool) -> [Self::Value; 2];
}

/// A polynomial in memory, with its table.
pub(crate) trait Network: Copy {
    type Arithmetic: Butterflies<Value = Self::Value, Twiddle = Self::Twiddle>;
    type Value: Copy;
    type Twiddle: Copy;
    const LANES: usize;
    /// Without this, the forward transform leaves the even entries of two registers in the first, and the odd ones in
    /// the second. That saves a shuffle each way.
    const ORDERED: bool;

    fn len(self) -> usize;
    fn arithmetic(self) -> Self::Arithmetic;
    fn vectorize(self, work: impl FnOnce());
    /// # Safety
    /// A register's entries from `at` are in the polynomial.
    unsafe fn load(self, at: usize) -> Self::Value;
    /// # Safety
    /// As for `load`.
    unsafe fn store(self, at: usize, value: Self::Value);
    /// Copies of the twiddles of `count` nodes.
    ///
    /// # Safety
    /// They are in the table, and `count` is a power of two of at most `LANES`.
    unsafe fn twiddles(self, node: usize, count: usize) -> Self::Twiddle;
    fn interleave(self, a: Self::Value, b: Self::Value) -> [Self::Value; 2];
    fn deinterleave(self, a: Self::Value, b: Self::Value) -> [Self::Value; 2];
    /// What is stored for a result of the forward transform, or for one in either half of the inverse's.
    fn finish<const INVERSE: bool>(self, value: Self::Value, is_in_first_half: bool) -> Self::Value;
}

/// Calls `step` with each number below `count`, with no loop: so arrays stay in registers. `step` is compiled `MOST`
/// times, which is at least `count` and at most 8.
#[inline(always)]
pub(crate) fn unrolled<const MOST: usize>(count: usize, mut step: impl FnMut(usize)) {
    macro_rules! steps {
        ($($index:literal)*) => {$(if const { $index < MOST } && $index < count { step($index) })*};
    }
    debug_assert!(count <= MOST);
    steps!(0 1 2 3 4 5 6 7);
}

#[inline(always)]
pub(crate) fn butterfly<B: Butterflies>(
    arithmetic: B,
    is_inverse: bool,
    [x, y]: [B::Value; 2],
    twiddle: B::Twiddle,
    is_edge: bool,
) -> [B::Value; 2] {
    if is_inverse { arithmetic.inverse(x, y, twiddle, is_edge) } else { arithmetic.forward(x, y, twiddle, is_edge) }
}

/// All the stages on 2, 4 or 8 evenly spaced entries of a block. `twiddle` takes a depth below the block's node, and an
/// index among the nodes there.
#[inline(always)]
pub(crate) fn stages<B: Butterflies>(
    arithmetic: B,
    [is_inverse, is_root]: [bool; 2],
    values: &mut [B::Value],
    twiddle: impl Fn(usize, usize) -> B::Twiddle,
) {
    let (len, count) = (values.len(), values.len().ilog2() as usize);
    unrolled::<3>(
        count,
        #[inline(always)]
        |stage| {
            let depth = if is_inverse { count - 1 - stage } else { stage };
            let half = len >> (depth + 1);
            unrolled::<4>(
                len / 2,
                #[inline(always)]
                |pair| {
                    let first = pair + pair / half * half;
                    [values[first], values[first + half]] = butterfly(
                        arithmetic,
                        is_inverse,
                        [values[first], values[first + half]],
                        twiddle(depth, pair / half),
                        is_root && depth == 0,
                    );
                },
            );
        },
    );
}

/// Transforms a polynomial, holding `K` registers in a pass and `PAIRS` pairs of them in its leaves. The inverse leaves it
/// `len` times too large.
///
/// # Safety
/// The network's memory is valid, and its length is a power of two of at least `PAIRS` pairs of registers.
pub(crate) unsafe fn transform<N: Network, const K: usize, const PAIRS: usize, const INVERSE: bool>(network: N) {
    // SAFETY: the whole is a block.
    unsafe { descend::<N, K, PAIRS, INVERSE>(network, 0..network.len(), network.len()) }
}

/// All the stages of the blocks of `size` that fill `range`.
unsafe fn descend<N: Network, const K: usize, const PAIRS: usize, const INVERSE: bool>(
    network: N,
    range: Range<usize>,
    size: usize,
) {
    let stages = (size / N::LANES).ilog2();
    // SAFETY: each block is in the polynomial, and each range is all of it or has `CACHED` registers.
    unsafe {
        if stages == 0 {
            return leaves::<N, PAIRS, INVERSE>(network, range);
        }
        let radix = 2 << ((stages - 1) % K.ilog2());
        let own = || match (radix, size == network.len()) {
            (2, false) => pass::<N, 2, INVERSE, false>(network, range.clone(), size),
            (2, true) => pass::<N, 2, INVERSE, true>(network, range.clone(), size),
            (_, false) if const { K == 4 } || radix == K => pass::<N, K, INVERSE, false>(network, range.clone(), size),
            (_, true) if const { K == 4 } || radix == K => pass::<N, K, INVERSE, true>(network, range.clone(), size),
            (_, false) => pass::<N, 4, INVERSE, false>(network, range.clone(), size),
            (_, true) => pass::<N, 4, INVERSE, true>(network, range.clone(), size),
        };
        if !INVERSE {
            own();
        }
        let piece = (size / radix).max(CACHED * N::LANES).min(range.len());
        for start in range.clone().step_by(piece) {
            descend::<N, K, PAIRS, INVERSE>(network, start..start + piece, size / radix);
        }
        if INVERSE {
            own();
        }
    }
}

/// The first stages of each block, as many as `K` entries have.
unsafe fn pass<N: Network, const K: usize, const INVERSE: bool, const ROOT: bool>(
    network: N,
    range: Range<usize>,
    size: usize,
) {
    // SAFETY: each index is in its block, and each node is that of a block within it.
    network.vectorize(
        #[inline(always)]
        move || unsafe {
            let (arithmetic, stride) = (network.arithmetic(), size / K);
            let (mut start, mut node) = (range.start, (network.len() + range.start) >> size.trailing_zeros());
            while start < range.end {
                let mut twiddles = [network.twiddles(node, 1); K];
                unrolled::<K>(
                    K - 1,
                    #[inline(always)]
                    |index| {
                        let depth = (index + 1).ilog2();
                        twiddles[index] = network.twiddles(((node - 1) << depth) + index + 1, 1);
                    },
                );
                let mut at = start;
                while at < start + stride {
                    let mut values = [network.load(at); K];
                    unrolled::<K>(
                        K,
                        #[inline(always)]
                        |row| values[row] = network.load(at + row * stride),
                    );
                    stages(
                        arithmetic,
                        [INVERSE, ROOT],
                        &mut values,
                        #[inline(always)]
                        |depth, index| twiddles[(1 << depth) - 1 + index],
                    );
                    unrolled::<K>(
                        K,
                        #[inline(always)]
                        |row| {
                            let value = if INVERSE && ROOT {
                                network.finish::<INVERSE>(values[row], row < K / 2)
                            } else {
                                values[row]
                            };
                            network.store(at + row * stride, value);
                        },
                    );
                    at += N::LANES;
                }
                (start, node) = (start + size, node + 1);
            }
        },
    );
}

/// The stages within registers. In a pair of them, each perfect shuffle brings the next stage's partners into one lane, and
/// leaves its twiddles in the table's order. Several pairs hide each other's latency.
unsafe fn leaves<N: Network, const PAIRS: usize, const INVERSE: bool>(network: N, range: Range<usize>) {
    // SAFETY: as in `pass`.
    network.vectorize(
        #[inline(always)]
        move || unsafe {
            let (arithmetic, width, mut at) = (network.arithmetic(), 2 * N::LANES, range.start);
            while at < range.end {
                let (node, mut pairs) = ((network.len() + at) / width, [[network.load(at); 2]; PAIRS]);
                unrolled::<PAIRS>(
                    PAIRS,
                    #[inline(always)]
                    |pair| pairs[pair] = [network.load(at + pair * width), network.load(at + pair * width + N::LANES)],
                );
                unrolled::<4>(
                    N::LANES.ilog2() as usize,
                    #[inline(always)]
                    |stage| {
                        let count = if INVERSE { N::LANES >> stage } else { 2 << stage };
                        let is_outermost = N::ORDERED && count == N::LANES;
                        unrolled::<PAIRS>(
                            PAIRS,
                            #[inline(always)]
                            |pair| {
                                let ([mut x, mut y], twiddles) =
                                    (pairs[pair], network.twiddles((node + pair) * count, count));
                                pairs[pair] = if INVERSE {
                                    [x, y] = if is_outermost { network.deinterleave(x, y) } else { [x, y] };
                                    [x, y] = arithmetic.inverse(x, y, twiddles, stage == 0);
                                    network.deinterleave(x, y)
                                } else {
                                    [x, y] = network.interleave(x, y);
                                    [x, y] = arithmetic.forward(x, y, twiddles, false);
                                    if is_outermost { network.interleave(x, y) } else { [x, y] }
                                };
                            },
                        );
                    },
                );
                unrolled::<PAIRS>(
                    PAIRS,
                    #[inline(always)]
                    |pair| {
                        let [x, y] = pairs[pair];
                        network.store(at + pair * width, if INVERSE { x } else { network.finish::<false>(x, true) });
                        network.store(
                            at + pair * width + N::LANES,
                            if INVERSE { y } else { network.finish::<false>(y, true) },
                        );
                    },
                );
                at += PAIRS * width;
            }
        },
    );
}
