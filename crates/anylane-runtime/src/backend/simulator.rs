//! The interpreter, with a small GPU's limits and with checks for races and bounds.
#![allow(unsafe_code)]

use anylane_core::simd::Level;
use anylane_core::{Capabilities, Result};
use anylane_kernel::interpret::{Checks, Interpreter, Interrupt, RawBuffer};
use anylane_kernel::ir::Program;
use anylane_kernel::{passes, trace};

use super::host::{self, HostAdapter, HostDriver};
use super::{Compiled, Description, Dispatch, Limits, downcast};
use crate::Executor;

pub(super) fn adapter() -> HostAdapter {
    let description = host::describe("Anylane's simulator".into(), Capabilities::SERIAL, Capabilities::SERIAL);
    HostAdapter {
        description: Description { software: true, ..description },
        driver: |cores| Box::new(Simulator(cores.level())),
    }
}

struct Simulator(Level);

impl HostDriver for Simulator {
    /// Those of a modest GPU: WebGPU's least bindings and dispatches, and an Apple GPU's workgroups.
    const LIMITS: Limits = Limits {
        buffer_bytes: 1 << 30,
        binding_bytes: 128 << 20,
        binding_alignment: 256,
        groups: 65_535,
        group_size: 1024,
        shared_bytes: 32 << 10,
        buffers: 30,
        dispatch_cost: super::WEAK_GPU_DISPATCH_COST,
    };
    const RUNS_IN_PLACE: bool = false;

    fn compile(&self, program: &Program) -> Result<Compiled> {
        let interpreter =
            Interpreter::new(&passes::cap_loops(program).map_err(|cause| trace::refusal("compile", &cause))?, self.0);
        Ok(Compiled {
            group_size: interpreter.block_size() as usize,
            handle: Box::new(interpreter),
            executor: Executor::Simulator,
            cost: None,
        })
    }

    unsafe fn run(&self, dispatch: Dispatch<'_>, buffers: &[RawBuffer]) -> Result<()> {
        let interpreter: &Interpreter = downcast(dispatch.kernel)?;
        let mut checks = dispatch.state.get_or_insert_with(|| Box::new(Checks::default())).downcast_mut::<Checks>();
        checks.iter_mut().for_each(|checks| checks.first_invocation = dispatch.first);
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            interpreter.run(dispatch.uniforms, buffers, 0..dispatch.invocations, checks, &Interrupt::new(&|| false))
        }
    }
}
