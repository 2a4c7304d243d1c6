//! Rescaling and key switching in RNS, after Cheon, Han, Kim, Kim and Song (2018), over either body.

use std::ops::Range;
use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::internal::{Threads, context};
use anylane_runtime::{Session, watch};

use super::chain::{Chain, SPECIAL};
use super::device::Device;
use super::host::Host;
use super::poly::{Body, ONE, Poly, Rows, ZERO};
use crate::modular;
use crate::ntt::{Domain, Wrap};

pub(super) struct Rns {
    pub session: Session,
    pub chain: Arc<Chain>,
    body: Box<dyn Body>,
    pub is_on_host: bool,
    /// Of each prime, modulo each other.
    pub inverses: Vec<Vec<u64>>,
}

impl std::ops::Deref for Rns {
    type Target = dyn Body;

    fn deref(&self) -> &Self::Target {
        &*self.body
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Host,
    /// The host, where every row is wiped once it is dropped.
    Secret,
    Device,
}

impl Rns {
    pub fn new(session: &Session, chain: &Arc<Chain>, place: Place) -> Result<Self> {
        let domains: Vec<_> =
            chain.primes.iter().map(|&prime| Domain::new(chain.degree, Wrap::Negacyclic, prime)).collect();
        let body: Box<dyn Body> = match place {
            Place::Device => Box::new(Device::new(session, &domains)?),
            _ => Box::new(Host::new(context(session).cores().level(), &domains, place == Place::Secret)?),
        };
        let inverses = chain
            .primes
            .iter()
            .map(|&of| chain.primes.iter().map(|&prime| modular::inverse(of % prime, prime)).collect());
        Ok(Self {
            session: session.clone(),
            chain: Arc::clone(chain),
            body,
            is_on_host: place != Place::Device,
            inverses: inverses.collect(),
        })
    }

    /// Whether the body can use it where it is.
    pub fn has(&self, poly: &Poly) -> bool {
        poly.session()
            .map_or(self.is_on_host, |session| !self.is_on_host && context(&self.session).owns(session).is_ok())
    }

    pub fn adopt(&self, poly: &Poly) -> Result<Poly> {
        if self.has(poly) { Ok(poly.clone()) } else { self.upload(poly.primes.clone(), &poly.words()?) }
    }

    /// The threads that share its work.
    pub fn threads(&self) -> Threads<'_> {
        if self.is_on_host { context(&self.session).cores().threads() } else { Threads::ONE }
    }

    /// Lets `make` give polynomials for some of `primes` at a time, and joins them. A device takes all at once; the
    /// cores take one each, whose rows then stay in their caches.
    pub fn by_rows<const N: usize>(
        &self,
        primes: Range<usize>,
        make: impl Fn(Range<usize>) -> Result<[Poly; N]> + Sync,
    ) -> Result<[Poly; N]> {
        self.joined(primes, &make)
    }

    fn joined<const N: usize>(
        &self,
        primes: Range<usize>,
        make: &(dyn Fn(Range<usize>) -> Result<[Poly; N]> + Sync),
    ) -> Result<[Poly; N]> {
        if !self.is_on_host {
            return make(primes);
        }
        let pieces =
            context(&self.session).run_natively(|_| self.threads().map(primes.clone(), |at| make(at..at + 1)))?;
        Ok(std::array::from_fn(|index| {
            let row = |piece: &[Poly; N]| match &piece[index].rows {
                Rows::Host(rows) => rows.first().cloned(),
                Rows::Device(_) => None,
            };
            Poly::new(primes.clone(), Rows::Host(pieces.iter().filter_map(row).collect()))
        }))
    }

    pub fn one_by_rows(
        &self,
        primes: Range<usize>,
        make: impl Fn(Range<usize>) -> Result<Poly> + Sync,
    ) -> Result<Poly> {
        self.by_rows(primes, |primes| make(primes).map(|poly| [poly])).map(|[poly]| poly)
    }

