//! The commands that take no files: `check`, `demo`, `devices`, `bench` and `emit`.

use std::fs;
use std::io::Cursor;
use std::process::Command;

use anylane::kernel::{Builtin, Target};
use anylane::prelude::*;

use crate::support::{Expect, anylane, backends, is_present, skip};

/// Gives the number of cases that were skipped, and the messages.
fn passes_checks(command: &mut Command) -> (usize, String) {
    let printed = command.exits(0);
    let lines: Vec<_> = printed.results.lines().collect();
    let (summary, cases) = lines.split_last().unwrap();
    let (passed, skipped): (Vec<&str>, Vec<&str>) = cases.iter().partition(|line| line.starts_with("ok "));
    assert_eq!(*summary, format!("{} passed, 0 failed, {} skipped", passed.len(), skipped.len()));
    let skipped: Vec<_> = skipped.into_iter().filter(|line| !line.contains(": it would take too long")).collect();
    assert!(skipped.iter().all(|line| line.starts_with("skip ") && line.contains("`f64`")), "{skipped:?}");
    assert!(
        ["kernel/", "parallel/", "matmul/", "gemm/", "tensor/", "nn/", "model/", "ntt/", "ckks"]
            .iter()
            .all(|kind| passed.iter().any(|line| line.contains(kind)))
    );
    (skipped.len(), printed.messages)
}

fn check_the_cpu(capabilities: Capabilities) {
    if !Device::cpu().capabilities_enabled().contains(capabilities) {
        return skip(format_args!("this CPU is not {capabilities}"));
    }
    let (skipped, messages) =
        passes_checks(anylane("check --backend cpu").env("ANYLANE_CAPABILITIES", capabilities.to_string()));
    assert_eq!(skipped, 0);
    assert!(messages.contains(&format!("; {capabilities};")), "{messages}");
}

#[test]
#[ignore = "slow"]
fn check_passes_in_plain_code() {
    check_the_cpu(Capabilities::SERIAL);
}

#[test]
#[ignore = "slow"]
fn check_passes_with_avx2() {
    check_the_cpu(Capabilities::SERIAL | Capabilities::HASWELL);
}

#[test]
fn check_passes_with_all_that_the_cpu_has() {
    check_the_cpu(Device::cpu().capabilities_enabled());
}

#[test]
fn check_passes_on_the_simulator() {
    assert_eq!(passes_checks(&mut anylane("check --backend simulator")).0, 0);
}

#[test]
fn check_skips_the_cases_that_it_is_told_to() {
    let skipped = ["long-launch", "matmul/", "msm/", "fft/", "kzg/", "bls/", "tfhe/", "ckks/"];
    let results = anylane(&format!("check --backend cpu --skip {}", skipped.join(" --skip "))).exits(0).results;
    let named =
        |line: &str| skipped.iter().any(|text| line.split_whitespace().nth(1).is_some_and(|name| name.contains(text)));
    assert!(results.lines().all(|line| line.starts_with("skip ") == named(line)), "{results}");
    assert!(results.contains("skip  kernel/long-launch") && results.contains("ok    kernel/map"), "{results}");
}

#[test]
#[ignore = "slow"]
fn check_passes_on_webgpu() {
    if is_present(Backend::WebGpu) {
        passes_checks(&mut anylane("check --backend webgpu"));
    }
}

#[test]
#[ignore = "slow"]
fn check_passes_on_onnx_runtime() {
    if is_present(Backend::Onnx) {
        assert_eq!(passes_checks(&mut anylane("check --backend onnx")).0, 0);
    }
}

/// With cuBLAS, and without it.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn check_passes_on_the_stand_in_for_cuda() {
    for names in [&anylane_stand_in::NAMES[..], &["libcuda.so.1"]] {
        let mut command = anylane("check --backend cuda");
        command.env("LD_LIBRARY_PATH", anylane_stand_in::install(names).unwrap()).env("ANYLANE_CACHE", "off");
        let (skipped, messages) = passes_checks(command.env("STAND_IN_EXPLICIT_ROUNDING", "1"));
        assert_eq!((skipped, messages.lines().count()), (0, 1), "{messages}");
    }
}

