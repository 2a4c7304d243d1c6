//! The CPU's sort. Passes from the highest digit down cut the keys into buckets that fit the cache. A bucket is sorted
//! from its lowest digit up, by only so many of its top bits that ties are rare; those are then sorted on their own.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::{BitXor, Not, Range};

use anylane_core::Result;
use anylane_core::memory::{vec_with_capacity, zeroed_vec};
use anylane_core::simd::prefetch;
use anylane_runtime::internal::{Argument, Threads};
use anylane_runtime::{Session, watch};

use super::Order;
use crate::host;
use crate::tiles::check_count;

/// Fewer items are sorted by insertion.
const FEW: usize = 24;
/// A bucket of more bytes is cut again, into those of about [`BUCKET_BYTES`], which fit the nearest cache twice.
const CACHED_BYTES: usize = 256 << 10;
const BUCKET_BYTES: usize = 16 << 10;
/// More bits in a digit would make more streams of writes than the caches hold.
const WIDEST_DIGIT: u32 = 11;
const WIDEST_COLD_DIGIT: u32 = 8;
/// A bucket is sorted by this many more bits than its length has.
const SPARE_BITS: u32 = 6;

trait Key: Copy + Ord + Default + Send + Sync + Into<u64> + BitXor<Output = Self> + Not<Output = Self> {
    const SIGN: Self;
}

macro_rules! keys {
    ($($key:ty),*) => { $(impl Key for $key { const SIGN: Self = 1 << (Self::BITS - 1); })* };
}
keys!(u8, u16, u32, u64);

/// A payload, which may have padding.
type Bytes<const N: usize> = [MaybeUninit<u8>; N];

/// Keys, and as many payloads of `N` bytes.
struct Items<'a, K, const N: usize>(&'a mut [K], &'a mut [Bytes<N>]);

/// Where items are scattered to, perhaps by several threads at once.
#[derive(Clone, Copy)]
struct Target<K, const N: usize>(*mut K, *mut Bytes<N>);

// SAFETY: it is only addresses; whoever writes through them answers for that.
unsafe impl<K, const N: usize> Sync for Target<K, N> {}

/// The bits of `key - least` from `shift` on, under `mask`.
#[derive(Clone, Copy)]
struct Digit {
    least: u64,
    shift: u32,
    mask: usize,
}

impl Digit {
    #[inline(always)]
    fn of<K: Key>(self, key: K) -> usize {
        ((key.into() - self.least) >> self.shift) as usize & self.mask
    }

    fn count<K: Key>(self, keys: &[K], counts: &mut Vec<usize>) {
        counts.clear();
        counts.resize(self.mask + 1, 0);
        let counts = &mut counts[..=self.mask];
        keys.iter().for_each(|&key| counts[self.of(key)] += 1);
    }

    /// Moves each item to the next of its digit's `places`. If those are not in the cache, it asks for each next line.
    ///
    /// # Safety
    /// The target has those places, and nothing else uses them.
    unsafe fn scatter<K: Key, const N: usize, const IS_COLD: bool>(
        self,
        keys: &[K],
        payloads: &[Bytes<N>],
        places: &mut [usize],
        target: Target<K, N>,
    ) {
        let places = &mut places[..=self.mask];
        for (&key, &payload) in keys.iter().zip(payloads) {
            let place = &mut places[self.of(key)];
            // SAFETY: the caller vouches for it.
            unsafe {
                target.0.add(*place).write(key);
                target.1.add(*place).write(payload);
            }
            if IS_COLD {
                prefetch(target.0.wrapping_add(*place).wrapping_byte_add(64));
                (N > 0).then(|| prefetch(target.1.wrapping_add(*place).wrapping_byte_add(64)));
            }
            *place += 1;
        }
    }
}

/// Counts two digits of one width at once, one table after the other.
fn count_two<K: Key>([first, second]: [Digit; 2], keys: &[K], counts: &mut Vec<usize>) {
    counts.clear();
    counts.resize(2 * (first.mask + 1), 0);
    let (low, high) = counts.split_at_mut(first.mask + 1);
    let (low, high) = (&mut low[..=first.mask], &mut high[..=second.mask]);
    for &key in keys {
        low[first.of(key)] += 1;
        high[second.of(key)] += 1;
    }
}

impl<K: Key, const N: usize> Items<'_, K, N> {
    fn part(&mut self, range: Range<usize>) -> Items<'_, K, N> {
        Items(&mut self.0[range.clone()], &mut self.1[range])
    }

    /// Takes the first so many.
    fn split_off(&mut self, len: usize) -> Self {
        Self(self.0.split_off_mut(..len).unwrap_or_default(), self.1.split_off_mut(..len).unwrap_or_default())
    }

    fn target(&mut self) -> Target<K, N> {
        Target(self.0.as_mut_ptr(), self.1.as_mut_ptr())
    }

    fn copy_to(&self, other: &mut Items<'_, K, N>) {
        other.0.copy_from_slice(self.0);
        other.1.copy_from_slice(self.1);
    }

    fn insertion_sort(&mut self) {
        for next in 1..self.0.len() {
            let (key, payload, mut place) = (self.0[next], self.1[next], next);
            while place > 0 && self.0[place - 1] > key {
                (self.0[place], self.1[place], place) = (self.0[place - 1], self.1[place - 1], place - 1);
            }
            (self.0[place], self.1[place]) = (key, payload);
        }
    }
}

