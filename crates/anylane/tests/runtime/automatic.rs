//! A session that chose its own device never fails at what the CPU can do, and is never the slow choice.

use anylane::curve::bn254::Fr;
use anylane::kernel::{Function, Input, Kernel, Output, Val};
use anylane::nn;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::zk::{Hasher, Instance};
use anylane_stand_in::NAMES;

use crate::support::stand_in::{self, case, spawn};
use crate::support::{Executor, assert_same};

on!(doubles_where_the_gpu_has_none: webgpu_core);
on!(what_is_past_a_limit: simulator, webgpu, cuda);
on!(what_does_not_fit: simulator, cuda);

fn ran_on_the_gpu(session: &Session) -> bool {
    matches!(session.stats().last_executor(), Some(anylane::Executor::Device | anylane::Executor::Simulator))
}

#[test]
fn a_card_comes_before_the_cpu_and_an_integrated_gpu_after() -> Result<()> {
    let cases = [("sm_90", "cuda:1"), ("sm_90,sm_75", "rocm:0"), ("sm_90,sm_75,gfx1250", "rocm:1")];
    let Some(case) = case() else {
        let no_other_gpu = [("VK_ICD_FILENAMES", "/absent.json"), ("OCL_ICD_VENDORS", "/absent")];
        for (case, (integrated, _)) in cases.into_iter().enumerate() {
            spawn(case, &NAMES, &[no_other_gpu[0], no_other_gpu[1], ("STAND_IN_INTEGRATED", integrated)]);
        }
        if Device::count(Backend::Rocm) == 0 && cfg!(target_arch = "x86_64") {
            spawn(3, &["libcuda.so.1"], &[no_other_gpu[0], no_other_gpu[1], ("STAND_IN_INTEGRATED", "sm_90,sm_75")]);
        }
        return Ok(());
    };
    let expected = cases.get(case).map_or("cpu:0", |case| case.1);
    assert_eq!((Session::auto()?.device().to_string(), anylane::zk::gpu_available()), (expected.into(), case < 3));
    if case < 3 {
        assert_eq!(Device::new(Backend::Rocm, 0)?.is_integrated(), case == 2);
    }
    Ok(())
}

#[test]
fn small_jobs_stay_on_the_host() -> Result<()> {
    stand_in::run(Backend::Cuda, |_| {
        let (session, double) = (Session::auto()?, Function::map(|x: Val<f32>| x * 2.0));
        assert_eq!((session.device().backend(), double.run(&session, &[1.0; 256])?), (Backend::Cuda, vec![2.0; 256]));
        assert_eq!((ran_on_the_gpu(&session), session.stats().bytes_uploaded()), (false, 0));
        double.run(&session, &Buffer::from_slice(&session, &[1.0])?)?;
        assert!(ran_on_the_gpu(&session));
        Ok(())
    })
}

fn doubles_where_the_gpu_has_none(executor: &Executor) -> Result<()> {
    let session = executor.chosen(|_| ())?;
    let iterated = Function::map(|x: Val<f64>| (0..2000).fold(x, |x, _| x * 0.5 + 0.1));
    for len in [1, 100_000] {
        let expected = (0..2000).fold(3.0, |x, _| x * 0.5 + 0.1);
        assert_same(&iterated.run(&session, &vec![3.0; len])?, vec![expected; len]);
        assert_same(
            &iterated.run(&session, &Buffer::from_slice(&session, &vec![3.0; len])?)?.to_vec()?,
            vec![expected; len],
        );
    }
    let results = |session: &Session| {
        let x = Tensor::arange(session, 0.0f64, 24.0, 1.0)?.reshape(&[4, 6])?.div(7.0)?;
        let (row, square) = (Tensor::ones(session, &[6], DType::F64)?, x.matmul(&x.transpose(0, 1)?)?);
        let all = [
            x.sum(&[0])?,
            x.cast(DType::I32)?.mean(&[1])?,
            nn::softmax(&square, 0)?,
            nn::layer_norm(&x, &row, &row, 1e-9)?,
            nn::attention(&x, &x, &x, None)?,
            nn::distances(&x, &x, nn::Metric::Euclidean)?,
            Tensor::concat(&[square.exp()?, square], 1)?,
        ];
        assert!(all.iter().all(|result| result.session().device() == session.device()));
        all.iter().map(Tensor::to_vec::<f64>).collect::<Result<Vec<_>>>()
    };
    assert_eq!(results(&session)?, results(&Session::on(&Device::cpu())?)?);
    Tensor::ones(&session, &[3], DType::F32)?.exp()?;
    assert!(ran_on_the_gpu(&session));
    Ok(())
}

