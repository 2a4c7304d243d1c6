//! An FFT in our own elements: it checks its operands and picks a body.

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::{Fp, Modulus};
use anylane_runtime::Session;
use anylane_runtime::values::DataMut;
use anylane_runtime::watch::Meter;

use super::Transform;
use super::body::{Body, body};

/// The kernels index a polynomial in 32 bits.
const LONGEST: usize = 1 << 30;

pub(crate) struct Plan<M: Modulus> {
    pub(super) session: Session,
    pub(super) log_len: u32,
    pub(super) root: Fp<M>,
    body: Box<dyn Body<M>>,
}

impl<M: Modulus> Plan<M> {
    /// The logarithm of `len`, if the field has a root of unity of that order.
    pub fn log_len(len: usize) -> Result<u32> {
        let (refusal, most) = (|cause: String| Err(Error::argument("plan fft", cause)), Fp::<M>::TWO_ADICITY);
        match len.trailing_zeros() {
            _ if !len.is_power_of_two() => refusal(format!("the length {len} is not a power of two")),
            log if log > most => {
                refusal(format!("the length is 2^{log}, and {} has roots of unity up to 2^{most}", M::NAME))
            }
            log => Ok(log),
        }
    }

    pub fn new(session: &Session, len: usize, root: Fp<M>) -> Result<Self> {
        let log_len = Self::log_len(len)?;
        if root.pow([len.div_ceil(2) as u64]) != if len == 1 { Fp::ONE } else { -Fp::ONE } {
            return Err(Error::argument("plan fft", format_args!("{root} is not a root of unity of order {len}")));
        }
        if len > LONGEST {
            return Err(Error::limit("plan fft", format_args!("the length {len} is over the limit of {LONGEST}")));
        }
        Ok(Self { session: session.clone(), log_len, root, body: body() })
    }

    /// The same plan for another session.
    pub fn moved_to(&self, session: &Session) -> Self {
        Self { session: session.clone(), body: body(), ..*self }
    }

    /// Fails unless `transform` can be done to `given` values.
    pub fn check(&self, given: usize, Transform { options, polynomials, .. }: &Transform<'_, Fp<M>>) -> Result<()> {
        let len = 1usize << self.log_len;
        if Some(given) != len.checked_mul(*polynomials) {
            let times = if *polynomials == 1 { String::new() } else { format!("{polynomials} polynomials of ") };
            return Err(Error::argument(
                "fft",
                format_args!("there are {given} values, and the plan is for {times}{len}"),
            ));
        }
        if options.coset == Some(Fp::ZERO) {
            return Err(Error::argument("fft", "the shift of a coset cannot be zero"));
        }
        Ok(())
    }

    pub fn run(&self, values: DataMut<'_, Fp<M>>, transform: &Transform<'_, Fp<M>>, meter: Meter<'_>) -> Result<()> {
        self.check(values.shared().len(), transform).and(values.shared().check_session(&self.session))?;
        self.body.run(&self.session, self.log_len, self.root, values, &transform.options, meter)
    }
}
