//! BLS signatures on BLS12-381, with keys in G1.

mod batch;
#[cfg(feature = "blst-0_3")]
mod blst_types;
mod hash;
mod points;
mod scheme;
mod secret;

pub use hash::{encode_to_g1, encode_to_g2, expand_message, hash_to_g1, hash_to_g2, map_to_g1, map_to_g2};
pub use points::{PublicKey, Signature, aggregate, aggregate_keys};
pub use scheme::{
    Scheme, aggregate_verify, fast_aggregate_verify, fast_aggregate_verify_batch, verify, verify_batch,
    verify_possession,
};
pub use secret::SecretKey;

pub use crate::pairing::pairing_check;
