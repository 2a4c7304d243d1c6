//! Parts of buffers that start where a GPU cannot bind them. They pass through copies, which a kernel makes.

use std::panic::Location;
use std::sync::{Arc, LazyLock};

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::{Layout, Memory, Overrun, Type};
use anylane_kernel::lang::{define, layout_of};
use anylane_kernel::trace;

use super::Launch;
use crate::arguments::{Argument, List, Place};
use crate::buffer::Allocation;
use crate::context::Engine;
use crate::traced::{Forms, Traced};

/// A buffer's memory, and one of its bytes.
pub(crate) type Position<'a> = (&'a Arc<Allocation>, usize);

/// The kernel that copies elements of `layout`, from the configuration's first index on to its second.
fn copier(layout: Layout) -> (Result<Arc<Traced>, String>, Layout) {
    let body = |buffers: &[Memory]| {
        let ([from, to], site) =
            ([0, 1].map(|leaf| trace::global_index() + trace::config(leaf, Type::U32)), Location::caller());
        trace::store(buffers[1], to, &trace::load(buffers[0], from, site, Overrun::Fault), site);
    };
    let program = define::untyped(None, &[(layout.clone(), false), (layout.clone(), true)], Box::new(body));
    (program.map(|program| Arc::new(Traced::new(program, Forms::default(), None))), layout)
}

/// Copies so many bytes between two buffers of one session, on its device.
///
/// # Safety
/// Both have those bytes, nothing writes to the first and nothing else uses the second.
pub(crate) unsafe fn copy_bytes(from: Position<'_>, to: Position<'_>, bytes: usize) -> Result<()> {
    type Copier = (Result<Arc<Traced>, String>, Layout);
    static COPIERS: LazyLock<[Copier; 2]> = LazyLock::new(|| [layout_of::<u8>(), layout_of::<u32>()].map(copier));
    let context = &*to.0.session.0;
    let (traced, layout) = &COPIERS[usize::from((from.1 | to.1 | bytes).is_multiple_of(4))];
    let (traced, limits) = (traced.as_ref().map_err(|cause| Error::internal("copy", cause))?, context.limits());
    let piece = (limits.binding_bytes.min(1 << 30).saturating_sub(limits.binding_alignment - 1) / 4 * 4).max(4);
    for done in (0..bytes).step_by(piece) {
        let len = piece.min(bytes - done);
        let leads = [from, to].map(|(_, start)| (start + done) % limits.binding_alignment);
        let argument = |side: usize| {
            let (allocation, start) = [from, to][side];
            Argument::described(
                Place::Device(Arc::clone(allocation), start + done - leads[side]),
                leads[side] + len,
                layout,
                side == 1,
            )
        };
        let (list, config): (List<'_>, _) =
            ((0..2).map(argument).collect(), leads.map(|lead| (lead / layout.size) as u64));
        Launch { context, traced, config: &config, list: &list, invocations: len / layout.size }.run()?;
    }
    Ok(())
}

impl Launch<'_, '_> {
    fn cannot_bind(&self, argument: &Argument<'_>) -> bool {
        matches!(argument.place, Place::Device(_, start) if start % self.context.limits().binding_alignment != 0 && argument.len > 0)
    }

    pub(super) fn has_unbound_parts(&self) -> bool {
        self.list.arguments.iter().any(|argument| self.cannot_bind(argument))
    }

    /// Runs with a copy of each such part.
    ///
    /// # Safety
    /// The arguments have been checked.
    pub(super) unsafe fn run_on_copies(&self, cpu: Option<&Engine>) -> Result<()> {
        let (mut list, mut written) = (self.list.with([]), Vec::new());
        for (declared, argument) in self.buffers() {
            let mut bound = argument.alias();
            if let (Place::Device(allocation, start), true) = (&argument.place, self.cannot_bind(argument)) {
                let copy = Allocation::zeros(&allocation.session, argument.len, argument.element_bytes)?;
                // SAFETY: the part is borrowed, and the copy is new and as large.
                unsafe { copy_bytes((allocation, *start), (&copy, 0), copy.bytes)? };
                written.extend(declared.writable.then(|| (Arc::clone(&copy), allocation, *start)));
                bound.place = Place::Device(copy, 0);
            }
            list.arguments.push(bound);
        }
        // SAFETY: the arguments have the same elements as before, and a writable part is borrowed exclusively.
        unsafe {
            Launch { list: &list, ..*self }.place(cpu)?;
            written
                .iter()
                .try_for_each(|(copy, allocation, start)| copy_bytes((copy, 0), (allocation, *start), copy.bytes))
        }
    }
}
