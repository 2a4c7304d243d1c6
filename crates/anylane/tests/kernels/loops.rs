//! Variables, and loops that have no bound.

use std::sync::atomic::{AtomicUsize, Ordering};

use anylane::kernel::{Function, Input, Kernel, Output, Seq, Subroutine, Val, Var, repeat, repeat_while, when};
use anylane::prelude::*;
use anylane::{ErrorKind, Watch};

use crate::support::{Executor, assert_refused, assert_same};

fn variables(executor: &Executor) -> Result<()> {
    let walk = Function::map(|start: Val<u32>| {
        let (n, steps, peak) = (Var::new(start), Var::new(0u32), Var::new([0u32; 2]));
        repeat(|turn| {
            when(n.get().gt(peak.get().x), || peak.set([n.get(), steps.get()]));
            turn.break_if(n.get().le(1));
            steps.update(|steps| steps + 1);
            when((n.get() % 2).eq(0), || n.set(n.get() / 2)).otherwise(|| {
                when(n.get().gt(500), || turn.break_if(true));
                n.set(n.get() * 3 + 1);
            });
            Seq::range(0u32, n.get() % 3).for_each(|k| steps.update(|steps| steps + 100 * k));
        });
        (n.get(), steps.get(), peak.get())
    });
    let plain = |mut n: u32| {
        let (mut steps, mut peak) = (0, [0; 2]);
        loop {
            peak = if n > peak[0] { [n, steps] } else { peak };
            if n <= 1 {
                break;
            }
            steps += 1;
            if n % 2 == 1 && n > 500 {
                break;
            }
            n = if n.is_multiple_of(2) { n / 2 } else { n * 3 + 1 };
            steps += 100 * (0..n % 3).sum::<u32>();
        }
        (n, steps, peak)
    };
    let (ends, steps, peaks) = walk.run(executor, &(0..150).collect::<Vec<_>>())?;
    assert_same(&(0..150).map(|at| (ends[at], steps[at], peaks[at])).collect::<Vec<_>>(), (0..150).map(plain));
    Ok(())
}

fn several_values(executor: &Executor) -> Result<()> {
    let euclid =
        Subroutine::new(|pair: (Val<u32>, Val<u32>)| repeat_while(pair, |(_, b)| b.ne(0), |(a, b)| (b, a % b)).0);
    let divisors =
        Function::map(|n: Val<u32>| euclid.call((n, 360u32))).run(executor, &(0..100).collect::<Vec<_>>())?;
    assert_same(&divisors, (0..100u32).map(|n| (1..=360).rfind(|d| n % d == 0 && 360 % d == 0).unwrap()));

    let halves = Kernel::new(32, |group, (values, sums): (Input<u32>, Output<u32>)| {
        let (local, partial) = (group.local_index(), group.shared::<u32>(32));
        partial.write(local, values.read(group.global_index()));
        let halve = |step: Val<u32>| {
            group.barrier();
            when(local.lt(step), || partial.write(local, partial.read(local) + partial.read(local + step)));
            step / 2
        };
        repeat_while(16u32, |step| step.gt(0), halve);
        when(local.eq(0), || sums.write(group.index(), partial.read(0)));
    });
    let mut sums = [0; 2];
    halves.launch(executor, 2, (&(0..64).collect::<Vec<_>>(), &mut sums))?;
    assert_eq!(sums, [496, 1520]);
    Ok(())
}

everywhere!(variables, several_values);

/// Counts up to each input, which an odd one never meets.
fn by_twos() -> Function<u32, u32> {
    Function::map(|end: Val<u32>| repeat_while(0u32, |n| n.ne(end), |n| n + 2))
}

fn the_cpu_cancels_them(executor: &Executor) -> Result<()> {
    assert_eq!(by_twos().run(executor, &[4, 1 << 26])?, [4, 1 << 26]);
    for threads in [1, 2] {
        let (session, polls) = (executor.builder().threads(threads).open()?, AtomicUsize::new(0));
        let watch = Watch::new().cancel_when(|| polls.fetch_add(1, Ordering::Relaxed) > 20);
        assert_eq!(watch.run(|| by_twos().run(&session, &vec![1; 5000])).unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(by_twos().run(&session, &[6])?, [6]);
    }
    let polls = AtomicUsize::new(0);
    let panics = || {
        Watch::new()
            .cancel_when(|| polls.fetch_add(1, Ordering::Relaxed) > 20 && panic!("a hook"))
            .run(|| by_twos().run(executor, &[1]))
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());
    Ok(())
}

on!(the_cpu_cancels_them: serial, haswell, skylake, neon);

fn other_devices_cap_them(executor: &Executor) -> Result<()> {
    assert_refused(by_twos().run(executor, &[4, 7]), -2, &["invocation 1", "16777216 turns"]);
    let chosen = executor.chosen(|_| ())?;
    assert_eq!(by_twos().run(&chosen, &Buffer::from_slice(&chosen, &[1 << 26])?)?.to_vec()?, [1 << 26]);
    Ok(())
}

on!(other_devices_cap_them: webgpu; slow: simulator, opencl, cuda);

#[test]
fn a_break_leaves_only_its_own_loop() -> Result<()> {
    let outer = Function::map(|x: Val<u32>| {
        repeat(|turn| Seq::range(0u32, x).for_each(|k| turn.break_if(k.eq(3))));
        x
    });
    assert_refused(
        outer.run(&Session::builder().device(&Device::cpu()).open()?, &[9]),
        -1,
        &[line_with!("turn.break_if(k.eq(3))"), "innermost"],
    );
    Ok(())
}
