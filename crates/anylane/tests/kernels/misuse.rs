//! Mistakes in a kernel or a call are errors that say where, and never a panic or a driver's complaint.

use std::cell::Cell;

use anylane::kernel::{Function, Grid, Input, Input2d, Kernel, Local, Output, Seq, Struct, Val, when};
use anylane::prelude::*;

use crate::support::{Executor, assert_refused};

fn values_that_escape(executor: &Executor) -> Result<()> {
    let kept = Cell::new(Val::from(0u32));
    let first = Function::map(|x: Val<u32>| kept.replace(x + 1));
    assert_eq!(first.run(executor, &[1])?, [0]);
    let from_another_kernel = Function::map(|x: Val<u32>| x + kept.get());
    assert_refused(from_another_kernel.run(executor, &[1]), -1, &[line_with!("x + kept.get()"), "outside the closure"]);

    // With no trace open this can compute nothing, and the kernel that uses it says so.
    let outside = (kept.get() * 2).cast::<f32>().sin();
    assert_refused(Function::map(|_: Val<u32>| outside).run(executor, &[1]), -1, &[line_with!("| outside)")]);

    let from_a_branch = Function::map(|x: Val<u32>| {
        when(x.gt(0), || kept.set(x + 1));
        kept.get() + 1
    });
    assert_refused(from_a_branch.run(executor, &[1]), -1, &[line_with!("    kept.get() + 1")]);

    // The value does not depend on the loop, and is computed before it; it is refused all the same.
    let from_a_loop = Function::map(|x: Val<u32>| {
        Seq::range(0u32, x).for_each(|_| kept.set(x + 1));
        Seq::range(0u32, kept.get()).map(|k| k.cast::<f32>().exp()).sum()
    });
    assert_refused(from_a_loop.run(executor, &[1]), -1, &[line_with!("Seq::range(0u32, kept.get())")]);

    let weights = Seq::of([1.0f32, 2.0]);
    assert_refused(
        Function::map(|x: Val<f32>| x * weights.sum()).run(executor, &[1.0]),
        -1,
        &[line_with!("Seq::of([1.0f32")],
    );

    let input = Cell::new(None);
    drop(Function::for_each_index(|_: Val<()>, index, values: Input<u32>| {
        input.replace(Some(values)).map_or(index, |_| index)
    }));
    assert_refused(
        Function::map(|x: Val<u32>| input.get().unwrap().read(x)).run(executor, &[0]),
        -1,
        &[line_with!("unwrap().read(x)")],
    );
    Ok(())
}

fn kernels_that_break_a_rule(executor: &Executor) -> Result<()> {
    let launch = |kernel: Kernel<Output<u32>>| kernel.launch(executor, 1, &mut [0; 8]);
    let some_wait = Kernel::new(8, |group, _| _ = when(group.local_index().lt(4), || group.barrier()));
    assert_refused(launch(some_wait), -1, &[line_with!("lt(4), || group.barrier()"), "barrier"]);
    let uneven = Kernel::new(8, |group, _| Seq::range(0u32, group.local_index()).for_each(|_| group.barrier()));
    assert_refused(launch(uneven), -1, &[line_with!("group.local_index()).for_each"), "barrier"]);
    launch(Kernel::new(8, |group, _| Seq::range(0u32, group.index() + 2).for_each(|_| group.barrier())))?;

    assert_refused(launch(Kernel::new(0, |_, _| ())), -1, &[line_with!("Kernel::new(0,"), "1 to 1024"]);
    assert_refused(launch(Kernel::new(6, |group, _| _ = group.shuffle_xor(group.index(), 2))), -1, &["mask 2"]);
    assert_refused(
        launch(Kernel::new(1, |group, _| _ = group.shared::<u32>(0))),
        -1,
        &[line_with!("shared::<u32>(0)"), "empty"],
    );
    assert_refused(
        launch(Kernel::new(1, |_, _| _ = Local::<u32>::new(usize::MAX))),
        -1,
        &[line_with!("new(usize::MAX)"), "limit"],
    );

    #[derive(Clone, Copy, Struct)]
    #[repr(C, packed)]
    struct Packed(u8, u32);
    assert_refused(
        Function::map(|packed: Val<Packed>| packed.1).run(executor, &[Packed(1, 2)]),
        -1,
        &["Packed` is packed"],
    );
    #[derive(Clone, Copy, Struct)]
    #[repr(C, packed)]
    struct Pair(u32, u32);
    assert_refused(Function::map(|pair: Val<Pair>| pair).run(executor, &[Pair(1, 2)]), -1, &["Pair` is packed"]);
    assert_refused(Function::map(|_: Val<u32>| ()).run(executor, &[1]), -1, &["holds no numbers"]);
    Ok(())
}

fn arguments_that_do_not_fit(executor: &Executor) -> Result<()> {
    let add = Function::map(|(a, b): (Val<u32>, Val<u32>)| a + b);
    assert_refused(add.run(executor, (&[1, 2, 3], &[1, 2])), -1, &["has 3", "has 2"]);
    let mut untouched = [7; 2];
    assert_refused(add.run_into(executor, (&[1], &[1]), &mut untouched), -1, &["has 2", "1 results"]);
    assert_eq!(untouched, [7; 2]);

    let copy = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<u32>| image.at(x, y));
    assert_refused(copy.run(executor, Grid::new(&[0; 7], 2)), -1, &["7 elements", "rows of 2"]);
    assert_refused(copy.run(executor, Grid::new(&[0; 7], 0)), -1, &["rows of 0"]);
    assert_eq!(copy.run(executor, Grid::new(&[], 0))?, [0u32; 0]);

    let mut foreign = Buffer::from_slice(&executor.reopen()?, &[1u32])?;
    assert_refused(add.run(executor, (&[1], &foreign)), -3, &["another"]);
    assert_refused(foreign.copy_from_slice(&[1, 2]), -1, &["1 elements", "2"]);
    Ok(())
}

on!(values_that_escape: serial, webgpu);
everywhere!(kernels_that_break_a_rule, arguments_that_do_not_fit);

#[test]
fn a_closure_that_panics_or_nests_leaves_tracing_whole() -> Result<()> {
    let session = Session::on(&Device::cpu())?;
    let outer = Function::map(|x: Val<u32>| {
        assert!(
            std::panic::catch_unwind(|| Function::<u32, u32>::map(|_: Val<u32>| -> Val<u32> {
                panic!("the user's own")
            }))
            .is_err()
        );
        x + Function::map(|y: Val<u32>| y * 3).run(&session, &[5]).unwrap()[0]
    });
    assert_eq!(outer.run(&session, &[1])?, [16]);
    Ok(())
}
