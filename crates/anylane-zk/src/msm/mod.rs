//! Multi-scalar multiplication: the entry points, which check their operands and pick a body.

mod cpu;
mod device;
mod membership;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use anylane_core::{Error, Result};
use anylane_field::algebra::Field;
use anylane_field::curve::subgroup::check_generator;
use anylane_field::curve::{Affine, Curve, Projective};
use anylane_field::foreign::Point;
use anylane_field::{Fp, Modulus};
use anylane_runtime::Session;
use anylane_runtime::internal::{Cores, Cryptography, context};

use crate::foreign::own;
use crate::lists::same_lengths;
use crate::values::Data;
use crate::{Values, Watch};
pub(crate) use membership::Membership;

/// What [`Bases`] may keep, unless the caller says otherwise or the points alone need more.
const DEFAULT_MEMORY: usize = 256 << 20;

type Scalar<P> = Fp<<<P as Point>::Curve as Curve>::Order>;

fn finished<P: Point>(sum: Projective<P::Curve>) -> P {
    P::from_own(sum.to_affine())
}

fn check_lengths(points: usize, scalars: usize) -> Result<()> {
    same_lengths("msm", [("bases", points), ("scalars", scalars)]).map(drop)
}

/// A sum of points of the group that is part of other work on the host.
pub(crate) fn on_host<C: Curve>(
    cores: &Cores,
    points: &[Affine<C>],
    scalars: &[Fp<C::Order>],
) -> Result<Projective<C>> {
    Watch::new().run("msm", |meter| cpu::msm(cores, points, Membership::Group, scalars, meter))
}

/// Whether a sum of `len` terms, each of which has `bytes` to send, is for the CPU. Operands in buffers never are.
fn stays_on_host<C: Curve>(session: &Session, len: usize, bytes: usize, on_host: bool) -> bool {
    let windows = C::Order::FIELD.bits as f64 / (len as f64).log2().max(4.0);
    let products = 8.0 * len as f64 * windows * (2 * C::Base::DEGREE - 1) as f64;
    let job =
        Cryptography { products, limbs: <C::Base as Field>::Modulus::FIELD.len, bytes: len * bytes, launches: 32 };
    context(session).keeps_on_host(on_host.then_some(job))
}

/// The sum of each point times its scalar, from slices or buffers of one length.
///
/// Points of our types and of `blstrs` lie in the group of prime order, unless an `_unchecked` call took your word for it.
/// Those of arkworks and `halo2curves` may be any of the curve; where that has a cofactor, [`msm_unchecked`] is faster.
pub fn msm<P: Point>(
    session: &Session,
    points: &(impl Values<P> + ?Sized),
    scalars: &(impl Values<P::Scalar> + ?Sized),
) -> Result<P> {
    msm_with(session, points, scalars, &Watch::new())
}

/// As [`msm`], with hooks for cancelling it and following its progress.
pub fn msm_with<P: Point>(
    session: &Session,
    points: &(impl Values<P> + ?Sized),
    scalars: &(impl Values<P::Scalar> + ?Sized),
    watch: &Watch<'_>,
) -> Result<P> {
    sum(session, points, Membership::of::<P>(), scalars, watch)
}

/// As [`msm`], for points that you know to lie in the group of prime order. For any others the sum is wrong.
pub fn msm_unchecked<P: Point>(
    session: &Session,
    points: &(impl Values<P> + ?Sized),
    scalars: &(impl Values<P::Scalar> + ?Sized),
) -> Result<P> {
    sum(session, points, Membership::Group, scalars, &Watch::new())
}

