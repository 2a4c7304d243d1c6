//! Sums, means and extremes.

use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::twin::{Twin, indices};
use super::types;
use crate::support::{Executor, Random, assert_refused};

with_tensors!(over_any_axes, of_nothing_and_of_nan);
on!(a_long_sum_keeps_its_accuracy: serial, haswell, skylake, webgpu, opencl, onnx; slow: webgpu_core, rocm);

/// What `combine` makes of the elements along `axes`, for each index of the others.
pub fn reduced(x: &Twin, axes: &[isize], combine: impl Fn(&[f64]) -> f64) -> Twin {
    let (gone, kept): (Vec<usize>, Vec<usize>) = (0..x.shape.len()).partition(|&axis| axes.contains(&(axis as isize)));
    let [inner, outer] = [&gone, &kept].map(|axes| axes.iter().map(|&axis| x.shape[axis]).collect::<Vec<_>>());
    Twin::new(&outer, |outer| {
        let element = |inner: Vec<usize>| {
            let mut index = vec![0; x.shape.len()];
            gone.iter().zip(&inner).chain(kept.iter().zip(outer)).for_each(|(&axis, &place)| index[axis] = place);
            x.at(&index)
        };
        combine(&indices(&inner).map(element).collect::<Vec<_>>())
    })
}

fn first_of(values: &[f64], is_better: fn(&f64, &f64) -> bool) -> usize {
    (0..values.len()).fold(0, |best, index| if is_better(&values[index], &values[best]) { index } else { best })
}

fn over_any_axes(session: &Executor) -> Result<()> {
    let cases: [(&[usize], &[isize]); 7] = [
        (&[3, 5, 7], &[0, 2]),
        (&[3, 5, 7], &[1]),
        (&[2, 4100], &[1]),
        (&[131, 12], &[0]),
        (&[9, 33], &[0, 1]),
        (&[4, 3], &[]),
        (&[0, 3], &[1]),
    ];
    let (mut random, has_f64) = (Random::new(6), session.has_f64());
    for (round, (shape, axes)) in cases.into_iter().enumerate() {
        for dtype in types(session, round) {
            // Terms of one sign make the budget relative to the sum of their magnitudes.
            let x = Twin::random(&mut random, shape, dtype, if dtype.is_float() { 0.0..9.0 } else { -100.0..100.0 });
            let tensor = &x.forms(session, dtype)[round % 2];
            let total = match dtype {
                DType::U8 | DType::U16 | DType::U32 | DType::U64 => DType::U64,
                _ => {
                    if dtype.is_float() {
                        dtype
                    } else {
                        DType::I64
                    }
                }
            };
            let sum = |values: &[f64]| values.chunks(64).map(|part| part.iter().sum::<f64>()).sum::<f64>();
            reduced(&x, axes, sum).assert_near(&tensor.sum(axes)?, total, 8.0, "sum");
            if dtype.is_float() || has_f64 {
                let mean = reduced(&x, axes, |values| sum(values) / values.len() as f64);
                mean.assert_near(&tensor.mean(axes)?, if dtype.is_float() { dtype } else { DType::F64 }, 8.0, "mean");
            }
            reduced(&x, axes, |values| values[first_of(values, f64::gt)]).assert_is(&tensor.max(axes)?, dtype);
            reduced(&x, axes, |values| values[first_of(values, f64::lt)]).assert_is(&tensor.min(axes)?, dtype);
            reduced(&x, axes, |values| first_of(values, f64::gt) as f64).assert_is(&tensor.argmax(axes)?, DType::I64);
            reduced(&x, axes, |values| first_of(values, f64::lt) as f64).assert_is(&tensor.argmin(axes)?, DType::I64);
        }
    }
    Ok(())
}

fn of_nothing_and_of_nan(session: &Executor) -> Result<()> {
    let empty = Tensor::zeros(session, &[2, 0], DType::F32)?;
    assert_eq!(empty.sum(&[1])?.to_vec::<f32>()?, [0.0; 2]);
    assert!(empty.mean_all()?.to_scalar::<f32>()?.is_nan());
    assert_refused(empty.max_all(), -1, &["max", "no elements"]);
    assert_refused(empty.argmax(&[1]), -1, &["argmax", "no elements"]);
    if session.is_exact() {
        let x = Twin::new(&[2, 70], |index| if index == [0, 41] { f64::NAN } else { f64::NEG_INFINITY })
            .tensor(session, DType::F32);
        for extremes in [x.max(&[1])?, x.min(&[1])?] {
            Twin { shape: vec![2], values: vec![f64::NAN, f64::NEG_INFINITY] }.assert_is(&extremes, DType::F32);
        }
        assert_eq!(x.argmax(&[1])?.to_vec::<i64>()?, [41, 0]);
    }
    Ok(())
}

fn a_long_sum_keeps_its_accuracy(session: &Executor) -> Result<()> {
    let (tenths, exact) = (Tensor::full(session, &[1 << 24], 0.1f32)?, f64::from(0.1f32));
    Twin::new(&[], |_| exact * 16_777_216.0).assert_near(&tenths.sum_all()?, DType::F32, 16.0, "a row");
    Twin::new(&[4], |_| exact * 4_194_304.0).assert_near(
        &tenths.reshape(&[1 << 22, 4])?.sum(&[0])?,
        DType::F32,
        16.0,
        "columns",
    );
    Twin::new(&[], |_| 1.0).assert_is(&Tensor::ones(session, &[1 << 20], DType::F16)?.mean_all()?, DType::F16);
    Ok(())
}
