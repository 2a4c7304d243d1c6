//! The device body of the operations on polynomials, with a launch for all their rows.

use std::ops::Range;
use std::sync::Arc;

use anylane_core::Result;
use anylane_kernel::lang::{Input, Output, Val};
use anylane_macros::Struct;
use anylane_runtime::internal::cached;
use anylane_runtime::values::Bound;
use anylane_runtime::{Buffer, Kernel, Session};

use super::poly::{self, Body, Number, ONE, Poly, ZERO};
use crate::ntt::Domain;
use crate::ntt::device::{Constants, GROUP, Plans, Rows, for_own_entry, ring_of};
use crate::words::Prime;

#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Settings {
    rows: Rows,
    /// Where the rows of two operands start.
    starts: [u32; 2],
    /// The bits of an entry's index that count for the operands: fewer, if one row serves for all.
    mask: u32,
}

type Operands<Last> = (Output<u64>, Input<u64>, Input<u64>, Input<Constants<u64>>, Last);

/// Its last operand has two factors and an addend for each row.
pub(crate) fn linear_kernel() -> Kernel<Operands<Input<[u64; 5]>>, Settings> {
    let body = |settings: Val<Settings>, group, (result, a, b, primes, numbers): Operands<Input<[u64; 5]>>| {
        for_own_entry(settings.rows, group, |entry, prime| {
            let (ring, numbers) = (ring_of(primes, prime).0, numbers.read(entry >> settings.rows.log_len));
            let term = |at: usize, from: Input<u64>| {
                ring.scale(
                    from.read(settings.starts[at] + (entry & settings.mask)),
                    [numbers[2 * at], numbers[2 * at + 1]],
                )
            };
            result.write(entry, ring.reduce(ring.sum(ring.sum(numbers[4], term(0, a)), term(1, b))));
        });
    };
    cached(&"ckks-linear", || Kernel::with_config(GROUP, body))
}

type Factors = (Output<u64>, Input<u64>, Input<u64>, Input<Constants<u64>>);

/// Adds a product to the result.
pub(crate) fn product_kernel() -> Kernel<Factors, Settings> {
    let body = |settings: Val<Settings>, group, (result, a, b, primes): Factors| {
        for_own_entry(settings.rows, group, |entry, prime| {
            let (ring, radix) = ring_of(primes, prime);
            let product =
                ring.scale(ring.product(a.read(settings.starts[0] + entry), b.read(settings.starts[1] + entry)), radix);
            result.write(entry, ring.reduce(ring.sum(result.read(entry), product)));
        });
    };
    cached(&"ckks-product", || Kernel::with_config(GROUP, body))
}

type Permuted = (Output<u64>, Input<u64>, Input<u32>);

fn permute_kernel() -> Kernel<Permuted, Settings> {
    let body = |settings: Val<Settings>, group, (result, from, sources): Permuted| {
        for_own_entry(settings.rows, group, |entry, _| {
            let within = entry & (sources.len() - 1);
            result.write(entry, from.read(settings.starts[0] + entry - within + sources.read(within)));
        });
    };
    cached(&"ckks-permute", || Kernel::with_config(GROUP, body))
}

pub(super) struct Device {
    degree: usize,
    primes: Vec<Prime<u64>>,
    plans: Plans<u64>,
}

impl Device {
    pub fn new(session: &Session, domains: &[Domain]) -> Result<Self> {
        let primes = domains.iter().map(|domain| Prime::plain(domain.modulus)).collect();
        Ok(Self { degree: domains[0].len, primes, plans: Plans::new(session, domains)? })
    }

    fn rows(&self, primes: &Range<usize>) -> Rows {
        self.plans.rows(&(0..primes.len() * self.degree), primes)
    }

