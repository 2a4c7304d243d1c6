//! The FFT over a prime field: its options and its entry point.

mod body;
mod cpu;
mod device;
#[cfg(feature = "p3-0_8")]
mod plonky3;
mod small;

use std::fmt;

use anylane_core::{Error, ErrorExt, Result, memory};
use anylane_field::foreign::PrimeField;
use anylane_field::{Fp, Modulus};
use anylane_runtime::Session;
use anylane_runtime::values::DataMut;
use anylane_runtime::watch::{Meter, metered};

use crate::{ValuesMut, Watch, foreign};
use body::{Body, body};
#[cfg(feature = "p3-0_8")]
pub use plonky3::{Dft, DftField};

/// The kernels index a polynomial in 32 bits.
const LONGEST: usize = 1 << 30;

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

impl<F> Options<F> {
    fn map<G>(&self, convert: impl FnOnce(&F) -> G) -> Options<G> {
        let &Self { inverse, ref coset, input, output } = self;
        Options { inverse, coset: coset.as_ref().map(convert), input, output }
    }
}

/// The options of [`Fft::run`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Transform<'a, F> {
    options: Options<F>,
    pub(crate) polynomials: usize,
    pub(crate) watch: Watch<'a>,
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

impl<F: Copy> Transform<'_, F> {
    /// The same, without its hooks.
    pub(crate) fn unwatched(&self) -> Transform<'static, F> {
        Transform { options: self.options, polynomials: self.polynomials, watch: Watch::new() }
    }
}

/// The logarithm of `len`, if the field has a root of unity of that order.
fn log_len<M: Modulus>(len: usize) -> Result<u32> {
    let (refusal, most) = (|cause: String| Err(Error::argument("plan fft", cause)), Fp::<M>::TWO_ADICITY);
    match len.trailing_zeros() {
        _ if !len.is_power_of_two() => refusal(format!("the length {len} is not a power of two")),
        log if log > most => {
            refusal(format!("the length is 2^{log}, and {} has roots of unity up to 2^{most}", M::NAME))
        }
        log => Ok(log),
    }
}

/// A plan for FFTs of one length over the field `F`, in place, on slices or on buffers.
///
/// A call that is refused changes nothing. One that is cancelled, or that a device fails, leaves valid elements whose
/// values are unspecified.
pub struct Fft<F: PrimeField> {
    session: Session,
    len: usize,
    root: Fp<F::Modulus>,
    body: Box<dyn Body<F::Modulus>>,
}

#[allow(clippy::len_without_is_empty)]
impl<F: PrimeField> Fft<F> {
    /// A plan for `len` entries, a power of two, with the root of unity that the field's own library uses. For our
    /// fields that is the root of arkworks.
    pub fn new(session: &Session, len: usize) -> Result<Self> {
        let root = F::usual_root(log_len::<F::Modulus>(len)?);
        Self::with_root(session, len, root.unwrap_or(F::from_own(Fp::ZERO)))
    }

    /// A plan with the caller's own root of unity, whose order is exactly `len`.
    pub fn with_root(session: &Session, len: usize, root: F) -> Result<Self> {
        let (log_len, root) = (log_len::<F::Modulus>(len)?, root.to_own());
        if root.pow([len.div_ceil(2) as u64]) != if len == 1 { Fp::ONE } else { -Fp::ONE } {
            return Err(Error::argument("plan fft", format_args!("{root} is not a root of unity of order {len}")));
        }
        if len > LONGEST {
            return Err(Error::limit("plan fft", format_args!("the length {len} is over the limit of {LONGEST}")));
        }
        Ok(Self { session: session.clone(), len, root, body: body(session, log_len, root) })
    }

    /// The number of entries in a polynomial.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The root of unity.
    pub fn root(&self) -> F {
        F::from_own(self.root)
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
        metered(&transform.watch, "fft", |meter| self.run_any(values.data_mut(), transform, meter))
    }

