//! Groth16 proofs from the files of circom and snarkjs, on BN254 and BLS12-381.
//!
//! Nothing here has been audited, and its time may depend on the witness.
//!
//! ```no_run
//! use anylane::groth16::{ProvingKey, Witness};
//! use anylane::prelude::*;
//!
//! let key = ProvingKey::load(&Session::auto()?, "circuit.zkey")?;
//! let (proof, public) = key.prove(&Witness::load("witness.wtns")?)?;
//! assert!(key.verifying_key().verify(&public, &proof)?);
//! println!("{}{}", proof.to_json(), public.to_json());
//! # Ok::<(), Error>(())
//! ```

pub use anylane_zk::groth16::{PairingCurve, Proof, ProvingKey, PublicSignals, VerifyingKey, Witness};
