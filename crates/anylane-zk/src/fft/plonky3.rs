//! Plonky3's trait for DFTs, on its own types of the small fields.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anylane_core::{Error, ErrorExt, Result, memory};
use anylane_field::Fp;
use anylane_field::foreign::{FieldCounterpart, PrimeField};
use anylane_field::small::{BabyBear, Goldilocks, KoalaBear};
use anylane_runtime::internal::{Threads, context};
use anylane_runtime::{Device, Session};
use p3_dft::{Layout, TwoAdicSubgroupDft};
use p3_field::{PrimeField64, TwoAdicField};
use p3_matrix::Matrix;
use p3_matrix::bitrev::{BitReversedMatrixView, BitReversibleMatrix};
use p3_matrix::dense::{RowMajorMatrix, RowMajorMatrixViewMut};

use super::small::{Plan, Scaling, Shoup, Solinas, Steps, reversed};
use super::{Fft, Order, Transform, log_len};

/// Plonky3's `BabyBear`, `KoalaBear` or `Goldilocks`.
pub trait DftField: TwoAdicField + PrimeField64 + sealed::Words {}

mod sealed {
    use super::*;

    /// The CPU's plan for one length.
    pub trait Columns<F>: Send + Sync {
        /// Transforms `values`, and then gives each block of `to` the values of one scaling of those.
        fn run(&self, session: &Session, values: &mut [F], job: Job<'_>, to: &mut [F]) -> Result<()>;
    }

    pub struct Job<'a> {
        pub(super) width: usize,
        pub(super) steps: Option<Steps>,
        pub(super) scalings: &'a [Scaling],
    }

    pub trait Words: Sized {
        /// Our type of the same field.
        type Own: PrimeField + From<u64>;

        fn plan(session: &Session, log_len: u32) -> Arc<dyn Columns<Self>>;
    }
}
use sealed::{Columns, Job};

/// From so many bytes on, a matrix becomes the first block of its extension. That takes one more pass, but on Zen 3 less
/// time than the faults of fresh pages.
const REUSED_FROM: usize = 64 << 20;

type SharedPlan<F> = Arc<dyn Columns<F>>;

macro_rules! fields {
    ($($theirs:ty: $own:ty, $arithmetic:ty = $field:expr;)*) => {$(
        impl DftField for $theirs {}

        impl sealed::Words for $theirs {
            type Own = $own;

            fn plan(session: &Session, log_len: u32) -> Arc<dyn Columns<Self>> {
                let root = Fp::<<$own as FieldCounterpart>::Modulus>::from(Self::two_adic_generator(log_len as usize).as_canonical_u64());
                Arc::new(Plan::new($field, context(session).cores().level(), log_len, root))
            }
        }

        impl Columns<$theirs> for Plan<$arithmetic> {
            fn run(&self, session: &Session, values: &mut [$theirs], job: Job<'_>, to: &mut [$theirs]) -> Result<()> {
                // SAFETY: the type is a transparent word. One of 31 bits is below the prime, and is left so.
                let [values, to] = [values, to].map(|all| unsafe { std::slice::from_raw_parts_mut(all.as_mut_ptr().cast(), all.len()) });
                context(session).run_natively(|cores| {
                    let threads: Threads<'_> = cores.threads();
                    job.steps.map_or(Ok(()), |steps| self.columns(threads, values, job.width, steps))?;
                    self.evaluate(threads, values, job.scalings, to)
                })
            }
        }
    )*};
}

fields! {
    p3_baby_bear::BabyBear: BabyBear, Shoup = Shoup(BabyBear::MODULUS);
    p3_koala_bear::KoalaBear: KoalaBear, Shoup = Shoup(KoalaBear::MODULUS);
    p3_goldilocks::Goldilocks: Goldilocks, Solinas = Solinas;
}

