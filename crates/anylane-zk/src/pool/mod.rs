//! Several sessions that share FFTs and MSMs.

mod ec_gpu;
mod share;

use std::fmt;

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::Fp;
use anylane_field::curve::Projective;
use anylane_field::foreign::{Point, PrimeField};
use anylane_runtime::internal::{PREFERENCE, WIDE_MULTIPLIERS, automatic_gpus, is_same_card};
use anylane_runtime::values::DataMut;
use anylane_runtime::watch::metered;
use anylane_runtime::{Device, Session};

use crate::lists::same_lengths;
use crate::msm::{self, Membership};
use crate::wiped::Wiped;
use crate::{Fft, Transform, Watch, foreign};
pub use ec_gpu::{FftKernel, MultiexpKernel};
use share::{Member, Piece, SharedJob, share};

/// An MSM is cut into this many pieces for each member. More would balance better, and each would cost more a point.
const PIECES_EACH: usize = 4;
const SHORTEST_PIECE: usize = 64;
/// This bounds the copies that are in flight.
const LONGEST_PIECE: usize = 1 << 22;

/// Sessions that work on one call together. Each takes the next FFT, or piece of an MSM, when it is free, and at the end
/// a free one does again what a slower one is late with.
///
/// A member that fails is left out of that call with a warning in the log, and its work goes to the others. Pieces are
/// copies of the caller's slices, unless there is only one member. Dropping the pool waits for its members to stop.
pub struct Pool {
    members: Vec<Member>,
}

/// Real cards come first, under their best back end, and then the CPU.
fn rank(device: &Device) -> usize {
    let place = PREFERENCE.iter().position(|&backend| backend == device.backend()).unwrap_or(PREFERENCE.len());
    if device.is_software() { usize::MAX } else { place }
}

impl Pool {
    /// A pool of `sessions`, which takes each card once, under the best of the back ends that list it.
    pub fn new(sessions: impl IntoIterator<Item = Session>) -> Result<Self> {
        Self::gather(sessions.into_iter().collect(), Session::device, Ok)
    }

    /// As [`new`](Self::new), on `devices`. One that does not open is left out, with a warning in the log.
    pub fn open(devices: &[Device]) -> Result<Self> {
        Self::gather(devices.iter().collect(), |device| device, Session::on)
    }

    /// A pool of the CPU, and of every card that CUDA or ROCm drives.
    pub fn auto() -> Result<Self> {
        Self::open(&Vec::from_iter(automatic_gpus(&WIDE_MULTIPLIERS).chain([Device::cpu()])))
    }

    fn gather<T>(
        mut given: Vec<T>,
        device: impl Fn(&T) -> &Device,
        open: impl Fn(T) -> Result<Session>,
    ) -> Result<Self> {
        given.sort_by_key(|item| rank(device(item)));
        let (mut members, mut causes) = (Vec::<Member>::new(), String::new());
        for item in given {
            let device = device(&item).clone();
            if members.iter().any(|member| is_same_card(member.session.device(), &device)) {
                continue;
            }
            match open(item) {
                Ok(session) => members.push(Member::new(session)),
                Err(error) => {
                    log::warn!("leaving {device} out of the pool: {}", error.message());
                    causes += &format!("; {device}: {}", error.message());
                }
            }
        }
        let empty = || Error::unavailable("open pool", format_args!("there is no device for it{causes}"));
        (!members.is_empty()).then_some(Self { members }).ok_or_else(empty)
    }

    /// The members' sessions, in the order in which they are offered work.
    pub fn sessions(&self) -> impl ExactSizeIterator<Item = &Session> {
        self.members.iter().map(|member| &member.session)
    }

    /// As [`msm`](crate::msm()), on slices.
    pub fn msm<P: Point>(&mut self, points: &[P], scalars: &[P::Scalar]) -> Result<P> {
        self.msm_with(points, scalars, &Watch::new())
    }

    /// As [`msm`](Self::msm), with hooks. A cancelled call returns at once, and each member stops within its piece.
    pub fn msm_with<P: Point>(&mut self, points: &[P], scalars: &[P::Scalar], watch: &Watch<'_>) -> Result<P> {
        self.sum(points, Membership::of::<P>(), scalars, watch)
    }

