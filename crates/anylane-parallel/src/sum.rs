//! Sums. On the CPU, integers need no tree, since their order does not matter.
#![allow(unsafe_code)]

use std::num::Wrapping;
use std::ops::Add;

use anylane_core::simd::{Simd, Task};
use anylane_core::{Result, during};
use anylane_kernel::ir::Type;
use anylane_kernel::lang::{Number, Numeric, Represented};
use anylane_runtime::internal::{Argument, Cores, collect, source};
use anylane_runtime::{OnHost, Session, Source, watch};

use crate::{Beside, Reduction, group, host};

/// The sum as a reduction. As in Rust, the identity of floats is -0.
pub(crate) fn addition<T: Numeric<Component: Number>>() -> Reduction<T> {
    let ty = T::Component::REPRESENTATION.ty();
    // SAFETY: it is an array of numbers of this type, for which any bits are valid.
    let identity = unsafe {
        let mut identity: T = std::mem::zeroed();
        for index in (0..size_of::<T>() / size_of::<T::Component>()).filter(|_| ty.is_float()) {
            if ty.is_wide() {
                (&raw mut identity).cast::<f64>().add(index).write(-0.0)
            } else {
                (&raw mut identity).cast::<f32>().add(index).write(-0.0)
            }
        }
        identity
    };
    Reduction::of_scalars(identity, &group::add, Some("sum"))
}

trait Word: Copy + Default + Send + Sync + Add<Output = Self> {}
impl Word for Wrapping<u32> {}
impl Word for Wrapping<u64> {}

struct Total<'a, W>(&'a [W]);

impl<W: Word> Task for Total<'_, W> {
    type Output = W;

    fn run<S: Simd>(self, simd: S) -> W {
        simd.vectorize(
            #[inline(always)]
            || host::fold_unordered(self.0, |x| x, W::add),
        )
    }
}

fn totals<W: Word>(cores: &Cores, values: &[W], chunk_len: usize) -> Result<Vec<W>> {
    cores.threads().map(values.chunks(chunk_len), |chunk| Ok(cores.level().dispatch(Total(chunk))))
}

/// Sets `results` to the prefix sums, or if there is one and `values` are not, to the sum.
fn on_cpu<W: Word>(cores: &Cores, values: &[W], results: &mut [W]) -> Result<()> {
    let chunk_len = host::chunk_len(cores.threads(), values, 1);
    if results.len() != values.len() {
        results[0] = totals(cores, values, chunk_len)?.into_iter().fold(W::default(), W::add);
        return Ok(());
    }
    let all_but_last = values.len().saturating_sub(1) / chunk_len * chunk_len;
    let before = watch::stage(0.3, || totals(cores, &values[..all_but_last], chunk_len))?;
    cores.threads().for_chunks(results, chunk_len, &|first, results| {
        let mut sum = before[..first / chunk_len].iter().copied().fold(W::default(), W::add);
        let mut step = |(result, &value): (&mut W, &W)| {
            sum = sum + value;
            *result = sum;
        };
        // Rounds of a fixed length are unrolled.
        let ((rounds, last), values) = (results.as_chunks_mut::<8>(), &values[first..]);
        rounds
            .iter_mut()
            .zip(values.as_chunks::<8>().0)
            .for_each(|(results, values)| results.iter_mut().zip(values).for_each(&mut step));
        last.iter_mut().zip(&values[8 * rounds.len()..]).for_each(step);
        Ok(())
    })
}

/// Whether [`on_cpu`] takes these elements.
fn is_native(session: &Session, values: &Argument<'_>) -> bool {
    host::is_cpu(session) && matches!(values.layout().fields[..], [field] if field.ty.is_integer())
}

/// `results` are new elements like `values`, which are integers.
fn natively(session: &Session, values: &Argument<'_>, results: &mut Argument<'_>) -> Result<()> {
    fn typed<W: Word>(session: &Session, values: &Argument<'_>, results: &mut Argument<'_>) -> Result<()> {
        // SAFETY: both are integers of this width.
        let (values, results) = unsafe { (host::slice::<W>(values), host::slice_mut::<W>(results)) };
        host::run(session, |cores| on_cpu(cores, values, results))
    }
    let is_wide = values.layout().types().any(Type::is_wide);
    if is_wide {
        typed::<Wrapping<u64>>(session, values, results)
    } else {
        typed::<Wrapping<u32>>(session, values, results)
    }
}

/// The sum of numbers, or of arrays of them. Integers wrap, and floats are grouped as in a [`Reduction`].
pub fn sum<T: Numeric<Component: Number>>(session: &Session, values: impl Source<T>) -> Result<T> {
    during("sum", || {
        let values = source(values);
        let session = &host::place(session, &[&values])?;
        if !is_native(session, &values) {
            return addition::<T>().reduce_argument(session, &values);
        }
        collect::<T, OnHost>(session, 1, &mut |mut result| natively(session, &values, &mut result))
            .map(|result| result[0])
    })
}

/// For each element, the [`sum`] of all up to and with it.
pub fn prefix_sum<T: Numeric<Component: Number>, S: Source<T>>(session: &Session, values: S) -> Result<Beside<S, T>> {
    during("prefix_sum", || {
        let values = source(values);
        let session = &host::place(session, &[&values])?;
        let mut scan = |mut results: Argument<'_>| match is_native(session, &values) {
            true => natively(session, &values, &mut results),
            false => addition::<T>().scan_arguments(session, &values, results, true),
        };
        // SAFETY: a scan sets each result.
        unsafe { host::fill::<T, S::Residence>(session, values.len(), &mut scan) }
    })
}
