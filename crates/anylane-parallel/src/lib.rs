//! Parallel primitives: reductions, scans, filters, histograms, scattered sums and sorts, on every back end.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

mod filter;
pub mod group;
mod histogram;
mod host;
mod reduction;
mod scatter;
mod sort;
mod sum;
mod tiles;

pub use filter::Filter;
pub use histogram::histogram;
pub use host::fold_unordered;
pub use reduction::Reduction;
pub use scatter::scatter_add;
pub use sort::{sort, sort_by_key};
pub use sum::{prefix_sum, sum};
pub use tiles::Index;

use anylane_kernel::lang::Collections;
use anylane_runtime::Source;

/// Elements of `U` beside the input `S` of `T`: a `Vec` for a slice, and a `Buffer` for a buffer.
pub type Beside<S, T, U = T> = <<S as Source<T>>::Residence as Collections>::Of<U>;
