//! Requests past each kind of limit, under a cap on memory and time; threads with small stacks; and forks.
#![allow(unsafe_code)]

use anylane::curve::bls12_381::{Fr, G1Affine};
use anylane::fhe::{Ntt, tfhe};
use anylane::kernel::{Function, Seq, Subroutine, Table, Val, when};
use anylane::onnx::Model;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::zk::{self, Fft};

use crate::support::{Executor, allocated_bytes, assert_refused, stand_in};

on!(a_small_stack: serial, haswell, icelake, neon, simulator, webgpu, opencl, cuda, onnx);
on!(a_gpu_is_refused_after_a_fork: cuda);

/// Whether this is the test's own process, which it is given if not.
fn is_alone() -> bool {
    stand_in::case().is_some() || {
        stand_in::rerun(0, &[("MALLOC_ARENA_MAX", "2")]);
        false
    }
}

fn nested(depth: u32, x: Val<u32>) -> Val<u32> {
    if depth == 0 { x } else { when(x.gt(depth), || nested(depth - 1, x / 3) + 1).otherwise(|| x) }
}

fn endless(x: Val<u32>) -> Val<u32> {
    Seq::range(0u32, x).fold(x, |x, _| endless(x))
}

#[test]
fn what_is_too_large_is_refused_quickly() -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    for (resource, cap) in [(libc::RLIMIT_DATA, 1 << 30), (libc::RLIMIT_CPU, 60)] {
        // SAFETY: the pointer is to a temporary.
        assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: cap, rlim_max: cap }) }, 0);
    }
    let (session, terabyte) = (Session::builder().device(&Device::cpu()).threads(1).open()?, 1usize << 40);
    assert_refused(
        Tensor::zeros(&session, &[1 << 32, 1 << 32], DType::F32),
        -2,
        &["more elements than can be counted"],
    );
    assert_refused(Tensor::zeros(&session, &[1; 65], DType::F32), -2, &["65 axes", "64"]);
    assert_refused(Tensor::ones(&session, &[terabyte], DType::U8), -6, &["cannot allocate"]);
    assert_refused(Buffer::<u8>::zeros(&session, terabyte), -6, &["1099511627776 bytes"]);
    let column = Tensor::ones(&session, &[1 << 19, 1], DType::F32)?;
    assert_refused(column.matmul(&column.reshape(&[1, 1 << 19])?), -6, &["cannot allocate"]);
    let wide = Function::generate(|_: Val<()>, index| [index; 64]);
    assert_refused(wide.run(&session, u32::MAX as usize), -6, &["cannot allocate"]);
    assert_refused(Fft::<Fr>::new(&session, 1 << 31), -2, &["limit of 1073741824"]);
    assert!(Ntt::new(&session, 1 << 40, 12289).unwrap_err().to_string().contains("131072"));

    let long = |steps: u32| Function::map(move |x: Val<u32>| (1..=steps / 2).fold(x, |x, step| (x * 3) ^ step));
    assert_refused(long(10_000_000).run(&session, &[1]), -2, &["limit of 1048576 operations"]);
    assert_eq!(long(200_000).run(&session, &[1])?, [(1..=100_000).fold(1u32, |x, step| x.wrapping_mul(3) ^ step)]);
    assert_refused(Function::map(|x| nested(1_000_000, x)).run(&session, &[1]), -2, &["limit of 100"]);
    assert_refused(Function::map(endless).run(&session, &[1]), -2, &["limit of 100"]);
    assert_eq!(Function::map(|x| nested(90, x)).run(&session, &[1000])?, [40]);
    // Each is traced before the next calls it, so tracing never goes deep.
    let chain = Function::map(|x: Val<u32>| {
        let first = Subroutine::new(|x: Val<u32>| Seq::range(0u32, x).fold(x, |x, _| x * x + 1));
        let link = |(inner, x): (Subroutine<_, _>, _), _| {
            let x = inner.call(x);
            (Subroutine::new(move |x: Val<u32>| Seq::range(0u32, x).fold(x, |x, _| inner.call(x))), x)
        };
        (0..300).fold((first, x), link).1
    });
    assert_refused(chain.run(&session, &[0]), -2, &["limit of 100"]);
    // Each calls the one before twice, so the last stands for 2^60 operations, which are not put in line.
    let first = Subroutine::new(|x: Val<u32>| Seq::range(0u32, x).fold(x, |x, _| x * x + 1));
    let last = (0..60).fold(first, |inner, _| Subroutine::new(move |x: Val<u32>| inner.call(inner.call(x))));
    let rarely = Function::map(|x: Val<u32>| when(x.gt(5), || last.call(x)).otherwise(|| x));
    assert_eq!(rarely.run(&session, &[1])?, [1]);

    // Each file claims a terabyte.
    let directory = tempfile::tempdir().unwrap();
    let file = |bytes: &[&[u8]]| {
        let path = directory.path().join("file");
        std::fs::write(&path, bytes.concat()).map(|()| path).unwrap()
    };
    let header = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({terabyte},), }}\n");
    let npy = file(&[b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes(), header.as_bytes()]);
    assert_refused(Tensor::load_npy(&session, npy), -11, &["1099511627776"]);
    assert_refused(anylane::tensor::load_safetensors(&session, file(&[&(1u64 << 40).to_le_bytes(), b"{}"])), -11, &[]);
    assert_refused(Model::load(&session, file(&[b"\x3a\x80\x80\x80\x80\x80\x20"])), -11, &[]);
    assert!(tfhe::Circuit::load(file(&[format!("{terabyte} {terabyte}\n1 1\n1 1\n").as_bytes()])).is_err());
    Ok(())
}

