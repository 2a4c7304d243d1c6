//! Tensors and matrix products.
//!
//! ```
//! use anylane::prelude::*;
//! use anylane::tensor::{DType, Gemm, Tensor};
//!
//! let session = Session::auto()?;
//! let a = Tensor::from_slice(&session, &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let mut c = a.matmul(&Tensor::ones(&session, &[2, 2], DType::F32)?)?;
//! assert_eq!(c.to_vec::<f32>()?, [3.0, 3.0, 7.0, 7.0]);
//!
//! a.matmul_into(&a, &mut c)?;
//! assert_eq!(c.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
//!
//! // c = 2 * aᵀ * a - c
//! a.gemm(&a, &mut c, Gemm::new().alpha(2.0).beta(-1.0).transpose_a(true))?;
//! assert_eq!(c.to_vec::<f32>()?, [13.0, 18.0, 13.0, 18.0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! A [`Matrix`] is typed, finishes each operation before it returns, and has `*` for the matrix product.
//!
//! ```
//! # use anylane::prelude::*;
//! # let session = Session::auto()?;
//! use anylane::tensor::Matrix;
//!
//! let m: Matrix<f32> = Matrix::upload(&session, &[1.0, 2.0, 3.0, 4.0], &[2, 2])?;
//! assert_eq!((&(&m * &m)? * 0.5)?.to_vec()?, [3.5, 5.0, 7.5, 11.0]);
//! # Ok::<(), Error>(())
//! ```

pub use anylane_tensor::{
    DType, Gemm, Matrix, MatrixElement, NpyFile, Padding, Sizes, Tensor, TensorArguments, TensorElement, TensorOperand,
    load_safetensors, load_safetensors_with_metadata, save_safetensors, save_safetensors_with_metadata,
};
