//! The frame: the memory of one thread that runs a compiled kernel. It starts with the words that the host fills in.

use anylane_kernel::ir::{Program, Type, VectorOp};
use anylane_kernel::trace::{self, Node};

/// Each reservation starts on a multiple of this, which is the widest vector.
const ALIGNMENT: u32 = 64;

/// The word that each thing starts at. The program's own uniforms come first.
#[derive(Clone, Copy)]
pub struct Header {
    /// The first invocation to run.
    pub first: u32,
    /// The one after the last.
    pub end: u32,
    /// Zero if outputs may bypass the caches.
    pub keeps_cached: u32,
    /// The turns that are left until loops without a bound ask whether to give up.
    pub fuel: u32,
    /// The address that they ask with.
    pub interrupt: u32,
    buffers: u32,
}

impl Header {
    fn new(program: &Program) -> Self {
        let first = (program.uniforms.len() as u32).next_multiple_of(2);
        Self {
            first,
            end: first + 1,
            keeps_cached: first + 2,
            fuel: first + 3,
            interrupt: first + 4,
            buffers: first + 6,
        }
    }

    /// The address of a buffer. Its length follows.
    pub fn buffer(self, buffer: u32) -> u32 {
        self.buffers + 4 * buffer
    }
}

/// What has been placed in the frame.
pub struct Frame {
    /// Its first words.
    pub header: Header,
    /// Its size so far.
    pub bytes: u64,
    /// The place and the size of the scratch memory.
    scratch: (u32, u32),
}

impl Frame {
    /// No offset may overflow a displacement, with an encoder's spills after it.
    pub const MOST_BYTES: u64 = 1 << 30;

    pub(super) fn new(program: &Program) -> Self {
        let header = Header::new(program);
        let mut frame = Self { header, bytes: 0, scratch: (0, 0) };
        frame.reserve(4 * u64::from(header.buffer(program.buffers.len() as u32)));
        frame
    }

    /// Takes so many bytes, and gives their offset. It means nothing once the frame is over its limit.
    pub fn reserve(&mut self, bytes: u64) -> u32 {
        let offset = self.bytes.min(Self::MOST_BYTES) as u32;
        self.bytes = self.bytes.saturating_add(bytes.next_multiple_of(ALIGNMENT.into()));
        offset
    }

    /// The offset of memory through which one instruction's lanes pass.
    pub(super) fn scratch(&mut self, bytes: u32) -> u32 {
        if self.scratch.1 < bytes {
            self.scratch = (self.reserve(bytes.next_power_of_two().into()), bytes.next_power_of_two());
        }
        self.scratch.0
    }
}

/// The frame's address.
pub(super) fn address() -> Node {
    trace::pure_vector(VectorOp::Frame, &[], Type::U64)
}
