//! Runs a grid: schedules its blocks and threads in shuffled order, and holds them at barriers.
//!
//! The threads of a batch that are at one instruction execute it together. So that no program can lean on that, a
//! batch is split into two random parts, and one runs to its next barrier before the other starts.

use std::sync::Arc;

use super::lanes::{Batch, LANES, Mask, Register, each};
use super::program::{Action, Kernel, Preset};
use super::spaces::Spaces;
use super::volume;
use crate::memory::{Memory, POISON, poison};
use crate::status::{Fault, LAUNCH_FAILED};

/// Splitting batches costs time, so after this many blocks of a grid only one block in eight is split.
const ALWAYS_SPLIT: u64 = 32;

pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
}

pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub shape: Shape,
    pub arguments: Vec<u8>,
}

/// A SplitMix64 generator.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}

/// Sets of threads, each at one instruction, from the highest address to the lowest.
#[derive(Default)]
struct Groups(Vec<(usize, Mask)>);

impl Groups {
    fn add(&mut self, address: usize, threads: Mask) {
        if threads != 0 {
            match self.0.binary_search_by(|group| address.cmp(&group.0)) {
                Ok(index) => self.0[index].1 |= threads,
                Err(index) => self.0.insert(index, (address, threads)),
            }
        }
    }

    fn lowest(&self) -> usize {
        self.0.last().map_or(usize::MAX, |group| group.0)
    }
}

/// Schedules the threads of one batch.
struct Runner<'a> {
    kernel: &'a Kernel,
    batch: Batch,
    ready: Groups,
    running: Groups,
    waiting: Groups,
}

fn at_line(kernel: &Kernel, address: usize, fault: Fault) -> Fault {
    fault.within(&format!("line {}", kernel.code[address].line))
}

fn undefined(kernel: &Kernel, register: Register) -> Fault {
    let name = &kernel.register_names[register];
    Fault::new(LAUNCH_FAILED, format!("reads {name}, which was never set or holds an undefined value"))
}

fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u64; 3] {
    [index % u64::from(x), index / u64::from(x) % u64::from(y), index / u64::from(x) / u64::from(y)]
}

impl<'a> Runner<'a> {
    fn new(Launch { kernel, shape, .. }: &'a Launch) -> Self {
        let count = kernel.register_names.len();
        let mut values = vec![[POISON; LANES]; count];
        for &(register, preset) in &kernel.presets {
            values[register] = match preset {
                Preset::Constant(value) => [value; LANES],
                Preset::BlockSize(axis) => [shape.block[axis].into(); LANES],
                Preset::GridSize(axis) => [shape.grid[axis].into(); LANES],
                Preset::Lane => std::array::from_fn(|lane| (lane % kernel.warp_size) as u64),
                _ => continue,
            };
        }
        let batch = Batch { values, written: vec![0; count], local: vec![0; kernel.local_size * LANES], existing: 0 };
        Self { kernel, batch, ready: Groups::default(), running: Groups::default(), waiting: Groups::default() }
    }

    /// Starts the threads from `first` on. `threads` holds the coordinates of all the block's threads by axis.
    fn start(&mut self, block: [u64; 3], threads: &[Vec<u64>; 3], first: usize) {
        let (kernel, batch, count) = (self.kernel, &mut self.batch, LANES.min(threads[0].len() - first));
        batch.existing = Mask::MAX >> (LANES - count);
        batch.written.fill(0);
        poison(&mut batch.local);
        for &(register, preset) in &kernel.presets {
            batch.written[register] = Mask::MAX;
            let values = &mut batch.values[register];
            match preset {
                Preset::Thread(axis) => values[..count].copy_from_slice(&threads[axis][first..][..count]),
                Preset::Block(axis) => values.fill(block[axis]),
                Preset::Warp => *values = std::array::from_fn(|lane| ((first + lane) / kernel.warp_size) as u64),
                _ => {}
            }
        }
        self.ready.add(kernel.start, batch.existing);
    }

