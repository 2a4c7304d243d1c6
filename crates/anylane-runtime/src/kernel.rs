//! Kernels whose invocations work together in groups.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use anylane_core::{Error, Result};
use anylane_kernel::lang::{Element, Group, Parameters, Val, define};

use crate::arguments::List;
use crate::definition::Definition;
use crate::launch::{self, Launch};
use crate::{Arguments, Session, Target};

/// A closure that runs in workgroups, which share memory, wait at barriers and write where they like: what
/// reductions, scans and histograms need. `P` is its `Input`s and `Output`s.
///
/// Workgroups run in any order. If two invocations use one element with no barrier between them, and one of them
/// writes it other than atomically, its value is unspecified; the simulator reports both lines.
pub struct Kernel<P, Config = ()> {
    pub(crate) definition: Definition,
    group_size: usize,
    types: PhantomData<fn(P, Config)>,
}

impl<P: Parameters> Kernel<P> {
    /// Traces `body` for workgroups of `group_size` invocations. Nearly every device allows 256, and none more than 1,024.
    #[track_caller]
    pub fn new(group_size: usize, body: impl FnOnce(Group, P)) -> Self {
        Self::with_config(group_size, |_, group, parameters| body(group, parameters))
    }

    /// Runs `groups` workgroups on slices or buffers: `&` for each `Input` and `&mut` for each `Output`.
    pub fn launch(&self, session: &Session, groups: usize, arguments: impl Arguments<P>) -> Result<()> {
        self.launch_with(session, groups, arguments, &())
    }
}

impl<P: Parameters, Config: Element> Kernel<P, Config> {
    /// As [`new`](Kernel::new), with a configuration.
    #[track_caller]
    pub fn with_config(group_size: usize, body: impl FnOnce(Val<Config>, Group, P)) -> Self {
        let site = Location::caller();
        let traced = define::grouped(group_size, |config, group| body(config, group, P::declare(site)));
        Self { definition: Definition::new(traced), group_size, types: PhantomData }
    }

    pub(crate) fn defined_by(definition: Definition) -> Self {
        let group_size = definition.get().ok().and_then(|traced| traced.program.group_size).unwrap_or(1) as usize;
        Self { definition, group_size, types: PhantomData }
    }

    /// As [`launch`](Kernel::launch), with a configuration.
    pub fn launch_with(
        &self,
        session: &Session,
        groups: usize,
        arguments: impl Arguments<P>,
        config: &Config,
    ) -> Result<()> {
        let launch = || {
            let (traced, mut list) = (self.definition.get()?, List::default());
            let invocations =
                groups.checked_mul(self.group_size).filter(|&count| u32::try_from(count).is_ok()).ok_or_else(|| {
                    Error::limit(
                        "launch",
                        format_args!(
                            "{groups} workgroups of {} are over the limit of {} invocations",
                            self.group_size,
                            u32::MAX
                        ),
                    )
                })?;
            arguments.add_to(&mut list);
            // SAFETY: the types of the closure's parameters are those of the list.
            unsafe {
                Launch { context: &session.0, traced, config: &launch::leaves(config), list: &list, invocations }.run()
            }
        };
        launch().map_err(|error| error.during("launch"))
    }

    /// The number of invocations in a workgroup.
    pub fn group_size(&self) -> usize {
        self.group_size
    }

    /// The kernel in another language.
    pub fn source(&self, target: Target) -> Result<String> {
        self.definition.source(target)
    }
}

/// Clones share what has been compiled.
impl<P, Config> Clone for Kernel<P, Config> {
    fn clone(&self) -> Self {
        Self { definition: self.definition.clone(), group_size: self.group_size, types: PhantomData }
    }
}

impl<P, Config> fmt::Debug for Kernel<P, Config> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({}, in groups of {})", std::any::type_name::<P>(), self.group_size)
    }
}
