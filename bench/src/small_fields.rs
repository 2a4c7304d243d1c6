//! FFTs and low-degree extensions over BabyBear and Goldilocks, against the fastest of Plonky3's DFTs for each row.

use anylane::field::{BabyBear, Goldilocks};
use anylane::zk::{Dft, DftField, Fft, Order, PrimeField, Transform};
use p3_dft::TwoAdicSubgroupDft;
use p3_matrix::Matrix;
use p3_matrix::dense::RowMajorMatrix;

use crate::table::{same, time};
use crate::{Bench, Outcome, symbol};

const HEIGHT: usize = 1 << 16;
const RUNS: usize = 9;
const PEERS: [&str; 3] = ["Plonky3's Radix2DitParallel", "Plonky3's Radix2DFTSmallBatch", "Plonky3's RecursiveDft"];

pub fn rows(bench: &Bench) -> Outcome {
    field::<BabyBear, p3_baby_bear::BabyBear>(bench, "BabyBear")?;
    field::<Goldilocks, p3_goldilocks::Goldilocks>(bench, "Goldilocks")
}

/// `ours` gives its seconds, and the last column of its result.
fn row(
    bench: &Bench,
    work: &str,
    (width, extends): (usize, bool),
    mut ours: impl FnMut(&[u64]) -> Outcome<(f64, Vec<u64>)>,
) -> Outcome {
    if !bench.table.wants(work) {
        return Ok(());
    }
    let dft: unsafe extern "C" fn(bool, u32, bool, *const u64, usize, usize, *mut u64) -> f64 =
        symbol(&bench.peers, "plonky3_dft")?;
    let given = Vec::from_iter((0..(HEIGHT * width) as u64).map(|at| (at * at).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let (mut our_times, mut their_times) = (Vec::new(), PEERS.map(|_| Vec::new()));
    for _ in 0..RUNS {
        let (seconds, column) = ours(&given)?;
        our_times.push(seconds);
        for (number, times) in (0..).zip(&mut their_times) {
            let mut theirs = vec![0; HEIGHT << usize::from(extends)];
            // SAFETY: both lists have those sizes.
            times.push(unsafe {
                dft(work.starts_with('G'), number, extends, given.as_ptr(), HEIGHT, width, theirs.as_mut_ptr())
            });
            same(work, times[0].is_nan() || column == theirs, true)?;
        }
    }
    let best = |at: &usize| their_times[*at].iter().copied().fold(f64::INFINITY, f64::min);
    let fastest = (0..PEERS.len()).min_by(|a, b| best(a).total_cmp(&best(b))).unwrap_or(0);
    bench.table.row(None, work, &mut our_times, PEERS[fastest], &mut their_times[fastest]).map(drop)
}

fn field<Own: PrimeField + From<u64> + ToString, F: DftField>(bench: &Bench, name: &str) -> Outcome {
    let (fft, dft) = (Fft::<Own>::new(&bench.session, HEIGHT)?, Dft::<F>::new(&bench.session));
    row(bench, &format!("{name} FFT, 64 × 2^16"), (64, false), |given| {
        let mut values = Vec::from_iter((0..given.len()).map(|at| Own::from(given[at % HEIGHT * 64 + at / HEIGHT])));
        let seconds =
            time(|| Ok(fft.run(&mut values, &Transform::forward().polynomials(64).output(Order::BitReversed))?))?;
        let last = (0..=u16::MAX).map(|row| values[63 * HEIGHT + usize::from(row.reverse_bits())].to_string().parse());
        Ok((seconds, last.collect::<Result<_, _>>()?))
    })?;
    for width in [7, 64, 300] {
        row(bench, &format!("{name} `coset_lde_batch`, {width} × 2^16, doubled"), (width, true), |given| {
            let (matrix, mut result) =
                (RowMajorMatrix::new(given.iter().map(|&value| F::from_u64(value)).collect(), width), None);
            let seconds = time(|| {
                result = Some(dft.coset_lde_batch(matrix, 1, F::GENERATOR));
                Ok(())
            })?;
            let last = (0..2 * HEIGHT).flat_map(|row| result.as_ref()?.get(row, width - 1));
            Ok((seconds, last.map(|value| value.as_canonical_u64()).collect()))
        })?;
    }
    Ok(())
}
