//! Notices a fork, whose child has none of its parent's threads.

use std::sync::atomic::{AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Starts counting forks, once in the process.
#[allow(unsafe_code)]
pub fn watch() {
    #[cfg(unix)]
    {
        static ONCE: std::sync::Once = std::sync::Once::new();
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        // SAFETY: the handler only adds to an atomic, which a child may do.
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
}

/// The number of forks between the first [`watch`] and this process.
pub fn generation() -> u32 {
    FORKS.load(Ordering::Relaxed)
}
