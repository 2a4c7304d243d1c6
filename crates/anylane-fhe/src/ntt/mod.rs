//! The number-theoretic transform: its plans, and their entry points.

mod batch;
pub(crate) mod cpu;
pub(crate) mod device;
mod tables;

use std::fmt;
use std::sync::{Arc, OnceLock};

use anylane_core::memory::vec_with_capacity;
use anylane_core::simd::Level;
use anylane_core::{Error, ErrorExt, Result, during};
use anylane_runtime::internal::context;
use anylane_runtime::values::{Data, DataMut, Values, ValuesMut};
use anylane_runtime::{Buffer, Session};

use self::batch::{Precompiled, Steps};
pub(crate) use self::tables::Domain;
use crate::modular;
use crate::words::Prime;

const LONGEST: usize = 1 << 17;

/// What holds a coefficient: `u64`, or `u32` for a prime below 2^30.
pub trait Word: Precompiled {}

impl Word for u32 {}
impl Word for u64 {}

/// What `X^len` is in the ring of polynomials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wrap {
    /// -1, as in lattice cryptography. The prime needs a root of unity of order `2 * len`.
    Negacyclic,
    /// 1. The prime needs one of order `len`.
    Cyclic,
}

impl Wrap {
    fn order(self, len: usize) -> u64 {
        len as u64 * if self == Self::Negacyclic { 2 } else { 1 }
    }
}

/// Transforms and multiplies polynomials of one length, modulo one prime or several.
///
/// Each call takes any number of polynomials end to end, in a slice or a `Buffer`. With several primes, they take those in
/// turn. Coefficients are below their prime, before and after; one that is not is an error, and then nothing is changed.
pub struct Ntt<W = u64>(Arc<Inner<W>>);

struct Inner<W> {
    session: Session,
    domains: Vec<Domain>,
    level: Level,
    primes: Vec<Prime<W>>,
    cpu: OnceLock<Vec<cpu::Plan<W>>>,
    device: OnceLock<device::Plans<W>>,
}

/// Polynomials that [`Ntt::spectrum`] has transformed, on the session's device. No call takes it for coefficients.
pub struct Spectrum<W = u64> {
    domains: Vec<Domain>,
    values: Buffer<W>,
}

fn refuse<T>(cause: impl fmt::Display) -> Result<T> {
    Err(Error::argument("ntt", cause))
}

fn check_len(len: usize) -> Result<()> {
    if len.is_power_of_two() && (2..=LONGEST).contains(&len) {
        return Ok(());
    }
    refuse(format_args!("the length {len} is not a power of two from 2 to {LONGEST}"))
}

/// Lazy reduction keeps values below `4q`, so a modulus leaves two of its word's `bits` free.
fn checked_domain(len: usize, wrap: Wrap, modulus: u64, bits: u32) -> Result<Domain> {
    let order = wrap.order(len);
    if modulus >> (bits - 2) != 0 {
        refuse(format_args!("the modulus {modulus} is not below 2^{}, as one in u{bits} must be", bits - 2))
    } else if !modular::is_prime(modulus) {
        refuse(format_args!("the modulus {modulus} is not prime"))
    } else if modulus % order != 1 {
        refuse(format_args!(
            "the prime {modulus} has no root of unity of order {order}; `Ntt::primes` finds some that do"
        ))
    } else {
        Ok(Domain::new(len, wrap, modulus))
    }
}

impl Ntt {
    /// For `Z_q[X]/(X^len + 1)`. `len` is a power of two from 2 to 2^17, and `q` a prime below 2^62.
    pub fn new(session: &Session, len: usize, modulus: u64) -> Result<Self> {
        Self::with_moduli(session, len, &[modulus], Wrap::Negacyclic)
    }

    /// The `count` greatest primes of exactly `bits` bits that serve for `len`, from the greatest down.
    pub fn primes(len: usize, bits: u32, count: usize) -> Result<Vec<u64>> {
        during("primes", || {
            check_len(len)?;
            if !(2..=62).contains(&bits) || count > 1 << 16 {
                return refuse(format_args!("{count} of {bits} bits are not up to 65536 of 2 to 62 bits"));
            }
            let primes = modular::primes_below(1 << bits, 2 * len as u64).take_while(|prime| prime.ilog2() + 1 == bits);
            let primes: Vec<_> = primes.take(count).collect();
            match primes.len() {
                found if found == count => Ok(primes),
                few => {
                    refuse(format_args!("only {few} primes of {bits} bits serve for a length of {len}, not {count}"))
                }
            }
        })
    }
}

