//! The operators that draw random numbers. A node's `seed` fixes what its first run draws, its second, and so on.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use anylane_core::Result;
use anylane_kernel::math;
use smallvec::smallvec;

use super::call::invalid;
use super::{Body, Call, Operator, Parser, function, one, several};
use crate::elementwise::Function;
use crate::random::Distribution;
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("Bernoulli", [1, 1], |node| {
        let (dtype, generator) = (node.dtype("dtype"), Generator::parse(node));
        one(move |call| {
            let chances = call.tensor(0)?.widened()?;
            generator
                .draw(call, chances.shape(), chances.dtype(), Distribution::Uniform)?
                .lt(&chances)?
                .cast(dtype.unwrap_or(call.tensor(0)?.dtype()))
        })
    })
    .random(),
    Operator::new("Dropout", [1, 3], dropout).outputs(2).host_from(1).random(),
    Operator::new("Multinomial", [1, 1], |node| {
        // The greatest of the logits, each plus noise from Gumbel's distribution, is a sample.
        const NOISY: Function = Function::new("Gumbel", |x| x[0] - math::ln(-math::ln(x[1])));
        let (dtype, count, generator) =
            (node.dtype("dtype").unwrap_or(DType::I32), node.count("sample_size", Some(1)), Generator::parse(node));
        one(move |call| {
            let (logits, [batch, classes]) = call.shaped(0)?;
            let noise =
                generator.draw(call, &[batch, count, classes], logits.dtype().widened(), Distribution::Uniform)?;
            NOISY.of([&logits.widened()?.unsqueeze(1)?, &noise])?.argmax(&[2])?.cast(dtype)
        })
    })
    .random(),
    Operator::new("RandomNormal", [0, 0], |node| random(node, Distribution::Normal)).random().heavy(),
    Operator::new("RandomNormalLike", [1, 1], |node| random(node, Distribution::Normal)).random(),
    Operator::new("RandomUniform", [0, 0], |node| random(node, Distribution::Uniform)).random().heavy(),
    Operator::new("RandomUniformLike", [1, 1], |node| random(node, Distribution::Uniform)).random(),
];

/// The seed of the next run.
struct Generator(AtomicU64);

impl Generator {
    fn parse(node: &mut Parser<'_>) -> Self {
        Self::new(node.optional_float("seed").map(f64::to_bits))
    }

    fn new(seed: Option<u64>) -> Self {
        Self(seed.unwrap_or_else(|| RandomState::new().hash_one(0)).into())
    }

    fn draw(&self, call: &Call<'_>, shape: &[usize], dtype: DType, distribution: Distribution) -> Result<Tensor> {
        Tensor::random(
            call.session,
            shape,
            dtype,
            distribution,
            self.0.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed),
        )
    }
}

fn random(node: &mut Parser<'_>, distribution: Distribution) -> Body {
    let numbers = match distribution {
        Distribution::Normal => [node.float("scale", 1.0), node.float("mean", 0.0)],
        Distribution::Uniform => [node.float("high", 1.0) - node.float("low", 0.0), node.float("low", 0.0)],
    };
    let stated = if node.inputs.is_empty() { node.required("shape", Parser::sizes) } else { Default::default() };
    let (dtype, generator) = (node.dtype("dtype"), Generator::parse(node));
    one(move |call| {
        let (shape, implied) = call.optional(0).map_or((&stated[..], DType::F32), |like| (like.shape(), like.dtype()));
        let draws = generator.draw(call, shape, dtype.unwrap_or(implied), distribution)?;
        Function::new("scaled and shifted", |x| x[0] * x[1] + x[2]).with([&draws], &numbers)
    })
}

fn dropout(node: &mut Parser<'_>) -> Body {
    let (generator, has_flags) = (Generator::new(node.int("seed").map(|seed| seed as u64)), node.opset >= 10);
    node.ignore(&["ratio"]);
    if !node.has_input(2) && !node.wants(1) {
        return function(|graph| graph.inputs::<1>().to_vec());
    }
    several(move |call| {
        let (x, ratio) = (call.tensor(0)?, if call.float_or(2, 0.0)? == 0.0 { 0.0 } else { call.float_or(1, 0.5)? });
        ensure!((0.0..1.0).contains(&ratio), invalid, "its ratio is {ratio}");
        if ratio == 0.0 {
            return Ok(smallvec![
                x.clone(),
                Tensor::repeated(call.session, x.shape(), if has_flags { DType::Bool } else { x.dtype() }, 1.0.into())?
            ]);
        }
        let is_kept = generator.draw(call, x.shape(), DType::F32, Distribution::Uniform)?.ge(ratio)?;
        Ok(smallvec![is_kept.select(x.div(1.0 - ratio)?, 0.0)?, is_kept])
    })
}
