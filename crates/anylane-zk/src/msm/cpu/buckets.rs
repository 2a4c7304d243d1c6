//! One task: a counting sort of digits into buckets, their accumulation, and the bucket reduction.
//!
//! A bucket's weight is its digit. It is cut into its high and its low bits, and the sum goes into a bucket for each.
//! Those are two smaller sets of the same kind, and so on until each weight is a power of two. That takes two additions
//! a bucket, as running sums do, but none of them waits for another.

use std::cmp::Reverse;
use std::ops::Range;

use anylane_core::{Result, memory};
use anylane_field::curve::{Affine, Curve, Projective, multiples};
use anylane_runtime::watch::Meter;

use super::entry::{Entry, Run};
use super::groups;
use super::lanes::Loops;
use super::plan::Window;

/// The share of a task's progress that filling the buckets stands for.
const FILLING: f64 = 0.9;

/// A point that counts 2^`position` times in the sum of a vector.
#[derive(Clone, Copy)]
pub(super) struct Partial<T> {
    pub vector: usize,
    pub position: usize,
    pub sum: T,
}

/// Sets of buckets, of which only those with entries are kept.
#[derive(Default)]
struct Buckets {
    /// The range of each set's groups.
    sets: Vec<Partial<Range<usize>>>,
    groups: Vec<Run>,
    weights: Vec<u32>,
    entries: Vec<Entry>,
    /// Scratch for sorting.
    next: Vec<u32>,
}

/// Sorts into `$buckets` a set for weights up to `$largest`. `$visit_all` gives each weight and entry to `$visit`.
macro_rules! sort {
    ($buckets:expr, $vector:expr, $position:expr, $largest:expr, |$visit:ident| $visit_all:expr) => {{
        let next = $buckets.start_set($largest);
        let $visit = &mut |weight: usize, _: Entry| next[weight] += 1;
        $visit_all;
        let kept = $buckets.place_set($vector, $position)?;
        let (next, entries) = (&mut $buckets.next[..], &mut $buckets.entries[..]);
        let $visit = &mut |weight: usize, entry: Entry| {
            entries[next[weight] as usize] = entry;
            next[weight] += u32::from(weight != 0);
        };
        $visit_all;
        $buckets.entries.truncate(kept);
    }};
}

impl Buckets {
    /// A count of zero for each weight.
    fn start_set(&mut self, largest: usize) -> &mut [u32] {
        self.next.clear();
        self.next.resize(largest + 1, 0);
        &mut self.next
    }

    /// Turns the counts into groups, and each into the place of its first entry. Entries of weight 0 all go to one
    /// more place, which it gives.
    fn place_set(&mut self, vector: usize, position: usize) -> Result<usize> {
        let (first, mut start) = (self.groups.len(), self.entries.len() as u32);
        for (weight, count) in self.next.iter_mut().enumerate().skip(1) {
            let len = std::mem::replace(count, start);
            if len > 0 {
                self.groups.push(Run { start, len, target: self.groups.len() as u32 });
                self.weights.push(weight as u32);
                start += len;
            }
        }
        self.sets.push(Partial { vector, position, sum: first..self.groups.len() });
        self.next[0] = start;
        if self.entries.capacity() <= start as usize {
            let mut larger = memory::vec_with_capacity(start as usize + 1 + self.entries.len())?;
            larger.extend_from_slice(&self.entries);
            self.entries = larger;
        }
        self.entries.resize(start as usize + 1, Entry::default());
        Ok(start as usize)
    }

