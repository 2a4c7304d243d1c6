//! The device body of the NTT: passes of many stages, each in place through workgroup memory.

use std::ops::Range;

use anylane_core::Result;
use anylane_kernel::lang::{Group, Input, Output, Seq, Val, when};
use anylane_macros::Struct;
use anylane_runtime::internal::{Part, cached, part_mut};
use anylane_runtime::values::Bound;
use anylane_runtime::{Buffer, Kernel, Session};

use super::Domain;
use crate::network::butterfly;
use crate::words::traced::Traced;
use crate::words::{Factor, Prime, Ring, Word};

pub(crate) const GROUP: usize = 256;
/// A tile of `u64` then takes 16 KiB, which every device has.
const LOG_TILE: u32 = 11;

/// The modulus, its inverse, and the radix as a factor.
pub(crate) type Constants<W> = [W; 4];

/// Polynomials end to end. Number `i` has the prime at `first + (i + offset) % count`.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Layout {
    pub log_len: u32,
    pub entries: u32,
    pub first: u32,
    pub offset: u32,
    pub count: u32,
}

impl Layout {
    /// The workgroups that have an invocation for each entry.
    pub fn groups(self) -> usize {
        (self.entries as usize).div_ceil(GROUP)
    }
}

fn prime_of(layout: Val<Layout>, entry: Val<u32>) -> Val<u32> {
    layout.first + ((entry >> layout.log_len) + layout.offset) % layout.count
}

/// The arithmetic of a prime, and the factor `R`, which undoes the division in Montgomery's product.
pub(crate) fn ring_of<W: Word>(primes: Input<Constants<W>>, prime: Val<u32>) -> (Ring<Traced<W>>, Factor<Val<W>>) {
    let [modulus, inverse, value, quotient] = primes.read(prime).to_array();
    (Ring::traced(modulus, inverse), [value, quotient])
}

/// Gives `visit` the entry of this invocation, if there is one, and the index of its prime.
pub(crate) fn for_own_entry(layout: Val<Layout>, group: Group, visit: impl Fn(Val<u32>, Val<u32>)) {
    let entry = group.global_index();
    when(entry.lt(layout.entries), || visit(entry, prime_of(layout, entry)));
}

#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Pass {
    layout: Layout,
    /// The depth of its first blocks in the tree.
    depth: u32,
    stages: u32,
}

type PassOperands<W> = (Output<W>, Input<Constants<W>>, Input<Factor<W>>);
type EntryKernel<Out, W> = Kernel<(Output<Out>, Input<W>, Input<Constants<W>>), Source>;

#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Source {
    layout: Layout,
    /// The entries that the input's binding has before its first polynomial.
    lead: u32,
}

/// A workgroup takes as many neighbouring columns as fill its tile, each of `2^stages` evenly spaced entries of a block.
fn pass<W: Word>(is_inverse: bool, pass: Val<Pass>, group: Group, (values, primes, twiddles): PassOperands<W>) {
    let (tile, layout, mask) = (group.shared::<W>(1 << LOG_TILE), pass.layout, |bits: Val<u32>| (1u32 << bits) - 1);
    let (log_stride, log_columns) = (layout.log_len - pass.depth - pass.stages, LOG_TILE - pass.stages);
    // The tile has the entries in the order of memory.
    let log_near = log_stride.min(log_columns);
    let entry_of = |slot: Val<u32>| {
        let column =
            (group.index() << log_columns) + (slot >> (log_near + pass.stages) << log_near) + (slot & mask(log_near));
        let row = slot >> log_near & mask(pass.stages);
        (((column >> log_stride << pass.stages) + row) << log_stride) + (column & mask(log_stride))
    };
    let for_each = |count: u32, slot_of: &dyn Fn(Val<u32>) -> Val<u32>, visit: &dyn Fn(Val<u32>, Val<u32>)| {
        Seq::range(0u32, count / group.size()).for_each(|step| {
            let slot = slot_of(step * group.size() + group.local_index());
            when(entry_of(slot).lt(layout.entries), || visit(slot, entry_of(slot)));
        });
    };

    for_each(1 << LOG_TILE, &|slot| slot, &|slot, entry| tile.write(slot, values.read(entry)));
    group.barrier();
    Seq::range(0u32, pass.stages).limit(LOG_TILE).for_each(|step| {
        let stage = if is_inverse { pass.stages - 1 - step } else { step };
        let log_distance = log_near + pass.stages - 1 - stage;
        for_each(1 << (LOG_TILE - 1), &|pair| 2 * pair - (pair & mask(log_distance)), &|slot, entry| {
            let (prime, partner) = (prime_of(layout, entry), slot + (1u32 << log_distance));
            let node =
                ((1u32 << layout.log_len) + (entry & mask(layout.log_len))) >> (layout.log_len - pass.depth - stage);
            let twiddle = twiddles.read((prime << layout.log_len) + node).to_array();
            let ring = ring_of(primes, prime).0;
            let [x, y] = butterfly(ring, is_inverse, [tile.read(slot), tile.read(partner)], twiddle, false);
            tile.write(slot, x);
            tile.write(partner, y);
        });
        group.barrier();
    });
    for_each(1 << LOG_TILE, &|slot| slot, &|slot, entry| {
        let (prime, value) = (prime_of(layout, entry), tile.read(slot));
        let ring = ring_of(primes, prime).0;
        let is_last_sum = pass.depth.eq(0) & (entry >> (layout.log_len - 1) & 1).eq(0);
        let divided = || ring.mul_factor(value, twiddles.read(prime << layout.log_len).to_array());
        let value = if is_inverse { when(is_last_sum, divided).otherwise(|| value) } else { ring.reduce_to_2q(value) };
        values.write(entry, ring.reduce(value));
    });
}

