//! The device body of the NTT: passes of many stages, each in place through workgroup memory.

use std::ops::Range;

use anylane_core::Result;
use anylane_kernel::lang::{Group, Input, Output, Seq, Val, when};
use anylane_macros::Struct;
use anylane_runtime::internal::{cached, part_mut};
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

/// Polynomials end to end. That at `row` has the prime at `first + (row + turn) % count`.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Rows {
    pub log_len: u32,
    pub entries: u32,
    pub first: u32,
    pub turn: u32,
    pub count: u32,
}

pub(crate) fn prime_of(rows: Val<Rows>, entry: Val<u32>) -> Val<u32> {
    rows.first + ((entry >> rows.log_len) + rows.turn) % rows.count
}

/// The arithmetic of a prime, and what turns one of its `product`s into a plain one.
pub(crate) fn ring_of<W: Word>(primes: Input<Constants<W>>, prime: Val<u32>) -> (Ring<Traced<W>>, Factor<Val<W>>) {
    let [modulus, inverse, value, quotient] = primes.read(prime).to_array();
    (Ring::traced(modulus, inverse), [value, quotient])
}

/// Gives `visit` the entry of this invocation, if there is one, and the index of its prime.
pub(crate) fn for_own_entry(rows: Val<Rows>, group: Group, visit: impl Fn(Val<u32>, Val<u32>)) {
    let entry = group.global_index();
    when(entry.lt(rows.entries), || visit(entry, prime_of(rows, entry)));
}

#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Pass {
    rows: Rows,
    /// The depth of its first blocks in the tree.
    depth: u32,
    stages: u32,
}

type PassOperands<W> = (Output<W>, Input<Constants<W>>, Input<Factor<W>>);
type WithOther<W> = Kernel<(Output<W>, Input<W>, Input<Constants<W>>), Beside>;

#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Beside {
    rows: Rows,
    /// The entries of the other operand that come before those that count.
    lead: u32,
}

/// A workgroup takes as many neighbouring columns as fill its tile, each of `2^stages` evenly spaced entries of a block.
fn pass<W: Word>(is_inverse: bool, pass: Val<Pass>, group: Group, (values, primes, twiddles): PassOperands<W>) {
    let (tile, rows, mask) = (group.shared::<W>(1 << LOG_TILE), pass.rows, |bits: Val<u32>| (1u32 << bits) - 1);
    let (log_stride, log_columns) = (rows.log_len - pass.depth - pass.stages, LOG_TILE - pass.stages);
    // The tile has the entries in the order of memory.
    let log_near = log_stride.min(log_columns);
    let entry_of = |slot: Val<u32>| {
        let column =
            (group.index() << log_columns) + (slot >> (log_near + pass.stages) << log_near) + (slot & mask(log_near));
        let row = slot >> log_near & mask(pass.stages);
        (((column >> log_stride << pass.stages) + row) << log_stride) + (column & mask(log_stride))
    };
    let for_each = |count: u32, slot_of: &dyn Fn(Val<u32>) -> Val<u32>, visit: &dyn Fn(Val<u32>, Val<u32>)| {
        Seq::range(0u32, count / group.size()).for_each(|turn| {
            let slot = slot_of(turn * group.size() + group.local_index());
            when(entry_of(slot).lt(rows.entries), || visit(slot, entry_of(slot)));
        });
    };

    for_each(1 << LOG_TILE, &|slot| slot, &|slot, entry| tile.write(slot, values.read(entry)));
    group.barrier();
    Seq::range(0u32, pass.stages).limit(LOG_TILE).for_each(|turn| {
        let stage = if is_inverse { pass.stages - 1 - turn } else { turn };
        let log_distance = log_near + pass.stages - 1 - stage;
        for_each(1 << (LOG_TILE - 1), &|pair| 2 * pair - (pair & mask(log_distance)), &|slot, entry| {
            let (prime, partner) = (prime_of(rows, entry), slot + (1u32 << log_distance));
            let node = ((1u32 << rows.log_len) + (entry & mask(rows.log_len))) >> (rows.log_len - pass.depth - stage);
            let twiddle = twiddles.read((prime << rows.log_len) + node).to_array();
            let [x, y] =
                butterfly(ring_of(primes, prime).0, is_inverse, [tile.read(slot), tile.read(partner)], twiddle, false);
            tile.write(slot, x);
            tile.write(partner, y);
        });
        group.barrier();
    });
    for_each(1 << LOG_TILE, &|slot| slot, &|slot, entry| {
        let (prime, value) = (prime_of(rows, entry), tile.read(slot));
        let ring = ring_of(primes, prime).0;
        let is_last_sum = pass.depth.eq(0) & (entry >> (rows.log_len - 1) & 1).eq(0);
        let share = || ring.scale(value, twiddles.read(prime << rows.log_len).to_array());
        values.write(
            entry,
            ring.reduce(if is_inverse { when(is_last_sum, share).otherwise(|| value) } else { ring.fold(value) }),
        );
    });
}

