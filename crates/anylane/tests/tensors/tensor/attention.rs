//! Scaled dot-product attention.

use anylane::nn::{self, Attention};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane_runtime::internal::{Restrictions, restricted};

use super::floats;
use super::twin::Twin;
use crate::support::{Executor, Random, assert_refused};

with_tensors!(with_every_mask, a_query_that_sees_nothing_gives_zeros);

/// The operands are `[batch, heads, tokens, depth]`, and `added` is what the mask adds to a score.
fn attended([query, key, value]: [&Twin; 3], added: impl Fn(&[usize]) -> f64) -> Twin {
    let (&[batch, heads, queries, depth], keys, mut values) = (&query.shape[..], key.shape[2], Vec::new()) else {
        panic!("four axes")
    };
    for index in super::twin::indices(&[batch, heads, queries]) {
        let (image, shared) = (index[0], index[1] / (heads / key.shape[1]));
        let dot = |seen| {
            (0..depth)
                .map(|axis| query.at(&[&index[..], &[axis]].concat()) * key.at(&[image, shared, seen, axis]))
                .sum::<f64>()
        };
        let weights: Vec<f64> = (0..keys)
            .map(|seen| (dot(seen) / (depth as f64).sqrt() + added(&[&index[..], &[seen]].concat())).exp())
            .collect();
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        values.extend((0..value.shape[3]).map(|axis| {
            (0..keys).map(|seen| weights[seen] * value.at(&[image, shared, seen, axis])).sum::<f64>() / total
        }));
    }
    Twin { shape: vec![batch, heads, queries, value.shape[3]], values }
}

fn with_every_mask(session: &Executor) -> Result<()> {
    // The heads of the queries and of the keys, the queries, the keys, and the two depths.
    let cases = [
        [4, 2, 5, 7, 8, 8],
        [2, 2, 29, 13, 5, 3],
        [3, 1, 1, 600, 32, 70],
        [1, 1, 3, 4, 520, 2],
        [1, 1, 2, 0, 4, 4],
        [1, 1, 0, 2, 4, 4],
    ];
    let mut random = Random::new(14);
    for (round, [heads, shared, queries, keys, depth, value_depth]) in cases.into_iter().enumerate() {
        for dtype in floats(session, round) {
            let shapes = [[2, heads, queries, depth], [2, shared, keys, depth], [2, shared, keys, value_depth]];
            let twins = shapes.map(|shape| Twin::random(&mut random, &shape, dtype, -1.5..1.5));
            let [query, key, value] = twins.each_ref().map(|twin| twin.forms(session, dtype)[round % 2].clone());
            let (is_seen, bias) = (
                Twin::random(&mut random, &[2, 1, 1, keys], DType::Bool, 0.0..1.0),
                Twin::random(&mut random, &[heads, queries, keys], dtype, -3.0..3.0),
            );
            let hide = |is_seen: bool| if is_seen { 0.0 } else { f64::NEG_INFINITY };
            let check = |found: Tensor, added: &dyn Fn(&[usize]) -> f64| {
                attended(twins.each_ref(), added).assert_near(&found, dtype, 16.0, "attention")
            };
            check(nn::attention(&query, &key, &value, None)?, &|_| 0.0);
            check(nn::attention(&query, &key, &value, Some(&is_seen.view(session, DType::Bool)))?, &|index| {
                hide(is_seen.at(index) == 1.0)
            });
            let causal = Attention::new().causal(true).apply(&query, &key, &value, Some(&bias.view(session, dtype)))?;
            check(causal, &|index| bias.at(index) + hide(index[3] + queries <= index[2] + keys));
        }
    }
    Ok(())
}

fn a_query_that_sees_nothing_gives_zeros(session: &Executor) -> Result<()> {
    let x = Tensor::from_slice(session, &[1f32, 2.0, 3.0, 4.0], &[2, 2])?;
    let is_seen = Tensor::from_slice(session, &[false, false, false, true], &[2, 2])?;
    for mask in [is_seen.select(&Tensor::zeros(session, &[], DType::F32)?, f32::NEG_INFINITY)?, is_seen] {
        Twin { shape: vec![2, 2], values: vec![0.0, 0.0, 3.0, 4.0] }.assert_near(
            &nn::attention(&x, &x, &x, Some(&mask))?,
            DType::F32,
            2.0,
            "attention",
        );
    }
    let by_query = Tensor::from_slice(session, &[false, true], &[2, 1])?;
    let found = nn::attention(&Tensor::zeros(session, &[2, 2], DType::F32)?, &x, &x, Some(&by_query))?;
    Twin { shape: vec![2, 2], values: vec![0.0, 0.0, 2.0, 3.0] }.assert_near(&found, DType::F32, 2.0, "attention");
    assert_refused(nn::attention(&x, &x.slice(1, 1..)?, &x, None), -1, &["[2, 1]", "depth"]);
    assert_refused(nn::attention(&x, &x, &x, Some(&Tensor::zeros(session, &[3], DType::Bool)?)), -1, &["mask", "[3]"]);
    Ok(())
}

/// The scores would be 1 GiB, and no buffer here may be larger than an operand.
#[test]
fn sixteen_thousand_tokens_need_no_matrix_of_scores() -> Result<()> {
    const TOKENS: usize = 16_384;
    let limit = Restrictions { buffer_bytes: Some(TOKENS * 16 * size_of::<f32>()), ..Default::default() };
    let session = restricted(Session::builder().device(&Device::cpu()), limit).open()?;
    let (query, value) =
        (Tensor::ones(&session, &[TOKENS, 16], DType::F32)?, Twin::new(&[TOKENS, 16], |index| (index[0] % 2) as f64));
    let (values, before) = (value.tensor(&session, DType::F32), session.stats().allocations());
    let found = Attention::new().causal(true).apply(&query, &query, &values, Some(&query.slice(1, ..1)?))?;
    assert_eq!(session.stats().allocations() - before, 1);
    Twin::new(&value.shape, |index| index[0].div_ceil(2) as f64 / (index[0] + 1) as f64).assert_near(
        &found,
        DType::F32,
        16.0,
        "attention",
    );
    Ok(())
}
