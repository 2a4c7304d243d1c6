//! Encodes the vector IR as AVX2 or AVX-512 machine code.
//!
//! It is lowered to what the instruction set has, `select` turns it into a listing over virtual registers, `allocate`
//! assigns physical ones, and `assemble` encodes the result.

mod allocate;
mod arithmetic;
mod assemble;
mod conditions;
mod listing;
mod lowering;
mod memory;
mod peephole;
mod scalars;
mod select;
mod shuffle;
mod splitting;

use std::cell::LazyCell;

use anylane_kernel::ir::{Op, Program};

use crate::machine::Encoded;
use crate::vector::{Facts, Vectorized, legalize};

/// The instruction sets that there is an encoder for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Isa {
    #[default]
    Avx2,
    Avx512,
}

impl Isa {
    /// The bytes in a whole vector.
    pub fn full(self) -> usize {
        if self == Self::Avx512 { 64 } else { 32 }
    }
}

/// The code; or none, if it interleaves more vectors than the registers hold. Spill slots are added to its frame.
pub(crate) fn encode(vectorized: &mut Vectorized, isa: Isa) -> Result<Option<Encoded>, String> {
    let mut program = legalize(&vectorized.program, lowering::lowerings(isa))?;
    while has_illegal_scalars(&program) {
        program = legalize(&program, lowering::lowerings(isa))?;
    }
    let mut listing = select::select(&program, isa, vectorized.lanes as usize, &mut vectorized.frame);
    peephole::optimize(&mut listing);
    splitting::split_at_loops(&mut listing);
    let allocation = allocate::allocate(&listing, &mut vectorized.frame);
    // A second vector hides enough latency to pay for some spills; a third and a fourth do not.
    let bearable = [f32::INFINITY, 0.2].get(vectorized.vectors as usize - 1).copied().unwrap_or(0.04);
    (allocation.spilled <= bearable).then(|| assemble::assemble(&listing, &allocation)).transpose()
}

/// Folding may leave a scalar where there was a vector, under an operation that only vectors have.
fn has_illegal_scalars(program: &Program) -> bool {
    let facts = LazyCell::new(|| Facts::new(program));
    program.any(|step| match step.op {
        Op::Pure(operation) => {
            lowering::scalars_lack(operation, step.operands[0].ty()) && facts.lanes(step.results[0]) == 1
        }
        _ => false,
    })
}
