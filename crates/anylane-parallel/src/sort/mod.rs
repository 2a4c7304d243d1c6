//! Stable radix sorts. A key is sorted as the unsigned integer that has its order.

mod cpu;
mod device;

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::lang::{Element, Representation, Scalar};
use anylane_runtime::internal::{Argument, sink};
use anylane_runtime::{Session, Sink};

use crate::host;

/// Which bits of a key are flipped to give it the order of unsigned integers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Order {
    /// None.
    Unsigned,
    /// The highest.
    Signed,
    /// The highest, and all others too if that is set.
    Float,
}

fn order(key: Representation) -> Order {
    match key {
        Representation::Native(ty) if ty.is_float() => Order::Float,
        Representation::Half | Representation::BrainFloat => Order::Float,
        Representation::Native(ty) if ty.is_signed() => Order::Signed,
        Representation::Narrow { signed: true, .. } => Order::Signed,
        _ => Order::Unsigned,
    }
}

fn sort_arguments(
    session: &Session,
    order: Order,
    mut keys: Argument<'_>,
    payloads: Option<Argument<'_>>,
) -> Result<()> {
    let session = &host::place(session, &[&keys].into_iter().chain(&payloads).collect::<Vec<_>>())?;
    if let Some(payloads) = payloads.as_ref().filter(|payloads| payloads.len() != keys.len()) {
        return Err(Error::argument(
            "sort",
            format_args!("there are {} keys, and {} payloads", keys.len(), payloads.len()),
        ));
    }
    let mut payloads = payloads.filter(|payloads| payloads.layout().size > 0);
    match keys.len() {
        0 | 1 => Ok(()),
        _ if host::is_cpu(session) => cpu::sort(session, order, &mut keys, payloads.as_mut()),
        _ => device::sort(session, order, [keys].into_iter().chain(payloads).collect()),
    }
}

/// Sorts numbers of any type from the least up. Floats are ordered as by `total_cmp`: -0 comes before 0, and a NaN at
/// the end that its sign names. It takes as much memory again on the CPU, and twice that elsewhere.
pub fn sort<K: Scalar>(session: &Session, values: impl Sink<K>) -> Result<()> {
    during("sort", || sort_arguments(session, order(K::REPRESENTATION), sink(values), None))
}

/// As [`sort`], and moves each of `payloads` with its key. Those with equal keys keep their order.
pub fn sort_by_key<K: Scalar, P: Element>(session: &Session, keys: impl Sink<K>, payloads: impl Sink<P>) -> Result<()> {
    during("sort_by_key", || sort_arguments(session, order(K::REPRESENTATION), sink(keys), Some(sink(payloads))))
}
