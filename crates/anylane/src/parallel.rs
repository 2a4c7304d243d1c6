//! Parallel primitives, on every back end and for any length.
//!
//! Each takes a slice, a [`Buffer`](crate::Buffer) or a [`Part`](crate::Part) of one, and gives a `Vec` or a `Buffer`
//! to match.
//!
//! ```
//! use anylane::kernel::Val;
//! use anylane::parallel::{self, Filter, Reduction};
//! use anylane::prelude::*;
//!
//! let session = Session::auto()?;
//! let mut values = vec![4u32, 1, 6, 3];
//! assert_eq!(parallel::prefix_sum(&session, &values)?, [4, 5, 11, 14]);
//! assert_eq!(Reduction::new(0, |a: Val<u32>, b: Val<u32>| a.max(b)).reduce(&session, &values)?, 6);
//! assert_eq!(Filter::new(|x: Val<u32>| (x & 1).eq(0)).run(&session, &values)?, [4, 6]);
//! parallel::sort(&session, &mut values)?;
//! assert_eq!(values, [1, 3, 4, 6]);
//! # Ok::<(), Error>(())
//! ```

pub use anylane_parallel::{
    Beside, Filter, Index, Reduction, histogram, prefix_sum, scatter_add, sort, sort_by_key, sum,
};
