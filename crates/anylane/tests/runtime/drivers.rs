//! The CUDA and ROCm host code, on the stand-in: finding the driver, its devices, its memory, and kernels that fault.

use anylane::kernel::{Function, Subroutine, Val};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::{Blas, ErrorCategory, Executor};
use anylane_stand_in::{Control, NAMES};

use crate::support::stand_in::{self, case, spawn};
use crate::support::{assert_refused, assert_same};

fn cuda(ordinal: usize) -> Result<Session> {
    Session::on(&Device::new(Backend::Cuda, ordinal)?)
}

fn double() -> Function<f32, f32> {
    Function::map(|x: Val<f32>| x * 2.0)
}

/// What ran the product of two matrices of ones.
fn multiplier(session: &Session) -> Result<Option<Executor>> {
    let ones = Tensor::ones(session, &[3, 3], DType::F32)?;
    assert_eq!(ones.matmul(&ones)?.to_vec::<f32>()?, [3.0; 9]);
    Ok(session.stats().last_executor())
}

#[test]
fn finding_the_driver() -> Result<()> {
    let no_other_gpu = [("VK_ICD_FILENAMES", "/absent.json"), ("OCL_ICD_VENDORS", "/absent")];
    match case() {
        None => {
            spawn(0, &["libcuda.so.1"], &[]);
            spawn(1, &NAMES, &[("STAND_IN_DEVICES", "")]);
            spawn(2, &NAMES, &[("STAND_IN_DRIVER_VERSION", "11000"), ("STAND_IN_DEVICES", "70")]);
            spawn(5, &NAMES, &[("STAND_IN_DRIVER_VERSION", "10020")]);
            spawn(3, &NAMES, &[("STAND_IN_DEVICES", "61,86")]);
            if Device::count(Backend::Cuda) + Device::count(Backend::Rocm) == 0 {
                spawn(4, &["libcublas.so.12"], &no_other_gpu);
            }
        }
        // Only the versioned file, and so perhaps no cuBLAS.
        Some(0) => {
            assert_eq!(double().run(&cuda(0)?, &[2.0])?, [4.0]);
            assert!(matches!(multiplier(&cuda(0)?)?, Some(Executor::Device | Executor::Blas)));
        }
        Some(1) => assert_refused(cuda(0), -5, &["cuInit failed with CUDA_ERROR_NO_DEVICE"]),
        // The oldest driver takes the PTX, and is not offered a cuBLAS newer than itself.
        Some(2) => {
            assert_eq!(multiplier(&cuda(0)?)?, Some(Executor::Device));
            Control::connect().unwrap().fail_named("cuLinkAddData_v2", 222);
            assert_refused(double().run(&cuda(0)?, &[2.0]), 10_222, &["PTX 6.0", "the driver is for CUDA 11.0"]);
        }
        Some(3) => {
            assert_refused(cuda(0), -5, &["sm_61", "sm_70"]);
            assert!(Device::new(Backend::Cuda, 0)?.capabilities_enabled().is_empty());
            assert_eq!(Session::auto()?.device().to_string(), "cuda:1");
        }
        Some(5) => assert_refused(cuda(0), -5, &["is for CUDA 10.2", "CUDA 11.0 or later"]),
        Some(_) => {
            assert_refused(cuda(0), -5, &["libcuda.so.1 or libcuda.so", "NVIDIA's GPU driver"]);
            assert_refused(Device::new(Backend::Rocm, 0), -5, &["libamdhip64.so", "ROCm"]);
            assert_eq!((Device::all(), Session::auto()?.device()), (vec![Device::cpu()], &Device::cpu()));
        }
    }
    Ok(())
}

#[test]
fn devices() -> Result<()> {
    stand_in::run(Backend::Cuda, |_| {
        let gpus = Device::all().into_iter().filter(|device| matches!(device.backend(), Backend::Cuda | Backend::Rocm));
        let listed: Vec<String> = gpus.map(|device| format!("{device} {}", device.capabilities_enabled())).collect();
        assert_eq!(listed, ["cuda:0 cuda,ampere,ada,hopper", "cuda:1 cuda", "rocm:0 rocm,cdna3", "rocm:1 rocm,cdna5"]);
        assert_refused(Device::new(Backend::Cuda, 2), -1, &["cuda:2"]);

        let (first, second) = (cuda(0)?, cuda(1)?);
        let free = first.free_memory().unwrap();
        let buffer = Buffer::<f32>::zeros(&first, 1 << 20)?;
        assert_eq!((free - first.free_memory().unwrap(), free <= first.total_memory().unwrap()), (4 << 20, true));
        assert_refused(double().run(&second, &buffer), -3, &["cuda:0", "cuda:1"]);
        Ok(())
    })
}

#[test]
fn cublas_is_pedantic_unless_told_otherwise() -> Result<()> {
    stand_in::run(Backend::Cuda, |control| {
        let with = |blas| multiplier(&Session::builder().device(&Device::new(Backend::Cuda, 0)?).blas(blas).open()?);
        assert_eq!((with(Blas::Off)?, control.math_mode()), (Some(Executor::Device), None));
        assert_eq!((multiplier(&cuda(0)?)?, control.math_mode()), (Some(Executor::Blas), Some(2)));
        assert_eq!((with(Blas::Fast)?, control.math_mode()), (Some(Executor::Blas), Some(0)));
        Ok(())
    })
}

