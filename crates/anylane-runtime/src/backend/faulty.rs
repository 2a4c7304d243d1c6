//! A driver that fails on cue, for testing the code above the drivers with no driver installed.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::Mutex;

use anylane_core::{Error, ErrorExt, Result};

use super::{Compiled, Dispatch, Driver, Handle, Limits};
use crate::sync::lock;
use crate::traced::Traced;

/// The calls that a session's driver has had, and the one that is to fail.
#[derive(Debug, Default)]
pub struct FaultPlan {
    /// The name of each call so far.
    pub calls: Vec<&'static str>,
    /// The index among them of the call that fails, with [`Self::STATUS`].
    pub failing: Option<usize>,
    /// The drivers that are open.
    pub open: usize,
    /// Whether a wait has failed, after which every call does.
    lost: bool,
}

impl FaultPlan {
    /// The driver's status in an injected failure.
    pub const STATUS: i32 = 77;
}

pub(crate) struct Faulty {
    driver: Box<dyn Driver>,
    plan: &'static Mutex<FaultPlan>,
}

impl Faulty {
    pub fn wrap(driver: Box<dyn Driver>, plan: &'static Mutex<FaultPlan>) -> Result<Box<dyn Driver>> {
        lock(plan).open += 1;
        lock(plan).lost = false;
        let faulty = Self { driver, plan };
        faulty.call("open").map(drop).map(|()| Box::new(faulty) as _)
    }

    fn call(&self, name: &'static str) -> Result<&dyn Driver> {
        let mut plan = lock(self.plan);
        let fails = plan.lost || plan.failing == Some(plan.calls.len());
        plan.calls.push(name);
        plan.lost |= fails && matches!(name, "read" | "wait");
        if fails {
            Err(Error::driver("driver", name == "allocate", FaultPlan::STATUS, format_args!("{name} was made to fail")))
        } else {
            Ok(&*self.driver)
        }
    }
}

impl Drop for Faulty {
    fn drop(&mut self) {
        lock(self.plan).open -= 1;
    }
}

impl Driver for Faulty {
    fn limits(&self) -> Limits {
        self.driver.limits()
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        self.call("allocate")?.allocate(bytes)
    }

    unsafe fn write(&self, storage: &Handle, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.call("write")?.write(storage, bytes) }
    }

    unsafe fn read(&self, storage: &Handle, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.call("read")?.read(storage, bytes) }
    }

    unsafe fn copy(&self, from: &Handle, to: &Handle, bytes: usize) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.call("copy")?.copy(from, to, bytes) }
    }

    fn compile(&self, traced: &Traced) -> Result<Compiled> {
        self.call("compile")?.compile(traced)
    }

    unsafe fn dispatch(&self, dispatch: Dispatch<'_>) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.call("dispatch")?.dispatch(dispatch) }
    }

    fn wait(&self) -> Result<()> {
        self.call("wait")?.wait()
    }
}
