//! Runs a test on the stand-in for NVIDIA's and AMD's libraries: in a copy of this process, whose loader finds it.

use std::process::Command;

use anylane::prelude::*;
use anylane_stand_in::{Control, Live};

use super::skip;

const CHILD: &str = "ANYLANE_TEST_ON_STAND_IN";

/// In the copy, which of the test's cases it is running.
pub fn case() -> Option<usize> {
    std::env::var(CHILD).ok()?.parse().ok()
}

pub fn is_needed(backend: Backend) -> bool {
    case().is_some() || Device::count(backend) == 0
}

/// Runs the calling test again as `case`, where the stand-in has these `names`, and says whether it could.
pub fn spawn(case: usize, names: &[&str], variables: &[(&str, &str)]) -> bool {
    let Ok(directory) = anylane_stand_in::install(names).map_err(|cause| skip("stand-in", &cause.to_string())) else {
        return false;
    };
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let path = std::env::join_paths([directory].into_iter().chain(std::env::split_paths(&inherited))).unwrap();
    let own =
        [("LD_LIBRARY_PATH", path.to_str().unwrap()), ("STAND_IN_EXPLICIT_ROUNDING", "1"), ("ANYLANE_CACHE", "off")];
    let hip = names.iter().filter(|name| name.contains("amdhip")).map(|&name| ("ANYLANE_HIP_LIBRARY", name));
    rerun(case, &own.into_iter().chain(hip).chain(variables.iter().copied()).collect::<Vec<_>>());
    true
}

/// Runs the calling test again as `case`, in a process of its own.
pub fn rerun(case: usize, variables: &[(&str, &str)]) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", std::thread::current().name().unwrap(), "--include-ignored", "--nocapture"])
        .env(CHILD, case.to_string());
    let output = command.env_remove("ANYLANE_BACKEND").envs(variables.iter().copied()).output().unwrap();
    let [printed, complaints] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success() && printed.contains("1 passed"), "case {case}:\n{printed}\n{complaints}");
    complaints
        .lines()
        .filter_map(|line| line.strip_prefix("skipped ")?.split_once(": "))
        .for_each(|(_, reason)| skip("a rerun", reason));
    print!("{printed}");
}

/// Runs `test` on the stand-in's `backend`, and checks that it misused nothing, left nothing behind, and wiped all that it freed.
pub fn run(backend: Backend, test: impl FnOnce(Control) -> Result<()>) -> Result<()> {
    if case().is_some() {
        let control = Control::connect().unwrap();
        test(control)?;
        assert_eq!((control.misuses(), control.live(), control.unwiped()), (Vec::new(), Live::default(), 0));
    } else if !cfg!(all(feature = "cuda", feature = "rocm")) {
        skip(backend.name(), "the feature is off");
    } else if backend == Backend::Rocm && !has_nvrtc() {
        skip("rocm", "the stand-in for ROCm compiles with NVRTC, which is not on the loader's path");
    } else {
        spawn(0, &anylane_stand_in::NAMES, &[]);
    }
    Ok(())
}

#[allow(unsafe_code)]
fn has_nvrtc() -> bool {
    // SAFETY: loading NVRTC runs only its own initialisers.
    ["libnvrtc.so.12", "libnvrtc.so.13"].into_iter().any(|name| unsafe { libloading::Library::new(name) }.is_ok())
}
