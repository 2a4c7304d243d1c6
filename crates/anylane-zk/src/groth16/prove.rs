//! The prover: a sparse product, six FFTs and five MSMs.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anylane_core::{Error, ErrorExt, Result, memory};
use anylane_field::curve::subgroup::is_whole_curve;
use anylane_field::curve::{Affine, Curve, Projective};
use anylane_field::limbs::{self, narrow};
use anylane_field::pairing::Pairing;
use anylane_field::{Fp, Modulus, RawField};
use anylane_runtime::Session;
use anylane_runtime::internal::{Threads, context};
use anylane_runtime::split::pieces;
use anylane_runtime::watch::Meter;
use zeroize::Zeroizing;

use super::json::{Proof, PublicSignals};
use super::zkey::{Item, Key, List, Source};
use super::{PairingCurve, VerifyingKey, Witness};
use crate::msm::{self, Membership};
use crate::wiped::Wiped;
use crate::{Fft, Order, Pool, Transform, Watch};

/// The entries whose products are computed at once; and those of one thread, or its rows.
const ENTRIES: usize = 1 << 14;
const TASK: usize = 1 << 10;
/// An MSM takes up to so many times the memory of its points. Where that is short, pieces shrink down to so many items.
const WORKING_COPIES: usize = 8;
const FEWEST: usize = 1 << 10;
/// The shares of a proof's time: of the quotient, and of a sum in G1. That in G2 has the rest.
const QUOTIENT: f64 = 0.12;
const IN_G1: f64 = 0.13;

/// A key on either curve.
pub(super) trait Prove: Send + Sync {
    fn prove(&self, witness: &Witness, pool: Option<&mut Pool>, meter: Meter<'_>) -> Result<(Proof, PublicSignals)>;
    fn verifying_key(&self) -> VerifyingKey;
    /// The signals and the rows.
    fn sizes(&self) -> [usize; 2];
}

/// The file of a key whose lists are not held.
pub(super) struct OnDisk {
    pub file: Mutex<Box<dyn Source>>,
    pub path: PathBuf,
    /// The most bytes of a list that are in memory at once.
    pub piece: usize,
}

pub(super) struct Prover<E: Pairing> {
    session: Session,
    curve: PairingCurve,
    key: Key<E>,
    disk: Option<OnDisk>,
    fft: Fft<Fp<E::Order>>,
    /// That of the coset on which H is given.
    shift: Fp<E::Order>,
}

fn random<M: Modulus>() -> Result<Wiped<Fp<M>>> {
    let mut bytes = Zeroizing::new([[0; 64]; 2]);
    let failed = |cause| Error::unavailable("prove", format_args!("the system's random generator failed: {cause}"));
    getrandom::fill(bytes.as_flattened_mut()).map_err(failed)?;
    Ok(Wiped(bytes.iter().map(|bytes| Fp::from_le_bytes_reduced(bytes)).collect()))
}

impl<E: Pairing> Prover<E> {
    pub fn new(session: &Session, curve: PairingCurve, key: Key<E>, disk: Option<OnDisk>) -> Result<Self> {
        // snarkjs takes its roots of unity from 5 on both curves, and the square of that where it has no larger root.
        let (five, rows) = (Fp::<E::Order>::from(5), key.h.len);
        let root = |log: u32| five.pow(limbs::shift_right(&E::Order::FIELD.modulus, log as usize));
        let shift = if rows.ilog2() < Fp::<E::Order>::TWO_ADICITY { root(rows.ilog2() + 1) } else { five.square() };
        let fft = Fft::with_root(session, rows, if rows > 1 { root(rows.ilog2()) } else { Fp::ONE })?;
        Ok(Self { session: session.clone(), curve, key, disk, fft, shift })
    }

    fn threads(&self) -> Threads<'_> {
        context(&self.session).cores().threads()
    }

    /// Gives `visit` the items in pieces of at most `most`, each with the index of its first and its share of `meter`.
    fn in_pieces<T: Item>(
        &self,
        list: &List<T>,
        most: usize,
        meter: Meter<'_>,
        visit: &mut dyn FnMut(usize, &[T]) -> Result<()>,
    ) -> Result<()> {
        let mut most = most.min(list.len).max(1);
        if let Some(disk) = &self.disk {
            most = most.min(disk.piece / size_of::<T>());
            while most > FEWEST && !super::fits(most * size_of::<T>() * WORKING_COPIES) {
                most /= 2;
            }
        }
        let mut items = Vec::new();
        for range in pieces(0..list.len, list.len.div_ceil(list.len.div_ceil(most).max(1)).max(1)) {
            meter.part(range.len() as f64 / list.len as f64).scope(|| {
                if let Some(OnDisk { file, path, .. }) = &self.disk {
                    // A thread that waits for rayon may take up another proof, so none does while it holds the lock.
                    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                    list.read(&mut **file, Threads::ONE, range.clone(), &mut items)
                        .map_err(|error| error.within(path.display()))?;
                }
                visit(range.start, list.held.as_ref().map_or(&items, |held| &held[range]))
            })?;
        }
        Ok(())
    }