/// Plonky3's `TwoAdicSubgroupDft`. Clones share their tables, and the default one works on the CPU, on the threads of
/// the caller's rayon pool.
///
/// # Panics
/// That trait's methods cannot fail, so they panic with the error: for a height that is no power of two or is beyond the
/// field's roots, or if memory runs out or a device fails.
#[derive(Clone)]
pub struct Dft<F: DftField> {
    session: Session,
    plans: Arc<Mutex<HashMap<u32, SharedPlan<F>>>>,
}

#[track_caller]
fn expect<T>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| panic!("{error}"))
}

impl<F: DftField> Default for Dft<F> {
    fn default() -> Self {
        Self::new(&expect(Session::on(&Device::cpu())))
    }
}

impl<F: DftField> std::fmt::Debug for Dft<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Dft on {}", self.session.device())
    }
}

impl<F: DftField> Dft<F> {
    /// One that works on `session`. The CPU transforms a matrix as it lies, and a named GPU is sent its transpose.
    pub fn new(session: &Session) -> Self {
        Self { session: session.clone(), plans: Arc::default() }
    }

    /// The CPU's plan, unless the work is for a device.
    fn plan(&self, height: usize) -> Result<Option<SharedPlan<F>>> {
        let (log_len, context) = (log_len::<<F::Own as FieldCounterpart>::Modulus>(height)?, context(&self.session));
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        let is_for_host = context.cores_for_work().is_some() || context.falls_back();
        Ok(is_for_host.then(|| plans.entry(log_len).or_insert_with(|| F::plan(&self.session, log_len)).clone()))
    }

    /// From the natural order, with the values on the coset of `shift`.
    fn transform(&self, matrix: &mut RowMajorMatrix<F>, inverse: bool, shift: F, output: Order) -> Result<()> {
        let (height, width) = (matrix.height(), matrix.width);
        if matrix.values.is_empty() {
            return Ok(());
        }
        let Some(plan) = self.plan(height)? else { return self.on_device(matrix, inverse, shift, output) };
        let factors = if inverse { [F::from_usize(height).inverse(), shift.inverse()] } else { [F::ONE, shift] };
        let scaling = Some(factors.map(|factor| factor.as_canonical_u64())).filter(|&factors| factors != [1; 2]);
        let steps = Some(Steps { inverse, scaling, input: Order::Natural, output });
        plan.run(&self.session, &mut matrix.values, Job { width, steps, scalings: &[] }, &mut [])
    }

    fn on_device(&self, matrix: &mut RowMajorMatrix<F>, inverse: bool, shift: F, output: Order) -> Result<()> {
        let (height, width, own) = (matrix.height(), matrix.width, |value: F| F::Own::from(value.as_canonical_u64()));
        let (place, mut columns) =
            (|at: usize| at % height * width + at / height, memory::vec_with_capacity(height * width)?);
        columns.extend((0..height * width).map(|at| own(matrix.values[place(at)])));
        let transform = Transform::new(inverse).coset(own(shift)).output(output).polynomials(width);
        Fft::<F::Own>::new(&self.session, height)?.run(&mut columns, &transform)?;
        for (at, value) in columns.iter().enumerate() {
            matrix.values[place(at)] =
                F::from_u64(super::small::integer(anylane_field::foreign::Counterpart::to_own(value)));
        }
        Ok(())
    }

