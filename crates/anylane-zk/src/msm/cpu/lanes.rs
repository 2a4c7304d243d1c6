//! The two loops that are compiled for each kind of lane, and the form in which they store points.
//!
//! A stored coordinate is what `Packed::store_scaled` writes, so that reading it takes no product.

use std::marker::PhantomData;

use anylane_core::Result;
use anylane_core::simd::Level;
use anylane_field::algebra::{Algebra, Field, select};
use anylane_field::curve::decode::Coefficient;
use anylane_field::curve::{Affine, Curve, RawPoint};
use anylane_field::packed::{self, MOST_LANES, Packed, Task};
use anylane_field::{Fp, vectorize};
use anylane_runtime::watch::Meter;

use super::batch::{Accumulator, Coordinate, LanesOf, finish_additions};
use super::entry::{Entry, Run};
use super::plan::Shape;

/// The bytes of one batch: with its points, about half of a 1 MiB cache. On Zen 4, inverting then takes about 3%.
const BATCH_BYTES: usize = 400 << 10;

/// Where the multiples of a point go: it has `images` times `shape.rows` places, the second half for its image.
#[derive(Clone, Copy)]
pub(super) struct Layout<C: Curve> {
    pub images: usize,
    /// The factor of the image's `x`, if the image is wanted.
    pub beta: Option<C::Base>,
    pub shape: Shape,
}

type SumRuns<C> = fn(&[Affine<C>], &[Entry], &[Run], &mut [Affine<C>]);
type StoreMultiples<C> = fn(&[Affine<C>], &[u32], Layout<C>, &mut [Affine<C>], Meter<'_>) -> Result<()>;

/// The loops for one kind of lane.
#[derive(Clone, Copy)]
pub(super) struct Loops<C: Curve> {
    pub sum_runs: SumRuns<C>,
    pub store_multiples: StoreMultiples<C>,
    /// The runs that share an inversion.
    pub batch_len: usize,
    /// What a stored 1 stands for.
    unit: Coefficient<C>,
}

impl<C: Curve> Loops<C> {
    pub fn new(level: Level) -> Self {
        struct Pick<C>(PhantomData<C>);
        impl<C: Curve> Task<<C::Base as Field>::Modulus> for Pick<C> {
            type Output = Loops<C>;

            fn run<P: Packed<Scalar = Coefficient<C>>>(self) -> Loops<C> {
                let mut units = [Fp::ONE; MOST_LANES];
                P::load_scaled(&units).store(&mut units);
                let batch_len = BATCH_BYTES / size_of::<Accumulator<C, P>>() * P::LANES;
                let (sum_runs, store_multiples) = (sum_runs::<C, P>, store_multiples::<C, P>);
                Loops { sum_runs, store_multiples, batch_len, unit: units[0] }
            }
        }
        packed::dispatch(level, Pick(PhantomData))
    }

    /// The point that a stored one stands for.
    pub fn unscale(&self, point: Affine<C>) -> Affine<C> {
        if self.unit == Fp::ONE {
            return point;
        }
        Affine::from_raw(point.raw().map(|value| C::Base::from_coefficients(|at| value.coefficient(at) * self.unit)))
    }
}

/// The stored point that `lane` gives for each lane.
#[inline(always)]
fn load<'a, C: Curve, P: LanesOf<C>>(lane: impl Fn(usize) -> &'a Affine<C>) -> [Coordinate<C, P>; 2] {
    let mut points = [lane(0); MOST_LANES];
    (1..P::LANES).for_each(|index| points[index] = lane(index));
    [load_coordinate::<C, P>(&points, 0), load_coordinate::<C, P>(&points, 1)]
}

#[inline(always)]
fn load_coordinate<C: Curve, P: LanesOf<C>>(points: &[&Affine<C>; MOST_LANES], axis: usize) -> Coordinate<C, P> {
    Algebra::from_coefficients(
        #[inline(always)]
        |at| P::gather_scaled(std::array::from_fn(|lane| points[lane].raw_ref()[axis].coefficient_ref(at))),
    )
}

/// Each lane of a coordinate as it is stored.
#[inline(never)]
fn store<F: Field, P: Packed<Scalar = Fp<F::Modulus>>>(
    value: &F::Over<P>,
    stored: &mut [[Fp<F::Modulus>; MOST_LANES]; 2],
) {
    vectorize!(P, || {
        for (at, stored) in stored[..F::DEGREE].iter_mut().enumerate() {
            value.coefficient(at).store_scaled(stored);
        }
    });
}

/// Room for the lanes of both coordinates as they are stored.
struct Stored<C: Curve>([[[Coefficient<C>; MOST_LANES]; 2]; 2]);

impl<C: Curve> Stored<C> {
    const BLANK: Self = Self([[[Fp::ZERO; MOST_LANES]; 2]; 2]);

    #[inline(always)]
    fn point(&self, lane: usize) -> Affine<C> {
        let coordinate = |axis: usize| C::Base::from_coefficients(|at| self.0[axis][at][lane]);
        Affine::from_raw([coordinate(0), coordinate(1)])
    }
}

