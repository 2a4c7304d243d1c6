//! The FFT: Stockham passes of many stages each, and what joins the pieces of one that outgrows a binding.

use anylane_field::{Fp, Modulus};
use anylane_kernel::lang::{Element, Group, Input, Output, Residue, Seq, Val, select, when};
use anylane_macros::Struct;

/// The invocations in a workgroup, unless its tile has fewer butterflies.
pub const GROUP: usize = 256;

/// What an element of `Fp<M>` is stored as: itself, or for a prime of at most 31 bits its low word.
pub trait Stored<M: Modulus>: Element {
    /// The element.
    fn widen(stored: Val<Self>) -> Val<Fp<M>>;
    /// What stands for it.
    fn narrow(value: Val<Fp<M>>) -> Val<Self>;
}

impl<M: Modulus> Stored<M> for Fp<M> {
    fn widen(stored: Val<Self>) -> Val<Self> {
        stored
    }

    fn narrow(value: Val<Self>) -> Val<Self> {
        value
    }
}

impl<M: Modulus> Stored<M> for u32 {
    fn widen(stored: Val<Self>) -> Val<Fp<M>> {
        Residue::from_words(&[stored, 0.into()])
    }

    fn narrow(value: Val<Fp<M>>) -> Val<Self> {
        value.words()[0]
    }
}

/// How the index of a polynomial's entry maps to its place, and what the entry is multiplied by on its way.
#[derive(Clone, Copy, Default, Struct)]
#[anylane(crate = anylane_kernel)]
pub struct Side {
    /// Whether the index is negated first, which turns the transform into its inverse.
    pub negated: bool,
    /// Whether its bits are then reversed.
    pub reversed: bool,
    /// 0 for no factor, 1 for the first of the powers, and 2 for the power that goes with the entry.
    pub factors: u32,
}

fn mask(bits: Val<u32>) -> Val<u32> {
    (1u32 << bits) - 1
}

/// The low `bits` bits of `index`, backwards.
fn reverse(index: Val<u32>, bits: Val<u32>) -> Val<u32> {
    let masks = [0x5555_5555u32, 0x3333_3333, 0x0f0f_0f0f, 0x00ff_00ff, 0x0000_ffff];
    let swap = |x: Val<u32>, (step, mask): (u32, u32)| (x & mask) << (1u32 << step) | x >> (1u32 << step) & mask;
    (0u32..).zip(masks).fold(index, swap) >> 1u32 >> (31 - bits)
}

fn place(side: Val<Side>, index: Val<u32>, log_len: Val<u32>) -> Val<u32> {
    let index = select(side.negated, (0 - index) & mask(log_len), index);
    when(side.reversed, || reverse(index, log_len)).otherwise(|| index)
}

/// `value` times `factors` entries of a table of powers. Its first half has `c * x^i`, and its second `x^(i * half)`.
fn scale<M: Modulus, S: Stored<M>>(
    value: Val<S>,
    powers: Input<Fp<M>>,
    exponent: Val<u32>,
    factors: Val<u32>,
) -> Val<S> {
    let half = powers.len() / 2;
    let low = select(factors.eq(2), exponent & (half - 1), 0u32);
    let high = half + (exponent >> half.trailing_zeros());
    Seq::range(0u32, factors)
        .limit(2u32)
        .fold(value, |value, step| S::narrow(S::widen(value) * powers.read(select(step.eq(0), low, high))))
}

/// One pass over some polynomials.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub struct Pass {
    /// The logarithm of a polynomial's length.
    pub log_len: u32,
    /// The stages of the earlier passes.
    pub done: u32,
    /// The stages of this one. With none, it only moves and scales.
    pub stages: u32,
    /// How entries are read. After the first stage, their exponents are those of the twiddle factors.
    pub input: Side,
    /// How they are written.
    pub output: Side,
    /// The number of entries in all the polynomials.
    pub entries: u32,
}

/// The source, the target, half of a tile's roots of unity, and the tables of powers for reading and for writing.
pub type PassOperands<M, S> = (Input<S>, Output<S>, Input<Fp<M>>, Input<Fp<M>>, Input<Fp<M>>);

