//! The instructions for arithmetic on scalars, and between them and vectors.

use anylane_kernel::ir::Operation::{self, *};
use anylane_kernel::ir::{Op, Type, Value};
use iced_x86::Code::{self, *};
use iced_x86::Mnemonic::{
    Kmovw, Vbroadcastsd, Vbroadcastss, Vcvtsd2ss, Vcvtsi2sd, Vcvtsi2ss, Vcvtss2sd, Vcvttsd2si, Vcvttss2si, Vmovd, Vmovq,
};
use iced_x86::Register::{EAX, EDX, RAX, RDX};

use super::Isa;
use super::listing::Operand::{self, Immediate, Physical, Word};
use super::listing::{Address, Opcode, Role, Shape, Term};
use super::select::Selector;

impl Selector<'_> {
    /// A scalar integer or `Bool` in a register.
    pub fn register(&mut self, value: Value) -> Operand {
        match self.scalar(value) {
            number @ Operand::Number(_) => self.out.copied(Self::scalar_shape(value.ty()), number),
            register => register,
        }
    }

    /// As [`Self::register`], or an immediate if it fits one.
    pub fn register_or_word(&mut self, value: Value) -> Operand {
        match value {
            Value::Constant(ty, bits) if !ty.is_wide() || i32::try_from(bits as i64).is_ok() => Word(bits as i32),
            _ => self.register(value),
        }
    }

    pub fn term(&mut self, value: Value) -> Term {
        Term::Virtual(self.register(value).id().unwrap_or(0))
    }

    /// Selects as if a vector were the 16 bytes of a scalar float of type `ty`.
    pub fn in_one_register<R>(&mut self, ty: Type, select: impl FnOnce(&mut Self) -> R) -> R {
        self.with_registers((128 / ty.bits() as usize, 16), select)
    }

    /// Selects for the program's own vectors, even within [`Self::in_one_register`].
    pub fn in_vectors<R>(&mut self, select: impl FnOnce(&mut Self) -> R) -> R {
        self.with_registers((self.vector_lanes, self.out.full()), select)
    }

    fn with_registers<R>(&mut self, lanes_and_width: (usize, usize), select: impl FnOnce(&mut Self) -> R) -> R {
        let outer = (self.lanes, self.width);
        (self.lanes, self.width) = lanes_and_width;
        let result = select(self);
        (self.lanes, self.width) = outer;
        result
    }

    /// The first lane of a register or of memory, in all of `shape`.
    pub fn broadcast(&mut self, ty: Type, shape: Shape, from: Operand) -> Operand {
        let mnemonic = if !ty.is_wide() {
            Vbroadcastss
        } else if shape == Shape::Vector(16) {
            iced_x86::Mnemonic::Vmovddup
        } else {
            Vbroadcastsd
        };
        self.out.compute(mnemonic, shape, &[from])
    }

    fn move_to_vector(&mut self, ty: Type, shape: Shape, general: Operand) -> Operand {
        let low =
            self.out.compute_in_registers(if ty.is_wide() { Vmovq } else { Vmovd }, Shape::Vector(16), &[general]);
        self.broadcast(ty, shape, low)
    }

    /// A scalar that is no constant, in each lane.
    pub fn splat(&mut self, value: Value) -> Operand {
        let (ty, shape) = (value.ty(), self.shape(value.ty()));
        if let Some((&Op::Pure(order @ (Eq | Ne | Lt | Le)), operands)) = self.deferral(value)
            && operands[0].ty().is_float()
            && self.shape(operands[0].ty()) == Shape::Vector(self.width)
        {
            return self.arithmetic(order, operands, 0);
        }
        let scalar = self.scalar(value);
        match ty {
            Type::Bool => {
                let ones = self.unary([Neg_rm32; 2], ty, scalar);
                if self.out.isa == Isa::Avx512 {
                    self.out.compute_in_registers(Kmovw, shape, &[ones])
                } else {
                    self.move_to_vector(ty, shape, ones)
                }
            }
            Type::F32 | Type::F64 if shape == Shape::Vector(16) => scalar,
            Type::F32 | Type::F64 => self.broadcast(ty, shape, scalar),
            _ => self.move_to_vector(ty, shape, scalar),
        }
    }

    /// A copy of `a`, changed in place. Codes are for 32 and for 64 bits.
    fn changed(&mut self, codes: [Code; 2], ty: Type, a: Operand, by: &[Operand]) -> Operand {
        let result = self.out.copied(Self::scalar_shape(ty), a);
        let folded = by.first().and_then(|by| by.id()).map(|_| 1);
        self.out.push(Opcode::Exact(codes[usize::from(ty.is_wide())]), Role::Update, &[&[result], by].concat(), folded);
        result
    }

    fn unary(&mut self, codes: [Code; 2], ty: Type, a: Operand) -> Operand {
        self.changed(codes, ty, a, &[])
    }

    pub fn scalar_arithmetic(&mut self, operation: Operation, values: &[Value]) -> Operand {
        let ty = values[0].ty();
        let (shape, wide) = (Self::scalar_shape(ty), usize::from(ty.is_wide()));
        let define = |this: &mut Self, codes: [Code; 2], sources: &[Operand]| {
            this.out.define(Opcode::Exact(codes[wide]), shape, sources, Some(1))
        };
        match (operation, values) {
            (Cast(to), &[a]) => self.scalar_cast(a, to),
            (Bitcast(to), &[a]) if to.is_float() => {
                let bits = self.register(a);
                self.move_to_vector(to, Shape::Vector(16), bits)
            }
            (Bitcast(to), &[a]) => {
                let float = self.scalar(a);
                self.out.compute_in_registers([Vmovd, Vmovq][wide], Self::scalar_shape(to), &[float])
            }
            _ if ty.is_float() => self.in_one_register(ty, |this| this.arithmetic(operation, values, 0)),
            (Select, &[a, b, condition]) => self.choose(a, b, condition),
            (Not, &[a]) if ty == Type::Bool => self.scalar_arithmetic(Xor, &[a, Value::Constant(ty, 1)]),
            (Not | Neg, &[a]) => {
                let a = self.scalar(a);
                self.unary(if operation == Not { [Not_rm32, Not_rm64] } else { [Neg_rm32, Neg_rm64] }, ty, a)
            }
            (CountOnes | LeadingZeros, &[a]) => {
                let a = self.register(a);
                define(
                    self,
                    if operation == CountOnes {
                        [Popcnt_r32_rm32, Popcnt_r64_rm64]
                    } else {
                        [Lzcnt_r32_rm32, Lzcnt_r64_rm64]
                    },
                    &[a],
                )
            }
            (Shl | Shr, &[a, count]) => {
                let [by_constant, by_register] = match (operation, ty.is_signed()) {
                    (Shl, _) => [[Shl_rm32_imm8, Shl_rm64_imm8], [VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64]],
                    (_, true) => [[Sar_rm32_imm8, Sar_rm64_imm8], [VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64]],
                    (_, false) => [[Shr_rm32_imm8, Shr_rm64_imm8], [VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64]],
                };
                let a = self.register(a);
                if let Some(count) = count.constant() {
                    return self.changed(by_constant, ty, a, &[Immediate(count as u8)]);
                }
                let count = self.register(count);
                define(self, by_register, &[a, count])
            }
            (Div | MulHigh, &[a, b]) => {
                let (a, b) = (self.scalar(a), self.register(b));
                self.out.copy(Physical(RAX), a);
                if operation == Div {
                    self.out.exact(Xor_r32_rm32, &[Physical(EDX); 2], None);
                }
                self.out.exact(
                    if operation == Div { [Div_rm32, Div_rm64] } else { [Mul_rm32, Mul_rm64] }[wide],
                    &[b],
                    Some(0),
                );
                define(
                    self,
                    [Mov_r32_rm32, Mov_r64_rm64],
                    &[Physical(if operation == Div { [EAX, RAX] } else { [EDX, RDX] }[wide])],
                )
            }
            (Add, &[a, b]) => {
                let address = Address::new(self.term(a), 0);
                let sum = match self.register_or_word(b) {
                    Word(offset) => Address { offset, ..address },
                    b => Address { index: Term::Virtual(b.id().unwrap_or(0)), ..address },
                };
                define(self, [Lea_r32_m, Lea_r64_m], &[Operand::Memory(sum)])
            }
            (Sub | Mul | And | Or | Xor, &[a, b]) => {
                let (a, b) = (self.register(a), self.register_or_word(b));
                let codes = match (operation, b) {
                    (Mul, Word(_)) => return define(self, [Imul_r32_rm32_imm32, Imul_r64_rm64_imm32], &[a, b]),
                    (Mul, _) => [Imul_r32_rm32, Imul_r64_rm64],
                    (Sub, Word(_)) => [Sub_rm32_imm32, Sub_rm64_imm32],
                    (Sub, _) => [Sub_r32_rm32, Sub_r64_rm64],
                    (And, Word(_)) => [And_rm32_imm32, And_rm64_imm32],
                    (And, _) => [And_r32_rm32, And_r64_rm64],
                    (Or, Word(_)) => [Or_rm32_imm32, Or_rm64_imm32],
                    (Or, _) => [Or_r32_rm32, Or_r64_rm64],
                    (_, Word(_)) => [Xor_rm32_imm32, Xor_rm64_imm32],
                    _ => [Xor_r32_rm32, Xor_r64_rm64],
                };
                self.changed(codes, ty, a, &[b])
            }
            _ => unreachable!("lowering has removed {operation:?}"),
        }
    }

    fn scalar_cast(&mut self, value: Value, to: Type) -> Operand {
        let (from, shape, a) = (value.ty(), Self::scalar_shape(to), self.register(value));
        // An unsigned word passes as a signed integer of 64 bits.
        let bytes = |ty: Type| if ty == Type::I32 { 4 } else { 8 };
        let low_word = |this: &mut Self, a: Operand| {
            this.out.define(Opcode::Exact(Mov_r32_rm32), Shape::General(4), &[a.resized(4)], Some(1))
        };
        match (from.is_float(), to.is_float()) {
            (false, false) if from.is_wide() && !to.is_wide() => low_word(self, a),
            (false, false) if from == Type::I32 && to.is_wide() => {
                self.out.define(Opcode::Exact(Movsxd_r64_rm32), shape, &[a], Some(1))
            }
            (false, false) => a.resized(to.bits() as usize / 8),
            (true, false) => {
                let whole = self.out.compute_in_registers(
                    if from.is_wide() { Vcvttsd2si } else { Vcvttss2si },
                    Shape::General(bytes(to)),
                    &[a],
                );
                if to == Type::U32 { low_word(self, whole) } else { whole }
            }
            (is_float, true) => {
                let mnemonic =
                    [[Vcvtsi2ss, Vcvtsi2sd], [Vcvtsd2ss, Vcvtss2sd]][usize::from(is_float)][usize::from(to.is_wide())];
                let sources = if is_float { [a; 2] } else { [self.out.pattern(shape, 0), a.resized(bytes(from))] };
                let low = self.out.compute_in_registers(mnemonic, shape, &sources);
                self.broadcast(to, shape, low)
            }
        }
    }
}