/// Writes the sum of each run of `entries`, which refer to `points`, to its place in `targets`. The longest are first.
fn sum_runs<C: Curve, P: LanesOf<C>>(points: &[Affine<C>], entries: &[Entry], runs: &[Run], targets: &mut [Affine<C>]) {
    // The entries that a vector of runs adds in a round, whose points it asks for. A lane past its end repeats one.
    let fetch = |vector: usize, round: u32, next: &mut [Entry]| {
        for lane in 0..P::LANES {
            let run = runs[(vector * P::LANES + lane).min(runs.len() - 1)];
            let at = (run.start + round.min(run.len - 1)) as usize;
            let entry = entries[at];
            packed::prefetch(&entries[(at + 2).min(entries.len() - 1)]);
            packed::prefetch(&points[entry.place()]);
            next[vector * P::LANES + lane] = entry;
        }
    };
    let (vectors, mut stored) = (runs.len().div_ceil(P::LANES), Stored::BLANK);
    let (mut sums, mut next) = (Vec::with_capacity(vectors), vec![Entry::default(); vectors * P::LANES]);
    let negated = |entries: &[Entry]| entries.iter().rfold(0, |bits, entry| bits << 1 | u32::from(entry.is_negated()));
    vectorize!(P, || {
        runs.iter().for_each(|run| packed::prefetch(&entries[run.start as usize]));
        (0..vectors).for_each(|vector| fetch(vector, 0, &mut next));
        for vector in 0..vectors {
            let entries = &next[vector * P::LANES..][..P::LANES];
            let [x, y] = load::<C, P>(|lane| &points[entries[lane].place()]);
            sums.push(Accumulator::<C, P>::new([x, select(P::from_bits(negated(entries)), -y, y)]));
            fetch(vector, 1, &mut next);
        }
        for round in 1..runs[0].len {
            let busy = runs.partition_point(|run| run.len > round);
            let (sums, mut product) = (&mut sums[..busy.div_ceil(P::LANES)], Algebra::splat(C::Base::ONE));
            for (vector, (sum, entries)) in sums.iter_mut().zip(next.chunks_exact(P::LANES)).enumerate() {
                let idle = (1 << P::LANES) - (1 << (busy - vector * P::LANES).min(P::LANES));
                let point = load::<C, P>(|lane| &points[entries[lane].place()]);
                sum.prepare_addition(point, negated(entries), idle, &mut product);
            }
            finish_additions(
                sums,
                &product,
                #[inline(always)]
                |vector| fetch(vector, round + 1, &mut next),
            );
        }
    });
    for (sum, runs) in sums.iter().zip(runs.chunks(P::LANES)) {
        store::<C::Base, P>(&sum.x, &mut stored.0[0]);
        store::<C::Base, P>(&sum.y, &mut stored.0[1]);
        for (lane, run) in runs.iter().enumerate() {
            targets[run.target as usize] =
                if sum.empty >> lane & 1 == 0 { stored.point(lane) } else { Affine::identity() };
        }
    }
}

/// Stores the multiples of the `points` that `indices` names, each in its own places of `targets`.
fn store_multiples<C: Curve, P: LanesOf<C>>(
    points: &[Affine<C>],
    indices: &[u32],
    Layout { images, beta, shape }: Layout<C>,
    targets: &mut [Affine<C>],
    meter: Meter<'_>,
) -> Result<()> {
    let mut stored = Stored::BLANK;
    vectorize!(P, || {
        // A product with this turns what `gather_scaled` reads from a plain element into that element.
        let mut ones = [Fp::ONE; MOST_LANES];
        P::splat(Fp::ONE).store_scaled(&mut ones);
        let scale = (ones[0] != Fp::ONE).then_some(P::splat(ones[0]));
        let beta_lanes = Coordinate::<C, P>::splat(beta.unwrap_or_default());
        let mut sums = Vec::new();
        for row in 0..shape.rows {
            for (vector, indices) in indices.chunks(P::LANES).enumerate() {
                let mut point;
                if row == 0 {
                    point = load::<C, P>(|lane| &points[indices[lane.min(indices.len() - 1)] as usize]);
                    if let Some(scale) = scale {
                        for value in &mut point {
                            *value = Algebra::from_coefficients(
                                #[inline(always)]
                                |at| value.coefficient(at) * scale,
                            );
                        }
                    }
                    if shape.rows > 1 {
                        sums.push(Accumulator::<C, P>::new(point));
                    }
                } else {
                    point = [sums[vector].x, sums[vector].y];
                }
                store::<C::Base, P>(&point[1], &mut stored.0[1]);
                for image in 0..1 + usize::from(beta.is_some()) {
                    let x = if image == 0 { point[0] } else { point[0] * beta_lanes };
                    store::<C::Base, P>(&x, &mut stored.0[0]);
                    for (lane, &index) in indices.iter().enumerate() {
                        targets[(index as usize * images + image) * shape.rows + row] = stored.point(lane);
                    }
                }
            }
            for _ in 0..if row + 1 < shape.rows && !sums.is_empty() { shape.stride } else { 0 } {
                let mut product = Algebra::splat(C::Base::ONE);
                for sum in &mut sums {
                    sum.prepare_doubling(&mut product);
                }
                finish_additions(&mut sums, &product, |_| ());
                meter.each((shape.rows - 1) * shape.stride).finish()?;
            }
        }
        if shape.rows == 1 { meter.finish() } else { Ok(()) }
    })
}
