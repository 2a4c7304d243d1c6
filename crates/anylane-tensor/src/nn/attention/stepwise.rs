//! Attention out of other operations, a few queries at a time: for ONNX Runtime, and for very deep heads.

use anylane_core::Result;
use anylane_runtime::split::pieces;

use super::{Problem, Undefined};
use crate::elementwise::{Binary, Formula};
use crate::{DType, Tensor, nn};

/// The most scores that are held at once, unless one query of each head has more.
const SCORES: usize = 1 << 22;

pub(crate) fn run(problem: &Problem) -> Result<Tensor> {
    let (session, rows, keys) = (problem.query.session(), problem.query.rank() - 2, problem.sizes.keys);
    let (query, key, value) =
        (problem.query.widened()?, problem.key.widened()?.transpose(-1, -2)?, problem.value.widened()?);
    let (heads, places) =
        (query.shape()[..rows].iter().product::<usize>(), Tensor::indices(session, DType::I64, keys)?);
    let parts = pieces(0..problem.sizes.queries, (SCORES / keys / heads).max(1)).map(|queries| {
        let ends = [queries.start, queries.end].map(|query| query as i64 + problem.seen_by_first as i64);
        let ends = Tensor::arange(session, ends[0], ends[1], 1)?.unsqueeze(1)?;
        let products = query.narrowed(rows, queries.clone()).matmul(&key)?;
        let scores = Formula::of([&products, &places, &ends], |formula, [product, place, end]| {
            let mut score = formula.with(Binary::Mul, product, problem.scale)?;
            if let Some(mask) = &problem.mask {
                let mask = formula.input(&mask.narrowed(rows, queries.clone()).unbroadcast())?;
                score = formula.binary(Binary::Add, score, mask)?;
            }
            let is_seen = formula.binary(Binary::Lt, place, end)?;
            let hidden = formula.number(score.dtype, f64::NEG_INFINITY)?;
            formula.select(is_seen, score, hidden)
        })?;
        let weights = nn::softmax(&scores, -1)?;
        match problem.undefined {
            Undefined::Zeros => {
                scores.max(&[-1])?.unsqueeze(-1)?.eq(f64::NEG_INFINITY)?.select(0.0, &weights.matmul(&value)?)
            }
            Undefined::Nan => weights.matmul(&value),
            Undefined::Unweighted => weights.is_nan()?.select(0.0, &weights)?.matmul(&value),
        }
    });
    Tensor::concat(&parts.collect::<Result<Vec<_>>>()?, -2)?.cast(problem.query.dtype())?.reshape(&problem.shape)
}
