//! Turns an address in any state space into bytes, checking its bounds and alignment.

use super::types::Space;
use crate::memory::Memory;
use crate::status::{Fault, ILLEGAL_ADDRESS, MISALIGNED_ADDRESS};

/// Each variable outside global memory lies alone in a range of this many address bits.
const RANGE_BITS: u32 = 20;

/// Where a variable outside global memory is kept.
#[derive(Clone, Copy)]
pub struct Variable {
    pub space: Space,
    pub offset: usize,
    /// `None` for the shared memory whose size the launch gives.
    pub size: Option<usize>,
    pub address: u64,
}

/// The address of the variable of this index. It has the alignment that was asked for, and no more.
pub fn variable_address(index: usize, alignment: usize) -> u64 {
    ((index as u64 + 1) << RANGE_BITS) + alignment as u64
}

/// The memory that a block can reach, short of its threads' own.
pub struct Spaces<'a> {
    pub variables: &'a [Variable],
    /// The bytes of a thread's local memory.
    pub local_size: usize,
    /// The bytes of static shared memory, which the dynamic ones follow.
    pub shared_size: usize,
    pub global: &'a mut Memory,
    pub shared: Vec<u8>,
    pub constants: Vec<u8>,
    pub parameters: Vec<u8>,
    /// The lane at which stores and atomic operations start.
    pub first_lane: u32,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub space: Space,
    /// A power of two.
    pub size: usize,
    pub writes: bool,
}

#[cold]
fn refusal(status: i32, problem: &str, access: Access, address: u64) -> Fault {
    let Access { space, size, writes } = access;
    let verb = if writes { "write" } else { "read" };
    Fault::new(status, format!("the {verb} of {size} bytes at {address:#x} in {space:?} space is {problem}"))
}

impl Spaces<'_> {
    #[inline(always)]
    pub fn locate<'b>(
        &'b mut self,
        local: &'b mut [u8],
        lane: usize,
        access: Access,
        address: u64,
    ) -> Result<&'b mut [u8], Fault> {
        if address & (access.size as u64).wrapping_sub(1) != 0 {
            return Err(refusal(MISALIGNED_ADDRESS, "misaligned", access, address));
        }
        let outside = || refusal(ILLEGAL_ADDRESS, "out of bounds", access, address);
        let (space, address) = match access.space {
            Space::Generic => (Space::of(address), address - Space::of(address).window()),
            space => (space, address),
        };
        let bytes = match space {
            Space::Global | Space::Generic => return self.global.bytes(address, access.size).ok_or_else(outside),
            Space::Shared => &mut self.shared[..],
            Space::Local => &mut local[lane * self.local_size..],
            _ if access.writes => return Err(refusal(ILLEGAL_ADDRESS, "to read-only memory", access, address)),
            Space::Constant => &mut self.constants[..],
            Space::Parameter => &mut self.parameters[..],
        };
        let variable = self.variables.get(((address >> RANGE_BITS) as usize).wrapping_sub(1));
        let variable = variable.filter(|variable| variable.space == space).ok_or_else(outside)?;
        let bytes = match variable.size {
            Some(size) => &mut bytes[variable.offset..][..size],
            None => &mut bytes[self.shared_size..],
        };
        let start = address.wrapping_sub(variable.address) as usize;
        bytes.get_mut(start..).and_then(|bytes| bytes.get_mut(..access.size)).ok_or_else(outside)
    }
}
