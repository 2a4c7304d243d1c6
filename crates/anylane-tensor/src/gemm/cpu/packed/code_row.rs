//! The product of one row with weights of a few bits, each of which is read once and unpacked in a register.

use anylane_core::Result;
use anylane_core::memory::filled_vec;
use anylane_core::simd::prefetch;

use super::super::tile;
use super::Packed;
use super::codes::Format;
use super::row::{STREAMS, streams};
use crate::activation::Arithmetic;
use crate::cpu::{SimdFor, Wide};

/// How far ahead the weights are asked for, in words.
const AHEAD: usize = 192;
/// So many products of a byte and an `i16` have a sum that an `i32` holds.
const LONGEST_ROUNDED: usize = 256;

/// The row, as the codes of a word meet it.
struct Terms {
    /// The bits of floats; or pairs of `i16`, for a code in each half of a word.
    words: Vec<u32>,
    /// For each block, the sum of its terms, and what they are multiples of.
    blocks: Vec<[f32; 2]>,
}

#[inline(always)]
fn sum(terms: &[f32], join: impl Fn(f32, f32) -> f32) -> f32 {
    let mut lanes = [0.0; 8];
    terms
        .as_chunks::<8>()
        .0
        .iter()
        .for_each(|part| (0..8).for_each(|lane| lanes[lane] = join(lanes[lane], part[lane])));
    let four: [f32; 4] = std::array::from_fn(|lane| join(lanes[lane], lanes[lane + 4]));
    join(join(four[0], four[2]), join(four[1], four[3]))
}

impl Terms {
    /// But for the last, a code is masked where it lies in its word, so its term is divided by that power of two.
    #[inline(always)]
    fn exact<const BITS: usize>(row: &[f32], block: usize) -> Self {
        let factor = |code: usize| if code == 32 / BITS - 1 { 1.0 } else { 1.0 / (1 << (code * BITS)) as f32 };
        let factors: [f32; 16] = std::array::from_fn(|at| factor(at % (32 / BITS)));
        let scaled = |part: &[f32; 16]| -> [u32; 16] { std::array::from_fn(|at| (part[at] * factors[at]).to_bits()) };
        Self {
            words: row.as_chunks().0.iter().map(scaled).collect::<Vec<_>>().into_flattened(),
            blocks: row.chunks_exact(block).map(|terms| [sum(terms, |a, b| a + b), 1.0]).collect(),
        }
    }

    /// Each block becomes multiples of 1/32,767 of its largest term, unless one is not finite or all but vanishes.
    #[inline(always)]
    fn rounded<const BITS: usize>(row: &[f32], block: usize) -> Option<Self> {
        /// A sum with this has a whole number in its low bits.
        const SHIFTER: f32 = (3 << 22) as f32;
        let (half, mut words, mut blocks) =
            (16 / BITS, Vec::with_capacity(row.len() / 16), Vec::with_capacity(row.len() / block));
        for terms in row.chunks_exact(block) {
            let largest = sum(terms, |a, b| f32::from_bits(a.abs().to_bits().max(b.abs().to_bits())));
            if !(largest == 0.0 || (1e-20..1e20).contains(&largest)) {
                return None;
            }
            let (inverse, mut total) = (f32::from(i16::MAX) / largest.max(1e-20), 0);
            for part in terms.as_chunks::<16>().0 {
                let whole = part.map(|term| (term * inverse + SHIFTER).to_bits() as i16);
                total += whole.iter().map(|&term| i32::from(term)).sum::<i32>();
                let pair = |at: usize| bytemuck::cast([0, half].map(|upper| whole[at / half * half + at + upper]));
                words.push(std::array::from_fn::<u32, 8, _>(pair));
            }
            blocks.push([total as f32, inverse.recip()]);
        }
        Some(Self { words: words.into_flattened(), blocks })
    }
}

impl Format {
    /// Fills `results` with the columns from `first` on, which starts a panel.
    pub(super) fn multiply_row<S: SimdFor<f32>>(
        self,
        simd: S,
        b: &Packed,
        (row, first): (&[f32], usize),
        results: &mut [f32],
    ) -> Result<()> {
        let mut padded = filled_vec(b.k.next_multiple_of(self.block), 0.0)?;
        padded[..b.k].copy_from_slice(row);
        let multiply = match self.bits {
            2 => Self::multiply_padded::<S, 2>,
            4 => Self::multiply_padded::<S, 4>,
            _ => Self::multiply_padded::<S, 8>,
        };
        multiply(self, simd, b, (&padded, first), results);
        Ok(())
    }

