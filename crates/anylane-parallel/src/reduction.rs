//! Reductions and scans by any associative operation.
//!
//! Both follow one balanced binary tree over the indices, on every back end. A level is one launch, in which each
//! invocation takes a *run* of neighbours and each workgroup a *block* of runs; so no workgroup waits for another.
#![allow(unsafe_code)]

use std::fmt;
use std::panic::Location;

use anylane_core::{Result, during};
use anylane_kernel::ir::{Field, Layout, Memory, Type};
use anylane_kernel::lang::{Element, Flatten, IntoVal, Val, layout_of};
use anylane_kernel::trace::{self, FunctionKey, Node, Nodes};
use anylane_runtime::internal::{Argument, UntypedKernel, cached, collect, source};
use anylane_runtime::{OnHost, Session, Source, watch};

use crate::group::{self, Join, select};
use crate::tiles::{GROUP, Scratch, launch, len, load, store};
use crate::{Beside, host};

/// The kernels for one kind of device.
#[derive(Clone)]
struct Level {
    element: Layout,
    /// The elements in a run, and the layout of that.
    run: (usize, Layout),
    /// The runs in a block.
    group: u32,
    /// From runs, the elements after the last whole one, and whether this is the top: the total of each block.
    totals: UntypedKernel,
    /// From the same, and what comes before each block: their scan, inclusive if the setting says so.
    prefixes: UntypedKernel,
}

/// `count` elements as one.
fn repeated(element: &Layout, count: usize) -> Layout {
    let moved = |index: usize| {
        element.fields.iter().map(move |field| Field { offset: field.offset + index * element.size, ..*field })
    };
    Layout { size: count * element.size, fields: (0..count).flat_map(moved).collect() }
}

fn balanced(items: &[Nodes], join: Join<'_>) -> Nodes {
    let (first, second) = items.split_at(items.len() / 2);
    if first.is_empty() { second[0].clone() } else { join(&balanced(first, join), &balanced(second, join)) }
}

/// Adds to `prefixes` what comes before each of `items`, given what comes before them all.
fn sweep_down(before: Nodes, items: &[Nodes], join: Join<'_>, prefixes: &mut Vec<Nodes>) {
    let (first, second) = items.split_at(items.len() / 2);
    if first.is_empty() {
        return prefixes.push(before);
    }
    sweep_down(before.clone(), first, join, prefixes);
    sweep_down(join(&before, &balanced(first, join)), second, join, prefixes);
}

impl Level {
    /// One that has a `name` is among the library's cached kernels. `identity` is constants.
    fn new(element: &Layout, on_cpu: bool, identity: &[Node], join: Join<'_>, name: Option<&str>) -> Self {
        // A run on the CPU is about a cache line, whose transposition costs little more than its loads.
        let (bytes, group) = if on_cpu { (64, 1) } else { (16, GROUP) };
        let run = (bytes / element.size.max(1)).clamp(2, 16).next_power_of_two();
        let join: Join<'_> = &|a, b| {
            let body = |both: &[Node]| join(&both[..both.len() / 2], &both[both.len() / 2..]);
            if trace::has_failed() {
                identity.into()
            } else {
                trace::call(FunctionKey::Named("join", Type::Bool), &trace::join(a, b), body)
            }
        };
        let (runs, width) = (repeated(element, run), identity.len().max(1));
        // This invocation's run. Past the last whole one come the other elements, and then identities.
        let read = |memory: &[Memory]| -> Vec<Nodes> {
            let index = trace::global_index();
            let padded = || {
                let place = |place: u32| Node::number(Type::U32, place).unless(index.gt(len(memory[0])), u32::MAX);
                (0..run as u32)
                    .map(place)
                    .flat_map(|place| select(place.lt(len(memory[1])), &load(memory[1], place), identity))
                    .collect()
            };
            let mut scalars = trace::branch(index.lt(len(memory[0])), || load(memory[0], index), padded).into_iter();
            (0..run).map(|_| (0..width).map(|_| scalars.next().unwrap_or(Node::truth(false))).collect()).collect()
        };
        let block = || if group > 1 { group::index() } else { trace::global_index() };
        let totals = |memory: &[Memory]| {
            let total = group::reduce(&balanced(&read(memory), join), group, join);
            let total = trace::branch(trace::config(0, Type::Bool), || join(identity, &total), || total.clone());
            trace::only_if(if group > 1 { group::local_index().eq(0) } else { Node::truth(true) }, || {
                store(memory[2], block(), &total)
            });
        };
        let prefixes = |memory: &[Memory]| {
            let (items, index, mut prefixes) = (read(memory), trace::global_index(), Vec::new());
            let before = group::exclusive_scan(&load(memory[2], block()), &balanced(&items, join), group, join);
            sweep_down(before, &items, join, &mut prefixes);
            let inclusive = || prefixes.iter().zip(&items).flat_map(|(before, item)| join(before, item)).collect();
            let results = trace::branch(trace::config(0, Type::Bool), inclusive, || prefixes.concat().into());
            trace::only_if(index.lt(len(memory[0])), || store(memory[3], index, &results));
            trace::only_if(index.eq(len(memory[0])), || {
                for (place, result) in (0u32..).map(|place| Node::number(Type::U32, place)).zip(results.chunks(width)) {
                    trace::only_if(place.lt(len(memory[1])), || store(memory[4], place, result));
                }
            });
        };
        let kernel = |more: &[(&Layout, bool)], body: &dyn Fn(&[Memory])| {
            let trace = || {
                let arguments = [(&runs, false), (element, false)].into_iter().chain(more.iter().copied());
                let arguments: Vec<_> = arguments.map(|(layout, writable)| (layout.clone(), writable)).collect();
                UntypedKernel::trace((group > 1).then_some(group), &arguments, body)
            };
            name.map_or_else(trace, |name| cached(&(name, element, on_cpu, more.len()), trace))
        };
        Self {
            totals: kernel(&[(element, true)], &totals),
            prefixes: kernel(&[(element, false), (&runs, true), (element, true)], &prefixes),
            element: element.clone(),
            run: (run, runs),
            group,
        }
    }

    fn block(&self) -> usize {
        self.run.0 * self.group as usize
    }

    /// The whole runs, and the elements after them.
    fn cut<'a>(&'a self, values: Argument<'a>) -> [Argument<'a>; 2] {
        let whole = values.len() / self.run.0 * self.run.0;
        let [runs, rest] = values.split_at(whole);
        // SAFETY: a run is its elements, end to end.
        [unsafe { runs.viewed(&self.run.1) }, rest]
    }

    fn totals_into(&self, session: &Session, values: &Argument<'_>, totals: Argument<'_>, is_top: bool) -> Result<()> {
        let (invocations, [runs, rest]) = (totals.len() * self.group as usize, self.cut(values.part(0..usize::MAX)));
        launch(&self.totals, session, invocations, [runs, rest, totals], &[is_top.into()])
    }

    /// The total of each block, and identities up to a whole run.
    fn totals(&self, session: &Session, values: &Argument<'_>) -> Result<Scratch> {
        let mut totals =
            Scratch::new(session, values.len().div_ceil(self.block()).next_multiple_of(self.run.0), &self.element)?;
        self.totals_into(session, values, totals.write(), false).map(|()| totals)
    }

    fn reduce(&self, session: &Session, values: &Argument<'_>, result: Argument<'_>) -> Result<()> {
        if values.len() <= self.block() {
            return self.totals_into(session, values, result, true);
        }
        self.reduce(session, &watch::stage(0.95, || self.totals(session, values))?.read(), result)
    }

    fn scan(
        &self,
        session: &Session,
        identity: Argument<'_>,
        values: &Argument<'_>,
        results: Argument<'_>,
        is_inclusive: bool,
    ) -> Result<()> {
        let mut before = None;
        if values.len() > self.block() {
            let totals = watch::stage(0.4, || self.totals(session, values))?;
            let before = before.insert(Scratch::new(session, totals.read().len(), &self.element)?);
            watch::stage(0.05, || self.scan(session, identity.part(0..1), &totals.read(), before.write(), false))?;
        }
        let ([runs, rest], [whole, last]) = (self.cut(values.part(0..usize::MAX)), self.cut(results));
        let (invocations, before) = (
            values.len().div_ceil(self.block()) * self.group as usize,
            before.as_ref().map_or(identity, Scratch::read),
        );
        launch(&self.prefixes, session, invocations, [runs, rest, before, whole, last], &[is_inclusive.into()])
    }
}

