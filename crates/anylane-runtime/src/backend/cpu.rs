//! The CPU: machine code where there is a compiler for it, and the interpreter elsewhere.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Arc, LazyLock};

#[cfg(target_arch = "x86_64")]
use anylane_codegen::x86::MachineCode;
use anylane_core::simd::Level;
use anylane_core::{Capabilities, Error, Result, detect, fork, stack};
use anylane_kernel::interpret::{Interpreter, RawBuffer};
use anylane_kernel::ir::Program;
use rayon::prelude::*;

use super::host::{self, HostDriver};
use super::{Adapter, Compiled, Description, Dispatch, Driver, Limits, MemoryState, Restrictions, downcast};
use crate::Executor;

/// The least work, by [`Program::cost`], that pays for waking another thread: about 15 µs of AVX-512 on Zen 4.
const TASK_COST: u64 = 1 << 19;
/// Tasks for each thread, so that uneven ones even out.
const TASKS_PER_THREAD: usize = 32;
/// A session has at most this many threads, or two for each core if that is more.
const MANY_THREADS: usize = 64;
/// Outputs of this size would only push each other out of a 32 MiB cache, so they are stored past it.
#[cfg(target_arch = "x86_64")]
const STREAMED_BYTES: usize = 32 << 20;

/// The part of the CPU that a session may use.
pub struct Cores {
    capabilities: Capabilities,
    threads: Option<usize>,
    pool: Option<rayon::ThreadPool>,
    /// That of the process which has the threads.
    generation: u32,
}

impl Cores {
    pub(crate) fn new(allowed: Capabilities, threads: Option<usize>) -> Result<Self> {
        fork::watch();
        // Rayon's idle threads search each other's queues, so that very many of them take the square of their number.
        let most = || MANY_THREADS.max(2 * std::thread::available_parallelism().map_or(1, usize::from));
        let threads = threads.map(|threads| if threads > MANY_THREADS { threads.min(most()) } else { threads });
        let pool = threads.filter(|&threads| threads > 1).map(|threads| {
            let builder = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .stack_size(stack::OF_A_THREAD)
                .thread_name(|index| format!("anylane-{index}"));
            builder
                .build()
                .map_err(|cause| Error::limit("open", format_args!("cannot start {threads} threads: {cause}")))
        });
        Ok(Self {
            capabilities: (allowed & detect::enabled()) | Capabilities::SERIAL,
            threads,
            pool: pool.transpose()?,
            // Rayon's own pool may have been started before any fork.
            generation: threads.map_or(0, |_| fork::generation()),
        })
    }

    /// The instruction sets.
    pub fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    /// The widest of them.
    pub fn level(&self) -> Level {
        Level::best(self.capabilities)
    }

    /// The number of threads: the session's own, or those of the caller's rayon pool. A fork leaves only the caller's.
    pub fn threads(&self) -> usize {
        if self.generation == fork::generation() { self.threads.unwrap_or_else(rayon::current_num_threads) } else { 1 }
    }

    /// Runs `work` where rayon's calls use those threads.
    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        stack::through_pointer(work, |work| self.run(work))
    }

    fn run(&self, work: &mut (dyn FnMut() + Send)) {
        match &self.pool {
            Some(pool) if self.generation == fork::generation() => pool.install(work),
            _ => stack::for_operation(work),
        }
    }
}

struct CpuAdapter(Description);

fn brand() -> Option<String> {
    let kind = sysinfo::RefreshKind::nothing().with_cpu(sysinfo::CpuRefreshKind::nothing());
    let system = host::system(kind)?;
    Some(system.cpus().first()?.brand().trim().to_owned()).filter(|brand| !brand.is_empty())
}

pub(crate) fn adapters() -> &'static [Arc<dyn Adapter>] {
    static ADAPTERS: LazyLock<[Arc<dyn Adapter>; 1]> = LazyLock::new(|| {
        let name = brand().unwrap_or_else(|| std::env::consts::ARCH.into());
        [Arc::new(CpuAdapter(Description {
            name,
            detected: detect::detected(),
            compiled: detect::compiled(),
            software: false,
            integrated: false,
            float64: true,
            bus: None,
        }))]
    });
    &*ADAPTERS
}

impl Adapter for CpuAdapter {
    fn describe(&self) -> &Description {
        &self.0
    }

    fn memory(&self) -> Option<MemoryState> {
        host::memory()
    }

    fn open(&self, cores: &Arc<Cores>, _: Restrictions) -> Result<Box<dyn Driver>> {
        Ok(Box::new(Cpu(Arc::clone(cores))))
    }
}

struct Cpu(Arc<Cores>);

enum Code {
    #[cfg(target_arch = "x86_64")]
    Machine {
        code: MachineCode,
        /// The bytes that an invocation writes to its own elements.
        written_bytes: usize,
    },
    Interpreted(Box<Interpreter>),
}

struct CpuKernel {
    code: Code,
    cost: u64,
    /// A thread's share starts on a multiple of this.
    granule: u32,
}

impl HostDriver for Cpu {
    const LIMITS: Limits = Limits {
        buffer_bytes: usize::MAX,
        binding_bytes: usize::MAX,
        binding_alignment: 1,
        groups: usize::MAX,
        group_size: usize::MAX,
        shared_bytes: usize::MAX,
        buffers: usize::MAX,
        dispatch_cost: u64::MAX,
    };
    const RUNS_IN_PLACE: bool = true;

    fn compile(&self, program: &Program) -> Result<Compiled> {
        let compiled = |code, executor, granule| {
            let handle = Box::new(CpuKernel { code, cost: program.cost(), granule });
            Ok(Compiled { handle, executor, group_size: program.group_size.unwrap_or(1) as usize, cost: None })
        };
        #[cfg(target_arch = "x86_64")]
        if let Some(code) = MachineCode::compile(program, self.0.level())? {
            let outputs = program.buffers.iter().filter(|buffer| buffer.writable && buffer.windowed);
            let written_bytes = outputs.map(|buffer| buffer.layout.size).sum();
            return compiled(Code::Machine { code, written_bytes }, Executor::MachineCode, 64);
        }
        let interpreter = Box::new(Interpreter::new(program, self.0.level()));
        let granule = interpreter.block_size();
        compiled(Code::Interpreted(interpreter), Executor::Interpreter, granule)
    }

    unsafe fn run(&self, dispatch: Dispatch<'_>, buffers: &[RawBuffer]) -> Result<()> {
        let Dispatch { uniforms, invocations, .. } = dispatch;
        let kernel: &CpuKernel = downcast(dispatch.kernel)?;
        // SAFETY: the caller vouches for the arguments, and each range starts on a multiple of the granule.
        let run = |range: Range<u32>| unsafe {
            match &kernel.code {
                #[cfg(target_arch = "x86_64")]
                Code::Machine { code, written_bytes } => {
                    code.run(uniforms, buffers, range, invocations as usize * written_bytes >= STREAMED_BYTES)
                }
                Code::Interpreted(interpreter) => interpreter.run(uniforms, buffers, range, None),
            }
        };
        let worthwhile = kernel.cost.saturating_mul(invocations.into()) / TASK_COST;
        if worthwhile < 2 || self.0.threads() == 1 {
            return run(0..invocations);
        }
        let tasks = worthwhile.min((self.0.threads() * TASKS_PER_THREAD) as u64) as u32;
        let share = invocations.div_ceil(tasks).next_multiple_of(kernel.granule);
        let task = |task: u32| run(task * share..(task * share).saturating_add(share).min(invocations));
        self.0.install(|| (0..invocations.div_ceil(share)).into_par_iter().with_max_len(1).try_for_each(task))
    }
}
