//! hiprtc, the compiler that ROCm has for source at run time.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;

use anylane_core::{Error, ErrorExt, Result};

use super::{Opaque, call, text};
use crate::library::{Call, Library};

crate::c_functions! {
    /// The part of `hiprtc.h` that is used.
    Functions {
        version = hiprtcVersion(major: *mut c_int, minor: *mut c_int);
        create = hiprtcCreateProgram(
            program: *mut Opaque, source: *const c_char, name: *const c_char,
            header_count: c_int, headers: *const *const c_char, header_names: *const *const c_char
        );
        compile = hiprtcCompileProgram(program: Opaque, count: c_int, options: *const *const c_char);
        log_size = hiprtcGetProgramLogSize(program: Opaque, bytes: *mut usize);
        log = hiprtcGetProgramLog(program: Opaque, log: *mut c_char);
        code_size = hiprtcGetCodeSize(program: Opaque, bytes: *mut usize);
        code = hiprtcGetCode(program: Opaque, code: *mut c_char);
        destroy = hiprtcDestroyProgram(program: *mut Opaque);
    }
}

const OUT_OF_MEMORY: c_int = 1;

pub(super) struct Compiler {
    functions: Functions,
    pub version: String,
}

impl Compiler {
    /// The compiler for the runtime with this version. On Windows the runtime comes with the display driver and the
    /// compiler with the SDK, so their minor versions may differ; from 10 on, a name has been seen with an extra 0.
    pub fn load(major: c_int, minor: c_int, files: fn(&[String]) -> Vec<std::path::PathBuf>) -> Result<Self, String> {
        let names = match cfg!(windows) {
            true => {
                let minors = (0..=minor).rev().chain(minor + 1..minor + 4);
                let mut names: Vec<_> = minors.flat_map(|minor| [format!("{minor:02}"), format!("0{minor}")]).collect();
                names.dedup();
                names.into_iter().map(|minor| format!("hiprtc{major:02}{minor}.dll")).collect::<Vec<_>>()
            }
            false => ["libhiprtc.so", "libhiprtc.so.7", "libhiprtc.so.6"].map(String::from).into(),
        };
        let (functions, mut major, mut minor) = (Functions::load(&Library::open(files(&names))?, 0)?, 0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { (functions.version.function)(&mut major, &mut minor) };
        Ok(Self { functions, version: format!("{major}.{minor}") })
    }

    fn check(&self, call: &str, status: c_int) -> Result<()> {
        let cause = format_args!("{call} failed with status {status}");
        if status == 0 { Ok(()) } else { Err(Error::driver("compile", status == OUT_OF_MEMORY, status, cause)) }
    }

    pub fn compile(&self, source: &str, architecture: &str) -> Result<Vec<u8>> {
        let [source, target] =
            [source, &format!("--offload-arch={architecture}")].map(|text| CString::new(text).unwrap_or_default());
        let (functions, mut program) = (&self.functions, 0);
        // SAFETY: the pointers are to locals, and each buffer has the size that the compiler asked for.
        unsafe {
            call!(self, functions.create, &mut program, source.as_ptr(), c"kernel.hip".as_ptr(), 0, null(), null())?;
            let fetch = |size: Call<unsafe extern "C" fn(_, _) -> _>,
                         get: Call<unsafe extern "C" fn(_, *mut c_char) -> _>| {
                let mut bytes = 0;
                call!(self, size, program, &raw mut bytes)?;
                let mut buffer = vec![0u8; bytes + 1];
                call!(self, get, program, buffer.as_mut_ptr().cast()).map(|()| buffer)
            };
            let with_log = |error: Error| {
                let log = fetch(functions.log_size, functions.log).map(|log| text(&log)).unwrap_or_default();
                Error::new(error.kind(), "compile", &format!("{} {log}", error.message()).trim_end())
            };
            let compiled = call!(self, functions.compile, program, 1, [target.as_ptr()].as_ptr()).map_err(with_log);
            let code = compiled.and_then(|()| fetch(functions.code_size, functions.code));
            let destroyed = call!(self, functions.destroy, &mut program);
            code.and_then(|code| destroyed.map(|()| code))
        }
    }
}
