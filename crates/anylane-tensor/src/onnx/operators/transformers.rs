//! Rotary embeddings, and the forms of attention in `com.microsoft`.

use anylane_core::Result;
use smallvec::smallvec;

use super::attention::{Attend, Offset, cached, in_heads, joined_heads};
use super::call::{invalid, sizes};
use super::{Body, Call, Operator, Parser, Results, one, several};
use crate::elementwise::Function;
use crate::{Tensor, nn};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("RotaryEmbedding", [3, 4], |node| rotary_embedding(node, [1, 2, 3])).host(3).heavy(),
    Operator::new("com.microsoft.GroupQueryAttention", [1, 16], grouped).outputs(3).host(5).host(6).host(9).heavy(),
    Operator::new("com.microsoft.MultiHeadAttention", [1, 8], multi_head).outputs(3).heavy(),
    Operator::new("com.microsoft.RotaryEmbedding", [4, 4], |node| rotary_embedding(node, [2, 3, 1])).host(1).heavy(),
];

/// The cosines and the sines of each token, as `[batch, tokens, 1, pairs]`.
struct Angles {
    tables: [Tensor; 2],
    is_interleaved: bool,
}

impl Angles {
    /// From the rows of `tables` at `positions` of `[batch, tokens]`.
    fn at(tables: [&Tensor; 2], positions: &[usize], shape: &[usize], is_interleaved: bool) -> Result<Self> {
        let rows = |table: &Tensor| {
            ensure!(table.rank() == 2, invalid, "the table of angles is {:?}, and needs two axes", table.shape());
            table.take(0, positions, shape)?.unsqueeze(-2)
        };
        Ok(Self { tables: [rows(tables[0])?, rows(tables[1])?], is_interleaved })
    }

    /// Rotates the first so many `pairs` of each head of `x`, or as many as there are angles.
    fn rotate(&self, x: &Tensor, pairs: Option<usize>) -> Result<Tensor> {
        const ROTATED: Function = Function::new("rotation", |x| x[0] * x[1] + x[2] * x[3] * x[4]);
        let (x, known) =
            (x.transpose(1, 2)?, self.tables.iter().map(|table| table.shape()[table.rank() - 1]).min().unwrap_or(0));
        let (pairs, depth) = (pairs.unwrap_or(known), x.shape()[3]);
        ensure!(
            pairs <= known && 2 * pairs <= depth,
            invalid,
            "{known} angles cannot turn {pairs} pairs of a head of {depth}"
        );
        let (split, axis) = if self.is_interleaved { ([pairs, 2], -1) } else { ([2, pairs], -2) };
        let turned = x.narrowed(3, 0..2 * pairs).reshape(&[&x.shape()[..3], &split].concat())?;
        let [cos, sin] = self
            .tables
            .each_ref()
            .map(|table| table.narrowed(table.rank() - 1, 0..pairs).unsqueeze(axis)?.broadcast_to(turned.shape()));
        let signs = Tensor::from_floats(x.session(), &[-1.0, 1.0], &[2, 1][..-axis as usize], x.dtype())?;
        let rotated = ROTATED
            .of([&turned, &cos?, &turned.flip(&[axis])?, &sin?, &signs])?
            .reshape(&x.shape_with(3, 2 * pairs))?;
        if 2 * pairs == depth { rotated } else { Tensor::concat(&[rotated, x.narrowed(3, 2 * pairs..depth)], 3)? }
            .transpose(1, 2)
    }
}

/// The inputs have the cosines, the sines and the positions at these places.
fn rotary_embedding(node: &mut Parser<'_>, [cos, sin, positions]: [usize; 3]) -> Body {
    let [heads, width] = ["num_heads", "rotary_embedding_dim"]
        .map(|name| node.int(name).filter(|&count| count > 0).map(|count| count as usize));
    let is_interleaved = node.flag("interleaved", false);
    node.only("is_packed_batching", 0);
    node.ignore(&["scale"]);
    one(move |call| {
        let (x, tables) = (call.tensor(0)?, [call.tensor(cos)?, call.tensor(sin)?]);
        let implied = || x.shape().last()?.checked_div(2 * tables[0].shape().last()?);
        let by_heads = in_heads(x, heads.or_else(implied))?;
        let angles = match call.optional(positions) {
            None => Angles { tables: [tables[0].unsqueeze(-2)?, tables[1].unsqueeze(-2)?], is_interleaved },
            // One number is the position of the first token.
            Some(start) if start.len() == 1 && start.rank() < 2 => {
                let (start, tokens) = (call.size(positions)?, by_heads.shape()[2]);
                Angles::at(
                    tables,
                    &Vec::from_iter(start..start + tokens.min(x.len())),
                    &[tokens.min(x.len())],
                    is_interleaved,
                )?
            }
            Some(each) => Angles::at(
                tables,
                &each.checked_indices(&tables[0].shape()[..1.min(tables[0].rank())])?,
                each.shape(),
                is_interleaved,
            )?,
        };
        let rotated = angles.rotate(&by_heads, width.map(|width| width / 2))?;
        if x.rank() == 3 { joined_heads(&rotated) } else { Ok(rotated) }
    })
}

