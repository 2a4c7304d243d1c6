//! The forms of appended source.

/// The limbs in which appended source sees an element. Its bytes are the same in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limbs {
    /// Each is a `uint`.
    Bits32,
    /// Each is a `ulong`.
    Bits64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Cuda,
    OpenCl,
}
