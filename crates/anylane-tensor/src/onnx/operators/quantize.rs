//! The operators on quantised values.

use anylane_core::Result;

use super::call::invalid;
use super::{Body, Call, Operator, Parser, one, several};
use crate::elementwise::{Formula, Term};
use crate::gemm::blocks::{Blocks, unpacked};
use crate::gemm::{finished, integer};
use crate::layout::{Shape, axis_of};
use crate::{DType, Tensor, nn};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("DequantizeLinear", [2, 3], |node| Affine::parse(node).on_tensors(Affine::dequantize)),
    Operator::new("DynamicQuantizeLinear", [1, 1], |_| {
        several(|call| {
            // The values lie as the input does.
            let order = call.tensor(0)?.layout.order();
            let quantized = nn::quantize(&call.tensor(0)?.ordered(&order), 8)?;
            Ok([quantized.values().clone().restored(&order), quantized.scale().clone(), quantized.zero_point().clone()]
                .into_iter()
                .collect())
        })
    })
    .outputs(3),
    Operator::new("MatMulInteger", [2, 4], |_| one(multiply)).heavy(),
    Operator::new("QuantizeLinear", [2, 3], |node| Affine::parse(node).on_tensors(Affine::quantize)),
    Operator::new("com.microsoft.GatherBlockQuantized", [3, 4], gather_blocks).host(1),
    Operator::new("com.microsoft.MatMulNBits", [3, 6], |node| {
        let few_bits = FewBits::parse(node);
        one(move |call| {
            let (x, blocks) = (call.tensor(0)?, few_bits.blocks(call.tensor(1)?, call.tensor(2)?, call.optional(3))?);
            x.dtype().require_same(blocks.dtype())?;
            finished(&blocks.multiply(&x.widened()?)?, call.optional(5), None, None, x.dtype())
        })
    })
    .heavy(),
];

/// What `QuantizeLinear` and `DequantizeLinear` compute, from a value, a scale and perhaps a zero point.
pub(in crate::onnx) type Conversion = fn(Affine, &mut Formula, [Term; 2], Option<Term>) -> Result<Term>;

/// Their attributes.
#[derive(Clone, Copy)]
pub(in crate::onnx) struct Affine {
    pub axis: isize,
    /// The indices of the axis that share a scale, or 0 if all the other axes do instead.
    pub block: usize,
    pub output: Option<DType>,
    pub precision: Option<DType>,
    saturates: bool,
}

impl Affine {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        let (axis, block) = (node.axis(1), node.int("block_size").unwrap_or(0).max(0) as usize);
        Self {
            axis,
            block,
            output: node.dtype("output_dtype"),
            precision: node.dtype("precision"),
            saturates: node.flag("saturate", true),
        }
    }

    pub fn quantize(self, formula: &mut Formula, terms: [Term; 2], zero: Option<Term>) -> Result<Term> {
        let precision = self.precision.unwrap_or(if terms[1].dtype.is_rust() { terms[1].dtype } else { DType::F32 });
        let [x, scale] = precision.require_float().map(|()| terms.map(|term| formula.cast(term, precision)))?;
        formula.quantize(
            x,
            scale,
            zero,
            zero.map(|zero| zero.dtype).or(self.output).unwrap_or(DType::U8),
            self.saturates,
        )
    }

    pub fn dequantize(self, formula: &mut Formula, [x, scale]: [Term; 2], zero: Option<Term>) -> Result<Term> {
        formula.dequantize(x, scale, zero, self.output.unwrap_or(scale.dtype))
    }

    fn on_tensors(self, convert: Conversion) -> Body {
        one(move |call| {
            let x = call.tensor(0)?;
            let zero = call.optional(2).map(|zeros| self.spread(x, zeros)).transpose()?;
            Formula::in_any_order([x, &self.spread(x, call.tensor(1)?)?], |formula, terms| {
                let zero = zero.as_ref().map(|zero| formula.input(zero)).transpose()?;
                convert(self, formula, terms, zero)
            })
        })
    }

    /// Scales or zero points, which are one, or one for each index or each block of the axis, under the shape of `x`.
    fn spread(self, x: &Tensor, numbers: &Tensor) -> Result<Tensor> {
        if numbers.len() == 1 {
            return numbers.reshape(&[]);
        }
        let axis = axis_of(self.axis, x.rank())?;
        let len = x.shape()[axis];
        let spread = match (numbers.shape(), self.block) {
            (&[count], 0) => {
                numbers.reshape(&(0..x.rank()).map(|other| if other == axis { count } else { 1 }).collect::<Shape>())?
            }
            (_, 0) => numbers.clone(),
            (shape, block) if shape.get(axis) == Some(&len.div_ceil(block)) => {
                numbers.repeat_each(axis, block.min(len))?.narrowed(axis, 0..len)
            }
            (shape, _) => {
                bail!(invalid, "scales or zero points of {shape:?} do not fit axis {axis} of {:?}", x.shape())
            }
        };
        spread.broadcast_to(x.shape())
    }
}

