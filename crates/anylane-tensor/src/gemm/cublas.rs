//! Matrix products through cuBLAS, on a CUDA session where that library loads.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_longlong};
use std::sync::OnceLock;

use anylane_core::{Error, ErrorExt, ErrorKind, Result};
use anylane_runtime::internal::{CudaStream, Library, c_functions, context, cuda_address};
use anylane_runtime::{Blas, Buffer};

use super::problem::{Problem, Strides};
use crate::TensorElement;
use crate::cpu::Real;

c_functions! {
    /// The part of `cublas_api.h` that is used.
    Functions as_in cudarc::cublas::sys {
        create = cublasCreate_v2(handle: *mut usize);
        destroy = cublasDestroy_v2(handle: usize);
        set_stream = cublasSetStream_v2(handle: usize, stream: usize);
        set_math_mode = cublasSetMathMode(handle: usize, mode: c_int);
    }
}

c_functions! {
    /// The product, for `f32` in the first column and for `f64` in the second. The factors are on the host.
    Products as_in cudarc::cublas::sys {
        gemm = cublasSgemmStridedBatched | cublasDgemmStridedBatched(
            handle: usize, form_a: c_int, form_b: c_int, m: c_int, n: c_int, k: c_int, alpha: *const (),
            a: u64, leading_a: c_int, stride_a: c_longlong, b: u64, leading_b: c_int, stride_b: c_longlong,
            beta: *const (), c: u64, leading_c: c_int, stride_c: c_longlong, batch: c_int
        );
    }
}

const NOT_TRANSPOSED: c_int = 0;
const TRANSPOSED: c_int = 1;
const DEFAULT_MATH: c_int = 0;
const PEDANTIC_MATH: c_int = 2;

struct Cublas {
    functions: Functions,
    products: [Products; 2],
}

/// The newest cuBLAS that both the driver and the card can run. Version 13 starts at compute capability 7.5.
fn find(stream: &CudaStream) -> Option<&'static Cublas> {
    const MAJORS: [i32; 3] = [13, 12, 11];
    static LOADED: [OnceLock<Option<Cublas>>; MAJORS.len()] = [const { OnceLock::new() }; MAJORS.len()];
    let load = |major: i32| {
        let name = if cfg!(windows) { format!("cublas64_{major}.dll") } else { format!("libcublas.so.{major}") };
        let library = &Library::open([name])?;
        let functions = Functions::load(library, 0)?;
        Ok(Cublas { functions, products: [Products::load(library, 0)?, Products::load(library, 1)?] })
    };
    let runs = |&(major, _): &(i32, _)| major <= stream.driver_major && (major < 13 || stream.architecture >= 75);
    let mut candidates = MAJORS.into_iter().zip(&LOADED).filter(runs);
    candidates.find_map(|(major, loaded)| {
        loaded.get_or_init(|| load(major).inspect_err(|cause: &String| log::debug!("{cause}")).ok()).as_ref()
    })
}

fn check(call: &str, status: c_int) -> Result<()> {
    let cause = match status {
        0 => return Ok(()),
        1 => "it could not start",
        3 => "it is out of memory",
        7 => "an argument is invalid",
        13 => "its kernel failed",
        _ => "see cublasStatus_t",
    };
    Err(Error::new(ErrorKind::Blas(status), "gemm", &format_args!("{call} failed with status {status}: {cause}")))
}

macro_rules! call {
    ($call:expr $(, $argument:expr)*) => {
        check($call.name, ($call.function)($($argument),*))
    };
}