    /// Executes one instruction, and gives the threads that go on to the next.
    #[inline(always)]
    fn step(&mut self, spaces: &mut Spaces<'_>, address: usize, threads: Mask) -> Result<Mask, Fault> {
        let (kernel, batch) = (self.kernel, &mut self.batch);
        let instruction = &kernel.code[address];
        let active = match instruction.guard {
            None => threads,
            Some((guard, _)) if threads & !batch.written[guard] != 0 => return Err(undefined(kernel, guard)),
            Some((guard, negated)) => threads & (batch.truths(guard) ^ Mask::from(negated).wrapping_neg()),
        };
        if active == 0 {
            return Ok(threads);
        }
        if let Some(register) = instruction.reads.iter().find(|register| active & !batch.written[**register] != 0) {
            return Err(undefined(kernel, *register));
        }
        match instruction.action {
            Action::Compute(ref work) => return work(batch, spaces, active).map(|()| threads),
            Action::Branch { target, uniform } => {
                let diverges = |warp: Mask| active & warp != 0 && threads & !active & warp != 0;
                if uniform && (diverges(Mask::MAX >> 32) || diverges(Mask::MAX << 32)) {
                    return Err(Fault::new(LAUNCH_FAILED, "the threads of a warp part at bra.uni"));
                }
                self.running.add(target, active);
            }
            Action::Call { target, link } => {
                each(active).for_each(|lane| batch.values[link][lane] = address as u64 + 1);
                self.running.add(target, active);
            }
            Action::Return { link } => {
                each(active).for_each(|lane| self.running.add(batch.values[link][lane] as usize, 1 << lane));
            }
            Action::Exit => {}
            Action::Barrier { .. } | Action::Collective { .. } => self.waiting.add(address, active),
        }
        Ok(threads & !active)
    }

    /// Runs the ready threads among `part` until each has exited or waits.
    fn run_part(&mut self, spaces: &mut Spaces<'_>, part: Mask) -> Result<(), Fault> {
        self.ready.0.iter().for_each(|(address, threads)| self.running.add(*address, threads & part));
        while let Some((mut address, mut threads)) = self.running.0.pop() {
            while threads != 0 && address < self.running.lowest() {
                threads = self.step(spaces, address, threads).map_err(|fault| at_line(self.kernel, address, fault))?;
                address += 1;
            }
            self.running.add(address, threads);
        }
        Ok(())
    }

    /// Executes each shuffle or vote whose members have all arrived.
    fn run_collectives(&mut self, spaces: &mut Spaces<'_>) -> Result<(), Fault> {
        let (kernel, batch) = (self.kernel, &mut self.batch);
        for (address, arrived) in &mut self.waiting.0 {
            let Action::Collective { members, work } = &kernel.code[*address].action else { continue };
            let mut unseen = *arrived;
            while let Some(lane) = each(unseen).next() {
                let named = |lane: usize| match kernel.warp_size {
                    LANES => batch.existing,
                    _ => batch.values[*members][lane] << (lane & 32) & batch.existing,
                };
                let expected = named(lane);
                let present =
                    each(unseen).filter(|other| named(*other) == expected).fold(0, |mask, other| mask | 1 << other);
                if present & !expected != 0 {
                    let fault = Fault::new(LAUNCH_FAILED, "a thread is missing from its own member mask");
                    return Err(at_line(kernel, *address, fault));
                }
                unseen &= !present;
                if present == expected {
                    work(batch, spaces, expected)?;
                    *arrived &= !expected;
                    self.ready.add(*address + 1, expected);
                }
            }
        }
        self.waiting.0.retain(|group| group.1 != 0);
        Ok(())
    }

