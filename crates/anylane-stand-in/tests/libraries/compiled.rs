//! Runs what NVRTC makes of hand-written kernels, through the CUDA driver and through HIP.

use anylane_stand_in::Live;
use libloading::Library;

use crate::harness::*;

const SOURCE: &str = include_str!("kernels.cu");
const COUNT: usize = 512;

fn nvrtc() -> Option<Library> {
    // SAFETY: NVRTC is sound to load.
    let library = unsafe { Library::new("libnvrtc.so.12") };
    if let Err(error) = &library {
        let required = std::env::var("ANYLANE_REQUIRE").unwrap_or_default();
        assert!(!required.split(',').any(|name| name.trim() == "nvrtc"), "NVRTC is required: {error}");
        eprintln!("skipped: libnvrtc.so.12 does not load: {error}");
    }
    library.ok()
}

/// Compares each kernel, which `run` applies to inputs and zeroed outputs, with its twin on the host.
fn check(run: impl Fn(&str, &[u64]) -> Vec<u64>) {
    let inputs: Vec<u64> = std::iter::repeat_with(random(2)).take(COUNT).collect();
    assert_eq!(run("sum", &inputs)[0], inputs.iter().fold(0, |sum: u64, value| sum.wrapping_add(*value)));
    let [sorted, mixed, elementary] = ["sort_bytes", "mix", "elementary"].map(|name| run(name, &inputs));
    for (index, &value) in inputs.iter().enumerate() {
        let mut bytes = value.to_le_bytes();
        bytes.sort();
        assert_eq!(sorted[index], u64::from_le_bytes(bytes));
        let rest = (u128::from(value).pow(2) >> 64) as u64 % (value >> 40 | 1) + u64::from(value.count_ones());
        assert_eq!(mixed[index], rest.wrapping_add_signed(value as i64 / 1000));
        let x = (value >> 44) as f64 / 65536.0 + 0.5;
        let expected = 2.0 * (-x).exp() + x.ln() * x.sin() + x.sqrt() + x.cos();
        assert!((f64::from_bits(elementary[index]) - expected).abs() < 1e-6, "{x}");
    }
}

#[test]
fn cuda_kernels_match_the_host() {
    let Some(_) = isolated(&[]) else { return };
    let Some(nvrtc) = nvrtc() else { return };
    let (mut program, mut size, source) = (0usize, 0usize, text(SOURCE));
    ok!(nvrtc => nvrtcCreateProgram(&raw mut program, source.as_ptr(), NULL, 0, NULL, NULL));
    ok!(nvrtc => nvrtcCompileProgram(program, 1, &c"--gpu-architecture=compute_75".as_ptr()));
    ok!(nvrtc => nvrtcGetPTXSize(program, &raw mut size));
    let mut code = vec![0u8; size];
    ok!(nvrtc => nvrtcGetPTX(program, code.as_mut_ptr()));
    let _context = Context::open(1);
    check(|name, inputs| {
        let function = load(str::from_utf8(&code[..size - 1]).unwrap(), name).unwrap();
        let output = upload(&[0u64; COUNT]);
        assert_eq!(launch(function, 4, 128, &[upload(inputs), output]), 0);
        download(output, COUNT).unwrap()
    });
}

/// The code object, or else the log.
fn compile_hip(source: &str, architecture: &str) -> Result<Vec<u8>, String> {
    let (source, option) = (text(source), text(&format!("--offload-arch={architecture}")));
    let (program, mut size) = (new!(hiprtcCreateProgram(source.as_ptr(), NULL, 0, NULL, NULL)), 0usize);
    let compiled = status!(hiprtcCompileProgram(program, 1, &option.as_ptr())) == 0;
    let mut bytes = Vec::new();
    if compiled {
        ok!(hiprtcGetCodeSize(program, &raw mut size));
        bytes.resize(size, 0u8);
        ok!(hiprtcGetCode(program, bytes.as_mut_ptr()));
    } else {
        ok!(hiprtcGetProgramLogSize(program, &raw mut size));
        bytes.resize(size, 0u8);
        ok!(hiprtcGetProgramLog(program, bytes.as_mut_ptr()));
    }
    ok!(hiprtcDestroyProgram(&raw const program));
    if compiled { Ok(bytes) } else { Err(String::from_utf8_lossy(&bytes).into()) }
}

#[test]
fn hip_kernels_match_the_host_in_both_wave_sizes() {
    let Some(control) = isolated(&[]) else { return };
    let Some(_) = nvrtc() else { return assert!(compile_hip(SOURCE, "gfx942").unwrap_err().contains("needs NVRTC")) };
    assert!(compile_hip("nonsense", "gfx942").unwrap_err().contains("error"));
    for (device, wave) in [(0, 64), (1, 32)] {
        let mut properties = [0u8; 1472];
        ok!(hipSetDevice(device));
        ok!(hipGetDevicePropertiesR0600(properties.as_mut_ptr(), device));
        assert_eq!(properties[308], wave);
        let architecture = std::ffi::CStr::from_bytes_until_nul(&properties[1160..]).unwrap().to_str().unwrap();
        let code = compile_hip(SOURCE, architecture).unwrap();
        let module = new!(hipModuleLoadData(code.as_ptr()));
        check(|name, inputs| {
            let (name, bytes, size, mut outputs) = (text(name), COUNT * 8, 16usize, vec![0; COUNT]);
            let function = new!(hipModuleGetFunction(module, name.as_ptr()));
            let buffers = [new!(hipMalloc(bytes)), new!(hipMalloc(bytes))];
            ok!(hipMemcpyHtoDAsync(buffers[0], inputs.as_ptr(), bytes, NULL));
            ok!(hipMemsetD8Async(buffers[1], 0u8, bytes, NULL));
            let extra = [1, buffers.as_ptr() as usize, 2, &raw const size as usize, 3];
            ok!(hipModuleLaunchKernel(function, 4, 1, 1, 128, 1, 1, 0, NULL, NULL, extra.as_ptr()));
            ok!(hipMemcpyDtoHAsync(outputs.as_mut_ptr(), buffers[1], bytes, NULL));
            buffers.into_iter().for_each(|buffer| ok!(hipFree(buffer)));
            outputs
        });
        ok!(hipModuleUnload(module));
    }
    assert_eq!((control.live(), control.current_context()), (Live::default(), 1));
}
