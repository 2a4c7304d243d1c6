//! An array of `f64` on the host, and the error budget by which a tensor may differ from it.

use std::ops::Range;

use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::{bf16, f16};

use crate::support::Random;

/// Evaluates `$body` with `$to` and `$from` converting between `f64` and the Rust type of `$dtype`. Integers wrap.
macro_rules! converting {
    ($dtype:expr, |$to:ident, $from:ident| $body:expr) => {
        converting!($dtype, $to, $from, $body,
            F32: |x| x as f32, f64::from; F64: |x| x, |x: f64| x; F16: f16::from_f64, f64::from; BF16: bf16::from_f64, f64::from;
            I32: |x| x as i128 as i32, f64::from; I64: |x| x as i128 as i64, |x: i64| x as f64;
            U32: |x| x as i128 as u32, f64::from; U64: |x| x as i128 as u64, |x: u64| x as f64;
            I16: |x| x as i128 as i16, f64::from; U16: |x| x as i128 as u16, f64::from;
            I8: |x| x as i128 as i8, f64::from; U8: |x| x as i128 as u8, f64::from; Bool: |x| x != 0.0, f64::from;)
    };
    ($dtype:expr, $to:ident, $from:ident, $body:expr, $($variant:ident: $narrow:expr, $widen:expr;)*) => {
        match $dtype {
            $(DType::$variant => {
                let ($to, $from) = pair($narrow, $widen);
                $body
            })*
            other => panic!("{other} is new"),
        }
    };
}

fn pair<T>(to: fn(f64) -> T, from: fn(T) -> f64) -> (impl Fn(f64) -> T, impl Fn(T) -> f64) {
    (to, from)
}

/// The value of `dtype` that `x` becomes.
pub fn rounded(dtype: DType, x: f64) -> f64 {
    converting!(dtype, |to, from| from(to(x)))
}

/// Every index into `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + '_ {
    let index = |number: usize| {
        (0..shape.len()).map(|axis| number / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect()
    };
    (0..shape.iter().product()).map(index)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Twin {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Twin {
    pub fn new(shape: &[usize], mut element: impl FnMut(&[usize]) -> f64) -> Self {
        Self { shape: shape.to_vec(), values: indices(shape).map(|index| element(&index)).collect() }
    }

    /// Values of `dtype`; for an unsigned one, their magnitudes.
    pub fn random(random: &mut Random, shape: &[usize], dtype: DType, range: Range<f64>) -> Self {
        Self::new(shape, |_| match (dtype, random.between(range.start, range.end)) {
            (DType::Bool, _) => random.below(2) as f64,
            (DType::U8 | DType::U16 | DType::U32 | DType::U64, x) => x.abs().trunc(),
            (_, x) => rounded(dtype, x),
        })
    }

    pub fn of(tensor: &Tensor) -> Self {
        let values = converting!(tensor.dtype(), |_to, from| tensor.to_vec().unwrap().into_iter().map(from).collect());
        Self { shape: tensor.shape().to_vec(), values }
    }

    /// The element that broadcasting puts at `index`.
    pub fn at(&self, index: &[usize]) -> f64 {
        let own = &index[index.len() - self.shape.len()..];
        self.values[own.iter().zip(&self.shape).fold(0, |place, (index, size)| place * size + index % size)]
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self { shape: self.shape.clone(), values: self.values.iter().copied().map(function).collect() }
    }

    pub fn tensor(&self, session: &Session, dtype: DType) -> Tensor {
        converting!(dtype, |to, _from| Tensor::from_slice(
            session,
            &self.values.iter().copied().map(to).collect::<Vec<_>>(),
            &self.shape
        )
        .unwrap())
    }

    /// The same elements as a view that is transposed, runs backwards on its first axis, and starts inside its buffer.
    pub fn view(&self, session: &Session, dtype: DType) -> Tensor {
        let Some(&first) = self.shape.first() else { return self.tensor(session, dtype) };
        let stored: Vec<usize> = self.shape.iter().rev().map(|size| size + 1).collect();
        let stored = Self::new(&stored, |index| {
            let mut own: Vec<usize> = index.iter().rev().map(|place| place.wrapping_sub(1)).collect();
            own[0] = first.wrapping_sub(own[0]).wrapping_sub(1);
            if index.contains(&0) { 77.0 } else { self.at(&own) }
        });
        let axes: Vec<isize> = (0..self.shape.len() as isize).rev().collect();
        let inner = axes.iter().fold(stored.tensor(session, dtype), |tensor, &axis| tensor.slice(axis, 1..).unwrap());
        inner.permute(&axes).unwrap().step_by(0, -1).unwrap()
    }

    /// A plain tensor and a view.
    pub fn forms(&self, session: &Session, dtype: DType) -> [Tensor; 2] {
        [self.tensor(session, dtype), self.view(session, dtype)]
    }

    #[track_caller]
    pub fn assert_is(&self, found: &Tensor, dtype: DType) {
        self.assert_near(found, dtype, 0.0, "an exact result");
    }

    /// A float may be `budget` times the epsilon of its arithmetic from its twin, relative to that or to 1, and a half
    /// float is rounded after that. An integer is exact.
    #[track_caller]
    pub fn assert_near(&self, found: &Tensor, dtype: DType, budget: f64, what: &str) {
        assert_eq!((found.shape(), found.dtype()), (&self.shape[..], dtype), "{what}");
        let epsilon = if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        for (index, (found, &exact)) in Self::of(found).values.into_iter().zip(&self.values).enumerate() {
            let slack =
                if dtype.is_float() && exact.is_finite() { budget * epsilon * exact.abs().max(1.0) } else { 0.0 };
            let is_near = (rounded(dtype, exact - slack)..=rounded(dtype, exact + slack)).contains(&found);
            assert!(
                is_near || (found.is_nan() && exact.is_nan()),
                "{what} in {dtype}{:?}: element {index} is {found}, not {exact}",
                self.shape
            );
        }
    }
}
