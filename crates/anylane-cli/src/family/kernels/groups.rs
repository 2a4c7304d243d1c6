//! Kernels whose invocations work together: workgroup memory, barriers, shuffles and atomics.

use anylane::kernel::{Input, Kernel, Output, Seq, when};
use anylane::prelude::*;

use crate::compare::equal;
use crate::failure::Outcome;
use crate::family::Check;
use crate::random;
use crate::timing::{Timing, measure};

pub const CHECKS: &[Check] = &[
    ("kernel/groups/reduction", reduction),
    ("kernel/groups/shuffles", shuffles),
    ("kernel/groups/histogram", histogram),
    ("kernel/groups/atomics", atomics),
];

const GROUP_SIZE: usize = 256;

/// The words that one invocation of the sum adds up by itself.
const RUN: usize = 64;

type Words = (Input<u32>, Output<u32>);

fn words(len: usize) -> Vec<u32> {
    random::words(1).take(len).map(|word| word as u32).collect()
}

/// Adds its input to the one element of its output: a run in each invocation, a tree in each group, then an atomic.
fn sum() -> Kernel<Words> {
    Kernel::new(GROUP_SIZE, |group, (words, total): Words| {
        let (sums, local) = (group.shared::<u32>(GROUP_SIZE), group.local_index());
        let first = group.index() * (GROUP_SIZE * RUN) as u32 + local;
        let run = Seq::range(0u32, RUN as u32).map(|step| words.read_or_zero(first + step * group.size()));
        sums.write(local, run.sum());
        for half in (0..GROUP_SIZE.ilog2()).rev().map(|level| 1u32 << level) {
            group.barrier();
            when(local.lt(half), || sums.write(local, sums.read(local) + sums.read(local + half)));
        }
        when(local.eq(0), || total.fetch_add(0, sums.read(0)));
    })
}

pub fn time_sum(session: &Session, len: usize) -> Result<Timing> {
    let (sum, words, mut total) = (sum(), Buffer::from_slice(session, &words(len))?, Buffer::zeros(session, 1)?);
    measure(session, || sum.launch(session, len.div_ceil(GROUP_SIZE * RUN), (&words, &mut total)))
}

fn reduction(session: &Session) -> Outcome {
    let (words, mut total) = (words(100_003), [0]);
    sum().launch(session, words.len().div_ceil(GROUP_SIZE * RUN), (&words, &mut total))?;
    equal(&total, [words.into_iter().fold(0, u32::wrapping_add)])
}

fn shuffles(session: &Session) -> Outcome {
    const MASKS: [u32; 4] = [1, 6, 16, 160];
    let kernel = Kernel::new(GROUP_SIZE, |group, (words, partners): (Input<u32>, Output<[u32; 4]>)| {
        let word = words.read(group.global_index());
        partners.write(group.global_index(), MASKS.map(|mask| group.shuffle_xor(word, mask)));
    });
    let words = words(3 * GROUP_SIZE);
    let mut partners = vec![[0; 4]; words.len()];
    kernel.launch(session, 3, (&words, &mut partners))?;
    equal(&partners, (0..words.len()).map(|index| MASKS.map(|mask| words[index ^ mask as usize])))
}

fn histogram(session: &Session) -> Outcome {
    const BINS: u32 = 37;
    let kernel = Kernel::new(GROUP_SIZE, |group, (words, counts): Words| {
        let (own, local) = (group.shared::<u32>(BINS as usize), group.local_index());
        own.fetch_add(words.read(group.global_index()) % BINS, 1);
        group.barrier();
        when(local.lt(BINS), || counts.fetch_add(local, own.read(local)));
    });
    let (words, mut counts) = (words(9 * GROUP_SIZE), [0; BINS as usize]);
    kernel.launch(session, 9, (&words, &mut counts))?;
    equal(&counts, (0..BINS).map(|bin| words.iter().filter(|&word| word % BINS == bin).count() as u32))
}

fn atomics(session: &Session) -> Outcome {
    let kernel = Kernel::new(GROUP_SIZE, |group, (numbers, cells): (Input<i32>, Output<i32>)| {
        let number = numbers.read(group.global_index());
        cells.fetch_min(0, number);
        cells.fetch_max(1, number);
        cells.fetch_xor(2, number);
        cells.fetch_or(3, number & 0x0ff0);
        // One invocation alone finds each of these cells as it was at the start.
        when(cells.compare_exchange(4, 0, 9).eq(0), || cells.fetch_add(6, 1));
        when(cells.swap(5, 8).eq(0), || cells.fetch_add(6, 10));
    });
    let (numbers, mut cells): (Vec<_>, _) = (words(5 * GROUP_SIZE).into_iter().map(u32::cast_signed).collect(), [0; 7]);
    kernel.launch(session, 5, (&numbers, &mut cells))?;
    let fold = |combine: fn(i32, i32) -> i32| numbers.iter().copied().fold(0, combine);
    equal(&cells, [fold(i32::min), fold(i32::max), fold(|a, b| a ^ b), fold(|a, b| a | b & 0x0ff0), 9, 8, 11])
}