    /// In bit-reversed order. `change` sees the coefficients.
    fn extend(
        &self,
        mut matrix: RowMajorMatrix<F>,
        added_bits: usize,
        shift: F,
        change: Option<impl FnOnce(&mut RowMajorMatrixViewMut<'_, F>, Layout)>,
    ) -> Result<RowMajorMatrix<F>> {
        let (height, width, blowup) =
            (matrix.height(), matrix.width, 1usize.checked_shl(added_bits as u32).unwrap_or(0));
        if matrix.values.is_empty() {
            return Ok(matrix);
        }
        let root = F::two_adic_generator(log_len::<<F::Own as FieldCounterpart>::Modulus>(
            height.saturating_mul(blowup),
        )? as usize);
        let Some(plan) = self.plan(height)? else {
            self.transform(&mut matrix, true, F::ONE, Order::Natural)?;
            change.into_iter().for_each(|change| change(&mut matrix.as_view_mut(), Layout::Natural));
            matrix.values.resize(height * blowup * width, F::ZERO);
            return self.transform(&mut matrix, false, shift, Order::BitReversed).map(|()| matrix);
        };
        // Unless the coefficients are seen, their division by the height waits for the cosets' own factors.
        let (mut steps, mut first) = (
            Some(Steps { inverse: true, scaling: None, input: Order::Natural, output: Order::BitReversed }),
            F::from_usize(height).inverse(),
        );
        if let Some(change) = change {
            self.transform(&mut matrix, true, F::ONE, Order::BitReversed)?;
            change(&mut matrix.as_view_mut(), Layout::BitReversed);
            (steps, first) = (None, F::ONE);
        }
        let scaling = |block| {
            [first, shift * root.exp_u64(reversed(block, added_bits as u32) as u64)]
                .map(|factor| factor.as_canonical_u64())
        };
        let scalings = Vec::from_iter((0..blowup).map(scaling));
        if size_of_val(&matrix.values[..]) > REUSED_FROM {
            let len = matrix.values.len();
            matrix
                .values
                .try_reserve_exact(len.saturating_mul(blowup - 1))
                .map_err(|_| Error::host_memory("extend", len.saturating_mul(blowup).saturating_mul(size_of::<F>())))?;
            matrix.values.resize(len * blowup, F::ZERO);
            let (own, others) = matrix.values.split_at_mut(len);
            plan.run(&self.session, own, Job { width, steps, scalings: &scalings[1..] }, others)?;
            let steps = Some(Steps {
                inverse: false,
                scaling: Some(scalings[0]),
                input: Order::BitReversed,
                output: Order::BitReversed,
            });
            return plan.run(&self.session, own, Job { width, steps, scalings: &[] }, &mut []).map(|()| matrix);
        }
        // SAFETY: zero bits are the element 0 of each of these fields.
        let mut extended = unsafe { memory::zeroed_vec(matrix.values.len().saturating_mul(blowup))? };
        let job = Job { width, steps, scalings: &scalings };
        plan.run(&self.session, &mut matrix.values, job, &mut extended).map(|()| RowMajorMatrix::new(extended, width))
    }
}

impl<F: DftField> TwoAdicSubgroupDft<F> for Dft<F> {
    type Evaluations = BitReversedMatrixView<RowMajorMatrix<F>>;

    fn dft_batch(&self, matrix: RowMajorMatrix<F>) -> Self::Evaluations {
        self.coset_dft_batch(matrix, F::ONE)
    }

    fn coset_dft_batch(&self, mut matrix: RowMajorMatrix<F>, shift: F) -> Self::Evaluations {
        expect(self.transform(&mut matrix, false, shift, Order::BitReversed));
        matrix.bit_reverse_rows()
    }

    fn idft_batch(&self, matrix: RowMajorMatrix<F>) -> RowMajorMatrix<F> {
        self.coset_idft_batch(matrix, F::ONE)
    }

    fn coset_idft_batch(&self, mut matrix: RowMajorMatrix<F>, shift: F) -> RowMajorMatrix<F> {
        expect(self.transform(&mut matrix, true, shift, Order::Natural));
        matrix
    }

    fn coset_lde_batch(&self, matrix: RowMajorMatrix<F>, added_bits: usize, shift: F) -> Self::Evaluations {
        expect(self.extend(matrix, added_bits, shift, None::<fn(&mut RowMajorMatrixViewMut<'_, F>, Layout)>))
            .bit_reverse_rows()
    }

    fn coset_lde_batch_with_transform<T>(
        &self,
        matrix: RowMajorMatrix<F>,
        added_bits: usize,
        shift: F,
        transform: T,
    ) -> Self::Evaluations
    where
        T: FnOnce(&mut RowMajorMatrixViewMut<'_, F>, Layout),
    {
        expect(self.extend(matrix, added_bits, shift, Some(transform))).bit_reverse_rows()
    }
}