/// A wrapper makes one check hang, one end the process, and one fail. The one that hangs keeps its output open after it
/// is killed, as a process does that is stuck in a driver. The other cases repeat what the program has printed, so that
/// none of its work runs against the clock.
#[cfg(target_os = "linux")]
#[test]
fn the_report_goes_on_after_a_hang_a_crash_and_a_failure() {
    use std::os::unix::fs::PermissionsExt;
    let directory = tempfile::tempdir().unwrap();
    for (file, arguments) in [
        ("views", "check --only tensor/views"),
        ("fft", "check --only tensor/fft"),
        ("softmax", "bench --only softmax/65536"),
    ] {
        fs::write(directory.path().join(file), anylane(&format!("--backend cpu {arguments}")).exits(0).results)
            .unwrap();
    }
    let wrapper = directory.path().join("anylane");
    let script = r#"#!/bin/sh
        cd "${0%/*}"
        case "$*" in
          "check --list") printf '%s\n' tensor/views tensor/types tensor/scan tensor/sort tensor/fft ;;
          "bench --list") printf '%s\n' gelu/65536 gelu/4194304 softmax/65536 ;;
          "--backend cpu check --only tensor/views "*) cat views; (while [ -e views ]; do sleep 1; done) & wait ;;
          "--backend cpu check --only tensor/scan "* | "--backend cpu bench --only gelu/65536 "*) exit 134 ;;
          "--backend cpu check --only tensor/sort "*) echo "FAIL  tensor/sort: wrong" ;;
          "--backend cpu check --only tensor/fft") cat fft ;;
          "--backend cpu bench --only softmax/65536") cat softmax ;;
        esac"#;
    fs::write(&wrapper, script).and_then(|()| fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o700))).unwrap();
    let mut command = Command::new("bash");
    command.arg("../../scripts/report.sh").arg(&wrapper).arg("cpu");
    let report = String::from_utf8(command.env("CASE_SECONDS", "4").output().unwrap().stdout).unwrap();
    let starts = [
        "ok    tensor/views",
        "HANG  tensor/types",
        "CRASH tensor/scan",
        "FAIL  tensor/sort",
        "ok    tensor/fft",
        "CRASH gelu/65536",
        "gelu/4194304   skipped",
        "softmax/65536",
        "== 4 troubles",
    ];
    let mut lines = report.lines();
    assert!(starts.iter().all(|start| lines.any(|line| line.starts_with(start))), "{report}");
}

/// The stand-in is far slower than the estimates, and so loses a job that they would give it.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn a_session_places_jobs_by_what_bench_measured() {
    let (directory, drivers) = (tempfile::tempdir().unwrap(), anylane_stand_in::install(&["libcuda.so.1"]).unwrap());
    let run = |arguments: &str| {
        let mut command = anylane(arguments);
        command
            .current_dir(&directory)
            .env("LD_LIBRARY_PATH", &drivers)
            .env("ANYLANE_CACHE", directory.path().join("cache"));
        command.exits(0).results
    };
    assert!(run("bench placement").contains("later sessions use these"));
    let entries = || fs::read_dir(directory.path().join("cache")).unwrap().count();
    let before = entries();
    fs::write(directory.path().join("leaves"), "1\n".repeat(1 << 14)).unwrap();
    assert_eq!(run("merkle leaves --hash circom --threads 1"), run("merkle leaves --hash circom --backend cpu"));
    assert_eq!(entries(), before, "nothing was compiled for the GPU");
}

