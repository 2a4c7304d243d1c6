//! `anylane devices`: what this machine has, and why it lacks the rest.

use anylane::prelude::*;
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::console;
use crate::failure::Outcome;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON object, with memory in bytes
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Outcome {
    let (devices, absent) = match options.device()? {
        Some(device) => (vec![device], Vec::new()),
        None => survey()?,
    };
    if arguments.json {
        let devices: Vec<_> = devices.iter().map(as_json).collect();
        let absent: Vec<_> =
            absent.iter().map(|(backend, reason)| json!({ "backend": backend.name(), "reason": reason })).collect();
        return console::result(format_args!("{:#}", json!({ "devices": devices, "absent": absent })));
    }
    devices.iter().try_for_each(print)?;
    absent.iter().try_for_each(|(backend, reason)| console::result(format_args!("{backend:<12} absent: {reason}")))
}

/// A back end without a device, and the reason.
type Absence = (Backend, String);

fn survey() -> Result<(Vec<Device>, Vec<Absence>)> {
    let (mut devices, mut absent) = (Vec::new(), Vec::new());
    for &backend in Backend::ALL {
        if let Err(error) = Device::new(backend, 0) {
            let reason = error.message().strip_prefix(&format!("{backend}: ")).unwrap_or(error.message());
            absent.push((backend, reason.to_owned()));
        }
        for ordinal in 0..Device::count(backend) {
            devices.push(Device::new(backend, ordinal)?);
        }
    }
    Ok((devices, absent))
}

fn capability_sets(device: &Device) -> [(&'static str, Capabilities); 3] {
    [
        ("detected", device.capabilities_detected()),
        ("compiled", device.capabilities_compiled()),
        ("enabled", device.capabilities_enabled()),
    ]
}

fn print(device: &Device) -> Outcome {
    let software = if device.is_software() { " (software)" } else { "" };
    console::result(format_args!("{device:<12} {}{software}", device.name()))?;
    for (name, set) in capability_sets(device) {
        console::result(format_args!("  {name:<10} {set}"))?;
    }
    let [total, free] = [device.total_memory(), device.free_memory()]
        .map(|bytes| bytes.map_or("unknown".to_owned(), |bytes| HumanBytes(bytes).to_string()));
    console::result(format_args!("  {:<10} {total} total, {free} free\n", "memory"))
}

fn as_json(device: &Device) -> Value {
    let names = |set: Capabilities| set.iter().map(|capability| capability.to_string()).collect::<Value>();
    json!({
        "device": device.to_string(),
        "backend": device.backend().name(),
        "ordinal": device.ordinal(),
        "name": device.name(),
        "software": device.is_software(),
        "capabilities": Value::from_iter(capability_sets(device).map(|(name, set)| (name, names(set)))),
        "total_memory": device.total_memory(),
        "free_memory": device.free_memory(),
    })
}