pub(crate) fn pass_kernel<W: Word>(is_inverse: bool) -> Kernel<PassOperands<W>, Pass> {
    let body = |config, group, operands| pass(is_inverse, config, group, operands);
    cached(&("ntt", W::BITS, is_inverse), || Kernel::with_config(GROUP, body))
}

pub(crate) fn multiply_kernel<W: Word>() -> WithOther<W> {
    cached(&("ntt-multiply", W::BITS), || {
        WithOther::<W>::with_config(GROUP, |job, group, (values, other, primes)| {
            for_own_entry(job.rows, group, |entry, prime| {
                let (ring, radix) = ring_of(primes, prime);
                values.write(entry, ring.times(ring.product(values.read(entry), other.read(job.lead + entry)), radix));
            });
        })
    })
}

fn copy_kernel<W: Word>() -> WithOther<W> {
    cached(&("ntt-copy", W::BITS), || {
        WithOther::<W>::with_config(GROUP, |job, group, (values, other, _)| {
            for_own_entry(job.rows, group, |entry, _| values.write(entry, other.read(job.lead + entry)));
        })
    })
}

type CheckOperands<W> = (Output<u32>, Input<W>, Input<Constants<W>>);

fn check_kernel<W: Word>() -> Kernel<CheckOperands<W>, Beside> {
    let body = |job: Val<Beside>, group, (first, values, primes): CheckOperands<W>| {
        for_own_entry(job.rows, group, |entry, prime| {
            when(values.read(job.lead + entry).ge(ring_of(primes, prime).0.modulus), || first.fetch_min(0, entry));
        });
    };
    cached(&("ntt-check", W::BITS), || Kernel::with_config(GROUP, body))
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
    pub fn rows(&self, range: &Range<usize>, primes: &Range<usize>) -> Rows {
        let turn = (range.start >> self.log_len) % primes.len();
        let [entries, first, turn, count] = [range.len(), primes.start, turn, primes.len()].map(|number| number as u32);
        Rows { log_len: self.log_len, entries, first, turn, count }
    }

    pub fn transform(&self, values: &mut Buffer<W>, range: Range<usize>, rows: Rows, is_inverse: bool) -> Result<()> {
        let (direction, outer) = (usize::from(is_inverse), self.log_len.saturating_sub(LOG_TILE));
        let mut passes = [(0, outer), (outer, self.log_len - outer)];
        passes.rotate_left(direction);
        for (depth, stages) in passes.into_iter().filter(|&(_, stages)| stages > 0) {
            let operands = (part_mut(values, range.clone()), &self.primes, &self.twiddles[direction]);
            let groups = range.len().div_ceil(1 << LOG_TILE);
            pass_kernel(is_inverse).launch_with(self.session(), groups, operands, &Pass { rows, depth, stages })?;
        }
        Ok(())
    }

    fn launch(
        &self,
        kernel: &WithOther<W>,
        values: &mut Buffer<W>,
        range: Range<usize>,
        other: &Bound<'_, W>,
        rows: Rows,
    ) -> Result<()> {
        let (groups, operands) = (range.len().div_ceil(GROUP), (part_mut(values, range), other.part(), &self.primes));
        kernel.launch_with(self.session(), groups, operands, &Beside { rows, lead: other.lead })
    }

    pub fn multiply(
        &self,
        values: &mut Buffer<W>,
        range: Range<usize>,
        other: &Bound<'_, W>,
        rows: Rows,
    ) -> Result<()> {
        self.launch(&multiply_kernel::<W>(), values, range, other, rows)
    }

    /// A transformed copy.
    pub fn transformed(&self, source: &Bound<'_, W>, rows: Rows, is_inverse: bool) -> Result<Buffer<W>> {
        let (mut copy, all) = (Buffer::zeros(self.session(), rows.entries as usize)?, 0..rows.entries as usize);
        self.launch(&copy_kernel::<W>(), &mut copy, all.clone(), source, rows)?;
        self.transform(&mut copy, all, rows, is_inverse).map(|()| copy)
    }

    /// The place of the first entry that is not below its modulus. It waits for the device.
    pub fn first_unreduced(&self, values: &Bound<'_, W>, rows: Rows) -> Result<Option<usize>> {
        let (mut first, groups) = ([u32::MAX], (rows.entries as usize).div_ceil(GROUP));
        let (operands, job) = ((&mut first, values.part(), &self.primes), Beside { rows, lead: values.lead });
        check_kernel::<W>().launch_with(self.session(), groups, operands, &job)?;
        Ok((first[0] != u32::MAX).then_some(first[0] as usize))
    }
}