fn scale(node: &mut Parser<'_>) -> Option<f64> {
    node.optional_float("scale").filter(|&scale| scale != 0.0)
}

/// Which keys a mask of ONNX Runtime's lets be seen: by lengths, by ends and starts, or by flags for keys or for pairs.
fn seen_keys(mask: &Tensor, batch: usize, keys: usize) -> Result<Tensor> {
    let places = || Tensor::indices(mask.session(), mask.dtype(), keys);
    let bound = |first: usize| mask.narrowed(0, first..first + batch).reshape(&[batch, 1, 1, 1]);
    match *mask.shape() {
        [len] if len == batch => places()?.lt(bound(0)?),
        [len] if len == 2 * batch => places()?.lt(bound(0)?)? & places()?.ge(bound(batch)?)?,
        [_, _] => mask.gt(0)?.unsqueeze(1)?.unsqueeze(1),
        [_, _, _] => mask.gt(0)?.unsqueeze(1),
        _ => bail!(invalid, "a mask of {:?} does not fit a batch of {batch}", mask.shape()),
    }
}

fn multi_head(node: &mut Parser<'_>) -> Body {
    let (heads, hidden) = (node.count("num_heads", None), node.float("mask_filter_value", -10_000.0));
    let attend = Attend {
        scale: scale(node),
        reach: [None, node.flag("unidirectional", false).then_some(0)],
        ..Attend::default()
    };
    several(move |call| {
        // An operand of five axes packs two or three, after its heads.
        let packed = |x: &Tensor, count: usize, part: usize| {
            ensure!(x.rank() == 5 && x.shape()[3] == count, invalid, "{:?} is not {count} packed operands", x.shape());
            joined_heads(&x.at(3, part).transpose(1, 2)?)
        };
        let (mut operands, mut start) = (Vec::new(), 0);
        for index in 0..3 {
            let mut x = match (call.optional(1), call.optional(2)) {
                (None, _) => packed(call.tensor(0)?, 3, index)?,
                (Some(pair), None) if index > 0 => packed(pair, 2, index - 1)?,
                _ => call.tensor(index)?.clone(),
            };
            if let (Some(bias), &[_, _, width]) = (call.optional(3), x.shape()) {
                (x, start) = (x.add(bias.slice(0, start..start + width)?)?, start + width);
            }
            operands.push(cached(call.optional(5 + index).filter(|_| index > 0), in_heads(&x, Some(heads))?)?);
        }
        let (query, key, value, mut mask) = (&operands[0], &operands[1], &operands[2], call.optional(5).cloned());
        if let Some(flags) = call.optional(4) {
            let hidden =
                Tensor::repeated(call.session, &[], query.dtype().widened(), hidden.into())?.cast(query.dtype())?;
            let added = seen_keys(flags, query.shape()[0], key.shape()[2])?.select(0.0, hidden)?;
            mask = Some(mask.map_or(Ok(added.clone()), |bias| bias.add(&added))?);
        }
        let (result, _) =
            attend.run([query, key, value], mask, Offset::Fixed(call.optional(6).map_or(0, |past| past.shape()[2])))?;
        Ok(smallvec![joined_heads(&result)?, key.clone(), value.clone()])
    })
}

struct Grouped {
    heads: [usize; 2],
    attend: Attend,
    /// Whether the pairs are interleaved, if it rotates.
    rotation: Option<bool>,
    epsilons: [f64; 2],
}

