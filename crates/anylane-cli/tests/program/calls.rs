//! What every command shares: the options, the exit status and the two streams.

use anylane::prelude::*;

use crate::support::{Expect, anylane};

#[test]
fn a_wrong_call_exits_with_2_and_says_what_is_right() {
    anylane("").refuses(2, &["Usage", "matmul"]);
    anylane("multiply").refuses(2, &["multiply"]);
    anylane("check --backend vulkan").refuses(2, &["vulkan", "webgpu"]);
    anylane("--backend cpu:first devices").refuses(2, &["first", "ordinal"]);
    anylane("check --threads 0").refuses(2, &["--threads"]);
    anylane("check --threads 60000").refuses(2, &["60000", "threads"]);
    anylane("matmul a.npy b.npy").refuses(2, &["--output"]);
    anylane("bench nothing").refuses(2, &["nothing", "launch", "matmul/f32"]);
    anylane("emit julia").refuses(2, &["--target"]);
    anylane("emit julia --target glsl").refuses(2, &["glsl", "wgsl"]);
    anylane("emit mandelbrot --target wgsl").refuses(2, &["mandelbrot", "julia"]);
    anylane("emit julia --target wgsl --f64").refuses(2, &["f64", "matmul"]);
    anylane("check").env("ANYLANE_BACKEND", "vulkan").refuses(2, &["ANYLANE_BACKEND", "vulkan"]);
}

#[test]
fn its_version_and_its_completions() {
    assert_eq!(anylane("--version").exits(0).results, format!("anylane {}\n", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = anylane(&format!("completions {shell}")).exits(0).results;
        assert!(["merkle", "keygen", "backend"].iter().all(|word| script.contains(word)), "{shell}");
    }
    anylane("completions sh").refuses(2, &["bash"]);
}

#[test]
fn an_absent_device_is_a_failed_job() {
    anylane("check --backend cpu:1").refuses(1, &["cpu:1"]);
    for backend in Backend::ALL.iter().filter(|&&backend| Device::count(backend) == 0) {
        anylane(&format!("check --backend {backend}")).refuses(1, &[backend.name()]);
        anylane("check").env("ANYLANE_BACKEND", backend.name()).refuses(1, &[backend.name()]);
    }
}

#[test]
fn options_stand_on_either_side_and_beat_the_environment() {
    for call in ["--backend CPU:0 --threads 3 bench launch --json", "bench launch --json --backend cpu --threads 3"] {
        let report = anylane(call).env("ANYLANE_BACKEND", "simulator").exits(0).json();
        assert_eq!((report["device"].as_str(), report["threads"].as_u64()), (Some("cpu:0"), Some(3)));
    }
    let report = anylane("bench launch --json").env("ANYLANE_BACKEND", "simulator").exits(0).json();
    assert_eq!(report["device"], "simulator:0");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    for call in ["devices", "emit --list", "emit julia --target wgsl", "bench launch --backend cpu"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(!anylane(call).stdout(writer).exits(0).messages.contains("pipe"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn results_that_cannot_be_written_are_a_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    anylane("emit --list").stdout(full).refuses(1, &["standard output"]);
}