    /// The values of `A * B - C` on the coset, times the square of Montgomery's radix.
    fn quotient(
        &self,
        signals: &[Fp<E::Order>],
        mut pool: Option<&mut Pool>,
        meter: Meter<'_>,
    ) -> Result<Wiped<Fp<E::Order>>> {
        let (rows, threads) = (self.key.h.len, self.threads());
        let zeros = |len| memory::filled_vec(len, Fp::ZERO).map(Wiped);
        let (mut sums, mut products) =
            ([zeros(rows)?, zeros(rows)?, zeros(rows)?], zeros(ENTRIES.min(self.key.entries.len))?);
        self.in_pieces(&self.key.entries, ENTRIES, meter.part(0.2), &mut |_, entries| {
            if entries
                .iter()
                .any(|entry| entry.matrix > 1 || entry.row as usize >= rows || entry.signal as usize >= signals.len())
            {
                return Err(Error::file("prove", "the key is damaged: an entry lies outside its matrices"));
            }
            threads.for_chunks(&mut products[..entries.len()], TASK, &|first, products| {
                for (product, entry) in products.iter_mut().zip(&entries[first..]) {
                    *product = entry.value * signals[entry.signal as usize];
                }
                Ok(())
            })?;
            entries
                .iter()
                .zip(&*products)
                .for_each(|(entry, &product)| sums[entry.matrix as usize][entry.row as usize] += product);
            Ok(())
        })?;
        // The key has no matrix C, which is `A * B` on every row.
        let subtract_from_product = |[a, b, c]: &mut [Wiped<Fp<E::Order>>; 3]| {
            let each = |first: usize, c: &mut [Fp<E::Order>]| {
                (first..).zip(c).for_each(|(row, c)| *c = a[row] * b[row] - *c);
                Ok(())
            };
            meter.part(0.0).scope(|| threads.for_chunks(c, TASK, &each))
        };
        subtract_from_product(&mut sums)?;
        let (to, from) =
            (Transform::inverse().output(Order::BitReversed), Transform::forward().input(Order::BitReversed));
        for transform in [to, from.coset(self.shift)] {
            let mut slices = sums.each_mut().map(|values| &mut values[..]);
            match &mut pool {
                Some(pool) => meter.part(0.4).scope(|| pool.transform(&mut slices, &[&self.fft; 3], &transform))?,
                None => slices
                    .into_iter()
                    .try_for_each(|values| meter.part(0.4).each(3).scope(|| self.fft.run(values, &transform)))?,
            }
        }
        subtract_from_product(&mut sums)?;
        let [_, _, quotient] = sums;
        Ok(quotient)
    }

    fn sum<C: Curve>(
        &self,
        points: &List<Affine<C>>,
        scalars: &[Fp<C::Order>],
        pool: &mut Option<&mut Pool>,
        meter: Meter<'_>,
    ) -> Result<Projective<C>> {
        let (membership, mut sum) =
            (if is_whole_curve::<C>() { Membership::Group } else { Membership::Curve }, Projective::identity());
        self.in_pieces(points, usize::MAX, meter, &mut |first, points| {
            let (scalars, watch) = (&scalars[first..][..points.len()], Watch::new());
            sum += match pool {
                Some(pool) => pool.sum(points, membership, scalars, &watch)?,
                None => msm::sum(&self.session, points, membership, scalars, &watch)?,
            };
            Ok(())
        })?;
        Ok(sum)
    }
}

/// The affine form of a sum of the key's points, which must lie in the group.
fn in_group<C: Curve>(sum: Projective<C>) -> Result<Affine<C>> {
    let outside = |_| Error::outside_group("prove", "the key is damaged or unsafe: it has a point outside the group");
    sum.to_affine().coordinates().map_or(Ok(Affine::identity()), |(x, y)| Affine::new(x, y).map_err(outside))
}

impl<E: Pairing> Prove for Prover<E> {
    fn prove(
        &self,
        witness: &Witness,
        mut pool: Option<&mut Pool>,
        meter: Meter<'_>,
    ) -> Result<(Proof, PublicSignals)> {
        let Key { verifier, beta, delta, a, b1, b2, c, h, .. } = &self.key;
        let signals = witness.signals::<E::Order>(self.curve, a.len)?;
        let (public, private) = signals[1..].split_at(a.len - 1 - c.len);
        let quotient = self.quotient(&signals, pool.as_deref_mut(), meter.part(QUOTIENT))?;
        let radix = Fp::<E::Order>::from_residue(narrow(&E::Order::FIELD.radix));
        let mut in_g1 = |points, scalars| self.sum(points, scalars, &mut pool, meter.part(IN_G1));
        let h = in_g1(h, &quotient)? * radix.square().inverse().unwrap_or_default();
        let (a, b1, c) = (in_g1(a, &signals)?, in_g1(b1, &signals)?, in_g1(c, private)?);
        let b2 = self.sum(b2, &signals, &mut pool, meter.part(1.0 - QUOTIENT - 4.0 * IN_G1))?;
        let blinding = random::<E::Order>()?;
        let (r, s) = (blinding[0], blinding[1]);
        let (a, b) = (a + verifier.alpha + *delta * r, b2 + verifier.beta + verifier.delta * s);
        let points = (in_group(a)?, in_group(b)?, in_group(c + h + a * s + (b1 + *beta) * r)?);
        if !verifier.accepts(public, points)? {
            let cause = "the witness does not satisfy the key's circuit: it is wrong or for another circuit, or the key is damaged";
            return Err(Error::argument("prove", cause));
        }
        Ok((Proof::new::<E>(self.curve, points), PublicSignals::from_signals(public)))
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new(self.curve, self.key.verifier.clone())
    }

    fn sizes(&self) -> [usize; 2] {
        [self.key.a.len, self.key.h.len]
    }
}
