//! From a program to an OpenCL kernel, through the cache.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::Mutex;

use anylane_codegen::c_family::{self, Dialect};
use anylane_core::{Error, Result};
use anylane_kernel::ir::{Array, Program, Space};
use opencl3::kernel::{CL_KERNEL_WORK_GROUP_SIZE, create_kernel, get_kernel_work_group_info, release_kernel};
use opencl3::program::{
    CL_PROGRAM_BINARIES, CL_PROGRAM_BUILD_LOG, build_program, create_program_with_binary, create_program_with_source,
    get_program_build_info, get_program_info, release_program,
};

use super::object::{Object, error, from};
use super::properties::Properties;
use crate::cache;

/// A driver for CPUs puts the local arrays of a whole workgroup on one thread's stack.
const LOCAL_BYTES_IN_A_GROUP: usize = 256 << 10;
/// An error quotes at most this many characters of a build's log.
const LOG_CHARACTERS: usize = 2000;

pub(super) struct Kernel {
    /// Its arguments are its state, so the lock is held from setting them until the launch is queued.
    pub object: Mutex<Object>,
    pub group_size: usize,
    pub words_in_memory: bool,
}

pub(super) struct Compiler<'a> {
    pub context: &'a Object,
    pub properties: &'a Properties,
}

impl Compiler<'_> {
    pub fn compile(&self, program: &Program) -> Result<Kernel> {
        let Properties { device, limits, features, .. } = *self.properties;
        let source =
            c_family::print(program, Dialect::OpenCl, features).map_err(|cause| Error::argument("compile", cause))?;
        let over = |needed: usize, what: &str, limit: usize| {
            Error::limit("compile", format_args!("the kernel has {needed} {what}, and the driver allows it {limit}"))
        };
        if source.shared_bytes > limits.shared_bytes {
            return Err(over(source.shared_bytes, "bytes of workgroup memory", limits.shared_bytes));
        }
        let tables =
            program.arrays.iter().filter(|array| matches!(array.space, Space::Table(_))).map(Array::bytes).sum();
        if tables as u64 > self.properties.table_bytes {
            return Err(over(tables, "bytes of tables", self.properties.table_bytes as usize));
        }
        let kernel = self.load_or_build(&source.text)?;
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
        Ok(Kernel { object: Mutex::new(kernel), group_size, words_in_memory: source.words_in_memory })
    }

    /// Without `-w`, some drivers print their warnings on the program's standard error.
    fn options(&self) -> &'static CStr {
        match self.properties.rounds_correctly {
            true => c"-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt",
            false => c"-cl-std=CL1.2 -w",
        }
    }

    fn load_or_build(&self, text: &str) -> Result<Object> {
        let (context, Properties { device, name, driver, .. }) = (self.context.raw(), self.properties);
        let mut key = vec![b"opencl", text.as_bytes(), name.as_bytes(), self.options().to_bytes()];
        key.extend(driver.iter().map(String::as_bytes));
        let load = |binary: &[u8]| {
            // SAFETY: the device is the context's, this driver made the binary, and the program is new.
            self.build(&unsafe {
                let created = create_program_with_binary(context, &[device.id()], &[binary]);
                Object::new("clCreateProgramWithBinary", created, release_program)?
            })
        };
        let build = || {
            let created = create_program_with_source(context, &[text]);
            // SAFETY: the program is new.
            let program = unsafe { Object::new("clCreateProgramWithSource", created, release_program)? };
            // Asking for the binary makes some drivers compile again.
            Ok((self.build(&program)?, cache::is_enabled().then(|| binary(&program)).flatten()))
        };
        cache::load_or_build(&key, load, build)
    }

    /// Builds `program`, and gives its kernel, which keeps it alive.
    fn build(&self, program: &Object) -> Result<Object> {
        let device = self.properties.device.id();
        build_program(program.raw(), &[device], self.options(), None, null_mut()).map_err(|status| {
            let log = get_program_build_info(program.raw(), device, CL_PROGRAM_BUILD_LOG).map(String::from);
            let words = log.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
            error(format_args!("clBuildProgram, whose log is: {words:.LOG_CHARACTERS$}"), status)
        })?;
        let entry = CString::new(c_family::ENTRY).unwrap_or_default();
        // SAFETY: the kernel is new.
        unsafe { Object::new("clCreateKernel", create_kernel(program.raw(), &entry), release_kernel) }
    }
}

/// The binary for the program's one device, if the driver gives one.
fn binary(program: &Object) -> Option<Vec<u8>> {
    let binaries: Vec<Vec<u8>> = get_program_info(program.raw(), CL_PROGRAM_BINARIES).ok()?.into();
    binaries.into_iter().find(|binary| !binary.is_empty())
}
