//! From a program to an OpenCL kernel, through the cache.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Mutex;

use anylane_codegen::c_family;
use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::{Array, Space};
use opencl3::error_codes::CL_INVALID_KERNEL_NAME;
use opencl3::kernel::{
    CL_KERNEL_NUM_ARGS, CL_KERNEL_WORK_GROUP_SIZE, create_kernel, get_kernel_info, get_kernel_work_group_info,
    release_kernel,
};
use opencl3::program::{
    CL_PROGRAM_BINARIES, CL_PROGRAM_BUILD_LOG, build_program, create_program_with_binary, create_program_with_source,
    get_program_build_info, get_program_info, release_program,
};

use super::object::{Object, error, from};
use super::properties::Properties;
use crate::backend::one_line;
use crate::disk_cache;
use crate::traced::{SourceKernel, Traced};

/// A driver for CPUs puts the local arrays of a whole workgroup on one thread's stack.
const LOCAL_BYTES_IN_A_GROUP: usize = 256 << 10;
/// An error quotes at most this many characters of a build's log.
const LOG_CHARACTERS: usize = 2000;

pub(super) struct Kernel {
    /// Its arguments are its state, so the lock is held from setting them until the launch is queued.
    pub object: Mutex<Object>,
    pub group_size: usize,
    pub words_in_memory: bool,
    pub source: Option<SourceKernel>,
}

/// An OpenCL context of one device.
pub(super) struct Context {
    pub object: Object,
    pub properties: &'static Properties,
    /// Those of the device that the session may use.
    pub features: c_family::Features,
}

impl Context {
    pub fn compile(&self, traced: &Traced) -> Result<Kernel> {
        let &Properties { device, limits, table_bytes, .. } = self.properties;
        let program = &traced.program;
        let refused = |cause| Error::argument("compile", cause);
        let own = |kernel: &SourceKernel| {
            let (text, group_size) = (kernel.appended.opencl.clone()?, program.group_size.unwrap_or(1));
            Ok(c_family::Source { text, group_size, shared_bytes: 0, words_in_memory: false })
        };
        let source = traced.source.as_ref().map_or_else(|| traced.opencl(self.features), own).map_err(refused)?;
        let over = |needed: usize, what: &str, limit: usize| {
            Error::limit("compile", format_args!("the kernel has {needed} {what}, and the driver allows it {limit}"))
        };
        if source.shared_bytes > limits.shared_bytes {
            return Err(over(source.shared_bytes, "bytes of workgroup memory", limits.shared_bytes));
        }
        let tables =
            program.arrays.iter().filter(|array| matches!(array.space, Space::Table(_))).map(Array::bytes).sum();
        if tables as u64 > table_bytes {
            return Err(over(tables, "bytes of tables", table_bytes as usize));
        }
        let entry = traced.source.as_ref().map_or(c_family::ENTRY, |kernel| &kernel.name);
        let kernel = create(&self.load_or_build(&source.text)?, entry)?;
        if let Some(own) = &traced.source {
            let declared = get_kernel_info(kernel.raw(), CL_KERNEL_NUM_ARGS).map_err(from("clGetKernelInfo"))?;
            own.check_count(u32::from(declared) as usize).map_err(refused)?;
        }
        let most = get_kernel_work_group_info(kernel.raw(), device.id(), CL_KERNEL_WORK_GROUP_SIZE);
        let most = usize::from(most.map_err(from("clGetKernelWorkGroupInfo"))?).min(limits.group_size);
        let wanted = source.group_size as usize;
        let group_size = match program.group_size {
            Some(_) if wanted > most => return Err(over(wanted, "invocations in a workgroup", most)),
            Some(_) => wanted,
            None => {
                let local = program.arrays.iter().filter(|array| array.space == Space::Local).map(Array::bytes);
                1 << wanted.min(most).min(LOCAL_BYTES_IN_A_GROUP / local.sum::<usize>().max(1)).max(1).ilog2()
            }
        };
        let words_in_memory = source.words_in_memory;
        Ok(Kernel { object: Mutex::new(kernel), group_size, words_in_memory, source: traced.source.clone() })
    }

    /// Without `-w`, some drivers print their warnings on the program's standard error.
    fn options(&self) -> &'static CStr {
        match self.properties.rounds_correctly {
            true => c"-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt",
            false => c"-cl-std=CL1.2 -w",
        }
    }

    fn load_or_build(&self, text: &str) -> Result<Object> {
        let (context, Properties { device, description, driver, .. }) = (self.object.raw(), self.properties);
        let mut key = vec![b"opencl", text.as_bytes(), description.name.as_bytes(), self.options().to_bytes()];
        key.extend(driver.iter().map(String::as_bytes));
        let load = |binary: &[u8]| {
            // SAFETY: the device is the context's, this driver made the binary, and the program is new.
            self.build(unsafe {
                let created = create_program_with_binary(context, &[device.id()], &[binary]);
                Object::new("clCreateProgramWithBinary", created, release_program)?
            })
        };
        let build = || {
            let created = create_program_with_source(context, &[text]);
            // SAFETY: the program is new.
            let program = unsafe { Object::new("clCreateProgramWithSource", created, release_program)? };
            let program = self.build(program)?;
            // Asking for the binary makes some drivers compile again.
            let binary = disk_cache::is_enabled().then(|| binary(&program)).flatten();
            Ok((program, binary))
        };
        disk_cache::load_or_build(&key, load, build)
    }

    fn build(&self, program: Object) -> Result<Object> {
        let device = self.properties.device.id();
        build_program(program.raw(), &[device], self.options(), None, null_mut()).map_err(|status| {
            let log = get_program_build_info(program.raw(), device, CL_PROGRAM_BUILD_LOG).map(String::from);
            let words = one_line(&log.unwrap_or_default());
            error(format_args!("clBuildProgram, whose log is: {words:.LOG_CHARACTERS$}"), status)
        })?;
        Ok(program)
    }
}

/// The kernel `entry` of a program that has been built, which it keeps alive.
fn create(program: &Object, entry: &str) -> Result<Object> {
    match create_kernel(program.raw(), &CString::new(entry).unwrap_or_default()) {
        Err(CL_INVALID_KERNEL_NAME) => {
            Err(Error::argument("compile", format_args!("the source has no kernel {entry:?}")))
        }
        // SAFETY: the kernel is new.
        created => unsafe { Object::new("clCreateKernel", created, release_kernel) },
    }
}

/// The binary for the program's one device, if the driver gives one.
fn binary(program: &Object) -> Option<Vec<u8>> {
    let binaries: Vec<Vec<u8>> = get_program_info(program.raw(), CL_PROGRAM_BINARIES).ok()?.into();
    binaries.into_iter().find(|binary| !binary.is_empty())
}
