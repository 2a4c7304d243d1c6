//! A [`Pool`] of programs, under the names that users of `ec-gpu-gen` know.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::foreign::{AnyField, Point, PrimeField, Visitor};
use anylane_runtime::Program;
use anylane_runtime::internal::{Key, is_prebuilt};
use anylane_zk_kernels::recipes;

use super::Pool;
use crate::lists::same_lengths;
use crate::{Fft, Transform, Watch};

/// A pool of `programs`, each of which has the kernel that `call` adds.
fn pool<T>(programs: &[Program], kernel: &Key, call: &str) -> Result<Pool> {
    if !programs.iter().all(|program| is_prebuilt(program, kernel)) {
        let cause = format_args!("the build script made no kernels for {}; call `{call}` there", type_name::<T>());
        return Err(Error::argument("create", cause));
    }
    Pool::new(programs.iter().map(|program| program.session().clone())).map_err(|error| error.during("create"))
}

/// FFTs over the field `F`, on the devices of some programs together.
pub struct FftKernel<'a, F> {
    pool: Pool,
    watch: Watch<'a>,
    field: PhantomData<fn(F)>,
}

impl<'a, F: AnyField> FftKernel<'a, F> {
    /// Takes at least one program, whose build called `add_fft` for this field. Each card is taken once.
    pub fn create(programs: Vec<Program>) -> Result<Self> {
        struct Name;
        impl<T> Visitor<T> for Name {
            type Output = Key;

            fn visit<F: PrimeField>(self, _: fn(&mut [T]) -> &mut [F]) -> Result<Key> {
                Ok(recipes::Fft::<F::Modulus>::join().key)
            }
        }
        Ok(Self { pool: pool::<F>(&programs, &F::visit(Name)?, "add_fft")?, watch: Watch::new(), field: PhantomData })
    }

    /// As [`create`](Self::create). A call ends with an error of code -7 once `maybe_abort` gives `true`.
    pub fn create_with_abort(
        programs: Vec<Program>,
        maybe_abort: impl Fn() -> bool + Send + Sync + 'a,
    ) -> Result<Self> {
        Self::create(programs).map(|kernel| Self { watch: Watch::new().cancel_when(maybe_abort), ..kernel })
    }

    /// Turns `2^log_len` coefficients into the values at the powers of `omega`, whose order is that length.
    pub fn radix_fft(&mut self, values: &mut [F::Element], omega: &F::Element, log_len: u32) -> Result<()> {
        self.radix_fft_many(&mut [values], &[*omega], &[log_len])
    }

    /// [`radix_fft`](Self::radix_fft) of each input, as [`Pool::fft`] shares them out.
    pub fn radix_fft_many(
        &mut self,
        inputs: &mut [&mut [F::Element]],
        omegas: &[F::Element],
        log_lens: &[u32],
    ) -> Result<()> {
        same_lengths("fft", [("inputs", inputs.len()), ("roots", omegas.len()), ("lengths", log_lens.len())])?;
        F::visit(Many { pool: &mut self.pool, watch: &self.watch, inputs, omegas: omegas.to_vec(), log_lens })
    }

    /// The pool that it works on.
    pub fn pool(&mut self) -> &mut Pool {
        &mut self.pool
    }
}

struct Many<'a, 'b, T> {
    pool: &'a mut Pool,
    watch: &'a Watch<'a>,
    inputs: &'a mut [&'b mut [T]],
    omegas: Vec<T>,
    log_lens: &'a [u32],
}

impl<T> Visitor<T> for Many<'_, '_, T> {
    type Output = ();

    fn visit<F: PrimeField>(mut self, wrap: fn(&mut [T]) -> &mut [F]) -> Result<()> {
        let plan = |(index, (&omega, &log_len)): (usize, (&F, &u32))| {
            let len = 1usize << log_len.min(usize::BITS - 1);
            Fft::with_root(&self.pool.members[0].session, len, omega).map_err(|error| error.at(index).during("fft"))
        };
        let plans =
            wrap(&mut self.omegas).iter().zip(self.log_lens).enumerate().map(plan).collect::<Result<Vec<_>>>()?;
        let mut slices: Vec<_> = self.inputs.iter_mut().map(|values| wrap(values)).collect();
        self.pool.transform(&mut slices, &Vec::from_iter(&plans), &Transform::forward().watch(self.watch))
    }
}

/// MSMs of points `P`, on the devices of some programs together.
pub struct MultiexpKernel<'a, P> {
    pool: Pool,
    watch: Watch<'a>,
    point: PhantomData<fn(P)>,
}

impl<'a, P: Point> MultiexpKernel<'a, P> {
    /// Takes at least one program, whose build called `add_multiexp` for this curve. Each card is taken once.
    pub fn create(programs: Vec<Program>) -> Result<Self> {
        let pool = pool::<P>(&programs, &recipes::Msm::<P::Curve>::accumulate().key, "add_multiexp")?;
        Ok(Self { pool, watch: Watch::new(), point: PhantomData })
    }

    /// As [`create`](Self::create). A call ends with an error of code -7 once `maybe_abort` gives `true`.
    pub fn create_with_abort(
        programs: Vec<Program>,
        maybe_abort: impl Fn() -> bool + Send + Sync + 'a,
    ) -> Result<Self> {
        Self::create(programs).map(|kernel| Self { watch: Watch::new().cancel_when(maybe_abort), ..kernel })
    }

    /// The sum of each scalar times a base, from the one after the first `skip` on. Any bases beyond are not used.
    pub fn multiexp(&mut self, bases: &[P], scalars: &[P::Scalar], skip: usize) -> Result<P> {
        let (len, count) = (bases.len(), scalars.len());
        let short = || Error::argument("msm", format_args!("{len} bases are too few to skip {skip} and take {count}"));
        let bases = bases.get(skip..).and_then(|rest| rest.get(..count)).ok_or_else(short)?;
        self.pool.msm_with(bases, scalars, &self.watch)
    }

    /// The pool that it works on.
    pub fn pool(&mut self) -> &mut Pool {
        &mut self.pool
    }
}

impl<F> fmt::Debug for FftKernel<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FftKernel<{}> on {:?}", type_name::<F>(), self.pool)
    }
}

impl<P> fmt::Debug for MultiexpKernel<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MultiexpKernel<{}> on {:?}", type_name::<P>(), self.pool)
    }
}
