//! Tensors and their operations.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

mod dtype;
mod elementwise;
mod gemm;
mod matrix;
mod tensor;

use anylane_core::Result;
use anylane_runtime::Target;

pub use dtype::{DType, TensorElement};
pub use gemm::Gemm;
pub use matrix::{Matrix, MatrixElement};
pub use tensor::Tensor;

/// Prints one kernel.
pub type Printer = fn(Target) -> Result<String>;

/// The name of each device kernel, with its printers for `f32` and for `f64`.
pub const KERNELS: &[(&str, [Printer; 2])] = {
    macro_rules! kernel {
        ($name:literal, $($field:ident).+) => {
            ($name, [|target| dtype::kernels::<f32>().$($field).+.source(target), |target| dtype::kernels::<f64>().$($field).+.source(target)])
        };
    }
    &[
        kernel!("fill", elementwise.fill),
        kernel!("add", elementwise.add),
        kernel!("scale", elementwise.scale),
        kernel!("scale-in-place", elementwise.scale_in_place),
        kernel!("matmul", gemm.tiled),
        kernel!("matmul-large", gemm.large),
        kernel!("matmul-thin", gemm.thin),
        kernel!("matmul-deep", gemm.deep),
    ]
};
