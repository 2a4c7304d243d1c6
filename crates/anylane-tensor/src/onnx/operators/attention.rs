//! The `Attention` operator. It streams its scores, unless they are an output or are capped.

use std::ops::Range;

use anylane_core::Result;
use anylane_runtime::split::pieces;

use super::call::invalid;
use super::{Call, Eval, Operator, Results};
use crate::dtype::Number;
use crate::elementwise::{Binary, Formula};
use crate::nn::attention::{Problem, additive};
use crate::{DType, Tensor, nn};

const ATTRIBUTES: &str = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size \
    scale softcap softmax_precision";
/// The most elements of a mask that are made at once, unless one query of each head has more.
const MASKED: usize = 1 << 22;

pub(super) static OPERATORS: &[Operator] =
    &[Operator::new("Attention", [3, 7], ATTRIBUTES, 4, Eval::Several(attention)).heavy()];

/// An input as `[batch, heads, tokens, depth]`.
fn in_heads(call: &Call<'_>, index: usize, attribute: &str) -> Result<Tensor> {
    let x = call.tensor(index)?;
    match (x.shape(), call.int(attribute).map(|heads| heads as usize)) {
        ([_, _, _, _], _) => Ok(x.clone()),
        (&[batch, tokens, width], Some(heads @ 1..)) => {
            x.reshape(&[batch, tokens, heads, width / heads])?.transpose(1, 2)
        }
        (shape, _) => bail!(invalid, "input {index} is {shape:?}: it needs four axes, or three and {attribute}"),
    }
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
    fn new(call: &Call<'_>, [queries, keys, past]: [usize; 3], lengths: Option<&Tensor>) -> Result<Option<Self>> {
        let size = |name| match call.int(name) {
            None | Some(-1) => Ok(None),
            Some(size @ 0..) => Ok(Some(size)),
            Some(size) => Err(invalid(format_args!("{name} is {size}, and must be -1 or more"))),
        };
        let (before, after) = (size("left_window_size")?, size("right_window_size")?);
        let reach = [before, if call.flag("is_causal", false) { Some(0) } else { after }];
        let offset = || match lengths.filter(|_| call.optional(4).is_none()) {
            Some(lengths) => lengths.sub(queries as i64),
            None => Tensor::repeated(call.session, &[], DType::I64, (past as f64).into()),
        };
        (reach != [None; 2]).then(|| Ok(Self { reach, offset: offset()?, keys })).transpose()
    }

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

fn attention(call: &Call<'_>) -> Result<Results> {
    let cached = |index: usize| {
        let new = in_heads(call, index, "kv_num_heads")?;
        call.optional(index + 3).map_or(Ok(new.clone()), |past| Tensor::concat(&[past, &new], 2))
    };
    let (query, key, value) = (in_heads(call, 0, "q_num_heads")?, cached(1)?, cached(2)?);
    let (dtype, keys, past) = (query.dtype(), key.shape()[2], call.optional(4).map_or(0, |past| past.shape()[2]));
    let (queries, lines) = (query.shape()[2], query.shape()[0] * query.shape()[1]);
    let padded = |mask: &Tensor| {
        // A mask that is too short hides the later keys. Before opset 24, one of a single key broadcasts.
        let mut pads = vec![[0; 2]; mask.rank()];
        if let Some(&len) = mask.shape().last().filter(|&&len| call.opset >= 24 || len != 1) {
            pads[mask.rank() - 1][1] = keys.saturating_sub(len);
        }
        let added = if mask.dtype() == DType::Bool { additive(mask, dtype)? } else { mask.clone() };
        added.cast(dtype)?.padded(&pads, f64::NEG_INFINITY.into())
    };
    let mut mask = call.optional(3).map(padded).transpose()?;
    let lengths = call.optional(6).map(|lengths| lengths.reshape(&[lengths.len(), 1, 1, 1])).transpose()?;
    if let Some(lengths) = &lengths {
        mask = Some(hide_unseen(mask, &Tensor::indices(call.session, DType::I64, keys)?.lt(lengths)?, dtype)?);
    }
    let window = SlidingWindow::new(call, [queries, keys, past], lengths.as_ref())?;
    let cap = call.float("softcap").filter(|&cap| cap > 0.0);
    let scale = call.float("scale").unwrap_or(1.0 / (query.shape()[3] as f64).sqrt());
    let mut problem = Problem::new([&query, &key, &value], mask.as_ref(), Some(scale))?;
    let (result, scores) = if cap.is_none() && !call.wants(3) {
        let result = match window.filter(|_| !query.is_empty() && keys > 0) {
            None => problem.solve(true)?,
            Some(SlidingWindow { reach: [None, Some(after)], .. }) if lengths.is_none() => {
                problem.seen_by_first = (past + keys.min(after as usize)) as isize + 1;
                problem.solve(true)?
            }
            Some(window) => {
                let parts = pieces(0..queries, (MASKED / keys / lines).max(1)).map(|rows| {
                    let mask = window.narrow(mask.as_ref(), rows.clone(), dtype)?;
                    Problem::new([&query.narrowed(2, rows), &key, &value], Some(&mask), Some(scale))?.solve(false)
                });
                Tensor::concat(&parts.collect::<Result<Vec<_>>>()?, 2)?
            }
        };
        (result, None)
    } else {
        if let Some(window) = window {
            mask = Some(window.narrow(mask.as_ref(), 0..queries, dtype)?);
        }
        let heads = query.shape()[1];
        let for_each_head = |x: &Tensor| call.picked(&x.widened()?, 1, heads, |head| head * x.shape()[1] / heads);
        let products = query.widened()?.matmul(&for_each_head(&key)?.transpose(2, 3)?)?.mul(scale)?;
        let capped = cap.map_or(Ok(products.clone()), |cap| products.div(cap)?.tanh()?.mul(cap))?;
        let masked = mask.map_or(Ok(capped.clone()), |mask| capped.add(&mask.widened()?))?;
        let weights = masked.eq(f64::NEG_INFINITY)?.select(0.0, &nn::softmax(&masked, -1)?)?;
        let result = weights.matmul(&for_each_head(&value)?)?.cast(dtype)?;
        let mode = call.int("qk_matmul_output_mode").unwrap_or(0) as usize;
        let stage = [products, capped, masked, weights].into_iter().nth(mode);
        (result, Some(stage.ok_or_else(|| invalid("qk_matmul_output_mode is not from 0 to 3"))?.cast(dtype)?))
    };
    let result = match (call.tensor(0)?.rank(), result.shape()) {
        (3, &[batch, heads, tokens, depth]) => result.transpose(1, 2)?.reshape(&[batch, tokens, heads * depth])?,
        _ => result,
    };
    Ok([result, key, value].into_iter().chain(scores).collect())
}
