//! Copies between two layouts of one shape.

use anylane_core::Result;
use anylane_runtime::internal::Threads;

use super::{TASK_WORK, TASKS_PER_THREAD, task_size};
use crate::layout::{Layout, coalesce};

/// The side of the squares in which a transpose moves, so that both sides are touched in whole cache lines.
const SQUARE: usize = 16;

/// `target` is a box within a dense array, and is not empty.
pub(crate) fn copy<T: Copy + Send + Sync>(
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
            copy(threads, from, source.clone().narrowed(0, taken), part, target)
        });
    }
    let mut axes: Vec<Axis> = (0..source.shape.len())
        .map(|axis| Axis { size: source.shape[axis], from: source.strides[axis], to: target.strides[axis] as usize })
        .collect();
    let last = axes.pop().unwrap_or(Axis { size: 1, from: 1, to: 1 });
    let across =
        axes.iter().position(|axis| axis.from == 1 && last.from.abs() > SQUARE as isize).map(|at| axes.remove(at));
    walk(&axes, source.offset, target.offset, &mut |start, end| match across {
        None => line(from, start, &mut to[end..], last),
        Some(across) => {
            for first in (0..last.size).step_by(SQUARE) {
                let (start, end) = (start.wrapping_add_signed(first as isize * last.from), end + first * last.to);
                let side = Axis { size: SQUARE.min(last.size - first), ..last };
                for row in 0..across.size {
                    line(from, start + row, &mut to[end + row * across.to..], side);
                }
            }
        }
    });
    Ok(())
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
