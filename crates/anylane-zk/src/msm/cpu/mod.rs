//! The CPU body of the multi-scalar multiplication: Pippenger's buckets, summed in batches of affine additions.
//!
//! `terms` splits the scalars, `plan` cuts them into windows and tasks, and `buckets` sorts a task's digits and does
//! its bucket reduction. Every addition but the last few is in a sum of `groups`, which `lanes` computes.

mod batch;
mod buckets;
mod entry;
mod groups;
mod lanes;
mod plan;
mod tables;
mod terms;
#[cfg(test)]
mod tests;

use anylane_core::Result;
use anylane_field::Fp;
use anylane_field::curve::{Affine, Curve, Projective};
use anylane_runtime::internal::{Cores, Threads};
use anylane_runtime::watch::Meter;

use super::Membership;
use lanes::Loops;
use plan::Shape;

pub(super) use tables::Tables;
use terms::{Chunk, Recoding};

/// The scalars that are split at a time, which bounds the memory. Twice as many save under 2% of the additions on a
/// few threads, and about 10% on 64, where each task has buckets of its own.
fn slab_len(threads: usize) -> usize {
    if threads > 16 { 1 << 21 } else { 1 << 20 }
}

/// The points that one thread prepares at a time.
const CHUNK: usize = 1024;

/// The share of the progress that preparing stands for.
const PREPARING: f64 = 0.05;

/// The loops, the recoding and the threads of a call.
#[derive(Clone, Copy)]
pub(super) struct Engine<'a, C: Curve> {
    loops: Loops<C>,
    recoding: Recoding<C>,
    threads: Threads<'a>,
    slab_len: usize,
}

impl<'a, C: Curve> Engine<'a, C> {
    pub fn new(cores: &'a Cores, membership: Membership) -> Self {
        let (loops, threads) = (Loops::new(cores.level()), cores.threads());
        Self { loops, recoding: Recoding::new(membership), threads, slab_len: slab_len(threads.count()) }
    }

    fn on(self, threads: Threads<'_>) -> Engine<'_, C> {
        Engine { loops: self.loops, recoding: self.recoding, threads, slab_len: self.slab_len }
    }

    /// The sum of each point times its scalar. The slices have one length, which may be zero.
    pub fn msm(&self, points: &[Affine<C>], scalars: &[Fp<C::Order>], meter: Meter<'_>) -> Result<Projective<C>> {
        let (images, mut sum) = (self.recoding.images(), Projective::identity());
        let slab_len = points.len().div_ceil(points.len().div_ceil(self.slab_len).max(1)).max(1);
        let mut stored = self.blank(points.len().min(slab_len) * images)?;
        for (slab, scalars) in points.chunks(slab_len).zip(scalars.chunks(slab_len)) {
            let meter = meter.part(slab.len() as f64 / points.len() as f64);
            let pieces = slab.chunks(CHUNK).zip(scalars.chunks(CHUNK)).zip(stored.chunks_mut(CHUNK * images));
            let chunks = self.threads.map(pieces.enumerate(), |(index, ((points, scalars), stored))| {
                let (chunk, [plain, imaged]) = Chunk::new(self.recoding, scalars, points, index * CHUNK, 1);
                let meter = meter.part(PREPARING * points.len() as f64 / slab.len() as f64);
                for (indices, beta) in [(plain, None), (imaged, self.recoding.beta())] {
                    let layout = lanes::Layout { images, beta, shape: Shape::PLAIN };
                    (self.loops.store_multiples)(points, &indices, layout, stored, meter.part(0.0))?;
                }
                meter.finish().map(|()| chunk)
            })?;
            sum += self.sums(&stored, Shape::PLAIN, &[&chunks], meter.part(1.0 - PREPARING))?[0];
        }
        Ok(sum)
    }

    /// The sum of each vector's terms, which refer to `stored`.
    fn sums(
        &self,
        stored: &[Affine<C>],
        shape: Shape,
        vectors: &[&[Chunk]],
        meter: Meter<'_>,
    ) -> Result<Vec<Projective<C>>> {
        let tasks = plan::tasks(vectors, shape, self.threads.count());
        let total: usize = tasks.iter().map(|task| task.work).sum();
        if tasks.is_empty() {
            meter.finish()?;
        }
        let partials = self.threads.map(tasks, |task| {
            buckets::sums(&self.loops, stored, &task.windows, meter.part(task.work as f64 / total as f64))
        })?;
        Ok(buckets::join(partials.concat(), vectors.len()))
    }

    /// Room for `len` points, whose pages the threads fault in together.
    fn blank(&self, len: usize) -> Result<Vec<Affine<C>>> {
        self.threads.collect(len, 16 * CHUNK, &|_| Affine::identity())
    }
}
