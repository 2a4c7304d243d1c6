//! The one kernel type. `Function`, `Kernel`, `Call` and other crates' front ends wrap it.

use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result, stack};
use anylane_kernel::ir::{Invalid, Layout, Memory, Program, verify};
use anylane_kernel::lang::define;
use anylane_kernel::{passes, trace};
use sha2::{Digest, Sha256};

use crate::arguments::List;
use crate::launch::Launch;
use crate::traced::{Forms, SourceKernel, Traced};
use crate::{Session, Target};

/// The IR may change with any release, so stored kernels name theirs.
const MAGIC: &[u8] = b"ANYLANE kernel ";
const VERSION: &[u8] = concat!(env!("CARGO_PKG_VERSION"), "\n").as_bytes();

/// A verified program, whose arguments are known by their layouts; or what was wrong with it, which every use reports.
#[derive(Clone)]
pub struct UntypedKernel(Result<Arc<Traced>>);

/// What gives an [`UntypedKernel`] the types of its arguments. A launch checks them, whatever the wrapper claims.
pub trait Wrapper {
    /// Wraps `kernel`.
    fn wrap(kernel: UntypedKernel) -> Self;
    /// The kernel inside.
    fn untyped(&self) -> &UntypedKernel;
}

impl Wrapper for UntypedKernel {
    fn wrap(kernel: Self) -> Self {
        kernel
    }

    fn untyped(&self) -> &Self {
        self
    }
}

impl UntypedKernel {
    /// Traces `body` on an argument for each layout, which it may write if its flag says so.
    pub fn trace(group_size: Option<u32>, arguments: &[(Layout, bool)], body: impl FnOnce(&[Memory])) -> Self {
        match arguments.iter().position(|(layout, _)| !layout.is_valid()) {
            Some(at) => {
                Self(Err(Error::argument("trace", format_args!("argument {} has an impossible layout", at + 1))))
            }
            None => Self::new(define::untyped(group_size, arguments, Box::new(body))),
        }
    }

    /// Takes what was traced, or what was wrong with it.
    pub fn new(traced: Result<Program, String>) -> Self {
        let verified = |program| match verify(&program) {
            Ok(()) => Ok(Arc::new(Traced::new(program, Forms::default(), None))),
            Err(Invalid::Malformed(cause)) => Err(Error::internal("trace", format_args!("malformed IR: {cause}"))),
            Err(Invalid::TooDeep) => Err(Error::limit(
                "trace",
                format_args!("its calls nest beyond the limit of {} levels", Program::DEEPEST),
            )),
            Err(Invalid::Divergent(site)) => Err(Error::argument(
                "trace",
                format_args!(
                    "the barrier or shuffle at {site} is under a condition, or in a loop, that may differ between the \
                     invocations of a workgroup"
                ),
            )),
        };
        Self(traced.map_err(|cause| trace::refusal("trace", &cause)).and_then(verified))
    }

    /// A kernel that a build script made, whose printed forms and source the caller has vouched for.
    pub(crate) fn prebuilt(program: Program, forms: Forms, source: Option<SourceKernel>) -> Self {
        Self(Ok(Arc::new(Traced::new(program, forms, source))))
    }

    /// Its program.
    pub fn program(&self) -> Result<&Program> {
        self.traced().map(|traced| &traced.program)
    }

    #[inline]
    fn traced(&self) -> Result<&Arc<Traced>> {
        self.0.as_ref().map_err(Error::clone)
    }

    /// Runs so many invocations, which are whole workgroups. `config` has the bits of each scalar that it reads.
    pub fn launch(&self, session: &Session, invocations: usize, list: &List<'_>, config: &[u64]) -> Result<()> {
        if self.traced()?.source.is_some() {
            return Err(Error::argument("launch", "appended source is unchecked, and runs only through `Call`"));
        }
        self.launch_any(session, invocations, list, config)
    }

    /// As [`launch`](Self::launch), for appended source too, which the caller has vouched for.
    pub(crate) fn launch_any(
        &self,
        session: &Session,
        invocations: usize,
        list: &List<'_>,
        config: &[u64],
    ) -> Result<()> {
        Launch { context: &session.0, traced: self.traced()?, config, list, invocations }.run()
    }

    /// Whether it sets each element of every argument from the `first` on, whatever that held.
    pub(crate) fn overwrites_from(&self, first: usize) -> bool {
        self.traced()
            .is_ok_and(|traced| (first..traced.program.arguments().len()).all(|buffer| traced.overwrites[buffer]))
    }

    /// A function whose inputs and outputs have the same layouts, with one argument for both of each pair.
    pub fn in_place(&self) -> Result<Self> {
        let traced = self.traced()?;
        let derive =
            || passes::in_place(&traced.program).map(|program| Arc::new(Traced::new(program, Forms::default(), None)));
        let refusal = || {
            Error::argument(
                "run",
                "the function reads other elements than each result's own, so it cannot run in place",
            )
        };
        traced.in_place.get_or_init(derive).clone().map(|traced| Self(Ok(traced))).ok_or_else(refusal)
    }

    /// Fails if a launch would be refused for its sessions or its sizes. The list may still lack its outputs.
    pub(crate) fn check_sizes(&self, session: &Session, invocations: usize, list: &List<'_>) -> Result<()> {
        Launch { context: &session.0, traced: self.traced()?, config: &[], list, invocations }.check_sizes()
    }

    /// The kernel in another language.
    pub fn source(&self, target: Target) -> Result<String> {
        self.traced()?.text(target)
    }

    /// Bytes that [`from_bytes`](Self::from_bytes) of this release reads, on any machine.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let program =
            passes::retrace(self.program()?, false).map_err(|cause| trace::refusal("store kernel", &cause))?;
        let mut bytes = postcard::to_extend(&program, [MAGIC, VERSION].concat())
            .map_err(|cause| Error::internal("store kernel", cause))?;
        bytes.extend(Sha256::digest(&bytes));
        Ok(bytes)
    }

    /// Reads a kernel, and trusts nothing in it: whatever it does, it stays within its arguments.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let refusal = |cause: &dyn std::fmt::Display| Error::file("load kernel", cause);
        let damaged = |cause: &dyn std::fmt::Display| refusal(&format_args!("it is damaged: {cause}"));
        let body = bytes.strip_prefix(MAGIC).ok_or_else(|| refusal(&"these bytes are no kernel"))?;
        let body = body.strip_prefix(VERSION).ok_or_else(|| refusal(&"another release of Anylane stored it"))?;
        let is_whole = |(body, checksum): &(&[u8], &[u8; 32])| {
            Sha256::digest(&bytes[..MAGIC.len() + VERSION.len() + body.len()]) == **checksum
        };
        let (body, _) = body.split_last_chunk().filter(is_whole).ok_or_else(|| damaged(&"its checksum is wrong"))?;
        stack::with_room(stack::FOR_DRIVERS, || {
            let program: Program = postcard::from_bytes(body).map_err(|cause| damaged(&cause))?;
            if program.value_count as usize > body.len() {
                return Err(damaged(&"it claims more values than it can hold"));
            }
            verify(&program).map_err(|cause| damaged(&format_args!("{cause:?}")))?;
            let kernel = Self::new(passes::retrace(&program, true));
            kernel.traced().map_err(|error| damaged(&error.message()))?;
            Ok(kernel)
        })
    }
}
