//! [`Matrix`]: a typed face over [`Tensor`] for explicit linear algebra.

pub(crate) mod kernels;

use std::marker::PhantomData;
use std::{fmt, ops};

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::internal::context;
use anylane_runtime::{Buffer, Session};

use crate::{Tensor, TensorElement};

/// `f32` or `f64`.
#[expect(private_bounds)]
pub trait MatrixElement: TensorElement + anylane_kernel::lang::Float + crate::cpu::Real {}
impl MatrixElement for f32 {}
impl MatrixElement for f64 {}

/// A row-major matrix, or a vector, on a session's device.
///
/// It has one or two axes, none of them empty, and at most 2³¹ - 1 elements, as in BLAS. Nothing is copied unless a
/// method says so, and every operation has finished when it returns. The `_into` forms allocate nothing, and their
/// output, being borrowed mutably, cannot be one of their inputs. A matrix outlives its session.
pub struct Matrix<T> {
    tensor: Tensor,
    element: PhantomData<T>,
}

fn check_shape(shape: &[usize]) -> Result<()> {
    if !(1..=2).contains(&shape.len()) || shape.contains(&0) {
        return Err(Error::argument("matrix", format_args!("the shape {shape:?} is not one or two positive sizes")));
    }
    let size = shape.iter().try_fold(1i32, |size, &extent| size.checked_mul(extent.try_into().ok()?));
    size.map(drop).ok_or_else(|| {
        Error::limit("matrix", format_args!("the shape {shape:?} is over BLAS's limit of {} elements", i32::MAX))
    })
}

/// Runs an operation to its end, under its own name.
fn finished<R>(operation: &'static str, session: &Session, work: impl FnOnce() -> Result<R>) -> Result<R> {
    work().and_then(|result| session.sync().map(|()| result)).map_err(|error| error.during(operation))
}

impl<T: MatrixElement> Matrix<T> {
    fn create(
        operation: &'static str,
        session: &Session,
        shape: &[usize],
        make: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Self> {
        finished(operation, session, || check_shape(shape).and_then(|()| make()))
            .map(|tensor| Self { tensor, element: PhantomData })
    }

    /// A matrix of `shape` with a copy of `values`.
    pub fn upload(session: &Session, values: &[T], shape: &[usize]) -> Result<Self> {
        Self::create("upload", session, shape, || Tensor::from_slice(session, values, shape))
    }

    /// A matrix of zeros.
    pub fn allocate(session: &Session, shape: &[usize]) -> Result<Self> {
        Self::create("allocate", session, shape, || Tensor::zeros(session, shape, T::DTYPE))
    }

    /// The number of axes: 1 or 2.
    pub fn ndims(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.tensor.len()
    }

    /// The size of an axis, or 0 if there is no such axis.
    pub fn dim(&self, axis: usize) -> usize {
        self.shape().get(axis).copied().unwrap_or(0)
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.tensor.shape()
    }

    /// A handle to the context that it belongs to.
    pub fn session(&self) -> &Session {
        self.tensor.session()
    }

    fn buffer(&self) -> Result<&Buffer<T>> {
        self.tensor.as_buffer()
    }

    /// Replaces the elements with `values`, of which there are as many.
    pub fn copy_from_host(&mut self, values: &[T]) -> Result<()> {
        finished("copy_from_host", &self.session().clone(), || self.tensor.buffer_mut()?.copy_from_slice(values))
    }

    /// Copies the elements to `values`, of which there are as many.
    pub fn copy_to_host(&self, values: &mut [T]) -> Result<()> {
        self.buffer()?.copy_to_slice(values).map_err(|error| error.during("copy_to_host"))
    }

    /// A copy of the elements, on the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.tensor.to_vec()
    }

    /// The same elements as a tensor. Nothing is copied.
    pub fn into_tensor(self) -> Tensor {
        self.tensor
    }

    /// The shape of the result of an operation, if `rule` gives one for the operands' shapes.
    fn result_shape(&self, operation: &'static str, other: &Self, rule: Rule) -> Result<Vec<usize>> {
        context(self.session()).owns(other.session()).map_err(|error| error.during(operation))?;
        let (left, right) = (self.shape(), other.shape());
        (rule.shape)(left, right)
            .ok_or_else(|| Error::argument(operation, format_args!("{left:?} and {right:?} are not {}", rule.operands)))
    }

    /// Runs `work` into `result`, once the shapes are seen to fit.
    fn write(
        &self,
        operation: &'static str,
        other: &Self,
        rule: Rule,
        result: &mut Self,
        work: impl FnOnce(&mut Tensor) -> Result<()>,
    ) -> Result<()> {
        let shape = self.result_shape(operation, other, rule)?;
        if result.shape() != shape {
            return Err(Error::argument(
                operation,
                format_args!("the result is {shape:?}, and the output {:?}", result.shape()),
            ));
        }
        finished(operation, self.session(), || work(&mut result.tensor))
    }