#[test]
#[allow(unsafe_code)]
fn the_callers_own_context_stays_current() -> Result<()> {
    stand_in::run(Backend::Cuda, |control| {
        // SAFETY: these are the driver's signatures, and each handle is live.
        unsafe {
            let driver = libloading::Library::new("libcuda.so.1").unwrap();
            let retain = driver.get::<extern "C" fn(&mut usize, i32) -> i32>("cuDevicePrimaryCtxRetain").unwrap();
            let set = driver.get::<extern "C" fn(usize) -> i32>("cuCtxSetCurrent").unwrap();
            let release = driver.get::<extern "C" fn(i32) -> i32>("cuDevicePrimaryCtxRelease_v2").unwrap();
            let (session, mut own) = (cuda(0)?, 0);
            assert_eq!((control.current_context(), retain(&mut own, 1), set(own)), (0, 0, 0));
            multiplier(&session)?;
            drop(session);
            assert_eq!((control.current_context(), set(0), release(1)), (own, 0, 0));
        }
        Ok(())
    })
}

#[test]
fn memory_is_reused_and_running_out_is_survived() -> Result<()> {
    stand_in::run(Backend::Cuda, |control| {
        let session = cuda(0)?;
        drop(Buffer::from_slice(&session, &[7u8; 5000])?);
        control.reset_calls();
        assert_eq!(Buffer::<u8>::zeros(&session, 4900)?.to_vec()?, [0; 4900]);
        assert!(!control.calls().iter().any(|call| call == "cuMemAlloc_v2"));

        // The second block fits only once the pool has given the first one back.
        control.set_memory(24 << 20);
        drop(Buffer::<u8>::zeros(&session, 16 << 20)?);
        let values: Vec<u32> = (0..5 << 20).collect();
        let kept = Buffer::from_slice(&session, &values)?;
        let error = Buffer::<u8>::zeros(&session, 8 << 20).unwrap_err();
        assert_eq!(
            (error.operation(), error.category(), error.code(), error.native_code()),
            ("allocate", ErrorCategory::Resource, 10_002, Some(2))
        );
        assert_same(&kept.to_vec()?, values);
        Ok(())
    })
}

#[test]
fn a_kernel_that_faults_poisons_its_session() -> Result<()> {
    stand_in::run(Backend::Cuda, |control| {
        for blocking in [false, true] {
            let session = Session::builder().device(&Device::new(Backend::Cuda, 0)?).blocking(blocking).open()?;
            let (input, double) = (Buffer::from_slice(&session, &[1.0])?, double());
            control.fault_kernel();
            let launched = double.run(&session, &input);
            let error = if blocking { launched.unwrap_err() } else { launched?.to_vec().unwrap_err() };
            assert_eq!((error.operation(), error.code()), (if blocking { "run" } else { "download" }, 10_700));
            assert_refused(input.to_vec(), -5, &["CUDA_ERROR_ILLEGAL_ADDRESS"]);
        }
        Ok(())
    })
}

#[test]
fn the_global_session_opens_again_after_a_failure() -> Result<()> {
    if case().is_none() {
        spawn(0, &NAMES, &[]);
        return Ok(());
    }
    let first = Session::global()?;
    assert!(std::ptr::eq(first, Session::global()?));
    Control::connect().unwrap().fail_named("cuStreamSynchronize", 999);
    assert_refused(first.sync(), 10_999, &[]);
    assert_refused(first.sync(), -5, &[]);
    assert_eq!(Buffer::from_slice(Session::global()?, &[3u8])?.to_vec()?, [3]);
    Ok(())
}

#[test]
fn a_kernel_with_calls_is_kept_from_the_linker() -> Result<()> {
    stand_in::run(Backend::Cuda, |control| {
        let square = Subroutine::new(|x: Val<u32>| x * x);
        assert_eq!(Function::map(|x: Val<u32>| square.call(square.call(x))).run(&cuda(0)?, &[3])?, [81]);
        assert!(!control.calls().iter().any(|call| call.starts_with("cuLink")));
        Ok(())
    })
}

#[test]
fn a_kernel_is_compiled_once_for_all_processes() -> Result<()> {
    let Some(case) = case() else {
        let directory = tempfile::tempdir().unwrap();
        let run = |case| spawn(case, &NAMES, &[("ANYLANE_CACHE", directory.path().to_str().unwrap())]);
        if run(1) && run(0) {
            for entry in
                std::fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
            {
                std::fs::write(&entry, &std::fs::read(&entry).unwrap()[..60]).unwrap();
            }
            run(1);
        }
        return Ok(());
    };
    // The two cards need a binary each.
    for ordinal in 0..2 {
        assert_eq!(double().run(&cuda(ordinal)?, &[2.0])?, [4.0]);
    }
    assert_eq!(Control::connect().unwrap().calls().iter().filter(|call| *call == "cuLinkComplete").count(), 2 * case);
    Ok(())
}
