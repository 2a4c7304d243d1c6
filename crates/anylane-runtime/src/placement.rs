//! The rules by which a session that chose its own GPU keeps some jobs on the CPU. One on a named device never does.

use crate::Backend;

/// Estimates for a desktop with a discrete GPU, in nanoseconds. They lean towards the CPU, and are not measured.
mod nanoseconds {
    /// Allocating, submitting, and waiting for a result.
    pub const ROUND_TRIP: f64 = 200_000.0;
    /// Moving a byte over the bus, through staging memory.
    pub const BYTE: f64 = 0.25;
    /// One operation of one invocation, on one core's vectors.
    pub const OPERATION: f64 = 0.04;
    /// One product of two limbs in a field's arithmetic, on one core's vectors.
    pub const LIMB_PRODUCT: f64 = 0.2;
    /// One of the launches that wait for each other within a job, however little it does.
    pub const DEPENDENT_LAUNCH: f64 = 25_000.0;
}

/// Whether the CPU would finish a kernel on host slices before a GPU had even moved its data.
pub(crate) fn kernel_stays_on_host(operations: f64, bytes: f64, threads: usize) -> bool {
    operations * nanoseconds::OPERATION / threads as f64 <= nanoseconds::ROUND_TRIP + bytes * nanoseconds::BYTE
}

/// A job in a prime field, on host slices.
#[derive(Clone, Copy, Debug)]
pub struct Cryptography {
    /// The products in the field that the CPU would need.
    pub products: f64,
    /// The limbs of an element.
    pub limbs: usize,
    /// What a device would have to be sent, and send back.
    pub bytes: usize,
    /// The launches that it would need, one after another.
    pub launches: usize,
}

impl Cryptography {
    /// Only CUDA and ROCm are given such work: elsewhere it has not been measured to beat the CPU.
    pub const BACKENDS: [Backend; 2] = [Backend::Cuda, Backend::Rocm];

    pub(crate) fn stays_on_host(self, backend: Backend, threads: usize) -> bool {
        let on_host = self.products * self.limbs.pow(2) as f64 * nanoseconds::LIMB_PRODUCT / threads as f64;
        let waiting = nanoseconds::ROUND_TRIP + self.launches as f64 * nanoseconds::DEPENDENT_LAUNCH;
        !Self::BACKENDS.contains(&backend) || on_host <= waiting + self.bytes as f64 * nanoseconds::BYTE
    }
}

#[cfg(test)]
mod tests {
    use super::kernel_stays_on_host;

    #[test]
    fn only_jobs_that_outweigh_their_transfers_leave() {
        let (pixels, floats) = (4096.0 * 4096.0, 16_777_216.0);
        assert!(kernel_stays_on_host(256.0 * 1000.0, 256.0 * 8.0, 1), "a few values, however costly");
        assert!(kernel_stays_on_host(floats * 20.0, floats * 8.0, 8), "a cheap map, however long");
        assert!(!kernel_stays_on_host(pixels * 4000.0, pixels * 20.0, 8), "a large fractal");
    }
}
