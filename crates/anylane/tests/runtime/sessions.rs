//! Choosing, sharing, switching and closing sessions, and what they count.

use std::process::Command;
use std::time::{Duration, Instant};

use anylane::Executor::{Device as Gpu, Interpreter, MachineCode, Simulator};
use anylane::kernel::{Function, Val};
use anylane::prelude::*;

use crate::support::{Executor, allocated_bytes, assert_refused, assert_same};

fn work_runs_where_it_was_asked_to(executor: &Executor) -> Result<()> {
    Function::map(|x: Val<u32>| x + 1).run(executor, &[1])?;
    let expected = match executor.device().backend() {
        Backend::Cpu
            if executor.capabilities().has(Capabilities::HASWELL | Capabilities::SKYLAKE | Capabilities::NEON) =>
        {
            MachineCode
        }
        Backend::Cpu => Interpreter,
        Backend::Simulator => Simulator,
        _ => Gpu,
    };
    let stats = executor.stats();
    assert_eq!((stats.last_executor(), stats.launches_on(expected), stats.launches()), (Some(expected), 1, 1));
    let moved = if executor.device().backend() == Backend::Cpu { 0 } else { 4 };
    assert_eq!((stats.bytes_uploaded(), stats.bytes_downloaded()), (moved, moved));
    assert!(executor.free_memory() <= executor.total_memory());
    Ok(())
}

fn frames_compile_allocate_and_read_nothing(executor: &Executor) -> Result<()> {
    let step = Function::map_with(|frame: Val<u32>, x: Val<u32>| x + frame);
    let (mut now, mut next) = (Buffer::<u32>::zeros(executor, 100)?, Buffer::zeros(executor, 100)?);
    for frame in 0..1000 {
        step.run_with_into(executor, &now, &frame, &mut next)?;
        std::mem::swap(&mut now, &mut next);
    }
    let stats = executor.stats();
    assert_eq!(
        [stats.compilations(), stats.allocations(), stats.bytes_downloaded(), stats.launches()],
        [1, 2, 0, 1000]
    );
    assert_same(&now.to_vec()?, [499_500; 100]);
    Ok(())
}

fn buffers_outlive_their_session(executor: &Executor) -> Result<()> {
    let mut session = executor.reopen()?;
    let (buffer, negate) = (Buffer::from_slice(&session, &[1, 2])?, Function::map(|x: Val<i32>| -x));
    session.set_backend(Backend::Simulator)?;
    assert_refused(negate.run(&session, &buffer), -3, &["simulator:0"]);
    session.close()?;
    let moved = std::thread::spawn(move || negate.run(buffer.session(), &buffer)?.try_clone()?.to_vec());
    assert_eq!(moved.join().unwrap()?, [-1, -2]);
    Ok(())
}

fn threads_share_a_session(executor: &Executor) -> Result<()> {
    let (scale, session) = (Function::map_with(|factor: Val<u32>, x: Val<u32>| x * factor), &**executor);
    let values: Vec<u32> = (0..100_000).collect();
    std::thread::scope(|scope| {
        for factor in 0..8 {
            let (scale, values) = (&scale, &values);
            scope.spawn(move || {
                (0..5).for_each(|_| {
                    assert_same(&scale.run_with(session, values, &factor).unwrap(), values.iter().map(|x| x * factor))
                })
            });
        }
    });
    assert_eq!((executor.stats().compilations(), executor.stats().launches()), (1, 40));
    Ok(())
}

/// The bytes of this process that are in memory.
fn resident_bytes() -> Option<usize> {
    Some(std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse::<usize>().ok()? * 4096)
}

