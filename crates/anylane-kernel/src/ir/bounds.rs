//! Bounds-check elimination: a range analysis of upper bounds finds the indices that cannot pass their array's end.

use rustc_hash::FxHashMap;

use super::Operation::{self, *};
use super::{Block, Builtin, Memory, Op, Program, Type, Value};

/// Which accesses to a program's own arrays are known to be in bounds.
#[derive(Default)]
pub struct Bounds {
    inside: FxHashMap<(Memory, Value), bool>,
    /// The sums of a value and a constant that cannot wrap.
    sums: FxHashMap<Value, (Value, u32)>,
}

impl Bounds {
    /// Follows upper bounds from constants, the local index, and the comparisons that guard branches and loops.
    pub fn new(program: &Program) -> Self {
        let mut ranges =
            Ranges { program, maxima: Default::default(), orders: Default::default(), found: Self::default() };
        program.functions.iter().chain([&program.body]).for_each(|block| ranges.block(block, None));
        ranges.found
    }

    /// If every access to `memory` at `index` is in bounds: a value and a constant whose exact sum is that index.
    pub fn inside(&self, memory: Memory, index: Value) -> Option<(Value, u32)> {
        (self.inside.get(&(memory, index)) == Some(&true)).then(|| self.sums.get(&index).copied().unwrap_or((index, 0)))
    }
}

struct Ranges<'a> {
    program: &'a Program,
    /// The upper bound of each `U32` at the current place in the program, where one is known.
    maxima: FxHashMap<Value, u32>,
    /// For a comparison of `U32`s: the outcome under which the first of two values is less than the second.
    orders: FxHashMap<Value, (bool, [Value; 2])>,
    found: Bounds,
}

impl Ranges<'_> {
    fn bound(&self, value: Value) -> u32 {
        value.constant().map_or_else(|| self.maxima.get(&value).copied().unwrap_or(u32::MAX), |bits| bits as u32)
    }

    /// Tightens the bound that this outcome of `condition` implies, if any, and gives the old bound.
    fn assume(&mut self, (condition, outcome): (Value, bool)) -> Option<(Value, u32)> {
        let &(_, [less, greater]) = self.orders.get(&condition).filter(|order| order.0 == outcome)?;
        let before = self.bound(less);
        self.maxima.insert(less, before.min(self.bound(greater).saturating_sub(1)));
        Some((less, before))
    }

    /// Analyses a block that runs only if a condition has some outcome.
    fn block(&mut self, block: &Block, given: Option<(Value, bool)>) {
        let mut tightened = Vec::from_iter(given.and_then(|given| self.assume(given)));
        for instruction in &block.instructions {
            let (operands, results) = (&instruction.operands[..], &instruction.results);
            if let Some(memory @ Memory::Array(array)) = instruction.memory() {
                let inside = self.bound(operands[0]) < self.program.arrays[array as usize].len;
                *self.found.inside.entry((memory, operands[0])).or_insert(true) &= inside;
            }
            match (&instruction.op, operands) {
                (Op::Builtin(Builtin::Local), _) => {
                    self.maxima.extend(self.program.group_size.map(|size| (results[0], size - 1)));
                }
                (&Op::Pure(order @ (Lt | Le)), &[a, b]) if a.ty() == Type::U32 => {
                    self.orders.insert(results[0], if order == Lt { (true, [a, b]) } else { (false, [b, a]) });
                }
                (&Op::Pure(operation), &[a, b, ..]) if results[0].ty() == Type::U32 => {
                    let bound = combine(operation, self.bound(a), self.bound(b), b.constant().is_some());
                    self.maxima.extend(bound.map(|bound| (results[0], bound)));
                    if let (Add, Some(_), Some(constant)) = (operation, bound, b.constant()) {
                        self.found.sums.insert(results[0], (a, constant as u32));
                    }
                }
                (Op::If(blocks), _) => {
                    self.block(&blocks[0], Some((operands[0], true)));
                    self.block(&blocks[1], Some((operands[0], false)));
                }
                (Op::Loop(body), _) => self.block(body, None),
                (Op::Exit, _) => tightened.extend(self.assume((operands[0], false))),
                _ => {}
            }
        }
        self.maxima.extend(tightened.into_iter().rev());
    }
}

