//! Kernels whose invocations work together in groups.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::lang::{Element, Group, Parameters, Val, define};

use crate::arguments::List;
use crate::untyped::{UntypedKernel, Wrapper};
use crate::{Arguments, Session, Target, launch};

/// A closure that runs in workgroups, which share memory, wait at barriers and write where they like: what
/// reductions, scans and histograms need. `P` is its `Input`s and `Output`s.
///
/// Workgroups run in any order. If two invocations use one element with no barrier between them, and one of them
/// writes it other than atomically, its value is unspecified; the simulator reports both lines.
pub struct Kernel<P, Config = ()> {
    kernel: UntypedKernel,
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
        Self { kernel: UntypedKernel::new(traced), group_size, types: PhantomData }
    }

    /// As [`launch`](Kernel::launch), with a configuration.
    pub fn launch_with(
        &self,
        session: &Session,
        groups: usize,
        arguments: impl Arguments<P>,
        config: &Config,
    ) -> Result<()> {
        let mut list = List::default();
        arguments.add_to(&mut list);
        launch_groups(&self.kernel, session, groups, &list, &launch::leaves(config))
    }

    /// The number of invocations in a workgroup.
    pub fn group_size(&self) -> usize {
        self.group_size
    }

    /// The kernel in another language.
    pub fn source(&self, target: Target) -> Result<String> {
        self.kernel.source(target)
    }
}

fn launch_groups(
    kernel: &UntypedKernel,
    session: &Session,
    groups: usize,
    list: &List<'_>,
    config: &[u64],
) -> Result<()> {
    during("launch", || {
        let size = kernel.program()?.group_size.unwrap_or(1) as usize;
        let Some(invocations) = groups.checked_mul(size).filter(|&count| u32::try_from(count).is_ok()) else {
            let cause = format_args!("{groups} workgroups of {size} are over the limit of {} invocations", u32::MAX);
            return Err(Error::limit("launch", cause));
        };
        kernel.launch(session, invocations, list, config)
    })
}

impl<P, Config> Wrapper for Kernel<P, Config> {
    fn wrap(kernel: UntypedKernel) -> Self {
        let group_size = kernel.program().ok().and_then(|program| program.group_size).unwrap_or(1) as usize;
        Self { kernel, group_size, types: PhantomData }
    }

    fn untyped(&self) -> &UntypedKernel {
        &self.kernel
    }
}

/// Clones share what has been compiled.
impl<P, Config> Clone for Kernel<P, Config> {
    fn clone(&self) -> Self {
        Self { kernel: self.kernel.clone(), group_size: self.group_size, types: PhantomData }
    }
}

impl<P, Config> fmt::Debug for Kernel<P, Config> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({}, in groups of {})", std::any::type_name::<P>(), self.group_size)
    }
}