    /// Runs an operation's `_into` form into a new matrix.
    fn fresh(
        &self,
        operation: &'static str,
        other: &Self,
        rule: Rule,
        into: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let mut result = Self::allocate(self.session(), &self.result_shape(operation, other, rule)?)
            .map_err(|error| error.during(operation))?;
        into(&mut result).map(|()| result)
    }

    /// The sum with a matrix of the same shape.
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.fresh("add", other, ALIKE, |result| self.add_into(other, result))
    }

    /// As [`add`](Self::add), into a matrix of that shape.
    pub fn add_into(&self, other: &Self, result: &mut Self) -> Result<()> {
        self.write("add", other, ALIKE, result, |result| {
            kernels::add().run_into(self.session(), (self.buffer()?, other.buffer()?), result.buffer_mut()?)
        })
    }

    /// Each element times `factor`.
    pub fn scale(&self, factor: T) -> Result<Self> {
        self.fresh("scale", self, ALIKE, |result| self.scale_into(factor, result))
    }

    /// As [`scale`](Self::scale), into a matrix of the same shape.
    pub fn scale_into(&self, factor: T, result: &mut Self) -> Result<()> {
        self.write("scale", self, ALIKE, result, |result| {
            kernels::scale().run_with_into(self.session(), self.buffer()?, &factor, result.buffer_mut()?)
        })
    }

    /// Multiplies each element by `factor`.
    pub fn scale_in_place(&mut self, factor: T) -> Result<()> {
        finished("scale_in_place", &self.session().clone(), || {
            let (session, groups) = (self.session().clone(), self.tensor.len().div_ceil(kernels::GROUP));
            kernels::scale_in_place::<T>().launch_with(&session, groups, self.tensor.buffer_mut::<T>()?, &factor)
        })
    }

    /// The product of `[m, k]` and `[k, n]`.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.fresh("matmul", other, MATRICES, |result| self.matmul_into(other, result))
    }

    /// As [`matmul`](Self::matmul), into `[m, n]`.
    pub fn matmul_into(&self, other: &Self, result: &mut Self) -> Result<()> {
        self.write("matmul", other, MATRICES, result, |result| self.tensor.matmul_into(&other.tensor, result))
    }

    /// The product of `[m, k]` and the vector `[k]`.
    pub fn matvec(&self, vector: &Self) -> Result<Self> {
        self.fresh("matvec", vector, MATRIX_AND_VECTOR, |result| self.matvec_into(vector, result))
    }

    /// As [`matvec`](Self::matvec), into `[m]`.
    pub fn matvec_into(&self, vector: &Self, result: &mut Self) -> Result<()> {
        self.write("matvec", vector, MATRIX_AND_VECTOR, result, |result| {
            self.tensor.matmul_into(&vector.tensor, result)
        })
    }

    /// The dot product of two vectors, on the host.
    pub fn dot(&self, other: &Self) -> Result<T> {
        let (product, mut value) =
            (self.fresh("dot", other, VECTORS, |result| self.dot_into(other, result))?, [T::ZERO]);
        product.copy_to_host(&mut value).map(|()| value[0]).map_err(|error| error.during("dot"))
    }

    /// As [`dot`](Self::dot), into a vector of one element.
    pub fn dot_into(&self, other: &Self, result: &mut Self) -> Result<()> {
        self.write("dot", other, VECTORS, result, |result| {
            self.tensor.reshape(&[1, self.size()])?.matmul_into(&other.tensor, result)
        })
    }
}

/// What an operation takes, in words, and the shape that it gives.
#[derive(Clone, Copy)]
struct Rule {
    operands: &'static str,
    shape: fn(&[usize], &[usize]) -> Option<Vec<usize>>,
}

const ALIKE: Rule = Rule { operands: "one shape", shape: |a, b| (a == b).then(|| a.into()) };
const MATRICES: Rule = Rule {
    operands: "[m, k] and [k, n]",
    shape: |a, b| matches!((a, b), ([_, k], [inner, _]) if k == inner).then(|| vec![a[0], b[1]]),
};
const MATRIX_AND_VECTOR: Rule = Rule {
    operands: "[m, k] and [k]",
    shape: |a, b| matches!((a, b), ([_, k], [inner]) if k == inner).then(|| vec![a[0]]),
};
const VECTORS: Rule =
    Rule { operands: "vectors of one length", shape: |a, b| (a == b && a.len() == 1).then(|| vec![1]) };

impl<T: MatrixElement> ops::Add for &Matrix<T> {
    type Output = Result<Matrix<T>>;

    fn add(self, other: Self) -> Self::Output {
        Matrix::add(self, other)
    }
}

/// The matrix product, with a matrix or a vector on the right.
impl<T: MatrixElement> ops::Mul for &Matrix<T> {
    type Output = Result<Matrix<T>>;

    fn mul(self, other: Self) -> Self::Output {
        if other.ndims() == 1 { self.matvec(other) } else { self.matmul(other) }
    }
}

impl<T: MatrixElement> ops::Mul<T> for &Matrix<T> {
    type Output = Result<Matrix<T>>;

    fn mul(self, factor: T) -> Self::Output {
        self.scale(factor)
    }
}

impl<T> fmt::Debug for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Matrix").field(&self.tensor).finish()
    }
}