/// The least key, and the bits of the distance from that to the greatest.
fn span<K: Key>(keys: &[K]) -> (u64, u32) {
    let widen = |(least, most): (K, K), (low, high): (K, K)| (least.min(low), most.max(high));
    let (rounds, rest) = keys.as_chunks::<4>();
    let chains = rounds.iter().fold([(keys[0], keys[0]); 4], |chains, round| {
        std::array::from_fn(|at| widen(chains[at], (round[at], round[at])))
    });
    let (least, most) = chains.into_iter().chain(rest.iter().map(|&key| (key, key))).fold(chains[0], widen);
    (least.into(), u64::BITS - (most.into() - least.into()).leading_zeros())
}

/// Sorts `items`, which are few enough for the cache, through as many `spare` ones. The result is copied to `target`, or
/// else left in their place.
fn sort_cached<'a, K: Key, const N: usize>(
    mut items: Items<'a, K, N>,
    mut spare: Items<'a, K, N>,
    target: Option<Items<'_, K, N>>,
    places: &mut Vec<usize>,
) {
    let (len, mut has_moved) = (items.0.len(), false);
    if len <= FEW {
        items.insertion_sort();
    } else {
        let (least, bits) = span(items.0);
        let (wanted, widest) = (bits.min(len.ilog2() + SPARE_BITS), WIDEST_DIGIT.min(len.ilog2() + 1));
        let passes = wanted.div_ceil(widest);
        let width = if bits <= passes * widest { bits } else { wanted }.div_ceil(passes.max(1));
        let unsorted_bits = bits.saturating_sub(passes * width);
        let digit = |pass: u32| Digit { least, shift: (unsorted_bits + pass * width).min(63), mask: (1 << width) - 1 };
        for pass in 0..passes {
            if pass.is_multiple_of(2) {
                count_two([digit(pass), digit(pass + 1)], items.0, places);
            }
            let (digit, places) = (digit(pass), &mut places[(pass as usize % 2) << width..][..1 << width]);
            places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
            // SAFETY: the places are those of these keys' counts, and the spare items are as many.
            unsafe { digit.scatter::<K, N, false>(items.0, items.1, places, spare.target()) };
            (items, spare, has_moved) = (spare, items, !has_moved);
        }
        let (prefix, mut next) = (Digit { least, shift: unsorted_bits, mask: usize::MAX }, 0);
        while let Some(at) =
            (unsorted_bits > 0).then(|| items.0[next..].windows(2).position(|pair| pair[0] > pair[1])).flatten()
        {
            let is_tied = |&&key: &&K| prefix.of(key) == prefix.of(items.0[next + at]);
            let (before, after) = items.0.split_at(next + at);
            let tie = before.len() - before.iter().rev().take_while(is_tied).count()
                ..before.len() + after.iter().take_while(is_tied).count();
            next = tie.end;
            sort_cached(items.part(tie.clone()), spare.part(tie), None, places);
        }
    }
    match target {
        Some(mut target) => items.copy_to(&mut target),
        None if has_moved => items.copy_to(&mut spare),
        None => {}
    }
}

/// Room for so many items.
fn room<K: Key, const N: usize>(len: usize) -> Result<(Vec<K>, Vec<Bytes<N>>)> {
    let mut payloads = vec_with_capacity(len)?;
    // SAFETY: there is room for the payloads, which need not be initialised; and zero is a key.
    unsafe {
        payloads.set_len(len);
        Ok((zeroed_vec(len)?, payloads))
    }
}

