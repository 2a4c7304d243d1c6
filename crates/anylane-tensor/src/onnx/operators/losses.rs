//! The losses of classifiers.

use anylane_core::Result;
use smallvec::smallvec;

use super::call::invalid;
use super::{Call, Operator, Parser, one, several};
use crate::{Tensor, nn};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("NegativeLogLikelihoodLoss", [2, 3], |node| {
        let loss = Loss::parse(node);
        one(move |call| loss.of(call, call.image(0)?))
    }),
    Operator::new("SoftmaxCrossEntropyLoss", [2, 3], |node| {
        let loss = Loss::parse(node);
        several(move |call| {
            let logarithms = nn::log_softmax(call.image(0)?, 1)?;
            Ok(smallvec![loss.of(call, &logarithms)?, logarithms])
        })
    })
    .outputs(2),
];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

#[derive(Clone, Copy)]
struct Loss {
    ignored: Option<i64>,
    reduction: Reduction,
}

impl Loss {
    fn parse(node: &mut Parser<'_>) -> Self {
        let reduction =
            node.choice("reduction", &[("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)]);
        Self { ignored: node.int("ignore_index"), reduction }
    }

    /// From the `logarithms` of each class's likelihood.
    fn of(self, call: &Call<'_>, logarithms: &Tensor) -> Result<Tensor> {
        let (labels, wide) = (call.tensor(1)?, logarithms.widened()?);
        ensure!(
            labels.unsqueeze(1)?.shape() == &wide.shape_with(1, 1)[..],
            invalid,
            "the labels {:?} do not fit {:?}",
            labels.shape(),
            wide.shape()
        );
        let counts = self.ignored.map_or_else(|| labels.eq(labels), |ignored| labels.ne(ignored))?;
        let labels = counts.select(labels, 0)?;
        let picked = wide.taken_along(&labels.unsqueeze(1)?, 1)?.squeeze(1)?;
        let weights = call.optional(2).map_or_else(
            || counts.cast(wide.dtype()),
            |weights| counts.select(weights.widened()?.taken(&labels, 0)?, 0.0),
        )?;
        let losses = counts.select((-picked)?.mul(&weights)?, 0.0)?;
        match self.reduction {
            Reduction::None => losses,
            Reduction::Sum => losses.sum_all()?,
            Reduction::Mean => losses.sum_all()?.div(weights.sum_all()?)?,
        }
        .cast(logarithms.dtype())
    }
}
