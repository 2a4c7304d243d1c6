//! Compiles HIP source to a code object that the stand-in can run, by way of NVIDIA's real NVRTC.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use libloading::{Error, Library};

use crate::driver::{Device, RtcProgram, wrap};

const PRELUDE: &str = include_str!("prelude.h");

/// The starts of Clang's options that are accepted, and that mean nothing to NVRTC as it is run here.
const IGNORED: [&str; 8] =
    ["-O", "-std=", "-W", "-w", "-ffp-contract=", "-fno-", "-fhip-fp32-correctly-rounded", "-munsafe-fp-atomics"];

static NVRTC: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: NVRTC is sound to load.
    ["libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so"].into_iter().find_map(|name| unsafe { Library::new(name) }.ok())
});

type Texts = *const *const c_char;

/// C strings, and the array of pointers to them.
fn strings<'a>(texts: impl IntoIterator<Item = &'a String>) -> (Vec<CString>, Vec<*const c_char>) {
    let owned: Vec<_> = texts.into_iter().map(|text| CString::new(&**text).unwrap_or_default()).collect();
    let pointers = owned.iter().map(|text| text.as_ptr()).collect();
    (owned, pointers)
}

/// The PTX, or else the log.
fn run(library: &Library, program: &RtcProgram, options: &[String]) -> Result<Result<String, String>, Error> {
    let (_main, main) = strings([&format!("{PRELUDE}{}", program.source), &program.name]);
    let (_names, names) = strings(program.headers.iter().map(|header| &header.0));
    let (_headers, headers) = strings(program.headers.iter().map(|header| &header.1));
    let (_options, options) = strings(options);
    // SAFETY: the signatures are those of nvrtc.h, each array has the count that is passed and outlives the program,
    // and the buffer has the size that NVRTC asks for.
    unsafe {
        type Create = unsafe extern "C" fn(*mut usize, *const c_char, *const c_char, i32, Texts, Texts) -> i32;
        let create = library.get::<Create>("nvrtcCreateProgram")?;
        let compile = library.get::<unsafe extern "C" fn(usize, i32, Texts) -> i32>("nvrtcCompileProgram")?;
        let destroy = library.get::<unsafe extern "C" fn(*mut usize) -> i32>("nvrtcDestroyProgram")?;
        let mut handle = 0;
        create(&mut handle, main[0], main[1], headers.len() as i32, headers.as_ptr(), names.as_ptr());
        let compiled = compile(handle, options.len() as i32, options.as_ptr()) == 0;
        let getter = if compiled { "nvrtcGetPTX" } else { "nvrtcGetProgramLog" };
        let mut size = 0;
        library.get::<unsafe extern "C" fn(usize, *mut usize) -> i32>(format!("{getter}Size"))?(handle, &mut size);
        let mut bytes = vec![0; size];
        library.get::<unsafe extern "C" fn(usize, *mut u8) -> i32>(getter)?(handle, bytes.as_mut_ptr());
        destroy(&mut handle);
        let text = String::from_utf8_lossy(&bytes).trim_end_matches('\0').into();
        Ok(if compiled { Ok(text) } else { Err(text) })
    }
}

/// The code object, or else the log. With no architecture among the options, it is for the first device.
pub fn compile(program: &RtcProgram, options: &[String]) -> Result<Vec<u8>, String> {
    let devices = Device::amd();
    let mut device = &devices[0];
    let mut passed = Vec::from(["--gpu-architecture=compute_75", "--fmad=false", "--std=c++17"].map(String::from));
    for option in options {
        if let Some(target) = option.strip_prefix("--offload-arch=").or(option.strip_prefix("--gpu-architecture=")) {
            let found = devices.iter().find(|device| target.split(':').next() == Some(&device.architecture));
            device = found.ok_or_else(|| format!("the stand-in for hiprtc has no architecture {target}"))?;
        } else if option.starts_with("-D") {
            passed.push(option.clone());
        } else if !IGNORED.iter().any(|start| option.starts_with(start)) {
            return Err(format!("the stand-in for hiprtc does not know the option {option}"));
        }
    }
    passed.push(format!("-D__{}__=1", device.architecture));
    passed.extend(["", "__"].map(|end| format!("-D__AMDGCN_WAVEFRONT_SIZE{end}={}", device.warp_size)));
    let library =
        NVRTC.as_ref().ok_or("the stand-in for hiprtc needs NVRTC, and libnvrtc.so.12 is not on the loader path")?;
    let text = run(library, program, &passed).map_err(|error| format!("NVRTC lacks a function: {error}"))??;
    Ok(wrap(&device.architecture, &text))
}
