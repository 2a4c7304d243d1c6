//! The CPU: machine code where there is a compiler for it, and the interpreter elsewhere.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Arc, LazyLock};

#[cfg(target_arch = "x86_64")]
use anylane_codegen::x86::MachineCode;
use anylane_core::{Result, detect};
use anylane_kernel::interpret::{Interpreter, RawBuffer};
use anylane_kernel::ir::Program;

use super::host::{self, HostAdapter, HostDriver};
use super::{Compiled, Dispatch, Limits, downcast};
use crate::Executor;
use crate::cores::Cores;

/// The least work, by [`Program::cost`], that pays for waking another thread: about 15 µs of AVX-512 on Zen 4.
const TASK_COST: u64 = 1 << 19;
/// Tasks for each thread, so that uneven ones even out.
const TASKS_PER_THREAD: usize = 32;
/// Outputs of this size would only evict each other from a 32 MiB cache, so they get non-temporal stores.
#[cfg(target_arch = "x86_64")]
const STREAMED_BYTES: usize = 32 << 20;

fn brand() -> Option<String> {
    let kind = sysinfo::RefreshKind::nothing().with_cpu(sysinfo::CpuRefreshKind::nothing());
    let system = host::system(kind)?;
    Some(system.cpus().first()?.brand().trim().to_owned()).filter(|brand| !brand.is_empty())
}

pub(crate) static ADAPTER: LazyLock<HostAdapter> =
    LazyLock::new(|| adapter(brand().unwrap_or_else(|| std::env::consts::ARCH.into())));

/// The CPU, under `name`.
pub(super) fn adapter(name: String) -> HostAdapter {
    let description = host::describe(name, detect::detected(), detect::compiled());
    HostAdapter { description, driver: |cores| Box::new(Cpu(Arc::clone(cores))) }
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
        let grains = kernel.cost.saturating_mul(invocations.into()) / TASK_COST;
        if grains < 2 {
            return run(0..invocations);
        }
        let threads = self.0.threads();
        let len = threads.chunk_len(invocations as usize, grains.min(invocations.into()) as usize, TASKS_PER_THREAD);
        let len = (len as u32).next_multiple_of(kernel.granule);
        let task = |first: u32| run(first..first.saturating_add(len).min(invocations));
        threads.for_each(invocations.div_ceil(len) as usize, &|index| task(index as u32 * len))
    }
}
