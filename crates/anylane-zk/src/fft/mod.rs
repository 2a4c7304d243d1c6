//! The FFT over a prime field: its options and its entry point.

mod body;
mod cpu;
mod device;
mod plan;

use std::fmt;

use anylane_core::Result;
use anylane_field::foreign::PrimeField;
use anylane_field::{Fp, Modulus};
use anylane_runtime::Session;
use anylane_runtime::watch::metered;

use crate::{ValuesMut, Watch, foreign};

pub(crate) use plan::Plan;

/// Where each entry of a polynomial lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// Entry `i` is at index `i`.
    #[default]
    Natural,
    /// Entry `i` is at the index whose bits are those of `i`, backwards.
    BitReversed,
}

/// What a body is to do to each polynomial.
#[derive(Clone, Copy, Debug)]
struct Options<F> {
    inverse: bool,
    /// The shift of the coset, which is not zero.
    coset: Option<F>,
    input: Order,
    output: Order,
}

/// The options of [`Fft::run`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Transform<'a, F> {
    options: Options<F>,
    polynomials: usize,
    watch: Watch<'a>,
}

impl<'a, F> Transform<'a, F> {
    fn new(inverse: bool) -> Self {
        let options = Options { inverse, coset: None, input: Order::Natural, output: Order::Natural };
        Self { options, polynomials: 1, watch: Watch::new() }
    }

    /// From coefficients to values: entry `i` becomes the value at `root^i`.
    pub fn forward() -> Self {
        Self::new(false)
    }

    /// From values to coefficients, the division by the length included.
    pub fn inverse() -> Self {
        Self::new(true)
    }

    /// Has the values at `shift * root^i` instead.
    pub fn coset(mut self, shift: F) -> Self {
        self.options.coset = Some(shift);
        self
    }

    /// The order in which the entries are given.
    pub fn input(mut self, order: Order) -> Self {
        self.options.input = order;
        self
    }

    /// The order in which they are left.
    pub fn output(mut self, order: Order) -> Self {
        self.options.output = order;
        self
    }

    /// Transforms this many polynomials, which lie end to end.
    pub fn polynomials(self, count: usize) -> Self {
        Self { polynomials: count, ..self }
    }

    /// Gives the call hooks for cancelling it and following its progress.
    pub fn watch(self, watch: &Watch<'a>) -> Self {
        Self { watch: watch.clone(), ..self }
    }
}

impl<'a, F: PrimeField> Transform<'a, F> {
    pub(crate) fn to_own(&self) -> Transform<'a, Fp<F::Modulus>> {
        Transform { watch: self.watch.clone(), ..self.unwatched() }
    }

    pub(crate) fn unwatched(&self) -> Transform<'static, Fp<F::Modulus>> {
        let Options { inverse, coset, input, output } = self.options;
        let options = Options { inverse, coset: coset.as_ref().map(F::to_own), input, output };
        Transform { options, polynomials: self.polynomials, watch: Watch::new() }
    }

    pub(crate) fn hooks(&self) -> &Watch<'a> {
        &self.watch
    }

    /// The length of a polynomial, where there are `given` values in all.
    pub(crate) fn len_in(&self, given: usize) -> usize {
        given / self.polynomials.max(1)
    }
}

/// A plan for FFTs of one length over the field `F`, in place, on slices or on buffers.
///
/// A call that is refused changes nothing. One that is cancelled, or that a device fails, leaves valid elements whose
/// values are unspecified.
pub struct Fft<F: PrimeField> {
    pub(crate) plan: Plan<F::Modulus>,
}

#[allow(clippy::len_without_is_empty)]
impl<F: PrimeField> Fft<F> {
    /// A plan for `len` entries, a power of two, with the root of unity that the field's own library uses. For our
    /// fields that is the root of arkworks.
    pub fn new(session: &Session, len: usize) -> Result<Self> {
        let root = F::usual_root(Plan::<F::Modulus>::log_len(len)?);
        Self::with_root(session, len, root.unwrap_or(F::from_own(Fp::ZERO)))
    }

    /// A plan with the caller's own root of unity, whose order is exactly `len`.
    pub fn with_root(session: &Session, len: usize, root: F) -> Result<Self> {
        Plan::new(session, len, root.to_own()).map(|plan| Self { plan })
    }

    /// The number of entries in a polynomial.
    pub fn len(&self) -> usize {
        1 << self.plan.log_len
    }

    /// The root of unity.
    pub fn root(&self) -> F {
        F::from_own(self.plan.root)
    }

    /// Turns coefficients into the values at the powers of the root, both in natural order.
    pub fn forward(&self, values: &mut (impl ValuesMut<F> + ?Sized)) -> Result<()> {
        self.run(values, &Transform::forward())
    }

    /// Undoes [`forward`](Self::forward).
    pub fn inverse(&self, values: &mut (impl ValuesMut<F> + ?Sized)) -> Result<()> {
        self.run(values, &Transform::inverse())
    }

    /// Transforms `values` as `transform` says: on a coset, in other orders, or many polynomials at once.
    pub fn run(&self, values: &mut (impl ValuesMut<F> + ?Sized), transform: &Transform<'_, F>) -> Result<()> {
        metered(&transform.watch, "fft", |meter| {
            foreign::update(&self.plan.session, values.data_mut(), |own| {
                self.plan.run(own, &transform.unwatched(), meter)
            })
        })
    }
}

impl<F: PrimeField> fmt::Debug for Fft<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fft<{}> of {} on {}", F::Modulus::NAME, self.len(), self.plan.session.device())
    }
}
