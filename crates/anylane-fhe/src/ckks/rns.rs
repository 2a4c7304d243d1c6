//! Polynomials modulo several primes, and what is built from the few operations that the cores and a device each have.

use std::ops::Range;
use std::sync::Arc;

use anylane_core::{Error, Result, stack};
use anylane_runtime::internal::{Cores, context};
use anylane_runtime::{Buffer, Session};
use rayon::prelude::*;

use super::chain::{Chain, SPECIAL};
use super::device::Device;
use super::host::{Host, Row};
use crate::modular;
use crate::ntt::{Domain, Wrap};

/// A row of residues for each of some neighbouring primes of the chain. Clones share them.
#[derive(Clone)]
pub(super) struct Poly {
    pub primes: Range<usize>,
    rows: Rows,
}

#[derive(Clone)]
pub(super) enum Rows {
    Host(Vec<Arc<Row>>),
    Device(Arc<Buffer<u64>>),
}

impl Poly {
    pub fn new(primes: Range<usize>, rows: Rows) -> Self {
        Self { primes, rows }
    }

    pub fn row(&self, prime: usize) -> Result<&[u64]> {
        match &self.rows {
            Rows::Host(rows) if self.primes.contains(&prime) => Ok(&rows[prime - self.primes.start]),
            _ => Err(misplaced()),
        }
    }

    /// The buffer, and the number of the prime's row in it.
    pub fn on_device(&self, prime: usize) -> Result<(&Buffer<u64>, usize)> {
        match &self.rows {
            Rows::Device(buffer) if self.primes.contains(&prime) => Ok((buffer, prime - self.primes.start)),
            _ => Err(misplaced()),
        }
    }

    /// The session of its device, if it is on one.
    pub fn session(&self) -> Option<&Session> {
        self.on_device(self.primes.start).ok().map(|(buffer, _)| buffer.session())
    }

    /// The rows, end to end.
    pub fn words(&self) -> Result<Vec<u64>> {
        match &self.rows {
            Rows::Host(rows) => Ok(Vec::from_iter(rows.iter().map(|row| &row[..])).concat()),
            Rows::Device(buffer) => buffer.to_vec(),
        }
    }
}

fn misplaced() -> Error {
    Error::argument("ckks", "internal error: a row is not where it is needed")
}

/// A residue for each prime, by its place.
pub(super) type Number<'a> = &'a (dyn Fn(usize) -> u64 + Sync);

/// Each makes the rows of `primes`, from those of its operands.
pub(super) trait Body: Send + Sync {
    fn upload(&self, primes: Range<usize>, words: &[u64]) -> Result<Poly>;
    /// As `upload`, from coefficients.
    fn transform(&self, primes: Range<usize>, words: &[u64]) -> Result<Poly>;
    /// `addend`, plus one or two multiples of polynomials.
    fn linear(&self, primes: Range<usize>, terms: &[(&Poly, Number<'_>)], addend: Number<'_>) -> Result<Poly>;
    /// The sum of one or more products.
    fn dot(&self, primes: Range<usize>, pairs: &[[&Poly; 2]]) -> Result<Poly>;
    /// Entry `i` of each row is its entry `sources[i]`.
    fn permute(&self, primes: Range<usize>, poly: &Poly, sources: &[u32]) -> Result<Poly>;
    /// The inverse transform.
    fn coefficients(&self, primes: Range<usize>, poly: &Poly) -> Result<Poly>;
    /// The transform of the integers in the row of the prime `from`, each plus `addend`.
    fn spread(&self, primes: Range<usize>, coefficients: &Poly, from: usize, addend: Number<'_>) -> Result<Poly>;
}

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

pub(super) const ZERO: Number<'static> = &|_| 0;
pub(super) const ONE: Number<'static> = &|_| 1;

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

    /// The cores, if there are several and the work is theirs.
    fn cores(&self) -> Option<&Cores> {
        Some(context(&self.session).cores()).filter(|cores| self.is_on_host && cores.threads() > 1)
    }

    /// What `make` gives for each prime, at once if there are cores for that.
    fn each<T: Send>(&self, primes: Range<usize>, make: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        match self.cores() {
            Some(cores) => cores.install(|| primes.into_par_iter().with_max_len(1).map(&make).collect()),
            None => primes.map(make).collect(),
        }
    }

    /// Lets `make` give polynomials for some of `primes` at a time, and joins them. A device takes all at once; the
    /// cores take one each, whose rows then stay in their caches.
    pub fn by_rows<const N: usize>(
        &self,
        primes: Range<usize>,
        make: impl Fn(Range<usize>) -> Result<[Poly; N]> + Sync,
    ) -> Result<[Poly; N]> {
        if !self.is_on_host {
            return make(primes);
        }
        let pieces = context(&self.session).run_natively(|_| self.each(primes.clone(), |at| make(at..at + 1)))?;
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

    /// Runs `work` among the cores, so that they are woken once and not for each of its steps.
    pub fn together<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match self.cores() {
            Some(cores) => cores.install(|| rayon::scope(|_| work())),
            None => stack::for_operation(work),
        }
    }

    /// Lets `make` give each of two polynomials, at once if there are cores for that.
    pub fn both(&self, make: impl Fn(usize) -> Result<Poly> + Sync) -> Result<[Poly; 2]> {
        let (first, second) = match self.cores() {
            Some(cores) => cores.install(|| rayon::join(|| make(0), || make(1))),
            None => (make(0), make(1)),
        };
        Ok([first?, second?])
    }

    /// An encryption of `poly` times the secret that `key` encrypts. The key has a pair for each prime of a ciphertext.
    pub fn switch(&self, poly: &Poly, key: &[[Poly; 2]]) -> Result<[Poly; 2]> {
        let digits = self.one_by_rows(poly.primes.clone(), |primes| self.raised(primes, poly))?;
        let sums = self.by_rows(SPECIAL..poly.primes.end, |primes| {
            let digit = |from: usize| match primes == (from..from + 1) {
                true => Ok(poly.clone()),
                false => self.spread(primes.clone(), &digits, from, &self.lowering(from)),
            };
            // A core that has run out of rows helps with the digits of another's.
            let digits = self.each(poly.primes.clone(), digit)?;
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
