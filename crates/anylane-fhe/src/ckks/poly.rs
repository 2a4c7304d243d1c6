//! Polynomials in RNS form, with a row of residues (an RNS limb) for each prime, and the few operations on them that the
//! cores and a device each have.

use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::{Buffer, Session};

use crate::aligned::Aligned;

/// A row of residues for each of some neighbouring primes of the chain. Clones share them.
#[derive(Clone)]
pub(super) struct Poly {
    pub primes: Range<usize>,
    pub rows: Rows,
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
    Error::internal("ckks", "a row is not where it is needed")
}

/// A residue for each prime, by its place.
pub(super) type Number<'a> = &'a (dyn Fn(usize) -> u64 + Sync);

pub(super) const ZERO: Number<'static> = &|_| 0;
pub(super) const ONE: Number<'static> = &|_| 1;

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

/// Dropped rows are kept for later ones, which saves faulting them in. A product at the greatest depth uses about this many.
const IDLE_ROWS: usize = 256;

pub(super) type Pool = Mutex<Vec<Aligned<u64>>>;

pub(super) struct Row {
    pub words: Aligned<u64>,
    pub pool: Weak<Pool>,
    pub is_secret: bool,
}

impl Deref for Row {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.words
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        if self.is_secret {
            zeroize::Zeroize::zeroize(&mut self.words);
        }
        if let Some(pool) = self.pool.upgrade() {
            let mut idle = pool.lock().unwrap_or_else(PoisonError::into_inner);
            if idle.len() < IDLE_ROWS {
                idle.push(std::mem::take(&mut self.words));
            }
        }
    }
}
