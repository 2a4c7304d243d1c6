//! Groth16 proofs from circom's files: the entry points.

mod container;
mod json;
mod prove;
mod verify;
mod witness;
mod zkey;

use std::fmt;
use std::io::Cursor;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anylane_core::{Result, during, memory};
use anylane_field::curve::{bls12_381, bn254};
use anylane_field::pairing::{Bls12_381, Bn254, Pairing};
use anylane_runtime::internal::context;
use anylane_runtime::watch::metered;
use anylane_runtime::{Device, Session};

use crate::{Pool, Watch};
pub use json::{Proof, PublicSignals};
use prove::{OnDisk, Prove, Prover};
pub use verify::VerifyingKey;
pub use witness::Witness;
use zkey::{Key, Sections, Source};

/// The bytes of a list that are read at once, where the key is not held. An MSM gains nothing from more.
const PIECE: usize = 128 << 20;
const LEAST_PIECE: usize = 4 << 10;

/// The curves of circom's proofs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PairingCurve {
    /// Which snarkjs calls `bn128`.
    Bn254,
    /// Which it calls `bls12381`.
    Bls12_381,
}

/// Whether the system has that much memory free, and grants it.
fn fits(bytes: usize) -> bool {
    Device::cpu().free_memory().is_none_or(|free| bytes as u64 <= free) && memory::require(bytes).is_ok()
}

fn bytes_of(limbs: &[u64]) -> Vec<u8> {
    limbs.iter().flat_map(|limb| limb.to_le_bytes()).collect()
}

impl PairingCurve {
    /// That of the coordinates, and that of the scalars.
    fn primes(self) -> [Vec<u8>; 2] {
        match self {
            Self::Bn254 => [bytes_of(&bn254::Fq::MODULUS), bytes_of(&bn254::Fr::MODULUS)],
            Self::Bls12_381 => [bytes_of(&bls12_381::Fq::MODULUS), bytes_of(&bls12_381::Fr::MODULUS)],
        }
    }

    fn with_order(prime: &[u8]) -> Option<Self> {
        [Self::Bn254, Self::Bls12_381].into_iter().find(|curve| curve.primes()[1] == prime)
    }
}

impl fmt::Display for PairingCurve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Bn254 { "BN254" } else { "BLS12-381" })
    }
}

/// A `.zkey` for Groth16, on a session. Many threads may prove with it at once, and clones are cheap.
#[derive(Clone)]
pub struct ProvingKey(Arc<dyn Prove>);

impl ProvingKey {
    /// Reads and checks a key. One of over half the free memory is read in pieces for each proof instead.
    pub fn load(session: &Session, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(session, path.as_ref(), None)
    }

    /// As [`load`](Self::load), where the key is always read in pieces, of at most `bytes` or 4 KiB, and less if memory is
    /// short. The file stays open. For one proof that is no slower.
    pub fn open(session: &Session, path: impl AsRef<Path>, bytes: usize) -> Result<Self> {
        Self::from_file(session, path.as_ref(), Some(bytes.clamp(LEAST_PIECE, PIECE)))
    }

    /// As [`load`](Self::load), from the bytes of such a file.
    pub fn from_bytes(session: &Session, bytes: &[u8]) -> Result<Self> {
        let source = &mut Cursor::new(bytes);
        during("load", || Self::read(session, &Sections::find(source)?, source, None))
    }

    fn from_file(session: &Session, path: &Path, piece: Option<usize>) -> Result<Self> {
        container::with_file(path, |mut file| {
            let sections = Sections::find(&mut file)?;
            let needed = sections.bytes().saturating_mul(2).try_into().unwrap_or(usize::MAX);
            let Some(piece) = piece.or_else(|| (!fits(needed)).then_some(PIECE)) else {
                return Self::read(session, &sections, &mut file, None);
            };
            let kept = Mutex::new(Box::new(file.try_clone().map_err(container::unreadable)?) as Box<dyn Source>);
            Self::read(session, &sections, &mut file, Some(OnDisk { file: kept, path: path.into(), piece }))
        })
    }

    fn read(session: &Session, sections: &Sections, source: &mut dyn Source, disk: Option<OnDisk>) -> Result<Self> {
        fn on<E: Pairing>(
            session: &Session,
            curve: PairingCurve,
            sections: &Sections,
            source: &mut dyn Source,
            disk: Option<OnDisk>,
        ) -> Result<ProvingKey> {
            let mut key = Key::<E>::open(source, sections)?;
            if disk.is_none() {
                key.hold(source, context(session).cores().threads())?;
            }
            Ok(ProvingKey(Arc::new(Prover::new(session, curve, key, disk)?)))
        }
        let curve = sections.curve(source)?;
        let read = if curve == PairingCurve::Bn254 { on::<Bn254> } else { on::<Bls12_381> };
        anylane_core::stack::for_operation(|| read(session, curve, sections, source, disk))
    }

    /// A proof with fresh blinding, and its public signals. It has been verified, so a witness that does not satisfy the
    /// circuit is an error. [`Watch::run`] follows and cancels it.
    pub fn prove(&self, witness: &Witness) -> Result<(Proof, PublicSignals)> {
        self.run(witness, None)
    }

    /// As [`prove`](Self::prove), with the FFTs and the MSMs shared by the sessions of `pool`.
    pub fn prove_on(&self, pool: &mut Pool, witness: &Witness) -> Result<(Proof, PublicSignals)> {
        self.run(witness, Some(pool))
    }

    fn run(&self, witness: &Witness, pool: Option<&mut Pool>) -> Result<(Proof, PublicSignals)> {
        metered(&Watch::new(), "prove", |meter| {
            anylane_core::stack::for_operation(|| self.0.prove(witness, pool, meter))
        })
    }

    /// What checks its proofs.
    pub fn verifying_key(&self) -> VerifyingKey {
        self.0.verifying_key()
    }
}

impl fmt::Debug for ProvingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [signals, rows] = self.0.sizes();
        write!(f, "ProvingKey on {} for {signals} signals and {rows} rows", self.verifying_key().curve())
    }
}
