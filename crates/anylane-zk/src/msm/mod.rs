//! Multi-scalar multiplication: the entry points, which check their operands.

mod bodies;
mod cpu;
mod decode;
mod device;
mod membership;
mod precompiled;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_field::curve::decode::Check;
use anylane_field::curve::{Affine, Curve};
use anylane_field::foreign::Point;
#[cfg(feature = "signatures")]
use anylane_field::{Fp, curve::Projective};
use anylane_runtime::Session;
use anylane_runtime::values::Data;
use anylane_runtime::watch::metered;
#[cfg(feature = "signatures")]
use anylane_runtime::{internal::Cores, watch::Meter};

use crate::foreign::own;
use crate::lists::same_lengths;
use crate::{Values, Watch};
use bodies::{Input, Prepared};
use decode::Encodings;
use precompiled::{bodies, decoder};

pub(crate) use membership::Membership;

fn check_lengths(points: usize, scalars: usize) -> Result<()> {
    same_lengths("msm", [("bases", points), ("scalars", scalars)]).map(drop)
}

/// A sum of points of the group that is part of other work on the host.
#[cfg(feature = "signatures")]
pub(crate) fn on_host<C: Curve>(
    cores: &Cores,
    points: &[Affine<C>],
    scalars: &[Fp<C::Order>],
) -> Result<Projective<C>> {
    Meter::claim(|meter| cpu::Engine::new(cores, Membership::Group).msm(points, scalars, meter))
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
    metered(watch, "msm", |meter| {
        let (points, scalars) = (own(session, points.data())?, own(session, scalars.data())?);
        let (points, scalars) = (points.data(), scalars.data());
        check_lengths(points.len(), scalars.len())?;
        points.check_session(session).and(scalars.check_session(session))?;
        bodies().sum(Input { session, points, membership, meter }, scalars).map(P::from_own)
    })
}

/// [`Affine::from_bytes`] for each of `encodings`, in the CPU's lanes and on its threads.
///
/// The error is that of the first encoding that fails, and [`Error::index`] says which.
pub fn decode_points<C: Curve>(session: &Session, encodings: &[impl AsRef<[u8]> + Sync]) -> Result<Vec<Affine<C>>> {
    let encodings = Encodings { len: encodings.len(), get: &|index| encodings[index].as_ref(), check: Check::Group };
    during("decode_points", || decoder()(session, encodings))
}

/// As [`decode_points`], with [`Affine::from_bytes_unchecked`], which skips only the check of the subgroup.
pub fn decode_points_unchecked<C: Curve>(
    session: &Session,
    encodings: &[impl AsRef<[u8]> + Sync],
) -> Result<Vec<Affine<C>>> {
    let encodings = Encodings { len: encodings.len(), get: &|index| encodings[index].as_ref(), check: Check::Curve };
    during("decode_points_unchecked", || decoder()(session, encodings))
}

/// Points that many sums use. They stay on the device, with as many precomputed multiples as pay and fit.
pub struct Bases<P: Point> {
    session: Session,
    len: usize,
    tables: Box<dyn Prepared<P::Curve>>,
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

    /// Prepares `points` for sums of `span` of them: of all, or of blocks.
    pub(crate) fn build_for(self, session: &Session, points: Data<'_, P::Own>, span: usize) -> Result<Bases<P>> {
        metered(&self.watch, "prepare bases", |meter| {
            let input = Input { session, points, membership: self.membership, meter };
            let tables = bodies().prepare(input, span, self.memory)?;
            Ok(Bases { session: session.clone(), len: points.len(), tables })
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
        self.tables.bytes()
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
        metered(watch, "msm", |meter| {
            let vectors =
                vectors.iter().map(|scalars| own(&self.session, scalars.data())).collect::<Result<Vec<_>>>()?;
            let vectors: Vec<Data<'_, _>> = vectors.iter().map(|scalars| scalars.data()).collect();
            let range = self.resolve(range)?;
            for scalars in &vectors {
                check_lengths(range.len(), scalars.len()).and(scalars.check_session(&self.session))?;
            }
            Ok(self.tables.sums(range, &vectors, meter)?.into_iter().map(P::from_own).collect())
        })
    }

    /// A sum for each block that it was built for, for each of the vectors that lie end to end in `scalars`.
    #[cfg(feature = "signatures")]
    pub(crate) fn block_sums(&self, scalars: &[Fp<<P::Curve as Curve>::Order>]) -> Result<Vec<Projective<P::Curve>>> {
        self.tables.block_sums(scalars)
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