    fn of_digits(windows: &[Window<'_>], meter: Meter<'_>) -> Result<Self> {
        let mut buckets = Self::default();
        for &Window { vector, chunks, shape, start, width } in windows {
            sort!(buckets, vector, start, 1 << (width - 1), |visit| {
                for terms in chunks.iter().flat_map(|chunk| &chunk.0) {
                    (0..shape.rows).for_each(|row| terms.digits(row * shape.stride + start, width, row, visit));
                }
            });
            meter.poll()?;
        }
        Ok(buckets)
    }

    /// The next sets, whose entries are these buckets, but for the `empty` ones. A bucket whose set needs no more
    /// additions goes to `done`.
    fn halved(&self, empty: &[bool], done: &mut Vec<Partial<usize>>) -> Result<Self> {
        let mut halves = Self::default();
        for &Partial { vector, position, sum: ref groups } in &self.sets {
            let filled =
                || groups.clone().filter(|&group| !empty[group]).map(|group| (group, self.weights[group] as usize));
            if filled().all(|(_, weight)| weight.is_power_of_two()) {
                let position = |weight: usize| position + weight.ilog2() as usize;
                done.extend(filled().map(|(sum, weight)| Partial { vector, position: position(weight), sum }));
                continue;
            }
            let largest = self.weights[groups.end - 1] as usize;
            let low_bits = (largest.ilog2() as usize).div_ceil(2);
            for (shift, mask) in [(0, (1 << low_bits) - 1), (low_bits, usize::MAX)] {
                sort!(halves, vector, position + shift, (largest >> shift).min(mask), |visit| {
                    filled().for_each(|(group, weight)| visit(weight >> shift & mask, Entry::new(group as u32, false)))
                });
            }
        }
        Ok(halves)
    }
}

/// The sum of `windows` for each of their vectors.
pub(super) fn sums<C: Curve>(
    loops: &Loops<C>,
    stored: &[Affine<C>],
    windows: &[Window<'_>],
    meter: Meter<'_>,
) -> Result<Vec<Partial<Projective<C>>>> {
    let (mut buckets, mut partials) = (Buckets::of_digits(windows, meter)?, Vec::new());
    let mut sums = groups::sums(loops, stored, &buckets.entries, &buckets.groups, meter.part(FILLING))?;
    while !sums.is_empty() {
        let (empty, mut done): (Vec<_>, _) = (sums.iter().map(|sum| sum.is_identity()).collect(), Vec::new());
        buckets = buckets.halved(&empty, &mut done)?;
        let point = |Partial { vector, position, sum }| Partial { vector, position, sum: loops.unscale(sums[sum]) };
        partials.extend(done.into_iter().map(point));
        sums = groups::sums(loops, &sums, &buckets.entries, &buckets.groups, meter.part(0.0))?;
    }
    let horner = |partials: &[Partial<Affine<C>>]| {
        let sum = multiples::horner(steps(partials));
        Partial { vector: partials[0].vector, position: partials[partials.len() - 1].position, sum }
    };
    let partials = by_vector(&mut partials).map(horner).collect();
    meter.part(1.0 - FILLING).finish().map(|()| partials)
}

/// The sum of each of `count` vectors, from what the tasks gave.
pub(super) fn join<C: Curve>(mut partials: Vec<Partial<Projective<C>>>, count: usize) -> Vec<Projective<C>> {
    let doubled = |sum, count| if count == 0 { sum } else { multiples::doubled(&sum, count) };
    let mut sums = vec![Projective::identity(); count];
    for partials in by_vector(&mut partials) {
        let sum = steps(partials)
            .fold(Projective::identity(), |sum, (count, term)| multiples::sum(&doubled(sum, count), &term));
        sums[partials[0].vector] = doubled(sum, partials[partials.len() - 1].position);
    }
    sums
}

/// Those of each vector, from the highest position down.
fn by_vector<T>(partials: &mut [Partial<T>]) -> impl Iterator<Item = &[Partial<T>]> {
    partials.sort_unstable_by_key(|partial| (partial.vector, Reverse(partial.position)));
    partials.chunk_by(|a, b| a.vector == b.vector)
}

/// Each point, after the number of positions by which it lies below the one before.
fn steps<T: Copy>(partials: &[Partial<T>]) -> impl Iterator<Item = (usize, T)> {
    let before = partials[..1].iter().chain(partials);
    before.zip(partials).map(|(before, partial)| (before.position - partial.position, partial.sum))
}
