//! Ranges of a buffer's elements.

use std::ops::{Bound, Range, RangeBounds};

use anylane_core::{Error, ErrorExt, Result};

use super::Buffer;

/// Some neighbours in a buffer `B`, which is a `&Buffer` or a `&mut Buffer`. It stands wherever the buffer does in a
/// launch or a parallel primitive.
///
/// A GPU binds a part where it lies if it starts on a multiple of 256 bytes. Any other may be copied for each launch.
#[derive(Clone, Debug)]
pub struct Part<B>(pub(crate) B, pub(crate) Range<usize>);

/// `elements` of `buffer`, as a kernel's input.
pub fn part<T>(buffer: &Buffer<T>, elements: Range<usize>) -> Part<&Buffer<T>> {
    Part(buffer, elements)
}

/// `elements` of `buffer`, as a kernel's output.
pub fn part_mut<T>(buffer: &mut Buffer<T>, elements: Range<usize>) -> Part<&mut Buffer<T>> {
    Part(buffer, elements)
}

impl<T> Buffer<T> {
    fn range(&self, range: impl RangeBounds<usize>) -> Result<Range<usize>> {
        let at = |bound: Bound<&usize>, is_end: bool| match bound {
            Bound::Included(&index) => index.saturating_add(is_end.into()),
            Bound::Excluded(&index) => index.saturating_add((!is_end).into()),
            Bound::Unbounded => usize::from(is_end) * self.len,
        };
        let (start, end) = (at(range.start_bound(), false), at(range.end_bound(), true));
        let refusal = || {
            Error::argument("slice", format_args!("{start}..{end} is no range of a buffer of {} elements", self.len))
        };
        (start <= end && end <= self.len).then_some(start..end).ok_or_else(refusal)
    }

    /// The elements in `range`, for reading.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Part<&Self>> {
        self.range(range).map(|range| Part(self, range))
    }

    /// The elements in `range`, for writing too.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<Part<&mut Self>> {
        self.range(range).map(|range| Part(self, range))
    }
}

impl<B> Part<B> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.1.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.1.is_empty()
    }
}
