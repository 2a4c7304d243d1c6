//! The family of closures in the kernel language.

mod floats;
mod forms;
mod groups;
mod integers;
mod julia;

use std::path::Path;

use anylane::kernel::{Function, Val};
use anylane::prelude::*;

use super::{Benchmark, Ceiling, Demonstrated, Family, Timer};
use crate::compare;
use crate::failure::Outcome;
use crate::timing::{Timing, measure};

pub const FAMILY: Family = Family {
    demos: &[("map", demonstrate_map), ("julia", julia::demonstrate)],
    checks: &[
        forms::CHECKS,
        julia::CHECKS,
        integers::CHECKS,
        floats::F32,
        floats::F64,
        floats::STORAGE,
        groups::CHECKS,
    ],
    benchmarks: &[
        Benchmark {
            work: |len| 2.0 * gigabytes(len),
            ceiling: |len| Some(Ceiling::Copy(len * size_of::<f32>())),
            ..streaming("double", time_double)
        },
        latency("launch", time_double),
        latency("compile", |session, _| julia::time_compiling(session)),
        Benchmark {
            name: "julia",
            sizes: &[128, 512, 2048],
            work: |side| (side * side) as f64 / 1e6,
            unit: "Mpixel/s",
            ceiling: |_| None,
            run: julia::time,
        },
        Benchmark { ceiling: |len| Some(Ceiling::Copy(len * size_of::<u32>())), ..streaming("sum", groups::time_sum) },
        streaming("upload", time_upload),
        streaming("download", time_download),
    ],
    kernels: &[("double", |target| double().source(target)), ("julia", |target| julia::function().source(target))],
};

fn gigabytes(words: usize) -> f64 {
    (words * size_of::<u32>()) as f64 / 1e9
}

/// An operation that passes once over as many 32-bit words as its size.
const fn streaming(name: &'static str, run: Timer) -> Benchmark {
    Benchmark {
        name,
        sizes: &[1 << 16, 1 << 20, 1 << 24, 1 << 26],
        work: gigabytes,
        unit: "GB/s",
        ceiling: |_| None,
        run,
    }
}

/// An operation on one element, where only the fixed costs count.
const fn latency(name: &'static str, run: Timer) -> Benchmark {
    Benchmark { name, sizes: &[1], work: |_| 1e-3, unit: "thousand/s", ceiling: |_| None, run }
}

fn double() -> Function<f32, f32> {
    Function::map(|x: Val<f32>| x * 2.0)
}

fn ramp(len: usize) -> Vec<f32> {
    (0..len).map(|index| index as f32).collect()
}

/// Doubles `values` from one buffer into another, and gives the second.
fn double_resident(session: &Session, values: &[f32]) -> Result<(Timing, Buffer<f32>)> {
    let (double, input) = (double(), Buffer::from_slice(session, values)?);
    let mut output = Buffer::zeros(session, values.len())?;
    Ok((measure(session, || double.run_into(session, &input, &mut output))?, output))
}

fn demonstrate_map(session: &Session, _: &Path) -> Outcome<Demonstrated> {
    let values = ramp(1_000_000);
    let (timing, doubled) = double_resident(session, &values)?;
    compare::equal(&doubled.to_vec()?, values.iter().map(|x| x * 2.0))?;
    Ok(Demonstrated { job: format!("|x| x * 2.0 on {} floats", values.len()), timing })
}

fn time_double(session: &Session, len: usize) -> Result<Timing> {
    double_resident(session, &ramp(len)).map(|(timing, _)| timing)
}

fn time_upload(session: &Session, len: usize) -> Result<Timing> {
    let (values, mut buffer) = (ramp(len), Buffer::zeros(session, len)?);
    measure(session, || buffer.copy_from_slice(&values))
}

fn time_download(session: &Session, len: usize) -> Result<Timing> {
    let mut values = ramp(len);
    let buffer = Buffer::from_slice(session, &values)?;
    measure(session, || buffer.copy_to_slice(&mut values))
}
