//! BLS signatures on BLS12-381 as the IETF's scheme with proofs of possession has them, with keys in G1; hashing to
//! the curve; and a check of pairings.
//!
//! Nothing here has been audited. Work on secret keys is blst's; the time of all else may depend on the values.
//!
//! ```
//! use anylane::bls::{self, SecretKey};
//! use anylane::prelude::*;
//!
//! let secrets = [SecretKey::generate()?, SecretKey::generate()?];
//! let keys = secrets.each_ref().map(SecretKey::public_key);
//! let signatures = secrets.each_ref().map(|secret| secret.sign(b"block"));
//! assert!(bls::verify(&keys[0], b"block", &signatures[0]));
//! assert!(bls::fast_aggregate_verify(&keys, b"block", &bls::aggregate(&signatures)?));
//! assert_eq!(bls::verify_batch(&Session::auto()?, &keys, &["block", "other"], &signatures)?, [true, false]);
//! # Ok::<(), Error>(())
//! ```

pub use anylane_zk::bls::{
    PublicKey, Scheme, SecretKey, Signature, aggregate, aggregate_keys, aggregate_verify, encode_to_g1, encode_to_g2,
    fast_aggregate_verify, fast_aggregate_verify_batch, hash_to_g1, hash_to_g2, map_to_g1, map_to_g2, pairing_check,
    verify, verify_batch, verify_possession,
};
