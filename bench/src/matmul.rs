//! Square matrix products against OpenBLAS and faer.

use anylane::prelude::*;
use anylane::tensor::{Tensor, TensorElement};

use crate::ceiling::Ceiling;
use crate::table::{agree, noise};
use crate::{Bench, Outcome, symbol};

/// `cblas_?gemm`, with the 64-bit integers of NumPy's build.
type Gemm<T> = unsafe extern "C" fn(i32, i32, i32, i64, i64, i64, T, *const T, i64, *const T, i64, T, *mut T, i64);
const ROW_MAJOR: i32 = 101;
const NO_TRANSPOSE: i32 = 111;

pub fn rows(bench: &Bench) -> Outcome {
    for side in [256, 512, 1024, 2048] {
        row::<f32>(bench, side, "scipy_cblas_sgemm64_", f32::EPSILON.into())?;
        row::<f64>(bench, side, "scipy_cblas_dgemm64_", f64::EPSILON)?;
    }
    Ok(())
}

/// Elements that start on a cache line, as a tensor's do.
struct Aligned<T>(Vec<T>, usize);

impl<T: Copy> Aligned<T> {
    fn new(values: &[T]) -> Self {
        let mut padded = [values, &values[..64]].concat();
        let start = padded.as_ptr().align_offset(64);
        padded[start..][..values.len()].copy_from_slice(values);
        padded.truncate(start + values.len());
        Self(padded, start)
    }

    fn start(&mut self) -> *mut T {
        self.0[self.1..].as_mut_ptr()
    }
}

fn row<T: TensorElement + From<f32> + Into<f64>>(bench: &Bench, side: usize, routine: &str, epsilon: f64) -> Outcome {
    let work = &format!("Matrix product, `{}`, {side}", T::DTYPE);
    if !bench.table.wants(work) {
        return Ok(());
    }
    let values = [1, 0x5555].map(|seed| noise(side * side, seed).map(T::from).collect::<Vec<_>>());
    let tensors = |session: &Session| -> Result<[Tensor; 3]> {
        let tensor = |index: usize| Tensor::from_slice(session, &values[index], &[side, side]);
        Ok([tensor(0)?, tensor(1)?, tensor(0)?])
    };
    let multiply = |[a, b, c]: &mut [Tensor; 3]| Ok(a.matmul_into(b, c)?);
    let (mut ours, tolerance) = (tensors(&bench.session)?, epsilon * side as f64 * 4.0);

    let gemm: Gemm<T> = symbol(&bench.openblas, routine)?;
    // faer picks its instruction set itself, so it is left out where both sides are kept to AVX2.
    let faer =
        symbol::<unsafe extern "C" fn(usize, *const T, *const T, *mut T)>(&bench.peers, &format!("faer_{}", T::DTYPE));
    for (peer, faer) in [("OpenBLAS", None)].into_iter().chain(faer.map(|faer| ("faer", Some(faer)))) {
        let mut theirs = [0, 1, 0].map(|index| Aligned::new(&values[index]));
        let ([a, b, c], size) = (theirs.each_mut().map(Aligned::start), side as i64);
        let run_peer = || {
            // SAFETY: each matrix has `side` squared elements.
            unsafe {
                match faer {
                    Some(faer) => faer(side, a, b, c),
                    None => gemm(
                        ROW_MAJOR,
                        NO_TRANSPOSE,
                        NO_TRANSPOSE,
                        size,
                        size,
                        size,
                        1.0.into(),
                        a,
                        size,
                        b,
                        size,
                        0.0.into(),
                        c,
                        size,
                    ),
                }
            }
            Ok(())
        };
        let ceiling = Ceiling::MultiplyAdds { count: side.pow(3), bytes: size_of::<T>() };
        bench.table.compare_under(Some(ceiling), work, || multiply(&mut ours), peer, run_peer)?;
        agree(work, &ours[2].to_vec()?, &theirs[2].0[theirs[2].1..], tolerance)?;
    }
    if side == 2048 {
        let mut shared = tensors(&bench.two_threads)?;
        bench.table.compare(
            &format!("{work}, on two threads"),
            || multiply(&mut shared),
            "one thread",
            || multiply(&mut ours),
        )?;
        agree::<T>(work, &shared[2].to_vec()?, &ours[2].to_vec()?, 0.0)?;
    }
    Ok(())
}