fn what_is_past_a_limit(executor: &Executor) -> Result<()> {
    let session = executor.chosen(|device| (device.binding_bytes, device.shared_bytes) = (Some(4096), Some(256)))?;
    let reverse =
        Function::for_each_index(|_: Val<()>, index, values: Input<u32>| values.read(values.len() - 1 - index));
    for len in [1024, 1025] {
        let reversed = reverse.run(&session, &Buffer::from_slice(&session, &Vec::from_iter(0..len))?)?;
        assert_same(&reversed.to_vec()?, (0..len).rev());
        assert_eq!(ran_on_the_gpu(&session), len == 1024);
    }
    let roomy = Kernel::new(2, |group, output: Output<u32>| {
        let shared = group.shared::<u32>(1000);
        shared.write(group.local_index(), output.read(group.local_index()));
        group.barrier();
        output.write(group.local_index(), shared.read(1 - group.local_index()));
    });
    let mut values = Buffer::from_slice(&session, &[1, 2, 3])?;
    roomy.launch(&session, 1, &mut values)?;
    assert_eq!((values.to_vec()?, ran_on_the_gpu(&session)), (vec![2, 1, 3], false));

    let shares = nn::softmax(&Tensor::zeros(&session, &[2, 2048], DType::F32)?, 1)?;
    assert_same(&shares.to_vec::<f32>()?, [1.0 / 2048.0; 4096]);
    let hash = |session: &Session| Hasher::new(session, Instance::Poseidon2Gnark)?.hash(&vec![Fr::ONE; 22_551]);
    assert_eq!(hash(&session)?, hash(&Session::on(&Device::cpu())?)?);
    Ok(())
}

fn what_does_not_fit(executor: &Executor) -> Result<()> {
    let session = executor.chosen(|device| device.buffer_bytes = Some(4096))?;
    let large = Buffer::from_slice(&session, &Vec::from_iter(0..5000u32))?;
    assert_same(&Function::map(|x: Val<u32>| x + 1).run(&session, &large.try_clone()?)?.to_vec()?, 1..5001);
    let tall = Tensor::ones(&session, &[2000, 3], DType::F32)?;
    assert_eq!(tall.transpose(0, 1)?.matmul(&tall)?.add(1.0)?.to_vec::<f32>()?, [2001.0; 9]);
    assert!(ran_on_the_gpu(&session), "the small result is on the device again");
    Ok(())
}

#[test]
fn a_full_card_is_no_failure() -> Result<()> {
    stand_in::run(Backend::Cuda, |control| {
        let session = Session::auto()?;
        control.set_memory(3 << 19);
        let mut buffers = [1u8, 2].map(|byte| Buffer::from_slice(&session, &vec![byte; 1 << 20]).unwrap());
        assert_eq!(control.live().allocations, 1);
        let [on_card, on_host] = &mut buffers;
        on_card.copy_from(on_host).and_then(|()| on_host.copy_from_slice(&vec![3; 1 << 20]))?;
        on_host.copy_from(on_card)?;
        assert_same(&on_host.to_vec()?, vec![2; 1 << 20]);
        Ok(())
    })
}
