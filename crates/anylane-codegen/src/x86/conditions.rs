//! Scalar `Bool`s, which are computed into the flags where a jump or a move needs them.

use anylane_kernel::ir::Operation::*;
use anylane_kernel::ir::{Instruction, Op, Type, Value, VectorOp};
use iced_x86::Code::{self, *};
use iced_x86::{Mnemonic, Register};

use super::listing::{Opcode, Operand, Role, Shape};
use super::select::{Parts, Selector};

/// The most operations in a `Bool` that is computed at its use.
const LONGEST_DEFERRED: u32 = 6;

/// A condition on the flags, as an index into these tables. Its lowest bit negates it.
#[derive(Clone, Copy)]
pub(super) struct Flags(usize);

const BELOW: Flags = Flags(0);
const EQUAL: Flags = Flags(2);
const BELOW_OR_EQUAL: Flags = Flags(4);
const LESS: Flags = Flags(6);
const LESS_OR_EQUAL: Flags = Flags(8);

const JUMPS: [Code; 10] = [
    Jb_rel32_64,
    Jae_rel32_64,
    Je_rel32_64,
    Jne_rel32_64,
    Jbe_rel32_64,
    Ja_rel32_64,
    Jl_rel32_64,
    Jge_rel32_64,
    Jle_rel32_64,
    Jg_rel32_64,
];
const SETS: [Code; 10] =
    [Setb_rm8, Setae_rm8, Sete_rm8, Setne_rm8, Setbe_rm8, Seta_rm8, Setl_rm8, Setge_rm8, Setle_rm8, Setg_rm8];
const MOVES: [Code; 10] = [
    Cmovb_r64_rm64,
    Cmovae_r64_rm64,
    Cmove_r64_rm64,
    Cmovne_r64_rm64,
    Cmovbe_r64_rm64,
    Cmova_r64_rm64,
    Cmovl_r64_rm64,
    Cmovge_r64_rm64,
    Cmovle_r64_rm64,
    Cmovg_r64_rm64,
];

impl Flags {
    fn negated_if(self, negates: bool) -> Self {
        Self(self.0 ^ usize::from(negates))
    }
}

impl<'a> Selector<'a> {
    /// Puts off an instruction that gives a scalar `Bool`, if it is cheap to compute at each use.
    pub fn defers(&mut self, step: &Instruction) -> bool {
        let Some(&result) =
            step.results.first().filter(|&&result| result.ty() == Type::Bool && self.facts.lanes(result) == 1)
        else {
            return false;
        };
        let len = 1 + step.operands.iter().filter_map(|operand| self.deferred.get(operand)).sum::<u32>();
        let defers = match step.op {
            Op::Pure(Eq | Ne | Lt | Le) | Op::Vector(VectorOp::Any(_) | VectorOp::Unlikely) => true,
            Op::Pure(Not) => len <= LONGEST_DEFERRED,
            Op::Pure(And | Or) => len <= LONGEST_DEFERRED && self.uses.get(&result) == Some(&1),
            _ => false,
        };
        self.deferred.extend(defers.then_some((result, len)));
        defers
    }

    /// The operation and the operands of a `Bool` that was put off.
    pub fn deferral(&self, value: Value) -> Option<(&'a Op, &'a [Value])> {
        self.facts
            .definition(value)
            .filter(|_| self.deferred.contains_key(&value))
            .map(|step| (&step.op, &step.operands[..]))
    }