fn multiply(call: &Call<'_>) -> Result<Tensor> {
    let column = |zeros: &Tensor| if zeros.rank() == 1 { zeros.unsqueeze(1) } else { Ok(zeros.clone()) };
    let of_rows = call.optional(2).map(column).transpose()?;
    integer::multiply([call.tensor(0)?, call.tensor(1)?], [of_rows.as_ref(), call.optional(3)])
}

/// The attributes of `MatMulNBits`.
#[derive(Clone, Copy)]
pub(in crate::onnx) struct FewBits {
    /// The bits of a code, and the codes in a block.
    pub format: [usize; 2],
    pub sizes: [usize; 2],
    pub may_round: bool,
}

impl FewBits {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        // The last level lets the input be rounded to bytes.
        let may_round = node.int("accuracy_level") == Some(4);
        node.only("weight_prepacked", 0);
        if node.has_input(4) {
            node.lack("the input g_idx");
        }
        Self {
            format: [node.count("bits", Some(4)), node.count("block_size", None)],
            sizes: ["K", "N"].map(|name| node.count(name, None)),
            may_round,
        }
    }

    pub fn blocks(self, codes: &Tensor, scales: &Tensor, zeros: Option<&Tensor>) -> Result<Blocks> {
        Blocks::new(self.format, self.sizes, codes, scales, zeros).map(|blocks| blocks.may_round(self.may_round))
    }
}

/// The attributes of `GatherBlockQuantized`.
pub(in crate::onnx) struct BlockTable {
    /// As in [`FewBits`].
    pub format: [usize; 2],
    /// The axis that is gathered, and the one that is cut into blocks.
    pub axes: [isize; 2],
}

impl BlockTable {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        Self {
            format: [node.count("bits", Some(4)), node.count("block_size", Some(128))],
            axes: [("gather_axis", 0), ("quantize_axis", 1)]
                .map(|(name, default)| node.int(name).unwrap_or(default) as isize),
        }
    }
}

/// The rows are taken first, so that only they become floats.
fn gather_blocks(node: &mut Parser<'_>) -> Body {
    let BlockTable { format: [bits, block], axes: [gathered, blocked] } = BlockTable::parse(node);
    node.require(matches!(bits, 2 | 4 | 8), "its bits are not 2, 4 or 8");
    one(move |call| {
        let (table, indices) = (call.tensor(0)?, call.tensor(1)?);
        let ([gathered, blocked], is_packed) =
            ([axis_of(gathered, table.rank())?, axis_of(blocked, table.rank())?], table.dtype() == DType::U8);
        let (rows, last) = (indices.checked_indices(&[table.shape()[gathered]])?, table.rank() - 1);
        let groups: Vec<usize> = rows.iter().map(|row| row / if gathered == blocked { block } else { 1 }).collect();
        let take = |all: &Tensor, rows: &[usize]| {
            ensure!(
                all.rank() == table.rank() && !(is_packed && gathered == last),
                invalid,
                "{:?} does not fit the table {:?}",
                all.shape(),
                table.shape()
            );
            all.take(gathered, rows, &[rows.len()])
        };
        let (mut codes, scales) = (take(table, &rows)?, take(call.tensor(2)?, &groups)?);
        let mut zeros = call.optional(3).map(|zeros| take(zeros, &groups)).transpose()?;
        if is_packed {
            codes = unpacked(&codes, bits, codes.shape()[last] * (8 / bits))?;
            let middle = || Tensor::repeated(call.session, &[], DType::U8, (1i64 << (bits - 1)).into());
            zeros = Some(zeros.map_or_else(middle, |zeros| unpacked(&zeros, bits, scales.shape()[last]))?);
        }
        let affine = Affine {
            axis: blocked as isize,
            block: if gathered == blocked { 1 } else { block },
            output: None,
            precision: None,
            saturates: true,
        };
        let floats = Formula::of([&codes, &affine.spread(&codes, &scales)?], |formula, terms| {
            let zero = zeros.as_ref().map(|zeros| formula.input(&affine.spread(&codes, zeros)?)).transpose()?;
            affine.dequantize(formula, terms, zero)
        })?;
        floats.reshape(&[&floats.shape()[..gathered], indices.shape(), &floats.shape()[gathered + 1..]].concat())
    })
}
