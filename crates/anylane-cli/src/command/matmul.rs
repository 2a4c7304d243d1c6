//! `anylane matmul`: the matrix product of two NumPy files.

use std::path::PathBuf;
use std::time::Instant;

use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use crate::console::{self, Progress};
use crate::failure::Outcome;
use crate::npy::{self, Values};
use crate::options::{Options, describe};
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

struct Operand {
    shape: Vec<usize>,
    values: Values,
}

pub fn run(options: &Options, Arguments { left, right, output }: &Arguments) -> Outcome {
    let session = options.open()?;
    let (a, b) = (npy::File::open(left)?, npy::File::open(right)?);
    let task = format!("{} {:?} x {} {:?}", left.display(), a.shape(), right.display(), b.shape());
    check_shapes(a.shape(), b.shape()).map_err(|cause| format!("{task}: {cause}"))?;

    let (precision, progress) = (npy::promote(&a, &b), Progress::new(3));
    let read = |file: npy::File| Outcome::Ok(Operand { shape: file.shape().to_vec(), values: file.read(precision)? });
    progress.begin("reading");
    let (a, b) = (read(a)?, read(b)?);

    progress.begin("multiplying");
    let multiplied = match multiply(&session, &a, &b) {
        Err(failure) if failure.lacks_f64() && options.is_automatic() => {
            console::message(format_args!("{} has no f64, so the CPU does this product", session.device()));
            multiply(&options.open_on(&Device::cpu())?, &a, &b)
        }
        multiplied => multiplied,
    };
    let (product, account) = multiplied.map_err(|failure| format!("{task}: {failure}"))?;

    progress.begin("writing");
    npy::write(output, &product.shape, &product.values)?;
    console::message(format_args!("{task} = {} {:?}: {account}", output.display(), product.shape));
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

/// The product, and what ran where.
fn multiply(session: &Session, a: &Operand, b: &Operand) -> Outcome<(Operand, String)> {
    let upload = |Operand { shape, values }: &Operand| match values {
        Values::F32(values) => Tensor::from_slice(session, values, shape),
        Values::F64(values) => Tensor::from_slice(session, values, shape),
    };
    let (a, b) = (upload(a)?, upload(b)?);
    session.sync()?;
    let start = Instant::now();
    let product = a.matmul(&b)?;
    session.sync()?;
    let account = format!("{} in {} on {}", a.dtype(), Seconds(start.elapsed().as_secs_f64()), describe(session));
    drop((a, b));
    let values = match product.dtype() {
        DType::F32 => Values::F32(product.to_vec()?),
        _ => Values::F64(product.to_vec()?),
    };
    Ok((Operand { shape: product.shape().to_vec(), values }, account))
}
