//! The `Attention` operator, and what its kin share. It streams its scores, unless they are an output or are capped.

use std::ops::Range;

use anylane_core::Result;
use anylane_runtime::split::pieces;

use super::call::invalid;
use super::{Body, Call, Operator, Parser, several};
use crate::dtype::Number;
use crate::elementwise::{Binary, Formula};
use crate::nn::attention::{Problem, additive};
use crate::{DType, Tensor, nn};

/// The most elements of a mask that are made at once, unless one query of each head has more.
const MASKED: usize = 1 << 22;

pub(super) static OPERATORS: &[Operator] = &[Operator::new("Attention", [3, 7], attention).outputs(4).heavy()];

/// `x` as `[batch, heads, tokens, depth]`.
pub(super) fn in_heads(x: &Tensor, heads: Option<usize>) -> Result<Tensor> {
    match (x.shape(), heads) {
        ([_, _, _, _], _) => Ok(x.clone()),
        (&[batch, tokens, width], Some(heads @ 1..)) => {
            x.reshape(&[batch, tokens, heads, width / heads])?.transpose(1, 2)
        }
        (shape, _) => bail!(invalid, "an input is {shape:?}: it needs four axes, or three and a number of heads"),
    }
}

/// Undoes that, for three axes.
pub(super) fn joined_heads(x: &Tensor) -> Result<Tensor> {
    x.transpose(1, 2)?.reshape(&[x.shape()[0], x.shape()[2], x.shape()[1] * x.shape()[3]])
}

/// The keys or the values in heads, after any `past` ones.
pub(super) fn cached(past: Option<&Tensor>, new: Tensor) -> Result<Tensor> {
    past.map_or(Ok(new.clone()), |past| past.appended(&new, 2))
}

/// Adds a mask of `bool` to one that is added to the scores.
fn hide_unseen(mask: Option<Tensor>, is_seen: &Tensor, dtype: DType) -> Result<Tensor> {
    mask.map_or_else(|| additive(is_seen, dtype)?.cast(dtype), |mask| is_seen.select(&mask, f64::NEG_INFINITY))
}

/// The keys that a query sees, by their distance from its own place among them.
struct SlidingWindow {
    /// The most keys before that place, and after it.
    reach: [Option<i64>; 2],
    /// The place of the first query: one number, or one for each line of the batch.
    offset: Tensor,
    keys: usize,
}

impl SlidingWindow {
    /// Adds it to the rows of `mask` for some queries.
    fn narrow(&self, mask: Option<&Tensor>, queries: Range<usize>, dtype: DType) -> Result<Tensor> {
        let session = self.offset.session();
        let rows = Tensor::arange(session, queries.start as i64, queries.end as i64, 1)?.unsqueeze(1)?;
        let places = [&rows, &self.offset, &Tensor::indices(session, DType::I64, self.keys)?];
        let is_seen = Formula::of(places, |formula, [row, offset, key]| {
            let own = formula.binary(Binary::Add, row, offset)?;
            let distances = [formula.binary(Binary::Sub, own, key)?, formula.binary(Binary::Sub, key, own)?];
            let [before, after] = [0, 1].map(|side| {
                formula.with(Binary::Le, distances[side], Number::Integer(self.reach[side].unwrap_or(i64::MAX).into()))
            });
            formula.binary(Binary::And, before?, after?)
        })?;
        let rows = mask.map(|mask| match mask.rank().checked_sub(2) {
            Some(axis) if mask.shape()[axis] > 1 => mask.narrowed(axis, queries),
            _ => mask.clone(),
        });
        hide_unseen(rows, &is_seen, dtype)
    }
}

/// The options of attention.
#[derive(Clone, Copy, Default)]
pub(super) struct Attend {
    pub scale: Option<f64>,
    pub cap: Option<f64>,
    /// The most keys that a query sees before its own place, and after it.
    pub reach: [Option<i64>; 2],
    /// Which of the products, the capped ones, the masked ones and the weights is wanted too.
    pub stage: Option<usize>,
}

/// The place of the first query among the keys.
pub(super) enum Offset {
    Fixed(usize),
    /// For each line of the batch.
    Each(Tensor),
}

