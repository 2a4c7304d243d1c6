//! Operations that put elements in other places. Each expected list is NumPy's.

use anylane::prelude::*;
use anylane::tensor::{DType, Padding, Tensor};

use super::twin::Twin;
use super::types;
use crate::support::{Executor, Random, assert_refused};

on!(arrangements: serial, haswell, neon, simulator, webgpu; slow: cuda, opencl, onnx);
on!(sorts: serial, haswell, neon, simulator, webgpu; slow: cuda, opencl, onnx);

fn arrangements(session: &Executor) -> Result<()> {
    let counted = Twin { shape: vec![2, 3], values: vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0] };
    let indices = Tensor::from_slice(session, &[2i64, 2, -3, 1], &[2, 2])?;
    for (round, dtype) in types(session, 0).into_iter().filter(|&dtype| dtype != DType::Bool).enumerate() {
        let x = &counted.forms(session, dtype)[round % 2];
        let (mut assigned, mut added) = (x.clone(), x.clone());
        assigned.assign(1, 1.., x.slice(1, ..1)?)?;
        added += x;
        added *= 2;
        let padded = |padding| x.slice(0, ..1)?.pad(&[[0, 0], [2, 3]], padding);
        let cases: [(Tensor, &[usize], &[u8]); _] = [
            (padded(Padding::Constant(9.0))?, &[1, 8], &[9, 9, 1, 2, 3, 9, 9, 9]),
            (padded(Padding::Edge)?, &[1, 8], &[1, 1, 1, 2, 3, 3, 3, 3]),
            (padded(Padding::Reflect)?, &[1, 8], &[3, 2, 1, 2, 3, 2, 1, 2]),
            (padded(Padding::Wrap)?, &[1, 8], &[2, 3, 1, 2, 3, 1, 2, 3]),
            (x.tile(&[1, 2])?, &[2, 6], &[1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6]),
            (x.roll(1, -4)?, &[2, 3], &[2, 3, 1, 5, 6, 4]),
            (x.flip(&[0, -1])?, &[2, 3], &[6, 5, 4, 3, 2, 1]),
            (x.tril(0)?, &[2, 3], &[1, 0, 0, 4, 5, 0]),
            (x.triu(1)?, &[2, 3], &[0, 2, 3, 0, 0, 6]),
            (x.clamp(2, 5)?, &[2, 3], &[2, 2, 3, 4, 5, 5]),
            (x.reshape(&[-1, 2])?, &[3, 2], &[1, 2, 3, 4, 5, 6]),
            (Tensor::stack(&x.split(0, &[1, 1])?, -1)?, &[1, 3, 2], &[1, 4, 2, 5, 3, 6]),
            (x.scatter(&indices, &x.slice(1, ..2)?, 1)?, &[2, 3], &[1, 2, 2, 4, 5, 6]),
            (x.scatter_add(&indices, &x.slice(1, ..2)?, 1)?, &[2, 3], &[1, 2, 6, 8, 10, 6]),
            (Tensor::eye(session, 2, 3, dtype)?, &[2, 3], &[1, 0, 0, 0, 1, 0]),
            (assigned, &[2, 3], &[1, 1, 1, 4, 4, 4]),
            ((added - x.clone())?, &[2, 3], &[3, 6, 9, 12, 15, 18]),
            (x.clone(), &[2, 3], &[1, 2, 3, 4, 5, 6]),
        ];
        for (number, (found, shape, values)) in cases.into_iter().enumerate() {
            let expected = Twin { shape: shape.to_vec(), values: values.iter().copied().map(f64::from).collect() };
            expected.assert_near(&found, dtype, 0.0, &format!("case {number}"));
        }
        let places = x.tril(0)?.nonzero()?;
        assert_eq!((places.shape(), places.to_vec::<i64>()?), (&[3, 2][..], vec![0, 0, 1, 0, 1, 1]));
    }
    let mut x = counted.tensor(session, DType::F32);
    assert_refused(x.reshape(&[-1, 4]), -1, &["6 elements", "[-1, 4]"]);
    assert_refused(x.split(1, &[1, 1]), -1, &["[1, 1]"]);
    assert_refused(x.scatter(&(&indices + 1)?, &x.slice(1, ..2)?, 1), -1, &["3"]);
    x += &indices;
    assert_refused(x.sum_all().and_then(|sum| sum.to_scalar::<f32>()), -1, &["[2, 3] and [2, 2]"]);
    Ok(())
}

fn sorts(session: &Executor) -> Result<()> {
    let mut random = Random::new(21);
    for (round, len) in [1, 37, 700].into_iter().enumerate() {
        for dtype in types(session, round) {
            let x = Twin::random(&mut random, &[len, 3], dtype, -40.0..40.0);
            let order = |column: usize, sign: f64| {
                let mut order = Vec::from_iter(0..len);
                order.sort_by(|&a, &b| (sign * x.at(&[a, column])).partial_cmp(&(sign * x.at(&[b, column]))).unwrap());
                order
            };
            let [rising, falling] = [1.0, -1.0].map(|sign| [0, 1, 2].map(|column| order(column, sign)));
            let check = |(values, places): (Tensor, Tensor), orders: [Vec<usize>; 3], count: usize| {
                Twin::new(&[count, 3], |at| orders[at[1]][at[0]] as f64).assert_is(&places, DType::I64);
                Twin::new(&[count, 3], |at| x.at(&[orders[at[1]][at[0]], at[1]])).assert_is(&values, dtype);
            };
            let tensor = &x.forms(session, dtype)[round % 2];
            check((tensor.sort(0)?, tensor.argsort(-2)?), rising, len);
            check(tensor.topk(len.min(5), 0)?, falling, len.min(5));
            assert_refused(tensor.topk(len + 1, 0), -1, &[&(len + 1).to_string()]);
        }
    }
    if session.is_exact() {
        let x = Tensor::from_slice(session, &[-f32::NAN, 0.0, f32::INFINITY, f32::NAN, -0.0, -1.0], &[6])?;
        assert_eq!(x.argsort(0)?.to_vec::<i64>()?, [5, 1, 4, 2, 0, 3]);
        assert_eq!(format!("{:?}", x.sort(0)?.slice(0, 3..)?.to_vec::<f32>()?), "[inf, NaN, NaN]");
    }
    Ok(())
}
