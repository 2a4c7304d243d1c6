//! `anylane matmul`: the matrix product of two NumPy files.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use anylane::prelude::*;
use anylane::tensor::{DType, NpyFile, Tensor};

use crate::console::{self, Progress};
use crate::failure::Outcome;
use crate::options::{Options, describe};
use crate::output::{ARRAY, Output};
use crate::text::input_path;
use crate::timing::Seconds;

#[derive(clap::Args)]
pub struct Arguments {
    /// The left operand: a vector, a matrix or a batch of matrices
    #[arg(value_name = "A.npy")]
    left: PathBuf,
    /// The right operand
    #[arg(value_name = "B.npy")]
    right: PathBuf,
    /// The product, in f32 or f64 as NumPy promotes the operands; that of integers is exact, in 64 bits; - for standard output
    #[arg(short, long, value_name = "C.npy")]
    output: PathBuf,
}

pub fn run(options: &Options, Arguments { left, right, output }: &Arguments) -> Outcome {
    let (session, target) = (options.open()?, Output::new(output, &ARRAY)?);
    let (a, b) = (NpyFile::open(input_path(left))?, NpyFile::open(input_path(right))?);
    let label = format!("{} {:?} x {} {:?}", left.display(), a.shape(), right.display(), b.shape());
    check_shapes(a.shape(), b.shape()).map_err(|cause| format!("{label}: {cause}"))?;

    let (dtype, progress) = (promoted(&a, &b), Progress::new(3));
    let host =
        if session.device().backend() == Backend::Cpu { session.clone() } else { options.open_on(&Device::cpu())? };
    progress.begin("reading");
    let (a, b) = (a.read(&host)?, b.read(&host)?);

    progress.begin("multiplying");
    let start = Instant::now();
    let multiply = if dtype.is_float() { multiply } else { multiply_exactly };
    let product = multiply(&session, [&a, &b], dtype).map_err(|failure| format!("{label}: {failure}"))?;
    let time = Seconds(start.elapsed().as_secs_f64());

    progress.begin("writing");
    target.write(|file| product.write_npy(file).map_err(io::Error::other))?;
    let (output, shape) = (output.display(), product.shape());
    console::message(format_args!("{label} = {output} {shape:?}: {dtype} in {time} on {}", describe(&session)));
    Ok(())
}

/// What the library will require of the shapes, asked before files of any size are read.
fn check_shapes(a: &[usize], b: &[usize]) -> Result<(), String> {
    let (Some(columns), [.., rows, _] | [rows]) = (a.last(), b) else {
        return Err("a scalar is not a matrix".to_owned());
    };
    if columns != rows {
        return Err(format!("the inner sizes differ, {columns} and {rows}"));
    }
    let mut batches = a.iter().rev().zip(b.iter().rev()).skip(2);
    match batches.find(|&(&a, &b)| a != b && a != 1 && b != 1) {
        Some((a, b)) => Err(format!("the batch sizes differ, {a} and {b}, and neither is 1")),
        None => Ok(()),
    }
}

/// NumPy's `result_type` where that is a float, with `f16` computed as `f32`; and otherwise an integer of 64 bits.
fn promoted(a: &NpyFile, b: &NpyFile) -> DType {
    let fits_f32 = |file: &NpyFile| file.element_size() <= if file.dtype().is_float() { 4 } else { 2 };
    let has_float = a.dtype().is_float() || b.dtype().is_float();
    match [a.dtype(), b.dtype()] {
        _ if has_float && fits_f32(a) && fits_f32(b) => DType::F32,
        _ if has_float => DType::F64,
        [DType::U64, other] | [other, DType::U64] if !matches!(other, DType::I8 | DType::I32 | DType::I64) => {
            DType::U64
        }
        _ => DType::I64,
    }
}

/// The product in `dtype`, once it is finished.
fn multiply(session: &Session, operands: [&Tensor; 2], dtype: DType) -> Outcome<Tensor> {
    let [a, b] = operands.map(|operand| operand.cast(dtype)?.to_session(session));
    let product = a?.matmul(&b?)?;
    session.sync()?;
    Ok(product)
}

fn max_abs(tensor: &Tensor) -> Result<f64> {
    if tensor.is_empty() { Ok(0.0) } else { tensor.cast(DType::F64)?.abs()?.max_all()?.to_scalar() }
}

/// The product of integers on the host, unless a sum does not fit in `dtype`.
fn multiply_exactly(session: &Session, operands @ [a, b]: [&Tensor; 2], dtype: DType) -> Outcome<Tensor> {
    let (host, depth) = (a.session(), a.shape()[a.rank() - 1] as f64);
    let bound = max_abs(a)? * max_abs(b)? * depth;
    // Floats are faster, and below this they round nothing.
    let fastest = if bound < 2f64.powi(53) && session.device().supports_f64() { DType::F64 } else { dtype };
    let product = multiply(session, operands, fastest)?.to_session(host)?.cast(dtype)?;
    if bound < 2f64.powi(62) {
        return Ok(product);
    }
    // A sum that has wrapped is 2^64 or more from the true one, which floats give to within a quarter of that.
    let (a, b) = (a.cast(DType::F64)?, b.cast(DType::F64)?);
    let rounding = max_abs(&a.abs()?.matmul(&b.abs()?)?)? * (depth + 2.0) * f64::EPSILON;
    if rounding > 2f64.powi(62) || max_abs(&a.matmul(&b)?.sub(&product.cast(DType::F64)?)?)? > 2f64.powi(63) {
        return Err(format!("the product overflows {dtype}; save an operand as floats for an approximate one").into());
    }
    Ok(product)
}