#[test]
fn a_growing_tensor_leaves_little_behind() -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    let (session, before) = (Session::on(&Device::cpu())?, allocated_bytes());
    let row = Tensor::ones(&session, &[1, 4096], DType::F32)?;
    drop((1..1000).try_fold(row.clone(), |rows, _| Tensor::concat(&[&rows, &row], 0))?);
    let kept = allocated_bytes().saturating_sub(before);
    assert!(kept < 128 << 20, "{kept} bytes stay, after 32 MiB were live");
    Ok(())
}

#[test]
fn the_cache_of_kernels_is_bounded_in_bytes() -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    let (session, before) = (Session::on(&Device::cpu())?, allocated_bytes());
    let indices = Tensor::from_slice(&session, &[0u32, 16_383], &[2])?;
    for first in 0..2000u32 {
        let entries: Vec<u32> = (first..first + 16_384).collect();
        let found = indices.map(|index: Val<u32>| Table::new(&entries).read(index))?;
        assert_eq!(found.to_vec::<u32>()?, [first, first + 16_383]);
    }
    let kept = allocated_bytes().saturating_sub(before);
    assert!(kept < 100 << 20, "{kept} bytes stay");
    Ok(())
}

/// Work of several families, large enough to be shared among threads where it is on the CPU.
fn work(session: &Session) -> Result<()> {
    let len = if session.device().backend() == Backend::Cpu { 1 << 14 } else { 4 };
    let cosines = Function::map(|x: Val<f32>| x.cos().exp()).run(session, &vec![0.0; 64 * len])?;
    assert!(cosines.iter().all(|value| (value - std::f32::consts::E).abs() < 1e-5));
    let ones = Tensor::ones(session, &[len.isqrt() * 2; 2], DType::F32)?;
    assert_eq!(ones.matmul(&ones)?.to_vec::<f32>()?, vec![(len.isqrt() * 2) as f32; 4 * len]);
    let mut values = vec![Fr::ONE; len];
    Fft::new(session, len)?.forward(&mut values)?;
    assert_eq!(values[..2], [Fr::from(len as u64), Fr::ZERO]);
    if session.device().backend() == Backend::Cpu {
        let sum = zk::msm(session, &vec![G1Affine::generator(); len], &vec![-Fr::ONE; len])?;
        assert_eq!(sum, (G1Affine::generator() * -values[0]).to_affine());
    }
    Ok(())
}

fn a_small_stack(executor: &Executor) -> Result<()> {
    let (builder, thread) = (executor.builder().threads(1), std::thread::Builder::new().stack_size(128 << 10));
    thread.spawn(move || work(&builder.open()?)).unwrap().join().unwrap()
}

/// Runs `test` in a fork of this process, and gives up on it after a minute.
fn in_a_fork(test: impl FnOnce() -> Result<()>) {
    // SAFETY: the child runs only the test, and leaves without returning; the pointer is to a local.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(60);
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test().unwrap())).is_err().into());
        }
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

#[test]
fn the_cpu_works_after_a_fork() -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    let cpu = || Session::builder().device(&Device::cpu());
    let sessions = [cpu().open()?, cpu().threads(2).open()?];
    sessions.iter().try_for_each(work)?;
    in_a_fork(|| {
        let (shared, own) = (cpu().open()?, cpu().threads(2).open()?);
        assert_eq!([&sessions[0], &sessions[1], &shared, &own].map(Session::threads), [1, 1, 1, 2]);
        sessions.iter().chain([&shared, &own]).try_for_each(work)
    });
    Ok(())
}

fn a_gpu_is_refused_after_a_fork(executor: &Executor) -> Result<()> {
    in_a_fork(|| {
        assert_refused(Buffer::<u32>::zeros(executor, 1), -5, &["cuda:0", "fork"]);
        assert_refused(executor.reopen(), -5, &["cuda:0", "fork"]);
        Ok(())
    });
    executor.sync()
}
