//! Lowers conversions between types.

use super::Checked;
use super::builder::Builder;
use super::float::single_result;
use super::lanes::{self, Register, Target, Work};
use super::rounding::{Exact, Format, Rounding};
use super::statement::Statement;
use super::types::{F32, F64, Kind, Type, extend};

const TYPES: &str = "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64";

#[derive(Clone, Copy)]
struct Conversion {
    target: Target,
    source: Register,
    to: Type,
    from: Type,
    flushes: bool,
    saturates: bool,
}

fn range(kind: Type) -> (i128, i128) {
    (-i128::from(kind.sign()), i128::from(kind.mask() - kind.sign()))
}

#[inline(always)]
fn integer(bits: u64, kind: Type) -> i128 {
    let bits = bits & kind.mask();
    if kind.kind == Kind::Signed { (extend(bits, kind.sign()) as i64).into() } else { bits.into() }
}

impl Conversion {
    fn each(self, operation: impl Fn(u64) -> u64 + Send + Sync + 'static) -> Work {
        let mask = self.from.mask();
        lanes::map_active(self.target, [self.source], move |[bits]| Ok(operation(bits & mask)))
    }

    fn between_integers(self) -> Checked<Work> {
        let Self { to, from, .. } = self;
        let (least, most) = range(to);
        if !self.saturates {
            let (from_mask, from_sign, to_mask, to_sign) = (from.mask(), from.sign(), to.mask(), to.sign());
            let convert = move |[bits]: [u64; 1]| [extend(extend(bits & from_mask, from_sign) & to_mask, to_sign)];
            return Ok(lanes::map([self.target], [self.source], convert));
        }
        if least <= range(from).0 && range(from).1 <= most {
            return Err(".sat is illegal where nothing can saturate".into());
        }
        Ok(self.each(move |bits| integer(bits, from).clamp(least, most) as u64))
    }

    fn integer_to_float(self, rounding: Rounding) -> Work {
        let Self { to, from, saturates, .. } = self;
        let format = Format::of(to);
        if rounding == Rounding::Nearest && !saturates && from.width <= 32 && to.width >= 32 {
            let exact = move |bits| integer(bits, from) as i64 as f64;
            return self
                .each(move |bits| if to == F64 { exact(bits).to_bits() } else { single_result(exact(bits) as f32) });
        }
        self.each(move |bits| {
            let value = integer(bits, from);
            let value = Exact { negative: value < 0, magnitude: value.unsigned_abs(), exponent: 0 };
            format.saturate(format.round(value, rounding), saturates)
        })
    }

    fn float_to_integer(self, rounding: Rounding) -> Work {
        let Self { to, from, flushes, .. } = self;
        let (format, (least, most)) = (Format::of(from), range(to));
        let of_nan = if from == F64 || to.width == 64 { extend(1 << (to.width - 1), to.sign()) } else { 0 };
        self.each(move |bits| {
            let value = rounding.to_integer(format.decode(format.flush(bits, flushes)));
            if value.is_nan() { of_nan } else { (value as i128).clamp(least, most) as u64 }
        })
    }

    fn between_floats(self, rounding: Rounding, integral: bool) -> Work {
        let Self { to, from, flushes, saturates, .. } = self;
        let (input, output) = (Format::of(from), Format::of(to));
        self.each(move |bits| {
            let value = input.decode(input.flush(bits, flushes && from == F32));
            let value = if integral { rounding.to_integer(value) } else { value };
            let result = match to {
                F64 => value.to_bits(),
                F32 if integral || rounding == Rounding::Nearest => single_result(value as f32),
                _ => output.encode(value, rounding),
            };
            output.saturate(output.flush(result, flushes && to == F32), saturates)
        })
    }
}

impl Builder<'_> {
    pub fn convert(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let (to, from) = (statement.kind(TYPES)?, statement.kind(TYPES)?);
        let bfloat = to.kind == Kind::BFloat || from.kind == Kind::BFloat;
        match (to, from) {
            (_, F32) if bfloat => self.require(70, 80)?,
            (F32, _) if bfloat => self.require(71, 80)?,
            _ if bfloat => self.require(78, 90)?,
            _ => {}
        }
        let [target, source] = statement.exactly()?;
        let target = self.relaxed_target(target, to, !bfloat)?;
        let source = match self.special(source, from).filter(|_| to.is_integer()) {
            Some(register) => register,
            None => self.relaxed_source(source, from, !bfloat)?,
        };
        let flushes = (to == F32 || from == F32) && statement.flag("ftz");
        let conversion = Conversion { target, source, to, from, flushes, saturates: !bfloat && statement.flag("sat") };
        let (integral, fractional) = ("rni rzi rmi rpi", "rn rz rm rp");
        self.emit(match (to.is_float(), from.is_float()) {
            (false, false) => conversion.between_integers()?,
            (true, false) => conversion.integer_to_float(Rounding::parse(statement.required(fractional)?)),
            (false, true) => conversion.float_to_integer(Rounding::parse(statement.required(integral)?)),
            _ if to == from => match statement.choice(integral) {
                Some(modifier) => conversion.between_floats(Rounding::parse(modifier), true),
                None => conversion.between_floats(Rounding::Nearest, false),
            },
            _ if to.width > from.width => conversion.between_floats(Rounding::Nearest, false),
            _ => conversion.between_floats(Rounding::parse(statement.required(fractional)?), false),
        });
        Ok(())
    }
}
