//! The operators on streams of bits, which run on the host. Each stream starts at the lowest bit of its first byte.

use anylane_core::Result;
use anylane_core::memory::filled_vec;
use half::f16;

use super::call::invalid;
use super::{Body, Call, Operator, Parser, one};
use crate::create::host_list;
use crate::layout::{axis_of, volume};
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("DequantizePacked", [1, 1], dequantize).host(0),
    Operator::new("Pack", [1, 1], |node| {
        let (digits, word) = (Digits::parse(node), node.dtype("output_type").unwrap_or(DType::U8));
        node.require(matches!(word, DType::U8 | DType::U32), "its output_type is not uint8 or uint32");
        one(move |call| digits.pack(call, word))
    })
    .host(0),
    Operator::new("Unpack", [2, 2], |node| {
        let digits = Digits::parse(node);
        one(move |call| digits.unpack(call))
    })
    .host_from(0),
];

/// Groups of digits, each of which is stored as one number of so many bits.
#[derive(Clone, Copy)]
struct Digits {
    axis: isize,
    radix: u64,
    group: usize,
    bits: usize,
}

impl Digits {
    fn parse(node: &mut Parser<'_>) -> Self {
        let (radix, group) = match node.int("bits") {
            Some(bits) => (1 << bits.clamp(0, 9), 1),
            None => (node.count("radix", None) as u64, node.count("group_size", None)),
        };
        let values =
            radix.checked_pow(group.min(64) as u32).filter(|&values| (2..=256).contains(&radix) && values >> 63 == 0);
        node.require(values.is_some(), "its bits, or its radix and group_size, are out of range");
        Self { axis: node.axis(-1), radix, group, bits: values.unwrap_or(2).next_power_of_two().ilog2() as usize }
    }

    /// The words of a type that so many codes take.
    fn words(self, codes: usize, word: DType) -> usize {
        codes.div_ceil(self.group).saturating_mul(self.bits).div_ceil(word.bits())
    }

    /// Lets `convert` fill the bytes of each line along the axis, `len` elements of `dtype`, from those of the input's.
    fn by_lines(
        self,
        call: &Call<'_>,
        len: usize,
        dtype: DType,
        convert: &impl Fn(&[u8], &mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        let x = call.tensor(0)?;
        let (axis, last) = (axis_of(self.axis, x.rank())?, x.rank() - 1);
        let (lines, shape) = (x.moved(axis, last), x.moved(axis, last).shape_with(last, len));
        let mut bytes = filled_vec(volume(&[volume(&shape)?, dtype.size()])?, 0)?;
        if !bytes.is_empty() {
            let targets = bytes.chunks_exact_mut(len * dtype.size());
            lines.with_bytes(|all| {
                all.chunks_exact(x.shape()[axis] * x.dtype().size())
                    .zip(targets)
                    .try_for_each(|(from, to)| convert(from, to))
            })?;
        }
        Ok(Tensor::from_bytes(call.session, &bytes, &shape, dtype)?.moved(last, axis))
    }

    fn pack(self, call: &Call<'_>, word: DType) -> Result<Tensor> {
        let x = call.tensor(0)?;
        x.dtype().require_same(DType::U8)?;
        self.by_lines(call, self.words(x.shape()[axis_of(self.axis, x.rank())?], word), word, &|codes, bytes| {
            ensure!(
                codes.iter().all(|&code| u64::from(code) < self.radix),
                invalid,
                "a code is not below {}",
                self.radix
            );
            for (first, group) in (0..).step_by(self.bits).zip(codes.chunks(self.group)) {
                let number = group.iter().rev().fold(0, |number, &code| number * self.radix + u64::from(code));
                (0..self.bits)
                    .for_each(|bit| bytes[(first + bit) / 8] |= (number >> bit & 1) as u8 * (1 << ((first + bit) % 8)));
            }
            Ok(())
        })
    }

    fn unpack(self, call: &Call<'_>) -> Result<Tensor> {
        let (x, count) = (call.tensor(0)?, call.size(1)?);
        let fits = matches!(x.dtype(), DType::U8 | DType::U32)
            && x.shape()[axis_of(self.axis, x.rank())?] == self.words(count, x.dtype());
        ensure!(fits, invalid, "{}{:?} does not hold {count} codes", x.dtype(), x.shape());
        self.by_lines(call, count, DType::U8, &|bytes, codes| {
            for (first, group) in (0..).step_by(self.bits).zip(codes.chunks_mut(self.group)) {
                let mut number: u64 = (0..self.bits)
                    .map(|bit| u64::from(bytes[(first + bit) / 8] >> ((first + bit) % 8) & 1) << bit)
                    .sum();
                group.iter_mut().for_each(|code| (*code, number) = ((number % self.radix) as u8, number / self.radix));
            }
            Ok(())
        })
    }
}

/// GGUF's blocks of 32 weights: a scale, perhaps an offset, perhaps each code's fifth bit, and then the rest of the codes.
fn dequantize(node: &mut Parser<'_>) -> Body {
    let formats = [
        ("gguf:q4_0", (4, false)),
        ("gguf:q4_1", (4, true)),
        ("gguf:q5_0", (5, false)),
        ("gguf:q5_1", (5, true)),
        ("gguf:q8_0", (8, false)),
    ];
    let (bits, has_offset): (usize, _) = node.choice("format", &formats);
    let (shape, dtype) = (node.required("shape", Parser::sizes), node.dtype("output_dtype").unwrap_or(DType::F32));
    let (header, len) = (2 + 2 * usize::from(has_offset), volume(&shape).unwrap_or(1));
    one(move |call| {
        let (x, size) = (call.tensor(0)?, header + 4 * bits);
        ensure!(
            x.dtype() == DType::U8 && len.is_multiple_of(32) && x.len() == len / 32 * size,
            invalid,
            "{}{:?} is not the blocks of {:?}",
            x.dtype(),
            x.shape(),
            &shape[..]
        );
        let mut weights = host_list(call.session, len)?;
        x.with_bytes(|all| {
            for block in all.chunks_exact(size) {
                let (half, codes) =
                    (|at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f32(), &block[header..]);
                weights.extend((0..32).map(|index| {
                    let fifth = if bits == 5 { codes[index / 8] >> (index % 8) & 1 } else { 0 };
                    let code = codes[codes.len() - 16 + index % 16] >> (index / 16 * 4) & 15 | fifth << 4;
                    match (bits, has_offset) {
                        (8, _) => f32::from(codes[index].cast_signed()) * half(0),
                        (_, true) => f32::from(code) * half(0) + half(2),
                        _ => (f32::from(code) - f32::from(1u8 << (bits - 1))) * half(0),
                    }
                }));
            }
            Ok(())
        })?;
        Tensor::from_slice(call.session, &weights, &shape)?.cast(dtype)
    })
}
