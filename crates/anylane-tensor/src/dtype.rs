//! The types of a tensor's elements, and the step from such a type at run time to generic code.

use std::fmt;

use anylane_kernel::lang::{Element, Float};
use anylane_runtime::Buffer;

use crate::{elementwise, gemm};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["f32", "f64"][*self as usize])
    }
}

/// A tensor's elements.
pub enum Storage {
    F32(Buffer<f32>),
    F64(Buffer<f64>),
}

/// Evaluates `$body` with `$element` as the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $element:ident => $body:expr) => {
        match $dtype {
            $crate::DType::F32 => {
                type $element = f32;
                $body
            }
            $crate::DType::F64 => {
                type $element = f64;
                $body
            }
        }
    };
}
pub(crate) use with_element;

pub trait Stored: Sized {
    fn wrap(buffer: Buffer<Self>) -> Storage;
    fn unwrap(storage: &Storage) -> Option<&Buffer<Self>>;
    fn unwrap_mut(storage: &mut Storage) -> Option<&mut Buffer<Self>>;
}

/// A Rust type that a tensor can hold.
pub trait TensorElement: Element + Stored {
    /// Its [`DType`].
    const DTYPE: DType;
}

/// The device kernels for one type, each traced on first use.
pub(crate) struct Kernels<T> {
    pub elementwise: elementwise::Kernels<T>,
    pub gemm: gemm::device::Kernels<T>,
}

/// A float with both bodies of each operation.
pub(crate) trait Real: TensorElement + Float + gemm::cpu::Real {
    fn kernels() -> &'static Kernels<Self>;
}

pub(crate) fn kernels<T: Real>() -> &'static Kernels<T> {
    T::kernels()
}

macro_rules! elements {
    ($($element:ty, $variant:ident;)*) => {$(
        impl TensorElement for $element {
            const DTYPE: DType = DType::$variant;
        }

        impl Stored for $element {
            fn wrap(buffer: Buffer<Self>) -> Storage {
                Storage::$variant(buffer)
            }

            fn unwrap(storage: &Storage) -> Option<&Buffer<Self>> {
                if let Storage::$variant(buffer) = storage { Some(buffer) } else { None }
            }

            fn unwrap_mut(storage: &mut Storage) -> Option<&mut Buffer<Self>> {
                if let Storage::$variant(buffer) = storage { Some(buffer) } else { None }
            }
        }

        impl Real for $element {
            fn kernels() -> &'static Kernels<Self> {
                static KERNELS: Kernels<$element> = Kernels { elementwise: elementwise::Kernels::new(), gemm: gemm::device::Kernels::new() };
                &KERNELS
            }
        }
    )*};
}

elements! {
    f32, F32;
    f64, F64;
}
