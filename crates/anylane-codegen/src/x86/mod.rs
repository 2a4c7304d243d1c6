//! Compiles kernels to AVX2 or AVX-512 machine code, with an invocation in each lane.
//!
//! The program is lowered to what the instruction set has, `select` turns it into a listing over virtual registers,
//! `allocate` assigns physical ones, and `assemble` encodes the result.
#![allow(unsafe_code)]

mod allocate;
mod arithmetic;
mod assemble;
mod listing;
mod lowering;
mod memory;
mod peephole;
mod select;
mod shuffle;

use std::mem::MaybeUninit;
use std::ops::Range;

use anylane_core::memory::AlignedBytes;
use anylane_core::simd::Level;
use anylane_core::{Capabilities, Error, ErrorExt, Result};
use anylane_kernel::interpret::RawBuffer;
use anylane_kernel::ir::{Op, Program, Uniformity};
use anylane_kernel::{passes, trace};
use memmap2::{Mmap, MmapMut};

/// The instruction sets that there is a compiler for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Isa {
    #[default]
    Avx2,
    Avx512,
}

/// `(uniforms, buffers, first invocation, end, frame, constants)`; `listing` names the registers that these arrive in.
type Entry = unsafe extern "sysv64" fn(*const u32, *const RawBuffer, u64, u64, *mut u8, *const u8);

/// A compiled kernel: its constants, and then its code.
pub struct MachineCode {
    pages: Mmap,
    entry: usize,
    frame_bytes: usize,
}

/// How many vectors to interleave, best first. More of them hide latency, but need registers; and where lanes
/// leave a loop at different times, all wait for the last.
fn interleavings(program: &Program, uniformity: &Uniformity) -> &'static [usize] {
    let (mut size, mut loops, mut divergent) = (0, false, false);
    program.walk(|instruction| {
        size += usize::from(matches!(instruction.op, Op::Pure(_)));
        if let Op::Loop(body) = &instruction.op {
            (loops, divergent) = (true, divergent || !uniformity.exits_together(body));
        }
    });
    match size {
        ..2000 if divergent || !loops => &[2, 1],
        ..2000 => &[4, 2, 1],
        _ => &[1],
    }
}

impl MachineCode {
    /// Compiles `program`, unless it is one for the interpreter: where there is no compiler for `level`, where its
    /// invocations work together, where it works in a prime field, and where the system refuses executable pages.
    pub fn compile(program: &Program, level: Level) -> Result<Option<Self>> {
        let isa = match level.capability() {
            Capabilities::SKYLAKE => Isa::Avx512,
            Capabilities::HASWELL => Isa::Avx2,
            _ => return Ok(None),
        };
        if program.is_cooperative()
            || program.any(|instruction| matches!(instruction.op, Op::Atomic(..) | Op::Field(..)))
        {
            return Ok(None);
        }
        let failed = |cause: String| trace::refusal("compile", &cause);
        let program = passes::lower(program, &lowering::target(isa)).map_err(failed)?;
        let uniformity = Uniformity::within_dispatch(&program);
        let attempt = |parts: usize| {
            let mut listing = select::select(&program, &uniformity, isa, parts);
            peephole::optimize(&mut listing);
            let allocation = allocate::allocate(&mut listing);
            // A second vector hides enough latency to pay for some spills; a third and a fourth do not.
            (parts == 1 || allocation.spilled <= if parts == 2 { 0.25 } else { 0.05 }).then_some((listing, allocation))
        };
        let chosen = interleavings(&program, &uniformity).iter().copied().find_map(attempt);
        let (listing, allocation) = chosen.ok_or_else(|| Error::internal("compile", "no registers were allocated"))?;
        if listing.frame_bytes > i32::MAX as usize / 2 {
            return Err(Error::limit("compile", "the kernel's local arrays need more than 1 GiB for one thread"));
        }
        let code = assemble::assemble(&listing, &allocation).map_err(failed)?;

        let (entry, bytes) = (listing.constants.len(), listing.constants.len() + code.len());
        let mut pages = MmapMut::map_anon(bytes).map_err(|_| Error::host_memory("compile", bytes))?;
        pages[..entry].copy_from_slice(&listing.constants);
        pages[entry..].copy_from_slice(&code);
        Ok(pages.make_exec().ok().map(|pages| Self { pages, entry, frame_bytes: listing.frame_bytes }))
    }

    /// Runs `invocations`. With `streaming`, outputs are written by non-temporal stores where they can be.
    ///
    /// # Safety
    /// As for `Interpreter::run`.
    pub unsafe fn run(
        &self,
        uniforms: &[u32],
        buffers: &[RawBuffer],
        invocations: Range<u32>,
        streaming: bool,
    ) -> Result<()> {
        #[repr(align(64))]
        struct SmallFrame(MaybeUninit<[u8; 2048]>);

        let mut small = SmallFrame(MaybeUninit::uninit());
        let large =
            (self.frame_bytes > size_of::<SmallFrame>()).then(|| AlignedBytes::zeroed(self.frame_bytes)).transpose()?;
        let frame = large.as_ref().map_or(small.0.as_mut_ptr().cast(), AlignedBytes::as_ptr);
        if !invocations.is_empty() {
            // SAFETY: the pages hold a function of this type for an instruction set that the `Level` vouched for.
            // It touches the frame, which is large enough, and the elements within each buffer's length.
            unsafe {
                frame.add(listing::CACHED_STORES).cast::<u32>().write(u32::from(!streaming));
                let entry = std::mem::transmute::<*const u8, Entry>(self.pages.as_ptr().add(self.entry));
                let (first, end) = (invocations.start.into(), invocations.end.into());
                entry(uniforms.as_ptr(), buffers.as_ptr(), first, end, frame, self.pages.as_ptr());
            }
        }
        Ok(())
    }
}
