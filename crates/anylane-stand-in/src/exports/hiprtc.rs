//! The functions of hiprtc.

use std::ffi::c_char;

use super::{In, Out, nvrtc};
use crate::driver::{Driver, Program, call, lock, release, unheard};
use crate::status::{Fault, INVALID_HANDLE, Outcome, ensure};

/// `HIPRTC_ERROR_COMPILATION`.
const COMPILATION_FAILED: i32 = 6;

type Texts = In<In<c_char>>;

fn texts(list: Texts, count: i32) -> Outcome<Vec<String>> {
    ensure(count >= 0, "a count is negative")?;
    list.all(count as usize)?.into_iter().map(In::text).collect()
}

fn find(driver: &mut Driver, handle: usize) -> Outcome<&mut Program> {
    driver.programs.get_mut(&handle).ok_or_else(|| Fault::new(INVALID_HANDLE, format!("{handle:#x} is not a program")))
}

fn code(driver: &mut Driver, handle: usize) -> Outcome<&[u8]> {
    let code = &find(driver, handle)?.code;
    ensure(!code.is_empty(), "the program has not been compiled").map(|()| &code[..])
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcVersion(major: Out<i32>, minor: Out<i32>) -> i32 {
    call("hiprtcVersion", |_| major.put(9).and(minor.put(0)))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcCreateProgram(
    handle: Out<usize>,
    source: In<c_char>,
    name: In<c_char>,
    count: i32,
    headers: Texts,
    header_names: Texts,
) -> i32 {
    call("hiprtcCreateProgram", |driver| {
        let headers = texts(header_names, count)?.into_iter().zip(texts(headers, count)?).collect();
        let program =
            Program { source: source.text()?, name: name.text().unwrap_or_default(), headers, ..Program::default() };
        handle.fill(|| {
            let handle = driver.new_handle();
            driver.programs.insert(handle, program);
            Ok(handle)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcCompileProgram(handle: usize, count: i32, options: Texts) -> i32 {
    let mut request = None;
    let status = call("hiprtcCompileProgram", |driver| {
        request = Some((find(driver, handle)?.clone(), texts(options, count)?));
        Ok(())
    });
    let Some((program, options)) = request else { return status };
    let (code, log, status) = match unheard(|| nvrtc::compile(&program, &options)) {
        Ok(code) => (code, String::new(), 0),
        Err(log) => (Vec::new(), log, COMPILATION_FAILED),
    };
    lock().programs.entry(handle).and_modify(|program| (program.code, program.log) = (code, log));
    status
}

/// As in hiprtc, and unlike NVRTC, the size counts no NUL and the log has none.
#[unsafe(no_mangle)]
extern "C" fn hiprtcGetProgramLogSize(handle: usize, size: Out<usize>) -> i32 {
    call("hiprtcGetProgramLogSize", |driver| size.put(find(driver, handle)?.log.len()))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetProgramLog(handle: usize, log: Out<u8>) -> i32 {
    call("hiprtcGetProgramLog", |driver| log.put_bytes(find(driver, handle)?.log.as_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetCodeSize(handle: usize, size: Out<usize>) -> i32 {
    call("hiprtcGetCodeSize", |driver| size.put(code(driver, handle)?.len()))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcGetCode(handle: usize, buffer: Out<u8>) -> i32 {
    call("hiprtcGetCode", |driver| buffer.put_bytes(code(driver, handle)?))
}

#[unsafe(no_mangle)]
extern "C" fn hiprtcDestroyProgram(handle: In<usize>) -> i32 {
    release("hiprtcDestroyProgram", |driver| {
        let handle = handle.one()?;
        find(driver, handle)?;
        driver.programs.remove(&handle);
        Ok(())
    })
}
