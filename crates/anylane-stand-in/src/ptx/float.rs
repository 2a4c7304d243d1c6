//! Lowers floating-point arithmetic.

use super::Checked;
use super::builder::Builder;
use super::rounding::{Format, Rounding};
use super::statement::Statement;
use super::types::{F32, F64, PREDICATE, Type};

const ROUNDINGS: &str = "rn rz rm rp";

#[inline(always)]
pub fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// The bits of a single-precision result, whose NaN is always the canonical one.
#[inline(always)]
pub fn single_result(value: f32) -> u64 {
    if value.is_nan() { 0x7fff_ffff } else { value.to_bits().into() }
}

/// The modifiers that act before and after an operation.
#[derive(Clone, Copy)]
struct Flags {
    flushes: bool,
    saturates: bool,
}

impl Builder<'_> {
    pub fn float(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let kind = statement.kind("f32 f64")?;
        let (format, opcode) = (Format::of(kind), statement.opcode);
        let may_flush = kind == F32 || (statement.modifiers.contains(&"approx") && opcode != "div");
        let flushes = may_flush && !matches!(opcode, "copysign" | "testp" | "tanh") && statement.flag("ftz");
        match opcode {
            "add" | "sub" | "mul" | "fma" | "mad" | "div" | "rcp" | "sqrt" => self.rounded(statement, kind, flushes),
            "neg" | "abs" => {
                let (flip, keep) = if opcode == "neg" { (format.sign, u64::MAX) } else { (0, format.nan()) };
                let canonical = kind == F32;
                self.compute(statement, kind, [kind], move |[a]| match format.is_nan(a) {
                    true if canonical => format.nan(),
                    true => a,
                    false => (format.flush(a, flushes) ^ flip) & keep,
                })
            }
            "copysign" => self.compute(statement, kind, [kind; 2], move |[a, b]| a & format.sign | b & format.nan()),
            "min" | "max" => {
                let (least, propagates) = (opcode == "min", kind == F32 && statement.flag("NaN"));
                if propagates {
                    self.require(70, 80)?;
                }
                self.compute(statement, kind, [kind; 2], move |[a, b]| {
                    let (a, b) = (format.flush(a, flushes), format.flush(b, flushes));
                    let rank = |bits| format.rank(bits).wrapping_sub((bits & format.sign != 0).into());
                    match (format.is_nan(a), format.is_nan(b)) {
                        (false, false) if (rank(a) < rank(b)) == least => a,
                        (false, false) => b,
                        (false, true) if !propagates => a,
                        (true, false) if !propagates => b,
                        _ => format.nan(),
                    }
                })
            }
            "testp" => {
                // One bit each for zero, subnormal, normal, infinite and NaN. PTX counts zero as normal.
                let classes = match statement.required("finite infinite number notanumber normal subnormal")? {
                    "finite" => 0b00111,
                    "infinite" => 0b01000,
                    "number" => 0b01111,
                    "notanumber" => 0b10000,
                    "normal" => 0b00101,
                    _ => 0b00010,
                };
                let bounds = [1, 1 << format.fraction_bits, format.infinity, format.infinity + 1];
                self.compute(statement, PREDICATE, [kind], move |[a]| {
                    classes >> bounds.iter().filter(|bound| a & format.nan() >= **bound).count()
                })
            }
            _ => {
                let function: fn(f64) -> f64 = match (opcode, kind) {
                    ("rsqrt", _) => |value| value.sqrt().recip(),
                    ("ex2", F32) => f64::exp2,
                    ("lg2", F32) => f64::log2,
                    ("sin", F32) => f64::sin,
                    ("cos", F32) => f64::cos,
                    ("tanh", F32) => self.require(70, 75).map(|()| f64::tanh)?,
                    _ => return Err("the stand-in does not know this instruction".into()),
                };
                statement.required("approx")?;
                let flags = Flags { flushes, saturates: false };
                self.soft_float(statement, kind, flags, move |[a]| format.encode(function(a), Rounding::Nearest))
            }
        }
    }

    fn rounded(&mut self, statement: &mut Statement<'_>, kind: Type, flushes: bool) -> Checked<()> {
        let (format, opcode) = (Format::of(kind), statement.opcode);
        let modifier = match (opcode, kind) {
            ("add" | "sub" | "mul", _) => match statement.choice(ROUNDINGS) {
                None if self.options.explicit_rounding => {
                    return Err("has no rounding modifier, so the driver may fuse it with another".into());
                }
                modifier => modifier.unwrap_or("rn"),
            },
            ("div", F32) => statement.required("rn rz rm rp approx full")?,
            ("rcp" | "sqrt", F32) => statement.required("rn rz rm rp approx")?,
            ("rcp", F64) if flushes => statement.required("approx")?,
            _ => statement.required(ROUNDINGS)?,
        };
        let rounding = Rounding::parse(modifier);
        let saturates = kind == F32 && !matches!(opcode, "div" | "rcp" | "sqrt") && statement.flag("sat");
        if rounding == Rounding::Nearest && !flushes && !saturates {
            return self.nearest(statement, kind);
        }
        let flags = Flags { flushes, saturates };
        match opcode {
            "add" => self.soft_float(statement, kind, flags, move |[a, b]| format.multiply_add(a, 1.0, b, rounding)),
            "sub" => self.soft_float(statement, kind, flags, move |[a, b]| format.multiply_add(a, 1.0, -b, rounding)),
            "mul" => self.soft_float(statement, kind, flags, move |[a, b]| format.multiply(a, b, rounding)),
            "div" => self.soft_float(statement, kind, flags, move |[a, b]| format.divide(a, b, rounding)),
            "rcp" => self.soft_float(statement, kind, flags, move |[a]| format.divide(1.0, a, rounding)),
            "sqrt" => self.soft_float(statement, kind, flags, move |[a]| format.square_root(a, rounding)),
            _ => self.soft_float(statement, kind, flags, move |[a, b, c]| format.multiply_add(a, b, c, rounding)),
        }
    }

    /// Lowers an operation that [`Format`] rounds in software.
    fn soft_float<const IN: usize>(
        &mut self,
        statement: &Statement<'_>,
        kind: Type,
        Flags { flushes, saturates }: Flags,
        operation: impl Fn([f64; IN]) -> u64 + Send + Sync + 'static,
    ) -> Checked<()> {
        let format = Format::of(kind);
        self.compute_active(statement, kind, move |inputs: [u64; IN]| {
            let result = operation(inputs.map(|bits| format.decode(format.flush(bits, flushes))));
            Ok(format.saturate(format.flush(result, flushes), saturates))
        })
    }

    /// Rounding to nearest is the host's own arithmetic.
    fn nearest(&mut self, statement: &Statement<'_>, kind: Type) -> Checked<()> {
        match statement.opcode {
            "add" => self.native(statement, kind, |[a, b]| a + b, |[a, b]| a + b),
            "sub" => self.native(statement, kind, |[a, b]| a - b, |[a, b]| a - b),
            "mul" => self.native(statement, kind, |[a, b]| a * b, |[a, b]| a * b),
            "div" => self.native(statement, kind, |[a, b]| a / b, |[a, b]| a / b),
            "rcp" => self.native(statement, kind, |[a]| a.recip(), |[a]| a.recip()),
            "sqrt" => self.native(statement, kind, |[a]| a.sqrt(), |[a]| a.sqrt()),
            _ => self.native(statement, kind, |[a, b, c]| a.mul_add(b, c), |[a, b, c]| a.mul_add(b, c)),
        }
    }

    fn native<const IN: usize>(
        &mut self,
        statement: &Statement<'_>,
        kind: Type,
        narrow: impl Fn([f32; IN]) -> f32 + Send + Sync + 'static,
        wide: impl Fn([f64; IN]) -> f64 + Send + Sync + 'static,
    ) -> Checked<()> {
        use std::array::from_fn;
        if kind == F32 {
            self.compute(statement, kind, [kind; IN], move |bits| single_result(narrow(from_fn(|at| single(bits[at])))))
        } else {
            self.compute(statement, kind, [kind; IN], move |bits| {
                wide(from_fn(|at| f64::from_bits(bits[at]))).to_bits()
            })
        }
    }
}
