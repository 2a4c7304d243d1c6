//! A `static` for each instance of a generic type.

use std::any::{Any, TypeId};
use std::sync::{OnceLock, PoisonError, RwLock};

type Slot = &'static OnceLock<Box<dyn Any + Send + Sync>>;

fn slot(key: TypeId) -> Slot {
    static SLOTS: RwLock<Vec<(TypeId, Slot)>> = RwLock::new(Vec::new());
    let find = |slots: &[(TypeId, Slot)]| slots.iter().find(|slot| slot.0 == key).map(|slot| slot.1);
    if let Some(slot) = find(&SLOTS.read().unwrap_or_else(PoisonError::into_inner)) {
        return slot;
    }
    let mut slots = SLOTS.write().unwrap_or_else(PoisonError::into_inner);
    find(&slots).unwrap_or_else(|| {
        slots.push((key, Box::leak(Box::default())));
        slots[slots.len() - 1].1
    })
}

/// The process's one `T`, which the first call derives.
pub fn once_for<T: Any + Send + Sync>(derive: fn() -> T) -> &'static T {
    slot(TypeId::of::<T>()).get_or_init(|| Box::new(derive())).downcast_ref().expect("it was filed under its own type")
}
