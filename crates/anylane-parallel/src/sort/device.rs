//! A device's sort, from the lowest digit up. For each digit, workgroups count their keys; a scan of those counts gives
//! each its places; and each ranks its keys in workgroup memory and moves them there (Satish, Harris and Garland, 2009).
#![allow(unsafe_code)]

use anylane_core::Result;
use anylane_kernel::ir::{Field, Layout, Memory, Type};
use anylane_kernel::trace::{self, Node};
use anylane_runtime::internal::{Argument, UntypedKernel, cached, copy};
use anylane_runtime::{Session, watch};

use super::Order;
use crate::group;
use crate::sum::addition;
use crate::tiles::{Scratch, check_count, launch, len, load, load_one, settings, shared_words, store, tiles, word};

const DIGIT_BITS: u32 = 4;
const RADIX: u32 = 1 << DIGIT_BITS;
/// Each invocation has a counter for each digit in workgroup memory, which is 8 KiB for so many.
const GROUP: u32 = 128;
/// The neighbouring keys that an invocation takes.
const RUN: u32 = 8;
const BLOCK: usize = (GROUP * RUN) as usize;

/// The same bytes as words or bytes, which every device can move.
fn raw(layout: &Layout) -> Layout {
    let bytes = 1 << layout.size.trailing_zeros().min(2);
    Layout {
        size: layout.size,
        fields: (0..layout.size).step_by(bytes).map(|offset| Field { offset, bytes, ty: Type::U32 }).collect(),
    }
}

/// The digit from the bit `shift` on, of a key of so many bytes that has these words.
fn digit(words: &[Node], bytes: usize, order: Order, shift: Node) -> Node {
    let (top, top_bit) = (words[words.len() - 1], 8 * bytes as u32 - 1);
    let digit = shift.lt(32).select(words[0], top) >> shift & (RADIX - 1);
    let sign = shift.eq(top_bit + 1 - DIGIT_BITS).select(Node::number(Type::U32, RADIX / 2), 0);
    match order {
        Order::Unsigned => digit,
        Order::Signed => digit ^ sign,
        Order::Float => digit ^ sign.unless((top >> (top_bit % 32)).ne(0), RADIX - 1),
    }
}

/// Its arguments are the table, which has a row for each digit and a column for each block, and then a tile of each of
/// `columns`, the first of which is the keys. It fills in the counts; or if it `moves`, it reads the places there, and
/// moves the items whose places lie in a window of each column, which follow.
fn kernel(order: Order, columns: &[Layout], moves: bool) -> UntypedKernel {
    let body = |memory: &[Memory]| {
        let ([shift, first_block, blocks, window], local, counters) =
            (settings(), group::local_index(), shared_words(RADIX * GROUP));
        let (sources, targets) = memory[1..].split_at(columns.len());
        let entry = |digit: Node| digit * blocks + first_block + group::index();
        // Each item's index, its digit, and how many with that digit come before it in this run.
        let item = |place: u32| {
            let index = trace::global_index() * RUN + place;
            let digit = digit(&load(sources[0], index), columns[0].size, order, shift);
            let before = load_one(counters, digit * GROUP + local);
            store(counters, digit * GROUP + local, &[before + index.lt(len(sources[0])).cast(Type::U32)]);
            (index, digit, before)
        };
        let items: Vec<_> = (0..RUN).map(item).collect();
        group::barrier();
        // The counters become the number of items before each: those of lower digits, and then those of earlier runs.
        let counts: Vec<Node> = (0..RADIX).map(|offset| load_one(counters, local * RADIX + offset)).collect();
        let total = counts[1..].iter().fold(counts[0], |total, &count| total + count);
        let mut before = group::exclusive_scan(&[Node::zero(Type::U32)], &[total], GROUP, &group::add)[0];
        for (offset, count) in (0u32..).zip(counts) {
            store(counters, local * RADIX + offset, &[before]);
            before = before + count;
        }
        group::barrier();
        if !moves {
            let all = (len(sources[0]) - group::index() * BLOCK as u32).min(BLOCK as u32);
            let count = || {
                load_one(counters, (local + 1) * GROUP).unless(local.eq(RADIX - 1), all)
                    - load_one(counters, local * GROUP)
            };
            return trace::only_if(local.lt(RADIX), || store(memory[0], entry(local), &[count()]));
        }
        for (index, digit, before) in items {
            let rank = load_one(counters, digit * GROUP + local) - load_one(counters, digit * GROUP) + before;
            let place = load_one(memory[0], entry(digit)) + rank - window;
            trace::only_if(index.lt(len(sources[0])) & place.lt(len(targets[0])), || {
                sources.iter().zip(targets).for_each(|(&source, &target)| store(target, place, &load(source, index)));
            });
        }
    };
    cached(&("sort", order, columns, moves), || {
        let sides = if moves { &[false, true][..] } else { &[false] };
        let items = sides.iter().flat_map(|&writable| columns.iter().map(move |column| (column.clone(), writable)));
        UntypedKernel::trace(Some(GROUP), &[(word(), !moves)].into_iter().chain(items).collect::<Vec<_>>(), body)
    })
}

