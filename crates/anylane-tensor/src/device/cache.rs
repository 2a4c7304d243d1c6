//! The kernels that have been traced, by all that their text depends on.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use anylane_kernel::ir::Program;
use anylane_runtime::internal::UntypedKernel;

/// Beyond this many the older half is forgotten, since users' closures can make new ones without end.
const MOST_KERNELS: usize = 4096;

/// Keeps all that it is given, so that equal bytes mean equal keys.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

#[derive(Default)]
struct Cache {
    /// Each with the time of its last use.
    kernels: HashMap<Vec<u8>, (UntypedKernel, usize)>,
    time: usize,
}

pub(super) fn kernel(key: &impl Hash, trace: &dyn Fn() -> Result<Program, String>) -> UntypedKernel {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    let mut transcript = Transcript(Vec::with_capacity(256));
    key.hash(&mut transcript);
    let Cache { kernels, time } = &mut *CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    *time += 1;
    if kernels.len() >= MOST_KERNELS {
        kernels.retain(|_, (_, used)| *time - *used < MOST_KERNELS / 2);
    }
    let (kernel, used) = kernels.entry(transcript.0).or_insert_with(|| (UntypedKernel::new(trace()), 0));
    *used = *time;
    kernel.clone()
}
