//! Priority-based register allocation (Chow and Hennessy), over live intervals and without splitting.
//!
//! In order of falling spill cost, each virtual register takes the first physical one in which nothing interferes with
//! its interval, and otherwise a spill slot of the frame.

use std::collections::BTreeMap;

use super::Isa;
use super::listing::Listing;

#[derive(Clone, Copy)]
pub(super) enum Location {
    Register(usize),
    /// A spill slot, by its offset in the frame.
    Spilled(usize),
}

pub(super) struct Allocation {
    /// Where each virtual register lives, for its whole interval.
    pub locations: Vec<Location>,
    /// The share of the writes, weighted by frequency, that go to spill slots.
    pub spilled: f32,
}

/// The registers that are allocated. The two after them are scratch registers, for spill code.
pub(super) fn usable_registers(isa: Isa, mask: bool) -> std::ops::Range<usize> {
    match (mask, isa) {
        (true, _) => 1..6,
        (false, Isa::Avx2) => 0..14,
        (false, Isa::Avx512) => 0..30,
    }
}

/// Step `n` reads at position `2n` and writes at `2n + 1`, so a result may take the register of a dying operand.
#[derive(Clone, Copy)]
struct LiveInterval {
    start: usize,
    end: usize,
    /// Weighted by frequency, as `writes` is.
    reads: f32,
    writes: f32,
}

/// The disjoint intervals that one register or spill slot holds: the end of each, by its start.
#[derive(Clone, Default)]
struct IntervalUnion(BTreeMap<usize, usize>);

impl IntervalUnion {
    /// Adds `interval`, unless it interferes with one that is there.
    fn try_insert(&mut self, interval: LiveInterval) -> bool {
        let free = self.0.range(..=interval.end).next_back().is_none_or(|(_, &end)| end < interval.start);
        free && self.0.insert(interval.start, interval.end).is_none()
    }
}

fn live_intervals(listing: &Listing) -> Vec<LiveInterval> {
    let mut intervals =
        vec![LiveInterval { start: usize::MAX, end: 0, reads: 0.0, writes: 0.0 }; listing.virtuals.len()];
    for (index, simd) in listing.simd_steps() {
        for (id, at) in simd.read().map(|id| (id, 2 * index)).chain(simd.written().map(|id| (id, 2 * index + 1))) {
            let interval = &mut intervals[id];
            (interval.start, interval.end) = (interval.start.min(at), at);
            *(if at % 2 == 0 { &mut interval.reads } else { &mut interval.writes }) += simd.frequency;
        }
    }
    // What is live into a loop is live across its back edge too.
    for steps in &listing.loops {
        let (top, bottom) = (2 * steps.start, 2 * steps.end);
        let live_in = intervals.iter_mut().filter(|interval| interval.start < top && interval.end >= top);
        live_in.for_each(|interval| interval.end = interval.end.max(bottom));
    }
    intervals
}

pub(super) fn allocate(listing: &mut Listing) -> Allocation {
    let intervals = live_intervals(listing);
    // The spill cost for each position. A read from memory is nearly free, and a write is not.
    let priority = |LiveInterval { start, end, reads, writes }| (reads + 4.0 * writes) / (end - start + 1) as f32;
    let mut order: Vec<usize> = (0..intervals.len()).filter(|&id| intervals[id].start != usize::MAX).collect();
    order.sort_by(|&a, &b| priority(intervals[b]).total_cmp(&priority(intervals[a])));

    // Register hints: a copy costs nothing if both sides get one register.
    let mut hints = vec![None; intervals.len()];
    for (_, copy) in listing.simd_steps() {
        if let (None, Some(to), Some(from)) = (copy.mnemonic, copy.written(), copy.read().next()) {
            (hints[to], hints[from]) = (Some(from), Some(to));
        }
    }

    let mut locations = vec![Location::Spilled(0); intervals.len()];
    let mut registers = [vec![IntervalUnion::default(); 32], vec![IntervalUnion::default(); 8]];
    let mut slots: Vec<(usize, IntervalUnion)> = Vec::new();
    let mut spilled_writes = 0.0;
    for &id in &order {
        let (interval, mask) = (intervals[id], listing.virtuals[id]);
        let partner = hints[id].map(|other| locations[other]);
        let hint = if let Some(Location::Register(number)) = partner { Some(number) } else { None };
        let mut candidates = hint.into_iter().chain(usable_registers(listing.isa, mask));
        if let Some(number) = candidates.find(|&number| registers[usize::from(mask)][number].try_insert(interval)) {
            locations[id] = Location::Register(number);
            continue;
        }
        spilled_writes += interval.writes;
        let slot = slots.iter_mut().position(|(_, slot)| slot.try_insert(interval)).unwrap_or_else(|| {
            slots.push((listing.reserve(1), IntervalUnion([(interval.start, interval.end)].into())));
            slots.len() - 1
        });
        locations[id] = Location::Spilled(slots[slot].0);
    }
    let writes: f32 = intervals.iter().map(|interval| interval.writes).sum();
    Allocation { locations, spilled: spilled_writes / writes.max(1.0) }
}
