//! Live range splitting: each loop reads what it does not change through a copy of its own, constants too. So an
//! invariant can have a register in the loop that needs it, whatever the pressure elsewhere.

use rustc_hash::FxHashMap;

use super::listing::{Class, Instruction, Listing, Opcode, Operand, Role, Shape, Step};

/// A loop that is being gone through.
struct Open {
    /// The place of its start among the steps.
    start: usize,
    /// The copy of each virtual register, or of the constant at each offset.
    copies: FxHashMap<(bool, usize), usize>,
}

pub(super) fn split_at_loops(listing: &mut Listing) {
    let mut last_writes = vec![0; listing.virtuals.len()];
    listing.instructions().for_each(|(index, step)| step.written().into_iter().for_each(|id| last_writes[id] = index));
    let (mut steps, full) = (std::mem::take(&mut listing.steps), listing.full());
    let (mut open, mut cold, mut entries) = (Vec::<Open>::new(), 0, FxHashMap::<usize, Vec<[Operand; 2]>>::default());
    for (index, step) in steps.iter_mut().enumerate() {
        match (step, open.last_mut()) {
            (Step::ColdStart, _) => cold += 1,
            (Step::ColdEnd, _) => cold -= 1,
            (Step::LoopStart, _) if cold == 0 => open.push(Open { start: index, copies: FxHashMap::default() }),
            (Step::LoopEnd, _) if cold == 0 => drop(open.pop()),
            (Step::Instruction(instruction), Some(Open { start, copies })) if cold == 0 => {
                let mut copy_of = |key: (bool, usize), class: Class, listing: &mut Listing| {
                    *copies.entry(key).or_insert_with(|| {
                        let shape = [Shape::General(8), Shape::Vector(full), Shape::Mask][class as usize];
                        let original =
                            if key.0 { Operand::Constant(key.1, shape) } else { Operand::Virtual(key.1, shape) };
                        entries.entry(*start).or_default().push([listing.fresh(shape), original]);
                        listing.originals.insert(listing.virtuals.len() - 1, original);
                        listing.virtuals.len() - 1
                    })
                };
                for operand in instruction.sources_mut() {
                    if let Operand::Constant(offset, shape @ Shape::Vector(_)) = *operand {
                        *operand = Operand::Virtual(copy_of((true, offset), shape.class(), listing), shape);
                        continue;
                    }
                    operand.ids_mut(&mut |id| {
                        // A value that an outer loop changes later is left alone, to keep this simple.
                        if last_writes[*id] < *start {
                            *id = copy_of((false, *id), listing.virtuals[*id], listing);
                        }
                    });
                }
            }
            _ => {}
        }
    }
    for (index, step) in steps.into_iter().enumerate() {
        let copy = |operands: [Operand; 2]| Instruction {
            opcode: Opcode::Copy,
            role: Role::Write,
            operands: operands[..].into(),
            folded: Some(1),
            mask: None,
            frequency: 0.0,
        };
        listing.steps.extend(entries.remove(&index).into_iter().flatten().map(copy).map(Step::Instruction));
        listing.steps.push(step);
    }
}
