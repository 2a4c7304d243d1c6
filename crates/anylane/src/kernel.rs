//! The kernel language: closures over [`Val`], traced once and compiled for each device.
//!
//! A [`Function`] computes each element of its outputs on its own. Inside it, [`select`] and [`when`] choose, and
//! [`Seq`] loops.
//!
//! ```
//! use anylane::kernel::{Function, Seq, Struct, Val};
//! use anylane::prelude::*;
//!
//! #[derive(Clone, Copy, Struct)]
//! struct Interest {
//!     rate: f32,
//!     years: u32,
//! }
//!
//! let grow = Function::map_with(|interest: Val<Interest>, balance: Val<f32>| {
//!     Seq::range(0u32, interest.years).fold(balance, |balance, _| balance + balance * interest.rate)
//! });
//! let balances = grow.run_with(&Session::auto()?, &[4.0, 8.0], &Interest { rate: 0.5, years: 2 })?;
//! assert_eq!(balances, [9.0, 18.0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! A [`Kernel`] runs in workgroups, with shared memory, barriers and atomics.
//!
//! ```
//! use anylane::kernel::{Input, Kernel, Output, when};
//! use anylane::prelude::*;
//!
//! let histogram = Kernel::new(4, |group, (values, bins): (Input<u32>, Output<u32>)| {
//!     // The last workgroup may have more invocations than there are values left.
//!     let index = group.global_index();
//!     when(index.lt(values.len()), || _ = bins.fetch_add(values.read(index), 1));
//! });
//! let mut bins = [0; 3];
//! histogram.launch(&Session::auto()?, 2, (&[1, 2, 2, 1, 2], &mut bins))?;
//! assert_eq!(bins, [0, 2, 3]);
//! # Ok::<(), Error>(())
//! ```
//!
//! The repository's `docs/kernels.md` is the guide.

pub use anylane_kernel::lang::public::*;
pub use anylane_macros::Struct;
pub use anylane_runtime::{
    Arguments, Call, Embeddable, Function, Grid, Grid3d, Indices, Kernel, OnDevice, OnHost, Sink, Source, Target,
};

pub use crate::builtin::Builtin;
