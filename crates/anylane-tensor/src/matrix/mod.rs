//! [`Matrix`]: a typed face over [`Tensor`] for explicit linear algebra.

pub(crate) mod kernels;

use std::marker::PhantomData;
use std::{fmt, ops};

use anylane_core::{Error, ErrorExt, Result, during};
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
        bail!("matrix", "the shape {shape:?} is not one or two positive sizes");
    }
    let size = shape.iter().try_fold(1i32, |size, &extent| size.checked_mul(extent.try_into().ok()?));
    size.map(drop).ok_or_else(|| {
        Error::limit("matrix", format_args!("the shape {shape:?} is over BLAS's limit of {} elements", i32::MAX))
    })
}

type Writer<'a> = &'a dyn Fn(&mut Tensor) -> Result<()>;

/// Runs an operation to its end, under its own name.
fn finished<R>(operation: &'static str, session: &Session, work: impl FnOnce() -> Result<R>) -> Result<R> {
    during(operation, || work().and_then(|result| session.sync().map(|()| result)))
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
        during("copy_to_host", || self.buffer()?.copy_to_slice(values))
    }

    /// A copy of the elements, on the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.tensor.to_vec()
    }

    /// The same elements as a tensor. Nothing is copied.
    pub fn into_tensor(self) -> Tensor {
        self.tensor
    }

    /// Runs `work` into `result`, once the shapes are seen to fit.
    fn write(&self, rule: Rule, other: &Self, result: &mut Self, work: Writer<'_>) -> Result<()> {
        finished(rule.name, self.session(), || {
            let shape = rule.result_shape(&self.tensor, &other.tensor)?;
            ensure!(result.shape() == shape, "matrix", "the result is {shape:?}, and the output {:?}", result.shape());
            work(&mut result.tensor)
        })
    }

    /// Runs an operation's `_into` form into a new matrix.
    fn fresh(&self, rule: Rule, other: &Self, into: impl FnOnce(&mut Self) -> Result<()>) -> Result<Self> {
        let allocate = || Self::allocate(self.session(), &rule.result_shape(&self.tensor, &other.tensor)?);
        let mut result = during(rule.name, allocate)?;
        into(&mut result).map(|()| result)
    }

    /// The sum with a matrix of the same shape.
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.fresh(ADD, other, |result| self.add_into(other, result))
    }

    /// As [`add`](Self::add), into a matrix of that shape.
    pub fn add_into(&self, other: &Self, result: &mut Self) -> Result<()> {
        self.write(ADD, other, result, &|result| {
            kernels::add().run_into(self.session(), (self.buffer()?, other.buffer()?), result.buffer_mut()?)
        })
    }

    /// Each element times `factor`.
    pub fn scale(&self, factor: T) -> Result<Self> {
        self.fresh(SCALE, self, |result| self.scale_into(factor, result))
    }

    /// As [`scale`](Self::scale), into a matrix of the same shape.
    pub fn scale_into(&self, factor: T, result: &mut Self) -> Result<()> {
        self.write(SCALE, self, result, &|result| {
            kernels::scale().run_with_into(self.session(), self.buffer()?, &factor, result.buffer_mut()?)
        })
    }

    /// Multiplies each element by `factor`.
    pub fn scale_in_place(&mut self, factor: T) -> Result<()> {
        let (session, groups) = (self.session().clone(), self.size().div_ceil(kernels::GROUP));
        finished("scale_in_place", &session, || {
            kernels::scale_in_place::<T>().launch_with(&session, groups, self.tensor.buffer_mut::<T>()?, &factor)
        })
    }

    /// The product of `[m, k]` and `[k, n]`.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.fresh(MATMUL, other, |result| self.matmul_into(other, result))
    }

    /// As [`matmul`](Self::matmul), into `[m, n]`.
    pub fn matmul_into(&self, other: &Self, result: &mut Self) -> Result<()> {
        self.write(MATMUL, other, result, &|result| self.tensor.matmul_into(&other.tensor, result))
    }

    /// The product of `[m, k]` and the vector `[k]`.
    pub fn matvec(&self, vector: &Self) -> Result<Self> {
        self.fresh(MATVEC, vector, |result| self.matvec_into(vector, result))
    }

    /// As [`matvec`](Self::matvec), into `[m]`.
    pub fn matvec_into(&self, vector: &Self, result: &mut Self) -> Result<()> {
        self.write(MATVEC, vector, result, &|result| self.tensor.matmul_into(&vector.tensor, result))
    }

    /// The dot product of two vectors, on the host.
    pub fn dot(&self, other: &Self) -> Result<T> {
        let (product, mut value) = (self.fresh(DOT, other, |result| self.dot_into(other, result))?, [T::ZERO]);
        during("dot", || product.copy_to_host(&mut value)).map(|()| value[0])
    }

    /// As [`dot`](Self::dot), into a vector of one element.
    pub fn dot_into(&self, other: &Self, result: &mut Self) -> Result<()> {
        self.write(DOT, other, result, &|result| {
            self.tensor.reshape(&[1, self.size()])?.matmul_into(&other.tensor, result)
        })
    }
}

/// An operation's name, what it takes in words, and the shape that it gives.
#[derive(Clone, Copy)]
struct Rule {
    name: &'static str,
    operands: &'static str,
    shape: fn(&[usize], &[usize]) -> Option<Vec<usize>>,
}

const ADD: Rule = Rule { name: "add", operands: "one shape", shape: |a, b| (a == b).then(|| a.into()) };
const SCALE: Rule = Rule { name: "scale", ..ADD };
const MATMUL: Rule = Rule { name: "matmul", operands: "[m, k] and [k, n]", shape: |a, b| product_shape(a, b, 2) };
const MATVEC: Rule = Rule { name: "matvec", operands: "[m, k] and [k]", shape: |a, b| product_shape(a, b, 1) };
const DOT: Rule =
    Rule { name: "dot", operands: "vectors of one length", shape: |a, b| (a == b && a.len() == 1).then(|| vec![1]) };

/// For a matrix `a`, and a `b` that must have `rank` axes.
fn product_shape(a: &[usize], b: &[usize], rank: usize) -> Option<Vec<usize>> {
    (a.len() == 2 && b.len() == rank && a[1] == b[0]).then(|| [&a[..1], &b[1..]].concat())
}

impl Rule {
    fn result_shape(self, left: &Tensor, right: &Tensor) -> Result<Vec<usize>> {
        left.check_session(right)?;
        let (left, right) = (left.shape(), right.shape());
        let mismatch = || Error::argument(self.name, format_args!("{left:?} and {right:?} are not {}", self.operands));
        (self.shape)(left, right).ok_or_else(mismatch)
    }
}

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
