//! How much memory a pool may keep idle.

/// The bytes of a pool's blocks that are in use.
#[derive(Default)]
pub(crate) struct Usage {
    now: usize,
    peak: usize,
}

impl Usage {
    pub fn add(&mut self, bytes: usize) {
        self.now += bytes;
        self.peak = self.peak.max(self.now);
    }

    pub fn remove(&mut self, bytes: usize) {
        self.now -= bytes;
    }

    /// The bytes that may lie idle. A job with buffers of many sizes needs more than its peak, since few of them match.
    pub fn allowance(&self) -> u64 {
        (3 * self.peak as u64).max(16 << 20)
    }
}