/// For `ANYLANE_SOAK_SECONDS`, and alone in its process, since it watches the memory of that.
fn eight_threads_for_a_while(executor: &Executor) -> Result<()> {
    let (Ok(seconds), Some(_)) = (std::env::var("ANYLANE_SOAK_SECONDS"), resident_bytes()) else {
        crate::support::skip("soak", "ANYLANE_SOAK_SECONDS is not set, or this is not Linux");
        return Ok(());
    };
    let (session, scale) = (&**executor, Function::map_with(|factor: Val<u32>, x: Val<u32>| x * factor));
    let work = |thread: u32, end: Instant| {
        for turn in (0..).take_while(|_| Instant::now() < end) {
            let values: Vec<u32> = (0..1 + turn % 50 * 97).collect();
            let mut scaled = scale.run_with(session, &Buffer::from_slice(session, &values)?, &thread)?;
            if turn % 100 == 0 {
                scaled = Function::map(|x: Val<u32>| x).run(session, &scaled)?;
            }
            assert_same(&scaled.to_vec()?, values.iter().map(|x| x * thread));
        }
        Ok(())
    };
    // The first third fills the pools and the allocator's arenas.
    let third = Duration::from_secs(seconds.parse().unwrap()) / 3;
    let marks = [(); 3].map(|()| {
        let end = Instant::now() + third;
        let outcomes = std::thread::scope(|scope| {
            [0, 1, 2, 3, 4, 5, 6, 7].map(|thread| scope.spawn(move || work(thread, end))).map(|thread| thread.join())
        });
        outcomes.into_iter().for_each(|outcome: std::thread::Result<Result<()>>| outcome.unwrap().unwrap());
        // A new kernel makes the session forget those that were dropped.
        Function::map(|x: Val<u32>| x).run(session, &[0]).unwrap();
        [resident_bytes().unwrap(), allocated_bytes()]
    });
    let (device, launches) = (executor.device(), executor.stats().launches());
    println!("{device}: {launches} launches; {marks:?} bytes resident and allocated");
    // A leak grows in every third, while a driver's pool may take a single late step.
    let growth = |of: usize| marks.windows(2).map(|pair| pair[1][of].saturating_sub(pair[0][of])).min().unwrap();
    // Pages stay resident in the allocator's arenas, so that bound is the looser one.
    assert!(growth(0) <= marks[0][0] / 20 + (2 << 20) && growth(1) <= 1 << 19, "{marks:?}");
    Ok(())
}

on!(eight_threads_for_a_while: haswell, webgpu, opencl, cuda);

everywhere!(
    work_runs_where_it_was_asked_to,
    frames_compile_allocate_and_read_nothing,
    buffers_outlive_their_session,
    threads_share_a_session
);

#[test]
fn names_parse() -> Result<()> {
    for &backend in Backend::ALL {
        assert_eq!(backend.to_string().to_uppercase().parse::<Backend>()?, backend);
    }
    assert_eq!(["Dawn".parse::<Backend>()?, "hip".parse()?], [Backend::WebGpu, Backend::Rocm]);
    assert_eq!(" CPU:0".parse::<Device>()?, Device::cpu());
    assert_refused("gpu".parse::<Backend>(), -1, &["\"gpu\"", "webgpu"]);
    assert_refused("cpu:first".parse::<Device>(), -1, &["\"first\""]);
    assert_refused("cpu:1".parse::<Device>(), -1, &["cpu:1", "cpu:0"]);
    assert!(Device::all().iter().all(|device| !matches!(device.backend(), Backend::Simulator | Backend::Onnx)));
    Ok(())
}

#[test]
fn each_listed_device_works_or_says_why_not() {
    if crate::support::stand_in::case().is_none() {
        return crate::support::stand_in::rerun(0, &[]);
    }
    for device in Device::all() {
        match Session::on(&device) {
            Ok(session) => assert_eq!(Function::map(|x: Val<u32>| x * 77).run(&session, &[2]).unwrap(), [154]),
            Err(error) if error.message().contains("cuts long loops short") => assert!(device.is_software()),
            refused => assert_refused(refused, -5, &["LLVM would crash"]),
        }
    }
}