/// A workgroup takes a tile of `2^log_tile` entries: as many neighbouring columns as fit, of `2^stages` entries each.
pub fn pass<M: Modulus, S: Stored<M>>(
    log_tile: u32,
    pass: Val<Pass>,
    group: Group,
    (source, target, roots, before, after): PassOperands<M, S>,
) {
    let tile = group.shared::<S>(1 << log_tile);
    let (log_columns, log_stride) = (log_tile - pass.stages, pass.log_len - pass.stages);
    let own =
        |count: u32| Seq::range(0u32, count / group.size()).map(move |step| step * group.size() + group.local_index());
    // Calls `visit` with a slot of the tile, the start of its polynomial, its column and its row.
    let for_each_slot = |visit: &dyn Fn([Val<u32>; 4])| {
        own(1 << log_tile).for_each(|slot| {
            let column = (group.index() << log_columns) + (slot & mask(log_columns));
            let start = column >> log_stride << pass.log_len;
            when(start.lt(pass.entries), || visit([slot, start, column & mask(log_stride), slot >> log_columns]));
        });
    };

    for_each_slot(&|[slot, start, column, row]| {
        let index = column + (row << log_stride);
        let exponent = select(pass.done.eq(0), index, ((column & mask(pass.done)) * row) << (log_stride - pass.done));
        let value = source.read(start + place(pass.input, index, pass.log_len));
        tile.write(slot, scale(value, before, exponent, pass.input.factors));
    });
    group.barrier();
    Seq::range(0u32, pass.stages).limit(log_tile).for_each(|stage| {
        let log_distance = log_tile - 1 - stage;
        own(1 << (log_tile - 1)).for_each(|butterfly| {
            let offset = butterfly & mask(log_distance);
            let (first, second) = (2 * butterfly - offset, 2 * butterfly - offset + (1u32 << log_distance));
            let (a, b) = (S::widen(tile.read(first)), S::widen(tile.read(second)));
            tile.write(first, S::narrow(a + b));
            let (difference, root) = (a - b, offset >> log_columns << (log_columns + stage));
            tile.write(
                second,
                when(log_distance.eq(log_columns), || S::narrow(difference))
                    .otherwise(|| S::narrow(difference * roots.read(root))),
            );
        });
        group.barrier();
    });
    for_each_slot(&|[slot, start, column, row]| {
        let within = column & mask(pass.done);
        let index = ((column - within) << pass.stages) + within + (reverse(row, pass.stages) << pass.done);
        let value = scale(tile.read(slot), after, index, pass.output.factors);
        target.write(start + place(pass.output, index, pass.log_len), value);
    });
}

/// A move between a part of a long polynomial and one of the pieces that it is transformed in.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub struct Exchange {
    /// The logarithm of the polynomial's length.
    pub log_len: u32,
    /// Entry `i` of the piece is entry `first + i * stride` of the polynomial.
    pub first: u32,
    /// See `first`.
    pub stride: u32,
    /// How the polynomial's entries lie.
    pub side: Side,
    /// The place in the polynomial at which the part starts.
    pub part_start: u32,
    /// Whether the source is the piece.
    pub from_piece: bool,
}

/// Moves the entries that lie in both. An invocation takes an entry of the piece; the part is as long.
pub fn exchange<M: Modulus, S: Stored<M>>(
    exchange: Val<Exchange>,
    group: Group,
    (source, target, powers): (Input<S>, Output<S>, Input<Fp<M>>),
) {
    let in_piece = group.global_index();
    let index = exchange.first + in_piece * exchange.stride;
    let in_part = place(exchange.side, index, exchange.log_len) - exchange.part_start;
    when(in_piece.lt(source.len()) & in_part.lt(source.len()), || {
        let (from, to) = select(exchange.from_piece, (in_piece, in_part), (in_part, in_piece));
        target.write(to, scale(source.read(from), powers, index, exchange.side.factors));
    });
}

/// A butterfly between each two entries of two pieces. That at `i` has the root's power `(first + i) * stride`.
pub fn join<M: Modulus, S: Stored<M>>(
    exponents: Val<[u32; 2]>,
    group: Group,
    (low, high, powers): (Output<S>, Output<S>, Input<Fp<M>>),
) {
    let (index, [first, stride]) = (group.global_index(), exponents.to_array());
    when(index.lt(low.len()), || {
        let (a, b) = (low.read(index), scale(high.read(index), powers, (first + index) * stride, 2.into()));
        let (a, b) = (S::widen(a), S::widen(b));
        low.write(index, S::narrow(a + b));
        high.write(index, S::narrow(a - b));
    });
}
