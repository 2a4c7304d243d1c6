//! What the CPU's bodies share.
#![allow(unsafe_code)]

use anylane_core::Result;
use anylane_kernel::lang::Element;
use anylane_runtime::Session;
use anylane_runtime::internal::{Argument, Cores, Residence, Threads, collect_overwritten, context, cpu_beside};

/// About the bytes that a thread streams in the time that it takes to wake one.
const GRAIN_BYTES: usize = 256 << 10;
/// The running values of a fold, which the compiler keeps in vectors.
const CHAINS: usize = 32;

/// The session that should take a job on these arguments. Slices stay on the host beside a GPU that was chosen, since
/// these jobs take no longer than the copy would.
pub(crate) fn place(session: &Session, arguments: &[&Argument<'_>]) -> Result<Session> {
    arguments.iter().try_for_each(|argument| argument.check_session(session))?;
    Ok(cpu_beside(session)
        .filter(|_| arguments.iter().all(|argument| argument.is_slice()))
        .unwrap_or_else(|| session.clone()))
}

pub(crate) fn is_cpu(session: &Session) -> bool {
    context(session).cores_for_work().is_some()
}

pub(crate) fn run<T: Send>(session: &Session, work: impl FnOnce(&Cores) -> Result<T> + Send) -> Result<T> {
    context(session).run_natively(work)
}

/// `len` results, which are not cleared first on the CPU.
///
/// # Safety
/// There, `fill` reads none of them, and sets all unless it fails.
pub(crate) unsafe fn fill<T: Element, R: Residence>(
    session: &Session,
    len: usize,
    fill: &mut dyn FnMut(Argument<'_>) -> Result<()>,
) -> Result<R::Of<T>> {
    // SAFETY: the caller's promise is passed on.
    unsafe { collect_overwritten::<T, R>(session, len, is_cpu(session), fill) }
}

/// The elements of an argument of a session on the CPU, as values of `T` end to end.
///
/// # Safety
/// They are whole, aligned and valid values of `T`.
pub(crate) unsafe fn slice<'a, T>(argument: &'a Argument<'_>) -> &'a [T] {
    let Some(start) = argument.in_host_memory().filter(|_| !argument.is_empty()) else { return &[] };
    // SAFETY: the argument borrows them, and the caller vouches for their type.
    unsafe { std::slice::from_raw_parts(start.cast(), argument.len() * argument.layout().size / size_of::<T>()) }
}

/// As [`slice`], for changing them.
///
/// # Safety
/// As there. The argument is writable, and what is left in it is valid for its own type.
pub(crate) unsafe fn slice_mut<'a, T>(argument: &'a mut Argument<'_>) -> &'a mut [T] {
    let Some(start) = argument.in_host_memory().filter(|_| !argument.is_empty()) else { return &mut [] };
    // SAFETY: as above, and the borrow is exclusive.
    unsafe { std::slice::from_raw_parts_mut(start.cast(), argument.len() * argument.layout().size / size_of::<T>()) }
}

/// How many of `values` each task takes, if a thread has at most `tasks_each`.
pub(crate) fn chunk_len<T>(threads: Threads<'_>, values: &[T], tasks_each: usize) -> usize {
    threads.chunk_len(values.len(), size_of_val(values) / GRAIN_BYTES, tasks_each)
}

/// The `join` of the `term` of each of `row`, which is not empty, in an order that depends only on its length and that
/// the compiler can vectorise.
#[inline(always)]
pub fn fold_unordered<S: Copy, T: Copy>(row: &[S], term: impl Fn(S) -> T + Copy, join: impl Fn(T, T) -> T + Copy) -> T {
    let (blocks, rest) = row.as_chunks::<CHAINS>();
    let Some((first, blocks)) = blocks.split_first() else {
        return rest[1..].iter().map(|&x| term(x)).fold(term(rest[0]), join);
    };
    let mut chains = [term(first[0]); CHAINS];
    for (chain, &x) in chains.iter_mut().zip(first) {
        *chain = term(x);
    }
    for block in blocks {
        // Or else, for integers under AVX-512, the compiler makes lanes of the blocks, and gathers each chain.
        std::hint::black_box(());
        for (chain, &x) in chains.iter_mut().zip(block) {
            *chain = join(*chain, term(x));
        }
    }
    for level in (0..CHAINS.ilog2()).rev() {
        let (low, high) = chains.split_at_mut(1 << level);
        for (low, &high) in low.iter_mut().zip(&*high) {
            *low = join(*low, high);
        }
    }
    rest.iter().map(|&x| term(x)).fold(chains[0], join)
}