    /// The low-degree extension: from the values of polynomials at the powers of the root, their values at `blowup`
    /// times as many points.
    ///
    /// `transform` is a forward one, whose `input` is the order of `values`. The rest of it is as for a plan that is
    /// `blowup` times as long, a power of two. Both roots are the usual ones.
    pub fn extend(&self, values: &[F], blowup: usize, transform: &Transform<'_, F>) -> Result<Vec<F>> {
        metered(&transform.watch, "extend", |meter| {
            let (Options { inverse, coset, input, output }, len) = (transform.options, self.len);
            self.check(values.len(), transform)?;
            if inverse || !blowup.is_power_of_two() {
                let cause = format_args!(
                    "it takes a forward transform and a blowup that is a power of two, and this is {blowup}"
                );
                return Err(Error::argument("extend", cause));
            }
            let long = len.saturating_mul(blowup);
            let root = F::usual_root(log_len::<F::Modulus>(long)?).map(|root| root.to_own());
            let root = root.filter(|root| root.pow([blowup as u64]) == self.root);
            let root =
                root.ok_or_else(|| Error::argument("extend", "the plan's root of unity is not the usual one"))?;
            let mut extended = memory::filled_vec(values.len().saturating_mul(blowup), F::from_own(Fp::ZERO))?;
            let (mut coefficients, mut part) =
                (memory::vec_with_capacity(values.len())?, memory::vec_with_capacity(values.len())?);
            coefficients.extend_from_slice(values);
            let (back, meter) =
                (Transform::inverse().input(input).polynomials(transform.polynomials), meter.each(blowup + 1));
            self.run_any(DataMut::Host(&mut coefficients), &back, meter)?;
            for offset in 0..blowup {
                let shift = coset.map_or(Fp::ONE, |shift| shift.to_own()) * root.pow([offset as u64]);
                part.clone_from(&coefficients);
                let forward = transform.unwatched().coset(F::from_own(shift)).input(Order::Natural);
                self.run_any(DataMut::Host(&mut part), &forward, meter)?;
                for (to, from) in extended.chunks_mut(long).zip(part.chunks(len)) {
                    match output {
                        Order::Natural => {
                            to[offset..].iter_mut().step_by(blowup).zip(from).for_each(|(to, from)| *to = *from)
                        }
                        Order::BitReversed => {
                            to[small::reversed(offset, blowup.ilog2()) * len..][..len].copy_from_slice(from)
                        }
                    }
                }
            }
            Ok(extended)
        })
    }

    pub(crate) fn run_any(&self, values: DataMut<'_, F>, transform: &Transform<'_, F>, meter: Meter<'_>) -> Result<()> {
        if const { !F::IS_WORD } {
            return foreign::update(&self.session, values, |own| self.run_own(own, transform, meter));
        }
        #[allow(unsafe_code)]
        // SAFETY: the type says that it is a word below the prime, and the transform leaves such words.
        let words = unsafe { values.cast::<u32>() };
        self.check(words.shared().len(), transform).and(words.shared().check_session(&self.session))?;
        self.body.run_words(words, &transform.options.map(F::to_own), meter)
    }

    /// Fails unless `transform` can be done to `given` values.
    pub(crate) fn check(&self, given: usize, transform: &Transform<'_, F>) -> Result<()> {
        let (len, polynomials) = (self.len, transform.polynomials);
        if Some(given) != len.checked_mul(polynomials) {
            let times = if polynomials == 1 { String::new() } else { format!("{polynomials} polynomials of ") };
            let cause = format_args!("there are {given} values, and the plan is for {times}{len}");
            return Err(Error::argument("fft", cause));
        }
        if transform.options.coset.is_some_and(|shift| shift.to_own().is_zero()) {
            return Err(Error::argument("fft", "the shift of a coset cannot be zero"));
        }
        Ok(())
    }

    /// As [`run`](Self::run), on our own elements.
    pub(crate) fn run_own(
        &self,
        values: DataMut<'_, Fp<F::Modulus>>,
        transform: &Transform<'_, F>,
        meter: Meter<'_>,
    ) -> Result<()> {
        self.check(values.shared().len(), transform).and(values.shared().check_session(&self.session))?;
        self.body.run(values, &transform.options.map(F::to_own), meter)
    }
}

impl<F: PrimeField> fmt::Debug for Fft<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fft<{}> of {} on {}", F::Modulus::NAME, self.len(), self.session.device())
    }
}
