//! Conversions with `ndarray`.

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use ndarray::{ArrayD, ArrayRef, Dimension};

use super::Tensor;
use crate::TensorElement;

impl Tensor {
    /// A tensor with a copy of an array of `ndarray` 0.17, or of a view of one.
    pub fn from_ndarray<T: TensorElement, D: Dimension>(session: &Session, array: &ArrayRef<T, D>) -> Result<Self> {
        match array.as_slice() {
            Some(values) => Self::from_slice(session, values, array.shape()),
            None => Self::from_slice(session, &array.iter().copied().collect::<Vec<_>>(), array.shape()),
        }
    }

    /// Waits for the elements and copies them to an array of `ndarray` 0.17. `T` is their type.
    pub fn to_ndarray<T: TensorElement>(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?).map_err(|cause| Error::limit("to_ndarray", cause))
    }
}
