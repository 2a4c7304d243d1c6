//! Counts of what a context has done.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// What ran a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Executor {
    /// The CPU, in a kernel compiled to machine code.
    MachineCode,
    /// The CPU, in the interpreter.
    Interpreter,
    /// The CPU, in an operation's own Rust code.
    Native,
    /// The simulator.
    Simulator,
    /// The session's GPU.
    Device,
    /// The session's GPU, in its vendor's BLAS library.
    Blas,
    /// ONNX Runtime.
    OnnxRuntime,
}

const EXECUTORS: [Executor; 7] = [
    Executor::MachineCode,
    Executor::Interpreter,
    Executor::Native,
    Executor::Simulator,
    Executor::Device,
    Executor::Blas,
    Executor::OnnxRuntime,
];

/// What a session's context has done since it was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats {
    counts: [u64; 4],
    launches: [u64; EXECUTORS.len()],
    last: Option<Executor>,
}

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Compilations,
    Allocations,
    Uploaded,
    Downloaded,
}

impl Stats {
    /// The kernels compiled.
    pub fn compilations(&self) -> u64 {
        self.counts[Count::Compilations as usize]
    }

    /// The buffers allocated on the device, those that stand in for host slices too.
    pub fn allocations(&self) -> u64 {
        self.counts[Count::Allocations as usize]
    }

    /// The bytes copied from the host into buffers.
    pub fn bytes_uploaded(&self) -> u64 {
        self.counts[Count::Uploaded as usize]
    }

    /// The bytes copied from buffers to the host.
    pub fn bytes_downloaded(&self) -> u64 {
        self.counts[Count::Downloaded as usize]
    }

    /// The launches, each counted once however it was split.
    pub fn launches(&self) -> u64 {
        self.launches.iter().sum()
    }

    /// The launches that `executor` ran.
    pub fn launches_on(&self, executor: Executor) -> u64 {
        self.launches[executor as usize]
    }

    /// What ran the latest launch.
    pub fn last_executor(&self) -> Option<Executor> {
        self.last
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    counts: [AtomicU64; 4],
    launches: [AtomicU64; EXECUTORS.len()],
    /// One more than the executor's number.
    last: AtomicUsize,
}

impl Counters {
    pub fn add(&self, count: Count, amount: usize) {
        self.counts[count as usize].fetch_add(amount as u64, Relaxed);
    }

    pub fn launched(&self, executor: Executor) {
        self.launches[executor as usize].fetch_add(1, Relaxed);
        self.last.store(executor as usize + 1, Relaxed);
    }

    pub fn read(&self) -> Stats {
        Stats {
            counts: self.counts.each_ref().map(|count| count.load(Relaxed)),
            launches: self.launches.each_ref().map(|count| count.load(Relaxed)),
            last: self.last.load(Relaxed).checked_sub(1).map(|number| EXECUTORS[number]),
        }
    }
}
