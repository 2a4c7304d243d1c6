//! Encrypted slots, and the stored form of polynomials.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anylane_core::{Error, ErrorExt, Result};

use super::chain::Chain;
use super::host::unpooled;
use super::noise::Noise;
use super::poly::Poly;
use super::rns::Rns;
use crate::random::Identity;
use crate::stored::{Reader, Writer, damaged, stored};

/// Which key something belongs to.
#[derive(Clone)]
pub(super) struct Owner {
    pub chain: Arc<Chain>,
    pub identity: Identity,
}

impl Owner {
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.chain.write(writer).and_then(|()| writer.bytes(&self.identity))
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { chain: Arc::new(Chain::read(reader)?), identity: reader.array()? })
    }
}

pub(super) fn read_poly(reader: &mut Reader<'_>, chain: &Chain, primes: &Range<usize>) -> Result<Poly> {
    let words = reader.words::<u64>(primes.len() * chain.degree)?;
    let mut limbs = words.chunks(chain.degree).zip(&chain.primes[primes.clone()]);
    if !limbs.all(|(limb, prime)| limb.iter().all(|word| word < prime)) {
        return Err(damaged("it is damaged: a residue is not below its prime"));
    }
    unpooled(primes, &words)
}

/// An encrypted vector. Clones share their memory, and one that a GPU made stays there.
#[derive(Clone)]
pub struct Ciphertext {
    pub(super) owner: Owner,
    /// Whether it is a product that has not been rescaled, and so has the square of its level's scale.
    pub(super) is_squared: bool,
    pub(super) noise: Noise,
    /// Two, or three until a product is relinearised.
    parts: Arc<[Poly]>,
    /// Their copy on the first other device that has needed them.
    moved: Arc<OnceLock<Arc<[Poly]>>>,
}

impl Ciphertext {
    pub(super) fn new(owner: &Owner, is_squared: bool, noise: Noise, parts: impl Into<Arc<[Poly]>>) -> Self {
        Self { owner: owner.clone(), is_squared, noise, parts: parts.into(), moved: Arc::default() }
    }

    /// The products that it may still go through, counting one that has not been rescaled.
    pub fn level(&self) -> usize {
        self.owner.chain.level_of(&self.parts[0].primes)
    }

    /// What its slots are multiplied by, exactly as it is tracked.
    pub fn scale(&self) -> f64 {
        self.owner.chain.scales[self.level()].powi(1 + i32::from(self.is_squared))
    }

    /// The greatest magnitude that every slot may have. A result beyond it is an error at decryption.
    pub fn headroom(&self) -> f64 {
        self.owner.chain.headroom(self.rescaled_level())
    }

    /// One less than its level, for a lazy product.
    pub(super) fn rescaled_level(&self) -> usize {
        self.level() - usize::from(self.is_squared)
    }

    /// An estimate of the standard deviation of a slot's noise, if no encrypted factor exceeded 1. Sums and plain factors
    /// count at their worst. Decryption adds at least 16 times as much.
    pub fn noise(&self) -> f64 {
        self.noise.deviation * (self.owner.chain.slots() as f64).sqrt()
    }

    /// Its polynomials where `rns` works, if it is under the key of `owner`.
    pub(super) fn parts_for(&self, owner: &Owner, rns: &Rns) -> Result<Arc<[Poly]>> {
        if self.owner.chain != owner.chain {
            return Err(Error::argument("ckks", "the ciphertext is under another key, with other parameters"));
        } else if self.owner.identity != owner.identity {
            return Err(Error::argument("ckks", "the ciphertext is under another key"));
        }
        if let Some(parts) = [&self.parts].into_iter().chain(self.moved.get()).find(|parts| rns.has(&parts[0])) {
            return Ok(Arc::clone(parts));
        }
        let parts = self.parts.iter().map(|part| rns.adopt(part)).collect::<Result<Arc<[_]>>>()?;
        self.moved.get_or_init(|| Arc::clone(&parts));
        Ok(parts)
    }

    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.owner.write(writer)?;
        writer.numbers(&[self.level(), self.is_squared.into(), self.parts.len()])?;
        self.noise.write(writer)?;
        self.parts.iter().try_for_each(|part| writer.words(&part.words()?))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (owner, level, squared, count) =
            (Owner::read(reader)?, reader.number()?, reader.number()?, reader.number()?);
        if level > owner.chain.depth() || !matches!((level, squared, count), (_, 0, 2) | (1.., 1, 2 | 3)) {
            return Err(damaged("it is damaged: its level or its size is impossible"));
        }
        let noise = Noise::read(reader, &owner.chain, level - squared)?;
        let primes = owner.chain.primes_at(level);
        let parts = (0..count).map(|_| read_poly(reader, &owner.chain, &primes)).collect::<Result<Vec<_>>>()?;
        Ok(Self::new(&owner, squared == 1, noise, parts))
    }
}

stored!(Ciphertext, CKKS_SLOTS);

impl fmt::Debug for Ciphertext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (slots, level) = (self.owner.chain.slots(), self.level());
        write!(f, "Ciphertext({slots} slots, level {level}, scale 2^{:.2})", self.scale().log2())
    }
}
