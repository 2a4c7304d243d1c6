//! Values and arithmetic in the C family.

use anylane_kernel::ir::Operation::{self, *};
use anylane_kernel::ir::{Type, Value};

use super::Spelling;
use crate::text::operator;

fn for_width(pair: [&'static str; 2], ty: Type) -> &'static str {
    pair[usize::from(ty.is_wide())]
}

impl Spelling {
    pub(super) fn name(&self, value: Value) -> String {
        let Value::Constant(ty, bits) = value else { return format!("v{}", value.id().unwrap_or(0)) };
        let suffix = for_width(["", self.long_suffix], ty);
        match ty {
            Type::Bool => (bits == 1).to_string(),
            Type::U32 | Type::U64 => format!("{bits}u{suffix}"),
            Type::I32 | Type::I64 if bits < ty.sign_bit() => format!("{bits}{suffix}"),
            Type::I32 | Type::I64 if bits == ty.sign_bit() => format!("(-{}{suffix} - 1)", bits - 1),
            Type::I32 | Type::I64 => format!("(-{}{suffix})", bits.wrapping_neg() & ty.mask()),
            Type::F32 | Type::F64 => self.float(ty, bits),
        }
    }

    /// C lets a compiler misround a decimal fraction, so only whole numbers are decimal.
    fn float(&self, ty: Type, bits: u64) -> String {
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let (number, is_normal) =
            if ty.is_wide() { (double, double.is_normal()) } else { (single.into(), single.is_normal()) };
        let (magnitude, suffix) = (number.abs(), for_width(["f", ""], ty));
        let digits = if magnitude.fract() == 0.0 && magnitude < 1e7 {
            format!("{magnitude:.1}")
        } else if is_normal {
            let fraction = format!("{:013x}", magnitude.to_bits() & ((1 << 52) - 1));
            format!("0x1.{}p{}", fraction.trim_end_matches('0'), (magnitude.to_bits() >> 52) as i32 - 1023)
        } else {
            return self.value_of(ty, &format!("{bits:#x}u{}", for_width(["", self.long_suffix], ty)));
        };
        if number.is_sign_negative() { format!("(-{digits}{suffix})") } else { format!("{digits}{suffix}") }
    }

    /// The bits of `value`, as an unsigned integer.
    pub(super) fn bits_of(&self, value: Value) -> String {
        if let Value::Constant(ty, bits) = value {
            return self.name(Value::Constant(ty.unsigned(), bits));
        }
        match value.ty() {
            ty if ty.is_float() => format!("{}({})", for_width(self.to_bits, ty), self.name(value)),
            ty if ty == ty.unsigned() => self.name(value),
            ty => format!("({}){}", ty.unsigned().name(), self.name(value)),
        }
    }

    /// The value of type `ty` that has the bits of an unsigned integer.
    pub(super) fn value_of(&self, ty: Type, bits: &str) -> String {
        match ty {
            Type::Bool => format!("({bits}) != 0u"),
            Type::U32 | Type::U64 => bits.into(),
            Type::I32 | Type::I64 => format!("({})({bits})", ty.name()),
            Type::F32 | Type::F64 => format!("{}({bits})", for_width(self.from_bits, ty)),
        }
    }

    /// An operation that lowering has left.
    pub(super) fn arithmetic(&self, operation: Operation, operands: &[Value]) -> String {
        let ty = operands[0].ty();
        let [a, b, c] = [0, 1, 2].map(|index| operands.get(index).map(|&value| self.name(value)).unwrap_or_default());
        let call = |function: &str| format!("{function}({})", [&*a, &b, &c][..operands.len()].join(", "));
        let library = |function: &str| call(&format!("{function}{}", for_width(self.float_suffix, ty)));
        let whole = |function| match self.rounds_nan {
            true => library(function),
            false => format!("{a} != {a} ? {a} : {}", library(function)),
        };
        let count = |pair| format!("({}){}({})", ty.name(), for_width(pair, ty), self.bits_of(operands[0]));
        match operation {
            Abs => library("fabs"),
            Sqrt => call(for_width(self.sqrt, ty)),
            Floor => whole("floor"),
            Ceil => whole("ceil"),
            Trunc => whole("trunc"),
            RoundEven => whole("rint"),
            MulAdd => library("fma"),
            CountOnes => count(self.count_ones),
            LeadingZeros => count(self.leading_zeros),
            MulHigh => call(for_width(self.multiply_high, ty)),
            Min => format!("{a} < {b} ? {a} : {b}"),
            Max => format!("{a} > {b} ? {a} : {b}"),
            // Signed overflow is undefined, and unsigned arithmetic wraps.
            Add | Sub | Mul | Div | Shl if ty.is_integer() => {
                self.value_of(ty, &operator(operation, ty, &self.bits_of(operands[0]), &self.bits_of(operands[1])))
            }
            Add | Sub | Mul | Div if self.rounding_intrinsics => {
                call(&format!("__{}{operation:?}_rn", for_width(["f", "d"], ty)).to_lowercase())
            }
            Select => format!("{c} ? {a} : {b}"),
            // The guard discards the conversion of a float that does not fit, but in C even making it is undefined.
            Cast(to) if ty.is_float() && to.is_integer() => {
                let end = 2f64.powi((to.bits() - u32::from(to.is_signed())) as i32);
                let [start, end] = [if to.is_signed() { -end } else { 0.0 }, end].map(|bound| {
                    self.float(ty, if ty.is_wide() { bound.to_bits() } else { (bound as f32).to_bits().into() })
                });
                format!("{a} > {start} && {a} < {end} ? ({}){a} : 0", to.name())
            }
            Cast(to) => format!("({}){a}", to.name()),
            Bitcast(to) => self.value_of(to, &self.bits_of(operands[0])),
            _ => operator(operation, ty, &a, &b),
        }
    }
}
