//! The two products of attention for a few queries, which read the keys and the values where they lie.
#![allow(unsafe_code)]

use anylane_core::memory::ALIGNMENT;
use anylane_core::simd::prefetch;

use crate::activation::Arithmetic;
use crate::cpu::{Real, SimdFor, Wide};
use crate::gemm::cpu::{View, steps};

/// How many keys or values ahead memory is asked for. Those of one head may lie far apart.
const AHEAD: usize = 12;

#[inline(always)]
fn fetch_ahead<T>(row: *const T, stride: usize, len: usize) {
    (0..len * size_of::<T>())
        .step_by(ALIGNMENT)
        .for_each(|line| prefetch(row.wrapping_add(AHEAD * stride).wrapping_byte_add(line)));
}

/// `scores = factor * queries * keys`, where each key is a contiguous column.
///
/// # Safety
/// The matrices have those sizes.
#[inline(never)]
pub(super) unsafe fn scores<T: Real, S: SimdFor<T>>(
    simd: S,
    [m, n, k]: [usize; 3],
    (queries, keys, scores): (View<T>, View<T>, View<T>),
    factor: T,
) {
    // SAFETY: every index is within the sizes.
    simd.vectorize(
        #[inline(always)]
        || unsafe {
            let (zero, paired) = (Wide::splat(simd, T::ZERO), k - k % (2 * S::COUNT));
            for column in 0..n {
                let key = keys.at(0, 0, column).start;
                fetch_ahead(key, keys.strides.column, k);
                for row in 0..m {
                    let (query, mut sums) = (queries.at(0, row, 0).start, [zero; 2]);
                    for pair in (0..paired).step_by(2 * S::COUNT) {
                        for (half, sum) in sums.iter_mut().enumerate() {
                            let at = pair + half * S::COUNT;
                            *sum = Wide::read(simd, query.add(at), S::COUNT)
                                .mul_add(Wide::read(simd, key.add(at), S::COUNT), *sum);
                        }
                    }
                    for lanes in steps(k - paired, S::COUNT) {
                        let at = paired + lanes.start;
                        sums[0] = Wide::read(simd, query.add(at), lanes.len())
                            .mul_add(Wide::read(simd, key.add(at), lanes.len()), sums[0]);
                    }
                    *scores.at(0, row, column).start = (sums[0] + sums[1]).sum() * factor;
                }
            }
        },
    )
}

/// `results += weights * values`.
///
/// # Safety
/// The matrices have those sizes.
#[inline(never)]
pub(super) unsafe fn add_values<T: Real, S: SimdFor<T>>(
    simd: S,
    [m, n, k]: [usize; 3],
    (weights, values, results): (View<T>, View<T>, View<T>),
) {
    /// Adds to so many vectors of a row, each of so many lanes.
    #[inline(always)]
    unsafe fn add<T: Real, S: SimdFor<T>, const VECTORS: usize>(
        simd: S,
        weights: &[T],
        values: View<T>,
        to: *mut T,
        lanes: usize,
    ) {
        let mut sums = [Wide::splat(simd, T::ZERO); VECTORS];
        // SAFETY: the caller vouches for these columns.
        unsafe {
            for (row, &weight) in weights.iter().enumerate() {
                let value = values.at(0, row, 0).start;
                fetch_ahead(value, values.strides.row, VECTORS * S::COUNT);
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum =
                        Wide::splat(simd, weight).mul_add(Wide::read(simd, value.add(vector * S::COUNT), lanes), *sum);
                }
            }
            for (vector, sum) in sums.into_iter().enumerate() {
                (sum + Wide::read(simd, to.add(vector * S::COUNT), lanes)).write(to.add(vector * S::COUNT), lanes);
            }
        }
    }
    // SAFETY: every index is within the sizes.
    simd.vectorize(
        #[inline(always)]
        || unsafe {
            for row in 0..m {
                let (weights, mut column) = (std::slice::from_raw_parts(weights.at(0, row, 0).start, k), 0);
                while column < n {
                    let (values, to) = (values.at(0, 0, column), results.at(0, row, column).start);
                    let vectors = [8, 4].into_iter().find(|vectors| vectors * S::COUNT <= n - column).unwrap_or(1);
                    match vectors {
                        8 => add::<T, S, 8>(simd, weights, values, to, S::COUNT),
                        4 => add::<T, S, 4>(simd, weights, values, to, S::COUNT),
                        _ => add::<T, S, 1>(simd, weights, values, to, S::COUNT.min(n - column)),
                    }
                    column += vectors * S::COUNT;
                }
            }
        },
    )
}
