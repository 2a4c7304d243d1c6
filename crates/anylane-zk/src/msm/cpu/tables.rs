//! Points with precomputed multiples, through which the windows of a sum share their buckets.

use anylane_core::{Result, memory};
use anylane_field::Fp;
use anylane_field::curve::{Affine, Curve, Projective};
use anylane_runtime::internal::Threads;
use anylane_runtime::watch::Meter;

use super::lanes::Layout;
use super::plan::Shape;
use super::terms::{Chunk, Recoding};
use super::{CHUNK, Engine, PREPARING};

/// The most points that an entry can name.
const MOST_PLACES: usize = 1 << 31;

/// Points, and precomputed multiples of them.
pub(in crate::msm) struct Tables<C: Curve> {
    /// As [`Layout`] says, in the stored form of `engine`; or with no shape, the points as they came.
    points: Vec<Affine<C>>,
    shape: Option<Shape>,
    /// Each call brings its own threads.
    engine: Engine<'static, C>,
}

impl<C: Curve> Tables<C> {
    /// Keeps at most `memory` bytes, which is at least the size of `points`, for sums of about `span` of them.
    pub fn build(
        engine: Engine<'_, C>,
        points: &[Affine<C>],
        span: usize,
        memory: usize,
        meter: Meter<'_>,
    ) -> Result<Self> {
        let images = engine.recoding.images();
        let most_rows = (memory / size_of::<Affine<C>>()).min(MOST_PLACES).checked_div(points.len() * images);
        // Outside the group a multiple may be the identity, which an entry cannot name.
        let Some(most_rows @ 1..) = most_rows.filter(|_| !matches!(engine.recoding, Recoding::Canonical)) else {
            let mut copy = memory::vec_with_capacity(points.len())?;
            for piece in points.chunks(64 * CHUNK) {
                copy.extend_from_slice(piece);
                meter.part(piece.len() as f64 / points.len() as f64).finish()?;
            }
            return Ok(Self { points: copy, shape: None, engine: engine.on(Threads::ONE) });
        };
        let shape = Shape::best(span.min(engine.slab_len) * images, engine.recoding.bits(), most_rows);
        let layout = Layout { images, beta: engine.recoding.beta(), shape };
        let mut stored = engine.blank(points.len() * images * shape.rows)?;
        let batches = points.len().div_ceil(engine.loops.batch_len).next_multiple_of(engine.threads.count());
        let batch_len = points.len().div_ceil(batches).max(64);
        let indices: Vec<u32> = (0..batch_len as u32).collect();
        let batches = points.chunks(batch_len).zip(stored.chunks_mut(batch_len * images * shape.rows));
        engine.threads.map(batches, |(batch, stored)| {
            let meter = meter.part(batch.len() as f64 / points.len() as f64);
            (engine.loops.store_multiples)(batch, &indices[..batch.len()], layout, stored, meter)
        })?;
        Ok(Self { points: stored, shape: Some(shape), engine: engine.on(Threads::ONE) })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.points)
    }

    /// A sum for each vector of scalars, over the points from its own first one on.
    pub fn sums(
        &self,
        threads: Threads<'_>,
        vectors: &[(usize, &[Fp<C::Order>])],
        meter: Meter<'_>,
    ) -> Result<Vec<Projective<C>>> {
        let engine = self.engine.on(threads);
        let total: usize = vectors.iter().map(|vector| vector.1.len()).sum();
        let share = |len: usize| meter.part(len as f64 / total.max(1) as f64);
        let Some(shape) = self.shape else {
            let sum = |&(first, scalars): &(usize, &[_])| {
                engine.msm(&self.points[first..][..scalars.len()], scalars, share(scalars.len()))
            };
            return if total <= engine.slab_len { threads } else { Threads::ONE }.map(vectors, sum);
        };
        let (places, mut sums) = (engine.recoding.images() * shape.rows, vec![Projective::identity(); vectors.len()]);
        // A round takes whole vectors up to a slab's length, or one slab of a longer vector.
        let slabs = vectors.iter().enumerate().flat_map(|(vector, &(first, scalars))| {
            (first..).step_by(engine.slab_len).zip(scalars.chunks(engine.slab_len)).map(move |slab| (vector, slab))
        });
        let longest = vectors.iter().map(|vector| vector.1.len()).fold(1, usize::max);
        for round in slabs.collect::<Vec<_>>().chunks((engine.slab_len / longest).max(1)) {
            let pieces = round.iter().flat_map(|&(_, (first, slab))| (first..).step_by(CHUNK).zip(slab.chunks(CHUNK)));
            let chunks = threads.map(pieces, |(first, scalars)| {
                let points = &self.points[first * places..][..scalars.len() * places];
                let (chunk, _) = Chunk::new(engine.recoding, scalars, points, first, shape.rows);
                share(scalars.len()).part(PREPARING).finish().map(|()| chunk)
            })?;
            let (mut rest, lens) = (&chunks[..], round.iter().map(|(_, (_, slab))| slab.len()));
            let slabs: Vec<_> = lens.clone().filter_map(|len| rest.split_off(..len.div_ceil(CHUNK))).collect();
            let parts = engine.sums(&self.points, shape, &slabs, share(lens.sum()).part(1.0 - PREPARING))?;
            round.iter().zip(parts).for_each(|(&(vector, _), part)| sums[vector] += part);
        }
        Ok(sums)
    }
}
