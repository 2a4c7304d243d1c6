//! The instructions for each operation on vectors that lowering leaves.

use anylane_kernel::ir::Operation::{self, *};
use anylane_kernel::ir::{Op, Type, Value, VectorOp};
use iced_x86::Code;
use iced_x86::Mnemonic::{
    self, INVALID, Kandb, Kandnb, Kandnw, Kandw, Kmovb, Kmovw, Korb, Kortestb, Kortestw, Korw, Kxorb, Kxorw, Vaddpd,
    Vaddps, Vandnps, Vandps, Vblendmpd, Vblendmps, Vblendps, Vblendvps, Vcmppd, Vcmpps, Vcvtdq2pd, Vcvtdq2ps,
    Vcvtpd2ps, Vcvtps2pd, Vcvtqq2pd, Vcvtqq2ps, Vcvttpd2dq, Vcvttpd2qq, Vcvttpd2udq, Vcvttpd2uqq, Vcvttps2dq,
    Vcvttps2qq, Vcvttps2udq, Vcvttps2uqq, Vcvtudq2pd, Vcvtudq2ps, Vcvtuqq2pd, Vcvtuqq2ps, Vdivpd, Vdivps, Vfmadd132pd,
    Vfmadd132ps, Vfmadd213pd, Vfmadd213ps, Vfmadd231pd, Vfmadd231ps, Vmaxpd, Vmaxps, Vminpd, Vminps, Vmovmskpd,
    Vmovmskps, Vmovshdup, Vmulpd, Vmulps, Vorps, Vpabsd, Vpabsq, Vpaddd, Vpaddq, Vpcmpd, Vpcmpeqd, Vpcmpeqq, Vpcmpgtd,
    Vpcmpgtq, Vpcmpq, Vpcmpud, Vpcmpuq, Vpmaxsd, Vpmaxsq, Vpmaxud, Vpmaxuq, Vpminsd, Vpminsq, Vpminud, Vpminuq,
    Vpmovsxdq, Vpmovzxdq, Vpmulld, Vpmullq, Vpmuludq, Vpslld, Vpsllq, Vpsllvd, Vpsllvq, Vpsrad, Vpsraq, Vpsravd,
    Vpsravq, Vpsrld, Vpsrlq, Vpsrlvd, Vpsrlvq, Vpsubd, Vpsubq, Vrndscalepd, Vrndscaleps, Vroundpd, Vroundps, Vsqrtpd,
    Vsqrtps, Vsubpd, Vsubps, Vtestps, Vxorps,
};

use super::Isa;
use super::listing::Operand::{self, Immediate};
use super::listing::{Opcode, Role, Shape};
use super::select::{Parts, Selector};

