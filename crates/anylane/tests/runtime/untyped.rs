//! The untyped kernel: built from layouts at run time, checked at each launch, and stored as bytes.

use anylane::ErrorKind;
use anylane::kernel::{Function, Input, Kernel, Local, Output, Seq, Subroutine, Table, Target, Val, when};
use anylane::prelude::*;
use anylane_kernel::ir::{Field, Layout, Op, Overrun, Type};
use anylane_kernel::trace;
use anylane_runtime::internal::{Argument, List, UntypedKernel, Wrapper};
use bytemuck::{cast_slice, cast_slice_mut};
use sha2::{Digest, Sha256};

use crate::support::{Executor, Random, assert_refused};

/// Two words.
fn pair() -> Layout {
    Layout { size: 8, fields: [0, 4].map(|offset| Field { offset, bytes: 4, ty: Type::U32 }).into() }
}

fn swap() -> UntypedKernel {
    UntypedKernel::trace(None, &[(pair(), false), (pair(), true)], |arguments| {
        let (index, site) = (trace::global_index(), std::panic::Location::caller());
        let fields = trace::load(arguments[0], index, site, Overrun::Fault);
        trace::store(arguments[1], index, &[fields[1], fields[0]], site);
    })
}

fn launches_are_checked(executor: &Executor) -> Result<()> {
    let (pair, word) = (pair(), Layout::scalar(Type::U64));
    let (from, mut to) = ([1u32, 2, 3, 4, 5], [0u32; 4]);
    let (whole, shifted) = (cast_slice(&from[..4]), &cast_slice(&from)[1..17]);
    for kernel in [swap(), UntypedKernel::from_bytes(&swap().to_bytes()?)?] {
        let launch = |arguments: Vec<Argument<'_>>| kernel.launch(executor, 2, &List::from_iter(arguments), &[]);
        assert_refused(launch(vec![Argument::host(whole, &pair)]), -1, &["declares 2 arguments", "given 1"]);
        let read_only = vec![Argument::host(whole, &pair), Argument::host(whole, &pair)];
        assert_refused(launch(read_only), -1, &["argument 2 is read-only"]);
        let mut from = |input| launch(vec![input, Argument::host_mut(cast_slice_mut(&mut to), &pair)]);
        assert_refused(from(Argument::host(whole, &word)), -1, &["argument 1 has another layout"]);
        assert_refused(from(Argument::host(shifted, &pair)), -1, &["argument 1 does not start on the boundary"]);
        from(Argument::host(whole, &pair))?;
        assert_eq!(std::mem::take(&mut to), [2, 1, 4, 3]);
    }
    Ok(())
}

everywhere!(launches_are_checked);

#[test]
fn a_wrapper_of_other_types_is_refused() -> Result<()> {
    let (session, wide) = (Session::on(&Device::cpu())?, Function::map(|x: Val<u8>| [x.cast::<u32>(); 64]));
    assert_refused(Function::<u8, u8>::wrap(wide.untyped().clone()).run(&session, &[1]), -1, &["another layout"]);
    let scale = Function::map_with(|factor: Val<u32>, x: Val<u32>| x * factor);
    assert_refused(Function::<u32, u32>::wrap(scale.untyped().clone()).run(&session, &[1]), -1, &["configuration"]);
    let overlapping = Layout { size: 4, ..pair() };
    assert_refused(UntypedKernel::trace(None, &[(overlapping, true)], |_| ()).to_bytes(), -1, &["impossible layout"]);
    Ok(())
}

/// Kernels from words to words.
fn varied_kernels() -> [UntypedKernel; 3] {
    let function = Function::map(|x: Val<u32>| {
        let root = Table::new(&[3u32, 1, 4, 1]).read(x % 4) + x.cast::<f32>().sqrt().cast::<u32>();
        when(x.gt(5), || root / x).otherwise(|| root.cast::<u64>().rotate_left(x).cast::<u32>())
    });
    let looping = Function::map(|x: Val<u32>| {
        let (cells, step) = (Local::<u32>::new(4), Subroutine::new(|x: Val<u32>| x * x + 1));
        cells.write(x & 3, x);
        Seq::range(0u32, x).fold(cells.read(1u32), |sum, turn| step.call(sum + turn))
    });
    let kernel = Kernel::new(4, |group, (from, to): (Input<u32>, Output<u32>)| {
        let shared = group.shared::<u32>(4);
        shared.write(group.local_index(), from.read(group.global_index()));
        group.barrier();
        to.fetch_add(group.global_index(), shared.read(group.local_index() ^ 1));
    });
    [function.untyped(), looping.untyped(), kernel.untyped()].map(Clone::clone)
}

#[test]
fn stored_bytes_are_not_trusted() -> Result<()> {
    let (session, word, mut random) = (Session::on(&Device::cpu())?, Layout::scalar(Type::U32), Random::new(16));
    let run = |kernel: &UntypedKernel| {
        // The kernel is given only the middle of each array.
        let (from, mut to) = (Vec::from_iter(0..48u32), [7u32; 48]);
        let arguments = [
            Argument::host(cast_slice(&from[..16]), &word),
            Argument::host_mut(cast_slice_mut(&mut to[16..32]), &word),
        ];
        let outcome = kernel.launch(&session, 16, &List::from_iter(arguments), &[]);
        assert_eq!([&to[..16], &to[32..]], [[7; 16]; 2]);
        outcome.map(|()| to)
    };
    for kernel in varied_kernels() {
        let (bytes, mut loaded) = (kernel.to_bytes()?, 0);
        assert_eq!(run(&UntypedKernel::from_bytes(&bytes)?)?, run(&kernel)?);
        (0..bytes.len()).for_each(|len| assert_refused(UntypedKernel::from_bytes(&bytes[..len]), -11, &[]));
        for _ in 0..5000 {
            let mut damaged = random.damage(&bytes[..bytes.len() - 32]);
            damaged.extend(Sha256::digest(&damaged));
            match UntypedKernel::from_bytes(&damaged) {
                Ok(kernel) => {
                    // A changed loop may never end, as any kernel's may, so that is only printed.
                    let outcome = match kernel.program()?.any(|step| matches!(step.op, Op::Loop(_))) {
                        true => [Target::Ptx, Target::OpenCl, Target::Wgsl]
                            .into_iter()
                            .try_for_each(|to| kernel.source(to).map(drop)),
                        false => run(&kernel).map(drop),
                    };
                    assert!(outcome.err().is_none_or(|error| error.kind() != ErrorKind::Internal));
                    loaded += 1;
                }
                Err(error) => assert_eq!(error.code(), -11, "{error}"),
            }
        }
        assert!(loaded > 25, "only {loaded} were run");
    }
    Ok(())
}