fn grouped(node: &mut Parser<'_>) -> Body {
    ["kv_cache_bit_width", "qk_output", "sliding_window_cache"].iter().for_each(|name| node.only(name, 0));
    ["k_quant_type", "v_quant_type"].iter().for_each(|name| node.choice(name, &[("NONE", ())]));
    if node.int("smooth_softmax") > Some(0) || (11..14).any(|input| node.has_input(input)) {
        node.lack("a sink or a quantised cache");
    }
    let (before, after) = (
        node.int("local_window_size").filter(|&size| size > 0).map(|size| size - 1),
        node.flag("causal", true).then_some(0),
    );
    let (shared, is_interleaved) = (node.float("qk_norm_epsilon", 1e-6), node.flag("rotary_interleaved", false));
    let grouped = Grouped {
        heads: ["num_heads", "kv_num_heads"].map(|name| node.count(name, None)),
        attend: Attend {
            scale: scale(node),
            cap: node.optional_float("softcap").filter(|&cap| cap > 0.0),
            reach: [before, after],
            stage: None,
        },
        rotation: node.flag("do_rotary", false).then_some(is_interleaved),
        epsilons: ["q_norm_epsilon", "k_norm_epsilon"].map(|name| node.optional_float(name).unwrap_or(shared)),
    };
    several(move |call| grouped.run(call))
}

impl Grouped {
    /// The new queries, keys and values in heads, normed and rotated, for lines with so many `pasts`.
    fn operands(&self, call: &Call<'_>, pasts: &[usize], tokens: usize) -> Result<Vec<Tensor>> {
        let counts = [self.heads[0], self.heads[1], self.heads[1]];
        let mut operands = match call.optional(1) {
            None => in_heads(call.tensor(0)?, Some(counts.iter().sum()))?.split(1, &counts)?,
            Some(_) => {
                (0..3).map(|index| in_heads(call.shaped::<3>(index)?.0, Some(counts[index]))).collect::<Result<_>>()?
            }
        };
        let angles = self.rotation.map(|is_interleaved| {
            let implied = || Ok(pasts.iter().flat_map(|&past| past..past + tokens).collect());
            let stated = call.optional(9).filter(|each| each.len() == pasts.len() * tokens);
            let positions = stated.map_or_else(implied, |each| each.checked_indices(&[usize::MAX >> 1]))?;
            Angles::at([call.tensor(7)?, call.tensor(8)?], &positions, &[pasts.len(), tokens], is_interleaved)
        });
        let angles = angles.transpose()?;
        for (index, x) in operands[..2].iter_mut().enumerate() {
            if let Some(gain) = call.optional(14 + index) {
                *x = nn::rms_norm(x, gain, self.epsilons[index])?;
            }
            if let Some(angles) = &angles {
                *x = angles.rotate(x, None)?;
            }
        }
        Ok(operands)
    }

    fn run(&self, call: &Call<'_>) -> Result<Results> {
        let ((x, [batch, tokens, _]), total, lasts) = (call.shaped(0)?, call.size(6)?, sizes(&call.integers(5)?)?);
        let held = call.optional(3).map_or(Ok(0), |_| call.shaped::<4>(3).map(|(_, shape)| shape[2]))?;
        // A prompt has no past, and may be padded at its end.
        let past_of = |&last: &usize| {
            if total == tokens {
                Some(0)
            } else {
                (last + 1).checked_sub(tokens).filter(|&past| past <= held && last < total)
            }
        };
        let pasts =
            lasts.iter().map(past_of).collect::<Option<Vec<_>>>().filter(|pasts| pasts.len() == batch && !x.is_empty());
        let pasts = pasts.ok_or_else(|| {
            invalid(format_args!(
                "the last places {:?} do not fit {batch} x {tokens} tokens after {held}, of {total}",
                &lasts[..]
            ))
        })?;
        let operands = self.operands(call, &pasts, tokens)?;
        let attend = |lines: std::ops::Range<usize>| {
            let (past, own) = (pasts[lines.start], |x: &Tensor| x.slice(0, lines.clone()));
            let present = |index: usize| {
                cached(
                    call.optional(2 + index).map(|all| own(all)?.slice(2, ..past)).transpose()?.as_ref(),
                    own(&operands[index])?,
                )
            };
            let (key, value) = (present(1)?, present(2)?);
            let bias = call.optional(10).map(|bias| {
                if bias.shape().first() > Some(&1) { own(bias)? } else { bias.clone() }.slice(-1, ..past + tokens)
            });
            let (result, _) =
                self.attend.run([&own(&operands[0])?, &key, &value], bias.transpose()?, Offset::Fixed(past))?;
            Ok([joined_heads(&result)?, key.resized(2, total.max(held))?, value.resized(2, total.max(held))?])
        };
        if pasts.iter().all(|&past| past == pasts[0]) {
            return attend(0..batch).map(|results| results.into_iter().collect());
        }
        let lines = (0..batch).map(|line| attend(line..line + 1)).collect::<Result<Vec<_>>>()?;
        (0..3).map(|output| Tensor::concat(&lines.iter().map(|line| &line[output]).collect::<Vec<_>>(), 0)).collect()
    }
}
