//! Lowers logic, shifts and the instructions on bit fields.

use super::Checked;
use super::builder::Builder;
use super::statement::{Operand, Statement};
use super::tokens::Literal;
use super::types::{B32, U32, extend};

/// A mask of the `count` lowest bits.
#[inline(always)]
fn low(count: u64) -> u64 {
    if count >= 64 { u64::MAX } else { !(u64::MAX << count) }
}

fn extract(value: u64, position: u64, length: u64, width: u64, signed: bool) -> u64 {
    let inside = low(length.min(width.saturating_sub(position)));
    let negative = signed && length != 0 && value >> (position + length - 1).min(width - 1) & 1 == 1;
    value >> position.min(63) & inside | if negative { !inside } else { 0 }
}

fn permute([a, b, selectors]: [u64; 3]) -> u64 {
    (0..4).fold(0, |result, index| {
        let selector = selectors >> (4 * index);
        let byte = ((b << 32 | a) >> (8 * (selector & 7))) as u8;
        result | u64::from(if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }) << (8 * index)
    })
}

impl Builder<'_> {
    pub fn bits(&mut self, statement: &mut Statement<'_>) -> Checked<()> {
        let kind = statement.kind(match statement.opcode {
            "and" | "or" | "xor" | "not" => "pred b16 b32 b64",
            "shl" | "cnot" => "b16 b32 b64",
            "shr" => "b16 b32 b64 u16 u32 u64 s16 s32 s64",
            "bfe" | "bfind" => "u32 u64 s32 s64",
            "shf" | "prmt" | "lop3" => "b32",
            _ => "b32 b64",
        })?;
        let (width, sign) = (u64::from(kind.width), kind.sign());
        match statement.opcode {
            "and" => self.compute(statement, kind, [kind; 2], |[a, b]| a & b),
            "or" => self.compute(statement, kind, [kind; 2], |[a, b]| a | b),
            "xor" => self.compute(statement, kind, [kind; 2], |[a, b]| a ^ b),
            "not" => self.compute(statement, kind, [kind], |[a]| !a),
            "cnot" => self.compute(statement, kind, [kind], |[a]| u64::from(a == 0)),
            "shl" => self.compute(statement, kind, [kind, U32], |[a, by]| if by < 64 { a << by } else { 0 }),
            "shr" if sign == 0 => {
                self.compute(statement, kind, [kind, U32], |[a, by]| if by < 64 { a >> by } else { 0 })
            }
            "shr" => {
                self.compute(statement, kind, [kind, U32], move |[a, by]| (extend(a, sign) as i64 >> by.min(63)) as u64)
            }
            "shf" => {
                let (left, clamps) = (statement.required("l r")? == "l", statement.required("clamp wrap")? == "clamp");
                self.compute(statement, kind, [kind, kind, U32], move |[a, b, by]| {
                    let by = if clamps { by.min(32) } else { by % 32 };
                    (b << 32 | a) >> if left { 32 - by } else { by }
                })
            }
            "bfe" => self.compute(statement, kind, [kind, U32, U32], move |[a, position, length]| {
                extract(a, position & 255, length & 255, width, sign != 0)
            }),
            "bfi" => self.compute(statement, kind, [kind, kind, U32, U32], |[field, base, position, length]| {
                let position = (position & 255) as u32;
                let inside = low(length & 255).unbounded_shl(position);
                field.unbounded_shl(position) & inside | base & !inside
            }),
            "bfind" => {
                let as_shift = statement.flag("shiftamt");
                self.compute(statement, U32, [kind], move |[a]| {
                    let position = (if a & sign != 0 { !a & low(width) } else { a }).checked_ilog2().map(u64::from);
                    position.map_or(u64::MAX, |position| if as_shift { !position & (width - 1) } else { position })
                })
            }
            "prmt" => self.compute(statement, kind, [kind; 3], permute),
            "lop3" => {
                let Some(Operand::Literal(Literal::Integer(table @ 0..256))) = statement.operands.pop() else {
                    return Err("the last operand is a literal from 0 to 255".into());
                };
                self.compute(statement, B32, [B32; 3], move |[a, b, c]| {
                    let pick = |value: u64, wanted: u64| if wanted != 0 { value } else { !value };
                    let term = |row: u64| pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1);
                    (0..8).fold(0, |result, row| result | term(row) & (table >> row & 1).wrapping_neg())
                })
            }
            "popc" => self.compute(statement, U32, [kind], |[a]| a.count_ones().into()),
            "clz" => {
                self.compute(statement, U32, [kind], move |[a]| u64::from(a.leading_zeros()).wrapping_sub(64 - width))
            }
            _ => self.compute(statement, kind, [kind], move |[a]| a.reverse_bits() >> (64 - width)),
        }
    }
}
