//! Arithmetic on lanes of 32-bit words, for kernels, whose modulus is known only when they run.
#![allow(unsafe_code)]

use anylane_core::simd::Level;

use crate::Montgomery;
use crate::limbs::{self, Limbs, MOST_LIMBS};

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

type WordLoop = unsafe fn(&Montgomery, FieldOperation, WordLanes<'_>);

/// The fastest code for one field's [`WordLanes`].
pub struct WordArithmetic {
    field: &'static Montgomery,
    all: WordLoop,
    #[cfg(target_arch = "x86_64")]
    multiplier: Option<super::avx2::WordMultiplier>,
}

impl WordArithmetic {
    /// That for `field` at `level`.
    pub fn new(field: &'static Montgomery, level: Level) -> Self {
        fn pick<L: Limbs>(level: Level) -> WordLoop {
            #[cfg(target_arch = "x86_64")]
            if level.has(anylane_core::Capabilities::ICELAKE) {
                return super::ifma::in_vectors::<L>;
            }
            let _ = level;
            one_by_one::<L>
        }
        macro_rules! lengths {
            ($($len:literal)*) => { [$(pick::<[u64; $len]>),*] };
        }
        const BY_LEN: [fn(Level) -> WordLoop; MOST_LIMBS] = lengths!(1 2 3 4 5 6 7 8 9 10 11 12);
        Self {
            field,
            all: BY_LEN[field.len - 1](level),
            #[cfg(target_arch = "x86_64")]
            multiplier: super::avx2::WordMultiplier::new(field, level),
        }
    }

    /// Sets the result to `operation` of the operands.
    ///
    /// # Safety
    /// The places are readable, aligned to 4, and those of the result writable. There are six for each limb.
    pub unsafe fn apply(&self, operation: FieldOperation, lanes: WordLanes<'_>) {
        #[cfg(target_arch = "x86_64")]
        if let (FieldOperation::Mul, Some(multiplier)) = (operation, &self.multiplier) {
            // SAFETY: the caller vouches for the places.
            return unsafe { multiplier.multiply(lanes) };
        }
        // SAFETY: as above, and the level had the loop's instructions.
        unsafe { (self.all)(self.field, operation, lanes) }
    }
}

impl WordLanes<'_> {
    /// Their number.
    pub const COUNT: usize = 8;

    #[inline(always)]
    pub(super) fn word<L: Limbs>(&self, operand: usize, word: usize) -> *mut u32 {
        self.start.wrapping_add(self.places[operand * 2 * L::LEN + word]).cast()
    }
}

unsafe fn one_by_one<L: Limbs>(field: &Montgomery, operation: FieldOperation, lanes: WordLanes<'_>) {
    for lane in 0..WordLanes::COUNT {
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
