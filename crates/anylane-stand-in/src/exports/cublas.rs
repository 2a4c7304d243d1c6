//! The functions of cuBLAS.

use super::{In, Out};
use crate::driver::{Element, Matrix, Object, Product, call, release};

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(handle: Out<usize>) -> i32 {
    call("cublasCreate_v2", |driver| handle.fill(|| driver.create(Object::Blas { stream: 0, math_mode: 0 })))
}

#[unsafe(no_mangle)]
extern "C" fn cublasDestroy_v2(handle: usize) -> i32 {
    release("cublasDestroy_v2", |driver| driver.destroy(handle, "cuBLAS handle"))
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetStream_v2(handle: usize, stream: usize) -> i32 {
    call("cublasSetStream_v2", |driver| driver.set_blas_stream(handle, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetMathMode(handle: usize, mode: i32) -> i32 {
    call("cublasSetMathMode", |driver| driver.set_math_mode(handle, mode))
}

/// Each operand is its operation, address, leading dimension and stride.
fn multiply<T: Element>(
    function: &'static str,
    handle: usize,
    sizes: [i32; 3],
    [alpha, beta]: [In<T>; 2],
    operands: [(i32, u64, i32, i64); 3],
    batches: i32,
) -> i32 {
    let matrices = operands.map(|(operation, address, leading, stride)| Matrix { operation, address, leading, stride });
    call(function, |driver| {
        driver.multiply(handle, Product { sizes, alpha: alpha.one()?, beta: beta.one()?, matrices, batches })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cublasSgemm_v2(
    handle: usize,
    operation_a: i32,
    operation_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: In<f32>,
    a: u64,
    leading_a: i32,
    b: u64,
    leading_b: i32,
    beta: In<f32>,
    c: u64,
    leading_c: i32,
) -> i32 {
    let operands = [(operation_a, a, leading_a, 0), (operation_b, b, leading_b, 0), (0, c, leading_c, 0)];
    multiply("cublasSgemm_v2", handle, [m, n, k], [alpha, beta], operands, 1)
}

#[unsafe(no_mangle)]
extern "C" fn cublasSgemmStridedBatched(
    handle: usize,
    operation_a: i32,
    operation_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: In<f32>,
    a: u64,
    leading_a: i32,
    stride_a: i64,
    b: u64,
    leading_b: i32,
    stride_b: i64,
    beta: In<f32>,
    c: u64,
    leading_c: i32,
    stride_c: i64,
    batches: i32,
) -> i32 {
    let operands =
        [(operation_a, a, leading_a, stride_a), (operation_b, b, leading_b, stride_b), (0, c, leading_c, stride_c)];
    multiply("cublasSgemmStridedBatched", handle, [m, n, k], [alpha, beta], operands, batches)
}

#[unsafe(no_mangle)]
extern "C" fn cublasDgemm_v2(
    handle: usize,
    operation_a: i32,
    operation_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: In<f64>,
    a: u64,
    leading_a: i32,
    b: u64,
    leading_b: i32,
    beta: In<f64>,
    c: u64,
    leading_c: i32,
) -> i32 {
    let operands = [(operation_a, a, leading_a, 0), (operation_b, b, leading_b, 0), (0, c, leading_c, 0)];
    multiply("cublasDgemm_v2", handle, [m, n, k], [alpha, beta], operands, 1)
}

#[unsafe(no_mangle)]
extern "C" fn cublasDgemmStridedBatched(
    handle: usize,
    operation_a: i32,
    operation_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: In<f64>,
    a: u64,
    leading_a: i32,
    stride_a: i64,
    b: u64,
    leading_b: i32,
    stride_b: i64,
    beta: In<f64>,
    c: u64,
    leading_c: i32,
    stride_c: i64,
    batches: i32,
) -> i32 {
    let operands =
        [(operation_a, a, leading_a, stride_a), (operation_b, b, leading_b, stride_b), (0, c, leading_c, stride_c)];
    multiply("cublasDgemmStridedBatched", handle, [m, n, k], [alpha, beta], operands, batches)
}
