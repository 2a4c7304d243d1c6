//! Loads the stand-in as a program would, and runs small kernels on it.

use std::ffi::CString;
use std::process::Command;
use std::sync::LazyLock;

use anylane_stand_in::{Control, NAMES, install};
use libloading::Library;

pub const NULL: usize = 0;

// SAFETY: the loader path leads to the stand-in.
pub static STAND_IN: LazyLock<Library> = LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.unwrap());

/// Calls a C function, whose signature is taken from the types of the arguments, and gives its status.
macro_rules! status {
    (@infer $argument:expr) => { _ };
    ($library:expr => $name:ident($($argument:expr),*)) => {{
        // SAFETY: each test passes the types and pointers that the vendor's header asks for.
        let function = unsafe {
            $library.get::<extern "C" fn($(status!(@infer $argument)),*) -> i32>(stringify!($name))
        };
        function.unwrap()($($argument),*)
    }};
    ($name:ident($($argument:expr),*)) => { status!(crate::harness::STAND_IN => $name($($argument),*)) };
}

macro_rules! ok {
    ($($call:tt)*) => { assert_eq!(status!($($call)*), 0, stringify!($($call)*)) };
}

/// Calls a function whose first argument receives a handle or an address.
macro_rules! new {
    ($name:ident($($argument:expr),*)) => {{
        let mut handle = 0usize;
        ok!($name(&raw mut handle $(, $argument)*));
        handle
    }};
}

/// The connection, in a child process. In the parent, this runs the child that repeats the calling test.
pub fn isolated(settings: &[(&str, &str)]) -> Option<Control> {
    if std::env::var_os("STAND_IN_TEST_CHILD").is_some() {
        return Some(Control::connect().unwrap());
    }
    let path =
        format!("{}:{}", install(&NAMES).unwrap().display(), std::env::var("LD_LIBRARY_PATH").unwrap_or_default());
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    command.env("STAND_IN_TEST_CHILD", "1").env("LD_LIBRARY_PATH", path).envs(settings.iter().copied());
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    print!("{text}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && text.contains("1 passed"));
    None
}

/// A retained primary context that is current.
pub struct Context(i32);

impl Context {
    pub fn open(device: i32) -> Self {
        ok!(cuInit(0));
        ok!(cuCtxPushCurrent_v2(new!(cuDevicePrimaryCtxRetain(device))));
        Self(device)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        ok!(cuCtxPopCurrent_v2(NULL));
        ok!(cuDevicePrimaryCtxRelease_v2(self.0));
    }
}

pub fn text(text: &str) -> CString {
    CString::new(text).unwrap()
}

pub fn upload<T>(values: &[T]) -> usize {
    let address = new!(cuMemAlloc_v2(size_of_val(values)));
    ok!(cuMemcpyHtoDAsync_v2(address, values.as_ptr(), size_of_val(values), NULL));
    address
}

pub fn download<T: Default + Clone>(address: usize, count: usize) -> Result<Vec<T>, i32> {
    let mut values = vec![T::default(); count];
    match status!(cuMemcpyDtoHAsync_v2(values.as_mut_ptr(), address, count * size_of::<T>(), NULL)) {
        0 => Ok(values),
        status => Err(status),
    }
}

pub fn load(source: &str, name: &str) -> Result<usize, i32> {
    let (mut module, source, name) = (0usize, text(source), text(name));
    match status!(cuModuleLoadData(&raw mut module, source.as_ptr())) {
        0 => Ok(new!(cuModuleGetFunction(module, name.as_ptr()))),
        status => Err(status),
    }
}

pub fn launch(function: usize, blocks: u32, threads: u32, arguments: &[usize]) -> i32 {
    let pointers: Vec<*const usize> = arguments.iter().map(|argument| &raw const *argument).collect();
    status!(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, NULL, pointers.as_ptr(), NULL))
}

/// A kernel `k` in which `%t` is the thread, `%base` a buffer and `%own` the thread's 8 bytes of it, loaded into `%d0`.
/// At its end `%d0` is stored there.
pub fn kernel(declarations: &str, body: &str) -> String {
    format!(
        ".version 7.0\n.target sm_75\n.address_size 64\n{declarations}
        .visible .entry k(.param .u64 buffer) {{
        .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<8>, %t; .reg .b64 %d<4>, %base, %own;
        .reg .f32 %f<4>; .reg .f64 %g<4>; .reg .u32 %u;
        ld.param.u64 %base, [buffer]; cvta.to.global.u64 %base, %base;
        mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 8, %base; ld.global.u64 %d0, [%own];
        {body}
        st.global.u64 [%own], %d0; ret; }}"
    )
}

/// Runs one block with a thread for each input, in a new context.
pub fn run(source: &str, inputs: &[u64]) -> Result<Vec<u64>, i32> {
    let _context = Context::open(0);
    let (function, buffer) = (load(source, "k")?, upload(inputs));
    assert_eq!(launch(function, 1, inputs.len() as u32, &[buffer]), 0);
    download(buffer, inputs.len())
}

/// Whether NVIDIA's assembler accepts the source, if `CUDA_TOOLS` leads to it.
pub fn assembles(source: &str) -> Option<bool> {
    let assembler = std::path::Path::new(&std::env::var_os("CUDA_TOOLS")?).join("ptxas");
    let arguments = ["-arch=sm_90", "-O0", "-o", "/dev/null", "--input-as-string", source];
    Some(Command::new(assembler).args(arguments).output().ok()?.status.success())
}

pub fn random(seed: u64) -> impl FnMut() -> u64 {
    let mut state = seed;
    move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state ^ state >> 29
    }
}