/// What the GPU compiles goes to the cache.
#[cfg(target_os = "linux")]
#[test]
fn a_small_job_stays_on_the_cpu_beside_a_gpu_that_was_not_named() {
    let (directory, drivers) = (tempfile::tempdir().unwrap(), anylane_stand_in::install(&["libcuda.so.1"]).unwrap());
    fs::write(directory.path().join("leaves"), "1\n2\n").unwrap();
    for (backend, is_compiled) in [("", false), ("--backend cuda", true)] {
        let (mut command, cache) =
            (anylane(&format!("merkle leaves --hash circom {backend}")), directory.path().join("cache"));
        command.current_dir(&directory).env("LD_LIBRARY_PATH", &drivers).env("ANYLANE_CACHE", &cache);
        assert!(command.exits(0).results.starts_with("0x115cc0f5e7d690413df64c6b9662e9cf"));
        assert_eq!(cache.exists(), is_compiled, "{backend}");
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn with_no_driver_the_cpu_does_the_work_and_a_gpu_is_an_error() {
    if Device::count(Backend::Cuda) + Device::count(Backend::Rocm) > 0 {
        return skip("this machine's CUDA or ROCm driver cannot be hidden");
    }
    let directory = tempfile::tempdir().unwrap();
    let bare = |arguments: &str| {
        let mut command = anylane(arguments);
        let hidden = ["VK_ICD_FILENAMES", "VK_DRIVER_FILES", "OCL_ICD_VENDORS"];
        command.envs(hidden.map(|name| (name, directory.path().join("absent")))).current_dir(&directory);
        command
    };
    for arguments in ["demo", "check", "bench launch"] {
        let printed = bare(arguments).exits(0);
        assert!((printed.results + &printed.messages).contains("cpu:0"), "{arguments}");
    }
    let listing = bare("devices").exits(0).results;
    for (backend, library) in
        [("cuda", "libcuda.so"), ("rocm", "libamdhip64.so"), ("webgpu", "libvulkan.so"), ("opencl", "OpenCL")]
    {
        assert!(listing.contains(library), "{listing}");
        bare(&format!("demo --backend {backend}")).refuses(1, &[backend, library]);
    }
}

/// The second device is a twin of the first, if it is PoCL's, and then loads the first one's binaries.
#[test]
#[ignore = "slow"]
fn check_passes_on_two_opencl_devices() {
    if is_present(Backend::OpenCl) {
        let cache = tempfile::tempdir().unwrap();
        for ordinal in 0..Device::count(Backend::OpenCl).min(2) {
            passes_checks(anylane(&format!("check --backend opencl:{ordinal}")).env("ANYLANE_CACHE", cache.path()));
        }
    }
}

#[cfg(unix)]
#[test]
#[ignore = "slow"]
fn a_second_run_loads_its_kernels_and_a_damaged_one_is_rebuilt() {
    use std::os::unix::fs::MetadataExt;
    if !is_present(Backend::OpenCl) {
        return;
    }
    let home = tempfile::tempdir().unwrap();
    let cache = home.path().join("kernels");
    // An entry that is stored again is another file.
    let entries_after_a_run = || {
        anylane("demo --backend opencl").current_dir(&home).env("ANYLANE_CACHE", &cache).exits(0);
        let entries = fs::read_dir(&cache).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.path(), entry.metadata().unwrap().ino())).collect::<std::collections::BTreeSet<_>>()
    };
    let first = entries_after_a_run();
    assert_eq!(entries_after_a_run(), first);
    let damaged = first.first().unwrap();
    fs::write(&damaged.0, "ANYLANEK").unwrap();
    assert_eq!(first.difference(&entries_after_a_run()).collect::<Vec<_>>(), [damaged]);
}

fn draws_a_julia_set(backend: Backend) {
    let directory = tempfile::tempdir().unwrap();
    let out = directory.path().join("new/pictures");
    let results = anylane(&format!("demo --backend {backend} --out")).arg(&out).exits(0).results;
    let jobs = ["kzg", "tfhe", "map", "julia", "matmul", "attention", "model", "fft", "msm", "merkle", "bls", "ckks"];
    let skipped = if backend == Backend::Cpu { 0 } else { 2 };
    assert!(jobs[skipped..].iter().all(|job| results.contains(&format!("ok    {job}"))), "{results}");
    assert_eq!(fs::read_dir(&out).unwrap().count(), 1);

    let mut reader = png::Decoder::new(Cursor::new(fs::read(out.join("julia.png")).unwrap())).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let side = reader.next_frame(&mut bytes).unwrap().width as usize;
    let pixels = bytes.as_chunks::<3>().0;
    assert_eq!(pixels.len(), side * side);
    assert_eq!(pixels[0], [0; 3], "the corner is outside the circle of radius 2");
    assert!(pixels.iter().filter(|&&pixel| pixel == [255; 3]).count() > pixels.len() / 50, "the set is white");
}

