//! Kernels that were made at build time, and the [`Program`] that runs them.
#![allow(unsafe_code)]

pub mod bundle;
mod call;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anylane_core::{Error, Result};
use anylane_kernel::lang::{Element, Parameters, Part, Signature};

use crate::definition::Definition;
use crate::{Device, Function, Grid, Kernel, Session};
use bundle::{Appended, Bundle, Entry, Forms};
pub use call::Call;
#[cfg(feature = "cuda")]
pub(crate) use call::Parameter;
pub(crate) use call::SourceKernel;

/// A bundle that has been read. Contexts know each kernel by its address, so it is kept for good.
pub(crate) struct Loaded {
    pub built_in: BTreeMap<String, Definition>,
    named: BTreeMap<String, (Definition, Vec<Vec<Part>>, bool)>,
    appended: Arc<Appended>,
    /// The appended kernels that have been called.
    called: Mutex<Vec<Definition>>,
}

/// The bytes that `program!` includes.
pub struct Embedded {
    bytes: &'static [u8],
    loaded: OnceLock<Result<Loaded>>,
}

/// Where a program can run: a [`Device`], which is opened, or a [`Session`].
pub trait Site {
    /// A session there.
    fn session(&self) -> Result<Session>;
}

impl Site for Device {
    fn session(&self) -> Result<Session> {
        Session::on(self).inspect_err(|error| log::warn!("{self} does not open: {}", error.message()))
    }
}

impl Site for Session {
    fn session(&self) -> Result<Session> {
        Ok(self.clone())
    }
}

impl<T: Site> Site for &T {
    fn session(&self) -> Result<Session> {
        T::session(self)
    }
}

impl Embedded {
    /// # Safety
    /// The bytes are what `generate` wrote: the kernels in them run unchecked.
    pub const unsafe fn new(bytes: &'static [u8]) -> Self {
        Self { bytes, loaded: OnceLock::new() }
    }

    fn load(&self) -> Result<Loaded> {
        let Bundle { built_in, named, appended } = Bundle::from_bytes(self.bytes)?;
        let define = |program, forms| Definition::printed(program, forms, None);
        let user = |entry: Entry| (define(entry.program, entry.forms), entry.signature, entry.aligned);
        Ok(Loaded {
            built_in: built_in.into_iter().map(|(name, entry)| (name, define(entry.program, entry.forms))).collect(),
            named: named.into_iter().map(|(name, entry)| (name, user(entry))).collect(),
            appended: Arc::new(appended),
            called: Mutex::default(),
        })
    }

    /// The program at `site`.
    pub fn open(&'static self, site: &impl Site) -> Result<Program> {
        let (loaded, session) =
            (self.loaded.get_or_init(|| self.load()).as_ref().map_err(Error::clone)?, site.session()?);
        let mut known = session.0.embedded.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.iter().any(|&other| std::ptr::eq(other, loaded)) {
            known.push(loaded);
        }
        drop(known);
        Ok(Program { session, loaded })
    }
}

/// What `anylane_build::generate` made, on one device. `program!` gives one.
///
/// From then on its session takes the kernels of each FFT and MSM that was built from the program, and traces none.
#[derive(Clone)]
pub struct Program {
    session: Session,
    loaded: &'static Loaded,
}

impl Program {
    /// The session that it runs on.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The [`Function`] or [`Kernel`] that `add_kernel` was given under `name`. Its types must have the layouts and
    /// the moduli of those in the build script.
    pub fn kernel<K: Embeddable>(&self, name: &str) -> Result<K> {
        let refusal = |cause: fmt::Arguments<'_>| Error::argument("find kernel", cause);
        let Some((definition, signature, aligned)) = self.loaded.named.get(name) else {
            let names: Vec<_> = self.loaded.named.keys().collect();
            return Err(refusal(format_args!("the build added no kernel {name:?}; it added {names:?}")));
        };
        if *signature != K::signature() {
            let wanted = std::any::type_name::<K>();
            return Err(refusal(format_args!("{name:?} was built for other types or layouts than those of {wanted}")));
        }
        // SAFETY: the signatures agree.
        Ok(unsafe { K::define(Defined(definition.clone(), *aligned)) })
    }

    /// Starts on a launch of the kernel `name` in the appended source.
    pub fn call<'a>(&'a self, name: &'a str) -> Call<'a> {
        Call::new(self, name)
    }

    /// Whether the build made the library's kernel of that name.
    #[doc(hidden)]
    pub fn has(&self, name: &str) -> bool {
        self.loaded.built_in.contains_key(name)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(self.session.device()).finish()
    }
}

/// A kernel without its type, and whether it is a function whose inputs must have one length.
pub struct Defined(Definition, bool);

/// Closes [`Embeddable`] to other crates.
pub trait Sealed {}
impl<In, Out, Config> Sealed for Function<In, Out, Config> {}
impl<P, Config> Sealed for Kernel<P, Config> {}

/// A [`Function`] or a [`Kernel`].
pub trait Embeddable: Sealed {
    #[doc(hidden)]
    fn signature() -> Vec<Vec<Part>>;

    /// # Safety
    /// The kernel was traced for a type with this signature.
    #[doc(hidden)]
    unsafe fn define(defined: Defined) -> Self;

    #[doc(hidden)]
    fn defined(&self) -> Defined;
}

/// `kernel` as a bundle holds it, with nothing printed yet; or what was wrong with its closure.
pub fn entry<K: Embeddable>(kernel: &K) -> Result<Entry> {
    let Defined(definition, aligned) = kernel.defined();
    Ok(Entry {
        program: definition.get()?.program.clone(),
        forms: Forms::default(),
        signature: K::signature(),
        aligned,
    })
}

// SAFETY: its parts are those of its inputs, after one of its own.
unsafe impl<In: Signature> Signature for Grid<In> {
    fn parts() -> Vec<Part> {
        [vec![Part::Grid], In::parts()].concat()
    }
}

impl<In: Signature, Out: Signature, Config: Element> Embeddable for Function<In, Out, Config> {
    fn signature() -> Vec<Vec<Part>> {
        vec![In::parts(), Out::parts(), Config::parts()]
    }

    unsafe fn define(Defined(definition, aligned): Defined) -> Self {
        Self::defined_by(definition, aligned)
    }

    fn defined(&self) -> Defined {
        Defined(self.definition.clone(), self.aligned)
    }
}

impl<P: Parameters + Signature, Config: Element> Embeddable for Kernel<P, Config> {
    fn signature() -> Vec<Vec<Part>> {
        vec![P::parts(), Config::parts()]
    }

    unsafe fn define(Defined(definition, _): Defined) -> Self {
        Self::defined_by(definition)
    }

    fn defined(&self) -> Defined {
        Defined(self.definition.clone(), false)
    }
}