/// An associative operation with its identity, which reduces and scans arrays of `T`. Its operands keep their order,
/// so it need not be commutative.
///
/// They are grouped as a balanced tree over the indices, the same on every back end and for any number of threads. So
/// floats may round otherwise than in a loop from left to right, and usually less.
#[derive(Clone)]
pub struct Reduction<T> {
    /// For other devices, and for the CPU.
    levels: [Level; 2],
    identity: T,
}

impl<T: Element> Reduction<T> {
    /// Traces `operation`, under which `identity` changes nothing on either side. Make it once, and keep it.
    #[track_caller]
    pub fn new<R: IntoVal<Val = Val<T>>>(identity: T, operation: impl Fn(Val<T>, Val<T>) -> R) -> Self {
        let site = Location::caller();
        let join = |a: &[Node], b: &[Node]| operation(Val::from_nodes(a), Val::from_nodes(b)).into_val().nodes_at(site);
        Self::of_scalars(identity, &join, None)
    }

    pub(crate) fn of_scalars(identity: T, join: Join<'_>, name: Option<&str>) -> Self {
        let (element, constants) = (layout_of::<T>(), Val::from(identity).nodes());
        Self { levels: [false, true].map(|on_cpu| Level::new(&element, on_cpu, &constants, join, name)), identity }
    }

    fn level(&self, session: &Session) -> &Level {
        &self.levels[usize::from(host::is_cpu(session))]
    }

    /// The identity and all of `values`, joined.
    pub fn reduce(&self, session: &Session, values: impl Source<T>) -> Result<T> {
        during("reduce", || self.reduce_argument(session, &source(values)))
    }

    pub(crate) fn reduce_argument(&self, session: &Session, values: &Argument<'_>) -> Result<T> {
        let session = &host::place(session, &[values])?;
        collect::<T, OnHost>(session, 1, &mut |result| self.level(session).reduce(session, values, result))
            .map(|result| result[0])
    }

    /// For each element, the identity and all up to and with it, joined.
    pub fn scan<S: Source<T>>(&self, session: &Session, values: S) -> Result<Beside<S, T>> {
        during("scan", || {
            let values = source(values);
            let session = &host::place(session, &[&values])?;
            // SAFETY: a scan sets each result.
            unsafe {
                host::fill::<T, S::Residence>(session, values.len(), &mut |results| {
                    self.scan_arguments(session, &values, results, true)
                })
            }
        })
    }

    pub(crate) fn scan_arguments(
        &self,
        session: &Session,
        values: &Argument<'_>,
        results: Argument<'_>,
        is_inclusive: bool,
    ) -> Result<()> {
        self.level(session).scan(session, source::<T>(&[self.identity]), values, results, is_inclusive)
    }
}

impl<T> fmt::Debug for Reduction<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reduction({})", std::any::type_name::<T>())
    }
}