    /// The residues of a float that is an integer.
    pub fn number(&self, integer: f64) -> impl Fn(usize) -> u64 + Sync {
        move |prime| modular::residue(integer, self.chain.primes[prime])
    }

    /// `a + times * b`.
    pub fn add(&self, primes: Range<usize>, a: &Poly, times: f64, b: &Poly) -> Result<Poly> {
        self.linear(primes, &[(a, ONE), (b, &self.number(times))], ZERO)
    }

    /// The transform of a polynomial whose coefficients are floats that are integers.
    pub fn transformed(&self, primes: Range<usize>, integers: &[f64]) -> Result<Poly> {
        let (moduli, mut words) = (
            &self.chain.primes[primes.clone()],
            zeroize::Zeroizing::new(Vec::with_capacity(primes.len() * integers.len())),
        );
        moduli
            .iter()
            .for_each(|&modulus| words.extend(integers.iter().map(|&integer| modular::residue(integer, modulus))));
        self.transform(primes, &words)
    }

    /// The coefficients of some rows, each raised by half its prime. Less that half, they are centred on zero, which keeps
    /// the noise that they multiply small, and spread evenly over the slots.
    pub fn raised(&self, primes: Range<usize>, poly: &Poly) -> Result<Poly> {
        self.linear(primes.clone(), &[(&self.coefficients(primes, poly)?, ONE)], &|prime| self.chain.primes[prime] / 2)
    }

    /// What takes that half away again.
    pub fn lowering(&self, from: usize) -> impl Fn(usize) -> u64 + Sync {
        move |prime| (-((self.chain.primes[from] / 2) as i64)).rem_euclid(self.chain.primes[prime] as i64) as u64
    }

    /// Divides by the first prime or the last, rounds, and drops that prime.
    pub fn divide(&self, poly: &Poly, dropped: usize) -> Result<Poly> {
        let Range { start, end } = poly.primes;
        let (rest, kept) =
            (self.raised(dropped..dropped + 1, poly)?, if dropped == start { start + 1..end } else { start..end - 1 });
        self.one_by_rows(kept, |primes| {
            let (rest, inverses) =
                (self.spread(primes.clone(), &rest, dropped, &self.lowering(dropped))?, &self.inverses[dropped]);
            self.linear(
                primes,
                &[(poly, &|prime| inverses[prime]), (&rest, &|prime| self.chain.primes[prime] - inverses[prime])],
                ZERO,
            )
        })
    }

    /// Lets `make` give each of two polynomials, at once if there are cores for that.
    pub fn both(&self, make: impl Fn(usize) -> Result<Poly> + Sync) -> Result<[Poly; 2]> {
        self.threads().map(0..2, make)?.try_into().map_err(|_| Error::internal("ckks", "a polynomial is missing"))
    }

    /// An encryption of `poly` times the secret that `key` encrypts. The key has a pair for each prime of a ciphertext.
    pub fn switch(&self, poly: &Poly, key: &[[Poly; 2]]) -> Result<[Poly; 2]> {
        let digits = watch::stage(0.1, || self.one_by_rows(poly.primes.clone(), |primes| self.raised(primes, poly)))?;
        let sums = self.by_rows(SPECIAL..poly.primes.end, |primes| {
            let digit = |from: usize| match primes == (from..from + 1) {
                true => Ok(poly.clone()),
                false => self.spread(primes.clone(), &digits, from, &self.lowering(from)),
            };
            // A core that has run out of rows helps with the digits of another's.
            let digits = self.threads().map(poly.primes.clone(), digit)?;
            let sum = |part: usize| {
                self.dot(
                    primes.clone(),
                    &Vec::from_iter(digits.iter().zip(key).map(|(digit, key)| [digit, &key[part]])),
                )
            };
            self.both(sum)
        })?;
        self.both(|part| self.divide(&sums[part], SPECIAL))
    }
}
