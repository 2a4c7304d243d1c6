//! Cuts a job to fit a device. A job is a box of *items*, which is covered by equal *tiles*.

use std::ops::Range;

use anylane_core::Result;
use smallvec::SmallVec;

use crate::Session;
use crate::watch::Meter;

/// A number for each axis.
pub type Sizes = SmallVec<[usize; 6]>;

/// How the items lie in one operand, counted in its elements.
#[derive(Clone, Copy)]
pub struct Footprint<'a> {
    /// The distance between neighbours along each axis.
    pub strides: &'a [isize],
    /// The offset of an item's last element from its first.
    pub reach: usize,
    /// The most elements that a tile may span.
    pub room: usize,
}

impl Footprint<'_> {
    /// For each axis, the distance between the first item of `tile` and the last.
    fn extents(&self, tile: &[usize]) -> impl Iterator<Item = usize> {
        self.strides.iter().zip(tile).map(|(stride, size)| stride.unsigned_abs() * size.saturating_sub(1))
    }

    /// The elements from the first that `tile` uses to the last.
    pub fn span(&self, tile: &[usize]) -> usize {
        self.extents(tile).sum::<usize>() + self.reach + 1
    }
}

/// What a tile must keep to, beside the room in its operands.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The most items.
    pub items: u64,
    /// The leading axes, which may be cut for the sake of that number.
    pub parallel_axes: usize,
    /// A cut falls on a multiple of this where it can.
    pub granule: usize,
}

/// A large tile within `largest`, none of whose sizes is 0. The error is the number of an operand that has no room
/// even for one item.
pub fn tile(largest: &[usize], operands: &[Footprint<'_>], bounds: Bounds) -> Result<Sizes, usize> {
    let mut tile = Sizes::from_slice(largest);
    // One of several axes is at most halved at a time, so that the tile stays compact.
    let shrink = |size: &mut usize, fitting: usize| {
        let next = if largest.len() == 1 { fitting.max(1) } else { fitting.max(size.div_ceil(2)) };
        *size = if next > bounds.granule { next / bounds.granule * bounds.granule } else { next };
    };
    for (number, operand) in operands.iter().enumerate() {
        while let Some(excess @ 1..) = operand.span(&tile).checked_sub(operand.room) {
            let longest = operand.extents(&tile).enumerate().max_by_key(|&(_, extent)| extent);
            let axis = longest.filter(|_| operand.reach < operand.room).ok_or(number)?.0;
            let fitting = tile[axis].saturating_sub(excess.div_ceil(operand.strides[axis].unsigned_abs()));
            shrink(&mut tile[axis], fitting);
        }
    }
    loop {
        let items = tile.iter().fold(1u64, |items, &size| items.saturating_mul(size as u64));
        match (0..bounds.parallel_axes).max_by_key(|&axis| tile[axis]) {
            Some(axis) if items > bounds.items && tile[axis] > 1 => {
                let fitting = bounds.items / (items / tile[axis] as u64);
                shrink(&mut tile[axis], fitting as usize);
            }
            _ => return Ok(tile),
        }
    }
}

/// What is done with a tile, given its origin and its sizes.
type Visit<'a> = dyn FnMut(&[usize], &[usize]) -> Result<()> + 'a;

/// Visits each tile that covers `shape`, in row-major order. Several tiles share the current meter.
pub fn for_each_tile(shape: &[usize], tile: &[usize], visit: &mut Visit<'_>) -> Result<()> {
    let mut origin = Sizes::from_elem(0, shape.len());
    if shape.contains(&0) {
        return Ok(());
    } else if tile == shape {
        return visit(&origin, shape);
    }
    Meter::claim(|meter| {
        loop {
            let sizes: Sizes = (0..shape.len()).map(|axis| tile[axis].min(shape[axis] - origin[axis])).collect();
            let fraction = sizes.iter().zip(shape).map(|(&part, &whole)| part as f64 / whole as f64).product();
            meter.part(fraction).scope(|| visit(&origin, &sizes))?;
            let Some(axis) = (0..shape.len()).rfind(|&axis| origin[axis] + sizes[axis] < shape[axis]) else {
                return Ok(());
            };
            origin[axis] += tile[axis];
            origin[axis + 1..].fill(0);
        }
    })
}

/// The most bytes that a body puts in one binding: what the device allows, and a share of its memory that leaves
/// room for the others.
pub fn binding_room(session: &Session) -> usize {
    const MOST: u64 = 1 << 31;
    let share = session.0.total_memory().map_or(MOST, |bytes| (bytes / 8).min(MOST));
    session.0.limits().binding_bytes.min(usize::try_from(share).unwrap_or(usize::MAX))
}

/// A binding of `T` starts on a multiple of this many elements, which is a power of two.
pub fn granule<T>(session: &Session) -> usize {
    (session.0.limits().binding_alignment >> size_of::<T>().trailing_zeros()).max(1)
}

/// `range` in pieces of at most `len`.
pub fn pieces(range: Range<usize>, len: usize) -> impl ExactSizeIterator<Item = Range<usize>> + DoubleEndedIterator {
    let end = range.end;
    range.step_by(len).map(move |start| start..end.min(start.saturating_add(len)))
}