pub(crate) fn sum<P: Point>(
    session: &Session,
    points: &(impl Values<P> + ?Sized),
    membership: Membership,
    scalars: &(impl Values<P::Scalar> + ?Sized),
    watch: &Watch<'_>,
) -> Result<P> {
    watch.run("msm", |meter| {
        check_generator::<P::Curve>()?;
        let (points, scalars) = (own(session, points.data())?, own(session, scalars.data())?);
        let (points, scalars) = (points.data(), scalars.data());
        check_lengths(points.len(), scalars.len())?;
        points.check_session(session).and(scalars.check_session(session))?;
        let bytes = size_of::<P::Own>() + size_of::<Scalar<P>>();
        if !stays_on_host::<P::Curve>(session, points.len(), bytes, points.is_on_host() && scalars.is_on_host()) {
            return device::msm(session, points, scalars, meter).map(finished);
        }
        let (points, scalars) = (points.on_host()?, scalars.on_host()?);
        context(session).run_natively(|cores| cpu::msm(cores, &points, membership, &scalars, meter)).map(finished)
    })
}

/// Points that many sums use. They stay on the device, with as many precomputed multiples as pay and fit.
pub struct Bases<P: Point> {
    session: Session,
    len: usize,
    tables: Tables<P::Curve>,
}

enum Tables<C: Curve> {
    Host(cpu::Tables<C>),
    Device(device::Tables<C>),
}

/// The options of [`Bases`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BasesBuilder<'a, P> {
    memory: Option<usize>,
    membership: Membership,
    watch: Watch<'a>,
    point: PhantomData<P>,
}

impl<'a, P: Point> BasesBuilder<'a, P> {
    /// Keeps at most this many bytes, the points included; the default is 256 MiB, or what the points alone need.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Gives the precomputation hooks for cancelling it and following its progress.
    pub fn watch(self, watch: &Watch<'a>) -> Self {
        Self { watch: watch.clone(), ..self }
    }

    /// Takes your word that the points lie in the group of prime order, as [`msm_unchecked`] does, and checks none.
    pub fn assume_in_group(self) -> Self {
        Self { membership: Membership::Group, ..self }
    }

    /// As [`Bases::new`], with these options.
    pub fn build(self, session: &Session, points: &(impl Values<P> + ?Sized)) -> Result<Bases<P>> {
        let points = own(session, points.data()).map_err(|error| error.during("prepare bases"))?;
        self.build_for(session, points.data(), points.data().len())
    }

    /// Prepares `points` for sums of `span` of them: of all, or of the blocks of [`Bases::block_sums`].
    pub(crate) fn build_for(self, session: &Session, points: Data<'_, P::Own>, span: usize) -> Result<Bases<P>> {
        self.watch.run("prepare bases", |meter| {
            check_generator::<P::Curve>().and(points.check_session(session))?;
            let (len, least) = (points.len(), points.len() * size_of::<P::Own>());
            let memory = self.memory.unwrap_or(DEFAULT_MEMORY.max(least));
            if memory < least {
                return Err(Error::limit(
                    "msm",
                    format_args!("{len} points need {least} bytes, and may have {memory}"),
                ));
            }
            let tables = if stays_on_host::<P::Curve>(session, len, size_of::<Scalar<P>>(), points.is_on_host()) {
                let points = points.on_host()?;
                Tables::Host(context(session).run_natively(|cores| {
                    let (mut membership, mut meter) = (self.membership, meter);
                    if const { !P::IS_IN_GROUP } && membership == Membership::Curve {
                        meter = meter.part(0.5);
                        membership = Membership::checked(cores, &points, meter)?;
                    }
                    cpu::Tables::new(cores, &points, membership, span, memory, meter)
                })?)
            } else {
                Tables::Device(device::Tables::new(session, points, span, memory, meter)?)
            };
            Ok(Bases { session: session.clone(), len, tables })
        })
    }
}

impl<P: Point> Bases<P> {
    /// Prepares `points`. Where their type does not promise that they lie in the group of prime order, it checks them; if
    /// one does not, the sums are slower and still right.
    pub fn new(session: &Session, points: &(impl Values<P> + ?Sized)) -> Result<Self> {
        Self::builder().build(session, points)
    }

