//! The functions of hiprtc.

use std::ffi::c_char;

use super::{export, nvrtc};
use crate::driver::{Driver, RtcProgram, call, hidden, lock, release};
use crate::pointers::{In, Out};
use crate::status::{Fault, INVALID_HANDLE, Outcome, ensure};

/// `HIPRTC_ERROR_COMPILATION`.
const COMPILATION_FAILED: i32 = 6;

type Texts = In<In<c_char>>;

fn texts(list: Texts, count: i32) -> Outcome<Vec<String>> {
    ensure(count >= 0, "a count is negative")?;
    list.all(count as usize)?.into_iter().map(In::text).collect()
}

fn find(driver: &mut Driver, handle: usize) -> Outcome<&mut RtcProgram> {
    driver.programs.get_mut(&handle).ok_or_else(|| Fault::new(INVALID_HANDLE, format!("{handle:#x} is not a program")))
}

fn code(driver: &mut Driver, handle: usize) -> Outcome<&[u8]> {
    let code = &find(driver, handle)?.code;
    ensure(!code.is_empty(), "the program has not been compiled").map(|()| &code[..])
}

export! {
    hiprtcVersion(major: Out<i32>, minor: Out<i32>)
        => call(|_| major.put(9).and(minor.put(0)));
    hiprtcCreateProgram(
        handle: Out<usize>, source: In<c_char>, name: In<c_char>,
        count: i32, headers: Texts, header_names: Texts,
    ) => call(|driver| {
        let headers = texts(header_names, count)?.into_iter().zip(texts(headers, count)?).collect();
        let (source, name) = (source.text()?, name.text().unwrap_or_default());
        handle.fill(|| {
            let handle = driver.new_handle();
            driver.programs.insert(handle, RtcProgram { source, name, headers, ..RtcProgram::default() });
            Ok(handle)
        })
    });
    // As in hiprtc, and unlike NVRTC, the size counts no NUL and the log has none.
    hiprtcGetProgramLogSize(handle: usize, size: Out<usize>)
        => call(|driver| size.put(find(driver, handle)?.log.len()));
    hiprtcGetProgramLog(handle: usize, log: Out<u8>)
        => call(|driver| log.put_bytes(find(driver, handle)?.log.as_bytes()));
    hiprtcGetCodeSize(handle: usize, size: Out<usize>)
        => call(|driver| size.put(code(driver, handle)?.len()));
    hiprtcGetCode(handle: usize, buffer: Out<u8>)
        => call(|driver| buffer.put_bytes(code(driver, handle)?));
    hiprtcDestroyProgram(handle: In<usize>)
        => release(|driver| {
            let handle = handle.one()?;
            find(driver, handle)?;
            driver.programs.remove(&handle);
            Ok(())
        });
}

/// The driver is unlocked while NVRTC runs, which takes long.
#[unsafe(no_mangle)]
extern "C" fn hiprtcCompileProgram(handle: usize, count: i32, options: Texts) -> i32 {
    let mut request = None;
    let status = call("hiprtcCompileProgram", |driver| {
        request = Some((find(driver, handle)?.clone(), texts(options, count)?));
        Ok(())
    });
    let Some((program, options)) = request else { return status };
    let (code, log, status) = match hidden(|| nvrtc::compile(&program, &options)) {
        Ok(code) => (code, String::new(), 0),
        Err(log) => (Vec::new(), log, COMPILATION_FAILED),
    };
    lock().programs.entry(handle).and_modify(|program| (program.code, program.log) = (code, log));
    status
}