impl Selector<'_> {
    pub fn arithmetic(&mut self, operation: Operation, values: &[Value], part: usize) -> Operand {
        let (ty, operands) = (values[0].ty(), values.iter().map(|&value| self.part(value, part)).collect::<Parts>());
        let [a, b, c] = [0, 1, 2].map(|index| operands[index.min(values.len() - 1)]);
        let shape = self.shape(ty);
        let by_width = |narrow, wide| if ty.is_wide() { wide } else { narrow };
        // In the order of `Type`, without `Bool`.
        let by_type = |mnemonics: [Mnemonic; 6]| mnemonics[ty as usize - 1];
        let mnemonic = match operation {
            And if values.iter().any(|&value| self.negated(value).is_some()) => {
                let (at, inner) = self
                    .negated(values[0])
                    .map_or((1, self.negated(values[1]).unwrap_or(values[1])), |inner| (0, inner));
                let inner = self.part(inner, part);
                return if ty == Type::Bool {
                    self.and_not(inner, operands[1 - at])
                } else {
                    self.out.compute(Vandnps, shape, &[inner, operands[1 - at]])
                };
            }
            And | Or | Xor if ty == Type::Bool => return self.logic(operation, a, b),
            Not => {
                let ones = self.constant(ty, ty.mask());
                return if ty == Type::Bool {
                    self.logic(Xor, a, ones)
                } else {
                    self.out.compute(Vxorps, shape, &[a, ones])
                };
            }
            Eq | Ne | Lt | Le => return self.compare(operation, ty, a, b),
            Select => {
                let Some((tested, bit, is_set)) = self.tested_bit(values) else { return self.select(values, a, b, c) };
                let (tested, result) = (self.part(tested, part), self.out.fresh(shape));
                let (sign, [a, b]) =
                    (self.shift(Vpslld, tested, 31 - bit as usize), if is_set { [a, b] } else { [b, a] });
                self.out.blend(Vblendvps, &[result, b, a, sign], None);
                return result;
            }
            Shl if values[1].constant() == Some(1) => {
                return self.out.compute(by_width(Vpaddd, Vpaddq), shape, &[a, a]);
            }
            Neg | Abs if ty.is_float() => {
                let (mnemonic, bits) =
                    if operation == Neg { (Vxorps, ty.sign_bit()) } else { (Vandps, ty.sign_bit() - 1) };
                let bits = self.constant(ty, bits);
                return self.out.compute(mnemonic, shape, &[a, bits]);
            }
            Cast(to) => return self.cast(ty, to, a),
            Bitcast(_) => return a,
            Abs => return self.out.compute(by_width(Vpabsd, Vpabsq), shape, &[a]),
            Sqrt => return self.out.compute(by_width(Vsqrtps, Vsqrtpd), shape, &[a]),
            RoundEven | Floor | Ceil | Trunc => {
                let mode = [RoundEven, Floor, Ceil].iter().take_while(|&&mode| mode != operation).count() as u8;
                let mnemonic = match self.out.isa {
                    Isa::Avx2 => by_width(Vroundps, Vroundpd),
                    Isa::Avx512 => by_width(Vrndscaleps, Vrndscalepd),
                };
                return self.out.compute(mnemonic, shape, &[a, Immediate(8 | mode)]);
            }
            MulAdd => {
                // The copy is free if its source dies here, as the running value of Horner's rule does.
                let (mnemonic, first, rest) = match (b.id(), c.id()) {
                    (_, None) => (by_width(Vfmadd213ps, Vfmadd213pd), a, [b, c]),
                    (None, _) => (by_width(Vfmadd132ps, Vfmadd132pd), a, [c, b]),
                    _ => (by_width(Vfmadd231ps, Vfmadd231pd), c, [a, b]),
                };
                let result = self.out.copied(shape, first);
                self.out.update(mnemonic, [result, rest[0], rest[1]]);
                return result;
            }
            Shl | Shr => {
                let [by_lane, by_constant] = match (operation, ty.is_signed()) {
                    (Shl, _) => [by_width(Vpsllvd, Vpsllvq), by_width(Vpslld, Vpsllq)],
                    (_, true) => [by_width(Vpsravd, Vpsravq), by_width(Vpsrad, Vpsraq)],
                    (_, false) => [by_width(Vpsrlvd, Vpsrlvq), by_width(Vpsrld, Vpsrlq)],
                };
                match values[1].constant() {
                    Some(count) => return self.shift(by_constant, a, count as usize),
                    None => by_lane,
                }
            }
            MulHigh => return self.multiply_high(values, [a, b]),
            Mul if ty.is_integer() && ty.is_wide() => return self.multiply_wide(values, [a, b]),
            Mul => by_type([Vpmulld, Vpmulld, Vmulps, INVALID, INVALID, Vmulpd]),
            Add => by_type([Vpaddd, Vpaddd, Vaddps, Vpaddq, Vpaddq, Vaddpd]),
            Sub => by_type([Vpsubd, Vpsubd, Vsubps, Vpsubq, Vpsubq, Vsubpd]),
            Min => by_type([Vpminud, Vpminsd, Vminps, Vpminuq, Vpminsq, Vminpd]),
            Max => by_type([Vpmaxud, Vpmaxsd, Vmaxps, Vpmaxuq, Vpmaxsq, Vmaxpd]),
            Div => by_width(Vdivps, Vdivpd),
            And => Vandps,
            Or => Vorps,
            Xor => Vxorps,
            _ => unreachable!("lowering has removed {operation:?}"),
        };
        self.out.compute(mnemonic, shape, &[a, b])
    }

    /// The vector that `value` is the `Not` of.
    fn negated(&self, value: Value) -> Option<Value> {
        self.facts
            .definition(value)
            .filter(|step| step.op == Op::Pure(Not) && self.facts.lanes(value) > 1)
            .map(|step| step.operands[0])
    }

    /// If one bit of a word decides a `Select` of words: the word, the bit, and whether the first is taken where that is
    /// set. AVX2 blends by the sign, so a shift is all the test that it needs.
    fn tested_bit(&self, operands: &[Value]) -> Option<(Value, u32, bool)> {
        let made_by = |value: Value, operation| {
            let step = self.facts.definition(value).filter(|step| step.op == Op::Pure(operation))?;
            Some((step.operands[0], step.operands[1].constant()?)).filter(|_| self.facts.lanes(step.operands[0]) > 1)
        };
        let negated = self.negated(operands[2]);
        let (masked, expected) = made_by(negated.unwrap_or(operands[2]), Eq)?;
        let (word, mask) = made_by(masked, And).filter(|&(_, mask)| mask.is_power_of_two() && expected & !mask == 0)?;
        let are_words = [word, operands[0]].iter().all(|value| value.ty() != Type::Bool && !value.ty().is_wide());
        let is_own =
            self.uses.get(&operands[2]) == Some(&1) && operands[..2].iter().all(|arm| arm.constant() != Some(0));
        (self.out.isa == Isa::Avx2 && are_words && is_own).then_some((
            word,
            mask.ilog2(),
            (expected != 0) != negated.is_some(),
        ))
    }

    pub fn shift(&mut self, mnemonic: Mnemonic, value: Operand, count: usize) -> Operand {
        let (shape, sources) = (value.shape().unwrap_or(Shape::Mask), [value, Immediate(count as u8)]);
        if count == 0 { value } else { self.out.compute_in_registers(mnemonic, shape, &sources) }
    }

    /// Whether all lanes of `value` are equal.
    fn is_splat(&self, value: Value) -> bool {
        self.facts
            .definition(value)
            .map_or(value.constant().is_some(), |step| matches!(step.op, Op::Vector(VectorOp::Splat(_))))
    }

    /// The multiplier takes the even lanes alone.
    fn multiply_high(&mut self, values: &[Value], factors: [Operand; 2]) -> Operand {
        let shape = self.shape(Type::U32);
        let odd_lanes = [0, 1].map(|at| {
            if self.is_splat(values[at]) { factors[at] } else { self.out.compute(Vmovshdup, shape, &[factors[at]]) }
        });
        let [even, odd] = [factors, odd_lanes].map(|factors| self.out.compute(Vpmuludq, shape, &factors));
        let even = self.shift(Vpsrlq, even, 32);
        if self.out.isa == Isa::Avx2 {
            return self.out.compute(Vblendps, shape, &[even, odd, Immediate(0b1010_1010)]);
        }
        let upper_halves = self.out.pattern(shape, u64::MAX << 32);
        let odd = self.out.compute(Vandps, shape, &[odd, upper_halves]);
        self.out.compute(Vorps, shape, &[even, odd])
    }

    /// From products of halves, without those of a half that is known to be zero.
    fn multiply_wide(&mut self, values: &[Value], factors: [Operand; 2]) -> Operand {
        let (shape, is_long) =
            (self.shape(Type::U64), [0, 1].map(|at| self.facts.maximum(values[at]) > u32::MAX.into()));
        if self.out.isa == Isa::Avx512 && is_long.contains(&true) {
            return self.out.compute(Vpmullq, shape, &factors);
        }
        let crossed = |at: usize| {
            let upper = match values[at].constant() {
                Some(bits) => self.constant(Type::U64, bits >> 32),
                None => self.shift(Vpsrlq, factors[at], 32),
            };
            self.out.compute(Vpmuludq, shape, &[factors[1 - at], upper])
        };
        let crossed: Parts = (0..2).filter(|&at| is_long[at]).map(crossed).collect();
        let low = self.out.compute(Vpmuludq, shape, &factors);
        let Some(middle) = crossed.into_iter().reduce(|a, b| self.out.compute(Vpaddq, shape, &[a, b])) else {
            return low;
        };
        let middle = self.shift(Vpsllq, middle, 32);
        self.out.compute(Vpaddq, shape, &[middle, low])
    }

    /// The low word of each 64-bit lane.
    fn low_words(&mut self, wide: Operand) -> Operand {
        let picks: Vec<_> = (0..self.lanes).map(|lane| Some((wide, 2 * lane))).collect();
        self.pick_words(&picks)
    }

    fn cast(&mut self, from: Type, to: Type, value: Operand) -> Operand {
        use Type::*;
        let by_result = |mnemonics: [Mnemonic; 6]| mnemonics[to as usize - 1];
        let mnemonic = match from {
            _ if from.is_integer() && to.is_integer() && from.bits() == to.bits() => return value,
            U64 | I64 if to.is_integer() => return self.low_words(value),
            U32 => by_result([INVALID, INVALID, Vcvtudq2ps, Vpmovzxdq, Vpmovzxdq, Vcvtudq2pd]),
            I32 => by_result([INVALID, INVALID, Vcvtdq2ps, Vpmovsxdq, Vpmovsxdq, Vcvtdq2pd]),
            F32 => by_result([Vcvttps2udq, Vcvttps2dq, INVALID, Vcvttps2uqq, Vcvttps2qq, Vcvtps2pd]),
            U64 => by_result([INVALID, INVALID, Vcvtuqq2ps, INVALID, INVALID, Vcvtuqq2pd]),
            I64 => by_result([INVALID, INVALID, Vcvtqq2ps, INVALID, INVALID, Vcvtqq2pd]),
            F64 | Bool => by_result([Vcvttpd2udq, Vcvttpd2dq, Vcvtpd2ps, Vcvttpd2uqq, Vcvttpd2qq, INVALID]),
        };
        // A source in memory would not say how wide it is.
        self.out.compute_in_registers(mnemonic, self.shape(to), &[value])
    }

    /// Under AVX2 a `Bool` is a full vector, which a 32-bit value beside 64-bit ones is not.
    fn is_narrower_than_bool(&self, ty: Type) -> bool {
        self.out.isa == Isa::Avx2 && self.shape(ty) != self.shape(Type::Bool)
    }

    pub fn compare(&mut self, operation: Operation, ty: Type, a: Operand, b: Operand) -> Operand {
        // Equal, less, less or equal, and unordered or unequal: floats and integers number them alike.
        let predicate = Immediate([Eq, Lt, Le].iter().position(|&known| known == operation).unwrap_or(4) as u8);
        let shape = if self.out.isa == Isa::Avx512 { Shape::Mask } else { self.shape(ty) };
        let with_predicate = [Vpcmpud, Vpcmpd, Vcmpps, Vpcmpuq, Vpcmpq, Vcmppd][ty as usize - 1];
        let result = match (self.out.isa, ty.is_float(), operation) {
            (Isa::Avx2, false, Eq) => self.out.compute(if ty.is_wide() { Vpcmpeqq } else { Vpcmpeqd }, shape, &[a, b]),
            (Isa::Avx2, false, _) => self.out.compute(if ty.is_wide() { Vpcmpgtq } else { Vpcmpgtd }, shape, &[b, a]),
            _ => self.out.compute(with_predicate, shape, &[a, b, predicate]),
        };
        if self.is_narrower_than_bool(ty) {
            self.out.compute(Vpmovsxdq, self.shape(Type::Bool), &[result])
        } else {
            result
        }
    }

    /// The one of three mnemonics that works on `Bool`s: as vectors, as 8-lane masks, or as 16-lane masks.
    fn on_bools(&self, mnemonics: [Mnemonic; 3]) -> Mnemonic {
        mnemonics[if self.out.isa == Isa::Avx2 { 0 } else { 1 + self.lanes / 16 }]
    }

    fn combine(&mut self, mnemonics: [Mnemonic; 3], a: Operand, b: Operand) -> Operand {
        let (mnemonic, shape) = (self.on_bools(mnemonics), self.shape(Type::Bool));
        if shape == Shape::Mask {
            self.out.compute_in_registers(mnemonic, shape, &[a, b])
        } else {
            self.out.compute(mnemonic, shape, &[a, b])
        }
    }

    pub fn logic(&mut self, operation: Operation, a: Operand, b: Operand) -> Operand {
        let mnemonics = match operation {
            And => [Vandps, Kandb, Kandw],
            Or => [Vorps, Korb, Korw],
            _ => [Vxorps, Kxorb, Kxorw],
        };
        self.combine(mnemonics, a, b)
    }

    /// `!a & b`, for `Bool`s.
    pub fn and_not(&mut self, a: Operand, b: Operand) -> Operand {
        self.combine([Vandnps, Kandnb, Kandnw], a, b)
    }

    /// `a` where `condition` holds, and `b` elsewhere.
    fn select(&mut self, values: &[Value], a: Operand, b: Operand, condition: Operand) -> Operand {
        let (ty, shape) = (values[0].ty(), self.shape(values[0].ty()));
        if ty == Type::Bool {
            let (a, b) = (self.logic(And, condition, a), self.and_not(condition, b));
            return self.logic(Or, a, b);
        }
        let result = self.out.fresh(shape);
        if self.out.isa == Isa::Avx512 {
            self.out.blend(if ty.is_wide() { Vblendmpd } else { Vblendmps }, &[result, b, a], Some(condition));
            return result;
        }
        let condition = if self.is_narrower_than_bool(ty) { self.low_words(condition) } else { condition };
        match [values[0].constant(), values[1].constant()] {
            [Some(ones), Some(0)] if ones == ty.mask() => return condition,
            [_, Some(0)] => return self.out.compute(Vandps, shape, &[condition, a]),
            [Some(0), _] => return self.out.compute(Vandnps, shape, &[condition, b]),
            _ => self.out.blend(Vblendvps, &[result, b, a, condition], None),
        }
        result
    }

    /// Sets the zero flag if no lane of any of `masks` is set.
    pub fn test_any(&mut self, masks: &[Operand]) {
        // A test of masks joins two of them itself.
        let (last, rest) = (masks[masks.len() - 1], masks.len() - usize::from(self.out.isa == Isa::Avx512));
        let joined = masks[..rest].iter().copied().reduce(|a, b| self.logic(Or, a, b)).unwrap_or(last);
        let second = if self.out.isa == Isa::Avx512 { last } else { joined };
        self.out.consume(self.on_bools([Vtestps, Kortestb, Kortestw]), &[joined, second]);
    }

    /// A bit for each lane of `mask`, in a general register.
    pub fn mask_bits(&mut self, mask: Value, lanes: u32) -> Operand {
        let from_vector = if self.is_narrower_than_bool(Type::U32) { Vmovmskpd } else { Vmovmskps };
        let all = self.out.copied(Shape::General(8), Operand::Number(0));
        for part in (0..self.parts(lanes)).rev() {
            let mask = self.part(mask, part);
            let bits =
                self.out.compute_in_registers(self.on_bools([from_vector, Kmovb, Kmovw]), Shape::General(4), &[mask]);
            self.out.push(Opcode::Exact(Code::Shl_rm64_imm8), Role::Update, &[all, Immediate(self.lanes as u8)], None);
            self.out.push(Opcode::Exact(Code::Or_r64_rm64), Role::Update, &[all, bits.resized(8)], Some(1));
        }
        all
    }
}