    /// Sets the flags, and says under which condition `value` is true.
    fn flags(&mut self, value: Value) -> Flags {
        match self.deferral(value) {
            Some((Op::Vector(VectorOp::Unlikely), &[inner])) => self.flags(inner),
            Some((Op::Pure(Not), &[inner])) => self.flags(inner).negated_if(true),
            Some((Op::Vector(VectorOp::Any(lanes)), &[mask])) => {
                self.in_vectors(|this| {
                    let parts: Parts = (0..this.parts(*lanes)).map(|part| this.part(mask, part)).collect();
                    this.test_any(&parts);
                });
                EQUAL.negated_if(true)
            }
            // Unordered floats compare as below and equal, so the operands swap places.
            Some((&Op::Pure(order @ (Lt | Le)), &[a, b])) if a.ty().is_float() => {
                let (mnemonic, operands) = (
                    if a.ty().is_wide() { Mnemonic::Vucomisd } else { Mnemonic::Vucomiss },
                    [self.scalar(b), self.scalar(a)],
                );
                self.out.consume(mnemonic, &operands);
                if order == Lt { BELOW_OR_EQUAL } else { BELOW }.negated_if(true)
            }
            Some((&Op::Pure(equality @ (Eq | Ne)), &[a, b])) if a.ty().is_float() => {
                self.in_one_register(a.ty(), |this| {
                    let mask = this.arithmetic(equality, &[a, b], 0);
                    this.test_any(&[mask]);
                });
                EQUAL.negated_if(true)
            }
            Some((&Op::Pure(order @ (Eq | Ne | Lt | Le)), &[a, b])) => {
                // With a constant first, `a < b` is `!(b <= a)`.
                let swaps = a.constant().is_some();
                self.compare_integers(if swaps { [b, a] } else { [a, b] });
                match (order, (order == Lt) != swaps, a.ty().is_signed()) {
                    (Eq | Ne, ..) => return EQUAL.negated_if(order == Ne),
                    (_, true, true) => LESS,
                    (_, true, false) => BELOW,
                    (_, false, true) => LESS_OR_EQUAL,
                    (_, false, false) => BELOW_OR_EQUAL,
                }
                .negated_if(swaps)
            }
            _ => {
                let truth = self.register(value);
                self.out.exact(Cmp_rm32_imm32, &[truth, Operand::Word(0)], Some(0));
                EQUAL.negated_if(true)
            }
        }
    }

    fn compare_integers(&mut self, [a, b]: [Value; 2]) {
        let (wide, first) = (usize::from(a.ty().is_wide()), self.register(a));
        match self.register_or_word(b) {
            word @ Operand::Word(_) => self.out.exact([Cmp_rm32_imm32, Cmp_rm64_imm32][wide], &[first, word], Some(0)),
            second => self.out.exact([Cmp_r32_rm32, Cmp_r64_rm64][wide], &[first, second], Some(1)),
        }
    }

    /// Goes to `label` if `value` is `wanted`.
    pub fn jump_if(&mut self, value: Value, wanted: bool, label: usize) {
        match (value.constant(), self.deferral(value)) {
            (Some(bits), _) if (bits == 1) == wanted => self.out.jump(Jmp_rel32_64, label),
            (Some(_), _) => {}
            (_, Some((Op::Vector(VectorOp::Unlikely), &[inner]))) => self.jump_if(inner, wanted, label),
            (_, Some((Op::Pure(Not), &[inner]))) => self.jump_if(inner, !wanted, label),
            (_, Some((&Op::Pure(both @ (And | Or)), &[a, b]))) => {
                let (decides, after) = (both == Or, self.out.label());
                self.jump_if(a, decides, if decides == wanted { label } else { after });
                self.jump_if(b, wanted, label);
                self.out.place(after);
            }
            _ => {
                let flags = self.flags(value).negated_if(!wanted);
                self.out.jump(JUMPS[flags.0], label);
            }
        }
    }

    /// A `Bool` that was put off, as 0 or 1 in a register.
    pub fn truth(&mut self, value: Value) -> Operand {
        if let Some((&Op::Pure(both @ (And | Or)), operands)) = self.deferral(value) {
            return self.scalar_arithmetic(both, operands);
        }
        let (flags, byte) = (self.flags(value), Operand::Physical(Register::AL));
        self.out.exact(SETS[flags.0], &[byte], None);
        self.out.define(Opcode::Exact(Movzx_r32_rm8), Shape::General(4), &[byte], None)
    }

    /// The integer or `Bool` `a` where `condition` holds, and else `b`.
    pub fn choose(&mut self, a: Value, b: Value, condition: Value) -> Operand {
        if a.constant() == Some(1) && b.constant() == Some(0) {
            return self.register(condition).resized(a.ty().bits() as usize / 8);
        }
        let (then, otherwise) = (self.register(a), self.scalar(b));
        let flags = self.flags(condition);
        let result = self.out.copied(Self::scalar_shape(a.ty()), otherwise);
        self.out.push(Opcode::Exact(MOVES[flags.0]), Role::Update, &[result.resized(8), then.resized(8)], Some(1));
        result
    }
}
