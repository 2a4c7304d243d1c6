//! Making tensors.

use std::sync::Arc;

use anylane_core::{Result, during};
use anylane_runtime::internal::Bytes;
use anylane_runtime::{Buffer, Session};

use crate::dtype::{Number, with_word};
use crate::elementwise::{Binary, Formula};
use crate::layout::{Layout, volume};
use crate::tensor::check_volume;
use crate::{DType, Tensor, TensorElement};

impl Tensor {
    fn new(bytes: Bytes, shape: &[usize], dtype: DType) -> Self {
        Self { bytes: Arc::new(bytes), dtype, layout: Layout::dense(shape) }
    }

    /// A tensor of `shape` with a copy of `values`.
    pub fn from_slice<T: TensorElement>(session: &Session, values: &[T], shape: &[usize]) -> Result<Self> {
        during("from_slice", || check_volume(shape, values.len()))?;
        Self::from_buffer(Buffer::from_slice(session, values)?, shape)
    }

    /// A tensor of `shape` that takes over `buffer`.
    pub fn from_buffer<T: TensorElement>(buffer: Buffer<T>, shape: &[usize]) -> Result<Self> {
        during("from_buffer", || check_volume(shape, buffer.len())).map(|()| Self::new(buffer.into(), shape, T::DTYPE))
    }

    /// A tensor of zeros, or of `false`.
    pub fn zeros(session: &Session, shape: &[usize], dtype: DType) -> Result<Self> {
        let len = during("zeros", || volume(shape))?;
        Ok(Self::new(with_word!(dtype, W => Buffer::<W>::zeros(session, len)?.into()), shape, dtype))
    }

    /// A tensor of ones, or of `true`.
    pub fn ones(session: &Session, shape: &[usize], dtype: DType) -> Result<Self> {
        during("ones", || Self::filled(session, shape, dtype, 1.0.into()))
    }

    /// A tensor whose every element is `value`.
    pub fn full<T: TensorElement>(session: &Session, shape: &[usize], value: T) -> Result<Self> {
        during("full", || Self::filled(session, shape, T::DTYPE, Number::of(value)))
    }

    /// The vector `start`, `start + step`, and so on, up to `end` and without it.
    pub fn arange<T: TensorElement>(session: &Session, start: T, end: T, step: T) -> Result<Self> {
        during("arange", || Self::range(session, T::DTYPE, [start, end, step].map(Number::of)))
    }

    /// Elements that the caller will write, all of them.
    pub(crate) fn blank(session: &Session, shape: &[usize], dtype: DType) -> Result<Self> {
        Bytes::blank(session, volume(shape)?, dtype.size()).map(|bytes| Self::new(bytes, shape, dtype))
    }

    /// From elements as the host stores them. Any byte but 0 is `true`.
    pub(crate) fn from_bytes(session: &Session, bytes: &[u8], shape: &[usize], dtype: DType) -> Result<Self> {
        check_volume(shape, bytes.len() / dtype.size())?;
        if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            return Self::from_bytes(session, bytes, shape, DType::U8)?.cast(dtype);
        }
        let bytes = with_word!(dtype, W => Bytes::upload(session, bytes.as_chunks::<{ size_of::<W>() }>().0)?);
        Ok(Self::new(bytes, shape, dtype))
    }

    /// One element, seen at every index of `shape`.
    pub(crate) fn repeated(session: &Session, shape: &[usize], dtype: DType, value: Number) -> Result<Self> {
        Self::from_bytes(session, &value.bits(dtype)?.to_le_bytes()[..dtype.size()], &[], dtype)?.broadcast_to(shape)
    }

    pub(crate) fn filled(session: &Session, shape: &[usize], dtype: DType, value: Number) -> Result<Self> {
        Formula::compute(session, shape, &|formula| formula.number(dtype, value))
    }

    pub(crate) fn range(session: &Session, dtype: DType, bounds @ [start, end, step]: [Number; 3]) -> Result<Self> {
        let len = match bounds {
            _ if step.to_f64() == 0.0 => f64::NAN,
            [Number::Integer(start), Number::Integer(end), Number::Integer(step)] => {
                ((end - start + step - step.signum()) / step) as f64
            }
            _ => ((end.to_f64() - start.to_f64()) / step.to_f64()).ceil(),
        };
        ensure!(len.is_finite(), "arange", "steps of {step} do not lead from {start} to {end}");
        Formula::compute(session, &[len as usize], &|formula| {
            let (index, wide) = (formula.index()?, dtype.widened());
            let (start, step) = (formula.number(wide, start)?, formula.number(wide, step)?);
            let index = formula.cast(index, wide);
            let distance = formula.binary(Binary::Mul, index, step)?;
            formula.binary(Binary::Add, start, distance).map(|value| formula.cast(value, dtype))
        })
    }

    /// The vector from 0 to `len - 1`.
    pub(crate) fn indices(session: &Session, dtype: DType, len: usize) -> Result<Self> {
        Self::range(session, dtype, [0, len as i128, 1].map(Number::Integer))
    }
}
