//! Has an OpenCL driver of the build machine compile the appended source, to find its mistakes early.

use std::ptr::null_mut;

use anylane_core::{Error, ErrorExt, Result};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE;
use opencl3::program::{Program, build_program};

/// Whether a driver took `source`; an error if one refused it.
pub(crate) fn check(source: &str) -> Result<bool> {
    for device in get_all_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default() {
        let Ok(context) = Context::from_device(&Device::new(device)) else { continue };
        let Ok(program) = Program::create_from_source(&context, source) else { continue };
        match build_program(program.get(), &[device], c"-cl-std=CL1.2 -w", None, null_mut()) {
            Ok(()) => return Ok(true),
            Err(CL_BUILD_PROGRAM_FAILURE) => {
                let log = program.get_build_log(device).unwrap_or_default();
                let cause = format!("the OpenCL source does not compile:\n{}", log.trim());
                return Err(Error::argument("generate", cause));
            }
            Err(_) => {}
        }
    }
    Ok(false)
}
