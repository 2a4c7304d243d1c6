//! Notices a driver that brings a second version of LLVM into the process.
//!
//! On Linux the two then share some statics, which the first supplies, and the second crashes when it compiles. Mesa's
//! lavapipe and PoCL do this to each other in either order. A device that would is refused instead.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anylane_core::{Error, ErrorExt, Result};

use super::Backend;
use crate::sync::lock;

/// For each back end that came second, the file that was there first.
static CLASHES: Mutex<Vec<(Backend, String)>> = Mutex::new(Vec::new());

/// The names of the LLVM libraries in this process; none where there is no `/proc`.
fn loaded() -> BTreeSet<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let names = maps.lines().filter_map(|line| line.rsplit_once('/')).map(|(_, name)| name);
    names.filter(|name| name.starts_with("libLLVM.") || name.starts_with("libLLVM-")).map(Into::into).collect()
}

/// Runs `load`, which loads the drivers of `backend`.
pub(super) fn watch<R>(backend: Backend, load: impl FnOnce() -> R) -> R {
    let mut clashes = lock(&CLASHES);
    let (before, result) = (loaded(), load());
    if !loaded().is_subset(&before) {
        clashes.extend(before.into_iter().next().map(|first| (backend, first)));
    }
    result
}

/// Fails if a software device of `backend`, which compiles with LLVM, would crash.
pub(super) fn check(backend: Backend) -> Result<()> {
    let clashes = lock(&CLASHES);
    clashes.iter().find(|clash| clash.0 == backend).map_or(Ok(()), |(_, first)| {
        let advice = "open it in a process that has not listed or used other software devices";
        let cause = format_args!("this {backend} driver's LLVM would crash beside {first}, which is loaded; {advice}");
        Err(Error::unavailable("open", cause))
    })
}
