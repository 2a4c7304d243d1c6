//! Weights of 2, 4 or 8 bits, with a scale and a zero point for each block of a column.
//!
//! In a panel each block is rows of words, a row of scales, and a row of zero points unless all are the middle code. A
//! word holds consecutive codes of one column, so a mask and a conversion give a vector of weights.

use std::ops::Range;

use anylane_core::memory::AlignedBytes;
use anylane_core::simd::Level;
use anylane_core::{Error, ErrorExt, Result};

use super::super::tile;
use super::{Kept, Packed, panel_width};
use crate::cpu::{SimdFor, Wide};

/// Such weights for `[k, n]`, column by column.
pub(crate) struct Codes<'a> {
    pub bits: usize,
    /// The codes in a block, a multiple of 16. The last block of a column is filled up.
    pub block: usize,
    pub sizes: [usize; 2],
    /// From the lowest bits of each byte up.
    pub bytes: &'a [u8],
    pub scales: &'a [f32],
    pub zeros: Option<&'a [f32]>,
    /// Whether the other factor may be rounded to 16 bits.
    pub may_round: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub bits: usize,
    pub block: usize,
    has_zeros: bool,
    pub may_round: bool,
}

impl Packed {
    pub fn of_codes(
        level: Level,
        Codes { bits, block, sizes: [k, n], bytes, scales, zeros, may_round }: Codes<'_>,
    ) -> Result<Self> {
        let (format, width, blocks) =
            (Format { bits, block, has_zeros: zeros.is_some(), may_round }, panel_width(level), k.div_ceil(block));
        let panels = AlignedBytes::zeroed(blocks * format.block_rows() * n.next_multiple_of(width) * size_of::<u32>())?;
        let mut packed = Self { panels, kept: Kept::Codes(format), level, k, n };
        let words: &mut [u32] = bytemuck::cast_slice_mut(packed.bytes_mut());
        for (number, codes) in bytes.as_chunks().0.chunks_exact(format.code_rows()).enumerate() {
            let (column, block) = (number / blocks, number % blocks);
            let first = (column / width * blocks + block) * format.block_rows() * width + column % width;
            let numbers = [scales].into_iter().chain(zeros).map(|all| all[number].to_bits());
            let own = codes.iter().map(|&bytes| u32::from_le_bytes(bytes)).chain(numbers);
            words[first..].iter_mut().step_by(width).zip(own).for_each(|(place, word)| *place = word);
        }
        Ok(packed)
    }

    /// Sets `to` to one column of weights that [`Self::of_codes`] packed.
    pub fn column(&self, column: usize, to: &mut [f32]) -> Result<()> {
        let Kept::Codes(format) = self.kept else { return Err(Error::internal("gather", "the weights are not codes")) };
        let (width, Format { bits, .. }) = (panel_width(self.level), format);
        let blocks = format.panel(self, column / width * width, width).chunks_exact(format.block_rows() * width);
        for (block, to) in blocks.zip(to.chunks_mut(format.block)) {
            let word = |row: usize| block[row * width + column % width];
            let number = |row: usize| f32::from_bits(word(format.code_rows() + row));
            let (scale, zero) = (number(0), if format.has_zeros { number(1) } else { format.middle() });
            for (at, weight) in to.iter_mut().enumerate() {
                let code = word(at * bits / 32) >> (at * bits % 32) & ((1 << bits) - 1);
                *weight = (code as f32 - zero) * scale;
            }
        }
        Ok(())
    }
}

impl Format {
    fn code_rows(self) -> usize {
        self.block * self.bits / 32
    }

    #[inline(always)]
    fn middle(self) -> f32 {
        (1 << (self.bits - 1)) as f32
    }

    pub fn block_rows(self) -> usize {
        self.code_rows() + 1 + usize::from(self.has_zeros)
    }

    /// The words of a column with so many terms.
    pub fn words(self, terms: usize) -> usize {
        terms.div_ceil(self.block) * self.block_rows()
    }

    /// The words of the panel that starts at `column`.
    #[inline(always)]
    pub fn panel(self, packed: &Packed, column: usize, width: usize) -> &[u32] {
        let rows = self.words(packed.k);
        &bytemuck::cast_slice(packed.bytes())[column * rows..][..width * rows]
    }

    /// The scales and the zero points of the columns of `block` from `lane` on.
    #[inline(always)]
    pub fn scaling<S: SimdFor<f32>>(self, simd: S, block: &[u32], lane: usize) -> [Wide<f32, S>; 2] {
        let width = tile::width::<f32, S>();
        let numbers: &[f32] = bytemuck::cast_slice(&block[self.code_rows() * width + lane..]);
        let zero = match self.has_zeros {
            true => Wide::load(simd, &numbers[width..][..S::COUNT], 0.0),
            false => Wide::splat(simd, self.middle()),
        };
        [Wide::load(simd, &numbers[..S::COUNT], 0.0), zero]
    }

    #[inline(never)]
    pub fn unpack<S: SimdFor<f32>>(self, simd: S, panel: &[u32], rows: Range<usize>, to: &mut [f32]) {
        simd.vectorize(
            #[inline(always)]
            || {
                let (width, in_word) = (tile::width::<f32, S>(), 32 / self.bits);
                for (row, to) in rows.step_by(in_word).zip(to.chunks_mut(in_word * width)) {
                    let block = &panel[row / self.block * self.block_rows() * width..];
                    let words = &block[row % self.block / in_word * width..][..width];
                    for lane in (0..width).step_by(S::COUNT) {
                        let [scale, zero] = self.scaling(simd, block, lane);
                        for (code, to) in to.chunks_exact_mut(width).enumerate() {
                            ((Wide::from_bits(simd, &words[lane..], code * self.bits, (1 << self.bits) - 1) - zero)
                                * scale)
                                .store(&mut to[lane..]);
                        }
                    }
                }
            },
        )
    }
}
