//! The form in which a kernel runs, with every name, type and modifier resolved.

use std::ops::Range;

use super::lanes::{Register, Work};
use super::spaces::Variable;

pub enum Action {
    Compute(Work),
    Branch {
        target: usize,
        uniform: bool,
    },
    /// PTX here is not recursive, so each function keeps its return address in one register.
    Call {
        target: usize,
        link: Register,
    },
    Return {
        link: Register,
    },
    Exit,
    Barrier {
        number: usize,
        aligned: bool,
    },
    /// Work that runs once all the threads that `members` names have arrived.
    Collective {
        members: Register,
        work: Work,
    },
}

pub struct Instruction {
    pub action: Action,
    /// A predicate, and whether it is negated.
    pub guard: Option<(Register, bool)>,
    /// The registers that must hold a value.
    pub reads: Vec<Register>,
    pub line: u32,
}

/// The value that a register has when a thread starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    Warp,
}

#[derive(Default)]
pub struct Kernel {
    pub name: String,
    /// A function comes before its callers, so that running the lowest address first makes threads meet again.
    pub code: Vec<Instruction>,
    pub start: usize,
    pub register_names: Vec<String>,
    pub presets: Vec<(Register, Preset)>,
    pub variables: Vec<Variable>,
    /// Where each parameter lies in the block of arguments.
    pub parameters: Vec<Range<usize>>,
    pub parameter_size: usize,
    pub constants: Vec<u8>,
    pub shared_size: usize,
    pub local_size: usize,
    pub max_threads: Option<u64>,
    pub required_threads: Option<[u32; 3]>,
    pub has_barrier: bool,
    pub warp_size: usize,
}
