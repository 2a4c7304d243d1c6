//! Picks the body of an MSM, on the host or on the device.

use std::ops::Range;

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::algebra::Field;
use anylane_field::curve::subgroup::{check_generator, is_whole_curve};
use anylane_field::curve::{Affine, Curve, Projective};
use anylane_field::{Fp, Modulus};
use anylane_runtime::Session;
use anylane_runtime::internal::{Arithmetic, Cost, context};
use anylane_runtime::values::Data;
use anylane_runtime::watch::Meter;

use super::{Membership, cpu, device};

/// What prepared bases may keep, unless the caller says otherwise or the points alone need more.
const DEFAULT_MEMORY: usize = 256 << 20;

pub(super) type Points<'a, C> = Data<'a, Affine<C>>;
pub(super) type Scalars<'a, C> = Data<'a, Fp<<C as Curve>::Order>>;

/// How bases are prepared.
#[derive(Clone, Copy)]
pub(super) struct Preparation {
    pub membership: Membership,
    /// The points in one sum.
    pub span: usize,
    pub memory: Option<usize>,
}

/// All the code for one curve. The operands have been checked.
pub(super) trait Bodies<C: Curve> {
    fn sum(
        &self,
        session: &Session,
        points: Points<'_, C>,
        membership: Membership,
        scalars: Scalars<'_, C>,
        meter: Meter<'_>,
    ) -> Result<Affine<C>>;

    fn prepare(
        &self,
        session: &Session,
        points: Points<'_, C>,
        preparation: Preparation,
        meter: Meter<'_>,
    ) -> Result<Box<dyn Prepared<C>>>;
}

/// Bases with their precomputed multiples.
pub(super) trait Prepared<C: Curve>: Send + Sync {
    fn bytes(&self) -> usize;

    /// A sum for each vector, which has a scalar for each point of `range`.
    fn sums(
        &self,
        session: &Session,
        range: Range<usize>,
        vectors: &[Scalars<'_, C>],
        meter: Meter<'_>,
    ) -> Result<Vec<Affine<C>>>;

    /// A sum for each block of `span` of the `len` points, for each of the vectors that lie end to end in `scalars`.
    #[cfg_attr(not(feature = "signatures"), allow(dead_code))]
    fn block_sums(&self, session: &Session, sizes: [usize; 2], scalars: &[Fp<C::Order>]) -> Result<Vec<Projective<C>>>;
}

/// Whether a sum of `len` terms, each of which has `bytes` to send, is for the CPU. Operands in buffers never are.
fn stays_on_host<C: Curve>(session: &Session, len: usize, bytes: usize, on_host: bool) -> bool {
    let additions = len as f64 * C::Order::FIELD.bits as f64 / (len as f64).log2().max(4.0);
    let words = (2 * C::Base::DEGREE - 1) * <C::Base as Field>::Modulus::FIELD.len.pow(2);
    // A device sums runs of at least four points, and merges and folds its buckets in about 32 launches.
    let (operations, parallelism) = (8.0 * additions * words as f64, additions as usize / 4);
    let cost = Cost { arithmetic: Arithmetic::WideProducts, operations, parallelism, bytes: len * bytes, launches: 32 };
    context(session).keeps_on_host(on_host.then_some(cost))
}

/// The bodies, as whichever crate names them compiles them.
pub(super) struct Instantiated;

impl<C: Curve> Bodies<C> for Instantiated {
    fn sum(
        &self,
        session: &Session,
        points: Points<'_, C>,
        membership: Membership,
        scalars: Scalars<'_, C>,
        meter: Meter<'_>,
    ) -> Result<Affine<C>> {
        check_generator::<C>()?;
        let bytes = size_of::<Affine<C>>() + size_of::<Fp<C::Order>>();
        if !stays_on_host::<C>(session, points.len(), bytes, points.is_on_host() && scalars.is_on_host()) {
            return device::msm(session, points, scalars, meter).map(Projective::to_affine);
        }
        let (points, scalars) = (points.on_host()?, scalars.on_host()?);
        context(session)
            .run_natively(|cores| cpu::msm(cores, &points, membership, &scalars, meter))
            .map(Projective::to_affine)
    }

    fn prepare(
        &self,
        session: &Session,
        points: Points<'_, C>,
        preparation: Preparation,
        mut meter: Meter<'_>,
    ) -> Result<Box<dyn Prepared<C>>> {
        check_generator::<C>().and(points.check_session(session))?;
        let (Preparation { mut membership, span, memory }, len) = (preparation, points.len());
        let least = len * size_of::<Affine<C>>();
        let memory = memory.unwrap_or(DEFAULT_MEMORY.max(least));
        if memory < least {
            return Err(Error::limit("msm", format_args!("{len} points need {least} bytes, and may have {memory}")));
        }
        if !stays_on_host::<C>(session, len, size_of::<Fp<C::Order>>(), points.is_on_host()) {
            return Ok(Box::new(device::Tables::new(session, points, span, memory, meter)?));
        }
        let points = points.on_host()?;
        context(session).run_natively(|cores| {
            if const { !is_whole_curve::<C>() } && membership == Membership::Curve {
                meter = meter.part(0.5);
                membership = Membership::checked(cores, &points, meter)?;
            }
            Ok(Box::new(cpu::Tables::new(cores, &points, membership, span, memory, meter)?) as _)
        })
    }
}

fn affine<C: Curve>(sums: Vec<Projective<C>>) -> Result<Vec<Affine<C>>> {
    Projective::batch_to_affine(&sums)
}

impl<C: Curve> Prepared<C> for cpu::Tables<C> {
    fn bytes(&self) -> usize {
        self.bytes()
    }

    fn sums(
        &self,
        session: &Session,
        range: Range<usize>,
        vectors: &[Scalars<'_, C>],
        meter: Meter<'_>,
    ) -> Result<Vec<Affine<C>>> {
        let vectors = vectors.iter().map(|scalars| scalars.on_host()).collect::<Result<Vec<_>>>()?;
        let vectors: Vec<_> = vectors.iter().map(|scalars| (range.start, &**scalars)).collect();
        context(session).run_natively(|cores| self.sums(cores.threads(), &vectors, meter)).and_then(affine)
    }

    fn block_sums(
        &self,
        session: &Session,
        [len, span]: [usize; 2],
        scalars: &[Fp<C::Order>],
    ) -> Result<Vec<Projective<C>>> {
        let blocks: Vec<_> = (0..len).step_by(span).cycle().zip(scalars.chunks(span)).collect();
        context(session).run_natively(|cores| Meter::claim(|meter| self.sums(cores.threads(), &blocks, meter)))
    }
}

impl<C: Curve> Prepared<C> for device::Tables<C> {
    fn bytes(&self) -> usize {
        self.bytes()
    }

    fn sums(
        &self,
        session: &Session,
        range: Range<usize>,
        vectors: &[Scalars<'_, C>],
        meter: Meter<'_>,
    ) -> Result<Vec<Affine<C>>> {
        self.msm(session, range, vectors, meter).and_then(affine)
    }

    fn block_sums(
        &self,
        session: &Session,
        [len, span]: [usize; 2],
        scalars: &[Fp<C::Order>],
    ) -> Result<Vec<Projective<C>>> {
        let sums = scalars.chunks(len).map(|scalars| self.block_sums(session, span, scalars));
        sums.collect::<Result<Vec<_>>>().map(|sums| sums.concat())
    }
}
