//! [`Tensor`]: making one, and reading it.

use std::fmt;
use std::sync::Arc;

use anylane_core::{Error, Result};
use anylane_runtime::{Buffer, Session};
use smallvec::SmallVec;

use crate::dtype::{Storage, with_element};
use crate::{DType, TensorElement, elementwise};

pub(crate) type Shape = SmallVec<[usize; 6]>;

/// An array of any rank on a session's device, in row-major order.
///
/// A clone is cheap and behaves as a copy: the two share their elements until one of them is written to.
#[derive(Clone)]
pub struct Tensor {
    storage: Arc<Storage>,
    shape: Shape,
}

/// The number of elements in `shape`.
pub(crate) fn volume(operation: &'static str, shape: &[usize]) -> Result<usize> {
    // Without its zeros too the product must fit, so that every stride does.
    let product = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size.max(1)));
    let too_large =
        || Error::limit(operation, format_args!("the shape {shape:?} has more elements than can be counted"));
    product.map(|product| if shape.contains(&0) { 0 } else { product }).ok_or_else(too_large)
}

impl Tensor {
    /// A tensor of `shape` with a copy of `values`.
    pub fn from_slice<T: TensorElement>(session: &Session, values: &[T], shape: &[usize]) -> Result<Self> {
        check_volume("from_slice", shape, values.len())?;
        Self::from_buffer(Buffer::from_slice(session, values)?, shape)
    }

    /// A tensor of `shape` that takes over `buffer`.
    pub fn from_buffer<T: TensorElement>(buffer: Buffer<T>, shape: &[usize]) -> Result<Self> {
        check_volume("from_buffer", shape, buffer.len())?;
        Ok(Self { storage: Arc::new(T::wrap(buffer)), shape: shape.into() })
    }

    /// A tensor of zeros.
    pub fn zeros(session: &Session, shape: &[usize], dtype: DType) -> Result<Self> {
        with_element!(dtype, T => Self::from_buffer(Buffer::<T>::zeros(session, volume("zeros", shape)?)?, shape))
    }

    /// A tensor of ones.
    pub fn ones(session: &Session, shape: &[usize], dtype: DType) -> Result<Self> {
        with_element!(dtype, T => Self::from_buffer(elementwise::filled::<T>(session, volume("ones", shape)?, 1.0)?, shape))
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether an axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        match *self.storage {
            Storage::F32(_) => DType::F32,
            Storage::F64(_) => DType::F64,
        }
    }

    /// A handle to the context that it belongs to.
    pub fn session(&self) -> &Session {
        match &*self.storage {
            Storage::F32(buffer) => buffer.session(),
            Storage::F64(buffer) => buffer.session(),
        }
    }

    /// The same elements under another shape. Nothing is copied.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        check_volume("reshape", shape, self.len())?;
        Ok(Self { storage: Arc::clone(&self.storage), shape: shape.into() })
    }

    /// The elements, for a kernel to read. `T` is their type: nothing is converted.
    pub fn as_buffer<T: TensorElement>(&self) -> Result<&Buffer<T>> {
        T::unwrap(&self.storage).ok_or_else(|| {
            Error::argument("as_buffer", format_args!("the tensor holds {}, not {}", self.dtype(), T::DTYPE))
        })
    }

    /// Waits for the elements and copies them to the host. `T` is their type: nothing is converted.
    pub fn to_vec<T: TensorElement>(&self) -> Result<Vec<T>> {
        self.as_buffer().and_then(Buffer::to_vec).map_err(|error| error.during("to_vec"))
    }

    /// The elements, for writing: a copy of its own, if it shared them.
    pub(crate) fn buffer_mut<T: TensorElement>(&mut self) -> Result<&mut Buffer<T>> {
        if Arc::get_mut(&mut self.storage).is_none() {
            self.storage = Arc::new(T::wrap(self.as_buffer::<T>()?.try_clone()?));
        }
        let buffer = Arc::get_mut(&mut self.storage).and_then(T::unwrap_mut);
        buffer.ok_or_else(|| Error::argument("write", format_args!("the tensor does not hold {}", T::DTYPE)))
    }
}

fn check_volume(operation: &'static str, shape: &[usize], len: usize) -> Result<()> {
    match volume(operation, shape)? {
        volume if volume == len => Ok(()),
        volume => Err(Error::argument(
            operation,
            format_args!("the shape {shape:?} has {volume} elements, and there are {len}"),
        )),
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor<{}>{:?} on {}", self.dtype(), self.shape(), self.session().device())
    }
}
