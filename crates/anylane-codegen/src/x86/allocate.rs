//! Gives each virtual register one home for its whole life: a register, or a slot of the frame.

use std::collections::BTreeMap;

use super::Isa;
use super::listing::{Listing, Step};

#[derive(Clone, Copy)]
pub(super) enum Home {
    Register(usize),
    Frame(usize),
}

pub(super) struct Allocation {
    pub homes: Vec<Home>,
    /// The share of the results, by how often they are computed, that go to the frame.
    pub spilled: f32,
}

/// The registers that are given out. The two after them carry what lives in memory to and from an instruction.
pub(super) fn usable_registers(isa: Isa, mask: bool) -> std::ops::Range<usize> {
    match (mask, isa) {
        (true, _) => 1..6,
        (false, Isa::Avx2) => 0..14,
        (false, Isa::Avx512) => 0..30,
    }
}

/// Step `n` reads at time `2n` and writes at `2n + 1`, so a result may take the register of its last operand.
#[derive(Clone, Copy)]
struct Life {
    start: usize,
    end: usize,
    reads: f32,
    writes: f32,
}

/// The lives that one register or slot holds, by their starts.
#[derive(Clone, Default)]
struct Bookings(BTreeMap<usize, usize>);

impl Bookings {
    fn book(&mut self, life: Life) -> bool {
        let free = self.0.range(..=life.end).next_back().is_none_or(|(_, &end)| end < life.start);
        free && self.0.insert(life.start, life.end).is_none()
    }
}

fn lives(listing: &Listing) -> Vec<Life> {
    let mut lives = vec![Life { start: usize::MAX, end: 0, reads: 0.0, writes: 0.0 }; listing.virtuals.len()];
    for (index, step) in listing.steps.iter().enumerate() {
        let Step::Simd(simd) = step else { continue };
        for (id, time) in simd.read().map(|id| (id, 2 * index)).chain(simd.written().map(|id| (id, 2 * index + 1))) {
            let life = &mut lives[id];
            (life.start, life.end) = (life.start.min(time), time);
            *(if time % 2 == 0 { &mut life.reads } else { &mut life.writes }) += simd.weight;
        }
    }
    // What enters a loop is needed again in its next turn.
    for steps in &listing.loops {
        let entering = lives.iter_mut().filter(|life| life.start < 2 * steps.start && life.end >= 2 * steps.start);
        entering.for_each(|life| life.end = life.end.max(2 * steps.end));
    }
    lives
}

pub(super) fn allocate(listing: &mut Listing) -> Allocation {
    let lives = lives(listing);
    // Short, busy lives go first. A read from memory is nearly free, and a write is not.
    let priority = |life: &Life| (life.reads + 4.0 * life.writes) / (life.end - life.start + 1) as f32;
    let mut order: Vec<usize> = (0..lives.len()).filter(|&id| lives[id].start != usize::MAX).collect();
    order.sort_by(|&a, &b| priority(&lives[b]).total_cmp(&priority(&lives[a])));

    // A copy costs nothing if both sides get one register.
    let mut partners = vec![None; lives.len()];
    for step in &listing.steps {
        if let Step::Simd(copy) = step
            && let (None, Some(to), Some(from)) = (copy.mnemonic, copy.written(), copy.read().next())
        {
            (partners[to], partners[from]) = (Some(from), Some(to));
        }
    }

    let mut homes = vec![Home::Frame(0); lives.len()];
    let mut registers = [vec![Bookings::default(); 32], vec![Bookings::default(); 8]];
    let mut slots: Vec<(usize, Bookings)> = Vec::new();
    let mut spilled_writes = 0.0;
    for &id in &order {
        let (life, mask) = (lives[id], listing.virtuals[id]);
        let hint =
            partners[id].and_then(|other| if let Home::Register(number) = homes[other] { Some(number) } else { None });
        let mut candidates = hint.into_iter().chain(usable_registers(listing.isa, mask));
        homes[id] = if let Some(number) = candidates.find(|&number| registers[usize::from(mask)][number].book(life)) {
            Home::Register(number)
        } else {
            spilled_writes += life.writes;
            Home::Frame(slots.iter_mut().find_map(|(offset, slot)| slot.book(life).then_some(*offset)).unwrap_or_else(
                || {
                    slots.push((listing.reserve(1), Bookings([(life.start, life.end)].into())));
                    slots[slots.len() - 1].0
                },
            ))
        };
    }
    let writes: f32 = lives.iter().map(|life| life.writes).sum();
    Allocation { homes, spilled: spilled_writes / writes.max(1.0) }
}
