//! A kernel as machine code: which encoder makes it, the pages that hold it, and the call.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use anylane_core::memory::AlignedBytes;
use anylane_core::simd::Level;
use anylane_core::{Capabilities, Error, ErrorExt, INTERNAL, Result};
use anylane_kernel::interpret::{Interrupt, RawBuffer};
use anylane_kernel::ir::Program;
use memmap2::{Mmap, MmapMut};

use crate::vector::{Constants, Frame, Header, Options, Polling, Prepared, Vectorized};
#[cfg(target_arch = "x86_64")]
use crate::x86::{self, Isa};

/// It takes the frame.
#[cfg(target_arch = "x86_64")]
type Entry = unsafe extern "sysv64" fn(*mut u8);
#[cfg(not(target_arch = "x86_64"))]
type Entry = unsafe extern "C" fn(*mut u8);

/// The most vectors that are interleaved.
const MOST_VECTORS: u32 = 4;

/// A function that needs no relocation, and what it reads.
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    pub entry: usize,
}

#[derive(Clone, Copy)]
enum Encoder {
    #[cfg(target_arch = "x86_64")]
    X86(Isa),
    #[cfg(any(target_arch = "aarch64", feature = "cranelift"))]
    Cranelift,
}

impl Encoder {
    /// The one for `level`. The feature `cranelift` lets x86-64 take AArch64's path, to test it and to time it.
    fn of(level: Level) -> Option<Self> {
        match level.capability() {
            #[cfg(any(target_arch = "aarch64", feature = "cranelift"))]
            Capabilities::NEON | Capabilities::HASWELL | Capabilities::SKYLAKE if crate::cranelift::is_wanted() => {
                Some(Self::Cranelift)
            }
            #[cfg(target_arch = "x86_64")]
            Capabilities::SKYLAKE => Some(Self::X86(Isa::Avx512)),
            #[cfg(target_arch = "x86_64")]
            Capabilities::HASWELL => Some(Self::X86(Isa::Avx2)),
            _ => None,
        }
    }

    /// As [`Options::lanes`].
    fn lanes(self) -> [u32; 2] {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::X86(isa) => [4, 8].map(|bytes| isa.full() as u32 / bytes),
            #[cfg(any(target_arch = "aarch64", feature = "cranelift"))]
            Self::Cranelift => [crate::cranelift::LANES; 2],
        }
    }

    /// As [`Options::streamed_bytes`].
    fn streamed_bytes(self) -> Option<u32> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::X86(isa) => Some(isa.full() as u32),
            #[cfg(any(target_arch = "aarch64", feature = "cranelift"))]
            Self::Cranelift => None,
        }
    }

    /// The code; or none, if it interleaves more vectors than the registers hold.
    fn encode(self, vectorized: &mut Vectorized) -> Result<Option<Encoded>, String> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::X86(isa) => x86::encode(vectorized, isa),
            #[cfg(any(target_arch = "aarch64", feature = "cranelift"))]
            Self::Cranelift => crate::cranelift::encode(vectorized),
        }
    }

    fn compile(self, program: &Program, level: Level, is_concurrent: bool) -> Result<(Vectorized, Encoded), String> {
        let prepared = Prepared::new(program)?;
        let mut options = Options {
            level,
            lanes: self.lanes(),
            streamed_bytes: self.streamed_bytes(),
            most_vectors: MOST_VECTORS,
            is_concurrent,
        };
        loop {
            let mut vectorized = prepared.vectorize(options)?;
            match self.encode(&mut vectorized)? {
                Some(encoded) => return Ok((vectorized, encoded)),
                None => options.most_vectors = vectorized.vectors / 2,
            }
        }
    }
}

/// A compiled kernel.
pub struct MachineCode {
    pages: Mmap,
    entry: usize,
    header: Header,
    frame_bytes: usize,
    /// The most bytes in an element of any buffer.
    element_bytes: usize,
    _constants: Constants,
}

/// Pages with `bytes`, unless the system refuses executable ones. They are never writable and executable at once.
fn executable(bytes: &[u8]) -> Result<Option<Mmap>> {
    let mut pages = MmapMut::map_anon(bytes.len()).map_err(|_| Error::host_memory("compile", bytes.len()))?;
    pages.copy_from_slice(bytes);
    let pages = pages.make_exec().ok();
    // SAFETY: the range is mapped.
    #[cfg(target_arch = "aarch64")]
    let pages =
        pages.filter(|pages| unsafe { clear_cache::clear_cache(pages.as_ptr_range().start, pages.as_ptr_range().end) });
    Ok(pages)
}

