//! Tensors and their operations, neural networks, and ONNX models.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

mod cpu;
mod device;
mod dtype;
mod elementwise;
mod files;
mod gemm;
mod layout;
mod listing;
mod matrix;
pub mod nn;
pub mod onnx;
mod reduce;
mod tensor;
mod vendor;

pub use dtype::{DType, TensorElement};
pub use elementwise::{TensorArguments, TensorOperand};
pub use files::{
    NpyFile, load_safetensors, load_safetensors_with_metadata, save_safetensors, save_safetensors_with_metadata,
};
pub use gemm::Gemm;
pub use listing::{KERNELS, Printer};
pub use matrix::{Matrix, MatrixElement};
pub use tensor::Tensor;
