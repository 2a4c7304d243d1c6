//! The CPU: machine code where there is a compiler for it, and the interpreter elsewhere.
#![allow(unsafe_code)]

mod code;
mod private;

use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use anylane_core::{Result, detect, stack};
use anylane_kernel::interpret::RawBuffer;
use anylane_kernel::ir::{Op, Program};

use self::code::Code;
use self::private::Accumulators;
use super::host::{self, HostAdapter, HostDriver};
use super::{Compiled, Dispatch, Limits, downcast};
use crate::cores::Cores;
use crate::sync::lock;
use crate::watch;

/// The least work, by [`Program::cost`], that pays for waking another thread: about 15 µs of AVX-512 on Zen 4.
const TASK_COST: u64 = 1 << 19;
/// Tasks for each thread, so that uneven ones even out.
const TASKS_PER_THREAD: usize = 32;
/// Outputs of this size would only evict each other from a 32 MiB cache, so they get non-temporal stores.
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

struct CpuKernel {
    /// For a thread that has the buffers to itself.
    code: Code,
    /// Where invocations may meet in a buffer: the program, and its code for several threads once they need it.
    contended: Option<(Program, OnceLock<Result<Code>>)>,
    accumulators: Option<Accumulators>,
    cost: u64,
    /// The bytes that an invocation writes to its own elements.
    written_bytes: usize,
    /// Whether it has loops that give up once the launch is cancelled.
    polls: bool,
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
        let written = || program.buffers.iter().filter(|buffer| buffer.writable);
        let code = Code::new(program, self.0.level(), false)?;
        let is_contended = written().any(|buffer| !buffer.windowed || program.is_cooperative());
        let (executor, group_size) = (code.executor(), program.group_size.unwrap_or(1) as usize);
        let kernel = CpuKernel {
            code,
            contended: is_contended.then(|| (program.clone(), OnceLock::new())),
            accumulators: Accumulators::of(program),
            cost: program.cost(),
            written_bytes: written().filter(|buffer| buffer.windowed).map(|buffer| buffer.layout.size).sum(),
            polls: program.any(|step| step.op == Op::Poll),
        };
        Ok(Compiled { handle: Box::new(kernel), executor, group_size, cost: None })
    }

    unsafe fn run(&self, dispatch: Dispatch<'_>, buffers: &[RawBuffer]) -> Result<()> {
        let Dispatch { uniforms, invocations, .. } = dispatch;
        let kernel: &CpuKernel = downcast(dispatch.kernel)?;
        let streaming = invocations as usize * kernel.written_bytes >= STREAMED_BYTES;
        let run = |code: &Code, buffers: &[RawBuffer], range: Range<u32>| {
            // SAFETY: the caller vouches for the arguments. Each range starts on a multiple of the granule, and threads
            // that share a buffer in which they may meet run the code for that.
            let work = || unsafe { code.run(uniforms, buffers, range, streaming) };
            // Machine code calls a field's product, which needs as much stack as a point's formulas do.
            stack::through_pointer(work, |work| {
                watch::carry(work, &|work| stack::with_room(stack::FOR_A_POINT, work))
            })?;
            if kernel.polls { watch::poll() } else { Ok(()) }
        };
        let grains = kernel.cost.saturating_mul(invocations.into()) / TASK_COST;
        if grains < 2 {
            return run(&kernel.code, buffers, 0..invocations);
        }
        let threads = self.0.threads();
        let len = threads.chunk_len(invocations as usize, grains.min(invocations.into()) as usize, TASKS_PER_THREAD);
        let len = (len as u32).next_multiple_of(kernel.code.granule);
        let share = |task: &(dyn Fn(Range<u32>) -> Result<()> + Sync)| {
            let range = |first: u32| first..first.saturating_add(len).min(invocations);
            threads.for_each(invocations.div_ceil(len) as usize, &|index| task(range(index as u32 * len)))
        };
        let Some((program, concurrent)) = kernel.contended.as_ref().filter(|_| threads.count() > 1) else {
            return share(&|range| run(&kernel.code, buffers, range));
        };
        let Some(accumulators) =
            kernel.accumulators.as_ref().filter(|all| all.pay(buffers, threads.count(), invocations))
        else {
            let code =
                concurrent.get_or_init(|| Code::new(program, self.0.level(), true)).as_ref().map_err(Clone::clone)?;
            return share(&|range| run(code, buffers, range));
        };
        let idle = Mutex::new(Vec::new());
        share(&|range| {
            let reused = lock(&idle).pop();
            // SAFETY: no task uses the accumulators themselves.
            let copies = reused.map_or_else(|| unsafe { accumulators.copy(buffers) }, Ok)?;
            run(&kernel.code, &copies.buffers, range).map(|()| lock(&idle).push(copies))
        })?;
        // SAFETY: all tasks have ended, and the accumulators are writable.
        lock(&idle).iter().for_each(|copies| unsafe { accumulators.merge(copies, buffers) });
        Ok(())
    }
}
