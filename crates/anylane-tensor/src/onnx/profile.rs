//! Where the time of a run goes.

use std::fmt;
use std::time::Duration;

/// The time that each kind of node took in a run, from the most down. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Profile(Vec<(&'static str, usize, Duration)>);

impl Profile {
    /// Each operator or fused pattern, with the number of its nodes that ran and their time.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, usize, Duration)> {
        self.0.iter().copied()
    }

    pub(super) fn add(&mut self, name: &'static str, time: Duration) {
        match self.0.iter_mut().find(|row| row.0 == name) {
            Some(row) => *row = (name, row.1 + 1, row.2 + time),
            None => self.0.push((name, 1, time)),
        }
        self.0.sort_by_key(|row| std::cmp::Reverse(row.2));
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.iter().map(|row| row.2).sum::<Duration>().max(Duration::from_nanos(1));
        write!(f, "{:>12} {:>6} {:>6}  operator", "time", "share", "nodes")?;
        self.iter().try_for_each(|(name, nodes, time)| {
            write!(
                f,
                "\n{:>9.3} ms {:>5.1}% {nodes:>6}  {name}",
                time.as_secs_f64() * 1e3,
                100.0 * time.div_duration_f64(total)
            )
        })
    }
}
