//! The `Attention` operator. It streams its scores, unless they are an output or are capped.

use anylane_core::Result;
use smallvec::smallvec;

use super::call::invalid;
use super::{Body, Call, Operator, Results};
use crate::nn::attention::{Problem, additive};
use crate::{DType, Tensor, nn};

const ATTRIBUTES: &str = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision";

pub(super) static OPERATORS: &[Operator] =
    &[Operator::new("Attention", [3, 7], ATTRIBUTES, 4, Body::Several(attention)).heavy()];

/// An input as `[batch, heads, tokens, depth]`.
fn in_heads(call: &Call<'_>, index: usize, attribute: &str) -> Result<Tensor> {
    let x = call.tensor(index)?;
    match (x.shape(), call.int(attribute).map(|heads| heads as usize)) {
        ([_, _, _, _], _) => Ok(x.clone()),
        (&[batch, tokens, width], Some(heads @ 1..)) => {
            x.reshape(&[batch, tokens, heads, width / heads])?.transpose(1, 2)
        }
        (shape, _) => {
            Err(invalid(format_args!("input {index} is {shape:?}: it needs four axes, or three and {attribute}")))
        }
    }
}

/// Adds a mask of `bool` to one that is added to the scores.
fn also(mask: Option<Tensor>, is_seen: &Tensor, dtype: DType) -> Result<Tensor> {
    mask.map_or_else(|| additive(is_seen, dtype)?.cast(dtype), |mask| is_seen.select(&mask, f64::NEG_INFINITY))
}

fn attention(call: &Call<'_>) -> Result<Results> {
    let cached = |index: usize| {
        let new = in_heads(call, index, "kv_num_heads")?;
        call.optional(index + 3).map_or(Ok(new.clone()), |past| Tensor::concat(&[past, &new], 2))
    };
    let (query, key, value) = (in_heads(call, 0, "q_num_heads")?, cached(1)?, cached(2)?);
    let (dtype, keys, past) = (query.dtype(), key.shape()[2], call.optional(4).map_or(0, |past| past.shape()[2]));
    let places = |len| Tensor::indices(call.session, DType::I64, len);
    let padded = |mask: &Tensor| {
        // A mask that is too short hides the later keys. Before opset 24, one of a single key broadcasts.
        let mut pads = vec![[0; 2]; mask.rank()];
        pads.iter_mut()
            .zip(mask.shape())
            .next_back()
            .filter(|(_, len)| call.opset >= 24 || **len != 1)
            .into_iter()
            .for_each(|(pad, len)| pad[1] = keys.saturating_sub(*len));
        additive(mask, dtype)?.cast(dtype)?.padded(&pads, f64::NEG_INFINITY.into())
    };
    let mut mask = call.optional(3).map(padded).transpose()?;
    if let Some(lengths) = call.optional(6) {
        mask = Some(also(mask, &places(keys)?.lt(&lengths.reshape(&[lengths.len(), 1, 1, 1])?)?, dtype)?);
    }
    let (is_causal, cap) = (call.flag("is_causal", false), call.float("softcap").filter(|&cap| cap > 0.0));
    let scale = call.float("scale").unwrap_or(1.0 / (query.shape()[3] as f64).sqrt());
    let mut problem = Problem::new([&query, &key, &value], mask.as_ref(), Some(scale))?;
    let (result, scores) = if cap.is_none() && !call.wants(3) {
        problem.seen_by_first = if is_causal { past as isize + 1 } else { keys as isize };
        (problem.solve(true)?, None)
    } else {
        if is_causal {
            mask = Some(also(
                mask,
                &places(keys)?.le(&places(query.shape()[2])?.add(past as i64)?.unsqueeze(1)?)?,
                dtype,
            )?);
        }
        let heads = query.shape()[1];
        let for_each_head = |x: &Tensor| call.picked(&x.widened()?, 1, heads, |head| head * x.shape()[1] / heads);
        let products = query.widened()?.matmul(&for_each_head(&key)?.transpose(2, 3)?)?.mul(scale)?;
        let capped = cap.map_or(Ok(products.clone()), |cap| products.div(cap)?.tanh()?.mul(cap))?;
        let masked = mask.map_or(Ok(capped.clone()), |mask| capped.add(&mask.widened()?))?;
        let weights = masked.eq(f64::NEG_INFINITY)?.select(0.0, &nn::softmax(&masked, -1)?)?;
        let result = weights.matmul(&for_each_head(&value)?)?.cast(dtype)?;
        let stage = [products, capped, masked, weights]
            .into_iter()
            .nth(call.int("qk_matmul_output_mode").unwrap_or(0) as usize);
        (result, Some(stage.ok_or_else(|| invalid("qk_matmul_output_mode is not from 0 to 3"))?.cast(dtype)?))
    };
    let result = match (call.tensor(0)?.rank(), result.shape()) {
        (3, &[batch, heads, tokens, depth]) => result.transpose(1, 2)?.reshape(&[batch, tokens, heads * depth])?,
        _ => result,
    };
    let mut results: Results = smallvec![result, key, value];
    results.extend(scores);
    Ok(results)
}
