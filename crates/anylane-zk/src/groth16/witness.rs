//! The values of a circuit's signals, as a `.wtns` file has them.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use anylane_core::frame::damaged;
use anylane_core::{Error, ErrorExt, Result, during, memory};
use anylane_field::{Fp, Modulus};

use super::PairingCurve;
use super::container::{WITNESS, number, prime, unreadable, with_file};
use crate::wiped::Wiped;

/// The value of every signal of a circuit. It is wiped when it is dropped, and prints none of them.
pub struct Witness {
    prime: Vec<u8>,
    /// Little-endian integers, each as long as the prime.
    values: Wiped<u8>,
}

impl Witness {
    /// Reads a `.wtns` file, which may be a pipe.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        with_file(path.as_ref(), |mut file| {
            let len = file.metadata().ok().filter(|file| file.is_file()).map_or(u64::MAX, |file| file.len());
            Self::read(&mut file, len)
        })
    }

    /// Reads the bytes of such a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        during("load", || Self::read(&mut &*bytes, bytes.len() as u64))
    }

    /// From the signals in circom's order: 1, the outputs, the public inputs, and the rest.
    pub fn from_signals<M: Modulus>(signals: &[Fp<M>]) -> Result<Self> {
        let mut values = Wiped(memory::vec_with_capacity(size_of_val(signals))?);
        values.0.extend(signals.iter().flat_map(|signal| super::bytes_of(signal.to_limbs().as_ref())));
        Ok(Self { prime: super::bytes_of(Fp::<M>::MODULUS.as_ref()), values })
    }

    /// The source has at most `most` bytes.
    fn read(source: &mut dyn Read, most: u64) -> Result<Self> {
        let (mut header, mut values) = (None, None);
        WITNESS.sections(source, |source, id, len| {
            let mut section = source.take(len);
            match id {
                _ if len > most => return Err(damaged("it is truncated")),
                1 => header = Some((prime(&mut section)?, number(&mut section)?)),
                2 => {
                    let bytes = values.insert(Wiped(memory::vec_with_capacity(len.try_into().unwrap_or(usize::MAX))?));
                    section.read_to_end(&mut bytes.0).map_err(unreadable)?;
                }
                _ => {}
            }
            io::copy(&mut section, &mut io::sink()).map_err(unreadable)?;
            if section.limit() > 0 { Err(damaged("it is truncated")) } else { Ok(()) }
        })?;
        match header.zip(values) {
            Some(((prime, count), values)) if values.len() as u64 == u64::from(count) * prime.len() as u64 => {
                Ok(Self { prime, values })
            }
            _ => Err(damaged("it is damaged: it does not have the values that its header states")),
        }
    }

    /// The signals, for a key on `curve` that has `count` of them.
    pub(super) fn signals<M: Modulus>(&self, curve: PairingCurve, count: usize) -> Result<Wiped<Fp<M>>> {
        let refuse = |cause: fmt::Arguments<'_>| Error::argument("prove", cause);
        match PairingCurve::with_order(&self.prime) {
            Some(own) if own == curve => {}
            Some(own) => {
                return Err(refuse(format_args!("the witness is for the curve {own}, and the key for {curve}")));
            }
            None => {
                return Err(refuse(format_args!(
                    "the witness is for another field than that of the key's curve, {curve}"
                )));
            }
        }
        let (values, mut signals) =
            (self.values.chunks_exact(self.prime.len()), Wiped(memory::vec_with_capacity(count)?));
        if values.len() != count {
            return Err(refuse(format_args!(
                "the witness has {} signals and the key {count}: it is for another circuit",
                values.len()
            )));
        }
        for (index, bytes) in values.enumerate() {
            let too_large = |_| refuse(format_args!("signal {index} of the witness is not below the modulus"));
            signals.0.push(match bytes {
                [bit @ (0 | 1), rest @ ..] if rest.iter().all(|&byte| byte == 0) => {
                    [Fp::ZERO, Fp::ONE][usize::from(*bit)]
                }
                _ => Fp::from_le_bytes(bytes).map_err(too_large)?,
            });
        }
        if signals[0] == Fp::ONE {
            Ok(signals)
        } else {
            Err(refuse(format_args!("the first signal of the witness is not 1")))
        }
    }
}

impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Witness of {} signals", self.values.len() / self.prime.len())
    }
}
