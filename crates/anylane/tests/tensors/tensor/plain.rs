//! Plain numbers that are not values of the tensor's type.

use anylane::f16;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::twin::Twin;
use crate::support::{Executor, assert_refused};

with_tensors!(beside_floats, beside_integers, as_odd_exponents);

fn beside_floats(session: &Executor) -> Result<()> {
    let x = Tensor::from_slice(session, &[1.0 / 128.0, 16_384.0].map(f16::from_f32), &[2])?;
    let values = |result: Result<Tensor>| result.map(|tensor| (tensor.dtype(), Twin::of(&tensor).values));
    assert_eq!(values(&x.slice(0, ..1)? * 131_072.0)?, (DType::F16, vec![1024.0]));
    assert_eq!(values(131_072.0 / &x.slice(0, 1..)?)?, (DType::F16, vec![8.0]));
    assert_eq!(values(&x * 2f64.powi(-26))?, (DType::F16, vec![0.0, 2f64.powi(-12)]));
    assert_refused(x.gt(1)?.select(&x, 70_000.0), -1, &["70000", "f16"]);
    let zero = Tensor::zeros(session, &[], DType::F16)?;
    assert!(zero.lt(1e-10)?.to_scalar::<bool>()? && zero.lt(70_000)?.to_scalar::<bool>()?);
    if session.has_f64() {
        let tiny = Tensor::from_slice(session, &[2f32.powi(-100)], &[])?;
        assert_eq!((&tiny * 2f64.powi(200))?.to_scalar::<f32>()?, 2f32.powi(100));
    }
    Ok(())
}

fn beside_integers(session: &Executor) -> Result<()> {
    let image = Tensor::from_slice(session, &[0u8, 128, 255], &[3])?;
    for refused in [&image / 255.0, &image * 0.5, &image * 2.0, 255.0 - &image] {
        assert_refused(refused, -1, &["u8", "`cast`"]);
    }
    type Comparison = (fn(&Tensor, f64) -> Result<Tensor>, fn(&f64, &f64) -> bool);
    let comparisons: [Comparison; 6] = [
        (|x, n| x.lt(n), f64::lt),
        (|x, n| x.le(n), f64::le),
        (|x, n| x.gt(n), f64::gt),
        (|x, n| x.ge(n), f64::ge),
        (|x, n| x.eq(n), f64::eq),
        (|x, n| x.ne(n), f64::ne),
    ];
    for number in [300.0, -5.0, 0.5, -0.5, 128.0, 254.5, 255.5, 1e300, f64::NEG_INFINITY, f64::NAN] {
        for (compare, twin) in comparisons {
            assert_eq!(
                compare(&image, number)?.to_vec::<bool>()?,
                [0.0, 128.0, 255.0].map(|x| twin(&x, &number)),
                "{number}"
            );
        }
    }
    assert_eq!([image.lt(300)?, image.gt(-5)?].map(|all| all.to_vec::<bool>().unwrap()), [[true; 3]; 2]);
    Ok(())
}

fn as_odd_exponents(session: &Executor) -> Result<()> {
    for (dtype, exponent) in [(DType::F32, 16_777_217i64), (DType::F16, 2049), (DType::F32, -i64::MAX)] {
        let x = Twin { shape: vec![2], values: vec![-1.0, 1.0] };
        x.assert_is(&x.tensor(session, dtype).pow(exponent)?, dtype);
        x.map(f64::abs).assert_is(&x.tensor(session, dtype).pow(exponent - 1)?, dtype);
    }
    Ok(())
}
