//! The FFT over a prime field: the entry point, which checks its operands and picks a body.

mod cpu;
mod device;

use std::fmt;
use std::sync::OnceLock;

use anylane_core::{Error, Result};
use anylane_field::{Fp, Modulus};
use anylane_runtime::Session;
use anylane_runtime::internal::{Cryptography, context, host_slice_mut};

use crate::kernels::get_or_make;
use crate::values::DataMut;
use crate::{ValuesMut, Watch};
pub(crate) use device::Kernels;

/// The kernels index a polynomial in 32 bits.
const LONGEST: usize = 1 << 30;

/// A field that an [`Fft`] can work over: any that `prime_field!` declares.
pub trait PrimeField: Sealed {}

pub trait Sealed {
    type Modulus: Modulus;
}

impl<M: Modulus> PrimeField for Fp<M> {}

impl<M: Modulus> Sealed for Fp<M> {
    type Modulus = M;
}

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
struct Job<F> {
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
    job: Job<F>,
    polynomials: usize,
    watch: Watch<'a>,
}

impl<'a, F> Transform<'a, F> {
    fn new(inverse: bool) -> Self {
        let job = Job { inverse, coset: None, input: Order::Natural, output: Order::Natural };
        Self { job, polynomials: 1, watch: Watch::new() }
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
        self.job.coset = Some(shift);
        self
    }

    /// The order in which the entries are given.
    pub fn input(mut self, order: Order) -> Self {
        self.job.input = order;
        self
    }

    /// The order in which they are left.
    pub fn output(mut self, order: Order) -> Self {
        self.job.output = order;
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

/// A plan for FFTs of one length over the field `F`, in place, on slices or on buffers.
///
/// A call that is refused changes nothing. One that is cancelled, or that a device fails, leaves valid elements whose
/// values are unspecified.
pub struct Fft<F: PrimeField> {
    session: Session,
    log_len: u32,
    root: F,
    /// Each is made when it is first needed.
    on_host: OnceLock<cpu::Plan<F::Modulus>>,
    on_device: OnceLock<device::Plan<F::Modulus>>,
}

#[allow(clippy::len_without_is_empty)]
impl<M: Modulus> Fft<Fp<M>> {
    /// A plan for `len` entries, a power of two, with the root of unity that arkworks uses.
    pub fn new(session: &Session, len: usize) -> Result<Self> {
        Self::with_root(session, len, Self::usual_root(len)?)
    }

    /// A plan with the caller's own root of unity, whose order is exactly `len`.
    pub fn with_root(session: &Session, len: usize, root: Fp<M>) -> Result<Self> {
        Self::usual_root(len)?;
        if root.pow([len.div_ceil(2) as u64]) != if len == 1 { Fp::ONE } else { -Fp::ONE } {
            return Err(Error::argument("plan fft", format_args!("{root} is not a root of unity of order {len}")));
        }
        if len > LONGEST {
            return Err(Error::limit("plan fft", format_args!("the length {len} is over the limit of {LONGEST}")));
        }
        Ok(Self {
            session: session.clone(),
            log_len: len.ilog2(),
            root,
            on_host: OnceLock::new(),
            on_device: OnceLock::new(),
        })
    }

    fn usual_root(len: usize) -> Result<Fp<M>> {
        Fp::root_of_unity(len).ok_or_else(|| match len.is_power_of_two() {
            false => Error::argument("plan fft", format_args!("the length {len} is not a power of two")),
            true => Error::argument(
                "plan fft",
                format_args!(
                    "the length is 2^{}, and {} has roots of unity up to 2^{}",
                    len.ilog2(),
                    M::NAME,
                    Fp::<M>::TWO_ADICITY
                ),
            ),
        })
    }

    /// The number of entries in a polynomial.
    pub fn len(&self) -> usize {
        1 << self.log_len
    }

    /// The root of unity.
    pub fn root(&self) -> Fp<M> {
        self.root
    }

    /// Turns coefficients into the values at the powers of the root, both in natural order.
    pub fn forward(&self, values: &mut (impl ValuesMut<Fp<M>> + ?Sized)) -> Result<()> {
        self.run(values, &Transform::forward())
    }

    /// Undoes [`forward`](Self::forward).
    pub fn inverse(&self, values: &mut (impl ValuesMut<Fp<M>> + ?Sized)) -> Result<()> {
        self.run(values, &Transform::inverse())
    }

    /// Transforms `values` as `transform` says: on a coset, in other orders, or many polynomials at once.
    pub fn run(&self, values: &mut (impl ValuesMut<Fp<M>> + ?Sized), transform: &Transform<'_, Fp<M>>) -> Result<()> {
        let (values, Transform { job, polynomials, watch }) = (values.data_mut(), transform);
        watch.run("fft", |meter| {
            let (given, len) = (values.shared().len(), self.len());
            if Some(given) != len.checked_mul(*polynomials) {
                let times = if *polynomials == 1 { String::new() } else { format!("{polynomials} polynomials of ") };
                return Err(Error::argument(
                    "fft",
                    format_args!("there are {given} values, and the plan is for {times}{len}"),
                ));
            }
            if job.coset == Some(Fp::ZERO) {
                return Err(Error::argument("fft", "the shift of a coset cannot be zero"));
            }
            values.shared().check_session(&self.session)?;
            let (products, bytes) = (given as f64 * f64::from(self.log_len), 2 * given * size_of::<Fp<M>>());
            let estimate = Cryptography { products, limbs: M::FIELD.len, bytes, launches: 2 };
            if !context(&self.session).keeps_on_host(values.shared().is_on_host().then_some(estimate)) {
                let plan = get_or_make(&self.on_device, || device::Plan::new(&self.session, self.log_len, self.root))?;
                return plan.run(values, job, meter);
            }
            let values = match values {
                DataMut::Host(values) => values,
                DataMut::Device(buffer) => host_slice_mut(buffer)?,
            };
            context(&self.session).run_natively(|cores| {
                get_or_make(&self.on_host, || cpu::Plan::new(cores, self.log_len, self.root))?
                    .run(cores, values, job, meter)
            })
        })
    }
}

impl<M: Modulus> fmt::Debug for Fft<Fp<M>> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fft<{}> of {} on {}", M::NAME, self.len(), self.session.device())
    }
}
