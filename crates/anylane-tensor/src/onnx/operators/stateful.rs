//! The layers of decoders that keep a state of a fixed size in the place of a cache.

use anylane_core::Result;
use anylane_runtime::watch;
use smallvec::smallvec;

use super::call::invalid;
use super::{Body, Call, Operator, Parser, Results, several};
use crate::nn::window::{Slide, convolve};
use crate::{Tensor, nn};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("CausalConvWithState", [2, 4], causal_convolution).outputs(2).heavy(),
    Operator::new("LinearAttention", [3, 6], |node| {
        let [query, key] = ["q_num_heads", "kv_num_heads"].map(|name| node.count(name, None));
        let value =
            node.int("v_num_heads").filter(|&count| count != 0).map_or(key, |_| node.count("v_num_heads", None));
        let rules =
            [("gated_delta", [true; 2]), ("linear", [false; 2]), ("gated", [true, false]), ("delta", [false, true])];
        let (rule, scale) =
            (node.choice("update_rule", &rules), node.optional_float("scale").filter(|&scale| scale != 0.0));
        node.require(
            query.is_multiple_of(key) && value.is_multiple_of(key) && query.min(value) == key,
            "its numbers of heads do not fit",
        );
        node.ignore(&["chunk_size"]);
        several(move |call| linear_attention(call, [query, key, value], rule, scale))
    })
    .outputs(3)
    .heavy(),
];

fn causal_convolution(node: &mut Parser<'_>) -> Body {
    let (dilation, is_gated) = (
        node.count("dilation", Some(1)),
        node.choice("activation", &[("none", false), ("silu", true), ("swish", true)]),
    );
    several(move |call| {
        let ((x, [_, _, len]), (weights, [_, _, size])) = (call.shaped(0)?, call.shaped(1)?);
        let slide = Slide { size, stride: 1, dilation, padding: [0; 2] };
        let history = x.shape_with(2, slide.extent() - 1);
        let past = call
            .optional(3)
            .map_or_else(|| Tensor::zeros(call.session, &history, x.dtype()), |past| past.reshape(&history))?;
        let all = Tensor::concat(&[&past, x], 2)?;
        let bias = call.optional(2).map(Tensor::widened).transpose()?;
        let sums = if len == 0 {
            x.widened()?
        } else {
            convolve(&all.widened()?, &weights.widened()?, bias.as_ref(), &[slide])?
        };
        Ok(smallvec![
            if is_gated { nn::silu(&sums)? } else { sums }.cast(x.dtype())?,
            all.narrowed(2, len..len + history[2])
        ])
    })
}

fn linear_attention(
    call: &Call<'_>,
    [heads, key_heads, value_heads]: [usize; 3],
    [decays, corrects]: [bool; 2],
    scale: Option<f64>,
) -> Result<Results> {
    let (like, [batch, tokens, _]) = call.shaped(0)?;
    // As `[batch, tokens, heads, depth]`, with each head so many times.
    let in_heads = |index: usize, heads: usize, times: usize| {
        let (x, [_, _, width]) = call.shaped(index)?;
        ensure!(batch > 0 && width > 0, invalid, "input {index} is {:?}", x.shape());
        x.widened()?.reshape(&[batch, tokens, heads, width / heads])?.repeat_each(2, times)
    };
    let (queries, keys, values) = (
        in_heads(0, heads, value_heads / key_heads)?,
        in_heads(1, key_heads, value_heads / key_heads)?,
        in_heads(2, value_heads, 1)?,
    );
    let (depth, value_depth, readers) = (keys.shape()[3], values.shape()[3], heads / key_heads);
    let factors = decays.then(|| in_heads(4, value_heads, 1)?.exp()?.unsqueeze(4)).transpose()?;
    let rates = corrects.then(|| in_heads(5, call.shaped::<3>(5)?.1[2].max(1), 1)?.unsqueeze(4)).transpose()?;
    let (shape, kept) = ([batch, value_heads, depth, value_depth], call.optional(3).unwrap_or(like).dtype());
    let mut state = call.optional(3).map_or_else(
        || Tensor::zeros(call.session, &shape, keys.dtype()),
        |past| past.cast(keys.dtype())?.reshape(&shape),
    )?;
    let none = |shape: &[usize]| {
        Tensor::zeros(call.session, &[&[batch, 0], shape].concat(), keys.dtype()).map(|none| vec![none])
    };
    let (mut results, mut states) = (none(&[value_heads, readers, value_depth])?, none(&shape[1..])?);
    for token in 0..tokens {
        watch::poll()?;
        let (key, mut update) = (keys.at(1, token).unsqueeze(2)?, values.at(1, token).unsqueeze(2)?);
        if let Some(factors) = &factors {
            state = state.mul(factors.at(1, token))?;
        }
        if let Some(rates) = &rates {
            update = update.sub(key.matmul(&state)?)?.mul(rates.at(1, token))?;
        }
        state = state.add(key.transpose(2, 3)?.mul(update)?)?;
        results
            .push(queries.at(1, token).reshape(&[batch, value_heads, readers, depth])?.matmul(&state)?.unsqueeze(1)?);
        states.extend(call.wants(2).then(|| state.unsqueeze(1)).transpose()?);
    }
    let output = Tensor::concat(&results, 1)?.mul(scale.unwrap_or(1.0 / (depth as f64).sqrt()))?.reshape(&[
        batch,
        tokens,
        value_heads * readers * value_depth,
    ])?;
    Ok(smallvec![output.cast(like.dtype())?, state.cast(kept)?, Tensor::concat(&states, 1)?.cast(kept)?])
}
