//! The shared object's side of [`Control`](crate::Control).

use std::ffi::{CStr, CString, c_char};

use crate::Live;
use crate::control::{Table, Visitor};
use crate::driver::{self, Trigger, lock};

fn visit(lines: &[impl AsRef<str>], visitor: Visitor, state: &mut Vec<String>) {
    for line in lines {
        visitor(state, CString::new(line.as_ref()).unwrap_or_default().as_ptr());
    }
}

extern "C" fn calls(visitor: Visitor, state: &mut Vec<String>) {
    visit(&lock().calls, visitor, state);
}

extern "C" fn misuses(visitor: Visitor, state: &mut Vec<String>) {
    visit(&lock().misuses, visitor, state);
}

extern "C" fn reset_calls() {
    lock().calls.clear();
}

extern "C" fn cancel_failures() {
    let mut driver = lock();
    driver.failures.clear();
    driver.fault_next_kernel = false;
}

extern "C" fn fail_call(index: usize, status: i32) {
    let mut driver = lock();
    let trigger = Trigger::Number(driver.call_count.saturating_add(index));
    driver.failures.push((trigger, status));
}

unsafe extern "C" fn fail_named(name: *const c_char, status: i32) {
    // SAFETY: `Control` passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into();
    lock().failures.push((Trigger::Name(name), status));
}

extern "C" fn fault_kernel() {
    lock().fault_next_kernel = true;
}

extern "C" fn live() -> Live {
    lock().live()
}

extern "C" fn unwiped() -> usize {
    lock().unwiped
}

extern "C" fn set_memory(bytes: u64) {
    lock().set_memory(bytes);
}

extern "C" fn math_mode() -> i32 {
    lock().math_mode.unwrap_or(-1)
}

extern "C" fn current_context() -> usize {
    driver::current_context()
}

#[unsafe(no_mangle)]
extern "C" fn anylane_stand_in_control() -> &'static Table {
    &Table {
        calls,
        misuses,
        reset_calls,
        cancel_failures,
        fail_call,
        fail_named,
        fault_kernel,
        live,
        unwiped,
        set_memory,
        math_mode,
        current_context,
    }
}