#[test]
fn options() -> Result<()> {
    let cpu = || Session::builder().device(&Device::cpu());
    assert_refused(cpu().threads(0).open(), -1, &["threads"]);
    assert_eq!(cpu().capabilities(Capabilities::GPUS).open()?.capabilities(), Capabilities::SERIAL);
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(cpu().threads(4096).open()?.threads(), 64.max(2 * cores));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    let (own, callers) = (cpu().threads(3).open()?, cpu().open()?);
    assert_eq!(pool.install(|| (own.threads(), callers.threads())), (3, 5));

    let mut session = cpu().open()?;
    let absent = if cfg!(target_os = "macos") { Backend::Rocm } else { Backend::Metal };
    assert_refused(session.set_backend(absent), -5, &[&absent.to_string()]);
    assert_eq!(session.device(), &Device::cpu());
    let (cpu, guard) = (Device::cpu(), Device::cpu().configure_thread(Capabilities::ANY));
    assert!(
        cpu.capabilities_detected().contains(guard.capabilities())
            && guard.capabilities().contains(cpu.capabilities_enabled())
    );
    assert_eq!(cpu.capabilities_enabled(), cpu.capabilities_detected() & cpu.capabilities_compiled());
    Ok(())
}

/// Variables belong to the whole process, so each case runs in a copy of this test, which prints what it opens.
#[test]
fn the_environment() {
    const CHILD: &str = "ANYLANE_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let on_simulator = Session::builder().backend(Backend::Simulator).threads(3);
        for (label, opened) in
            [("auto", Session::auto()), ("builder", on_simulator.open()), ("named", Session::on(&Device::cpu()))]
        {
            let shown = opened.map(|session| {
                (
                    session.device().to_string(),
                    session.capabilities().to_string(),
                    session.threads(),
                    session.device().is_software(),
                )
            });
            println!(
                "{label} {}",
                shown.map_or_else(
                    |error| error.to_string(),
                    |(device, set, threads, software)| format!("{device} [{set}] {threads} {software}")
                )
            );
        }
        return;
    }
    let expect = |variables: &[(&str, &str)], lines: &[&str]| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--exact", "sessions::the_environment", "--nocapture"])
            .env(CHILD, "1")
            .env("ANYLANE_BACKEND", "");
        let output = String::from_utf8(
            command.env("ANYLANE_THREADS", "2").envs(variables.iter().copied()).output().unwrap().stdout,
        )
        .unwrap();
        lines.iter().for_each(|line| assert!(output.contains(line), "{line:?} is not in: {output}"));
    };
    expect(&[], &["builder simulator:0 [serial] 2 true", "2 false\nbuilder"]);
    expect(&[("ANYLANE_BACKEND", "Simulator")], &["auto simulator:0", "named cpu:0"]);
    expect(
        &[("ANYLANE_BACKEND", "CPU:0"), ("ANYLANE_CAPABILITIES", "serial"), ("ANYLANE_THREADS", "8")],
        &["builder cpu:0 [serial] 3", "named cpu:0 [serial] 8"],
    );
    expect(&[("ANYLANE_BACKEND", "cpu:7")], &["auto open: there is no cpu:7", "named cpu:0"]);
    expect(&[("ANYLANE_BACKEND", "tpu")], &["auto open: ANYLANE_BACKEND: \"tpu\" is not a back end"]);
    expect(&[("ANYLANE_THREADS", "many")], &["named open: ANYLANE_THREADS: \"many\""]);
    expect(&[("ANYLANE_CAPABILITIES", "avx9")], &["named open: ANYLANE_CAPABILITIES: \"avx9\""]);
    if cfg!(all(target_os = "linux", feature = "webgpu")) {
        let no_driver = [("VK_ICD_FILENAMES", "/absent.json"), ("VK_DRIVER_FILES", "/absent.json")];
        expect(
            &[&no_driver[..], &[("ANYLANE_BACKEND", "dawn")]].concat(),
            &["auto open: webgpu: found no GPU through Vulkan (libvulkan.so.1"],
        );
    }
}