pub(crate) fn pass_kernel<W: Word>(is_inverse: bool) -> Kernel<PassOperands<W>, Pass> {
    let body = |config, group, operands| pass(is_inverse, config, group, operands);
    cached(&("ntt", W::BITS, is_inverse), || Kernel::with_config(GROUP, body))
}

pub(crate) fn multiply_kernel<W: Word>() -> EntryKernel<W, W> {
    cached(&("ntt-multiply", W::BITS), || {
        EntryKernel::<W, W>::with_config(GROUP, |source, group, (values, other, primes)| {
            for_own_entry(source.layout, group, |entry, prime| {
                let (ring, radix) = ring_of(primes, prime);
                let product = ring.product(values.read(entry), other.read(source.lead + entry));
                values.write(entry, ring.mul_reduced(product, radix));
            });
        })
    })
}

fn copy_kernel<W: Word>() -> EntryKernel<W, W> {
    cached(&("ntt-copy", W::BITS), || {
        EntryKernel::<W, W>::with_config(GROUP, |source, group, (values, other, _)| {
            for_own_entry(source.layout, group, |entry, _| values.write(entry, other.read(source.lead + entry)));
        })
    })
}

fn check_kernel<W: Word>() -> EntryKernel<u32, W> {
    cached(&("ntt-check", W::BITS), || {
        EntryKernel::<u32, W>::with_config(GROUP, |source, group, (first, values, primes)| {
            for_own_entry(source.layout, group, |entry, prime| {
                let value = values.read(source.lead + entry);
                when(value.ge(ring_of(primes, prime).0.modulus), || first.fetch_min(0, entry));
            });
        })
    })
}

/// The tables of some primes, on the device.
pub(crate) struct Plans<W> {
    log_len: u32,
    pub primes: Buffer<Constants<W>>,
    twiddles: [Buffer<Factor<W>>; 2],
}

impl<W: Word> Plans<W> {
    pub fn new(session: &Session, domains: &[Domain]) -> Result<Self> {
        let constants = |domain: &Domain| {
            let prime = Prime::<W>::plain(domain.modulus);
            let [value, quotient] = prime.factor(prime.radix());
            [W::low_bits_of(prime.modulus), prime.inverse, value, quotient]
        };
        let table = |is_inverse| {
            let of_one = |domain: &Domain| {
                let prime = Prime::plain(domain.modulus);
                domain.scaled_twiddles(is_inverse).into_iter().map(move |twiddle| prime.factor(twiddle))
            };
            Buffer::from_slice(session, &domains.iter().flat_map(of_one).collect::<Vec<_>>())
        };
        Ok(Self {
            log_len: domains[0].len.ilog2(),
            primes: Buffer::from_slice(session, &domains.iter().map(constants).collect::<Vec<_>>())?,
            twiddles: [table(false)?, table(true)?],
        })
    }

    pub fn session(&self) -> &Session {
        self.primes.session()
    }

    /// The entries in `range` of polynomials that take `primes` in turn.
    pub fn layout(&self, range: &Range<usize>, primes: &Range<usize>) -> Layout {
        let offset = (range.start >> self.log_len) % primes.len();
        let [entries, first, offset, count] = [range.len(), primes.start, offset, primes.len()].map(|n| n as u32);
        Layout { log_len: self.log_len, entries, first, offset, count }
    }

    pub fn transform(&self, values: &mut Buffer<W>, start: usize, layout: Layout, is_inverse: bool) -> Result<()> {
        let range = start..start + layout.entries as usize;
        let (direction, outer) = (usize::from(is_inverse), self.log_len.saturating_sub(LOG_TILE));
        let mut passes = [(0, outer), (outer, self.log_len - outer)];
        passes.rotate_left(direction);
        for (depth, stages) in passes.into_iter().filter(|&(_, stages)| stages > 0) {
            let operands = (part_mut(values, range.clone()), &self.primes, &self.twiddles[direction]);
            let groups = range.len().div_ceil(1 << LOG_TILE);
            pass_kernel(is_inverse).launch_with(self.session(), groups, operands, &Pass { layout, depth, stages })?;
        }
        Ok(())
    }

    pub fn multiply(&self, values: Part<&mut Buffer<W>>, other: &Bound<'_, W>, layout: Layout) -> Result<()> {
        let (operands, source) = ((values, other.part(), &self.primes), Source { layout, lead: other.lead });
        multiply_kernel::<W>().launch_with(self.session(), layout.groups(), operands, &source)
    }

    /// A transformed copy.
    pub fn transformed(&self, values: &Bound<'_, W>, layout: Layout, is_inverse: bool) -> Result<Buffer<W>> {
        let mut copy = Buffer::zeros(self.session(), layout.entries as usize)?;
        let (operands, source) = ((&mut copy, values.part(), &self.primes), Source { layout, lead: values.lead });
        copy_kernel::<W>().launch_with(self.session(), layout.groups(), operands, &source)?;
        self.transform(&mut copy, 0, layout, is_inverse).map(|()| copy)
    }

    /// The place of the first entry that is not below its modulus. It waits for the device.
    pub fn first_unreduced(&self, values: &Bound<'_, W>, layout: Layout) -> Result<Option<usize>> {
        let mut first = [u32::MAX];
        let (operands, source) = ((&mut first, values.part(), &self.primes), Source { layout, lead: values.lead });
        check_kernel::<W>().launch_with(self.session(), layout.groups(), operands, &source)?;
        Ok((first[0] != u32::MAX).then_some(first[0] as usize))
    }
}
