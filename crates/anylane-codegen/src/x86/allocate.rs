//! Priority-based register allocation (Chow and Hennessy), over live intervals.
//!
//! In order of falling spill cost, each virtual register takes the first physical one in which nothing interferes with
//! its interval. The rest get spill slots of the frame, by a linear scan.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::Isa;
use super::listing::{Class, Listing, Opcode, Operand, SLOT, Step};
use crate::vector::Frame;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    Register(usize),
    /// A spill slot, by its offset in the frame.
    Spilled(u32),
    /// The constants from this offset on.
    Constant(usize),
}

pub(super) struct Allocation {
    /// Where each virtual register lives, for its whole interval.
    pub locations: Vec<Location>,
    /// The share of the writes of vectors, weighted by frequency, that go to spill slots.
    pub spilled: f32,
    /// Where registers are saved during a call.
    pub saved: u32,
    /// What each register of each class holds.
    registers: [Vec<IntervalUnion>; 3],
}

impl Allocation {
    /// The registers that hold something across the step at `index`.
    pub fn live_across(&self, index: usize) -> impl Iterator<Item = (Class, usize)> {
        let classes = [Class::General, Class::Vector, Class::Mask].into_iter().zip(&self.registers);
        classes.flat_map(move |(class, file)| {
            (0..file.len())
                .filter(move |&number| file[number].overlaps(2 * index, 2 * index))
                .map(move |number| (class, number))
        })
    }
}

/// The registers that are allocated. `rax` and `rdx` are for spill code, as are the two after each other range.
pub(super) fn usable_registers(isa: Isa, class: Class) -> impl Iterator<Item = usize> {
    let (range, reserved) = match (class, isa) {
        (Class::General, _) => (1..16, 0b11_0100),
        (Class::Mask, _) => (1..6, 0),
        (Class::Vector, Isa::Avx2) => (0..14, 0),
        (Class::Vector, Isa::Avx512) => (0..30, 0u32),
    };
    range.filter(move |number| reserved >> number & 1 == 0)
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

/// The disjoint intervals that one register holds: the end of each, by its start.
#[derive(Clone, Default)]
struct IntervalUnion(BTreeMap<usize, usize>);

impl IntervalUnion {
    fn overlaps(&self, start: usize, end: usize) -> bool {
        self.0.range(..=end).next_back().is_some_and(|(_, &other)| other >= start)
    }

    /// Adds `interval`, unless it interferes with one that is there.
    fn try_insert(&mut self, interval: LiveInterval) -> bool {
        !self.overlaps(interval.start, interval.end) && self.0.insert(interval.start, interval.end).is_none()
    }
}

fn live_intervals(listing: &Listing) -> Vec<LiveInterval> {
    let mut intervals =
        vec![LiveInterval { start: usize::MAX, end: 0, reads: 0.0, writes: 0.0 }; listing.virtuals.len()];
    // Each open loop's start, and what is live into it, and so across its back edge too.
    let mut loops: Vec<(usize, Vec<usize>)> = Vec::new();
    for (index, step) in listing.steps.iter().enumerate() {
        let mut mention = |id: usize, at: usize, frequency: f32| {
            let interval = &mut intervals[id];
            (interval.start, interval.end) = (interval.start.min(at), at);
            *(if at.is_multiple_of(2) { &mut interval.reads } else { &mut interval.writes }) += frequency;
            let outermost = loops.partition_point(|&(start, _)| start < interval.start);
            loops.get_mut(outermost).into_iter().for_each(|(_, live)| live.push(id));
        };
        match step {
            Step::Instruction(instruction) => {
                instruction.reads(|id| {
                    mention(id, 2 * index, instruction.frequency);
                    // It stands in for its copy, if that gets no register.
                    listing
                        .originals
                        .get(&id)
                        .and_then(|original| original.id())
                        .into_iter()
                        .for_each(|id| mention(id, 2 * index, 0.0));
                });
                instruction.written().into_iter().for_each(|id| mention(id, 2 * index + 1, instruction.frequency));
            }
            Step::LoopStart => loops.push((2 * index, Vec::new())),
            Step::LoopEnd => {
                loops.pop().into_iter().flat_map(|(_, live)| live).for_each(|id| intervals[id].end = 2 * index)
            }
            _ => {}
        }
    }
    intervals
}

pub(super) fn allocate(listing: &Listing, frame: &mut Frame) -> Allocation {
    let intervals = live_intervals(listing);
    // The spill cost for each position. A read from memory is nearly free, a vector's most of all, and a write is not.
    let priority = |id: usize| {
        let LiveInterval { start, end, reads, writes } = intervals[id];
        let is_invariant = listing.virtuals[id] == Class::Vector && listing.originals.contains_key(&id);
        (reads * if is_invariant { 0.25 } else { 1.0 } + 4.0 * writes) / (end - start + 1) as f32
    };
    let mut order: Vec<usize> = (0..intervals.len()).filter(|&id| intervals[id].start != usize::MAX).collect();
    order.sort_by(|&a, &b| priority(b).total_cmp(&priority(a)));

    // Register hints: a copy costs nothing if both sides get one register.
    let mut hints = vec![None; intervals.len()];
    for (_, copy) in listing.instructions() {
        if let (Opcode::Copy, &[Operand::Virtual(to, _), Operand::Virtual(from, _)]) = (copy.opcode, &copy.operands[..])
        {
            (hints[to], hints[from]) = (Some(from), Some(to));
        }
    }

    let mut locations = vec![Location::Spilled(0); intervals.len()];
    let mut registers = [16, 32, 8].map(|count| vec![IntervalUnion::default(); count]);
    order.retain(|&id| {
        let (class, partner) = (listing.virtuals[id], hints[id].map(|other| locations[other]));
        let hint = if let Some(Location::Register(number)) = partner { Some(number) } else { None };
        let mut candidates = hint.into_iter().chain(usable_registers(listing.isa, class));
        let found = candidates.find(|&number| registers[class as usize][number].try_insert(intervals[id]));
        found.map(|number| locations[id] = Location::Register(number)).is_none()
    });

    order.sort_unstable_by_key(|&id| intervals[id].start);
    let mut slots = BinaryHeap::new();
    for &id in &order {
        locations[id] = match listing.originals.get(&id) {
            Some(&Operand::Virtual(original, _)) => locations[original],
            Some(&Operand::Constant(offset, _)) => Location::Constant(offset),
            _ => {
                let is_free = slots.peek().is_some_and(|&Reverse((end, _))| end < intervals[id].start);
                let slot = is_free
                    .then(|| slots.pop())
                    .flatten()
                    .map_or_else(|| frame.reserve(SLOT as u64), |Reverse((_, slot))| slot);
                slots.push(Reverse((intervals[id].end, slot)));
                Location::Spilled(slot)
            }
        };
    }
    let vector_writes = |ids: &mut dyn Iterator<Item = usize>| {
        ids.filter(|&id| listing.virtuals[id] != Class::General).map(|id| intervals[id].writes).sum::<f32>()
    };
    let spilled = vector_writes(&mut order.into_iter()) / vector_writes(&mut (0..intervals.len())).max(1.0);
    let has_calls = listing.steps.iter().any(|step| matches!(step, Step::Call(_)));
    Allocation { locations, spilled, saved: frame.reserve(if has_calls { 56 * SLOT as u64 } else { 0 }), registers }
}
