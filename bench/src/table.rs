//! Timing, and the rows that it is printed in.

use std::time::{Duration, Instant};

use anylane::Capabilities;

use crate::Outcome;
use crate::ceiling::Ceiling;

/// Each side runs at least this often, and until the row has taken this long.
const RUNS: usize = 9;
const ROW_TIME: Duration = Duration::from_secs(2);
/// A row that has taken this long stops after fewer runs.
const LONG_ROW_TIME: Duration = Duration::from_secs(20);
const LONG_ROW_RUNS: usize = 3;

pub struct Table {
    filter: String,
    capabilities: Capabilities,
}

/// The best of some times, and how far their median lies above it.
pub fn summary(seconds: &mut [f64]) -> String {
    seconds.sort_by(f64::total_cmp);
    let (best, spread) = (seconds[0], 100.0 * (seconds[seconds.len() / 2] / seconds[0] - 1.0));
    let (scale, unit) = if best < 1e-4 { (1e6, "µs") } else { (1e3, "ms") };
    format!("{:.2} {unit} (+{spread:.0}%)", best * scale)
}

pub fn time(run: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let start = Instant::now();
    run().map(|()| start.elapsed().as_secs_f64())
}

impl Table {
    pub fn new(filter: &str, capabilities: Capabilities) -> Self {
        println!("| Work | Peer | Anylane | The peer | Of the ceiling | Ratio |\n|---|---|---|---|---|---|");
        Self { filter: filter.to_lowercase(), capabilities }
    }

    pub fn wants(&self, work: &str) -> bool {
        work.to_lowercase().contains(&self.filter)
    }

    pub fn compare(
        &self,
        work: &str,
        ours: impl FnMut() -> Outcome,
        peer: &str,
        theirs: impl FnMut() -> Outcome,
    ) -> Outcome {
        self.compare_under(None, work, ours, peer, theirs)
    }

    /// As [`Self::compare`], with the share of a ceiling that Anylane reaches.
    pub fn compare_under(
        &self,
        ceiling: Option<Ceiling>,
        work: &str,
        ours: impl FnMut() -> Outcome,
        peer: &str,
        theirs: impl FnMut() -> Outcome,
    ) -> Outcome {
        self.ratio(ceiling, work, ours, peer, theirs).map(drop)
    }

    /// As [`Self::compare_under`], and gives the ratio.
    pub fn ratio(
        &self,
        ceiling: Option<Ceiling>,
        work: &str,
        mut ours: impl FnMut() -> Outcome,
        peer: &str,
        mut theirs: impl FnMut() -> Outcome,
    ) -> Outcome<f64> {
        let (start, mut our_times, mut their_times) = (Instant::now(), Vec::new(), Vec::new());
        let runs = || if start.elapsed() < LONG_ROW_TIME { RUNS } else { LONG_ROW_RUNS };
        while our_times.len() < runs() || start.elapsed() < ROW_TIME {
            our_times.push(time(&mut ours)?);
            their_times.push(time(&mut theirs)?);
        }
        self.row(ceiling, work, &mut our_times, peer, &mut their_times)
    }

    /// Prints the times of both sides, and gives their ratio.
    pub fn row(
        &self,
        ceiling: Option<Ceiling>,
        work: &str,
        our_times: &mut [f64],
        peer: &str,
        their_times: &mut [f64],
    ) -> Outcome<f64> {
        let (ours, theirs) = (summary(our_times), summary(their_times));
        let least = ceiling.map(|ceiling| ceiling.seconds(self.capabilities)).transpose()?;
        let share = least.map(|least| format!("{:.0}%", 100.0 * least / our_times[0])).unwrap_or_default();
        let ratio = their_times[0] / our_times[0];
        println!("| {work} | {peer} | {ours} | {theirs} | {share} | {ratio:.2}× |");
        Ok(ratio)
    }
}

/// A row with no peer.
pub fn alone(work: &str, seconds: &mut [f64]) {
    println!("| {work} | | {} | | | |", summary(seconds));
}

/// Fails unless the results lie within `tolerance` of each other.
pub fn agree<T: Copy + Into<f64>>(work: &str, ours: &[T], theirs: &[T], tolerance: f64) -> Outcome {
    let close = |(&ours, &theirs): (&T, &T)| (ours.into() - theirs.into()).abs() <= tolerance;
    same(work, ours.len() == theirs.len() && ours.iter().zip(theirs).all(close), true)
}

/// Fails unless the results are equal.
pub fn same<T: PartialEq>(work: &str, ours: T, theirs: T) -> Outcome {
    if ours == theirs { Ok(()) } else { Err(format!("{work}: the results differ").into()) }
}

/// Numbers from -1 to 1 with no pattern that matters here.
pub fn noise(len: usize, seed: u32) -> impl Iterator<Item = f32> {
    (0..len as u32).map(move |index| ((index ^ seed).wrapping_mul(0x9e37_79b9) >> 8) as f32 / (1 << 23) as f32 - 1.0)
}
