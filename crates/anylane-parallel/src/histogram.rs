//! Counts how often each index occurs.
#![allow(unsafe_code)]

use anylane_core::memory::filled_vec;
use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::ir::{Memory, Operation, Type};
use anylane_kernel::lang::layout_of;
use anylane_kernel::trace::{self, Node, Nodes};
use anylane_runtime::internal::{Argument, Cores, UntypedKernel, cached, collect, source};
use anylane_runtime::{Session, Source};

use crate::scatter::first_stray;
use crate::tiles::{
    GROUP, Index, check_count, combine, element, launch, len, load_one, position, settings, shared_words, tiles,
    traced_position, word,
};
use crate::{Beside, group, host};

/// A workgroup counts up to so many bins in its own memory.
const SHARED_BINS: u32 = 2048;
/// The values that an invocation counts.
const VALUES: u32 = 16;
/// With up to so many bins, the CPU keeps several tables in turn, so that equal neighbours do not wait for each other.
const FEW_BINS: usize = 1024;
const TABLES: usize = 4;

/// Counts the values that fall in a window of the bins, which starts at the setting.
fn kernel<I: Index>(is_shared: bool) -> UntypedKernel {
    let body = |memory: &[Memory]| {
        let ([first], local) = (settings(), group::local_index());
        let counts = if is_shared { shared_words(SHARED_BINS) } else { memory[1] };
        let each = |count: u32, action: &dyn Fn(Node)| {
            trace::fold(Node::number(Type::U32, count), &[], |_, turn| {
                action(turn * GROUP + local);
                Nodes::new()
            })
        };
        each(VALUES, &|offset| {
            let index = group::index() * (GROUP * VALUES) + offset;
            let bin = traced_position::<I>(load_one(memory[0], index)) - first;
            trace::only_if(index.lt(len(memory[0])) & bin.lt(len(memory[1])), || {
                combine(counts, Operation::Add, bin, Node::number(Type::U32, 1))
            });
        });
        if is_shared {
            group::barrier();
            each(SHARED_BINS / GROUP, &|bin| {
                let count = load_one(counts, bin);
                trace::only_if(count.ne(0), || combine(memory[1], Operation::Add, bin, count));
            });
        }
    };
    cached(&("histogram", std::any::type_name::<I>(), is_shared), || {
        UntypedKernel::trace(Some(GROUP), &[(layout_of::<I>(), false), (word(), true)], body)
    })
}

fn on_device<I: Index>(session: &Session, values: &Argument<'_>, counts: &mut Argument<'_>) -> Result<()> {
    let (kernel, block) = (kernel::<I>(counts.len() <= SHARED_BINS as usize), (GROUP * VALUES) as usize);
    for window in tiles(session, counts.len(), 4, block) {
        for tile in tiles(session, values.len(), size_of::<I>(), block) {
            let invocations = tile.len().div_ceil(block) * GROUP as usize;
            launch(
                &kernel,
                session,
                invocations,
                [values.part(tile), counts.part_mut(window.clone())],
                &[window.start],
            )?;
        }
    }
    Ok(())
}

/// Adds the counts of `values`, and says whether all lie in the bins.
fn count<I: Index>(mut values: &[I], counts: &mut [u32]) -> bool {
    if counts.len() <= FEW_BINS && values.len() >= TABLES * FEW_BINS {
        // The last entry of each table takes what is past all bins.
        let (mut tables, (rounds, rest)) = ([[0u32; FEW_BINS + 1]; TABLES], values.as_chunks::<TABLES>());
        for round in rounds {
            tables.iter_mut().zip(round).for_each(|(table, &value)| table[position(value).min(FEW_BINS)] += 1);
        }
        for table in &tables {
            counts.iter_mut().zip(table).for_each(|(count, more)| *count += more);
        }
        if tables.iter().any(|table| table[counts.len()..].iter().any(|&count| count > 0)) {
            return false;
        }
        values = rest;
    }
    values.iter().all(|&value| counts.get_mut(position(value)).map(|count| *count += 1).is_some())
}

/// Whether all values lie in the bins.
fn on_cpu<I: Index>(cores: &Cores, values: &[I], counts: &mut [u32]) -> Result<bool> {
    // A task has bins of its own, which must be few beside its values.
    let chunk_len = host::chunk_len(cores.threads(), values, 1).max(8 * counts.len());
    if chunk_len >= values.len() {
        return Ok(count(values, counts));
    }
    let own = |values| filled_vec(counts.len(), 0).map(|mut own| count(values, &mut own).then_some(own));
    let Some(all) = cores.threads().map(values.chunks(chunk_len), own)?.into_iter().collect::<Option<Vec<_>>>() else {
        return Ok(false);
    };
    all.iter().for_each(|own| counts.iter_mut().zip(own).for_each(|(count, more)| *count += more));
    Ok(true)
}

/// How many of `values` are 0, how many are 1, and so on for each of so many `bins`. Any other value is an error, which
/// names the first.
pub fn histogram<I: Index, S: Source<I>>(session: &Session, values: S, bins: usize) -> Result<Beside<S, I, u32>> {
    during("histogram", || {
        let values = source(values);
        let session = &host::place(session, &[&values])?;
        check_count(values.len().max(bins))?;
        collect::<u32, S::Residence>(session, bins, &mut |mut counts| {
            let is_known_inside = if host::is_cpu(session) {
                // SAFETY: these are their types.
                let (values, counts) = unsafe { (host::slice::<I>(&values), host::slice_mut(&mut counts)) };
                host::run(session, |cores| on_cpu(cores, values, counts))?
            } else {
                on_device::<I>(session, &values, &mut counts).map(|()| false)?
            };
            let Some(index) = (if is_known_inside { None } else { first_stray::<I>(session, &values, bins)? }) else {
                return Ok(());
            };
            let value = element::<I>(session, &values, index)?;
            Err(Error::argument("histogram", format_args!("element {index} is {value}, and there are {bins} bins")))
        })
    })
}