    /// Runs until every thread has exited or waits at a barrier of the block.
    fn run(&mut self, spaces: &mut Spaces<'_>, random: &mut Random, split: bool) -> Result<(), Fault> {
        while !self.ready.0.is_empty() {
            let part = if split { random.next() } else { Mask::MAX };
            spaces.first_lane = random.next() as u32 % LANES as u32;
            self.run_part(spaces, part)?;
            self.run_part(spaces, !part)?;
            self.ready.0.clear();
            self.run_collectives(spaces)?;
        }
        let code = &self.kernel.code;
        match self.waiting.0.iter().find(|group| matches!(code[group.0].action, Action::Collective { .. })) {
            Some(group) => {
                let fault = Fault::new(LAUNCH_FAILED, "not all the threads in the member mask reach this instruction");
                Err(at_line(self.kernel, group.0, fault))
            }
            None => Ok(()),
        }
    }
}

/// Lets a block past the barrier at which it waits. False once all its threads have exited.
fn release_barrier(kernel: &Kernel, runners: &mut [Runner<'_>]) -> Result<bool, Fault> {
    let Some(first) = runners.iter().find_map(|runner| runner.waiting.0.first()).map(|group| group.0) else {
        return Ok(false);
    };
    let matches = |address: usize| match (&kernel.code[first].action, &kernel.code[address].action) {
        (Action::Barrier { number, aligned: false }, Action::Barrier { number: other, aligned: false }) => {
            number == other
        }
        _ => address == first,
    };
    for runner in runners {
        let arrived = runner.waiting.0.iter().filter(|group| matches(group.0)).fold(0, |mask, group| mask | group.1);
        if arrived != runner.batch.existing {
            let fault = Fault::new(LAUNCH_FAILED, "not all the threads of the block reach this barrier");
            return Err(at_line(kernel, first, fault));
        }
        runner.waiting.0.drain(..).for_each(|(address, threads)| runner.ready.add(address + 1, threads));
    }
    Ok(true)
}

/// Every number below `count` once, from a random start by a random stride that is coprime to `count`.
fn shuffled(count: u64, random: &mut Random) -> impl Iterator<Item = u64> + use<> {
    let coprime = |mut a: u64| {
        let mut b = count;
        while a != 0 {
            (a, b) = (b % a, a);
        }
        b == 1
    };
    let stride = (random.next() % count..).find(|stride| coprime(*stride)).unwrap_or(1);
    std::iter::successors(Some(random.next() % count), move |index| Some((index + stride) % count)).take(count as usize)
}

impl Launch {
    pub fn run(&self, global: &mut Memory, seed: u64) -> Result<(), Fault> {
        let (kernel, shape, random) = (&*self.kernel, &self.shape, &mut Random(seed));
        let spaces = &mut Spaces {
            variables: &kernel.variables,
            local_size: kernel.local_size,
            shared_size: kernel.shared_size,
            global,
            shared: vec![0; kernel.shared_size + shape.dynamic_shared as usize],
            constants: kernel.constants.clone(),
            parameters: self.arguments.clone(),
            first_lane: 0,
        };
        let threads: [Vec<u64>; 3] =
            [0, 1, 2].map(|axis| (0..volume(shape.block)).map(|index| coordinates(index, shape.block)[axis]).collect());
        let batches = volume(shape.block).div_ceil(LANES as u64);
        // Without barriers each batch runs to its end, so all can use one set of registers.
        let mut runners: Vec<_> =
            (0..if kernel.has_barrier { batches } else { 1 }).map(|_| Runner::new(self)).collect();
        for (turn, index) in (0..).zip(shuffled(volume(shape.grid), random)) {
            let (block, split) = (coordinates(index, shape.grid), turn < ALWAYS_SPLIT || turn % 8 == 0);
            let mut run_block = || {
                poison(&mut spaces.shared);
                let mut started = false;
                while !started || release_barrier(kernel, &mut runners)? {
                    for batch in shuffled(batches, random) {
                        let runner = &mut runners[if kernel.has_barrier { batch as usize } else { 0 }];
                        if !started {
                            runner.start(block, &threads, batch as usize * LANES);
                        }
                        runner.run(spaces, random, split)?;
                    }
                    started = true;
                }
                Ok(())
            };
            run_block().map_err(|fault: Fault| fault.within(&format!("kernel {}, block {block:?}", kernel.name)))?;
        }
        Ok(())
    }
}
