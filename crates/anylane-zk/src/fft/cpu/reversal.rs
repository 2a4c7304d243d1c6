//! The bit-reversal permutation, in place, by square tiles whose rows are whole cache lines.

use anylane_core::Result;
use anylane_runtime::internal::Threads;
use anylane_runtime::watch::Meter;

use super::{Share, prefetch_all, reversed, round_robin};

/// Two tiles of 255-bit elements take half of a 32 KiB L1. On Zen 4, 3 bits were no faster at 2^20.
const TILE_BITS: u32 = 4;
const TILE: usize = 1 << TILE_BITS;

/// The length is a power of two.
pub(super) fn reverse<T: Copy + Send>(values: &mut [T], share: Share<'_>) -> Result<()> {
    let log_len = values.len().ilog2();
    if log_len < 2 * TILE_BITS {
        (0..values.len()).for_each(|index| values.swap(index, index.max(reversed(index, log_len))));
        return share.meter.finish();
    }
    // The middle bits of an index pick a square, which trades places with the square of those bits backwards.
    let wanted = share.tasks(values.len()).ilog2();
    let side_bits = ((log_len - wanted) / 2).max(TILE_BITS);
    let middle_bits = log_len - 2 * side_bits;
    let mut squares = round_robin(values, 1 << side_bits, 1 << middle_bits)?;
    for middle in 0..squares.len() {
        if middle < reversed(middle, middle_bits) {
            let partner = std::mem::take(&mut squares[reversed(middle, middle_bits)]);
            squares[middle].extend(partner);
        }
    }
    squares.retain(|rows| !rows.is_empty());
    let meter = share.meter.each(squares.len());
    let threads = if wanted == 0 { Threads::ONE } else { share.threads };
    threads.map(squares, |mut rows| swap_squares(&mut rows, side_bits, meter)).map(drop)
}

/// Swaps each entry of the first square of `rows` with that of the last whose row and column are its column and row,
/// backwards. There may be only one square.
fn swap_squares<T: Copy>(rows: &mut [&mut [T]], side_bits: u32, meter: Meter<'_>) -> Result<()> {
    let (bits, last) = (side_bits - TILE_BITS, rows.len() - (1 << side_bits));
    let (tiles, mut tile) = (1 << bits, [[rows[0][0]; TILE]; TILE]);
    // The rows of a tile differ in their top bits, and are taken in bit-reversed order.
    let spread: [usize; TILE] = std::array::from_fn(|index| reversed(index, TILE_BITS) << bits);
    for row in 0..tiles {
        let other_column = reversed(row, bits) * TILE;
        for column in 0..tiles {
            let other_row = last + reversed(column, bits);
            if other_row < row {
                continue;
            }
            let ahead = (column + 2) % tiles;
            for (copy, spread) in tile.iter_mut().zip(spread) {
                copy.copy_from_slice(&rows[spread + row][column * TILE..][..TILE]);
                prefetch_all(&rows[spread + last + reversed(ahead, bits)][other_column..][..TILE]);
            }
            for (index, spread) in spread.into_iter().enumerate() {
                let run = &mut rows[spread + other_row][other_column..][..TILE];
                run.iter_mut().zip(&mut tile).for_each(|(entry, copy)| std::mem::swap(entry, &mut copy[index]));
            }
            for (copy, spread) in tile.iter().zip(spread) {
                rows[spread + row][column * TILE..][..TILE].copy_from_slice(copy);
            }
        }
        meter.each(tiles).finish()?;
    }
    Ok(())
}