/// A session's handle. It is made, used and dropped with the session's context current.
struct Handle(usize, &'static Cublas);

impl Handle {
    fn new(cublas: &'static Cublas, stream: &CudaStream, mode: c_int) -> Result<Self> {
        let mut raw = 0;
        // SAFETY: the pointer is to a local, and the stream outlives the handle.
        unsafe {
            let handle = call!(cublas.functions.create, &mut raw).map(|()| Self(raw, cublas))?;
            call!(cublas.functions.set_stream, raw, stream.stream)?;
            call!(cublas.functions.set_math_mode, raw, mode).map(|()| handle)
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is alive, and is not used again.
        unsafe { (self.1.functions.destroy.function)(self.0) };
    }
}

/// How cuBLAS, which is column-major, reads the transpose of a `rows` × `columns` operand, unless its strides are too long.
fn form(strides: Strides, rows: c_int, columns: c_int) -> Option<(c_int, c_int, c_longlong)> {
    let by_rows = strides.column == 1 && strides.row >= columns as usize;
    // Only a batch of one gets here with no stride, which cuBLAS's manual forbids.
    let stride =
        if strides.batch == 0 { c_longlong::from(rows) * c_longlong::from(columns) } else { strides.batch as _ };
    let (form, leading) = if by_rows { (NOT_TRANSPOSED, strides.row) } else { (TRANSPOSED, strides.column) };
    Some((form, leading.try_into().ok()?, stride))
}

/// Computes `problem` on the parts of the buffers from `offsets` on, unless it is not one for cuBLAS.
pub(super) fn multiply<T: Real + TensorElement>(
    problem: &Problem,
    offsets: [usize; 3],
    a: &Buffer<T>,
    b: &Buffer<T>,
    c: &mut Buffer<T>,
) -> Result<bool> {
    let (context, [alpha, beta]) = (context(a.session()), [problem.alpha, problem.beta].map(T::from_f64));
    let mode = match context.blas() {
        Blas::Pedantic => PEDANTIC_MATH,
        Blas::Fast => DEFAULT_MATH,
        _ => return Ok(false),
    };
    let problem = &problem.stacked();
    // With a zero alpha cuBLAS would not read the operands, and so would lose their NaNs.
    if alpha == T::ZERO || (problem.batch > 1 && (problem.a.batch == 0 || problem.b.batch == 0)) {
        return Ok(false);
    }
    let positive = |size: usize| c_int::try_from(size).ok().filter(|&size| size > 0);
    let [Some(batch), Some(m), Some(n), Some(k)] = [problem.batch, problem.m, problem.n, problem.k].map(positive)
    else {
        return Ok(false);
    };
    // A row-major C = A B is the column-major Cᵀ = Bᵀ Aᵀ.
    let Some((form_a, leading_a, stride_a)) = form(problem.a, m, k) else { return Ok(false) };
    let Some((form_b, leading_b, stride_b)) = form(problem.b, k, n) else { return Ok(false) };
    context.on_cuda_stream(|stream, kept| {
        let Some(cublas) = find(stream) else { return Ok(false) };
        if kept.is_none() {
            *kept = Some(Box::new(Handle::new(cublas, stream, mode)?));
        }
        let Some(&Handle(handle, _)) = kept.as_ref().and_then(|kept| kept.downcast_ref()) else { return Ok(false) };
        let start = |buffer: &Buffer<T>, operand: usize| {
            cuda_address(buffer).map(|start| start + (offsets[operand] * size_of::<T>()) as u64)
        };
        let [Some(a), Some(b), Some(c)] = [start(a, 0), start(b, 1), start(c, 2)] else { return Ok(false) };
        let gemm = cublas.products[size_of::<T>() / 8].gemm;
        let (alpha, beta, stride_c) =
            ((&raw const alpha).cast(), (&raw const beta).cast(), c_longlong::from(m) * c_longlong::from(n));
        // SAFETY: the problem lies within the buffers, whose type is the function's, and C is borrowed exclusively.
        unsafe {
            call!(
                gemm, handle, form_b, form_a, n, m, k, alpha, b, leading_b, stride_b, a, leading_a, stride_a, beta, c,
                n, stride_c, batch
            )
        }
        .map(|()| true)
    })
}

#[test]
fn the_constants_are_the_librarys() {
    use cudarc::cublas::sys::{cublasMath_t, cublasOperation_t};
    assert_eq!(
        [NOT_TRANSPOSED, TRANSPOSED],
        [cublasOperation_t::CUBLAS_OP_N, cublasOperation_t::CUBLAS_OP_T].map(|form| form as c_int)
    );
    assert_eq!(
        [DEFAULT_MATH, PEDANTIC_MATH],
        [cublasMath_t::CUBLAS_DEFAULT_MATH, cublasMath_t::CUBLAS_PEDANTIC_MATH].map(|mode| mode as c_int)
    );
}
