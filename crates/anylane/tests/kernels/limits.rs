//! Launches beyond a device's limits are split, or refused by name.

use std::sync::Mutex;

use anylane::kernel::{Function, Input, Kernel, Local, Output, Seq, Table, Target, Val};
use anylane::prelude::*;
use anylane_runtime::internal::{FaultPlan, Restrictions, restricted};

use crate::support::{Executor, assert_refused, assert_same};

fn more_groups_than_an_axis_holds(executor: &Executor) -> Result<()> {
    let values: Vec<u32> = (0..(1 << 24) + 1).collect();
    assert_same(&Function::map(|x: Val<u32>| x + 1).run(executor, &values)?, 1..(1 << 24) + 2);
    Ok(())
}
on!(more_groups_than_an_axis_holds: serial, haswell, skylake, neon, simulator, webgpu, opencl, cuda);

/// An 8K picture of four floats a pixel is 506 MiB, and WebGPU promises bindings of 128.
fn more_bytes_than_a_binding_holds(executor: &Executor) -> Result<()> {
    let function = Function::generate(|width: Val<u32>, index| [index % width, index / width, index, !index]);
    let expected = (0..4320).flat_map(|y| (0..7680).map(move |x| [x, y, y * 7680 + x, !(y * 7680 + x)]));
    assert_same(&function.run_with(executor, 7680 * 4320, &7680)?, expected);
    Ok(())
}
on!(more_bytes_than_a_binding_holds: skylake, webgpu, opencl);

fn a_copy_that_threads_share(executor: &Executor) -> Result<()> {
    let (session, len) = (executor.builder().threads(3).open()?, (5 << 20) + 3);
    let mut buffer = Buffer::from_slice(&session, &vec![7; len as usize])?;
    buffer.copy_from_slice(&(0..len).collect::<Vec<u32>>())?;
    assert_same(&buffer.to_vec()?, 0..len);
    Ok(())
}
on!(a_copy_that_threads_share: cuda, rocm);

/// The dispatches for `len` invocations of a loop that could take 256 turns, and takes none.
fn dispatches<T: anylane::kernel::Element>(
    executor: &Executor,
    len: usize,
    turn: fn(Val<T>) -> Val<T>,
) -> Result<usize> {
    let plan: &Mutex<FaultPlan> = Box::leak(Box::default());
    let session = restricted(executor.builder(), Restrictions { faults: Some(plan), ..Default::default() }).open()?;
    let function = Function::map_with(|turns: Val<u32>, x: Val<T>| Seq::range(0u32, turns).fold(x, |x, _| turn(x)));
    function.run_with(&session, &Buffer::zeros(&session, len)?, &0)?;
    Ok(plan.lock().unwrap().calls.iter().filter(|&&call| call == "dispatch").count())
}

fn a_long_launch_is_split_for_the_watchdog(executor: &Executor) -> Result<()> {
    let many = |x: Val<u32>| Seq::range(0u32, 1u32 << 20).fold(x, |x, turn| x * x + turn);
    assert_eq!(dispatches(executor, 3 << 16, many)?, if executor.device().backend() == Backend::Rocm { 3 } else { 24 });
    Ok(())
}
on!(a_long_launch_is_split_for_the_watchdog: rocm, webgpu);

/// A product of eight words counts as 256 operations elsewhere, for which one dispatch would do.
fn a_field_costs_more_without_wide_products(executor: &Executor) -> Result<()> {
    assert!(dispatches::<anylane::curve::bn254::Fr>(executor, 1 << 17, |x| x * (x + x))? >= 4);
    Ok(())
}
on!(a_field_costs_more_without_wide_products: webgpu);

fn a_long_loop_and_a_long_table(executor: &Executor) -> Result<()> {
    let iterated = Function::map(|turns: Val<u32>| Seq::range(0u32, turns).fold(turns, |x, turn| x * 3 + turn));
    assert_eq!(
        iterated.run(executor, &[70_000])?,
        [(0..70_000).fold(70_000u32, |x, turn| x.wrapping_mul(3).wrapping_add(turn))]
    );
    let squares = Function::map(|index: Val<u32>| Table::new(&Vec::from_iter((0..3000u32).map(|n| n * n))).read(index));
    assert_eq!(squares.run(executor, &[1, 1023, 1024, 2999])?, [1u32, 1023, 1024, 2999].map(|n| n * n));
    Ok(())
}
everywhere!(a_long_loop_and_a_long_table);

/// Metal gives a kernel 31 arguments in workgroup memory.
fn many_scalars_in_workgroup_memory(executor: &Executor) -> Result<()> {
    let kernel = Kernel::new(2, |group, rows: Output<[u32; 40]>| {
        let (shared, own) = (group.shared::<[u32; 40]>(2), group.local_index());
        shared.write(own, rows.read(own));
        group.barrier();
        rows.write(own, shared.read(1 - own));
    });
    let given = [0, 100].map(|first| std::array::from_fn(|index| first + index as u32));
    let mut rows = given;
    kernel.launch(executor, 1, &mut rows)?;
    assert_eq!(rows, [given[1], given[0]]);
    assert_eq!(kernel.source(Target::Wgsl)?.matches("var<workgroup>").count(), 1);
    assert!(kernel.source(Target::Msl)?.matches("threadgroup ").count() < 4);
    Ok(())
}
on!(many_scalars_in_workgroup_memory: webgpu);