    /// The settings that read operands from the row of `prime` on, with their buffers.
    fn settings<'a>(
        &self,
        primes: &Range<usize>,
        prime: usize,
        [a, b]: [&'a Poly; 2],
    ) -> Result<(Settings, [&'a Buffer<u64>; 2])> {
        let operands = [a.on_device(prime)?, b.on_device(prime)?];
        let starts = operands.map(|(_, row)| (row * self.degree) as u32);
        Ok((Settings { rows: self.rows(primes), starts, mask: u32::MAX }, operands.map(|(buffer, _)| buffer)))
    }

    /// `fill` is given zeros, and the workgroups that cover them.
    fn make(&self, primes: &Range<usize>, fill: impl FnOnce(&mut Buffer<u64>, usize) -> Result<()>) -> Result<Poly> {
        let (mut buffer, groups) = (
            Buffer::zeros(self.plans.session(), primes.len() * self.degree)?,
            (primes.len() * self.degree).div_ceil(GROUP),
        );
        fill(&mut buffer, groups).map(|()| Poly::new(primes.clone(), poly::Rows::Device(Arc::new(buffer))))
    }

    /// With `from`, that prime's row of the one term serves for all, and the result is transformed.
    fn combine(
        &self,
        primes: Range<usize>,
        terms: &[(&Poly, Number<'_>)],
        addend: Number<'_>,
        from: Option<usize>,
    ) -> Result<Poly> {
        let (session, terms) = (self.plans.session(), [terms[0], terms.get(1).copied().unwrap_or((terms[0].0, ZERO))]);
        let numbers = primes.clone().map(|prime| {
            let [a, b] = terms.map(|(_, number)| self.primes[prime].factor(number(prime)));
            [a[0], a[1], b[0], b[1], addend(prime)]
        });
        let numbers = Buffer::from_slice(session, &numbers.collect::<Vec<_>>())?;
        let (settings, [a, b]) = self.settings(&primes, from.unwrap_or(primes.start), terms.map(|(poly, _)| poly))?;
        let settings = Settings { mask: from.map_or(settings.mask, |_| self.degree as u32 - 1), ..settings };
        self.make(&primes, |result, groups| {
            linear_kernel().launch_with(
                session,
                groups,
                (&mut *result, a, b, &self.plans.primes, &numbers),
                &settings,
            )?;
            from.map_or(Ok(()), |_| self.plans.transform(result, 0..primes.len() * self.degree, settings.rows, false))
        })
    }
}

impl Body for Device {
    fn upload(&self, primes: Range<usize>, words: &[u64]) -> Result<Poly> {
        self.make(&primes, |result, _| result.copy_from_slice(words))
    }

    fn transform(&self, primes: Range<usize>, words: &[u64]) -> Result<Poly> {
        self.make(&primes, |result, _| {
            result
                .copy_from_slice(words)
                .and_then(|()| self.plans.transform(result, 0..words.len(), self.rows(&primes), false))
        })
    }

    fn linear(&self, primes: Range<usize>, terms: &[(&Poly, Number<'_>)], addend: Number<'_>) -> Result<Poly> {
        self.combine(primes, terms, addend, None)
    }

    fn dot(&self, primes: Range<usize>, pairs: &[[&Poly; 2]]) -> Result<Poly> {
        self.make(&primes, |result, groups| {
            pairs.iter().try_for_each(|&pair| {
                let (settings, [a, b]) = self.settings(&primes, primes.start, pair)?;
                product_kernel().launch_with(
                    self.plans.session(),
                    groups,
                    (&mut *result, a, b, &self.plans.primes),
                    &settings,
                )
            })
        })
    }

    fn permute(&self, primes: Range<usize>, poly: &Poly, sources: &[u32]) -> Result<Poly> {
        let (session, (settings, [from, _])) = (self.plans.session(), self.settings(&primes, primes.start, [poly; 2])?);
        self.make(&primes, |result, groups| {
            permute_kernel().launch_with(
                session,
                groups,
                (result, from, &Buffer::from_slice(session, sources)?),
                &settings,
            )
        })
    }

    fn coefficients(&self, primes: Range<usize>, poly: &Poly) -> Result<Poly> {
        let (settings, [from, _]) = self.settings(&primes, primes.start, [poly; 2])?;
        let buffer = self.plans.transformed(&Bound::whole(from, settings.starts[0]), settings.rows, true)?;
        Ok(Poly::new(primes, poly::Rows::Device(Arc::new(buffer))))
    }

    fn spread(&self, primes: Range<usize>, coefficients: &Poly, from: usize, addend: Number<'_>) -> Result<Poly> {
        self.combine(primes, &[(coefficients, ONE)], addend, Some(from))
    }
}