#[test]
fn demo_draws_a_julia_set_in_a_new_directory() {
    draws_a_julia_set(Backend::Cpu);
}

#[test]
fn demo_names_an_output_that_it_cannot_write() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("taken"), "").unwrap();
    anylane("demo --backend cpu --out taken").current_dir(&directory).refuses(1, &["taken", "directory"]);
    fs::create_dir(directory.path().join("julia.png")).unwrap();
    let results = anylane("demo --backend cpu").current_dir(&directory).exits(1).results;
    assert!(results.contains("julia.png: cannot write it"), "{results}");
}

#[test]
fn devices_accounts_for_every_back_end() {
    let (text, report) = (anylane("devices").exits(0).results, anylane("devices --json").exits(0).json());
    for &backend in Backend::ALL {
        let entries = |list: &str| {
            report[list]
                .as_array()
                .unwrap()
                .iter()
                .filter(|entry| entry["backend"] == backend.name())
                .collect::<Vec<_>>()
        };
        let (devices, absent) = (entries("devices"), entries("absent"));
        assert_eq!((devices.len(), absent.len()), (Device::count(backend), usize::from(devices.is_empty())));
        match Device::new(backend, 0) {
            Ok(device) => {
                assert_eq!(devices[0]["software"], device.is_software());
                assert_eq!(devices[0]["total_memory"].as_u64(), device.total_memory());
                assert!(text.contains(&format!("{device:<12} {}", device.name())), "{text}");
            }
            Err(error) => {
                let reason = absent[0]["reason"].as_str().unwrap();
                assert!(!reason.is_empty() && error.message().ends_with(reason) && text.contains(reason), "{reason}");
            }
        }
    }
    assert_eq!(report["devices"][0]["capabilities"]["enabled"][0], "serial");
    assert_eq!(anylane("devices --json --backend simulator").exits(0).json()["devices"].as_array().unwrap().len(), 1);
}

fn times_two_jobs(backend: Backend) {
    for (name, ceiling) in [("double/65536", "copy"), ("matmul/f32/reusing/64", "peak f32")] {
        let report = anylane(&format!("bench {name} --json --backend {backend}")).exits(0).json();
        let [result] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!(result["name"], name);
        assert!(result["ceiling"]["name"].as_str().unwrap().contains(ceiling), "{result}");
        assert!([&result["seconds"], &result["rate"], &result["ceiling"]["rate"]].iter().all(|x| x.is_f64()));
    }
}

#[test]
fn bench_times_what_the_filter_names_beside_a_ceiling() {
    times_two_jobs(Backend::Cpu);
    assert!(anylane("bench matmul/f32/transfers --backend cpu").exits(0).results.contains("GB/s"));
    assert!(anylane("bench sum/65536 --backend cpu").exits(0).results.contains("GB/s"));
}

#[test]
#[ignore = "slow"]
fn demo_and_bench_run_on_the_other_back_ends() {
    for backend in backends().filter(|&backend| backend != Backend::Cpu) {
        draws_a_julia_set(backend);
        times_two_jobs(backend);
    }
}

#[test]
fn emit_prints_every_listed_kernel_for_every_target() {
    let list = anylane("emit --list").exits(0).results;
    let names: Vec<_> = list.lines().collect();
    assert!(Builtin::all().iter().map(Builtin::name).chain(["julia", "double"]).all(|name| names.contains(&name)));
    for name in names {
        for target in Target::ALL {
            let source = anylane(&format!("emit {name} --target {target}")).exits(0).results;
            assert_eq!(source.contains("@compute"), *target == Target::Wgsl, "{source}");
            assert!(source.contains('{'), "{source}");
        }
    }
    assert!(anylane("emit matmul --target wgsl --f64").exits(0).results.contains("f64"));
    assert!(!anylane("emit matmul --target wgsl").exits(0).results.contains("f64"));
}