impl Attend {
    /// The result for operands in heads, under a mask that is added; and the scores, if they are wanted.
    pub fn run(
        self,
        [query, key, value]: [&Tensor; 3],
        mut mask: Option<Tensor>,
        offset: Offset,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let (dtype, &[batch, heads, queries, depth], keys) = (query.dtype(), query.shape(), key.shape()[2]) else {
            bail!(invalid, "the query is not in heads")
        };
        let scale = self.scale.unwrap_or(1.0 / (depth as f64).sqrt());
        let mut problem = Problem::new([query, key, value], mask.as_ref(), Some(scale))?;
        let window = || {
            let offset = match &offset {
                Offset::Fixed(past) => Tensor::repeated(query.session(), &[], DType::I64, (*past as i64).into())?,
                Offset::Each(offsets) => offsets.clone(),
            };
            Ok::<_, anylane_core::Error>(SlidingWindow { reach: self.reach, offset, keys })
        };
        if self.cap.is_none() && self.stage.is_none() {
            let result = match (self.reach, &offset) {
                _ if self.reach == [None; 2] || query.is_empty() || keys == 0 => problem.solve(true)?,
                ([before, Some(after)], &Offset::Fixed(past))
                    if before.is_none_or(|before| before as usize >= past + queries - 1) =>
                {
                    problem.seen_by_first = (past + keys.min(after as usize)) as isize + 1;
                    problem.solve(true)?
                }
                _ => {
                    let window = window()?;
                    let parts = pieces(0..queries, (MASKED / keys / (batch * heads)).max(1)).map(|rows| {
                        let mask = window.narrow(mask.as_ref(), rows.clone(), dtype)?;
                        Problem::new([&query.narrowed(2, rows), key, value], Some(&mask), Some(scale))?.solve(false)
                    });
                    Tensor::concat(&parts.collect::<Result<Vec<_>>>()?, 2)?
                }
            };
            return Ok((result, None));
        }
        if self.reach != [None; 2] {
            mask = Some(window()?.narrow(mask.as_ref(), 0..queries, dtype)?);
        }
        let for_each_head = |x: &Tensor| x.widened()?.picked(1, heads, &|head| head * x.shape()[1] / heads);
        let products = query.widened()?.matmul(&for_each_head(key)?.transpose(2, 3)?)?.mul(scale)?;
        let capped = self.cap.map_or(Ok(products.clone()), |cap| products.div(cap)?.tanh()?.mul(cap))?;
        let masked = mask.map_or(Ok(capped.clone()), |mask| capped.add(&mask.widened()?))?;
        let weights = masked.eq(f64::NEG_INFINITY)?.select(0.0, &nn::softmax(&masked, -1)?)?;
        let result = weights.matmul(&for_each_head(value)?)?.cast(dtype)?;
        let scores = self.stage.and_then(|stage| [products, capped, masked, weights].into_iter().nth(stage));
        Ok((result, scores.map(|scores| scores.cast(dtype)).transpose()?))
    }
}

/// The node's mask as what is added. One that is too short hides the later keys, unless one key `broadcasts`.
fn padded_mask(call: &Call<'_>, keys: usize, dtype: DType, broadcasts: bool) -> Result<Option<Tensor>> {
    let Some(mask) = call.optional(3) else { return Ok(None) };
    let mut pads = vec![[0; 2]; mask.rank()];
    if let Some(&len) = mask.shape().last().filter(|&&len| !broadcasts || len != 1) {
        pads[mask.rank() - 1][1] = keys.saturating_sub(len);
    }
    let added = if mask.dtype() == DType::Bool { additive(mask, dtype)? } else { mask.clone() };
    added.cast(dtype)?.padded(&pads, f64::NEG_INFINITY.into()).map(Some)
}

fn attention(node: &mut Parser<'_>) -> Body {
    let [heads, key_heads] = ["q_num_heads", "kv_num_heads"].map(|name| node.int(name).map(|heads| heads as usize));
    let [before, after] =
        ["left_window_size", "right_window_size"].map(|name| node.int(name).filter(|&size| size != -1));
    let (mode, broadcasts) = (node.int("qk_matmul_output_mode").unwrap_or(0), node.opset < 24);
    node.require(before.into_iter().chain(after).all(|size| size >= 0), "the size of its window is below -1");
    node.require((0..4).contains(&mode), "its qk_matmul_output_mode is not from 0 to 3");
    node.dtype("softmax_precision");
    let attend = Attend {
        scale: node.optional_float("scale"),
        cap: node.optional_float("softcap").filter(|&cap| cap > 0.0),
        reach: [before, if node.flag("is_causal", false) { Some(0) } else { after }],
        stage: node.wants(3).then_some(mode as usize),
    };
    several(move |call| {
        let with_past = |index: usize| cached(call.optional(index + 3), in_heads(call.tensor(index)?, key_heads)?);
        let (query, key, value) = (in_heads(call.tensor(0)?, heads)?, with_past(1)?, with_past(2)?);
        let (dtype, keys) = (query.dtype(), key.shape()[2]);
        let (mut mask, mut offset) = (
            padded_mask(call, keys, dtype, broadcasts)?,
            Offset::Fixed(call.optional(4).map_or(0, |past| past.shape()[2])),
        );
        if let Some(lengths) = call.optional(6) {
            let lengths = lengths.reshape(&[lengths.len(), 1, 1, 1])?;
            mask = Some(hide_unseen(mask, &Tensor::indices(call.session, DType::I64, keys)?.lt(&lengths)?, dtype)?);
            if call.optional(4).is_none() {
                offset = Offset::Each(lengths.sub(query.shape()[2] as i64)?);
            }
        }
        let (result, scores) = attend.run([&query, &key, &value], mask, offset)?;
        let result = if call.tensor(0)?.rank() == 3 { joined_heads(&result)? } else { result };
        Ok([result, key, value].into_iter().chain(scores).collect())
    })
}
