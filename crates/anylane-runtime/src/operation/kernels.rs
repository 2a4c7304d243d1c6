//! What the device bodies share: kernels that are traced once for each field or curve, and the room in a binding.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anylane_core::{Result, stack};
use anylane_kernel::lang::{Element, Parameters, Recipe};

use super::watch::Meter;
use crate::definition::Definition;
use crate::internal::context;
use crate::{Kernel, Session};

/// The process's one `T`. A generic type cannot be a `static`.
pub fn shared<T: Any + Default + Sync>() -> &'static T {
    static ALL: Mutex<BTreeMap<TypeId, &'static (dyn Any + Sync)>> = Mutex::new(BTreeMap::new());
    let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    let one: &'static dyn Any = *all.entry(TypeId::of::<T>()).or_insert_with(|| Box::leak(Box::<T>::default()));
    one.downcast_ref().expect("it was filed under its own type")
}

/// The kernel of `recipe`: from a program that was opened on `session`, or else traced, once in the process.
pub fn kernel<P: Parameters, Config: Element>(session: &Session, recipe: Recipe<P, Config>) -> Kernel<P, Config> {
    let programs = session.0.embedded.lock().unwrap_or_else(PoisonError::into_inner);
    let built = programs.iter().find_map(|program| program.built_in.get(&recipe.name)).cloned();
    drop(programs);
    built.map_or_else(|| traced(recipe), Kernel::defined_by)
}

/// The kernel of `recipe`, which is traced once in the process.
pub fn traced<P: Parameters, Config: Element>(Recipe { name, trace, .. }: Recipe<P, Config>) -> Kernel<P, Config> {
    static ALL: Mutex<BTreeMap<String, Arc<OnceLock<Definition>>>> = Mutex::new(BTreeMap::new());
    let slot = Arc::clone(ALL.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_default());
    Kernel::defined_by(slot.get_or_init(|| Definition::new(stack::for_operation(trace))).clone())
}

/// What `cell` holds, which is made outside its lock: work that rayon steals meanwhile may ask for it too.
pub fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

/// The most bytes that a body puts in one binding: what the device allows, and a share of its memory that leaves
/// room for the others.
pub fn binding_room(session: &Session) -> usize {
    const MOST: u64 = 1 << 31;
    let share = context(session).total_memory().map_or(MOST, |bytes| (bytes / 8).min(MOST));
    context(session).limits().binding_bytes.min(usize::try_from(share).unwrap_or(usize::MAX))
}

/// A binding of `T` starts on a multiple of this many elements, which is a power of two.
pub fn granule<T>(session: &Session) -> usize {
    (context(session).limits().binding_alignment >> size_of::<T>().trailing_zeros()).max(1)
}

/// `range` in pieces of at most `len`.
pub fn pieces(range: Range<usize>, len: usize) -> impl ExactSizeIterator<Item = Range<usize>> + DoubleEndedIterator {
    let end = range.end;
    range.step_by(len).map(move |start| start..end.min(start + len))
}

/// Counts queued work as done, after waiting for it if anyone is watching.
pub fn finish(session: &Session, meter: Meter<'_>) -> Result<()> {
    if meter.is_watched() { session.sync().and_then(|()| meter.finish()) } else { Ok(()) }
}
