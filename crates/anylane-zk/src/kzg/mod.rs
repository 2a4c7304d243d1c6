//! KZG commitments on BLS12-381: for any polynomial, and as Ethereum uses them.

mod bytes;
mod cell_proofs;
mod cells;
mod ethereum;
mod point_fft;
mod reference;
mod setup;

pub use ethereum::Ethereum;
pub use reference::{Opening, Polynomial, ReferenceString};
