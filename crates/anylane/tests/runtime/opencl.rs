//! OpenCL with no loader, with old platforms, and with each call failing in turn, on a stand-in library.

use std::path::Path;
use std::process::Command;

use anylane::kernel::{Function, Kernel, Output, Val};
use anylane::prelude::*;

const CHILD: &str = "ANYLANE_TEST_CHILD";

/// What each copy of the test does, since a process loads one library. A job is tried again after it fails.
fn child() {
    let job = |session: &Session| {
        let (function, input) = (Function::map(|x: Val<u32>| x + 1), Buffer::from_slice(session, &[1; 100])?);
        let mut output = Buffer::zeros(session, 100)?;
        (0..200).try_for_each(|_| function.run_into(session, &input, &mut output))?;
        output.to_vec().and_then(|_| session.sync())
    };
    let shown = |outcome: Result<()>| outcome.map_or_else(|error| format!("{error:?}"), |()| "done".into());
    match Device::new(Backend::OpenCl, 0).and_then(|device| Session::on(&device)) {
        Err(error) => println!("first: {error:?}"),
        Ok(session) => {
            println!("first: {}\nsecond: {}", shown(job(&session)), shown(job(&session)));
            let wide = Kernel::new(64, |_, _: Output<u32>| ()).launch(&session, 1, &mut [0]);
            println!("wide: {}\n{} of {}", shown(wide), session.device().name(), Device::count(Backend::OpenCl));
        }
    }
}

#[track_caller]
fn prints(variables: &[(&str, &str)], expected: &[&str]) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "opencl::absent_old_and_failing_drivers", "--nocapture"]).env(CHILD, "1");
    let output = command.env("ANYLANE_CACHE", "off").envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let complete = expected.iter().all(|words| printed.contains(words));
    assert!(output.status.success() && complete, "with {variables:?}, {expected:?} are not all in:\n{printed}");
}

#[test]
fn absent_old_and_failing_drivers() {
    if std::env::var_os(CHILD).is_some() {
        return child();
    }
    let directory = tempfile::tempdir().unwrap();
    let library = directory.path().join("libOpenCL.so.1");
    let found = [("LD_LIBRARY_PATH", directory.path().to_str().unwrap()), ("OPENCL_DYLIB_PATH", "/missing/mine.so")];
    std::fs::write(&library, "not a library, and it hides the system's").unwrap();
    prints(&found, &["cannot load /missing/mine.so or libOpenCL.so.1; install", "code -5"]);

    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runtime/opencl_stand_in.c");
    assert!(Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status().unwrap().success());
    let with = |version: &str, call: &str, status: i32, expected: &[&str]| {
        let status = status.to_string();
        let own = [("STAND_IN_VERSION", version), ("STAND_IN_CALL", call), ("STAND_IN_STATUS", &status)];
        prints(&[&found[..], &own].concat(), &[expected, &["\n0 objects left"]].concat());
    };
    with("OpenCL 1.0", "", 0, &["CPU has OpenCL 1.1 old, and 1.2 is needed; Stand-in GPU has OpenCL 1.0,"]);
    let wide = "has 64 invocations in a workgroup, and the driver allows it 48 (Resource, code -2)";
    for version in ["OpenCL 1.2 ", "OpenCL 3.0 CUDA 12.4"] {
        with(version, "", 0, &["first: done", wide, "Stand-in GPU of 1", ", 65 events at most, 0 unwiped"]);
    }

    let failing = |call: &str, status, expected: &[&str]| with("OpenCL 1.2", call, status, expected);
    failing("clGetPlatformIDs", -1001, &["found no device; install"]);
    for call in ["clCreateContext", "clCreateCommandQueue"] {
        failing(call, -6, &[&format!("first: open: CL_OUT_OF_HOST_MEMORY from {call} (Resource, code 9994)")]);
    }
    for call in [
        "clCreateBuffer",
        "clEnqueueFillBuffer",
        "clEnqueueWriteBuffer",
        "clCreateProgramWithSource",
        "clCreateKernel",
        "clGetKernelWorkGroupInfo",
        "clSetKernelArg",
        "clEnqueueNDRangeKernel",
        "clFlush",
        "clWaitForEvents",
        "clEnqueueReadBuffer",
    ] {
        let error = format!("CL_MEM_OBJECT_ALLOCATION_FAILURE from {call} (Resource, code 9996)");
        failing(call, -4, &[&error, "second: done"]);
    }
    let log = "CL_BUILD_PROGRAM_FAILURE from clBuildProgram, whose log is: line 1: no good (Runtime, code 9989)";
    failing("clBuildProgram", -11, &[log, "second: done"]);
    let poisoned = "failed earlier, and this session cannot go on";
    failing("clFinish", -36, &["CL_INVALID_COMMAND_QUEUE from clFinish (Runtime, code 9964)", poisoned]);
    failing("launch", -5, &["CL_OUT_OF_RESOURCES from a command that clEnqueueNDRangeKernel had queued", poisoned]);
    for kind in ["Context", "CommandQueue", "MemObject", "Program", "Kernel", "Event"] {
        failing(&format!("clRelease{kind}"), -5, &["first: done", "second: done"]);
    }
}
