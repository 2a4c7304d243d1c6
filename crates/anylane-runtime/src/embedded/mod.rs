//! Kernels that were made at build time, and the [`Program`] that runs them.
#![allow(unsafe_code)]

pub mod bundle;
mod call;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::lang::{Described, Element, Parameters, Part, Signature};

use crate::kernel_cache::{self, Key};
use crate::untyped::{UntypedKernel, Wrapper};
use crate::{Device, Function, Grid, Grid3d, Kernel, Session};
use bundle::{Appended, Bundle, Entry, Forms};
pub use call::Call;

/// A bundle that has been read.
struct Loaded {
    /// The keys of the library's kernels, which are in the cache.
    built_in: Vec<Vec<u8>>,
    named: BTreeMap<String, (UntypedKernel, Vec<Vec<Part>>)>,
    appended: Appended,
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
        let define = |program, forms| UntypedKernel::prebuilt(program, forms, None);
        let pin = |(key, entry): (Vec<u8>, Entry)| {
            kernel_cache::pin(&key, define(entry.program, entry.forms));
            key
        };
        let name = |(name, entry): (String, Entry)| (name, (define(entry.program, entry.forms), entry.signature));
        let built_in = built_in.into_iter().map(pin).collect();
        Ok(Loaded { built_in, named: named.into_iter().map(name).collect(), appended })
    }

    /// The program at `site`.
    pub fn open(&'static self, site: &impl Site) -> Result<Program> {
        let loaded = self.loaded.get_or_init(|| self.load()).as_ref().map_err(Error::clone)?;
        Ok(Program { session: site.session()?, loaded })
    }
}

/// What `anylane_build::generate` made, on one device. `program!` gives one.
///
/// From then on every session takes the library's kernels that were built from the program, and traces none of them.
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
        let Some((kernel, signature)) = self.loaded.named.get(name) else {
            let names: Vec<_> = self.loaded.named.keys().collect();
            return Err(refusal(format_args!("the build added no kernel {name:?}; it added {names:?}")));
        };
        if *signature != K::signature() {
            let wanted = std::any::type_name::<K>();
            return Err(refusal(format_args!("{name:?} was built for other types or layouts than those of {wanted}")));
        }
        Ok(K::wrap(kernel.clone()))
    }

    /// Starts on a launch of the kernel `name` in the appended source.
    pub fn call<'a>(&'a self, name: &'a str) -> Call<'a> {
        Call::new(self, name)
    }
}

/// Whether the build of `program` made the library's kernel for `key`.
pub fn is_prebuilt(program: &Program, key: &Key) -> bool {
    program.loaded.built_in.iter().any(|built| built == key.as_bytes())
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(self.session.device()).finish()
    }
}

/// A [`Function`] or a [`Kernel`].
pub trait Embeddable: Typed {}

impl<In: Signature, Out: Signature, Config: Element> Embeddable for Function<In, Out, Config> {}
impl<P: Parameters + Signature, Config: Element> Embeddable for Kernel<P, Config> {}

/// What a program needs of an [`Embeddable`].
pub trait Typed: Wrapper {
    /// The parts of each parameter of its type.
    fn signature() -> Vec<Vec<Part>>;
}

impl<In: Signature, Out: Signature, Config: Element> Typed for Function<In, Out, Config> {
    fn signature() -> Vec<Vec<Part>> {
        vec![In::parts(), Out::parts(), Config::parts()]
    }
}

impl<P: Parameters + Signature, Config: Element> Typed for Kernel<P, Config> {
    fn signature() -> Vec<Vec<Part>> {
        vec![P::parts(), Config::parts()]
    }
}

impl<In: Signature> Described for Grid<In> {
    fn parts() -> Vec<Part> {
        [vec![Part::Grid], In::parts()].concat()
    }
}

impl<In: Signature> Described for Grid3d<In> {
    fn parts() -> Vec<Part> {
        [vec![Part::Grid3d], In::parts()].concat()
    }
}

/// `kernel` as a bundle holds it, with nothing printed yet; or what was wrong with its closure.
pub fn entry<K: Embeddable>(kernel: &K) -> Result<Entry> {
    Ok(Entry { program: kernel.untyped().program()?.clone(), forms: Forms::default(), signature: K::signature() })
}
