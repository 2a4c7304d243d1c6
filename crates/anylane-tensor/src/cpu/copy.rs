//! Copies between two layouts of one shape.
#![allow(unsafe_code)]

use anylane_core::Result;
use anylane_core::simd::Level;
use anylane_runtime::internal::Threads;
use anylane_runtime::split::pieces;
use bytemuck::Pod;

use super::{Real, SimdFor, TASK_WORK, TASKS_PER_THREAD, Work, task_size};
use crate::gemm::cpu::{View, pack};
use crate::layout::{Layout, coalesce};

/// The side of the squares in which a transpose moves, so that both sides are touched in whole cache lines.
const SQUARE: usize = 16;

/// `target` is a box within a dense array, and is not empty.
pub(crate) fn copy<T: Pod + Send + Sync>(
    level: Level,
    threads: Threads<'_>,
    from: &[T],
    mut source: Layout,
    to: &mut [T],
    mut target: Layout,
) -> Result<()> {
    coalesce(&mut source.shape, &mut [&mut source.strides, &mut target.strides]);
    target.shape.clone_from(&source.shape);
    if threads.count() > 1 && source.len() >= TASKS_PER_THREAD * TASK_WORK {
        // Each task takes some of the leading axis, and may share out the next.
        let (size, stride) = (source.shape[0], target.strides[0] as usize);
        let (rows, end) = (task_size(threads, size, source.len() / size), to.len().min(target.offset + size * stride));
        return threads.for_chunks(&mut to[target.offset..end], rows * stride, &|start, part| {
            let taken = start / stride..size.min(start / stride + rows);
            let target = Layout { offset: 0, ..target.clone().narrowed(0, taken.clone()) };
            let threads = if taken.len() == 1 { threads } else { Threads::ONE };
            copy(level, threads, from, source.clone().narrowed(0, taken), part, target)
        });
    }
    let mut axes: Vec<Axis> = (0..source.shape.len())
        .map(|axis| Axis { size: source.shape[axis], from: source.strides[axis], to: target.strides[axis] as usize })
        .collect();
    let last = axes.pop().unwrap_or(Axis { size: 1, from: 1, to: 1 });
    let is_across = |axis: &Axis| axis.from == 1 && last.from.abs() > 1;
    let across = axes.iter().position(is_across).map(|at| axes.remove(at));
    walk(&axes, source.offset, target.offset, &mut |start, end| match across {
        None => line(from, start, &mut to[end..], last),
        Some(across)
            if size_of::<T>() == 4 && last.to == 1 && last.from > 0 && across.size.min(last.size) >= SQUARE / 2 =>
        {
            let (from, to) = (bytemuck::cast_slice(&from[start..]), bytemuck::cast_slice_mut(&mut to[end..]));
            f32::dispatch(level, Transpose { from, to, across, last });
        }
        Some(across) => {
            // The longer side is taken in the inner loop.
            let (outer, inner) = if last.size < SQUARE.min(across.size) { (last, across) } else { (across, last) };
            for part in pieces(0..inner.size, SQUARE * (SQUARE / outer.size).pow(2).max(1)) {
                let (start, end) =
                    (start.wrapping_add_signed(part.start as isize * inner.from), end + part.start * inner.to);
                for row in 0..outer.size {
                    let first = start.wrapping_add_signed(row as isize * outer.from);
                    line(from, first, &mut to[end + row * outer.to..], Axis { size: part.len(), ..inner });
                }
            }
        }
    });
    Ok(())
}

/// Words that are neighbours along `across` become neighbours along `last`, through vector registers.
struct Transpose<'a> {
    from: &'a [f32],
    to: &'a mut [f32],
    across: Axis,
    last: Axis,
}

impl Work<f32> for Transpose<'_> {
    type Output = ();

    fn run<S: SimdFor<f32>>(self, simd: S) {
        let Self { from, to, across, last } = self;
        let from = &from[..(last.size - 1) * last.from as usize + across.size];
        let to = &mut to[..(across.size - 1) * across.to + last.size];
        let (from, to) =
            (View::columns(from.as_ptr().cast_mut(), last.from as usize), View::rows(to.as_mut_ptr(), across.to));
        let parts = |len: usize| pieces(0..len, len.div_ceil(len.div_ceil(4 * SQUARE)).next_multiple_of(SQUARE / 2));
        for rows in parts(across.size) {
            for columns in parts(last.size) {
                let [from, to] = [from, to].map(|view| view.at(0, rows.start, columns.start));
                // SAFETY: the block lies in both slices.
                unsafe { pack::transpose(simd, from, rows.len(), columns.len(), to) };
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    from: isize,
    to: usize,
}

fn walk(axes: &[Axis], from: usize, to: usize, visit: &mut impl FnMut(usize, usize)) {
    let Some((axis, inner)) = axes.split_first() else { return visit(from, to) };
    for index in 0..axis.size {
        walk(inner, from.wrapping_add_signed(index as isize * axis.from), to + index * axis.to, visit);
    }
}

#[inline(always)]
fn line<T: Copy>(from: &[T], start: usize, to: &mut [T], axis: Axis) {
    match (axis.from, axis.to) {
        (1, 1) => to[..axis.size].copy_from_slice(&from[start..][..axis.size]),
        (0, 1) => to[..axis.size].fill(from[start]),
        _ => (0..axis.size)
            .for_each(|index| to[index * axis.to] = from[start.wrapping_add_signed(index as isize * axis.from)]),
    }
}
