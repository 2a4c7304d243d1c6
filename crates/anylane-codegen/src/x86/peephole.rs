//! Peephole optimisation: removes dead steps, and folds copies and masks into the steps that compute their sources.

use iced_x86::Mnemonic;

use super::listing::{Listing, Operand, Role, Simd, Step};

/// How far back the step that made an operand is looked for.
const WINDOW: usize = 64;

pub(super) fn optimize(listing: &mut Listing) {
    let (mut reads, mut writes) = (vec![0u32; listing.virtuals.len()], vec![0u32; listing.virtuals.len()]);
    for (_, simd) in listing.simd_steps() {
        simd.read().for_each(|id| reads[id] += 1);
        simd.written().into_iter().for_each(|id| writes[id] += 1);
    }
    for step in listing.steps.iter_mut().rev() {
        if let Step::Simd(simd) = step
            && simd.written().is_some_and(|id| reads[id] == 0)
        {
            simd.read().for_each(|id| reads[id] -= 1);
            *step = Step::Nothing;
        }
    }
    for index in 0..listing.steps.len() {
        let (before, [step, ..]) = listing.steps.split_at_mut(index) else { continue };
        if let Step::Simd(simd) = step
            && simd.role == Role::Write
            && simd.operands[1].id().is_some_and(|id| reads[id] == 1 && writes[id] == 1)
            && fold_into_source(&mut before[index.saturating_sub(WINDOW)..], simd)
        {
            *step = Step::Nothing;
        }
    }
}

/// Makes the step that computes `user`'s first source, which nothing else reads, do `user`'s work too: a copy
/// becomes its destination, and the `and` of a comparison becomes its mask.
fn fold_into_source(before: &mut [Step], user: &Simd) -> bool {
    let (to, from) = (user.operands[0], user.operands[1]);
    let mask = match (user.mnemonic, user.operands.get(2)) {
        (None, _) if to.shape() == from.shape() => None,
        (Some(Mnemonic::Kandb | Mnemonic::Kandw), Some(&mask)) => Some(mask),
        _ => return false,
    };
    for step in before.iter_mut().rev() {
        match step {
            Step::Simd(source) if source.written() == from.id() => {
                let is_comparison =
                    source.mask.is_none() && matches!(source.operands.last(), Some(Operand::Immediate(_)));
                if source.role != Role::Write || source.operands[0] != from || (mask.is_some() && !is_comparison) {
                    return false;
                }
                (source.operands[0], source.mask) = (to, mask.or(source.mask));
                return true;
            }
            Step::Simd(other) => {
                let touches = |id| other.written() == Some(id) || other.read().any(|read| read == id);
                if to.id().is_some_and(touches)
                    || mask.is_some_and(|mask| mask.id().is_some() && other.written() == mask.id())
                {
                    return false;
                }
            }
            Step::Label(_) | Step::Jump(..) => return false,
            Step::Scalar(_) | Step::Nothing => {}
        }
    }
    false
}