impl<W: Word> Ntt<W> {
    /// For either ring, and any number of primes. Those in `u32` are below 2^30.
    pub fn with_moduli(session: &Session, len: usize, moduli: &[W], wrap: Wrap) -> Result<Self> {
        during("ntt", || {
            check_len(len)?;
            let domains = moduli.iter().map(|&modulus| checked_domain(len, wrap, modulus.into(), W::BITS));
            let (domains, level) = (domains.collect::<Result<Vec<_>>>()?, context(session).cores().level());
            if domains.is_empty() {
                return refuse("there are no moduli");
            }
            let primes = domains.iter().map(|domain| Prime::new(domain.modulus, 0, len, level)).collect();
            let (cpu, device) = Default::default();
            let ntt = Self(Arc::new(Inner { session: session.clone(), domains, level, primes, cpu, device }));
            W::prepare(&ntt).map(|()| ntt)
        })
    }

    /// The number of coefficients in a polynomial.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.domains[0].len
    }

    /// The root of unity that is used for each prime: the least number that has the order which the ring needs.
    pub fn roots(&self) -> Vec<W> {
        self.0.domains.iter().map(|domain| W::low_bits_of(domain.root)).collect()
    }

    /// A handle to the context that it belongs to.
    pub fn session(&self) -> &Session {
        &self.0.session
    }

    /// Replaces coefficients, from the constant one up, with values in bit-reversed order.
    ///
    /// With `r` as the bit reversal of its index, an entry becomes the value at `root^(2r + 1)`; or at `root^r`, if the
    /// ring is cyclic.
    pub fn forward(&self, polynomials: &mut (impl ValuesMut<W> + ?Sized)) -> Result<()> {
        during("forward", || {
            W::run(self, polynomials.data_mut(), Steps { forward: true, factor: None, inverse: false })
        })
    }

    /// Undoes [`forward`](Self::forward), with the division by the length.
    pub fn inverse(&self, polynomials: &mut (impl ValuesMut<W> + ?Sized)) -> Result<()> {
        during("inverse", || {
            W::run(self, polynomials.data_mut(), Steps { forward: false, factor: None, inverse: true })
        })
    }

    /// The product in the ring of each polynomial of `a` and that of `b` in its place. All are coefficients.
    pub fn multiply(&self, a: &(impl Values<W> + ?Sized), b: &(impl Values<W> + ?Sized)) -> Result<Vec<W>> {
        during("multiply", || {
            a.data().check_session(self.session())?;
            let mut product = vec_with_capacity(a.data().len())?;
            product.extend_from_slice(&a.data().on_host()?);
            self.multiply_assign(&mut product, b).map(|()| product)
        })
    }

    /// As [`multiply`](Self::multiply), into `a`.
    pub fn multiply_assign(&self, a: &mut (impl ValuesMut<W> + ?Sized), b: &(impl Values<W> + ?Sized)) -> Result<()> {
        during("multiply", || {
            W::run(self, a.data_mut(), Steps { forward: true, factor: Some((b.data(), true)), inverse: true })
        })
    }

    /// Multiplies each entry of `a` by that of `b` in its place, modulo its prime.
    pub fn multiply_entries(&self, a: &mut (impl ValuesMut<W> + ?Sized), b: &(impl Values<W> + ?Sized)) -> Result<()> {
        during("multiply_entries", || {
            W::run(self, a.data_mut(), Steps { forward: false, factor: Some((b.data(), false)), inverse: false })
        })
    }

    /// Transforms polynomials once, for many calls of [`multiply_by`](Self::multiply_by).
    pub fn spectrum(&self, polynomials: &(impl Values<W> + ?Sized)) -> Result<Spectrum<W>> {
        during("spectrum", || {
            let mut values = match polynomials.data() {
                Data::Host(values) => Buffer::from_slice(self.session(), values),
                Data::Device(buffer) => buffer.try_clone(),
            }?;
            W::run(self, DataMut::Device(&mut values), Steps { forward: true, factor: None, inverse: false })?;
            Ok(Spectrum { domains: self.0.domains.clone(), values })
        })
    }

    /// As [`multiply_assign`](Self::multiply_assign), with one transform less.
    pub fn multiply_by(&self, a: &mut (impl ValuesMut<W> + ?Sized), b: &Spectrum<W>) -> Result<()> {
        during("multiply_by", || {
            if b.domains != self.0.domains {
                return refuse("the spectrum is from a plan with another length, ring or modulus");
            }
            let factor = Some((Data::Device(&b.values), false));
            W::run(self, a.data_mut(), Steps { forward: true, factor, inverse: true })
        })
    }
}

/// Clones share their tables.
impl<W> Clone for Ntt<W> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<W> fmt::Debug for Ntt<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Domain { len, wrap, .. } = self.0.domains[0];
        let moduli = Vec::from_iter(self.0.domains.iter().map(|domain| domain.modulus));
        write!(f, "Ntt({len}, {wrap:?}, modulo {moduli:?}) on {}", self.0.session.device())
    }
}

impl<W> fmt::Debug for Spectrum<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spectrum").field(&self.values).finish()
    }
}
