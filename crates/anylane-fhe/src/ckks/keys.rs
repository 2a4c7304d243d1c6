//! The key-switching keys: that of relinearisation, from the secret's square, and the Galois keys, for `X -> X^g`.

use anylane_core::Result;
use anylane_runtime::internal::Threads;

use super::Params;
use super::chain::SPECIAL;
use super::ciphertext::read_poly;
use super::client::{Secret, mask};
use super::poly::{ONE, Poly, ZERO};
use super::rns::Rns;
use crate::modular::{self, reversed};
use crate::random::Seed;
use crate::stored::{Reader, Writer};

/// For each prime of a ciphertext, an encryption of the other secret times the special prime, modulo that prime alone.
pub(super) struct Key {
    pub pairs: Vec<[Poly; 2]>,
    /// What `X -> X^g` does to an RNS limb in NTT form. The relinearisation key has none.
    pub sources: Vec<u32>,
}

/// The relinearisation key, a Galois key for each step, and any for conjugation.
pub(super) struct Keys {
    seed: Seed,
    pub all: Vec<Key>,
}

/// The `g` of each key.
fn exponents(params: &Params) -> impl Iterator<Item = Option<usize>> {
    let order = 2 * params.degree();
    let rotations = params.steps.iter().map(move |&step| modular::power(5, step as u64, order as u64) as usize);
    [None].into_iter().chain(rotations.chain(params.conjugates.then_some(order - 1)).map(Some))
}

/// Entry `i` is the value at the root's power `2 * reversed(i) + 1`.
fn sources(degree: usize, exponent: Option<usize>) -> Vec<u32> {
    let source = |entry, g: usize| reversed((2 * reversed(entry, degree) + 1) * g % (2 * degree) / 2, degree) as u32;
    exponent.map_or(Vec::new(), |g| (0..degree).map(|entry| source(entry, g)).collect())
}

impl Keys {
    pub fn generate(rns: &Rns, params: &Params, client: &Secret) -> Result<Self> {
        let (host, all, secret) = (&client.encryptor.rns, client.encryptor.all_primes(), &client.secret);
        let (seed, digits) = (*client.encryptor.entropy.seed(), rns.chain.primes_at(params.depth()));
        let key = |(number, exponent): (usize, Option<usize>)| {
            let sources = sources(params.degree(), exponent);
            let other = match exponent {
                Some(_) => host.permute(&all, secret, &sources)?,
                None => host.dot(&all, &[[secret; 2]])?,
            };
            let pair = |digit: usize| {
                let mask = mask(host, &all, &seed, number * digits.end + digit)?;
                let weight =
                    |prime| if prime == digit { rns.chain.primes[SPECIAL] % rns.chain.primes[prime] } else { 0 };
                let body = host.linear(&all, &[(&client.body(&mask)?, ONE), (&other, &weight)], ZERO)?;
                Ok([rns.adopt(&body)?, rns.adopt(&mask)?])
            };
            Ok(Key { pairs: Threads::ONE.map(digits.clone(), pair)?, sources })
        };
        Ok(Self { seed, all: Threads::ONE.map(exponents(params).enumerate(), key)? })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.bytes(&self.seed)?;
        self.all.iter().flat_map(|key| &key.pairs).try_for_each(|[body, _]| writer.words(&body.words()?))
    }

    pub fn read(reader: &mut Reader<'_>, rns: &Rns, params: &Params) -> Result<Self> {
        let (seed, digits, all) = (reader.array()?, rns.chain.primes_at(params.depth()), 0..rns.chain.primes.len());
        let key = |(number, exponent): (usize, Option<usize>)| {
            let pair = |digit: usize| {
                let body = rns.adopt(&read_poly(reader, &rns.chain, &all)?)?;
                Ok([body, mask(rns, &all, &seed, number * digits.end + digit)?])
            };
            let pairs = digits.clone().map(pair).collect::<Result<_>>()?;
            Ok(Key { pairs, sources: sources(params.degree(), exponent) })
        };
        Ok(Self { seed, all: exponents(params).enumerate().map(key).collect::<Result<_>>()? })
    }
}
