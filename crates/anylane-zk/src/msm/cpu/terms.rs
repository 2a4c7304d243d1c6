//! Scalars as short signed integers, each beside the place of its point, and their signed digits.

use anylane_field::curve::glv::Endomorphism;
use anylane_field::curve::{Affine, Curve};
use anylane_field::limbs::{self, Array};
use anylane_field::{Fp, Modulus};

use super::entry::Entry;
use crate::msm::Membership;
use crate::wiped::Wiped;

/// The integers that stand for a scalar.
#[derive(Clone, Copy)]
pub(super) enum Recoding<C: Curve> {
    /// GLV's two of half its length, for the point and its image under the endomorphism.
    Halves(&'static Endomorphism<C>),
    /// The one nearest to zero.
    Centred,
    /// Its own, below the order. Only this is right outside the group.
    Canonical,
}

impl<C: Curve> Recoding<C> {
    pub fn new(membership: Membership) -> Self {
        match membership {
            Membership::Group => Endomorphism::get().map_or(Self::Centred, Self::Halves),
            Membership::Curve => Self::Canonical,
        }
    }

    /// The factor of an image's `x`.
    pub fn beta(self) -> Option<C::Base> {
        if let Self::Halves(endomorphism) = self { Some(endomorphism.beta) } else { None }
    }

    /// The stored points that stand for one: itself, and any image.
    pub fn images(self) -> usize {
        1 + usize::from(matches!(self, Self::Halves(_)))
    }

    /// The most bits that an integer has, with its sign.
    pub fn bits(self) -> usize {
        match self {
            Self::Halves(endomorphism) => endomorphism.bits,
            Self::Centred => C::Order::FIELD.bits,
            Self::Canonical => C::Order::FIELD.bits + 1,
        }
    }
}

/// Terms that are not zero.
pub(super) struct Terms {
    /// For each, the place of its point, below 2^31, and then its integer in two's complement.
    records: Wiped<u32>,
    record_len: usize,
    /// The bits that each integer fits in, with its sign.
    pub bits: usize,
}

impl Terms {
    fn new(most_bits: usize) -> Self {
        Self { records: Wiped(Vec::new()), record_len: 1 + most_bits.div_ceil(32), bits: 0 }
    }

    pub fn len(&self) -> usize {
        self.records.len() / self.record_len
    }

    #[inline(always)]
    fn push(&mut self, place: usize, integer: &[u64], bits: usize, capacity: usize) {
        if self.records.is_empty() {
            self.records.0.reserve_exact(capacity * self.record_len);
        }
        self.records.0.push(place as u32);
        self.records.0.extend((0..self.record_len - 1).map(|word| (integer[word / 2] >> (word % 2 * 32)) as u32));
        self.bits = self.bits.max(bits);
    }

    /// Visits the size of each term's digit for the `width` bits from `start` on, and its point `row` places further
    /// on with the digit's sign. Booth's digits need no carries: each rounds by the bit below it.
    #[inline(always)]
    pub fn digits(&self, start: usize, width: usize, row: usize, visit: &mut impl FnMut(usize, Entry)) {
        if start >= self.bits {
            return;
        }
        // The bit below the lowest is the top one of the place, which is zero.
        let (below, width) = (31 + start, width.min(self.bits - start));
        let word = (below / 32).min(self.record_len - 2);
        let (up, down) = (63 - width - (below - 32 * word), 63 - width);
        for record in self.records.chunks_exact(self.record_len) {
            let pair = u64::from(record[word]) | u64::from(record[word + 1]) << 32;
            let digit = (((pair << up) as i64 >> down) + 1) >> 1;
            visit(digit.unsigned_abs() as usize, Entry::new(record[0] + row as u32, digit < 0));
        }
    }
}

/// The terms of some neighbouring scalars: those of one word, which most windows skip, and the rest.
pub(super) struct Chunk(pub [Terms; 2]);

impl Chunk {
    /// The terms of the points from number `first` on, each of which is stored as `rows` multiples, and then as many
    /// of its image. `points` has one of them, or the point itself, every so many places.
    ///
    /// It also gives the indices of the scalars that need only their point, and of those that need its image.
    pub fn new<C: Curve>(
        recoding: Recoding<C>,
        scalars: &[Fp<C::Order>],
        points: &[Affine<C>],
        first: usize,
        rows: usize,
    ) -> (Self, [Vec<u32>; 2]) {
        let images = recoding.images();
        let mut lists = [32, recoding.bits()].map(Terms::new);
        let mut used = [(); 2].map(|()| Vec::with_capacity(scalars.len()));
        for (index, (scalar, point)) in
            scalars.iter().zip(points.iter().step_by(points.len() / scalars.len())).enumerate()
        {
            if scalar.is_zero() || point.is_identity() {
                continue;
            }
            let small = |value: u64| Array::from_fn(|limb| if limb == 0 { value } else { 0 });
            let halves = match recoding {
                _ if *scalar == Fp::ONE => [small(1), small(0)],
                Recoding::Halves(endomorphism) => endomorphism.split(&scalar.to_limbs()),
                Recoding::Centred => [centred(*scalar), small(0)],
                Recoding::Canonical => {
                    // The sign may need a limb more.
                    let (mut integer, len) = ([0; limbs::MOST_LIMBS + 1], C::Order::FIELD.len);
                    integer[..len].copy_from_slice(scalar.to_limbs().as_ref());
                    let bits = signed_bits(&integer[..=len]);
                    lists[usize::from(bits > 32)].push((first + index) * rows, &integer, bits, scalars.len() - index);
                    used[0].push(index as u32);
                    continue;
                }
            };
            let bits = halves.map(|half| signed_bits(half.as_ref()));
            for half in 0..images {
                if bits[half] > 0 {
                    let place = ((first + index) * images + half) * rows;
                    let list = &mut lists[usize::from(bits[half] > 32)];
                    list.push(place, halves[half].as_ref(), bits[half], (scalars.len() - index) * images);
                }
            }
            used[usize::from(bits[1] > 0)].push(index as u32);
        }
        lists.iter_mut().for_each(|list| list.records.0.shrink_to_fit());
        (Self(lists), used)
    }
}

/// The integer nearest to zero that stands for `scalar`, in two's complement.
fn centred<M: Modulus>(scalar: Fp<M>) -> M::Limbs {
    let mut integer = scalar.to_limbs();
    if limbs::is_below(&const { limbs::shift_right(&M::FIELD.modulus, 1) }[..M::Limbs::LEN], integer.as_ref()) {
        limbs::subtract(integer.as_mut(), &M::FIELD.modulus);
    }
    integer
}

/// The bits of an integer in two's complement, with its sign; none for zero.
#[inline(always)]
fn signed_bits(integer: &[u64]) -> usize {
    let sign = (integer[integer.len() - 1] as i64 >> 63) as u64;
    match integer.iter().rposition(|&limb| limb != sign) {
        Some(top) => 64 * top + 65 - (integer[top] ^ sign).leading_zeros() as usize,
        None => sign as usize & 1,
    }
}
