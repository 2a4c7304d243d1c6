//! Emulates 64-bit integers with pairs of words, for devices that lack them.

use super::replay::{Rules, replay};
use super::{Target, expand, lower};
use crate::ir::Operation::{self, *};
use crate::ir::{Field, Instruction, Layout, Op, Program, Space, Type};
use crate::trace::{self, Node, Nodes};

const BITS_OF_A_DOUBLE: &str =
    "on `f64`, `to_bits`, `%`, `exp` and their kin need 64-bit integers, which this device lacks";

struct Narrow;

fn is_split(ty: Type) -> bool {
    matches!(ty, Type::U64 | Type::I64)
}

/// The same kernel without `U64` and `I64`. The bits of an `F64` cannot be reached without them.
pub fn narrow_integers(program: &Program) -> Result<Program, String> {
    if program.any(|instruction| matches!(instruction.op, Op::Pure(Bitcast(to)) if to.is_wide())) {
        return Err(BITS_OF_A_DOUBLE.into());
    }
    let mut program = lower(program, &Target { lowering, calls: true, groups: true, shuffle_width: u32::MAX })?;
    for array in &mut program.arrays {
        if let Space::Table(leaves) = &mut array.space {
            let words = |(&bits, ty): (&u64, Type)| {
                if is_split(ty) { vec![bits & 0xffff_ffff, bits >> 32] } else { vec![bits] }
            };
            *leaves = leaves.iter().zip(array.layout.types().cycle()).flat_map(words).collect();
        }
        split_fields(&mut array.layout);
    }
    program.buffers.iter_mut().for_each(|buffer| split_fields(&mut buffer.layout));
    replay(&program, &Narrow, None)
}

/// Leaves only the operations on 64-bit integers that `narrow` takes.
fn lowering(operation: Operation, operands: &[Node]) -> Option<Node> {
    let (from, to) = (operands[0].ty(), operation.result_type(operands[0].ty()));
    let lacking = match operation {
        Cast(_) => (is_split(from) && to.is_float()) || (from.is_float() && is_split(to)),
        Neg | Abs | Min | Max | Ne | Le | Carry | Borrow | MulHigh | Div | Rem => is_split(from),
        _ => false,
    };
    lacking.then(|| expand(operation, operands))?
}

fn split_fields(layout: &mut Layout) {
    let word = |offset| Field { offset, bytes: 4, ty: Type::U32 };
    let split = |&field: &Field| {
        if is_split(field.ty) { vec![word(field.offset), word(field.offset + 4)] } else { vec![field] }
    };
    layout.fields = layout.fields.iter().flat_map(split).collect();
}

impl Rules for Narrow {
    fn splits(&self, ty: Type) -> bool {
        is_split(ty)
    }

    fn replace(&self, instruction: &Instruction, words: &[Node]) -> Option<Nodes> {
        let Op::Pure(operation) = instruction.op else { return None };
        let (from, to) = (instruction.operands[0].ty(), instruction.results[0].ty());
        let unsupported = || {
            trace::fail_internally(format_args!("{operation:?} on {from:?}"));
            Nodes::from_slice(&[words[0]; 2])
        };
        (is_split(from) || is_split(to)).then(|| narrow(operation, from, words).unwrap_or_else(unsupported))
    }
}

/// The words of the result, from those of the operands, each low word first.
fn narrow(operation: Operation, ty: Type, words: &[Node]) -> Option<Nodes> {
    let signed = |word: Node| if ty.is_signed() { word.cast(Type::I32) } else { word };
    let extension =
        |word: Node| if ty.is_signed() { (word.cast(Type::I32) >> 31).bits() } else { Node::zero(Type::U32) };
    let pair = match (operation, words) {
        (Cast(_), &[word]) if ty.is_integer() => [word.bits(), extension(word)],
        (Cast(to), &[low, high]) if is_split(to) => [low, high],
        (Cast(to), &[low, _]) if to.is_integer() => return Some(Nodes::from_slice(&[low.cast(to)])),
        (Not, &[low, high]) => [!low, !high],
        (CountOnes, &[low, high]) => [low.count_ones() + high.count_ones(), Node::zero(Type::U32)],
        (LeadingZeros, &[low, high]) => {
            [high.leading_zeros().unless(high.eq(0), low.leading_zeros() + 32), Node::zero(Type::U32)]
        }
        (And | Or | Xor, &[a, b, c, d]) => [Node::apply(operation, &[a, c]), Node::apply(operation, &[b, d])],
        (Add, &[a, b, c, d]) => [a + c, b + d + (a + c).lt(a).cast(Type::U32)],
        (Sub, &[a, b, c, d]) => [a - c, b - d - a.lt(c).cast(Type::U32)],
        (Mul, &[a, b, c, d]) => [a * c, a.mul_high(c) + a * d + b * c],
        (Shl, &[low, high, count, _]) => {
            let near = (count & 32).eq(0);
            [near.select(low << count, 0), near.select(high << count | low >> 1 >> !count, low << count)]
        }
        (Shr, &[low, high, count, _]) => {
            let (near, top) = ((count & 32).eq(0), (signed(high) >> signed(count)).bits());
            [near.select(low >> count | high << 1 << !count, top), near.select(top, extension(high))]
        }
        (Eq, &[a, b, c, d]) => return Some(Nodes::from_slice(&[a.eq(c) & b.eq(d)])),
        (Lt, &[a, b, c, d]) => return Some(Nodes::from_slice(&[signed(b).lt(signed(d)) | b.eq(d) & a.lt(c)])),
        (Select, &[a, b, c, d, condition]) => [condition.select(a, c), condition.select(b, d)],
        _ => return None,
    };
    Some(Nodes::from_slice(&pair))
}
