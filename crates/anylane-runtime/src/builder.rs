//! How a session chooses its device and its share of the CPU.

use std::env::VarError;
use std::sync::{Arc, Mutex};

use anylane_core::{Capabilities, Error, ErrorExt, Result};

use crate::backend::Restrictions;
use crate::context::{Blas, Context, Options};
use crate::cores::Cores;
use crate::sync::lock;
use crate::{Backend, Device, Session, device};

/// The GPU back ends, in the order in which they are tried.
pub const PREFERENCE: [Backend; 5] = [Backend::Metal, Backend::Cuda, Backend::Rocm, Backend::WebGpu, Backend::OpenCl];

/// The GPUs of `backends` that a session may choose itself, best first. An integrated one is seldom faster than the cores
/// beside it, but for those of Apple's and NVIDIA's Arm chips, which come last.
pub fn automatic_gpus(backends: &[Backend]) -> impl Iterator<Item = Device> {
    let real = || backends.iter().flat_map(|&backend| Device::of(backend)).filter(|device| !device.is_software());
    let is_strong =
        |gpu: &Device| cfg!(target_arch = "aarch64") && matches!(gpu.backend(), Backend::Metal | Backend::Cuda);
    real().filter(|gpu| !gpu.is_integrated()).chain(real().filter(Device::is_integrated).filter(is_strong))
}

/// More threads than this are taken for a typing error.
const MOST_THREADS: usize = 4096;

/// The options of a [`Session`].
///
/// The device is the first of: [`device`](Self::device); the variable `ANYLANE_BACKEND`, as `NAME[:ORDINAL]`;
/// [`backend`](Self::backend); the first discrete GPU that opens under Metal, CUDA, ROCm, WebGPU or OpenCL; the GPU of
/// an Arm chip by Apple or NVIDIA; the CPU. One that was asked for and cannot open is an error.
/// `ANYLANE_CAPABILITIES` and `ANYLANE_THREADS` narrow the CPU further.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionBuilder {
    device: Option<Device>,
    backend: Option<Backend>,
    ordinal: Option<usize>,
    threads: Option<usize>,
    capabilities: Option<Capabilities>,
    options: Options,
}

impl Session {
    /// Opens the device that `ANYLANE_BACKEND` names, or else the best one.
    pub fn auto() -> Result<Self> {
        Self::builder().open()
    }

    /// The process's own session, opened as [`auto`](Self::auto) on first use, and again after its device has failed.
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: Mutex<Option<&'static Session>> = Mutex::new(None);
        let mut global = lock(&GLOBAL);
        match global.filter(|session| session.0.check().is_ok()) {
            Some(session) => Ok(session),
            None => Ok(global.insert(Box::leak(Box::new(Self::auto()?)))),
        }
    }

    /// Opens `device`, whatever the environment names.
    pub fn on(device: &Device) -> Result<Self> {
        Self::builder().device(device).open()
    }

    /// Starts on a session with options.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }
}

/// `builder`, for a device that is made weaker than it is.
pub fn restricted(builder: SessionBuilder, restrictions: Restrictions) -> SessionBuilder {
    SessionBuilder { options: Options { restrictions, ..builder.options }, ..builder }
}

/// The value of a variable of the environment, unless it is unset or blank.
fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    let parsed = match std::env::var(name) {
        Err(VarError::NotPresent) => return Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Error::argument("open", "it is not text")),
        Ok(text) => Some(text.trim()).filter(|text| !text.is_empty()).map(parse).transpose(),
    };
    parsed.map_err(|cause| Error::argument("open", format_args!("{name}: {}", cause.message())))
}

fn thread_count(threads: Option<usize>, shown: impl std::fmt::Debug) -> Result<usize> {
    let refused =
        || Error::argument("open", format_args!("{shown:?} is not a number of threads from 1 to {MOST_THREADS}"));
    threads.filter(|threads| (1..=MOST_THREADS).contains(threads)).ok_or_else(refused)
}

impl SessionBuilder {
    /// Uses this device, whatever the environment says.
    pub fn device(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// Uses this back end, unless `ANYLANE_BACKEND` names one.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// Uses this device of the back end, instead of the first.
    pub fn ordinal(self, ordinal: usize) -> Self {
        Self { ordinal: Some(ordinal), ..self }
    }

    /// Does CPU work on this many threads of the session's own, instead of the caller's rayon pool. With 1, it stays
    /// on the caller's thread. It starts at most 64, or two for each core if that is more.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Uses only these instruction sets of the CPU. Those that it lacks are ignored, and `serial` always stays.
    pub fn capabilities(self, capabilities: Capabilities) -> Self {
        Self { capabilities: Some(capabilities), ..self }
    }

    /// Makes each call finish before it returns, so that a failure belongs to the call that caused it.
    pub fn blocking(self, blocking: bool) -> Self {
        Self { options: Options { blocking, ..self.options }, ..self }
    }

    /// Chooses how a vendor's BLAS library is used.
    pub fn blas(self, blas: Blas) -> Self {
        Self { options: Options { blas, ..self.options }, ..self }
    }

    fn cores(&self) -> Result<Arc<Cores>> {
        let allowed = [self.capabilities, variable("ANYLANE_CAPABILITIES", str::parse)?].into_iter().flatten();
        let own = self.threads.map(|threads| thread_count(Some(threads), threads)).transpose()?;
        let threads =
            [own, variable("ANYLANE_THREADS", |text| thread_count(text.parse().ok(), text))?].into_iter().flatten();
        Cores::new(allowed.fold(Capabilities::ANY, |all, these| all & these), threads.min()).map(Arc::new)
    }

    /// The device that was asked for, if any was.
    fn named_device(&self) -> Result<Option<Device>> {
        if self.device.is_some() {
            return Ok(self.device.clone());
        }
        let (backend, ordinal) = match variable("ANYLANE_BACKEND", device::parse_name)? {
            // The builder's ordinal counts the devices of the builder's back end.
            Some((backend, ordinal)) => {
                (Some(backend), ordinal.or(self.ordinal.filter(|_| self.backend.is_none_or(|own| own == backend))))
            }
            None => (self.backend, self.ordinal),
        };
        let has_gpu = |&backend: &Backend| Device::of(backend).any(|device| !device.is_software());
        let best = || PREFERENCE.into_iter().find(has_gpu).unwrap_or(Backend::Cpu);
        let backend = backend.or_else(|| ordinal.map(|_| best()));
        backend.map(|backend| Device::new(backend, ordinal.unwrap_or(0))).transpose()
    }

    /// A session on a driver of `device` that is open already.
    #[cfg(feature = "wgpu-31")]
    pub(crate) fn open_with(self, device: &Device, driver: Box<dyn crate::backend::Driver>) -> Result<Session> {
        Context::with_driver(device, driver, self.options, &self.cores()?, false).map(Session)
    }

    /// Opens the session.
    pub fn open(self) -> Result<Session> {
        let open = || {
            let cores = self.cores()?;
            if let Some(device) = self.named_device()? {
                return Context::open(&device, self.options, &cores, false);
            }
            for gpu in automatic_gpus(&PREFERENCE) {
                match Context::open(&gpu, self.options, &cores, true) {
                    Ok(context) => return Ok(context),
                    Err(cause) => log::warn!("passing over {gpu}: {}", cause.message()),
                }
            }
            Context::open(&Device::cpu(), self.options, &cores, false)
        };
        open().map(Session).map_err(|error| error.during("open"))
    }
}
