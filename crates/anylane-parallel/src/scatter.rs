//! Adds values to the cells that indices name.
#![allow(unsafe_code)]

use std::num::Wrapping;
use std::ops::AddAssign;

use anylane_core::memory::vec_with_capacity;
use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::ir::{Layout, Memory, Operation, Type};
use anylane_kernel::lang::{Number, layout_of};
use anylane_kernel::trace;
use anylane_runtime::internal::{Argument, UntypedKernel, cached, sink, source};
use anylane_runtime::{Session, Sink, Source};

use crate::host;
use crate::tiles::{
    GROUP, Index, check_count, combine, element, launch, len, load_one, position, settings, tiles, traced_position,
    word,
};

/// Where the first of `indices` lies that is not below `end`. Both counts fit a `u32`.
pub(crate) fn first_stray<I: Index>(session: &Session, indices: &Argument<'_>, end: usize) -> Result<Option<usize>> {
    let body = |memory: &[Memory]| {
        let ([end], index) = (settings(), trace::global_index());
        let is_stray = traced_position::<I>(load_one(memory[0], index)).ge(end);
        trace::only_if(is_stray, || combine(memory[1], Operation::Min, trace::Node::zero(Type::U32), index));
    };
    let define = || UntypedKernel::trace(None, &[(layout_of::<I>(), false), (word(), true)], body);
    let (kernel, mut first) = (cached(&("first stray", std::any::type_name::<I>()), define), [u32::MAX]);
    launch(&kernel, session, indices.len(), [indices.part(0..usize::MAX), sink::<u32>(&mut first)], &[end])?;
    Ok((first[0] != u32::MAX).then_some(first[0] as usize))
}

fn on_device<I: Index>(
    session: &Session,
    cells: &mut Argument<'_>,
    indices: &Argument<'_>,
    values: &Argument<'_>,
) -> Result<()> {
    let body = |memory: &[Memory]| {
        let ([first], index) = (settings(), trace::global_index());
        let cell = traced_position::<I>(load_one(memory[0], index)) - first;
        trace::only_if(cell.lt(len(memory[2])), || {
            combine(memory[2], Operation::Add, cell, load_one(memory[1], index))
        });
    };
    let number: Layout = cells.layout();
    let define = || {
        UntypedKernel::trace(None, &[(layout_of::<I>(), false), (number.clone(), false), (number.clone(), true)], body)
    };
    let kernel = cached(&("scatter_add", std::any::type_name::<I>(), &number), define);
    tiles(session, cells.len(), number.size, GROUP as usize).try_for_each(|window| {
        let arguments = [indices.part(0..usize::MAX), values.part(0..usize::MAX), cells.part_mut(window.clone())];
        launch(&kernel, session, indices.len(), arguments, &[window.start])
    })
}

/// Adds in order, up to the first index that is past the cells, and says whether there was none.
fn add_in_order<I: Index, T: Copy + AddAssign>(cells: &mut [T], indices: &[I], values: &[T]) -> bool {
    let mut add = |index: I, value: T| cells.get_mut(position(index)).map(|cell| *cell += value).is_some();
    let ((index_rounds, last_indices), (value_rounds, last_values)) =
        (indices.as_chunks::<4>(), values.as_chunks::<4>());
    index_rounds.iter().zip(value_rounds).all(|(indices, values)| (0..4).all(|at| add(indices[at], values[at])))
        && last_indices.iter().zip(last_values).all(|(&index, &value)| add(index, value))
}

/// Whether all indices were inside. If not, the cells are as they were; they are saved for that only if it `may_stray`.
fn on_cpu<I: Index, T: Copy + AddAssign + Send + Sync>(
    session: &Session,
    cells: &mut Argument<'_>,
    [indices, values]: [&Argument<'_>; 2],
    may_stray: bool,
) -> Result<bool> {
    // SAFETY: the caller has picked numbers of their kind and width.
    let (cells, indices, values) =
        unsafe { (host::slice_mut::<T>(cells), host::slice::<I>(indices), host::slice::<T>(values)) };
    let mut saved = vec_with_capacity(if may_stray { cells.len() } else { 0 })?;
    saved.extend_from_slice(&cells[..if may_stray { cells.len() } else { 0 }]);
    let is_inside = host::run(session, |_| Ok(add_in_order(cells, indices, values)))?;
    if !is_inside {
        cells[..saved.len()].copy_from_slice(&saved);
    }
    Ok(is_inside)
}

/// Adds each of `values` to the cell that the same element of `indices` names. Integers wrap. Floats are added in their
/// order on the CPU, and in any order on other devices.
///
/// An index past the cells is an error, which names the first, and leaves the cells as they were.
pub fn scatter_add<T: Number, I: Index>(
    session: &Session,
    cells: impl Sink<T>,
    indices: impl Source<I>,
    values: impl Source<T>,
) -> Result<()> {
    during("scatter_add", || {
        let (mut cells, indices, values) = (sink(cells), source(indices), source(values));
        let (session, count) = (&host::place(session, &[&cells, &indices, &values])?, cells.len());
        check_count(indices.len().max(count))?;
        if indices.len() != values.len() {
            return Err(Error::argument(
                "scatter_add",
                format_args!("there are {} indices, and {} values", indices.len(), values.len()),
            ));
        }
        let check = || {
            let Some(index) = first_stray::<I>(session, &indices, count)? else { return Ok(()) };
            let value = element::<I>(session, &indices, index)?;
            Err(Error::argument("scatter_add", format_args!("index {index} is {value}, and there are {count} cells")))
        };
        if !host::is_cpu(session) {
            return check().and_then(|()| on_device::<I>(session, &mut cells, &indices, &values));
        }
        // Saving a few cells costs less than reading the indices twice.
        let may_stray = count <= indices.len() / 4;
        if !may_stray {
            check()?;
        }
        let add = match T::REPRESENTATION.ty() {
            Type::F32 => on_cpu::<I, f32>,
            Type::F64 => on_cpu::<I, f64>,
            Type::U64 | Type::I64 => on_cpu::<I, Wrapping<u64>>,
            _ => on_cpu::<I, Wrapping<u32>>,
        };
        if add(session, &mut cells, [&indices, &values], may_stray)? { Ok(()) } else { check() }
    })
}
