//! Stream compaction: the elements that pass a test are counted, and then moved to their places.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::Location;

use anylane_core::memory::filled_vec;
use anylane_core::{Result, during};
use anylane_kernel::ir::{Layout, Memory, Type};
use anylane_kernel::lang::{Element, Flatten, IntoVal, Val, layout_of};
use anylane_kernel::trace::{self, Node};
use anylane_runtime::internal::{Argument, UntypedKernel, collect, context, sink, source};
use anylane_runtime::{Session, Source, watch};

use crate::sum::addition;
use crate::tiles::{GROUP, Scratch, check_count, element, launch, len, load, load_one, settings, store, tiles, word};
use crate::{Beside, group, host};

/// The CPU tests so many elements at a time, whose flags then stay in the nearest cache.
const FLAGS: usize = 1 << 14;

#[derive(Clone)]
struct Kernels {
    /// A `bool` for each element.
    flags: UntypedKernel,
    /// The number that each workgroup keeps.
    counts: UntypedKernel,
    /// Given the number before each workgroup, those whose places lie in a window of the results.
    compact: UntypedKernel,
}

/// What fills the results, once there is room for so many.
type Fill<'a> = &'a mut dyn FnMut(usize, &mut dyn FnMut(Argument<'_>) -> Result<()>) -> Result<()>;

impl Kernels {
    fn new(element: &Layout, test: &dyn Fn(&[Node]) -> Node) -> Self {
        let kept = |values: Memory| {
            let (index, value) = (trace::global_index(), load(values, trace::global_index()));
            (
                trace::branch(index.lt(len(values)), || [test(&value)][..].into(), || [Node::truth(false)][..].into())
                    [0],
                value,
            )
        };
        let flags = |memory: &[Memory]| store(memory[1], trace::global_index(), &[kept(memory[0]).0]);
        let counts = |memory: &[Memory]| {
            let count = group::reduce(&[kept(memory[0]).0.cast(Type::U32)], GROUP, &group::add);
            trace::only_if(group::local_index().eq(0), || store(memory[1], group::index(), &count));
        };
        let compact = |memory: &[Memory]| {
            let ((is_kept, value), [first]) = (kept(memory[0]), settings());
            let place = group::exclusive_scan(
                &[load_one(memory[1], group::index()) - first],
                &[is_kept.cast(Type::U32)],
                GROUP,
                &group::add,
            )[0];
            trace::only_if(is_kept & place.lt(len(memory[2])), || store(memory[2], place, &value));
        };
        let values = (element.clone(), false);
        Self {
            flags: UntypedKernel::trace(None, &[values.clone(), (Layout::scalar(Type::Bool), true)], flags),
            counts: UntypedKernel::trace(Some(GROUP), &[values.clone(), (word(), true)], counts),
            compact: UntypedKernel::trace(Some(GROUP), &[values, (word(), false), (element.clone(), true)], compact),
        }
    }

    fn on_device(&self, session: &Session, values: &Argument<'_>, fill: Fill<'_>) -> Result<()> {
        check_count(values.len())?;
        // One more workgroup, which keeps nothing, has the total before it.
        let groups = values.len().div_ceil(GROUP as usize) + 1;
        let (mut counts, mut before) =
            (Scratch::new(session, groups, &word())?, Scratch::new(session, groups, &word())?);
        watch::stage(0.4, || {
            launch(&self.counts, session, groups * GROUP as usize, [values.part(0..usize::MAX), counts.write()], &[])
        })?;
        watch::stage(0.05, || addition::<u32>().scan_arguments(session, &counts.read(), before.write(), false))?;
        fill(element::<u32>(session, &before.read(), groups - 1)? as usize, &mut |mut results| {
            tiles(session, results.len(), results.layout().size, GROUP as usize).try_for_each(|window| {
                let arguments = [values.part(0..usize::MAX), before.read(), results.part_mut(window.clone())];
                launch(&self.compact, session, groups * GROUP as usize, arguments, &[window.start])
            })
        })
    }

    fn on_cpu(&self, session: &Session, values: &Argument<'_>, fill: Fill<'_>) -> Result<()> {
        let (threads, size, layout) = (context(session).cores().threads(), values.layout().size, values.layout());
        // SAFETY: any bytes are valid as these.
        let bytes: &[MaybeUninit<u8>] = unsafe { host::slice(values) };
        // The test's cost is not known, so each thread gets some tasks once there are a few tiles.
        let mut bits = filled_vec(values.len().div_ceil(64), 0u64)?;
        let words = threads.chunk_len(bits.len(), values.len() / (4 * FLAGS), 4).next_multiple_of(FLAGS / 64);
        self.flags.program()?;
        watch::stage(0.5, || {
            threads.for_chunks(&mut bits, words, &|first, bits| {
                let mut flags = filled_vec(FLAGS.min(64 * bits.len()), false)?;
                for (first, bits) in (64 * first..).step_by(FLAGS).zip(bits.chunks_mut(FLAGS / 64)) {
                    // SAFETY: these are some of the elements, under their own layout.
                    let tile = unsafe {
                        Argument::uninitialised(&bytes[first * size..bytes.len().min((first + FLAGS) * size)], &layout)
                    };
                    let (tested, after) = flags.split_at_mut(tile.len());
                    launch(&self.flags, session, tile.len(), [tile, sink::<bool>(tested)], &[])?;
                    after.fill(false);
                    bits.iter_mut().zip(flags.as_chunks().0).for_each(|(bits, flags)| *bits = packed(flags));
                }
                Ok(())
            })
        })?;
        let counts: Vec<usize> =
            bits.chunks(words).map(|bits| bits.iter().map(|word| word.count_ones() as usize).sum()).collect();
        fill(counts.iter().sum(), &mut |mut results| {
            // SAFETY: the results are new, and get copies of whole elements.
            let mut rest: &mut [MaybeUninit<u8>] = unsafe { host::slice_mut(&mut results) };
            let places = counts.iter().map(|count| rest.split_off_mut(..count * size).unwrap_or_default());
            let tasks = bits.chunks(words).zip(bytes.chunks(64 * words * size)).zip(places);
            let moved = threads.map(tasks, |((bits, values), results)| {
                // A constant size makes each copy one move.
                match size {
                    1 => compact(bits, values, results, 1),
                    2 => compact(bits, values, results, 2),
                    4 => compact(bits, values, results, 4),
                    8 => compact(bits, values, results, 8),
                    16 => compact(bits, values, results, 16),
                    _ => compact(bits, values, results, size),
                }
                Ok(())
            });
            moved.map(drop)
        })
    }
}

/// A bit for each flag. The product gathers the lowest bit of eight bytes in the highest byte.
fn packed(flags: &[bool; 64]) -> u64 {
    let byte = |flags: &[bool; 8]| u64::from_le_bytes(flags.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |bits, flags| bits << 8 | byte(flags))
}

/// Copies the elements of `size` bytes whose bits are set, for which `results` has exactly the room.
#[inline(always)]
fn compact(bits: &[u64], values: &[MaybeUninit<u8>], results: &mut [MaybeUninit<u8>], size: usize) {
    let mut to = results.as_mut_ptr();
    for (&(mut bits), values) in bits.iter().zip(values.chunks(64 * size)) {
        while bits != 0 {
            // SAFETY: a bit is set only for an element that exists, and the results were counted from the same bits.
            unsafe {
                to.copy_from_nonoverlapping(values.as_ptr().add(bits.trailing_zeros() as usize * size), size);
                to = to.add(size);
            }
            bits &= bits - 1;
        }
    }
}

/// A test that keeps some elements of an array, in their order.
pub struct Filter<T>(Kernels, PhantomData<fn(T) -> T>);

impl<T: Element> Filter<T> {
    /// Traces `test`. Make it once, and keep it.
    #[track_caller]
    pub fn new<R: IntoVal<Val = Val<bool>>>(test: impl Fn(Val<T>) -> R) -> Self {
        let site = Location::caller();
        Self(
            Kernels::new(&layout_of::<T>(), &|value| test(Val::from_nodes(value)).into_val().nodes_at(site)[0]),
            PhantomData,
        )
    }

    /// The elements that pass it.
    pub fn run<S: Source<T>>(&self, session: &Session, values: S) -> Result<Beside<S, T>> {
        during("filter", || {
            let (values, mut kept) = (source(values), None);
            let session = &host::place(session, &[&values])?;
            let run = if host::is_cpu(session) { Kernels::on_cpu } else { Kernels::on_device };
            let mut fill = |len, fill: &mut dyn FnMut(Argument<'_>) -> Result<()>| {
                // SAFETY: there are as many results as elements are moved there.
                unsafe { host::fill::<T, S::Residence>(session, len, fill) }.map(|all| kept = Some(all))
            };
            run(&self.0, session, &values, &mut fill)?;
            kept.map_or_else(|| collect::<T, S::Residence>(session, 0, &mut |_| Ok(())), Ok)
        })
    }
}

/// Clones share what has been compiled.
impl<T> Clone for Filter<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> fmt::Debug for Filter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Filter({})", std::any::type_name::<T>())
    }
}