/// Outputs of this size are stored past the caches, where their alignment allows.
fn streamed_stores(executor: &Executor) -> Result<()> {
    let (len, function) = (3_000_001, Function::generate(|_: Val<()>, index| [index, index + 1, index + 2]));
    let mut buffer = Buffer::zeros(executor, len)?;
    function.run_into(executor, len, &mut buffer)?;
    assert_same(&buffer.to_vec()?, (0..len as u32).map(|index| [index, index + 1, index + 2]));
    Ok(())
}
on!(streamed_stores: haswell, skylake, neon);

fn pieces_of_every_kind(executor: &Executor) -> Result<()> {
    let session = executor.shrunk(4096, 1000)?;
    let function = Function::for_each_index(|_: Val<()>, index, (bytes, table): (Input<[u8; 3]>, Input<u32>)| {
        let pixel = bytes.read(index);
        (pixel.y, table.read(index % 2) + index + bytes.len())
    });
    let bytes: Vec<[u8; 3]> = (0..5001).map(|index| [0, index as u8, 0]).collect();
    let on_host = function.run(&session, (&bytes, &[10, 20]))?;
    let resident = function.run(&session, (&Buffer::from_slice(&session, &bytes)?, &[10, 20]))?;
    assert_same(&on_host.0, (0..5001).map(|index| index as u8));
    assert_same(&on_host.1, (0..5001).map(|index| 10 + index % 2 * 10 + index + 5001));
    assert_eq!(on_host, (resident.0.to_vec()?, resident.1.to_vec()?));
    assert_eq!(session.stats().launches(), 2);

    let session = executor.shrunk(1 << 20, 300)?;
    let kernel = Kernel::new(3, |group, (short, own, each): (Input<u32>, Output<u32>, Output<u32>)| {
        let index = group.global_index();
        own.write(index, own.read(index) + short.read_or_zero(index) + group.index());
        each.fetch_add(group.index(), group.count());
    });
    let (mut own, mut each) = (vec![1; 3000], vec![2; 1000]);
    kernel.launch(&session, 1000, (&Buffer::from_slice(&session, &[5; 10])?, &mut own, &mut each))?;
    assert_same(&own, (0..3000).map(|index| 1 + if index < 10 { 5 } else { 0 } + index / 3));
    assert_same(&each, [3002; 1000]);
    Ok(())
}

fn what_cannot_be_split_names_the_limit(executor: &Executor) -> Result<()> {
    let session = executor.shrunk(4096, 1000)?;
    let reverse =
        Function::for_each_index(|_: Val<()>, index, values: Input<u32>| values.read(values.len() - 1 - index));
    assert_refused(reverse.run(&session, &[0; 1025]), -2, &["4100 bytes", "4096 bytes"]);
    assert_eq!(reverse.run(&session, &[7; 1024])?, [7; 1024]);

    assert_refused(Function::generate(|_: Val<()>, index| index).run(executor, usize::MAX), -2, &["4294967295"]);
    assert_refused(Kernel::new(256, |_, _: Output<u32>| ()).launch(executor, 1 << 24, &mut [0]), -2, &["4294967295"]);
    assert_refused(Buffer::<u64>::zeros(executor, usize::MAX / 4), -2, &["limit"]);
    let refused = Buffer::<u8>::zeros(executor, 1 << 60).unwrap_err();
    assert_eq!(refused.category(), anylane::ErrorCategory::Resource);
    assert_eq!(Function::map(|x: Val<f32>| x).run(executor, &[])?, [0.0; 0]);
    Ok(())
}

everywhere!(pieces_of_every_kind, what_cannot_be_split_names_the_limit);

fn too_much_workgroup_memory(executor: &Executor) -> Result<()> {
    let kernel = Kernel::new(1, |group, output: Output<u32>| {
        (0..20).for_each(|index| output.write(index, group.shared::<u32>(16_384).read(0)))
    });
    assert_refused(kernel.launch(executor, 1, &mut [0; 20]), -2, &["1310720 bytes of workgroup memory"]);
    Ok(())
}
on!(too_much_workgroup_memory: simulator, webgpu, cuda, rocm);

/// The one is more than a kernel's parameters hold, and 256 of the other are more than a thread's stack does.
fn a_large_configuration_and_a_large_local_array(executor: &Executor) -> Result<()> {
    let function = Function::generate(|config: Val<[u64; 400]>, index| {
        let own = Local::<u64>::new(8192);
        own.write(index * 31, config[399]);
        own.read(index * 31) + own.read(index * 7 + 1) + config[1]
    });
    let config = std::array::from_fn(|index| (index as u64) << 30);
    assert_same(&function.run_with(executor, 260, &config)?, [400 << 30; 260]);
    Ok(())
}
on!(a_large_configuration_and_a_large_local_array: simulator, opencl, opencl_core, cuda, rocm);
