//! The shared object's side of [`Control`](crate::Control).

use std::ffi::{CStr, CString};

use crate::control::{Request, State, Visitor};
use crate::driver::{Trigger, current_context, lock};

fn visit(lines: &[impl AsRef<str>], visitor: Visitor, list: &mut Vec<String>) {
    for line in lines {
        visitor(list, CString::new(line.as_ref()).unwrap_or_default().as_ptr());
    }
}

#[unsafe(no_mangle)]
extern "C" fn anylane_stand_in_control(request: Request<'_>) -> State {
    let driver = &mut *lock();
    match request {
        Request::State => {}
        Request::Calls(visitor, list) => visit(&driver.calls, visitor, list),
        Request::Misuses(visitor, list) => visit(&driver.misuses, visitor, list),
        Request::ResetCalls => driver.calls.clear(),
        Request::FailCall { index, status } => {
            driver.failures.push((Trigger::Number(driver.call_count.saturating_add(index)), status));
        }
        Request::FailNamed { name, status } => {
            // SAFETY: `Control` passes a C string that outlives the call.
            let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into();
            driver.failures.push((Trigger::Name(name), status));
        }
        Request::FaultKernel => driver.fault_next_kernel = true,
        Request::SetMemory(bytes) => driver.set_memory(bytes),
    }
    let math_mode = driver.math_mode.unwrap_or(-1);
    State { live: driver.live(), unwiped: driver.unwiped, math_mode, current_context: current_context() }
}