    fn multiply_padded<S: SimdFor<f32>, const BITS: usize>(
        self,
        simd: S,
        b: &Packed,
        (row, first): (&[f32], usize),
        results: &mut [f32],
    ) {
        let may_round = self.may_round && self.block <= LONGEST_ROUNDED;
        let rounded = if may_round {
            simd.vectorize(
                #[inline(always)]
                || Terms::rounded::<BITS>(row, self.block),
            )
        } else {
            None
        };
        let dots = if rounded.is_some() { Self::dots::<S, BITS, true> } else { Self::dots::<S, BITS, false> };
        let (terms, width) =
            (rounded.unwrap_or_else(|| Terms::exact::<BITS>(row, self.block)), tile::width::<f32, S>());
        for own in streams(results.len().div_ceil(width)) {
            let totals = dots(self, simd, own.map(|panel| self.panel(b, first + panel * width, width)), &terms);
            for (panel, totals) in own.into_iter().zip(&totals) {
                results[panel * width..]
                    .chunks_mut(S::COUNT)
                    .zip(&totals[..width / S::COUNT])
                    .for_each(|(to, total)| total.store(to));
            }
        }
    }

    #[inline(never)]
    #[allow(clippy::needless_range_loop)]
    fn dots<S: SimdFor<f32>, const BITS: usize, const IS_ROUNDED: bool>(
        self,
        simd: S,
        panels: [&[u32]; STREAMS],
        terms: &Terms,
    ) -> [[Wide<f32, S>; 4]; STREAMS] {
        simd.vectorize(
            #[inline(always)]
            || {
                let (width, vectors, steps) =
                    (tile::width::<f32, S>(), S::REGISTERS / 8, if IS_ROUNDED { 16 / BITS } else { 32 / BITS });
                let (len, code, zeros) =
                    (self.block_rows() * width, (1 << BITS) - 1, [[Wide::splat(simd, 0f32); 4]; STREAMS]);
                let (mut totals, rows) = (zeros, self.block * BITS / 32);
                assert!(panels.iter().all(|panel| panel.len() == terms.blocks.len() * len));
                for (block, (words, &[sum, step])) in
                    terms.words.chunks_exact(rows * steps).zip(&terms.blocks).enumerate()
                {
                    // SAFETY: each panel has this block.
                    let (mut products, blocks) =
                        (zeros, panels.map(|panel| unsafe { panel.get_unchecked(block * len..(block + 1) * len) }));
                    for (row, terms) in words.chunks_exact(steps).enumerate() {
                        for stream in 0..STREAMS {
                            // SAFETY: a block has so many rows of codes.
                            let codes = unsafe { blocks[stream].get_unchecked(row * width..(row + 1) * width) };
                            (0..width).step_by(16).for_each(|line| prefetch(codes.as_ptr().wrapping_add(line + AHEAD)));
                            for at in 0..steps {
                                for vector in 0..vectors {
                                    let (codes, product) = (&codes[vector * S::COUNT..], &mut products[stream][vector]);
                                    let (shift, mask) =
                                        if at == steps - 1 { (at * BITS, code) } else { (0, code << (at * BITS)) };
                                    *product = match IS_ROUNDED {
                                        true => product.dot_halves(
                                            codes,
                                            at * BITS,
                                            code << 16 | code,
                                            bytemuck::cast(terms[at]),
                                        ),
                                        false => Wide::from_bits(simd, codes, shift, mask)
                                            .mul_add(Wide::splat(simd, f32::from_bits(terms[at])), *product),
                                    };
                                }
                            }
                        }
                    }
                    for stream in 0..STREAMS {
                        prefetch(blocks[stream].as_ptr().wrapping_add(rows * width + AHEAD));
                        for vector in 0..vectors {
                            let ([scale, zero], product) =
                                (self.scaling(simd, blocks[stream], vector * S::COUNT), products[stream][vector]);
                            let (product, scale) = if IS_ROUNDED {
                                (product.finish_halves(), scale * Wide::splat(simd, step))
                            } else {
                                (product, scale)
                            };
                            totals[stream][vector] =
                                zero.mul_add(Wide::splat(simd, -sum), product).mul_add(scale, totals[stream][vector]);
                        }
                    }
                }
                totals
            },
        )
    }
}
