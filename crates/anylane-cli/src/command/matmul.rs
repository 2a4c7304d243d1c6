//! `anylane matmul`: the matrix product of two NumPy files.

use std::path::PathBuf;
use std::time::Instant;

use anylane::prelude::*;
use anylane::tensor::{DType, NpyFile, Tensor};

use crate::console::{self, Progress};
use crate::failure::Outcome;
use crate::options::{Options, describe};
use crate::output::uninterrupted;
use crate::timing::Seconds;

#[derive(clap::Args)]
pub struct Arguments {
    /// The left operand: a vector, a matrix or a batch of matrices
    #[arg(value_name = "A.npy")]
    left: PathBuf,
    /// The right operand
    #[arg(value_name = "B.npy")]
    right: PathBuf,
    /// The product, in f32 or f64 as NumPy promotes the operands; that of integers is in f64
    #[arg(short, long, value_name = "C.npy")]
    output: PathBuf,
}

pub fn run(options: &Options, Arguments { left, right, output }: &Arguments) -> Outcome {
    let session = options.open()?;
    let (a, b) = (NpyFile::open(left)?, NpyFile::open(right)?);
    let task = format!("{} {:?} x {} {:?}", left.display(), a.shape(), right.display(), b.shape());
    check_shapes(a.shape(), b.shape()).map_err(|cause| format!("{task}: {cause}"))?;

    let (dtype, progress) = (promoted(&a, &b), Progress::new(3));
    let host =
        if session.device().backend() == Backend::Cpu { session.clone() } else { options.open_on(&Device::cpu())? };
    let read = |file: NpyFile| file.read(&host)?.cast(dtype);
    progress.begin("reading");
    let (a, b) = (read(a)?, read(b)?);

    progress.begin("multiplying");
    let multiplied = match multiply(&session, &a, &b) {
        Err(failure) if failure.lacks_f64() && options.is_automatic() => {
            console::message(format_args!("{} has no f64, so the CPU does this product", session.device()));
            multiply(&host, &a, &b)
        }
        multiplied => multiplied,
    };
    let (product, account) = multiplied.map_err(|failure| format!("{task}: {failure}"))?;

    progress.begin("writing");
    uninterrupted(|| product.save_npy(output))?;
    console::message(format_args!("{task} = {} {:?}: {account}", output.display(), product.shape()));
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

/// NumPy's `result_type` where that is a float, with `f16` computed as `f32`; and `f64` where neither holds floats.
fn promoted(a: &NpyFile, b: &NpyFile) -> DType {
    let fits_f32 = |file: &NpyFile| file.element_size() <= if file.dtype().is_float() { 4 } else { 2 };
    if (a.dtype().is_float() || b.dtype().is_float()) && fits_f32(a) && fits_f32(b) { DType::F32 } else { DType::F64 }
}

/// The product, and what ran where.
fn multiply(session: &Session, a: &Tensor, b: &Tensor) -> Outcome<(Tensor, String)> {
    let (a, b) = (a.to_session(session)?, b.to_session(session)?);
    session.sync()?;
    let start = Instant::now();
    let product = a.matmul(&b)?;
    session.sync()?;
    Ok((product, format!("{} in {} on {}", a.dtype(), Seconds(start.elapsed().as_secs_f64()), describe(session))))
}
