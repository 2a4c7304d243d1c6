//! What an OpenCL device is and can take, and whether it can be used at all.

use anylane_codegen::c_family::{Features, START_UNIT};
use anylane_core::Capabilities;
use opencl3::device::{
    CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, CL_FP_INF_NAN, CL_FP_ROUND_TO_NEAREST,
    Device,
};
use opencl3::error_codes::{ClError, error_text};
use opencl3::platform::Platform;

use crate::backend::{Description, Limits};

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    DiscreteGpu,
    IntegratedGpu,
    Accelerator,
    Cpu,
}

pub(super) struct Properties {
    pub platform: Platform,
    pub device: Device,
    pub description: Description,
    pub kind: Kind,
    pub memory: u64,
    pub limits: Limits,
    pub features: Features,
    pub rounds_correctly: bool,
    /// The most bytes in all of a kernel's tables.
    pub table_bytes: u64,
    /// Whether `clEnqueueFillBuffer` serves. After it, Oclgrind takes all but one pattern to be uninitialised.
    pub fills: bool,
    /// The platform's name and version, and the device's and its driver's versions.
    pub driver: [String; 4],
}

/// Whether a version such as `OpenCL 3.0 CUDA` or `OpenCL C 1.2` is 1.2 or later.
fn is_recent(version: &str) -> bool {
    let numbers = |word: &str| {
        let (major, minor) = word.split_once('.')?;
        Some((major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?))
    };
    version.split_whitespace().find_map(numbers).is_some_and(|version| version >= (1, 2))
}

/// What keeps the device from running our kernels, if anything does.
fn obstacle(platform: Platform, device: Device) -> Result<Option<String>, ClError> {
    let old = |version: String| (!is_recent(&version)).then(|| format!("has {}, and 1.2 is needed", version.trim()));
    // A device of OpenCL 1.0 cannot be asked for the version of its language.
    if let Some(reason) = old(platform.version()?).or(old(device.version()?)) {
        return Ok(Some(reason));
    }
    let needs = [
        (device.available()?, "is not available"),
        (device.compiler_available()?, "has no compiler"),
        (device.endian_little()?, "is big-endian"),
        // The embedded profile may do without either.
        (device.single_fp_config()? & CL_FP_ROUND_TO_NEAREST != 0, "cannot round to nearest"),
        (device.single_fp_config()? & CL_FP_INF_NAN != 0, "has no infinities or NaNs"),
    ];
    Ok(needs.iter().find(|need| !need.0).map(|need| need.1.into()).or(old(device.opencl_c_version()?)))
}

fn kind(device: Device) -> Result<Kind, ClError> {
    // A simulator claims every type. OpenCL 2.0 deprecates the question about memory.
    Ok(match device.dev_type()? {
        types if types & CL_DEVICE_TYPE_CPU != 0 => Kind::Cpu,
        types if types & CL_DEVICE_TYPE_GPU == 0 => Kind::Accelerator,
        _ if device.host_unified_memory().unwrap_or(false) => Kind::IntegratedGpu,
        _ => Kind::DiscreteGpu,
    })
}

/// Only an extension tells, and each maker had one before Khronos did.
fn bus(device: Device) -> Option<u32> {
    let extensions = device.extensions().ok()?;
    let has = |name| extensions.split_whitespace().any(|extension| extension == name);
    match () {
        () if has("cl_khr_pci_bus_info") => device.pcibusinfokhr_intel().ok().map(|info| info.pci_bus),
        () if has("cl_nv_device_attribute_query") => device.pci_bus_id_nv().ok(),
        () if has("cl_amd_device_attribute_query") => device.pci_bus_id_amd().ok(),
        () => None,
    }
}

fn limits(device: Device) -> Result<Limits, ClError> {
    let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
    let buffer_bytes = size(device.max_mem_alloc_size()?.min((START_UNIT as u64) << 32));
    let along_the_first_axis = device.max_work_item_sizes()?.first().copied().unwrap_or(1);
    Ok(Limits {
        buffer_bytes,
        binding_bytes: buffer_bytes,
        binding_alignment: START_UNIT,
        // OpenCL bounds only the invocations, by the device's `size_t`, and no dispatch has more than 2^31.
        groups: i32::MAX as usize,
        group_size: device.max_work_group_size()?.min(along_the_first_axis).max(1),
        shared_bytes: size(device.local_mem_size()?),
        // Each takes a pointer, and so may the words; no kernel has more than 255 parameters.
        buffers: (device.max_parameter_size()? / 8).min(255).saturating_sub(1),
        dispatch_cost: crate::backend::WEAK_GPU_DISPATCH_COST,
    })
}

impl Properties {
    /// The device's properties, or why it is passed over.
    pub fn of(platform: Platform, device: Device) -> Result<Self, String> {
        let name = device.name().map_or_else(|_| "a device".into(), |name| name.trim().to_owned());
        let unanswered = |ClError(status)| format!("{name} does not describe itself: {}", error_text(status));
        match obstacle(platform, device).map_err(unanswered)? {
            Some(obstacle) => Err(format!("{name} {obstacle}")),
            None => Self::query(platform, device, name.clone()).map_err(unanswered),
        }
    }

    fn query(platform: Platform, device: Device, name: String) -> Result<Self, ClError> {
        let extensions = device.extensions()?;
        let has = |wanted: &str| extensions.split_whitespace().any(|extension| extension == wanted);
        let features = Features {
            float64: device.double_fp_config().is_ok_and(|abilities| abilities != 0),
            int64: device.profile()?.trim() == "FULL_PROFILE" || has("cles_khr_int64"),
            wide_atomics: has("cl_khr_int64_base_atomics"),
            shuffle_width: 0,
        };
        let kind = kind(device)?;
        let description = Description {
            name,
            detected: Capabilities::OPENCL,
            compiled: Capabilities::OPENCL,
            software: kind == Kind::Cpu,
            integrated: kind == Kind::IntegratedGpu,
            float64: features.float64,
            bus: bus(device),
        };
        Ok(Self {
            platform,
            device,
            description,
            kind,
            memory: device.global_mem_size()?,
            limits: limits(device)?,
            features,
            rounds_correctly: device.single_fp_config()? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            table_bytes: device.max_constant_buffer_size()?,
            fills: platform.name()? != "Oclgrind",
            driver: [platform.name()?, platform.version()?, device.version()?, device.driver_version()?],
        })
    }
}