    pub(crate) fn sum<P: Point>(
        &mut self,
        points: &[P],
        membership: Membership,
        scalars: &[P::Scalar],
        watch: &Watch<'_>,
    ) -> Result<P> {
        let len = same_lengths("msm", [("bases", points.len()), ("scalars", scalars.len())])?;
        if let [only] = &self.members[..] {
            return msm::sum(&only.session, points, membership, scalars, watch);
        }
        let piece_len = len.div_ceil(PIECES_EACH * self.members.len()).clamp(SHORTEST_PIECE, LONGEST_PIECE);
        let mut job = Sum { points, membership, scalars, piece_len, sum: Projective::identity() };
        metered(watch, "msm", |meter| share(&mut self.members, len.div_ceil(piece_len), &mut job, meter))?;
        Ok(P::from_own(job.sum.to_affine()))
    }

    /// Transforms each of `polynomials` as an [`Fft::new`] of its length would. They may differ in length.
    ///
    /// A call that is refused changes nothing. After any other error, each holds valid elements of unspecified values.
    pub fn fft<F: PrimeField>(
        &mut self,
        polynomials: &mut [impl AsMut<[F]>],
        transform: &Transform<'_, F>,
    ) -> Result<()> {
        let mut slices: Vec<_> = polynomials.iter_mut().map(AsMut::as_mut).collect();
        let (session, count) = (&self.members[0].session, transform.polynomials.max(1));
        let plan = |values: &&mut [F]| Fft::<F>::new(session, values.len() / count);
        let plans = slices.iter().map(plan).collect::<Result<Vec<_>>>()?;
        self.transform(&mut slices, &Vec::from_iter(&plans), transform)
    }

    pub(crate) fn transform<F: PrimeField>(
        &mut self,
        slices: &mut [&mut [F]],
        plans: &[&Fft<F>],
        transform: &Transform<'_, F>,
    ) -> Result<()> {
        let count = slices.len();
        metered(&transform.watch, "fft", |meter| {
            for (index, (values, plan)) in slices.iter().zip(plans).enumerate() {
                plan.check(values.len(), transform).map_err(|error| error.at(index))?;
            }
            let [_] = &self.members[..] else {
                return share(&mut self.members, count, &mut Transforms { slices, plans, transform }, meter);
            };
            slices
                .iter_mut()
                .zip(plans)
                .try_for_each(|(values, plan)| plan.run_any(DataMut::Host(values), transform, meter.each(count)))
        })
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.sessions().map(Session::device).collect::<Vec<_>>()).finish()
    }
}

struct Sum<'a, P: Point> {
    points: &'a [P],
    membership: Membership,
    scalars: &'a [P::Scalar],
    piece_len: usize,
    sum: Projective<P::Curve>,
}

impl<P: Point> SharedJob for Sum<'_, P> {
    type Done = P::Own;

    fn piece(&self, session: &Session, piece: usize) -> Result<Piece<P::Own>> {
        let range = piece * self.piece_len..self.points.len().min((piece + 1) * self.piece_len);
        let (points, scalars) =
            (foreign::copied(session, &self.points[range.clone()])?, foreign::copied(session, &self.scalars[range])?);
        let (membership, scalars) = (self.membership, Wiped(scalars));
        Ok(Box::new(move |session, watch| msm::sum(session, &points, membership, &scalars[..], watch)))
    }

    fn accept(&mut self, _: &Session, _: usize, done: P::Own) -> Result<()> {
        self.sum += done;
        Ok(())
    }
}

struct Transforms<'a, 'b, F: PrimeField> {
    slices: &'a mut [&'b mut [F]],
    plans: &'a [&'a Fft<F>],
    transform: &'a Transform<'a, F>,
}

impl<F: PrimeField> SharedJob for Transforms<'_, '_, F> {
    type Done = Wiped<Fp<F::Modulus>>;

    fn piece(&self, session: &Session, piece: usize) -> Result<Piece<Self::Done>> {
        let (mut values, transform) = (Wiped(foreign::load(session, self.slices[piece])?), self.transform.unwatched());
        let plan = Fft::with_root(session, self.plans[piece].len(), self.plans[piece].root())?;
        Ok(Box::new(move |_, watch| {
            metered(watch, "fft", |meter| plan.run_own(DataMut::Host(&mut values), &transform, meter)).map(|()| values)
        }))
    }

    fn accept(&mut self, session: &Session, piece: usize, done: Self::Done) -> Result<()> {
        foreign::store(session, &done, self.slices[piece])
    }
}
