//! Prime fields and their quadratic extensions.
//!
//! ```
//! use anylane::kernel::{Function, Val};
//! use anylane::prelude::*;
//!
//! anylane::prime_field!(pub Goldilocks, modulus = "0xffffffff00000001", generator = 7);
//!
//! let x: Goldilocks = "18446744069414584320".parse()?;
//! assert_eq!(x, -Goldilocks::ONE);
//! assert_eq!(Goldilocks::from(3).inverse().unwrap() * Goldilocks::from(6), Goldilocks::from(2));
//!
//! // An element is a type of the kernel language too.
//! let cube = Function::map(|x: Val<Goldilocks>| x * x * x);
//! assert_eq!(cube.run(&Session::auto()?, &[x])?, [x]);
//! # Ok::<(), Error>(())
//! ```
//!
//! The time that any of this takes may depend on the values, and none of it has been audited.

pub use anylane_field::algebra::Field;
pub use anylane_field::small::{
    BabyBear, BabyBearModulus, Goldilocks, GoldilocksModulus, KoalaBear, KoalaBearModulus, Mersenne31,
    Mersenne31Modulus, SmallFp,
};
pub use anylane_field::{Extension, Fp, Fp2, Modulus};
