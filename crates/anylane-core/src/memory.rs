//! Host allocations that fail with an error instead of aborting.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU8;

use crate::{Error, ErrorExt, Result};

/// The size of a cache line, and of the widest vector.
pub const ALIGNMENT: usize = 64;
/// A load waits for a recent store to the same offset in another page. An output that starts a few lines after its input,
/// as neighbours in the heap do, thus makes a loop up to four times slower. At this distance, or at none, nothing waits.
const ALIAS_DISTANCE: usize = 1024;

/// An empty vector with room for `len` elements.
pub fn vec_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut vec = Vec::<T>::new();
    vec.try_reserve_exact(len).map_err(|_| Error::host_memory("allocate", len.saturating_mul(size_of::<T>())))?;
    advise_huge_pages(vec.as_mut_ptr().cast(), len * size_of::<T>());
    Ok(vec)
}

/// `len` copies of `value`.
pub fn filled_vec<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut vec = vec_with_capacity(len)?;
    vec.resize(len, value);
    Ok(vec)
}

/// Fails unless the system would grant `bytes` more. It goes before work made of many small allocations, each of which
/// would abort the process if it were refused.
pub fn require(bytes: usize) -> Result<()> {
    // Never touched, and hidden from the optimiser, which would take an unused allocation to succeed.
    vec_with_capacity::<u8>(bytes).map(|probe| drop(std::hint::black_box(probe)))
}

/// `len` elements of zero bytes, which a large block has from the system without being written.
///
/// # Safety
/// Zero bytes must be a valid `T`.
pub unsafe fn zeroed_vec<T>(len: usize) -> Result<Vec<T>> {
    let refused = || Error::host_memory("allocate", len.saturating_mul(size_of::<T>()));
    let layout = Layout::array::<T>(len).map_err(|_| refused())?;
    let start = match layout.size() {
        0 => NonNull::<T>::dangling(),
        // SAFETY: the size is not zero.
        _ => NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(refused)?.cast(),
    };
    advise_huge_pages(start.as_ptr().cast(), layout.size());
    // SAFETY: the block has a vector's layout, or is aligned and holds no bytes; the caller vouches for the elements.
    Ok(unsafe { Vec::from_raw_parts(start.as_ptr(), len, len) })
}

/// Zeroed bytes that start on a cache line.
pub struct AlignedBytes {
    /// Atomic only so that `as_ptr` may be written through.
    block: Vec<AtomicU8>,
    start: usize,
    len: usize,
}

impl AlignedBytes {
    /// Allocates `len` zero bytes.
    pub fn zeroed(len: usize) -> Result<Self> {
        Self::zeroed_with_alignment(len, if len >= 16 * ALIAS_DISTANCE { ALIAS_DISTANCE } else { ALIGNMENT })
    }

    /// As [`Self::zeroed`], on a multiple of `alignment` too, which is a power of two.
    pub fn zeroed_with_alignment(len: usize, alignment: usize) -> Result<Self> {
        let alignment = alignment.max(ALIGNMENT);
        // Aligning by hand keeps the allocator on `calloc`, which gets large blocks from the system already zero.
        // SAFETY: zero is a valid byte.
        let block = unsafe { zeroed_vec::<AtomicU8>(len.saturating_add(alignment)) };
        let block = block.map_err(|_| Error::host_memory("allocate", len))?;
        Ok(Self { start: block.as_ptr().addr().wrapping_neg() % alignment, block, len })
    }

    /// The first byte. Writing through it needs the exclusion that `&mut self` would give for those bytes.
    pub fn as_ptr(&self) -> *mut u8 {
        self.block.as_ptr().wrapping_add(self.start).cast_mut().cast()
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.len
    }
}

/// Large arrays fault in and stream faster on 2 MiB pages, which many Linux systems give only when asked.
fn advise_huge_pages(start: *mut u8, len: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if len >= 2 * HUGE_PAGE {
        #[cfg(all(target_os = "linux", not(miri)))]
        {
            let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
            let whole_pages = (len - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range lies in our allocation, and the advice changes no contents; a refusal is harmless.
            unsafe { libc::madvise(start.add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE) };
        }
        let _ = start;
    }
}
