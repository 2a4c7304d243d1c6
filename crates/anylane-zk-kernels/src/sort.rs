//! The first half of an MSM: signed-digit recoding of the scalars, and a counting sort of the points by bucket.

use anylane_field::{Fp, Modulus};
use anylane_kernel::lang::{Group, Input, Output, Residue, Seq, Val, select, when};
use anylane_macros::Struct;

/// The invocations in a workgroup.
pub const GROUP: usize = 256;

/// The bit of [`Entry::point`] that says to subtract the point.
pub const NEGATIVE: u32 = 1 << 31;

/// A point that is to be added to a bucket.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub struct Entry {
    /// The bucket's index.
    pub bucket: u32,
    /// The point's index, and [`NEGATIVE`].
    pub point: u32,
}

/// How a run of scalars is cut.
///
/// A digit `d` that is not zero goes to bucket `|d| - 1` of a set of `2^(width - 1)`. Window `w` has set `w % sets`,
/// and takes its point from copy `w / sets`, which is the point times `2^(width * sets)` that many times over.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub struct Cut {
    /// The bits in a window, from 2 to 30.
    pub width: u32,
    /// The windows, which cover one more bit than a scalar has.
    pub windows: u32,
    /// The sets of buckets for one vector of scalars.
    pub sets: u32,
    /// The first bucket of this vector.
    pub first_bucket: u32,
    /// The first scalar; all from it on are cut.
    pub first_scalar: u32,
    /// Its point.
    pub first_point: u32,
    /// The distance between the copies of a point.
    pub stride: u32,
}

/// Calls `visit` for each digit of this invocation's scalar but the zeros.
fn for_each_digit<M: Modulus>(cut: Val<Cut>, group: Group, scalars: Input<Fp<M>>, visit: impl Fn(EntryFields)) {
    let index = group.global_index();
    when((cut.first_scalar + index).lt(scalars.len()), || {
        let (size, half) = (1u32 << cut.width, 1u32 << (cut.width - 1));
        let scalar = Val::<Fp<M>>::from_words(&scalars.read(cut.first_scalar + index).to_words());
        let windows = Seq::range(0u32, cut.windows).limit(M::FIELD.bits as u32 / 2 + 1);
        windows.fold((scalar, 0u32), |(rest, carry), window| {
            // The words move down as they are used, so that nothing is indexed.
            let mut words = rest.words();
            let value = (words[0] & (size - 1)) + carry;
            let negative = value.gt(half);
            let magnitude = select(negative, size - value, value);
            when(magnitude.ne(0), || {
                let bucket = cut.first_bucket + window % cut.sets * half + magnitude - 1;
                let point = cut.first_point + window / cut.sets * cut.stride + index;
                visit(EntryFields { bucket, point: point | select(negative, NEGATIVE, 0u32) });
            });
            words.push(Val::zero());
            let shifted = words.windows(2).map(|pair| pair[0] >> cut.width | pair[1] << (32 - cut.width));
            (Val::<Fp<M>>::from_words(&shifted.collect::<Vec<_>>()), negative.cast::<u32>())
        });
    });
}

/// Counts the entries of each bucket. An invocation takes a scalar.
pub fn count<M: Modulus>(cut: Val<Cut>, group: Group, (scalars, counts): (Input<Fp<M>>, Output<u32>)) {
    for_each_digit(cut, group, scalars, |entry| {
        counts.fetch_add(entry.bucket, 1);
    });
}

/// Replaces each count by the start of as many places, and adds it to `total`. Buckets need only lie together, in
/// any order, so no scan is needed. An invocation takes a bucket.
pub fn reserve(_: Val<()>, group: Group, (counts, total): (Output<u32>, Output<u32>)) {
    let (index, shared) = (group.global_index(), group.shared::<u32>(1));
    let offset = shared.fetch_add(0u32, counts.read_or_zero(index));
    group.barrier();
    when(group.local_index().eq(0), || shared.write(0u32, total.fetch_add(0u32, shared.read(0u32))));
    group.barrier();
    when(index.lt(counts.len()), || counts.write(index, shared.read(0u32) + offset));
}

/// Puts each entry in the next place of its bucket. An invocation takes a scalar.
pub fn place<M: Modulus>(
    cut: Val<Cut>,
    group: Group,
    (scalars, next, entries): (Input<Fp<M>>, Output<u32>, Output<Entry>),
) {
    for_each_digit(cut, group, scalars, |entry| entries.write(next.fetch_add(entry.bucket, 1), entry));
}
