//! Loop rerolling: straight-line field arithmetic becomes a loop over a table of steps, with values in a local array.

use std::panic::Location;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    Array, Block, Field, FieldOperation, Instruction, Layout, Montgomery, Op, Overrun, Space, Type, Value,
};
use crate::trace::{self, Node, Nodes};

/// A run with no more products and no more steps than these is smaller as it stands.
const FEW_PRODUCTS: usize = 1;
const FEW_STEPS: usize = 6;
/// With this many steps, the slots of the largest field stay within a local array's limit.
const MOST_STEPS: usize = 200;

fn visit_reads(instruction: &Instruction, visit: &mut impl FnMut(Value)) {
    instruction.operands.iter().copied().for_each(&mut *visit);
    for block in instruction.blocks() {
        block.yields.iter().copied().for_each(&mut *visit);
        block.instructions.iter().for_each(|nested| visit_reads(nested, visit));
    }
}

/// Reorders a block, and those in it, so that its field arithmetic lies in as few runs as it can.
pub(super) fn gather(block: &mut Block) {
    let mut rest = std::mem::take(&mut block.instructions);
    rest.iter_mut().flat_map(Instruction::blocks_mut).for_each(gather);
    while !rest.is_empty() {
        let (mut run, mut later, mut field, mut effects_wait) = (Vec::new(), Vec::new(), None, false);
        let (mut of_run, mut of_later) = (FxHashSet::default(), FxHashSet::default());
        for instruction in rest {
            let (mut needs_run, mut waits) = (false, false);
            visit_reads(&instruction, &mut |value| {
                needs_run |= of_run.contains(&value);
                waits |= of_later.contains(&value);
            });
            let keeps_order = !matches!(instruction.op, Op::Pure(_) | Op::Field(..));
            match instruction.op {
                Op::Field(_, own) if !waits && *field.get_or_insert(own) == own => {
                    of_run.extend(instruction.results.iter().copied());
                    run.push(instruction);
                }
                _ if needs_run || waits || (keeps_order && effects_wait) || matches!(instruction.op, Op::Field(..)) => {
                    effects_wait |= keeps_order;
                    of_later.extend(instruction.results.iter().copied());
                    later.push(instruction);
                }
                _ => block.instructions.push(instruction),
            }
        }
        block.instructions.extend(run);
        rest = later;
    }
}

/// A run of field arithmetic as three-address code over the slots of an array. Its inputs start in the first slots.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Schedule {
    pub field: &'static Montgomery,
    slots: u32,
    /// The operation, with the slots of its operands and of its result.
    steps: Vec<(FieldOperation, [u32; 3])>,
    outputs: Vec<u32>,
}

/// The first `len` instructions of a list, as a schedule, with the words that go in and come out.
pub(super) struct Run {
    pub len: usize,
    pub schedule: Schedule,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

/// The run at the start of `instructions`, if it is worth rolling.
pub(super) fn plan(instructions: &[Instruction], uses: &FxHashMap<Value, u32>) -> Option<Run> {
    let Op::Field(_, field) = instructions.first()?.op else { return None };
    // Each element, with the operands of the run that are still to read it.
    let (mut readers, mut defined) = (FxHashMap::<&[Value], u32>::default(), FxHashSet::<Value>::default());
    let (mut run, mut inputs) = (Vec::new(), Vec::new());
    for Instruction { op, operands, results } in instructions.iter().take(MOST_STEPS) {
        let &Op::Field(operation, own) = op else { break };
        let operands: [&[Value]; 2] = operands.split_at(results.len()).into();
        let is_mixed =
            |words: &&[Value]| !readers.contains_key(words) && words.iter().any(|word| defined.contains(word));
        if own != field || operands.iter().any(is_mixed) {
            break;
        }
        for words in operands {
            *readers.entry(words).or_insert_with(|| {
                inputs.push(words);
                0
            }) += 1;
        }
        readers.insert(results, 0);
        defined.extend(results);
        run.push((operation, operands, &results[..]));
    }
    if run.iter().filter(|step| step.0 == FieldOperation::Mul).count() <= FEW_PRODUCTS && run.len() <= FEW_STEPS {
        return None;
    }

    let escapes = |words: &&[Value]| words.iter().filter_map(|word| uses.get(word)).any(|&all| all > readers[words]);
    let outputs: Vec<&[Value]> = run.iter().map(|step| step.2).filter(escapes).collect();
    let mut slot_of: FxHashMap<&[Value], u32> = inputs.iter().copied().zip(0..).collect();
    let mut schedule = Schedule { field, slots: inputs.len() as u32, steps: Vec::new(), outputs: Vec::new() };
    let mut free = Vec::new();
    for &(operation, operands, result) in &run {
        for words in operands {
            let left = readers.entry(words).or_default();
            *left -= 1;
            free.extend((*left == 0 && !outputs.contains(&words)).then(|| slot_of[words]));
        }
        let slot = free.pop().unwrap_or(schedule.slots);
        schedule.slots = schedule.slots.max(slot + 1);
        schedule.steps.push((operation, [slot_of[operands[0]], slot_of[operands[1]], slot]));
        slot_of.insert(result, slot);
    }
    schedule.outputs = outputs.iter().map(|words| slot_of[words]).collect();
    Some(Run { len: run.len(), schedule, inputs: inputs.concat(), outputs: outputs.concat() })
}

impl Schedule {
    /// Traces the loop, in which `apply` does one operation.
    pub fn trace(&self, inputs: &[Node], apply: &dyn Fn(FieldOperation, &[Node]) -> Nodes) -> Nodes {
        let (words, site) = (2 * self.field.len, Location::caller());
        let declare = |words: usize, len: usize, space| {
            let fields = (0..words).map(|word| Field { offset: 4 * word, bytes: 4, ty: Type::U32 }).collect();
            trace::declare_array(Array { layout: Layout { size: 4 * words, fields }, len: len as u32, space })
        };
        let entries = self.steps.iter().flat_map(|&(operation, [a, b, result])| [operation as u32, a, b, result]);
        let table = declare(4, self.steps.len(), Space::Table(entries.map(u64::from).collect()));
        let slots = declare(words, self.slots as usize, Space::Local);
        let load = |memory, words: usize, index| {
            trace::emit(Op::Load(memory, site, Overrun::Fault), &[index], &[Type::U32].repeat(words))
        };
        let number = |number: u32| Node::number(Type::U32, number);
        let has = |operation| self.steps.iter().any(|step| step.0 == operation);

        (0..).zip(inputs.chunks(words)).for_each(|(slot, input)| trace::store(slots, number(slot), input, site));
        trace::fold(number(self.steps.len() as u32), &[], |_, index| {
            let step = load(table, 4, index);
            let operands: Nodes = step[1..3].iter().flat_map(|&slot| load(slots, words, slot)).collect();
            let choose = |operation: FieldOperation, otherwise: &dyn Fn() -> Nodes| match has(operation) {
                true => trace::branch(step[0].eq(operation as u32), || apply(operation, &operands), otherwise),
                false => otherwise(),
            };
            let sum_or_difference =
                || choose(FieldOperation::Add, &|| choose(FieldOperation::Sub, &|| operands[..words].into()));
            trace::store(slots, step[3], &choose(FieldOperation::Mul, &sum_or_difference), site);
            Nodes::new()
        });
        self.outputs.iter().flat_map(|&slot| load(slots, words, number(slot))).collect()
    }
}
