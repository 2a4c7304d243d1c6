//! Prime fields, their quadratic extensions and curves over them, with each formula written once for any kind of lane.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

pub mod algebra;
pub mod curve;
pub mod foreign;
mod inverse;
pub mod limbs;
mod modulus;
mod montgomery;
pub mod packed;
pub mod pairing;
mod prime;
mod quadratic;
#[cfg(feature = "serde")]
mod serialize;
pub mod small;
mod text;

pub use modulus::{Fp, Modulus, Roots};
pub use montgomery::Montgomery;
pub use prime::RawField;
pub use quadratic::{Extension, Fp2};

#[doc(hidden)]
pub use pastey::paste;
