//! The functions of cuBLAS.

use super::export;
use crate::driver::{Gemm, Matrix, Object, call, release};
use crate::pointers::{In, Out};

export! {
    cublasCreate_v2(handle: Out<usize>)
        => call(|driver| handle.fill(|| driver.create(Object::Blas { stream: 0, math_mode: 0 })));
    cublasDestroy_v2(handle: usize)
        => release(|driver| driver.destroy(handle, "cuBLAS handle"));
    cublasSetStream_v2(handle: usize, stream: usize)
        => call(|driver| driver.set_blas_stream(handle, stream));
    cublasSetMathMode(handle: usize, mode: i32)
        => call(|driver| driver.set_math_mode(handle, mode));
}

/// Exports the plain GEMM and the strided, batched one of a float type.
macro_rules! export_gemm {
    ($float:ty, $plain:ident, $batched:ident) => {
        export! {
            $plain(
                handle: usize, transa: i32, transb: i32, m: i32, n: i32, k: i32,
                alpha: In<$float>, a: u64, lda: i32, b: u64, ldb: i32,
                beta: In<$float>, c: u64, ldc: i32,
            ) => call(|driver| {
                let (sizes, alpha, beta) = ([m, n, k], alpha.one()?, beta.one()?);
                let matrices = [(transa, a, lda, 0), (transb, b, ldb, 0), (0, c, ldc, 0)].map(matrix);
                driver.gemm(handle, Gemm { sizes, alpha, beta, matrices, batches: 1 })
            });
            $batched(
                handle: usize, transa: i32, transb: i32, m: i32, n: i32, k: i32,
                alpha: In<$float>, a: u64, lda: i32, stride_a: i64, b: u64, ldb: i32, stride_b: i64,
                beta: In<$float>, c: u64, ldc: i32, stride_c: i64, batches: i32,
            ) => call(|driver| {
                let (sizes, alpha, beta) = ([m, n, k], alpha.one()?, beta.one()?);
                let matrices = [(transa, a, lda, stride_a), (transb, b, ldb, stride_b), (0, c, ldc, stride_c)];
                driver.gemm(handle, Gemm { sizes, alpha, beta, matrices: matrices.map(matrix), batches })
            });
        }
    };
}

export_gemm!(f32, cublasSgemm_v2, cublasSgemmStridedBatched);
export_gemm!(f64, cublasDgemm_v2, cublasDgemmStridedBatched);

fn matrix((operation, address, leading, stride): (i32, u64, i32, i64)) -> Matrix {
    Matrix { operation, address, leading, stride }
}
