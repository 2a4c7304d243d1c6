//! NVRTC, the compiler of CUDA C++ that NVIDIA's toolkit has as a library.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr::null;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::internal::{Call, Library};

anylane_runtime::c_functions! {
    /// The part of `nvrtc.h` that is used.
    Compiler {
        create = nvrtcCreateProgram(
            program: *mut usize, source: *const c_char, name: *const c_char,
            header_count: c_int, headers: *const *const c_char, header_names: *const *const c_char
        );
        compile = nvrtcCompileProgram(program: usize, count: c_int, options: *const *const c_char);
        log_size = nvrtcGetProgramLogSize(program: usize, bytes: *mut usize);
        log = nvrtcGetProgramLog(program: usize, log: *mut c_char);
        ptx_size = nvrtcGetPTXSize(program: usize, bytes: *mut usize);
        ptx = nvrtcGetPTX(program: usize, ptx: *mut c_char);
        destroy = nvrtcDestroyProgram(program: *mut usize);
    }
}

/// Where a toolkit may be.
pub(crate) fn toolkits() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    named.filter(|root| root.is_absolute()).chain(cfg!(unix).then(|| "/usr/local/cuda".into()))
}

impl Compiler {
    /// The oldest comes first, since more drivers take its PTX.
    pub fn find() -> Result<Self, String> {
        let (directories, names): (&[_], &[_]) = match cfg!(windows) {
            true => (&["bin", "bin/x64"], &["nvrtc64_120_0.dll", "nvrtc64_130_0.dll"]),
            false => (&["lib64", "lib"], &["libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so"]),
        };
        let in_toolkits = toolkits().flat_map(|root| directories.iter().map(move |directory| root.join(directory)));
        let files =
            [PathBuf::new()].into_iter().chain(in_toolkits).flat_map(|at| names.iter().map(move |name| at.join(name)));
        Self::load(&Library::open(files)?, 0)
    }

    /// The PTX of `source`, which has no NUL, for the oldest architecture that CUDA 13 knows.
    pub fn compile(&self, source: &str) -> Result<String> {
        let (source, options) =
            (CString::new(source).unwrap_or_default(), [c"--gpu-architecture=compute_75".as_ptr(), c"-w".as_ptr()]);
        let mut program = 0;
        // SAFETY: the pointers are to locals, and each buffer has the size that the compiler asked for.
        unsafe {
            let (create, name) = (self.create, c"arithmetic.cu");
            if let status @ 1.. = (create.function)(&mut program, source.as_ptr(), name.as_ptr(), 0, null(), null()) {
                let cause = format_args!("{} failed with status {status}", create.name);
                return Err(Error::unavailable("generate", cause));
            }
            let fetch = |size: Call<unsafe extern "C" fn(_, _) -> _>,
                         get: Call<unsafe extern "C" fn(_, *mut c_char) -> _>| {
                let mut bytes = 0;
                let mut buffer = ((size.function)(program, &raw mut bytes) == 0).then(|| vec![0u8; bytes + 1])?;
                ((get.function)(program, buffer.as_mut_ptr().cast()) == 0)
                    .then(|| String::from_utf8_lossy(&buffer).replace('\0', ""))
            };
            let status = (self.compile.function)(program, options.len() as c_int, options.as_ptr());
            let ptx = (status == 0).then(|| fetch(self.ptx_size, self.ptx)).flatten().ok_or_else(|| {
                let log = fetch(self.log_size, self.log).unwrap_or_default();
                let cause = format!("the CUDA source does not compile (status {status}):\n{}", log.trim());
                Error::argument("generate", cause)
            });
            (self.destroy.function)(&mut program);
            ptx
        }
    }
}
