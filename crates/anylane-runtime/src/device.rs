//! The devices of this machine.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use anylane_core::{Capabilities, Error, ErrorExt, Result, detect};

use crate::Backend;
use crate::backend::{Adapter, cpu};

/// Something that runs kernels: the CPU, a GPU under one back end, or the simulator.
///
/// It prints as, and parses from, `NAME:ORDINAL`, such as `webgpu:0`; in parsing the ordinal may be left out.
#[derive(Clone)]
pub struct Device {
    backend: Backend,
    ordinal: usize,
    pub(crate) adapter: &'static dyn Adapter,
}

impl Device {
    /// The CPU and then every GPU, software ones too. The simulator and ONNX Runtime are left out.
    pub fn all() -> Vec<Self> {
        let listed = Backend::ALL.iter().filter(|backend| !matches!(backend, Backend::Onnx | Backend::Simulator));
        listed.flat_map(|&backend| Self::of(backend)).collect()
    }

    pub(crate) fn of(backend: Backend) -> impl Iterator<Item = Self> {
        let adapters = backend.adapters().iter().flatten().enumerate();
        adapters.map(move |(ordinal, &adapter)| Self { backend, ordinal, adapter })
    }

    /// The number of devices that `backend` has: 0 where it has no driver.
    pub fn count(backend: Backend) -> usize {
        Self::of(backend).count()
    }

    /// The device of `backend` with this ordinal. The error says why there is none.
    pub fn new(backend: Backend, ordinal: usize) -> Result<Self> {
        Self::of(backend).nth(ordinal).ok_or_else(|| match backend.adapters() {
            Err(reason) => Error::unavailable("find device", format_args!("{backend}: {reason}")),
            Ok(all) => {
                let cause = format_args!("there is no {backend}:{ordinal}; the last is {backend}:{}", all.len() - 1);
                Error::argument("find device", cause)
            }
        })
    }

    /// The CPU.
    pub fn cpu() -> Self {
        Self { backend: Backend::Cpu, ordinal: 0, adapter: &*cpu::ADAPTER }
    }

    /// Its back end.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Its place among that back end's devices.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// What its maker calls it.
    pub fn name(&self) -> &str {
        &self.adapter.describe().name
    }

    /// Whether the CPU only pretends to be this device. [`Session::auto`](crate::Session::auto) never picks one.
    pub fn is_software(&self) -> bool {
        self.adapter.describe().software
    }

    /// Whether it is a GPU that shares the CPU's chip and memory. [`Session::auto`](crate::Session::auto) picks only
    /// those of Apple's and NVIDIA's Arm chips.
    pub fn is_integrated(&self) -> bool {
        self.adapter.describe().integrated
    }

    /// Whether its kernels can compute in `f64`. Where they cannot, one that does is never narrowed: a session that
    /// chose this device runs it on the CPU, and any other refuses it.
    pub fn supports_f64(&self) -> bool {
        self.adapter.describe().float64
    }

    /// What the hardware and its system offer.
    pub fn capabilities_detected(&self) -> Capabilities {
        self.adapter.describe().detected
    }

    /// What this program has code for, on this kind of device.
    pub fn capabilities_compiled(&self) -> Capabilities {
        self.adapter.describe().compiled
    }

    /// What is both detected and compiled.
    pub fn capabilities_enabled(&self) -> Capabilities {
        if self.backend.is_on_host() {
            detect::enabled()
        } else {
            self.capabilities_detected() & self.capabilities_compiled()
        }
    }

    /// Its memory in bytes, if its driver tells. A device that shares the host's memory reports that.
    pub fn total_memory(&self) -> Option<u64> {
        self.adapter.memory().map(|memory| memory.total)
    }

    /// The bytes that could be allocated now, if its driver tells.
    pub fn free_memory(&self) -> Option<u64> {
        self.adapter.memory()?.free
    }

    /// Prepares the calling thread to use `capabilities`. On Linux that asks for AMX's tile state, and AMX is no
    /// longer enabled if that is refused. On a GPU it does nothing.
    pub fn configure_thread(&self, capabilities: Capabilities) -> ThreadGuard {
        let granted = if self.backend.is_on_host() { detect::configure_thread(capabilities) } else { capabilities };
        ThreadGuard { capabilities: granted & self.capabilities_detected(), thread: PhantomData }
    }
}

/// Whether two devices are one real card, which two back ends may both list.
pub fn is_same_card(a: &Device, b: &Device) -> bool {
    if a.backend.is_on_host() || b.backend.is_on_host() || a.is_software() || b.is_software() {
        return false;
    }
    let bus = |device: &Device| device.adapter.describe().bus;
    let is_alike = |x: &Device, y: &Device| match bus(a).and(bus(b)) {
        Some(_) => bus(x) == bus(y),
        None => x.name() == y.name(),
    };
    // Cards of one name, or with one number in several PCI domains, are paired off in their order.
    let rank =
        |device: &Device| Device::of(device.backend).take(device.ordinal).filter(|x| is_alike(x, device)).count();
    is_alike(a, b) && rank(a) == rank(b)
}

/// Stands for a thread that [`Device::configure_thread`] has prepared, and so stays on it.
#[derive(Debug)]
#[must_use = "keep it for as long as the thread uses the capabilities"]
pub struct ThreadGuard {
    capabilities: Capabilities,
    thread: PhantomData<*const ()>,
}

impl ThreadGuard {
    /// Those of the capabilities asked for that the thread may use.
    pub fn capabilities(&self) -> Capabilities {
        self.capabilities
    }
}

/// Parses `NAME[:ORDINAL]`.
pub(crate) fn parse_name(text: &str) -> Result<(Backend, Option<usize>)> {
    let Some((name, ordinal)) = text.split_once(':') else { return Ok((text.parse()?, None)) };
    let malformed =
        |_| Error::argument("parse device", format_args!("in {text:?}, {ordinal:?} is not an ordinal such as 0"));
    Ok((name.parse()?, Some(ordinal.trim().parse().map_err(malformed)?)))
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (backend, ordinal) = parse_name(text)?;
        Self::new(backend, ordinal.unwrap_or(0))
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        (self.backend, self.ordinal) == (other.backend, other.ordinal)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.backend, self.ordinal))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.name())
    }
}
