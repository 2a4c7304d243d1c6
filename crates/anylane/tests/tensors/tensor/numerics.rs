//! Statistics, running sums, Einstein's sums, Fourier transforms, random numbers, and the smallest types.

use std::f64::consts::TAU;

use anylane::nn;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::floats;
use super::reductions::reduced;
use super::twin::Twin;
use crate::support::{Executor, Random, assert_refused};

on!(statistics: serial, haswell, neon, simulator, webgpu; slow: cuda, opencl, onnx);
on!(einstein_sums: serial, simulator; slow: webgpu, cuda, opencl, onnx);
on!(fourier_transforms: serial, haswell, neon, simulator; slow: webgpu, cuda, opencl, onnx);
on!(made_numbers: serial, simulator, webgpu; slow: cuda, opencl, onnx);

fn statistics(session: &Executor) -> Result<()> {
    let mut random = Random::new(22);
    for (round, len) in [5, 300].into_iter().enumerate() {
        for dtype in floats(session, round) {
            let x = Twin::random(&mut random, &[len, 3], dtype, 0.9..1.1);
            let tensor = &x.forms(session, dtype)[round % 2];
            let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
            let variance = reduced(&x, &[0], |all| mean(&Vec::from_iter(all.iter().map(|x| (x - mean(all)).powi(2)))));
            let partition = reduced(&x, &[0], |all| all.iter().map(|x| x.exp()).sum::<f64>().ln());
            let running = Twin::new(&x.shape, |at| (0..=at[0]).map(|row| x.at(&[row, at[1]])).sum());
            let cases = [
                ("var", variance.clone(), tensor.var(&[0])?),
                ("std", Twin { shape: vec![1, 3], ..variance.map(f64::sqrt) }, tensor.std_keepdims(&[0])?),
                ("prod", reduced(&x, &[1], |all| all.iter().product()), tensor.prod(&[1])?),
                ("cumsum", running, tensor.cumsum(0)?),
                ("log_softmax", Twin::new(&x.shape, |at| x.at(at) - partition.at(at)), nn::log_softmax(tensor, 0)?),
                ("logsumexp", partition, tensor.logsumexp(&[0])?),
            ];
            cases.iter().for_each(|(name, expected, found)| expected.assert_near(found, dtype, 16.0, name));
        }
    }
    let flags = Tensor::from_slice(session, &[0, 7, 0, 0, -1, 2], &[3, 2])?;
    assert_eq!(
        [flags.any(&[1])?.to_vec::<bool>()?, flags.all(&[1])?.to_vec()?],
        [[true, false, true], [false, false, true]]
    );
    assert_eq!(flags.cumprod(1)?.to_vec::<i64>()?, [0, 0, 0, 0, -1, -2]);
    let far = Tensor::from_slice(session, &[0f32, -1000.0], &[2])?;
    assert_eq!(nn::log_softmax(&far, 0)?.to_vec::<f32>()?, [0.0, -1000.0]);
    let sure = nn::log_softmax(&(far / 50)?, 0)?.to_vec::<f32>()?[0];
    assert!((f64::from(sure) / (-20f64).exp() + 1.0).abs() < 1e-5, "{sure}");
    Ok(())
}

fn einstein_sums(session: &Executor) -> Result<()> {
    let mut random = Random::new(23);
    let size = |letter: char| 2 + letter as usize % 4;
    let equations = ["ij,jk->ik", "bij,bkj->kbi", "ii->i", "ii->", "ij->j", "i,j->ji", "ij,jk,kl,i->l", "iij,j->i"];
    for equation in equations {
        let (given, kept) = equation.split_once("->").unwrap();
        let shape = |letters: &str| Vec::from_iter(letters.chars().map(size));
        let operands = Vec::from_iter(
            given.split(',').map(|letters| Twin::random(&mut random, &shape(letters), DType::I32, -9.0..9.0)),
        );
        let summed: String = ('a'..='z').filter(|&letter| given.contains(letter) && !kept.contains(letter)).collect();
        let all = format!("{kept}{summed}");
        let terms = Twin::new(&shape(&all), |at| {
            let own = |letters: &str| Vec::from_iter(letters.chars().map(|letter| at[all.find(letter).unwrap()]));
            given.split(',').zip(&operands).map(|(letters, x)| x.at(&own(letters))).product()
        });
        let expected =
            reduced(&terms, &Vec::from_iter(kept.len() as isize..all.len() as isize), |all| all.iter().sum());
        for dtype in [DType::I32, DType::F32] {
            let tensors = Vec::from_iter(operands.iter().map(|x| x.view(session, dtype)));
            expected.assert_near(&Tensor::einsum(equation, &tensors)?, dtype, 0.0, equation);
        }
    }
    let x = Tensor::ones(session, &[4, 2, 3], DType::F32)?;
    assert_eq!(Tensor::einsum("...ji", &[&x])?.shape(), [4, 3, 2]);
    ["ijk->z", "ij", "iii", "ijk,l", "i1k"]
        .iter()
        .for_each(|wrong| assert_refused(Tensor::einsum(wrong, &[&x]), -1, &["einsum"]));
    Ok(())
}

