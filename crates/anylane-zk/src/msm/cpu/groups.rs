//! The sums of groups of points, of any sizes, as runs that are added side by side.

use anylane_core::{Result, memory};
use anylane_field::curve::{Affine, Curve};
use anylane_runtime::watch::Meter;

use super::entry::{Entry, Run};
use super::lanes::Loops;

/// The longest run, so that a batch takes some milliseconds.
const LONGEST: usize = 64;

/// The sum of each group's entries, which refer to `points`. The groups' targets are the places of the result.
///
/// A long group is cut into runs, so that a batch is full even when there is only one, and their sums are a group again.
pub(super) fn sums<C: Curve>(
    loops: &Loops<C>,
    points: &[Affine<C>],
    entries: &[Entry],
    groups: &[Run],
    meter: Meter<'_>,
) -> Result<Vec<Affine<C>>> {
    let total: usize = groups.iter().map(|group| group.len as usize).sum();
    let Runs { runs, rests, places } = Runs::new(groups, (total / loops.batch_len).clamp(2, LONGEST) as u32)?;
    let mut sums = memory::filled_vec(places, Affine::identity())?;
    for batch in runs.chunks(runs.len().div_ceil(runs.len().div_ceil(loops.batch_len).max(1)).max(1)) {
        (loops.sum_runs)(points, entries, batch, &mut sums);
        meter.part(batch.iter().map(|run| f64::from(run.len)).sum::<f64>() / total as f64).finish()?;
    }
    if !rests.is_empty() {
        let (mut entries, mut again, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for rest in rests {
            let (start, partial_sums) = (entries.len() as u32, rest.start..rest.start + rest.len);
            let partial_sums = partial_sums.filter(|&place| !sums[place as usize].is_identity());
            entries.extend(partial_sums.map(|place| Entry::new(place, false)));
            if entries.len() as u32 > start {
                again.push(Run { start, len: entries.len() as u32 - start, target: again.len() as u32 });
                places.push(rest.target as usize);
            }
        }
        for (place, sum) in places.into_iter().zip(self::sums(loops, &sums, &entries, &again, meter.part(0.0))?) {
            sums[place] = sum;
        }
    }
    sums.truncate(groups.len());
    Ok(sums)
}

/// Groups, cut into runs.
struct Runs {
    /// The longest first, so that those of a batch end at about the same time.
    runs: Vec<Run>,
    /// For each group of several runs, the places of their sums.
    rests: Vec<Run>,
    /// The places of all the sums: those of the groups, and then those of `rests`.
    places: usize,
}

impl Runs {
    fn new(groups: &[Run], longest: u32) -> Result<Self> {
        let mut unsorted =
            memory::vec_with_capacity(groups.iter().map(|group| group.len.div_ceil(longest) as usize).sum())?;
        let (mut rests, mut places) = (Vec::new(), groups.len() as u32);
        for &group in groups {
            if group.len <= longest {
                unsorted.push(group);
                continue;
            }
            let count = group.len.div_ceil(longest);
            let (len, longer) = (group.len / count, group.len % count);
            unsorted.extend((0..count).map(|index| Run {
                start: group.start + index * len + index.min(longer),
                len: len + u32::from(index < longer),
                target: places + index,
            }));
            rests.push(Run { start: places, len: count, target: group.target });
            places += count;
        }
        let mut next = [0; LONGEST + 1];
        unsorted.iter().for_each(|run| next[run.len as usize] += 1);
        next.iter_mut().rev().fold(0, |before, count| before + std::mem::replace(count, before));
        let mut runs = memory::filled_vec(unsorted.len(), Run::default())?;
        for run in unsorted {
            runs[next[run.len as usize]] = run;
            next[run.len as usize] += 1;
        }
        Ok(Self { runs, rests, places: places as usize })
    }
}
