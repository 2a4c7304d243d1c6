//! The CPU body of the operations on polynomials, a row at a time.

use std::ops::Range;
use std::sync::{Arc, PoisonError, Weak};

use anylane_core::simd::Level;
use anylane_core::{Result, stack};

use super::poly::{Body, Number, Poly, Pool, Row, Rows};
use crate::aligned::Aligned;
use crate::ntt::Domain;
use crate::ntt::cpu::{Plan, linear};
use crate::words::Prime;

/// Rows that belong to no key yet.
pub(super) fn loose(primes: Range<usize>, words: &[u64]) -> Result<Poly> {
    let row = |words: &[u64]| {
        Ok(Arc::new(Row { words: Aligned::from_fn(words.len(), |at| words[at])?, pool: Weak::new(), is_secret: false }))
    };
    Ok(Poly::new(primes.clone(), Rows::Host(words.chunks(words.len() / primes.len()).map(row).collect::<Result<_>>()?)))
}

/// Sets `row` to the residues of `source`, whose words are below `bound`, each plus `addend`.
pub(super) fn reduce(level: Level, row: &mut [u64], modulus: u64, (source, bound): (&[u64], u64), addend: u64) {
    linear(&Prime::new(modulus, bound, row.len(), level), row, [(source, 1)], addend);
}

pub(super) struct Host {
    level: Level,
    degree: usize,
    plans: Vec<Plan<u64>>,
    pool: Arc<Pool>,
    is_secret: bool,
}

impl Host {
    pub fn new(level: Level, domains: &[Domain], is_secret: bool) -> Result<Self> {
        let plans = domains.iter().map(|domain| Plan::new(domain, level)).collect::<Result<_>>()?;
        Ok(Self { level, degree: domains[0].len, plans, pool: Arc::default(), is_secret })
    }

    /// `fill` sets every word of the row of each prime.
    fn make(
        &self,
        primes: Range<usize>,
        fill: impl Fn(usize, &Plan<u64>, &mut [u64]) -> Result<()> + Sync,
    ) -> Result<Poly> {
        let row = |prime: usize| {
            let idle = self.pool.lock().unwrap_or_else(PoisonError::into_inner).pop();
            let words = idle.map_or_else(|| Aligned::zeros(self.degree), Ok)?;
            let mut row = Row { words, pool: Arc::downgrade(&self.pool), is_secret: self.is_secret };
            fill(prime, &self.plans[prime], &mut row.words).map(|()| Arc::new(row))
        };
        Ok(Poly::new(primes.clone(), Rows::Host(stack::for_operation(|| primes.map(row).collect::<Result<_>>())?)))
    }
}

impl Body for Host {
    fn upload(&self, primes: Range<usize>, words: &[u64]) -> Result<Poly> {
        loose(primes, words)
    }

    fn transform(&self, primes: Range<usize>, words: &[u64]) -> Result<Poly> {
        self.make(primes.clone(), |prime, plan, row| {
            row.copy_from_slice(&words[(prime - primes.start) * self.degree..][..self.degree]);
            plan.forward(row);
            Ok(())
        })
    }

    fn linear(&self, primes: Range<usize>, terms: &[(&Poly, Number<'_>)], addend: Number<'_>) -> Result<Poly> {
        self.make(primes, |prime, plan, row| {
            let term = |index: usize| terms[index].0.row(prime).map(|row| (row, terms[index].1(prime)));
            match terms.len() {
                1 => linear(&plan.prime, row, [term(0)?], addend(prime)),
                _ => linear(&plan.prime, row, [term(0)?, term(1)?], addend(prime)),
            }
            Ok(())
        })
    }

    fn dot(&self, primes: Range<usize>, pairs: &[[&Poly; 2]]) -> Result<Poly> {
        self.make(primes, |prime, plan, row| {
            plan.dot(row, &pairs.iter().map(|[a, b]| Ok([a.row(prime)?, b.row(prime)?])).collect::<Result<Vec<_>>>()?);
            Ok(())
        })
    }

    fn permute(&self, primes: Range<usize>, poly: &Poly, sources: &[u32]) -> Result<Poly> {
        self.make(primes, |prime, _, row| {
            poly.row(prime)
                .map(|from| row.iter_mut().zip(sources).for_each(|(word, &source)| *word = from[source as usize]))
        })
    }

    fn coefficients(&self, primes: Range<usize>, poly: &Poly) -> Result<Poly> {
        self.make(primes, |prime, plan, row| {
            row.copy_from_slice(poly.row(prime)?);
            plan.inverse(row);
            Ok(())
        })
    }

    fn spread(&self, primes: Range<usize>, coefficients: &Poly, from: usize, addend: Number<'_>) -> Result<Poly> {
        self.make(primes, |prime, plan, row| {
            reduce(
                self.level,
                row,
                plan.prime.modulus,
                (coefficients.row(from)?, self.plans[from].prime.modulus),
                addend(prime),
            );
            plan.forward(row);
            Ok(())
        })
    }
}