impl MachineCode {
    /// Compiles `program` for one thread, or if it `is_concurrent` for several at once.
    ///
    /// It is left to the interpreter where there is no compiler for `level`, where the system refuses executable pages,
    /// and where its calls in line would be over the tracer's limits, or its spills over the stack's.
    pub fn compile(program: &Program, level: Level, is_concurrent: bool) -> Result<Option<Self>> {
        let Some(encoder) = Encoder::of(level) else { return Ok(None) };
        let (Vectorized { frame, constants, .. }, Encoded { bytes, entry }) =
            match encoder.compile(program, level, is_concurrent) {
                Ok(compiled) => compiled,
                Err(cause) => {
                    return cause.strip_prefix(INTERNAL).map_or(Ok(None), |bug| Err(Error::internal("compile", bug)));
                }
            };
        if frame.bytes > Frame::MOST_BYTES {
            return Err(Error::limit("compile", "the kernel's local arrays need more than 1 GiB for one thread"));
        }
        let element_bytes = program.buffers.iter().map(|buffer| buffer.layout.size).max().unwrap_or(0);
        let (header, frame_bytes) = (frame.header, frame.bytes as usize);
        Ok(executable(&bytes)?.map(|pages| Self {
            pages,
            entry,
            header,
            frame_bytes,
            element_bytes,
            _constants: constants,
        }))
    }

    /// Runs `invocations`. With `streaming`, outputs are written by non-temporal stores where they can be.
    ///
    /// # Safety
    /// As for `Interpreter::run`. Unless it was compiled for several threads, no other is running this launch on these
    /// buffers; if it was, the range starts on a workgroup, or for a kernel without any on a multiple of 64.
    pub unsafe fn run(
        &self,
        uniforms: &[u32],
        buffers: &[RawBuffer],
        invocations: Range<u32>,
        streaming: bool,
        interrupt: &Interrupt<'_>,
    ) -> Result<()> {
        #[repr(align(64))]
        struct SmallFrame(MaybeUninit<[u8; 8192]>);

        let mut small = SmallFrame(MaybeUninit::uninit());
        let large =
            (self.frame_bytes > size_of::<SmallFrame>()).then(|| AlignedBytes::zeroed(self.frame_bytes)).transpose()?;
        let frame: *mut u8 = large.as_ref().map_or(small.0.as_mut_ptr().cast(), AlignedBytes::as_ptr);
        // A gather reads the nearest element, so an empty buffer needs one.
        let zeros = buffers
            .iter()
            .any(|buffer| buffer.len == 0)
            .then(|| AlignedBytes::zeroed(self.element_bytes))
            .transpose()?;
        let (header, words, polling) = (self.header, frame.cast::<u32>(), Polling { interrupt, panic: None.into() });
        // SAFETY: the frame is large enough, and starts with these words. The pages hold a function of this type, for
        // an instruction set that the `Level` vouched for; it touches the frame, and the elements within each length.
        unsafe {
            // Inactive lanes compute on what the frame holds, and the host multiplies spare ones, so all must be defined.
            if large.is_none() {
                frame.write_bytes(0, self.frame_bytes);
            }
            let set_address = |word: u32, address: usize| words.add(word as usize).cast::<usize>().write(address);
            words.copy_from_nonoverlapping(uniforms.as_ptr(), uniforms.len());
            let Header { first, end, keeps_cached, fuel, .. } = header;
            for (word, value) in [
                (first, invocations.start),
                (end, invocations.end),
                (keeps_cached, (!streaming).into()),
                (fuel, Interrupt::PERIOD),
            ] {
                words.add(word as usize).write(value);
            }
            set_address(header.interrupt, (&raw const polling).expose_provenance());
            for (number, buffer) in (0..).zip(buffers) {
                let start = zeros.as_ref().filter(|_| buffer.len == 0).map_or(buffer.start, AlignedBytes::as_ptr);
                set_address(header.buffer(number), start.expose_provenance());
                words.add(header.buffer(number) as usize + 2).write(buffer.len);
            }
            // This core may have fetched other code that once lay at the address.
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("isb", options(nostack, preserves_flags));
            std::mem::transmute::<*const u8, Entry>(self.pages.as_ptr().add(self.entry))(frame);
        }
        polling.panic.take().map_or(Ok(()), |panic| std::panic::resume_unwind(panic))
    }
}
