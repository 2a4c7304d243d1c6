//! The one cache of traced kernels, for the whole process. A context keeps what it compiles for as long as the kernel lives.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use anylane_core::stack;
use smallvec::SmallVec;

use crate::sync::lock;
use crate::untyped::{UntypedKernel, Wrapper};

/// Beyond this, the least recently used kernels are evicted, until half of it is left.
const MOST_BYTES: usize = 64 << 20;
/// A kernel's compiled form takes at least a few pages, and is counted as large again as its program.
const OVERHEAD_BYTES: usize = 8 << 10;

/// All that a kernel's text depends on. It keeps whatever is hashed into it, so equal keys mean equal kernels.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Key(SmallVec<[u8; 128]>);

impl Key {
    /// The key for `parts`, which start with a name that tells the kernel from all others.
    pub fn of(parts: &impl Hash) -> Self {
        let mut key = Self::default();
        parts.hash(&mut key);
        key
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// A build script and its program may differ in the width of a pointer.
    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

#[derive(Default)]
struct Entry {
    /// One thread traces it, outside the cache's lock, while others that want it wait.
    kernel: Arc<OnceLock<UntypedKernel>>,
    last_use: u64,
    /// What it counts against the bound; 0 while it is being traced, and for a prebuilt one, which is never evicted.
    bytes: usize,
}

#[derive(Default)]
struct Cache {
    entries: HashMap<Box<[u8]>, Entry, rustc_hash::FxBuildHasher>,
    clock: u64,
    bytes: usize,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

impl Cache {
    fn evict(&mut self) {
        let mut uses: Vec<_> = self.entries.values().map(|entry| (entry.last_use, entry.bytes)).collect();
        uses.sort_unstable();
        let mut last_evicted = 0;
        for (last_use, bytes) in uses {
            if self.bytes > MOST_BYTES / 2 {
                (self.bytes, last_evicted) = (self.bytes - bytes, last_use);
            }
        }
        self.entries.retain(|_, entry| entry.last_use > last_evicted || entry.bytes == 0);
    }
}

fn find(key: &[u8], trace: &mut dyn FnMut() -> UntypedKernel) -> UntypedKernel {
    let slot = {
        let Cache { entries, clock, .. } = &mut *lock(&CACHE);
        *clock += 1;
        if let Some(entry) = entries.get_mut(key) {
            entry.last_use = *clock;
            if let Some(kernel) = entry.kernel.get() {
                return kernel.clone();
            }
        }
        Arc::clone(&entries.entry(key.into()).or_insert_with(|| Entry { last_use: *clock, ..Entry::default() }).kernel)
    };
    let kernel = slot.get_or_init(trace).clone();
    let bytes = key.len() + 2 * kernel.program().map_or(0, |program| program.footprint()) + OVERHEAD_BYTES;
    let mut cache = lock(&CACHE);
    let is_uncounted = |entry: &&mut Entry| entry.bytes == 0 && Arc::ptr_eq(&entry.kernel, &slot);
    if let Some(entry) = cache.entries.get_mut(key).filter(is_uncounted) {
        entry.bytes = bytes;
        cache.bytes += bytes;
    }
    if cache.bytes > MOST_BYTES {
        cache.evict();
    }
    kernel
}

/// The kernel for the [`Key`] of `parts`, which `define` traces on this thread unless the cache has it.
pub fn cached<K: Wrapper>(parts: &impl Hash, define: impl Fn() -> K) -> K {
    K::wrap(find(Key::of(parts).as_bytes(), &mut || define().untyped().clone()))
}

/// Makes `kernel` the one for `key`, for good.
pub(crate) fn pin(key: &[u8], kernel: UntypedKernel) {
    let mut cache = lock(&CACHE);
    let earlier = cache.entries.insert(key.into(), Entry { kernel: Arc::new(kernel.into()), ..Entry::default() });
    cache.bytes -= earlier.map_or(0, |entry| entry.bytes);
}

/// One of the library's kernels, not yet traced, which a build script can prebuild into the cache.
pub struct Recipe<K> {
    /// What tells it from every other, in any program.
    pub key: Key,
    define: Box<dyn Fn() -> K + Sync>,
}

impl<K: Wrapper + Send> Recipe<K> {
    /// The recipe with the [`Key`] of `parts`.
    pub fn new(parts: &impl Hash, define: impl Fn() -> K + Sync + 'static) -> Self {
        Self { key: Key::of(parts), define: Box::new(define) }
    }

    /// The kernel, from the cache.
    pub fn kernel(&self) -> K {
        K::wrap(find(self.key.as_bytes(), &mut || stack::for_operation(&self.define).untyped().clone()))
    }
}
