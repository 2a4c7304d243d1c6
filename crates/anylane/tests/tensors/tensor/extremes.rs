//! Norms, distances and means of values whose squares or sums leave their type's range.

use anylane::kernel::{Function, Val};
use anylane::nn::{self, Metric, Quantized, Window};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::twin::Twin;
use crate::support::{Executor, assert_refused};

with_tensors!(norms, distances_and_means, vectors_in_kernels, deep_products_of_bytes);

/// Each float type, with sizes from the least whose multiples are normal to the greatest.
fn sizes(session: &Executor) -> Vec<(DType, f64)> {
    let single = [-120, -70, 0, 67, 125].map(|power| (DType::F32, 2f64.powi(power)));
    let double = [-1000, 600, 1021].map(|power| (DType::F64, 2f64.powi(power)));
    single.into_iter().chain(double.into_iter().take(if session.has_f64() { 3 } else { 0 })).collect()
}

/// Compares `found / size` with `expected` everywhere.
#[track_caller]
fn assert_multiples(found: &Tensor, size: f64, expected: impl Fn(usize) -> f64) {
    for (at, found) in Twin::of(found).values.into_iter().enumerate() {
        assert!((found / size / expected(at) - 1.0).abs() < 1e-5, "{found:e} at {at}, not {} × {size:e}", expected(at));
    }
}

fn norms(session: &Executor) -> Result<()> {
    for (dtype, size) in sizes(session) {
        for len in [4, 9000] {
            let (ones, zeros) = (Tensor::ones(session, &[len], dtype)?, Tensor::zeros(session, &[len], dtype)?);
            let sign = |at: usize| if at.is_multiple_of(2) { 1.0 } else { -1.0 };
            let x = Twin::new(&[2, len], |index| 7.0 * size * sign(index[1])).tensor(session, dtype);
            let epsilon = if size > 1.0 { 1e-5 } else { 0.0 };
            assert_multiples(&nn::layer_norm(&x, &ones, &zeros, epsilon)?, 1.0, sign);
            assert_multiples(&nn::rms_norm(&x, &ones, epsilon)?, 1.0, sign);
        }
        let (constant, bias) = (Twin::new(&[384], |_| 3.3 * size), Twin::new(&[384], |index| index[0] as f64));
        let [x, weights] = [&constant, &bias].map(|twin| twin.tensor(session, dtype));
        for epsilon in [1e-12, 0.0] {
            bias.assert_is(&nn::layer_norm(&x, &weights, &weights, epsilon)?, dtype);
        }
    }
    // A mean that is a million deviations from zero, and lies between two floats.
    let x = Tensor::from_slice(session, &[8_388_608f32, 8_388_609.0], &[2])?;
    let (ones, zeros) = (Tensor::ones(session, &[2], DType::F32)?, Tensor::zeros(session, &[2], DType::F32)?);
    assert_multiples(&nn::layer_norm(&x, &ones, &zeros, 1e-12)?, 1.0, |at| [-1.0, 1.0][at]);
    Ok(())
}

fn distances_and_means(session: &Executor) -> Result<()> {
    for (dtype, size) in sizes(session) {
        for len in [2, 5000] {
            let mut x = Twin::new(&[len], |_| 0.0);
            (x.values[0], x.values[len - 1]) = (3.0 * size, 4.0 * size);
            let (x, origin) = (x.tensor(session, dtype), Tensor::zeros(session, &[len], dtype)?);
            assert_multiples(&nn::distances(&x, &origin, Metric::Euclidean)?, size, |_| 5.0);
        }
        let x = Twin::new(&[1, 1, 100, 100], |index| size * (5 + index[3] % 2 * 2) as f64).tensor(session, dtype);
        assert_multiples(&x.mean_all()?, size, |_| 6.0);
        assert_multiples(&x.mean(&[2])?, size, |at| [5.0, 7.0][at % 2]);
        assert_multiples(&nn::average_pool2d(&x, [2, 2], Window::new().stride([49; 2]))?, size, |_| 6.0);
    }
    if session.is_exact() {
        assert_eq!(Tensor::full(session, &[2], f32::MAX)?.sum_all()?.to_scalar::<f32>()?, f32::INFINITY);
    }
    Ok(())
}

fn vectors_in_kernels(session: &Executor) -> Result<()> {
    let measure = Function::map(|v: Val<[f32; 2]>| (v.length(), v.distance([0.0; 2]), v.normalize()));
    let sizes = [1e20, 1.0, 1e-25, 6e37, 1e-37];
    let (lengths, distances, directions) = measure.run(session, &sizes.map(|size| [3.0 * size, 4.0 * size]))?;
    for (at, size) in sizes.into_iter().enumerate() {
        let found = [lengths[at] / size, distances[at] / size, directions[at][0], directions[at][1]];
        assert!(found.iter().zip([5.0, 5.0, 0.6, 0.8]).all(|(x, y)| (x / y - 1.0).abs() < 1e-6), "{size}: {found:?}");
    }
    assert_eq!(measure.run(session, &[[0.0; 2]])?.0, [0.0]);
    Ok(())
}

fn deep_products_of_bytes(session: &Executor) -> Result<()> {
    let (full, one) = (Tensor::full(session, &[40_000], 255u8)?, Tensor::ones(session, &[], DType::F32)?);
    assert_eq!(full.matmul(&Tensor::full(session, &[40_000, 1], 200u8)?)?.to_vec::<i32>()?, [40_000 * 255 * 200]);
    assert_refused(full.matmul(&full), -2, &["inner size of 40000", "2601000000", "i64"]);
    let quantized = Quantized::new(full, one, Tensor::zeros(session, &[], DType::U8)?)?;
    assert_refused(nn::integer_matmul(&quantized, &quantized), -2, &["2601000000"]);
    Ok(())
}