/// Sorts any number of `items`, through as many `spare` ones. The result is in those if it `moves`.
fn sort_items<'a, K: Key, const N: usize>(
    threads: Threads<'_>,
    mut items: Items<'a, K, N>,
    mut spare: Items<'a, K, N>,
    moves: bool,
) -> Result<()> {
    let (len, bytes) = (items.0.len(), items.0.len() * (size_of::<K>() + N));
    if bytes <= CACHED_BYTES {
        // Scattered writes to the spare items would miss the cache, which the allocator's last block does not.
        let (mut keys, mut payloads) = room(len)?;
        sort_cached(items, Items(&mut keys, &mut payloads), moves.then_some(spare), &mut Vec::new());
        return Ok(());
    } else if items.0.is_sorted() {
        moves.then(|| items.copy_to(&mut spare));
        return Ok(());
    }
    let (least, bits) = span(items.0);
    let width = (bytes / BUCKET_BYTES).ilog2().min(WIDEST_COLD_DIGIT).min(bits);
    let (digit, chunk_len) = (
        Digit { least, shift: bits - width, mask: (1 << width) - 1 },
        len.div_ceil(threads.count().min(bytes / CACHED_BYTES)),
    );
    let count = |keys| {
        let mut counts = Vec::new();
        digit.count(keys, &mut counts);
        Ok(counts)
    };
    // Nothing is cancelled between the first move and the last, so no key is ever lost.
    let mut places = threads.map(items.0.chunks(chunk_len), count)?;
    let (mut sizes, mut start) = (Vec::new(), 0);
    for value in 0..=digit.mask {
        let first = start;
        places.iter_mut().for_each(|places| start += std::mem::replace(&mut places[value], start));
        sizes.push(start - first);
    }
    let (target, chunks) = (&spare.target(), items.0.chunks(chunk_len).zip(items.1.chunks(chunk_len)));
    threads.map(chunks.zip(places), |((keys, payloads), mut places)| {
        // SAFETY: each chunk has places of its own, from the counts of its keys.
        unsafe { digit.scatter::<K, N, true>(keys, payloads, &mut places, *target) };
        Ok(())
    })?;
    let buckets = sizes.into_iter().filter(|&size| size > 0).map(|size| (spare.split_off(size), items.split_off(size)));
    threads.map(buckets, |(bucket, spare)| sort_items(threads, bucket, spare, !moves)).map(drop)
}

/// Turns keys into unsigned integers of their order, or if it `undoes` that, back.
fn flip<K: Key>(keys: &mut [K], order: Order, undoes: bool) {
    match order {
        Order::Unsigned => {}
        Order::Signed => keys.iter_mut().for_each(|key| *key = *key ^ K::SIGN),
        Order::Float => {
            keys.iter_mut().for_each(|key| *key = if (*key >= K::SIGN) != undoes { !*key } else { *key ^ K::SIGN })
        }
    }
}

fn sort_with<K: Key, const N: usize>(
    threads: Threads<'_>,
    order: Order,
    keys: &mut [K],
    payloads: &mut [Bytes<N>],
) -> Result<()> {
    let (mut spare_keys, mut spare_payloads) = room(keys.len())?;
    watch::poll()?;
    flip(keys, order, false);
    let sorted = watch::unwatched(|| {
        sort_items(threads, Items(keys, payloads), Items(&mut spare_keys, &mut spare_payloads), false)
    });
    flip(keys, order, true);
    sorted
}

/// `payloads` is the bytes of as many as there are keys, or none.
fn sort_keys<K: Key>(
    threads: Threads<'_>,
    order: Order,
    keys: &mut [K],
    payloads: &mut [MaybeUninit<u8>],
) -> Result<()> {
    match payloads.len() / keys.len() {
        0 => sort_with::<K, 0>(threads, order, keys, &mut vec![[]; keys.len()]),
        4 => sort_with::<K, 4>(threads, order, keys, payloads.as_chunks_mut().0),
        8 => sort_with::<K, 8>(threads, order, keys, payloads.as_chunks_mut().0),
        // Any other size is moved once, after its indices.
        size => {
            check_count(keys.len())?;
            let (mut indices, mut originals) = (vec_with_capacity(keys.len())?, vec_with_capacity(payloads.len())?);
            indices.extend((0..keys.len() as u32).map(|index| index.to_ne_bytes().map(MaybeUninit::new)));
            originals.extend_from_slice(payloads);
            sort_with::<K, 4>(threads, order, keys, &mut indices)?;
            for (payload, index) in payloads.chunks_exact_mut(size).zip(indices) {
                // SAFETY: the indices were initialised, and have only been moved.
                let index = u32::from_ne_bytes(index.map(|byte| unsafe { byte.assume_init() }));
                payload.copy_from_slice(&originals[index as usize * size..][..size]);
            }
            Ok(())
        }
    }
}

pub(super) fn sort(
    session: &Session,
    order: Order,
    keys: &mut Argument<'_>,
    payloads: Option<&mut Argument<'_>>,
) -> Result<()> {
    fn typed<K: Key>(
        session: &Session,
        order: Order,
        keys: &mut Argument<'_>,
        payloads: Option<&mut Argument<'_>>,
    ) -> Result<()> {
        // SAFETY: a key has the width of `K`, and each key and each payload is left as some one was.
        let (keys, payloads) = unsafe {
            (host::slice_mut::<K>(keys), payloads.map(|payloads| host::slice_mut(payloads)).unwrap_or_default())
        };
        host::run(session, |cores| sort_keys(cores.threads(), order, keys, payloads))
    }
    [typed::<u8>, typed::<u16>, typed::<u32>, typed::<u64>][keys.layout().size.ilog2() as usize](
        session, order, keys, payloads,
    )
}
