//! Arithmetic on lanes of 32-bit words, for the interpreter, which learns the modulus only when it runs.
#![allow(unsafe_code)]

use crate::Montgomery;
use crate::limbs::{self, Limbs};

/// What the IR can do to two residues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum FieldOperation {
    Add,
    Sub,
    Mul,
}

/// Eight lanes of two operands and a result. Each word of each has a place of its own, with its lanes side by side.
pub struct WordLanes<'a> {
    /// What the places count from.
    pub start: *mut u8,
    /// The byte at which each word's lanes lie: those of both operands, then those of the result.
    pub places: &'a [usize],
}

/// # Safety
/// The places are readable, aligned to 4, and those of the result writable. There are six for each limb.
pub type WordLoop = unsafe fn(&Montgomery, FieldOperation, WordLanes<'_>);

impl WordLanes<'_> {
    #[inline(always)]
    pub(super) fn word<L: Limbs>(&self, operand: usize, word: usize) -> *mut u32 {
        self.start.wrapping_add(self.places[operand * 2 * L::LEN + word]).cast()
    }
}

pub(super) unsafe fn one_by_one<L: Limbs>(field: &Montgomery, operation: FieldOperation, lanes: WordLanes<'_>) {
    for lane in 0..8 {
        // SAFETY: the caller vouches for the places.
        let word = |operand, word| u64::from(unsafe { lanes.word::<L>(operand, word).add(lane).read() });
        let [a, b] =
            [0, 1].map(|operand| L::from_fn(|limb| word(operand, 2 * limb) | word(operand, 2 * limb + 1) << 32));
        let result = match operation {
            FieldOperation::Add => field.add(a, b),
            FieldOperation::Sub => field.subtract(a, b),
            FieldOperation::Mul => field.multiply(&a, &b),
        };
        for word in 0..2 * L::LEN {
            // SAFETY: as above.
            unsafe { lanes.word::<L>(2, word).add(lane).write(limbs::bits(result.as_ref(), 32 * word, 32) as u32) };
        }
    }
}
