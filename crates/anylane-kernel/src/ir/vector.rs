//! What the vector IR adds to the kernel IR. It is what a CPU's encoder takes, and is the same for every target.
//!
//! A program in it is one function of one argument, the address of a *frame*, whose first words are the uniform block.
//! A value is a scalar or a vector. Arithmetic has as many lanes as its widest operand, and a scalar or a constant
//! stands for itself in every lane. Branches and exits are on scalars, a mask is a vector of `Bool`, and no access is
//! checked.

use super::{Atomic, Layout};

/// Where some elements lie: from `base + index * scale + offset` on, for a `U64` base and a `U32` index, which are the
/// first two operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// No field is a `Bool`. In a run of several lanes an element is whole words with fields of whole words, or else
    /// one field of up to three bytes. Stores may overwrite what belongs to no field.
    pub layout: Layout,
    /// The number of elements; 1 for a scalar.
    pub lanes: u32,
    /// The bytes for each step of the index.
    pub scale: u32,
    /// A constant number of bytes.
    pub offset: u32,
}

impl Access {
    /// A load of a run of elements of three bytes may read this many bytes more.
    pub const OVERREAD: usize = 4;
}

/// An operation of the vector IR. A number is that of the lanes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VectorOp {
    /// The frame's address, as a `U64`.
    Frame,
    /// The number of each lane, as a `U32`.
    Iota(u32),
    /// A scalar in every lane.
    Splat(u32),
    /// The lanes from last to first.
    Reverse(u32),
    /// Whether any lane of a mask is set.
    Any(u32),
    /// A bit for each lane of a mask, as a `U64`.
    Bits(u32),
    /// The first lane.
    First(u32),
    /// A scalar `Bool`, which is rarely true.
    Unlikely,
    /// Reads a run of neighbours, a field a result.
    Load(Box<Access>),
    /// Reads the element at each lane of a vector of indices.
    Gather(Box<Access>),
    /// Writes a run. If `true`, that starts on a multiple of a register's bytes, and may bypass the caches.
    Store(Box<Access>, bool),
    /// Adds to, or compares and exchanges, the unsigned scalar at an address, in one step for all threads.
    Atomic(Atomic),
    /// Calls the host's function at the first operand with the other two, all `U64`, and gives its `U32`.
    Call,
}

impl VectorOp {
    /// Whether it must run even if nothing reads its results.
    pub fn has_effect(&self) -> bool {
        matches!(self, Self::Store(..) | Self::Atomic(_) | Self::Call)
    }

    /// The lanes of its results.
    pub fn lanes(&self) -> u32 {
        match self {
            Self::Iota(lanes) | Self::Splat(lanes) | Self::Reverse(lanes) => *lanes,
            Self::Load(access) | Self::Gather(access) => access.lanes,
            _ => 1,
        }
    }
}
