//! The FFT of points of G1, with the multiplications of each stage side by side in the CPU's lanes.

use anylane_core::Result;
use anylane_field::curve::bls12_381::{Fr, G1Projective};
use anylane_field::curve::multiples::sum;

use super::reference::powers;
use crate::pairing::Engine;

/// `index` with its bits backwards, among `len`, which is a power of two above 1.
pub(super) fn reversed(index: usize, len: usize) -> usize {
    index.reverse_bits() >> (usize::BITS - len.ilog2())
}

/// The root of unity of an order that the scalars have.
pub(super) fn root(order: usize) -> Fr {
    Fr::root_of_unity(order).expect("the scalars have roots of unity up to 2^32")
}

/// Transforms each `len` points forward, from natural to bit-reversed order.
pub(super) fn forward(engine: Engine<'_>, points: &mut [G1Projective], len: usize) -> Result<()> {
    for half in (0..len.ilog2()).rev().map(|stage| 1 << stage) {
        for block in points.chunks_mut(2 * half) {
            let (low, high) = block.split_at_mut(half);
            low.iter_mut().zip(high).for_each(|(low, high)| (*low, *high) = (sum(low, high), sum(low, &-*high)));
        }
        let twiddles: Vec<_> = powers(root(2 * half)).take(half).collect();
        let places: Vec<_> =
            (0..points.len()).filter(|&at| at % (2 * half) > half && !points[at].is_identity()).collect();
        let (mut twiddled, factors): (Vec<_>, Vec<_>) =
            places.iter().map(|&at| (points[at], twiddles[at % half])).unzip();
        engine.scale(&mut twiddled, &factors)?;
        places.into_iter().zip(twiddled).for_each(|(at, point)| points[at] = point);
    }
    Ok(())
}