    /// Options, for a budget of memory or a [`Watch`].
    pub fn builder<'a>() -> BasesBuilder<'a, P> {
        BasesBuilder { memory: None, membership: Membership::of::<P>(), watch: Watch::new(), point: PhantomData }
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that it keeps.
    pub fn memory(&self) -> usize {
        match &self.tables {
            Tables::Host(tables) => tables.bytes(),
            Tables::Device(tables) => tables.bytes(),
        }
    }

    /// The sum of each point times its scalar. There are exactly as many scalars as points.
    pub fn msm(&self, scalars: &(impl Values<P::Scalar> + ?Sized)) -> Result<P> {
        self.msm_range(.., scalars)
    }

    /// As [`msm`](Self::msm), over a range of the points, such as `..scalars.len()`.
    pub fn msm_range(&self, range: impl RangeBounds<usize>, scalars: &(impl Values<P::Scalar> + ?Sized)) -> Result<P> {
        self.msm_with(range, &[scalars], &Watch::new()).map(|sums| sums[0])
    }

    /// [`msm`](Self::msm) for each vector of scalars, which is faster than one call for each.
    pub fn msm_many(&self, vectors: &[impl Values<P::Scalar>]) -> Result<Vec<P>> {
        self.msm_with(.., vectors, &Watch::new())
    }

    /// [`msm_range`](Self::msm_range) for each vector of scalars, with hooks for cancelling and following it.
    pub fn msm_with(
        &self,
        range: impl RangeBounds<usize>,
        vectors: &[impl Values<P::Scalar>],
        watch: &Watch<'_>,
    ) -> Result<Vec<P>> {
        watch.run("msm", |meter| {
            let vectors =
                vectors.iter().map(|scalars| own(&self.session, scalars.data())).collect::<Result<Vec<_>>>()?;
            let vectors: Vec<Data<'_, _>> = vectors.iter().map(|scalars| scalars.data()).collect();
            let range = self.resolve(range)?;
            for scalars in &vectors {
                check_lengths(range.len(), scalars.len()).and(scalars.check_session(&self.session))?;
            }
            let sums: Vec<Projective<P::Curve>> = match &self.tables {
                Tables::Device(tables) => tables.msm(&self.session, range, &vectors, meter)?,
                Tables::Host(tables) => {
                    let vectors = vectors.iter().map(|scalars| scalars.on_host()).collect::<Result<Vec<_>>>()?;
                    let vectors: Vec<&[_]> = vectors.iter().map(|scalars| &**scalars).collect();
                    context(&self.session).run_natively(|cores| tables.msm(cores, range, &vectors, meter))?
                }
            };
            Ok(sums.into_iter().map(finished).collect())
        })
    }

    /// A sum for each block of `span` points, for each of the vectors that lie end to end in `scalars`.
    pub(crate) fn block_sums(&self, span: usize, scalars: &[Scalar<P>]) -> Result<Vec<Projective<P::Curve>>> {
        match &self.tables {
            Tables::Device(tables) => {
                let sums = scalars.chunks(self.len).map(|scalars| tables.block_sums(&self.session, span, scalars));
                sums.collect::<Result<Vec<_>>>().map(|sums| sums.concat())
            }
            Tables::Host(tables) => context(&self.session).run_natively(|cores| {
                let blocks: Vec<_> = (0..self.len).step_by(span).cycle().zip(scalars.chunks(span)).collect();
                Watch::new().run("msm", |meter| tables.sums(cores.threads(), &blocks, meter))
            }),
        }
    }

    fn resolve(&self, range: impl RangeBounds<usize>) -> Result<Range<usize>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        let outside =
            || Error::argument("msm", format_args!("{start}..{end} is not a range of the {} bases", self.len));
        (start <= end && end <= self.len).then_some(start..end).ok_or_else(outside)
    }
}

impl<P: Point> fmt::Debug for Bases<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bases<{}> of {} on {}", P::Curve::NAME, self.len, self.session.device())
    }
}
