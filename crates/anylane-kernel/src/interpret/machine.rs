//! Runs the steps of one block of invocations after another.

use anylane_core::Result;
use anylane_core::memory::AlignedBytes;

use super::compile::{Access, Code, Fill, Step};
use super::lanes::{ChunkSet, Registers};
use super::memory::Region;
use super::{Checks, Interrupt, RawBuffer};
use crate::ir::{Array, Builtin, Memory, Op, Program, Space};

pub(super) struct Machine<'a> {
    program: &'a Program,
    code: &'a Code,
    registers: Registers,
    buffers: Vec<Region<'a>>,
    arrays: Vec<Region<'a>>,
    checks: Option<&'a mut Checks>,
    interrupt: &'a Interrupt<'a>,
    /// The invocation in lane 0.
    first: u32,
    /// Holds the registers, and then the arrays that can change.
    _scratch: AlignedBytes,
}

impl<'a> Machine<'a> {
    pub fn new(
        program: &'a Program,
        code: &'a Code,
        uniforms: &[u32],
        buffers: &[RawBuffer],
        checks: Option<&'a mut Checks>,
        interrupt: &'a Interrupt<'a>,
    ) -> Result<Self> {
        let bytes = |array: &Array| match array.space {
            Space::Shared => array.bytes().next_multiple_of(8),
            Space::Local => array.bytes() * code.lanes,
            Space::Table(_) => 0,
        };
        let scratch = AlignedBytes::zeroed(code.register_bytes + program.arrays.iter().map(bytes).sum::<usize>())?;
        // SAFETY: the allocation is aligned, and starts with the bytes that the code's registers need.
        let registers = unsafe { Registers::new(scratch.as_ptr()) };
        for (register, fill) in &code.fills {
            let bits = match *fill {
                Fill::Bits(bits) => bits,
                Fill::Uniform(word) => {
                    u64::from(uniforms[word]) | uniforms.get(word + 1).map_or(0, |&high| u64::from(high) << 32)
                }
            };
            (0..code.lanes).for_each(|lane| registers.set(*register, lane, bits));
        }

        let mut free = scratch.as_ptr().wrapping_add(code.register_bytes);
        let arrays = program.arrays.iter().zip(&code.tables).map(|(array, table)| {
            let start = table.as_ref().map_or(free, |table| table.as_ptr().cast_mut().cast());
            free = free.wrapping_add(bytes(array));
            let lane_stride = if array.space == Space::Local { array.bytes() } else { 0 };
            let elements = RawBuffer { start, len: array.len };
            Region { elements, layout: &array.layout, lane_stride, contended: false }
        });
        let buffers = program.buffers.iter().zip(buffers).map(|(declared, &elements)| {
            let contended = declared.writable && !declared.windowed;
            Region { elements, layout: &declared.layout, lane_stride: 0, contended }
        });
        let (arrays, buffers) = (arrays.collect(), buffers.collect());
        Ok(Self { program, code, registers, arrays, buffers, checks, interrupt, first: 0, _scratch: scratch })
    }

    pub fn run_block(&mut self, first: u32, count: u32) -> Result<()> {
        self.first = first;
        let span = ChunkSet::covering(count as usize);
        span.lanes()
            .for_each(|lane| self.registers.set(self.code.mask, lane, u64::from(lane < count as usize).wrapping_neg()));
        let arrays = self.program.arrays.iter().zip(&self.arrays);
        for (array, region) in arrays.filter(|(array, _)| array.space == Space::Shared) {
            // SAFETY: the array is this machine's own.
            unsafe { region.elements.start.write_bytes(0, array.bytes()) };
        }
        if let Some(checks) = &mut self.checks {
            checks.start_group();
        }
        self.run(&self.code.body, &mut { span })
    }

    /// Runs `steps`. An exit from the loop that they belong to narrows `span`, and ends them once it is empty.
    fn run(&mut self, steps: &[Step], span: &mut ChunkSet) -> Result<()> {
        let registers = self.registers;
        for step in steps {
            match step {
                Step::Lanes(operation) => operation(registers, *span),
                Step::Exit { mask, condition, stays } => {
                    *span = registers.restrict(*mask, *mask, *condition, *stays, *span);
                    if span.is_empty() {
                        break;
                    }
                }
                Step::UniformExit { mask, condition, stays } => {
                    let first = registers.active(*mask, *span).next();
                    if first.is_none_or(|lane| (registers.get(*condition, lane) != 0) != *stays) {
                        *span = ChunkSet::NONE;
                        break;
                    }
                }
                Step::Loop(body) => {
                    let mut live = *span;
                    while !live.is_empty() {
                        self.run(body, &mut live)?;
                    }
                }
                Step::Branch { outer, condition, wanted, mask, steps } => {
                    let mut live = registers.restrict(*mask, *outer, *condition, *wanted, *span);
                    if !live.is_empty() {
                        self.run(steps, &mut live)?;
                    }
                }
                Step::Call(function) => self.run(&self.code.functions[*function], &mut { *span })?,
                Step::Poll(result) => {
                    let stops = u64::from(self.interrupt.turn()).wrapping_neg();
                    span.lanes().for_each(|lane| registers.set(*result, lane, stops));
                }
                Step::Builtin(builtin, result) => {
                    let (start, stride) = match builtin {
                        Builtin::Invocation => (self.first, 1),
                        Builtin::Local => (0, 1),
                        Builtin::Group => (self.first / self.code.block_size, 0),
                    };
                    span.lanes()
                        .for_each(|lane| registers.set(*result, lane, u64::from(start) + (lane * stride) as u64));
                }
                Step::Access(access) => self.access(access, *span)?,
            }
        }
        Ok(())
    }

    fn access(&mut self, access: &Access, span: ChunkSet) -> Result<()> {
        let registers = self.registers;
        let memory = match access.op {
            Op::Load(memory, ..) | Op::Store(memory, _) | Op::Atomic(memory, ..) => memory,
            Op::ShuffleXor(mask, _) => {
                let partner = |lane: usize| registers.get(access.operands[0], lane ^ mask as usize);
                registers
                    .active(access.mask, span)
                    .for_each(|lane| registers.set(access.results[0], lane, partner(lane)));
                return Ok(());
            }
            // In lockstep a barrier has nothing to wait for.
            _ => {
                self.checks.iter_mut().for_each(|checks| checks.pass_barrier());
                return Ok(());
            }
        };
        let region = match memory {
            Memory::Buffer(index) => &self.buffers[index as usize],
            Memory::Array(index) => &self.arrays[index as usize],
        };
        if let Some(checks) = &mut self.checks {
            for lane in registers.active(access.mask, span) {
                let index = registers.get(access.operands[0], lane) as u32;
                checks.access(self.program, &access.op, index, region.elements.len, self.first + lane as u32)?;
            }
        }
        // SAFETY: a buffer's region is as the caller of `Interpreter::run` promised, an array's is this machine's
        // own, and the verifier has refused writes to what is read-only.
        unsafe { region.access(access, registers, span) };
        Ok(())
    }
}