/// The upper bound of an unsigned result of type `ty`, from those of its operands. If `exact`, the second operand equals
/// its bound.
pub fn upper_bound(operation: Operation, ty: Type, a: u64, b: u64, exact: bool) -> Option<u64> {
    let bound = match operation {
        Add => a.checked_add(b),
        Mul => a.checked_mul(b),
        MulHigh => Some(((u128::from(a) * u128::from(b)) >> ty.bits()) as u64),
        Div if exact => a.checked_div(b),
        Rem if exact && b > 0 => Some(a.min(b - 1)),
        Shl if b < ty.bits().into() => a.checked_mul(1 << b),
        Shr if exact => Some(a >> (b % u64::from(ty.bits()))),
        Div | Rem | Shr => Some(a),
        And | Min => Some(a.min(b)),
        Or | Xor => Some(u64::MAX.unbounded_shr((a | b).leading_zeros()).min(a.saturating_add(b))),
        Max | Select => Some(a.max(b)),
        _ => None,
    };
    bound.filter(|&bound| bound <= ty.mask())
}

fn combine(operation: Operation, a: u32, b: u32, exact: bool) -> Option<u32> {
    upper_bound(operation, Type::U32, a.into(), b.into(), exact).map(|bound| bound as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::semantics::evaluate;
    use crate::lang::{Seq, Shared, Val, define, when};

    #[test]
    fn no_result_is_over_its_bound() {
        let numbers = [0, 1, 2, 3, 5, 31, 32, 33, 255, 256, 1 << 16, 1 << 31, u32::MAX - 1, u32::MAX];
        let pairs = || numbers.into_iter().flat_map(|bound| numbers.map(|x| (x.min(bound), bound)));
        for operation in [Add, Sub, Mul, MulHigh, Div, Rem, Shl, Shr, And, Or, Xor, Min, Max, Select] {
            for ((a, most_a), (b, most_b)) in pairs().flat_map(|a| pairs().map(move |b| (a, b))) {
                let result = evaluate(operation, Type::U32, [a, b, a & 1].map(u64::from)).unwrap() as u32;
                let bound = combine(operation, most_a, most_b, b == most_b).unwrap_or(u32::MAX);
                assert!(result <= bound, "{operation:?} of {a} and {b}, under {most_a} and {most_b}");
            }
        }
    }

    /// Whether the writes of `body`, to 64 elements from a group of 32, need no check.
    fn proves(body: fn(Shared<u32>, Val<u32>, Val<u32>)) -> bool {
        let program = define::grouped(32, |any, group| body(group.shared(64), group.local_index(), any)).unwrap();
        let bounds = Bounds::new(&program);
        assert!(program.any(|step| step.memory().is_some()));
        !program.any(|step| step.memory().is_some_and(|memory| bounds.inside(memory, step.operands[0]).is_none()))
    }

    #[test]
    fn a_comparison_counts_only_where_it_holds() {
        assert!(proves(|array, local, _| array.write(local * 2 + 1, 7)));
        assert!(!proves(|array, local, _| array.write(local * 2 + 2, 7)));
        assert!(proves(|array, local, _| Seq::range(0u32, 33u32).for_each(|step| array.write(local + step, 7))));
        assert!(!proves(|array, local, _| Seq::range(0u32, 34u32).for_each(|step| array.write(local + step, 7))));
        assert!(proves(|array, _, any| _ = when(any.lt(64), || array.write(any, 7))));
        assert!(!proves(|array, _, any| _ = when(any.le(64), || array.write(any, 7))));
        assert!(!proves(|array, _, any| _ = when(any.lt(64), || ()).otherwise(|| array.write(any, 7))));
        assert!(!proves(|array, _, any| {
            when(any.lt(64), || array.write(any, 7));
            array.write(any, 8);
        }));
    }
}
