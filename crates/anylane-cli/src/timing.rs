//! Times work on a device.

use std::fmt;
use std::time::{Duration, Instant};

use anylane::prelude::*;

/// No run starts after this long, apart from the first two.
const BUDGET: Duration = Duration::from_millis(200);

/// In seconds, until the device has finished.
#[derive(Clone, Copy)]
pub struct Timing {
    /// The run that also compiles the kernels and touches the memory.
    pub first: f64,
    /// The fastest of the later runs.
    pub best: f64,
}

/// Runs `work` again and again for a short while.
pub fn measure<T>(session: &Session, mut work: impl FnMut() -> Result<T>) -> Result<Timing> {
    session.sync()?;
    let mut once = || {
        let start = Instant::now();
        work().and_then(|_result| session.sync()).map(|()| start.elapsed().as_secs_f64())
    };
    let (first, start) = (once()?, Instant::now());
    let mut best = once()?;
    while start.elapsed() < BUDGET {
        best = best.min(once()?);
    }
    Ok(Timing { first, best })
}

/// Prints in the unit that suits it.
pub struct Seconds(pub f64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")];
        let (scale, unit) = units.into_iter().find(|&(scale, _)| self.0 >= scale).unwrap_or((1e-9, "ns"));
        f.pad(&format!("{:.2} {unit}", self.0 / scale))
    }
}