fn fourier_transforms(session: &Executor) -> Result<()> {
    let mut random = Random::new(24);
    for (round, len) in [1, 16, 60, 101, 1024].into_iter().enumerate() {
        for dtype in floats(session, round).into_iter().filter(|dtype| dtype.size() > 2) {
            let x = Twin::random(&mut random, &[2, len, 2], dtype, -1.0..1.0);
            let transform = |count: usize, imaginary: f64| {
                Twin::new(&[2, count, 2], |at| {
                    let term = |n: usize| {
                        let (sin, cos) = (-TAU * (n * at[1] % len) as f64 / len as f64).sin_cos();
                        let (a, b) = (x.values[(at[0] * len + n) * 2], imaginary * x.values[(at[0] * len + n) * 2 + 1]);
                        if at[2] == 0 { a * cos - b * sin } else { a * sin + b * cos }
                    };
                    (0..len).map(term).sum()
                })
            };
            let (tensor, budget) = (&x.forms(session, dtype)[round % 2], 16.0 * (len as f64).sqrt());
            let (real, spectrum) = (tensor.slice(2, ..1)?.squeeze(2)?, tensor.fft(-1)?);
            transform(len, 1.0).assert_near(&spectrum, dtype, budget, "fft");
            x.assert_near(&spectrum.ifft(1)?, dtype, 16.0, "ifft");
            transform(len / 2 + 1, 0.0).assert_near(&real.rfft(1)?, dtype, budget, "rfft");
            Twin::of(&real).assert_near(&real.rfft(1)?.irfft(1, len)?, dtype, 16.0, "irfft");
        }
    }
    Ok(())
}

fn made_numbers(session: &Executor) -> Result<()> {
    assert_eq!(Tensor::linspace(session, 1f32, -1.0, 5)?.to_vec::<f32>()?, [1.0, 0.5, 0.0, -0.5, -1.0]);
    let uniform = |session: &Session, seed| Tensor::rand(session, &[10_000], DType::F32, seed).map(|x| Twin::of(&x));
    assert_eq!(uniform(session, 1)?, uniform(&Session::on(&Device::cpu())?, 1)?);
    assert_ne!(uniform(session, 1)?, uniform(session, 2)?);
    // Each share of 10,000 draws has a standard deviation below 0.005.
    let normal = Twin::of(&Tensor::randn(session, &[100, 100], DType::F32, 1)?);
    let shares = [
        (uniform(session, 1)?, [(0.0, 0.0), (0.3, 0.3), (1.0, 1.0)]),
        (normal, [(-1.0, 0.1587), (0.0, 0.5), (2.0, 0.9772)]),
    ];
    for (draws, bounds) in shares {
        for (bound, share) in bounds {
            let below = draws.values.iter().filter(|&&x| x < bound).count() as f64 / 1e4;
            assert!((below - share).abs() < 0.02, "{below} are below {bound}");
        }
    }
    // The ties of E4M3 go to even codes, and its least number is 2^-9.
    let x =
        Tensor::from_slice(session, &[17f32, 19.0, -448.0, 1.0 / 1000.0, 1.0 / 1024.0], &[5])?.cast(DType::F8E4M3FN)?;
    assert_eq!(x.cast(DType::F32)?.to_vec::<f32>()?, [16.0, 20.0, -448.0, 1.0 / 512.0, 0.0]);
    assert_eq!(x.bitcast(DType::U8)?.to_vec::<u8>()?, [0x58, 0x5a, 0xfe, 1, 0]);
    Ok(())
}