/// Moves the items `from` one side `to` the other, in the order of their digits from the bit `shift` on.
fn pass(session: &Session, order: Order, shift: usize, from: &[Argument<'_>], to: &mut [Argument<'_>]) -> Result<()> {
    let (len, columns): (_, Vec<Layout>) = (from[0].len(), from.iter().map(Argument::layout).collect());
    let pieces: Vec<_> =
        tiles(session, len, columns.iter().map(|column| column.size).fold(1, usize::max), BLOCK).collect();
    let blocks_each = pieces[0].len().div_ceil(BLOCK);
    let blocks = blocks_each * (pieces.len() - 1) + pieces[pieces.len() - 1].len().div_ceil(BLOCK);
    let table = || Scratch::new(session, RADIX as usize * blocks, &word());
    let (mut counts, mut places) = (table()?, table()?);
    let (count, scatter) = (kernel(order, &columns[..1], false), kernel(order, &columns, true));
    let invocations = |tile: &std::ops::Range<usize>| tile.len().div_ceil(BLOCK) * GROUP as usize;
    for (first, tile) in (0..).step_by(blocks_each).zip(&pieces) {
        launch(
            &count,
            session,
            invocations(tile),
            [counts.write(), from[0].part(tile.clone())],
            &[shift, first, blocks, 0],
        )?;
    }
    addition::<u32>().scan_arguments(session, &counts.read(), places.write(), false)?;
    for window in &pieces {
        for (first, tile) in (0..).step_by(blocks_each).zip(&pieces) {
            let (sources, targets) = (
                from.iter().map(|column| column.part(tile.clone())),
                to.iter_mut().map(|column| column.part_mut(window.clone())),
            );
            let arguments = [places.read()].into_iter().chain(sources).chain(targets);
            launch(&scatter, session, invocations(tile), arguments, &[shift, first, blocks, window.start])?;
        }
    }
    Ok(())
}

/// Sorts `columns` by the first. It works on copies, so that a failure leaves them as they were.
pub(super) fn sort(session: &Session, order: Order, mut columns: Vec<Argument<'_>>) -> Result<()> {
    check_count(columns[0].len())?;
    let (layouts, bits): (Vec<Layout>, _) =
        (columns.iter().map(|column| raw(&column.layout())).collect(), 8 * columns[0].layout().size);
    let side = || {
        columns.iter().map(|column| Scratch::new(session, column.len(), &column.layout())).collect::<Result<Vec<_>>>()
    };
    let (mut from, mut to) = (side()?, side()?);
    watch::Meter::claim(|meter| {
        columns.iter().zip(&mut from).try_for_each(|(column, own)| copy(column, &mut own.write()))?;
        for shift in (0..bits).step_by(DIGIT_BITS as usize) {
            let [sources, mut targets] = [&mut from, &mut to].map(|side| {
                // SAFETY: a device's bytes are initialised, and only whole elements are moved.
                side.iter_mut().zip(&layouts).map(|(own, raw)| unsafe { own.write().viewed(raw) }).collect::<Vec<_>>()
            });
            meter.each(bits / DIGIT_BITS as usize).scope(|| pass(session, order, shift, &sources, &mut targets))?;
            drop((sources, targets));
            std::mem::swap(&mut from, &mut to);
        }
        Ok(())
    })?;
    watch::unwatched(|| columns.iter_mut().zip(&from).try_for_each(|(column, sorted)| copy(&sorted.read(), column)))
}
