//! Peephole optimisation: removes dead steps, and folds copies, masks and loads into their neighbours.

use iced_x86::{Code, Mnemonic};

use super::listing::{Class, Instruction, Listing, Opcode, Operand, Role, Step};

/// How far back the step that made an operand is looked for.
const WINDOW: usize = 96;

pub(super) fn optimize(listing: &mut Listing) {
    let (mut reads, mut writes) = (vec![0u32; listing.virtuals.len()], vec![0u32; listing.virtuals.len()]);
    for (_, instruction) in listing.instructions() {
        instruction.reads(|id| reads[id] += 1);
        instruction.written().into_iter().for_each(|id| writes[id] += 1);
    }
    for step in listing.steps.iter_mut().rev() {
        if let Step::Instruction(instruction) = step
            && instruction.written().is_some_and(|id| reads[id] == 0)
        {
            instruction.reads(|id| reads[id] -= 1);
            *step = Step::Nothing;
        }
    }
    for index in 0..listing.steps.len() {
        let (before, [step, ..]) = listing.steps.split_at_mut(index) else { continue };
        let (Step::Instruction(user), before) = (&mut *step, &mut before[index.saturating_sub(WINDOW)..]) else {
            continue;
        };
        let is_single = |at: usize| user.operands[at].id().is_some_and(|id| reads[id] == 1 && writes[id] == 1);
        let foldable = user.folded.filter(|&at| is_single(at) && user.opcode != Opcode::Copy);
        let is_gone = match (user.opcode, &user.operands[..]) {
            (Opcode::Copy, &[Operand::Virtual(to, shape), Operand::Virtual(from, other)]) if shape == other => {
                let is_renamed = coalesce(before, to, from, reads[from] + writes[from] - 1);
                if is_renamed {
                    (reads[to], writes[to]) = (reads[to] + reads[from] - 1, writes[to] + writes[from] - 1);
                }
                is_renamed
            }
            (Opcode::Any(Mnemonic::Kandb | Mnemonic::Kandw), &[to, from, mask]) if is_single(1) => {
                fold_mask(before, to, from, mask)
            }
            _ => false,
        };
        if is_gone {
            *step = Step::Nothing;
        } else if let Some(at) = foldable {
            fold_load(before, user, at, &listing.virtuals);
        }
    }
}

/// The instructions that run straight into the end of `before`, from the last one back, with their places.
fn straight(before: &[Step]) -> impl Iterator<Item = (usize, &Instruction)> {
    let steps =
        before.iter().enumerate().rev().take_while(|(_, step)| matches!(step, Step::Instruction(_) | Step::Nothing));
    steps.filter_map(
        |(index, step)| if let Step::Instruction(instruction) = step { Some((index, instruction)) } else { None },
    )
}

/// Renames `from` to `to` in place of a copy, if all its other `mentions` lie in `before`, after the last of `to`.
fn coalesce(before: &mut [Step], to: usize, from: usize, mut mentions: u32) -> bool {
    let mut first = None;
    for (index, instruction) in straight(before) {
        mentions -= (instruction.reads_of(from) + u32::from(instruction.written() == Some(from))).min(mentions);
        if mentions == 0 {
            first = Some(index).filter(|_| instruction.role == Role::Write && instruction.written() == Some(from));
        }
        if mentions == 0 || instruction.written() == Some(to) || instruction.reads_of(to) > 0 {
            break;
        }
    }
    for step in first.map_or(&mut [][..], |first| &mut before[first..]) {
        if let Step::Instruction(instruction) = step {
            let operands = instruction.operands.iter_mut().chain(&mut instruction.mask);
            operands.for_each(|operand| operand.ids_mut(&mut |id| *id = if *id == from { to } else { *id }));
        }
    }
    first.is_some()
}

/// Makes the `and` of a comparison its mask.
fn fold_mask(before: &mut [Step], to: Operand, from: Operand, mask: Operand) -> bool {
    let is_in_the_way = |step: &Instruction| {
        to.id().is_some_and(|to| step.written() == Some(to) || step.reads_of(to) > 0)
            || mask.id().is_some() && step.written() == mask.id()
    };
    let found =
        straight(before).find(|(_, step)| step.written() == from.id() || is_in_the_way(step)).map(|(index, _)| index);
    match found.map(|index| &mut before[index]) {
        Some(Step::Instruction(source))
            if source.written() == from.id()
                && source.mask.is_none()
                && matches!(source.operands.last(), Some(Operand::Immediate(_))) =>
        {
            (source.operands[0], source.mask) = (to, Some(mask));
            true
        }
        _ => false,
    }
}

/// Lets `user` read its operand `at` from the memory that it was loaded from, if nothing between may have changed that.
fn fold_load(before: &mut [Step], user: &mut Instruction, at: usize, classes: &[Class]) {
    let loaded = user.operands[at];
    let is_in_the_way = |step: &Instruction| step.written().is_none_or(|id| classes[id] == Class::General);
    let Some((index, load)) = straight(before).find(|(_, step)| step.written() == loaded.id() || is_in_the_way(step))
    else {
        return;
    };
    if let (Opcode::Copy | Opcode::Exact(Code::Mov_r32_rm32 | Code::Mov_r64_rm64), &[to, from @ Operand::Memory(_)]) =
        (load.opcode, &load.operands[..])
        && to == loaded
        && user.operands.iter().all(|operand| !matches!(operand, Operand::Memory(_) | Operand::Physical(_)))
        && at > 0
    {
        (user.operands[at], before[index]) = (from, Step::Nothing);
    }
}
