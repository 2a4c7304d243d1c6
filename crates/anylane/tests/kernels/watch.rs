//! Progress and cancellation of users' kernels.

use anylane::kernel::{Function, Input, Kernel, Output, Seq, Val};
use anylane::prelude::*;
use anylane::{ErrorKind, Watch};

use crate::support::{Executor, assert_same, watched};

fn stirred(x: Val<u32>) -> Val<u32> {
    Seq::range(0u32, 200).fold(x, |x, turn| (x ^ turn) * 3)
}

fn long_launches(executor: &Executor) -> Result<()> {
    let is_cpu = executor.device().backend() == Backend::Cpu;
    let (session, len) = if is_cpu { (executor.reopen()?, 1 << 19) } else { (executor.shrunk(1 << 10, 2)?, 1 << 11) };
    let (values, function) = (Vec::from_iter(0..len), Function::map(stirred));
    watched(|watch| watch.run(|| function.run(&session, &values)).map(drop))?;
    let kernel = Kernel::new(64, |group, (from, to): (Input<u32>, Output<u32>)| {
        to.write(group.global_index(), stirred(from.read(group.global_index())));
    });
    if is_cpu {
        watched(|watch| watch.run(|| kernel.launch(&session, values.len() / 64, (&values, &mut values.clone()))))?;
    }
    let expected = values.iter().map(|&x| (0..200).fold(x, |x, turn| (x ^ turn).wrapping_mul(3)));
    assert_same(&Watch::new().on_progress(|_| ()).run(|| function.run(&session, &values))?, expected);
    Ok(())
}

on!(long_launches: haswell, neon, simulator, webgpu);

#[test]
fn a_watch_ends_with_its_call_and_covers_those_inside() -> Result<()> {
    let (session, copy) = (Session::on(&Device::cpu())?, Function::map(|x: Val<u32>| x));
    let inner = || Watch::new().on_progress(|_| ()).run(|| copy.run(&session, &[7]));
    assert_eq!(Watch::new().cancel_when(|| true).run(inner).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(inner()?, [7]);
    // A hook may use the library itself.
    assert_eq!(Watch::new().cancel_when(|| copy.run(&session, &[1]).is_err()).run(inner)?, [7]);
    Ok(())
}
