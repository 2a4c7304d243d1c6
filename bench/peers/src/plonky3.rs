//! Each of Plonky3's DFTs, on a matrix with a polynomial in each column.

use std::sync::LazyLock;
use std::time::Instant;

use p3_baby_bear::BabyBear;
use p3_dft::{Radix2DFTSmallBatch, Radix2DitParallel, TwoAdicSubgroupDft};
use p3_field::{PrimeField64, TwoAdicField};
use p3_goldilocks::Goldilocks;
use p3_matrix::Matrix;
use p3_matrix::dense::RowMajorMatrix;
use p3_monty_31::dft::RecursiveDft;

fn run<F: TwoAdicField + PrimeField64>(
    dft: &impl TwoAdicSubgroupDft<F>,
    given: &[u64],
    width: usize,
    extends: bool,
    column: &mut [u64],
) -> f64 {
    let matrix = RowMajorMatrix::new(given.iter().map(|&value| F::from_u64(value)).collect(), width);
    let start = Instant::now();
    let result = if extends { dft.coset_lde_batch(matrix, 1, F::GENERATOR) } else { dft.dft_batch(matrix) };
    let seconds = start.elapsed().as_secs_f64();
    column.iter_mut().enumerate().for_each(|(row, to)| *to = result.get(row, width - 1).unwrap().as_canonical_u64());
    seconds
}

/// Gives the seconds of one call of the DFT with that number, or NaN if there is none, and the last column of its result.
/// The values are integers. With `extends`, it is the extension to a coset of twice the height.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plonky3_dft(
    is_goldilocks: bool,
    number: u32,
    extends: bool,
    given: *const u64,
    height: usize,
    width: usize,
    column: *mut u64,
) -> f64 {
    let (given, column) = unsafe {
        (
            std::slice::from_raw_parts(given, height * width),
            std::slice::from_raw_parts_mut(column, height << usize::from(extends)),
        )
    };
    macro_rules! with {
        ($dft:ty) => {{
            static DFT: LazyLock<$dft> = LazyLock::new(Default::default);
            run(&*DFT, given, width, extends, column)
        }};
    }
    match (is_goldilocks, number) {
        (false, 0) => with!(Radix2DitParallel<BabyBear>),
        (false, 1) => with!(Radix2DFTSmallBatch<BabyBear>),
        (false, 2) => with!(RecursiveDft<BabyBear>),
        (true, 0) => with!(Radix2DitParallel<Goldilocks>),
        (true, 1) => with!(Radix2DFTSmallBatch<Goldilocks>),
        _ => f64::NAN,
    }
}
