//! Compares a device's results with their references.

use std::fmt::Debug;

use anylane::kernel::{Element, Float, Function, Val};
use anylane::prelude::*;
use anylane::tensor::{Tensor, TensorElement};

use crate::failure::Outcome;

/// Whether float arithmetic is rounded just as Rust's is. A GPU may fuse operations, or round them less well.
pub fn is_exact(session: &Session) -> bool {
    matches!(session.device().backend(), Backend::Cpu | Backend::Onnx | Backend::Simulator)
}

/// `f32` or `f64`.
pub trait Real: Float + TensorElement + Debug + Into<f64> {
    const EPSILON: f64;

    fn nearest(value: f64) -> Self;

    /// The distance from `found` to `exact`, in units in the last place of this type. Not for subnormal numbers.
    fn ulps(found: Self, exact: f64) -> f64 {
        let power_of_two = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
        if found.into() == exact { 0.0 } else { (found.into() - exact).abs() / (power_of_two * Self::EPSILON) }
    }
}

impl Real for f32 {
    const EPSILON: f64 = f32::EPSILON as f64;

    fn nearest(value: f64) -> Self {
        value as Self
    }
}

impl Real for f64 {
    const EPSILON: f64 = f64::EPSILON;

    fn nearest(value: f64) -> Self {
        value
    }
}

/// Fails at the first element that `accept` refuses, or if the lengths differ.
pub fn each<F: Debug, E: Debug>(
    found: &[F],
    expected: impl IntoIterator<Item = E>,
    accept: impl Fn(&F, &E) -> bool,
) -> Outcome {
    let mut count = 0;
    for (index, expected) in expected.into_iter().enumerate() {
        if let Some(found) = found.get(index).filter(|found| !accept(found, &expected)) {
            return Err(format!("element {index} is {found:?}, and should be {expected:?}").into());
        }
        count += 1;
    }
    if count == found.len() { Ok(()) } else { Err(format!("{} elements, and should be {count}", found.len()).into()) }
}

pub fn equal<T: Debug + PartialEq>(found: &[T], expected: impl IntoIterator<Item = T>) -> Outcome {
    each(found, expected, T::eq)
}

pub fn shape(found: &Tensor, expected: &[usize]) -> Outcome {
    let found = found.shape();
    if found == expected { Ok(()) } else { Err(format!("the shape is {found:?}, and should be {expected:?}").into()) }
}

/// Maps `inputs` on the device, and fails at the first input whose result `accept` refuses.
pub fn map_within<A: Element + Debug, R: Element + Debug, E: Debug>(
    session: &Session,
    inputs: &[A],
    kernel: impl FnOnce(Val<A>) -> Val<R>,
    reference: impl Fn(A) -> E,
    accept: impl Fn(&R, &E) -> bool,
) -> Outcome {
    let found: Vec<R> = Function::map(kernel).run(session, inputs)?;
    each(&found, inputs.iter().map(|&input| Case { input, result: reference(input) }), |found, case| {
        accept(found, &case.result)
    })
}

/// Maps `inputs` on the device and with `reference`, which must agree exactly.
pub fn map_equal<A: Element + Debug, R: Element + Debug + PartialEq>(
    session: &Session,
    inputs: &[A],
    kernel: impl FnOnce(Val<A>) -> Val<R>,
    reference: impl Fn(A) -> R,
) -> Outcome {
    map_within(session, inputs, kernel, reference, R::eq)
}

struct Case<A, E> {
    input: A,
    result: E,
}

impl<A: Debug, E: Debug> Debug for Case<A, E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} for the input {:?}", self.result, self.input)
    }
}

#[cfg(test)]
mod tests {
    use super::{Real, equal};

    #[test]
    fn a_wrong_missing_or_extra_element_fails() {
        assert!(equal(&[1, 2], [1, 2]).is_ok());
        assert_eq!(equal(&[1, 3], [1, 2]).unwrap_err().to_string(), "element 1 is 3, and should be 2");
        assert!(equal(&[1], [1, 2]).is_err());
        assert!(equal(&[1, 2, 3], [1, 2]).is_err());
    }

    #[test]
    fn neighbours_are_one_unit_apart() {
        assert_eq!(f32::ulps((-1000f32).next_up(), -1000.0), 1.0);
        assert_eq!(f64::ulps(0.3f64.next_up(), 0.3), 1.0);
        assert!(f32::ulps(f32::NAN, 1.0).is_nan());
    }
}
