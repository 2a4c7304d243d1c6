//! How the buckets refer to stored points.

/// The place of a point that is not the identity, below 2^31, and whether to take its opposite.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry(u32);

impl Entry {
    #[inline(always)]
    pub fn new(place: u32, negated: bool) -> Self {
        Self(place << 1 | u32::from(negated))
    }

    #[inline(always)]
    pub fn place(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline(always)]
    pub fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }
}

/// One or more neighbouring entries, and the place for their sum.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub start: u32,
    pub len: u32,
    pub target: u32,
}
